"""The built-in functions that branch on, convert or show their arguments, for traced ones."""

from __future__ import annotations

import functools
import math
import operator
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lamina import primitives
from lamina.core.dispatch import Raw, bind
from lamina.core.promotion import convert
from lamina.core.storage import read
from lamina.core.tensor import Tensor
from lamina.core.weak import WEAK_DTYPES, WeakNumber, wrap_weak
from lamina.ir import Primitive, dtypes
from lamina.source import user_location
from lamina.transforms.control_flow import flags
from lamina.transforms.control_flow.branching import choose
from lamina.transforms.control_flow.flags import Flag, is_unknown
from lamina.transforms.control_flow.numbers import REAL_FUNCTIONS
from lamina.transforms.control_flow.raising import raise_if
from lamina.transforms.control_flow.scalars import ArrayOrScalar
from lamina.transforms.control_flow.session import session
from lamina.transforms.control_flow.steps import range_
from lamina.transforms.control_flow.text import (
    RunTimeText,
    call_template,
    on_host,
    template,
    text_of,
)
from lamina.transforms.control_flow.values import truth, use
from lamina.transforms.staging import is_staging

_PYTHON_TYPES = {dtype: kind for kind, dtype in WEAK_DTYPES.items()}


def _extreme(original: Callable[..., Any], is_better: Callable[[Any, Any], Any]) -> Any:
    def extreme(*args: Any, key: Callable[[Any], Any] | None = None, **default: Any) -> Any:
        items = list(args[0]) if len(args) == 1 else args
        if not items or (default and len(args) > 1):
            return original(*([items] if len(args) == 1 else args), key=key, **default)
        best = items[0], key(items[0]) if key else items[0]
        for item in items[1:]:
            new = item, key(item) if key else item
            best = _pick(is_better(new[1], best[1]), new, best)
        return best[0]

    return extreme


def _pick(test: Any, a: Any, b: Any) -> Any:
    return use(choose(test, lambda: a, lambda: b))


def _any(iterable: Iterable[Any], /) -> Flag:
    return _finds(iterable, truth)


def _all(iterable: Iterable[Any], /) -> Flag:
    return flags.opposite(_finds(iterable, lambda item: flags.opposite(truth(item))))


def _finds(iterable: Iterable[Any], test: Callable[[Any], Flag]) -> Flag:
    """A generator's later items are computed only on the paths that have found nothing yet."""
    items = _Items(iterable)
    is_lazy = not isinstance(iterable, list | tuple | Tensor)

    def step() -> Flag:
        item = items.take()
        return not items.has_ended and test(item)

    found: Flag = False
    while found is not True and not items.has_ended:
        found = choose(found, lambda: True, step) if is_lazy else flags.any_of([found, step()])
    return found


class _Items:
    """Keeps an iterator out of snapshots: it has to move on, whichever path is traced."""

    def __init__(self, iterable: Iterable[Any]) -> None:
        self._iterator = iter(iterable)
        self.has_ended = False

    def take(self) -> Any:
        try:
            return next(self._iterator)
        except StopIteration:
            self.has_ended = True
            return None


def _bool(value: Any = False, /) -> Flag:
    return truth(value)


def _scalar(value: Any, allowed: frozenset[Any]) -> Raw | None:
    """The element of a tensor that only a run can tell. No gradient passes a Python number."""
    if not (is_unknown(value) and value.size == 1 and value.dtype in allowed):
        return None
    raw = bind(primitives.reshape, read(value), shape=()) if value.shape else read(value)
    return bind(primitives.stop_gradient, raw) if raw.dtype in dtypes.FLOATS else raw


_FIT_INT64 = (dtypes.INTEGERS - {dtypes.UINT64}) | dtypes.BOOLS


def _float(*args: Any) -> Any:
    if len(args) == 1 and isinstance(args[0], WeakNumber):
        return args[0] * 1.0
    raw = _scalar(args[0], dtypes.REAL_NUMBERS | dtypes.BOOLS) if len(args) == 1 else None
    return float(*args) if raw is None else wrap_weak(convert(raw, dtypes.FLOAT64))


def _int(*args: Any, **base: Any) -> Any:
    raw = _scalar(args[0], _FIT_INT64 | dtypes.FLOATS) if len(args) == 1 and not base else None
    if raw is None:
        return int(*args, **base)
    if raw.dtype in dtypes.FLOATS:
        number = wrap_weak(convert(raw, dtypes.FLOAT64))
        raise_if(number != number, ValueError("cannot convert float NaN to integer"))
        too_large = OverflowError("cannot convert a float beyond 2**63 to integer in compiled code")
        raise_if(abs(number) >= 2.0**63, too_large)
    return wrap_weak(convert(raw, dtypes.INT64))


def item(tensor: Tensor) -> Any:
    """`Tensor.item`."""
    raw = _scalar(tensor, _FIT_INT64 | dtypes.FLOATS)
    if raw is None:
        return tensor.item()
    kind = float if raw.dtype in dtypes.FLOATS else bool if raw.dtype == np.bool_ else int
    return wrap_weak(convert(raw, WEAK_DTYPES[kind]))


def _real(original: Callable[..., Any], *args: Any) -> Any:
    """A function of `math`."""
    if len(args) != 1 or not (isinstance(args[0], WeakNumber) or is_unknown(args[0])):
        return original(*args)
    return REAL_FUNCTIONS[original](_float(args[0]))


def _power(*args: Any) -> Any:
    """`math.pow`."""
    if len(args) != 2 or not any(isinstance(a, WeakNumber) or is_unknown(a) for a in args):
        return math.pow(*args)
    base, exponent = map(_float, args)
    is_complex = flags.all_of([base < 0, exponent % 1 > 0])
    is_pole = flags.all_of([base == 0, exponent < 0])
    raise_if(truth(flags.any_of([is_complex, is_pole])), ValueError("math domain error"))
    return base**exponent


def _whole(original: Callable[..., Any], primitive: Primitive, *args: Any, **kwargs: Any) -> Any:
    """A function that rounds a Python number to an int."""
    if len(args) != 1 or kwargs or not (isinstance(args[0], WeakNumber) and is_unknown(args[0])):
        return original(*args, **kwargs)
    raw = read(args[0])
    return _int(wrap_weak(bind(primitive, raw)) if raw.dtype == dtypes.FLOAT64 else args[0])


def _type(*args: Any, **kwargs: Any) -> Any:
    if len(args) != 1:
        return type(*args, **kwargs)
    return Tensor if isinstance(args[0], ArrayOrScalar) else type(_represented(args[0]))


def _represented(value: Any) -> Any:
    """A Python value of the type that `value` has in eager mode."""
    if isinstance(value, WeakNumber):
        return _PYTHON_TYPES[value.dtype]()
    return "" if isinstance(value, RunTimeText) else value


def _isinstance(value: Any, kinds: Any, /) -> bool:
    return isinstance(_represented(value), kinds)


def _print(*args: Any, **kwargs: Any) -> None:
    # An object's own __str__ runs now, where jit's guards see what it reads.
    args = tuple(each if template(each).raws else str(each) for each in args)
    call = call_template(functools.partial(print, file=kwargs.pop("file", None)), *args, **kwargs)
    if call.raws or is_staging():
        on_host(call)
    else:
        call.fill(iter(()))


def _warn(message: Any, category: Any = UserWarning, *_: Any, **__: Any) -> None:
    file, line = user_location() or ("", 0)
    on_host(call_template(warnings.warn_explicit, message, category, file, line))


def contains(item: Any, container: Any) -> Any:
    """`item in container`."""
    if type(container) in (list, tuple, set, frozenset, range):
        members = () if type(container) is range else container
        if is_unknown(item) or isinstance(item, RunTimeText) or any(map(is_unknown, members)):
            by_value = type(container) in (list, tuple, range) or isinstance(item, WeakNumber)
            if by_value and not any(each is item for each in members):
                return flags.any_of(truth(each == item) for each in container)
    return item in container


def substitute(function: Any) -> Any:
    """What to call in place of a built-in function, or None."""
    if function is warnings.warn and session.sites:
        return _warn
    return _SUBSTITUTES.get(id(function))


_SUBSTITUTES: dict[int, Callable[..., Any]] = {
    id(min): _extreme(min, operator.lt),
    id(max): _extreme(max, operator.gt),
    id(any): _any,
    id(all): _all,
    id(bool): _bool,
    id(int): _int,
    id(float): _float,
    id(range): range_,
    id(isinstance): _isinstance,
    id(type): _type,
    id(print): _print,
    id(round): functools.partial(_whole, round, primitives.rint),
    id(math.pow): _power,
    id(math.floor): functools.partial(_whole, math.floor, primitives.floor),
    id(math.ceil): functools.partial(_whole, math.ceil, primitives.ceil),
    **{id(each): functools.partial(_real, each) for each in REAL_FUNCTIONS},
    **{id(each): functools.partial(text_of, each) for each in (str, repr, ascii, format)},
}

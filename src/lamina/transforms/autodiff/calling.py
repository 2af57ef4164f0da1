"""Calls the user's function under a derivative, and checks what goes in and out."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina.core.dispatch import Raw, type_of
from lamina.core.promotion import is_weak, to_raw
from lamina.core.storage import origin_of, read
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import DTypeError, ShapeError
from lamina.ir import TensorType, dtypes
from lamina.transforms import raw_ops, trees
from lamina.transforms.autodiff.earlier_calls import before_last_call
from lamina.transforms.autodiff.reverse import ReverseTrace
from lamina.transforms.autodiff.tape import Node
from lamina.transforms.boundary import (
    Returned,
    is_numeric,
    leaves_like,
    name_of,
    outline,
    released,
    with_leaves,
)
from lamina.transforms.control_flow import call_traceable
from lamina.transforms.layered import Layer, LayeredTrace


class Outcome:
    """The result of a differentiated call: the main output, and the others if it has some."""

    def __init__(
        self, trace: LayeredTrace, function: Callable[..., Any], result: Any, has_aux: bool
    ) -> None:
        name = name_of(function)
        if has_aux and not (isinstance(result, tuple | list) and len(result) > 1):
            raise DTypeError(
                f"has_aux=True needs {name} to return a tuple of its output and at least one "
                f"more value, got {'None' if result is None else _kind(result)}",
                "return (output, aux), or leave has_aux out",
            )
        main = result[0] if has_aux else result
        self.main = Returned(trace, main)
        self.aux = Returned(trace, tuple(result[1:]) if has_aux else (), numbers_too=False)
        if self.main.other_leaves() or not self.main.layers:
            odd = next(iter(self.main.other_leaves()), main)
            raise DTypeError(
                f"a derivative needs {name} to return tensors, got "
                + ("None" if odd is None else _kind(odd)),
                "a function without a return statement returns None"
                if odd is None
                else "return other values after the output, with has_aux=True",
            )
        self.layers = raw_ops.compact(self.main.layers)


def _kind(value: Any) -> str:
    length = f" of {len(value)}" if isinstance(value, tuple | list | dict) else ""
    return f"a {type(value).__name__}{length}"


def matching(
    given: Any, structure: trees.Structure, types: Sequence[TensorType | None], what: str
) -> list["Raw | None"]:
    """The leaves of a tree of tangents or cotangents, in their values' types. None is zero."""
    pattern = trees.unflatten(structure, range(len(types)))
    # One tensor will do for a tuple of one.
    leaves = [given] if len(types) == 1 and is_numeric(given) else leaves_like(pattern, given)
    if leaves is None:
        raise ShapeError(f"{what} must be nested as {outline(pattern)}, got {outline(given)}")
    raws: list[Raw | None] = []
    for leaf, type in zip(leaves, types, strict=True):
        if leaf is None or type is None:
            raws.append(None)
            continue
        raw = to_raw(leaf, type.dtype, what)
        if raw.shape != type.shape and not is_weak(leaf):
            raise ShapeError(
                f"{what} needs shape {type.shape}, got {raw.shape}",
                "each has the shape of the value that it belongs to",
            )
        raws.append(raw_ops.broadcast(raw, type.shape))
    return raws


class Recording:
    """A call whose gradients can be asked for. The function's writes wait for `trace.commit()`."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        positions: Sequence[int],
        weights: Any,
        has_aux: bool,
        reusable: bool = False,
        may_repeat: bool = False,
    ) -> None:
        """With `may_repeat`, it takes the place of an equal call that has just been made."""
        rewound = before_last_call(function, args, kwargs) if may_repeat else ()
        self.trace, self._reusable = ReverseTrace(copies_inputs=reusable), reusable
        self._sources: list[tuple[Node | None, TensorType] | None] = []
        with self.trace.running():
            for root, raw in rewound:
                self.trace.assume(root, Layer(self.trace, raw))
            self._watch_weights(weights)
            inputs = list(args)
            for position in positions:
                inputs[position] = self._watch_argument(args[position])
            result = call_traceable(function, inputs, kwargs)
            self.outcome = Outcome(self.trace, function, result, has_aux)
            del inputs, result
        for root, _ in rewound:
            self.trace.overrides.pop(id(root), None)
        self._structure = trees.flatten((weights, tuple(args[at] for at in positions)))[1]

    def _watch(self, tensor: Tensor) -> Layer:
        layer = self.trace.watch(read(tensor))
        self._sources.append((layer.note, type_of(layer)))
        return layer

    def _watch_weights(self, weights: Any) -> None:
        for weight in trees.flatten(weights)[0]:
            if not isinstance(weight, Tensor) or weight._weak or origin_of(weight):
                other = "a view" if isinstance(weight, Tensor) else _kind(weight)
                raise DTypeError(
                    f"weights needs Parameters, got {'a number' if is_weak(weight) else other}",
                    "pass net.trainable_params(), or make it an argument and use grad_position",
                )
            if getattr(weight, "_is_frozen_eagerly", False) and not self.trace.is_staging:
                self._sources.append((None, type_of(weight._data)))
                continue
            self.trace.assume(weight, self._watch(weight))

    def _watch_argument(self, argument: Any) -> Any:
        stand_ins = {}
        for at, leaf in enumerate(trees.flatten(argument)[0]):
            tensor = as_tensor(leaf) if is_numeric(leaf) else None
            if tensor is None:
                self._sources.append(None)
                continue
            layer = self._watch(tensor)
            if tensor.dtype in dtypes.INEXACT:
                stand_ins[at] = self.trace.stand_in(tensor, layer, leaf)
        return with_leaves([argument], stand_ins)[0]

    def gradients(self, cotangents: Any = None) -> tuple[tuple[Any, ...], Any]:
        """Those of the chosen arguments and of the weights. The default cotangents are ones."""
        outputs = self.outcome.layers
        seeds: list[Raw | None]
        if cotangents is None:
            seeds = [raw_ops.full(layer.shape, 1, layer.dtype) for layer in outputs]
        else:
            types = [*map(type_of, outputs)]
            given = matching(cotangents, self.outcome.main.structure, types, "a cotangent")
            seeds = [None if raw is None else raw_ops.conjugate(raw) for raw in given]
        found = self.trace.tape.pull_back(
            zip([layer.note for layer in outputs], seeds, strict=True),
            [source and source[0] for source in self._sources],
            last_use=not self._reusable,
        )
        leaves = []
        found.reverse()
        for source in self._sources:
            raw = found.pop()  # Each is freed once it is copied.
            leaves.append(source and released(raw_ops.conjugate(raw_ops.or_zeros(raw, source[1]))))
        of_weights, of_arguments = trees.unflatten(self._structure, leaves)
        return of_arguments, of_weights

"""The functions that grad and vmap return. In graph mode they compile themselves."""

import contextlib
import functools
import inspect
import weakref
from collections.abc import Callable
from types import MethodType
from typing import Any

from lamina.core import context
from lamina.transforms.jit.function import jit

Transform = Callable[..., Any]
"""Called as `transform(function, options, args, kwargs)`."""

_compiled: weakref.WeakKeyDictionary[Any, dict[Any, Transform]] = weakref.WeakKeyDictionary()


def transformed(transform: Transform, function: Callable[..., Any], options: Any) -> Transform:
    """A partial, since jit guards one by its contents: an equal one made later fits its program."""
    result = functools.partial(run_transform, transform, function, options)
    return functools.update_wrapper(result, function, updated=())


def run_transform(
    transform: Transform, function: Callable[..., Any], options: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Apply the transform to one call of the function."""
    if context.current.mode != context.GRAPH_MODE:
        return transform(function, options, args, kwargs)
    return _compiled_for(transform, function)(function, options, *args, **kwargs)


def _compiled_for(transform: Transform, function: Callable[..., Any]) -> Transform:
    """One jit for each source of code. The function is its argument, so guards tell them apart."""
    chain, source = [transform], function
    while isinstance(source, functools.partial | MethodType):
        if isinstance(source, MethodType):
            source = source.__func__
        elif source.func is run_transform:
            chain.append(source.args[0])
            source = source.args[1]
        else:
            source = source.func
    name = getattr(source, "__name__", type(source).__name__)
    try:
        known = _compiled.setdefault(getattr(source, "__code__", source), {})
    except TypeError:  # It cannot be hashed, or has no weak references.
        known = _compiled.setdefault(type(source), {})
    if tuple(chain) not in known:

        def run(function: Callable[..., Any], options: Any, /, *args: Any, **kwargs: Any) -> Any:
            return transform(function, options, args, kwargs)

        run.__name__ = run.__qualname__ = name
        _name_arguments(run, function)
        known[tuple(chain)] = jit(run)
    return known[tuple(chain)]


def _name_arguments(run: Transform, function: Callable[..., Any]) -> None:
    """Let jit's messages call the arguments what the user's function calls them."""
    with contextlib.suppress(TypeError, ValueError):  # Not every callable has a signature.
        theirs = inspect.signature(getattr(function, "construct", function)).parameters.values()
        ours = list(inspect.signature(run).parameters.values())[:2]
        vars(run)["__signature__"] = inspect.Signature([*ours, *theirs])

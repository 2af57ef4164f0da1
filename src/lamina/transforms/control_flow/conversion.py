"""Gives the rewritten form of a callable. Each code object is rewritten once."""

import ast
import functools
import weakref
from abc import ABCMeta
from collections.abc import Callable
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType
from typing import Any

from lamina.core.tensor import Tensor
from lamina.source import BLOCK, user_location
from lamina.transforms.control_flow import substitutes
from lamina.transforms.control_flow.containers import is_users
from lamina.transforms.control_flow.rewrite import sources, statements, syntax
from lamina.transforms.control_flow.session import session
from lamina.transforms.control_flow.text import text_of

_REWRITTEN: dict[int, CodeType | None] = {}
"""By id, since code objects from different files can be equal."""
_TAKES_FUNCTION = (map, filter, functools.reduce)


def convert(function: Any) -> Any:
    """The same callable in a form whose control flow can be traced, if there is one."""
    kind = type(function)
    if kind is FunctionType:
        return _function(function)
    if kind is MethodType:
        if function.__func__ is Tensor.item:
            return functools.partial(substitutes.item, function.__self__)
        return MethodType(convert(function.__func__), function.__self__)
    if kind is functools.partial:
        return functools.partial(convert(function.func), *function.args, **function.keywords)
    if any(function is each for each in _TAKES_FUNCTION):
        return lambda first, *args, **kwargs: function(convert(first), *args, **kwargs)
    if kind is BuiltinMethodType:
        return _built_in_method(function)
    if kind in (type, ABCMeta) and is_users(function) and type(function.__init__) is FunctionType:
        return functools.partial(_instantiate, function)
    call = next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None)
    return MethodType(_function(call), function) if type(call) is FunctionType else function


def is_rewritten(function: Any) -> bool:
    """Whether calling it runs a rewritten function at once."""
    function = function.__func__ if type(function) is MethodType else function
    return type(function) is FunctionType and _has_frame(function.__code__)


def _built_in_method(method: Any) -> Any:
    holder = method.__self__
    if type(holder) is str and method.__name__ in ("format", "join"):
        return functools.partial(text_of, method)
    if session.sites and hasattr(holder, "clear") and (location := user_location()):
        session.lines[id(holder)] = location
    return method


def _instantiate(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What `type.__call__` does."""
    is_plain = kind.__new__ is object.__new__
    instance = object.__new__(kind) if is_plain else kind.__new__(kind, *args, **kwargs)
    if isinstance(instance, kind):
        convert(type(instance).__init__)(instance, *args, **kwargs)
    return instance


def _has_frame(code: CodeType) -> bool:
    return syntax.FRAME in code.co_varnames + code.co_cellvars + code.co_freevars


def _function(function: FunctionType) -> Callable[..., Any]:
    original = function.__code__
    if not is_users(function) or _has_frame(original):
        return function
    if id(original) not in _REWRITTEN:
        _REWRITTEN[id(original)] = _rewritten(original, function.__globals__)
        weakref.finalize(original, _REWRITTEN.pop, id(original), None)
    code = _REWRITTEN[id(original)]
    if code is None:
        return function
    from lamina.transforms.control_flow.frame import Frame  # It imports this module.

    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[syntax.FRAME_CLASS] = CellType(Frame)
    closure = tuple(cells.get(name) or CellType() for name in code.co_freevars)
    new = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, closure
    )
    new.__kwdefaults__ = function.__kwdefaults__
    return new


def _rewritten(code: CodeType, namespace: dict[str, Any]) -> CodeType | None:
    node = sources.find_definition(code, namespace)
    if node is None:
        return None
    if isinstance(node, ast.Lambda):
        body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
        node = syntax.placed(syntax.define(code.co_name, node.args, body), node)
    if not statements.rewrite(node, sources.class_name(code)):
        return None
    return _renamed(sources.compile_in_place_of(code, node), code.co_name)


def _renamed(code: CodeType, function: str) -> CodeType:
    """In tracebacks and qualified names, a block counts as the function that it is part of."""
    is_block = code.co_name.startswith(BLOCK) or BLOCK in code.co_varnames
    name = function if is_block else code.co_name
    parts = code.co_qualname.split(".<locals>.")
    path = ".<locals>.".join(part for part in parts if not part.startswith(BLOCK))
    constants = [_renamed(c, name) if isinstance(c, CodeType) else c for c in code.co_consts]
    qualified = f"{path}.{BLOCK}" if is_block else path
    return code.replace(co_name=name, co_qualname=qualified, co_consts=tuple(constants))

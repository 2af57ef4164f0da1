"""Works out where a None came from, once it has reached an op.

It reads the frames and their source after the fact, so calls that succeed pay nothing.
"""

import ast
import dis
import inspect
import linecache
import threading
import traceback
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice, pairwise
from types import FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

from lamina.errors import present
from lamina.source import Author, Location, author_of_frame, author_of_object, call_of, frames

_UNKNOWN: Any = object()
_MOST_FRAMES = 16
_MOST_TAIL_CALLS = 4
_Definition = ast.FunctionDef | ast.Lambda | ast.Module


class _Source(NamedTuple):
    text: str
    is_certain: bool
    """False for a Cell found by name: in a loop, the name may hold the next Cell by now."""


class _Last(threading.local):
    cell_class: type | None = None
    caller: tuple[int, Any] = (0, None)


_last = _Last()


def note_cell_returned_none(cell: Any) -> None:
    """Remember the Cell. One that only hands on its child's None leaves the child on record."""
    if _last.cell_class is None or _none_lines(_function_of(cell)[0]):
        _last.cell_class = type(cell)
    caller = next(_model_frames(skip="__call__"), None)
    _last.caller = (id(caller), caller and caller.f_code)


def _model_frames(skip: str = "") -> Iterator[FrameType]:
    for frame in frames():
        author = author_of_frame(frame)
        if author is Author.USER or (author is Author.LAYERS and frame.f_code.co_name != skip):
            yield frame


def explain_none(stack: list[FrameType] | None = None) -> str:
    """A sentence on where the None in the innermost of these frames came from, or ""."""
    stack = stack or list(islice(_model_frames(), _MOST_FRAMES))
    source = next(filter(None, map(_source_in, stack)), None)
    if source and source.is_certain:
        return source.text
    if _last.cell_class and any(_last.caller == (id(each), each.f_code) for each in stack):
        function = getattr(_last.cell_class, "construct", None)
        return _returned_by(f"the Cell {_last.cell_class.__name__}", function)
    return source.text if source else next(filter(None, map(_default_in, stack)), "")


def present_with_none(error: Exception) -> None:
    """`present` an error. To Python's own complaint about a None, add where that came from."""
    is_pythons = type(error) in (TypeError, AttributeError) and not hasattr(error, "__notes__")
    if is_pythons and "NoneType" in str(error):
        unwound = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        stack = [frame for frame in reversed(unwound) if author_of_frame(frame) is Author.USER]
        if stack and (note := explain_none([*stack, *_model_frames()][:_MOST_FRAMES])):
            error.add_note(note)
    present(error)


def _returned_by(name: str, function: Any) -> str:
    lines = _none_lines(function)
    if not lines:
        return f"The None was returned by {name}."
    which = "here" if len(lines) == 1 else "at one of these lines"
    quotes = "\n".join(line.quote() for line in lines)
    return f"The None was returned by {name}, which ends without a value {which}:\n{quotes}"


def _none_lines(function: Any) -> list[Location]:
    """Where a function returns None, by a statement or by reaching its end."""
    if not isinstance(function, FunctionType) or author_of_object(function) is not Author.USER:
        return []
    code, lines = function.__code__, set()
    for before, this in pairwise(dis.get_instructions(code)):
        loaded = this if this.opname == "RETURN_CONST" else before
        is_return = this.opname in ("RETURN_CONST", "RETURN_VALUE")
        if is_return and loaded.opname.endswith("_CONST") and loaded.argval is None:
            lines.add((this.positions and this.positions.lineno) or code.co_firstlineno)
    return [Location(code.co_filename, line) for line in sorted(lines)]


def _function_of(callee: Any) -> tuple[Any, Any]:
    """The Python function that a call runs, and its `self`."""
    callee = inspect.unwrap(callee) if isinstance(callee, FunctionType) else callee
    if isinstance(callee, MethodType):
        return inspect.unwrap(callee.__func__), callee.__self__
    for name in ("construct", "__call__"):
        method = getattr(type(callee), name, None)
        if isinstance(method, FunctionType):
            return inspect.unwrap(method), callee
    return callee, None


@lru_cache(maxsize=8)
def _parse(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _definition(file: str, line: int) -> _Definition:
    """The innermost function around a line, or the module."""
    module = _parse("".join(linecache.getlines(file)))
    around = [
        node
        for node in ast.walk(module)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and node.lineno <= line <= (node.end_lineno or 0)
    ]
    return around[-1] if around else module


def _resolve(node: ast.AST, names: Mapping[str, Any]) -> Any:
    """The value of a name or of a chain of stored attributes. No code of the user's runs."""
    if isinstance(node, ast.Name):
        return names.get(node.id, _UNKNOWN)
    holder = _resolve(node.value, names) if isinstance(node, ast.Attribute) else _UNKNOWN
    if holder is _UNKNOWN or not isinstance(node, ast.Attribute):
        return _UNKNOWN
    found = inspect.getattr_static(holder, node.attr, _UNKNOWN)
    is_method = isinstance(found, FunctionType) and getattr(type(holder), node.attr, None) is found
    return MethodType(found, holder) if is_method else found


def _source_in(frame: FrameType) -> _Source | None:
    call = call_of(frame)
    first, last, start, end = call.span()
    if first is None or last is None:
        return None
    span = (first, start or 0), (last, end or 2**31)
    definition = _definition(*call.location)
    names = {**frame.f_globals, **frame.f_locals}
    running = [
        node
        for node in ast.walk(definition)
        if isinstance(node, ast.Name | ast.Attribute | ast.Call)
        and span[0] <= (node.lineno, node.col_offset)
        and (node.end_lineno or 0, node.end_col_offset or 0) <= span[1]
    ]
    for node in running:
        if _resolve(node, names) is None and (found := _assigned(node, definition, names, frame)):
            return found
    for node in running:
        is_whole = ((node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)) == span
        if isinstance(node, ast.Call) and not is_whole and (found := _called(node, names)):
            return found
    return None


def _default_in(frame: FrameType) -> str:
    """A sentence on a parameter of the running line that holds its default of None, or ""."""
    file, line = call_of(frame).location
    definition = _definition(file, line)
    if isinstance(definition, ast.Module) or author_of_frame(frame) is not Author.USER:
        return ""
    used = {
        node.id
        for node in ast.walk(definition)
        if isinstance(node, ast.Name) and node.lineno == line
    }
    signature = definition.args
    positional = [*signature.posonlyargs, *signature.args]
    for parameter, default in [
        *zip(reversed(positional), reversed(signature.defaults), strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]:
        is_none = parameter.arg in used and frame.f_locals.get(parameter.arg, _UNKNOWN) is None
        if is_none and isinstance(default, ast.Constant) and default.value is None:
            place = Location(file, parameter.lineno).quote()
            return f"The parameter {parameter.arg} is None, which is its default:\n{place}"
    return ""


def _assigned(
    node: ast.expr, definition: _Definition, names: Mapping[str, Any], frame: FrameType
) -> _Source | None:
    """Where a variable or an attribute that is None got that value; None for a parameter."""
    if not isinstance(node, ast.Name):
        return _Source(f"{ast.unparse(node)} is None.", True)
    assignments = [
        each
        for each in ast.walk(definition)
        if isinstance(each, ast.Assign)
        and any(
            isinstance(name, ast.Name) and name.id == node.id for name in ast.walk(each.targets[0])
        )
    ]
    earlier = [each for each in assignments if (each.end_lineno or 0) < node.lineno]
    for assignment in sorted(earlier, key=lambda each: -each.lineno) or assignments:
        value = assignment.value
        if isinstance(value, ast.Call) and (found := _called(value, names)):
            return found
        if isinstance(value, ast.Constant) and author_of_frame(frame) is Author.USER:
            place = Location(frame.f_code.co_filename, assignment.lineno)
            return _Source(f"{node.id} was set to None here:\n{place.quote()}", True)
    return None


def _called(call: ast.Call, names: Mapping[str, Any], depth: int = 0) -> _Source | None:
    """The function that makes this call give None, if any can."""
    function, instance = _function_of(_resolve(call.func, names))
    if not isinstance(function, FunctionType) or depth > _MOST_TAIL_CALLS:
        return None
    is_cell = function.__name__ == "construct"
    if _none_lines(function):
        name = f"the Cell {type(instance).__name__}" if is_cell else function.__qualname__
        return _Source(_returned_by(name.rpartition("<locals>.")[2], function), not is_cell)
    code = function.__code__
    inner = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    inner.update(dict.fromkeys(code.co_varnames, _UNKNOWN))
    inner.update(dict.fromkeys(code.co_varnames[:1] if instance is not None else (), instance))
    last_line = max(line or 0 for *_, line in code.co_lines())
    for node in ast.walk(_definition(code.co_filename, last_line)):
        is_tail_call = isinstance(node, ast.Return) and isinstance(node.value, ast.Call)
        if is_tail_call and (found := _called(node.value, inner, depth + 1)):  # type: ignore[attr-defined]
            return found
    return None

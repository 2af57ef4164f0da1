"""Finds the source of a code object, and proves that it is the code that runs."""

import __future__

import ast
import contextlib
import copy
import dis
import inspect
import linecache
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any

from lamina.transforms.control_flow.rewrite import syntax

Definition = syntax.Function | ast.Lambda
_FUTURE_FLAGS = __future__.annotations.compiler_flag
_OUTERMOST = "<scope>"
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")


def find_definition(code: CodeType, namespace: dict[str, Any]) -> Definition | None:
    """A new syntax tree that compiles to `code`, or None if its file no longer holds one."""
    for text in _texts(code.co_filename, namespace):
        for node, imports in _candidates(code, text):
            if _compiles_to(code, node, imports):
                return node
    return None


def _texts(file: str, namespace: dict[str, Any]) -> Iterator[str]:
    """The texts that the code may have come from, the likeliest first."""
    yield "".join(linecache.getlines(file, namespace))
    linecache.checkcache(file)  # The module may have been edited and loaded again.
    yield "".join(linecache.getlines(file, namespace))
    if not file.startswith(("<timed ", "<magic-")):
        return
    # IPython's history has the body of a %%time cell as the last argument of a call.
    for cell in reversed(namespace.get("_ih", [])):
        if cell.startswith("get_ipython().run_"):
            with contextlib.suppress(SyntaxError):
                strings = [n for n in ast.walk(ast.parse(cell)) if isinstance(n, ast.Constant)]
                yield str(strings[-1].value)


def class_name(code: CodeType) -> str:
    """The innermost class around the code, which decides its private names."""
    return next((name for name, is_class in reversed(_scopes(code)) if is_class), "")


def compile_in_place_of(
    code: CodeType, node: Definition, prelude: Sequence[ast.stmt] = ()
) -> CodeType:
    """Compile a definition inside scopes like those that `code` was compiled in."""
    free = [name for name in code.co_freevars if name != "__class__" or not class_name(code)]
    statement: ast.stmt = ast.Expr(node) if isinstance(node, ast.Lambda) else node
    scopes = _scopes(code)
    for name, is_class in reversed(scopes):
        if is_class:
            statement = syntax.define_class(name, [statement])
        else:
            statement = syntax.define(name, syntax.signature(), [statement])
    # In the user's file, the outermost name is a global.
    top = {getattr(statement, "name", "")} - {"", *free}
    body = [*(ast.Global([name]) for name in top), statement]
    outermost = syntax.define(_OUTERMOST, syntax.signature([*free, syntax.FRAME_CLASS]), body)
    module = ast.Module([syntax.placed(each, node) for each in (*prelude, outermost)], [])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The user saw them at import.
        flags = code.co_flags & _FUTURE_FLAGS
        found: CodeType = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    # Lambdas among the defaults and decorators come first.
    for _ in range(len(scopes) + 2):
        found = [each for each in found.co_consts if isinstance(each, CodeType)][-1]
    return found


def _scopes(code: CodeType) -> list[tuple[str, bool]]:
    """The name of each scope around the code, and whether it is a class."""
    parts = code.co_qualname.split(".")
    return [
        (name, following != "<locals>" and not name.startswith("<"))
        for name, following in pairwise(parts)
        if name != "<locals>"
    ]


@lru_cache(maxsize=16)
def _parse(text: str, with_lambdas: bool) -> tuple[dict[str, list[Definition]], list[str]]:
    """A file's functions by name, and the names that it imports."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}, []
    definitions: dict[str, list[Definition]] = {}
    for node in ast.walk(module) if with_lambdas else _statements(module.body):
        if isinstance(node, syntax.FUNCTIONS):
            definitions.setdefault(getattr(node, "name", "<lambda>"), []).append(node)
    outermost = _statements(module.body, syntax.SCOPES)
    imports = [node for node in outermost if isinstance(node, ast.Import | ast.ImportFrom)]
    return definitions, sorted(syntax.bound_names(imports) - {"*"})


def _statements(body: Sequence[ast.AST], closed: tuple[type, ...] = ()) -> list[ast.AST]:
    """All but those inside the `closed` kinds. Expressions, most of a file, are not visited."""
    found = list(body)
    for node in found:
        if not isinstance(node, closed):
            found += [inner for name in _BLOCKS for inner in getattr(node, name, ())]
    return found


def _first_line(node: Definition) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _candidates(code: CodeType, text: str) -> Iterator[tuple[Definition, list[str]]]:
    """The nearest comes first. An edit elsewhere in the file may have moved the function."""
    definitions, imports = _parse(text, code.co_name == "<lambda>")
    named = definitions.get(code.co_name, [])
    for node in sorted(named, key=lambda node: abs(_first_line(node) - code.co_firstlineno)):
        moved = code.co_firstlineno - _first_line(node)
        yield ast.increment_lineno(_copied(node), moved), imports


def _copied(node: Any) -> Any:
    """Like deepcopy, at a fifth of the time and a third of the stack."""
    if isinstance(node, list):
        return list(map(_copied, node))
    if not isinstance(node, ast.AST) or not node._fields:
        return copy.copy(node) if isinstance(node, ast.stmt) else node
    new = ast.AST.__new__(type(node))
    vars(new).update(zip(vars(node), map(_copied, vars(node).values()), strict=True))
    return new


def _compiles_to(code: CodeType, node: Definition, imports: list[str]) -> bool:
    # Python compiles `a.b()` differently where `a` is imported. IPython hides a cell's imports.
    preludes: list[list[ast.stmt]] = [[ast.Import([ast.alias(name)]) for name in imports], []]
    for prelude in preludes:
        try:
            compiled = compile_in_place_of(code, node, prelude)
        except SyntaxError:
            return False
        if _comparable(compiled) == _comparable(code):
            return True
        if _asserts_were_rewritten(code):
            asserts = [each for each in ast.walk(node) if isinstance(each, ast.Assert)]
            lines = {n for each in asserts for n in range(each.lineno, (each.end_lineno or 0) + 1)}
            if _outline(compiled, lines) == _outline(code, lines):
                return True
    return False


def _comparable(code: CodeType) -> CodeType:
    return code.replace(co_flags=code.co_flags | inspect.CO_NESTED)


def _asserts_were_rewritten(code: CodeType) -> bool:
    """pytest replaces each `assert` as it imports a test module."""
    nested = [each for each in code.co_consts if isinstance(each, CodeType)]
    return "@pytest_ar" in code.co_names or any(map(_asserts_were_rewritten, nested))


def _outline(code: CodeType, skipped_lines: set[int]) -> set[Any]:
    """What the code does at each position, but for its jumps and the given lines."""
    found: set[Any] = set()
    for step in dis.get_instructions(code):
        if not step.positions or step.positions.lineno in skipped_lines or step.argval is None:
            continue
        if isinstance(step.argval, CodeType):
            found |= _outline(step.argval, skipped_lines)
        elif step.positions.lineno and "JUMP" not in step.opname and step.opname != "EXTENDED_ARG":
            found.add((step.positions, None if step.opcode in dis.hasjrel else repr(step.argval)))
    return found

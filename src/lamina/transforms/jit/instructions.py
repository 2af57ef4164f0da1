"""Sorts the instructions of each Python version into the few actions that the watcher knows."""

import dis
import sys
from functools import lru_cache
from types import CodeType
from typing import Any

_SILENT = {"NOP", "RESUME", "PUSH_NULL", "KW_NAMES", "NOT_TAKEN", "COPY_FREE_VARS", "MAKE_CELL"}
_ACTIONS = {
    "LOAD_CONST": "load_constant",
    "LOAD_SMALL_INT": "load_constant",
    "LOAD_GLOBAL": "load_global",
    "LOAD_DEREF": "load_cell",
    "LOAD_ATTR": "load_attribute",
    "LOAD_METHOD": "load_attribute",
    "MATCH_CLASS": "match_class",
    "IMPORT_NAME": "import_module",
    "IMPORT_FROM": "import_name",
    "PRECALL" if sys.version_info < (3, 12) else "CALL": "call",
    **{f"{verb}_GLOBAL": "store_global" for verb in ("STORE", "DELETE")},
    **{f"{verb}_DEREF": "store_cell" for verb in ("STORE", "DELETE")},
    **{f"{verb}_ATTR": "store_attribute" for verb in ("STORE", "DELETE")},
    **{f"{verb}_SUBSCR": "store_item" for verb in ("STORE", "DELETE")},
}


@lru_cache(maxsize=4096)
def actions_of(code: CodeType) -> dict[int, tuple[str, Any]]:
    """By offset, each instruction's action and operand. A long one counts at its first prefix."""
    table: dict[int, tuple[str, Any]] = {}
    start = None
    for instruction in dis.get_instructions(code):
        start = instruction.offset if start is None else start
        if instruction.opname == "EXTENDED_ARG":
            continue
        if instruction.opname not in _SILENT:
            table[start] = (_action(instruction), instruction.argval)
        start = None
    return table


def _action(instruction: dis.Instruction) -> str:
    name = instruction.opname
    if name == "BINARY_SUBSCR" or (name == "BINARY_OP" and instruction.argrepr == "[]"):
        return "load_item"
    if name.startswith("LOAD_FAST") and name != "LOAD_FAST_AND_CLEAR":
        return "load_local"
    if name == "IS_OP" or name.endswith("_NONE"):
        return "compare_identity"
    return _ACTIONS.get(name, "other")

"""Writes what a failed trace had recorded, with the failure marked."""

import os
from pathlib import Path

from lamina.core import context
from lamina.errors import LaminaError
from lamina.ir import Function, Region
from lamina.transforms.jit.trace import FunctionTrace


def write_failed_graph(name: str, trace: FunctionTrace, error: LaminaError) -> None:
    """Write to the context's `failed_graph_path`, if it is set, and say so in the error."""
    if context.current.failed_graph_path is None:
        return
    import tempfile

    path = Path(context.current.failed_graph_path)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "graph")
            draft.write_text(_text(name, trace, error), encoding="utf-8")
            os.replace(draft, path)
    except OSError as problem:
        error.add_note(f"The partial graph could not be written to {path}: {problem.strerror}")
    else:
        error.add_note(f"The partial graph is in {path}")


def _text(name: str, trace: FunctionTrace, error: LaminaError) -> str:
    """MLIR that ends by returning the failing op's operands."""
    from lamina.ir.printer import to_mlir

    failed = trace.failed if trace.failed and trace.failed.error is error else None
    region = Region(trace.region.arguments, trace.region.ops, failed.operands if failed else [])
    *lines, returned, function_end, module_end = to_mlir(Function(name, region))[0].splitlines()
    operands = returned.removeprefix("    func.return")
    what = f'"lamina.{failed.primitive.name}"{operands}' if failed else "the next op"
    marks = [f"FAILED HERE: {what}", *str(error).splitlines()]
    lines += [f"    // {mark}" for mark in marks]
    return "\n".join([*lines, returned, function_end, module_end, ""])

"""`lamina run`: a MindSpore script, unchanged."""

import atexit
import builtins
import os
import sys
from contextlib import ExitStack
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Annotated

import typer

from lamina.errors import present
from lamina.files import reading

_INTERRUPTED = 130


def run(
    script: Annotated[str, typer.Argument(help="A Python file.")],
    args: Annotated[list[str] | None, typer.Argument(help="Its own arguments.")] = None,
) -> None:
    """Run a script as `python` would, with `mindspore` standing for Lamina."""
    from lamina.compat import as_mindspore

    with reading(script) as file:
        source = file.read_bytes()
    path = os.path.abspath(script)
    sys.argv = [script, *(args or [])]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    # The script's threads and exit handlers outlive this call, and may still import.
    cleanup = ExitStack()
    cleanup.enter_context(as_mindspore())
    atexit.register(cleanup.close)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(_new_main(path)))
    except SystemExit:
        raise
    except BaseException as error:
        present(error)
        traceback = _from_script(error.__traceback__, path)
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        sys.exit(_INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1)


def _new_main(path: str) -> ModuleType:
    """Unlike runpy's, it stays in place after the script ends, as Python's own does."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(module).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    return module


def _from_script(traceback: TracebackType | None, path: str) -> TracebackType | None:
    while traceback is not None and traceback.tb_frame.f_code.co_filename != path:
        traceback = traceback.tb_next
    return traceback

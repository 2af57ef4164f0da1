"""Wraps a compiled program as a Python builtin that checks and unpacks its arrays natively."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lamina.ir.dtypes import DType
from lamina.targets.cpu.runtime.backend import link_runtime, runtime_text

MISMATCH = -2
"""Nothing ran: the count is wrong, or an argument's type, shape, dtype or layout."""
OVERLAP = -3
"""Nothing ran: a written array shares memory with another argument."""

# NPY_ARRAY_* of NumPy's ndarraytypes.h.
_C_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400
# C's long and long long are one dtype under two type numbers.
_TWIN_TYPE_CODES = {"l": "q", "q": "l", "L": "Q", "Q": "L"}

_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class ArraySpec(NamedTuple):
    """What one argument must be."""

    shape: tuple[int, ...]
    dtype: DType
    written: bool


def text() -> str:
    """The launcher's LLVM module."""
    return runtime_text("launcher.ll")


def make_launcher(
    entry_address: int,
    specs: Sequence[ArraySpec],
    fixed: Sequence[int],
    release_gil: bool,
    keep_alive: object,
) -> Callable[..., int]:
    """A builtin of one ndarray per spec that calls `i32 entry(ptr data_pointers, ptr fixed)`.

    It returns the entry's status, or MISMATCH or OVERLAP. Status -1 raises the exception that the
    entry has set. `fixed` arrives as 64-bit words; `keep_alive` lives as long as the builtin.
    """
    if object.__basicsize__ != 16:
        raise RuntimeError(
            "compiled code cannot be called from a free-threaded or reference-tracing build of "
            "Python. Use the standard build, or eager mode."
        )
    dtypes = [np.dtype(spec.dtype) for spec in specs]
    fixed_words = np.array([int(value) % 2**64 for value in fixed], np.uint64)
    # The words of %table and %spec in launcher.ll.
    words = [entry_address, fixed_words.ctypes.data, id(np.ndarray), len(specs)]
    words += [sum(spec.written for spec in specs), release_gil]
    for spec, dtype in zip(specs, dtypes, strict=True):
        twin = np.dtype(_TWIN_TYPE_CODES.get(dtype.char, dtype))
        flags = _C_CONTIGUOUS | _ALIGNED | (_WRITEABLE if spec.written else 0)
        words += [id(dtype), dtype.num, twin.num, flags, math.prod(spec.shape) * dtype.itemsize]
        words += [spec.written, len(spec.shape), *spec.shape]
    owned = (np.array(words, np.uint64), fixed_words, dtypes, keep_alive)
    method = link_runtime(text()).address("lamina_launch_method")
    launcher: Callable[..., int] = _new_builtin(method, owned, None)
    return launcher

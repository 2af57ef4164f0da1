"""Lamina: write a model as NumPy-style Python, then run, differentiate and compile it."""

from importlib import import_module
from typing import Any

from ml_dtypes import bfloat16
from numpy import (
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)

from lamina import context, errors, nn, numpy, ops
from lamina._version import __version__
from lamina.context import (
    GRAPH_MODE,
    PYNATIVE_MODE,
    ParallelMode,
    get_auto_parallel_context,
    get_context,
    reset_auto_parallel_context,
    set_auto_parallel_context,
    set_context,
)
from lamina.core.parameter import Parameter, ParameterTuple
from lamina.core.tensor import Tensor
from lamina.numpy.random._shared import set_seed
from lamina.transforms.autodiff.custom import custom_vjp
from lamina.transforms.autodiff.gradient import grad, jvp, stop_gradient, value_and_grad, vjp
from lamina.transforms.batching.vmap import vmap
from lamina.transforms.control_flow import cond, scan, while_loop
from lamina.transforms.jit import compile, jit, ms_function, recompile_reasons

_LOADED_ON_USE = {
    "Model": "lamina.train",
    "communication": "lamina.communication",
    "custom_op": "lamina.transforms.custom_op.operators",
    "dataset": "lamina.dataset",
    "export": "lamina.formats.exporting",
    "host_callback": "lamina.transforms.custom_op.operators",
    "load": "lamina.formats.loading",
    "load_checkpoint": "lamina.formats.checkpoint",
    "load_param_into_net": "lamina.formats.checkpoint",
    "save_checkpoint": "lamina.formats.checkpoint",
    "tiles": "lamina.transforms.custom_op.tiling",
    "train": "lamina.train",
    "verify": "lamina.transforms.jit.verification",
}

__all__ = [
    "GRAPH_MODE",
    "PYNATIVE_MODE",
    "Model",
    "ParallelMode",
    "Parameter",
    "ParameterTuple",
    "Tensor",
    "__version__",
    "bfloat16",
    "bool_",
    "communication",
    "compile",
    "complex64",
    "complex128",
    "cond",
    "context",
    "custom_op",
    "custom_vjp",
    "dataset",
    "errors",
    "export",
    "float16",
    "float32",
    "float64",
    "get_auto_parallel_context",
    "get_context",
    "grad",
    "host_callback",
    "int8",
    "int16",
    "int32",
    "int64",
    "jit",
    "jvp",
    "load",
    "load_checkpoint",
    "load_param_into_net",
    "ms_function",
    "nn",
    "numpy",
    "ops",
    "recompile_reasons",
    "reset_auto_parallel_context",
    "save_checkpoint",
    "scan",
    "set_auto_parallel_context",
    "set_context",
    "set_seed",
    "stop_gradient",
    "tiles",
    "train",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value_and_grad",
    "verify",
    "vjp",
    "vmap",
    "while_loop",
]


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'lamina' has no attribute {name!r}")
    module = import_module(_LOADED_ON_USE[name])
    found = module if module.__name__ == f"lamina.{name}" else getattr(module, name)
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    return __all__

"""Lamina: write a model as NumPy-style Python, then run, differentiate and compile it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

from lamina import context, errors, numpy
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

if TYPE_CHECKING:
    from lamina import nn, ops
    from lamina.transforms.autodiff.custom import custom_vjp
    from lamina.transforms.autodiff.gradient import grad, jvp, stop_gradient, value_and_grad, vjp
    from lamina.transforms.batching.vmap import vmap
    from lamina.transforms.control_flow import cond, scan, while_loop
    from lamina.transforms.jit import compile, jit, ms_function, recompile_reasons

# A process pays only for what it uses: running a model file needs no tracer and no layers.
_LOADED_ON_USE = {
    "Model": "lamina.train",
    "amp": "lamina.train",
    "communication": "lamina.communication",
    "compile": "lamina.transforms.jit",
    "cond": "lamina.transforms.control_flow",
    "custom_op": "lamina.transforms.custom_op.operators",
    "custom_vjp": "lamina.transforms.autodiff.custom",
    "dataset": "lamina.dataset",
    "export": "lamina.formats.exporting",
    "grad": "lamina.transforms.autodiff.gradient",
    "host_callback": "lamina.transforms.custom_op.operators",
    "jit": "lamina.transforms.jit",
    "jvp": "lamina.transforms.autodiff.gradient",
    "load": "lamina.formats.loading",
    "load_checkpoint": "lamina.formats.checkpoint",
    "load_param_into_net": "lamina.formats.checkpoint",
    "ms_function": "lamina.transforms.jit",
    "nn": "lamina.nn",
    "ops": "lamina.ops",
    "recompile_reasons": "lamina.transforms.jit",
    "save_checkpoint": "lamina.formats.checkpoint",
    "scan": "lamina.transforms.control_flow",
    "stop_gradient": "lamina.transforms.autodiff.gradient",
    "tiles": "lamina.transforms.custom_op.tiling",
    "train": "lamina.train",
    "value_and_grad": "lamina.transforms.autodiff.gradient",
    "verify": "lamina.transforms.jit.verification",
    "vjp": "lamina.transforms.autodiff.gradient",
    "vmap": "lamina.transforms.batching.vmap",
    "while_loop": "lamina.transforms.control_flow",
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
    "amp",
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

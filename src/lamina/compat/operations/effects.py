"""Operators that update Parameters, draw random numbers, print or communicate."""

import functools
import warnings
from typing import Any

from lamina import communication, ops
from lamina import numpy as np
from lamina.compat.classes.primitive import Kernel
from lamina.core.tensor import Tensor
from lamina.ir import dtypes
from lamina.transforms import trees

_WORLD = communication.GlobalComm.WORLD_COMM_GROUP


def _scatter(scatter: Kernel) -> Kernel:
    return lambda x, indices, updates, *, use_locking=True: scatter(x, indices, updates)


def _index_add(
    x: Tensor,
    indices: Tensor,
    y: Tensor,
    *,
    axis: int,
    use_lock: bool = True,
    check_index_bound: bool = True,
) -> Tensor:
    return ops.index_add(x, indices, y, axis)


def _momentum(
    variable: Tensor,
    accumulation: Tensor,
    learning_rate: Any,
    gradient: Tensor,
    momentum: Any,
    *,
    use_nesterov: bool = False,
    use_locking: bool = False,
    gradient_scale: float = 1.0,
) -> Tensor:
    """`gradient_scale` is a note for MindSpore's parameter server, and does not enter the step."""
    velocity = ops.assign(accumulation, accumulation * momentum + gradient)
    step = gradient + velocity * momentum if use_nesterov else velocity
    return ops.assign(variable, variable - step * learning_rate)


def _moments(m: Tensor, v: Tensor, beta1: Any, beta2: Any, gradient: Tensor) -> None:
    ops.assign(m, beta1 * m + (1 - beta1) * gradient)
    ops.assign(v, beta2 * v + (1 - beta2) * gradient * gradient)


def _adam(*inputs: Any, use_locking: bool = False, use_nesterov: bool = False) -> Any:
    variable, m, v, beta1_power, beta2_power, rate, beta1, beta2, epsilon, gradient = inputs
    _moments(m, v, beta1, beta2, gradient)
    direction = beta1 * m + (1 - beta1) * gradient if use_nesterov else m
    rate = rate * np.sqrt(1 - beta2_power) / (1 - beta1_power)
    return ops.assign(variable, variable - rate * direction / (np.sqrt(v) + epsilon)), m, v


def _adam_weight_decay(*inputs: Any, use_locking: bool = False) -> Any:
    variable, m, v, rate, beta1, beta2, epsilon, decay, gradient = inputs
    _moments(m, v, beta1, beta2, gradient)
    step = m / (np.sqrt(v) + epsilon) + decay * variable
    return ops.assign(variable, variable - rate * step), m, v


def joined_seed(seed: int, seed2: int) -> int | None:
    """An operator's two seeds as one. Two zeros mean that it has none."""
    return (seed + (seed2 << 32)) % 2**64 or None


def _categorical(logits: Tensor, count: int, seed: int = 0, *, dtype: Any = dtypes.INT64) -> Tensor:
    return ops.multinomial(ops.softmax(logits), count, seed=seed or None).astype(dtype)


class _FloatStatus(Tensor):
    """Stands for Ascend's overflow flags, which other processors lack.

    A program orders their reading with `depend(status, gradients)`, and there we look.
    """

    has_looked = False


def _not_finite(x: Tensor) -> Tensor:
    return np.reshape(np.any(~np.isfinite(x)).astype(dtypes.FLOAT32), 1)


def depend(value: Any, expr: Any) -> Any:
    """`value`. Nothing needs ordering: effects happen in the order of the source."""
    if isinstance(value, _FloatStatus):
        for leaf in trees.flatten(expr)[0]:
            if isinstance(leaf, Tensor):
                value[:1] = np.maximum(value[:1], _not_finite(leaf))
                value.has_looked = True
    return value


def _clear_status(status: _FloatStatus) -> Tensor:
    status[...], status.has_looked = 0, False
    return np.zeros_like(status)


def _read_status(status: _FloatStatus) -> Tensor:
    if not status.has_looked:
        warnings.warn(
            "NPUGetFloatStatus cannot see an overflow here; "
            "write status = ops.depend(status, gradients) before it",
            RuntimeWarning,
            stacklevel=3,
        )
    return np.zeros_like(status)


def _no_summary(name: str, value: Any) -> None:
    """Summary files are not written."""


OPERATIONS: dict[str, Kernel] = {
    "Adam": _adam,
    "AdamWeightDecay": _adam_weight_decay,
    "AllGather": lambda x, *, group=_WORLD: communication.all_gather(x, group),
    "AllReduce": lambda x, *, op="sum", group=_WORLD: communication.all_reduce(x, op, group),
    "ApplyMomentum": _momentum,
    "Assign": ops.assign,
    "AssignAdd": ops.assign_add,
    "AssignSub": ops.assign_sub,
    "Broadcast": lambda tensors, *, root_rank, group=_WORLD: tuple(
        communication.broadcast(each, root_rank, group) for each in tensors
    ),
    "ControlDepend": lambda earlier, later, *, depend_mode=0: True,
    "Depend": depend,
    "FloatStatus": _not_finite,
    "IndexAdd": _index_add,
    "NPUAllocFloatStatus": lambda: _FloatStatus(np.zeros(8)),
    "NPUClearFloatStatus": _clear_status,
    "NPUGetFloatStatus": _read_status,
    "Partial": functools.partial,
    "Print": ops.print_,
    "RandomCategorical": _categorical,
    "ReduceScatter": lambda x, *, op="sum", group=_WORLD: communication.reduce_scatter(
        x, op, group
    ),
    "ScatterAdd": _scatter(ops.scatter_add),
    "ScatterNdAdd": _scatter(ops.scatter_nd_add),
    "ScatterNdUpdate": _scatter(ops.scatter_nd_update),
    "ScatterUpdate": _scatter(ops.scatter_update),
    "ScatterSub": _scatter(ops.scatter_sub),
    "StandardNormal": lambda shape, *, seed=0, seed2=0: ops.randn(
        shape, seed=joined_seed(seed, seed2)
    ),
    "StopGradient": ops.stop_gradient,
    "UniformInt": lambda shape, low, high, *, seed=0, seed2=0: ops.randint(
        low, high, shape, joined_seed(seed, seed2), dtype=dtypes.INT32
    ),
    "UniformReal": lambda shape, *, seed=0, seed2=0: ops.rand(shape, seed=joined_seed(seed, seed2)),
    **{f"{kind}Summary": _no_summary for kind in ("Histogram", "Image", "Scalar", "Tensor")},
}

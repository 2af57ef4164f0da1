"""Reductions, and the norms and selections that look along an axis."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import lamina.numpy as np
from lamina import ops
from lamina.core.tensor import Tensor
from lamina.formats.tpu_mlir import arithmetic
from lamina.formats.tpu_mlir.ops import reach
from lamina.formats.tpu_mlir.ops.definition import Call, Definition
from lamina.formats.tpu_mlir.program import Node
from lamina.ir import Shape, dtypes

_REDUCE: dict[str, Callable[..., Any]] = {
    "ReduceMean": np.mean,
    "ReduceSum": np.sum,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceL1": lambda x, **how: np.sum(np.abs(x), **how),
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
}


def _reduce(op: Call) -> Any:
    is_scaled = op.output.element.scale is not None
    mode = op.choice("mode", ("ReduceMax", "ReduceMin") if is_scaled else _REDUCE)
    return _REDUCE[mode](op[0], axis=op.integers("axes") or None, keepdims=op.flag("keepdims"))


def _reduced_axes(node: Node, rank: int) -> range | list[int]:
    axes = [axis % rank for axis in node.integers("axes") or range(rank)]
    return axes if len(node.output.shape) == rank else range(min(axes), rank)


def _softmax(op: Call) -> Tensor:
    x = op[0]
    axis = op.axis(x.ndim)
    if not op.is_quantised:
        beta = op.number("beta", 1)
        return (ops.log_softmax if op.flag("log") else ops.softmax)(
            x if beta == 1 else x * beta, axis
        )
    if op.flag("log"):
        raise op.refusal("has log = true, which is not implemented on quantised numbers")
    below = np.max(x, axis=axis, keepdims=True) - x
    powers = np.take(op[1].reshape(-1), below.astype(dtypes.INT32))
    # Added up in order, since the last bit of the sum can decide a rounding.
    total = np.take(np.cumsum(powers, axis), [x.shape[axis] - 1], axis)
    return arithmetic.rounded(powers / (total * op.output.element.scale)) + op.zero_point


def _standardised(op: Call, x: Tensor, axes: Shape) -> Tensor:
    if op.is_quantised:
        raise op.refusal("is not implemented on quantised numbers")
    centred = x - np.mean(x, axis=axes, keepdims=True)
    return centred / np.sqrt(
        np.mean(centred * centred, axis=axes, keepdims=True) + op.number("eps")
    )


def _affine(op: Call, y: Tensor, place: Callable[[Tensor], Tensor]) -> Tensor:
    y = y * place(op[1]) if op.has(1) else y
    return y + place(op[2]) if op.has(2) else y


def _layer_norm(op: Call) -> Tensor:
    x = op[0]
    axis = op.axis(x.ndim)
    y = _standardised(op, x, tuple(range(axis, x.ndim)))
    return _affine(op, y, lambda each: each.reshape(x.shape[axis:] if each.size > 1 else ()))


def _channel_norm(op: Call) -> Tensor:
    x = op[0]
    if op.kind == "PixelNorm":
        y = _standardised(op, x, (1,))
    else:
        groups = op.integer("num_groups") if op.kind == "GroupNorm" else x.shape[1]
        y = _standardised(op, x.reshape(x.shape[0], groups, -1), (2,)).reshape(x.shape)
    return _affine(op, y, lambda each: op.by_channel(each, x.ndim))


def _rms_norm(op: Call) -> Tensor:
    x = op[0]
    y = x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + op.number("eps"))
    return y * op[1].reshape(-1) if op.has(1) else y


def _local_response_norm(op: Call) -> Tensor:
    x, size = op[0], op.integer("size")
    before, channels = (size - 1) // 2, x.shape[1]
    squares = np.pad(
        x * x, [(before, size - 1 - before) if at == 1 else (0, 0) for at in range(x.ndim)]
    )
    taps = range(max(before - channels, 0), min(size, before + channels))
    total: Any = sum(squares[:, at : at + channels] for at in taps)
    base = op.number("bias", 1) + total * (op.number("alpha", 1e-4) / size)
    return x / base ** op.number("beta", 0.75)  # type: ignore[no-any-return]


def _arg(op: Call) -> tuple[Any, Any]:
    x = op[0]
    axis, keepdims = op.axis(x.ndim), op.flag("keepdims")
    is_largest = op.choice("mode", ("ArgMax", "ArgMin")) == "ArgMax"
    find, pick = (np.argmax, np.max) if is_largest else (np.argmin, np.min)
    if op.flag("select_last_index"):
        index = x.shape[axis] - 1 - find(np.flip(x, axis), axis=axis, keepdims=keepdims)
    else:
        index = find(x, axis=axis, keepdims=keepdims)
    return index, pick(x, axis=axis, keepdims=keepdims)


def _top_k(op: Call) -> tuple[Tensor, Tensor]:
    x = op[0]
    axis = op.axis(x.ndim)
    is_descending = op.flag("descending" if op.kind == "Sort" else "largest", True)
    order = np.argsort(-x if is_descending else x, axis=axis, stable=True)
    count = x.shape[axis] if op.kind == "Sort" else op.integer("K", -1)
    if count < 0:
        count = int(op.constant(1).item())
    order = order[(*[slice(None)] * axis, slice(count))]
    return np.take_along_axis(x, order, axis), order


_HOST_OPS = {"topk": _top_k, "argmax": _arg}


def _on_host(op: Call) -> Any:
    """`tpu.GenericCpu` names another op, and holds its attributes in `param`."""
    name, attributes = op.choice("cpu_op_name", _HOST_OPS), op.attributes.get("param", {})
    if not isinstance(attributes, dict) or attributes.get("replace_topk_indices"):
        raise op.refusal(f"has param = {attributes!r}, which is not implemented")
    return _HOST_OPS[name](replace(op, attributes=attributes))


OPS = {
    "Reduce": Definition(_reduce, "mode axes keepdims", reach.whole_along(_reduced_axes), (1, 2)),
    "Softmax": Definition(_softmax, "axis log beta", reach.ONE_AXIS, (5,)),
    "LayerNorm": Definition(_layer_norm, "axis eps normalized_shape", reach.FROM_AXIS),
    "GroupNorm": Definition(_channel_norm, "eps num_groups", reach.EACH_SAMPLE),
    "InstanceNorm": Definition(_channel_norm, "eps", reach.EACH_PLANE),
    "PixelNorm": Definition(_channel_norm, "eps", reach.whole_along(lambda *_: [1])),
    "RMSNorm": Definition(
        _rms_norm, "eps weight_keep_f32", reach.whole_along(lambda _, rank: [rank - 1])
    ),
    "LRN": Definition(
        _local_response_norm, "size alpha beta bias", reach.whole_along(lambda *_: [1])
    ),
    "CumSum": Definition(lambda op: np.cumsum(op[0], op.axis(op[0].ndim)), "axis", reach.ONE_AXIS),
    "Arg": Definition(_arg, "axis keepdims mode select_last_index use_int_input"),
    "TopK Sort": Definition(_top_k, "axis K largest descending sorted values_used_only use_hau"),
    "GenericCpu": Definition(_on_host, "cpu_op_name param"),
}

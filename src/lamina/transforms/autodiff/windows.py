"""Derivatives of convolution, pooling and the view of windows."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina import primitives as p
from lamina.core.dispatch import Raw, bind
from lamina.ir import Primitive, Shape, TensorType, dtypes
from lamina.transforms import raw_ops
from lamina.transforms.autodiff.cotangent import Cotangent
from lamina.transforms.raw_ops import Flags

_Tangents = Sequence["Raw | None"]
_Pullback = Callable[[Raw], _Tangents]

# The operands and result of each, among a convolution's image (x), filters (w) and result (y).
_ROLES = {p.conv: "xwy", p.conv_transpose: "ywx", p.conv_weight: "xyw"}


def _convolution_tangent(primitive: Primitive) -> Callable[..., "Raw | None"]:
    def rule(tangents: _Tangents, a: Raw, b: Raw, result: Raw, **attrs: Any) -> "Raw | None":
        da, db = tangents
        return raw_ops.add(
            None if da is None else bind(primitive, da, b, **attrs),
            None if db is None else bind(primitive, a, db, **attrs),
        )

    return rule


def _third(role: str, shape: Shape, others: dict[str, Any], settings: dict[str, Any]) -> Raw:
    """One of image, filters and result, from the other two."""
    if role == "x":
        return bind(p.conv_transpose, others["y"], others["w"], size=shape[2:], **settings)
    if role == "w":
        return bind(p.conv_weight, others["x"], others["y"], window=shape[2:], **settings)
    return bind(p.conv, others["x"], others["w"], **settings)


def _convolution_pullback(primitive: Primitive) -> Callable[..., _Pullback]:
    first, second, last = _ROLES[primitive][0], _ROLES[primitive][1], _ROLES[primitive][2]

    def rule(wanted: Flags, a: Raw, b: Raw, result: Raw, **attrs: Any) -> _Pullback:
        settings = {name: attrs[name] for name in attrs if name not in ("size", "window")}
        kept = {first: a if wanted[1] else None, second: b if wanted[0] else None}
        asked = list(zip((first, second), (a.shape, b.shape), wanted, strict=True))
        return lambda g: [
            _third(role, shape, {**kept, last: g}, settings) if want else None
            for role, shape, want in asked
        ]

    return rule


def _max_pool_tangent(tangents: Sequence[Raw], x: Raw, result: Raw, **geometry: Any) -> Raw:
    return bind(p.max_pool_take, x, tangents[0], **geometry)


def _max_pool_pullback(wanted: Flags, x: Raw, result: Raw, **geometry: Any) -> _Pullback:
    return lambda g: [bind(p.max_unpool, x, g, **geometry)]


def _routed_tangent(primitive: Primitive) -> Callable[..., "Raw | None"]:
    """The first operand only says where the second one's elements go."""

    def rule(tangents: _Tangents, x: Raw, data: Raw, result: Raw, **geometry: Any) -> "Raw | None":
        return None if tangents[1] is None else bind(primitive, x, tangents[1], **geometry)

    return rule


def _routed_pullback(adjoint: Primitive) -> Callable[..., _Pullback]:
    def rule(wanted: Flags, x: Raw, data: Raw, result: Raw, **geometry: Any) -> _Pullback:
        return lambda g: [None, bind(adjoint, x, g, **geometry) if wanted[1] else None]

    return rule


def _sum_pool(cotangent: Cotangent, wanted: Flags, x: TensorType, **geometry: Any) -> list[Raw]:
    return [bind(p.sum_unpool, cotangent.total(), size=x.shape[2:], **geometry)]


def _sum_unpool(
    cotangent: Cotangent, wanted: Flags, y: TensorType, *, size: Shape, **geometry: Any
) -> list[Raw]:
    return [bind(p.sum_pool, cotangent.total(), **geometry)]


def _windows(
    cotangent: Cotangent,
    wanted: Flags,
    x: TensorType,
    *,
    axis: int,
    size: int,
    stride: int,
    dilation: int,
) -> list[Raw]:
    g = cotangent.total()
    starts = bind(p.multiply, raw_ops.iota(g.shape[axis]), raw_ops.full((), stride, dtypes.INT64))
    taps = bind(p.multiply, raw_ops.iota(size), raw_ops.full((), dilation, dtypes.INT64))
    places = bind(p.add, raw_ops.reshape(starts, (g.shape[axis], 1)), taps)
    return [bind(p.scatter, raw_ops.zeros(x), g, places, axis=axis, accumulate=True)]


TANGENTS: dict[Primitive, Callable[..., Any]] = {
    **{each: _convolution_tangent(each) for each in _ROLES},
    p.max_pool: _max_pool_tangent,
    p.max_pool_take: _routed_tangent(p.max_pool_take),
    p.max_unpool: _routed_tangent(p.max_unpool),
}

PULLBACKS: dict[Primitive, Callable[..., _Pullback]] = {
    **{each: _convolution_pullback(each) for each in _ROLES},
    p.max_pool: _max_pool_pullback,
    p.max_pool_take: _routed_pullback(p.max_unpool),
    p.max_unpool: _routed_pullback(p.max_pool_take),
}

TRANSPOSES: dict[Primitive, Callable[..., list[Raw]]] = {
    p.sum_pool: _sum_pool,
    p.sum_unpool: _sum_unpool,
    p.windows: _windows,
}

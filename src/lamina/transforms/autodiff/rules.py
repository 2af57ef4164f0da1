"""Which table differentiates each primitive. A new primitive needs an entry in one of these:

- `elementwise.ROWS`, for an elementwise primitive;
- `linear.TRANSPOSES`, for a linear one;
- `TANGENTS`, for any other. Reverse mode transposes that rule, unless `PULLBACKS` has a leaner one;
- `WITHOUT_DERIVATIVE`, with the reason.

Control flow is in `forward_control` and `reverse_control`.
"""

from collections.abc import Callable
from typing import Any

from lamina import primitives as p
from lamina.errors import TraceError
from lamina.ir import Family, Primitive
from lamina.transforms.autodiff import host, linear, reductions, windows

TANGENTS: dict[Primitive, Callable[..., Any]] = {
    p.matmul: linear.matmul_tangent,
    p.reduce_max: reductions.extreme_tangent,
    p.reduce_min: reductions.extreme_tangent,
    p.reduce_prod: reductions.product_tangent,
    p.cumprod: reductions.cumprod_tangent,
    **host.TANGENTS,
    **windows.TANGENTS,
}
"""`rule(tangents, *operands, *results, **attrs)` gives the tangent, or a list for several results.

It works on raw values and is linear in `tangents`, of which at least one is not None.
"""

PULLBACKS: dict[Primitive, Callable[..., Callable[..., Any]]] = {
    p.matmul: linear.matmul_pullback,
    p.reduce_max: reductions.extreme_pullback,
    p.reduce_min: reductions.extreme_pullback,
    **host.PULLBACKS,
    **windows.PULLBACKS,
}
"""`rule(wanted, *operands, result, **attrs)` gives a function from cotangent to cotangents."""

_INTEGERS = (p.invert, p.bitwise_and, p.bitwise_or, p.bitwise_xor, p.left_shift, p.right_shift)
_POSITIONS = (p.argmax, p.argmin, p.argsort, p.wrap_index)
_PREDICATES = (p.equal, p.not_equal, p.less, p.less_equal, p.signbit)
_STEPS = (p.floor, p.ceil, p.trunc, p.rint, p.floor_divide)

WITHOUT_DERIVATIVE: dict[Primitive, str] = {
    **dict.fromkeys((*_INTEGERS, *_POSITIONS, *_PREDICATES), "its result is not floating-point"),
    **dict.fromkeys(_STEPS, "it is constant between its steps"),
    **dict.fromkeys((p.constant, p.iota), "it has no operands"),
    **{each: "it is not traced" for each in p.all_primitives() if each.family is Family.MEMORY},
    p.bitcast: "it works on bits, not on numbers",
    p.stop_gradient: "that is its purpose",
}
"""Their results are constants to both modes."""


def missing_rule(primitive: Primitive) -> TraceError:
    """The error for a derivative that reaches an op without one, such as a host call."""
    return TraceError(
        f"a derivative is needed through {primitive.name}, which has none",
        "give the function that uses it a rule with custom_vjp, or apply stop_gradient",
    )

"""ONNX's operators in terms of Lamina's, a family to a module.

An operator that is not here comes from its definition in the `onnx` package, if it has one.
"""

from importlib import import_module

from lamina.formats.onnx.converters import CONVERTERS

__all__ = ["CONVERTERS", "DEFINED_CHOICES", "RANDOM_FUNCTIONS"]

RANDOM_FUNCTIONS = frozenset({"Bernoulli"})
"""Their definitions need random numbers, which is better said at load than at the call."""

DEFINED_CHOICES: dict[str, tuple[int | str, ...]] = {
    "activation": ("none", "silu", "swish"),
    "align_corners": (0, 1),
    "approximate": ("none", "tanh"),
    "interleaved": (0, 1),
    "is_causal": (0, 1),
    "periodic": (0, 1),
    "qk_matmul_output_mode": (0, 1, 2, 3),
    "reduction": ("none", "sum", "mean"),
    "update_rule": ("linear", "gated", "delta", "gated_delta"),
}
"""What the attributes of defined operators may be. A definition takes others for a default."""

_FAMILIES = (
    "constants",
    "control",
    "elementwise",
    "indexing",
    "layers",
    "quantization",
    "recurrent",
    "reductions",
    "resizing",
    "sampling",
    "selection",
    "sequences",
    "shapes",
    "signals",
    "windows",
)
for _family in _FAMILIES:
    import_module(f"{__name__}.{_family}")

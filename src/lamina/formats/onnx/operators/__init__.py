"""ONNX's operators in terms of Lamina's, a family to a module.

An operator that is not here comes from its definition in the `onnx` package, if it has one.
"""

from importlib import import_module

from lamina.formats.onnx.converters import CONVERTERS

__all__ = ["CONVERTERS", "RANDOM_FUNCTIONS"]

RANDOM_FUNCTIONS = frozenset({"Bernoulli"})
"""Their definitions need random numbers, which is better said at load than at the call."""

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

"""What each GE operator means, by family."""

from lamina.formats.air.operators import control, elementwise, layers, reductions, shapes, windows
from lamina.formats.air.operators.table import CONVERTERS

__all__ = ["CONVERTERS", "control", "elementwise", "layers", "reductions", "shapes", "windows"]

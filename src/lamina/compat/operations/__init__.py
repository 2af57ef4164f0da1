"""MindSpore's class-style operators, made from each module's table `OPERATIONS`.

A row gives the name and a function. The function's keyword-only parameters are the constructor's.
"""

from lamina.compat.classes.primitive import primitive_class
from lamina.compat.operations import (
    arithmetic,
    arrays,
    boxes,
    effects,
    layers,
    sequences,
    windows,
)

_CLASSES = {
    name: primitive_class(name, function)
    for module in (arithmetic, arrays, boxes, effects, layers, sequences, windows)
    for name, function in module.OPERATIONS.items()
}
globals().update(_CLASSES)
__all__ = list(_CLASSES)

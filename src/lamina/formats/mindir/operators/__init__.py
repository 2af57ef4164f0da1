"""MindSpore's operators, by family. Importing them fills the table."""

from lamina.formats.mindir.operators import (
    arrays,
    elementwise,
    indexing,
    layers,
    matrices,
    reductions,
    resizing,
    scalars,
    windows,
)

__all__ = [
    "arrays",
    "elementwise",
    "indexing",
    "layers",
    "matrices",
    "reductions",
    "resizing",
    "scalars",
    "windows",
]

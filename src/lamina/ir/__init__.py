"""The IR that every stage shares, with its verifier, printer and interpreter."""

from lamina.ir.dtypes import Array, DType
from lamina.ir.graph import Attributes, Function, Op, Region, Value
from lamina.ir.primitive import Access, Family, IndexMap, Primitive, Sample
from lamina.ir.types import Shape, TensorType

__all__ = [
    "Access",
    "Array",
    "Attributes",
    "DType",
    "Family",
    "Function",
    "IndexMap",
    "Op",
    "Primitive",
    "Region",
    "Sample",
    "Shape",
    "TensorType",
    "Value",
]

"""Any product of two tensors over named axes, as one matmul with few moves around it."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

from lamina import primitives
from lamina.core.tensor import Tensor, apply
from lamina.ir import Shape, dtypes
from lamina.numpy._arguments import as_type

Labels: TypeAlias = Sequence[Hashable]


class Term(NamedTuple):
    """A tensor with a distinct label on each axis."""

    tensor: Tensor
    labels: Labels

    def lengths(self, labels: Labels) -> Shape:
        """The length of each of these axes: 1 for one that the tensor lacks."""
        known = dict(zip(self.labels, self.tensor.shape, strict=True))
        return tuple([known.get(label, 1) for label in labels])

    def arranged(self, labels: Labels, shape: Shape | None = None) -> Tensor:
        """The axes in the order of `labels`, and then in `shape`. No move is made in vain."""
        x = self.tensor
        order = tuple([self.labels.index(label) for label in labels if label in self.labels])
        if order != tuple(range(x.ndim)):
            x = apply(primitives.transpose, x, permutation=order)
        return _shaped(x, self.lengths(labels) if shape is None else shape)

    def summed(self, kept: Labels) -> "Term":
        """The sum over all axes but the `kept` ones."""
        axes = tuple([axis for axis, label in enumerate(self.labels) if label not in kept])
        if not axes:
            return self
        total = apply(primitives.reduce_sum, self.tensor, axes=axes, keepdims=False)
        return Term(total, [label for label in self.labels if label in kept])


def _shaped(x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else apply(primitives.reshape, x, shape=shape)


def contract(a: Term, b: Term, kept: Labels) -> Term:
    """The product, summed over all labels but the `kept` ones, in their order where that is free.

    The terms have one dtype, and a label has one length.
    """
    a, b = a.summed([*kept, *b.labels]), b.summed([*kept, *a.labels])
    inner = [label for label in a.labels if label not in kept]
    batch = [label for label in kept if label in a.labels and label in b.labels]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    if not inner:
        labels = [label for label in kept if label in a.labels or label in b.labels]
        return Term(a.arranged(labels) * b.arranged(labels), labels)
    if batch and not rows and not columns:
        return _row_products(a, b, kept)
    if rows and columns and kept.index(columns[-1]) < kept.index(rows[-1]):
        a, b, rows, columns = b, a, columns, rows
    depth, width = math.prod(a.lengths(inner)), math.prod(b.lengths(columns))
    # Against a single matrix, any number of row axes can stay apart, as leading axes.
    height = a.lengths(rows) if rows and not batch else (math.prod(a.lengths(rows)),)
    leading = a.lengths(batch)
    left = a.arranged([*batch, *rows, *inner], (*leading, *height, depth))
    right = b.arranged([*batch, *inner, *columns], (*leading, depth, width))
    product = apply(primitives.matmul, left, right)
    shape = (*leading, *a.lengths(rows), *b.lengths(columns))
    return Term(_shaped(product, shape), [*batch, *rows, *columns])


def _row_products(a: Term, b: Term, kept: Labels) -> Term:
    """Many products of a row with a column are a sum that fuses, where matmul would crawl."""
    dtype = a.tensor.dtype
    wide = dtypes.accumulator(dtype)
    product = as_type(a.tensor, wide, "einsum") * as_type(b.arranged(a.labels), wide, "einsum")
    total = Term(product, a.labels).summed(kept)
    return Term(as_type(total.tensor, dtype, "einsum"), total.labels)

"""Primitives without operands."""

import numpy as np

from lamina.ir import Family, IndexMap, Primitive, Sample, TensorType, dtypes

constant = Primitive(
    "constant",
    Family.CREATION,
    lambda *, value: TensorType(value.shape, value.dtype),
    lambda *, value: value,
    samples=lambda: [Sample((), {"value": np.arange(6.0).reshape(2, 3)})],
    dtypes=frozenset({dtypes.FLOAT64}),
)
"""`value` is a C-contiguous array that nothing else writes to."""

iota = Primitive(
    "iota",
    Family.CREATION,
    lambda *, size, dtype: TensorType((size,), dtype),
    lambda *, size, dtype: np.arange(size).astype(dtype),
    lambda *, size, dtype: IndexMap(()),
    lambda: [
        Sample((), {"size": size, "dtype": dtype})
        for size in (0, 1, 37)
        for dtype in (dtypes.INT32, dtypes.INT64)
    ],
    frozenset({dtypes.INT32}),
)
"""0, 1, ..., size - 1, as int32 or int64."""

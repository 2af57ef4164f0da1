"""Checks and index maps that several type rules share."""

from collections.abc import Sequence

from lamina.errors import DTypeError, ShapeError
from lamina.ir import Access, DType, Shape, TensorType


def describe(types: Sequence[TensorType]) -> str:
    """The operands' types, for a message."""
    return " and ".join(str(type) for type in types)


def common_dtype(name: str, types: Sequence[TensorType], allowed: frozenset[DType]) -> DType:
    """The one dtype that all of `types` have."""
    dtype = types[0].dtype
    for type in types:
        if type.dtype != dtype:
            raise DTypeError(
                f"{name} needs operands of one dtype, got {describe(types)}",
                "convert one of them with astype",
            )
    if dtype not in allowed:
        raise unsupported_dtype(name, types, allowed)
    return dtype


def unsupported_dtype(
    name: str, types: Sequence[TensorType], allowed: frozenset[DType]
) -> DTypeError:
    """The error for operands that an op is not defined on."""
    return DTypeError(
        f"{name} is not defined for {describe(types)}",
        f"convert with astype to one of {', '.join(sorted(map(str, allowed)))}",
    )


def broadcast_shapes(name: str, shapes: Sequence[Shape]) -> Shape:
    """The shape that NumPy's broadcasting gives."""
    result = shapes[0] if shapes else ()
    for shape in shapes[1:]:
        if shape == result or not shape:
            continue
        rank = max(len(shape), len(result))
        pairs = list(zip(_padded(shape, rank), _padded(result, rank), strict=True))
        if any(a != b and a != 1 and b != 1 for a, b in pairs):
            raise ShapeError(
                f"{name} cannot broadcast shapes {' and '.join(map(str, shapes))}",
                "counting from the last axis, lengths must be equal or 1; "
                "x[:, None] or reshape adds an axis of length 1",
            )
        result = tuple(b if a == 1 else a for a, b in pairs)
    return result


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def broadcast_accesses(shape: Shape, result: Shape, first: int = 0) -> tuple[Access | None, ...]:
    """How `shape` follows the loop axes of `result`, which are numbered from `first`."""
    skipped = len(result) - len(shape)
    return tuple(
        [
            Access(first + axis) if size == result[axis] else None
            for axis, size in enumerate(shape, skipped)
        ]
    )


def check_axes(name: str, type: TensorType, axes: Sequence[int]) -> None:
    """Primitives take distinct axes that count from the front."""
    if len(set(axes)) != len(axes) or any(not 0 <= axis < type.ndim for axis in axes):
        raise ShapeError(f"{name} cannot use axes {tuple(axes)} of shape {type.shape}")

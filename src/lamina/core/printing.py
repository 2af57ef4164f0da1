"""How a tensor is shown."""

from lamina.ir import Array


def represent(array: Array) -> str:
    """MindSpore's form: shape, dtype and values."""
    return f"Tensor(shape={list(array.shape)}, dtype={array.dtype}, value={array})"

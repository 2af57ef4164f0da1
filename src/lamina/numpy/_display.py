"""Tensors as text, and NumPy's settings, which Tensors share."""

from typing import Any

import numpy as np

from lamina.core.tensor import as_tensor
from lamina.numpy._arguments import ArrayLike, static

errstate = np.errstate
printoptions, set_printoptions = np.printoptions, np.set_printoptions


def array_str(a: ArrayLike, *args: Any, **kwargs: Any) -> str:
    """The elements as text. The options are NumPy's."""
    return np.array_str(static(as_tensor(a, "array_str"), "array_str()"), *args, **kwargs)


def array2string(a: ArrayLike, *args: Any, **kwargs: Any) -> str:
    """The elements as text, with all of NumPy's options."""
    return np.array2string(static(as_tensor(a, "array2string"), "array2string()"), *args, **kwargs)

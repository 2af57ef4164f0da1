"""What the Python array API standard asks a namespace to say about itself."""

from typing import Any

from lamina.ir import DType, dtypes
from lamina.numpy._arguments import DEVICE, check_device
from lamina.numpy._dtypes import isdtype

__array_api_version__ = "2024.12"


class _Info:
    """Answers to the standard's inspection questions."""

    def capabilities(self) -> dict[str, Any]:
        """What eager mode can do. Compiled functions need static shapes."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        """Where new tensors live."""
        return DEVICE

    def devices(self) -> list[str]:
        """Where tensors can live."""
        return [DEVICE]

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        """The dtypes of Python numbers and of positions."""
        check_device(device)
        return {
            "real floating": dtypes.FLOAT32,
            "complex floating": dtypes.COMPLEX64,
            "integral": dtypes.INT32,
            "indexing": dtypes.INT64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes by name: all of them, or those of some kind."""
        check_device(device)
        known = sorted(dtypes.ALL - dtypes.HALVES, key=lambda each: (each.kind, each.itemsize))
        return {each.name: each for each in known if kind is None or isdtype(each, kind)}


def __array_namespace_info__() -> _Info:
    """The standard's inspection object."""
    return _Info()

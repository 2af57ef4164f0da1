"""MindSpore's module paths and the names that only its programs need. `lamina run` uses it."""

from collections.abc import Iterator
from contextlib import contextmanager

from lamina.compat.importer import serving_imports
from lamina.compat.tensor_methods import mindspore_methods


@contextmanager
def as_mindspore() -> Iterator[None]:
    """Meanwhile `import mindspore` gives Lamina, and Tensors follow MindSpore's conventions."""
    with serving_imports(), mindspore_methods():
        yield

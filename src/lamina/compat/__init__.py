"""MindSpore's module paths and the names that only its programs need. `lamina run` uses it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lamina.compat.classes.members import class_members
from lamina.compat.importer import serving_imports
from lamina.compat.tensor_methods import tensor_methods
from lamina.core.tensor import Tensor


@contextmanager
def as_mindspore() -> Iterator[None]:
    """Meanwhile `import mindspore` gives Lamina, whose classes gain MindSpore's members."""
    with serving_imports(), ExitStack() as undo:
        for kind, members in {Tensor: tensor_methods(), **class_members()}.items():
            for name, member in members.items():
                if name in vars(kind):
                    undo.callback(setattr, kind, name, vars(kind)[name])
                else:
                    undo.callback(delattr, kind, name)
                setattr(kind, name, member)
        yield

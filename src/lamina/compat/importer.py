"""The modules that `import mindspore` and its like give."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from lamina.compat import missing
from lamina.compat.paths import NAMESPACE_OF_PATH, ROOTS, SOURCES

_ABSENT = object()


def _sources(path: str) -> Iterator[ModuleType]:
    """They are imported only as far as a name is looked for."""
    return map(import_module, SOURCES[NAMESPACE_OF_PATH[path]])


def _find(path: str, name: str) -> Any:
    source = next((each for each in _sources(path) if name in each.__all__), None)
    return _ABSENT if source is None else getattr(source, name)


def _names(path: str) -> list[str]:
    names = {name for source in _sources(path) for name in source.__all__}
    children = (each.rpartition(".") for each in NAMESPACE_OF_PATH)
    return sorted(names | {child for parent, _, child in children if parent == path})


def _hides_module(value: Any) -> bool:
    """`mindspore.common.tensor` is a function, though it can also be imported as a module."""
    return callable(value)


class _Module(ModuleType):
    """A view of one namespace. What a script sets in it does not reach Lamina's own modules."""

    def __getattr__(self, name: str) -> Any:
        path = self.__name__
        if name == "__all__":
            return [each for each in _names(path) if not each.startswith("_")]
        if name.startswith("__") and name != "__version__":
            raise AttributeError(f"module {path!r} has no attribute {name!r}")
        found = _find(path, name)
        if f"{path}.{name}" in NAMESPACE_OF_PATH and not _hides_module(found):
            found = import_module(f"{path}.{name}")
        if found is _ABSENT:
            # A class may be a base or an annotation. For a function, `hasattr` tells the truth.
            if not (name[:1].isupper() and missing.is_real(NAMESPACE_OF_PATH[path], name)):
                raise missing.MissingNameError(*missing.explain(path, name, _names(path)))
            found = missing.stand_in(path, name, _names(path))
        vars(self)[name] = found
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        is_child = isinstance(value, _Module) and value.__name__ == f"{self.__name__}.{name}"
        if not (is_child and _hides_module(_find(self.__name__, name))):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return _names(self.__name__)


class _Importer(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname in NAMESPACE_OF_PATH:
            return ModuleSpec(fullname, self, is_package=True)
        parent, _, name = fullname.rpartition(".")
        if parent not in NAMESPACE_OF_PATH:
            return None
        # `from parent import name` asks here once the attribute has failed, then looks again.
        if not missing.is_real(NAMESPACE_OF_PATH[parent], name):
            raise missing.MissingModuleError(*missing.explain(parent, name, _names(parent)))
        setattr(sys.modules[parent], name, missing.stand_in(parent, name, _names(parent)))
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        module.__file__ = __file__  # By this `jit` knows that it is not the user's.


def _take_modules() -> dict[str, ModuleType]:
    paths = [path for path in sys.modules if path.partition(".")[0] in ROOTS]
    return {path: sys.modules.pop(path) for path in paths}


@contextmanager
def serving_imports() -> Iterator[None]:
    """Meanwhile our modules come before any installed package of the same name."""
    importer, earlier = _Importer(), _take_modules()
    sys.meta_path.insert(0, importer)
    try:
        yield
    finally:
        sys.meta_path.remove(importer)
        _take_modules()
        sys.modules.update(earlier)

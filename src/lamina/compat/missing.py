"""What a script gets for a name that Lamina lacks."""

import difflib
from collections.abc import Collection
from functools import cache
from typing import Any, NoReturn

from lamina.compat.real_names import REAL_NAMES
from lamina.errors import LaminaError

_ADVICE = {
    "MindDataset TFRecordDataset FileWriter FileReader Schema": (
        "the MindRecord and TFRecord formats are not supported; "
        "read the original files with GeneratorDataset"
    ),
    "Profiler": "remove it, and time an exported model with `lamina profile`",
}
# Names of older releases, and inner ones that public programs import.
_ALSO_REAL = {
    "dataset": "GraphData",
    "initializer": "random_normal",
    "nn": "FakeQuantWithMinMaxObserver GraphKernel grad_scale shard_grad_scale",
    "ops": "PsROIPooling",
    "parallel": "set_cost_model_context",
}


class UnsupportedError(LaminaError, NotImplementedError):
    """MindSpore has this, and Lamina does not."""


class MissingNameError(LaminaError, AttributeError):
    """One of MindSpore's modules has no such name here."""


class MissingModuleError(LaminaError, ModuleNotFoundError):
    """An import asks for something that is not there."""


@cache
def _real_names(namespace: str) -> frozenset[str]:
    key = "vision" if namespace == "pil_vision" else namespace
    return frozenset(f"{REAL_NAMES.get(key, '')} {_ALSO_REAL.get(key, '')}".split())


def is_real(namespace: str, name: str) -> bool:
    """Whether MindSpore may have it. Private names and those of absent modules are not listed."""
    if namespace == "absent" or name.startswith("_"):
        return not name.startswith("__")
    return name in _real_names(namespace)


def explain(path: str, name: str, present: Collection[str]) -> tuple[str, str]:
    """The problem and the fix, for a name that is not among those `present` in a module."""
    problem = f"Lamina does not have {path}.{name}"
    for names, advice in _ADVICE.items():
        if name in names.split():
            return problem, advice
    by_lower_case: dict[str, list[str]] = {}
    for each in sorted(present):
        by_lower_case.setdefault(each.lower(), []).append(each)
    matches = difflib.get_close_matches(name.lower(), by_lower_case)
    nearest = ", ".join(each for match in matches for each in by_lower_case[match])
    fix = "docs/mindspore.md lists what is supported"
    return problem, f"the nearest names are {nearest}; {fix}" if nearest else fix


class _Absent(type):
    """The type of stand-ins. One can be imported and subclassed; any real use raises."""

    explanation: tuple[str, str]

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(*cls.explanation)

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise MissingNameError(*cls.explanation)


def stand_in(path: str, name: str, present: Collection[str]) -> type:
    """Takes the place of a class or function, so that only its use stops a script."""
    return _Absent(name, (), {"explanation": explain(path, name, present)})

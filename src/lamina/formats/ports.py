"""The names and the open lengths that an export asks for."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from lamina.core.promotion import as_dtype
from lamina.errors import ArgumentError, FileError, ShapeError
from lamina.formats.model import LoadedModel, Port, ports_of
from lamina.ir import TensorType

DynamicAxes: TypeAlias = Mapping[str, Mapping[int, str | None] | Sequence[int] | int]
"""By the name of an input, its open axes: alone, or with a name for each length."""

# An open length for which there is no example. At 1 an axis would broadcast, and could be squeezed.
_EXAMPLE_LENGTH = 2


def checked_names(
    role: str, given: Sequence[str] | None, own: Sequence[str], taken: Collection[str] = ()
) -> tuple[str, ...]:
    """The names of the inputs or outputs. Those that `given` does not reach keep their own."""
    if given is None:
        return tuple(own)
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if len(listed) > len(own) or not all(isinstance(name, str) and name for name in listed):
        raise ArgumentError(
            f"{role}_names is {given!r}, but the model has the {role}s {list(own)}",
            "give a string for each",
        )
    names = (*map(str, listed), *own[len(listed) :])
    for name in names:
        if names.count(name) > 1 or name in taken:
            raise ArgumentError(f"the name {name!r} is used twice", f"change it in {role}_names")
    return names


def _length_name(axis: int) -> str:
    """Open lengths without a name are one length if they are at the same position."""
    return f"axis{axis}" if axis else "batch"


def declared_port(name: str, tensor: Any, declared: Any = None) -> Port:
    """The input for a tensor or a placeholder. `declared` is what `set_inputs` said of it."""
    shape = tensor.shape
    if declared is not None and None in declared.shape:
        pairs = zip(declared.shape, shape, strict=False)
        if len(shape) != len(declared.shape) or any(a not in (None, b) for a, b in pairs):
            raise ShapeError(
                f"set_inputs gave {name!r} the shape {declared.shape}, but it has {shape}",
                "pass an input that fits, or call set_inputs again",
            )
        shape = declared.shape
    lengths = (_length_name(axis) if size is None else size for axis, size in enumerate(shape))
    return Port(name, tuple(lengths), as_dtype(tensor.dtype))


def example_types(ports: Sequence[Port]) -> list[TensorType]:
    """Types that fit inputs of known rank."""
    return [
        TensorType(tuple(n if isinstance(n, int) else _EXAMPLE_LENGTH for n in shape or ()), dtype)
        for _, shape, dtype in ports
    ]


def opened(
    ports: Sequence[Port],
    types: Sequence[TensorType],
    dynamic_axes: DynamicAxes,
    output_names: Sequence[str],
) -> list[Port]:
    """The ports with these axes open. The outputs' axes follow from them."""
    known = [*(port.name for port in ports), *output_names]
    if not isinstance(dynamic_axes, Mapping) or not set(known).issuperset(dynamic_axes):
        raise ArgumentError(
            f"dynamic_axes is {dynamic_axes!r}, but the inputs and outputs are {known}",
            f"key it by those names, as in {{{known[0]!r}: {{0: 'batch'}}}}",
        )
    examples: dict[str, int] = {}
    result = []
    for port, type in zip(ports, types, strict=True):
        shape = list(port.shape or ())
        for axis, name in _named_axes(port, dynamic_axes.get(port.name, ())).items():
            length, chosen = type.shape[axis], name or _length_name(axis)
            if name is None and examples.get(chosen, length) != length:
                chosen = f"{port.name}_{chosen}"
            if examples.setdefault(chosen, length) != length:
                raise ShapeError(
                    f"the open length {name!r} is {examples[chosen]} in one place, and {length} "
                    f"in axis {axis} of {port.name!r}",
                    "give lengths that differ different names",
                )
            shape[axis] = chosen
        result.append(port._replace(shape=tuple(shape)))
    return result


def _named_axes(port: Port, axes: Any) -> dict[int, str | None]:
    if not isinstance(axes, Mapping):
        axes = dict.fromkeys(axes if isinstance(axes, list | tuple | set | range) else [axes])
    rank = len(port.shape or ())
    for axis, name in axes.items():
        if not (isinstance(axis, int) and -rank <= axis < rank and isinstance(name, str | None)):
            raise ArgumentError(
                f"dynamic_axes has {axis!r}: {name!r} for {port.name!r}, which has {rank} axes",
                "give the number of an axis and a name, as in {0: 'batch'}",
            )
    return {axis % rank: name or None for axis, name in axes.items()}


def refuse_open_lengths(model: LoadedModel, path: Path) -> None:
    """For a format whose shapes are all fixed."""
    for name, shape, _ in ports_of(model):
        if shape is None or not all(isinstance(length, int) for length in shape):
            raise FileError(
                path,
                f"was not written, because its format has fixed shapes and {name!r} is {shape}",
                "export it for each shape that you need, or as ONNX, which keeps lengths open",
            )

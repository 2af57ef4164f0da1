"""The names and the open lengths that an export asks for."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from lamina.core.promotion import as_dtype
from lamina.errors import ArgumentError, FileError, ShapeError
from lamina.formats.model import LoadedModel, Port, function_of_types, ports_of
from lamina.ir import TensorType

DynamicAxes: TypeAlias = Mapping[str, Mapping[int, str | None] | Sequence[int] | int]
"""By the name of an input, its open axes: alone, or with a name for each length."""

# Tried in turn for an open length that has no example. At 1 an axis would broadcast, and windows
# and pooling need more than a few elements.
_EXAMPLE_LENGTHS = (2, 32, 224)


class _Unnamed(str):
    """What an open length is called if the caller gave it no name."""

    __slots__ = ()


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


def check_encodable(names: Sequence[str]) -> None:
    """Every format holds names as UTF-8."""
    for name in names:
        if name.encode(errors="replace").decode() != name:
            raise ArgumentError(f"the name {name!a} is not valid Unicode text", "choose another")


def _length_name(axis: int) -> str:
    return _Unnamed(f"axis{axis}" if axis else "batch")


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


def example_types(model: LoadedModel, ports: Sequence[Port]) -> list[TensorType]:
    """Types that fit the ports, whose ranks are known, and that the model takes if any do."""

    def type_at(port: Port, length: int) -> TensorType:
        sizes = enumerate(port.shape or ())
        shape = (n if isinstance(n, int) else length if axis else 2 for axis, n in sizes)
        return TensorType(tuple(shape), port.dtype)

    tried = [tuple(type_at(port, length) for port in ports) for length in _EXAMPLE_LENGTHS]
    if tried[0] == tried[1]:
        return list(tried[0])
    return list(next((types for types in tried if _takes(model, types)), tried[0]))


def _takes(model: LoadedModel, types: Sequence[TensorType]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            function = function_of_types(model, types)
    except Exception:  # The user's code may refuse a length in any way.
        return False
    return all(type.size for type in function.body.result_types)


def separated(model: LoadedModel, ports: Sequence[Port], types: Sequence[TensorType]) -> list[Port]:
    """Unnamed lengths at one position are one length, unless the model lets one of them differ."""
    shapes = [list(port.shape or ()) for port in ports]
    places = [(at, axis) for at, shape in enumerate(shapes) for axis in range(len(shape))]
    for at, axis in reversed(places):
        name = shapes[at][axis]
        sharers = [(k, n) for k, n in places if shapes[k][n] == name]
        if not isinstance(name, _Unnamed) or len(sharers) == 1:
            continue
        lengths = [list(type.shape) for type in types]
        for k, n in sharers:
            lengths[k][n] = max(lengths[k][n], 2) * (2 if (k, n) == (at, axis) else 1)
        moved = [TensorType(tuple(x), type.dtype) for x, type in zip(lengths, types, strict=True)]
        if _takes(model, moved):
            shapes[at][axis] = f"{ports[at].name}_{name}"
    plain = [tuple(str(n) if isinstance(n, str) else n for n in shape) for shape in shapes]
    return [port._replace(shape=shape) for port, shape in zip(ports, plain, strict=True)]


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

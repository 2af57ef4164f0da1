"""The IR as lists of strings and numbers, which are quick to hash and to store as JSON.

Arrays, Python callables and source locations stay outside, in tables. So two graphs that differ
only in their lines have one encoding, and what is decoded can have the lines of today's source.
"""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lamina import primitives
from lamina.ir import Array, Function, Op, Region, TensorType, Value, dtypes
from lamina.source import Location

_PLAIN = (type(None), bool, int, str)
_DTYPE_NAMES = {dtype: dtype.name for dtype in dtypes.ALL}
_DTYPES = {name: dtype for dtype, name in _DTYPE_NAMES.items()}
_PRIMITIVES = {primitive.name: primitive for primitive in primitives.all_primitives()}
_FUNCTION_FIELDS = [each.name for each in dataclasses.fields(Function)]


class NotEncodableError(Exception):
    """The IR holds something that has no encoding."""


@dataclass
class Tables:
    """What an encoding refers to by position."""

    arrays: list[Array] = field(default_factory=list)
    callables: list[Any] = field(default_factory=list)
    locations: list[Location] = field(default_factory=list)


class Encoder:
    """Encodes any attribute, region or function, and fills its tables."""

    def __init__(self) -> None:
        self.tables = Tables()
        self._positions: dict[Any, int] = {}
        self._functions: dict[Function, int] = {}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is tuple or kind is list:
            return [kind.__name__, *map(self.encode, value)]
        if kind is TensorType:
            return ["type", _DTYPE_NAMES[value.dtype], *map(int, value.shape)]
        if kind is float:
            return ["float", np.float64(value).tobytes().hex()]
        if kind is np.ndarray:
            return ["array", self.array(value)]
        if kind is Region:
            return self._region(value)
        if isinstance(value, Function):
            return self._function(value)
        if isinstance(value, np.dtype):
            return ["dtype", _DTYPE_NAMES[value]]
        if isinstance(value, np.generic) and value.dtype in _DTYPE_NAMES:
            return ["number", _DTYPE_NAMES[value.dtype], value.tobytes().hex()]
        raise NotEncodableError(kind.__name__)

    def array(self, array: Array) -> int:
        """Its position in the table."""
        return self._position(id(array), array, self.tables.arrays)

    def forget_functions(self) -> None:
        """Start an encoding that shares the tables, and can be decoded without the earlier ones."""
        self._functions = {}

    def _position(self, key: Any, item: Any, table: list[Any]) -> int:
        if key not in self._positions:
            self._positions[key] = len(table)
            table.append(item)
        return self._positions[key]

    def _function(self, function: Function) -> Any:
        if function in self._functions:
            return ["same function", self._functions[function]]
        fields = [self.encode(getattr(function, name)) for name in _FUNCTION_FIELDS]
        self._functions[function] = len(self._functions)
        return ["function", *fields]

    def _region(self, region: Region) -> Any:
        numbers = {value: at for at, value in enumerate(region.arguments)}
        ops = []
        for op in region.ops:
            if _PRIMITIVES.get(op.primitive.name) is not op.primitive:
                raise NotEncodableError(op.primitive.name)
            place = op.location and self._position(op.location, op.location, self.tables.locations)
            attrs = {key: self._attribute(key, each) for key, each in op.attrs.items()}
            operands, names = [numbers[x] for x in op.operands], [x.name for x in op.results]
            ops.append([op.primitive.name, operands, attrs, place, names])
            for result in op.results:
                numbers[result] = len(numbers)
        arguments = [[self.encode(value.type), value.name] for value in region.arguments]
        return ["region", arguments, ops, [numbers[value] for value in region.results]]

    def _attribute(self, key: str, value: Any) -> Any:
        if key == "function":
            return ["callable", self._position(id(value), value, self.tables.callables)]
        return self.encode(value)


class Decoder:
    """Undoes an Encoder, given the encodings in the order in which it made them."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._functions: list[Function] = []

    def decode(self, data: Any) -> Any:
        if type(data) is not list:
            return data
        kind, *parts = data
        match kind:
            case "tuple":
                return tuple(map(self.decode, parts))
            case "list":
                return list(map(self.decode, parts))
            case "type":
                return TensorType(tuple(parts[1:]), _DTYPES[parts[0]])
            case "float":
                return np.frombuffer(bytes.fromhex(parts[0]), np.float64).item()
            case "array":
                return self._tables.arrays[parts[0]]
            case "callable":
                return self._tables.callables[parts[0]]
            case "dtype":
                return _DTYPES[parts[0]]
            case "number":
                return np.frombuffer(bytes.fromhex(parts[1]), _DTYPES[parts[0]])[0]
            case "region":
                return self._region(*parts)
            case "same function":
                return self._functions[parts[0]]
        fields = dict(zip(_FUNCTION_FIELDS, map(self.decode, parts), strict=True))
        self._functions.append(Function(**fields))
        return self._functions[-1]

    def _region(self, arguments: list[Any], ops: list[Any], results: list[int]) -> Region:
        region = Region()
        for type, name in arguments:
            region.add_argument(self.decode(type)).name = name
        values = list(region.arguments)
        for primitive, operands, attrs, place, names in ops:
            op = region.append(
                _PRIMITIVES[primitive],
                [values[at] for at in operands],
                {key: self.decode(each) for key, each in attrs.items()},
                None if place is None else self._tables.locations[place],
            )
            for result, name in zip(op.results, names, strict=True):
                result.name = name
            values += op.results
        region.results = [values[at] for at in results]
        return region


def alone(op: Op) -> Region:
    """A region that holds only a copy of the op."""
    region = Region([Value(operand.type) for operand in op.operands])
    region.append(op.primitive, region.arguments, op.attrs, op.location)
    return region

"""Prints a function as MLIR: `func` for functions and calls, generic form for all else."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from lamina.ir import dtypes
from lamina.ir.dtypes import Array, DType
from lamina.ir.graph import Function, Op, Region, Value
from lamina.ir.types import TensorType
from lamina.source import FileLocation, Location

FORMAT_VERSION = 1
_LARGEST_INLINE_CONSTANT = 64


class TextLine(FileLocation):
    """The line of an MLIR file, for an op that names no source. It is not printed."""


def to_mlir(function: Function, stage: str = "") -> tuple[str, dict[str, Array]]:
    """The text of a function and its callees, and the large constants that the text names."""
    printer = Printer(function)
    return printer.module({"lamina.stage": stage}), printer.weights


def digest_of(array: Array) -> str:
    """Sixteen hexadecimal digits that stand for an array's type and contents."""
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()[:16]


def element_type(dtype: DType) -> str:
    """How MLIR spells a dtype."""
    if dtype == dtypes.BOOL:
        return "i1"
    if dtype == dtypes.BFLOAT16:
        return "bf16"
    if dtype in dtypes.COMPLEXES:
        return f"complex<{element_type(dtypes.real_part(dtype))}>"
    return f"{'ui' if dtype.kind == 'u' else dtype.kind}{dtype.itemsize * 8}"


@lru_cache(maxsize=4096)
def _tensor_type(type: TensorType) -> str:
    return f"tensor<{''.join(f'{size}x' for size in type.shape)}{element_type(type.dtype)}>"


def _types(values: Iterable[Value]) -> str:
    return ", ".join(_tensor_type(value.type) for value in values)


@lru_cache(maxsize=4096)
def _string(text: str) -> str:
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"
        for byte in text.encode(errors="backslashreplace")
    )
    return f'"{"".join(plain)}"'


def _number(number: Any, dtype: DType) -> str:
    if dtype == dtypes.BOOL:
        return "true" if number else "false"
    if dtype in dtypes.INTEGERS:
        return str(int(number))
    if dtype in dtypes.COMPLEXES:
        part = dtypes.real_part(dtype)
        return f"({_number(number.real, part)}, {_number(number.imag, part)})"
    if not np.isfinite(number):
        bits = np.array(number, dtype).view(f"u{dtype.itemsize}")
        return f"0x{int(bits):0{2 * dtype.itemsize}X}"
    return np.format_float_scientific(dtypes.accumulator(dtype).type(number), trim="0")


def _elements(array: Array) -> str:
    if array.ndim == 0:
        return _number(array[()], array.dtype)
    return f"[{', '.join(_elements(np.asarray(row)) for row in array)}]"


def _location(name: str | None, location: Location | None = None) -> str:
    is_source = location is not None and not isinstance(location, TextLine)
    place = f"{_string(location.file)}:{location.line}:0" if location and is_source else ""
    if name is not None:
        place = _string(name) + (place and f"({place})")
    return place and f" loc({place})"


def _given(facts: Mapping[str, Any]) -> dict[str, Any]:
    return {key: fact for key, fact in facts.items() if fact}


class Printer:
    """The text of a function and its callees."""

    def __init__(self, main: Function) -> None:
        self.weights: dict[str, Array] = {}
        self._weight_names: dict[int, str] = {}
        self._lines: list[str] = []
        self._names: dict[Value, str] = {}
        self._count = 0
        self._symbols = {main: "main"}
        taken = {"main"}
        reached = main.with_callees()
        reached += [inner for each in reached if each.tiles for inner in each.tiles.with_callees()]
        for callee in list(dict.fromkeys(reached))[1:]:
            symbol = re.sub(r"^(?=\d)|\W", "_", callee.name, flags=re.ASCII)
            while not symbol or symbol in taken:
                symbol += f"_{len(taken)}"
            taken.add(symbol)
            self._symbols[callee] = symbol
        for function, symbol in self._symbols.items():
            self._function(function, symbol)

    def module(self, facts: Mapping[str, str]) -> str:
        """The whole text. Those of `facts` that are not empty become the module's attributes."""
        attributes = self._attributes({"lamina.version": FORMAT_VERSION, **_given(facts)})
        return "\n".join([f"module attributes{attributes} {{", *self._lines, "}", ""])

    def _function(self, function: Function, symbol: str) -> None:
        self._count = 0
        body = function.body
        facts = {
            "lamina.updates": function.updates,
            "lamina.device": function.device,
            "lamina.operator": function.operator,
            "lamina.tiles": self._symbols.get(function.tiles) if function.tiles else "",
            "lamina.inputs": function.input_names,
            "lamina.outputs": function.output_names,
        }
        attributes = self._attributes(_given(facts))
        self._lines.append(
            f"  func.func @{symbol}({self._arguments(body)}) -> ({_types(body.results)})"
            f"{attributes and ' attributes' + attributes} {{"
        )
        for op in body.ops:
            self._op(op, "    ")
        returned = f" {self._uses(body.results)} : {_types(body.results)}" if body.results else ""
        self._lines += [f"    func.return{returned}", "  }"]

    def _op(self, op: Op, indent: str) -> None:
        defined = ", ".join(self._define(result) for result in op.results)
        head = f"{indent}{defined} = " if defined else indent
        tail = f" : ({_types(op.operands)}) -> ({_types(op.results)})"
        names = [result.name for result in op.results]
        tail += _location(names[0] if len(names) == 1 else None, op.location)
        attributes = {key: op.attrs[key] for key in op.attrs.keys() - {"regions", "callee"}}
        if len(names) > 1 and any(name is not None for name in names):
            attributes["lamina.names"] = names
        describe = getattr(attributes.get("function"), "action", None)
        if describe and (action := describe()):
            del attributes["function"]
            attributes["action"] = action
        value = attributes.get("value")
        if isinstance(value, np.ndarray) and value.size > _LARGEST_INLINE_CONSTANT:
            attributes["value"] = self._weight_name(value, names[0])
        tail = self._attributes(attributes) + tail
        if "callee" in op.attrs:
            symbol = self._symbols[op.attrs["callee"]]
            self._lines.append(f"{head}func.call @{symbol}({self._uses(op.operands)}){tail}")
            return
        head += f'"lamina.{op.primitive.name}"({self._uses(op.operands)})'
        for position, region in enumerate(op.regions):
            self._lines.append(f"{head}{', ' if position else ' ('}{{")
            self._region(region, indent)
            head = f"{indent}}}"
        self._lines.append(f"{head}{')' if op.regions else ''}{tail}")

    def _region(self, region: Region, indent: str) -> None:
        self._lines.append(f"{indent}^bb0({self._arguments(region)}):")
        for op in region.ops:
            self._op(op, indent + "  ")
        results = region.results
        self._lines.append(
            f'{indent}  "lamina.yield"({self._uses(results)}) : ({_types(results)}) -> ()'
        )

    def _define(self, value: Value) -> str:
        self._names[value] = f"%{self._count}"
        self._count += 1
        return self._names[value]

    def _uses(self, values: Iterable[Value]) -> str:
        return ", ".join(self._names[value] for value in values)

    def _arguments(self, region: Region) -> str:
        return ", ".join(
            f"{self._define(value)}: {_tensor_type(value.type)}{_location(value.name)}"
            for value in region.arguments
        )

    def _attributes(self, attributes: dict[str, Any]) -> str:
        pairs = [f"{key} = {self._attribute(value)}" for key, value in sorted(attributes.items())]
        return f" {{{', '.join(pairs)}}}" if pairs else ""

    def _attribute(self, value: Any) -> str:
        match value:
            case None:
                return "unit"
            case bool() | np.bool_():
                return _number(value, dtypes.BOOL)
            case int() | np.integer():
                return str(value)
            case float():
                return f"{_number(value, dtypes.FLOAT64)} : f64"
            case str():
                return _string(value)
            case TensorType():
                return _tensor_type(value)
            case tuple() | list():
                return f"[{', '.join(self._attribute(item) for item in value)}]"
            case np.dtype():
                return element_type(value)
            case np.ndarray():
                type_ = _tensor_type(TensorType(value.shape, value.dtype))
                return f"dense<{_elements(value) if value.size else ''}> : {type_}"
        # A Python callable: its name is all that text can hold.
        return _string(getattr(value, "__qualname__", type(value).__name__))

    def _weight_name(self, array: Array, name: str | None) -> str:
        """The model's name for it, or one that follows from its contents at every stage."""
        if id(array) not in self._weight_names:
            is_usable = name and name.isprintable() and name != "__metadata__"
            if not name or not is_usable or name in self.weights:
                name = f"weight_{digest_of(array)}"
            self._weight_names[id(array)] = name
            self.weights[name] = array
        return self._weight_names[id(array)]

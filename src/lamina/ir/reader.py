"""Turns a parsed module back into the function that was printed. Importing this imports xDSL."""

import difflib
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from xdsl import ir as mlir
from xdsl.dialects import builtin, func

from lamina.errors import FileError, LaminaError
from lamina.ir import parsing
from lamina.ir.attributes import use_problem
from lamina.ir.collector import collector_paused
from lamina.ir.dtypes import Array
from lamina.ir.graph import Function, Op, Region, Value
from lamina.ir.parsing import attributes_of, line_of, location_names, name_of
from lamina.ir.primitive import Primitive
from lamina.ir.printer import FORMAT_VERSION, TextLine
from lamina.ir.types import TensorType
from lamina.ir.verifier import update_problem

LARGEST_TENSOR_BYTES = 2**36
HIGHEST_RANK = 32
DEEPEST_CALLS = 64
"""Calls and regions together. A pass takes up to a dozen of Python's 1,000 frames for each."""
MOST_INLINED_OPS = 10_000_000
"""Sixty functions that each call the next twice would stand for more ops than can ever run."""

_STRUCTURAL = {"builtin.module", "func.func", "func.call", "func.return", "lamina.yield"}
_MOST_NAMES_SHOWN = 20


class Vocabulary(NamedTuple):
    """What a text may refer to. The functions raise ValueError, with a problem and maybe a fix."""

    primitives: Sequence[Primitive]
    weight: Callable[[str, TensorType], Array]
    """By its name and the type that the text declares."""
    host_function: Callable[[Any, int], Callable[..., Any]]
    """For a host call's `action` and its number of operands."""


def check_version(module: builtin.ModuleOp, path: Path) -> None:
    """Refuse text in a later format. Text that names no version is of this one."""
    version = attributes_of(module).get("lamina.version", FORMAT_VERSION)
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise FileError(
            path,
            f"has format version {version!s:.20}, but this Lamina reads up to {FORMAT_VERSION}",
            "upgrade Lamina, or write the file again with this version",
        )


@collector_paused()
def read_function(module: builtin.ModuleOp, path: Path, vocabulary: Vocabulary) -> Function:
    """The module's `main`, or its only function. Every function is checked, called or not."""
    return _Reader(module, path, vocabulary).main()


def _nearest(name: str, names: Iterable[str]) -> str:
    return next(iter(difflib.get_close_matches(name[:200], list(names), 1, 0.5)), "")


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


class _Reader:
    def __init__(self, module: builtin.ModuleOp, path: Path, vocabulary: Vocabulary) -> None:
        self._module, self._path, self._vocabulary = module, path, vocabulary
        self._primitives = {f"lamina.{each.name}": each for each in vocabulary.primitives}
        self._definitions: dict[str, func.FuncOp] = {}
        self._functions: dict[str, Function] = {}
        self._heights: dict[Region, int] = {}
        self._sizes: dict[Region, int] = {}
        self._callers: list[str] = []
        self._depth = 0
        self._types: dict[int, TensorType] = {}

    def _error(self, op: mlir.Operation, problem: str, fix: str = "") -> FileError:
        return parsing.error_at(self._path, op, problem, fix)

    def main(self) -> Function:
        self._check_names()
        self._collect(self._module, "")
        for symbol, definition in self._definitions.items():
            self._function(symbol, definition)
        symbols = list(self._definitions)
        mains = [symbol for symbol in symbols if symbol.rpartition("::")[2] == "main"] or symbols
        if "main" not in mains and len(mains) != 1:
            found = _listed([f"@{symbol}" for symbol in symbols]) or "no functions"
            raise FileError(self._path, f"needs one function @main, but has {found}")
        return self._functions["main" if "main" in mains else mains[0]]

    def _check_names(self) -> None:
        unknown: dict[str, int] = {}
        for op in self._module.walk():
            if (name := name_of(op)) not in self._primitives and name not in _STRUCTURAL:
                unknown.setdefault(name, line_of(op))
        if not unknown:
            return
        bare = [name.removeprefix("lamina.") for name in self._primitives]
        lines = ["has ops that Lamina does not know:"]
        for count, (name, line) in enumerate(unknown.items()):
            near = count < _MOST_NAMES_SHOWN and _nearest(name.rpartition(".")[2].lower(), bare)
            lines.append(f"  {name}, at line {line}{f' (nearest: lamina.{near})' if near else ''}")
        raise FileError(self._path, "\n".join(lines), "correct the names, or upgrade Lamina")

    def _collect(self, module: builtin.ModuleOp, prefix: str) -> None:
        for op in self._block(module, module.regions).ops:
            name = attributes_of(op).get("sym_name", f"<line {line_of(op)}>")
            if isinstance(op, builtin.ModuleOp):
                self._collect(op, f"{prefix}{name}::")
            elif not isinstance(op, func.FuncOp):
                raise self._error(op, f"{name_of(op)} stands outside any function")
            elif self._definitions.setdefault(f"{prefix}{name}", op) is not op:
                raise self._error(op, f"@{name} is defined twice")

    def _block(self, owner: mlir.Operation, regions: Sequence[mlir.Region]) -> mlir.Block:
        if len(regions) != 1 or len(regions[0].blocks) != 1:
            raise self._error(owner, f"{name_of(owner)} needs a body of exactly one block")
        return regions[0].block

    def _function(self, symbol: str, op: func.FuncOp) -> Function:
        if symbol in self._functions:
            return self._functions[symbol]
        self._callers.append(symbol)
        body = self._region(op, op.regions, "func.return")
        attrs = attributes_of(op)
        tiles = self._callee(op, str(attrs["lamina.tiles"])) if "lamina.tiles" in attrs else None
        self._callers.pop()
        signature = attrs.get("function_type")
        if not isinstance(signature, builtin.FunctionType):
            raise self._error(op, f"@{symbol} has no function type")
        self._expect(op, f"@{symbol} takes", body.argument_types, signature.inputs.data)
        self._expect(op, f"@{symbol} returns", body.result_types, signature.outputs.data)
        device = attrs.get("lamina.device", "")
        if not isinstance(device, str):
            raise self._error(op, "lamina.device must be a string")
        updates = self._list(op, attrs, "lamina.updates", int)
        function = Function(symbol.rpartition("::")[2], body, updates, device)
        function.operator, function.tiles = str(attrs.get("lamina.operator", "")), tiles
        if problem := update_problem(function):
            raise self._error(op, problem)
        function.input_names = self._list(op, attrs, "lamina.inputs", str, len(body.arguments))
        function.output_names = self._list(op, attrs, "lamina.outputs", str, len(function.outputs))
        if len(set(function.input_names)) != len(function.input_names):
            raise self._error(op, "lamina.inputs gives two inputs one name")
        self._functions[symbol] = function
        return function

    def _list(
        self, op: mlir.Operation, attrs: dict[str, Any], key: str, kind: Any, count: int = -1
    ) -> tuple[Any, ...]:
        items = attrs.pop(key, ())
        if type(items) is not tuple or not all(isinstance(item, kind) for item in items):
            raise self._error(op, f"{key} must list {'integers' if kind is int else 'strings'}")
        if items and count not in (-1, len(items)):
            raise self._error(op, f"{key} has {len(items)} names for {count} values")
        return items

    def _type(self, op: mlir.Operation, attribute: mlir.Attribute) -> TensorType:
        if id(attribute) not in self._types:
            type = parsing.plain(attribute)
            if not isinstance(type, TensorType):
                problem = f"{attribute!s:.80} is not a tensor type of fixed shape and known dtype"
                raise self._error(op, problem, "write it like tensor<2x3xf32>")
            room = math.prod(filter(None, type.shape)) * type.dtype.itemsize
            if type.ndim > HIGHEST_RANK or room > LARGEST_TENSOR_BYTES:
                limits = f"{LARGEST_TENSOR_BYTES >> 30} GiB and {HIGHEST_RANK} axes"
                raise self._error(op, f"{attribute!s:.80} is past the limit of {limits}")
            self._types[id(attribute)] = type
        return self._types[id(attribute)]

    def _expect(
        self,
        op: mlir.Operation,
        subject: str,
        found: Sequence[TensorType],
        declared: Iterable[mlir.Attribute],
    ) -> None:
        types = [self._type(op, type) for type in declared]
        if list(found) != types:
            problem = f"{subject} {[*map(str, found)]}, but the text declares {[*map(str, types)]}"
            raise self._error(op, problem)

    def _check_depth(self, op: mlir.Operation, depth: int) -> None:
        if depth > DEEPEST_CALLS:
            raise self._error(op, f"calls and regions nest more than {DEEPEST_CALLS} deep")

    def _region(self, owner: mlir.Operation, regions: Sequence[mlir.Region], end: str) -> Region:
        self._depth += 1
        self._check_depth(owner, self._depth)
        block, region = self._block(owner, regions), Region()
        values: dict[mlir.SSAValue, Value] = {}
        for argument in block.args:
            values[argument] = region.add_argument(self._type(owner, argument.type))
            values[argument].name = next(iter(location_names(argument)), None)
        if block.last_op is None or name_of(block.last_op) != end:
            raise self._error(block.last_op or owner, f"a body must end with {end}")
        for op in block.ops:
            if not all(operand in values for operand in op.operands):
                raise self._error(
                    op,
                    f"{name_of(op)} uses a value that is not defined before it in its region",
                    "a region sees only its own arguments, so pass the value as an operand",
                )
            operands = [values[operand] for operand in op.operands]
            if op is block.last_op:
                region.results = operands
            else:
                region.ops.append(self._op(op, operands))
                values.update(zip(op.results, region.ops[-1].results, strict=True))
        self._measure(owner, region)
        self._depth -= 1
        return region

    def _measure(self, owner: mlir.Operation, region: Region) -> None:
        """How deep and how large the region is, with its calls inlined."""
        inner = [body for op in region.ops for body in op.regions]
        inner += [op.attrs["callee"].body for op in region.ops if "callee" in op.attrs]
        self._heights[region] = 1 + max((self._heights[body] for body in inner), default=0)
        self._sizes[region] = len(region.ops) + sum(self._sizes[body] for body in inner)
        self._check_depth(owner, self._heights[region])
        if self._sizes[region] > MOST_INLINED_OPS:
            raise self._error(owner, f"with its calls, this has more than {MOST_INLINED_OPS:,} ops")

    def _op(self, op: mlir.Operation, operands: Sequence[Value]) -> Op:
        name, attrs = name_of(op), attributes_of(op)
        primitive = self._primitives.get("lamina.call" if name == "func.call" else name)
        if primitive is None:
            raise self._error(op, f"{name} cannot stand in the middle of a body")
        types = [self._type(op, result.type) for result in op.results]
        names = self._list(op, attrs, "lamina.names", str | None, len(types))
        self._resolve(op, attrs, types)
        if problem := use_problem(primitive, len(operands), attrs):
            raise self._error(op, f"{name} {problem}")
        location = parsing.source_location(op) or TextLine(str(self._path), line_of(op))
        try:
            built = Op(primitive, operands, attrs, location)
        except LaminaError as error:
            raise self._error(op, f"{name} breaks its type rule: {error.problem}") from None
        except (TypeError, ValueError, LookupError, ArithmeticError):
            # Type rules trust Lamina's own callers to give the right number of things.
            problem = f"{name} cannot take the operands {[str(value.type) for value in operands]}"
            raise self._error(op, problem + " with these attributes" * bool(attrs)) from None
        self._expect(op, f"{name} gives", [value.type for value in built.results], op.result_types)
        for value, value_name in zip(built.results, names or location_names(op), strict=False):
            value.name = value_name
        return built

    def _resolve(self, op: mlir.Operation, attrs: dict[str, Any], types: list[TensorType]) -> None:
        """Put in the regions, callee and weight that the text only refers to."""
        if "function" in attrs:
            source = parsing.source_location(op)
            origin = f". It comes from {source.file}, line {source.line}" if source else ""
            raise self._error(
                op,
                f"{name_of(op)} calls the Python function {attrs['function']!s:.80}, which a file "
                f"cannot hold{origin}",
                "take that call out of the compiled function, and write the file again",
            )
        if op.regions:
            attrs["regions"] = tuple(
                [self._region(op, [each], "lamina.yield") for each in op.regions]
            )
        if "callee" in attrs:
            attrs["callee"] = self._callee(op, str(attrs["callee"]))
        try:
            if isinstance(attrs.get("value"), str) and len(types) == 1:
                attrs["value"] = self._vocabulary.weight(attrs["value"], types[0])
            if "action" in attrs and not types:
                action = attrs.pop("action")
                attrs["function"] = self._vocabulary.host_function(action, len(op.operands))
        except ValueError as error:
            raise self._error(op, *error.args) from None

    def _callee(self, op: mlir.Operation, name: str) -> Function:
        """A name is sought in the caller's module, and then in those around it."""
        modules = self._callers[-1].split("::")[:-1]
        scoped = ["::".join([*modules[:depth], name]) for depth in range(len(modules), -1, -1)]
        symbol = next((symbol for symbol in scoped if symbol in self._definitions), None)
        if symbol is None:
            shown = {each: "@" + each.replace("::", "::@") for each in (*self._definitions, name)}
            near = _nearest(name, self._definitions.keys() - self._callers[-1:])
            raise self._error(
                op,
                f"it calls {shown[name]}, which the file does not define. "
                f"Its functions are {_listed([shown[each] for each in self._definitions])}",
                f"the nearest name is {shown[near]}" if near else "call one of those",
            )
        if symbol in self._callers:
            cycle = [*self._callers[self._callers.index(symbol) :], symbol]
            raise self._error(
                op, f"recursion is not supported: @{' calls @'.join(cycle)}", "use lamina.while"
            )
        callee = self._function(symbol, self._definitions[symbol])
        if callee.updates:
            raise self._error(op, f"@{symbol} updates its arguments, which only @main may do")
        return callee

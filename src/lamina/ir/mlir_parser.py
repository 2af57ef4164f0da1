"""xDSL's parser, adapted to MLIR as upstream prints it and to text that may be damaged."""

import bisect
import math
import re
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from xdsl.context import Context
from xdsl.dialects import builtin, func
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, var_operand_def, var_result_def
from xdsl.parser import Parser, ParserState, UnresolvedOperand
from xdsl.utils.lexer import Input, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind

from lamina.ir import dtypes
from lamina.ir.dtypes import Array, DType
from lamina.ir.printer import element_type

LINE = "lamina_line"
"""The field of an op that holds its line in the text."""
LARGEST_EXPANSION = 2**28
"""How many bytes all aliases and repeated elements of a text may stand for."""
_BYTES_PER_CHARACTER = 16
"""Roughly what an alias costs once it is written out as Python objects."""
DTYPES = {element_type(dtype): dtype for dtype in dtypes.ALL} | {
    f"s{element_type(dtype)}": dtype for dtype in dtypes.SIGNED
}

_LOCATION_ALIAS = re.compile(r"^[ \t]*(#[\w$.-]+)[ \t]*=[ \t]*(?=loc\b)", re.MULTILINE)
_TENSOR = re.compile(r"tensor<[^<>\n]++(?:<[^<>\n]++>[^<>\n]*+)?>\s*")
_ENTRY = re.compile(r'\w++ = (?:\[[-\w, .+]*+\]|[-\w .+:]++|"\w*+"|#tpu<[\w ]++>)(?=[,}])')
_SIGNATURE = re.compile(r"\([\w<>, ]*\) -> (\([\w<>, ]*\)|tensor<\w+>)\s*")
_DICTIONARY = re.compile(r"\{[^{}\n]*\}\s*")
_LOCATION = re.compile(r'loc\("[^"\n]*":\d+:\d+\)\s*')
_OP_START = re.compile(
    r"^[ \t]*+(?:%[^=\n]*+=[ \t]*+)?(\w++\.[\w.]++)(?![ \t]*+[=,}])", re.MULTILINE
)
_NESTED_SYMBOL = re.compile(r'@([\w$.]+|"[^"\n]*")\s*::')


class UnreadableOpsError(Exception):
    """Lists the ops that are written in a dialect's own syntax."""


@irdl_op_definition
class _NestedCall(IRDLOperation):
    """A call into another module, as in `call @inner::@f`, which xDSL's own op refuses."""

    name = "func.call"
    arguments = var_operand_def()
    callee = prop_def(builtin.SymbolRefAttr)
    returned = var_result_def()
    assembly_format = (
        "$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, $returned)"
    )


class _Lexer(MLIRLexer):
    # Possessive, since xDSL's own takes exponential time on a string that is cut short.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"')

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        """Escaped UTF-8 is text too, where xDSL sees bytes."""
        return Token(MLIRTokenKind.STRING_LIT, super()._lex_string_literal(start_pos).span)


class _Scopes(dict[str, Any]):
    """SSA names. xDSL copies them all at each region, which takes quadratic time."""

    def copy(self) -> Any:
        return len(self)

    def restore(self, count: int) -> None:
        while len(self) > count:
            self.popitem()


class TextParser(Parser):
    """Notes each op's line, and reads location aliases that are defined after their use."""

    def __init__(self, text: str) -> None:
        context = Context(allow_unregistered=True)
        context.load_dialect(builtin.Builtin)
        context.load_dialect(func.Func)
        self._scopes = _Scopes()
        super().__init__(context, "")
        self._text = text
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._location_starts = {match[1]: match.end() for match in _LOCATION_ALIAS.finditer(text)}
        self._locations: dict[str, Attribute] = {}
        self._known: dict[str, tuple[Any, int]] = {}
        self._alias_sizes: dict[str, int] = {}
        self._expansion = 0

    def parse_text(self) -> builtin.ModuleOp:
        self._resume_from(ParserState(_Lexer(Input(self._text, ""))))
        return self.parse_module()

    def line_and_column(self, position: int) -> tuple[int, int]:
        line = bisect.bisect_right(self._line_starts, position)
        return line, position - self._line_starts[line - 1] + 1

    @property
    def ssa_values(self) -> Any:
        return self._scopes

    @ssa_values.setter
    def ssa_values(self, saved: Any) -> None:
        self._scopes.restore(saved or 0)

    def parse_operation(self) -> Operation:
        line, _ = self.line_and_column(self.pos)
        op = super().parse_operation()
        setattr(op, LINE, line)
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        kind = super()._get_op_by_name(name)
        is_quoted = self._text[max(self.pos - 100, 0) : self.pos].rstrip().endswith('"')
        if issubclass(kind, builtin.UnregisteredOp) and not is_quoted:
            self._refuse_custom_forms(name)
        is_nested = kind is func.CallOp and _NESTED_SYMBOL.match(self._text, self.pos)
        return _NestedCall if is_nested else kind

    def _refuse_custom_forms(self, first: str) -> NoReturn:
        """Only its dialect knows where such an op ends, so the later ones are found by pattern."""
        lines = {first: self.line_and_column(self.pos)[0]}
        for match in _OP_START.finditer(self._text, self.pos):
            name = match[1]
            if name not in lines and not name.startswith(("func.", "builtin.")):
                lines[name] = self.line_and_column(match.start(1))[0]
        rows = [f"  {name}, at line {line}" for name, line in lines.items()]
        problem = 'Lamina reads ops only in generic form, as in "lamina.exp"(%0) : ..., but found'
        raise UnreadableOpsError("\n".join([problem, *rows]))

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> Any:
        """xDSL would wait for a later definition, and then name no line."""
        if operand.operand_name not in self._scopes:
            self.raise_error(f"{operand.span.text} is not defined before this use", operand.span)
        defined = self._scopes[operand.operand_name][operand.index :]
        if defined and defined[0].type != type:
            self.raise_error(_two_types(operand.span.text, defined[0], type), operand.span)
        return super().resolve_operand(operand, type)

    def _expand(self, size: int) -> None:
        self._expansion += size
        if self._expansion > LARGEST_EXPANSION:
            self.raise_error(
                f"aliases and repeated elements stand for more than {LARGEST_EXPANSION} bytes"
            )

    def _parse_alias_def(self) -> None:
        name, start, before = self._current_token.text, self.pos, self._expansion
        super()._parse_alias_def()  # type: ignore[no-untyped-call]
        if name not in self._location_starts:
            self._alias_sizes[name] = (
                _BYTES_PER_CHARACTER * (self.pos - start) + self._expansion - before
            )

    def _parse_extended_type_or_attribute(self, attr_or_dialect_name: str, is_type: Any) -> Any:
        name = f"{'!' if is_type else '#'}{attr_or_dialect_name}"
        if name in self._location_starts:
            return self._aliased_location(name)
        self._expand(self._alias_sizes.get(name, 0))
        return super()._parse_extended_type_or_attribute(attr_or_dialect_name, is_type)

    def _aliased_location(self, name: str) -> Attribute:
        if name not in self._locations:
            here = self.pos
            self._resume_from(self._location_starts[name])
            self._locations[name] = self.parse_attribute()
            self._resume_from(here)
        return self._locations[name]

    def _once(self, pattern: re.Pattern[str], parse: Callable[[], Any]) -> Any:
        """Parse each spelling once. Most of a text repeats, and xDSL is slow over each token."""
        match = pattern.match(self._text, self.pos)
        if match is None:
            return parse()
        if match[0] in self._known:
            parsed, expansion = self._known[match[0]]
            self._expand(expansion)
            self._resume_from(match.end())
            return parsed
        before = self._expansion
        parsed = parse()
        if self.pos == match.end():
            self._known[match[0]] = parsed, self._expansion - before
        return parsed

    def _parse_optional_builtin_type(self) -> Any:
        return self._once(_TENSOR, super()._parse_optional_builtin_type)

    def parse_function_type(self) -> Any:
        return self._once(_SIGNATURE, super().parse_function_type)

    def parse_optional_attr_dict(self) -> dict[str, Attribute]:
        return dict(self._once(_DICTIONARY, super().parse_optional_attr_dict))

    def _parse_attribute_entry(self) -> Any:
        return self._once(_ENTRY, super()._parse_attribute_entry)

    def parse_optional_location(self) -> Any:
        return self._once(_LOCATION, super().parse_optional_location)

    def _parse_builtin_dense_attr(self) -> Any:
        """Keeps every bit. xDSL would read the infinity 0x7F800000 as 2139095040.0."""
        start = self.pos
        self.parse_punctuation("<", " in a dense attribute")
        digits = self.parse_optional_str_literal()
        is_listed = digits is None and self._current_token.kind != MLIRTokenKind.GREATER
        elements: Any
        elements, listed_shape = self._parse_tensor_literal() if is_listed else ([], [])
        self.parse_punctuation(">", " in a dense attribute")
        self.parse_punctuation(":", " in a dense attribute")
        type = self.parse_type()
        if not isinstance(type, builtin.TensorType) or min(type.get_shape(), default=0) < 0:
            self.raise_error(f"dense elements need a tensor type of fixed shape, not {type}", start)
        shape, dtype = list(type.get_shape()), DTYPES.get(str(type.element_type))
        if dtype is None:
            self.raise_error(f"Lamina has no element type {type.element_type}", start)
        try:
            if digits is None:
                flat = _numbers(elements, dtype)
            else:
                flat = _from_hexadecimal(digits, dtype, math.prod(shape))
        except (ValueError, OverflowError) as error:
            self.raise_error(f"these are not elements of {type}: {error}", start)
        if flat.size == 1 and not listed_shape:
            self._expand(math.prod(shape) * dtype.itemsize)
            flat = flat.repeat(math.prod(shape))
        if flat.size != math.prod(shape) or (flat.size and listed_shape not in ([], shape)):
            self.raise_error(f"elements of shape {listed_shape} do not fill {type}", start)
        return builtin.DenseIntOrFPElementsAttr(type, builtin.BytesAttr(flat.tobytes()))

    def _parse_tensor_literal_element(self) -> Any:
        """The words of a number, or of the two parts of a complex one."""
        if self._current_token.kind == MLIRTokenKind.L_PAREN:
            return self.parse_comma_separated_list(self.Delimiter.PAREN, self._parse_word)
        return [self._parse_word()]

    def _parse_word(self) -> str:
        sign = self.parse_optional_punctuation("-") or ""
        return sign + self._consume_token().text


def _two_types(spelling: str, value: SSAValue, used: Attribute) -> str:
    """In TPU-MLIR's files, the encoding of a tensor type is the tensor's address."""
    defined, op = value.type, value.owner if isinstance(value.owner, Operation) else None
    location = getattr(op or value, "location", None)
    name = f"{location.desc.data!r} ({spelling})" if isinstance(location, builtin.NameLoc) else ""
    there = f"at line {getattr(op, LINE)}" if op else "as an argument"
    if isinstance(defined, builtin.TensorType) and isinstance(used, builtin.TensorType):
        old, new = defined.encoding, used.encoding
        are_addresses = isinstance(old, builtin.IntegerAttr) and isinstance(
            new, builtin.IntegerAttr
        )
        if are_addresses and old != new:
            first, second = (str(address).partition(" ")[0] for address in (old, new))
            return (
                f"the tensor {name or spelling} has two addresses: {first} {there}, {second} here"
            )
    return f"the tensor {name or spelling} has two types: {defined} {there}, {used} here"


def _from_hexadecimal(digits: str, dtype: DType, count: int) -> Array:
    data = bytes.fromhex(digits.removeprefix("0x"))
    if dtype != dtypes.BOOL:
        return np.frombuffer(data, dtype)
    bytes_ = np.frombuffer(data, np.uint8)
    if len(data) == count or (len(data) == 1 and count > 8):
        return bytes_.astype(np.bool_)
    return np.unpackbits(bytes_, bitorder="little")[:count].astype(np.bool_)


def _numbers(elements: list[list[str]], dtype: DType) -> Array:
    part = dtypes.real_part(dtype)
    if any(len(words) != dtype.itemsize // part.itemsize for words in elements):
        raise ValueError("a complex number, and no other, is a pair")
    numbers = [_number(word, part) for words in elements for word in words]
    return np.frombuffer(b"".join(number.tobytes() for number in numbers), dtype)


def _number(word: str, dtype: DType) -> Array:
    if dtype == dtypes.BOOL:
        return np.array(("false", "true", "0", "1").index(word) % 2, dtype)
    is_hexadecimal = "0x" in word
    if dtype in dtypes.INTEGERS:
        return np.array(int(word, 16 if is_hexadecimal else 10), dtype)
    if is_hexadecimal:
        return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)
    with np.errstate(over="ignore"):
        return np.array(float(word)).astype(dtype)

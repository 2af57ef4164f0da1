"""Evaluates what the debugger is asked to print: names, indexing and arithmetic, and no calls."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lamina.compat.tik.expressions import Expr
from lamina.compat.tik.faults import KernelError
from lamina.compat.tik.machine import DATA, Machine
from lamina.compat.tik.tensors import ScalarArray, Tensor

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_LONGEST_TEXT = 500
_FIX = "print takes names, attributes, indexing, comparisons and + - * / // %"


def inspected(text: str, machine: Machine, variables: Mapping[str, Any]) -> Any:
    """A name is a Python variable of the current line, or else a tensor's `name`."""
    if len(text) > _LONGEST_TEXT:
        raise KernelError(f"the expression has more than {_LONGEST_TEXT} characters")
    declared = {buffer.name: Tensor(buffer, [buffer.size]) for buffer, _ in machine.state}
    try:
        tree = ast.parse(text.strip(), mode="eval")
        return _Evaluation(machine, {**declared, **variables}).value(tree.body)
    except (
        SyntaxError,
        ValueError,
        TypeError,
        LookupError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise KernelError(f"cannot evaluate {text.strip()!r}: {error}", _FIX) from None


class _Evaluation:
    def __init__(self, machine: Machine, names: Mapping[str, Any]) -> None:
        self._machine, self._names = machine, names

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Tuple(elts=parts):
                return tuple(map(self.value, parts))
            case ast.Slice(lower=lower, upper=upper, step=step):
                return slice(*(each and self.value(each) for each in (lower, upper, step)))
            case ast.Subscript(value=whole, slice=index):
                return self._indexed(self.value(whole), self.value(index))
            case ast.UnaryOp(op=op, operand=operand):
                return self._computed(op, operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._computed(op, left, right)
        return self._contents(self._named(node))

    def _computed(self, op: ast.AST, *nodes: ast.expr) -> Any:
        values = [*map(self.value, nodes)]
        are_numbers = all(isinstance(x, int | float | np.ndarray | np.generic) for x in values)
        if type(op) not in _OPERATORS or not are_numbers:
            raise ValueError("that operation is not supported")
        return _OPERATORS[type(op)](*values)

    def _indexed(self, whole: Any, index: Any) -> Any:
        """As in a kernel, one index counts through the whole tensor."""
        is_flat = isinstance(whole, np.ndarray) and not isinstance(index, tuple)
        return self._contents((whole.reshape(-1) if is_flat else whole)[index])

    def _named(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            if node.id not in self._names:
                raise ValueError(f"there is no {node.id} here")
            return self._names[node.id]
        if not isinstance(node, ast.Attribute) or node.attr.startswith("__"):
            raise ValueError("that kind of expression is not supported")
        owner = self._named(node.value)
        if isinstance(owner, Tensor) and node.attr in ("shape", "dtype", "size", "name", "scope"):
            return getattr(owner, node.attr)
        if node.attr not in vars(owner):
            raise ValueError(f"there is no attribute {node.attr}")
        return vars(owner)[node.attr]

    def _contents(self, value: Any) -> Any:
        machine = self._machine
        value = value.place if isinstance(value, ScalarArray) else value
        if not isinstance(value, Tensor | Expr):
            return value
        for leaf in value.expression().leaves:
            exists = leaf in machine.counters or (machine.home(leaf), DATA) in machine.state
            if not exists:
                raise ValueError("it does not exist yet")
        if isinstance(value, Expr):
            return np.asarray(machine.number(value, value.type).raw)[()]
        lengths, strides = (
            [int(self._contents(each)) for each in terms] for terms in (value.shape, value.strides)
        )
        return machine.read(value, np.tensordot(strides, np.indices(lengths), 1)).raw

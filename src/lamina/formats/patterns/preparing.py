"""Simplifies a function for a file, where the compiler would simplify it for a machine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from lamina import primitives
from lamina.compiler.simplify import algebra, movement
from lamina.compiler.simplify.dead_code import without_dead_code
from lamina.compiler.simplify.emitter import Rule, constant_of
from lamina.compiler.simplify.scope import Scope, fold
from lamina.ir import Family, Function, Op, Value

_RULES: dict[Family, tuple[Rule, ...]] = {
    Family.ELEMENTWISE: (algebra.sink_broadcasts, algebra.apply_identities),
    Family.VIEW: (movement.simplify_view,),
    Family.ASSEMBLY: (movement.simplify_assembly,),
    Family.INDEXING: (movement.simplify_indexing,),
    Family.REDUCTION: (algebra.drop_trivial_reduction,),
    Family.CONTRACTION: (algebra.drop_trivial_product,),
}


@dataclass
class _Job:
    """What all scopes of one function share."""

    keeps_operators: bool
    keeps_scans: bool
    operators: dict[Function, Function]
    weights: dict[tuple[str, int], Value] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    """Each weight's name, by the identity of its array."""


def prepared(
    function: Function, *, keeps_operators: bool = True, keeps_scans: bool = True
) -> Function:
    """An equal function with calls inlined, constants folded, and common and dead ops gone.

    Convolution, pooling and argmax stay as they are, and no op computes on an empty tensor.
    A named constant is a weight: nothing is folded into it, and no other constant has a name. One
    weight may appear in several regions. A custom operator stays a `call` of its prepared body, and
    a `scan` stays one; otherwise they are inlined and become a `while`.
    """
    return _prepared(function, _Job(keeps_operators, keeps_scans, {}))


def _prepared(function: Function, job: _Job) -> Function:
    scope = _FileScope()
    scope.job = job
    arguments = [scope.add_argument(type) for type in function.body.argument_types]
    scope.finish(scope.inline(function.body, arguments))
    body = without_dead_code(scope.region)
    for op in body.walk():
        if op.primitive is primitives.constant:
            op.result.name = job.names.get(id(op.attrs["value"]))
    return replace(function, body=body)


class _FileScope(Scope):
    job: _Job

    def __init__(self, parent: _FileScope | None = None, is_loop: bool = False) -> None:
        super().__init__(parent, is_loop)
        self._root: _FileScope = parent._root if parent else self
        if parent:
            self.job = parent.job

    def _rules_for(self, op: Op) -> Sequence[Rule]:
        rules = _RULES.get(op.primitive.family, ())
        if not any(id(constant_of(operand)) in self.job.names for operand in op.operands):
            return (fold, *rules)
        # A weight that happens to be 1 is still a weight.
        return () if op.primitive in (primitives.multiply, primitives.add) else rules

    def _emit_all(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if op.primitive is primitives.constant and op.result.name and op.result.type.size:
            return [self._root._weight(op, op.result.name)]
        if op.primitive is primitives.scan and self.job.keeps_scans and op.attrs["length"]:
            return self._scan(op, operands)
        callee = op.attrs.get("callee")
        if callee is None or not (callee.operator and self.job.keeps_operators):
            return super()._emit_all(op, operands)
        if callee not in self.job.operators:
            self.job.operators[callee] = _prepared(callee, replace(self.job, weights={}, names={}))
        return self._append(op.primitive, operands, {"callee": self.job.operators[callee]}).results

    def _weight(self, op: Op, name: str) -> Value:
        key = name, id(op.attrs["value"])
        if key not in self.job.weights:
            array = op.attrs["value"].view()
            self.job.names[id(array)] = name
            self.job.weights[key] = self._append(op.primitive, [], {"value": array}).result
        return self.job.weights[key]

    def _scan(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        (body,), count = op.regions, op.attrs["carried"] + op.attrs["scanned"]
        scope = _FileScope(self, is_loop=True)
        changing = [scope.add_argument(type) for type in body.argument_types[:count]]
        scope.finish(scope.inline(body, [*changing, *operands[count:]]))
        scope.region.arguments += scope._captured.values()
        attrs = {**op.attrs, "regions": (without_dead_code(scope.region),)}
        return self._append(op.primitive, [*operands[:count], *scope._captured], attrs).results

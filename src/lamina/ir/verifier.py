"""Checks that a function is well formed, at any stage."""

from lamina.errors import LaminaError, VerificationError
from lamina.ir.graph import Function, Op, Region, Value


def verify(function: Function) -> None:
    """Raise VerificationError at the first op that breaks SSA form or its type rule."""
    for reached in function.with_callees():
        _verify_region(reached.body, reached.name)
        if problem := update_problem(reached):
            raise VerificationError(problem)


def update_problem(function: Function) -> str:
    """What is wrong with the function's updates; empty if nothing is."""
    body, updates = function.body, function.updates
    written = [body.arguments[at].type for at in set(updates) if 0 <= at < len(body.arguments)]
    if len(written) != len(updates) or len(updates) > len(body.results):
        return f"@{function.name} cannot update the arguments {updates}"
    for position, value in zip(updates, body.results[len(function.outputs) :], strict=True):
        if body.arguments[position].type != value.type:
            return (
                f"@{function.name} writes {value.type} to argument {position}, "
                f"which is {body.arguments[position].type}"
            )
    return ""


def _verify_region(region: Region, owner: str) -> None:
    defined: set[Value] = set(region.arguments)
    for op in region.ops:
        problem = _problem(op, defined)
        if problem:
            raise VerificationError(
                f"{op.primitive.name} in @{owner} {problem}", location=op.location
            )
        for nested in op.regions:
            _verify_region(nested, owner)
        defined.update(op.results)
    if not defined.issuperset(region.results):
        raise VerificationError(f"a region of @{owner} returns a value that it does not define")


def _problem(op: Op, defined: set[Value]) -> str:
    if not defined.issuperset(op.operands):
        return "uses a value that is not defined before it in its region"
    if not defined.isdisjoint(op.results):
        return "defines a value twice"
    try:
        expected = tuple(op.infer())
    except LaminaError as error:
        return f"breaks its type rule: {error.problem}"
    declared = tuple(result.type for result in op.results)
    if declared != expected:
        return f"declares {[*map(str, declared)]}, but its operands give {[*map(str, expected)]}"
    return ""

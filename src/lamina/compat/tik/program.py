"""A recorded kernel: a tree of statements."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from lamina.compat.tik.chips import BLOCK_BYTES, SCOPE_NAMES, UB
from lamina.compat.tik.expressions import Expr, Term, all_of, residue, term_of
from lamina.compat.tik.faults import KernelError, KernelWarning
from lamina.compat.tik.tensors import Buffer, Tensor, whole_number
from lamina.ir import DType
from lamina.source import Location

if TYPE_CHECKING:
    from lamina.compat.tik.machine import Machine
    from lamina.compat.tik.recorder import Recorder


class Check(NamedTuple):
    """A rule that can be tested only when the kernel runs."""

    holds: Term
    problem: str
    """`{}` stands for `detail`."""
    detail: Term
    fix: str


@dataclass(eq=False)
class Step:
    """One call of the user's. An instruction checks its arguments here, and leaves its meaning."""

    name: str
    kernel: Recorder
    location: Location | None
    variables: Mapping[str, Any]
    """The Python variables at the call, for the debugger."""
    checks: list[Check] = field(default_factory=list)
    written: set[Buffer] = field(default_factory=set)
    meaning: Callable[[Machine], None] = lambda machine: None

    def does(self, meaning: Callable[[Machine], None]) -> None:
        """Decorates what the step does when the kernel runs."""
        self.meaning = meaning

    def refuse(self, problem: str, fix: str = "") -> KernelError:
        """The error for a mistake in this call."""
        return KernelError(f"{self.name}: {problem}", fix)

    def warn(self, problem: str) -> None:
        """Point out something in this call that has a meaning here, but may have none on a card."""
        (self.location or Location("", 0)).warn(f"{self.name}: {problem}", KernelWarning)

    def require(self, holds: Term, problem: str, detail: Term = 0, fix: str = "") -> None:
        """Test a rule now if that can be done, and else when the kernel runs."""
        if holds is False and not isinstance(detail, Expr):
            raise self.refuse(problem.replace("{}", str(detail)), fix)
        if holds is not True:
            self.checks.append(Check(holds, problem, detail, fix))

    def term(self, value: Any) -> Term:
        """A number, all of whose variables exist here."""
        term = term_of(value)
        self.kernel.check_visible(getattr(term, "leaves", ()))
        return term

    def count(self, name: str, value: Any, least: int, most: int) -> Term:
        """An integer argument. One that is computed may always be 0."""
        term = self.term(whole_number(value, f"{name} of {self.name}"))
        lowest = min(least, 0) if isinstance(term, Expr) else least
        problem = f"{name} is {{}}, but must be from {least} to {most}"
        self.require(all_of(term >= lowest, term <= most), problem, term)
        return term

    def fixed(self, name: str, value: Any, least: int, most: int) -> int:
        """An integer argument that decides a shape."""
        term = self.count(name, value, least, most)
        if isinstance(term, Expr):
            raise self.refuse(f"{name} must be a Python integer, not computed in the kernel")
        return int(term)

    def choice(self, name: str, value: Any, choices: Collection[Any]) -> Any:
        """An argument that is one of a few."""
        if isinstance(value, Expr | list | dict) or value not in choices:
            raise self.refuse(f"{name} is {value!r}", f"use one of {list(choices)}")
        return value

    def tensor(
        self,
        name: str,
        value: Any,
        types: Collection[DType] | None = None,
        scopes: Collection[str] = (UB,),
    ) -> Tensor:
        """A tensor argument. That called `dst` is written."""
        if not isinstance(value, Tensor):
            raise self.refuse(f"{name} must be a Tensor, not {type(value).__name__}")
        self.kernel.check_visible([value.buffer, *getattr(value.offset, "leaves", ())])
        if value.scope not in scopes:
            raise self.refuse(
                f"{name} ({value.name}) is in {SCOPE_NAMES[value.scope]}, but must be in "
                + " or ".join(SCOPE_NAMES[scope] for scope in scopes),
                "move the data there first",
            )
        if types is not None and value.type not in types:
            allowed = " or ".join(sorted(each.name for each in types))
            raise self.refuse(f"{name} ({value.name}) is {value.dtype}, but must be {allowed}")
        if name == "dst":
            self.written.add(value.buffer)
        return value

    def aligned(self, tensor: Tensor, when: Term = True) -> None:
        """The tensor must start on a block."""
        self.require(
            _unless(when, residue(tensor.offset, tensor.per_block) == 0),
            f"{tensor.name} starts at element {{}}, which is not on a {BLOCK_BYTES}-byte boundary",
            tensor.offset,
            f"start at a multiple of {tensor.per_block} elements",
        )

    def reaches(self, tensor: Tensor, extent: Term, when: Term = True, slack: int = 0) -> None:
        """The `extent` elements from the tensor's start must exist, all but `slack` of them."""
        end, has = tensor.offset + extent, f"it has {tensor.capacity}"
        fix = "shorten the access, or make the tensor larger"
        before = f"this starts at element {{}} of {tensor.name}"
        self.require(_unless(when, tensor.offset >= 0), before, tensor.offset)
        beyond = f"this reaches element {{}} of {tensor.name}, but {has}"
        self.require(_unless(when, end <= tensor.capacity + slack), beyond, end - 1, fix)


def _unless(matters: Term, holds: Term) -> Term:
    if matters is True or holds is True:
        return holds
    return True if matters is False else ~matters | holds


@dataclass(eq=False)
class Loop:
    """A `for_range`."""

    head: Step
    counter: Expr
    start: Term
    stop: Term
    is_on_cores: bool
    body: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class Branch:
    """An `if_scope` and what follows it."""

    head: Step
    condition: Term
    body: list[Statement] = field(default_factory=list)
    otherwise: list[Statement] = field(default_factory=list)


Statement: TypeAlias = Step | Loop | Branch


def steps_in(statements: list[Statement]) -> Iterator[Step]:
    """Each step once, in the order in which they were written."""
    for statement in statements:
        if isinstance(statement, Step):
            yield statement
            continue
        yield statement.head
        yield from steps_in(statement.body)
        if isinstance(statement, Branch):
            yield from steps_in(statement.otherwise)


def written_in(statements: list[Statement]) -> set[Buffer]:
    """The buffers that the statements may change."""
    return {buffer for step in steps_in(statements) for buffer in step.written}


@dataclass(eq=False)
class Program:
    """What `BuildCCE` leaves."""

    name: str
    body: list[Statement]
    inputs: list[Tensor]
    outputs: list[Tensor]
    globals: list[Buffer]
    """All in global memory."""
    location: Location | None
    aliases: Mapping[Buffer, Buffer] = field(default_factory=dict)
    """For an output that is updated in place, its input."""

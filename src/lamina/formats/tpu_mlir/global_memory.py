"""Lays the file's global addresses out in one arena, and checks them against the lifetimes."""

import bisect
import math
from collections.abc import Iterator

import numpy as np

from lamina.formats.tpu_mlir.ops.movement import RESHAPES, taken_by_slice
from lamina.formats.tpu_mlir.program import Block, Node, Program, Term, fault, refusal
from lamina.ir import Array

LARGEST_ARENA = 2**34
_ALIGNMENT = 64


def _bytes(term: Term) -> range:
    start = term.address or 0
    return range(start, start + term.type.nbytes)


def _text(term: Term) -> str:
    span = _bytes(term)
    return f"{term.name!r} at [{span.start}, {span.stop})"


def _addressed(program: Program) -> Iterator[Term]:
    for function in program.functions:
        results = (term for node in function.walk() for term in node.outputs)
        yield from (
            term for term in (*function.arguments, *results) if term and term.address is not None
        )


class Arena:
    """The activations' bytes, with the unused stretches between them closed up."""

    def __init__(self, program: Program) -> None:
        self.size = 0
        self._offsets: dict[int | None, int] = {}
        end, skipped = -math.inf, 0
        spans = {_bytes(term) for term in _addressed(program) if not term.is_weight}
        for span in sorted(spans, key=lambda span: span.start):
            if span.start > end:
                skipped = (span.start - self.size) // _ALIGNMENT * _ALIGNMENT
            end = max(end, span.stop)
            self._offsets[span.start] = span.start - skipped
            self.size = max(self.size, span.stop - skipped)
        if self.size > LARGEST_ARENA:
            raise refusal(program.main.place, f"the tensors take {self.size:,} bytes, over 16 GiB")

    def offset(self, term: Term) -> int | None:
        """Where the tensor starts, if it is in the arena."""
        return None if term.is_weight else self._offsets.get(term.address)


def is_in_place(node: Node) -> bool:
    """Whether the addresses put each result where its elements already are."""
    operands = list(
        filter(None, node.inputs if node.kind in ("Concat", "CoreJoin") else node.inputs[:1])
    )
    results = list(filter(None, node.outputs))
    terms = [*operands, *results]
    if not operands or not results or node.flag("do_relu"):
        return False
    if any(
        term.address is None or term.is_weight or term.element.dtype != terms[0].element.dtype
        for term in terms
    ):
        return False
    source, result = operands[0], results[0]
    if node.kind in RESHAPES:
        return _bytes(source) == _bytes(result)
    if node.kind == "Slice" and len(source.shape) == len(result.shape):
        taken = taken_by_slice(node, source.shape)
        if tuple(map(len, taken)) != result.shape or any(
            len(span) > 1 and span.step != 1 for span in taken
        ):
            return False
        first, last = (
            int(np.ravel_multi_index([span[end] for span in taken], source.shape))
            for end in (0, -1)
        )
        start = _bytes(source).start + first * source.element.dtype.itemsize
        return last - first + 1 == result.size and start == result.address
    if node.kind not in ("Concat", "CoreJoin", "CoreSplit") or any(
        shift for shift in node.integers("rshifts", ())
    ):
        return False
    joined, parts = (source, results) if node.kind == "CoreSplit" else (result, operands)
    ends = [_bytes(joined).start, *(_bytes(part).stop for part in parts)]
    starts = [*(_bytes(part).start for part in parts), _bytes(joined).stop]
    return ends == starts and math.prod(joined.shape[: node.axis(len(joined.shape), 1)]) == 1


def check_addresses(program: Program, weights: dict[Term, Array]) -> None:
    """Raise if a tensor leaves the module's memory, or is overwritten while it is still needed."""
    terms = list(_addressed(program))
    for term in terms:
        _check_bounds(program, term)
    memory = _Memory(terms, program.main.results)
    shared: dict[range, Term] = {}
    for term, array in weights.items():
        if term.address is not None:
            # Equal weights may share their bytes.
            twin = shared.setdefault(_bytes(term), term)
            if twin is term or weights[twin].tobytes() != array.tobytes():
                memory.write(term)
            memory.define(term, memory.now if twin is term else memory.since[twin][0])
    for term in program.main.arguments:
        memory.write(term)
    main = program.main
    memory.run(main)
    for term in memory.awaited:
        memory.read(term, "as an output")
    for term in weights:
        memory.read(term, "by every run")


def _check_bounds(program: Program, term: Term) -> None:
    if _bytes(term).start % term.element.dtype.itemsize:
        raise fault(term.place, f"the address of {_text(term)} is not aligned to its elements")
    areas = {}
    for kind in ("coeff",) if term.is_weight else ("neuron", "io"):
        start, size = program.facts.get(f"{kind}_addr"), program.facts.get(f"{kind}_size")
        if isinstance(start, int) and isinstance(size, int):
            areas[f"{kind} memory [{start}, {start + size})"] = range(start, start + size)
    span = _bytes(term)
    # Other modes, several cores and the BM1690's L2 use memories that the file does not state.
    is_stated = (
        program.facts.get("addr_mode", "basic") == "basic"
        and program.facts.get("cores", 1) == 1
        and program.facts.get("chip") != "bm1690"
    )
    if (
        areas
        and is_stated
        and not any(span[0] in area and span[-1] in area for area in areas.values())
    ):
        raise fault(
            term.place, f"the address of {_text(term)} leaves the module's {' and '.join(areas)}"
        )


class _Memory:
    """Follows a run, and keeps for each stretch of bytes the last write that touched it."""

    def __init__(self, terms: list[Term], outputs: list[Term]) -> None:
        self.since: dict[Term, tuple[int, Term]] = {}
        """When each tensor was complete, and the tensor that first held it."""
        self.awaited = dict.fromkeys(outputs)
        """The outputs not yet delivered. Each is, as soon as the subnet that computes it ends."""
        self._edges = sorted(
            {edge for span in map(_bytes, terms) for edge in (span.start, span.stop)}
        )
        self._written = np.zeros(len(self._edges), np.int64)
        self._writes: list[Term] = []

    @property
    def now(self) -> int:
        return len(self._writes)

    def _stretches(self, term: Term) -> Array:
        span = _bytes(term)
        first, last = (bisect.bisect_left(self._edges, edge) for edge in (span.start, span.stop))
        return self._written[first:last]

    def define(self, term: Term, time: int) -> None:
        self.since[term] = time, term

    def write(self, term: Term) -> None:
        if term.address is not None:
            self._writes.append(term)
            self._stretches(term)[:] = self.now
        self.define(term, self.now)

    def read(self, term: Term, when: str) -> None:
        if term.address is None or term not in self.since:
            return
        time, victim = self.since[term]
        latest = int(self._stretches(term).max())
        if latest > time:
            culprit = self._writes[latest - 1]
            raise fault(
                culprit.place,
                f"{_text(culprit)} overlaps {_text(victim)} of line {victim.place.line}, which is "
                f"live: it is read {when}",
                "give one of them another address",
            )

    def _pass_on(self, sources: list[Term], targets: list[Term], node: Node) -> None:
        """Across a call or a Yield, a tensor stays where it is."""
        for source, target in zip(sources, targets, strict=True):
            if source.address != target.address:
                raise fault(
                    node.place,
                    f"{self.since.get(source, (0, source))[1].name!r} is at the address "
                    f"{source.address}, but {node} passes it on as being at {target.address}",
                )
            if source in self.since:
                self.since[target] = self.since[source]

    def run(self, block: Block) -> None:
        for node in block.nodes:
            operands, results = list(filter(None, node.inputs)), list(filter(None, node.outputs))
            if node.kind == "call":
                callee: Block = node.attributes["callee"]
                self._pass_on(operands, callee.arguments, node)
                self.run(callee)
                self._pass_on(callee.results, results, node)
                for term in results:
                    if term in self.awaited:
                        self.read(term, "as an output")
                        del self.awaited[term]
            elif node.kind == "If":
                self._branch(node, results)
            elif node.kind not in ("Weight", "Buffer"):
                self._compute(node, operands, results)

    def _compute(self, node: Node, operands: list[Term], results: list[Term]) -> None:
        when = f"by {node} at line {node.place.line}"
        if node.kind == "Group":
            operands = node.blocks[0].captured()
        scratch = [term for term in dict.fromkeys(operands) if term not in self.since]
        if is_in_place(node):
            for term in operands:
                self.read(term, when)
            for term in results:
                self.define(term, self.now)
            return
        for term in [*scratch, *(node.blocks[0].results if node.kind == "Group" else results)]:
            self.write(term)
        if node.kind == "Group":
            self._pass_on(node.blocks[0].results, results, node)
        for term in operands:
            self.read(term, when)
        for term in scratch:
            del self.since[term]

    def _branch(self, node: Node, results: list[Term]) -> None:
        self.read(node.input(), f"by {node} at line {node.place.line}")
        before = self._written.copy()
        after = before.copy()
        for block in node.blocks:
            self._written = before.copy()
            self.run(block)
            for term in block.results:
                self.read(term, f"as the result of {node}")
            np.maximum(after, self._written, out=after)
        self._written = after
        for term in results:
            self.write(term)

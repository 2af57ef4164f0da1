"""Reads the slices of a layer group from `ginfo`, and checks that they fit together."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lamina.errors import FileError
from lamina.formats.tpu_mlir.ops import OPS
from lamina.formats.tpu_mlir.ops.definition import Needs
from lamina.formats.tpu_mlir.ops.reach import pointwise
from lamina.formats.tpu_mlir.program import Box, Node, Term, fault, whole
from lamina.ir import Shape

MOST_SLICED_OPS = 200_000
"""A group's ops times its slices."""

_LETTERS = "ncdhw"
_FIELD = re.compile(r"(\w+)\s*=\s*(\[[^\]]*\]|[-\w]+)")
_VOLUME, _SMALL_C, _MATMUL_INT4 = 1, 2, 3


def group_info(node: Node) -> Node:
    """The op, with the fields of its `ginfo` as attributes."""
    text = node.attributes.get("ginfo")
    if not isinstance(text, str):
        raise node.refusal("is in a group, but has no ginfo")
    fields: dict[str, object] = {}
    for key, value in _FIELD.findall(text):
        words = [word.strip() for word in value.strip("[]").split(",") if word.strip()]
        items = tuple(int(word) if re.fullmatch(r"-?\d{1,19}", word) else word for word in words)
        fields[key] = items if value.startswith("[") else items[0]
    return replace(node, attributes=fields)


class Step(NamedTuple):
    """One op's work on one slice."""

    node: Node
    box: Box
    needs: Needs


class Slicing:
    """A group's ops, and the part of each result that each slice holds."""

    def __init__(self, group: Node) -> None:
        if len(group.blocks) != 1 or len(group.blocks[0].results) != len(group.outputs):
            raise group.refusal("needs one region, which yields each of its results")
        self._counts = [group.integer(f"{letter}secs", 1) for letter in _LETTERS]
        self.count = math.prod(self._counts)
        self._type = group.integer("group_type", 0)
        nodes = group.blocks[0].nodes
        if min(self._counts) < 1 or self.count * len(nodes) > MOST_SLICED_OPS:
            raise group.refusal(
                f"cuts {len(nodes)} ops into {self._counts} slices, but ops times slices must be "
                f"1 to {MOST_SLICED_OPS:,}"
            )
        if any(group.integers("core_slice_ncdhw", ())):
            raise group.refusal("has a core_slice_ncdhw, which is not implemented")
        _check_structure(group)
        self.original: dict[Term, Term] = {}
        """The file's tensor behind each result. A small-C group sees it in another shape."""
        self.nodes = self._folded(nodes) if self._type == _SMALL_C else nodes
        self.original = self.original or {node.output: node.output for node in nodes}
        self._spans = {node.output: self._read_spans(node) for node in self.nodes}
        self._users: dict[Term | None, list[Node]] = {}
        for node in self.nodes:
            for term in dict.fromkeys(node.inputs):
                self._users.setdefault(term, []).append(node)
        for node in self.nodes:
            if node.kind == "Store":
                self._check_cover(node)

    def _folded(self, nodes: list[Node]) -> list[Node]:
        """A small-C group sees each tensor as (n, c, last axis), with its rows shared out anew."""
        if self.count == 1:
            return nodes
        folded: dict[Term | None, Term] = {}
        changed = []
        for node in nodes:
            term, info = node.output, group_info(node)
            ends = map(sum, zip(info.integers("c_idx"), info.integers("c_slice"), strict=False))
            rows, channels = term.size // term.shape[-1], max(ends, default=1)
            if channels < 1 or rows % channels:
                raise fault(
                    node.place, f"{term.name!r} has {rows} rows, not a multiple of {channels}"
                )
            folded[term] = replace(term, declared=(rows // channels, channels, term.shape[-1]))
            self.original[folded[term]] = term
            attributes = dict(node.attributes)
            if "axis" in attributes:
                if node.axis(len(term.shape)) != len(term.shape) - 1:
                    raise node.refusal("is in a small-C group, where only the last axis is kept")
                attributes["axis"] = -1
            inputs = [folded.get(each, each) for each in node.inputs]
            changed.append(
                replace(node, inputs=inputs, outputs=[folded[term]], attributes=attributes)
            )
        return changed

    def _letters(self, rank: int) -> str:
        """The letter of each axis. Any further axes count as part of the last."""
        if self._type == _MATMUL_INT4:
            return "nh"[:rank]
        return _LETTERS if self._type == _VOLUME and rank > 4 else "nchw"[:rank]

    def _read_spans(self, node: Node) -> list[list[range]]:
        """For each axis of the result, its part at each step along that axis."""
        term, info = node.output, group_info(node)
        spans = [[span] for span in whole(term.shape)]
        if node.flag("is_idx_weight"):
            return spans
        letters = self._letters(len(term.shape))
        if self._type == _SMALL_C and self.count == 1:
            held = math.prod(math.prod(info.integers(f"{each}_slice", ())) for each in _LETTERS)
            starts = [start for each in _LETTERS for start in info.integers(f"{each}_idx", ())]
            if starts and (held != term.size or any(starts)):
                raise fault(
                    node.place, f"the one slice of {term.name!r} is not all of {term.shape}"
                )
            return spans
        for axis, letter in enumerate(letters):
            is_last = axis == len(letters) - 1
            inner = math.prod(term.shape[axis + 1 :]) if is_last else 1
            found = self._read_axis(info, letter, term.shape[axis] * inner)
            if any(span.start % inner or span.stop % inner for span in found):
                raise node.refusal("is cut across several axes at once, which is not implemented")
            spans[axis] = [range(span.start // inner, span.stop // inner) for span in found]
        return spans

    def _read_axis(self, info: Node, letter: str, length: int) -> list[range]:
        starts, lengths = info.integers(f"{letter}_idx", ()), info.integers(f"{letter}_slice", ())
        name, count = info.output.name, self._counts[_LETTERS.index(letter)]
        if len(starts) != len(lengths) or len(starts) not in (0, 1, count):
            raise fault(
                info.place,
                f"{name!r} has {len(starts)} starts and {len(lengths)} lengths along {letter}, "
                f"but its group has {letter}secs = {count}",
            )
        spans = [range(start, start + size) for start, size in zip(starts, lengths, strict=True)]
        for step, span in enumerate(spans):
            if not 0 <= span.start < span.stop <= length:
                raise fault(
                    info.place,
                    f"slice {step} of {name!r} along {letter} is {_text(span)}, which is not "
                    f"within its {length} elements",
                )
        return spans or [range(length)]

    def _check_cover(self, store: Node) -> None:
        """Slices may overlap only where they carry the halo that another user needs."""
        term = store.output
        has_halo = len(self._users[store.input()]) > 1
        for letter, spans, length in zip(
            self._letters(len(term.shape)), self._spans[term], term.shape, strict=False
        ):
            end = 0
            for step, span in enumerate([*dict.fromkeys(spans), range(length, length)]):
                where = f"the slices of {term.name!r} along {letter}"
                if span.start > end:
                    gap = _text(range(end, span.start))
                    raise fault(store.place, f"{where} leave a gap: {gap} is never stored")
                if span.start < end and not has_halo:
                    twice = _text(range(span.start, min(end, span.stop)))
                    raise fault(store.place, f"{where} overlap: slice {step} stores {twice} again")
                end = max(end, span.stop)

    def slices(self) -> Iterator[Shape]:
        """The step along each of n, c, d, h and w."""
        return itertools.product(*map(range, self._counts))

    def _steps_by_axis(self, term: Term, steps: Shape) -> list[int]:
        letters = self._letters(len(term.shape))
        along = [steps[_LETTERS.index(letter)] for letter in letters]
        return along + [0] * (len(term.shape) - len(along))

    def box(self, term: Term, steps: Shape) -> Box:
        """The part of a tensor that local memory holds in one slice."""
        pairs = zip(self._spans[term], self._steps_by_axis(term, steps), strict=True)
        return tuple(spans[step % len(spans)] for spans, step in pairs)

    def fresh(self, term: Term, steps: Shape) -> Box | None:
        """The part of that box which no earlier slice holds, if there is any."""
        letters = self._letters(len(term.shape))
        if any(step for letter, step in zip(_LETTERS, steps, strict=True) if letter not in letters):
            return None
        box = []
        for spans, step in zip(self._spans[term], self._steps_by_axis(term, steps), strict=True):
            span = spans[step % len(spans)]
            end = spans[(step - 1) % len(spans)].stop if step else 0
            box.append(range(max(span.start, end), span.stop))
        return tuple(box) if all(box) else None

    def is_covered(self, term: Term) -> bool:
        """Whether the slices, in their order, hold all of the tensor between them."""
        return all(
            spans[0].start == 0
            and spans[-1].stop == length
            and all(b.start <= a.stop <= b.stop for a, b in itertools.pairwise(spans))
            for spans, length in zip(self._spans[term], term.shape, strict=True)
        )

    def step(self, node: Node, steps: Shape) -> Step:
        """What an op computes in one slice. Raises if its operands do not hold what it needs."""
        box = self.box(node.output, steps)
        if node.kind == "Load":
            return Step(node, box, Needs({}, box))
        reach = pointwise if node.kind == "Store" else OPS[node.kind].reach
        everything = whole(node.output.shape)
        if box == everything and self.count == 1:
            needs = Needs({}, box)
        elif reach is not None:
            try:
                needs = reach(node, box)
            except (IndexError, ZeroDivisionError, ValueError) as error:
                if isinstance(error, FileError):
                    raise
                raise node.refusal(f"does not fit the shapes of its operands: {error}") from None
        elif box == everything:
            needs = Needs({}, box)
        else:
            raise node.refusal("cannot be run on slices", "deploy with --disable_layer_group")

        operands = {
            at: needs.operands.get(at, whole(term.shape))
            for at, term in enumerate(node.inputs)
            if term and at not in _unread(node)
        }
        for at, needed in operands.items():
            if node.input(at) in self._spans:
                slack = needs.slack if at in needs.operands else None
                self._check_halo(node, node.input(at), needed, steps, slack)
        return Step(node, box, needs._replace(operands=operands))

    def _check_halo(
        self, user: Node, term: Term, needed: Box, steps: Shape, slack: int | None
    ) -> None:
        held = self.box(term, steps)
        if len(held) != len(needed):
            raise user.refusal(f"does not fit the shape {term.shape} of {term.name!r}")
        letters = self._letters(len(held)).ljust(len(held), "w")
        for axis, (has, wants) in enumerate(zip(held, needed, strict=True)):
            is_short = wants and (wants.start < has.start or wants.stop > has.stop)
            # With one user, a slice is exactly its need: the hardware reads from its first row.
            is_loose = (
                slack is not None
                and len(self._users[term]) == 1
                and len(has) < term.shape[axis]
                and (has.start < wants.start or wants.stop + slack < has.stop < term.shape[axis])
            )
            if is_short or is_loose:
                raise fault(
                    term.place,
                    f"slice {self._steps_by_axis(term, steps)[axis]} of {term.name!r} along "
                    f"{letters[axis]} holds {_text(has)}, but {user} at line {user.place.line} "
                    f"needs {_text(wants)}, halo included",
                    f"correct {letters[axis]}_idx and {letters[axis]}_slice in its ginfo",
                )


def _unread(node: Node) -> tuple[int, ...]:
    return OPS[node.kind].unread if node.kind in OPS else (1,)


def _check_structure(group: Node) -> None:
    body = group.blocks[0]
    local = {node.output for node in body.nodes if node.kind != "Store"}
    stored = [node.output for node in body.nodes if node.kind == "Store"]
    if len(stored) != len(body.results) or set(stored) != set(body.results):
        raise group.refusal("must yield each of its Stores once, and nothing else")
    for node in body.nodes:
        if node.kind not in (*OPS, "Load", "Store") or len(node.outputs) != 1:
            raise node.refusal("cannot be run inside a group")
        read = [term for at, term in enumerate(node.inputs) if term and at not in _unread(node)]
        is_load = node.kind == "Load"
        if any((term in local) == is_load for term in (node.input(), *read) if not term.is_weight):
            raise node.refusal(
                "has an operand in the wrong memory: only a Load reads global memory"
            )
        if node.kind == "Store" and node.input() not in local:
            raise node.refusal("stores a tensor that is not in local memory")
        if node.kind in ("Load", "Store") and node.input().type != node.output.type:
            raise node.refusal(f"turns {node.input().type} into {node.output.type}")
    for inner, outer in zip(body.results, group.outputs, strict=True):
        if outer is None or inner.type != outer.type:
            raise group.refusal(f"yields {inner.type}, which is not the type of its result")


def _text(span: range) -> str:
    return f"[{span.start}, {span.stop})"

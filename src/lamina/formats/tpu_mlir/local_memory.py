"""Checks a group's local addresses against its schedule."""

import math
from typing import NamedTuple

import numpy as np

from lamina.formats.tpu_mlir.chips import Chip
from lamina.formats.tpu_mlir.ops.movement import RESHAPES
from lamina.formats.tpu_mlir.program import Node, Term, fault
from lamina.formats.tpu_mlir.slices import group_info

_TRANSFERS = ("Load", "Store")


class _Use(NamedTuple):
    """Bytes of each lane, and the time steps through which the first slice holds them."""

    node: Node
    what: str
    start: int
    stop: int
    first: float
    last: float


def check_local_addresses(group: Node, slices: int, chip: Chip) -> None:
    """Raise if two things that are live together share local bytes, or one leaves its lane."""
    nodes = group.blocks[0].nodes
    infos = {node: group_info(node) for node in nodes}
    times, period = _schedule(group, infos)
    producers = {node.output: node for node in nodes}
    last_use: dict[Term | None, float] = {}
    for node in nodes:
        for term in node.inputs:
            last_use[term] = max(last_use.get(term, 0), times[node][1])
            if period and term in producers and times[producers[term]][1] > times[node][0]:
                raise fault(node.place, f"{node} is scheduled before {producers[term]} has run")
    uses = []
    for node, info in infos.items():
        start, name = info.integer("out_addr", 0), repr(node.output.name)
        if node.kind == "Store":
            source = infos[producers[node.input()]].integer("out_addr", 0)
            if start != source:
                raise fault(
                    node.place, f"{name} is stored from local byte {start}, but lies at {source}"
                )
            continue
        if not chip.block_bytes and start >= chip.lane_bytes and node.input().is_weight:
            continue  # The BM1684 keeps look-up tables in a memory behind the lanes.
        first, end = times[node]
        stop, last = start + info.integer("out_size", 0), last_use.get(node.output, end)
        uses.append(_Use(node, name, start, stop, first, last))
        if size := info.integer("buffer_size", 0):
            start = info.integer("buffer_addr", 0)
            uses.append(_Use(node, f"the scratch of {name}", start, start + size, first, end))
    for use in uses:
        if not 0 <= use.start <= use.stop <= chip.lane_bytes:
            raise fault(
                use.node.place,
                f"{use.what} takes the local bytes [{use.start}, {use.stop}), which overflows a "
                f"lane of {chip.lane_bytes}",
            )
    if period:
        _check_overlaps(uses, period, slices)


def _schedule(group: Node, infos: dict[Node, Node]) -> tuple[dict[Node, tuple[float, float]], int]:
    """When each op starts and ends on the first slice, and the time steps from slice to slice.

    In `flow`, a negative number opens a step. Its transfers run beside its other ops.
    """
    flow = group.integers("flow", ())
    if not flow:
        return dict.fromkeys(infos, (0, 0)), 0
    period = sum(entry < 0 for entry in flow)
    slots, step = {}, -1
    for position, entry in enumerate(flow):
        step += entry < 0
        slots[entry] = step, position
    times: dict[Node, tuple[float, float]] = {}
    for node, info in infos.items():
        if info.integer("id") not in slots:
            raise fault(
                node.place, f"{node} has the id {info.integer('id')}, which flow never runs"
            )
        step, position = slots[info.integer("id")]
        start = info.integer("stage", 0) * period + step
        if node.kind in _TRANSFERS:
            times[node] = start, start + 1
        else:
            times[node] = start + position / len(flow), start + (position + 1) / len(flow)
    return times, period


def _check_overlaps(uses: list[_Use], period: int, slices: int) -> None:
    starts, stops, firsts, lasts = np.array([use[2:] for use in uses], float).reshape(-1, 4).T
    for at, use in enumerate(uses):
        # The other is live at the same time if it is `lag` slices behind, for some possible lag.
        fewest = np.maximum(np.floor((use.first - lasts[:at]) / period + 1e-9) + 1, 1 - slices)
        most = np.minimum(np.ceil((use.last - firsts[:at]) / period - 1e-9) - 1, slices - 1)
        shares = np.maximum(starts[:at], use.start) < np.minimum(stops[:at], use.stop)
        for other in (uses[index] for index in np.flatnonzero(shares & (fewest <= most))):
            if not _is_in_place(use, other):
                raise fault(
                    use.node.place,
                    f"{use.what} at the local bytes [{use.start}, {use.stop}) overlaps "
                    f"{other.what} of line {other.node.place.line} at [{other.start}, "
                    f"{other.stop}), which is live at the same time",
                )


def _is_in_place(use: _Use, other: _Use) -> bool:
    """Whether a result takes the place of an operand that dies there, or that it only renames."""
    if other.node.output not in use.node.inputs or use.start != other.start:
        return False
    return use.node.kind in RESHAPES or math.isclose(other.last, use.first, abs_tol=1)

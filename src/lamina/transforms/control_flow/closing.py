"""Gives the regions of one op the same arguments."""

from collections.abc import Sequence

from lamina.core.dispatch import Raw, type_of
from lamina.ir import Value
from lamina.transforms.staging import Capture, StagingTrace


def share_captures(traces: Sequence[StagingTrace]) -> list[Raw]:
    """Make each finished region take what any of them captured, and return those operands."""
    operands = {_key(each): each.outer for trace in traces for each in trace.captures}
    for trace in traces:
        own = {_key(each): each.inner.value for each in trace.captures}
        declared = len(trace.region.arguments) - len(trace.captures)
        trace.region.arguments[declared:] = [
            own.get(key) or Value(type_of(raw)) for key, raw in operands.items()
        ]
    return list(operands.values())


def _key(capture: Capture) -> int:
    return id(capture.outer if capture.root is None else capture.root)

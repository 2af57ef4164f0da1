"""What a call has written when an exception ends it.

Each `raise` gets its own lines in the script. The exception carries their number and values there.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from lamina.core.dispatch import Tracer, state
from lamina.core.storage import Storage, write
from lamina.errors import TraceError
from lamina.ir import Array
from lamina.transforms.control_flow.session import Writes, hides_values
from lamina.transforms.jit import effects
from lamina.transforms.jit.outside import Outside
from lamina.transforms.jit.results import ResultWriter
from lamina.transforms.staging import StagingTrace, enclosing

_CARRIED = "_lamina_writes"


class Endings:
    """Those of one trace."""

    def __init__(self, outside: Outside, holder_of: Callable[[Storage], str]) -> None:
        """`holder_of` gives the script's expression for a tensor from outside."""
        self._outside, self._holder_of = outside, holder_of
        self._lines: list[list[str]] = []

    def here(self) -> Writes | None:
        """The writes up to this point of the trace, if there are any."""
        traces, writer = enclosing(state.trace), ResultWriter(self._outside)
        if self._outside.trace not in traces:
            return None
        try:
            changes = effects.write_effects(self._outside, writer)
            lines = [*writer.lines(), *changes]
        except TraceError:  # Something that cannot leave the call is in place for now.
            lines = []
        store = self._outside.script.constant(_store)
        # As in eager mode, an exception drops what was written within a grad or a vmap.
        kept = list(takewhile(lambda trace: isinstance(trace, StagingTrace), reversed(traces)))
        roots = {id(root): root for trace in traces for root, _ in trace.overrides.values()}
        for root in roots.values():
            if not (isinstance(root._data, Tracer) and root._data.trace in traces):
                lines.insert(0, f"{store}({self._holder_of(root)}, outputs[{len(writer.outputs)}])")
                writer.outputs.append(kept[-1].read(root))
        if not lines:
            return None
        self._lines.append(lines)
        return Writes(partial(_attach, len(self._lines) - 1), writer.outputs)

    def around(self, call: list[str]) -> list[str]:
        """The lines that run the program, with a handler that makes the writes."""
        if not self._lines:
            return call
        lines = ["try:", *(f"    {line}" for line in call), "except BaseException as error:"]
        lines.append(f"    ending, outputs = {self._outside.script.constant(_detach)}(error)")
        for number, ending in enumerate(self._lines):
            lines += [f"    if ending == {number}:", *(f"        {line}" for line in ending)]
        return [*lines, "    raise"]


def _attach(number: int, error: BaseException, arrays: Sequence[Array]) -> None:
    vars(error)[_CARRIED] = number, arrays


def _detach(error: BaseException) -> Any:
    carried = vars(error).pop(_CARRIED, None)
    # Under vmap, the values are those of one element.
    return carried if carried and not hides_values() else (None, ())


def _store(holder: Any, array: Array) -> None:
    if isinstance(holder, Storage):
        write(holder, array)
    else:
        np.copyto(holder, array)

"""Makes the IR of a model for one set of input types, and names the node at which that fails."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from lamina.core.dispatch import Raw, state, tracing
from lamina.errors import FileError, LaminaError
from lamina.formats.importing.limits import LimitError, ModelError
from lamina.formats.importing.tracing import Budget, ImportTrace, current
from lamina.ir import Array, Region, TensorType
from lamina.source import FileLocation
from lamina.transforms.staging import Staged

# A damaged node can hand any value to NumPy, Python or an op.
_REFUSALS = (LaminaError, ValueError, TypeError, LookupError, ArithmeticError)


def traced(
    path: Path,
    run: Callable[[list[Staged]], Iterable[Raw]],
    names: Sequence[str],
    types: Sequence[TensorType],
    values: Mapping[int, Array],
    weight_bytes: int,
) -> Region:
    """What `run` makes of inputs with these names and types, and these values by position."""
    outer = state.location
    with tracing(None):
        trace = ImportTrace(Budget(weight_bytes + sum(each.nbytes for each in types)))
    inputs = [trace.model_input(type, values.get(at)) for at, type in enumerate(types)]
    state.location = FileLocation(f"{path}, weights", 0)
    try:
        with tracing(trace), np.errstate(all="ignore"):
            return trace.finish(run(inputs))
    except (ModelError, LimitError) as error:
        given = ", ".join(map("{} {}".format, names, types)) or "no inputs"
        raise FileError(path, f"cannot be run on {given}: {error.problem}", error.fix) from None
    finally:
        state.location = outer


@contextmanager
def at_node(label: str, *refusals: type[Exception], is_call: bool = False) -> Iterator[None]:
    """Count a node, and put its label before the errors in it, which may also be `refusals`.

    A call passes on what its callee's nodes have labelled.
    """
    caught: tuple[type[Exception], ...] = (*_REFUSALS, *refusals)
    try:
        current().budget.count_node()
        yield
    except caught as error:
        if is_call and isinstance(error, ModelError | LimitError):
            raise
        kind = LimitError if isinstance(error, LimitError) else ModelError
        problem, fix = getattr(error, "problem", error), getattr(error, "fix", "")
        raise kind(f"{label}: {problem}", fix) from error

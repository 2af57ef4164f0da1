"""Keeps lengths open in a file, though the IR has static shapes.

The model is built at many lengths. Where its drafts have one outline, the constants that differ
are fitted to the lengths. At each other length the result is run, and compared with the model.
"""

from collections.abc import Hashable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NoReturn

from lamina.errors import FileError, LaminaError
from lamina.formats.model import LoadedModel
from lamina.formats.onnx.writing.comparing import first_difference, is_affordable
from lamina.formats.onnx.writing.draft import Graph
from lamina.formats.onnx.writing.lowering import lowered
from lamina.formats.onnx.writing.merging import UnfittedError, merge, merged_shapes, outline
from lamina.formats.onnx.writing.trials import Trial, Trials
from lamina.ir import Function, Op

# With the centre, one more than the free numbers of a formula.
_FEWEST_NEIGHBOURS = 3
_FIX = "leave that length fixed, or write the line so that it does the same at every length"


def with_open_lengths(model: LoadedModel, function: Function, path: Path) -> Graph:
    """The draft of a model, given its prepared function for the example."""
    trials = Trials(model, function)
    return _Opening(trials, path).graph() if trials.names else lowered(function)


class _Opening:
    def __init__(self, trials: Trials, path: Path) -> None:
        self._trials, self._path = trials, path

    def graph(self) -> Graph:
        centre, large = self._large_trials()
        small = [trial for trial in self._trials.small() if trial not in large]
        alike = [centre, *(x for x in large if x is not centre and x.has_outline_of(centre))]
        try:
            fitted = [*alike, *(trial for trial in small if trial.has_outline_of(centre))]
            graph = _merged([trial.graph for trial in fitted])
        except UnfittedError:
            fitted = alike
            try:
                graph = _merged([trial.graph for trial in fitted])
            except UnfittedError as error:
                self._refuse("a constant follows it in no way that can be written", error.ops)
        others = [trial for trial in (*large, *small) if trial not in fitted]
        for trial in others:
            has_ranks = [*map(len, trial.graph.declared)] == [*map(len, graph.declared)]
            if not has_ranks or not (trial in small or is_affordable(trial.function)):
                self._refuse_difference(centre, trial)
        graph.declared = self._shapes([*fitted, *others])
        wrong = first_difference(graph, [trial.function for trial in others])
        if wrong is not None:
            self._refuse_difference(centre, others[wrong])
        return graph

    def _large_trials(self) -> tuple[Trial, list[Trial]]:
        """The one with the commonest outline, and all of them."""
        trials = self._trials
        point = trials.centre()
        lines = [trials.near(point, axis) for axis in range(len(point))]
        middle = trials.at(point)
        for axis, line in enumerate(lines):
            if middle is None or len(line) < _FEWEST_NEIGHBOURS:
                self._refuse_as_fixed(axis)
        assert middle is not None
        found = [middle, *(trial for line in lines for trial in line), *trials.diagonal(point)]
        centre = max(found, key=lambda trial: sum(map(trial.has_outline_of, found)))
        for line in lines:
            others = [trial for trial in line if not trial.has_outline_of(centre)]
            if len(line) - len(others) < _FEWEST_NEIGHBOURS:
                self._refuse_difference(centre, others[0])
        for axis in range(len(point)):
            for trial in trials.far(centre, axis):
                found.append(trial)
                if not trial.has_outline_of(centre):
                    break
        return centre, list(dict.fromkeys(found))

    def _shapes(self, trials: Sequence[Trial]) -> list[tuple[int | str | None, ...]]:
        lengths = zip(*(trial.point for trial in trials), strict=True)
        names = dict(zip(lengths, self._trials.names, strict=True))
        return merged_shapes([trial.graph for trial in trials], names)

    def _refuse_difference(self, centre: Trial, other: Trial) -> NoReturn:
        pairs = zip_longest(centre.outline, other.outline, fillvalue=(None, None))
        ops = next(([a[1], b[1]] for a, b in pairs if a[0] != b[0]), [centre.outline[-1][1]])
        here, there = (self._trials.described(trial.point) for trial in (other, centre))
        self._refuse(f"the model does something else at {here} than at {there}", ops)

    def _refuse_as_fixed(self, axis: int) -> NoReturn:
        trials = self._trials
        failures = [each for each in trials.errors.items() if each[0][axis] != trials.example[axis]]
        point, error = failures[0] if failures else (trials.example, ValueError("it is too large"))
        problem = error.problem if isinstance(error, LaminaError) else repr(error)
        location = error.location if isinstance(error, LaminaError) else None
        raise FileError(
            self._path,
            f"was not written, because {trials.names[axis]!r} cannot stay open. At "
            f"{trials.described(point)}: {problem}" + (f"\n{location.quote()}" if location else ""),
            "take the length from the input's shape, and give lengths that must be equal one name",
        ) from error

    def _refuse(self, problem: str, ops: Sequence[Op | None]) -> NoReturn:
        places = dict.fromkeys(f"\n{op.location.quote()}" for op in ops if op and op.location)
        names = " and ".join(map(repr, self._trials.names))
        raise FileError(
            self._path,
            f"was not written, because {names} cannot stay open: {problem}{''.join(places)}",
            _FIX,
        ) from None


def _merged(graphs: Sequence[Graph]) -> Graph:
    graph = lowered(graphs[0].origin)
    merge([graph, *graphs[1:]], _merged_operator)
    return graph


def _merged_operator(bodies: Sequence[Graph]) -> Graph:
    """A kernel's outline depends on how its tiles fall, even where its meaning does not.

    So the shortest outline, that of a single tile, may stand for those that it agrees with.
    """
    groups: dict[tuple[Hashable, ...], dict[Hashable, Graph]] = {}
    for body in bodies:
        key = tuple(entry for entry, _ in outline(body))
        groups.setdefault(key, {})[tuple(body.declared)] = body
    if len(groups) == 1:
        return _merged(bodies)
    common = [key for key, group in groups.items() if len(group) >= _FEWEST_NEIGHBOURS]
    fitted = list(groups[min(common or groups, key=len)].values())
    graph = _merged(fitted)
    graph.declared = merged_shapes(bodies, {})
    others = [body.origin for body in bodies if body not in fitted]
    compared = [*filter(is_affordable, others)]
    if not compared or first_difference(graph, compared) is not None:
        raise UnfittedError([node.source for node in graph.nodes[-1:]])
    return graph

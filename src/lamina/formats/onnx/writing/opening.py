"""Keeps lengths open in a file, though the IR has static shapes.

The model is built at many lengths. Where its drafts have one outline, the constants that differ
are fitted to the lengths. At each other length the result is run, and compared with the model.
"""

import contextlib
import io
import tempfile
import warnings
from collections.abc import Sequence
from itertools import count, zip_longest
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from lamina.errors import FileError, LaminaError
from lamina.formats.model import LoadedModel, function_of_types
from lamina.formats.onnx.reader import read
from lamina.formats.onnx.writing.draft import Graph
from lamina.formats.onnx.writing.lowering import lowered
from lamina.formats.onnx.writing.merging import UnfittedError, merge, merged_shapes
from lamina.formats.onnx.writing.saving import save
from lamina.formats.onnx.writing.trials import Trial, Trials
from lamina.ir import Array, Function, Op, TensorType, dtypes, interpreter

# With the centre, one more than the free numbers of a formula.
_FEWEST_NEIGHBOURS = 3
# What a comparison may compute: the elements of all results at a large length, and the ops run.
_MOST_ELEMENTS, _MOST_STEPS = 2**26, 100_000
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
            graph = _merged(fitted)
        except UnfittedError:
            fitted = alike
            try:
                graph = _merged(fitted)
            except UnfittedError as error:
                self._refuse("a constant follows it in no way that can be written", error.ops)
        everywhere = [*large, *small]
        self._compare(graph, centre, fitted, [x for x in everywhere if x not in fitted], small)
        graph.declared = self._shapes(everywhere)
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

    def _compare(
        self,
        graph: Graph,
        centre: Trial,
        fitted: Sequence[Trial],
        others: Sequence[Trial],
        small: Sequence[Trial],
    ) -> None:
        """Run the draft, through the reader, wherever the fit says nothing."""
        if not others:
            return
        ranks = [*map(len, centre.graph.declared)]
        for trial in others:
            size = sum(
                x.type.size for op in trial.function.body.walk() if op.operands for x in op.results
            )
            is_too_large = trial not in small and size > _MOST_ELEMENTS
            if is_too_large or [*map(len, trial.graph.declared)] != ranks:
                self._refuse_difference(centre, trial)
        graph.declared = self._shapes([*fitted, *others])
        with tempfile.TemporaryDirectory() as folder:
            save(graph, centre.function, Path(folder, self._path.name))
            written = read(Path(folder, self._path.name))
            for trial in others:
                if not _agrees(written, trial.function):
                    self._refuse_difference(centre, trial)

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


def _merged(trials: Sequence[Trial]) -> Graph:
    graph = lowered(trials[0].function)
    merge([graph, *(trial.graph for trial in trials[1:])])
    return graph


class _TooLongError(Exception):
    pass


def _run(function: Function, inputs: Sequence[Array], most_steps: int) -> list[Array]:
    steps = count()

    def observe(*_: Any) -> None:
        if next(steps) > most_steps:
            raise _TooLongError

    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        return interpreter.run(function, inputs, observe)


def _sample(random: np.random.Generator, type: TensorType, is_positive: bool) -> Array:
    """Integers are 0 and 1, which suit nearly any index, count or mask."""
    if type.dtype not in dtypes.FLOATS:
        return np.asarray(random.integers(is_positive, 2, type.shape)).astype(type.dtype)
    numbers = random.normal(size=type.shape)
    return np.asarray(np.abs(numbers) if is_positive else numbers).astype(type.dtype)


def _agrees(written: LoadedModel, function: Function) -> bool:
    """Whether they give the same on random inputs, and on positive ones if those give NaN."""
    random, types = np.random.default_rng(0), function.body.argument_types
    for is_positive in (False, True):
        inputs = [_sample(random, type, is_positive) for type in types]
        try:
            expected = _run(function, inputs, _MOST_STEPS)
        except Exception:  # The model may raise anything at inputs that it was not made for.
            continue
        try:
            found = _run(function_of_types(written, types), inputs, 100 * _MOST_STEPS)
        except (LaminaError, _TooLongError):
            return False
        if not all(map(_is_close, found, expected)):
            return False
        if all(np.isfinite(each).all() for each in expected):
            break
    return True


def _is_close(found: Array, expected: Array) -> bool:
    if found.shape != expected.shape or expected.dtype not in dtypes.FLOATS:
        return np.array_equal(found, expected)
    tolerance = 3e-2 if expected.dtype in dtypes.HALVES else 1e-3
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)
    return np.allclose(found, expected, tolerance, tolerance * scale, equal_nan=True)

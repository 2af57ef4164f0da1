"""Makes one draft that serves all lengths.

The model is built at many lengths. Where its drafts have one outline, the constants that differ
are fitted to the lengths. At each other length the result is run, and compared with the model.
"""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Generic, NoReturn

from lamina.errors import FileError, LaminaError
from lamina.formats.lengths.comparing import first_difference, is_affordable
from lamina.formats.lengths.drafting import Draft, Drafter, OpenShape, UnfittedError, merged_shape
from lamina.formats.lengths.trials import Trial, Trials
from lamina.formats.model import LoadedModel
from lamina.ir import Function, Op

# With the centre, one more than the free numbers of a formula.
FEWEST_NEIGHBOURS = 3
_FIX = "leave that length fixed, or write the line so that it does the same at every length"


def open_draft(
    model: LoadedModel, function: Function, drafter: Drafter[Draft], path: Path
) -> Draft:
    """The model's draft, with those lengths open that its ports leave open."""
    fixed = drafter.draft(function)
    trials = Trials(model, function, drafter)
    return _Opening(trials, drafter, path).draft() if trials.names else fixed


class _Opening(Generic[Draft]):
    def __init__(self, trials: Trials, drafter: Drafter[Draft], path: Path) -> None:
        self._trials, self._drafter, self._path = trials, drafter, path

    def draft(self) -> Draft:
        centre, large = self._large_trials()
        small = [trial for trial in self._trials.small() if trial not in large]
        alike = [centre, *(x for x in large if x is not centre and x.has_outline_of(centre))]
        try:
            fitted = [*alike, *(trial for trial in small if trial.has_outline_of(centre))]
            draft = self._merged(fitted)
        except UnfittedError:
            fitted = alike
            try:
                draft = self._merged(fitted)
            except UnfittedError as error:
                self._refuse(error.problem, error.ops)
        others = [trial for trial in (*large, *small) if trial not in fitted]
        for trial in others:
            has_ranks = [*map(len, trial.shapes)] == [*map(len, centre.shapes)]
            if not has_ranks or not (trial in small or is_affordable(trial.function)):
                self._refuse_difference(centre, trial)
        self._drafter.declare(draft, self._shapes([*fitted, *others]))
        wrong = first_difference(self._drafter, draft, [x.function for x in others], self._path)
        if wrong is not None:
            self._refuse_difference(centre, others[wrong])
        return draft

    def _merged(self, trials: Sequence[Trial]) -> Draft:
        draft = self._drafter.draft(trials[0].function)
        self._drafter.merge([draft, *(trial.draft for trial in trials[1:])])
        return draft

    def _large_trials(self) -> tuple[Trial, list[Trial]]:
        """The one with the commonest outline, and all of them."""
        trials = self._trials
        point = trials.centre()
        lines = [trials.near(point, axis) for axis in range(len(point))]
        middle = trials.at(point)
        for axis, line in enumerate(lines):
            if middle is None or len(line) < FEWEST_NEIGHBOURS:
                self._refuse_as_fixed(axis)
        assert middle is not None
        found = [middle, *(trial for line in lines for trial in line), *trials.diagonal(point)]
        centre = max(found, key=lambda trial: sum(map(trial.has_outline_of, found)))
        for line in lines:
            others = [trial for trial in line if not trial.has_outline_of(centre)]
            if len(line) - len(others) < FEWEST_NEIGHBOURS:
                self._refuse_difference(centre, others[0])
        for axis in range(len(point)):
            for trial in trials.far(centre, axis):
                found.append(trial)
                if not trial.has_outline_of(centre):
                    break
        return centre, list(dict.fromkeys(found))

    def _shapes(self, trials: Sequence[Trial]) -> list[OpenShape]:
        lengths = zip(*(trial.point for trial in trials), strict=True)
        names = dict(zip(lengths, self._trials.names, strict=True))
        return [merged_shape(each, names) for each in zip(*(x.shapes for x in trials), strict=True)]

    def _refuse_difference(self, centre: Trial, other: Trial) -> NoReturn:
        pairs = zip_longest(centre.outline, other.outline, fillvalue=(None, None))
        last = [op for _, op in centre.outline if op and op.location][-1:]
        found = next(([a[1], b[1]] for a, b in pairs if a[0] != b[0]), [])
        ops = [op for op in found if op and op.location] or last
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

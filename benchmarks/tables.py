"""A section's figures, and how they stand against its target."""

import statistics
from dataclasses import dataclass, field
from typing import NamedTuple


class Row(NamedTuple):
    name: str
    about: str
    figures: dict[str, float]
    """By column."""
    ratio: float
    """Lamina's advantage: more than 1 where it is quicker or smaller."""
    is_excused: bool = False
    """Whether it meets its target in another way than by its ratio."""


@dataclass
class Table:
    title: str
    method: str
    """What the figures are, with their unit."""
    each_target: float | None
    """The least ratio that every row should have."""
    mean_target: float | None = None
    """The least that their geometric mean should be."""
    rows: list[Row] = field(default_factory=list)

    @property
    def columns(self):
        return list(dict.fromkeys(column for row in self.rows for column in row.figures))

    @property
    def mean(self):
        return statistics.geometric_mean(row.ratio for row in self.rows)

    @property
    def target_text(self):
        parts = [f"mean {self.mean_target:g}x"] if self.mean_target else []
        parts += [f"each {self.each_target:g}x"] if self.each_target else []
        return ", ".join(parts)

    def is_missed_by(self, row):
        return row.ratio < (self.each_target or 0) and not row.is_excused

    @property
    def is_mean_missed(self):
        return self.mean < (self.mean_target or 0)

    def misses(self):
        """What falls short of the target, each with its ratio."""
        missed = [("the mean", self.mean)] if self.is_mean_missed else []
        missed += [(row.name, row.ratio) for row in self.rows if self.is_missed_by(row)]
        return [f"{name} {ratio:.2f}x" for name, ratio in missed]

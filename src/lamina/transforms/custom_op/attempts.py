"""What one attempt to trace a kernel learns for the next. Loops are known by their lines."""

from dataclasses import dataclass, field

from lamina.source import Location


class Retrace(BaseException):
    """Ends an attempt. The kernel's own `except Exception` lets it pass."""

    def __init__(self, site: Location | None) -> None:
        self.site = site


class NotIndependent(Retrace):
    """The turns of a loop depend on each other, or a local array's part is used as a view."""


class MayBeTiled(Retrace):
    """A loop over a `range` holds tile loops, so it might be one more axis of their grid."""


@dataclass
class Lessons:
    """How to treat each loop."""

    sequential: set[Location | None] = field(default_factory=set)
    tiled_ranges: list[Location | None] = field(default_factory=list)
    plain_ranges: set[Location | None] = field(default_factory=set)

    def learn(self, ending: BaseException) -> bool:
        """Take in what ended an attempt, and say whether another one could do better."""
        if isinstance(ending, MayBeTiled):
            self.tiled_ranges.append(ending.site)
        elif self.tiled_ranges:  # That was our guess, so it takes the blame.
            self.plain_ranges.add(self.tiled_ranges.pop())
        elif isinstance(ending, NotIndependent) and ending.site not in self.sequential:
            self.sequential.add(ending.site)
        else:
            return False
        return True

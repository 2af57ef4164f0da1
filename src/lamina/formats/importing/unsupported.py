"""The one report of all that a reader lacks."""

from lamina.formats.importing.limits import ModelError

_MOST_NAMED = 100


class Unsupported:
    """What a model needs and Lamina lacks, each with the nodes or ports that need it."""

    def __init__(self) -> None:
        self._users: dict[str, list[str]] = {}

    def add(self, what: str, user: str) -> None:
        self._users.setdefault(what, []).append(user)

    def refuse(self, fix: str) -> None:
        """Raise a ModelError that lists everything, if there is anything."""
        lines = [f"\n- {what}: {_listed(x)}" for what, x in self._users.items()]
        if lines:
            raise ModelError("it uses what Lamina does not support:" + "".join(lines), fix)


def _listed(users: list[str]) -> str:
    distinct = list(dict.fromkeys(users))
    rest = len(distinct) - _MOST_NAMED
    return ", ".join(distinct[:_MOST_NAMED]) + f" and {rest:,} more" * (rest > 0)

"""The one report of all that a format cannot hold."""

from collections.abc import Sequence
from pathlib import Path

from lamina.errors import FileError
from lamina.ir import Op


def refuse(path: Path, format_name: str, lacking: Sequence[tuple[Op, str]]) -> None:
    """Raise a FileError that lists each op with its reason and place, if there are any."""
    if not lacking:
        return
    entries = dict.fromkeys(
        f"- {reason}" + (f"\n{op.location.quote()}" if op.location else "")
        for op, reason in lacking
    )
    raise FileError(
        path,
        f"was not written, because {format_name} cannot hold:\n" + "\n".join(entries),
        "rewrite those lines, or choose another format",
    )

"""`lamina compare`."""

from pathlib import Path
from typing import Annotated

import typer

from lamina.cli.options import Tolerance, parsed_tolerance


def compare(
    actual: Annotated[Path, typer.Argument(metavar="A.npz", readable=False)],
    expected: Annotated[
        Path, typer.Argument(metavar="B.npz", help="The reference.", readable=False)
    ],
    tolerance: Tolerance = None,
) -> None:
    """Compare the arrays that two .npz files have under the same name."""
    from lamina.formats.comparison import compare_files

    if not compare_files(actual, expected, parsed_tolerance(tolerance), typer.echo):
        raise typer.Exit(1)

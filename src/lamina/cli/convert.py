"""`lamina convert`."""

from pathlib import Path
from typing import Annotated

import typer

from lamina.cli.options import Model
from lamina.errors import FileError


def convert(
    model: Model,
    output: Annotated[
        Path, typer.Argument(help="The file to write. Its suffix is its format.", readable=False)
    ],
    inputs: Annotated[
        Path | None,
        typer.Option(
            "--input",
            metavar="IN.npz",
            help="Sample inputs, whose shapes fix the lengths that cannot stay open.",
            readable=False,
        ),
    ] = None,
    fixed: Annotated[
        bool, typer.Option("--fixed", help="Fix all lengths, even if they could stay open.")
    ] = False,
) -> None:
    """Write a model in another format."""
    from lamina.formats.arrays import read_inputs
    from lamina.formats.exporting import FORMATS, export, format_of
    from lamina.formats.loading import load

    if format_of(output) is None:
        suffixes = ", ".join(sorted(format.suffix for format in FORMATS.values()))
        raise FileError(output, "is not named like a model file", f"use one of {suffixes}")
    loaded = load(model)
    samples = [] if inputs is None else read_inputs(inputs, loaded)
    export(loaded, *samples, file_name=output, dynamic_axes={} if fixed else None)
    typer.echo(f"{output}: {', '.join(loaded.input_names)} -> {', '.join(loaded.output_names)}")

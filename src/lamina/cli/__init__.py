"""The `lamina` command. Exit status: 0 done, 1 a check found a difference, 2 bad input."""

import sys
from typing import Annotated

import typer

from lamina._version import __version__
from lamina.cli.compare import compare
from lamina.cli.compile import compile
from lamina.cli.convert import convert
from lamina.cli.demo import demo
from lamina.cli.infer import infer
from lamina.cli.profile import profile
from lamina.cli.run import run
from lamina.cli.verify import verify
from lamina.errors import LaminaError
from lamina.settings import SettingError

__all__ = ["main"]

_BAD_INPUT = 2

_app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_app.command()(demo)
# All that follows the script's name is the script's, even --help.
_app.command(
    context_settings={
        "allow_extra_args": True,
        "ignore_unknown_options": True,
        "allow_interspersed_args": False,
    }
)(run)
for _command in (infer, compile, verify, compare, convert, profile):
    _app.command()(_command)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        typer.echo(f"lamina {__version__}")
        raise typer.Exit


@_app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Lamina: NumPy-style Python, differentiated and compiled to native code."""


def _drop_callers(error: LaminaError) -> None:
    """The calls that led to it are typer's, and none of the user's."""
    if error.location in [call.location for call in error.stack]:
        error.location = None
    error.stack = []


def main() -> None:
    """Run the command line, and exit with its status."""
    try:
        _app(prog_name="lamina")
    except (LaminaError, SettingError) as error:
        if isinstance(error, LaminaError):
            _drop_callers(error)
        typer.echo(f"Error: {error}", err=True)
        sys.exit(_BAD_INPUT)
    except MemoryError as error:
        problem = f"there is not enough memory: {error}".removesuffix(": ")
        typer.echo(f"Error: {problem}\nFix: use smaller inputs, or a smaller model", err=True)
        sys.exit(_BAD_INPUT)

"""The entry point: it lists the commands, and turns errors into messages and exit codes."""

import io
import sys
import warnings
from typing import Annotated

import typer

from betahat import __version__
from betahat.cli import regression
from betahat.cli.output import tell
from betahat.core.errors import BetahatError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (regression.analyze, regression.fit, regression.predict, regression.demo):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"betahat {__version__}")
        raise typer.Exit


@app.callback()
def betahat(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Regression that you can trust."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # a label may be beyond the console's encoding
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            app(arguments, prog_name="betahat")
    except BetahatError as error:
        tell(f"Error: {error}")
        sys.exit(1)

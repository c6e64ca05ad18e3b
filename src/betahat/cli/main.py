"""The entry point: it lists the commands, and turns errors into messages and exit codes."""

import gc
import signal
import sys
import warnings

import click

from betahat import __version__
from betahat.cli import (
    compiling,
    predict,
    questions,
    regression,
    selection,
    series,
    signals,
    tables,
    volatility,
)
from betahat.cli.command import Commands
from betahat.cli.output import tell
from betahat.core.errors import BetahatError


@click.group(
    cls=Commands,
    commands=[
        regression.analyze,
        regression.fit,
        regression.compare,
        questions.event_study,
        selection.select,
        predict.predict,
        tables.table,
        tables.describe,
        regression.demo,
        series.rolling,
        series.factors,
        signals.signal,
        series.stationarity,
        series.cointegration,
        series.granger,
        series.forecast,
        volatility.garch,
        series.correlation,
        compiling.compile,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="betahat %(version)s")
def betahat() -> None:
    """Regression that you can trust."""


def run(arguments: list[str] | None = None) -> None:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            # Expanding them would turn a pattern into several arguments, and %% in a formula into %.
            betahat(arguments, prog_name="betahat", windows_expand_args=False)
    except BetahatError as error:
        tell(f"Error: {error}")
        sys.exit(1)


def main() -> None:
    # An orderly exit removes a half-written file.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    # Importing and compiling leave little garbage, and searching for it is a fifth of their time.
    gc.set_threshold(3_000_000)
    try:
        run()
    finally:
        gc.freeze()

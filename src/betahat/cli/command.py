"""What all the commands have in common: their help, their progress and their printing."""

import shlex
from collections.abc import Callable

import click

from betahat.cli.output import Outcome, deliver

_TYPED = "betahat.typed"


class ReadingOption(click.Option):
    """Listed apart in the help, below the command's own options."""


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_TYPED] = shlex.join(["betahat", str(self.name), *args])
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        from betahat.core.progress import ticking

        with ticking():
            outcome = super().invoke(ctx)
        deliver(outcome)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, is_reading in (("Options", False), ("Reading FILE (- is standard input)", True)):
            chosen = (p for p in self.get_params(ctx) if isinstance(p, ReadingOption) == is_reading)
            records = (p.get_help_record(ctx) for p in chosen if isinstance(p, click.Option))
            if rows := list(filter(None, records)):
                with formatter.section(title):
                    formatter.write_dl(rows)


def command(function: Callable[..., Outcome]) -> click.Command:
    return click.command(cls=_Command)(function)


def command_line() -> str:
    """The running command, as a shell would take it again."""
    return str(click.get_current_context().meta[_TYPED])

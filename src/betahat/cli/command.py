"""What all the commands have in common: their help, their progress and their printing."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

import click

from betahat.cli.output import Outcome, deliver, writing_to_standard_output
from betahat.core.caller import in_command
from betahat.core.files import name_alone
from betahat.core.ledger import command_ledger

_TYPED = "betahat.typed"


class ReadingOption(click.Option):
    """Listed apart in the help, below the command's own options."""


class _PrintsHelp(click.Command):
    """Parsing prints what --help and --version ask for, and that write may fail too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with writing_to_standard_output():
            return super().parse_args(ctx, args)


class Commands(_PrintsHelp, click.Group):
    pass


class _Command(_PrintsHelp):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_TYPED] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        from betahat.core.progress import ticking

        options = (option for option in self.params if isinstance(option, click.Option))
        flags = {str(option.name): max(option.opts, key=len) for option in options}
        with in_command(flags, ctx.params.values()), command_ledger():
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
    """The running command, as a shell would take it again, without the folders of its files."""
    context = click.get_current_context()
    paths = [value for value in context.params.values() if isinstance(value, Path)]
    words = [_without_folders(word, paths) for word in context.meta[_TYPED]]
    return shlex.join(["betahat", str(context.command.name), *words])


def _without_folders(word: str, paths: list[Path]) -> str:
    """The word may be a path, or an option with its path attached."""
    option = re.match(r"--[\w-]+=|-\w|", word)
    assert option is not None
    value = word[option.end() :]
    return option[0] + name_alone(value) if value and Path(value) in paths else word

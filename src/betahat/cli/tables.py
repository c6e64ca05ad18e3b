"""The commands that make tables for a paper."""

from pathlib import Path
from typing import Any

from click import argument, option

import betahat as bh
from betahat.cli import options
from betahat.cli.command import command
from betahat.cli.fitting import estimator_for, fit_options
from betahat.cli.options import PATH, Reader, given
from betahat.cli.output import Outcome, check_destination, shown
from betahat.core import caller
from betahat.core.errors import OptionError

_SAVED_MODEL = ".bh"
_OF_TABLE = ("names", "below", "stars", "labels", "keep", "drop", "digits", "ratios", "title")


def _label(text: str) -> tuple[str, str]:
    name, sign, words = text.partition("=")
    if not sign:
        raise ValueError("write it as NAME=WORDS")
    return name, words


def _levels(text: str) -> list[float]:
    return [float(level) for level in text.split(",")]


_presentation = options.together(
    option("--output", "-o", type=PATH, help="A .docx, .xlsx, .tex, .md or .html file to write."),
    option(
        "--label",
        "labels",
        multiple=True,
        type=_label,
        metavar="NAME=WORDS",
        help="Words for a column, level or term; may be repeated.",
    ),
    option("--digits", type=int, help="Decimal places [by each term's scale]."),
    option("--title", help="A caption."),
    options.as_json,
)


def _plan(output: Path | None, *inputs: Path) -> None:
    from betahat.report.publishing.paper_table import format_of

    check_destination(output, *inputs)
    if output is not None:
        format_of(output)


def _delivered(result: Any, output: Path | None, as_json: bool) -> Outcome:
    if output is None:
        return shown(result, as_json)
    result.save(output)
    return shown(result, as_json, f"\nWrote {output}")


@command
@options.reads_table
@argument("formulas", nargs=-1)
@_presentation
@option("--heading", "headings", multiple=True, help="A model's heading; give one for each.")
@option("--below", help="std_error, statistic, p_value, interval or none [std_error].")
@option("--stars", is_flag=True, help="Mark p-values below 0.05, 0.01 and 0.001.")
@option("--star-levels", type=_levels, metavar="0.1,0.05", help="Mark these levels instead.")
@option("--keep", multiple=True, help="A term to show; may be repeated [all].")
@option("--drop", multiple=True, help="A term to leave out; may be repeated.")
@option("--ratios", is_flag=True, help="Show odds or rate ratios.")
@fit_options
def table(
    file: Path,
    read: Reader,
    formulas: tuple[str, ...],
    output: Path | None,
    as_json: bool,
    **rest: Any,
) -> Outcome:
    """Put models side by side: formulas fitted to FILE, or saved models.

    \b
    Example:
      betahat table houses.csv 'price ~ area' 'price ~ area + rooms' --stars -o table.docx
      betahat table small.bh large.bh -o table.tex
    """
    rest |= {"names": rest.pop("headings"), "labels": dict(rest["labels"])}
    rest["stars"] = rest.pop("star_levels") or rest["stars"]
    style, settings = given({name: rest.pop(name) for name in _OF_TABLE}), given(rest)
    if file.suffix == _SAVED_MODEL:
        for name in settings:
            raise OptionError(f"{caller.option(name)} does not apply to saved models. Remove it.")
        _plan(output, *(paths := [file, *map(Path, formulas)]))
        models = list(map(bh.load, paths))
    else:
        if not formulas:
            raise OptionError("Give one or more formulas after FILE, each in quotes.")
        _plan(output, file)
        estimators, data = [estimator_for(formula, settings) for formula in formulas], read()
        models = [estimator(data) for estimator in estimators]
    return _delivered(bh.table(*models, **style), output, as_json)


@command
@options.reads_table
@argument("columns", nargs=-1)
@option("--by", help="A column of groups, for a balance table.")
@_presentation
def describe(file: Path, read: Reader, output: Path | None, as_json: bool, **rest: Any) -> Outcome:
    """Describe each column, or compare them between groups.

    \b
    Example:
      betahat describe trial.csv age sex --by arm -o baseline.docx
    """
    _plan(output, file)
    rest["labels"] = dict(rest["labels"])
    return _delivered(bh.describe(read(), **given(rest)), output, as_json)

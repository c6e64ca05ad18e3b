"""The questions that `fit` can put to its model, and the command for event studies."""

import json
from pathlib import Path
from typing import Any

from click import Choice, option

import betahat as bh
from betahat.cli import options
from betahat.cli.command import command
from betahat.cli.options import Reader, given
from betahat.cli.output import Outcome, check_destination, shown
from betahat.core import caller
from betahat.core.errors import OptionError

QUESTIONS = ("means", "pairs", "estimate", "standardized", "anova", "event_study")
_FACTOR = "'FACTOR [| BY]'"
questions = options.together(
    option("--means", metavar=_FACTOR, help="Also print the adjusted means of a factor."),
    option("--pairs", metavar=_FACTOR, help="Also print their differences, by Tukey's method."),
    option("--estimate", multiple=True, help="Also print a function of coefficients, as 'a / b'."),
    option("--standardized", is_flag=True, default=None, help="Also print the slopes in SDs."),
    option("--anova", type=Choice(["1", "2", "3"]), help="Also test the terms, by this type."),
    option(
        "--event-study", is_flag=True, default=None, help="Also print an event() term by period."
    ),
)


def _answer(model: Any, question: str, asked: Any) -> Any:
    if question == "anova":
        return bh.anova(model, type=asked)
    if not hasattr(model, question):
        raise OptionError(
            f"{caller.option(question)} needs one model with standard errors. Remove it."
        )
    ask = getattr(model, question)
    if question in ("means", "pairs"):
        factors, _, by = asked.partition("|")
        return ask(_names(factors), by=_names(by))
    return ask(*asked) if question == "estimate" else ask()


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split("*") if name.strip()]


def with_answers(model: Any, asked: dict[str, Any], as_json: bool) -> Outcome:
    """The model, and below it the answer to each question."""
    answers = {question: _answer(model, question, value) for question, value in asked.items()}
    if not as_json:
        return Outcome("\n\n".join(map(str, [model, *answers.values()])))
    data = model.to_dict() | {question: answer.to_dict() for question, answer in answers.items()}
    return Outcome(json.dumps(data, indent=2))


@command
@options.reads_table
@options.formula
@option("--unit", help="The column that names the units.")
@option("--time", help="The column of periods.")
@option("--treated", help="A column that is 1 once a unit is treated.")
@option("--start", help="Instead, a column of when each unit starts; empty if it never does.")
@option("--window", type=(int, int), metavar="FIRST LAST", help="Bin the periods beyond these.")
@options.weights
@option("--cluster", help="A column of groups of units to cluster by [the unit].")
@options.level
@options.as_json
def event_study(file: Path, read: Reader, formula: str, as_json: bool, **rest: Any) -> Outcome:
    """Estimate a treatment's effect in each period, by imputation.

    FORMULA has the outcome and any controls.

    \b
    Example:
      betahat event-study states.csv 'log(deaths) ~ 1' --unit state --time year --treated law
    """
    check_destination(None, file)
    return shown(bh.event_study(formula, read(), **given(rest)), as_json)

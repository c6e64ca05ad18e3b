"""The choice among formulas."""

import math
from typing import Any

from betahat.core.caller import option
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.numbers import number
from betahat.report.publishing.estimates import Estimates, columns_of, tabulates
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes, sample_facts
from betahat.selection.procedure import SELECTION_NOTE
from betahat.selection.select import FormulaChoice

_SEARCHES = {
    "subsets": "Best subsets",
    "stepwise": "Stepwise search",
    "forward": "Forward search",
    "backward": "Backward search",
    "list": "Choice of formula",
}
_MOST_ROWS, _LONGEST_LABEL = 40, 50
_NEAR = 2  # a difference in AIC or BIC that is no evidence, by the usual reading


def _grid(choice: FormulaChoice) -> Grid:
    columns, validated = choice._columns(), choice._contest.validated
    shown = [validated.name, "std_error", "delta"] if validated else ["aic", "bic", "delta"]
    written = number if validated else "{:,.2f}".format
    first = max(choice._contest.winner - _MOST_ROWS + 5, 0)
    rows = [
        [
            "*" if row["chosen"] else "",
            _shortened(row.get("name") or row["change"] or row["formula"]),
            f"{row['n_coefficients']:,}",
            *(written(row[name]) for name in shown),
        ]
        for row in records(columns)
    ]
    gap = ["", "...", *[""] * (1 + len(shown))]
    rows = (
        ([gap] if first else [])
        + rows[first : first + _MOST_ROWS]
        + ([gap] if len(rows) > first + _MOST_ROWS else [])
    )
    return Grid(["", "formula", "coefficients", *shown], rows, (0, 1))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 3]}..."


def _remarks(choice: FormulaChoice) -> list[str]:
    validated, remarks = choice._contest.validated, []
    if choice.search != "list":
        is_by_size = validated or choice.search == "subsets"
        each = "the best formula found of its size" if is_by_size else "one step"
        remarks.append(f"Each row is {each}, written as a change from the row above.")
        if choice.search == "subsets" and math.isfinite(choice._margin):
            remarks[-1] += (
                f" Sizes whose {'BIC' if choice.criterion == 'bic' else 'AIC'} is more than"
                f" {choice._margin:g} behind the best were not searched in full."
            )
        if validated:
            remarks[-1] += (
                " The search was repeated inside each fold, so the scores are those of searching"
                " for a formula of that size."
            )
    if validated:
        remarks.append("The least of several scores is a little flattering.")
        if any(map(math.isnan, validated.scores)):
            remarks.append("A formula that some fold could not fit has no score.")
    else:
        if (choice._columns()["delta"] < _NEAR).sum() > 1:
            remarks.append(f"Formulas with a delta under {_NEAR} fit about as well as the best.")
        if choice._caution:
            remarks.append(
                f"{choice.criterion.upper()} may keep too many terms here, since {choice._caution}."
                f" Validation does not rest on the likelihood: use {option('criterion', 'cv')}."
            )
    return [*remarks, SELECTION_NOTE]


@describes
def _(choice: FormulaChoice) -> list[Block]:
    best, validated = choice.best, choice._contest.validated
    measure = choice.criterion.upper()
    if validated:
        measure = f"validated {validated.label} ({validated.scheme})"
    model = "least squares"
    if best.kind != "ols":
        model = f"{best.family.replace('_', ' ')}, {best.link} link"
    facts = [*sample_facts(best._sample), ("Model", model)]
    if kept := choice._procedure.space.keep:
        facts.append(("Kept", ", ".join(kept)))
    return [
        Heading(f"{_SEARCHES[choice.search]}, by {measure}"),
        Facts([*facts, ("Chosen", choice.formula)]),
        _grid(choice),
        *notes(_remarks(choice)),
    ]


@exports
def _(choice: FormulaChoice) -> dict[str, Any]:
    return {
        "formula": choice.formula,
        "criterion": choice.criterion,
        "search": choice.search,
        "table": records(choice._columns()),
        "best": choice.best,
        "notes": _remarks(choice),
    }


@tabulates
def _(choice: FormulaChoice) -> list[Estimates]:
    return columns_of(choice.best)

"""The checks of a model."""

from typing import Any

from betahat.diagnostics.checks import Checks
from betahat.diagnostics.findings import Finding
from betahat.report.document import Block, Card, Grid, Heading, Paragraph, Picture
from betahat.report.numbers import number
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes, test_grid

_VARIANTS = ("breusch_pagan_unstudentized", "breusch_godfrey_f")


def finding_card(finding: Finding, picture: Picture | None = None) -> Card:
    texts = [Paragraph(text) for text in (finding.size, finding.consequence, finding.cure) if text]
    return Card(finding.check.capitalize(), finding.status, texts, picture)


def test_blocks(checks: Checks) -> list[Block]:
    blocks: list[Block] = [
        test_grid(test for name, test in checks.tests.items() if name not in _VARIANTS)
    ]
    if not checks.model.sample.roles.time:
        blocks += notes(
            [
                "Durbin-Watson, Breusch-Godfrey and Ljung-Box follow the table's row order, which may"
                " mean nothing."
            ]
        )
    return blocks


def _vif_columns(checks: Checks) -> dict[str, list[Any]]:
    return {
        key: [getattr(term, key) for term in checks.collinearity.terms]
        for key in ("term", "gvif", "df", "gvif_adj")
    }


def vif_blocks(checks: Checks, most: int | None) -> list[Block]:
    if len(checks.collinearity.terms) < 2:
        return []
    return [
        Grid.of(_vif_columns(checks), most),
        *notes([f"The condition number is {number(checks.condition_number, 3)}."]),
    ]


def influential_rows(checks: Checks, count: int = 5) -> dict[str, Any]:
    influence = checks.influence
    top = influence.most_influential(count)
    return {
        "row": influence.rows[top],
        "outcome": (influence.fitted + influence.residuals)[top],
        "fitted": influence.fitted[top],
        "studentized": influence.studentized[top],
        "leverage": influence.leverage[top],
        "cooks_d": influence.cooks_d[top],
        "moves most": [checks.model.terms[column] for column in influence.most_moved[top]],
        "dfbetas": influence.largest_dfbetas[top],
    }


@describes
def _(checks: Checks) -> list[Block]:
    cards = map(finding_card, checks.findings)
    return [
        Heading(f"Checks of {checks.model.formula}"),
        *cards,
        *test_blocks(checks),
        *vif_blocks(checks, 30),
    ]


@exports
def _(checks: Checks) -> dict[str, Any]:
    return {
        "findings": checks.findings,
        "tests": checks.tests,
        "vif": records(_vif_columns(checks)),
        "condition_number": checks.condition_number,
        "influential_rows": records(influential_rows(checks)),
    }

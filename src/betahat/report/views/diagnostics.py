"""The checks of a model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat.core.errors import counted, name_rows
from betahat.diagnostics.checks import Checks
from betahat.diagnostics.findings import Finding
from betahat.diagnostics.robustness import Retest, Robustness, TermRobustness
from betahat.report.document import Block, Card, Grid, Heading, Paragraph, Picture
from betahat.report.numbers import number, p_clause, p_value
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes, test_grid

_VARIANTS = ("breusch_pagan_unstudentized", "breusch_godfrey_f")


def finding_card(
    finding: Finding,
    picture: Picture | None = None,
    below: Sequence[Block] = (),
    *,
    is_cured: bool = False,
    is_brief: bool = False,
    has_example: bool = True,
) -> Card:
    """A fix that was tried and worked takes the place of the general cure."""
    parts = [finding.size]
    if not is_brief:
        parts.append(finding.consequence_and_example if has_example else finding.consequence)
        if not is_cured:
            parts.append(finding.cure)
    return Card(
        finding.check.capitalize(),
        finding.status,
        [Paragraph(text) for text in parts if text],
        picture,
        below,
    )


def test_blocks(checks: Checks) -> list[Block]:
    blocks: list[Block] = [
        test_grid(test for name, test in checks.tests.items() if name not in _VARIANTS)
    ]
    if "durbin_watson" in checks.tests and not checks.model._sample.roles.time:
        blocks += notes(
            [
                "Durbin-Watson, Breusch-Godfrey and Ljung-Box follow the table's row order, which may"
                " mean nothing."
            ]
        )
    return blocks


def vif_blocks(checks: Checks, most: int | None) -> list[Block]:
    if len(checks.collinearity.terms) < 2:
        return []
    return [
        Grid.of(checks.collinearity._columns(), most),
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
    blocks: list[Block] = [
        Heading(f"Checks of {checks.model.formula}"),
        *map(finding_card, checks.findings),
        *test_blocks(checks),
        *vif_blocks(checks, 30),
    ]
    if checks._design.source_rows is not None:
        count = checks._design.n_rows
        blocks += notes(
            [f"Plots, and the ratio of SDs, use a seeded sample of about {count:,} rows."]
        )
    return blocks


def finding_record(finding: Finding) -> dict[str, Any]:
    keys = ("check", "status", "size", "consequence", "example", "cure", "subject", "better_errors")
    return {key: getattr(finding, key) for key in keys} | {"stage": finding.stage.name.lower()}


@exports
def _(checks: Checks) -> dict[str, Any]:
    return {
        "findings": list(map(finding_record, checks.findings)),
        "tests": checks.tests,
        "vif": records(checks.collinearity._columns()),
        "condition_number": checks.condition_number,
        "stationarity": [
            {key: value for key, value in vars(verdict).items() if key != "values"}
            for verdict in checks.series
        ],
        "influential_rows": records(influential_rows(checks)),
    }


def _retest_record(retest: Retest) -> dict[str, Any]:
    return vars(retest) | {"finding": retest.finding.check}


def _undermining(retest: Retest) -> str:
    """Why an estimate does not survive a finding."""
    if retest.p_value >= 0 and not (retest.finding.is_spurious or retest.finding.voided):
        return f"{retest.condition} it is {number(retest.estimate, 3)}, with {p_clause(retest.p_value)}"
    return retest.finding.fault


def _few(term: TermRobustness, result: Robustness) -> str:
    if term.removal is not None:
        return f"{term.removal.count:,}"
    return f"over {result.limit:,}" if term.is_searched else "not searched"


def robustness_grid(result: Robustness, most: int) -> list[Block]:
    """Past `most` terms, the fragile ones and then the clearest."""
    ranked = sorted(
        result.terms, key=lambda term: (not term.is_fragile, np.nan_to_num(term.p_value, nan=2))
    )
    chosen = set(ranked[:most])
    shown = [term for term in result.terms if term in chosen]
    rows = [
        [
            term.term,
            term.verdict,
            p_value(term.p_value),
            " to ".join(
                dict.fromkeys(
                    p_value(pick.reduce(list(term.p_values.values())))
                    for pick in (np.fmin, np.fmax)
                )
            ),
            _few(term, result) if term.is_significant else "",
            f"{term.clean_count:,.0f}" if term.is_significant and term.removal else "",
            "" if math.isnan(term.robustness_value) else f"{term.robustness_value:.1%}",
        ]
        for term in shown
    ]
    headers = [
        "term",
        "verdict",
        "p_value",
        "with other errors",
        f"as few as, in {result.unit}s",
        "clean data",
        "robustness value",
    ]
    remarks = []
    if len(result.terms) > most:
        remarks.append(f"These are {most} of {len(result.terms):,} estimates.")
    if any(term.is_significant and not term.is_searched for term in shown):
        remarks.append(
            "To search a term that was left out for time, name it: model.robustness(term)."
        )
    return [Grid(headers, rows, (0, 1)), *notes(remarks)]


def fragility_notes(result: Robustness, most: int = 5) -> list[str]:
    texts = []
    for term in sorted(
        (entry for entry in result.terms if entry.is_fragile), key=lambda entry: entry.p_value
    ):
        reasons = [
            f"{p_clause(term.p_values[kind])} with {kind} errors" for kind in term.dissenting
        ]
        if retest := term.undermined_by:
            reasons.insert(0, _undermining(retest))
        if term.rests_on_few and (removal := term.removal):
            after = (
                "it cannot be tested"
                if math.isnan(removal.p_value)
                else f"it is {number(removal.estimate, 3)}, with {p_clause(removal.p_value)}"
            )
            removed = name_rows(removal.rows, result._row_names)
            if result.unit != "row":
                removed = f"{counted(removal.count, result.unit)} of {removed}"
            if removal.rows.size > 1:
                removed = f"as few as {removed}"
            reasons.append(f"without {removed} {after}")
        texts.append(
            f"{term.term} is fragile: it is {number(term.estimate, 3)}, with {p_clause(term.p_value)},"
            f" but {', and '.join(reasons)}."
        )
    if len(texts) > most:
        texts[most:] = [f"The table marks {len(texts) - most:,} more."]
    return texts


@describes
def _(result: Robustness) -> list[Block]:
    return [
        Heading(f"Robustness of {result.formula}"),
        *robustness_grid(result, 60),
        *map(Paragraph, fragility_notes(result)),
    ]


@exports
def _(result: Robustness) -> dict[str, Any]:
    terms = [
        vars(term) | {"verdict": term.verdict, "retests": list(map(_retest_record, term.retests))}
        for term in result.terms
    ]
    return {"unit": result.unit, "limit": result.limit, "fragile": result.fragile, "terms": terms}

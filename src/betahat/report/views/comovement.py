"""Cointegration, for one relation or for many pairs."""

from typing import Any

from betahat.core.errors import counted
from betahat.report.document import Block, Facts, Grid, Heading, Paragraph
from betahat.report.numbers import number, p_clause, rounded
from betahat.report.publishing.estimates import ROWS, Estimates, statistic, tabulates
from betahat.report.publishing.layout import number_cell
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes, sample_facts
from betahat.series.comovement.relation import Cointegration
from betahat.series.comovement.scan import PairScan

_MOST_PAIRS = 20


def _conclusion(result: Cointegration) -> str:
    if not result.is_cointegrated:
        return (
            "No evidence of cointegration: the spread may wander, and then the hedge ratio and the"
            " half-life mean nothing."
        )
    if result.stationary:
        return (
            f"The spread does not wander, but neither may {' and '.join(result.stationary)}, which"
            " would be enough to explain that."
        )
    return f"Cointegrated: the spread closes by half in about {rounded(result.half_life)} periods."


@describes
def _(result: Cointegration) -> list[Block]:
    series = result._series
    points = zip(("1%", "5%", "10%"), result.critical_values, strict=True)
    slopes = zip(series.names[1:], result._spread.slopes, strict=True)
    facts = [
        *sample_facts(series.design.sample)[:1],
        (
            "Engle-Granger",
            f"{number(result.statistic)} with {counted(result.lags, 'lag')}, {p_clause(result.p_value)}",
        ),
        ("Critical values", ", ".join(f"{value:.2f} at {level}" for level, value in points)),
        ("Hedge ratio", ", ".join(f"{number(slope)} of {name}" for name, slope in slopes)),
    ]
    blocks: list[Block] = [
        Heading(f"Cointegration: {result.formula}"),
        Paragraph(_conclusion(result)),
        Facts(facts),
    ]
    if not result.is_cointegrated:
        return blocks
    remark = (
        "The table's slopes are by dynamic least squares, which takes off the hedge ratio's bias."
        " The spread is fitted to all the rows, so trading on it in the past looks ahead."
    )
    return [*blocks, Grid.of(result._coefficient_columns()), *notes([remark])]


@exports
def _(result: Cointegration) -> dict[str, Any]:
    names = ("formula", "statistic", "p_value", "critical_values", "lags", "is_cointegrated")
    return {
        **{
            name: getattr(result, name)
            for name in (*names, "hedge_ratio", "half_life", "stationary")
        },
        "coefficients": records(result._coefficient_columns()),
    }


@tabulates
def _(result: Cointegration) -> list[Estimates]:
    design = result._series.design
    found = Estimates(
        result._coefficient_columns(),
        design.blueprint.response,
        design.blueprint,
        errors=result._long_run._covariance.label,
        level=result.level,
        setup={("Method", ""): "Dynamic OLS"},
        fit={
            (ROWS, ""): number_cell(design.n_rows),
            ("Engle-Granger", ""): statistic(result.statistic),
        },
    )
    return [found.adding(remarks=[_conclusion(result)])]


@describes
def _(scan: PairScan) -> list[Block]:
    found = (
        f"Cointegrated at 5%, allowing for {counted(scan.n_tests, 'test')}:"
        f" {len(scan.pairs):,} of {counted(len(scan._columns['y']), 'pair')}."
    )
    remarks = [
        "Judge a pair by p_holm: among many unrelated pairs, some have a small p_value by chance.",
        *(f"{name} was left out. {reason}" for name, reason in list(scan.skipped.items())[:5]),
    ]
    if len(scan.skipped) > 5:
        remarks.append(f"{len(scan.skipped) - 5:,} more were left out; skipped lists them.")
    return [
        Heading(f"Cointegration of pairs: {scan.formula}"),
        Paragraph(found),
        Grid.of(scan._columns, _MOST_PAIRS),
        *notes(remarks),
    ]


@exports
def _(scan: PairScan) -> dict[str, Any]:
    return {"n_tests": scan.n_tests, "pairs": records(scan._columns), "skipped": scan.skipped}

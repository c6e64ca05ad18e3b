"""Combined forecasts, of one series or many."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from betahat.core.errors import counted
from betahat.data.column import Column, shown_values
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes, rows_data, sample_facts
from betahat.series.forecasting.many import MISSING, Forecasts
from betahat.series.forecasting.result import Forecast

_MOST_STEPS, _MOST_ROWS, _MOST_PROBLEMS = 24, 12, 5


def _units_fact(result: Forecast) -> list[tuple[str, str]]:
    if result._inverse is None:
        return []
    return [("Units", f"medians of {result._subject}; mae is of {result._blueprint.response}")]


@describes
def _(result: Forecast) -> list[Block]:
    stats = result.stats
    facts = [
        *sample_facts(result._sample),
        ("Season", " and ".join(f"{length:.5g}" for length in result.periods) or "none"),
        *_units_fact(result),
        ("Intervals", f"{100 * result.level:g}%"),
    ]
    if stats.origins:
        tested = (
            f"from {counted(stats.origins, 'origin')}, up to {counted(stats.horizon, 'period')}"
        )
        facts.append(("Tested", f"{tested} ahead"))
    return [
        Heading(f"Forecast: {result.formula}"),
        Facts(facts),
        Grid.of(result._evidence_columns()),
        Grid.of(result._forecast_columns(None, None, result.level), _MOST_STEPS),
        *notes(result.cautions),
    ]


@exports
def _(result: Forecast) -> dict[str, Any]:
    return {
        "model": " + ".join(result.weights),
        "formula": result.formula,
        "rows": rows_data(result._sample),
        "periods": result.periods,
        "level": result.level,
        "stats": result.stats,
        "evidence": records(result._evidence_columns()),
        "cautions": result.cautions,
        "forecast": records(result._forecast_columns(None, None, result.level)),
    }


def _shown(values: Any) -> Any:
    if not isinstance(values, Column):
        return values
    if values.is_labelled:
        return [values.levels[code] if code >= 0 else MISSING for code in values.values]
    return shown_values(values)


def _plain(columns: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _shown(values) for name, values in columns.items()}


def _labelled(result: Forecasts, columns: dict[str, Any]) -> dict[str, Any]:
    """A key that is a number is a name, and no amount."""
    return _plain(columns | {name: columns[name].categorical() for name in result._keys})


@describes
def _(result: Forecasts) -> list[Block]:
    made, weights = result._made.values(), Counter[str]()
    for one in made:
        weights.update(one.weights)
    problems = records(_labelled(result, result._problem_columns()))
    remarks = [
        f"{', '.join(row[name] for name in result._keys)}: {row['problem']}"
        for row in sorted(problems, key=lambda row: row["has_forecast"])[:_MOST_PROBLEMS]
    ]
    if len(problems) > len(remarks):
        remarks.append(f"All {len(problems):,} are listed under problems.")
    shares = ", ".join(f"{name} {total / len(made):.0%}" for name, total in weights.most_common())
    facts = [
        ("Series", f"{len(made):,} of {len(result._outcomes):,}, by {', '.join(result._keys)}"),
        ("Mean weights", shares),
        ("Intervals", f"{100 * result.level:g}%"),
    ]
    return [
        Heading(f"Forecasts: {result.formula}"),
        Facts(facts),
        Grid.of(_labelled(result, result._table_columns), _MOST_ROWS),
        *notes(remarks),
    ]


@exports
def _(result: Forecasts) -> dict[str, Any]:
    return {
        "formula": result.formula,
        "by": list(result._keys),
        "level": result.level,
        "evidence": records(_plain(result._evidence_columns())),
        "problems": records(_plain(result._problem_columns())),
        "forecast": records(_plain(result._table_columns)),
    }

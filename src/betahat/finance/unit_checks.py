"""Refusing a factor model whose columns are prices, or mix percent with decimals."""

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, abbreviate
from betahat.data.calendar.frequency import Frequency
from betahat.data.table import Table
from betahat.finance.units import (
    PERCENT_RATIO,
    known,
    looks_like_prices,
)
from betahat.formula.outcomes import sides_of
from betahat.formula.syntax import Call, Name, Node, Sum, quote


def numbers_in(table: Table, name: str) -> FloatArray:
    """None of them, unless the column is numeric."""
    is_numeric = name in table and table.raw(name).kind == "number"
    return table.column(name).numbers() if is_numeric else np.zeros(0)


def as_levels(node: Node) -> list[str]:
    """The columns, or the dot, that are used in their own units."""
    if isinstance(node, Name) or node.text == ".":
        return [getattr(node, "name", ".")]
    if isinstance(node, Sum):  # one with a constant, or with a column twice, is a change
        parts = [name for child in node.children for name in as_levels(child)]
        is_change = len(set(parts)) < len(parts) or "1" in (child.text for child in node.children)
        return [] if is_change else parts
    keeps_units = getattr(node, "operator", "") in ("(", ":") or getattr(node, "function", "") in (
        "I",
        "cbind",
        "lag",
        "lead",
        "log",
    )
    return [name for child in node.children for name in as_levels(child)] if keeps_units else []


def require_no_prices(table: Table, names: list[str]) -> None:
    if prices := [name for name in names if looks_like_prices(known(numbers_in(table, name)))]:
        raise DataError(
            f"{abbreviate(prices)} is never negative, so it looks like prices, not returns. Put it"
            f" inside returns(), as in returns({quote(prices[0])}); from gross returns, subtract 1."
            f" If it is right as it is, pass {option('check_units', False)}."
        )


def require_like_units(
    table: Table, formula: str, assets: list[str], rf: str | None, frequency: Frequency | None
) -> None:
    left, right = sides_of(formula)
    terms = right.children if isinstance(right, Sum) else (right,)
    factors = [name for term in terms for name in as_levels(term)]
    on_left, listed = as_levels(left), set(assets)
    own = [name for name in on_left if name in listed] + (assets if "." in on_left else [])
    require_no_prices(table, [*own, *factors])
    series = {name: known(numbers_in(table, name)) for name in (*own, *factors)}
    series |= _made_from_prices(table, left, assets)
    rates = [rf] if rf else [name for name in on_left if name not in listed and len(assets) > 1]
    _require_one_unit(table, series, rates, frequency)


def _made_from_prices(table: Table, left: Node, assets: list[str]) -> dict[str, FloatArray]:
    """Roughly, the returns of a few assets, if the left side is returns() and so in decimals."""
    call = left.children[0] if isinstance(left, Sum) else left
    if not (isinstance(call, Call) and call.function == "returns"):
        return {}
    names = assets[:20] if assets[0] in table else call.column_names()
    prices = {name: known(numbers_in(table, name)) for name in names}
    return {f"returns({n})": np.diff(p) / p[:-1] for n, p in prices.items() if (p > 0).all()}


def _require_one_unit(
    table: Table, returns: dict[str, FloatArray], rates: list[str], frequency: Frequency | None
) -> None:
    def present(name: str) -> FloatArray:
        return known(numbers_in(table, name))

    series = {
        name: values for name, values in returns.items() if values.size > 2 and np.ptp(values)
    }
    # A simple return cannot fall below -1, so one that does, or that swings by 75 points, is in percent.
    percent = {
        name: values.std()
        for name, values in series.items()
        if values.min() < -1 or 2 * np.count_nonzero(np.abs(values) > 0.5) > values.size
    }
    cure = f"Divide the percent columns by 100; if they are not returns, pass {option('check_units', False)}."
    if percent:
        limit = np.median(list(percent.values())) / PERCENT_RATIO
        if small := [
            n for n, values in series.items() if n not in percent and values.std() < limit
        ]:
            raise DataError(
                f"{abbreviate(list(percent))} looks like percent, and {abbreviate(small)} like"
                f" decimals. {cure}"
            )
    per_year = frequency.per_year if frequency else None
    for name in rates if per_year else ():
        rate = np.abs(present(name)) * (per_year or 1)
        if rate.size and (
            np.median(rate) > 0.5
            if not percent
            else 0 < rate.max() < 0.2
            and (np.abs(present(name) * 1e3 - np.rint(present(name) * 1e3)) > 1e-6).any()
        ):
            raise DataError(
                f"{name} comes to {np.median(rate):.3g} a year, which does not fit returns in"
                f" {'percent' if percent else 'decimals'}. It must be per period, in the same"
                f" units. {cure}"
            )

"""The functions that a formula may call. There are no others: a formula never runs Python."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import DataError, FormulaError, suggest
from betahat.core.options import flag, number_in, whole_number
from betahat.data.calendar.predictors import PER_YEAR, decimal_years
from betahat.data.column import MISSING_CODE, Column, flags, label_of
from betahat.formula import bases
from betahat.formula.summaries import TransformState, Values
from betahat.formula.syntax import Call

Value = Column | float | str | bool | tuple[Any, ...]
MAX_BASIS = 100


@dataclass(frozen=True)
class Site:
    """One call in a formula, with the place where it keeps what it learns from the data."""

    node: Call
    learned: dict[str, FloatArray]
    training: BoolArray | slice | None  # None once fitted

    def learn(
        self, x: FloatArray, estimate: Callable[[Values], FloatArray], must_vary: bool = True
    ) -> FloatArray:
        text = self.node.text
        if text not in self.learned:
            if isinstance(self.learned, TransformState):
                values = self.learned.values_for(text)
            elif self.training is None:
                raise FormulaError(f"The model has no constants for {text}. Fit it again.")
            else:
                values = Values((sample := x[self.training])[np.isfinite(sample)])
            if not values.points.size or (must_vary and np.ptp(values.points) == 0):
                raise DataError(f"{text} needs values that vary, and has none. Remove it.")
            self.learned[text] = estimate(values)
        return self.learned[text]

    def column(self, value: Value) -> Column:
        if not isinstance(value, Column) or value.kind == "basis":
            raise FormulaError(f"{self.node.text} needs one column as its first argument.")
        return value

    def vector(self, value: Value) -> FloatArray:
        return np.asarray(numeric(self.column(value), self.node.text))


def numeric(value: Value, where: str) -> FloatArray | float:
    """A value as numbers for arithmetic; integers become floats first, so nothing overflows."""
    if isinstance(value, Column) and value.kind in ("number", "date", "flag"):
        return value.numbers()
    if isinstance(value, float | bool):
        return float(value)
    if isinstance(value, Column) and value.is_labelled:
        example = f" such as {value.levels[0]!r}" if value.levels else ""
        raise DataError(f"{where} needs numbers, but gets labels{example}. Use a numeric column.")
    raise FormulaError(f"{where} needs a number or a numeric column in each place.")


def wrap(numbers: Any) -> Value:
    return Column(numbers) if np.ndim(numbers) else float(numbers)


def listed(value: Value) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def whole(name: str, value: Value, least: int, most: int) -> int:
    is_whole = isinstance(value, float) and value.is_integer()
    return whole_number(name, int(value) if is_whole else value, least, most)  # type: ignore[arg-type]


def _elementwise(ufunc: Callable[[Any], Any]) -> Callable[[Site, Value], Value]:
    return lambda site, x: wrap(ufunc(numeric(x, site.node.text)))


def _pairwise(ufunc: Callable[[Any, Any], Any]) -> Callable[[Site, Value, Value], Value]:
    return lambda site, x, y: wrap(ufunc(numeric(x, site.node.text), numeric(y, site.node.text)))


def _log(site: Site, x: Value, base: Value | None = None) -> Value:
    if base == 1:
        raise FormulaError(f"{site.node.text} has the base 1. For log(1 + x), write log1p(x).")
    logs = np.log(numeric(x, site.node.text))
    return wrap(logs if base is None else logs / np.log(number_in("base", base, 0)))


def _as_numeric(site: Site, x: Value) -> Value:
    column = site.column(x)
    if column.kind not in ("text", "category"):
        return Column(column.numbers())
    try:
        return Column(np.array([*column.levels, "nan"], np.float64)[column.values])
    except ValueError as error:
        raise DataError(
            f"In {site.node.text}: {error}. Correct that value, or make it missing."
        ) from None


def _years(site: Site, x: Value, per_year: Value) -> Column:
    if (count := whole("per_year", per_year, 1, max(PER_YEAR))) not in PER_YEAR:
        raise FormulaError(f"In {site.node.text}, the periods in a year must be one of {PER_YEAR}.")
    return decimal_years(site.column(x), site.node.text, count)


def _if_else(site: Site, test: Value, yes: Value, no: Value) -> Value:
    truth = site.vector(test)
    if isinstance(yes, str) and isinstance(no, str) and yes != no:
        codes = np.where(np.isnan(truth), MISSING_CODE, (truth != 0) == (yes > no))
        return Column(codes, "category", tuple(sorted([yes, no])))
    chosen = np.where(truth != 0, numeric(yes, site.node.text), numeric(no, site.node.text))
    return Column(np.where(np.isnan(truth), np.nan, chosen))


def _factor(site: Site, x: Value, levels: Value | None = None, ref: Value | None = None) -> Value:
    column = site.column(x).categorical()
    if isinstance(ref, tuple) and len(ref) > 1:
        raise FormulaError(f"{site.node.text} has several reference levels. Give one.")
    if levels is None and ref is None:
        return column
    order = list(column.levels if levels is None else dict.fromkeys(map(label_of, listed(levels))))
    if site.training is not None and (levels is not None or ref is not None):
        present = [column.levels[code] for code in np.unique(column.values) if code >= 0]
        if unlisted := [level for level in present if level not in order]:
            raise DataError(f"{site.node.text} does not list the level {unlisted[0]!r}. Add it.")
        if ref is not None and label_of(ref) not in present:
            raise DataError(
                f"{site.node.text} has no level {label_of(ref)!r}."
                f" {suggest(label_of(ref), present)}"
            )
    first = [] if ref is None else [label_of(ref)]
    ordered = tuple(dict.fromkeys([*first, *order, *column.levels]))
    return Column(column.recoded(ordered), "category", ordered)


def _relevel(site: Site, x: Value, ref: Value) -> Value:
    if not isinstance(ref, str):
        raise FormulaError(
            f"In {site.node.text}, R would take ref as a position. Put the level in quotes."
        )
    return _factor(site, x, ref=ref)


def _cut(site: Site, x: Value, breaks: Value, right: Value = True) -> Value:
    edges = sorted({number_in("breaks", edge, -np.inf, ends="[]") for edge in listed(breaks)})
    if len(edges) < 3:
        raise FormulaError(
            f"{site.node.text} needs the ends of two bands or more, as in c(0, 10, Inf)."
        )
    codes = np.searchsorted(edges, site.vector(x), "left" if flag("right", right) else "right") - 1
    pattern = "({},{}]" if right else "[{},{})"
    levels = tuple(
        pattern.format(*map(label_of, pair)).replace("inf", "Inf")
        for pair in itertools.pairwise(edges)
    )
    return Column(np.where(codes < len(levels), codes, MISSING_CODE), "category", levels)


def _basis(rows: FloatArray) -> Column:
    if len(rows) == 1:
        return Column(rows[0])
    return Column(rows, "basis", tuple(str(number + 1) for number in range(len(rows))))


def _poly(site: Site, x: Value, degree: Value = 1.0, raw: Value = False) -> Value:
    values, count = site.vector(x), whole("degree", degree, 1, MAX_BASIS)
    if flag("raw", raw):
        return _basis(np.array([bases.power(values, k + 1.0) for k in range(count)]))

    def recurrence(known: Values) -> FloatArray:
        sample = known.points
        if np.unique(sample[:10_000]).size <= count and np.unique(sample).size <= count:
            raise DataError(
                f"{site.node.text} needs over {count} distinct values. Lower the degree."
            )
        return bases.polynomial_recurrence(sample, count, known.counts)

    return _basis(bases.orthogonal_polynomials(values, site.learn(values, recurrence)))


def _knots(
    site: Site, x: FloatArray, df: Value | None, knots: Value | None, ends: Value | None, spent: int
) -> FloatArray:
    """Boundary and inner knots; `spent` is the size of the basis with no inner knot."""
    if df is not None and knots is not None:
        raise FormulaError(f"{site.node.text} has both df and knots. Give one of them.")
    count = 0 if df is None else whole("df", df, spent, MAX_BASIS) - spent

    def given(name: str, value: Value) -> list[float]:
        return sorted(number_in(name, item, -np.inf) for item in listed(value))

    def place(known: Values) -> FloatArray:
        sample = known.points
        bounds = [sample.min(), sample.max()] if ends is None else given("Boundary.knots", ends)
        inside = sample[(sample >= bounds[0]) & (sample <= bounds[-1])]
        if len(bounds) != 2 or bounds[0] == bounds[1] or not inside.size:
            raise FormulaError(f"{site.node.text} needs two boundary knots with data between them.")
        quantiles = np.linspace(0, 1, count + 2)[1:-1]
        inner = np.quantile(inside, quantiles) if knots is None else np.array(given("knots", knots))
        if np.any((inner <= bounds[0]) | (inner >= bounds[1])):
            raise DataError(
                f"{site.node.text} has a knot at or past the range of its values ({bounds[0]:g} "
                f"to {bounds[1]:g}). Lower df, or give knots inside that range."
            )
        return np.array([bounds[0], *inner, bounds[1]])

    return site.learn(x, place)


def _ns(
    site: Site,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value = False,
    boundary_knots: Value | None = None,
) -> Value:
    values, full = site.vector(x), flag("intercept", intercept)
    placed = _knots(site, values, df, knots, boundary_knots, 1 + full)
    return _basis(bases.natural_splines(values, placed, full))


def _bs(
    site: Site,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value = 3.0,
    intercept: Value = False,
    boundary_knots: Value | None = None,
) -> Value:
    values = site.vector(x)
    full = flag("intercept", intercept)
    order = whole("degree", degree, 1, 10)
    placed = _knots(site, values, df, knots, boundary_knots, order + full)
    return _basis(bases.b_splines(values, placed, order, full))


def _scale(site: Site, x: Value, center: Value = True, scale: Value = True) -> Value:
    def constants(sample: Values) -> FloatArray:
        middle = (
            center * sample.mean()
            if isinstance(center, bool)
            else number_in("center", center, -np.inf)
        )
        if not isinstance(scale, bool):
            return np.array([middle, number_in("scale", scale, 0)])
        return np.array([middle, sample.spread(middle) if scale else 1.0])

    values = site.vector(x)
    middle, spread = site.learn(values, constants)
    return Column((values - middle) / spread)


def _summary(statistic: Callable[[Values], Any]) -> Callable[..., Value]:
    """A statistic of the training rows, which new data reuses instead of taking its own."""

    def summary(site: Site, x: Value, na_rm: Value = True) -> float:
        if not isinstance(na_rm, bool):
            raise FormulaError(
                f"{site.node.text} summarises one column, and takes nothing else but na.rm = TRUE."
                " To bound each row's value, use pmin() or pmax()."
            )
        values = site.vector(x)
        if not na_rm and site.training is not None and np.isnan(values).any():
            raise DataError(f"{site.node.text} is missing, as some values are. Remove na.rm.")
        return float(site.learn(values, lambda known: np.array([statistic(known)]))[0])

    return summary


def _impute(site: Site, x: Value) -> Value:
    values = site.vector(x)
    (median,) = site.learn(
        values, lambda known: np.array([np.median(known.points)]), must_vary=False
    )
    return Column(np.where(np.isnan(values), median, values))


def _add_na(site: Site, x: Value) -> Value:
    column = site.column(x).categorical()
    levels = tuple(dict.fromkeys([*column.levels, "NA"]))
    return Column(np.where(column.missing(), levels.index("NA"), column.values), "category", levels)


def _as_flag(site: Site, x: Value) -> Value:
    values = site.vector(x)
    return flags(values != 0, np.isnan(values))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "I": lambda site, x: x,
    "log": _log,
    **{
        name: _elementwise(getattr(np, name))
        for name in [
            "log1p",
            "log2",
            "log10",
            "sqrt",
            "exp",
            "expm1",
            "abs",
            "sign",
            "floor",
            "sin",
            "cos",
            "tan",
            "asinh",
        ]
    },
    "ceiling": _elementwise(np.ceil),
    "pmin": _pairwise(np.minimum),
    "pmax": _pairwise(np.maximum),
    "ifelse": _if_else,
    "as.numeric": _as_numeric,
    "years": _years,
    "as.logical": _as_flag,
    "factor": _factor,
    "as.factor": _factor,
    "C": _factor,
    "relevel": _relevel,
    "addNA": _add_na,
    "impute": _impute,
    "cut": _cut,
    "is.na": lambda site, x: flags(site.column(x).missing()),
    "round": lambda site, x, digits=0.0: Column(
        site.vector(x).round(whole("digits", digits, -15, 15))
    ),
    "as.integer": lambda site, x: Column(np.trunc(site.vector(_as_numeric(site, x)))),
    "min": _summary(lambda known: known.points.min()),
    "max": _summary(lambda known: known.points.max()),
    "poly": _poly,
    "ns": _ns,
    "bs": _bs,
    "scale": _scale,
    "mean": _summary(Values.mean),
    "median": _summary(lambda known: np.median(known.points)),
    "sd": _summary(lambda known: known.spread(known.mean())),
}
COLUMN_ARGUMENTS = ("x", "y", "test", "yes", "no")  # every other argument is a constant
TAKES_TEXT = (
    "factor",
    "as.factor",
    "C",
    "relevel",
    "addNA",
    "as.numeric",
    "as.integer",
    "is.na",
    "years",
)
# The functions that learn from the data, by what they need of it.
BY_MOMENTS = ("poly", "scale", "mean", "sd")
BY_ORDER = ("ns", "bs", "median", "impute", "min", "max")

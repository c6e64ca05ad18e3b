"""What the functions in a formula compute from a row's values. `catalog` lists them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import DataError, FormulaError, suggest
from betahat.core.options import flag, number_in, whole_number
from betahat.data.calendar.predictors import PER_YEAR, decimal_years
from betahat.data.column import MISSING_CODE, Column, flags, label_of, rank_values
from betahat.formula.summaries import TransformState, Values
from betahat.formula.syntax import Call, constant_node

Value = Column | float | str | bool | tuple[Any, ...]
COLUMN_ARGUMENTS = (
    "x",
    "y",
    "test",
    "yes",
    "no",
    "time",
    "start",
    "treated",
)  # every other argument is a constant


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
            else:
                values = Values((sample := x[self.rows_to_learn_from()])[np.isfinite(sample)])
            if not values.points.size or (must_vary and np.ptp(values.points) == 0):
                raise DataError(f"{text} needs values that vary, and has none. Remove it.")
            self.learned[text] = estimate(values)
        return self.learned[text]

    def rows_to_learn_from(self) -> BoolArray | slice:
        if self.training is None:
            raise FormulaError(f"The model has no constants for {self.node.text}. Fit it again.")
        return self.training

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


def elementwise(ufunc: Callable[[Any], Any]) -> Callable[[Site, Value], Value]:
    return lambda site, x: wrap(ufunc(numeric(x, site.node.text)))


def pairwise(ufunc: Callable[[Any, Any], Any]) -> Callable[[Site, Value, Value], Value]:
    return lambda site, x, y: wrap(ufunc(numeric(x, site.node.text), numeric(y, site.node.text)))


def log(site: Site, x: Value, base: Value | None = None) -> Value:
    if base == 1:
        raise FormulaError(f"{site.node.text} has the base 1. For log(1 + x), write log1p(x).")
    logs = np.log(numeric(x, site.node.text))
    return wrap(logs if base is None else logs / np.log(number_in("base", base, 0)))


def as_numeric(site: Site, x: Value) -> Value:
    column = site.column(x)
    if column.kind not in ("text", "category"):
        return Column(column.numbers())
    try:
        return Column(np.array([*column.levels, "nan"], np.float64)[column.values])
    except ValueError as error:
        raise DataError(
            f"In {site.node.text}: {error}. Correct that value, or make it missing."
        ) from None


def years(site: Site, x: Value, per_year: Value) -> Column:
    if (count := whole("per_year", per_year, 1, max(PER_YEAR))) not in PER_YEAR:
        raise FormulaError(f"In {site.node.text}, the periods in a year must be one of {PER_YEAR}.")
    return decimal_years(site.column(x), site.node.text, count)


def if_else(site: Site, test: Value, yes: Value, no: Value) -> Value:
    truth = site.vector(test)
    if isinstance(yes, str) and isinstance(no, str) and yes != no:
        codes = np.where(np.isnan(truth), MISSING_CODE, (truth != 0) == (yes > no))
        return Column(codes, "category", tuple(sorted([yes, no])))
    chosen = np.where(truth != 0, numeric(yes, site.node.text), numeric(no, site.node.text))
    return Column(np.where(np.isnan(truth), np.nan, chosen))


def factor(site: Site, x: Value, levels: Value | None = None, ref: Value | None = None) -> Value:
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


def interaction(site: Site, x: Value, y: Value) -> Value:
    """A level for each pair of levels that occurs, labelled as "CA:1990"."""
    first, second = site.column(x).categorical(), site.column(y).categorical()
    is_present, count = ~(first.missing() | second.missing()), max(len(second.levels), 1)
    pairs, places = rank_values((first.values.astype(np.int64) * count + second.values)[is_present])
    labels = [
        f"{first.levels[pair // count]}:{second.levels[pair % count]}" for pair in pairs.tolist()
    ]
    if len(set(labels)) < len(labels):
        raise DataError(
            f"In {site.node.text}, two pairs of levels get one label. Remove the colons from them."
        )
    codes = np.full(is_present.size, MISSING_CODE, np.int32)
    codes[is_present] = places
    return Column(codes, "category", tuple(labels))


def relevel(site: Site, x: Value, ref: Value) -> Value:
    if not isinstance(ref, str):
        raise FormulaError(
            f"In {site.node.text}, R would take ref as a position. Put the level in quotes."
        )
    return factor(site, x, ref=ref)


def cut(site: Site, x: Value, breaks: Value, right: Value = True) -> Value:
    edges = sorted({number_in("breaks", edge, -np.inf, ends="[]") for edge in listed(breaks)})
    if len(edges) < 3:
        raise FormulaError(
            f"{site.node.text} needs the ends of two bands or more, as in c(0, 10, Inf)."
        )
    codes = np.searchsorted(edges, site.vector(x), "left" if flag("right", right) else "right") - 1
    pattern = "({},{}]" if right else "[{},{})"
    ends = [constant_node(edge).text for edge in edges]
    levels = tuple(pattern.format(*pair) for pair in itertools.pairwise(ends))
    return Column(np.where(codes < len(levels), codes, MISSING_CODE), "category", levels)


def scale(site: Site, x: Value, center: Value = True, scale: Value = True) -> Value:
    def constants(sample: Values) -> FloatArray:
        if isinstance(center, bool):
            middle = sample.mean() if center else 0.0
        else:
            middle = number_in("center", center, -np.inf)
        if not isinstance(scale, bool):
            return np.array([middle, number_in("scale", scale, 0)])
        return np.array([middle, sample.spread(middle) if scale else 1.0])

    values = site.vector(x)
    middle, spread = site.learn(values, constants)
    return Column((values - middle) / spread)


def summary(statistic: Callable[[Values], Any]) -> Callable[..., Value]:
    """A statistic of the training rows, which new data reuses instead of taking its own."""

    def summarise(site: Site, x: Value, na_rm: Value = True) -> float:
        if not isinstance(na_rm, bool):
            raise FormulaError(
                f"{site.node.text} summarises one column, and takes nothing else but na.rm = TRUE."
                " To bound each row's value, use pmin() or pmax()."
            )
        values = site.vector(x)
        if not na_rm and site.training is not None and np.isnan(values).any():
            raise DataError(f"{site.node.text} is missing, as some values are. Remove na.rm.")
        return float(site.learn(values, lambda known: np.array([statistic(known)]))[0])

    return summarise


def impute(site: Site, x: Value) -> Value:
    values = site.vector(x)
    (median,) = site.learn(
        values, lambda known: np.array([np.median(known.points)]), must_vary=False
    )
    return Column(np.where(np.isnan(values), median, values))


def add_na(site: Site, x: Value) -> Value:
    column = site.column(x).categorical()
    levels = tuple(dict.fromkeys([*column.levels, "NA"]))
    return Column(np.where(column.missing(), levels.index("NA"), column.values), "category", levels)


def as_flag(site: Site, x: Value) -> Value:
    values = site.vector(x)
    return flags(values != 0, np.isnan(values))


def as_integer(site: Site, x: Value) -> Value:
    return Column(np.trunc(site.vector(as_numeric(site, x))))


def rounded(site: Site, x: Value, digits: Value = 0.0) -> Value:
    return Column(site.vector(x).round(whole("digits", digits, -15, 15)))

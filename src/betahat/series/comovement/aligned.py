"""The series of a formula over one unbroken stretch, and regressions on their lags."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import FormulaError
from betahat.data.calendar.finding import time_of
from betahat.data.frames import make_frame
from betahat.data.inputs import as_table
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.formula.syntax import quote
from betahat.linear.ols import ols
from betahat.linear.ols_model import OLSModel
from betahat.series.input import require_usable, unbroken_design
from betahat.series.stationarity.unit_root import dickey_fuller

FEWEST = 20


@dataclass(frozen=True, eq=False)
class Aligned:
    """`values` has a line for each name, in time order. The outcome is first."""

    design: Design
    names: tuple[str, ...]
    values: FloatArray

    @classmethod
    def of(cls, formula: str, data: Data, time: Vector, fewest: int) -> "Aligned":
        table = as_table(data)
        design = unbroken_design(formula, table, time_of(table, time), skips_holidays=True)
        plan = design.blueprint
        is_plain = all(variable.kind == "number" for variable in plan.variables)
        if not (plan.terms and plan.intercept and is_plain) or plan.offsets:
            raise FormulaError(
                f"{plan.formula} must relate numeric series, as 'y ~ x' or 'log(y) ~ log(x) + z'"
                " do. Take out any factor, date, offset or 0."
            )
        block = design.block(slice(None), np.zeros(plan.width + 1))
        names, values = (plan.response, *plan.column_names[1:]), np.vstack([block[-1], block[1:-1]])
        for name, series in zip(names, values, strict=True):
            require_usable(name, series, fewest * len(names) // 2)
        return cls(design, names, values)

    @property
    def by_name(self) -> dict[str, FloatArray]:
        return dict(zip(self.names, self.values, strict=True))

    def fit_on_lags(self, outcome: str, terms: Iterable[str], **more: FloatArray) -> OLSModel:
        """The lags take up the serial correlation, so the errors allow only for an uneven spread."""
        data = make_frame(self.by_name | more, self.design.table.frames)
        formula, periods = f"{outcome} ~ {' + '.join(terms)}", np.arange(self.values.shape[1])
        return ols(formula, data, time=periods, errors="HC3", adjust=True)


def unit_root_p(values: FloatArray) -> float:
    return dickey_fuller(values, "c").p_value


def lag_terms(name: str, lags: Iterable[int], of_changes: bool = False) -> list[str]:
    series = f"diff({quote(name)})" if of_changes else quote(name)
    return [f"lag({series}, {lag})" for lag in lags]

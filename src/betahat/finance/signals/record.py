"""The results of `signal`: one signal's record, and several side by side."""

import functools
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from betahat.core import upward
from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.files import FilePath
from betahat.core.options import one_of, strict_options
from betahat.core.results import Plottable
from betahat.data.column import Column
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.finance.signals.cross_sections import CrossSections
from betahat.finance.signals.estimates import Estimate, columns_of, mean_of, sharpe_of
from betahat.finance.units import known
from betahat.linear.ols_model import OLSModel

Finding = Literal["doubtful", "nothing", "ranks only", "factors", "costs", "holds"]


@dataclass(frozen=True, eq=False)
class Study:
    """What the signals of one call share."""

    outcome: str
    time: str
    periods: IntArray  # the rows of the cross-sections that the table has
    times: Column  # of those, as understood
    written_times: Column
    frequency: str
    per_year: float | None  # periods
    horizons: tuple[int, ...]  # the first is the length of a holding
    scale: float  # 100 for returns in percent, or else 1
    weights: str
    cost: float | None
    min_units: int
    n_tests: int
    level: float
    frames: FrameKind
    notes: tuple[str, ...]


class _HasPage(Plottable):
    @strict_options
    def save(self, path: FilePath) -> None:
        """Write the record as one HTML file that needs no network."""
        upward.save_signal_page(self, path)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False, repr=False)
class Signal(_HasPage):
    """One signal's record. Returns are for one holding, in the outcome's units.

    `doubts` are reasons to distrust it, such as a sign that it looks ahead.
    """

    name: str
    doubts: tuple[str, ...]
    _study: Study
    _sections: CrossSections
    _levels: FloatArray | None  # the signal's values, if each has a portfolio
    _alpha_fit: OLSModel | None
    _p_holm: FloatArray | None = None  # by term, if other signals were tried

    @property
    def formula(self) -> str:
        """The outcome and this signal."""
        return f"{self._study.outcome} ~ {self.name}"

    @property
    def _overlap(self) -> int:
        return self._sections.overlap(self._study.horizons[0])

    @property
    def _holdings_a_year(self) -> float | None:
        """One after another, with any idle periods between them."""
        per_year = self._study.per_year
        return per_year and per_year / max(self._study.horizons[0], self._sections.spacing)

    @functools.cached_property
    def _series(self) -> dict[str, FloatArray]:
        """What has a value in each period."""
        sections, study = self._sections, self._study
        gross = sections.long_short
        series = {
            "ic": sections.ic[:, 0],
            "long_short": study.scale * gross,
            # To replace both legs in full is to trade four times the size of one.
            "turnover": np.where(
                sections.is_opening | np.isnan(gross), np.nan, sections.traded / 4
            ),
        }
        if study.cost is not None:
            series["net"] = study.scale * (gross - study.cost * sections.traded)
        return series

    @functools.cached_property
    def _estimates(self) -> dict[str, Estimate]:
        series, overlap = self._series, self._overlap
        per_year = self._holdings_a_year or 1
        found = {key: mean_of(series[key], overlap) for key in ("ic", "long_short")}
        found["sharpe"] = sharpe_of(series["long_short"], overlap, per_year)
        if (fit := self._alpha_fit) is not None:
            alpha, std_error = (fit._coefficient_columns()[k][0] for k in ("estimate", "std_error"))
            found["alpha"] = alpha, std_error, float(fit._covariance.of_coefficients.df[0])
        if "net" in series:
            found["net"] = mean_of(series["net"], overlap)
            found["net_sharpe"] = sharpe_of(series["net"], overlap, per_year)
        return found

    @functools.cached_property
    def _estimate_columns(self) -> dict[str, Any]:
        columns = columns_of(list(self._estimates.values()), self._study.level)
        adjusted = {} if self._p_holm is None else {"p_holm": self._p_holm}
        return {"term": tuple(self._estimates), **columns, **adjusted}

    def _value(self, term: str, key: str = "estimate") -> float:
        columns = self._estimate_columns
        return (
            float(columns[key][columns["term"].index(term)])
            if term in columns["term"]
            else math.nan
        )

    def _judged_p(self, term: str) -> float:
        return self._value(term, "p_value" if self._p_holm is None else "p_holm")

    @property
    def estimates(self) -> Frame:
        """The inference for ic, long_short and sharpe; and for alpha, net and net_sharpe if asked."""
        return make_frame(self._estimate_columns, self._study.frames)

    @property
    def ic(self) -> float:
        """The information coefficient: the mean rank correlation of the signal with the return."""
        return self._value("ic")

    @property
    def statistic(self) -> float:
        """The t statistic of `ic`."""
        return self._value("ic", "statistic")

    @property
    def p_value(self) -> float:
        """That of `ic`, corrected for the number of signals tried."""
        return self._judged_p("ic")

    @property
    def long_short(self) -> float:
        """The mean return of the highest portfolio less that of the lowest, before costs."""
        return self._value("long_short")

    @property
    def sharpe(self) -> float:
        """The Sharpe ratio of `long_short`: yearly if the times are dates, else for one holding."""
        return self._value("sharpe")

    @property
    def alpha(self) -> float:
        """What the factors leave of `long_short`; NaN without factors."""
        return self._value("alpha")

    @property
    def net(self) -> float:
        """`long_short` less the cost of its trades; NaN if no cost was stated."""
        return self._value("net")

    @property
    def turnover(self) -> float:
        """The mean share of each leg that is replaced from one holding to the next."""
        shares = known(self._series["turnover"])
        return float(shares.mean()) if shares.size else math.nan

    @property
    def break_even_cost(self) -> float:
        """The cost, as a share of the value traded, that would take all of `long_short`."""
        gross = self._sections.long_short
        return float(np.nansum(gross) / self._sections.traded[~np.isnan(gross)].sum())

    @property
    def n_periods(self) -> int:
        """How many periods have a long-short return."""
        return known(self._sections.long_short).size

    @property
    def _sizes(self) -> IntArray:
        """How many units were ranked in each of those."""
        return self._sections.n_ranked[~np.isnan(self._sections.long_short)]

    @property
    def _finding(self) -> Finding:
        """The first hurdle that it fails. A signal that works in reverse is judged as reversed."""

        def is_clear(term: str) -> bool:
            return self._judged_p(term) < 1 - self._study.level

        if self.doubts:
            return "doubtful"
        if not is_clear("ic"):
            return "nothing"
        side = math.copysign(1, self.ic)
        if not (is_clear("long_short") and side * self.long_short > 0):
            return "ranks only"
        if self._alpha_fit is not None and not (is_clear("alpha") and side * self.alpha > 0):
            return "factors"
        if self._study.cost is not None:
            earned = "long_short" if self._alpha_fit is None else "alpha"
            near_end = self._value(earned, "ci_low" if side > 0 else "ci_high")
            if side * near_end < self.long_short - self.net:
                return "costs"
        return "holds"

    @functools.cached_property
    def _filled_portfolios(self) -> dict[int, FloatArray]:
        """The returns of those that ever had a unit, by their number from 1."""
        returns = self._study.scale * self._sections.portfolio_returns.T
        return {number: row for number, row in enumerate(returns, 1) if known(row).size}

    def _period_columns(self) -> dict[str, Any]:
        study, portfolios = self._study, self._filled_portfolios
        series = {"n": self._sections.n_ranked, **self._series}
        series |= {f"q{number}": returns for number, returns in portfolios.items()}
        is_shown = ~np.isnan(self._sections.portfolio_returns[study.periods]).all(axis=1)
        times = study.written_times.take(np.flatnonzero(is_shown))
        rows = study.periods[is_shown]
        time = f"{study.time}_" if study.time in series else study.time
        return {time: times} | {name: values[rows] for name, values in series.items()}

    @property
    def table(self) -> Frame:
        """By the signal's time: n, ic, long_short, turnover, any net, and the returns q1, q2, ..."""
        return make_frame(self._period_columns(), self._study.frames)

    @functools.cached_property
    def _horizon_columns(self) -> dict[str, Any]:
        horizons = self._study.horizons
        means = [
            mean_of(ic, self._sections.overlap(h))
            for ic, h in zip(self._sections.ic.T, horizons, strict=True)
        ]
        columns = columns_of(means, self._study.level)
        return {"horizon": np.array(horizons), "ic": columns.pop("estimate"), **columns}

    @property
    def by_horizon(self) -> Frame:
        """The information coefficient with the return compounded over more and more periods."""
        return make_frame(self._horizon_columns, self._study.frames)

    @functools.cached_property
    def _portfolio_columns(self) -> dict[str, Any]:
        portfolios, overlap = self._filled_portfolios, self._overlap
        numbers = np.array(list(portfolios))
        sizes = self._sections.portfolio_sizes[:, numbers - 1]
        average = self._study.scale * self._sections.average
        excess = columns_of(
            [mean_of(returns - average, overlap) for returns in portfolios.values()],
            self._study.level,
        )
        return {
            "portfolio": numbers,
            **({} if self._levels is None else {"value": self._levels[numbers - 1]}),
            "mean_size": sizes.sum(axis=0) / np.count_nonzero(sizes, axis=0),
            "mean_return": np.array([known(returns).mean() for returns in portfolios.values()]),
            "excess": excess["estimate"],
            **{key: excess[key] for key in ("std_error", "ci_low", "ci_high")},
        }

    @property
    def portfolios(self) -> Frame:
        """From the lowest signal up: mean size and return, and the excess over all the units."""
        return make_frame(self._portfolio_columns, self._study.frames)

    @property
    def exposures(self) -> Frame:
        """The coefficients of the long-short return on the factors. The intercept is the alpha."""
        if self._alpha_fit is None:
            raise OptionError(f"Exposures need factors. Give them with {option('factors')}.")
        return make_frame(self._alpha_fit._coefficient_columns(), self._study.frames)


@dataclass(frozen=True, eq=False, repr=False)
class SignalScan(_HasPage):
    """`result["momentum"]` is one signal's record; `skipped` gives the reason for any without one."""

    formula: str
    signals: dict[str, Signal]  # from the clearest information coefficient down
    skipped: dict[str, str]

    def __getitem__(self, name: str) -> Signal:
        return self.signals[one_of("signal", name, list(self.signals))]

    @property
    def best(self) -> Signal:
        """The signal with the clearest information coefficient. Having won flatters its estimates."""
        return next(iter(self.signals.values()))

    @property
    def found(self) -> list[str]:
        """The signals whose information coefficient is clear, once their number is allowed for."""
        alpha = 1 - self.best._study.level
        return [name for name, signal in self.signals.items() if signal.p_value < alpha]

    @property
    def doubts(self) -> tuple[str, ...]:
        """The reasons to distrust any of the signals."""
        return tuple(dict.fromkeys(doubt for s in self.signals.values() for doubt in s.doubts))

    def _columns(self) -> dict[str, Any]:
        def of_each(term: str, key: str = "estimate") -> FloatArray:
            return np.array([signal._value(term, key) for signal in self.signals.values()])

        columns = {"signal": tuple(self.signals), "ic": of_each("ic")}
        for key in ("std_error", "statistic", "p_value", "ci_low", "ci_high", "p_holm"):
            columns[key] = of_each("ic", key)
        columns |= {term: of_each(term) for term in self.best._estimates}
        return columns | {"turnover": np.array([s.turnover for s in self.signals.values()])}

    @property
    def table(self) -> Frame:
        """For each signal: ic with its inference and p_holm, then its other estimates and turnover."""
        return make_frame(self._columns(), self.best._study.frames)

"""The imputation estimator of Borusyak, Jaravel and Spiess (2024).

Unit effects, time effects and controls are fitted to the untreated rows alone. A treated row's
effect is its outcome less what that fit predicts, and an estimate is a mean of those effects.

So each estimate is v'y for known weights v, and its variance is the sum over clusters of (v'e)^2.
On treated rows, e is the effect less the mean effect at that period since treatment. With few
treated clusters those means take up much of e, so the variance gets the correction and the degrees
of freedom of every other default error (Bell and McCaffrey, 2002).
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.data.column import rank_values
from betahat.design.blueprint import Term
from betahat.design.design import Design

_MOST_COLUMNS, _MOST_VALUES = 2_500, 100_000_000
USUAL_LAST_PERIOD = 30  # each one that is kept apart costs a pass over the rows
_NULL = 1e-11  # an eigenvalue of the cross products, whose columns had unit length


@dataclass(frozen=True, eq=False)
class Panel:
    """A value for each row. Codes start at 0, and each unit lies within one cluster."""

    outcome: FloatArray
    weights: FloatArray
    units: IntArray
    times: IntArray
    clusters: IntArray
    since: FloatArray  # the periods since treatment started; NaN if it never does
    controls: FloatArray  # a line for each

    @classmethod
    def of(
        cls, design: Design, unit: int, time: int, since: FloatArray, skipped: Sequence[Term] = ()
    ) -> "Panel":
        """The controls are the design's terms, but for `skipped`. Units are the default clusters."""
        plan, selection = design.blueprint, design.selection
        units, times = (
            rank_values(selection.take(design.encoded.values[index]))[1] for index in (unit, time)
        )
        terms = [term for term in plan.terms if term not in skipped]
        width = times.max() + 1 + sum(len(term.columns) for term in terms)
        if width > _MOST_COLUMNS or width * (units.max() + 1) > _MOST_VALUES:
            raise DataError(
                f"There are {width:,} periods and controls for {units.max() + 1:,} units, and the"
                f" limits are {_MOST_COLUMNS:,}, and {_MOST_VALUES:,} for the product. Use longer"
                " periods."
            )
        columns = [design.encoded.product(term, selection.positions) for term in terms]
        clusters = selection.clusters[0].codes if selection.clusters else units
        if not np.array_equal(_of_groups(units, clusters)[units], clusters):
            raise DataError(
                "Each unit must lie within one cluster. Cluster by the unit, or above it."
            )
        return cls(
            design.outcome_less_offset().astype(np.float64),
            design.relative_weights(),
            units,
            times,
            clusters,
            since,
            np.vstack([np.empty((0, units.size)), *columns]),
        )


def _of_groups(groups: IntArray, values: IntArray) -> IntArray:
    """For values that are the same throughout each group."""
    found = np.zeros(groups.max() + 1, np.int64)
    found[groups] = values
    return found


def _summing(groups: IntArray, weights: FloatArray, count: int) -> Any:
    """The sparse matrix that gives each group's weighted sum of the rows."""
    return sparse.csc_array((weights, groups, np.arange(groups.size + 1)), (count, groups.size))


class Effect(NamedTuple):
    estimate: float
    std_error: float  # NaN if its treated rows are all of one cluster
    df: float
    n_rows: int


class _Untreated:
    """Least squares on the untreated rows, in which each column is net of its unit's mean."""

    def __init__(self, panel: Panel) -> None:
        self.units, self.weights = panel.units, np.where(panel.since >= 0, 0.0, panel.weights)
        self.by_unit = _summing(panel.units, self.weights, panel.units.max() + 1)
        totals = np.bincount(panel.units, self.weights)
        self.has_rows = totals > 0
        self.per_weight = np.divide(1, totals, out=np.zeros(totals.size), where=self.has_rows)
        dummies = _summing(panel.times, np.ones(panel.times.size), panel.times.max() + 1)
        # What a unit's effect takes up leaves first, so that no digits cancel later.
        controls = np.reshape(list(map(self.centred, panel.controls)), panel.controls.shape)
        controls[np.abs(controls) <= 1e-12 * np.abs(panel.controls)] = 0.0
        self.columns = sparse.hstack([dummies.T, sparse.csr_array(controls.T)], format="csr")
        self.means = (self.by_unit @ self.columns).toarray() * self.per_weight[:, None]
        cross = (self.columns.T @ (self.columns * self.weights[:, None])).toarray()
        lengths = np.sqrt(cross.diagonal())
        lengths = np.where(lengths > 0, lengths, 1.0)
        cross -= (self.means.T * totals) @ self.means
        sizes, axes = np.linalg.eigh(cross / np.outer(lengths, lengths))
        axes, is_known = axes / lengths[:, None], sizes > _NULL
        self.inverse = (axes[:, is_known] / sizes[is_known]) @ axes[:, is_known].T
        self.null = axes[:, ~is_known]

    def unit_sums(self, values: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(self.units, values), np.float64)

    def centred(self, values: FloatArray) -> FloatArray:
        return np.asarray(values - (self.by_unit @ values * self.per_weight)[self.units])

    def predicted(self, coefficients: FloatArray) -> FloatArray:
        return np.asarray(self.columns @ coefficients - (self.means @ coefficients)[self.units])

    def sums(self, values: FloatArray) -> FloatArray:
        """Of each column times the values."""
        return np.asarray(values @ self.columns - self.unit_sums(values) @ self.means)

    def residuals(self, outcome: FloatArray) -> FloatArray:
        centred = self.centred(outcome)
        return centred - self.predicted(self.inverse @ self.sums(self.weights * centred))

    def can_predict(self) -> BoolArray:
        """A row cannot be if coefficients that fit the untreated rows alike would disagree on it."""
        change = self.null @ np.random.default_rng(0).normal(size=self.null.shape[1])
        rounding = 1e-6 * (abs(self.columns) @ np.abs(change) + 1e-3 / math.sqrt(self.units.size))
        return np.asarray(self.has_rows[self.units] & (np.abs(self.predicted(change)) <= rounding))


class Imputation:
    """The effects by period since treatment, of which `last` holds all later ones too."""

    def __init__(self, panel: Panel, last: int) -> None:
        self.panel, self.fit = panel, _Untreated(panel)
        self.is_imputed = (panel.since >= 0) & self.fit.can_predict()
        if not self.is_imputed.any():
            raise DataError(
                "No treated row can be compared with untreated ones. Its unit needs earlier rows,"
                " its period needs units that are not yet treated, and no control may repeat the"
                " treatment."
            )
        periods, places = np.unique(
            np.minimum(panel.since[self.is_imputed], last), return_inverse=True
        )
        self.periods: list[int] = periods.astype(np.int64).tolist()
        self.groups = np.zeros(panel.units.size, np.int64)
        self.groups[self.is_imputed] = places
        self.weights = panel.weights * self.is_imputed
        self.totals = np.bincount(self.groups, self.weights)
        self.averaging = _summing(
            self.groups, self.weights / self.totals[self.groups], periods.size
        )
        residuals = self.fit.residuals(panel.outcome)
        self.means = self.averaging @ residuals
        self.residuals = residuals - self.means[self.groups] * self.is_imputed
        self.n_clusters = int(panel.clusters.max()) + 1

    def by_period(self) -> list[Effect]:
        return [self._effect(shares) for shares in np.eye(len(self.periods))]

    def overall(self) -> Effect:
        """The mean over all the treated rows that can be imputed."""
        return self._effect(self.totals / self.totals.sum())

    def _effect(self, shares: FloatArray) -> Effect:
        panel, fit = self.panel, self.fit
        treated = shares @ self.averaging
        effect = Effect(float(shares @ self.means), math.nan, math.nan, int(np.sum(treated > 0)))
        if np.ptp(panel.clusters[treated > 0]) == 0:
            return effect
        of_unit = fit.unit_sums(treated) * fit.per_weight
        v = treated - fit.weights * (
            of_unit[panel.units] + fit.predicted(fit.inverse @ fit.sums(treated))
        )
        variance = np.square(np.bincount(panel.clusters, v * self.residuals)).sum()
        bias, df = self._reference(v, treated, of_unit)
        if not bias > 1e-9:
            return effect
        return effect._replace(std_error=math.sqrt(variance / bias), df=df)

    @functools.cached_property
    def _shares_by_unit(self) -> FloatArray:
        """Each unit's share of each period's mean."""
        by_unit = _summing(self.panel.units, np.ones(self.groups.size), self.fit.has_rows.size)
        return np.asarray((by_unit @ self.averaging.T).toarray())

    @functools.cached_property
    def _column_means(self) -> FloatArray:
        """For each period, the mean of each column over its treated rows."""
        plain = (self.averaging @ self.fit.columns).toarray()
        return np.asarray(plain - self._shares_by_unit.T @ self.fit.means)

    @functools.cached_property
    def _covariance_of_changes(self) -> FloatArray:
        """That of the periods' mean outcomes, each less its units' untreated means."""
        shares = self._shares_by_unit
        return np.asarray(np.diag(1 / self.totals) + (shares.T * self.fit.per_weight) @ shares)

    def _reference(
        self, v: FloatArray, treated: FloatArray, of_unit: FloatArray
    ) -> tuple[float, float]:
        """For independent errors: the variance's mean over the true one, and its degrees of freedom.

        A cluster's score is its own rows' v'y, less `loadings` times the fitted parameters. Those
        are the coefficients, and the periods' mean changes, which are independent of them.
        """
        panel, fit, count = self.panel, self.fit, self.n_clusters

        def by_cluster(values: FloatArray) -> Any:
            return _summing(panel.clusters, values, count)

        own = np.bincount(panel.clusters, v * v / panel.weights)
        on_changes = np.bincount(
            panel.clusters * self.totals.size + self.groups, treated, count * self.totals.size
        ).reshape(count, -1)
        # Within a unit v sums to zero, so the columns' unit means drop out of this.
        on_coefficients = (by_cluster(v) @ fit.columns).toarray() - on_changes @ self._column_means
        loadings = np.hstack([on_coefficients, on_changes])

        # The covariances of each cluster's own v'y with the parameters.
        units = _of_groups(panel.units, panel.clusters)
        from_means = _summing(units, fit.unit_sums(treated), count) @ fit.means
        with_coefficients = (by_cluster(v - treated) @ fit.columns).toarray() + from_means
        with_changes = (
            on_changes / self.totals + _summing(units, of_unit, count) @ self._shares_by_unit
        )

        # The scores' covariance is diag(own) + loadings paired' + paired loadings'.
        paired = np.hstack(
            [
                (on_coefficients / 2 - with_coefficients) @ fit.inverse,
                on_changes @ self._covariance_of_changes / 2 - with_changes,
            ]
        )
        diagonal = 2 * np.vecdot(loadings, paired)
        trace = float(own.sum() + diagonal.sum())
        if count <= loadings.shape[1]:
            half = loadings @ paired.T
            low_rank = np.square(half + half.T).sum()
        else:
            mixed, squares = loadings.T @ paired, (loadings.T @ loadings) * (paired.T @ paired)
            low_rank = 2 * ((mixed * mixed.T).sum() + squares.sum())
        df = trace**2 / max(float(own @ (own + 2 * diagonal) + low_rank), 1e-300)
        return trace / float(own.sum()), float(np.clip(df, 1, count - 1))

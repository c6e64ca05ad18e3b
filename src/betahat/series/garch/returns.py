"""The returns that a GARCH model is fitted to, and the series that it refuses."""

import math
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import DataError
from betahat.design.design import Design
from betahat.lstsq.size import require_width
from betahat.series.autocorrelation import autocorrelations
from betahat.series.grid import Grid
from betahat.series.input import is_constant, require_usable

FEWEST_RETURNS, SHORTEST_HALT = 50, 10
_MOST_REGRESSORS, _LONGEST_OWN_LAG = 100, 400
_MOST_SHARED = 0.35  # returns over two periods that overlap by one have a correlation of 0.5
_SMALLEST, _LARGEST = 1e-60, 1e60  # the variance of omega is a fourth power


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The mean's first fit. `basis @ regressors` are orthogonal, with mean squares of 1.

    It has fewer rows than they if some are collinear.
    """

    series: Grid
    basis: FloatArray
    slopes: FloatArray
    residuals: FloatArray

    @classmethod
    def of(cls, series: Grid) -> "LeastSquares":
        x, y = series.regressors, series.outcome
        sizes = np.abs(x).max(axis=1)
        sizes[sizes == 0] = 1.0
        _, lengths, axes = np.linalg.svd((x / sizes[:, None]).T, full_matrices=False)
        kept = lengths > 1e-10 * lengths.max(initial=0)
        basis = axes[kept] / sizes * (math.sqrt(y.size) / lengths[kept, None])
        slopes = np.dot(basis, x) @ y @ basis / y.size
        return cls(series, basis, slopes, y - np.dot(slopes, x))


def traded(outcome: FloatArray) -> BoolArray:
    """False in long runs of one value. A halt is no calm, and would draw the variance to zero."""
    is_traded, repeats = np.ones(outcome.size, bool), outcome[1:] == outcome[:-1]
    if np.count_nonzero(repeats) >= SHORTEST_HALT - 1:
        runs = np.flatnonzero(np.diff(repeats, prepend=False, append=False)).reshape(-1, 2)
        for first, last in runs[runs[:, 1] - runs[:, 0] >= SHORTEST_HALT - 1]:
            is_traded[first : last + 1] = False
    return is_traded


def series_of(design: Design, part: slice) -> Grid:
    """The outcome less any offset, and the regressors with any constant."""
    block = design.block(part, np.zeros(design.blueprint.width + 1))
    return Grid(block[-1], block[:-1])


def part_of(series: Grid, kept: BoolArray) -> Grid:
    return Grid(series.outcome[kept], series.regressors[:, kept])


def _require_no_levels(name: str, first: LeastSquares) -> None:
    """Clipped, so that one bad price does not hide the wandering of the rest."""
    residuals = first.residuals / np.abs(first.residuals).mean()
    correlation = autocorrelations(residuals.clip(-4, 4), 1)[0][0]
    is_positive = first.series.outcome.min() > 0
    if correlation > (0.6 if is_positive and residuals.size < 150 else 0.8):
        change = f"diff(log({name}))" if is_positive and name.isidentifier() else f"diff({name})"
        raise DataError(
            f"{name} looks like prices or other levels, not returns: about its mean, each value has"
            f" a correlation of {correlation:.2f} with the one before. Model its changes, as in"
            f" '{change} ~ 1', or add lag({name}) to the right side."
        )


def _require_no_overlap(design: Design, first: LeastSquares) -> None:
    """Neighbours that share their shocks would pass for clustering, unless the mean has lags for it."""
    length = design.timing.outcome.length
    if length > 1 and autocorrelations(first.residuals, 1)[0][0] > _MOST_SHARED:
        name = design.blueprint.response
        raise DataError(
            f"{name} spans {length} periods, so each value shares its shocks with the next. Fit"
            f" returns over one period, which value_at_risk({length}) then sums; or add lag({name})"
            " to the right side."
        )


def first_fit(name: str, series: Grid) -> LeastSquares:
    """Least squares, if the series is one whose variance can be modelled."""
    count, fewest = series.outcome.size, FEWEST_RETURNS + 5 * max(len(series.regressors) - 1, 0)
    if count < fewest:
        raise DataError(
            f"{name} has {count:,} usable values, which are too few to tell how its variance moves."
            f" GARCH needs {fewest:,}, and does well from about 500. Use a longer series."
        )
    require_usable(name, series.outcome, fewest)
    if 2 * np.count_nonzero(series.outcome) < count:
        raise DataError(
            f"{name} is zero in most periods, so it has no volatility to follow. Use returns over"
            " longer periods, such as weeks."
        )
    if not _SMALLEST < (size := float(np.abs(series.outcome).max())) < _LARGEST:
        raise DataError(f"{name} is of size {size:.0e}, too extreme for its variance. Rescale it.")
    first = LeastSquares.of(series)
    if is_constant(first.residuals, 1e3 * size):
        raise DataError(f"The regressors fit {name} exactly, so no variance is left. Remove one.")
    _require_no_levels(name, first)
    return first


@dataclass(frozen=True, eq=False)
class Returns:
    """A design's rows in time order, taken as consecutive. The regressors include any constant."""

    series: Grid
    is_traded: BoolArray
    first: LeastSquares  # of the traded periods

    @classmethod
    def of(cls, design: Design) -> "Returns":
        blueprint = design.blueprint
        if blueprint.width:
            require_width(design, _MOST_REGRESSORS)
        series = series_of(design, slice(None))
        is_traded = traded(series.outcome)
        is_whole = is_traded.all() or not is_traded.any()
        first = first_fit(blueprint.response, series if is_whole else part_of(series, is_traded))
        _require_no_overlap(design, first)
        if len(first.basis) < blueprint.width:
            x = first.series.regressors
            column = next(
                count - 1
                for count in range(1, blueprint.width + 1)
                if len(LeastSquares.of(Grid(first.residuals, x[:count])).basis) < count
            )
            raise DataError(
                f"{blueprint.column_names[column]} is constant, or a combination of the terms"
                " before it, so its slope cannot be estimated. Remove it."
            )
        return cls(series, is_traded, first)

    @property
    def zero_share(self) -> float:
        outcome = self.first.series.outcome
        return 1 - int(np.count_nonzero(outcome)) / outcome.size

    def own_lags(self, design: Design) -> tuple[int, ...]:
        """The lag of each regressor, if all are lags of the outcome, and so can be forecast."""
        regressors = self.series.regressors[design.blueprint.intercept :]
        if not len(regressors):
            return ()
        outcome, periods = self.series.outcome, design.periods()

        def is_lag(values: FloatArray, lag: int) -> bool:
            is_pair = periods[lag:] - periods[:-lag] == lag
            return bool(is_pair[-1] and (values[lag:] == outcome[:-lag])[is_pair].all())

        reach = range(1, min(_LONGEST_OWN_LAG, outcome.size // 2) + 1)
        lags = tuple(
            next((lag for lag in reach if x[-1] == outcome[-1 - lag] and is_lag(x, lag)), 0)
            for x in regressors
        )
        return lags if all(lags) else ()

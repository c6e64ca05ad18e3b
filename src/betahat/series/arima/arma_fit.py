"""Fitting one ARIMA order to a series on a regular grid."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Array, FloatArray
from betahat.core.errors import DataError
from betahat.core.tags import tagged
from betahat.series.arima.kernels.arma import Arma, deviances, maximise
from betahat.series.autocorrelation import autocorrelations, partial_autocorrelations
from betahat.series.grid import Grid
from betahat.series.input import is_constant
from betahat.series.likelihood import aicc


def _times(polynomials: FloatArray, terms: FloatArray, spacing: int) -> FloatArray:
    """Row by row, the product with the polynomial that has 1 at lag 0 and `terms` `spacing` apart."""
    size = polynomials.shape[1]
    product = np.zeros((len(terms), size + terms.shape[1] * spacing))
    product[:, :size] = polynomials
    for lag, term in enumerate(terms.T, 1):
        product[:, lag * spacing : lag * spacing + size] += term[:, None] * polynomials
    return product


@tagged("Order")
@dataclass(frozen=True)
class Order:
    """`constant` is the mean of an undifferenced series, and the drift of one differenced once."""

    p: int
    d: int
    q: int
    seasonal_p: int = 0
    seasonal_d: int = 0
    seasonal_q: int = 0
    period: int = 1
    constant: bool = False

    @property
    def counts(self) -> tuple[int, int, int, int]:
        return self.p, self.q, self.seasonal_p, self.seasonal_q

    @property
    def constant_name(self) -> str:
        return "drift" if self.d + self.seasonal_d else "mean"

    def names(self) -> list[str]:
        kinds = zip(("ar", "ma", "sar", "sma"), self.counts, strict=True)
        names = [f"{kind}{lag + 1}" for kind, count in kinds for lag in range(count)]
        return [*names, self.constant_name] if self.constant else names

    def parts(self, coefficients: FloatArray) -> list[FloatArray]:
        ends = itertools.accumulate(self.counts, initial=0)
        return [coefficients[..., start:end] for start, end in itertools.pairwise(ends)]

    def differencing(self) -> FloatArray:
        product = np.ones((1, 1))
        for lag in [1] * self.d + [self.period] * self.seasonal_d:
            product = _times(product, -np.ones((1, 1)), lag)
        return np.asarray(product[0])

    @property
    def n_first_forecasts(self) -> int:
        """How many forecasts it takes for the later ones to follow by the AR recursion alone."""
        ar = self.p + self.d + (self.seasonal_p + self.seasonal_d) * self.period
        return max(ar, self.q + self.seasonal_q * self.period, 1)

    def polynomials(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        """For each row: the whole AR side, differences included, and the whole MA side, from lag 0."""
        ar, ma, seasonal_ar, seasonal_ma = self.parts(coefficients)
        whole_ar = _times(_times(self.differencing()[None], -ar, 1), -seasonal_ar, self.period)
        return whole_ar, _times(_times(np.ones((1, 1)), ma, 1), seasonal_ma, self.period)

    def regression_columns(self, periods: Array, regressors: FloatArray) -> FloatArray:
        """A row for each slope. `periods` count from 1."""
        if not self.constant:
            return regressors
        constant = periods if self.constant_name == "drift" else np.ones(periods.size)
        return np.vstack([constant, regressors])

    def validate(self) -> None:
        differences_fit = 0 <= self.d <= 2 and 0 <= self.seasonal_d <= 2
        if min(self.counts) < 0 or not differences_fit or not 1 <= self.period <= 1000:
            raise ValueError("its order is impossible")

    def __str__(self) -> str:
        text = f"ARIMA({self.p},{self.d},{self.q})"
        if self.seasonal_p or self.seasonal_d or self.seasonal_q:
            text += f"({self.seasonal_p},{self.seasonal_d},{self.seasonal_q})[{self.period}]"
        if self.d + self.seasonal_d < 2:  # beyond that, no constant is ever fitted
            text += f" {'with' if self.constant else 'without'} {self.constant_name}"
        return text


@dataclass(frozen=True, eq=False)
class Differenced:
    """The series that the kernel filters, in standard units.

    The outcome is `centres[-1]` plus `scales[-1]` times its row; likewise each regressor.
    """

    series: FloatArray
    n_missing: int
    centres: FloatArray
    scales: FloatArray

    @classmethod
    def of(cls, grid: Grid, order: Order, checked: bool = True) -> "Differenced":
        count, missing = grid.outcome.size, np.flatnonzero(np.isnan(grid.outcome))
        columns = order.regression_columns(np.arange(1.0, count + 1), grid.regressors)
        rows = np.vstack([np.arange(count) == missing[:, None], columns, grid.filled()])
        size = float(np.abs(rows[-1]).max())
        for lag in [1] * order.d + [order.period] * order.seasonal_d:
            rows = rows[:, lag:] - rows[:, :-lag]
        measured = rows[missing.size :]
        if checked and rows.shape[1] < missing.size + len(measured) + sum(order.counts) + 2:
            raise DataError(
                f"{order} needs more than the {count - missing.size:,} values that the series has."
                " Lower the order."
            )
        if (
            checked
            and is_constant(measured[-1], size)
            and (order.constant or not measured[-1].any())
        ):
            raise DataError(
                "Once differenced, the series is constant, so there is no noise to model. Check the"
                " column."
            )
        centres = np.zeros(len(measured))
        if order.constant:  # its own column comes first, and is not centred
            centres[1:] = measured[1:].mean(axis=1)
        measured -= centres[:, None]
        peaks = np.abs(measured).max(axis=1)
        measured /= np.where(peaks > 0, peaks, 1)[:, None]
        if (
            checked
            and len(rows) > 1 + order.constant
            and np.linalg.matrix_rank(rows, 1e-9) < len(rows)
        ):
            raise DataError(
                "Once differenced, a regressor is constant, or it repeats others or the outcome, or"
                " a whole season is missing. Remove that regressor, or difference less."
            )
        return cls(rows, missing.size, centres, peaks)

    @property
    def nobs(self) -> int:
        return self.series.shape[1] - self.n_missing

    def workspace(self, order: Order) -> Arma:
        size = max(
            order.p + order.seasonal_p * order.period, order.q + order.seasonal_q * order.period + 1
        )
        width, count = self.series.shape
        room = (
            np.empty((width, count)),
            np.zeros((width, width)),
            np.empty(count),
            *np.zeros((2, size + 1)),
        )
        return Arma(
            *order.counts,
            order.period,
            size,
            count,
            width,
            self.n_missing,
            self.series,
            *room,
            np.empty(width * (size + 1)),
            np.empty(16 * (size + 1)),
        )  # type: ignore[call-arg]

    def evaluate(self, order: Order, points: FloatArray) -> tuple[FloatArray, Arma]:
        """For each row of ARMA coefficients: deviance, standard slopes and RSS; and the workspace."""
        out, model = np.empty((len(points), len(self.series) + 1)), self.workspace(order)
        deviances(model, np.ascontiguousarray(points), out)
        return out, model

    def evaluate_with_factors(
        self, order: Order, points: FloatArray, size: int
    ) -> tuple[FloatArray, FloatArray]:
        """As `evaluate`, with the Cholesky factor of the precision of each row's last `size` slopes."""
        out, model = np.empty((len(points), len(self.series) + 1)), self.workspace(order)
        factors = np.empty((len(points), size, size))
        for row in range(len(points)):
            deviances(model, np.array(points[row : row + 1]), out[row : row + 1])
            factors[row] = model.cross[-1 - size : -1, -1 - size : -1]
        return out, factors

    def to_units(self, order: Order) -> tuple[FloatArray, FloatArray]:
        """The matrix and the shift that take standard slopes to those in the data's units."""
        matrix = np.diag(self.scales[-1] / self.scales[:-1])
        shift = np.zeros(len(matrix))
        if order.constant:
            matrix[0, 1:] = -self.centres[1:-1] * matrix.diagonal()[1:] / self.scales[0]
            shift[0] = self.centres[-1] / self.scales[0]
        return matrix, shift


@dataclass(frozen=True, eq=False)
class ArmaFit:
    order: Order
    data: Differenced
    free: FloatArray  # as the optimiser sees the coefficients
    coefficients: FloatArray
    deviance: float

    @property
    def n_parameters(self) -> int:
        """The variance included."""
        return self.coefficients.size + self.data.scales.size

    @property
    def loglik(self) -> float:
        count = self.data.nobs
        return -count / 2 * (self.deviance + math.log(2 * math.pi / count) + 1) - count * math.log(
            self.data.scales[-1]
        )

    @property
    def aicc(self) -> float:
        return aicc(self.loglik, self.n_parameters, self.data.nobs)

    def smallest_root(self) -> float:
        """The least modulus among the roots; near 1, forecasts are unstable.

        Seasonal MA roots are left out: one at 1 only says that the season is fixed.
        """
        moduli = [
            np.abs(np.roots([1.0, *(sign * part)])) ** (-1 / period)
            for part, sign, period in zip(
                self.order.parts(self.coefficients)[:3],
                (-1, 1, -1),
                (1, 1, self.order.period),
                strict=True,
            )
            if part.size and part[-1]
        ]
        return float(np.concatenate([[np.inf], *moduli]).min())


def _invertible(ma: FloatArray) -> FloatArray:
    """Roots inside the unit circle are mirrored out, which leaves the likelihood as it is."""
    if np.abs(ma).sum() <= 1:
        return ma
    roots = np.roots([1.0, *ma])
    return np.poly(np.where(np.abs(roots) > 1, 1 / np.where(roots, roots, 1).conj(), roots))[
        1:
    ].real.astype(np.float64)


def climb(
    data: Differenced, order: Order, start: FloatArray, tolerance: float = 1e-5
) -> ArmaFit | None:
    """The local maximum from `start`, to within about `tolerance` in the log likelihood."""
    free, count, model = start.copy(), start.size, data.workspace(order)
    coefficients = np.empty(count)
    room = (np.empty((count + 1, model.n_values)), np.zeros(count * (5 + 2 * count)))
    for _ in range(3):
        deviance = maximise(model, free, coefficients, tolerance / data.nobs, *room)
        was_mirrored = False
        moving_averages = order.parts(coefficients)[1::2], order.parts(free)[1::2]
        for part, loose in zip(*moving_averages, strict=True):
            was_mirrored |= bool(
                np.abs((mirrored := _invertible(loose)) - loose).max(initial=0) > 0.02
            )
            part[:] = loose[:] = mirrored
        if math.isfinite(deviance) and not was_mirrored:
            break
    return ArmaFit(order, data, free, coefficients, deviance) if math.isfinite(deviance) else None


def fit_order(data: Differenced, order: Order, starts: list[FloatArray] | None = None) -> ArmaFit:
    """The best maximum from a few starts: mixed models can have several."""
    zeros, guess = np.zeros(sum(order.counts)), np.zeros(sum(order.counts))
    if order.p:
        partial = partial_autocorrelations(
            autocorrelations(data.series[-1], min(order.p, data.nobs - 1))[0]
        )
        guess[: partial.size] = np.arctanh(np.clip(np.nan_to_num(partial), -0.95, 0.95))
    starts = [*(starts or []), guess]
    if order.p and order.q:
        starts.append(zeros)
    # Starts with two nearly cancelling roots.
    is_short = data.series.size < 2_000
    for sign in (1, -1) if order.p and order.q and is_short else ():
        starts.append(zeros.copy())
        starts[-1][[0, order.p]] = sign * 1.2, sign * -0.7
    tolerance = 1e-5 if is_short else 1e-2  # a long series' maxima lie far apart
    fits = [fit for start in starts if (fit := climb(data, order, start, tolerance))]
    if not fits:
        raise DataError(
            f"The likelihood of {order} has no maximum that could be found. Difference the series,"
            " or lower the order."
        )
    best = min(fits, key=lambda fit: fit.deviance)
    return climb(data, order, best.free, 1e-7) or best

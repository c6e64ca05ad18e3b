"""Bootstrap intervals for coefficients, worked in the design's orthonormal coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError, OptionError, counted
from betahat.core.options import one_of, whole_number
from betahat.core.progress import map_showing
from betahat.core.results import Plottable
from betahat.core.threads import spans
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.design.design import Design
from betahat.design.roles import Groups
from betahat.inference.error_choice import clusters_of
from betahat.inference.scores import map_orthonormal
from betahat.lstsq.solve import Solution

_DRAWS_PER_TASK = 2_000_000
_FEW_FOR_SIGNS = 12  # clusters below which plain signs give too few distinct samples
_SIX_POINTS = np.sqrt([0.5, 1.0, 1.5] * 2) * np.repeat([-1, 1], 3)  # Webb's
_MOST_LOST = 0.1
_MANY_LEVELS = 20  # from which a factor is worth keeping apart from the other columns


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Plottable):
    """Intervals for the coefficients; NaN where too many resamples could not estimate one."""

    formula: str
    description: str
    level: float
    _columns: dict[str, Any]
    _frames: FrameKind

    @property
    def table(self) -> Frame:
        """Columns term, estimate, p_value, ci_low and ci_high."""
        return make_frame(self._columns, self._frames)


@dataclass(frozen=True, eq=False)
class _Resampler:
    q: FloatArray
    residuals: FloatArray
    groups: Groups
    directions: FloatArray
    estimates: FloatArray  # along the directions
    level: float
    n_resamples: int
    seed: int
    n_jobs: int | None

    def _draw(
        self, work: Callable[[np.random.Generator, int], FloatArray], cost: int
    ) -> FloatArray:
        """`work(rng, count)` in batches, each with its own stream, so that threads change nothing."""

        def of_batch(span: slice) -> FloatArray:
            return work(np.random.default_rng([self.seed, span.start]), span.stop - span.start)

        batches = spans(self.n_resamples, max(_DRAWS_PER_TASK // cost, 1))
        return np.concatenate(list(map_showing("Resampling", of_batch, batches, self.n_jobs)))

    def _by_group(self, values: FloatArray) -> FloatArray:
        return np.array([np.bincount(self.groups.codes, row, self.groups.count) for row in values])

    def pairs(self, indicators: Any) -> FloatArray:
        """Percentile intervals from rows, or whole clusters, drawn with replacement.

        `indicators` are sparse orthonormal columns that the design spans, with no row in common.
        Their cross products stay diagonal in any resample, so only the other columns are factored.
        """
        count, n_levels = self.groups.count, indicators.shape[1]
        basis = np.linalg.qr(self.q @ indicators, mode="complete")[0][:, n_levels:]
        others = np.vstack([basis.T @ self.q, self.residuals])
        on_levels, on_others = self.directions @ (self.q @ indicators), self.directions @ basis
        squared = indicators.power(2)

        def moves(rng: np.random.Generator, size: int) -> FloatArray:
            drawn = rng.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
            copies = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(size, count)
            copies = copies[:, self.groups.codes].astype(np.float64)
            weighted = others * copies[:, None]
            cross, reach = weighted @ others.T, on_others
            move = lost = np.zeros((size, len(reach)))
            if n_levels:
                held = copies @ squared
                sums = (weighted.reshape(-1, copies.shape[1]) @ indicators).reshape(
                    size, -1, n_levels
                )
                means = sums / np.where(held == 0, np.inf, held)[:, None]
                cross -= sums @ means.mT
                through_levels = on_levels @ means.mT
                move, reach = through_levels[..., -1], reach - through_levels[..., :-1]
                lost = (held == 0) @ np.square(on_levels).T
            shares, axes = np.linalg.eigh(cross[:, :-1, :-1])
            is_lost = shares < 1e-10
            along = (cross[:, -1:, :-1] @ axes)[:, 0] / np.where(is_lost, np.inf, shares)
            reach = reach @ axes
            lost = lost + (np.square(reach) @ is_lost[..., None])[..., 0]
            return np.where(lost > 1e-12, np.nan, move + (reach @ along[..., None])[..., 0])

        cost = max(len(others) - 1, 1) * self.residuals.size
        results = np.full((3, self.estimates.size), np.nan)
        for index, draws in enumerate((self.estimates + self._draw(moves, cost)).T):
            if (draws := draws[~np.isnan(draws)]).size >= (1 - _MOST_LOST) * self.n_resamples:
                beyond = min(np.count_nonzero(draws <= 0), np.count_nonzero(draws >= 0))
                ends = np.quantile(
                    draws, [0.5 - self.level / 2, 0.5 + self.level / 2], method="weibull"
                )
                results[:, index] = min(2 * (beyond + 1) / (draws.size + 1), 1.0), *ends
        return results

    def wild(self) -> FloatArray:
        scores = self._by_group(self.q * self.residuals)
        return np.array(
            [
                self._wild_one(scores, *pair)
                for pair in zip(self.directions, self.estimates, strict=True)
            ]
        ).T

    def _wild_one(self, scores: FloatArray, direction: FloatArray, estimate: float) -> FloatArray:
        """The values that the restricted wild bootstrap-t does not reject.

        Under the hypothesis that the estimate is off by a gap, each resample's estimate and scores
        are linear in that gap (Roodman, MacKinnon, Nielsen and Webb, 2019), so one draw serves all.
        """
        pulls = self._by_group(self.q * (direction @ self.q))
        std_error = float(np.linalg.norm(direction @ scores))
        if std_error <= 1e-7 * np.linalg.norm(self.residuals) / self.residuals.size**0.5:
            return np.full(3, np.nan)
        parts = np.array([scores / std_error, pulls])  # so the gap counts standard errors
        count = self.groups.count
        points = _SIX_POINTS if count < _FEW_FOR_SIGNS else np.array([-1.0, 1.0])

        def pieces(rng: np.random.Generator, size: int) -> FloatArray:
            signs = points[rng.integers(points.size, size=(size, count), dtype=np.uint8)]
            moves = signs @ parts.mT
            left = signs * (direction @ parts)[:, None] - moves @ pulls
            return np.column_stack(
                [*(moves @ direction), *np.vecdot(left[[0, 0, 1]], left[[0, 1, 1]])]
            )

        move, move_per_gap, square, cross, square_per_gap = self._draw(pieces, 4 * count).T

        def p_value(gap: float) -> float:
            variance = square + gap * (2 * cross + gap * square_per_gap)
            as_extreme = np.square(move + gap * move_per_gap) >= (1 - 1e-9) * gap**2 * variance
            return float((np.count_nonzero(as_extreme) + 1) / (self.n_resamples + 1))

        def end(inside: float, outside: float) -> float:
            while p_value(outside) > 1 - self.level + 1e-12:
                if abs(outside) > 1e6:
                    return np.inf * outside
                inside, outside = outside, 2 * outside
            for _ in range(30):
                middle = (inside + outside) / 2
                inside, outside = (
                    (middle, outside)
                    if p_value(middle) > 1 - self.level + 1e-12
                    else (inside, middle)
                )
            return outside

        return np.array(
            [
                p_value(estimate / std_error),
                *(estimate - std_error * end(0.0, side) for side in (1.0, -1.0)),
            ]
        )


def _units(design: Design) -> Groups | None:
    """The clusters to resample; None for rows."""
    clusters = clusters_of(design.selection)
    if len(clusters) > 1:
        raise OptionError(
            "The bootstrap resamples one kind of cluster. Choose it with with_errors(cluster=...)."
        )
    if not clusters and design.selection.periods is not None:
        raise DataError(
            "Resampling single rows would ignore their order in time. Use the model's own errors,"
            " or name blocks of periods with with_errors(cluster=...)."
        )
    groups = clusters[0] if clusters else None
    if fixed := design.held_fixed(groups):
        raise OptionError(
            f"The bootstrap cannot refit {fixed}. Use the model's own errors"
            + (", or put those effects in the formula." if design.absorbed_df() else ".")
        )
    return groups


def _indicators(design: Design, q: FloatArray) -> Any:
    """The weighted indicators, of unit length, of the largest factor whose levels `q` spans."""
    from scipy.sparse import csr_array

    rows, variables = design.selection.rows(slice(None)), design.blueprint.variables
    roots = design.weigh(np.ones(design.n_rows), slice(None))
    factors = [index for index, variable in enumerate(variables) if variable.kind == "factor"]
    for index in sorted(factors, key=lambda index: -len(variables[index].levels)):
        levels, codes = np.unique(design.encoded.values[index][rows], return_inverse=True)
        if _MANY_LEVELS <= levels.size <= len(q):
            values = roots / np.sqrt(np.bincount(codes, np.square(roots)))[codes]
            indicators = csr_array((values, codes, np.arange(codes.size + 1)))
            if np.allclose(np.square(q @ indicators).sum(axis=0), 1, rtol=0, atol=1e-12):
                return indicators
    return csr_array((design.n_rows, 0))


def bootstrap(
    design: Design,
    solution: Solution,
    method: str | None,
    n_resamples: int,
    level: float,
    random_state: int,
) -> Bootstrap:
    groups = _units(design)
    method = one_of("method", method or ("pairs" if groups is None else "wild"), ("pairs", "wild"))
    n_resamples = whole_number(
        "n_resamples", n_resamples, int(np.ceil(2 / (1 - level) - 1e-9)) - 1, 1_000_000
    )
    rotated = np.hstack(list(map_orthonormal(design, solution, lambda q, e, _: np.vstack([q, e]))))
    lengths = np.linalg.norm(solution.unshifted_r_inverse, axis=1)
    resampler = _Resampler(
        rotated[:-1],
        rotated[-1],
        groups or Groups("", np.arange(design.n_rows), design.n_rows),
        solution.directions,
        solution.estimate / lengths,
        level,
        n_resamples,
        whole_number("random_state", random_state, 0),
        design.n_jobs,
    )
    p_value, low, high = (
        resampler.pairs(_indicators(design, resampler.q)) if method == "pairs" else resampler.wild()
    )
    values = {
        "estimate": solution.estimate.copy(),
        "p_value": p_value,
        "ci_low": low * lengths,
        "ci_high": high * lengths,
    }
    units = "rows" if groups is None else f"{counted(groups.count, 'cluster')} of {groups.name}"
    return Bootstrap(
        design.blueprint.formula,
        f"{method.capitalize()} bootstrap, {n_resamples:,} resamples of {units}",
        level,
        {"term": design.blueprint.column_names}
        | {key: solution.per_column(v) for key, v in values.items()},
        design.table.frames,
    )

"""The covariance of the estimates, by the type of errors that was chosen."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import advice
from betahat.core.errors import TooFewRowsError, name_rows
from betahat.data.sources.base import add
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.inference.clusters.covariances import (
    clustered_covariance,
    corrected_jackknife,
    df_resid,
)
from betahat.inference.clusters.jackknife import Way, jackknives
from betahat.inference.corrected import AnyCovariance, CorrectedCovariance
from betahat.inference.covariance import TextbookCovariance
from betahat.inference.error_choice import HETEROSCEDASTIC, SERIAL, ErrorChoice
from betahat.inference.over_time.cosines import cosine_estimator
from betahat.inference.over_time.long_run import (
    cosine_count,
    cosine_meat,
    newey_west_meat,
    series_meat,
)
from betahat.inference.scores import (
    FULL_LEVERAGE,
    group_scores,
    leverage_of,
    map_orthonormal,
    periods_of,
)
from betahat.lstsq.solve import Solution


def estimate_covariance(design: Rows, solution: Solution, choice: ErrorChoice) -> AnyCovariance:
    df = df_resid(design, solution)
    mse = solution.rss / df
    if choice.kind == "classical":
        return TextbookCovariance.with_df("classical", "classical", np.eye(solution.rank) * mse, df)
    if choice.kind in HETEROSCEDASTIC:
        covariance = _heteroscedastic(design, solution, choice)
    elif choice.kind in SERIAL:
        covariance = _serial(design.repeated(), solution, choice)
    else:
        covariance = clustered_covariance(design, solution, choice)
    # Where the scores cancel by construction, the variance is rounding and not evidence.
    is_void = ~(covariance.variance(solution.directions) >= 1e-13 * mse)
    if is_void.any() and not covariance.without_variance.size:
        note = (
            "These errors are undefined for an estimate that is fixed by the clusters' or periods'"
            " own means."
        )
        covariance = replace(
            covariance,
            without_variance=np.linalg.qr(solution.directions[is_void].T)[0].T,
            notes=(*covariance.notes, note),
        )
    if not covariance.without_variance.size:
        return covariance
    return replace(
        covariance,
        meat=covariance.meat + covariance.without_variance.T @ covariance.without_variance * mse,
    )


def _row_sums(solution: Solution, kind: str, design: Design) -> tuple[Any, ...]:
    """The meat, and the directions and numbers of the rows with leverage 1."""
    power = {"HC2": 0.5, "HC3": 1.0}.get(kind, 0.0)

    def on_block(q: FloatArray, residuals: FloatArray, span: slice) -> tuple[Any, ...]:
        absorbed = design.absorbed_leverage(span) if power else 0.0
        if (frequencies := design.selection.frequencies) is not None:
            q /= np.sqrt(frequencies[span])  # that of one observation; the residual keeps the count
            absorbed = absorbed / frequencies[span]
        one_minus_h = 1 - leverage_of(q, absorbed)
        # A level's only row informs no slope.
        one_minus_h[np.greater(absorbed, FULL_LEVERAGE)] = np.inf
        full_leverage = np.flatnonzero(one_minus_h == 0)
        without_variance = q[:, full_leverage].T
        one_minus_h[full_leverage] = np.inf
        q *= residuals / one_minus_h**power if power else residuals
        rows = (
            design.row_numbers(design.selection.positions[full_leverage + span.start])
            if full_leverage.size
            else full_leverage
        )
        return q @ q.T, list(without_variance), rows.tolist()

    return functools.reduce(add, map_orthonormal(design, solution, on_block))


def _heteroscedastic(design: Rows, solution: Solution, choice: ErrorChoice) -> AnyCovariance:
    covariance: AnyCovariance
    if choice.adjust:
        (by_row,) = jackknives(design, solution, [Way(design.n_obs)])
        covariance = replace(
            corrected_jackknife(design, solution, by_row),
            kind="HC3",
            label="heteroscedasticity-robust (corrected HC3)",
        )
        if not covariance.without_variance.size:
            return covariance
        full_leverage = design.summed(functools.partial(_row_sums, solution, "HC0"))[2]
    else:
        meat, without_variance, full_leverage = design.summed(
            functools.partial(_row_sums, solution, choice.kind)
        )
        df = df_resid(design, solution)
        if choice.kind == "HC1":
            meat *= design.n_obs / df
        label = f"heteroscedasticity-robust ({choice.kind})"
        covariance = TextbookCovariance.with_df(choice.kind, label, meat, df)
        if choice.kind in ("HC2", "HC3") and not design.has_exact_leverage:
            note = "With so many absorbed levels, leverage is estimated from random projections."
            covariance = replace(covariance, notes=(note,))
        if full_leverage:
            covariance = replace(covariance, without_variance=np.array(without_variance))
    if not covariance.without_variance.size:
        return covariance
    rows = name_rows(full_leverage, design.row_names) if full_leverage else "some rows"
    note = (
        f"The fit passes exactly through {rows}, with leverage 1. A robust standard error is"
        " undefined for any estimate that depends on such a row."
    )
    return replace(covariance, notes=(*covariance.notes, note))


def _serial(design: Rows, solution: Solution, choice: ErrorChoice) -> AnyCovariance:
    """In a panel the scores are first summed by period, as Driscoll and Kraay do."""
    selection, df = design.selection, df_resid(design, solution)
    is_panel = selection.units is not None
    periods = selection.periods.count if is_panel and selection.periods else design.n_rows
    if periods < 4:
        cure = advice("Use {errors:'HC3'}.", "Use a longer series.")
        raise TooFewRowsError(
            f"Autocorrelation-robust errors need 4 periods or more, not {periods}. {cure}"
        )
    design.require_time_order()
    scores = group_scores(design, solution, [periods_of])[0].T if is_panel else None
    by = ", by period" if is_panel else ""
    if choice.kind == "HAC":
        lags = choice.lags
        meat = (
            series_meat(design, solution, lags) if scores is None else newey_west_meat(scores, lags)
        )
        if choice.adjust:
            meat *= design.n_rows / df
        label = f"Newey-West ({lags} lags{by})"
        return TextbookCovariance.with_df("HAC", label, meat, periods - 1 if is_panel else df)
    if is_panel or not choice.adjust:
        meat = series_meat(design, solution, None) if scores is None else cosine_meat(scores)[0]
        count = cosine_count(periods)
        label = f"autocorrelation-robust ({count} cosines{by})"
        return TextbookCovariance.with_df("cosine", label, meat, count)
    estimator = cosine_estimator(design, solution)
    overlap = f"; outcomes overlap by {design.timing.overlap}" if design.timing.overlap else ""
    return CorrectedCovariance(
        kind="cosine",
        label=f"autocorrelation-robust ({estimator.most_df:g} cosines, corrected{overlap})",
        meat=estimator.meat,
        without_variance=np.empty((0, solution.rank)),
        first=estimator,
        mse=solution.rss / df,
    )

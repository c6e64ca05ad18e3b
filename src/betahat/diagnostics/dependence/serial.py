"""Whether neighbouring residuals move together. In a panel, lags stay within each unit."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import special

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, counted
from betahat.core.results import HypothesisTest, chi2_test, f_test, no_test
from betahat.data.sources.base import add
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.diagnostics import candidates
from betahat.diagnostics.auxiliary import ExtraColumns, beyond_model, explained
from betahat.diagnostics.base import Check, Examined, tests_among
from betahat.diagnostics.dependence.durbin_watson import share_below
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, sentence
from betahat.diagnostics.refits import EstimatorRefit, Refit, refit_of
from betahat.diagnostics.trials import FixPlan, Gauge, Trial
from betahat.inference.error_choice import CLUSTERED, SERIAL, ErrorChoice, clusters_of
from betahat.inference.scores import map_orthonormal, residuals_of
from betahat.linear.ols import ols
from betahat.linear.ols_model import OLSModel
from betahat.lstsq.solve import Solution
from betahat.series.autocorrelation import autocorrelations, ljung_box

MAX_EXACT_DURBIN_WATSON = 1_000
_SMALLEST_EXACT_P = 1e-10
_CLEAR_Z = 3.0
_NOISE_DRAWS = 16
_PERSISTENT = 0.8  # a correlation for which no standard errors make up


@dataclass(frozen=True, repr=False)
class DurbinWatson(HypothesisTest):
    """`p_value` tests for positive autocorrelation, as in R."""

    p_two_sided: float = math.nan


@dataclass(frozen=True, eq=False)
class SerialCorrelation:
    durbin_watson: DurbinWatson
    breusch_godfrey: HypothesisTest
    breusch_godfrey_f: HypothesisTest
    ljung_box: HypothesisTest
    autocorrelations: FloatArray  # from lag 1
    unexpected: FloatArray  # those, less what absorbed effects cause; 0 where that may be chance


def _weighted_residuals(part: Design, solution: Solution) -> FloatArray:
    return part.weigh(residuals_of(part, solution), slice(None))


def _adjacent(part: Design) -> BoolArray:
    units = part.selection.units
    return np.ones(part.n_rows - 1, bool) if units is None else units.codes[1:] == units.codes[:-1]


def _lags_of(solution: Solution, lags: int, part: Design) -> ExtraColumns:
    padded = np.concatenate([np.zeros(lags), _weighted_residuals(part, solution)])
    units = part.selection.units
    owners = None if units is None else np.concatenate([np.full(lags, -1), units.codes])

    def lagged(_: FloatArray, span: slice) -> FloatArray:
        """Lags 1 and up, with zeros before the first row."""
        windows = np.lib.stride_tricks.sliding_window_view
        reach, count = slice(span.start, span.stop + lags - 1), span.stop - span.start
        columns = windows(padded[reach], count)[::-1]
        return (
            columns
            if owners is None
            else columns * (windows(owners[reach], count)[::-1] == owners[lags:][span])
        )

    return lagged


def _noise_net_of_effects(design: Design) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Seeded independent errors, before and after the absorbed effects are taken out."""
    rng = np.random.default_rng(0)
    for _ in range(_NOISE_DRAWS):
        noise = rng.normal(size=design.n_rows)
        yield noise, _net_of_effects(design, noise)


def _net_of_effects(design: Design, values: FloatArray) -> FloatArray:
    return np.asarray(design.net_of_absorbed(lambda span: values[None, span])(slice(None))[0])


def _made_by_effects(design: Design, lags: int) -> FloatArray:
    """The autocorrelations of independent errors: about -1/T, once a unit's mean is taken out."""
    units = None if design.selection.units is None else design.selection.units.codes
    found = [autocorrelations(net, lags, units)[0] for _, net in _noise_net_of_effects(design)]
    return np.asarray(np.mean(found, axis=0))


def check_serial(model: OLSModel, design: Rows, lags: int) -> SerialCorrelation:
    """Data that comes in parts is treated as a panel of them, so no pair of rows spans two."""
    n_rows, rss, solution = design.n_rows, model.stats.rss, model._solution
    cross, raw, _ = beyond_model(
        design, solution, functools.partial(_lags_of, solution, lags), lags
    )
    gain, rank = explained(cross, raw.diagonal()[:-1])
    df = model.stats.df_resid - rank
    if rank and df > 0:
        godfrey = chi2_test("Breusch-Godfrey", n_rows * gain / rss, rank)
        godfrey_f = f_test(
            "Breusch-Godfrey F", gain / rank / (max(rss - gain, 1e-30 * rss) / df), (rank, df)
        )
    else:
        godfrey, godfrey_f = (
            no_test(name, "too few rows for these lags")
            for name in ("Breusch-Godfrey", "Breusch-Godfrey F")
        )
    if (whole := design.only_part) is not None:
        units = whole.selection.units
        correlations, pairs = autocorrelations(
            _weighted_residuals(whole, solution), lags, None if units is None else units.codes
        )
    else:
        correlations, pairs = raw[-1, :-1] / rss, n_rows * raw.diagonal()[:-1] / rss
    unexpected = correlations
    if model.absorbed:
        unexpected = correlations - _made_by_effects(design.sampled, lags)
        unexpected[np.abs(unexpected) * np.sqrt(pairs) < _CLEAR_Z] = 0.0
    tests = [
        _durbin_watson(model, design),
        godfrey,
        godfrey_f,
        ljung_box(correlations, pairs, n_rows),
    ]
    if whole is None:
        tests = [
            replace(test, note="approximate: without the pairs of rows that span two parts")
            for test in tests
        ]
    return SerialCorrelation(
        cast(DurbinWatson, tests[0]), tests[1], tests[2], tests[3], correlations, unexpected
    )


def _durbin_watson(model: OLSModel, design: Rows) -> DurbinWatson:
    """The statistic is e'Ae / e'e, with A = D'D and D taking differences."""
    n_rows, df = design.n_rows, model.stats.df_resid
    steps, links, *sums = design.summed(functools.partial(_difference_sums, model._solution))
    if df < 2 or not links:
        return DurbinWatson("Durbin-Watson", math.nan, math.nan, note="too few neighbouring rows")
    statistic = float(steps / model.stats.rss)
    if model.absorbed:
        return _durbin_watson_with_effects(model, design.sampled, statistic)
    mean, variance = _null_moments(df, links, *sums)
    if (whole := design.only_part) is not None and n_rows <= MAX_EXACT_DURBIN_WATSON:
        q = np.hstack(list(map_orthonormal(whole, model._solution, lambda q, *_: q)))
        return _exact_durbin_watson(statistic, q, _adjacent(whole), mean, variance)
    return _normal_durbin_watson(
        statistic, mean, variance, f"as there are over {MAX_EXACT_DURBIN_WATSON:,} rows"
    )


def _exact_durbin_watson(
    statistic: float, q: FloatArray, adjacent: BoolArray, mean: float, variance: float
) -> DurbinWatson:
    below = share_below(q, adjacent, statistic, mean, variance)
    p_value = min(max(below, _SMALLEST_EXACT_P), 1 - _SMALLEST_EXACT_P)
    bound = "<" if below < _SMALLEST_EXACT_P else ""
    return DurbinWatson(
        "Durbin-Watson", statistic, p_value, (), bound, "", 2 * min(p_value, 1 - p_value)
    )


def _normal_durbin_watson(statistic: float, mean: float, variance: float, why: str) -> DurbinWatson:
    p_value = float(special.ndtr((statistic - mean) / math.sqrt(variance)))
    note = f"approximate: normal, {why}"
    return DurbinWatson(
        "Durbin-Watson", statistic, p_value, (), "", note, 2 * min(p_value, 1 - p_value)
    )


def _durbin_watson_with_effects(model: OLSModel, design: Design, statistic: float) -> DurbinWatson:
    """The effects' part of the null moments comes from their dummies, or else from random errors."""
    adjacent, df = _adjacent(design), model.stats.df_resid
    q = np.hstack(list(map_orthonormal(design, model._solution, lambda q, *_: q)))

    def times_a(values: FloatArray) -> FloatArray:
        return -np.diff(np.diff(values) * adjacent, prepend=0.0, append=0.0)

    links, triples = float(adjacent.sum()), float(np.sum(adjacent[1:] & adjacent[:-1]))
    if (dummies := design.crossing_dummies(None)) is not None:
        a_q = times_a(q := np.vstack([q, dummies]))
        mean, variance = _null_moments(df, links, triples, q @ a_q.T, float(np.vdot(a_q, a_q)))
        if design.n_rows <= MAX_EXACT_DURBIN_WATSON:
            return _exact_durbin_watson(statistic, q, adjacent, mean, variance)
        return _normal_durbin_watson(
            statistic, mean, variance, f"as there are over {MAX_EXACT_DURBIN_WATSON:,} rows"
        )
    taken, squares = [], []
    for noise, net in _noise_net_of_effects(design):
        residuals = net - (q @ net) @ q
        taken.append((noise - residuals) @ times_a(noise - residuals))
        squares.append(
            np.square(_net_of_effects(design, times_a(residuals))).sum() / (residuals @ residuals)
        )
    mean = float(2 * links - np.mean(taken)) / df
    # The error of that mean adds to the variance.
    variance = 2 * max(np.mean(squares) - mean**2, 0.0) / df + np.var(taken) / (
        _NOISE_DRAWS * df**2
    )
    return _normal_durbin_watson(statistic, mean, float(variance), "with simulated moments")


def _difference_sums(solution: Solution, design: Design) -> tuple[Any, ...]:
    """e'Ae; the counts of linked pairs and triples of rows; Q'AQ; and the sum of the squares of AQ."""
    n_rows, adjacent = design.n_rows, _adjacent(design)
    linked = np.concatenate([[False], adjacent, [False]]).astype(np.float64)

    def on_block(q: FloatArray, _: FloatArray, span: slice) -> tuple[FloatArray, float]:
        neighbours = np.clip([span.start - 1, span.stop], 0, n_rows - 1)
        edges = solution.orthonormal_map[:-1] @ design.block(neighbours, solution.shift)
        steps = (
            np.diff(q, prepend=edges[:, :1], append=edges[:, 1:])
            * linked[span.start : span.stop + 1]
        )
        a_q = np.diff(steps)
        return steps[:, 1:] @ steps[:, 1:].T, float(np.vdot(a_q, a_q))

    inside, squares = functools.reduce(add, map_orthonormal(design, solution, on_block))
    steps = np.square(np.diff(_weighted_residuals(design, solution))) @ adjacent
    return steps, linked.sum(), linked[1:] @ linked[:-1], inside, squares


def _null_moments(
    df: int, links: float, triples: float, inside: FloatArray, squares: float
) -> tuple[float, float]:
    """The statistic's exact mean and variance under independent normal errors."""
    trace = 2 * links - np.trace(inside)
    trace_of_square = 4 * links + 2 * triples - 2 * squares + np.square(inside).sum()
    mean = float(trace / df)
    return mean, float(2 * (trace_of_square - trace * mean) / (df * (df + 2)))


def _largest_autocorrelation(trial: Trial) -> float:
    units = trial.design.selection.units
    lags = min(max(trial.design.n_rows // 5, 1), 10)
    found, _ = autocorrelations(
        trial.influence.weighted_residuals, lags, None if units is None else units.codes
    )
    return float(found[np.abs(np.nan_to_num(found)).argmax()])


def dynamic_fixes(finding: Finding, base: Trial) -> FixPlan:
    gauge = Gauge("autocorrelation", _largest_autocorrelation, beyond_errors=_PERSISTENT)
    errors = candidates.other_errors(base, finding.better_errors)
    return FixPlan(gauge, itertools.chain(errors, candidates.dynamics(base)))


def _is_steady(changes: FloatArray) -> bool:
    return bool(changes.std() < 0.05 * abs(changes.mean()))


def in_changes(fit: Examined) -> tuple[Refit, ...]:
    """The changes of the outcome on those of every design column, which keeps their coefficients."""
    if fit.whole is None:
        return ()
    design, width = fit.whole.design, fit.model._blueprint.width
    changes = np.diff(design.block(slice(None), np.zeros(width + 1), weighted=False))
    is_pair = _adjacent(design)
    varying = np.flatnonzero(changes[:-1, is_pair].any(axis=1))
    if not varying.size:
        return ()
    data = {f"x{column}": changes[column, is_pair] for column in varying}
    # A trend's changes are the constant, up to the months' uneven lengths, and its slope the drift.
    drifts = [column for column in varying if _is_steady(changes[column, is_pair])]
    for column in drifts:
        data[f"x{column}"] = np.full(is_pair.sum(), changes[column, is_pair].mean())
    formula = f"y ~ {'0' if drifts else '1'} + {' + '.join(data)}"
    data["y"], units = changes[-1, is_pair], design.selection.units
    try:
        if units is None:
            model = ols(formula, data, time=np.arange(is_pair.size), n_jobs=design.n_jobs)
        else:
            model = ols(formula, data, cluster=units.codes[1:][is_pair], n_jobs=design.n_jobs)
    except DataError:
        return ()
    coefficients, covariance = np.full(width, np.nan), np.full((width, width), np.nan)
    coefficients[varying] = model._coefficient_columns()["estimate"][-varying.size :]
    covariance[np.ix_(varying, varying)] = model.vcov[-varying.size :, -varying.size :]
    df = float(np.median(np.nan_to_num(model.degrees_of_freedom, nan=1.0)))
    condition = "in changes from period to period"
    return (
        EstimatorRefit(condition, fit.model, coefficients, covariance, df, spares_untestable=True),
    )


def _errors_ignore_time(fit: Examined) -> bool:
    """Clusters allow for autocorrelation only if they keep most neighbours together."""
    clusters = clusters_of(fit.design.selection) if fit.model.errors in CLUSTERED else ()
    return fit.model.errors not in SERIAL and not any(
        np.mean(np.diff(groups.codes) == 0) >= 0.5 for groups in clusters
    )


class Autocorrelation(Check[SerialCorrelation]):
    name = "autocorrelation"
    stage = Stage.DEPENDENCE

    def measure(self, fit: Examined) -> SerialCorrelation:
        return check_serial(fit.least_squares, fit.rows, fit.lags)

    def tests(self, measured: SerialCorrelation) -> dict[str, HypothesisTest]:
        return tests_among(measured)

    def grade(self, fit: Examined, measured: SerialCorrelation) -> Finding:
        if not fit.model._sample.roles.time:
            return Finding(
                self,
                "untested",
                "The rows have no time order, so there is no verdict. If they do have one, name it"
                f" with {option('time')}.",
            )
        if math.isnan(measured.breusch_godfrey.p_value):
            return Finding(self, "untested", "Too few residuals have neighbours to test.")
        lag = int(np.abs(measured.unexpected).argmax())
        correlation = float(measured.unexpected[lag])
        if not (measured.breusch_godfrey.p_value < EVIDENCE and abs(correlation) >= 0.1):
            return Finding(self, "ok", "Neighbouring residuals are close to unrelated.")
        is_exposed = _errors_ignore_time(fit)
        # Clusters that hold a unit's whole history allow for any persistence within it.
        is_persistent = correlation > _PERSISTENT and (is_exposed or fit.model.errors in SERIAL)
        if is_persistent:
            consequence = (
                "With errors this persistent, even robust standard errors are too small, and the"
                " relation may be spurious."
            )
        elif is_exposed:
            consequence = (
                "This model's standard errors assume independence, so they are unreliable."
            )
        else:
            consequence = (
                "This model's standard errors allow for that, but it misses some of the dynamics."
            )
        advice = "add more lags" if candidates.has_own_past(fit.design) else "add lagged terms"
        if not candidates.is_in_changes(fit.design):
            advice = f"fit changes instead of levels, or {advice}"
        cure = sentence(advice)
        refits = in_changes(fit) if is_persistent else ()
        if is_exposed:
            choice = ErrorChoice("cosine", adjust=fit.design.selection.units is None)
            refits += refit_of(
                "with errors that allow for time",
                fit.whole,
                lambda base: base.with_errors(choice),
                formula=fit.model.formula,
                options={"errors": choice.kind, "adjust": choice.adjust},
            )
            advice = f"use {option('errors', 'cosine')}"
            cure = f"{sentence(advice)} {cure}"
        is_serious = is_persistent or (is_exposed and abs(correlation) >= 0.2)
        return Finding(
            self,
            "serious" if is_serious else "minor",
            f"Residuals {counted(lag + 1, 'period')} apart have a correlation of {correlation:.2f}.",
            consequence,
            cure,
            better_errors="cosine" if is_exposed else "",
            fault="neighbouring errors move together",
            advice=advice,
            refits=refits,
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan:
        return dynamic_fixes(finding, base)

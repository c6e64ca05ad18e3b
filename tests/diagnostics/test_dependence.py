"""Are the rows independent? `benchmarks/findings.py` runs the simulated designs more often."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from analysis import simulated
from support import autoregress, close

import betahat as bh


def analysed(make, n=240, seed=0):
    data, options = make(n, np.random.default_rng(seed))
    return bh.analyze("y ~ x", data, compare=False, **options), data


def holding(makers, runs):
    analyses = (analysed(make, seed=seed)[0] for make in makers for seed in range(runs))
    return np.mean([own.conclusions["x"].verdict == "holds" for own in analyses])


@pytest.mark.simulation
def test_false_effects_seldom_hold():
    assert holding(simulated.NO_EFFECT, 6) <= 0.08


@pytest.mark.simulation
def test_real_effects_hold():
    assert holding(simulated.REAL_EFFECTS, 6) >= 0.9


@pytest.mark.parametrize(
    ("make", "check"),
    [
        (simulated.repeats_without_cluster, "undeclared clusters"),
        (simulated.trends_without_time, "undeclared time order"),
        (simulated.two_trends, "shared trend"),
        (simulated.a_shared_season, "shared season"),
    ],
)
def test_the_call_of_a_retest_gives_its_numbers(make, check):
    analysis, data = analysed(make)
    assert analysis.checks.findings[0].check == check
    retest = analysis.conclusions["x"].retests[0]
    again = eval(retest.call[:-1] + ", compare=False)", {"bh": bh, "data": data}).conclusions["x"]
    close([retest.estimate, retest.p_value], [again.estimate, again.p_value], 1e-6)


def test_a_spurious_fit_holds_nothing_and_is_offered_no_curve():
    analysis = bh.analyze("y10 ~ y1", bh.example("treasury"), time="date", compare=False)
    assert analysis.checks.findings[0].is_spurious
    assert analysis.conclusions["y1"].undermined_by.finding.is_spurious
    assert "poly(" not in str(analysis) + str(analysis.checks) + str(analysis.fixes)


def test_a_trend_in_a_wandering_series_is_retested_as_its_drift():
    y = np.cumsum(0.5 + np.random.default_rng(3).normal(size=200))
    own = bh.analyze("y ~ t", {"t": np.arange(200), "y": y}, time="t", compare=False).conclusions[
        "t"
    ]
    assert own.verdict == "holds"
    close(own.retests[0].estimate, np.diff(y).mean())


def test_a_slope_that_reverses_within_units_does_not_hold():
    rng = np.random.default_rng(0)
    state, level = np.repeat(np.arange(40), 8), rng.normal(size=40).repeat(8)
    x = 2 * level + rng.normal(size=320)
    data = pd.DataFrame({"state": [f"s{i}" for i in state], "x": x})
    data["y"] = 4 * level - 0.5 * x + rng.normal(size=320)
    analysis = bh.analyze("y ~ x", data, compare=False)
    within = smf.ols("y ~ x + state", data).fit().params["x"]
    close(analysis.conclusions["x"].undermined_by.estimate, within)
    assert "absorb='state'" in analysis.checks.findings[0].cure


def test_ivx_follows_its_definition():
    analysis, data = analysed(simulated.a_dividend_yield, seed=5)
    x, y, instrument = data["x"], data["y"], [0.0]
    for change in np.diff(x):
        instrument.append((1 - x.size**-0.95) * instrument[-1] + change)
    (finding,) = (own for own in analysis.checks.findings if own.check == "persistent predictor")
    expected = np.dot(instrument, y - y.mean()) / np.dot(instrument, x - x.mean())
    close(finding.refits[0].coefficients[1], expected)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ lag(y)", {"absorb": "firm"}),
        ("y ~ lag(y) + factor(firm)", {}),
        ("y ~ before", {"absorb": "firm"}),
    ],
)
def test_nickells_bias_is_found_and_corrected(formula, options):
    rng, units = np.random.default_rng(0), 600 if options else 150
    paths = [
        effect + autoregress(rng.normal(size=40), 0.5)[-9:] for effect in rng.normal(size=units)
    ]
    firm, year = np.divmod(np.arange(9 * units), 9)
    data = pd.DataFrame({"firm": firm, "year": year, "y": np.concatenate(paths)})
    data["before"] = data.groupby("firm").y.shift()
    analysis = bh.analyze(formula, data, time="year", unit="firm", compare=False, **options)
    own = analysis.conclusions.terms[0]
    assert own.estimate < 0.35
    assert own.undermined_by.finding.check == "Nickell's bias"
    close(own.undermined_by.estimate, 0.5, atol=0.1)

    def within(y):
        now, before = (part - part.mean(axis=1, keepdims=True) for part in (y[:, 1:], y[:, :-1]))
        return np.sum(now * before) / np.sum(before**2)

    y = np.array(paths)
    close(own.undermined_by.estimate, 2 * within(y) - (within(y[:, :5]) + within(y[:, 4:])) / 2)


def test_clusters_are_found_for_a_logistic_model_too():
    data, _ = simulated.repeats_without_cluster(900, np.random.default_rng(0))
    analysis = bh.analyze("y > 0 ~ x", data)
    assert analysis.checks.findings[0].subject == "g"
    clustered = bh.analyze("y > 0 ~ x", data, cluster="g").robustness["x"]
    close(analysis.robustness["x"].retests[0].p_value, clustered.p_value, 1e-6)


def test_walks_without_any_time_column_are_seen_in_the_rows_order():
    data, _ = simulated.two_walks(200, np.random.default_rng(1))
    analysis = bh.analyze("y ~ x", {"x": data["x"], "y": data["y"]}, compare=False)
    assert analysis.checks.findings[0].check == "row order"
    assert analysis.conclusions["x"].verdict != "holds"
    x = np.sort(data["x"])
    curve = bh.analyze("y ~ x", {"x": x, "y": x**2 + np.sin(np.arange(200))}, compare=False)
    assert curve.checks.urgent[0].stage.name == "FORM"


def test_a_weekly_pattern_is_named_with_the_tables_own_column():
    days = pd.date_range("2020-01-01", periods=210)
    x, e = np.random.default_rng(0).normal(size=(2, 210))
    data = pd.DataFrame({"date": days, "wday": days.day_name(), "x": x})
    data["y"] = x + e - 4 * (days.day_of_week > 4)
    (finding,) = bh.analyze("y ~ x", data, time="date", compare=False).checks.urgent
    assert "a weekly season" in finding.size
    assert "factor(wday)" in finding.cure

"""The checks, influence and robustness of generalised linear models."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from support import close

import betahat as bh
from betahat.families.catalogue import family_named

DESIGNS = runpy.run_path(str(Path(__file__).with_name("glm_designs.py")))
CORRECT, FAULTY, checks_of = (DESIGNS[name] for name in ("CORRECT", "FAULTY", "checks_of"))
RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=150), "z": RNG.uniform(size=150)}).assign(
    years=RNG.uniform(0.5, 2, 150),
    cured=lambda d: 1.0 * (d.x + RNG.logistic(size=150) > 0),
    claims=lambda d: RNG.poisson(d.years * np.exp(1 + d.x / 2) * RNG.gamma(3, 1 / 3, 150)),
    cost=lambda d: RNG.gamma(3, np.exp(d.x / 2)),
)
PEERS = {
    "binomial": ("cured", sm.families.Binomial()),
    "poisson": ("claims", sm.families.Poisson()),
    "gamma": ("cost", sm.families.Gamma(sm.families.links.Log())),
}


def finding(checks, name):
    return next(found for found in checks.findings if found.check == name)


@pytest.mark.simulation
def test_correct_models_seldom_get_a_serious_finding():
    alarms = [
        bool(checks_of(*design, 150, seed).urgent)
        for design in CORRECT.values()
        for seed in range(8)
    ]
    assert np.mean(alarms) <= 0.08


@pytest.mark.parametrize(("check", "name"), FAULTY)
def test_a_planted_fault_is_named_printed_and_drawn(check, name):
    checks = checks_of(*FAULTY[check, name], 1_000, 0)
    assert finding(checks, check).is_failed
    assert check.capitalize() in str(checks)
    assert checks.plot(check=check).axes[0].has_data()


def test_only_the_checks_that_suit_the_family_are_run():
    def names(formula, **options):
        return set(bh.glm(formula, DATA, **options).check().table.check)

    shared = {"linearity", "calibration", "multicollinearity", "influence", "exogeneity"}
    assert names("cured ~ x + z") == shared
    assert names("cost ~ x", family="gamma") == shared | {"distribution"}
    assert names("cost ~ x", family="poisson") == shared  # amounts have no Poisson probability
    assert names("claims ~ x", family="poisson") - shared == {
        "distribution",
        "overdispersion",
        "excess zeros",
    }


@pytest.mark.parametrize("family", PEERS)
def test_influence_is_that_of_one_step_from_the_fit(family):
    outcome, theirs = PEERS[family]
    model = bh.glm(f"{outcome} ~ x + z + offset(log(years))", DATA, family=family)
    fit = smf.glm(f"{outcome} ~ x + z", DATA, family=theirs, offset=np.log(DATA.years))
    peer = (fit := fit.fit(tol=1e-13)).get_influence(observed=False)
    table = model.influence()
    close(table.fitted, fit.fittedvalues, 1e-6)
    close(table.residual, fit.resid_response, 1e-6, 1e-6)
    close(table.leverage, peer.hat_matrix_diag, 1e-6)
    close(table.standardized, peer.resid_studentized, 1e-5, 1e-6)
    close(table.cooks_d, peer.cooks_distance[0], 1e-5, 1e-9)
    if family != "gamma":  # whose dispersion we estimate again without each row
        close(model.dfbetas(), peer.dfbetas, 1e-5, 1e-7)


def test_linearity_is_the_score_test_of_a_natural_spline():
    knots = np.quantile(DATA.x, [0.05, 0.35, 0.65, 0.95])
    spline = f"cr(x, knots={knots[1:3].tolist()}, lower_bound={knots[0]}, upper_bound={knots[3]})"
    curved = smf.glm(f"cured ~ 0 + {spline}", DATA, family=sm.families.Binomial())
    line = smf.glm("cured ~ x", DATA, family=sm.families.Binomial()).fit(tol=1e-13)
    start = np.linalg.lstsq(curved.exog, line.predict(which="linear"))[0]
    score = curved.score(start)
    expected = score @ np.linalg.solve(-curved.hessian(start), score)
    test = bh.glm("cured ~ x", DATA).check()["linearity"]
    close([test.statistic, test.p_value], [expected, stats.chi2.sf(expected, 2)], 1e-6)


def test_overdispersion_is_serious_only_where_the_errors_ignore_it():
    robust = bh.glm("claims ~ x", DATA, family="poisson")
    peer = smf.glm("claims ~ x", DATA, family=sm.families.Poisson()).fit()
    found = finding(robust.check(), "overdispersion")
    assert found.status == "minor"
    assert f"{peer.pearson_chi2 / peer.df_resid:.2f} times" in found.size
    assert finding(robust.with_errors("classical").check(), "overdispersion").status == "serious"
    widened = bh.glm("claims ~ x", DATA, family="negative_binomial")
    assert finding(widened.check(), "overdispersion").status == "ok"


def test_a_rate_weighted_by_its_exposure_is_checked_as_its_count_is():
    counts = bh.glm("claims ~ x + offset(log(years))", DATA, family="poisson").check()
    rates = bh.glm("I(claims / years) ~ x", DATA, family="poisson", weights="years").check()
    for name in ("overdispersion", "zeros", "linearity", "shapiro_wilk"):
        close(rates[name].statistic, counts[name].statistic, 1e-6)


@pytest.mark.parametrize(
    ("name", "options", "y", "peer"),
    [
        ("poisson", {}, 1.5, stats.poisson(2.4)),
        ("binomial", {}, 0.5, stats.binom(2, 0.4)),
        ("negative_binomial", {"theta": 2.0}, 1.5, stats.nbinom(4, 2 / 3.2)),
        ("gamma", {}, 1.5, stats.gamma(2 / 0.7, scale=1.2 * 0.7)),
        ("gaussian", {}, 1.5, stats.norm(2.4, np.sqrt(2 * 0.7))),
    ],
)
def test_the_probabilities_of_a_mean_of_two_are_those_of_their_sum(name, options, y, peer):
    mean = np.array([peer.mean() / 2])
    found = family_named(name, **options).probabilities(np.array([y]), mean, 0.7, np.array([2.0]))
    close(np.ravel(found), peer.cdf([2 * y - 1e-9, 2 * y]), 1e-7)


@pytest.mark.parametrize("mean", [1.0, 10_000.0])
def test_tweedie_probabilities_are_those_of_a_poisson_sum_of_gamma_amounts(mean):
    rng = np.random.default_rng(0)
    draws = rng.gamma(rng.poisson(np.sqrt(mean), 200_000), np.sqrt(mean))
    places, ones = mean * np.array([0, 0.9, 1.2]), np.ones(3)
    up_to = family_named("tweedie").probabilities(places, mean * ones, 2.0, ones)[1]
    close(up_to, np.mean(draws[:, None] <= places, axis=0), 0, 0.01)


def test_the_fix_of_a_curve_keeps_the_family():
    remedy = checks_of(*FAULTY["linearity", "poisson"], 1_000, 0).fixes().get("linearity")
    assert "poly(x, 2)" in remedy.best.call
    assert "bh.glm(" in remedy.best.call
    assert "family='poisson'" in remedy.best.call.replace('"', "'")


@pytest.mark.parametrize("family", PEERS)
def test_the_rows_that_overturn_an_estimate_do_so_in_a_fresh_fit(family):
    outcome, theirs = PEERS[family]
    data = DATA[:60]
    model = bh.glm(f"{outcome} ~ x + z", data, family=family, errors="HC1")
    result = model.robustness()
    term = next(term for term in result.terms if term.removal is not None)
    peer = smf.glm(model.formula, data.drop(term.removal.rows), family=theirs).fit(tol=1e-12)
    close(term.removal.estimate, peer.params[term.term], 1e-5, 1e-7)
    for kind in ("classical", "HC3"):
        other = model.with_errors(kind).coefficients.set_index("term").p_value
        close(result["x"].p_values[kind], other["x"])


def test_a_saved_a_counted_and_a_streamed_fit_are_checked_as_the_plain_one(tmp_path, monkeypatch):
    def statistics(checks):
        return [checks[name].statistic for name in ("linearity", "calibration", "overdispersion")]

    doubled = pd.concat([DATA, DATA], ignore_index=True)
    model = bh.glm("claims ~ x + z", doubled, family="poisson")
    expected = statistics(model.check())
    model.save(tmp_path / "m.bh")
    close(statistics(bh.load(tmp_path / "m.bh").check(doubled)), expected, 1e-6)
    counted = bh.glm(model.formula, DATA.assign(n=2), family="poisson", frequency_weights="n")
    close(statistics(counted.check()), expected, 1e-6)
    monkeypatch.setattr("betahat.data.sources.scan.MOST_CELLS_IN_MEMORY", 0)
    streamed = bh.glm(model.formula, pl.from_pandas(doubled).lazy(), family="poisson")
    assert streamed._is_in_parts
    close(statistics(streamed.check()), expected, 1e-5)


def test_absorbed_effects_are_checked_as_their_dummies_are():
    data = DATA.assign(firm=np.arange(150) % 10)
    options = {"family": "poisson", "errors": "HC1"}
    absorbed = bh.glm("claims ~ x + z", data, absorb="firm", **options)
    dummies = bh.glm("claims ~ x + z + factor(firm)", data, **options)
    close(absorbed.influence().cooks_d, dummies.influence().cooks_d, 1e-5, 1e-9)
    ours, theirs = absorbed.check(), dummies.check()
    assert "calibration" not in ours.tests  # the effects were fitted to the rows that it would test
    for name in ("linearity", "overdispersion"):
        close(ours[name].statistic, theirs[name].statistic, 1e-5)
    close(absorbed.robustness()["x"].p_value, dummies.robustness("x")["x"].p_value, 1e-4)


def test_errors_that_deny_overdispersion_make_no_estimate_fragile():
    rng = np.random.default_rng(3)
    data = {"x": rng.normal(size=200), "y": rng.poisson(rng.gamma(0.5, 100, 200))}
    model = bh.glm("y ~ x", data, family="poisson")
    term = model.robustness()["x"]
    assert term.p_values["classical"] < 0.05 < 0.1 < term.p_value
    assert term.verdict == "unclear"
    assert "negative_binomial" in finding(model.check(), "excess zeros").cure


def test_zeros_that_no_negative_binomial_explains_get_a_model_of_their_own():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=500), "y": rng.poisson(8, 500) * (rng.random(500) > 0.3)}
    for family in ("poisson", "negative_binomial"):
        found = finding(bh.glm("y ~ x", data, family=family).check(), "excess zeros")
        assert (found.is_failed, "y > 0" in found.cure) == (True, True)


def test_a_saturated_model_has_nothing_to_check():
    data = {"y": [3, 5, 9], "g": ["a", "b", "c"]}
    with pytest.raises(bh.BetahatError, match="no residuals to check"):
        bh.glm("y ~ g", data, family="poisson", errors="classical").check()

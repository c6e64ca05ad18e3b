"""GARCH against its definition written out, and on series that are awkward for it."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import betahat as bh
from betahat.cli.main import run


def simulated(count, alpha=0.06, gamma=0.08, beta=0.85, seed=0):
    rng, variance, errors = np.random.default_rng(seed), 1.0, []
    for shock in rng.standard_t(6, count) * (2 / 3) ** 0.5:
        errors.append(error := shock * variance**0.5)
        variance = 0.05 + (alpha + gamma * (error < 0)) * error**2 + beta * variance
    x, days = rng.normal(size=count), pd.bdate_range("2015-01-05", periods=count)
    return pd.DataFrame({"day": days, "r": errors, "x": x, "y": 0.1 + 0.5 * x + errors})


DATA = simulated(1_000)


def by_definition(data, values):
    """Each row's log likelihood under "y ~ x", and the variances up to the one after the last."""
    named = {"gamma": 0.0} | values
    omega, alpha, gamma, beta = (named[name] for name in ("omega", "alpha", "gamma", "beta"))
    first = data.y - np.polyval(np.polyfit(data.x, data.y, 1), data.x)
    start = np.average(first[:75] ** 2, weights=0.94 ** np.arange(75))
    errors = (data.y - named["mu"] - named["x"] * data.x).to_numpy()
    variances = [omega + (alpha + gamma / 2 + beta) * start]
    for error in errors.tolist():
        variances.append(omega + (alpha + gamma * (error < 0)) * error**2 + beta * variances[-1])
    sds = np.sqrt(variances[:-1])
    if nu := named.get("nu"):
        return stats.t.logpdf(errors, nu, scale=sds * (1 - 2 / nu) ** 0.5), variances
    return stats.norm.logpdf(errors, scale=sds), variances


def estimates(fit):
    return dict(zip(fit.terms, fit.estimate.tolist(), strict=True))


@pytest.mark.parametrize("model", ["garch", "gjr"])
@pytest.mark.parametrize("distribution", ["normal", "t"])
def test_the_maximum_and_its_sandwich_are_those_of_the_definition(model, distribution):
    fit = bh.garch("y ~ x", DATA, model=model, distribution=distribution)

    def logliks(values):
        return by_definition(DATA, dict(zip(fit.terms, values.tolist(), strict=True)))[0]

    assert fit.stats.loglik == pytest.approx(logliks(fit.estimate).sum(), abs=1e-8)
    scores = approx_fprime(fit.estimate, logliks, centered=True)
    bread = np.linalg.inv(approx_hess(fit.estimate, lambda values: logliks(values).sum()))
    errors = np.sqrt(np.diag(bread @ scores.T @ scores @ bread))
    assert np.abs(bread @ scores.sum(axis=0) / errors).max() < 1e-3
    np.testing.assert_allclose(fit.coefficients["std_error"], errors, rtol=5e-3)
    np.testing.assert_allclose(fit.volatility**2, by_definition(DATA, estimates(fit))[1][:-1])


def test_a_maximum_on_the_boundary_is_as_high_as_a_general_optimiser_finds():
    data = simulated(400, alpha=0.0, gamma=0.3, seed=3)
    fit = bh.garch("y ~ x", data, model="gjr", distribution="normal")
    found = optimize.minimize(
        lambda values: -by_definition(data, dict(zip(fit.terms, values, strict=True)))[0].sum(),
        [0.1, 0.5, 0.1, 0.05, 0.1, 0.8],
        bounds=[(None, None)] * 2 + [(1e-8, 1)] + [(0, 1)] * 3,
        constraints={"type": "ineq", "fun": lambda v: 1 - v[3] - v[4] / 2 - v[5]},
    )
    assert estimates(fit)["alpha"] == pytest.approx(0, abs=1e-12)
    assert fit.stats.loglik >= -found.fun - 1e-6


@pytest.mark.parametrize("unit", [1e-6, 1e-2, 1e6])
def test_the_units_do_not_matter(unit):
    fit = bh.garch("y ~ x", DATA, model="gjr")
    scaled = bh.garch("y ~ x", DATA.assign(y=DATA.y * unit), model="gjr")
    factors = np.array([unit, unit, unit**2, 1, 1, 1, 1])
    for column in ("estimate", "std_error", "ci_high"):
        np.testing.assert_allclose(scaled.coefficients[column], fit.coefficients[column] * factors)
    assert scaled.stats.loglik == pytest.approx(fit.stats.loglik - 1_000 * np.log(unit))
    risks = [each.value_at_risk(2, {"x": [1, 0]})["expected_shortfall"] for each in (scaled, fit)]
    np.testing.assert_allclose(risks[0], risks[1] * unit)


def test_rows_keep_their_order():
    shuffled = DATA.sample(frac=1, random_state=0)
    fit, again = bh.garch("y ~ x", DATA), bh.garch("y ~ x", shuffled)
    for name in ("volatility", "residuals", "fitted", "standardized_residuals"):
        np.testing.assert_allclose(getattr(again, name), getattr(fit, name)[shuffled.index])


def test_forecasts_and_risks_follow_the_textbook_when_asked_to():
    fit = bh.garch("y ~ x", DATA, model="gjr", tails="parametric")
    named, future = estimates(fit), {"x": [1.0, 2.0, 3.0]}
    variances = by_definition(DATA, named)[1][-1:]
    for _ in range(2):
        persistence = named["alpha"] + named["gamma"] / 2 + named["beta"]
        variances.append(named["omega"] + persistence * variances[-1])
    ahead, risk = fit.forecast(3, future), fit.value_at_risk(1, future, level=0.975)
    np.testing.assert_allclose(ahead["volatility"] ** 2, variances)
    np.testing.assert_allclose(ahead["prediction"], named["mu"] + named["x"] * np.arange(1, 4))
    scale = (variances[0] * (1 - 2 / named["nu"])) ** 0.5
    law = stats.t(named["nu"], named["mu"] + named["x"], scale)
    assert (ahead["low"][0], ahead["high"][0]) == pytest.approx(law.interval(0.95))
    assert risk["value_at_risk"][0] == pytest.approx(-law.ppf(0.025))
    shortfall = -law.expect(ub=law.ppf(0.025), conditional=True)
    assert risk["expected_shortfall"][0] == pytest.approx(shortfall, rel=1e-4)


def test_the_risk_over_several_periods_is_that_of_the_summed_paths():
    fit = bh.garch("r ~ 1", DATA, model="gjr", distribution="normal", tails="parametric")
    named, variances, total = estimates(fit), fit.forecast(1)["volatility"][0] ** 2, 0.0
    for shocks in np.random.default_rng(1).normal(size=(10, 200_000)):
        errors = shocks * variances**0.5
        total += named["mu"] + errors
        reaction = named["alpha"] + named["gamma"] * (errors < 0)
        variances = named["omega"] + reaction * errors**2 + named["beta"] * variances
    risk, limit = fit.value_at_risk(10).iloc[-1], np.quantile(total, 0.01)
    assert risk["value_at_risk"] == pytest.approx(-limit, rel=0.04)
    assert risk["expected_shortfall"] == pytest.approx(-total[total < limit].mean(), rel=0.05)
    low = named["mu"] + np.quantile(errors, 0.025)
    assert fit.forecast(10)["low"][9] == pytest.approx(low, rel=0.03)


def test_the_default_tails_follow_skewed_errors():
    fit = bh.garch("r ~ 1", {"r": 1 - np.random.default_rng(0).exponential(size=5_000)})
    assert fit.value_at_risk()["value_at_risk"][0] == pytest.approx(np.log(100) - 1, rel=0.1)
    assert "skewed" in str(fit)
    assert fit.coefficients["ci_low"][0] < 0 < fit.coefficients["ci_high"][0]


def test_distant_intervals_keep_in_step_with_the_volatility():
    skewed = DATA.r.where(DATA.r > 0, 1.3 * DATA.r)
    last = bh.garch("r ~ 1", {"r": skewed}, model="gjr").forecast(200).row(-1, named=True)
    assert 3 < (last["high"] - last["low"]) / last["volatility"] < 4.3


def test_lags_of_the_outcome_are_forecast_too():
    fit = bh.garch("r ~ lag(r, 2) + lag(r)", DATA)
    (mu, second, first), values = fit.estimate[:3], DATA.r.tolist()
    for _ in range(3):
        values.append(mu + first * values[-1] + second * values[-2])
    ahead = fit.forecast(3)
    np.testing.assert_allclose(ahead["prediction"], values[-3:])
    variances = ahead["volatility"] ** 2
    assert ahead["std_error"][1] ** 2 == pytest.approx(variances[1] + first**2 * variances[0])
    assert fit.evaluate(2, origins=3)["ratio"].notna().all()


def test_a_lagged_regressor_is_known_one_period_ahead():
    fit = bh.garch("r ~ lag(x)", DATA)
    assert fit.forecast(1)["prediction"][0] == pytest.approx(fit.estimate[:2] @ [1, DATA.x[999]])
    assert fit.value_at_risk()["value_at_risk"][0] > -fit.forecast(1)["low"][0]


def test_a_backtest_never_looks_ahead():
    record = bh.garch("r ~ 1", DATA).backtest(start=600, refit=150)
    changed = DATA.assign(r=DATA.r.where(DATA.index < 800, 5 * DATA.r))
    other = bh.garch("r ~ 1", changed).backtest(start=600, refit=150).table["value_at_risk"]
    np.testing.assert_array_equal(other[:201], record.table["value_at_risk"][:201])
    assert other[201] != record.table["value_at_risk"][201]
    then = bh.garch("r ~ 1", DATA[:750]).value_at_risk().iloc[0]
    assert record.table.iloc[150][then.index].tolist()[1:] == pytest.approx(then.tolist()[1:])
    assert record.table["time"][150] == then["time"]


def test_a_backtest_learns_its_formula_from_the_past_alone():
    changed = DATA.assign(x=DATA.x.where(DATA.index < 800, 5 * DATA.x))
    risks = [
        bh.garch("y ~ ns(x, df=3)", data).backtest(start=600, refit=200).table["value_at_risk"]
        for data in (DATA, changed)
    ]
    np.testing.assert_array_equal(risks[0][:200], risks[1][:200])


def test_a_backtest_counts_and_tests_its_exceedances():
    record = bh.garch("r ~ 1", DATA).backtest(level=0.9, refit=250)
    hits = (record.table["outcome"] < -record.table["value_at_risk"]).to_numpy()
    assert record.hit_rate == hits.mean() == pytest.approx(0.1, abs=0.03)
    tails = (stats.binomtest(hits.sum(), 500, 0.1, side).pvalue for side in ("less", "greater"))
    assert record.tests["rate"].p_value == pytest.approx(min(2 * min(tails), 1))
    pairs = pd.crosstab(hits[:-1], hits[1:])
    ratio = stats.chi2_contingency(pairs, correction=False, lambda_="log-likelihood")
    assert record.tests["independence"].p_value == pytest.approx(ratio.pvalue)


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("r ~ 1", {"r": 100 * np.exp(DATA.r.cumsum() / 100)}, r"prices.*diff\(log\(r\)\)"),
        ("r ~ x", {"r": DATA.r.cumsum()}, "prices"),
        ("r ~ 1", {"r": DATA.r.where(DATA.index < 30)}, "too few"),
        ("r ~ 1", {"r": 0.0}, "constant"),
        ("r ~ 1", {"r": DATA.r * (DATA.index % 3 == 0)}, "zero in most"),
        ("y ~ x + r", {}, "exactly"),
        ("r ~ x + w", {"w": 2 * DATA.x}, "w is constant, or a combination"),
    ],
)
def test_series_without_a_volatility_are_refused(formula, changes, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.garch(formula, DATA.assign(**changes))


def test_a_level_given_as_its_tail_is_refused():
    with pytest.raises(bh.BetahatError, match=r"level=0\.95"):
        bh.garch("r ~ 1", DATA).value_at_risk(level=0.05)


@pytest.mark.parametrize(
    ("returns", "remark"),
    [
        (DATA.x, "no clear volatility clustering"),
        (DATA.x * np.where(DATA.index < 500, 1, 8), "integrated"),
        (DATA.r.mask(DATA.index == 400, -60.0), "2016-07-18 is an outlier"),
        (simulated(3_000, alpha=0.0, gamma=0.2).r, "model='gjr'"),
    ],
)
def test_awkward_series_are_fitted_and_remarked_on(returns, remark):
    days = pd.bdate_range("2015-01-05", periods=returns.size)
    fit = bh.garch("r ~ 1", pd.DataFrame({"r": returns, "day": days}))
    assert remark in " ".join(fit.to_dict()["notes"])
    assert 0.3 < fit.forecast(1)["volatility"][0] / returns[-100:].std() < 3


def test_a_halt_is_skipped():
    halted = np.insert(DATA.r.to_numpy(), 500, np.zeros(60))
    with pytest.warns(bh.BetahatWarning, match="60 returns lie in runs"):
        fit = bh.garch("r ~ 1", {"r": halted})
    plain = bh.garch("r ~ 1", DATA)
    np.testing.assert_allclose(fit.estimate, plain.estimate)
    np.testing.assert_allclose(np.delete(fit.volatility, range(500, 560)), plain.volatility)


def test_many_zeros_do_not_inflate_the_default_volatility():
    stale = DATA.r * (DATA.x > -0.3)
    with pytest.warns(bh.BetahatWarning, match="exactly zero"):
        fit = bh.garch("r ~ 1", {"r": stale})
    assert np.mean(fit.volatility**2) == pytest.approx(stale.var(), rel=0.15)


def test_a_short_series_is_warned_of():
    with pytest.warns(bh.BetahatWarning, match="short series"):
        bh.garch("r ~ 1", DATA[:80])


@pytest.mark.parametrize("formula", ["r ~ 0", "r ~ lag(r)"])
def test_a_saved_model_gives_the_same_answers(formula, tmp_path):
    fit = bh.garch(formula, DATA.to_dict("list"), distribution="normal")
    fit.save(tmp_path / "m.bh")
    loaded = bh.load(tmp_path / "m.bh")
    assert loaded.value_at_risk(3).equals(fit.value_at_risk(3))
    assert str(loaded) == str(fit)
    assert "Persistence" in str(bh.table(fit, loaded))
    with pytest.raises(bh.BetahatError, match="Fit it again"):
        loaded.backtest()


def test_the_command_gives_what_the_library_does(tmp_path, capsys):
    DATA.to_csv(file := tmp_path / "returns.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        run(["garch", str(file), "r", "--backtest", "--json", "-o", str(tmp_path / "v.csv")])
    shown, fit = json.loads(capsys.readouterr().out), bh.garch("r ~ 1", DATA)
    risks = [row["value_at_risk"] for row in shown["forecast"]]
    np.testing.assert_allclose(risks, fit.value_at_risk(5)["value_at_risk"])
    assert shown["backtest"]["nobs"] == 500
    np.testing.assert_allclose(pd.read_csv(tmp_path / "v.csv")["volatility"], fit.volatility)


@pytest.mark.parametrize("options", [{}, {"time": "day"}])
def test_analyze_offers_a_call_that_runs(options):
    lines = str(bh.analyze("y ~ x", DATA, compare=False, **options)).splitlines()
    (call,) = (line.partition("Try: ")[2] for line in lines if "bh.garch(" in line)
    assert eval(call, {"bh": bh, "data": DATA}).terms[:2] == ("mu", "x")


@pytest.mark.parametrize("spread", [1.0, np.where(DATA.index < 500, 1, 3)])
def test_a_steady_or_shifted_spread_is_not_called_clustering(spread):
    checks = bh.ols("x ~ r", DATA.assign(x=DATA.x * spread), time="day").check()
    assert "volatility clustering" not in checks.table["check"].tolist()


def test_returns_that_overlap_are_refused_unless_the_mean_allows_for_it():
    with pytest.raises(bh.BetahatError, match="spans 3 periods"):
        bh.garch("trailing_sum(r, 3) ~ 1", DATA)
    assert bh.garch("trailing_sum(r, 3) ~ lag(r) + lag(r, 2)", DATA).stats.nobs == 998


def test_gross_returns_are_pointed_out():
    with pytest.warns(UserWarning, match="gross returns"):
        bh.garch("I(1 + r / 100) ~ 1", DATA)

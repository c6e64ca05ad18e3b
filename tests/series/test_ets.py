import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from support import close

import betahat as bh

RNG, MONTHS = np.random.default_rng(3), np.arange(120)
SEASON = np.sin(MONTHS * np.pi / 6)
ADDED = 50 + 0.3 * MONTHS + 8 * SEASON + np.cumsum(RNG.normal(0, 0.7, 120)) + RNG.normal(size=120)
SCALED = (20 + MONTHS) * (1 + 0.3 * SEASON) * (1 + RNG.normal(0, 0.02, 120))
ADDITIVE = {"error": "additive", "trend": "additive", "seasonal": "additive", "period": 12}


def fit(values, **options):
    return bh.ets("y ~ 1", {"y": values}, **options)


@pytest.mark.parametrize("damped", [False, True])
@pytest.mark.parametrize("error", ["add", "mul"])
def test_the_likelihood_and_forecast_are_those_of_statsmodels(error, damped):
    ours = fit(
        ADDED,
        **ADDITIVE | {"error": {"add": "additive", "mul": "multiplicative"}[error]},
        damped=damped,
    )
    model = ETSModel(pd.Series(ADDED), error, "add", damped, "add", 12)
    assert ours.stats.loglik >= model.fit(disp=False).llf - 1e-3
    # Their own start may lead to a lower maximum, so the forecasts are compared at the same one.
    with model.fix_params({"damping_trend": ours.parameters["phi"]} if damped else {}):
        theirs = model.fit(disp=False)
    sizes = ours.fitted if error == "mul" else 1.0
    sigma = np.sqrt(np.mean((ours.residuals / sizes) ** 2))
    close(ours.stats.loglik, stats.norm.logpdf(ADDED, ours.fitted, sigma * sizes).sum())
    close(ours.forecast(24)["prediction"], theirs.forecast(24), 5e-3)
    close(ours.fitted + ours.residuals, ADDED)


def test_standard_errors_follow_the_textbook_formula():
    model = fit(ADDED, **ADDITIVE, damped=True)
    alpha, beta, gamma, phi = model.parameters.values()
    ages = np.arange(1, 30)
    effects = alpha + beta * phi * (1 - phi**ages) / (1 - phi) + gamma * (ages % 12 == 0)
    variance = np.sum(model.residuals**2) / (120 - 17)
    close(model.forecast(30)["std_error"], np.sqrt(variance * np.cumsum([1, *effects**2])))


def test_multiplicative_standard_errors_are_those_of_simulated_paths():
    rng = np.random.default_rng(0)
    drifting = np.cumsum(rng.normal(0, 0.06, (10, 12)), axis=0).ravel()
    model = fit(SCALED * np.exp(drifting), period=12, damped=False, seasonal="multiplicative")
    weights, (level, slope, seasons) = model.parameters, model.state.values()
    assert weights["gamma"] > 0.2
    seasons, paths = list(seasons), []
    for step in range(30):
        error, base = rng.normal(0, model.stats.sigma, 20_000), level + slope
        paths.append(base * seasons[step] * (1 + error))
        level, slope = base * (1 + weights["alpha"] * error), slope + weights["beta"] * base * error
        seasons.append(seasons[step] * (1 + weights["gamma"] * error))
    close(model.forecast(30)["std_error"], np.std(paths, axis=1), 0.03)


def test_the_form_is_chosen_and_the_period_comes_from_the_dates():
    dates = pd.date_range("2010-01-01", periods=120, freq="MS")
    for values, name in ((ADDED, "ETS(A,A,A)[12]"), (SCALED, "ETS(M,A,M)[12]")):
        model = bh.ets("y ~ 1", pd.DataFrame({"date": dates, "y": values}))
        assert str(model.form) == name == model.candidates.model[0]
    assert model.forecast(1).time[0] == pd.Timestamp("2020-01-01")
    assert "M" not in "".join(fit(ADDED - 60, period=12).candidates["model"])


@pytest.mark.parametrize("unit", [1e-8, 1e12])
def test_units_do_not_matter(unit):
    plain, scaled = (fit(SCALED * size, period=12).forecast(5) for size in (1, unit))
    close(scaled.drop("time").to_numpy() / unit, plain.drop("time").to_numpy(), 1e-4)


def test_gaps_keep_the_season_in_step():
    gappy = np.where((MONTHS % 7 == 3) | (abs(MONTHS - 60) < 4), np.nan, SCALED)
    truth = (140 + MONTHS[:12]) * (1 + 0.3 * SEASON[:12])
    close(fit(gappy, period=12).forecast(12)["prediction"], truth, 0.03)


def test_a_long_gap_in_a_random_walk_does_not_inflate_its_variance():
    walk = np.cumsum(np.random.default_rng(1).normal(0.0, 1, 600))
    walk[400:] += 25
    walk[200:400] = np.nan
    close(fit(walk, error="additive").stats.sigma, np.nanstd(np.diff(walk)), 0.03)


@pytest.mark.filterwarnings("error")
def test_an_exact_pattern_is_continued():
    model = fit(np.resize([1.0, 5, 2, 8], 24), period=4)
    close(model.forecast(4)["high"], [1, 5, 2, 8], 1e-6)
    assert "ETS" in str(model)


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        (ADDED - 60, {"error": "multiplicative"}, "needs positive values"),
        (ADDED, {"seasonal": "additive"}, "needs its length"),
        (ADDED[:20], {"seasonal": "additive", "period": 12}, "two cycles"),
        (ADDED, {"trend": "none", "damped": True}, "needs a trend"),
        (ADDED, {"period": 365}, "use forecast"),
        (ADDED[:4], {}, "5 or more"),
        (ADDED * 1e200, {}, "Rescale"),
    ],
)
def test_what_cannot_be_fitted_is_refused(values, options, words):
    with pytest.raises(bh.BetahatError, match=words):
        fit(values, **options)


def test_regressors_are_refused():
    with pytest.raises(bh.BetahatError, match="no regressors"):
        bh.ets("y ~ x", {"y": ADDED, "x": SCALED})

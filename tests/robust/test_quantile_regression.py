import numpy as np
import pandas as pd
import pytest
from robust.test_robust_regression import estimates, line, status
from scipy import optimize, stats
from support import close

import betahat as bh
from benchmarks.designs import measure
from benchmarks.robust_coverage import DESIGNS


def spreading(n, seed=0):
    rng = np.random.default_rng(seed)
    x, z, e = rng.uniform(0, 2, n), rng.normal(size=n), rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "y": x + z + (1 + x) * e, "g": np.arange(n) % 200})


@pytest.mark.parametrize("n", [12, 150, 4_500])
@pytest.mark.parametrize("quantile", [0.03, 0.5, 0.8])
@pytest.mark.parametrize("formula", ["y ~ x + z", "round(y) ~ I(x > 0) + I(g == 3 & z > -9)"])
def test_the_loss_is_the_least_that_another_solver_finds(n, quantile, formula):
    data = line(n).assign(w=lambda d: 1 + d.g % 3)
    model = bh.quantile_regression(formula, data, quantile=quantile, weights="w")
    x, y = model.design_matrix().to_numpy(), model.fitted + model.residuals
    bounds = np.outer(data.w, [quantile - 1, quantile])
    dual = optimize.linprog(-y, A_eq=x.T, b_eq=np.zeros(3), bounds=bounds, method="highs-ipm")
    close(model.stats.objective, -dual.fun, 1e-8)
    assert np.sum(np.abs(model.residuals) < 1e-10) >= 3


def test_a_wild_outcome_changes_no_digit_and_an_even_median_is_not_unique():
    data = line(101)
    data.loc[0, "y"] = 100.0
    before = estimates(bh.quantile_regression("y ~ x", data))
    data.loc[0, "y"] = 1e13
    close(estimates(bh.quantile_regression("y ~ x", data)), before, 1e-12)
    assert bh.quantile_regression("y ~ 1", data).is_unique
    assert not bh.quantile_regression("y ~ 1", data[1:]).is_unique


@pytest.mark.parametrize("options", [{}, {"cluster": "g"}, {"time": np.arange(40_000)}])
def test_the_covariance_tends_to_the_true_one_within_and_across_quantiles(options):
    data, quantiles = spreading(40_000), np.array([0.3, 0.7])
    model = bh.quantile_regression(
        "y ~ x", data.assign(y=data.y - data.z), quantile=quantiles, **options
    )
    x = np.array([np.ones(len(data)), data.x])
    bread = np.linalg.inv(x / (1 + x[1]) @ x.T * stats.norm.pdf(stats.norm.ppf(0.3)))
    between = np.minimum.outer(quantiles, quantiles) - np.outer(quantiles, quantiles)
    truth = np.kron(between, bread @ x @ x.T @ bread)
    scales = np.sqrt(np.outer(truth.diagonal(), truth.diagonal()))
    close(model.vcov / scales, truth / scales, atol=0.4 if options else 0.2)


def test_several_quantiles_are_the_single_fits_and_can_be_compared():
    data = spreading(600)
    model = bh.quantile_regression("y ~ x + z", data, quantile=[0.1, 0.5, 0.9])
    single = bh.quantile_regression("y ~ x + z", data, quantile=0.9)
    table = model.coefficients
    close(table[table["quantile"] == 0.9]["ci_low"], single.coefficients["ci_low"])
    close(model.predict(data)[:, 2], single.predict(data))
    close(model.effects("x").table["estimate"], table[table.term == "x"]["estimate"])
    assert model.test_equal_slopes("x").p_value < 1e-3 < model.test_equal_slopes("z").p_value
    by_name = model.test("q0.1:z = q0.5:z = q0.9:z")
    close(by_name.statistic, model.test_equal_slopes("z").statistic, 1e-8)
    assert len(model.plot().axes) == 2
    assert "Quantile 0.9" in str(bh.table(model))
    with pytest.raises(bh.BetahatError, match="not fitted"):
        model[0.3]
    with pytest.warns(bh.BetahatWarning, match="cross"):
        model.predict({"x": [-2.0], "z": [0.0]})


def test_an_interval_reaches_the_next_count_only_if_the_data_allow_it():
    def interval(n_low):
        data = {"y": np.repeat([0.0, 1, 2, 3], [100, n_low - 100, 900 - n_low, 100])}
        table = bh.quantile_regression("y ~ 1", data).coefficients
        return table["ci_low"][0], table["ci_high"][0]

    assert interval(510)[1] >= 2  # a sign test accepts both 1 and 2
    assert 0.5 < interval(700)[0] < 1 < interval(700)[1] < 1.5


def test_intervals_for_new_outcomes_are_not_centred_on_an_outer_quantile():
    model, new = bh.quantile_regression("y ~ x + z", line(800), quantile=0.9), line(2_000, 1)
    interval = model.predict_interval(new)
    assert 0.92 < new.y.between(interval.low, interval.high).mean() < 0.98
    assert (interval.high - interval.low).mean() < 1.15 * 3.92
    logged = bh.quantile_regression("log(y + 20) ~ x", new, quantile=[0.2, 0.9])
    close(logged.predict(new, original_units=True), np.exp(logged.predict(new)))


def test_checks_find_a_curve_clusters_and_a_thin_tail():
    data = line(400)
    clean = bh.quantile_regression("y ~ x + z", data, quantile=[0.25, 0.75]).check()
    assert not any(finding.is_failed for finding in clean.findings)
    curved = bh.quantile_regression("I(y + x^2) ~ x + z", data).check()
    assert status(curved, "linearity") == "serious"
    grouped = data.assign(id=data.g, y=data.y + 2 * np.sin(data.g**2))
    checks = bh.quantile_regression("y ~ x + z", grouped).check()
    assert status(checks, "undeclared clusters") == "serious"
    thin = bh.quantile_regression("y ~ x + z", data, quantile=0.995)
    assert status(thin.check(), "rows beyond the quantile") == "serious"
    assert "too few rows" in str(thin)


@pytest.mark.parametrize("quantile", [0, 50, [], [0.5, 0.5], "median", None])
def test_bad_quantiles_are_refused(quantile):
    with pytest.raises(bh.BetahatError, match="quantile"):
        bh.quantile_regression("y ~ x", line(20), quantile=quantile)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("Quantile", "0.9; 100 rows, skewed errors"),
        ("Quantile", "0.5; 8 clusters of 20"),
        ("MM", "60 rows, SD growing with a skewed x"),
    ],
)
@pytest.mark.simulation
def test_default_intervals_cover(kind, name):
    coverage, width = measure(DESIGNS[kind][name], 150)
    assert 0.88 < coverage < 1
    assert width < 1.7


def test_several_quantiles_have_the_means_of_each_alone():
    formula, data = "body_mass_g ~ bill_depth_mm + species", bh.example("penguins")
    model = bh.quantile_regression(formula, data, quantile=[0.25, 0.75])
    every = model.means("species").table.filter(quantile=0.75)
    one = model[0.75].means("species").table
    close(every["estimate"], one["estimate"])
    close(every["std_error"], one["std_error"], 0.01)  # by the joint covariance


def test_pseudo_r2_is_against_the_best_constant():
    data = line(57)
    model = bh.quantile_regression("y ~ x", data, quantile=0.3)
    gaps = np.subtract.outer(data.y.to_numpy(), data.y.to_numpy())
    least = (gaps * (0.3 - (gaps < 0))).sum(axis=0).min()
    close(model.stats.pseudo_r2, 1 - model.stats.objective / least)


@pytest.mark.parametrize("quantiles", [[0.9, 0.5, 0.1], [0.5, 0.9, 0.1]], ids=str)
def test_an_interval_is_about_the_median_in_whatever_order_the_quantiles_come(quantiles):
    data = spreading(200)
    model = bh.quantile_regression("y ~ x + z", data, quantile=quantiles)
    median = bh.quantile_regression("y ~ x + z", data)
    close(model.predict_interval(data).prediction, median.predict(data))

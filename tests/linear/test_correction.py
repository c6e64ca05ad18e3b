"""The correction of the default errors, against its definition in matrices of rows by rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats
from support import autoregress, close, column, wave

import betahat as bh
from betahat.inference.clusters import jackknife
from betahat.inference.over_time import cosines
from betahat.inference.over_time.long_run import fixed_b
from betahat.inference.over_time.persistence import Persistence
from betahat.lstsq import within


def skewed(n=60, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"t": range(n), "x": rng.lognormal(size=n), "z": rng.normal(size=n)})
    data["c"] = rng.permutation(np.arange(n) ** 2 * 9 // n**2)
    return data.assign(y=autoregress(rng.normal(size=n), 0.6) * (1 + data.x / 3))


def move_maps(x, codes):
    """For each cluster, the matrix from the outcome to the change in the estimates without it."""
    return np.array(
        [np.linalg.pinv(x * (codes != g)[:, None]) - np.linalg.pinv(x) for g in np.unique(codes)]
    )


def by_definition(weights, truth, y, omega):
    """The standard error and df of the estimate truth'y, whose variance is taken as |weights y|^2."""
    form = weights @ omega @ weights.T
    variance = np.square(weights @ y).sum() * (truth @ omega @ truth) / form.trace()
    return np.sqrt(variance), form.trace() ** 2 / np.square(form).sum()


def margin(std_error, df):
    return std_error * stats.t.ppf(0.975, df)


@pytest.mark.parametrize("options", [{"errors": "HC3", "adjust": True}, {"cluster": "c"}], ids=str)
def test_coefficients_predictions_and_tests_each_get_their_own(options, tmp_path):
    data, point = skewed(), np.array([1, 4.0, -1.0])
    x, y = np.c_[np.ones(60), data.x, data.z], data.y.to_numpy()
    maps = move_maps(x, data[options.get("cluster", "t")].to_numpy())
    std_errors, df = np.transpose(
        [by_definition(c @ maps, c @ np.linalg.pinv(x), y, np.eye(60)) for c in (*np.eye(3), point)]
    )
    fitted = bh.ols("y ~ x + z", data, **options)
    fitted.save(tmp_path / "m.bh")
    for model in (fitted, bh.load(tmp_path / "m.bh")):
        close(column(model, "std_error"), std_errors[:3])
        close(np.sqrt(model.vcov.diagonal()), std_errors[:3])
        close(model.degrees_of_freedom, df[:3])
        mean = model.predict_interval({"x": [4.0], "z": [-1.0]}, kind="confidence")
        close(mean["high"] - mean["prediction"], margin(std_errors[3], df[3]))
        t = point @ column(model) / std_errors[3]
        close(model.test("Intercept + 4 * x - z = 0").p_value, 2 * stats.t.sf(abs(t), df[3]))


@pytest.mark.parametrize("codes", ["t", "c"])
def test_a_joint_test_is_hotellings_with_the_df_of_a_like_wishart(codes):
    data = skewed().assign(c=lambda d: d.t // 3)
    x, y = np.c_[np.ones(60), data.x, data.z], data.y.to_numpy()
    whiten = linalg.inv(linalg.sqrtm(np.linalg.inv(x.T @ x)[1:, 1:]))
    maps = whiten @ move_maps(x, data[codes].to_numpy())[:, 1:]
    maps = linalg.inv(linalg.sqrtm(np.einsum("gsn,gtn->st", maps, maps))) @ maps
    forms = np.einsum("gsn,gtm->stnm", maps, maps)
    df = 2 * 3 / (np.square(forms + forms.swapaxes(2, 3)).sum() / 2)
    estimates = whiten @ np.linalg.lstsq(x, y)[0][1:]
    wald = estimates @ np.linalg.solve((maps @ y).T @ (maps @ y), estimates)
    result = bh.ols("y ~ x + z", data, cluster=codes).stats
    close([result.f, result.f_df[1]], [wald / 2 * (df - 1) / df, df - 1], 1e-8)


@pytest.mark.parametrize(("n", "horizon"), [(120, None), (120, 6), (511, None)])
def test_cosines_are_corrected_under_the_reference(n, horizon, monkeypatch):
    reference = Persistence(0.9 if horizon else 0.6, (horizon or 1) - 1)
    monkeypatch.setattr(Persistence, "of_residuals", lambda *_: reference)
    monkeypatch.setattr(cosines, "REFERENCE_SHARE", 0.0)
    data = skewed(n).assign(z=lambda d: 1.0 * d.t.between(50, 57))
    x, y, count = np.c_[np.ones(n), data.x, data.z], data.y.to_numpy(), int(0.4 * n ** (2 / 3))
    correlations = reference.autocorrelations(n)
    omega = linalg.toeplitz(np.pad(correlations, (0, n - correlations.size)))
    waves = np.cos(np.pi * np.outer(np.arange(count) + 1, np.arange(n) + 0.5) / n)
    residual_maker = np.eye(n) - x @ np.linalg.pinv(x)
    want = [by_definition(waves * a @ residual_maker, a, y, omega) for a in np.linalg.pinv(x)]
    model = bh.ols("y ~ x + z", data, time="t", horizon=horizon)
    close(np.c_[column(model, "std_error"), model.degrees_of_freedom], want, 1e-7)


@pytest.mark.simulation
def test_many_terms_in_few_rows_are_tested_with_size_and_power():
    def p_value(seed, slope):
        columns = np.random.default_rng(seed).normal(size=(11, 32))
        data = {f"x{i}": values for i, values in enumerate(columns[1:])}
        data["y"] = columns[0] + slope * columns[1:].sum(axis=0)
        return bh.ols("y ~ .", data, errors="HC3", adjust=True).stats.f_p

    assert np.mean([p_value(seed, 0.0) < 0.05 for seed in range(200)]) < 0.08
    assert np.mean([p_value(seed, 0.4) < 0.05 for seed in range(100)]) > 0.8


def test_bins_change_a_long_series_errors_little(monkeypatch):
    data = skewed(1500).assign(z=lambda d: 1.0 * d.t.between(500, 560))
    binned = bh.ols("y ~ x + z", data, time="t")
    monkeypatch.setattr(cosines, "_MOST_BINS", 1500)
    close(column(binned, "ci_high"), column(bh.ols("y ~ x + z", data, time="t"), "ci_high"), 0.03)


def test_the_reference_is_a_moving_sum_of_an_ar():
    phi, lags = 0.5, np.arange(400)
    summing = linalg.toeplitz(1.0 * (lags < 4), np.eye(400)[0])
    covariance = (summing @ linalg.toeplitz(phi**lags) @ summing.T)[100, 100:120]
    want = covariance / covariance[0]
    close(Persistence(want[1], 3).autocorrelations(20), want, 1e-7)
    close(Persistence(0.375, 3).autocorrelations(9), [1, 0.375, 0.25, 0.125])


def test_a_balanced_trial_keeps_about_its_classical_interval():
    data = wave(24).assign(block=lambda d: d.i // 2, arm=lambda d: d.i % 2)
    robust = bh.ols("y ~ factor(block) + arm", data, errors="HC3", adjust=True)
    paired = stats.ttest_rel(data.y[1::2], data.y[::2]).confidence_interval()
    close([column(robust, "ci_low")[-1], column(robust, "ci_high")[-1]], paired)


def panel(units=27, periods=6, treated=4):
    unit, t = np.divmod(np.arange(units * periods), periods)
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"unit": unit, "t": t, "law": 1.0 * (unit < treated) * (t >= periods // 2)})
    data[["x", "y"]], data["w"] = rng.normal(size=(t.size, 2)), rng.uniform(1, 4, t.size)
    return data.drop([3, 40, 41])


@pytest.mark.parametrize("treated", [1, 4])
@pytest.mark.parametrize(
    "options",
    [{"cluster": "unit"}, {"cluster": "unit", "weights": "w"}, {"time": "t", "unit": "unit"}],
    ids=str,
)
def test_absorbed_effects_give_the_intervals_of_dummies(treated, options):
    data = panel(treated=treated)
    absorbed = bh.ols("y ~ x + law", data, absorb=["unit", "t"], **options)
    dummies = bh.ols("y ~ x + law + factor(unit) + factor(t)", data, **options)
    close(column(absorbed, "ci_low"), column(dummies, "ci_low")[1:3], 1e-6)
    assert np.isnan(column(absorbed, "ci_low")).tolist() == [False, treated == 1]


@pytest.mark.parametrize("treated", [1, 5])
def test_effects_that_are_too_many_to_refit_change_little(treated, monkeypatch):
    data, options = panel(60, 8, treated), {"absorb": ["unit", "t"], "cluster": "unit"}
    exact = bh.ols("y ~ x + law", data, **options)
    monkeypatch.setattr(within, "_MOST_DUMMY_VALUES", 0)
    close(
        column(bh.ols("y ~ x + law", data, **options), "std_error"),
        column(exact, "std_error"),
        0.02,
    )


@pytest.mark.parametrize("size", [1, 7])
def test_cr1_stands_in_only_where_it_agrees(size):
    data = skewed(21_000).assign(c=lambda d: d.t // size, rare=lambda d: 1.0 * (d.t < 3 * size))
    quick, exact = (
        bh.ols("y ~ x + z + rare", data, cluster="c", errors=errors)
        for errors in (None, "jackknife")
    )
    close(*(column(model, "ci_high") - column(model) for model in (quick, exact)), 0.01)
    assert quick.degrees_of_freedom[-1] < 2.1


def test_a_wide_design_that_keeps_no_gains_has_nearly_the_same_df(monkeypatch):
    data = skewed(600).assign(c=lambda d: d.t // 10, g=lambda d: d.t % 15)
    exact = bh.ols("y ~ x + factor(g)", data, cluster="c")
    monkeypatch.setattr(jackknife, "_MOST_KEPT_VALUES", 0)
    lean = bh.ols("y ~ x + factor(g)", data, cluster="c")
    close(lean.vcov, exact.vcov)
    close(lean.degrees_of_freedom, exact.degrees_of_freedom, 0.2)
    assert (lean.degrees_of_freedom <= exact.degrees_of_freedom).all()


def test_a_joint_test_leaves_out_only_what_has_no_standard_error():
    data = wave().assign(g=lambda d: d.g.mask(d.i == 7, "z"))
    robust = {"errors": "HC3", "adjust": True}
    whole, without = (bh.ols("y ~ x + g", rows, **robust) for rows in (data, data.drop(7)))
    close([whole.stats.f, *whole.stats.f_df], [without.stats.f, *without.stats.f_df], 1e-7)
    assert "1 of its 5 restrictions" in whole.overall_test.note


def test_the_printout_says_when_robust_errors_would_change_a_conclusion(tmp_path):
    rng = np.random.default_rng(3)
    x = rng.lognormal(size=200)
    model = bh.ols("y ~ x", {"x": x, "y": x * rng.normal(size=200)})
    assert column(model, "p_value")[1] < 0.01 < 0.1 < column(model.with_errors("HC3"), "p_value")[1]
    model.save(tmp_path / "m.bh")
    for shown in (model, bh.load(tmp_path / "m.bh")):
        assert "Robust errors would change the conclusion on 'x'" in " ".join(str(shown).split())
    assert "Robust errors" not in str(bh.ols("y ~ x + z", wave()))


@pytest.mark.parametrize("b", [0.02, 0.05, 0.14, 0.3])
def test_fixed_b_critical_values_are_kiefer_and_vogelsangs_or_a_little_more(b):
    df, scale = fixed_b(round(1000 * b) - 1, 1000)
    published = 1.96 + 2.9694 * b + 0.416 * b**2 - 0.5324 * b**3
    assert 0.99 < stats.t.ppf(0.975, df) / scale / published < 1 + b / 5


@pytest.mark.simulation
def test_newey_west_keeps_its_size_among_the_other_errors():
    def p_value(seed):
        x, y = np.random.default_rng(seed).normal(size=(2, 60))
        model = bh.ols("y ~ x", {"t": np.arange(60), "x": x, "y": y}, time="t")
        return model.robustness()["x"].p_values["HAC"]

    assert np.mean([p_value(seed) < 0.05 for seed in range(300)]) < 0.085


def test_errors_over_time_follow_the_tables_own_time():
    data = wave(90).assign(date=pd.date_range("2001-01-01", periods=90, freq="MS"))
    shuffled = data.sample(frac=1, random_state=0)
    close(bh.ols("y ~ x", shuffled, lags=4).vcov, bh.ols("y ~ x", data, lags=4, time="i").vcov)


@pytest.mark.parametrize(
    ("formula", "overlap"),
    [
        ("lead(trailing_sum(y, 12), 12) ~ x", 11),
        ("trailing_mean(y, 12) ~ lag(x, 12)", 11),
        ("diff(y, k = 4) ~ x", 3),
        ("I(lead(y, 6) - y) ~ x", 5),
        ("y ~ lag(x, 3)", 2),
        ("lead(y) ~ trailing_sum(x, 12)", 0),
    ],
)
def test_the_overlap_is_read_from_both_sides(formula, overlap):
    assert bh.ols(formula, wave(90), time="i")._design.timing.overlap == overlap

"""Fits of additive models, against mgcv, SciPy's splines and definitions written out in full."""

import numpy as np
import polars as pl
import pytest
from scipy import integrate, interpolate, optimize, signal

import betahat as bh
from betahat.smooths import estimation

PENGUINS = bh.example("penguins").drop_nulls()


def curved(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=n), rng.normal(size=n)
    y = np.sin(7 * x) + 0.5 * z + 0.3 * rng.normal(size=n)
    return {"x": x, "z": z, "y": y, "w": rng.uniform(size=n), "g": rng.choice(list("abc"), n)}


def test_curves_by_a_factor_are_those_of_mgcv():
    model = bh.gam("body_mass_g ~ s(flipper_length_mm, by = sex)", PENGUINS, errors="classical")
    new = {"sex": ["female", "female", "male", "male"], "flipper_length_mm": [185, 210, 190, 220]}
    band = model.predict_interval(new, kind="confidence")
    assert band["prediction"].to_list() == pytest.approx([3344.6, 4537.1, 3934.7, 5438.8], abs=12)
    assert band["std_error"].to_list() == pytest.approx([45.9, 50.0, 51.0, 53.9], rel=0.2)
    assert model.coefficients["term"].to_list() == ["(Intercept)", "sexmale"]
    assert model.coefficients["estimate"].to_list() == pytest.approx([3993.8, 420.0], abs=5)
    assert model.smooths.columns == ["term", "edf", "statistic", "p_value"]
    assert model.smooths["term"][1] == "s(flipper_length_mm):sexmale"
    assert model.smooths["edf"].to_list() == pytest.approx([4.21, 5.18], abs=0.4)


def test_a_gamma_fit_is_that_of_mgcv():
    model = bh.gam("body_mass_g ~ s(flipper_length_mm) + sex", PENGUINS, family="gamma")
    new = {"sex": ["male"] * 3, "flipper_length_mm": [185, 200, 220]}
    assert model.predict(new) == pytest.approx([3761.3, 4135.5, 5457.6], rel=0.003)
    assert model.ratios()["ratio"][1] == pytest.approx(np.exp(0.10645), abs=1e-3)


def test_the_penalty_minimises_the_restricted_likelihood():
    x = np.repeat(np.arange(8.0), 5)
    y = np.sin(x) + np.random.default_rng(1).normal(size=40) / 2
    splines = interpolate.CubicSpline(np.arange(8), np.eye(8), bc_type="natural")
    fine = np.linspace(0, 7, 7001)
    roughness = integrate.simpson(
        splines(fine, 2)[:, :, None] * splines(fine, 2)[:, None], fine, axis=0
    )
    basis = splines(x)

    def hat(log):
        return basis @ np.linalg.solve(basis.T @ basis + np.exp(log) * roughness, basis.T)

    def criterion(log):
        volume = np.linalg.slogdet(basis.T @ basis + np.exp(log) * roughness)[1]
        return 38 * np.log(y @ (y - hat(log) @ y)) + volume - 6 * log

    best = hat(optimize.minimize_scalar(criterion, bounds=(-8, 8)).x)
    model = bh.gam("y ~ s(x)", {"x": x, "y": y})
    assert model.fitted == pytest.approx(best @ y, abs=1e-3)
    assert model.edf == model.stats.edf == pytest.approx(best.trace(), abs=0.01)
    beyond = model.predict({"x": [7, 7.2, 7.4]})
    assert np.diff(beyond, 2) == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial", "tweedie"])
def test_without_a_smooth_it_is_the_glm(family):
    data = curved()
    data["y"] = np.random.default_rng(0).poisson(np.exp(data["y"]))
    options = {"family": family, "weights": "w", "errors": "HC0"}
    ours, glm = (fit("y ~ z + g + offset(x)", data, **options) for fit in (bh.gam, bh.glm))
    for key in ("estimate", "std_error"):
        assert ours.coefficients[key].to_list() == pytest.approx(glm.coefficients[key], rel=2e-3)


@pytest.mark.parametrize("outcome", ["y", "y > 0"])
def test_long_tables_get_the_same_fit_from_bins(monkeypatch, outcome):
    data, formula = curved(3000), f"{outcome} ~ s(x, by = g) + s(w, by = z)"
    exact = bh.gam(formula, data)
    monkeypatch.setattr(estimation, "_LONG_TABLE", 0)
    binned = bh.gam(formula, data)
    assert binned.fitted == pytest.approx(exact.fitted, abs=2e-3)
    errors = [model.curves()["std_error"].to_numpy() for model in (binned, exact)]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)


def test_frequency_weights_repeat_rows():
    data = pl.DataFrame(curved(100) | {"n": np.arange(100) % 3 + 1})
    weighted = bh.gam("y ~ s(x, k = 8) + z", data, frequency_weights="n")
    repeated = bh.gam("y ~ s(x, k = 8) + z", data[np.repeat(np.arange(100), data["n"])])
    assert weighted.smooths.row(0)[1:3] == pytest.approx(repeated.smooths.row(0)[1:3], rel=1e-4)


def test_a_number_as_by_gives_a_varying_coefficient():
    data = curved()
    data["y"] = data["y"] - np.sin(7 * data["x"]) + data["z"] * np.cos(4 * data["x"])
    slopes = bh.gam("y ~ s(x, by = z)", data).effects("z", at={"x": [0.2, 0.8]}).table
    assert slopes["estimate"].to_list() == pytest.approx(0.5 + np.cos([0.8, 3.2]), abs=0.12)


@pytest.mark.parametrize("options", [{}, {"cluster": np.arange(300) % 20}])
@pytest.mark.parametrize("far", [20, 1e9])
def test_an_outlier_in_x_moves_nothing_else(far, options):
    data = curved()
    clean = bh.gam("y ~ s(x) + z", data, **options)
    model = bh.gam("y ~ s(x) + z", data | {"x": np.r_[far, data["x"][1:]]}, **options)
    new = {"x": np.linspace(0.05, 0.95, 10), "z": np.zeros(10)}
    ours, theirs = (fit.predict_interval(new, kind="confidence") for fit in (model, clean))
    assert ours.to_numpy() == pytest.approx(theirs.to_numpy(), abs=0.03)


def test_a_skewed_predictor_is_followed_where_it_is_dense():
    rng = np.random.default_rng(0)
    x = rng.lognormal(sigma=1.5, size=500)
    model = bh.gam("y ~ s(x)", {"x": x, "y": np.log(x) + 0.3 * rng.normal(size=500)})
    assert np.std(model.fitted - np.log(x)) < 0.15


@pytest.mark.parametrize("count", [2, 3, 5])
def test_few_distinct_values_are_each_a_knot(count):
    x = np.arange(200) % count
    y = 100 * (x % 2) + np.random.default_rng(0).normal(size=200)
    model = bh.gam("y ~ s(x, k = 30)", {"x": x, "y": y})
    assert model.predict({"x": range(count)}) == pytest.approx(
        [y[x == value].mean() for value in range(count)], abs=0.02
    )


def test_dependent_errors_are_not_fitted_as_wiggles():
    rng, time = np.random.default_rng(3), np.arange(400)
    series = {"t": time, "y": time / 100 + signal.lfilter([1], [1, -0.9], rng.normal(size=400))}
    groups = {"t": time // 20, "y": rng.normal(size=20)[time // 20] + rng.normal(size=400) / 3}
    for data, role in ((series, "time"), (groups, "cluster")):
        naive = bh.gam("y ~ s(t)", data)
        assert naive.edf > 9
        assert bh.gam("y ~ s(t)", data, **{role: "t"}).edf < 4
        assert naive.with_errors(**{role: "t"}).edf < 4


def test_overdispersion_is_not_fitted_as_wiggles():
    rng = np.random.default_rng(0)
    data = {"x": rng.uniform(size=400), "y": rng.poisson(200 * rng.gamma(1, size=400))}
    smooth = bh.gam("y ~ s(x)", data, family="poisson").smooths.row(0, named=True)
    assert smooth["edf"] < 3
    assert smooth["p_value"] > 0.05


@pytest.mark.simulation
def test_the_test_holds_its_size_and_the_band_covers():
    alarms, covered = [], []
    for seed in range(100):
        data = curved(80, seed)
        model = bh.gam("y ~ s(x) + s(w) + z", data)
        band, truth = model.predict_interval(data, kind="confidence"), np.sin(7 * data["x"])
        alarms.append(model.smooths["p_value"][1] < 0.05)
        covered.append(
            (band["low"] - truth - 0.5 * data["z"] < 0)
            & (band["high"] - truth - 0.5 * data["z"] > 0)
        )
    assert np.mean(alarms) <= 0.08
    assert 0.92 < np.mean(covered) < 0.985


def test_prediction_intervals_follow_the_spread():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=3000)
    data = pl.DataFrame({"x": x, "y": np.sin(7 * x) + (0.1 + x) * rng.normal(size=3000)})
    new = data[600:]
    ends = bh.gam("y ~ s(x)", data[:600]).predict_interval(new)
    is_inside = (ends["low"] < new["y"]) & (new["y"] < ends["high"])
    for half in (new["x"] < 0.5, new["x"] >= 0.5):
        assert 0.92 < is_inside.filter(half).mean() < 0.98


def test_separation_leaves_finite_estimates_and_a_note():
    data = curved()
    labels = np.where(abs(data["x"] - 0.5) > 0.2, "out", "in")
    model = bh.gam("y ~ s(x)", data | {"y": labels})
    assert model.family == "binomial"
    assert list(model.predict_class({"x": [0.1, 0.5, 0.9]})) == ["out", "in", "out"]
    assert model.smooths["p_value"][0] < 1e-3
    assert "Separation" in str(model)


def test_a_level_of_one_row_gets_a_flat_curve():
    data = curved()
    model = bh.gam("y ~ s(x, by = g)", data | {"g": np.r_[["q"], data["g"][1:]]})
    assert model.coefficients["std_error"][3] == pytest.approx(model.stats.rmse, rel=0.15)


def test_a_line_beside_its_smooth_changes_no_prediction():
    data = curved()
    both, alone = bh.gam("y ~ x + s(x)", data), bh.gam("y ~ s(x)", data)
    assert both.predict(data) == pytest.approx(alone.predict(data), abs=2e-3)
    assert both.curves()["low"].is_finite().all()


def test_a_saved_model_gives_the_same_answers(tmp_path):
    data = curved()
    model = bh.gam("y ~ s(x, by = g) + z", data)
    model.save(tmp_path / "model.bh")
    loaded = bh.load(tmp_path / "model.bh")
    assert str(loaded) == str(model)
    assert loaded.predict_interval(data).equals(model.predict_interval(data))
    assert [len(fit.plot().axes) for fit in (model, loaded)] == [3, 3]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(g)", "needs numbers"),
        ("y ~ s(x, z)", "of one column"),
        ("y ~ s(x):s(z)", "multiplies smooths"),
        ("y ~ log(s(x))", "must be a term"),
        ("y ~ s(x, k = 2)", "from 3 to 100"),
        ("y ~ s(I(0 * x))", "values that vary"),
        ("g ~ s(x)", "two classes"),
    ],
)
def test_what_cannot_be_fitted_is_named(formula, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.gam(formula, curved())


@pytest.mark.parametrize("name", ["ols", "glm", "lasso", "forest", "knn"])
def test_other_models_point_to_gam(name):
    with pytest.raises(bh.BetahatError, match="Use gam"):
        getattr(bh, name)("y ~ s(x)", curved())


def test_the_band_of_a_straight_curve_does_not_pinch_where_it_crosses_zero():
    x = np.linspace(-1, 1, 100)
    model = bh.gam("y ~ s(x)", {"x": x, "y": x + np.resize([0.5, -0.5], 100)})
    # The mean of all the rows has an error of 0.05, and no point is known much better.
    assert model.curves(points=101)["std_error"].min() > 0.04


def test_a_level_with_fewer_rows_than_knots_still_gets_a_test():
    rng = np.random.default_rng(3)
    x = rng.lognormal(size=20) ** 3
    y = np.sin(np.log(x)) + 0.2 * rng.standard_t(2, 20)
    data = {"x": x, "y": y, "g": rng.choice(list("abc"), 20, p=[0.6, 0.3, 0.1])}
    assert bh.gam("y ~ s(x, by = g) + exp(-20 * x)", data).smooths["p_value"].is_between(0, 1).all()

from functools import partial

import numpy as np
import pandas as pd
import pytest
from support import close, wave

import betahat as bh

MODELS = {
    "best ols": lambda formula, data: bh.compare(formula, data, ["ols"]).best,
    "ridge": bh.ridge,
    "lasso": bh.lasso,
    "knn": bh.knn,
    "tree": bh.tree,
    "forest": partial(bh.forest, n_estimators=60),
    "boost": bh.boost,
}
each_model = pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)


def uneven(rows, rng):
    data = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=list("abc")).assign(
        sd=lambda d: 0.3 + 1.5 * d.b.abs()
    )
    return data.assign(y=3 * data.a + data.sd * rng.normal(size=rows))


@each_model
@pytest.mark.simulation
def test_intervals_cover_and_widen_where_errors_are_larger(fit):
    rng, covered = np.random.default_rng(0), []
    for _ in range(12):
        new = uneven(1000, rng)
        interval = fit("y ~ a + b + c", uneven(400, rng)).predict_interval(new, level=0.9)
        inside = new.y.between(interval.low, interval.high)
        covered.append([inside.mean(), inside[new.sd > 1.3].mean()])
    overall, noisiest = np.mean(covered, axis=0)
    assert 0.88 <= overall <= 0.93
    assert noisiest >= 0.85


@each_model
def test_new_rows_are_treated_alike_by_every_model(fit, tmp_path):
    fit("y ~ x + z + g", wave(60)).save(tmp_path / "m.bh")
    model, new = bh.load(tmp_path / "m.bh"), wave(3)[["g", "z", "x"]].assign(x=[0.1, np.nan, 1.5])
    with pytest.warns(bh.BetahatWarning, match="'x' is well outside.*1 row"):
        interval = model.predict_interval(new, level=0.8)
    assert list(interval.isna().sum(axis=1)) == [0, 0 if model._keeps_missing else 3, 0]
    assert list(model.extrapolates(new)) == [False, False, True]
    with pytest.raises(bh.BetahatError, match="'g' is 'q'"):
        model.predict(new.assign(g="q"))
    with pytest.raises(bh.BetahatError, match="too few to calibrate"):
        model.predict_interval(new, level=0.999)


def in_groups(groups, effects, rng):
    x = rng.normal(size=groups.size)
    return pd.DataFrame({"g": groups, "x": x, "y": x + effects[groups] + rng.normal(size=x.size)})


def coverage_and_width(model, new):
    interval = model.predict_interval(new, kind="conformal")
    return new.y.between(interval.low, interval.high).mean(), (interval.high - interval.low).mean()


@pytest.mark.simulation
def test_few_groups_still_cover_the_rows_of_new_groups():
    rng, figures = np.random.default_rng(0), []
    for _ in range(100):
        data = in_groups(np.arange(300) % 15, 2 * rng.normal(size=15), rng)
        new = in_groups(np.arange(500), 2 * rng.normal(size=500), rng)
        figures.append(coverage_and_width(bh.ols("y ~ x", data, cluster="g"), new))
    coverage, width = np.mean(figures, axis=0)
    assert coverage >= 0.93
    assert width <= 1.2 * 3.92 * np.sqrt(5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"absorb": "g", "cluster": "g"}),
        ("y ~ x + factor(g)", {"cluster": "g"}),
        ("y ~ x", {"absorb": "g", "cluster": "region"}),
        ("y ~ x", {"absorb": "g", "time": "g", "unit": "unit"}),
    ],
)
def test_a_model_of_known_groups_is_calibrated_on_further_rows_of_them(formula, options):
    rng = np.random.default_rng(0)
    effects = 5 * rng.normal(size=15)
    data, new = (in_groups(np.arange(1500) % 15, effects, rng) for _ in range(2))
    data = data.assign(region=data.g // 3, unit=np.arange(1500) // 15)
    coverage, width = coverage_and_width(bh.ols(formula, data, **options), new)
    assert 0.93 <= coverage <= 0.97
    close(width, 3.92, 0.08)


@pytest.mark.simulation
def test_intervals_follow_an_sd_that_grows_with_a_skewed_predictor():
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        x = rng.lognormal(0, 0.7, 1300)
        data = pd.DataFrame({"x": x, "y": x + x * rng.normal(size=x.size)})
        model, new = bh.ols("y ~ x", data[:300]), data[300:].sort_values("x")
        covered.append([coverage_and_width(model, rows)[0] for rows in (new[:100], new[-100:])])
    close(np.mean(covered, axis=0), [0.95, 0.95], 0.025)


def test_the_model_of_an_analysis_covers_where_the_sd_is_large():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 21_000)
    data = pd.DataFrame({"x": x, "y": x + (0.5 + x) * rng.normal(size=x.size)})
    model, new = bh.analyze("y ~ x", data[:1000], compare=False).model, data[1000:]
    interval = model.predict_interval(new)
    close(new.y.between(interval.low, interval.high).groupby(new.x // 2).mean(), [0.95] * 5, 0.025)
    few = bh.analyze("y ~ x", data[:12], compare=False).model
    assert few.predict_interval(data[:3]).notna().all(axis=None)


def test_a_row_is_not_judged_by_a_prediction_that_its_own_error_moved():
    rng = np.random.default_rng(0)
    data, new = (in_groups(np.arange(2000) % 2, np.zeros(2), rng) for _ in range(2))
    coverage, width = coverage_and_width(bh.ols("y ~ 1", data), new)
    assert 0.93 <= coverage <= 0.97
    close(width, 3.92 * np.sqrt(2), 0.06)


def test_over_time_the_calibration_walks_forward_and_says_so():
    model = bh.ridge("y ~ x", wave(200), time="i")
    assert "guarantee is weaker" in str(model)
    assert model._calibration.n_scored == 100


@pytest.mark.parametrize("fit", [bh.ols, bh.ridge])
def test_a_logged_outcome_comes_back_without_bias(fit):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.repeat(["calm", "wild"], 10_000)})
    data["y"] = np.exp(1 + np.where(data.g == "calm", 0.2, 0.9) * rng.normal(size=20_000))
    model, new = fit("log(y) ~ g", data), {"g": ["calm", "wild"]}
    close(model.predict(new, original_units=True), np.exp(1 + np.array([0.2, 0.9]) ** 2 / 2), 0.03)
    close(
        model.predict_interval(new, original_units=True)["high"],
        np.exp(model.predict_interval(new)["high"]),
    )
    close(
        fit("sqrt(y) ~ g", data).predict(new, original_units=True), data.groupby("g").y.mean(), 0.03
    )

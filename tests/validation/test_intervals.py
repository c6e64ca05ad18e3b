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
    assert list(interval.isna().sum(axis=1)) == [0, 3, 0]
    assert list(model.extrapolates(new)) == [False, False, True]
    with pytest.raises(bh.BetahatError, match="'g' is 'q'"):
        model.predict(new.assign(g="q"))
    with pytest.raises(bh.BetahatError, match="too few to calibrate"):
        model.predict_interval(new, level=0.999)


def test_over_time_the_calibration_walks_forward_and_says_so():
    model = bh.ridge("y ~ x", wave(200), time="i")
    assert "guarantee is weaker" in str(model)
    assert model.calibration.n_scored == 100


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

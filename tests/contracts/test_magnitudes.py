"""Huge or tiny values give the fit of ordinary ones, or the refusal that least squares gives."""

from functools import partial

import numpy as np
import pytest
from support import close, wave

import betahat as bh

DATA = wave(120)
NOISE = {f"w{k}": np.sin(np.arange(120) ** 2 * (k + 1.5)) for k in range(130)}
PENALIZED = {
    "ridge": partial(bh.ridge, rule="1se"),
    "ridge by folds": partial(bh.ridge, cv=4, rule="1se"),
    "lasso": partial(bh.lasso, rule="1se"),
}
TREES = {
    "tree": bh.tree,
    "forest": partial(bh.forest, n_estimators=10),
    "boost": partial(bh.boost, n_estimators=10),
}
MODELS = PENALIZED | TREES | {"knn": bh.knn}


def scaled(name, unit):
    return DATA.assign(**{name: DATA[name] * unit})


@pytest.mark.parametrize("unit", [1e-100, 1e100])
@pytest.mark.parametrize("name", ["y", "x"])
@pytest.mark.parametrize("model", MODELS)
def test_units_change_nothing(model, name, unit):
    plain, fitted = (MODELS[model]("y ~ x + z", data) for data in (DATA, scaled(name, unit)))
    back = unit if name == "y" else 1
    close(fitted.fitted / back, plain.fitted, atol=1e-7)
    close(fitted.stats.r2, plain.stats.r2, 1e-7)


@pytest.mark.parametrize(("unit", "word"), [(1e-200, "small"), (1e200, "large")])
@pytest.mark.parametrize(
    ("model", "name"),
    [(model, "y") for model in MODELS] + [(model, "x") for model in MODELS if model not in TREES],
)
def test_what_cannot_be_squared_is_refused_by_name(model, name, unit, word):
    with pytest.raises(bh.BetahatError, match=f"values of {name} are too {word}.*Rescale"):
        MODELS[model]("y ~ x + z", scaled(name, unit))


def test_so_it_is_with_more_columns_than_rows():
    data = {"y": DATA.y, "x": DATA.x * 1e-200} | NOISE
    with pytest.raises(bh.BetahatError, match="values of x are too small"):
        bh.lasso("y ~ .", data)


@pytest.mark.parametrize("unit", [1e-300, 1e300])
@pytest.mark.parametrize("model", TREES)
def test_trees_need_only_the_order_of_a_predictor(model, unit):
    plain, fitted = (TREES[model]("y ~ x + z", data) for data in (DATA, scaled("x", unit)))
    close(fitted.fitted, plain.fitted)


@pytest.mark.parametrize("unit", [1e-80, 1, 1e5, 1e80])
def test_an_elastic_net_finds_a_clear_signal_in_any_units(unit):
    slopes = bh.elastic_net("y ~ x + z", scaled("y", unit)).estimate[1:] / unit
    exact = np.linalg.lstsq(DATA[["x", "z"]].assign(one=1), DATA.y)[0][:2]
    close(slopes, exact, rtol=0.03)

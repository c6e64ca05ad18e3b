"""What the shared design promises holds for each model that is built on it."""

import inspect
from functools import partial

import numpy as np
import pytest
from support import close, wave

import betahat as bh
from betahat.model import registry

OPTIONS = {
    "glm": {"family": "gaussian"},
    "ridge": {"penalty": 0.1},
    "lasso": {"penalty": 0.1},
    "elastic_net": {"penalty": 0.1},
    "tree": {"max_depth": 3},
    "bagging": {"n_estimators": 20},
    "forest": {"n_estimators": 20},
    "boost": {"n_estimators": 5},
    "knn": {"n_neighbors": 3},
}
MODELS = {
    name: partial(spec.function, **OPTIONS.get(name, {}))
    for name, spec in registry.MODELS.items()
    if spec.is_public and spec.predicts_rows and "number" in spec.outcomes
} | {
    "absorbed": lambda formula, data: bh.ols(formula.replace(" + g", ""), data, absorb="g"),
    "mixed": lambda formula, data: bh.mixed(f"{formula} + (1 | I(i %% 5))", data),
    "iv": lambda formula, data: bh.iv(f"{formula} | . - z + I(z^3)", data),
}
RESULTS = MODELS | {
    "rolling": partial(bh.rolling, window=20),
    "arima": partial(bh.arima, order=(1, 0, 0)),
    "cross_validate": bh.cross_validate,
    "compare": partial(bh.compare, models=["ols"]),
    "analyze": partial(bh.analyze, compare=False),
}
TREES = registry.names_where(lambda spec: spec.keeps_missing)
FORMULA = "y ~ x + z + g"


@pytest.mark.parametrize("name", [name for name in MODELS if name not in TREES])
def test_new_rows_go_by_name_and_a_missing_one_keeps_its_place(name):
    model, new = MODELS[name](FORMULA, wave()), wave(3)[["g", "z", "i", "x"]]
    new.loc[1, "x"] = np.nan
    with pytest.warns(bh.BetahatWarning, match="lacks 'x', and is NaN, in row 1"):
        close(model.predict(new), expected := model.predict(wave(3)) * [1, np.nan, 1])
    interval = model.predict_interval(new, level=0.8)
    close(interval.prediction, expected)
    assert interval.isna().sum(axis=1).tolist() == [0, 3, 0]


@pytest.mark.parametrize("name", TREES)
def test_trees_predict_a_gap_that_training_lacked_as_validation_does(name):
    data = wave(60).assign(x=lambda d: d.x.mask(d.i == 50), g=lambda d: d.g.mask(d.i == 52))
    model = MODELS[name](FORMULA, data[:48])
    tested = bh.cross_validate(FORMULA, data, MODELS[name], cv="holdout", time="i").predictions
    assert np.isfinite(tested[48:]).all()
    close(model.predict(data[48:]), tested[48:])
    assert model.predict_interval(data[48:], level=0.8).notna().all(axis=None)
    with pytest.warns(bh.BetahatWarning, match="every predictor, in every row"):
        model.predict(data.assign(x=np.nan, z=np.nan, g=None))


@pytest.mark.parametrize(
    "name", [name for name in MODELS if name not in ("absorbed", "iv", "mixed")]
)
def test_lags_need_their_earlier_rows(name):
    panel = wave(120).assign(firm=lambda d: d.i % 6, t=lambda d: d.i // 6)
    model = MODELS[name]("y ~ lag(x) + trailing_mean(z, 3)", panel, time="t", unit="firm")
    for rows in (panel[-6:], panel[-12:], panel[-1:]):
        for predict in (model.predict, model.predict_interval):
            with pytest.raises(bh.BetahatError, match="needs the earlier rows"):
                predict(rows)
    with pytest.warns(bh.BetahatWarning, match="12 rows"):
        close(model.predict(panel[-18:])[-6:], model.predict(panel)[-6:])


@pytest.mark.parametrize("name", MODELS)
def test_an_unseen_level_is_named_and_never_predicted(name):
    model = MODELS[name](FORMULA, wave())
    for predict in (model.predict, partial(model.predict_interval, level=0.8)):
        with pytest.raises(bh.BetahatError, match=r"\bg\b.*'q'"):
            predict(wave(2).assign(g=["a", "q"]))


@pytest.mark.parametrize("name", RESULTS)
def test_dropped_rows_are_counted_by_column(name):
    data = wave().assign(y=lambda d: d.y.mask(d.i.isin([3, 17])))
    assert "2 missing y" in " ".join(str(RESULTS[name](FORMULA, data)).split())


@pytest.mark.parametrize("name", RESULTS)
def test_an_infinite_outcome_is_never_just_dropped(name):
    data = wave().assign(y=lambda d: d.y.mask(d.i == 3, np.inf))
    with pytest.raises(bh.BetahatError, match="'y' is infinite in row 3"):
        RESULTS[name](FORMULA, data)


@pytest.mark.parametrize(
    "name", [name for name in bh.__all__ if inspect.isfunction(getattr(bh, name))]
)
def test_every_function_names_the_option_that_was_meant(name):
    function = getattr(bh, name)
    options = [
        own.name
        for own in inspect.signature(function).parameters.values()
        if own.kind is own.KEYWORD_ONLY
    ]
    for option in options:
        with pytest.raises(bh.BetahatError, match=f"Did you mean '{option}'"):
            function(**{option + option[-1]: 1})

"""Which model a comparison recommends, and what each of its models is fitted with."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close, wave

import betahat as bh


@pytest.mark.simulation
def test_a_modest_signal_in_few_rows_is_not_given_up_for_the_mean():
    rng, losses = np.random.default_rng(0), []
    for _ in range(25):
        data = pd.DataFrame(rng.normal(size=(2100, 5)), columns=list("abcdy"))
        data["y"] += 0.46 * (data.a + data.b)  # an R-squared of 0.3
        race, new = bh.compare("y ~ .", data[:100], ["ols", "lasso", "knn", "tree"]), data[100:]
        candidates = (fit("y ~ .", data[:100]) for fit in (bh.ols, bh.lasso, bh.knn, bh.tree))
        errors = [np.linalg.norm(own.predict(new) - new.y) for own in (race.best, *candidates)]
        losses.append(errors[0] / min(errors) - 1)
    assert np.mean(losses) < 0.03


@pytest.mark.simulation
def test_of_formulas_that_do_alike_the_shortest_is_recommended():
    rng, formulas = np.random.default_rng(0), [f"y ~ poly(x, {k})" for k in (5, 4, 3, 2, 1)]
    picks = []
    for _ in range(20):
        x = rng.uniform(-2, 2, 300)
        data = {"x": x, "y": x**2 + rng.normal(size=300)}
        picks.append(bh.compare("y ~ x", data, formulas).recommended)
    assert picks.count("y ~ poly(x, 2)") >= 18


def gappy():
    data = wave(150)
    return data.assign(z=data.z.mask(data.i % 3 == 0), g=data.g.mask(data.i % 7 == 0))


@pytest.mark.parametrize(
    "formula", ["y ~ x + z + g", "y ~ . - e - i", "y ~ x * ns(z, 2) + (z > 0)"]
)
def test_rows_that_lack_a_predictor_are_compared_too(formula):
    race = bh.compare(formula, gappy(), ["ols", "ridge", "knn", "tree"])
    assert not race.failures
    for name in race.leaderboard.model:
        assert np.isfinite(race[name].predictions).all()
    close(race["tree"].rmse, bh.cross_validate(formula, gappy(), "tree").rmse)
    assert np.isfinite(race.best.predict(gappy())).all()
    assert "were kept" in str(race)


def test_a_gap_is_filled_from_the_training_rows_alone():
    data = gappy()
    predictions = bh.compare("y ~ x + z", data, ["ols", "tree"], cv="holdout")["ols"].predictions
    is_test = np.isfinite(predictions)
    filled = data.fillna({"z": data.z[~is_test].median()})
    fit = smf.ols("y ~ x + z", filled[~is_test]).fit()
    close(predictions[is_test], fit.predict(filled[is_test]))


def test_with_no_tree_the_models_share_the_complete_rows():
    race = bh.compare("y ~ x", gappy(), ["ols", "y ~ x + z", "y ~ log(x)", "y ~ w"])
    assert race._design.sample.missing == {"z": 50}
    assert set(race.failures) == {"y ~ log(x)", "y ~ w"}
    close(race["ols"].rmse, bh.cross_validate("y ~ x", gappy().dropna(subset="z")).rmse)


def panel():
    data = wave(120).assign(firm=lambda d: d.i % 6, w=lambda d: 1.0 + d.i % 5)
    return data.assign(y=data.y + data.firm**2, q=(data.x + data.e).mask(data.i == 7))


FITS = {
    "absorbed": lambda data: bh.ols("y ~ x", data, absorb="firm"),
    "absorbed and clustered": lambda data: bh.ols("y ~ x", data, absorb="firm", cluster="firm"),
    "instrumented": lambda data: bh.iv("y ~ x | q", data),
    "weighted": lambda data: bh.ols("y ~ x + z", data, weights="w"),
    "weighted by an array": lambda data: bh.ols("y ~ x", data, weights=data.w.to_numpy()),
    "penalised": lambda data: bh.ridge("y ~ x + z", data, penalty=3),
    "shallow": lambda data: bh.tree("y ~ x + q", data, max_depth=2),
    "over time": lambda data: bh.ols("y ~ x", data, time="i"),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_a_fitted_model_is_refitted_with_its_whole_specification(fit):
    data, model = panel(), fit(panel())
    for result in (
        bh.compare("y ~ x", data, {"own": model}, cv="holdout")["own"],
        bh.cross_validate("y ~ x", data, model, cv="holdout"),
        bh.cross_validate(model, cv="holdout"),
    ):
        is_test = np.isfinite(result.predictions)
        close(result.predictions[is_test], fit(data[~is_test]).predict(data[is_test]), 1e-7)
        assert is_test[96:].all() == bool(model._sample.roles.time)


def test_the_best_model_keeps_its_absorbed_effects():
    data = panel()
    best = bh.compare("y ~ x", data, ["ols", "tree", FITS["absorbed"](data)]).best
    close(best.predict(data), smf.ols("y ~ x + C(firm)", data).fit().fittedvalues, 1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"errors": "HC1"},
        {"errors": "HAC", "lags": 3, "time": "i"},
        {"cluster": "firm", "errors": "CR1"},
        {"cluster": "firm", "absorb": "firm"},
        {"cluster": np.arange(120) // 6},
    ],
)
@pytest.mark.parametrize("group", [None, "batch"])
def test_the_best_of_fitted_models_keeps_its_standard_errors(options, group):
    data = wave(120).assign(firm=np.arange(120) // 8, batch=np.arange(120) % 10)
    model = bh.ols("y ~ x + z", data, **options)
    best = bh.compare("y ~ x + z", data, [model], group=None if "time" in options else group).best
    assert best.errors == model.errors
    close(best.vcov, model.vcov)

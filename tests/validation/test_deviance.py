"""Generalised linear models are tested out of sample on their deviance."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from support import close

import betahat as bh

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=120), "noise": RNG.normal(size=120)}).assign(
    fold=np.arange(120) % 4,
    years=RNG.uniform(0.2, 5, 120),
    trials=RNG.integers(1, 9, 120),
    claims=lambda d: RNG.poisson(d.years * np.exp(d.x / 2)),
    cured=lambda d: RNG.binomial(d.trials, 1 / (1 + np.exp(-d.x))),
    answer=lambda d: np.where(d.x + RNG.logistic(size=120) > 0, "yes", "no"),
)
BY_FOLD = {"group": "fold", "cv": "loo"}


def out_of_fold(formula, family, offset=None):
    predictions = np.empty(len(DATA))
    for fold in range(4):
        is_test = (DATA.fold == fold).to_numpy()
        train, test = (None if offset is None else offset[rows] for rows in (~is_test, is_test))
        fit = smf.glm(formula, DATA[~is_test], family=family, offset=train).fit(tol=1e-12)
        predictions[is_test] = fit.predict(DATA[is_test], offset=test)
    return predictions


def test_counts_keep_their_exposure_in_the_model_and_in_its_baseline():
    poisson = partial(bh.glm, family="poisson")
    result = bh.cross_validate("claims ~ x + offset(log(years))", DATA, poisson, **BY_FOLD)
    full, empty = (
        out_of_fold(f"claims ~ {terms}", sm.families.Poisson(), np.log(DATA.years))
        for terms in ("x", "1")
    )
    deviance, baseline = (mean_poisson_deviance(DATA.claims, means) for means in (full, empty))
    close(result.predictions, full, 1e-7)
    close([result.deviance, result.score, result.r2], [deviance, deviance, 1 - deviance / baseline])
    close(result.table.residual, DATA.claims - full, 1e-6)
    assert (result.metric, list(result.folds)) == (
        "deviance",
        ["n_test", "train_deviance", "deviance"],
    )


@pytest.mark.parametrize("model", ["glm", "fitted"])
def test_labels_are_scored_by_twice_their_log_loss(model):
    model = bh.glm("answer ~ x", DATA) if model == "fitted" else model
    result = bh.cross_validate("answer ~ x", DATA, model, **BY_FOLD)
    chances = out_of_fold("I(1.0 * (answer == 'yes')) ~ x", sm.families.Binomial())
    close(result.deviance, 2 * log_loss(DATA.answer, chances))
    assert "log_loss" in str(result)


def test_each_trial_counts():
    result = bh.cross_validate("cbind(cured, trials - cured) ~ x", DATA, "glm", **BY_FOLD)
    family = sm.families.Binomial()
    chances = out_of_fold("cured + I(trials - cured) ~ x", family)
    total = sm.families.Binomial().deviance(DATA.cured / DATA.trials, chances, DATA.trials)
    close(result.deviance, total / DATA.trials.sum())


def test_importance_and_curves_follow_the_log_loss():
    model = bh.glm("answer ~ x + noise", DATA)
    for importance in (model.importance(), model.importance(DATA)):
        assert importance["x"] > 0.1 > abs(importance["noise"])
        assert "log loss" in importance.description
    curve = bh.learning_curve(model, shares=[0.5, 1])
    close(curve.table.log_loss.iloc[-1], bh.cross_validate(model).score)


def test_a_comparison_takes_the_deviance_of_its_models_family():
    models = {"ols": "ols", "poisson": partial(bh.glm, family="poisson")}
    means = out_of_fold("claims ~ x", sm.families.Poisson())
    race = bh.compare("claims ~ x", DATA, models, **BY_FOLD)
    close(race["poisson"].score, mean_poisson_deviance(DATA.claims, means))
    assert race["ols"].predictions.min() > 0
    race = bh.compare("claims ~ x", DATA, models, metric="rmse", **BY_FOLD)
    close(race["poisson"].score, np.sqrt(np.mean((DATA.claims - means) ** 2)))
    race = bh.compare("claims ~ x + offset(log(years))", DATA, models, **BY_FOLD)
    assert "add the offset to the outcome" in race.failures["ols"]
    means = out_of_fold("claims ~ 1", sm.families.Poisson(), np.log(DATA.years))
    close(race["mean"].predictions, means, 1e-7)


def test_fitted_curves_and_the_split_of_the_error_are_on_the_outcomes_scale():
    poisson = partial(bh.glm, family="poisson")
    drawn = bh.fitted_curves("claims ~ x", DATA, {"poisson": poisson}).table
    peer = smf.glm("claims ~ x", DATA, family=sm.families.Poisson()).fit(tol=1e-12)
    close(drawn.poisson, peer.predict(drawn), 1e-7)
    # With a coefficient for each level, every link predicts the levels' means.
    data, options = DATA.assign(high=DATA.x > 0), {"values": [1, 2], "repeats": 2, "metric": "rmse"}
    formula = "claims ~ I(high * {k})"
    close(
        bh.bias_variance(formula, data, poisson, **options).table.error,
        bh.bias_variance(formula, data, "ols", **options).table.error,
        1e-7,
    )
    with pytest.raises(bh.BetahatError, match="normal noise"):
        bh.bias_variance(formula, data, poisson, truth="years", values=[1, 2])


def test_several_classes_get_a_probability_each():
    data = DATA.assign(grade=np.array(list("abc"))[np.digitize(DATA.x + DATA.noise, [-0.5, 0.7])])
    result = bh.cross_validate("grade ~ x", data, "glm", **BY_FOLD)
    peer = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12)
    chances = cross_val_predict(
        peer, data[["x"]], data.grade, cv=PredefinedSplit(data.fold), method="predict_proba"
    )
    close(result.predictions, chances, 1e-6)
    close(result.table[["p_a", "p_b", "p_c"]], chances, 1e-6)
    close(result.deviance, 2 * log_loss(data.grade, chances), 1e-7)
    assert result.table.outcome.tolist() == data.grade.tolist()
    assert list(result.scores()) == ["train_log_loss", "log_loss", "brier", "auc", "accuracy", "r2"]
    assert result.plot().axes[0].has_data()
    ordinal = bh.glm("factor(grade, levels=c('a', 'b', 'c')) ~ x + years", data, family="ordinal")
    assert 0.1 < bh.cross_validate(ordinal).r2 < ordinal.stats.pseudo_r2
    assert ordinal.importance().names[0] == "x"

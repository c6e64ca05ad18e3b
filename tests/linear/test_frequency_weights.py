"""Every result is that of the table with each row repeated."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from support import close, column

import betahat as bh


def table(n=80, most=5):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=n) / 2
    return pd.DataFrame(
        {
            "x": x,
            "g": rng.choice(list("abc"), n),
            "a": rng.integers(9, size=n),
            "b": rng.integers(6, size=n),
            "w": rng.uniform(0.5, 2, n),
            "f": rng.integers(most, size=n),
            "y": 3 + x + rng.uniform(size=n) * x,
            "n": rng.poisson(1 + 2 * x * rng.exponential(size=n)),
            "yes": rng.logistic(size=n) < x - 0.7,
        }
    )


def repeated(data):
    return data.loc[data.index.repeat(data.f)].reset_index(drop=True)


def same_fit(got, want):
    for name in ("estimate", "std_error", "ci_low", "p_value"):
        close(column(got, name), column(want, name), 1e-6)
    for name, value in asdict(want.stats).items():
        close(getattr(got.stats, name), value, 1e-6)


ERRORS = [
    {},
    *({"errors": kind} for kind in ("classical", "HC0", "HC1", "HC2", "HC3", "cosine")),
    {"errors": "HC3", "adjust": True, "weights": "w"},
    {"errors": "HAC", "lags": 3},
    {"cluster": "a"},
    {"cluster": ["a", "b"]},
    {"cluster": "a", "errors": "CR1", "weights": "w"},
    {"cluster": "a", "errors": "jackknife"},
    {"absorb": ["a", "b"], "errors": "HC3"},
    {"absorb": "b", "errors": "HC3", "adjust": True},
    {"absorb": ["a", "b"], "cluster": "a"},
]


@pytest.mark.parametrize("options", ERRORS, ids=str)
@pytest.mark.parametrize(
    ("fit", "left", "family"),
    [(bh.ols, "y", {}), (bh.glm, "n", {"family": "poisson"}), (bh.glm, "yes", {})],
)
def test_every_type_of_errors(fit, left, family, options):
    data, formula = table(), f"{left} ~ x + g"
    got = fit(formula, data, frequency_weights="f", **family, **options)
    same_fit(got, fit(formula, repeated(data), **family, **options))


@pytest.mark.parametrize("family", ["gamma", "gaussian", "negative_binomial"])
def test_families_with_a_parameter(family):
    data, options = table(), {"family": family, "weights": "w"}
    formula = "n ~ x" if family == "negative_binomial" else "y ~ x"
    got = bh.glm(formula, data, frequency_weights="f", **options)
    same_fit(got, bh.glm(formula, repeated(data), **options))


def test_many_observations_of_which_few_have_leverage():
    data = table(400, 30)
    data.loc[:2, ["x", "f"]] = [[40.0, 1], [30.0, 2], [25.0, 3]]
    options = {"errors": "HC3", "adjust": True}
    got = bh.ols("y ~ x + g", data, frequency_weights="f", **options)
    same_fit(got, bh.ols("y ~ x + g", repeated(data), **options))


def test_a_census_costs_no_more_than_its_table(tmp_path):
    counts = np.array([4e9, 1e9, 2e9, 3e9])
    data = {"y": [0, 1, 0, 1], "x": [0, 0, 1, 1], "f": counts}
    for errors in (None, "HC3"):
        model = bh.glm("y ~ x", data, frequency_weights="f", errors=errors, adjust=bool(errors))
        close(column(model)[1], np.log(6))
        close(column(model, "std_error")[1], np.sqrt((1 / counts).sum()), 1e-5)  # Woolf's
    assert "4 used for 10,000,000,000 observations" in str(model)
    model.save(tmp_path / "model.bh")
    with pytest.raises(bh.BetahatError, match="limit"):
        bh.ols("y ~ x", data, frequency_weights="f").influence()


def test_methods_count_observations_and_give_a_value_for_each_row(tmp_path):
    data = table()
    got, want = (
        bh.ols("y ~ x + g", data, frequency_weights="f"),
        bh.ols("y ~ x + g", repeated(data)),
    )
    assert got.rows.tolist() == np.flatnonzero(data.f).tolist()
    close(got.residuals.repeat(data.f[data.f > 0]), want.residuals, atol=1e-9)
    close(got.check()["white"].statistic, want.check()["white"].statistic, 1e-7)
    close(got.influence().cooks_d, want.influence().cooks_d, 1e-7)
    close(got.predict_interval(data), want.predict_interval(data))
    close(bh.anova(got).table.sum_sq, bh.anova(want).table.sum_sq)
    logits = bh.glm("yes ~ x", data, frequency_weights="f"), bh.glm("yes ~ x", repeated(data))
    close(*(model.effects("x").table.estimate for model in logits), 1e-6)
    got.save(tmp_path / "model.bh")
    loaded = bh.load(tmp_path / "model.bh")
    close(loaded.with_errors("HC1", data=data).vcov, want.with_errors("HC1").vcov)
    with pytest.raises(bh.BetahatError, match="weights"):
        loaded.with_data(data.assign(f=data.f * 2))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"frequency_weights": "w"}, "whole number"),
        ({"frequency_weights": "f - 1"}, "0 or more"),
        ({"frequency_weights": "f", "time": "x"}, "a time can have only one"),
    ],
)
def test_what_is_no_frequency(options, cause):
    with pytest.raises(bh.BetahatError, match=cause):
        bh.ols("y ~ x", table(), **options)

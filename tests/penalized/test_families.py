"""Penalised fits of classes, counts and amounts."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from support import close, wave

import betahat as bh
from betahat.penalized.glm import choice, walk

PENGUINS = bh.example("penguins").drop_nulls()


def table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)) + 0.7 * rng.normal(size=(rows, 1))
    eta = x[:, :3] @ [0.8, -0.6, 0.3]
    x = x * rng.uniform(0.1, 9, columns) + 5
    data = pd.DataFrame(x).add_prefix("x")
    outcomes = {
        "yes": rng.logistic(size=rows) < 2 * eta,
        "kind": np.array(list("abcd"))[
            (np.outer(eta, [-2, 0, 1, 2]) + rng.gumbel(size=(rows, 4))).argmax(axis=1)
        ],
        "count": rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, rows)),
        "amount": rng.gamma(2, 500 * np.exp(eta)),
    }
    right = " + ".join(data.columns)
    return (
        data.assign(**outcomes, w=rng.uniform(0.2, 3, rows), o=rng.normal(size=rows) / 4),
        x,
        right,
    )


def probit_score(y, eta):
    return stats.norm.pdf(eta) * np.where(y, 1 / stats.norm.cdf(eta), -1 / stats.norm.sf(eta))


# The outcome, the options, and the slope of minus half the deviance in the linear predictor.
FAMILIES = {
    "logit": ("yes", {}, lambda y, eta: y - special.expit(eta)),
    "probit": ("yes", {"link": "probit"}, probit_score),
    "poisson": ("count", {"family": "poisson"}, lambda y, eta: y - np.exp(eta)),
    "negative_binomial": (
        "count",
        {"family": "negative_binomial", "theta": 2},
        lambda y, eta: (y - np.exp(eta)) / (1 + np.exp(eta) / 2),
    ),
    "gamma": ("amount", {"family": "gamma"}, lambda y, eta: y / np.exp(eta) - 1),
    "tweedie": (
        "count",
        {"family": "tweedie", "power": 1.3},
        lambda y, eta: (y - np.exp(eta)) * np.exp(-0.3 * eta),
    ),
}


def require_optimal(model, x, weights, l1_ratio, score, offset=0.0):
    """Along the whole path, with x1 unpenalised."""
    shares = weights / weights.sum()
    scales = np.sqrt(shares @ (x - shares @ x) ** 2)
    path = model.coefficient_path.to_numpy().reshape(len(model.path), -1, x.shape[1] + 1)
    for penalty, lines in zip(model.path.penalty, path, strict=True):
        residuals = shares * score(lines[:, :1] + lines[:, 1:] @ x.T + offset)
        slopes, each = lines[:, 1:] * scales, penalty * (np.arange(x.shape[1]) != 1)
        gradient = residuals @ (x - shares @ x) / scales - each * (1 - l1_ratio) * slopes
        margin = 1e-8 if penalty == model.penalty else 2e-5
        assert np.abs(residuals.sum(axis=1)).max() < margin
        assert np.abs(gradient - each * l1_ratio * np.sign(slopes))[slopes != 0].max() < margin
        assert (np.abs(gradient) <= each * l1_ratio + margin).all()


@pytest.mark.parametrize(("l1_ratio", "columns"), [(0, 8), (1, 8), (0.4, 8), (0, 150), (1, 150)])
@pytest.mark.parametrize("name", FAMILIES)
def test_the_path_meets_the_optimality_conditions(name, l1_ratio, columns):
    (data, x, right), (left, options, score) = table(70, columns), FAMILIES[name]
    data["x7"] = x[:, 7] = x[:, 6]
    model = bh.elastic_net(
        f"{left} ~ {right} + offset(o)",
        data,
        l1_ratio=l1_ratio,
        weights="w",
        unpenalized="x1",
        cv="holdout",
        **options,
    )
    y, weights = data[left].to_numpy(float), data.w.to_numpy()
    require_optimal(model, x, weights, l1_ratio, lambda eta: score(y, eta), data.o.to_numpy())
    assert len(model.path) == 100
    assert not l1_ratio or list(model.path.n_selected[:2] > 1) == [False, True]


@pytest.mark.parametrize(("l1_ratio", "columns"), [(0, 5), (1, 5), (0.4, 5), (0, 150), (1, 150)])
def test_several_classes_meet_the_optimality_conditions(l1_ratio, columns):
    data, x, right = table(80, columns)
    model = bh.elastic_net(
        f"kind ~ {right}", data, l1_ratio=l1_ratio, weights="w", unpenalized="x1", cv="holdout"
    )
    y = pd.get_dummies(data.kind).to_numpy(float).T
    require_optimal(model, x, data.w.to_numpy(), l1_ratio, lambda eta: y - special.softmax(eta, 0))
    close(model.predict(data), special.softmax(model.estimate @ np.insert(x, 0, 1, 1).T, 0).T)


def test_several_classes_agree_with_glmnet():
    formula = "species ~ bill_length_mm + bill_depth_mm + flipper_length_mm"
    model = bh.lasso(formula, PENGUINS, penalty=0.02)
    want = [
        [16.5373895, -0.55481912, 0.26249995, 0],
        [-3.6441043, 0.03171460, 0, -0.00593017],
        [-12.8932852, 0, -1.01109436, 0.12964703],
    ]
    close(model.estimate, want, 1e-4)
    assert model.coefficients.columns == ["class", "term", "estimate"]
    assert (model.family, model.classes) == ("multinomial", ("Adelie", "Chinstrap", "Gentoo"))


@pytest.mark.parametrize(("left", "columns"), [("yes", 6), ("kind", 6), ("yes", 120)])
def test_validation_equals_separate_fits_of_each_fold(left, columns):
    data, x, right = table(90, columns)
    groups, penalties, y = np.arange(90) % 3, [1.0, 0.1], data[left].to_numpy()
    model = bh.ridge(f"{left} ~ {right}", data, penalty=penalties, group=groups, cv="loo")
    losses = np.zeros(2)
    for train in groups != np.arange(3)[:, None]:
        scaled = (x - x[train].mean(axis=0)) / x[train].std(axis=0)
        for index, penalty in enumerate(penalties):
            peer = LogisticRegression(C=1 / (60 * penalty), tol=1e-10, solver="newton-cholesky")
            predictions = peer.fit(scaled[train], y[train]).predict_proba(scaled[~train])
            losses[index] += log_loss(y[~train], predictions) / 3
    close(model.path.log_loss, losses, 1e-5)


@pytest.mark.parametrize(
    ("left", "family"), [("yes", None), ("kind", None), ("count", "poisson"), ("amount", "gamma")]
)
def test_folds_that_share_their_passes_score_as_exact_ones_do(monkeypatch, left, family):
    monkeypatch.setattr(choice, "_SMALL_TABLE", 0)
    data, _, right = table(3_000, 5)
    data["rare"] = (np.arange(3_000) % 500 == 0) * 1.0
    formula = f"{left} ~ {right} + rare"
    model = bh.lasso(formula, data, family=family)
    exact = bh.lasso(formula, data, family=family, penalty=list(model.path.penalty[::11]))
    close(model.path.iloc[::11, 2], exact.path.iloc[:, 2], 2e-3)
    close(
        model.estimate,
        bh.lasso(formula, data, family=family, penalty=model.penalty).estimate,
        1e-7,
        1e-9,
    )
    close(model.path, bh.lasso(formula, data, family=family, n_jobs=1).path, 0)


def test_a_tall_table_takes_few_passes(monkeypatch):
    data, _, right = table(20_000, 12)
    steps, advance = [], walk.Walk.advance
    monkeypatch.setattr(walk.Walk, "advance", lambda *given: steps.append(1) or advance(*given))
    bh.lasso(f"yes ~ {right}", data)
    assert len(steps) <= 20


def test_knots_are_learned_in_each_fold_and_time_walks_forward():
    data, formula = wave(150), "I(y + 3 * e > 1) ~ ns(x, 3) + z"
    model = bh.lasso(formula, data, time="i", cv=3, penalty=[0.05, 0.01])
    alone = bh.cross_validate(bh.lasso(formula, data, time="i", penalty=0.05), cv=3)
    close(model.path.log_loss[0], alone.score, 1e-5)


def test_no_penalty_is_the_glm_and_successes_count_as_rows():
    data = wave(60).assign(s=lambda d: d.i % 4, f=lambda d: 1 + (d.x < 0) * 2)
    close(
        bh.ridge("cbind(s, f) ~ x + z", data, penalty=0).estimate,
        bh.glm("cbind(s, f) ~ x + z", data).coefficients.estimate,
        1e-7,
    )
    rows = pd.concat(
        [data.loc[data.index.repeat(data[name])].assign(won=name == "s") for name in "sf"]
    )
    close(
        bh.lasso("cbind(s, f) ~ x + z", data, penalty=0.02).estimate,
        bh.lasso("won ~ x + z", rows, penalty=0.02).estimate,
        1e-7,
    )


def test_theta_is_estimated():
    data, _, right = table(3_000, 4)
    assert 1.7 < bh.lasso(f"count ~ {right}", data, family="negative_binomial").theta < 2.3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fit", [bh.lasso, bh.ridge])
def test_separation_and_rare_classes_do_no_harm(fit):
    data = wave(60).assign(
        split=lambda d: d.x > 0,
        once=lambda d: d.i == 7,
        three=lambda d: np.where(d.i == 7, "once", np.where(d.x + d.e > 0, "high", "low")),
        partly=lambda d: (d.g != "b") & (d.x + d.e > 0),
    )
    assert (fit("split ~ x + z", data).predict_class(data) == data.split).all()
    once = fit("once ~ x + z", data)
    assert np.isfinite(once.path.log_loss).all()
    close(once.predict(data).mean(), 1 / 60, 1e-6)
    three = fit("three ~ x + z", data)
    assert three.path.log_loss.min() < 0.9 * three.path.log_loss[0]
    close(three.predict(data).mean(axis=0), data.three.value_counts(True).sort_index(), 1e-6)
    held = fit("partly ~ x + z + g", data, unpenalized="g")
    assert "weak prior" in str(held)
    assert 1e-4 < held.predict(data)[data.g == "b"].mean() < 0.05
    with pytest.raises(bh.BetahatError, match="no finite"):
        fit("split ~ x + z", data, penalty=0)


def test_probabilities_are_calibrated_for_a_rare_class():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(8_000, 10))
    truth = special.expit(x[:, :2] @ [1.0, -0.7] - 3.5)
    data = pd.DataFrame(x).add_prefix("x").assign(y=rng.random(8_000) < truth)
    predictions = bh.lasso("y ~ .", data).predict(data)
    assert 0.85 < np.polyfit(special.logit(predictions), special.logit(truth), 1)[0] < 1.15
    close(predictions.mean(), data.y.mean(), 1e-7)


def test_a_costly_path_ends_once_validation_has_turned(monkeypatch):
    data, _, right = table(60, 40)
    whole = bh.lasso(f"yes ~ {right}", data, cv=3)
    monkeypatch.setattr(choice, "_COSTLY_STEP", 0)
    short = bh.lasso(f"yes ~ {right}", data, cv=3)
    assert len(short.path) < 60
    assert short.penalty == whole.penalty


def test_numbers_stay_least_squares_unless_a_family_is_named():
    data = wave().assign(flag=lambda d: d.y > 1, zero_one=lambda d: d.flag * 1)
    assert bh.lasso("zero_one ~ x", data).family == "gaussian"
    assert bh.lasso("flag ~ x", data, family="gaussian").family == "gaussian"
    assert bh.lasso("flag ~ x", data).classes == (False, True)
    assert bh.lasso("round(y) ~ x", data, family="multinomial", penalty=0.1).classes[0] == -1


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("g ~ x", {"family": "gaussian"}, "holds labels"),
        ("g ~ x", {"family": "binomial"}, "needs two classes"),
        ("g ~ x", {"family": "ordinal"}, "no ordinal family"),
        ("g ~ x + offset(z)", {}, "offset"),
        ("y ~ x", {"family": "poisson"}, "0 or more"),
        ("abs(y) ~ x", {"family": "gamma", "link": "inverse"}, "only the log link"),
        ("y ~ x", {"power": 1.5}, "takes no power"),
        ("I(y > 99) ~ x", {}, "nothing to explain"),
        ("factor(i) ~ x", {}, "too many to be classes"),
    ],
)
def test_bad_input(formula, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.lasso(formula, wave(), **options)


def test_the_command_fits_saves_and_predicts_classes(run):
    code, output, _ = run("fit", "wave.csv", "g ~ x + z", "--model", "ridge", "--save", "m.bh")
    assert code == 0
    assert "multinomial" in output
    close(bh.load("m.bh").predict(wave()), bh.ridge("g ~ x + z", wave()).predict(wave()), 1e-7)
    assert "p_a" in run("predict", "m.bh", "wave.csv")[1]
    options = ["--model", "lasso", "--family", "gamma", "--json"]
    assert json.loads(run("fit", "wave.csv", "exp(y) ~ x", *options)[1])["family"] == "gamma"

"""Boosting under a link, and of several quantiles: against definitions and known truths."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn.metrics import log_loss, mean_tweedie_deviance
from support import close
from trees import naive

import betahat as bh

FORMULA = "y ~ a + b"
STEPS = {"n_estimators": 3, "learning_rate": 0.4, "max_leaf_nodes": 4, "min_samples_leaf": 5}
POWERS = {"poisson": 1, "tweedie": 1.3, "gamma": 2}
LABELS = np.array(["high", "low", "middle"])


def predictors(rows, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows)).round(1)
    return rng, {"a": a, "b": b, "w": rng.uniform(0.2, 3, rows), "size": rng.uniform(1, 9, rows)}


def three_classes(rows, seed=0):
    rng, data = predictors(rows, seed)
    truth = softmax([1.5 * data["a"], np.sin(2 * data["b"]), np.zeros(rows)], axis=0).T
    drawn = (rng.random(rows)[:, None] > truth.cumsum(axis=1)).sum(axis=1)
    return data | {"y": LABELS[drawn]}, truth


def amounts(loss, rows, seed=0):
    rng, data = predictors(rows, seed)
    truth = data["size"] * np.exp(0.5 * data["a"] - 1)
    y = 1.0 if loss == "gamma" else rng.poisson(truth) / truth
    return data | {"y": truth * y * (1 if loss == "poisson" else rng.gamma(4, 0.25, rows))}, truth


def newton_step(data, gradients, hessians):
    x = np.column_stack([data["a"], data["b"]])
    steps = naive.grown(x, set(), gradients / hessians, data["w"] * hessians, 4, 5)
    return np.clip(0.4 * steps, -1, 1)


def test_each_round_takes_friedmans_step_for_every_class():
    data, _ = three_classes(400)
    model = bh.boost(FORMULA, data, weights="w", **STEPS)
    is_observed = data["y"] == LABELS[:, None]
    raw = np.log(is_observed @ data["w"])[:, None] + np.zeros(400)
    for _ in range(3):
        for k, p in enumerate(softmax(raw, axis=0)):
            raw[k] += newton_step(data, is_observed[k] - p, 1.5 * p * (1 - p))
    close(model.predict(data), softmax(raw, axis=0).T, 1e-7)
    expected = log_loss(data["y"], softmax(raw, axis=0).T, sample_weight=data["w"])
    close(model.learning_curve["train"][-1], expected, 1e-7)
    assert (model.classes, model.family) == (tuple(LABELS), "multinomial")


@pytest.mark.parametrize("loss", POWERS)
def test_amounts_take_newtons_steps_from_the_best_rate(loss):
    data, _ = amounts(loss, 400)
    power, y, w, size = POWERS[loss], data["y"], data["w"], data["size"]
    options = STEPS | ({"power": power} if loss == "tweedie" else {})
    model = bh.boost(FORMULA + " + offset(log(size))", data, loss=loss, weights="w", **options)
    mean = size * (w @ (y * size ** (1 - power))) / (w @ size ** (2 - power))
    for _ in range(3):
        observed, expected = y * mean ** (1 - power), mean ** (2 - power)
        hessians = (power - 1) * observed + (2 - power) * expected
        mean = mean * np.exp(newton_step(data, observed - expected, hessians))
    close(model.predict(data), mean, 1e-7)
    deviance = mean_tweedie_deviance(y, mean, power=power, sample_weight=w)
    close(model.learning_curve["train"][-1], deviance, 1e-7)
    assert model.family == loss


@pytest.mark.parametrize("loss", POWERS)
def test_the_default_finds_a_rate_in_any_units(loss):
    data, truth = amounts(loss, 1500)
    formula = FORMULA + " + offset(log(size))"
    predictions = bh.boost(formula, data, loss=loss).predict(data)
    assert np.abs(np.log(predictions / truth)).mean() < 0.08
    scaled = bh.boost(formula, data | {"y": data["y"] * 2.0**-40}, loss=loss)
    close(scaled.predict(data) * 2.0**40, predictions, 1e-9)


def test_an_offset_adds_to_the_log_odds():
    rng, data = predictors(3000)
    truth = expit(data["a"] + data["size"] - 7)
    data["y"] = rng.random(3000) < truth
    model = bh.boost(FORMULA + " + offset(size)", data)
    assert np.abs(model.predict(data) - truth).mean() < 0.02
    parts = model.contributions(data)
    close(parts.to_numpy().sum(axis=1), logit(model.predict(data)), atol=1e-9)


def test_the_default_probabilities_are_near_the_truth_and_explained():
    model = bh.boost(FORMULA, three_classes(2000)[0])
    new, truth = three_classes(2000, seed=1)
    assert np.abs(model.predict(new) - truth).mean() < 0.03
    few = {name: values[:5] for name, values in new.items()}
    raw = model.contributions(few).drop("row", "class").to_numpy().sum(axis=1).reshape(5, 3)
    close(softmax(raw, axis=1), model.predict(few))


def test_a_rare_class_keeps_its_own_rate():
    rng, data = predictors(12_000)
    truth = expit(data["a"] - 5)
    data["y"] = np.where(rng.random(12_000) < truth, "yes", "no")
    predictions = bh.boost(FORMULA, data).predict(data)
    close(predictions.mean(), np.mean(data["y"] == "yes"), rtol=0.1)
    assert np.abs(predictions - truth).mean() < 0.3 * truth.mean()


@pytest.mark.parametrize("options", [{}, {"time": "t"}, {"n_estimators": 20}])
def test_a_class_of_one_row_does_no_harm(options):
    data = three_classes(1500)[0] | {"t": np.arange(1500)}
    new, _ = three_classes(3000, seed=1)
    without = log_loss(new["y"], bh.boost(FORMULA, data, **options).predict(new))
    data["y"][-1] = "odd"
    model = bh.boost(FORMULA, data, **options)
    predictions = model.predict(new)
    assert predictions.min() > 0
    assert log_loss(new["y"], predictions, labels=model.classes) < 1.02 * without


@pytest.mark.parametrize("n_classes", [2, 4])
def test_target_encoding_finds_real_levels_and_nothing_in_ids(n_classes):
    rng = np.random.default_rng(0)
    town, noise = rng.integers(120, size=4000), rng.integers(700, size=4000)
    y = np.where(rng.random(4000) < 0.6, town % n_classes, rng.integers(n_classes, size=4000))
    data = {"town": town.astype(str), "id": noise.astype(str), "y": y.astype(str)}
    data = {name: np.char.add("level ", values) for name, values in data.items()}
    is_new = (np.arange(4000) >= 3000) & np.isin(noise, noise[:3000])
    old, new = ({k: v[rows] for k, v in data.items()} for rows in (slice(3000), is_new))
    rest = 0.4 / n_classes
    entropy = -(0.6 + rest) * np.log(0.6 + rest) - (n_classes - 1) * rest * np.log(rest)
    for formula, best in (("y ~ town", entropy), ("y ~ id", np.log(n_classes))):
        model = bh.boost(formula, old)
        close(log_loss(new["y"], model.predict(new)), best, atol=0.06)
        assert model.validation_loss > best - 0.02


def test_a_probability_keeps_its_direction():
    rng, data = predictors(600)
    data["y"] = rng.random(600) < expit(data["a"] + 2 * np.sin(4 * data["a"]))
    grid = {"a": np.linspace(-2, 2, 200), "b": np.zeros(200)}
    steps = np.diff(bh.boost(FORMULA, data, monotone={"a": 1}).predict(grid))
    assert steps.min() >= -1e-12
    assert steps.sum() > 0.3


def test_zeros_and_ones_are_classes_on_request_and_shares_are_not():
    rng, data = predictors(300)
    data |= {"y": 1 * (rng.random(300) < expit(data["a"])), "share": expit(data["a"])}
    assert bh.boost(FORMULA, data, n_estimators=3).classes == ()
    asked, flags = bh.boost(FORMULA, data, loss="log"), bh.boost("y == 1 ~ a + b", data)
    assert (asked.classes, flags.classes) == ((0, 1), (False, True))
    close(asked.predict(data), flags.predict(data))
    assert bh.boost("share ~ a", data, loss="log").stats.rmse < 0.02


def test_quantiles_never_cross_and_each_has_its_share():
    rng, data = predictors(6000)
    data["y"] = data["a"] + np.exp(data["b"] / 2) * rng.normal(size=6000)
    old, new = ({k: v[rows] for k, v in data.items()} for rows in (slice(800), slice(800, None)))
    levels = [0.9, 0.1, 0.5, 0.52]
    model = bh.boost(FORMULA, old, quantile=levels, n_estimators=40)
    predictions = model.predict(new)
    assert (np.diff(predictions[:, np.argsort(levels)]) >= 0).all()
    close((new["y"][:, None] <= predictions).mean(axis=0), levels, atol=0.04)
    assert model.learning_curve["quantile"].unique(maintain_order=True).to_list() == levels


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"loss": "poisson"}, "poisson loss needs numbers"),
        (FORMULA, {"quantile": 0.5}, "Remove quantile"),
        (FORMULA, {"monotone": {"a": 1}}, "against the rest"),
        (FORMULA + " + offset(size)", {}, "ordinary predictor"),
        ("size ~ a", {"loss": "log"}, r"factor\(size\)"),
        ("a ~ b", {"loss": "poisson"}, "0 or more"),
        ("0 * size ~ b", {"loss": "gamma"}, "tweedie"),
        ("size > 0 ~ b", {}, "nothing to explain"),
        ("size ~ b", {"power": 1.5}, "tweedie"),
        ("size ~ b", {"quantile": [0.2, 0.2]}, "different"),
        ("size ~ b", {"quantile": [0.2, 1]}, "quantile must be"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.boost(formula, three_classes(50)[0], **options)


def test_quantiles_are_explained_as_they_are_sorted():
    _, data = predictors(200)
    model = bh.boost("size ~ a + b", data, quantile=[0.51, 0.5, 0.49], n_estimators=20)
    sums = model.contributions(data).drop("row", "quantile").to_numpy().sum(axis=1)
    close(sums.reshape(200, 3), model.predict(data))


def test_the_total_of_skewed_amounts_is_predicted_in_full():
    ratios = []
    for seed in range(4):
        rng, data = predictors(3000, seed)
        data["y"] = (rng.random(3000) < 0.15 * expit(data["a"])) * rng.lognormal(0, 1.3, 3000)
        model = bh.boost("y ~ .", data, loss="tweedie")
        ratios.append(model.predict(predictors(5000, 99)[1]).mean() / data["y"].mean())
    close(np.mean(ratios), 1, atol=0.04)


def test_a_class_that_only_the_latest_rows_have_does_not_stop_the_learning():
    _, data = predictors(300)
    data |= {"t": np.arange(300), "y": LABELS[np.where(np.arange(300) >= 240, 2, data["a"] > 0)]}
    assert bh.boost(FORMULA, data, time="t").stats.accuracy > 0.75

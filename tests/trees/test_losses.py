"""Each loss against its definition."""

import math

import numpy as np
import pytest
from scipy.special import expit, logit
from support import close
from trees import naive

import betahat as bh
from betahat.families.losses import AbsoluteError, Huber, Pinball, SquaredError
from betahat.trees.boosting import blending, run
from betahat.trees.engine.kernels.boosting import boost_rounds


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (SquaredError(), math.sqrt(13 / 3)),
        (AbsoluteError(), 5 / 3),
        (Huber(), 5 / 3),
        (Pinball(0.9), (0.1 * 2 + 0.9 * 3) / 3),
    ],
)
def test_a_loss_reports_its_metric(loss, expected):
    residuals = np.array([-2.0, 0.0, 3.0])
    close(loss.reported(loss.row_losses(np.zeros(3), residuals).mean()), expected)


@pytest.fixture
def classes():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 700)).round(1)
    y = 1.0 * (rng.random(700) < expit(2 * a + np.sin(2 * b)))
    return {"a": a, "b": b, "y": y, "w": rng.uniform(0.2, 3, 700)}


@pytest.mark.parametrize("weights", [None, "w"])
def test_log_loss_takes_newtons_steps_in_the_same_compiled_engine(weights, classes):
    options = {"n_estimators": 4, "learning_rate": 0.5, "max_leaf_nodes": 4, "min_samples_leaf": 5}
    model = bh.boost("y ~ a + b", classes, loss="log", weights=weights, **options)
    x, y = np.column_stack([classes["a"], classes["b"]]), classes["y"]
    w = classes["w"] if weights else np.ones(y.size)
    raw = np.full(y.size, logit(np.average(y, weights=w)))
    for _ in range(4):
        hessians = expit(raw) * expit(-raw)
        steps = naive.grown(x, set(), (y - expit(raw)) / hessians, w * hessians, 4, 5)
        raw += np.clip(0.5 * steps, -1, 1)
    close(model.predict(classes), expit(raw), 1e-7)
    close(model.learning_curve["train"][-1], np.average(np.logaddexp(0, raw) - y * raw, weights=w))
    assert len(boost_rounds.signatures) == 1


def test_log_loss_stops_early_and_blends(classes):
    model = bh.boost("y ~ a + b", classes, loss="log")
    truth = expit(2 * classes["a"] + np.sin(2 * classes["b"]))
    assert np.abs(model.predict(classes) - truth).mean() < 0.06
    assert "log loss 0.4" in str(model)


def test_a_team_changes_no_digit_of_newtons_steps(classes, monkeypatch):
    monkeypatch.setattr(blending, "thread_count", lambda n_jobs: n_jobs)
    monkeypatch.setattr(blending, "_CELLS_PER_THREAD", 1)
    monkeypatch.setattr(run, "_LEAST_PATIENCE", math.inf)
    alone, together = (
        bh.boost("y ~ a + b", classes, loss="log", n_estimators=5, n_jobs=n_jobs)
        for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(together.predict(classes), alone.predict(classes))

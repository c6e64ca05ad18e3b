"""A metric's losses are the textbook ones."""

import numpy as np
import pytest
from sklearn import metrics as peer
from sklearn.metrics import log_loss, root_mean_squared_error
from support import close

from betahat.families import metrics
from betahat.families.binomial import LOGISTIC
from betahat.families.gaussian import LEAST_SQUARES
from betahat.families.metrics import metric_of

OUTCOMES, PREDICTIONS = np.array([0.0, 1, 1, 0]), np.array([0.2, 0.9, 0.4, 0.01])


def score(family, predictions):
    metric = metric_of(family)
    return metric.score(metric.loss(OUTCOMES, predictions).mean())


def test_each_family_is_scored_by_its_own_loss():
    close(score(LEAST_SQUARES, PREDICTIONS), root_mean_squared_error(OUTCOMES, PREDICTIONS))
    close(score(LOGISTIC, PREDICTIONS), 2 * log_loss(OUTCOMES, PREDICTIONS))


def test_a_probability_that_rounded_to_certainty_has_a_finite_loss():
    close(score(LOGISTIC, OUTCOMES), 0, atol=1e-12)
    assert 50 < score(LOGISTIC, 1 - OUTCOMES) < np.inf


@pytest.mark.parametrize("n_classes", [2, 4])
def test_scores_of_classes_with_weights_and_ties(n_classes):
    rng = np.random.default_rng(0)
    classes, weights = rng.integers(n_classes, size=200), rng.uniform(0.1, 2, 200)
    lines = rng.integers(1, 4, (n_classes, 200)) + (classes == np.arange(n_classes)[:, None])
    lines = lines / lines.sum(axis=0)
    given, options = lines[1] if n_classes == 2 else lines, {"sample_weight": weights}
    close(
        [metric.of(classes, given, weights) for metric in metrics.CLASS_METRICS],
        [
            peer.log_loss(classes, given.T, **options),
            peer.brier_score_loss(classes, given.T, **options),
            peer.roc_auc_score(classes, given.T, multi_class="ovr", **options),
            peer.accuracy_score(classes, lines.argmax(axis=0), **options),
        ],
    )


def test_the_spread_of_the_losses_of_auc_is_delongs():
    rng = np.random.default_rng(1)
    classes = rng.random(60) < 0.3
    chances = rng.random(60) + classes / 3
    is_right = chances[classes][:, None] > chances[~classes]
    delong = is_right.mean(1).var() / classes.sum() + is_right.mean(0).var() / (~classes).sum()
    close(metrics.AUC.loss(1.0 * classes, chances).var() / 60, delong)


def test_pinball_loss_is_the_mean_over_the_quantiles():
    low, high = (
        peer.mean_pinball_loss(OUTCOMES, PREDICTIONS + shift, alpha=level)
        for shift, level in [(0, 0.1), (0.3, 0.8)]
    )
    close(metrics.pinball(0.1).of(OUTCOMES, PREDICTIONS), low)
    lines = PREDICTIONS + np.array([[0], [0.3]])
    close(metrics.pinball([0.1, 0.8]).of(OUTCOMES, lines), (low + high) / 2)

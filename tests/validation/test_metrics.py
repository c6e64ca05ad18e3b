"""A metric's losses are the textbook ones."""

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error
from support import close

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

"""How much of its score a comparison gives up for a simpler model. benchmarks/picks.py measures it."""

import math

from betahat.families.metrics import LOG_LOSS, SQUARED_ERROR
from betahat.validation.cross_validation import CrossValidation
from betahat.validation.learners import Learner

_LEAST, _MOST = 0.01, 0.05  # as shares of the least score
# The log-likelihood that a model may gain by luck. On noise, the leader gains more on the mean in
# about one table in ten.
_LINEAR_LUCK, _FLEXIBLE_LUCK, _LUCK_BETWEEN_MODELS = 1.5, 3.0, 0.7

Tested = tuple[Learner, CrossValidation]


def _size(result: CrossValidation) -> float:
    """The score, or what it lacks of a perfect one."""
    return result._mean_loss if result._trial.metric.more_is_better else result.score


def _worth(leader: CrossValidation, n_rows: float) -> float:
    """The share of the score that one unit of log-likelihood stands for."""
    trial = leader._trial
    if trial.metric.more_is_better:  # counts of errors are far noisier than a likelihood
        return 1 / math.sqrt(n_rows * max(leader._mean_loss, 1 / n_rows))
    if trial.metric == SQUARED_ERROR:
        return 1 / n_rows
    if trial.target.has_classes:
        n_logits = max(len(leader._design.blueprint.outcome.classes) - 1, 1)
        return math.sqrt(n_logits) / max(n_rows * leader._score_by(LOG_LOSS), 1.0)
    return 3 / n_rows  # 2 for a normal deviance, but skewed losses bring more luck


def is_close(rival: Tested, leader: Tested, n_rows: float) -> bool:
    """Whether the rival is near enough to the leader to be preferred, if it is simpler."""
    (learner, result), (leading, led) = rival, leader
    worth = _worth(led, n_rows)
    if learner.is_baseline:
        allowance = max((_FLEXIBLE_LUCK if leading.is_flexible else _LINEAR_LUCK) * worth, _LEAST)
    else:
        # As in Akaike's criterion, a parameter is worth about half a unit.
        saved = max(led._trial.n_parameters - result._trial.n_parameters, 0)
        allowance = min(max(_LUCK_BETWEEN_MODELS * worth, _LEAST) + saved * worth / 2, _MOST)
    return not _size(result) > _size(led) * (1 + allowance)

"""Errors for a model with several linear predictors, against their definitions."""

import numpy as np
import pytest
from support import close

from betahat.design.assembly import build_design
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.from_scores import covariance_of_scores, solution_of
from betahat.inference.inference import Inference

RNG = np.random.default_rng(0)
ROOTS, RESIDUALS = RNG.normal(size=(120, 2, 4)), RNG.normal(size=(120, 2))
DATA = {"y": RNG.normal(size=120), "g": np.arange(120) // 6, "t": np.arange(120)}
INFORMATIONS, SCORES = ROOTS.mT @ ROOTS, np.einsum("imk,im->ik", ROOTS, RESIDUALS)
BREAD = np.linalg.inv(INFORMATIONS.sum(axis=0))


def vcov(choice, **roles):
    solution = solution_of(np.arange(4.0), INFORMATIONS.sum(axis=0))
    design = build_design("y ~ 1", DATA, **roles)
    covariance = covariance_of_scores(design, solution, choice, ROOTS, RESIDUALS)
    return Inference(tuple("abcd"), solution, covariance).vcov


def test_the_textbook_types_are_sandwiches_of_the_rows_scores():
    close(vcov(ErrorChoice("classical")), BREAD)
    close(vcov(ErrorChoice("HC0")), BREAD @ SCORES.T @ SCORES @ BREAD)
    moves = np.linalg.solve(INFORMATIONS.sum(axis=0) - INFORMATIONS, SCORES[..., None])[..., 0]
    close(vcov(ErrorChoice("HC3")), moves.T @ moves)
    sums = SCORES.reshape(20, 6, 4).sum(axis=1)
    close(vcov(ErrorChoice("CR1"), cluster="g"), BREAD @ sums.T @ sums @ BREAD * 20 / 19)
    lagged = SCORES[1:].T @ SCORES[:-1]
    meat = SCORES.T @ SCORES + (lagged + lagged.T) / 2
    close(vcov(ErrorChoice("HAC", 1), time="t"), BREAD @ meat @ BREAD)


@pytest.mark.parametrize(
    ("kind", "roles"), [("HC3", {}), ("jackknife", {"cluster": "g"}), ("cosine", {"time": "t"})]
)
def test_the_defaults_are_near_the_truth_for_independent_rows(kind, roles):
    close(vcov(ErrorChoice.corrected(kind), **roles).trace(), BREAD.trace(), 0.4)

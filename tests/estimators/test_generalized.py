"""The estimators of generalised linear models, against scikit-learn's own."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor
from sklearn.utils.estimator_checks import check_estimator
from support import close

import betahat as bh
from betahat.sklearn import EXPECTED_FAILED_CHECKS, GLM, Logistic

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
ETA, WEIGHTS = 0.3 + X @ [0.8, -0.5, 0], RNG.uniform(0.5, 2, 300)
EXACT = {"solver": "newton-cholesky", "tol": 1e-12}


@pytest.mark.parametrize("estimator", [GLM(), GLM(family="poisson"), Logistic()], ids=str)
def test_scikit_learns_checks_pass(estimator):
    results = check_estimator(
        estimator, expected_failed_checks=EXPECTED_FAILED_CHECKS, on_fail=None, on_skip=None
    )
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize(
    ("family", "peer"), [("poisson", PoissonRegressor), ("gamma", GammaRegressor)]
)
def test_glm_gives_the_unpenalised_fit(family, peer):
    y = np.random.default_rng(1).poisson(np.exp(ETA)) + (family == "gamma")
    ours = GLM(family=family).fit(X, y, WEIGHTS)
    theirs = peer(alpha=0, **EXACT).fit(X, y, WEIGHTS)
    close([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_], 1e-6)
    close(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X), 1e-6)


@pytest.mark.parametrize("classes", [["no", "yes"], [10, 2], [False, True], ["b", "c", "a"]])
def test_logistic_gives_the_unpenalised_fit_for_any_labels(classes):
    noisy = ETA + np.random.default_rng(1).logistic(size=300)
    y = np.array(classes)[np.digitize(noisy, [0, 1][: len(classes) - 1])]
    ours = Logistic().fit(X, y, WEIGHTS)
    theirs = LogisticRegression(C=1e12, **EXACT).fit(X, y, WEIGHTS)
    assert ours.classes_.tolist() == theirs.classes_.tolist()
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()
    close(ours.predict_proba(X), theirs.predict_proba(X), 1e-5)
    # Of several classes, only the differences between their coefficients mean anything.
    close(ours.coef_, theirs.coef_ - (theirs.coef_[0] if len(classes) > 2 else 0), 1e-4)


def test_logistic_refuses_amounts_and_a_single_class():
    with pytest.raises(bh.BetahatError, match="continuous"):
        Logistic().fit(X, ETA)
    with pytest.raises(bh.BetahatError, match="only one class"):
        Logistic().fit(X, np.ones(300))

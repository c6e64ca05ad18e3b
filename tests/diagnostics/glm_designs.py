"""Generalised linear models that are correct, and others with one planted fault."""

import warnings

import numpy as np
from scipy import special

import betahat as bh


def _tweedie(rng, mean):
    """Of power 1.5 and dispersion 2."""
    return rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean))


def _counts(rng, mean, theta):
    return rng.poisson(mean * rng.gamma(theta, 1 / theta, mean.size))


def _classes(rng, eta):
    return rng.random(eta.size) < special.expit(eta)


def _by_firm(rng, data):
    return rng.normal(size=data["firm"].max() + 1)[data["firm"]]


# The options of each fit, and its outcome from the generator, the linear predictor and the table.
CORRECT = {
    "logit": ({}, lambda rng, eta, d: _classes(rng, eta)),
    "logit, rare": ({}, lambda rng, eta, d: _classes(rng, eta - 3)),
    "logit, strong": ({}, lambda rng, eta, d: _classes(rng, 4 * eta)),
    "probit": ({"link": "probit"}, lambda rng, eta, d: eta > rng.normal(size=eta.size)),
    "logit, clustered": (
        {"cluster": "firm"},
        lambda rng, eta, d: _classes(rng, eta + _by_firm(rng, d)),
    ),
    "trials": (
        {"family": "binomial", "weights": "trials"},
        lambda rng, eta, d: rng.binomial(d["trials"], special.expit(eta)) / d["trials"],
    ),
    "poisson": ({"family": "poisson"}, lambda rng, eta, d: rng.poisson(np.exp(1 + eta))),
    "poisson, sparse": ({"family": "poisson"}, lambda rng, eta, d: rng.poisson(np.exp(eta - 2))),
    "negative binomial": (
        {"family": "negative_binomial"},
        lambda rng, eta, d: _counts(rng, np.exp(1 + eta), 1.0),
    ),
    "gamma": ({"family": "gamma"}, lambda rng, eta, d: rng.gamma(2, np.exp(eta))),
    "gamma, skewed": ({"family": "gamma"}, lambda rng, eta, d: rng.gamma(0.5, np.exp(eta))),
    "tweedie": ({"family": "tweedie"}, lambda rng, eta, d: _tweedie(rng, np.exp(eta))),
    "gaussian, log": (
        {"family": "gaussian", "link": "log"},
        lambda rng, eta, d: rng.normal(np.exp(2 + eta / 2)),
    ),
}
# By the check that should name it.
FAULTY = {
    ("linearity", "logit"): ({}, lambda rng, eta, d: _classes(rng, eta + 0.6 * (d["x"] ** 2 - 1))),
    ("linearity", "poisson"): (
        {"family": "poisson"},
        lambda rng, eta, d: _counts(rng, np.exp(1 + eta - 0.3 * d["x"] ** 2), 3.0),
    ),
    ("calibration", "a floor"): (
        {},
        lambda rng, eta, d: _classes(rng, 8 * eta - 4) | (rng.random(eta.size) < 0.25),
    ),
    ("overdispersion", "poisson"): (
        {"family": "poisson"},
        lambda rng, eta, d: _counts(rng, np.exp(1 + eta), 3.0),
    ),
    ("overdispersion", "trials"): (
        {"family": "binomial", "weights": "trials"},
        lambda rng, eta, d: rng.binomial(d["trials"], special.expit(rng.normal(eta))) / d["trials"],
    ),
    ("excess zeros", "a fifth"): (
        {"family": "poisson"},
        lambda rng, eta, d: rng.poisson(np.exp(1 + eta)) * (rng.random(eta.size) > 0.2),
    ),
    ("distribution", "even spread"): (
        {"family": "gamma"},
        lambda rng, eta, d: np.abs(rng.normal(np.exp(2 + eta))),
    ),
    ("influence", "a wild count"): (
        {"family": "poisson"},
        lambda rng, eta, d: rng.poisson(np.exp(1 + eta)) + 200 * (d["x"] == d["x"].max()),
    ),
}


def checks_of(options, outcome, n_rows, seed):
    rng = np.random.default_rng(seed)
    data = {
        "x": rng.normal(size=n_rows),
        "z": rng.lognormal(0, 0.6, n_rows),
        "g": rng.choice(["a", "b", "c"], n_rows),
        "firm": rng.integers(0, 30, n_rows),
        "trials": rng.integers(2, 20, n_rows),
    }
    eta = 0.5 * data["x"] - 0.3 * (data["z"] - 1) + 0.4 * (data["g"] == "b")
    data["y"] = outcome(rng, eta, data)
    with warnings.catch_warnings(action="ignore"):
        return bh.glm("y ~ x + z + g", data, **options).check()

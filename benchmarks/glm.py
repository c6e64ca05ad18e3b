"""Generalised linear models, from a pandas frame and a formula to standard errors."""

import numpy as np
import statsmodels.formula.api as smf
from scipy.special import expit

import betahat as bh
from benchmarks.harness import Row, allocated_megabytes, linear_table, race


def outcome_table(rows, columns, family):
    frame, formula = linear_table(rows, columns)
    rng = np.random.default_rng(1)
    eta = frame.iloc[:, :columns].to_numpy() @ rng.normal(size=columns) / np.sqrt(columns)
    y = rng.random(rows) < expit(eta) if family == "binomial" else rng.poisson(np.exp(eta / 2))
    return frame.assign(y=y.astype(float)), formula


def ours(formula, frame, family, **options):
    return lambda: bh.glm(formula, frame, family=family, **options).coefficients["std_error"]


def large(family):
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    frame, formula = outcome_table(1_000_000, 30, family)
    x, y, fit = frame.drop(columns="y"), frame.y, ours(formula, frame, family)
    newton = PoissonRegressor(alpha=0, solver="newton-cholesky")
    if family == "binomial":
        newton = LogisticRegression(C=np.inf, solver="newton-cholesky")
    peers = {
        "scikit-learn, Newton": lambda: newton.fit(x, y),
        "glum": lambda: GeneralizedLinearRegressor(family=family, alpha=0).fit(x, y),
    }
    work, remark = f"{family.title()}, 1M x 30", "peer: coefficients only"
    yield race(work, fit, peers, remark)
    if family == "binomial":
        from sklearnex.linear_model import LogisticRegression as IntelLogistic

        peer = {"scikit-learn-intelex": lambda: IntelLogistic(C=1e12).fit(x, y)}
        yield race(work, fit, peer, remark)
    else:
        classical = ours(formula, frame, family, errors="classical")
        yield race(f"{work}, classical errors", classical, peers, remark)
    size = x.memory_usage().sum() / 1e6
    yield Row(f"{work}, extra memory", "the input's size", allocated_megabytes(fit), size, "MB")


def small():
    frame, formula = outcome_table(200, 5, "binomial")
    peer = {"statsmodels": lambda: smf.logit(formula, frame).fit(disp=False).bse}
    yield race("Binomial, 200 x 5", ours(formula, frame, "binomial"), peer)


def run():
    yield from large("binomial")
    yield from large("poisson")
    yield from small()

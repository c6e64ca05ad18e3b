"""Penalised fits, nearest neighbours and the whole comparison.

The lasso has the same 100 penalties and 10 folds as its peer. kNN has k = 10, and its time includes
building the index.
"""

import os
from functools import partial

import adelie
import numpy as np
import pandas as pd
import sklearnex.neighbors
from pykdtree.kdtree import KDTree
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import cross_val_score

import betahat as bh
from benchmarks.harness import race
from benchmarks.tables import friedman

CORES = os.cpu_count()


def correlated(rows, columns, correlation):
    """Standardised, equally correlated columns, of which twenty matter."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(columns, rows)) + (correlation / (1 - correlation)) ** 0.5 * rng.normal(
        size=rows
    )
    x = ((x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)).T
    y = x[:, :20] @ rng.normal(size=20) + 2 * rng.normal(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y), x, y


def objective_gap(model, x, y, penalty, theirs):
    def objective(slopes):
        return np.var(y - x @ slopes) / 2 + penalty * np.abs(slopes).sum()

    ours = model._penalty_path.estimates[
        np.abs(model._penalty_path.penalties - penalty).argmin(), 1:
    ]
    return f"objective {objective(ours) / objective(theirs) - 1:+.0e} of the peer's"


def penalised():
    frame, x, y = correlated(100_000, 200, 0.3)
    model = bh.lasso("y ~ .", frame)
    peer = LassoCV(alphas=model._penalty_path.penalties, cv=10, n_jobs=CORES)
    row = race(
        "Lasso, 100k x 200",
        lambda: bh.lasso("y ~ .", frame),
        {"scikit-learn": lambda: peer.fit(x, y)},
    )
    row.remark = objective_gap(model, x, y, peer.alpha_, peer.coef_)
    yield row
    peer = RidgeCV(alphas=bh.ridge("y ~ .", frame)._penalty_path.penalties * len(y))
    yield race(
        "Ridge, leave-one-out, 100k x 200",
        lambda: bh.ridge("y ~ .", frame),
        {"scikit-learn": lambda: peer.fit(x, y)},
    )
    for correlation in (0.5, 0.9):
        frame, x, y = correlated(500, 10_000, correlation)
        model, options = bh.lasso("y ~ .", frame), {"progress_bar": False, "early_exit": False}
        folds = partial(
            adelie.cv_grpnet,
            x,
            adelie.glm.gaussian(y),
            n_folds=10,
            min_ratio=0.01,
            seed=0,
            **options,
        )
        peers = {
            "adelie": partial(folds, n_threads=1),
            "adelie, threaded": partial(folds, n_threads=CORES),
        }
        row = race(
            f"Lasso, 500 x 10,000, correlated at {correlation}",
            lambda frame=frame: bh.lasso("y ~ .", frame),
            peers,
        )
        path = adelie.grpnet(
            x, adelie.glm.gaussian(y), lmda_path=model._penalty_path.penalties, **options
        )
        row.remark = objective_gap(model, x, y, path.lmdas[-1], path.betas[-1].toarray()[0])
        yield row


def neighbors():
    for columns, queries in ((5, 100_000), (20, 10_000)):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(100_000, columns))
        new = rng.normal(size=(queries, columns))
        y = rng.normal(size=100_000)
        frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
        new_frame = pd.DataFrame(new).add_prefix("x")

        def ours(frame=frame, new=new_frame):
            return bh.knn("y ~ .", frame, n_neighbors=10, standardize=False).predict(new)

        def by_tree(x=x, y=y, new=new):
            return y[KDTree(x).query(new, k=10)[1]].mean(axis=1)

        def by_intel(x=x, y=y, new=new):
            return sklearnex.neighbors.KNeighborsRegressor(10).fit(x, y).predict(new)

        name, peer = ("pykdtree", by_tree) if columns == 5 else ("scikit-learn-intelex", by_intel)
        remark = f"largest difference {np.abs(ours() - peer()).max():.0e}"
        yield race(f"kNN, 100k x {columns}, {queries:,} queries", ours, {name: peer}, remark)


def run():
    yield from penalised()
    yield from neighbors()
    frame, forest = friedman(50_000, 10), RandomForestRegressor(n_jobs=CORES)
    peer = {
        "5-fold scikit-learn forest": lambda: cross_val_score(
            forest, frame.drop(columns="y"), frame.y
        )
    }
    yield race("`compare`, nine models, 50k x 10", lambda: bh.compare("y ~ .", frame).best, peer)

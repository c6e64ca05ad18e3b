"""Forests of classes and of awkward columns, and neighbours in correlated ones, beside their peers."""

import os

import numpy as np
import pandas as pd
import sklearnex.ensemble
from pykdtree.kdtree import KDTree

import betahat as bh
from benchmarks.harness import Row, best_time, race
from benchmarks.tables import as_codes, friedman, halves, real, rmse

CORES = os.cpu_count()


def skewed(rows, seed=0):
    """Sixteen columns: lognormal, normal, counts, flags, and amounts that are mostly 0."""
    rng = np.random.default_rng(seed)
    x = np.vstack(
        [
            rng.lognormal(size=(4, rows)),
            rng.normal(size=(4, rows)),
            rng.poisson(3, (3, rows)),
            rng.integers(2, size=(3, rows)),
            rng.exponential(size=(2, rows)) * (rng.random((2, rows)) < 0.3),
        ]
    )
    y = np.log(x[0]) + np.sqrt(x[1]) + np.sin(2 * x[4]) * x[5] + 0.4 * x[8] * x[12] + x[13]
    return pd.DataFrame(x.T).add_prefix("x").assign(y=y + (x[14] + rng.normal(size=rows)) / 2)


def in_classes(frame, count):
    return frame.assign(y=pd.qcut(frame.y, count, labels=list("abcdefghij"[:count])))


def log_loss(probabilities, classes, test):
    """A probability of 0 counts as 0.001, which spares the peer an infinite loss."""
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    earned = probabilities[test.y.to_numpy()[:, None] == np.array(classes)]
    return float(-np.log(np.where(earned > 0, earned, 1e-3)).mean())


def cuts_of_diamonds():
    frame = real("ggplot2", "diamonds", "price")
    return frame.assign(x1=frame.y, y=frame.x1)


# The table, the features tried at each split, and the fewest rows in a leaf.
FORESTS = {
    "2 classes, 100k x 20": (lambda: in_classes(friedman(125_000, 20), 2), 4, 5),
    "5 classes, 50k x 16": (lambda: in_classes(skewed(62_500), 5), 4, 1),
    "2 classes, 2,000 x 16": (lambda: in_classes(skewed(2_500), 2), 4, 1),
    "5 classes, the cut of diamonds": (cuts_of_diamonds, 3, 1),
    "70k x 16, skewed and discrete": (lambda: skewed(87_500), 5, 5),
    "the price of diamonds": (lambda: real("ggplot2", "diamonds", "price"), 3, 5),
}


def forest_race(name, trees=100):
    make, features, leaf = FORESTS[name]
    train, test = halves(make())
    options = {"n_estimators": trees, "max_features": features, "min_samples_leaf": leaf}
    has_classes = "classes" in name
    kind = "RandomForestClassifier" if has_classes else "RandomForestRegressor"
    peer = getattr(sklearnex.ensemble, kind)(n_jobs=CORES, random_state=0, **options)
    x, y, new = as_codes(train), train.y.to_numpy(), as_codes(test)
    model = bh.forest("y ~ .", train, **options)
    ours, theirs = (
        best_time(fit, budget=0.5, least=1)
        for fit in (lambda: bh.forest("y ~ .", train, **options), lambda: peer.fit(x, y))
    )
    if has_classes:
        own = log_loss(model.predict(test), model.classes, test)
        remark = f"log loss {own / log_loss(peer.predict_proba(new), peer.classes_, test):.3f}"
    else:
        remark = f"RMSE {rmse(model.predict(test), test) / rmse(peer.predict(new), test):.3f}"
    return Row(
        f"Forest, {name}", "scikit-learn-intelex", ours, theirs, "s", f"{remark} of the peer's"
    )


def neighbors_race(correlation):
    rng = np.random.default_rng(0)
    covariance = correlation + (1 - correlation) * np.eye(4)
    x, new = rng.multivariate_normal(np.zeros(4), covariance, (2, 100_000))
    y = rng.normal(size=100_000)
    frame, new_frame = (pd.DataFrame(each).add_prefix("x") for each in (x, new))
    frame["y"] = y

    def ours():
        return bh.knn("y ~ .", frame, n_neighbors=10, standardize=False).predict(new_frame)

    def peer():
        return y[KDTree(x).query(new, k=10)[1]].mean(axis=1)

    remark = f"largest difference {np.abs(ours() - peer()).max():.0e}"
    work = f"kNN, 100k x 4 correlated at {correlation}, 100k queries"
    return race(work, ours, {"pykdtree": peer}, remark)


def run():
    yield from map(forest_race, FORESTS)
    yield from map(neighbors_race, (0.5, 0.95))

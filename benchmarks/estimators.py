"""Each scikit-learn estimator's `fit` on a frame, in turns with the formula function that it wraps.

The remark gives the same ratio for a row-major array, against the function on that array's columns, and
for `predict`.
"""

import time

import numpy as np

import betahat as bh
from benchmarks.harness import Row, linear_table
from betahat import sklearn as estimators

SMALL = (200, 5)
# Each estimator's function, options and large shape.
MODELS = {
    "OLS": (bh.ols, {}, (1_000_000, 20)),
    "Ridge": (bh.ridge, {"penalty": 0.1}, (1_000_000, 20)),
    "Lasso": (bh.lasso, {}, (200_000, 50)),
    "ElasticNet": (bh.elastic_net, {"penalty": 0.1}, (200_000, 50)),
    "Tree": (bh.tree, {"max_depth": 6}, (100_000, 10)),
    "Bagging": (bh.bagging, {"n_estimators": 10, "min_samples_leaf": 5}, (50_000, 10)),
    "Forest": (
        bh.forest,
        {"n_estimators": 20, "min_samples_leaf": 5, "max_features": 3},
        (50_000, 10),
    ),
    "Boost": (bh.boost, {"n_estimators": 50}, (100_000, 10)),
    "KNN": (bh.knn, {"n_neighbors": 5}, (100_000, 4)),
}


def best_in_turns(*calls, budget=0.6):
    """Each call's best time. They take turns, since the differences are smaller than drift."""
    rounds = []
    while len(rounds) < 4 or np.sum(rounds[1:]) < budget:
        marks = [time.perf_counter()]
        for call in calls:
            call()
            marks.append(time.perf_counter())
        rounds.append(np.diff(marks))
    return np.min(rounds, axis=0)


def rows_for(name, shape):
    function, options, _ = MODELS[name]
    estimator, (frame, formula) = getattr(estimators, name), linear_table(*shape)
    features, outcome = frame.drop(columns="y"), frame.y
    matrix, vector = np.ascontiguousarray(features), outcome.to_numpy()
    views = dict(zip(features, matrix.T, strict=True)) | {"y": vector}

    def fits(x, y, data):
        return best_in_turns(
            lambda: estimator(**options).fit(x, y), lambda: function(formula, data, **options)
        )

    fitted, model = estimator(**options).fit(features, outcome), function(formula, frame, **options)
    on_array = fits(matrix, vector, views)
    predictions = best_in_turns(lambda: fitted.predict(features), lambda: model.predict(features))
    remark = (
        f"array {on_array[1] / on_array[0]:.2f}x; predicting {predictions[1] / predictions[0]:.2f}x"
    )
    work, peer = f"`{name}`, {shape[0]:,} x {shape[1]}", f"`bh.{function.__name__}`"
    yield Row(work, peer, *fits(features, outcome, frame), remark=remark)
    if name == "OLS":
        yield Row(
            "The same, a row-major array against a frame",
            peer,
            *fits(matrix, vector, frame),
        )


def run():
    for name, (_, _, large) in MODELS.items():
        for shape in (SMALL, large):
            yield from rows_for(name, shape)

import itertools

import numpy as np
import pandas as pd
import pytest
from support import close, wave

import betahat as bh


def naive(x, y, w, query, k, by_distance):
    distances = np.sqrt(((x - query) ** 2).sum(axis=1))
    edge = np.sort(distances)[k - 1]
    is_tied = np.isclose(distances, edge, 1e-10, 0)
    shares = np.where(
        is_tied, (k - np.sum((distances < edge) & ~is_tied)) / is_tied.sum(), distances < edge
    )
    if by_distance:
        shares = shares / distances if distances.min() else distances == 0
    return np.average(y, weights=shares * w)


@pytest.mark.parametrize("weighting", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("columns", "is_lattice"),
    [(1, True), (3, True), (4, False), (9, True), (25, False), (70, False)],
)
def test_both_searches_are_exact(columns, is_lattice, weighting):
    rng = np.random.default_rng(columns)
    x = (
        rng.integers(3, size=(2300, columns)) * 0.1
        if is_lattice
        else rng.lognormal(size=(2300, columns))
    )
    frame = (
        pd.DataFrame(x).add_prefix("x").assign(y=rng.normal(size=2300), w=rng.uniform(1, 2, 2300))
    )
    model = bh.knn(
        "y ~ .", frame[:1200], n_neighbors=7, weighting=weighting, weights="w", standardize=False
    )
    expected = [
        naive(x[:1200], frame.y[:1200], frame.w[:1200], query, 7, weighting == "distance")
        for query in x[1180:1260]
    ]
    close(model.predict(frame[1180:])[:80], expected)


def test_tied_neighbours_share_in_any_order():
    for order in itertools.permutations(range(3)):
        data = pd.DataFrame({"x": [-1, 1, 5], "y": [0, 10, 99]}).iloc[list(order)]
        close(bh.knn("y ~ x", data, n_neighbors=1).predict({"x": [0]}), [5])


def test_units_do_not_matter():
    data, new = wave(), wave(90)
    close(
        bh.knn("y ~ x + z + g", data.assign(z=data.z * 1000)).predict(new.assign(z=new.z * 1000)),
        bh.knn("y ~ x + z + g", data).predict(new),
    )


def test_a_huge_column_does_not_drown_the_distances():
    data = (
        pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 21)))
        .add_prefix("x")
        .assign(x1=1.7e9 + np.arange(3000))
    )
    close(bh.knn("x0 ~ .", data, n_neighbors=1, standardize=False).predict(data), data.x0)


def test_k_is_chosen_by_leaving_each_row_out():
    data = wave(60).round(1)
    model, x, y = (
        bh.knn("y ~ x + z", data, standardize=False),
        data[["x", "z"]].to_numpy(),
        data.y.to_numpy(),
    )
    for k, rmse in model.validation.to_numpy()[::4]:
        errors = [
            naive(np.delete(x, i, 0), np.delete(y, i), 1, x[i], int(k), False) - y[i]
            for i in range(60)
        ]
        close(rmse, np.sqrt(np.mean(np.square(errors))))
    assert model.n_neighbors == model.validation.n_neighbors[model.validation.rmse.idxmin()]

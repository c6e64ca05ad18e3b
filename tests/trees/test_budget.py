"""Default boosting limits its work by the size of the table, and loses little by that."""

import numpy as np
import pytest

import betahat as bh
from betahat.trees.boosting import budget


def checkerboard(rows, seed):
    """Without noise, so that validation never stops improving; stumps can learn none of it."""
    a, b = np.random.default_rng(seed).uniform(-5, 5, (2, rows))
    return {"a": a, "b": b, "y": np.sin(a) * np.sin(b) + np.sin(a * b / 4)}


def rounds_grown(model):
    return [member.curve.shape[1] - 1 for member in model._members]


def test_a_rising_rate_does_in_600_rounds_what_a_steady_one_does_in_2000():
    data, new = checkerboard(1500, 0), checkerboard(3000, 1)
    default, steady = bh.boost("y ~ .", data), bh.boost("y ~ .", data, learning_rate=0.08)
    errors = [np.std(model.predict(new) - new["y"]) for model in (default, steady)]
    assert max(rounds_grown(default)) == 600 < max(rounds_grown(steady))
    assert errors[0] < 1.1 * errors[1]


def test_a_kind_of_tree_that_is_far_behind_stops():
    data = checkerboard(1500, 0)
    model = bh.boost("y ~ .", data | {"y": data["y"] + np.sin(3 * data["a"]) + data["b"] ** 2})
    assert rounds_grown(model)[0] < 300 < max(rounds_grown(model))


@pytest.mark.parametrize("formula", ["y ~ .", "y > 0 ~ a + b"])
@pytest.mark.parametrize("is_over_time", [False, True])
def test_a_large_table_gets_one_kind_of_tree_and_the_rounds_that_it_can_pay_for(
    formula, is_over_time, monkeypatch
):
    monkeypatch.setattr(budget, "_MOST_WORK", 4e7)
    monkeypatch.setattr(budget, "_ROWS_TO_SPARE", 10_000)
    data, options = checkerboard(16_000, 0), {"time": np.arange(16_000)} if is_over_time else {}
    model = bh.boost(formula, data, **options)
    [rounds] = rounds_grown(model)
    assert 30 <= rounds * (1 + is_over_time) < 250
    if not model.classes:  # whose covers are Hessians
        assert model._trees.covers[0] == (16_000 if is_over_time else 12_800)
    assert model.stats.r2 > 0.8


def test_a_wide_table_gets_small_trees_that_find_its_signal(monkeypatch):
    monkeypatch.setattr(budget, "_LEAST_WORK", 2e8)
    x = np.random.default_rng(0).normal(size=(500, 60))
    model = bh.boost("y ~ .", {f"x{i}": column for i, column in enumerate(x)} | {"y": x[7]})
    assert np.diff(model._trees.starts).max() <= 7
    assert model.error_reduction()["x7"] > 0.5

"""Decisions from probabilities, conformal sets of classes, and conformal intervals of amounts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special
from support import close

import betahat as bh

pytestmark = pytest.mark.filterwarnings("ignore:Extrapolation")


def draw(rows, seed, intercepts=(0, 0, -3.5)):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    eta = np.c_[list(intercepts)] + np.c_[[1, -1, 0.5][: len(intercepts)]] * x
    y = (eta + rng.gumbel(size=eta.shape)).argmax(axis=0)
    return pd.DataFrame({"x": x, "y": np.array(list("abc"))[y]})


THREE, TWO = draw(3000, 0), draw(300, 1, (0, -1))


def test_costs_of_two_classes_are_a_threshold():
    model = bh.glm("y ~ x", TWO)
    expected = np.where(model.predict(TWO) > 0.2, "b", "a")
    labelled = pd.DataFrame([[0, 4], [1, 0]], index=["b", "a"], columns=["b", "a"])
    for costs in ({"b": 4}, {("b", "a"): 8, ("a", "b"): 2}, [[0, 1], [4, 0]], labelled):
        assert (model.predict_class(TWO, costs=costs) == expected).all()
    assert (model.predict_class(TWO, threshold=0.2) == expected).all()


def test_costs_of_several_classes_give_the_least_expected_cost():
    model, costs = bh.glm("y ~ x", THREE), np.array([[0, 1, 1], [3, 0, 1], [60, 50, 0]])
    expected = np.array(list("abc"))[(model.predict(THREE) @ costs).argmin(axis=1)]
    assert (model.predict_class(THREE, costs=costs) == expected).all()
    assert set(expected) == set("abc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": {"z": 2}}, "no class"),
        ({"costs": [1, 2, 3]}, "2 by 2"),
        ({"costs": {"a": np.nan}}, "must be a number"),
        ({"costs": {"a": 2}, "threshold": 0.3}, "not both"),
    ],
)
def test_bad_costs_are_refused(options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.glm("y ~ x", TWO).predict_class(TWO, **options)


def test_sets_cover_every_class_and_survive_saving(tmp_path):
    bh.glm("y ~ x", THREE).save(tmp_path / "m.bh")
    model, new = bh.load(tmp_path / "m.bh"), draw(20_000, 2)
    sets = model.predict_set(new, level=0.9)
    is_covered = pd.Series([y in found for y, found in zip(new.y, sets["set"], strict=True)])
    assert is_covered.groupby(new.y).mean().between(0.82, 0.97).all()
    assert (sets["size"] == sets[["in_a", "in_b", "in_c"]].sum(axis=1)).all()
    pooled = model.predict_set(new, level=0.9, by_class=False)
    close(np.mean([y in found for y, found in zip(new.y, pooled["set"], strict=True)]), 0.9, 0.02)
    assert pooled["size"].mean() < sets["size"].mean()


@pytest.mark.parametrize("others", ["a", "ab"])
def test_a_class_of_one_row_is_never_ruled_out(others):
    data = pd.concat([TWO[TWO.y.isin(list(others))], pd.DataFrame({"x": [0.0], "y": ["z"]})])
    model = bh.glm("y ~ x", data)
    with pytest.warns(UserWarning, match="Every set holds 'z'"):
        assert model.predict_set(data)["in_z"].all()
    assert np.isfinite(model.importance().values).all()


def test_a_row_that_cannot_be_predicted_may_have_any_class():
    with pytest.warns(UserWarning, match="lacks"):
        sets = bh.glm("y == 'b' ~ x", TWO).predict_set(pl.DataFrame({"x": [3.0, None]}))
    assert sets["set"].to_list() == [[False], [False, True]]


def test_partial_dependence_has_a_curve_for_each_class():
    model = bh.glm("y ~ x", THREE)
    found = model.partial_dependence("x", values=[-1, 1])
    b0, b1, c0, c1 = model.coefficients.estimate
    expected = special.softmax([[0, 0], [b0 - b1, b0 + b1], [c0 - c1, c0 + c1]], axis=0)
    close(found.table.prediction, expected.ravel())
    assert found.table["class"].tolist() == list("aabbcc")
    assert len(found.plot().axes[0].lines) == 3


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
def test_intervals_of_amounts_cover_and_are_never_negative(family, tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=12_000), "t": rng.uniform(0.1, 3, 12_000)})
    amounts = 10 * data.t * np.exp(data.x / 2 + rng.normal(size=12_000) / 2)
    outcomes = {"poisson": rng.poisson(amounts), "tweedie": amounts * (rng.random(12_000) < 0.8)}
    data["y"] = outcomes.get(family, amounts)
    bh.glm("y ~ x + offset(log(t))", data[:2000], family=family).save(tmp_path / "m.bh")
    new = data[2000:]
    ends = bh.load(tmp_path / "m.bh").predict_interval(new, level=0.8, kind="conformal")
    is_covered = new.y.between(ends.low, ends.high)
    assert (
        is_covered.groupby(pd.qcut(ends.prediction, 3), observed=True)
        .mean()
        .between(0.75, 0.92)
        .all()
    )
    assert ends.low.min() >= 0
    assert (ends.high % 1 == 0).all() == (family == "poisson")

"""Outcomes and transforms give the same rows in memory and in parts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from support import close

import betahat as bh
from betahat.design.opening import open_design
from betahat.design.response import ANY_OUTCOME
from betahat.design.transforms import Reweighted
from betahat.lstsq.solve import solve

RNG = np.random.default_rng(4)
X, EXPOSURE = RNG.normal(size=2_000), RNG.uniform(1, 5, 2_000)
DATA = pl.DataFrame(
    {
        "x": X,
        "exposure": EXPOSURE,
        "count": RNG.poisson(EXPOSURE * np.exp(0.3 * X)),
        "misses": RNG.poisson(1.0, 2_000),
        "grade": ["c"] * 900 + ["b"] * 900 + ["a"] * 200,
    }
)
BOTH = pytest.mark.parametrize("data", [DATA, DATA.lazy()], ids=["memory", "parts"])


def poisson_working(predictor, outcome):
    mean = np.exp(predictor)
    return predictor + (outcome - mean) / mean, mean


def joined(rows, values_of):
    return np.concatenate(rows.summed(lambda part: [values_of(part)]))


@BOTH
def test_reweighting_keeps_the_offset_apart(data):
    rows, estimate = open_design("count ~ x + offset(log(exposure))", data), np.zeros(2)
    for _ in range(8):
        step = Reweighted(np.zeros(2), estimate, poisson_working)
        estimate = solve(rows.transformed(step)).estimate
    family = sm.families.Poisson()
    want = sm.GLM(DATA["count"].to_numpy(), sm.add_constant(X), family, exposure=EXPOSURE).fit()
    close(estimate, want.params, 1e-8)


@BOTH
@pytest.mark.parametrize("left", ["grade", "factor(grade)"])
def test_classes_are_sorted_over_all_the_parts(data, left):
    rows = open_design(f"{left} ~ x", data, outcomes=ANY_OUTCOME)
    assert rows.blueprint.outcome.classes == ("a", "b", "c")
    assert joined(rows, lambda part: part.observed()).tolist() == [2] * 900 + [1] * 900 + [0] * 200


@BOTH
def test_a_model_of_labels_alone_gets_numbers_as_labels(data):
    rows = open_design("count ~ x", data, outcomes=["labels"])
    assert rows.blueprint.outcome.classes == tuple(map(str, np.unique(DATA["count"])))


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.lazy, pl.DataFrame.to_pandas])
def test_a_declared_order_is_kept(convert):
    data = convert(DATA.with_columns(pl.col("grade").cast(pl.Enum(["b", "z", "c", "a"]))))
    if isinstance(data, pd.DataFrame):
        data["grade"] = data["grade"].cat.as_ordered()
    outcome = open_design("grade ~ x", data, outcomes=ANY_OUTCOME).blueprint.outcome
    assert (outcome.classes, outcome.is_ordered) == (("b", "c", "a"), True)


@BOTH
def test_successes_and_failures(data):
    rows = open_design("cbind(count, misses) ~ x", data, outcomes=ANY_OUTCOME)
    tried = DATA.filter(pl.col("count") + pl.col("misses") > 0)
    trials = (tried["count"] + tried["misses"]).to_numpy()
    assert rows.sample.n_zero_weight == 2_000 - tried.height > 0
    close(joined(rows, lambda part: part.trials()), trials)
    close(joined(rows, lambda part: part.observed()), tried["count"].to_numpy() / trials)
    with pytest.raises(bh.BetahatError, match="negative count"):
        open_design("cbind(count, misses - 1) ~ x", data, outcomes=ANY_OUTCOME).total_weight()


@BOTH
@pytest.mark.parametrize(
    ("left", "cause"), [("grade", "labels"), ("cbind(count, misses)", "has two")]
)
def test_least_squares_refuses_them(data, left, cause):
    with pytest.raises(bh.BetahatError, match=cause):
        bh.ols(f"{left} ~ x", data)

"""A join or a group_by gives its rows in any order, and no result may depend on which."""

import itertools

import numpy as np
import polars as pl
import pytest
from support import close

import betahat as bh
from betahat.data.sources import scan
from betahat.data.sources.query_order import has_fixed_order

N = 3_000
RNG = np.random.default_rng(0)
LEFT = pl.LazyFrame(
    {"i": np.arange(N), "k": np.arange(N) % 50, "x": RNG.normal(size=N), "y": RNG.normal(size=N)}
)
RIGHT = pl.LazyFrame({"k": np.arange(50), "z": RNG.normal(size=50)})
JOINED = LEFT.join(RIGHT, on="k")


def shuffling():
    """A small join seldom changes its order, so this one is made to."""
    seeds = itertools.count()
    return JOINED.map_batches(
        lambda rows: rows.sample(fraction=1, shuffle=True, seed=next(seeds)),
        projection_pushdown=False,
        slice_pushdown=False,
    )


@pytest.mark.parametrize(
    ("query", "is_fixed"),
    [
        (LEFT.filter(pl.col("x") > 0), True),
        (JOINED, False),
        (JOINED.with_columns(w=pl.col("x") * 2).filter(pl.col("w") > 0), False),
        (JOINED.sort("i"), True),
        (JOINED.sort("k"), False),
        (LEFT.join(RIGHT, on="k", how="left", maintain_order="left"), True),
        (LEFT.join(RIGHT.unique("k"), on="k", how="left", maintain_order="left"), True),
        (LEFT.join_asof(RIGHT, left_on="i", right_on="k"), True),
        (LEFT.group_by("k").mean(), False),
        (LEFT.group_by("k", maintain_order=True).mean(), True),
        (LEFT.unique("k"), False),
        (pl.concat([LEFT, LEFT.unique("k")]), False),
    ],
)
def test_which_queries_have_an_order(query, is_fixed):
    assert has_fixed_order(query) == is_fixed


@pytest.mark.parametrize("most_in_memory", [0, 10**6])
def test_a_fit_of_several_passes_needs_no_order(most_in_memory, monkeypatch, tmp_path):
    monkeypatch.setattr(scan, "MOST_CELLS_IN_MEMORY", most_in_memory)
    got, want = (bh.ols("y ~ x + z", own, errors="HC3") for own in (shuffling(), JOINED.collect()))
    close(got.vcov, want.vcov)
    close(got.with_errors(cluster="k").vcov, want.with_errors(cluster="k").vcov)
    got.save(tmp_path / "m.bh")
    close(bh.load(tmp_path / "m.bh").vcov, want.vcov)


def test_predictions_come_beside_their_rows():
    model = bh.ols("y ~ x + z", JOINED.collect())
    rows = model.predict(shuffling()).collect()
    close(rows["prediction"].to_numpy(), model.predict(rows))
    rows = model.predict_interval(shuffling()).collect()
    close(rows["low"].to_numpy(), model.predict_interval(rows)["low"].to_numpy())


def test_a_query_with_an_order_gives_an_array():
    model, query = bh.ols("y ~ x + z", JOINED), JOINED.sort("i")
    close(model.predict(query), model.predict(query.collect()))


def test_values_cannot_be_matched_by_position():
    with pytest.raises(bh.BetahatError, match="no fixed order"):
        bh.ols("y ~ x", JOINED, weights=np.ones(N))


def test_values_for_each_row_come_with_a_warning():
    model = bh.ols("y ~ x + z", JOINED)
    with pytest.warns(UserWarning, match="cannot be matched with their rows"):
        model.influence()
    with pytest.warns(UserWarning, match="cannot be matched with their rows"):
        assert model.residuals.size == N


def test_a_message_gives_no_position_that_cannot_be_found():
    with pytest.raises(bh.BetahatError, match="infinite in 1 row of the query"):
        bh.ols("y ~ log(i)", JOINED)

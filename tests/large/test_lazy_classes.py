"""Probabilities for a Dask frame, or for a query whose rows come in any order."""

from functools import partial

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from support import close, wave

import betahat as bh

DATA = wave(90).assign(grade=lambda d: np.array(list("abc"))[np.digitize(d.x + 3 * d.e, [-1, 1])])
NEW = DATA[["i", "x"]]


def on_dask(method):
    return method(dd.from_pandas(NEW, npartitions=3)).compute()


def on_a_join(method):
    rows = pl.from_pandas(NEW).lazy()
    return (
        method(rows.join(rows.select("i"), on="i")).collect().sort("i").drop("i", "x").to_pandas()
    )


@pytest.mark.parametrize("lazily", [on_dask, on_a_join])
def test_lazy_probabilities_and_their_intervals_are_the_eager_ones(lazily):
    several, two = bh.glm("grade ~ x", DATA), bh.glm("grade == 'a' ~ x", DATA)
    assert list(lazily(several.predict)) == ["p_a", "p_b", "p_c"]
    close(lazily(several.predict), several.predict(NEW))
    assert list(lazily(two.predict_interval)) == ["prediction", "low", "high", "std_error"]
    close(lazily(two.predict_interval), two.predict_interval(NEW))
    for model in (several, two):
        lazy, eager = (
            lazily(partial(model.predict_set, level=0.8)),
            model.predict_set(NEW, level=0.8),
        )
        assert list(map(list, lazy["set"])) == eager["set"].tolist()
        close(lazy.iloc[:, 1:], eager.iloc[:, 1:])

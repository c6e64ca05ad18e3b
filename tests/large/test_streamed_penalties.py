"""Files and Dask frames give the penalised GLMs of memory."""

import dask.dataframe as dd
import polars as pl
import pytest
from large.test_streamed_glm import DATA
from support import close

import betahat as bh
from betahat.penalized.glm import choice

FITS = [
    ("answer ~ x + z + g", {"cv": 3}),
    ("g ~ x + z", {"penalty": [0.01, 0.001], "cv": 3, "group": "firm"}),
    ("n ~ x + z + offset(log(w + 1))", {"family": "poisson", "penalty": [0.1, 0.01], "time": "t"}),
]


def same_fit(formula, options, parts):
    got, want = (bh.lasso(formula, data, **options) for data in (parts, DATA))
    assert got._is_in_parts
    close(got._penalty_path.scores, want._penalty_path.scores, 1e-8)
    close(got.estimate, want.estimate, 1e-7, 1e-9)
    close([got.deviance, got.stats.rmse], [want.deviance, want.stats.rmse], 1e-8)


@pytest.mark.parametrize(("formula", "options"), FITS, ids=str)
def test_a_lazy_frame(formula, options):
    same_fit(formula, options, pl.from_pandas(DATA).lazy())


def test_folds_that_share_their_passes(monkeypatch):
    monkeypatch.setattr(choice, "_SMALL_TABLE", 0)
    same_fit("answer ~ x + z", {}, pl.from_pandas(DATA).lazy())


@pytest.mark.xdist_group("dask")
@pytest.mark.usefixtures("client")
def test_a_dask_frame():
    same_fit("answer ~ x + z", {"penalty": [0.1, 0.09], "cv": 2}, dd.from_pandas(DATA, 2))

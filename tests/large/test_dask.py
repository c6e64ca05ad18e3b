import itertools
import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from large.parts import ERRORS, FORMULAS, same_fit, table
from support import close

import betahat as bh

pytestmark = [pytest.mark.usefixtures("client"), pytest.mark.xdist_group("dask")]
DATA = table()


def partitioned(data=DATA):
    """The first and the third partitions are empty, and the fourth has no complete row."""
    edges = [0, 0, 700, 700, 1_400, 2_000, 2_001, *range(2_200, 3_001, 200)]
    parts = [dask.delayed(data.iloc[start:stop]) for start, stop in itertools.pairwise(edges)]
    return dd.from_delayed(parts, meta=data.iloc[:0])


def fatal(marker):
    """A frame that kills the worker that first reads one of its partitions."""

    def die_once(partition):
        if len(partition) and partition.index[0] == 2_200 and not marker.exists():
            marker.touch()
            os._exit(1)
        return partition

    return partitioned().map_partitions(die_once, meta=DATA.iloc[:0])


@pytest.mark.parametrize("formula", FORMULAS[:4])
def test_formulas_learn_from_every_partition(formula):
    same_fit(bh.ols(formula, partitioned()), bh.ols(formula, DATA))


@pytest.mark.parametrize("options", ERRORS, ids=str)
def test_every_type_of_errors(options):
    same_fit(bh.ols("y ~ x + z", partitioned(), **options), bh.ols("y ~ x + z", DATA, **options))


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
def test_penalised_fits(kind):
    got, want = (getattr(bh, kind)("y ~ x + z + g", data) for data in (partitioned(), DATA))
    close([*got.estimate, got.stats.rmse], [*want.estimate, want.stats.rmse], atol=1e-12)
    assert isinstance(got.coefficients, pd.DataFrame)


def test_only_summaries_reach_the_client(monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("rows were made into a design on the client")

    monkeypatch.setattr("betahat.design.streaming.parts.assemble_like", refuse)
    monkeypatch.setattr("betahat.design.assembly.screen", refuse)
    assert "cluster-robust" in str(bh.ols("y ~ poly(x, 2) + g", partitioned(), cluster="firm"))


def test_a_lost_worker_changes_nothing(tmp_path):
    frame = fatal(tmp_path / "died")
    same_fit(bh.ols("y ~ x + z", frame, errors="HC3"), bh.ols("y ~ x + z", DATA, errors="HC3"))
    assert (tmp_path / "died").exists()


def test_predictions_are_lazy():
    model = bh.ols("y ~ x + z + g", DATA)
    predictions, intervals = (
        model.predict(partitioned()),
        model.predict_interval(partitioned(), level=0.9),
    )
    assert isinstance(predictions, dd.Series)
    pd.testing.assert_series_equal(
        predictions.compute(), pd.Series(model.predict(DATA), name="prediction")
    )
    pd.testing.assert_frame_equal(intervals.compute(), model.predict_interval(DATA, level=0.9))


def test_an_analysis_runs_on_the_workers(tmp_path):
    analysis = bh.analyze("y ~ x + z", partitioned(), compare=False)
    close(analysis.checks["white"].statistic, bh.ols("y ~ x + z", DATA).check()["white"].statistic)
    analysis.save(tmp_path / "page.html")


@pytest.mark.parametrize(
    "call",
    [
        lambda data: bh.knn("y ~ x", data),
        lambda data: bh.ols("y ~ lag(x)", data, time="t"),
        lambda data: bh.ols("y ~ x", data, absorb="firm"),
        lambda data: bh.ols("y ~ x", data, weights=np.ones(3_000)),
        lambda data: bh.ols("y ~ x", data).residuals,
        lambda data: bh.lasso("y ~ x + z", data, cv="holdout"),
        lambda data: bh.arima("y ~ 1", data),
    ],
)
def test_nothing_is_collected_silently(call):
    with pytest.raises(bh.BetahatError, match=r"cannot run on a Dask frame.*compute"):
        call(partitioned())

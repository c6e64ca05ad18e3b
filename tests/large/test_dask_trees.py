import functools
import itertools
import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from large.tree_cases import BOOSTS, DATA, FORMULA, long_table, same_trees
from support import close

import betahat as bh
from betahat.data.sources import cluster as clusters
from betahat.trees.distributed import relay

pytestmark = [pytest.mark.usefixtures("client"), pytest.mark.xdist_group("dask")]


def partitioned(data=DATA):
    """Of unequal sizes, with two empty and one of a single row."""
    edges = [0, 0, 700, 700, 1_400, 1_401, len(data) * 3 // 4, len(data)]
    parts = [dask.delayed(data.iloc[start:stop]) for start, stop in itertools.pairwise(edges)]
    return dd.from_delayed(parts, meta=data.iloc[:0])


@pytest.fixture
def exchanges(monkeypatch):
    """The messages of each round trip between the client and the workers."""
    seen, next_messages = [], relay._next_messages

    def recorded(*arguments):
        seen.append(next_messages(*arguments))
        return seen[-1]

    monkeypatch.setattr(relay, "_next_messages", recorded)
    return seen


@pytest.fixture
def no_rows_here(monkeypatch):
    """Call it after the fit in memory. The workers, being other processes, are not affected."""

    def refuse(*_, **__):
        pytest.fail("rows were encoded on the client")

    def forbid():
        monkeypatch.setattr("betahat.trees.binning.bin_mapper.BinMapper._blank", refuse)
        monkeypatch.setattr("betahat.design.assembly.screen", refuse)

    return forbid


def fits_under_way(client):
    def count():
        from betahat.trees.distributed.relay import _members

        return len(_members)

    return sum(client.run(count).values())


@pytest.mark.parametrize(("formula", "options"), BOOSTS, ids=str)
def test_boosting_merges_the_workers_histograms(formula, options, exchanges, no_rows_here, client):
    want = bh.boost(formula, DATA, n_estimators=4, **options)
    no_rows_here()
    got = bh.boost(formula, partitioned(), n_estimators=4, **options)
    same_trees(got, want)
    close(got.learning_curve["train"], want.learning_curve["train"])
    assert {len(messages) for messages in exchanges} == {2}
    assert not fits_under_way(client)


@pytest.mark.parametrize(
    ("data", "roles", "workers"),
    [(DATA, {}, 1), (DATA, {"time": "t"}, 2), (long_table(60_000), {"weights": "w"}, 2)],
    ids=["folds", "latest rows", "holdout"],
)
def test_boosting_stops_on_the_same_rows(data, roles, workers, exchanges):
    options = {"learning_rate": 1, "max_leaf_nodes": 3, **roles}
    got, want = (bh.boost("y ~ x + g", own, **options) for own in (partitioned(data), data))
    same_trees(got, want)
    close(got.validation_loss, want.validation_loss)
    assert len(exchanges[-1]) == workers


def test_boosting_resumes_unchanged_when_a_worker_dies(client, exchanges, monkeypatch):
    next_messages, killed = relay._next_messages, []

    def stretches():
        return [own[0].content.trees for own in exchanges if own[0].kind == "checkpoint"]

    def with_a_death(*arguments):
        is_in_a_tree = exchanges and getattr(exchanges[-1][0].content, "size", 0) > 256
        if not killed and is_in_a_tree and stretches():
            killed.append(min(client.nthreads()))
            client.run(os._exit, 1, workers=killed, on_error="ignore")
        return next_messages(*arguments)

    monkeypatch.setattr(relay, "_next_messages", with_a_death)
    options = {"learning_rate": 0.7, "max_leaf_nodes": 3, "subsample": 0.7, "time": "t"}
    got, want = (bh.boost(FORMULA, data, **options) for data in (partitioned(), DATA))
    same_trees(got, want)
    for own, expected in zip(got._members, want._members, strict=True):
        close(own.curve, expected.curve, 1e-12)
    rounds = sum(own.curve.shape[1] - 1 + own.rounds * (own.weight > 0) for own in want._members)
    assert sum(map(len, stretches())) == rounds  # none was finished twice
    assert killed[0] not in client.nthreads()
    assert not fits_under_way(client)


def test_a_model_reports_and_saves_without_its_rows(tmp_path):
    got, want = (bh.boost(FORMULA, data, n_estimators=3) for data in (partitioned(), DATA))
    assert str(got) == str(want)
    got.save(tmp_path / "model.bh")
    close(bh.load(tmp_path / "model.bh").predict_interval(DATA)["prediction"], want.predict(DATA))


def test_each_worker_grows_some_of_a_forest(no_rows_here, monkeypatch):
    options = {"n_estimators": 5, "weights": "w", "max_features": 2, "min_samples_leaf": 3}
    want = bh.forest("y ~ x + z + firm", DATA, **options)
    expected, workers, start = want.oob, set(), clusters.Cluster.start
    no_rows_here()

    def recorded(cluster, worker, *task):
        workers.add(worker)
        return start(cluster, worker, *task)

    monkeypatch.setattr(clusters.Cluster, "start", recorded)
    got = bh.forest("y ~ x + z + firm", partitioned(), **options)
    same_trees(got, want)
    assert len(workers) == 2
    close([got.oob.rmse, got.oob.r2], [expected.rmse, expected.r2])


def test_the_workers_votes_are_calibrated_together(no_rows_here):
    options = {"n_estimators": 6, "max_features": 2, "min_samples_leaf": 3}
    want = bh.forest("g ~ x + y + firm", DATA, **options)
    expected = want.oob.log_loss
    no_rows_here()
    got = bh.forest("g ~ x + y + firm", partitioned(), **options)
    close(got.predict(DATA), want.predict(DATA), 1e-6)
    close(got.oob.log_loss, expected, 1e-6)


def test_a_forests_pilot_draws_the_same_rows():
    data = long_table(6_000)
    same_trees(*(bh.bagging("y ~ x + g", own, n_estimators=2) for own in (partitioned(data), data)))


@pytest.mark.parametrize(
    ("formula", "roles"),
    [
        ("y ~ . - z - year - few", {"group": "firm", "weights": "1 / w"}),
        ("y ~ lag(x) + z", {"time": "t"}),
    ],
)
def test_a_comparison_runs_its_folds_on_the_workers(formula, roles, no_rows_here):
    data = DATA.assign(w=DATA.w + 1)
    models = ["ols", "y ~ k", "y ~ log(-t - 1)", functools.partial(bh.boost, n_estimators=5)]
    want = bh.compare(formula, data, models, **roles)
    intervals = want.best.predict_interval(data)
    no_rows_here()
    got = bh.compare(formula, partitioned(data), models, **roles)
    pd.testing.assert_frame_equal(got.leaderboard, want.leaderboard)
    assert (str(got), list(got.failures)) == (str(want), ["y ~ log(-t - 1)"])
    close(got["ols"].predictions, want["ols"].predictions)
    close(got.best.predict_interval(data), intervals)
    assert got._design.encoded.values == ()


def test_with_no_client_the_codes_stay_on_this_machine(monkeypatch):
    monkeypatch.setattr(clusters.Cluster, "connected", lambda: None)
    with dask.config.set(scheduler="threads"):
        same_trees(*(bh.boost(FORMULA, data, n_estimators=3) for data in (partitioned(), DATA)))
        with pytest.raises(bh.BetahatError, match=r"no distributed\.Client"):
            bh.compare(FORMULA, partitioned())


@pytest.mark.parametrize(
    "call",
    [
        lambda data: bh.tree(FORMULA, data),
        lambda data: bh.boost(FORMULA, data, quantile=0.9),
        lambda data: bh.boost(FORMULA, data, loss="absolute"),
        lambda data: bh.boost(FORMULA, data, weights=np.ones(len(DATA))),
        lambda data: bh.forest("y ~ x", data, n_estimators=2, max_depth=2).oob_predictions,
        lambda data: (
            bh.compare(
                "I(sin(3 * x)) ~ x", data, [functools.partial(bh.knn, n_neighbors=5)], cv=2
            ).best
        ),
    ],
)
def test_nothing_is_collected_silently(call):
    with pytest.raises(bh.BetahatError, match=r"cannot run on a Dask frame.*compute"):
        call(partitioned())


@pytest.mark.parametrize("fit", [bh.boost, bh.bagging, bh.compare])
def test_what_cannot_fit_on_a_worker_is_refused(fit, monkeypatch):
    monkeypatch.setattr(clusters, "_USABLE_SHARE", 1e-9)
    with pytest.raises(bh.BetahatError, match=r"GB on each worker, and one can spare only"):
        fit("y ~ x", partitioned())


def test_boosting_of_classes_stops_on_the_same_rows():
    options = {"learning_rate": 1, "max_leaf_nodes": 2, "time": "t"}
    formula = "cut(y, c(-99, 0, 2, 99)) ~ z"
    got, want = (bh.boost(formula, data, **options) for data in (partitioned(), DATA))
    close(got.validation_loss, want.validation_loss)
    same_trees(got, want)

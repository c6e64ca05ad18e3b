import numpy as np
import polars as pl
import pytest
from large.tree_cases import BOOSTS, DATA, FORMULA, long_table, same_trees
from support import close

import betahat as bh
from betahat.data.sources import scan
from betahat.resampling.folds import Holdout


def lazy(data=DATA):
    return pl.from_pandas(data).lazy()


@pytest.fixture(autouse=True)
def never_whole(monkeypatch, request):
    collect = scan.Scan.collect

    def first_block_only(source, columns, most=None):
        assert most is not None, "the table was loaded"
        return collect(source, columns, most)

    if "single_tree" not in request.node.name:
        monkeypatch.setattr(scan.Scan, "collect", first_block_only)


@pytest.mark.parametrize(("formula", "options"), [*BOOSTS, (FORMULA, {"quantile": 0.8})], ids=str)
def test_boosting(formula, options):
    same_trees(*(bh.boost(formula, data, n_estimators=12, **options) for data in (lazy(), DATA)))


@pytest.mark.parametrize(
    "roles", [{}, {"group": "firm"}, {"time": "t"}, {"time": "year", "unit": "firm"}], ids=str
)
def test_boosting_stops_on_the_same_rows(roles):
    rows = DATA.sort_values(["firm", "year"]) if "unit" in roles else DATA
    got, want = (bh.boost(FORMULA, data, learning_rate=0.4, **roles) for data in (lazy(rows), rows))
    close(got.validation_loss, want.validation_loss)
    same_trees(got, want)


@pytest.mark.parametrize(
    ("fit", "n", "options"),
    [
        (bh.boost, 140_000, {"learning_rate": 0.7, "min_samples_leaf": 1}),
        (bh.boost, 20_000, {"learning_rate": 0.7, "min_samples_leaf": 1, "group": "firm"}),
        (bh.forest, 260_000, {"n_estimators": 2, "max_depth": 5}),
    ],
)
def test_samples_and_holdouts_do_not_depend_on_the_blocks(fit, n, options, monkeypatch):
    monkeypatch.setattr(scan, "_BLOCK_ROWS", (17_000, 17_000))
    data = long_table(n)
    got, want = (fit("y ~ x + g + rare", own, **options) for own in (lazy(data), data))
    same_trees(got, want)
    assert got.error_reduction()["rare"] > 0


@pytest.mark.parametrize("formula", ["g ~ x + y + firm", "y > 4 ~ x + z"])
def test_a_forest_of_classes(formula):
    got, want = (bh.forest(formula, own, n_estimators=8, max_depth=5) for own in (lazy(), DATA))
    same_trees(got, want)
    close(got.predict(lazy()), want.predict(DATA), 1e-6)
    close(got.oob_curve["log_loss"], want.oob_curve["log_loss"], 1e-6)
    close([got.oob.brier, got.stats.brier], [want.oob.brier, want.stats.brier], 1e-6)


def test_a_long_holdout_has_its_exact_share():
    whole = Holdout(0.1).is_tested(200_003, 5, 0, 200_003)
    assert whole.sum() == 20_000
    assert (Holdout(0.1).is_tested(200_003, 5, 65_000, 140_000) == whole[65_000:140_000]).all()


@pytest.mark.parametrize(("fit", "formula"), [(bh.forest, FORMULA), (bh.bagging, "y ~ x + firm")])
def test_forests_and_their_out_of_bag_error(fit, formula):
    got, want = (fit(formula, data, n_estimators=8, weights="w") for data in (lazy(), DATA))
    same_trees(got, want)
    assert (got.limits, got.oob.nobs) == (want.limits, want.oob.nobs)
    close([got.oob.r2, *got.oob_curve["rmse"]], [want.oob.r2, *want.oob_curve["rmse"]])


def test_a_single_tree_loads_its_columns():
    close(bh.tree(FORMULA, lazy()).predict(DATA), bh.tree(FORMULA, DATA).predict(DATA))


@pytest.mark.parametrize(
    ("fit", "options"), [(bh.boost, {"learning_rate": 0.4}), (bh.forest, {"n_estimators": 10})]
)
def test_a_streamed_model_reports_and_saves(fit, options, tmp_path):
    got, want = (fit(FORMULA, data, **options) for data in (lazy(), DATA))
    close(got.stats.rmse, want.stats.rmse)
    assert str(got) == str(want)
    assert got.importance().names[0] == "x"
    got.save(tmp_path / "model.bh")
    loaded, new = bh.load(tmp_path / "model.bh"), DATA
    intervals = loaded.predict_interval(new, level=0.8)
    close(intervals["prediction"], want.predict(new))
    assert 0.75 < np.mean((intervals["low"] <= new.y) & (new.y <= intervals["high"])) < 0.97
    assert loaded.with_data(lazy()).importance().names[0] == "x"


def test_stopping_on_the_latest_rows_needs_them_in_order():
    with pytest.raises(bh.BetahatError, match="Sort the data"):
        bh.boost(FORMULA, lazy(DATA[::-1]), time="t")

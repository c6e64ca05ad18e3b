"""The event() term, the imputation estimator, and the check of staggered adoption."""

import datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh

ROLES = {"unit": "unit", "time": "year"}


def panel(starts=(2003, 2003, 2005, 2005, 2006, 2006, None, None, None), growth=1.0, copies=1):
    rng = np.random.default_rng(1)
    first = np.repeat(np.array(starts * copies, float), 8)
    unit, year = np.divmod(np.arange(first.size), 8)
    since = (year := year + 2000) - first
    x, noise = rng.normal(size=(2, first.size))
    y = unit + np.sin(year) + x + noise + np.where(since >= 0, 1 + growth * since, 0)
    columns = {"unit": unit, "year": year, "first": first, "since": since, "post": 1 * (since >= 0)}
    weights = rng.uniform(0.5, 2, first.size)
    return pl.DataFrame(columns | {"x": x, "y": y, "w": weights, "pair": unit // 2}).fill_nan(None)


def two_way(term, data, **options):
    return bh.ols(f"y ~ {term}", data, absorb=["unit", "year"], cluster="unit", **options)


def test_the_term_is_a_dummy_for_each_period_with_binned_ends():
    data = panel()
    binned = pl.col("since").fill_null(-1).clip(-3, 2)
    dummies = two_way("factor(binned, ref = -1)", data.with_columns(binned=binned))
    study = two_way("event(year, first, window = c(-3, 2))", data).event_study()
    assert study.table["period"].to_list() == [-3, -2, 0, 1, 2]
    assert study.coefficients["term"][[1, -1]].to_list() == ["Period <=-3", "Period >=2"]
    assert_allclose(study.coefficients[1:, 1:].to_numpy(), dummies.coefficients[:, 1:].to_numpy())
    assert study.pre_test.p_value == pytest.approx(dummies.test(dummies.terms[:2]).p_value)
    assert "different times" in study.notes[0]


def dated(name, day):
    """Each year becomes a month, from November."""
    months = pl.col(name).cast(int) - 1990
    return pl.date(2019 + months // 12, months % 12 + 1, day)


@pytest.mark.parametrize(
    ("term", "columns"),
    [
        ("event(since)", {}),
        ("event(year, s)", {"s": pl.col("first").fill_null(0)}),
        ("event(year, s)", {"s": pl.col("first").fill_null(9999)}),
        ("event(year, s)", {"s": pl.col("first").fill_null(np.inf)}),
        ("event(t, s)", {"t": 4 * pl.col("year"), "s": 4 * pl.col("first")}),
        ("event(t, s)", {"t": dated("year", 1), "s": dated("first", 1)}),
        ("event(t, s)", {"t": dated("year", 1).dt.month_end(), "s": dated("first", 15)}),
        (
            "event(t, s)",
            {
                "t": dated("year", 1).dt.strftime("%Y%m").cast(int),
                "s": dated("first", 1).dt.strftime("%Y%m").cast(int),
            },
        ),
        (
            "event(t, s)",
            {
                "t": dated("year", 1).dt.strftime("%Y-%m"),
                "s": dated("first", 1).dt.strftime("%Y-%m"),
            },
        ),
    ],
)
def test_every_way_to_give_the_periods_agrees(term, columns):
    data = panel().filter(pl.col("year") != 2004)  # which still counts as a period
    want = two_way("factor(k, ref = -1)", data.with_columns(k=pl.col("since").fill_null(-1)))
    got = two_way(term, data.with_columns(**columns))
    assert [name.rpartition(")")[2] for name in got.terms] == [
        n.rpartition(")")[2] for n in want.terms
    ]
    assert_allclose(got.coefficients["estimate"], want.coefficients["estimate"])


def test_one_start_for_a_treated_group_is_not_staggered():
    data = panel((2004, 2004, 2004, None, None)).with_columns(t=dated("year", 1))
    assert data["t"][4] == datetime.date(2020, 3, 1)
    study = two_way("event(t, '2020-03-01', treated = unit < 3)", data).event_study()
    assert_allclose(
        study.table.to_numpy(), two_way("event(year, first)", data).event_study().table.to_numpy()
    )
    assert not any("different times" in note for note in study.notes)


def test_without_untreated_units_the_periods_need_a_second_reference():
    data = panel((2002, 2003, 2004, 2005, 2006) * 2)
    assert two_way("event(year, first)", data).event_study().table["estimate"].is_nan().all()
    study = two_way("event(year, first, ref = c(-1, -2))", data).event_study()
    assert study.table["estimate"].is_not_nan().all()


def test_a_saved_model_predicts_rows_that_are_never_treated(tmp_path):
    data = panel()
    model = two_way("event(year, first) + x", data)
    model.save(tmp_path / "m.bh", calibrate=False)
    assert_allclose(bh.load(tmp_path / "m.bh").predict(data[-12:]), model.fitted[-12:])


def by_definition(data, chosen, cluster):
    """With a matrix for everything: the estimate, its corrected error, and its df."""
    x = np.column_stack([data["unit"].to_dummies(), data["year"].to_dummies(), data["x"]])
    w, post, since, y = (data[name].to_numpy() for name in ("w", "post", "since", "y"))
    effects = np.eye(len(y)) - x @ np.linalg.pinv((x.T * w * (1 - post)) @ x) @ (
        x.T * w * (1 - post)
    )
    same = (since[:, None] == since) * post * w
    residual_maker = effects - same / np.maximum(same.sum(axis=1, keepdims=True), 1e-9) @ effects
    v = (chosen * w / (chosen @ w)) @ effects
    scores = (data[cluster].to_dummies().to_numpy().T * v) @ residual_maker
    g = (scores / w) @ scores.T
    variance = np.square(scores @ y).sum() * (v @ (v / w)) / g.trace()
    return v @ y, np.sqrt(variance), g.trace() ** 2 / np.square(g).sum()


@pytest.mark.parametrize(("copies", "cluster"), [(1, "unit"), (4, "unit"), (2, "pair")])
def test_imputation_follows_its_definition(copies, cluster):
    data = panel(copies=copies).filter(pl.int_range(pl.len()) % 11 != 1)
    study = bh.event_study("y ~ x", data, **ROLES, start="first", weights="w", cluster=cluster)
    for got, chosen in (
        (study.overall, data["post"]),
        (study.table.filter(period=1), data["since"] == 1),
    ):
        want = by_definition(data, 1.0 * chosen.fill_null(False).to_numpy(), cluster)
        assert_allclose(got.select("estimate", "std_error", "df").row(0), want)


def test_the_earlier_periods_are_a_regression_of_the_untreated_rows():
    data = panel(copies=3)
    study = bh.event_study("y ~ x", data, **ROLES, treated="post", window=(-3, 2))
    untreated = data.filter(post=0).with_columns(k=pl.col("since").fill_null(-3).clip(-3))
    leads = two_way("factor(k) + x", untreated)
    assert_allclose(study.coefficients[1:3, 1:].to_numpy(), leads.coefficients[:2, 1:].to_numpy())
    assert study.pre_test.p_value == pytest.approx(leads.test(leads.terms[:2]).p_value)


def test_rows_with_nothing_to_compare_are_left_out_and_one_cluster_has_no_error():
    data = panel((1990, 2002, 2004, 2004, 2006, 2006))
    study = bh.event_study("y ~ 1", data, **ROLES, start="first")
    comparable = data.filter(pl.col("unit") > 0, pl.col("year") < 2006)
    want = bh.event_study("y ~ 1", comparable, **ROLES, treated="post")
    assert study.overall["estimate"].item() == pytest.approx(want.overall["estimate"].item())
    assert "Left out: 18 treated rows" in study.notes[-1]
    assert study.table.filter(period=3)["std_error"].is_nan().item()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ 1", {}, "either treated="),
        ("y ~ post", {"treated": "post"}, "leave 'post' out"),
        ("y ~ 1", {"treated": "first"}, "not 0 or 1"),
        ("y ~ 1", {"treated": "blip"}, "must stay on"),
        ("y ~ 1", {"treated": "nobody"}, "no row is treated"),
        ("y ~ 1", {"start": "drift"}, "changes within a unit"),
        ("y ~ 1", {"start": "day"}, "both be dates"),
        ("y ~ since", {"treated": "post", "cluster": "year"}, "within one cluster"),
        ("y ~ post", {"start": "first"}, "no control may repeat"),
        ("y ~ 1", {"start": "first", "window": (2, 5)}, "first period"),
    ],
)
def test_a_bad_study_is_refused(formula, options, message):
    data = panel().with_columns(
        blip=pl.col("year") == 2003, nobody=0, drift=pl.col("year") - 1, day=dated("first", 1)
    )
    with pytest.raises(bh.BetahatError, match=message):
        bh.event_study(formula, data, **ROLES, **options)


def finding(model):
    found = [each for each in model.check().findings if each.check == "staggered adoption"]
    return found[0] if found else None


def test_the_check_tells_staggered_adoption_and_whether_it_matters():
    starts = (2002, 2004, 2006, 2007)
    growing = panel(starts, copies=8)
    serious = finding(two_way("post + x", growing))
    imputed = bh.event_study("y ~ x", growing, **ROLES, treated="post").overall["estimate"].item()
    assert serious.status == "serious"
    assert f"post is {imputed:.3g}" in serious.example
    dummies = bh.ols("y ~ I(post > 0) + x + factor(unit) + factor(year)", growing, cluster="unit")
    assert f"is {imputed:.3g}" in finding(dummies).example
    assert finding(two_way("post + x", panel(starts, growth=0, copies=8))).status == "minor"
    assert finding(two_way("post + x", panel((2004, None), copies=8))) is None
    assert finding(two_way("I(x > 0)", growing)) is None

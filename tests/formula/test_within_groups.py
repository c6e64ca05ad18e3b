"""rank(), winsorize(), scale() and demean(), against pandas."""

import numpy as np
import pandas as pd
import pytest
from support import close

import betahat as bh

BY_HAND = {
    "rank": lambda x, known: x.map(
        lambda v: ((known < v).sum() + (known == v).sum() / 2) / known.count(), "ignore"
    ),
    "demean": lambda x, known: x - known.mean(),
    "scale": lambda x, known: (x - known.mean()) / known.std(),
    "winsorize": lambda x, known: x.clip(known.quantile(0.01), known.quantile(0.99)),
}
each_function = pytest.mark.parametrize("name", BY_HAND)


def panel():
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=20, freq="MS")
    data = pd.DataFrame({"firm": np.repeat(list("abcdefghijkl"), 20), "date": np.tile(days, 12)})
    data["sector"] = data.firm.isin(list("abcde")).astype(int)
    data["x"] = rng.normal(size=240).round(1) + np.repeat(np.arange(12), 20)
    data["y"] = rng.normal(size=240)
    data.loc[[7, 50, 51], "x"] = np.nan
    data.loc[[3, 90, 200], "y"] = np.nan
    return data.sample(frac=1, random_state=1).reset_index(drop=True)


def by_hand(name, data, by, column="x"):
    return data.groupby(by)[column].transform(lambda x: BY_HAND[name](x, x))


def values(model, data):
    """Those of the only predictor, in new rows."""
    intercept, slope = model.coefficients["estimate"]
    return (model.predict(data) - intercept) / slope


def assert_term(term, data, expected, **options):
    model = bh.ols(f"y ~ {term}", data, **options)
    plain = bh.ols("y ~ made", data.assign(made=expected), **options)
    assert list(model.rows) == list(plain.rows)
    close(model.fitted, plain.fitted)
    close(model.coefficients["estimate"], plain.coefficients["estimate"])


@each_function
@pytest.mark.parametrize("options", [{}, {"time": "date", "unit": "firm"}])
@pytest.mark.parametrize(
    ("by", "columns"),
    [
        ("date", "date"),
        ("'date'", "date"),
        ("firm", "firm"),
        ("c(date, sector)", ["date", "sector"]),
        ("date:sector", ["date", "sector"]),
    ],
)
def test_a_group_is_all_its_rows_that_have_the_value(name, by, columns, options):
    data = panel()
    assert_term(f"{name}(x, by = {by})", data, by_hand(name, data, columns), **options)


@each_function
def test_without_groups_new_rows_are_placed_among_the_training_rows(name):
    data, new = panel(), pd.DataFrame({"x": [-9.0, 3.0, 3.14, 99.0]})
    assert_term(f"{name}(x)", data, BY_HAND[name](data.x, data.x))
    with pytest.warns(bh.BetahatWarning, match="Extrapolation"):
        close(values(bh.ols(f"y ~ {name}(x)", data), new), BY_HAND[name](new.x, data.x), atol=1e-12)


def test_they_nest_with_lags_on_both_sides():
    data = panel().sort_values(["firm", "date"])
    data["ahead"], data["back"] = data.groupby("firm").y.shift(-1), data.groupby("firm").x.shift(1)
    data["clipped"] = by_hand("winsorize", data, "date", "back")
    data["left"] = by_hand("demean", data, "date", "ahead")
    data["right"] = by_hand("scale", data, "date", "clipped")
    data["other"] = by_hand("rank", data, "date").groupby(data.firm).shift(2)
    model = bh.ols(
        "demean(lead(y), by = date) ~ scale(winsorize(lag(x), by = date), by = date)"
        " + lag(rank(x, by = date), 2)",
        data,
        unit="firm",
    )
    close(model.fitted, bh.ols("left ~ right + other", data).fitted)
    assert model._design.timing.horizon == 2


@each_function
@pytest.mark.filterwarnings("ignore:Extrapolation")
def test_a_saved_model_takes_dates_as_they_come_and_firms_as_it_learned_them(name, tmp_path):
    data = panel().dropna()
    early, late = data[data.date < "2021"], data[data.date >= "2021"]
    for by in ("date", "firm"):
        bh.ols(f"y ~ {name}(x, by = {by})", early, unit="firm").save(tmp_path / f"{by}.bh")
    close(values(bh.load(tmp_path / "date.bh"), late), by_hand(name, late, "date"))
    expected = late.groupby("firm").x.transform(
        lambda x: BY_HAND[name](x, early.x[early.firm == x.name])
    )
    model = bh.load(tmp_path / "firm.bh")
    close(values(model, late), expected, atol=1e-12)
    close(values(model, late[:1]), expected[:1])
    with pytest.warns(bh.BetahatWarning, match="has not seen the firm"):
        close(values(model, late.assign(firm="new")), BY_HAND[name](late.x, early.x), atol=1e-12)


@each_function
def test_without_a_time_a_new_group_is_measured_by_its_own_rows(name):
    data = panel().dropna()
    model, new = bh.ols(f"y ~ {name}(x, by = firm)", data[data.firm != "e"]), data[data.firm == "e"]
    close(values(model, new), by_hand(name, new, "firm"))


def test_part_of_a_cross_section_is_not_taken_for_the_whole():
    data = panel().dropna()
    model, today = bh.boost("y ~ rank(x, by = date)", data, n_estimators=3), data.date.max()
    with pytest.raises(bh.BetahatError, match="one row for each"):
        model.predict(data[:1])
    with pytest.warns(bh.BetahatWarning, match="as few as 3 rows"):
        model.predict(data[data.date == today][:3])
    assert np.isfinite(model.predict({"rank(x, by = date)": [0.5]})).all()


@each_function
def test_a_fold_learns_a_firm_from_its_own_rows_and_a_date_from_all(name):
    data = panel().dropna()
    formula = f"y ~ {name}(x, by = firm) + {name}(x, by = date)"
    design = bh.ols(formula, data, unit="firm")._design
    is_early = (data.date < "2021").to_numpy()
    fold = design.restricted(np.flatnonzero(is_early[design.selection.positions]))
    expected = data.groupby("firm").x.transform(
        lambda x: BY_HAND[name](x, data.x[is_early & (data.firm == x.name)])
    )
    close(fold.encoded.values[0], expected)
    close(fold.encoded.values[1], by_hand(name, data, "date"))


def test_rolling_windows_of_one_firm_see_the_whole_date():
    data = panel()
    data["made"] = by_hand("rank", data, "date")
    options = {"window": 8, "time": "date", "by": "firm"}
    for term in ("{}", "scale({})", "scale(lag({}))"):
        ours = bh.rolling("y ~ " + term.format("rank(x, by = date)"), data, **options)
        plain = bh.rolling("y ~ " + term.format("made"), data, **options)
        np.testing.assert_allclose(ours.estimates, plain.estimates, atol=1e-10)
    with pytest.raises(bh.BetahatError, match="learned anew in each window"):
        bh.rolling("y ~ rank(demean(x, by = firm), by = date)", data, **options)


def test_an_effect_is_for_one_unit_of_the_transformed_value():
    model = bh.ols("y ~ rank(x, by = date)", panel())
    close(model.effects().table["estimate"], model.coefficients["estimate"][1:])


def test_data_in_parts_gives_the_same_fit_or_is_refused():
    dask = pytest.importorskip("dask.dataframe")
    data = panel().dropna()
    parts = dask.from_pandas(data, npartitions=3)
    formula = "y ~ rank(x) + winsorize(x, 0.1) + month(date)"
    whole = bh.ols(formula, data)
    close(bh.ols(formula, parts).coefficients["estimate"], whole.coefficients["estimate"])
    with pytest.raises(bh.BetahatError, match="other partitions"):
        bh.ols("y ~ rank(x, by = date)", parts)
    with pytest.raises(bh.BetahatError, match="all the rows"):
        bh.ols("y ~ rank(x, by = date)", data).predict(parts)


def test_a_large_mean_costs_no_digits_and_a_flat_group_is_zero():
    data = {
        "g": [1, 1, 1, 2, 2, 3],
        "x": 1e15 + np.array([0, 1, 2, 5, 5, 9.0]),
        "y": np.arange(6.0),
    }
    for name in ("demean", "scale"):
        matrix = bh.ols(f"y ~ {name}(x, by = g)", data).design_matrix()
        assert list(np.asarray(matrix)[:, 1]) == [-1, 0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("rank(x, by = 3)", "by takes columns"),
        ("scale(x, date)", "write by ="),
        ("winsorize(x, 0.6)", "at each end"),
        ("winsorize(x, 5, by = date)", "each limit"),
        ("rank(log(x - 3), by = c(date, sector))", "not positive"),
        ("rank(firm, by = date)", "needs numbers"),
    ],
)
def test_bad_arguments_are_named(term, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols(f"y ~ {term}", panel())

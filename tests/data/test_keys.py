"""Times, units and groups come back in the type in which they came."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import betahat as bh
from betahat.data.frames import make_frame
from betahat.data.inputs import as_table
from betahat.data.keys import keyed_frame

BIG = 10**18
DAYS = pd.date_range("2021-03-27", periods=3)
PANDAS = {
    "berlin": DAYS.tz_localize("Europe/Berlin"),
    "dateutil": DAYS.tz_localize("dateutil/Asia/Tokyo"),
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=-3, minutes=-30))),
    "arrow zone": pd.Series(DAYS.tz_localize("Asia/Tokyo")).astype(
        pd.ArrowDtype(pa.timestamp("s", "Asia/Tokyo"))
    ),
    "naive": DAYS,
    "arrow date": pd.array(list(DAYS.date), pd.ArrowDtype(pa.date32())),
    "objects": DAYS.date,
    "quarters": pd.period_range("2020Q1", periods=3, freq="Q-MAR"),
    "nullable": pd.array([BIG + 1, None, BIG + 2], "Int64"),
    "arrow ids": pd.array([BIG + 1, None, BIG + 2], "int64[pyarrow]"),
    "small": np.array([3, 1, 2], np.int8),
    "category": pd.Categorical([3, None, 1], [3, 2, 1], ordered=True),
    "text": pd.array(["b", None, "007"], "string"),
    "flag": [True, False, True],
    "gapped flag": pd.array([True, None, False], "boolean"),
}
POLARS = {
    "berlin": pl.Series(DAYS.to_numpy()).dt.replace_time_zone("Europe/Berlin"),
    "date": pl.Series([dt.date(2020, 1, 31), None, dt.date(2020, 2, 29)]),
    "ids": pl.Series([2**64 - 1, None, 2**64 - 2], dtype=pl.UInt64),
    "enum": pl.Series(["lo", None, "hi"], dtype=pl.Enum(["lo", "mid", "hi"])),
    "category": pl.Series(["b", None, "a"], dtype=pl.Categorical),
    "text": pl.Series(["b", None, "007"]),
    "flag": pl.Series([True, None, False]),
}


def keyed(frame, rows):
    table = as_table(frame)
    return keyed_frame(table, [("key", table.raw("key"))], {"value": np.zeros(2)}, np.array(rows))


@pytest.mark.parametrize("kind", PANDAS)
def test_a_pandas_key_keeps_its_type(kind):
    frame = pd.DataFrame({"key": PANDAS[kind]}).set_axis(list("abc"))
    pd.testing.assert_series_equal(keyed(frame, [2, 1])["key"], frame["key"].iloc[[2, 1]])


@pytest.mark.parametrize("kind", POLARS)
def test_a_polars_key_keeps_its_type(kind):
    result = keyed(pl.DataFrame({"key": POLARS[kind]}), [2, 1])["key"]
    assert result.equals(POLARS[kind][[2, 1]], check_dtypes=True)


@pytest.mark.parametrize("kind", ["berlin", "dateutil", "offset", "arrow zone", "naive"])
def test_wall_times_are_local(kind):
    column = as_table(pd.DataFrame({"t": PANDAS[kind]})).raw("t")
    assert (column.wall_times() == DAYS.to_numpy()).all()
    assert (column.at_wall_times(DAYS.to_numpy()).values == column.values).all()


def test_objects_with_offsets_keep_their_local_dates():
    stamps = [dt.datetime.fromisoformat(day.isoformat()) for day in PANDAS["berlin"]]
    assert (as_table({"t": stamps}).raw("t").wall_times() == DAYS.to_numpy()).all()


def test_an_arrow_table_keeps_its_zone():
    column = as_table(pa.table({"t": pa.array(PANDAS["berlin"])})).raw("t")
    assert column.zone == "Europe/Berlin"
    assert (column.wall_times() == DAYS.to_numpy()).all()


def test_a_midnight_that_the_clocks_skip_stays_on_its_day():
    frame = pd.DataFrame({"t": pd.to_datetime(["2018-11-03"]).tz_localize("America/Sao_Paulo")})
    later = as_table(frame).raw("t").at_wall_times(np.array(["2018-11-04"], "M8[D]"))
    assert str(make_frame({"t": later}, "pandas")["t"][0]) == "2018-11-04 01:00:00-02:00"


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(12), range(2000, 2010)], names=["firm", "year"])
    return pd.DataFrame(rng.normal(size=(120, 2)), index, ["x", "y"])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ lag(x)", {"time": "year", "unit": "firm"}),
        ("y ~ x", {"cluster": "firm", "absorb": "year"}),
        ("y ~ x", {"by": "firm"}),
        ("y ~ x + factor(firm)", {}),
    ],
)
def test_index_levels_can_be_named(panel, formula, options):
    pd.testing.assert_frame_equal(
        bh.ols(formula, panel, **options).coefficients,
        bh.ols(formula, panel.reset_index(), **options).coefficients,
    )


def test_the_dot_leaves_index_levels_out(panel):
    assert bh.ols("y ~ .", panel).terms == ("(Intercept)", "x")


def test_only_an_unnamed_index_of_times_is_a_column():
    assert as_table(pd.DataFrame({"x": [1, 2, 3]}, DAYS)).index_names == ("index",)
    assert as_table(pd.DataFrame({"x": [1, 2, 3]}, [5, 6, 7])).index_names == ()

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import BASE_ESTIMATES, close, column, printed, wave

import betahat as bh

FORMS = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "lists": lambda frame: frame.to_dict("list"),
    "arrays": lambda frame: {name: values.to_numpy() for name, values in frame.items()},
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
}


def mixed():
    data = wave().assign(up=lambda d: d.e > 0, day=pd.date_range("2020-01-01", periods=40))
    data.loc[3, "x"] = data.loc[8, "g"] = None
    return data


@pytest.mark.parametrize("form", [*FORMS, "csv", "parquet"])
def test_every_form_of_data_gives_the_same_fit(form, tmp_path):
    data, formula = mixed(), "y ~ x + g + up + day"
    if form in FORMS:
        source = FORMS[form](data)
    else:
        getattr(data, f"to_{form}")(source := tmp_path / f"data.{form}")
    model, used = bh.ols(formula, source), data.dropna()
    matrix = np.column_stack(
        [np.ones(38), used.x, *(used.g == g for g in "bcd"), used.up, used.i + 18262]
    )
    close(column(model), np.linalg.lstsq(matrix.astype(float), used.y, rcond=1e-14)[0], 1e-7)
    assert model.terms[-2:] == ("upTRUE", "day")
    assert isinstance(
        model.coefficients, pd.DataFrame if isinstance(source, pd.DataFrame) else pl.DataFrame
    )


@pytest.mark.parametrize(
    "convert",
    [lambda d: d, lambda d: d.astype(str), lambda d: d.date, lambda d: d.tz_localize("UTC")],
)
def test_a_date_is_one_term_in_days(convert):
    model = bh.ols("y ~ day", wave().assign(day=convert(pd.date_range("2020-01-01", periods=40))))
    printed(column(model)[1:], [-0.00151354])
    assert "counts days" in str(model)
    close(model.predict({"day": [datetime.date(2020, 1, 2)]}), model.fitted[1])
    with pytest.raises(bh.BetahatError, match="must hold dates"):
        model.predict({"day": [2020]})


@pytest.mark.parametrize("stray", ["?", "1,5", "12%", "=1+1"])
def test_stray_text_is_named_and_only_where_it_matters(tmp_path, stray):
    data = wave().round(3).astype({"x": str})
    data.loc[5, "x"] = stray
    data.to_csv(path := tmp_path / "stray.csv", index=False)
    for source, row in ((path, "line 7"), (data, "row 5")):
        with pytest.raises(bh.BetahatError) as raised:
            bh.ols("y ~ x", source)
        assert f"'x' looks like numbers, but has {stray!r} in {row}" in str(raised.value)
    assert bh.ols("y ~ z", path).stats.nobs == 40
    assert bh.ols("y ~ x", bh.read(path, missing=stray)).stats.nobs == 39


def test_labels_that_look_missing(tmp_path):
    data = wave().replace({"g": {"a": "EU", "b": "NA", "c": "AS", "d": "None"}})
    data.to_csv(path := tmp_path / "regions.csv", index=False)
    model = bh.ols("y ~ x + g", path)
    assert (model.stats.nobs, model.terms[2:]) == (40, ("gEU", "gNA", "gNone"))
    assert "missing=" in str(model)
    with pytest.warns(bh.BetahatWarning, match="'g'.*kept as a label.*missing="):
        bh.read(path)
    assert bh.ols("y ~ x + g", bh.read(path, missing=["NA"])).stats.nobs == 30

    data.loc[0, "x"] = np.nan
    data.to_csv(path, index=False, na_rep="NA")
    assert bh.ols("y ~ x + g", path)._sample.missing == {"x": 1, "g": 10}


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";"},
        {"sep": "\t"},
        {"encoding": "utf-16"},
        {"encoding": "cp1252"},
        {"encoding": "utf-8-sig"},
        {"lineterminator": "\r\n"},
        {"lineterminator": "\r"},
    ],
)
def test_separators_encodings_and_line_ends(tmp_path, options):
    wave().rename(columns={"x": "größe"}).to_csv(path := tmp_path / "data.csv", **options)
    printed(column(bh.ols("y ~ größe + z", path)), BASE_ESTIMATES)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"y,x\n", "no rows"),
        ("a.csv", b"y,x,x\n1,2,3\n", "several columns named 'x'"),
        ("a.csv", b"y,x\n1,2\n1,2,3\n", "more fields"),
        ("a.parquet", b"y,x\n1,2\n", "damaged"),
        ("a.csv", None, "No such file"),
    ],
)
def test_a_faulty_file_is_explained(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols("y ~ x", tmp_path / name)


@pytest.mark.parametrize(
    "written",
    [
        lambda x: (100 + 90 * x).round().astype(int).astype(str),
        lambda x: x.round(2).astype(str) + " kg",
    ],
)
def test_measurements_held_as_text_never_become_dummies(written):
    with pytest.raises(bh.BetahatError, match=r"'x' (holds|looks like) numbers"):
        bh.ols("y ~ x", wave().assign(x=lambda d: written(d.x)))


def test_seasons_are_labels_and_declared_orders_hold():
    data = wave().assign(
        s=["2008-09", "2009-10"] * 20, g=lambda d: pd.Categorical(d.g, list("dcba"))
    )
    assert bh.ols("y ~ s", data).terms[1:] == ("s2009-10",)
    assert bh.ols("y ~ g", pa.Table.from_pandas(data)).terms[1:] == ("gc", "gb", "ga")


def test_padded_codes_match_after_a_file_reads_them_as_numbers():
    model = bh.ols("y ~ g", wave().assign(g=["01", "02", "X1", "X2"] * 10))
    close(model.predict({"g": [1, 2]}), model.fitted[:2])

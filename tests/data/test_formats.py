import csv
import datetime
import gzip
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from support import BASE_ESTIMATES, column, printed, wave

import betahat as bh
from betahat.data.reader import columnar
from betahat.data.writing import write_frames


def test_a_workbook_with_a_title_several_sheets_and_mixed_cells(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        book.add_worksheet("Blank")
        data, other = book.add_worksheet("Data"), book.add_worksheet("2024")
        data.write("B1", "Survey of prices")
        data.write_row("B3", ["y", "tiny", "day", "price"])
        for row in range(1200):
            data.write_row(3 + row, 1, [row / 7 if row != 1100 else "NA", 1.5e-12, None, "2,5 €"])
            data.write(3 + row, 3, datetime.date(2024, 4, 3), book.add_format({"num_format": 14}))
        data.write("B1206", "Source: the survey")
        other.write_column("A1", ["x", 1.234, 2])
    with pytest.warns(bh.BetahatWarning, match="'Data' was read.*sheet='2024'"):
        frame = bh.read(path)
    assert frame.shape == (1200, 4)
    assert frame.row(1) == (pytest.approx(1 / 7, 1e-15), 1.5e-12, datetime.date(2024, 4, 3), 2.5)
    assert frame["y"].is_null().arg_true().to_list() == [1100]
    assert frame.equals(bh.read(path, sheet="Data", header=3))
    for sheet in ("2024", 3, "3"):
        assert bh.read(path, sheet=sheet)["x"].to_list() == [1.234, 2]
    with pytest.raises(bh.BetahatError, match=r"no sheet 'data'\. Did you mean 'Data'"):
        bh.read(path, sheet="data")
    with pytest.raises(bh.BetahatError, match=r"'Blank' .* is empty"):
        bh.read(path, sheet=1)


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_a_declared_order_of_levels_is_kept(tmp_path, monkeypatch, suffix):
    data = wave().assign(g=lambda d: pd.Categorical(d.g, list("dbca")))
    getattr(data, f"to_{suffix}")(path := tmp_path / f"a.{suffix}")
    assert bh.ols("y ~ g", path).terms[1:] == ("gb", "gc", "ga")
    monkeypatch.setattr(columnar, "find_spec", lambda _: None)
    assert "pip install pyarrow" in bh.ols("y ~ g", path)._sample.notes[0]


@pytest.mark.parametrize(
    ("dtype", "first"), [(pl.Enum(list("cdba")), "gd"), (pl.Categorical, "gb")]
)
def test_levels_from_polars_are_as_in_memory(tmp_path, dtype, first):
    pl.from_pandas(wave()).reverse().cast({"g": dtype}).write_parquet(path := tmp_path / "a.pq")
    assert bh.ols("y ~ g", path).terms[1] == first


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels(tmp_path, suffix):
    data = wave().assign(k=lambda d: d.i % 3 + 1, pay=lambda d: d.i.where(d.i > 0, 99))
    data["day"], data.loc[2, "g"] = datetime.date(2024, 4, 3), ""
    labels = {"k": {1: "low", 2: "middle", 3: "high"}, "pay": {99: "refused"}}
    path = tmp_path / f"a.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(data, path, variable_value_labels=labels)
    printed(column(bh.ols("y ~ x + z", path)), BASE_ESTIMATES)
    assert bh.ols("y ~ k", path).terms[1:] == ("kmiddle", "khigh")
    assert "99 ('refused')" in bh.ols("y ~ pay", path)._sample.notes[0]
    frame = bh.read(path, missing=99)
    assert (frame["pay"][0], frame["g"][2], frame["day"][0]) == (None, None, data.day[0])
    assert bh.read(path, value_labels=False)["k"].to_list() == data.k.tolist()


def test_sas_and_the_missing_extra(tmp_path, monkeypatch):
    pyreadstat.write_xport(wave(), path := tmp_path / "a.xpt")
    printed(column(bh.ols("y ~ x + z", path)), BASE_ESTIMATES)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(bh.BetahatError, match=r"pip install 'betahat\[readstat\]'"):
        bh.read(path)


@pytest.mark.parametrize("suffix", ["xlsx", "arrow", "jsonl", "dta", "sav", "sas7bdat", "csv.gz"])
def test_a_damaged_file_is_explained(tmp_path, suffix):
    content = gzip.compress(b"y,x\n1,2\n")[:-9] if suffix == "csv.gz" else b"y,x\n1,2\n"
    (path := tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(bh.BetahatError, match="damaged"):
        bh.read(path)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "parquet", "arrow", "jsonl"])
def test_what_we_write_reads_back(tmp_path, suffix):
    frame = pl.DataFrame({"asset": ["a, b", "c"], "alpha": [-0.5, None], "n": [1, 2]})
    write_frames([frame], path := tmp_path / f"a.{suffix}")
    assert bh.read(path).equals(frame)


def test_text_that_we_write_cannot_become_a_formula(run):
    labels = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "a;=1", "-5", "Mkt-RF"]
    frame = pl.DataFrame(
        {"=name": labels, "k": pl.Series(labels, dtype=pl.Enum(labels)), "x": -1.5}
    )
    write_frames([frame], "a.csv")
    with Path("a.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    safe = ["'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "' =1", "'\t=1", "a;'=1", "-5", "Mkt-RF"]
    assert (header, rows) == (["'=name", "k", "x"], [[label, label, "-1.5"] for label in safe])
    wave()[["x", "y"]].rename(columns={"y": "=1+1"}).to_csv("funds.csv")
    run("factors", "funds.csv", ". ~ x", "--no-check-units", "-o", "out.csv")
    assert bh.read("out.csv")["asset"].to_list() == ["'=1+1"]

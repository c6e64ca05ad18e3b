"""Rows of details above dated data, serial dates, and what a large file shares with a small one."""

import ast
import datetime
import re

import numpy as np
import polars as pl
import pytest

import betahat as bh
from betahat.data.sources import opening, scan

MONTHS = [datetime.date(2001 + count // 12, count % 12 + 1, 1) for count in range(30)]
VALUES = [count + 0.25 for count in range(30)]
TOPS = {
    "numbers": ("day,y\nTransform:,5\n", "%m/%d/%Y"),
    "mixed": ('"Title","y"\n"Code","D7"\n"Prefix",""\n"Issued","17-01-2024"\n"Notes",\n', "%Y %b"),
    "names last": (
        '"Description","Yield"\n"Unit:","%"\n"Multiplier:","1"\n"Time Period","y"\n',
        "%F",
    ),
    "series ids": ("Title,Rate\nUnits,Per cent\n,\nSource,Bank\nSeries ID,y\n", "%d-%b-%Y"),
    "place": ("latitude,longitude,zone\n52.5,13.4,GMT\n\ntime,y\n", "%F"),
    "catalogue": ('"id","label"\n"y","A rate"\n\n"OBSERVATIONS"\n"date","y"\n', "%F"),
}


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("name", TOPS)
def test_details_are_not_data(name, tmp_path):
    top, form = TOPS[name]
    rows = (f"{day.strftime(form)},{y}\n" for day, y in zip(MONTHS, VALUES, strict=True))
    (tmp_path / "t.csv").write_text(top + "".join(rows))
    assert bh.read(tmp_path / "t.csv")["y"].to_list() == VALUES


def test_a_label_among_years_is_data(tmp_path):
    (tmp_path / "t.csv").write_text("built,y\nUnknown,7\n1990,1\n1991,2\n1992,5\n")
    assert bh.read(tmp_path / "t.csv", text="built")["y"].to_list() == [7, 1, 2, 5]


def test_serial_dates_are_read_as_dates_unless_the_caller_objects(tmp_path):
    serials = [(day - datetime.date(1899, 12, 30)).days for day in MONTHS]
    path = tmp_path / "t.csv"
    pl.DataFrame({"TradeDate": serials, "pay": serials, "date_id": serials}).write_csv(path)
    with pytest.warns(bh.BetahatWarning, match="36892 is 2001-01-01.*dates='stored'"):
        assert bh.read(path).rows() == list(zip(MONTHS, serials, serials, strict=True))
    assert bh.read(path, dates="stored")["TradeDate"].to_list() == serials


@pytest.fixture(params=["whole", "in blocks"])
def large_file(request, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "LARGE_FILE", 0)
    if request.param == "in blocks":
        monkeypatch.setattr(scan, "MOST_CELLS_IN_MEMORY", 100)
    x, y, coded = np.random.default_rng(0).normal(size=(3, 30_000)).round(4)
    coded[15_000:15_003] = -999
    pl.DataFrame({"X": x, "y": y, "coded": coded}).write_csv(tmp_path / "t.csv")
    return tmp_path / "t.csv", x, y


def test_a_code_deep_in_a_large_file_is_refused(large_file):
    with pytest.raises(bh.BetahatError, match=r"'coded' has -999.*missing=\[-999\]"):
        bh.ols("y ~ coded", large_file[0])
    assert bh.read(large_file[0], missing=[-999])["coded"].null_count() == 3


def test_a_large_file_answers_to_another_case(large_file):
    path, x, y = large_file
    with pytest.warns(bh.BetahatWarning, match="its column 'X' is used"):
        model = bh.ols("y ~ x", path)
    assert model.coefficients["estimate"][1] == pytest.approx(np.polyfit(x, y, 1)[0])


@pytest.mark.parametrize(
    ("top", "row"),
    [("| y | x |\n|---|--:|\n", "| {} | 1 |\n"), (" y | x\n---+---\n", " {} | 1\n")],
)
def test_a_rule_below_the_names_is_left_out(top, row, tmp_path):
    (tmp_path / "t.txt").write_text(top + "".join(map(row.format, VALUES)))
    assert bh.read(tmp_path / "t.txt").to_dict(as_series=False) == {"y": VALUES, "x": [1] * 30}


@pytest.mark.parametrize(
    "codes", [[-32768], [9.96921e36], [-3.4028235e38], [-666666666], [-66, -88, -99]]
)
def test_fill_values_are_doubted_and_the_advice_removes_them(codes, tmp_path):
    path, cells = tmp_path / "t.csv", [*(value / 30 for value in VALUES), *codes, *codes]
    path.write_text("y,x\n" + "".join(f"{y},{x}\n" for y, x in enumerate(cells)))
    with pytest.raises(bh.BetahatError, match="If that means missing") as refusal:
        bh.ols("y ~ x", path)
    advised = ast.literal_eval(re.search(r"missing=(\[.*?\])", str(refusal.value))[1])
    assert bh.read(path, missing=advised)["x"].null_count() == 2 * len(codes)


def test_the_fence_of_a_table_copied_from_markdown_is_no_row(tmp_path):
    (path := tmp_path / "copied.csv").write_text("```csv\nfirm,x\na,1\nb,2\nc,3\n```\n")
    assert bh.read(path).rows() == [("a", 1), ("b", 2), ("c", 3)]

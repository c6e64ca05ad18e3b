"""Files laid out as their publishers ship them give their clean twins, or advice that does."""

import ast
import datetime
import io
import json
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from support import close, column, wave

import betahat as bh
from betahat.core.warning import collected_warnings
from betahat.data.reader import plain

pytestmark = pytest.mark.usefixtures("run")
RNG = np.random.default_rng(3)
MONTHS = [100 * (1926 + m // 12) + m % 12 + 1 for m in range(6, 66)]
A, B = RNG.normal(1, 5, (2, 60)).round(2).tolist()
YEARLY = [[1927 + n, 10.5 + n * n, -3.25 * n] for n in range(4)]


def write(content, name="a.csv"):
    Path(name).write_text(content, "utf-8", newline="")
    return name


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def heard(path, **options):
    """The table as lists, and all that was said of it."""
    with collected_warnings() as said:
        frame = bh.read(path, **options)
    return frame.to_dict(as_series=False), " ".join(said)


def advised(message):
    """The options of the first call that a message suggests."""
    name, value = re.search(r"bh\.read\(path, (\w+)=(.*?)\)[.;]", message).groups()
    return {name: ast.literal_eval(value)}


def refusal(formula, path):
    with pytest.raises(bh.BetahatError) as raised, collected_warnings():
        bh.ols(formula, path)
    return str(raised.value)


def french(layout, coded=False):
    a = [-99.99] * 7 + A[7:-1] + [-999] if coded else A
    monthly = list(zip(MONTHS, a, B, strict=True))

    def table(rows):
        if layout == "csv":
            return ",Lo 30,Mkt-RF\n" + "".join(f"{t:6},{x:8.2f},{y:8.2f}\n" for t, x, y in rows)
        return "         Lo 30  Mkt-RF\n" + "".join(f"{t:6}{x:8.2f}{y:8.2f}\n" for t, x, y in rows)

    return (
        "This file was created using the 202312 database.\n"
        "The 1-month bill return is from Somebody and Associates, Inc.\n\n"
        "Missing data are indicated by -99.99 or -999.\n\n\n"
        f"  Average Value Weighted Returns -- Monthly\n{table(monthly)}\n\n"
        f" Annual Factors: January-December \n{table(YEARLY)}\n"
        f"  For portfolios formed in June of year t\n  Number of Firms, Monthly\n"
        f"{table([(month, 40, 41 + month % 7) for month in MONTHS])}\n"
        "Copyright 2024 Somebody\n"
    ).replace("\n", "\r\n")


def zipped(**members):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name.replace("__", "."), content)
    return "a.zip"


@pytest.mark.parametrize("layout", ["csv", "txt"])
@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_library_file_of_several_tables(layout, is_zipped):
    content = french(layout)
    path = zipped(**{f"F__{layout.upper()}": content}) if is_zipped else write(content)
    table, said = heard(path)
    assert table == {"Unnamed: 0": MONTHS, "Lo 30": A, "Mkt-RF": B}
    assert re.search("3 tables.*'Annual Factors: January-December'", said)
    second = bh.read(path, **advised(said))
    assert [list(row) for row in second.rows()] == YEARLY
    assert heard(path, table=3)[0]["Lo 30"] == [40] * 60
    with pytest.raises(bh.BetahatError, match="holds 3 tables, so there is no table 4"):
        bh.read(path, table=4)


def test_the_line_of_a_header_chooses_its_table():
    path = write(french("csv"))
    assert bh.read(path, header=8)["Lo 30"].to_list() == A
    assert bh.read(path, header=72).height == 4


def test_several_tables_on_a_sheet():
    rows = [["Monthly"], [None, "a", "b"], *zip(MONTHS, A, B, strict=True), []]
    table, said = heard(path := workbook(Data=[*rows, ["Yearly"], [None, "a", "b"], *YEARLY]))
    assert (table["a"], "'Yearly'" in said) == (A, True)
    assert bh.read(path, **advised(said))["a"].to_list() == [row[1] for row in YEARLY]


@pytest.mark.parametrize("between", ["\n", "\nEurope,,\n", "\nz,unknown,unknown\n"])
def test_a_blank_line_alone_starts_no_table(between):
    rows = "a,1,2\nb,3,5\nc,4,9\n"
    table, said = heard(write(f"g,y,x\n{rows}{between}{rows}"))
    assert (table["g"].count("c"), "tables" in said) == (2, False)


def test_a_title_starts_a_table_without_a_blank_line():
    table, said = heard(path := write("t,y\n1,2\n2,5\nYearly\nt,y\n2001,7\n"))
    assert (table["y"], bh.read(path, **advised(said))["y"].to_list()) == ([2, 5], [7])


def test_files_joined_end_to_end_have_one_header():
    table, said = heard(write("y,x\n1,2\n3,5\n" * 3))
    assert (table, "lines 4, 7" in said) == ({"y": [1, 3] * 3, "x": [2, 5] * 3}, True)


@pytest.mark.parametrize("layout", ["csv", "txt"])
def test_codes_for_missing_are_a_doubt_whose_advice_gives_the_clean_fit(layout):
    path, formula = write(french(layout, coded=True)), "`Lo 30` ~ `Mkt-RF`"
    message = refusal(formula, path)
    assert "-999 or -99.99 in 8 rows" in message
    with collected_warnings():
        model = bh.ols(formula, bh.read(path, **advised(message)))
        assert bh.ols("`Mkt-RF` ~ 1", path).stats.nobs == 60
    close(column(model), np.polyfit(B[7:-1], A[7:-1], 1)[::-1])
    assert "If that means missing" not in heard(path, missing=[])[1]
    assert "-999 in 1 row" in heard(path, missing=-99.99)[1]


def test_a_code_that_is_a_value_in_another_column_is_advised_for_its_own():
    answers, ages = [1, 2, 99, 3, 5, 4, 99, 2], [97, 99, 50, 61, 72, 83, 90, 34]
    path = write("q,age,g\n" + lines(zip(answers, ages, "aabbaabb", strict=True)))
    for options in (advised(refusal("q ~ age", path)), {"missing": {"q": 99}}):
        frame = bh.read(path, **options)
        assert (frame["q"].null_count(), frame["age"].to_list()) == (2, ages)
    assert len(bh.ols("age ~ factor(q)", path).terms) == 6


def test_naming_a_code_leaves_na_missing_among_labels():
    path = write("y,x,g\n1,NA,a\n2,4,NA\n-999,5,b\n3,7,a\n5,6,b\n")
    assert bh.read(path, **advised(refusal("y ~ x", path)))["g"][1] is None


def test_eurostat():
    path = write(
        "freq,unit,geo\\TIME_PERIOD\t2019 \t2020 \t2021 \r\n"
        "A,PC,AT\t55.1 \t56 b\t: \r\nA,PC,BE\t41.5 \t42.5 \t43 \r\nA,PC,CZ\t60 \t: c\t62.25 \r\n"
        "A,PC,DE\t48 \t49.5 bep\t51 \r\nA,PC,EE\t37 \t39 \t40 \r\nA,PC,FI\t70 \t71 \t72 \r\n",
        "a.tsv",
    )
    frame = bh.read(path, **advised(refusal("`2020` ~ `2019`", path)))
    assert frame.columns == ["freq", "unit", "geo", "2019", "2020", "2021"]
    assert frame["2020"].to_list() == [56, 42.5, None, 49.5, 39, 71]
    assert frame.row(0) == ("A", "PC", "AT", 55.1, 56, None)


@pytest.mark.parametrize("mark", [" b", "*", " (p)", " [e]", "E"])
@pytest.mark.parametrize("plain_rows", [3, 15])
def test_flagged_numbers_never_become_dummies(mark, plain_rows):
    cells = [f"{50 + n}{'' if n < plain_rows else mark}" for n in range(20)]
    path = write("y,x\n" + lines(zip(A, cells, strict=False)))
    message = refusal("y ~ x", path)
    assert f"{cells[plain_rows]!r} in line {plain_rows + 2} " in message
    assert bh.read(path, **advised(message))["x"].to_list() == list(range(50, 70))


@pytest.mark.parametrize("labels", [("1", "2a", "2b", "3a"), ("5 a", "5 b", "6 a", "6 b")])
def test_stages_and_classes_are_labels(labels):
    assert len(bh.ols("y ~ g", wave().assign(g=labels * 10)).terms) == 4


def test_one_piece_of_advice_covers_all_of_a_columns_codes():
    path = write("y,x\n1,2\n2,?\n3,5\n4,-\n5,9\n6,7\n7,1\n")
    assert bh.read(path, **advised(refusal("y ~ x", path)))["x"].null_count() == 2
    assert "missing=" not in refusal("y ~ x", write("y,x\n1,2\n2,<0.5\n3,5\n4,6\n5,9\n"))


def test_fred():
    path = write("DATE,DGS10\n2022-01-14,1.78\n2022-01-17,.\n2022-01-18,1.87\n2022-01-19,1.83\n")
    assert bh.read(path)["DGS10"].to_list() == [1.78, None, 1.87, 1.83]


def test_the_world_banks_download():
    years = list(range(1960, 2024))
    quoted = '"{}",'.format

    def row(cells):
        return "".join(map(quoted, cells)) + "\r\n"

    keys = ["Country Name", "Country Code", "Indicator Name", "Indicator Code"]
    data = [
        [name, name[:3].upper(), "GDP (current US$)", "NY.GDP", *[""] * 60, *A[n : n + 4]]
        for n, name in enumerate(["Aruba", "Korea, Rep.", "Chad", "Peru", "Togo"])
    ]
    content = (
        f"\ufeff{row(['Data Source', 'Indicators'])}\r\n{row(['Last Updated Date', '2024-06-28'])}"
        f"\r\n{row([*keys, *years])}{''.join(map(row, data))}"
    )
    frame = bh.read(zipped(Metadata_Country__csv="a,b\n1,2\n", API_NY__csv=content))
    assert frame.columns == [*keys, *map(str, years)]
    assert frame["2020"].to_list() == A[:5]


def test_the_world_banks_databank():
    frame = bh.read(
        write(
            "Country Name,Country Code,1990 [YR1990],2000 [YR2000]\nChad,TCD,..,2.5\n"
            "Peru,PER,1.5,3\nTogo,TGO,4,..\n,,,\n,,,\nData from database: Indicators,,,\n"
            "Last Updated: 06/28/2024,,,\n"
        )
    )
    assert frame["2000 [YR2000]"].to_list() == [2.5, 3, None]


def test_a_zip_file_without_just_one_table():
    with pytest.raises(bh.BetahatError, match=r"several tables \('a.csv', 'b.csv'\). Unzip"):
        bh.read(zipped(a__csv="y\n1\n", b__csv="y\n2\n"))
    with pytest.raises(bh.BetahatError, match="holds no table"):
        bh.read(zipped(a__png=""))
    with pytest.raises(bh.BetahatError, match="not a zip file"):
        bh.read(write("<html>", "b.zip"))


def prices(tickers, ticker_first=False):
    levels = pd.MultiIndex.from_product([["Close", "Open"], tickers], names=["Price", "Ticker"])
    days = pd.bdate_range("2023-01-02", periods=10, name="Date")
    frame = pd.DataFrame(np.reshape(A[: 10 * len(levels)], (10, -1)), days, levels)
    return frame.swaplevel(axis=1) if ticker_first else frame


@pytest.mark.parametrize(
    ("frame", "names"),
    [
        (prices(["AAA"]), ["Close", "Open"]),
        (prices(["7203.T"]), ["Close", "Open"]),
        (prices(["AAA"], ticker_first=True), ["Close", "Open"]),
        (prices(["A", "B"]), ["Close_A", "Close_B", "Open_A", "Open_B"]),
        (prices(["A", "B"], ticker_first=True), ["A_Close", "B_Close", "A_Open", "B_Open"]),
    ],
)
def test_names_in_several_levels(frame, names):
    frame.to_csv("a.csv")
    frame.sort_index(axis=1).to_excel("a.xlsx", engine="xlsxwriter")
    expected = np.polyfit(frame.iloc[:, 1], frame.iloc[:, 0], 1)[::-1]
    assert bh.read("a.csv").columns == ["Date", *names]
    assert bh.read("a.csv")["Date"][0] == datetime.date(2023, 1, 2)
    for source in ("a.csv", "a.xlsx", frame, frame.reset_index()):
        close(column(bh.ols(f"{names[0]} ~ {names[1]}", source)), expected)


def test_a_name_over_a_group_of_columns():
    path = write(",Men,,Women,\nyear,n,pay,n,pay\n2001,1,2.5,3,4.5\n2002,5,6.5,7,8\n2003,1,2,2,7\n")
    assert bh.read(path).columns == ["year", "Men_n", "Men_pay", "Women_n", "Women_pay"]


@pytest.mark.parametrize(
    "extra",
    [
        'Start Date,"How old\nare you?",Which one?\n'
        + ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(3))
        + "\n",
        "Start Date,How old are you?,Which one?\n",
        "Start Date,Age,Choice\nISO,years,text\n",
        ",,Response\n",
    ],
)
def test_a_survey_export(extra):
    rows = [(f"2024-03-0{n + 1} 10:00:00", 20 + n * n, "ab"[n % 2]) for n in range(6)]
    clean = bh.read(write(f"Start,Q1,Q2\n{lines(rows)}", "clean.csv")).to_dict(as_series=False)
    table, said = heard(write(f"Start,Q1,Q2\n{extra}{lines(rows)}"))
    assert (table, "below the header" in said) == (clean, True)


NUMBERS = {"y": [0.5, -12.25, 3], "x": [150, 151, 9]}
WITH_LABELS = NUMBERS | {"g": ["New York", "Rome", "San Luis Obispo"]}


@pytest.mark.parametrize(
    ("content", "table"),
    [
        ("     y    x\n   0.5  150\n-12.25  151\n     3    9\n", NUMBERS),
        ("y x\n0.5 150\n-12.25 151\n3 9\n", NUMBERS),
        ("y x\n0,5 150\n-12,25 151\n3 9\n", NUMBERS),
        (
            "Made in 2024, by us\n\ny      x\n-----  ---\n0.5    150\n-12.25 151\n3      9\n",
            NUMBERS,
        ),
        ("# y x\n5.0e-01 1.5e+02\n-1.225e+01 1.51e+02\n3.0e+00 9.0e+00\n", NUMBERS),
        ("# A station\n# y,x\n#\n 0.5, 150\n-12.25, 151\n 3, 9\n", NUMBERS),
        ("#y,x\n0.5,150\n-12.25,151\n3,9\n", NUMBERS),
        ("age height\n20 150\n21 151\n", {"age": [20, 21], "height": [150, 151]}),
        (pd.DataFrame(NUMBERS).to_string(), NUMBERS),
        (pd.DataFrame(WITH_LABELS).to_string(), WITH_LABELS),
        (pd.DataFrame(WITH_LABELS).to_string(index=False), WITH_LABELS),
        (
            '"y" "x" "g"\n"1" 0.5 150 "New York"\n"2" NA 151 "a, \\"b\\""\n"3" 3 9 NA\n',
            {"y": [0.5, None, 3], "x": [150, 151, 9], "g": ["New York", 'a, "b"', None]},
        ),
        ('"g" "h"\n"1" "a" "b c"\n"2" "d" "e"\n', {"g": ["a", "d"], "h": ["b c", "e"]}),
        ("     g x\nLi, An 1\nLi, Bo 2\n", {"g": ["Li, An", "Li, Bo"], "x": [1, 2]}),
        ('"x"\n"1" 150\n"2" 151\n"3" 9\n', {"x": [150, 151, 9]}),
        (
            "y x\nfiat 0.5 150\nford -12.25 151\nkia 3 9\n",
            {"Unnamed: 0": ["fiat", "ford", "kia"]} | NUMBERS,
        ),
        (
            "  y    x    z\n1.5    2    3\n2.5         4\n  7    8    9\n",
            {"y": [1.5, 2.5, 7], "x": [2, None, 8], "z": [3, 4, 9]},
        ),
        (
            "y x z\n1.5 2 3\n2.5  4\n7 8 9\n",
            {"y": [1.5, 2.5, 7], "x": [2, None, 8], "z": [3, 4, 9]},
        ),
        (
            "t y\n2024-01-01 10:30:00 1\n2024-01-01 11:30:00 2\n",
            {"t": [datetime.datetime(2024, 1, 1, h, 30) for h in (10, 11)], "y": [1, 2]},
        ),
        ("price\n1 234\n12 500\n", {"price": [1234, 12500]}),
        ("net price\n1 234\n980\n12 500\n", {"net price": [1234, 980, 12500]}),
        ("full name\nAnn Lee\nBo Ray\n", {"full name": ["Ann Lee", "Bo Ray"]}),
        ("order date\n31 Mar 2024\n", {"order date": [datetime.date(2024, 3, 31)]}),
    ],
)
def test_columns_set_apart_by_spaces_and_names_in_a_comment(content, table):
    assert bh.read(write(content, "a.txt")).to_dict(as_series=False) == table


def test_a_spaced_line_that_lacks_a_field_is_named():
    with pytest.raises(bh.BetahatError, match="line 3 has 2 fields, and the header has 3"):
        bh.read(write("y x z\n1.5 20 3\n22.5 4\n7 8 900\n1 2 3\n"))


@pytest.mark.parametrize(
    "content",
    [
        "a,7,1.5\nb,3,2\nc,9,5\n",
        "7,150\n3,151\n9,140\n",
        "7 1.5\n3 2.5\n9 4\n",
        "a,7,1\nb,3,2\na,9,5\n",
        "# us\n7,1\n3,2\n9,5\n",
    ],
)
def test_a_file_without_names_says_so(content):
    message = refusal("x1 ~ x2", path := write(content))
    assert "has no column names" in message
    assert [7, 3, 9] in heard(path, **advised(message))[0].values()


@pytest.mark.parametrize(
    ("zone", "step"),
    [
        ("Europe/Berlin", "MS"),
        ("America/New_York", "D"),
        ("Australia/Sydney", "7h"),
        ("Asia/Kolkata", "D"),
        ("Asia/Tokyo", "MS"),
    ],
)
def test_stamps_keep_their_local_time_and_their_instant(zone, step):
    stamps = pd.date_range("2021-03-01", periods=150, freq=step, tz=zone)
    pd.DataFrame({"t": stamps, "y": 1}).to_csv("a.csv", index=False)
    times = bh.read("a.csv")["t"]
    assert times.dt.replace_time_zone(None).to_list() == stamps.tz_localize(None).to_list()
    assert times.dt.epoch("s").to_list() == [stamp.timestamp() for stamp in stamps]


def test_stamps_from_several_zones():
    daily = ["2021-03-01T00:00+0900", "2021-03-01T00:00-0500", "2021-03-02T00:00+0900"]
    days = bh.read(write("t,y\n" + lines((t, 1) for t in daily)))["t"]
    assert days.dt.day().to_list() == [1, 1, 2]
    hourly = ["2021-03-01T10:00+09:00", "2021-03-01T11:00+09:00", "2021-03-01T03:00Z"]
    hours = bh.read(write("t,y\n" + lines((t, 1) for t in hourly)))["t"]
    assert hours.dt.hour().to_list() == [1, 2, 3]


def short_dates(years):
    return write("t,y\n" + lines((f"25/06/{year % 100:02}", year) for year in years))


@pytest.mark.parametrize(
    "years",
    [
        range(1926, 2016),
        range(2015, 1925, -1),
        range(1871, 2016),
        [*range(1926, 2016)] * 3,
        [1990, 1975, 2020, 2001],
    ],
)
def test_the_order_of_the_rows_settles_the_century(years):
    table, said = heard(short_dates(years))
    assert [day.year for day in table["t"]] == list(years)
    assert f"read as {min(years)} to {max(years)}" in said


def test_short_years_in_no_order_are_a_doubt():
    years = RNG.permutation(range(1926, 2016)).tolist()
    message = refusal("y ~ t", path := short_dates(years))
    assert bh.read(path, **advised(message))["t"].dt.year().to_list() == years


@pytest.mark.parametrize(
    ("suffix", "written", "count", "day"),
    [
        ("dta", "%tm", 601, "2010-02-01"),
        ("dta", "%tmCCYY-NN", -1, "1959-12-01"),
        ("dta", "%tq", 201, "2010-04-01"),
        ("dta", "%th", 101, "2010-07-01"),
        ("dta", "%tw", 2601, "2010-01-08"),
        ("dta", "%tdDD/NN/CCYY", 18264, "2010-01-02"),
        ("dta", "%tcHH:MM", 86_400_000, "1960-01-02"),
        ("sav", "MOYR8", 86_400 * 156_033, "2009-12-27"),
        ("sav", "QYR8", 86_400 * 156_038, "2010-01-01"),
        ("xpt", "MONYY7", 18263, "2010-01-01"),
    ],
)
def test_dates_stored_as_counts(suffix, written, count, day):
    writer = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    frame = pd.DataFrame({"t": [float(count), None], "y": [1.0, 2]})
    writer(frame, path := f"a.{suffix}", variable_format={"t": written})
    assert bh.read(path)["t"].dt.strftime("%F").to_list() == [day, None]


def test_a_labelled_outcome_points_to_its_numbers(run):
    data = wave().assign(k=lambda d: d.i % 3 + 1)
    pyreadstat.write_sav(data, "a.sav", variable_value_labels={"k": {1: "a", 2: "b", 3: "c"}})
    frame = bh.read("a.sav", **advised(refusal("k ~ x", "a.sav")))
    assert frame["k"].to_list() == data.k.tolist()
    assert "--no-value-labels" in run("fit", "a.sav", "k ~ x", "--model", "ols")[2]
    assert "a < b < c" in run("fit", "a.sav", "k ~ x")[1]


def workbook(**sheets):
    with xlsxwriter.Workbook("a.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(place, 0, row)
    return "a.xlsx"


def test_merged_labels_fill_their_rows():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("C1:D1", "A title")
        sheet.write_row("C3", ["y", "site"])
        sheet.write_column("C4", A[:7])
        sheet.merge_range("D4:D6", "north")
        sheet.merge_range("D8:D10", "south")
    assert bh.read("a.xlsx")["site"].to_list() == [*["north"] * 3, None, *["south"] * 3]


def test_typed_numbers_keep_their_values_beside_text():
    rows = [[1.234, 1.234, 1.234], ["2,5", "1,250", "2,5"], [-0.5, 7, "b"], ["1.500,5", 3.5, "c"]]
    path = workbook(Data=[["x", "open", "label"], *rows])
    table, said = heard(path)
    assert table["x"] == [1.234, 2.5, -0.5, 1500.5]
    assert table["label"] == ["1.234", "2,5", "b", "c"]
    assert table["open"] == [1.234, 1.25, 7, 3.5]
    assert heard(path, decimal=".")[0]["open"] == [1.234, 1250, 7, 3.5]
    assert "'1,250' in row 3 " in said


def test_only_text_can_have_points_for_thousands():
    rows = [[1.234, "1.234", "1.500,5"], [2.125, "2.125", "7,25"], [9, "9", "3"]]
    records = (json.dumps(dict(zip("abc", row, strict=True))) + "\n" for row in rows)
    for path in (workbook(Data=[list("abc"), *rows]), write("".join(records), "a.jsonl")):
        table = heard(path)[0]
        assert (table["a"], table["b"]) == ([1.234, 2.125, 9], [1234, 2125, 9])
    assert bh.read(write('{"x": 1.234}\n{"x": "2,5"}\n', "a.jsonl"))["x"].to_list() == [1.234, 2.5]


def test_a_ledger_saved_as_text():
    frame = bh.read(write("y,x\n940.05-,#DIV/0!\n12.5,3\n7,4\n"))
    assert frame.rows() == [(-940.05, None), (12.5, 3), (7, 4)]
    classes = heard(write("age,dose\n50-,0.5-\n55-,1.5-\n60,2.5-\n"))[0]
    assert (classes["age"][0], classes["dose"][0]) == ("50-", "0.5-")


def test_days_that_a_spreadsheet_has_swapped():
    cells = [datetime.date(2021, day, 1) for day in range(9, 13)] + ["13/01/2021", "14/01/2021"]
    path = workbook(Data=[["t", "y"], *zip(cells, A, strict=False)])
    message = refusal("y ~ t", path)
    assert heard(path, **advised(message))[0]["t"] == [
        datetime.date(2021, 1, d) for d in range(9, 15)
    ]
    assert "dates='stored'" in message
    assert bh.read(path, dates="stored")["t"].to_list()[:4] == cells[:4]


def test_error_cells_are_missing_and_durations_are_days():
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["y", "lap"])
        sheet.write_column("A2", [1.5, 2, 3])
        sheet.write_formula("A3", "=1/0", None, "#DIV/0!")
        sheet.write_column("B2", [0.25, 0.5, 70.5], book.add_format({"num_format": "[h]:mm"}))
    with zipfile.ZipFile(stream) as old, zipfile.ZipFile("a.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#DIV/0!", b"#SPILL!"))
    table, said = heard("a.xlsx")
    assert (table, "as days" in said) == ({"y": [1.5, None, 3], "lap": [0.25, 0.5, 70.5]}, True)


def test_the_sheet_is_the_one_with_the_columns():
    cover = [["Prices, 2024"], ["Contact", "us"], ["y", "The outcome"], ["x", "The predictor"]]
    data, other = [["y", "x"], *zip(A, B, strict=True)], [["u", "v"], *zip(B, A, strict=True)]
    path = workbook(Cover=cover, Other=other, Data=data)
    with pytest.warns(bh.BetahatWarning, match="'Data' was read.*'Cover'"):
        close(column(bh.ols("y ~ x", path)), np.polyfit(B, A, 1)[::-1])
    assert list(heard(path)[0]) == ["u", "v"]
    assert "'A', 'B'" in refusal("y ~ x", workbook(Other=other, A=data, B=data))


@pytest.mark.filterwarnings("default::betahat.BetahatWarning")
def test_a_name_that_differs_only_in_case(run):
    data = wave().assign(date=pd.date_range("2020-01-01", periods=40))[::-1]
    data.rename(columns={"date": "DATE", "x": "X"}).to_csv("a.csv", index=False)
    with collected_warnings() as said:
        model = bh.ols("y ~ lag(x)", "a.csv", time="date")
        close(model.predict("a.csv")[:-1], model.predict(data)[:-1])
    close(column(model), column(bh.ols("y ~ lag(x)", data, time="date")))
    assert "no column 'date', so its column 'DATE' is used" in " ".join(said)
    assert run("fit", "a.csv", "y ~ lag(x)", "--time", "date")[0] == 0
    assert "no column 'ab'" in refusal("y ~ ab", write("y,Ab,AB\n1,2,3\n2,5,1\n4,4,8\n"))


def test_a_constant_is_not_taken_for_a_column():
    wave().assign(PI=lambda d: d.z).to_csv("a.csv")
    close(column(bh.ols("y ~ I(x * pi)", "a.csv")), column(bh.ols("y ~ I(x * pi)", wave())))


def pivoted(**options):
    data = wave().assign(k=lambda d: d.i % 8, x=lambda d: d.x + 2, y=lambda d: d.y + 9)
    return data.pivot_table(["x", "y"], "k", aggfunc="sum", margins=True, **options)


@pytest.mark.parametrize("label", ["All", "Insgesamt"])
def test_a_margin_in_a_file(label):
    (frame := pivoted(margins_name=label)).to_csv("a.csv")
    message = refusal("y ~ x", "a.csv")
    close(bh.read("a.csv", **advised(message))["y"], frame.y[:-1])
    assert "line 10 " in message


def test_a_margin_in_a_frame():
    frame = pivoted().rename(str)
    for source in (frame, frame.reset_index()):
        assert re.search(r"'All', holds the sums.*iloc\[:-1\]", refusal("y ~ x", source))
        assert not bh.ols("y ~ x", source.iloc[:-1])._sample.notes
    assert "looks like a summary" in bh.ols("y ~ x", pivoted(margins_name="Z"))._sample.notes[0]
    assert "'All'" in bh.ols("y ~ x", pl.from_pandas(frame.reset_index()))._sample.notes[0]


def test_all_may_be_a_category():
    wave().replace({"g": {"d": "All"}}).to_csv("a.csv")
    assert bh.ols("y ~ g", "a.csv").stats.nobs == 40
    table, said = heard(write("g,y\nNone,1\nFew,4\nMost,3\nAll,9\n"), missing=[])
    assert (table["y"], "kept as data" in said) == ([1, 4, 3, 9], True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8", "UTF8"])
@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_a_named_encoding(encoding, start):
    assert bh.read(write(f"{start}é,x\n1,2\n"), encoding=encoding).columns == ["é", "x"]


@pytest.mark.parametrize("smallest", [0, 10**6])
def test_a_row_is_named_by_its_line(monkeypatch, smallest):
    monkeypatch.setattr(plain, "SMALLEST_SIZE", smallest)
    rows = "1,2.5,a\n" * 120
    path = write(f'Title\n\ny,x,g\n{rows}2,3,"two\nlines"\n3,0,b\n{rows}')
    assert "line 126 of the file" in refusal("y ~ log(x)", path)
    path = write("y,x\n\n1,2\n# checked\n2,?\n3,4\n4,7\n")
    assert "line 5 of the file" in refusal("y ~ x", path)


@pytest.mark.parametrize(
    ("content", "count"),
    [
        ("x1,x2\n1,2\n2,-99.99\n4,3\n5,7\n3,1\n", 4),
        ("x1,x2\n1,2\n2,5 b\n4,3\n5,7\n3,1\n", 5),
        ("x1,x2\n1,2\n2,not known\n4,3\n5,7\n3,1\n", 4),
        ("1,2.5\n2,5\n4,3\n", 3),
    ],
)
def test_the_command_advises_its_own_flags(run, content, count):
    code, _, errors = run("fit", write(content), "x1 ~ x2")
    assert (code, "bh.read" in errors) == (1, False)
    flag = re.search(r"--\w+ ('.*?'|\S+)(?=[.;]\s)", " ".join(errors.split()) + " ")[0]
    output = run("fit", "a.csv", "x1 ~ x2", "--json", *shlex.split(flag))[1]
    assert json.loads(output)["stats"]["nobs"] == count
    assert "--" not in refusal("x1 ~ x2", "a.csv")


@pytest.mark.filterwarnings("default::betahat.BetahatWarning")
def test_the_command_offers_no_flag_for_a_second_file_that_would_apply_to_the_first(run):
    pl.DataFrame({"date": MONTHS, "r": A}).write_csv("returns.csv")
    arguments = "returns.csv", "r ~ `Mkt-RF`", "--factors", write(french("csv"))
    code, output, errors = run("factors", *arguments, "--time", "date")
    assert (code, "--table" in output + errors, "3 tables" in output + errors) == (0, False, True)

"""A table reads back the same, however it was saved."""

import csv
import datetime
import gzip
import io
import random
import warnings

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import BASE_ESTIMATES, close, column, printed, wave

import betahat as bh
from betahat.data.reader import plain

SWAP = str.maketrans(",.", ".,")
LABELS = ("north", "Zürich", "São Paulo", 'the "old" town', "a, b; c", "x|y", "#1", "10 km")
DATE_FORMS = ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y")
NUMBER_FORMS = (
    "{!r}".format,
    "{:,.2f}".format,
    "${:,.2f}".format,
    "{:,.2f} €".format,
    "{:.2f}%".format,
    lambda number: f"{number:,.2f}".replace(",", "\xa0"),
    lambda number: f"{number:,.2f}".replace(",", "'"),
    lambda number: f"({-number:,.2f})" if number < 0 else f"{number:,.2f}",
)
ABOVE = (
    [],
    [["Survey of prices"]],
    [["Survey of prices"], [], ["Exported", "2024-05-01"], []],
    [["# made by hand, with care; really"], ["# second line"]],
)
BELOW = ([], [[], []], [["Source: the survey"]], [[], ["All prices include tax"], ["(40 rows)"]])


def random_table(rng):
    rows = range(rng.choice([6, 20, 150]))

    def with_gaps(values):
        return [None if row > 1 and rng.random() < 0.1 else v for row, v in enumerate(values)]

    start = datetime.date(2020, 1, 25)  # the 25th shows which number is the day
    columns = {
        "net price": with_gaps([0.25, *(round(rng.gauss(0, 3000), 2) for _ in rows[1:])]),
        "größe": [*(float(rng.randrange(90)) for _ in rows[1:]), 2.5],  # whole until the last row
        "count": with_gaps([rng.randrange(-50, 900) for _ in rows]),
        "place": [rng.choice(LABELS) for _ in rows],
        "day": [start + datetime.timedelta(9 * row) for row in rows],
    }
    return pl.DataFrame(dict(rng.sample(list(columns.items()), rng.randint(3, 5))))


def saved_untidily(table, rng):
    separator, decimal = rng.choice(",;\t|"), rng.choice(".,")
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    minus = rng.choice("-\u2212") if encoding != "cp1252" else "-"
    missing, pad = rng.choice(["", "NA", "n/a", "NaN", "#N/A", "NULL", "."]), rng.choice(["", " "])
    date_form, number_form = rng.choice(DATE_FORMS), rng.choice(NUMBER_FORMS)

    def written(value):
        if isinstance(value, float | int):
            text = number_form(value) if value % 1 else str(int(value))
            text = number_form(value) if "%" in number_form(0.0) else text
            return (text.translate(SWAP) if decimal == "," else text).replace("-", minus)
        return (
            missing
            if value is None
            else value
            if isinstance(value, str)
            else f"{value:{date_form}}"
        )

    rows = [table.columns, *([written(value) for value in row] for row in table.rows())]
    rows = [[f"{pad}{cell}{pad}" for cell in row] for row in rows]
    if rng.random() < 0.3:
        rows = [[str(place or ""), *row] for place, row in enumerate(rows)]
    if rng.random() < 0.3:
        start = rng.randrange(2)  # the header may lack the trailing separator
        rows[start:] = [[*row, ""] for row in rows[start:]]
    if rng.random() < 0.3:
        rows.insert(rng.randrange(1, len(rows)), [])
    rows = [*rng.choice(ABOVE), *rows, *rng.choice(BELOW)]
    if rng.random() < 0.3:  # as a spreadsheet does
        rows = [row + [""] * (max(map(len, rows)) - len(row)) for row in rows]
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=separator,
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows(rows)
    raw = text.getvalue().encode(encoding)
    return gzip.compress(raw) if rng.random() < 0.2 else raw


@pytest.fixture(params=["whole", "from the opening"])
def either_way(request, monkeypatch):
    """Small files also take the path of long ones, which must give the same table."""
    if request.param != "whole":
        monkeypatch.setattr(plain, "SMALLEST_SIZE", 0)


@pytest.mark.usefixtures("either_way")
def test_any_mix_of_untidy_forms_reads_back_the_same(tmp_path):
    for seed in range(80):
        table = random_table(rng := random.Random(seed))
        (path := tmp_path / f"{seed}.csv").write_bytes(saved_untidily(table, rng))
        assert bh.read(path).to_dict(as_series=False) == table.to_dict(as_series=False), seed


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "arrows", "jsonl", "xlsx"])
def test_any_table_reads_back_the_same_from_a_typed_format(tmp_path, suffix):
    writer = {"arrow": "ipc", "arrows": "ipc_stream", "jsonl": "ndjson", "xlsx": "excel"}
    for seed in range(8):
        table, path = random_table(random.Random(seed)), tmp_path / f"{seed}.{suffix}"
        getattr(table, f"write_{writer.get(suffix, suffix)}")(path)
        assert_frame_equal(bh.read(path), table, check_exact=True)


def test_random_damage_is_a_table_or_an_error_of_ours(tmp_path):
    outcomes = set()
    for seed in range(150):
        rng = random.Random(seed)
        raw = bytearray(saved_untidily(random_table(rng).head(8), rng))
        for _ in range(rng.randrange(6)):
            place = rng.randrange(len(raw))
            raw[place : place + rng.randrange(9)] = rng.choice(
                [b'"', b"\n", b",", b"#", b"\0", b"1"]
            )
        (path := tmp_path / "damaged.csv").write_bytes(raw[: rng.choice([3, 40, 9999, 9999])])
        try:
            with warnings.catch_warnings(action="ignore", category=bh.BetahatWarning):
                outcomes.add(type(bh.read(path)))
        except bh.BetahatError:
            outcomes.add(bh.BetahatError)
    assert outcomes == {pl.DataFrame, bh.BetahatError}


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ('"y","g"\n"1",1.5,"a"\n"2",2.5,"b"\n"3",4,"c"\n', {"y": [1.5, 2.5, 4], "g": list("abc")}),
        ("# from NumPy\n# y,x\n1.5,2\n3,4\n", {"y": [1.5, 3], "x": [2, 4]}),
        ("sep=;\ny;x\n1,5;2\n3;4\n", {"y": [1.5, 3], "x": [2, 4]}),
        ("Prices, by month\ny,x\n1,2\n3,4\n", {"y": [1, 3], "x": [2, 4]}),
        ("Prices, 2024\ny,x\n1,2\n3,4\n", {"y": [1, 3], "x": [2, 4]}),
        ("By,Ann\nOn,2024-05-01\n\ny,x\n1,2\n3,4\n5,6\n", {"y": [1, 3, 5], "x": [2, 4, 6]}),
        ("Prices\ny,x\n1,2\n3,4\nSource: us\n", {"y": [1, 3], "x": [2, 4]}),
        ("y,x\n1,2\n# checked\n3,4\nNotes: one, two, three\n", {"y": [1, 3], "x": [2, 4]}),
        ("g,2019,2020\na,1,2\nb,3,4\n", {"g": ["a", "b"], "2019": [1, 3], "2020": [2, 4]}),
        ("g,y\na,1\nb,2\nZimbabwe,\n", {"g": ["a", "b", "Zimbabwe"], "y": [1, 2, None]}),
        (
            "g,y,x\na,1,2\nb,2,3\nAlien: 3,5,\n",
            {"g": ["a", "b", "Alien: 3"], "y": [1, 2, 5], "x": [2, 3, None]},
        ),
        (
            "y,x,,\n1,2,a,b\n3,4,c,d\n",
            {"y": [1, 3], "x": [2, 4], "Unnamed: 2": ["a", "c"], "Unnamed: 3": ["b", "d"]},
        ),
        ('y, g\n1, "a, b"\n2, "c" \n', {"y": [1, 2], "g": ["a, b", "c"]}),
        ('y,g\n1,5" pipe\n2,b\n3,7" pipe\n', {"y": [1, 2, 3], "g": ['5" pipe', "b", '7" pipe']}),
        ("y,g\n1,Zu\u0308rich\n2,Zürich\n", {"y": [1, 2], "g": ["Zürich"] * 2}),
        ("y\n1\n\n3\n\n", {"y": [1, None, 3]}),
        ("y,x,x\n1,2,2\n3,4,4\n", {"y": [1, 3], "x": [2, 4]}),
        ('y,x\n"1,23,456.5",1e3\n-.5,+2\n', {"y": [123456.5, -0.5], "x": [1000, 2]}),
        ("y\tx\n1.234\t5\n2.345\t6\n", {"y": [1.234, 2.345], "x": [5, 6]}),
        ("y,id\n1,9007199254740993\n2,\n", {"y": [1, 2], "id": ["9007199254740993", None]}),
        (
            "y,t\n1,1/31/2024 12:30 AM\n2,2/1/2024 1:05 PM\n",
            {
                "y": [1, 2],
                "t": [datetime.datetime(2024, 1, 31, 0, 30), datetime.datetime(2024, 2, 1, 13, 5)],
            },
        ),
    ],
)
def test_layouts_that_other_programs_write(tmp_path, content, columns):
    (path := tmp_path / "a.csv").write_text(content, encoding="utf-8")
    assert bh.read(path).to_dict(as_series=False) == columns


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize(
    "late",
    [
        "1.5,2.5,a,2024-01-31",
        "1,NA,NA,",
        "1,nan,nan,2024-01-31",
        "1,?,a,2024-01-31",
        "1,2.5, a ,2024-01-31",
        "1,2.5,é,2024-01-31",
        "1,2.5,a,01/02/2024",
        "1,2.5,a,24-01-31",
        "1,2.5,a,2024-01-31 12:00:00",
        "1,1.10,a,2024-01-31",
        '"1,234",2.5,a,2024-01-31',
        "9007199254740993,2.5,a,\n,2.5,a,",
        ",,,",
        "# a comment",
    ],
)
def test_a_change_after_the_opening_is_read_as_in_a_short_file(tmp_path, monkeypatch, late):
    usual = "7,1.1,b,2024-01-02\n" if "1.10" in late else "7,0.05,b,2024-01-02\n"
    (path := tmp_path / "a.csv").write_text(f"k,x,g,d\n{usual * 150}{late}\n{usual}", "cp1252")
    whole = bh.read(path)
    monkeypatch.setattr(plain, "SMALLEST_SIZE", 0)
    assert_frame_equal(bh.read(path), whole)


def test_a_long_clean_file_is_not_read_as_text(tmp_path, monkeypatch):
    data = wave(8000)
    data.to_csv(path := tmp_path / "long.csv")
    monkeypatch.delattr("betahat.data.reader.delimited._decode")
    assert bh.read(path).to_dict(as_series=False) == data.to_dict("list")


@pytest.mark.parametrize(
    "index", [range(40), [f"case {row}" for row in range(40)], range(1980, 2020)]
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_dot_leaves_out_an_unnamed_index(tmp_path, index, suffix):
    data = wave()[["y", "x", "z"]].set_axis(list(index))
    getattr(data, f"to_{suffix}")(path := tmp_path / f"a.{suffix}")
    printed(column(bh.ols("y ~ .", path)), BASE_ESTIMATES)
    printed(column(bh.ols("y ~ .", bh.read(path))), BASE_ESTIMATES)


@pytest.mark.parametrize(
    ("form", "per_year"),
    [
        *((form, 12) for form in ("{0}{1:02}", "{0}-{1:02}", "{0}m{1}", "{1}/{0}")),
        *((form, 4) for form in ("{0}Q{1}", "{0}-Q{1}", "Q{1} {0}")),
    ],
)
def test_periods_order_the_rows_and_cross_the_year(tmp_path, form, per_year):
    data = wave().assign(t=[form.format(2020 + i // per_year, i % per_year + 1) for i in range(40)])
    data.iloc[[7 * i % 40 for i in range(40)]].to_csv(path := tmp_path / "a.csv", index=False)
    model = bh.ols("y ~ lag(x)", path, time="t")
    close(column(model), column(bh.ols("y ~ before", data.assign(before=data.x.shift()))))
    assert model._blueprint.clock.frequency.per_year == per_year

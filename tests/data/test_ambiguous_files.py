"""What a file leaves open is said with its column, its row and the option that settles it."""

import datetime
import json
import re
from pathlib import Path

import pytest
from support import close, column, wave

import betahat as bh

Y = [3, 1, 4, 1.0, 5, 9]
DAYS = [f"0{day}/04/2024" for day in (3, 5, 6, 7, 9, 8)]


def save(cells, separator=",", name="x"):
    rows = [
        f'{y:g}{separator}{row * row}{separator}"{cell}"'
        for row, (y, cell) in enumerate(zip(Y, cells, strict=True))
    ]
    Path("a.csv").write_text("\n".join([separator.join(["y", "z", name]), *rows]), "utf-8")


@pytest.mark.parametrize(
    ("cells", "separator", "row", "option", "value", "meant"),
    [
        (["7", "1,234", "2,500", "8", "3,100", "9"], ",", 1, "decimal", ".", 1234),
        (["7", "1,234", "2,500", "8", "3,100", "9"], ";", 1, "decimal", ",", 1.234),
        (["7", "1.234", "2.500", "8", "3.100", "9"], ";", 1, "decimal", ",", 1234),
        (["7", "1.234", "2.500", "8", "3.100", "9"], ";", 1, "decimal", ".", 1.234),
        (DAYS, ",", 0, "dates", "dmy", datetime.date(2024, 4, 3)),
        (DAYS, ",", 0, "dates", "mdy", datetime.date(2024, 3, 4)),
        (["1.5", "2", "?", "7", "3", "4"], ",", 2, "missing", ["?"], None),
        (["1,5", "2", "?", "7,25", "3", "4"], ";", 2, "missing", ["?"], None),
        (["a", "b", "a", "A", "b", "a"], ",", 3, "case", "merge", "a"),
        (["a", "b", "a", "A", "b", "a"], ",", 3, "case", "keep", "A"),
        (["yes", "no", "yes", "yes.", "no", "yes"], ",", 3, "case", "merge", "yes"),
    ],
)
def test_a_doubtful_column(run, cells, separator, row, option, value, meant):
    save(cells, separator)
    typed = value[0] if option == "missing" else value
    said = rf"'x'.*{re.escape(repr(cells[row]))} in line {row + 2} .*{re.escape(f'{option}={value!r}')}"
    with pytest.raises(bh.BetahatError, match=said):
        bh.ols("y ~ x", "a.csv")
    with pytest.warns(bh.BetahatWarning, match=said):
        assert bh.read("a.csv")["x"].to_list() == cells
    assert bh.ols("y ~ z", "a.csv").stats.nobs == 6
    assert bh.read("a.csv", **{option: value})["x"][row] == meant
    code, _, errors = run("fit", "a.csv", "y ~ x")
    assert (code, f"--{option} " in errors) == (1, True)
    assert run("fit", "a.csv", "y ~ x", f"--{option}", typed)[0] == 0


@pytest.mark.parametrize(
    ("cells", "odd"),
    [
        (["5%", "6%", "0.5", "7%", "0", "9%"], "0.5"),
        (["$5", "$6", "€7", "$7", "$8", "$9"], "€7"),
        (["1,5", "2,5", "1.25", "3,5", "4", "5,5"], "1.25"),
        (["13/01/2024", "14/01/2024", "01/15/2024", *["16/01/2024"] * 3], "01/15/2024"),
        (["13/01/2024", "14/01/2024", "31/02/2024", *["16/01/2024"] * 3], "31/02/2024"),
    ],
)
def test_the_cell_that_breaks_a_columns_style_is_named(run, cells, odd):
    save(cells)
    with pytest.raises(bh.BetahatError, match=f"{odd!r} in line 4 "):
        bh.ols("y ~ x", "a.csv")


def test_another_column_can_settle_a_doubt_and_says_so(tmp_path):
    (path := tmp_path / "a.csv").write_text("y;x;d;e\n1,5;1.234;03/04/24;25/04/2024\n")
    with pytest.warns(bh.BetahatWarning) as said:
        assert bh.read(path).row(0)[1:3] == (1234, datetime.date(2024, 4, 3))
    assert re.search("'x', '1.234' in line 2 .* because 'y'.*decimal='.'", str(said[0].message))
    assert re.search("because 'e'.*dates='mdy'.*first_year=1924", str(said[1].message))


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("a,1,2\nb,2,5\nc,4,3\nd,5,9\nTotal,12,19", "'g' has 'Total' in line 6"),
        ("1,1,2\n2,2,5\n3,4,3\n4,5,9\nGrand total,12,", "'g' has 'Grand total' in line 6"),
        ("a,1,2\nb,2,5\nc,4,3\nd,5,9\nAverage,3,4.75", "'g' has 'Average' in line 6"),
        ("a,1,2\nb,2,5\nc,4,3\nd,5,9\n,12,19", "line 6 .*'y' has the sum"),
        ("TOTAL,12,19\na,1,2\nb,2,5\nc,4,3\nd,5,9", "'g' has 'TOTAL' in line 2"),
        ("a,1,2\nb,2,5\nSubtotal,3,7\nc,4,3\nd,5,9\nSubtotal,9,12", r"2 rows \(lines 4, 7"),
    ],
)
def test_a_total_row(run, rows, said):
    Path("a.csv").write_text(f"g,y,x\n{rows}\n")
    for call in (bh.read, lambda path: bh.ols("y ~ x", path)):
        with pytest.raises(bh.BetahatError, match=f"{said}.*totals='drop'.*totals='keep'"):
            call("a.csv")
    frame = bh.read("a.csv", totals="drop")
    assert (frame["y"].to_list(), frame["g"][0]) == ([1, 2, 4, 5], 1 if rows[0] == "1" else "a")
    for choice, count in (("drop", 4), ("keep", rows.count("\n") + 1)):
        output = run("fit", "a.csv", "y ~ 1", "--totals", choice, "--json")[1]
        assert json.loads(output)["stats"]["nobs"] == count


def test_a_firm_named_total_is_data(tmp_path):
    wave().replace({"g": {"b": "Total"}}).to_csv(path := tmp_path / "a.csv")
    with pytest.warns(bh.BetahatWarning, match="'Total' in 10 rows.*kept as data"):
        assert bh.ols("y ~ x", path).stats.nobs == 40


def test_repeated_names(run):
    save([2, 7, 1, 8, 2, 8], name="z")
    for formula in ("y ~ z", "y ~ .", "y ~ factor(z)"):
        with pytest.raises(bh.BetahatError, match=r"named 'z' \(columns 2, 3.*repeated='number'"):
            bh.ols(formula, "a.csv")
    with pytest.raises(bh.BetahatError, match="named 'z'"):
        bh.ols("y ~ 1", "a.csv", cluster="z")
    assert bh.ols("y ~ 1", "a.csv").stats.nobs == 6
    with pytest.warns(bh.BetahatWarning, match="named 'z'"):
        assert bh.read("a.csv").columns == ["y", "z.1", "z.2"]
    assert bh.read("a.csv", repeated="number")["z.2"].to_list() == [2, 7, 1, 8, 2, 8]
    assert run("fit", "a.csv", "y ~ z.2", "--repeated", "number")[0] == 0


def test_a_frame_may_have_labels_that_differ_in_case():
    model = bh.ols("y ~ g", wave().replace({"g": {"b": "A"}}))
    assert len(model.terms) == 4
    assert "differ only in case" in " ".join(model._sample.notes)


@pytest.mark.parametrize("source", [str, bh.read])
def test_ids_such_as_1_1_and_1_10_stay_apart(tmp_path, source):
    data = wave().assign(id=lambda d: [f"1.{1 + i // 4}" for i in d.i], t=lambda d: d.i % 4)
    data.to_csv(path := tmp_path / "a.csv", index=False)
    table = source(path)
    clustered = bh.ols("y ~ x", data.assign(id=data.i // 4), cluster="id")
    for roles in ({"cluster": "id"}, {"unit": "id", "time": "t"}):
        close(column(bh.ols("y ~ x", table, **roles), "std_error"), column(clustered, "std_error"))
    assert len(bh.ols("y ~ factor(id)", table).terms) == 10
    close(column(bh.ols("y ~ id", table)), column(bh.ols("y ~ id", data.astype({"id": float}))))


def test_options_for_the_layout(run):
    Path("a.csv").write_text("1.5,2.5\n3,4\n")
    with pytest.raises(bh.BetahatError, match=r"no column names: line 1.*header=1"):
        bh.read("a.csv")
    assert bh.read("a.csv", header=1).columns == ["1.5", "2.5"]
    Path("a.csv").write_text("a b\nc d\nid y\n007 2\n1.10 3\n")
    frame = bh.read("a.csv", separator=" ", header=3, text="id")
    assert frame.to_dict(as_series=False) == {"id": ["007", "1.10"], "y": [2, 3]}
    Path("a.csv").write_text("y,x\n-999,1\n-999.0,2\n1.5,3\n")
    assert bh.read("a.csv", missing=-999)["y"].to_list() == [None, None, 1.5]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("Title\n\ny,x\n1,2\n1,234,5\n3,4\n", {}, "line 5 has more fields"),
        ("y,x\n1,234,5\n2,345,6\n30,456,7\n", {}, "line 2 has more fields"),
        ('y,g\n1,a\n2,"b\n3,c\n', {}, "line 3 has a quotation mark"),
        ("y,x\n1,2\n", {"header": 9}, "empty from line 9"),
        ("y,x\n1,2\n", {"sheet": "Data"}, "sheet= does not apply"),
        ("y,x\n1,2\n", {"decimal": ";"}, "decimal=';' is not available"),
        ("y,x\n1,2\n", {"separator": "::"}, "one character"),
        ("y,x\n1,2\n", {"text": "xx"}, "Did you mean 'x'"),
        ("y,x\n1,2\n", {"encoding": "klingon"}, "not text in klingon"),
        ("y,x\n1,2\n", {"seperator": ";"}, "Did you mean 'separator'"),
    ],
)
def test_a_faulty_line_or_option_is_named(tmp_path, content, options, message):
    (path := tmp_path / "a.csv").write_text(content)
    with pytest.raises(bh.BetahatError, match=message):
        bh.read(path, **options)


def test_a_new_id_that_could_be_either_level_is_refused(tmp_path):
    (tmp_path / "old.csv").write_text("id,y\n1.1,1\n1.10,5\n1.1,2\n1.10,6\n")
    (tmp_path / "new.csv").write_text("id,y\n1.10,0\n")
    model = bh.ols("y ~ factor(id)", tmp_path / "old.csv")
    with pytest.raises(bh.BetahatError, match="text='id'"):
        model.predict(tmp_path / "new.csv")
    assert model.predict(bh.read(tmp_path / "new.csv", text="id")) == pytest.approx([5.5])


def test_a_spoilt_column_is_not_left_out_in_silence(tmp_path):
    (tmp_path / "data.csv").write_text("a,b,c\n1,2,3\n2,1,?\n3,5,4\n4,4,8\n")
    with pytest.warns(bh.BetahatWarning, match="c is left out"):
        assert bh.correlation(tmp_path / "data.csv").names == ("a", "b")

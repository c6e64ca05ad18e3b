"""A message names a row as the user can find it: by its label, its line or else its position."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import betahat as bh
from betahat.data.sources import large_csv, opening, scan

N, ODD = 120, 70


def table(**odd):
    """Ordinary rows, but for these values in the row at position ODD."""
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 2, N)
    frame = pd.DataFrame(
        {"x": x, "y": x + rng.normal(0, 0.1, N), "w": 1.0, "t": np.arange(N), "g": ["a", "b"] * 60}
    )
    for name, value in odd.items():
        frame.loc[ODD, name] = value
    return frame


def with_gap_after_odd_row():
    return table().drop(columns="t").assign(y=lambda own: own.y.where(own.index != ODD + 1))


def error_of(work):
    with pytest.raises(bh.BetahatError) as caught:
        work()
    return str(caught.value)


MESSAGES = {
    "undefined": lambda held: error_of(lambda: bh.ols("y ~ log(x)", held(table(x=-1)))),
    "infinite": lambda held: error_of(lambda: bh.lasso("y ~ x + t", held(table(x=np.inf)))),
    "weight": lambda held: error_of(lambda: bh.ols("y ~ x", held(table(w=-1)), weights="w")),
    "new level": lambda held: error_of(
        lambda: bh.ols("y ~ g", table()).predict(held(table(g="c")))
    ),
    "new undefined": lambda held: error_of(
        lambda: bh.ols("y ~ log(x)", table()).predict(held(table(x=-1)))
    ),
    "gap": lambda held: error_of(lambda: bh.adf("y", data=held(with_gap_after_odd_row()))),
    "group": lambda held: bh.ols("y ~ log(x)", held(table(x=-1)), by="g").failures["a"],
    "leverage": lambda held: str(bh.ols("y ~ x + w", held(table(w=2)), errors="HC3")),
    "influence": lambda held: str(bh.ols("y ~ x", held(table(x=9))).check()),
}


def assert_says(message, phrase):
    assert phrase in " ".join(message.split())


@pytest.mark.parametrize("message", MESSAGES)
def test_a_pandas_row_is_named_by_its_label(message):
    text = MESSAGES[message](lambda frame: frame.set_axis(5_000 - np.arange(N)))
    assert_says(text, "the row labelled 4930")


@pytest.mark.parametrize("message", MESSAGES)
@pytest.mark.parametrize("is_large", [False, True])
def test_a_files_row_is_named_by_its_line(message, is_large, tmp_path, monkeypatch):
    if is_large:
        monkeypatch.setattr(opening, "LARGE_FILE", 0)
        monkeypatch.setattr(scan, "MOST_CELLS_IN_MEMORY", 0)
        monkeypatch.setattr(scan, "_BLOCK_ROWS", (50, 50))
        monkeypatch.setattr(large_csv, "_END_BYTES", 1_000)
        monkeypatch.setattr(large_csv, "_FEWEST_END_BYTES", 1_000)

    def held(frame):
        remarks = np.where(np.arange(N) == 55, "two\nlines", "one")
        frame.assign(remark=remarks).to_csv(tmp_path / "a.csv", index=False)
        return tmp_path / "a.csv"

    assert_says(MESSAGES[message](held), "line 73 of the file")


@pytest.mark.parametrize("large_from", [0, 10**8])
def test_a_folders_row_is_named_by_its_file_and_line(large_from, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "LARGE_FILE", large_from)
    table()[:50].to_csv(tmp_path / "a.csv", index=False)
    table(x=-1)[50:].to_csv(tmp_path / "b.csv", index=False)
    message = error_of(lambda: bh.ols("y ~ log(x)", tmp_path))
    assert re.search(r"line 22 of the file \S*b\.csv", message)


@pytest.mark.parametrize(
    ("held", "phrase"),
    [
        (pl.from_pandas, "row 70 (counting from 0)"),
        (lambda frame: frame, "row 70 (counting from 0)"),
        (lambda frame: frame[60:], "the row labelled 70"),
        (lambda frame: frame.set_axis(pd.date_range("2020-01-01", periods=N)), "'2020-03-11'"),
        (lambda frame: frame.set_index(["g", "t"]), "the row labelled ('a', 70)"),
        (lambda frame: frame.set_index("g"), "row 70 (counting from 0), labelled 'a'"),
    ],
)
def test_kinds_of_label(held, phrase):
    assert_says(MESSAGES["undefined"](held), phrase)


def test_the_page_and_the_fragile_terms_use_labels(tmp_path):
    frame = (
        table(x=9, y=30).assign(y=lambda own: own.y - own.x).set_axis([f"id{i}" for i in range(N)])
    )
    bh.analyze("y ~ x", frame, compare=False).save(tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert not re.search("count(ing)? from 0", page)
    assert re.search(r"<th scope=\"row\"[^>]*>[^<]*id70", page)
    assert "id70" in str(bh.ols("y ~ x", frame).robustness())

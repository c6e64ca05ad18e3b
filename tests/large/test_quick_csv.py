"""A large CSV file's numbers are parsed directly, unless a cell far from its ends needs a look."""

import numpy as np
import pytest
from support import close, column

import betahat as bh
from betahat.data.sources import scan

ROWS, DEEP = 20_000, 10_000


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "MOST_CELLS_IN_MEMORY", 10**6)
    x, y = np.random.default_rng(0).normal(size=(2, ROWS))
    data = {"x": x, "y": y, "g": np.array(["a", "b"] * (ROWS // 2))}

    def write(deep_x, deep_g):
        lines = [",".join(map(str, row)) for row in zip(*data.values(), strict=True)]
        lines[DEEP] = f"{deep_x},{y[DEEP]},{deep_g}"
        (path := tmp_path / "large.csv").write_text("\n".join(["x,y,g", *lines]), "utf-8")
        return path

    return data, write


@pytest.mark.parametrize("label", ["a", " a ", "a\xa0"])
@pytest.mark.parametrize(
    ("cell", "value"),
    [("2.5", 2.5), (" 2.5 ", 2.5), ('"2.5"', 2.5), ("NA", np.nan), (".", np.nan), ("", np.nan)],
)
def test_an_odd_cell_deep_in_the_file_is_read_as_anywhere(written, cell, value, label):
    data, write = written
    data["x"][DEEP] = value
    close(column(bh.ols("y ~ x + g", write(cell, label))), column(bh.ols("y ~ x + g", data)))


@pytest.mark.parametrize(
    ("cell", "label", "message"),
    [
        ("12345678901234567891", "a", "too long to keep"),
        ("2.5kg", "a", "keep to the type"),
        ('"2,5"', "a", "keep to the type"),
        ("2.5", "NA", "may be a label or mean missing"),
    ],
)
def test_a_doubtful_cell_deep_in_the_file_is_refused(written, cell, label, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols("y ~ x + g", written[1](cell, label))

import json
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from markdown_it import MarkdownIt

import betahat as bh

LABELS = ["<b>", "$x_1$", "[red]", "50%", "a|b", "*c*", "\\input{d}"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(70, 3)), columns=["y", "x", "z"]).assign(g=LABELS * 10)


def numbers(text):
    return [float(part) for part in re.findall(r"-?\d[\d.]*", text)]


@pytest.mark.parametrize("below", ["std_error", "interval", "p_value"])
def test_cells_agree_with_statsmodels(data, below):
    rows = bh.table(
        bh.ols("y ~ x", data), bh.ols("y ~ z + x", data, errors="HC3"), below=below
    ).grid.rows
    peer = smf.ols("y ~ z + x", data).fit(cov_type="HC3", use_t=True)
    expected = {
        "std_error": [peer.bse["z"]],
        "interval": list(peer.conf_int().loc["z"]),
        "p_value": [peer.pvalues["z"]],
    }
    assert rows[4][:2] == ["z", ""]
    assert float(rows[4][2]) == pytest.approx(peer.params["z"], rel=1e-3)
    assert numbers(rows[5][2]) == pytest.approx(expected[below], rel=1e-3)


def test_it_says_when_the_fits_are_not_comparable(data, tmp_path):
    model = bh.ols("y ~ x", data)
    model.save(tmp_path / "m.bh")
    assert len(bh.table(bh.load(tmp_path / "m.bh"), bh.ols("y ~ z", data)).notes) == 1
    assert "different rows" in str(bh.table(model, bh.ols("y ~ x", data[1:])))
    assert "across outcomes" in str(bh.table(model, bh.ols("z ~ x", data)))
    assert "not estimable" in str(bh.table(bh.ols("y ~ x + I(2 * x)", data)))


def test_labels_stay_text(data):
    table = bh.table(bh.ols("y ~ 0 + g", data), names=["<i>"])
    for page in (table.to_html(), MarkdownIt().enable("table").render(table.to_markdown())):
        assert not re.search("<(b|i|em)>", page)
        assert all(f">g{label.replace('<b>', '&lt;b&gt;')}<" in page for label in LABELS)
    for escaped in (r"g\$x\_1\$", r"g50\%", "g{[}red{]}", r"g\textbackslash{}input\{d\}"):
        assert escaped in table.to_latex()
    assert all(label in str(table) for label in LABELS)
    assert "<i>" in json.dumps(table.to_dict())


def test_bad_arguments_name_the_cure(data):
    model = bh.ols("y ~ x", data)
    with pytest.raises(bh.BetahatError, match=r"table\(small, large\)"):
        bh.table([model, model])
    with pytest.raises(bh.BetahatError, match="one name for each"):
        bh.table(model, model, names="ab")

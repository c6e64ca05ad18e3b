import base64
import json
import re
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure
from support import wave

import betahat as bh

HOSTILE = ["<b>", "$x_1$", "[red]50%", "\x1b[2J"]


def hostile_analysis():
    data = wave().rename(columns={"x": "<script>$\\frac$"})
    return bh.analyze("y ~ `<script>$\\frac$` + g", data.assign(g=HOSTILE * 10), time="i")


def test_users_text_stays_text(tmp_path):
    analysis = hostile_analysis()
    analysis.save(path := tmp_path / "page.html")
    page = path.read_text(encoding="utf-8")
    for html in (page, analysis._repr_html_()):
        assert "<script>" not in html
        assert "g: &lt;b&gt;" in html or "vs &lt;b&gt;" in html
    drawings = [
        ElementTree.fromstring(base64.b64decode(svg)) for svg in re.findall(r'base64,([^"]+)', page)
    ]
    assert any("<script>$\\frac$" in "".join(drawing.itertext()) for drawing in drawings)
    assert not re.search(r"https?://", page)
    assert "g: [red]50% vs" in str(analysis)
    assert "\x1b" not in str(bh.ols("y ~ 0 + g", wave().assign(g=HOSTILE * 10)))


def test_the_page_repeats_and_its_size_ignores_the_rows(tmp_path):
    analysis = bh.analyze("y ~ x + z", wave(200_000))
    for name in "ab":
        analysis.save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert (tmp_path / "a").stat().st_size < 2_000_000


RESULTS = {
    "model": lambda: bh.ols("y ~ x + I(2 * x)", wave()),
    "checks": lambda: bh.ols("y ~ x + z", wave()).check(),
    "anova": lambda: bh.anova(bh.ols("y ~ x + g", wave())),
    "test": lambda: bh.ols("y ~ x", wave()).test("x = 2"),
    "correlation": lambda: bh.correlation(wave()),
    "analysis": hostile_analysis,
    "rolling": lambda: bh.rolling("cbind(y, e) ~ x", wave(), window=5, by="g"),
    "acf": lambda: bh.acf(wave().e),
    "adf": lambda: bh.adf(wave().e),
    "stationarity": lambda: bh.stationarity(wave(), ["e", "y"]),
    "arima": lambda: bh.arima("e ~ 1", wave()),
    "factors": lambda: bh.factor_model("cbind(y, e) ~ x", wave(), check_units=False),
    "premia": lambda: bh.fama_macbeth("invest ~ value", bh.example("grunfeld"), time="year"),
    "lasso": lambda: bh.lasso("y ~ x + g", wave()),
    "ridge": lambda: bh.ridge("y ~ x + g", wave(), penalty=1),
    "knn": lambda: bh.knn("y ~ x + g", wave()),
    "validation": lambda: bh.cross_validate("y ~ x", wave()),
    "comparison": lambda: bh.compare("y ~ x", wave(), ["ols", "knn"], time="i"),
    "validation curve": lambda: bh.validation_curve("y ~ x", wave()),
    "learning curve": lambda: bh.learning_curve("y ~ x", wave()),
    "fitted curves": lambda: bh.fitted_curves("y ~ x", wave(), "knn", values=[1, 5]),
    "bias and variance": lambda: bh.bias_variance("y ~ x + z", wave(), "ridge", repeats=2),
    "tree": lambda: bh.tree("y ~ x + g", wave().assign(g=HOSTILE * 10), max_depth=6),
    "forest": lambda: bh.forest("y ~ x + g", wave(), n_estimators=5),
    "boost": lambda: bh.boost("y ~ x + g", wave()),
    "importance": lambda: bh.ols("y ~ x + g", wave()).importance(),
    "dependence": lambda: bh.ols("y ~ x + g", wave()).partial_dependence("g"),
}


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_has_every_view(name):
    result = RESULTS[name]()
    assert "nan" not in str(result).split()
    assert result._repr_html_().startswith("<div")
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))
    if hasattr(result, "plot"):
        assert result.plot()._repr_png_().startswith(b"\x89PNG")


def test_a_single_panel_goes_on_the_callers_axes():
    figure = Figure()
    assert (
        bh.ols("y ~ x", wave()).check().plot(check="linearity", ax=figure.add_subplot()) is figure
    )
    with pytest.raises(bh.BetahatError, match="Did you mean 'ax'"):
        bh.ols("y ~ x", wave()).plot(axs=None)

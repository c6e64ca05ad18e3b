"""Pages depend on none of matplotlib's settings, and change none."""

import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import pytest
from support import wave

import betahat as bh
from betahat.report.plots.svg import as_svg

MODEL = bh.ols("y ~ 面积 + z", wave().rename(columns={"x": "面积"}))
STYLE = {
    "text.usetex": True,
    "font.size": 30,
    "font.family": "no such font",
    "axes.facecolor": "black",
    "svg.image_inline": False,
    "savefig.bbox": "tight",
}


def settings():
    return {name: mpl.rcParams[name] for name in mpl.rcParams if name != "backend"}


def test_the_programs_style_neither_shows_nor_is_lost():
    plain = as_svg(MODEL.plot)
    with mpl.rc_context(STYLE):
        before = settings()
        assert as_svg(MODEL.plot) == plain
        assert settings() == before


def test_figures_are_the_same_from_many_threads():
    plain, before, filters = as_svg(MODEL.plot), settings(), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(as_svg, [MODEL.plot] * 8)) == {plain}
    assert (settings(), warnings.filters) == (before, filters)


def test_letters_that_the_font_lacks_stay_text_without_a_warning(recwarn):
    assert "面积" in as_svg(MODEL.plot).decode()
    assert not recwarn.list


def test_a_setting_made_during_a_drawing_stays():
    def draw():
        mpl.rcParams["lines.linewidth"] = 7
        return MODEL.plot()

    with mpl.rc_context():
        as_svg(draw)
        assert mpl.rcParams["lines.linewidth"] == 7


PAGE = """
import os, sys, betahat as bh
bh.analyze("invest ~ value", bh.example("grunfeld"), compare=False).save(sys.argv[1])
assert "matplotlib.pyplot" not in sys.modules
import matplotlib
print(os.environ["MPLBACKEND"], matplotlib.get_backend() == "pdf")
"""


@pytest.mark.parametrize(("backend", "is_used"), [("no such backend", False), ("pdf", True)])
def test_any_backend_is_left_to_the_program(backend, is_used, tmp_path):
    arguments = [sys.executable, "-c", PAGE, tmp_path / "page.html"]
    output = subprocess.check_output(arguments, env=os.environ | {"MPLBACKEND": backend}, text=True)
    assert output.strip() == f"{backend} {is_used}"

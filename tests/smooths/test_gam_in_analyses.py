"""Additive models in checks, analyses and comparisons."""

import numpy as np
import pytest

import betahat as bh

RNG = np.random.default_rng(1)
X, Z, NOISE = RNG.uniform(size=400), RNG.normal(size=400), 0.4 * RNG.normal(size=400)
DATA = {"x": X, "z": Z, "g": RNG.choice(["a", "b"], 400), "y": np.sin(12 * X) + 0.3 * Z + NOISE}


def status_of(model, check):
    return next(finding.status for finding in model.check().findings if finding.check == check)


def test_too_few_knots_are_found_and_mended():
    assert status_of(bh.gam("y ~ s(x) + z", DATA), "basis size") == "ok"
    checks = bh.gam("y ~ s(x, by = g, k = 4) + z", DATA).check()
    assert checks.findings[0].check == "basis size"
    mended = eval(checks.fixes().get("basis size").best.call, {"bh": bh, "data": DATA})
    assert mended.stats.rmse < 0.43


def test_smooths_that_overlap_are_found():
    data = DATA | {"u": X + 0.01 * Z, "y": X + NOISE}
    assert status_of(bh.gam("y ~ s(x) + s(u)", data), "multicollinearity") == "serious"


def test_wandering_series_are_found():
    x, y = np.random.default_rng(1).normal(size=(2, 300)).cumsum(axis=1)
    model = bh.gam("y ~ s(x)", {"x": x, "y": y}, time=np.arange(300))
    assert status_of(model, "stationarity") == "serious"


def test_an_analysis_tells_the_shape_of_a_smooth(tmp_path):
    analysis = bh.analyze("y ~ s(x) + z", DATA, compare=False)
    found, trust, _ = analysis.verdict
    assert analysis.model.kind == "gam"
    assert "rises to a peak near 0.1" in found
    assert "No check found a serious problem" in trust
    assert "rests on" not in trust
    analysis.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "+ s(x)" in page
    assert '<th scope="row">s(x)1<' not in page


@pytest.mark.parametrize(("gap", "words"), [(0, "no clear interaction"), (1, "is an interaction")])
def test_an_analysis_asks_whether_groups_share_a_curve(gap, words):
    data = DATA | {"y": np.sin(5 * X) * (1 + gap * (DATA["g"] == "a")) + NOISE}
    assert words in bh.analyze("y ~ s(x, by = g)", data, compare=False).verdict[0]


@pytest.mark.parametrize("outcome", ["y", "y > 0"])
def test_a_curve_is_cured_by_a_call_of_gam(outcome):
    fix = bh.analyze(f"{outcome} ~ x + z", DATA, compare=False).fixes.get("linearity").best
    assert fix.call.startswith("bh.gam(")
    assert eval(fix.call, {"bh": bh, "data": DATA}).smooths["edf"][0] > 5


def test_the_rivals_of_a_smooth_get_its_column():
    race = bh.compare("y ~ s(x, by = g) + z", DATA, ["ols", "gam"])
    assert (race.failures, race.best.formula) == ({}, "y ~ s(x, by = g) + z")


def test_a_comparison_smooths_the_numbers_with_enough_values():
    race = bh.compare("y ~ .", DATA | {"score": np.arange(400) % 4}, ["ols", "gam"])
    assert race.best.formula == "y ~ s(x, k = 10) + s(z, k = 10) + g + score"


@pytest.mark.parametrize(("rows", "columns"), [(6, 3), (60, 300)])
def test_a_comparison_takes_tiny_and_wide_tables(rows, columns):
    rng = np.random.default_rng(0)
    data = {f"x{index}": rng.normal(size=rows) for index in range(columns)}
    race = bh.compare("y ~ .", data | {"y": data["x2"] ** 2}, ["gam"])
    assert not race.failures
    assert rows < 10 or race.recommended == "gam"

"""What is examined with absorbed effects agrees with the same fit by dummies."""

import numpy as np
import pandas as pd
import pytest
from support import close

import betahat as bh


def panel(units=30, periods=8, seed=0, persistence=0.0):
    rng = np.random.default_rng(seed)
    unit, period = np.divmod(np.arange(units * periods), periods)
    errors = rng.normal(size=(units, periods))
    for t in range(1, periods):
        errors[:, t] += persistence * errors[:, t - 1]
    x, z = rng.normal(size=(2, unit.size)) + np.sin(unit)
    y = 20 + 0.2 * x - z + 2 * np.cos(unit) + period / 4 + errors.ravel()
    columns = {"y": y, "x": x, "z": z, "unit": unit, "t": period}
    return pd.DataFrame(columns).assign(w=rng.uniform(0.5, 2, unit.size))


def both_ways(function=bh.ols, **options):
    data = panel().drop(index=[3, 50, 51]).assign(y=lambda d: d.y + 0.3 * d.z**2)
    return (
        function("y ~ x + z", data, absorb=["unit", "t"], **options),
        function("y ~ x + z + factor(unit) + factor(t)", data, **options),
    )


OPTIONS = pytest.mark.parametrize(
    "options", [{}, {"weights": "w", "time": "t", "unit": "unit"}], ids=str
)


@OPTIONS
def test_influence_and_partial_fits(options):
    got, want = both_ways(**options)
    close(got.influence(), want.influence(), atol=1e-6)
    close(got.dfbetas(), want.dfbetas()[["x", "z"]], atol=1e-6)
    for method in ("added_variable", "partial_residuals"):
        tables = [getattr(model, method)("z").table[["x", "y"]] for model in (got, want)]
        close(*tables, atol=1e-6)


@OPTIONS
def test_the_formal_tests(options):
    got, want = (model.check() for model in both_ways(**options))
    for name in ("reset", "breusch_pagan", "white", "breusch_godfrey", "durbin_watson"):
        close(
            [got[name].statistic, got[name].p_value],
            [want[name].statistic, want[name].p_value],
            1e-5,
        )
    sizes = [
        next(finding.size for finding in checks.findings if finding.check == "linearity")
        for checks in (got, want)
    ]
    assert sizes[0] == sizes[1]


def test_durbin_watson_with_too_many_levels_for_dummies(monkeypatch):
    model = bh.ols("y ~ x + z", panel(100, 4, seed=2), absorb="unit", time="t", unit="unit")
    exact = model.check()["durbin_watson"]
    monkeypatch.setattr("betahat.lstsq.within._MOST_DUMMY_VALUES", 0)
    close(model.check()["durbin_watson"].p_value, exact.p_value, atol=0.05)


@pytest.mark.parametrize(("persistence", "is_found"), [(0.0, False), (0.7, True)])
def test_a_short_panel_is_not_blamed_for_its_own_means(persistence, is_found):
    data = panel(500, 5, persistence=persistence)
    checks = bh.ols("y ~ x + z", data, absorb=["unit", "t"], time="t", unit="unit").check()
    failed = [finding.check for finding in checks.findings if finding.is_failed]
    assert failed == (["autocorrelation"] if is_found else [])


@pytest.mark.parametrize("options", [{}, {"cluster": "unit"}], ids=str)
def test_robustness(options):
    got, want = (model.robustness("x")["x"] for model in both_ways(**options))
    close(got.robustness_value, want.robustness_value, 1e-6)
    close(got.p_values["HC3"], want.p_values["HC3"], 1e-5)
    assert got.verdict == want.verdict
    if not options:
        assert abs(got.removal.count - want.removal.count) <= 1


def test_validation():
    data = panel()
    formulas = ("y ~ x + z", "y ~ x + z + factor(unit) + factor(t)")
    models = bh.ols(formulas[0], data, absorb=["unit", "t"]), bh.ols(formulas[1], data)
    close(*(bh.cross_validate(model, data).predictions for model in models), atol=1e-6)


def test_analyze(tmp_path):
    got, want = both_ways(bh.analyze, cluster="unit", compare=False)
    close(got.effects.table.std_error, want.effects.table.std_error[:2], 1e-6)
    best = [analysis.fixes.get("linearity").best for analysis in (got, want)]
    assert best[0].name == best[1].name
    close(best[0].estimate, best[1].estimate, 1e-6)
    assert "absorb=['unit', 't']" in best[0].call
    assert "absorb=['unit', 't']" in got.command
    got.save(tmp_path / "page.html")


def test_nickells_bias_is_found_and_mended_alike():
    data, roles = panel(60, 7, persistence=0.6), {"time": "t", "unit": "unit"}
    findings = [
        next(finding for finding in model.check().findings if finding.check == "Nickell's bias")
        for model in (
            bh.ols("y ~ lag(y) + x", data, absorb="unit", **roles),
            bh.ols("y ~ lag(y) + x + factor(unit)", data, **roles),
        )
    ]
    assert findings[0].consequence == findings[1].consequence
    assert "half-panel" in findings[0].consequence


def test_a_time_may_be_named_after_the_fit():
    model = bh.ols("y ~ x + z", panel(), absorb="unit")
    got = model.with_errors(time="t", unit="unit").check()
    want = bh.ols("y ~ x + z", panel(), absorb="unit", time="t", unit="unit").check()
    assert [finding.size for finding in got.findings] == [finding.size for finding in want.findings]

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from analysis import simulated
from support import close

import betahat as bh
from betahat.diagnostics.form.linearity import Linearity
from betahat.diagnostics.trials import Variant
from betahat.formula.rewriting import rewrite


def analysed(make, formula=simulated.FORMULA, **options):
    data, own = make(1_500, np.random.default_rng(0))
    return bh.analyze(formula, data, compare=False, **own, **options), data


def status(analysis, check):
    return next(finding.status for finding in analysis.checks.findings if finding.check == check)


def multiplicative(n, rng):
    data, _ = simulated.correct(n, rng)
    return data | {"y": np.exp(data["y"] / 2)}, {}


def wandering(n, rng):
    return dict(zip("xzy", rng.normal(size=(3, n)).cumsum(axis=1), strict=True), t=np.arange(n)), {
        "time": "t"
    }


def crossed(n, rng):
    data, _ = simulated.overlap(n, rng)
    return data | {"w": 50 + rng.normal(size=n)}, {}


@pytest.mark.parametrize(
    ("make", "check", "best", "is_new_question"),
    [
        (simulated.square, "linearity", "poly(x, 2)", False),
        (simulated.spread, "constant variance", "weights", False),
        (multiplicative, "constant variance", "log(y)", True),
        (multiplicative, "normal errors", "log(y)", True),
        (wandering, "stationarity", "differences", True),
    ],
)
def test_the_best_fix_is_the_true_one_and_its_call_cures_the_fault(
    make, check, best, is_new_question
):
    analysis, data = analysed(make)
    fix = analysis.fixes.get(check).best
    assert (fix.name, "changes the question" in fix.new_question) == (best, is_new_question)
    assert analysis.model.formula == simulated.FORMULA
    fixed = eval(fix.call[:-1] + ", compare=False)", {"bh": bh, "data": data})
    assert status(fixed, check) == "ok"
    assert np.isclose(fixed.effects.inference["estimate"], fix.estimate).any()


def test_errors_that_ignore_the_fault_are_replaced_first():
    analysis, data = analysed(simulated.persistence, errors="classical")
    assert (
        analysis.fixes.get("autocorrelation").best.call
        == "bh.analyze('y ~ x + z', data, time='t', errors='cosine', adjust=True)"
    )
    data, _ = simulated.spread(800, np.random.default_rng(0))
    remedy = bh.ols("y ~ x + z", data).check().fixes().get("constant variance")
    assert remedy.best.call == "bh.ols('y ~ x + z', data, errors='HC3', adjust=True)"


def test_overlap_tries_centring_and_ridge():
    remedy = analysed(crossed, "y ~ x * w + z")[0].fixes.get("multicollinearity")
    centring, ridge = remedy.fixes
    assert (centring.name, ridge.name) == ("centring", "ridge")
    close(centring.estimate, remedy.before.estimate, 1e-6)
    close(centring.reading, 1 / (1 - 0.99**2), 0.15)
    assert remedy.before.reading > 2_000


def test_the_choice_does_not_depend_on_significance():
    def without_slopes(n, rng):
        data, _ = simulated.square(n, rng)
        return data | {"y": data["y"] - data["x"] + 0.5 * data["z"]}, {}

    one, other = (
        analysed(make)[0].fixes.get("linearity") for make in (simulated.square, without_slopes)
    )
    assert one.best.name == other.best.name
    close(one.best.reading, other.best.reading, atol=1e-12)


def test_a_slight_curve_is_graded_by_what_mending_it_changes():
    rng = np.random.default_rng(0)
    x, noise, e = rng.normal(size=(3, 4_000))
    data = pd.DataFrame({"x": x, "other": noise, "proxy": x**2 + noise, "y": x + 0.15 * x**2 + e})
    assert status(bh.analyze("y ~ x + other", data, compare=False), "linearity") == "minor"
    misled = bh.analyze("y ~ x + proxy", data, compare=False)
    assert status(misled, "linearity") == "serious"
    assert misled.fixes.get("linearity").best.changed == ("proxy becomes unclear",)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ x * g + log(x)", "y ~ f(x) * g + log(x)"),
        ("y ~ . - z", "y ~ . - x + f(x) - z"),
        ("y ~ .^2", "y ~ (. - x + f(x))^2"),
        ("y ~ 0 + (x + z):g + offset(x)", "y ~ 0 + (f(x) + z):g + offset(x)"),
        ("y ~ . + log(x)", "y ~ . - x + f(x) + log(x)"),
    ],
)
def test_rewriting_keeps_the_rest_of_the_formula(formula, expected):
    assert rewrite(formula, {"x": "f(x)"}) == expected


def test_fixes_that_are_asked_for_do_not_wait_on_an_earlier_fault():
    firms = bh.example("grunfeld")
    checks = bh.ols("invest ~ value", firms).check()
    assert any(f.is_deferred for f in checks.findings if f.check == "constant variance")
    assert "invest" in checks.fixes().get("constant variance").best.call
    analysis = bh.analyze("invest ~ value", firms, errors="classical", compare=False)
    assert analysis.fixes.get("constant variance") is None


def test_a_variant_may_name_another_model_whose_call_keeps_the_roles(monkeypatch):
    variants = [Variant("a GLM", "y ~ poly(x, 2) + z", "glm", (("family", "gaussian"),))]
    fixes = Linearity.fixes
    monkeypatch.setattr(Linearity, "fixes", lambda *args: replace(fixes(*args), variants=variants))
    data, _ = simulated.square(400, np.random.default_rng(0))
    data["g"] = np.arange(400) % 40
    fix = bh.ols("y ~ x + z", data, cluster="g").check().fixes().get("linearity").best
    assert fix.call == "bh.glm('y ~ poly(x, 2) + z', data, cluster='g', family='gaussian')"
    pasted = eval(fix.call, {"bh": bh, "data": data})
    close(pasted.effects("x").table["ci_low"][0], fix.ci_low)


def test_a_slope_that_the_best_curve_undoes_does_not_hold():
    analysis = bh.analyze("body_mass_g ~ bill_depth_mm", bh.example("penguins"), compare=False)
    assert analysis.conclusions["bill_depth_mm"].verdict == "fragile"
    assert "no longer clear" in analysis.verdict[1]


def test_a_curve_among_factors_alone_is_cured_by_their_interaction():
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(0, 2, (3, 300)) == 1
    y = 10 + a + b + c + 3 * (a & c) + rng.normal(size=300)
    analysis = bh.analyze("y ~ a + b + c", {"y": y, "a": a, "b": b, "c": c}, compare=False)
    assert "y ~ a + b + c + a:c" in analysis.fixes.get("linearity").best.call

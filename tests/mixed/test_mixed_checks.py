"""The checks of mixed models, on data with one known fault each, and their analysis."""

import numpy as np
import pytest
from mixed.grouped_data import study

import betahat as bh

CLEAN = study(40, 400, slope_sd=0, seed=2)
SLOPES = study(40, 400, slope_sd=1, seed=2)
SHORT = study(200, 600, slope_sd=0)
TRAIT = np.random.default_rng(1).normal(size=200)[SHORT.g]


def serious(formula, data):
    return [
        one.check for one in bh.mixed(formula, data).check().findings if one.status == "serious"
    ]


@pytest.mark.parametrize(
    ("formula", "data", "found"),
    [
        ("y ~ x + treated + (1 | g)", CLEAN, []),
        ("y ~ x + treated + (x | g)", SLOPES, []),
        ("y ~ x + treated + (1 | g)", SLOPES, ["random slopes"]),
        (
            "y ~ x + (1 | g)",
            SHORT.assign(x=SHORT.x + TRAIT, y=SHORT.y + 2.5 * TRAIT),
            ["effects and predictors"],
        ),
        ("y ~ x + (1 | g)", CLEAN.assign(y=CLEAN.y + 0.5 * CLEAN.x**2), ["linearity"]),
        ("y ~ x + (1 | g)", CLEAN.assign(y=CLEAN.y.mask(CLEAN.index == 90, 45)), ["outliers"]),
        (
            "y ~ x + I(school %% 2) + (1 | g)",
            CLEAN.assign(y=CLEAN.y + 3 * CLEAN.school_effect, school_id=CLEAN.school),
            ["undeclared clusters"],
        ),
    ],
)
def test_each_fault_is_found_and_no_other(formula, data, found):
    assert serious(formula, data) == found


def test_uneven_spread_and_a_stray_group_are_named():
    rng = np.random.default_rng(0)
    y = CLEAN.y + 3 * CLEAN.treated * rng.normal(size=400) + 25 * (CLEAN.g == 7)
    checks = bh.mixed("y ~ x + treated + (1 | g)", CLEAN.assign(y=y)).check()
    failed = {one.check: one.size for one in checks.findings if one.is_failed}
    assert "treated" in failed["constant variance"]
    assert "g 7" in failed["group effects"]
    assert checks.plot().axes


def test_the_analysis_cures_a_missing_slope_with_a_call_that_runs(tmp_path):
    analysis = bh.analyze("y ~ x + (1 | g)", SLOPES, compare=False)
    cured = eval(repr(analysis).partition("Try: ")[2], {"bh": bh, "data": SLOPES})
    assert cured.model.formula == "y ~ x + (x | g)"
    assert not cured.checks.urgent
    cured.save(tmp_path / "page.html")
    assert "predicted effects" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(("data", "term"), [(CLEAN, "(1 | subject)"), (SLOPES, "(x | subject)")])
def test_repeated_measures_are_offered_a_mixed_model(data, term):
    data = data[["y", "x", "w"]].assign(subject=data.g)
    analysis = bh.analyze("y ~ x", data, weights="w", compare=False)
    model = eval(analysis.fixes.get("undeclared clusters").best.call, {"bh": bh, "data": data})
    assert model.formula == f"y ~ x + {term}"
    assert model.stats == bh.mixed(model.formula, data, weights="w").stats


def test_a_conclusion_that_rests_on_one_group_is_found_to():
    trait = np.where(CLEAN.g == 0, 12, CLEAN.g % 5 - 2)
    data = CLEAN.assign(trait=trait, y=CLEAN.y + 7 * (CLEAN.g == 0))
    removal = bh.mixed("y ~ x + trait + (1 | g)", data).robustness("trait")["trait"].removal
    assert removal.rows.tolist() == np.flatnonzero(data.g == 0).tolist()


def test_a_trait_of_the_groups_is_never_offered_as_a_random_slope():
    data = SLOPES.assign(arm=SLOPES.g % 3)
    for formula in ("y ~ x * factor(arm)", "y ~ factor(arm)/x"):
        findings = bh.mixed(f"{formula} + (1 | g)", data).check().findings
        (found,) = (one for one in findings if one.check == "random slopes")
        assert [refit.formula for refit in found.refits] == [f"{formula} + (x | g)"]

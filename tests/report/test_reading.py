"""What a reader would take from the page must be true of the data."""

import numpy as np
import pytest

import betahat as bh
from betahat.report.document import Facts
from betahat.report.numbers import p_value
from betahat.report.sections import page_blocks


def noise(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(columns, rows))


def finding(analysis, check):
    return next(own for own in analysis.checks.findings if own.check == check)


@pytest.fixture(scope="module")
def spurious():
    return bh.analyze("realcons ~ realdpi + tbilrate", bh.example("macro"), time="date")


def test_coefficients_that_mean_little_alone_are_no_conclusions():
    formula = "body_mass_g ~ ns(bill_depth_mm, 2) + species * sex"
    analysis = bh.analyze(formula, bh.example("penguins"), compare=False)
    every, kept = (
        {own.term for own in result.terms} for result in (analysis.robustness, analysis.conclusions)
    )
    assert every - kept == {
        "ns(bill_depth_mm, 2)1",
        "ns(bill_depth_mm, 2)2",
        "speciesChinstrap",
        "speciesGentoo",
        "sexmale",
        "speciesChinstrap:sexmale",
        "speciesGentoo:sexmale",
    }
    assert not any(term in " ".join(analysis.verdict) for term in every - kept)


def test_an_effect_that_one_row_ends_is_not_said_to_survive():
    x, e = noise(60, 1)[0], np.resize([1.0, -1.0], 60)
    e -= np.polyval(np.polyfit(x, e, 1), x)
    analysis = bh.analyze("y ~ x", {"x": x, "y": 0.32 * x + e}, compare=False)
    assert analysis.robustness["x"].verdict == "holds"
    assert "x is only narrowly significant" in analysis.verdict[1]


def test_the_residual_sd_of_a_weighted_fit_is_in_the_outcomes_units():
    x, e = noise(200, 2)
    data = {"x": x, "y": x + e, "w": np.full(200, 1e6)}
    analysis = bh.analyze("y ~ x", data, weights="w", compare=False)
    facts = next(dict(block.items) for block in page_blocks(analysis) if isinstance(block, Facts))
    sigma = bh.ols("y ~ x", data).stats.sigma
    assert float(facts["Residual SD"].split()[0]) == pytest.approx(sigma, rel=1e-3)
    assert "for a row of weight 1" in str(analysis.model)


def test_a_spurious_fit_gets_no_clean_bill(spurious):
    text = " ".join(str(spurious).split())
    assert text.startswith("Do not rely on this yet")
    assert spurious.verdict[0].startswith("These figures may be spurious.")
    assert "holds" not in text
    assert "not a forecast" in text
    assert text.count("Try:") == 1
    assert finding(spurious, "stability").status == "untested"


def test_a_fix_that_deepens_a_strong_curve_is_never_best(spurious):
    assert spurious.fixes.get("constant variance") is None  # a spurious fit is not to be bent
    undated = bh.example("macro").select(spurious.checks._design.terms.column_names)
    remedy = bh.ols(spurious.model.formula, undated).check().fixes().get("constant variance")
    assert next(fix for fix in remedy.fixes if fix.name == "log(realcons)").harm == "linearity"


def test_a_promising_but_unproven_model_is_not_called_useless():
    x, e = noise(40, 2)
    analysis = bh.analyze("y ~ x", {"x": x, "y": x + e})
    assert analysis.comparison.recommended != "mean"
    assert "do not predict" not in analysis.verdict[2]


def test_a_slope_is_given_per_unit_where_that_is_near_the_typical_step():
    x, e = noise(300, 2)
    analysis = bh.analyze("y ~ x", {"x": 0.6 * x, "y": x + e}, compare=False)
    assert "Each extra unit of x goes" in analysis.verdict[0]


def test_the_spread_is_drawn_by_the_factor_that_it_blames():
    x, e = noise(400, 2)
    group = np.arange(400) % 2
    data = {"x": x, "g": np.array(["calm", "wild"])[group], "y": x + e * (1 + 3 * group)}
    (ax,) = bh.ols("y ~ x + g", data).check().plot(check="constant variance").axes
    assert [text.get_text() for text in ax.get_xticklabels()] == ["calm", "wild"]
    calm, wild = ax.lines[-1].get_ydata()
    assert wild / calm == pytest.approx(4, rel=0.2)


def test_no_p_value_is_said_to_exceed_one():
    assert p_value(0.999, ">") == "> 0.99"


def test_contrasts_by_group_keep_the_group_in_their_labels():
    model = bh.ols("body_mass_g ~ species * sex", bh.example("penguins"))
    (ax,) = model.effects("species", by="sex").plot().axes
    assert "Chinstrap vs Adelie, female" in [text.get_text() for text in ax.get_yticklabels()]

"""Mixed models against each other, in tests and out of sample."""

import functools

import pytest
from mixed.grouped_data import study
from scipy import stats

import betahat as bh

DATA = study(30, 300, slope_sd=0.4)
SMALL, LARGE = (bh.mixed(f"y ~ x + ({term} | g)", DATA) for term in ("1", "x"))


def test_fixed_terms_are_compared_by_ml():
    formulas = "y ~ x + (1 | g)", "y ~ x + arm + (1 | g)"
    by_ml = [bh.mixed(formula, DATA, method="ML").stats.deviance for formula in formulas]
    larger = bh.mixed(formulas[1], DATA)
    test = bh.anova(SMALL, larger, test="LR")
    assert test.statistic == pytest.approx(by_ml[0] - by_ml[1])
    assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, 2))
    assert "refitted by ML" in test.note
    f_test = larger.test("armb = 0", "armc = 0")
    assert bh.anova(larger, SMALL, test="wald").statistic == pytest.approx(f_test.statistic)
    assert bh.anova(SMALL, larger).p_value == pytest.approx(max(f_test.p_value, test.p_value))


def test_random_terms_are_compared_by_reml_at_the_boundary():
    test = bh.anova(SMALL, LARGE)
    assert test.statistic == pytest.approx(SMALL.stats.deviance - LARGE.stats.deviance)
    assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, [1, 2]).mean())
    assert bh.anova(bh.ols("y ~ x", DATA), SMALL, LARGE).table.df.tolist() == [1, 2]


def test_a_variance_of_zero_gains_nothing_on_least_squares():
    data = DATA.assign(y=DATA.y - DATA.groupby("g").y.transform("mean"))
    test = bh.anova(bh.ols("y ~ arm", data), bh.mixed("y ~ arm + (1 | g)", data))
    assert (test.statistic, test.p_value) == pytest.approx((0, 1), abs=1e-6)


@pytest.mark.parametrize("other", ["y ~ x + (1 | item)", "y ~ w + arm + (1 | g)"])
def test_models_that_are_not_nested_are_refused(other):
    with pytest.raises(bh.BetahatError, match="not a restriction"):
        bh.anova(SMALL, bh.mixed(other, DATA))


def test_a_formula_with_random_terms_is_validated_as_a_mixed_model():
    data = DATA.assign(g=DATA.g.mask(DATA.index == 5))
    rmse = bh.cross_validate(bh.mixed(LARGE.formula, data)).rmse
    assert bh.cross_validate(LARGE.formula, data).rmse == pytest.approx(rmse)
    assert bh.cross_validate(LARGE.formula, data, group="g").rmse > 1.15 * rmse
    race = bh.compare(LARGE.formula, data, ["ols", SMALL.formula.replace("x", "w")])
    assert not race.failures
    race = bh.compare(LARGE.formula, data, ["ols"])
    assert race["mixed"].rmse == pytest.approx(rmse)
    assert race.best.formula == LARGE.formula


def test_weights_of_its_own_are_refused_in_a_validation_and_not_ignored():
    weighted = functools.partial(bh.mixed, weights="exp(x)")
    with pytest.raises(bh.BetahatError, match="to the validation itself"):
        bh.cross_validate("y ~ x + (1 | g)", DATA, model=weighted)

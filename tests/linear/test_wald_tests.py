"""anova for the models that have only Wald tests, and the notes on what is not estimable."""

import numpy as np
import pytest
from support import close, wave

import betahat as bh

DATA = wave(120).assign(x=lambda d: d.x + 3, y=lambda d: d.y + np.square(d.z))
FITS = [bh.robust_regression, bh.quantile_regression]


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    ("small", "restrictions"),
    [
        ("y ~ x + z", ["gb = 0", "gc = 0", "gd = 0"]),
        ("y ~ I(x + z) + g", ["x = z"]),
        ("y ~ 0 + x + z", ["(Intercept) = 0", "gb = 0", "gc = 0", "gd = 0"]),
    ],
)
def test_nested_models_give_the_test_of_their_restrictions(fit, small, restrictions):
    large = fit("y ~ x + z + g", DATA, errors="HC1")
    got, want = bh.anova(large, fit(small, DATA)), large.test(restrictions)
    close([got.statistic, got.p_value], [want.statistic, want.p_value], rtol=1e-6)


def test_each_quantile_has_its_own_tests_of_terms():
    model = bh.quantile_regression("y ~ x + z", DATA, quantile=[0.25, 0.75])
    table, slopes = bh.anova(model, type=2).table, model.coefficients.query("term != '(Intercept)'")
    assert table["quantile"].tolist() == [0.25, 0.25, 0.75, 0.75]
    close(table.statistic, np.square(slopes.statistic), rtol=1e-6)


def test_a_smooth_has_one_p_value_however_it_is_asked_for():
    model = bh.gam("y ~ x + s(e) + g", DATA)
    table = bh.anova(model, type=2).table
    assert table.term.tolist() == ["x", "s(e)", "g"]
    between = bh.anova(bh.ols("y ~ x + g", DATA), model)
    close([table.p_value[1], between.p_value], [model.smooths.p_value[0]] * 2)


def test_a_line_is_rejected_only_where_the_truth_bends():
    line = bh.ols("y ~ x + z", DATA)
    assert bh.anova(line, bh.gam("y ~ x + s(z)", DATA)).p_value < 1e-6
    assert bh.anova(line, bh.gam("y ~ s(x) + z", DATA)).p_value > 0.05


def test_unlike_models_are_refused():
    median = bh.quantile_regression("y ~ x", DATA)
    with pytest.raises(bh.BetahatError, match="differ in their family, link or quantile"):
        bh.anova(median, bh.quantile_regression("y ~ x + z", DATA, quantile=0.9))
    with pytest.raises(bh.BetahatError, match="no test of quantile_regression against ols"):
        bh.anova(median, bh.ols("y ~ x + z", DATA))
    with pytest.raises(bh.BetahatError, match="not a restriction"):
        bh.anova(bh.gam("y ~ s(z)", DATA), bh.gam("y ~ s(x) + g", DATA))


def test_a_repeated_column_is_given_as_the_reason_for_a_gap():
    model = bh.ols("y ~ x + twice + z", DATA.assign(twice=2 * DATA.x))
    for answer in (model.estimate("x / z"), model.effects("x"), model.predictions("x")):
        assert "repeat" in str(answer)
        assert "single row" not in str(answer)

"""Likelihood-ratio and Wald tests, ratios and tables, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from support import close

import betahat as bh

RNG = np.random.default_rng(1)
DATA = pd.DataFrame({"x": RNG.normal(size=300), "z": RNG.normal(size=300)}).assign(
    g=RNG.choice(list("abc"), 300),
    yes=lambda d: 1 * (d.x + RNG.logistic(size=300) > 0),
    count=lambda d: RNG.poisson(np.exp(1 + 0.3 * d.x) * RNG.gamma(2, 0.5, 300)),
    cost=lambda d: np.exp(0.3 * d.x) * RNG.gamma(2, 0.5, 300),
)
BINOMIAL, POISSON = sm.families.Binomial(), sm.families.Poisson()


def peer(formula, family=BINOMIAL, **options):
    return smf.glm(formula, DATA, family=family, **options).fit(tol=1e-13)


def test_terms_are_tested_by_refitting_without_them():
    model = bh.glm("yes ~ x * g + z", DATA)
    steps = ["1", "x", "x + g", "x + g + z", "x * g + z"]
    drops = -np.diff([peer(f"yes ~ {terms}").deviance for terms in steps])
    table = bh.anova(model).table
    close(table.statistic, drops, 1e-7)
    close(table.p_value, stats.chi2.sf(drops, [1, 2, 1, 2]), 1e-6)
    last = bh.anova(model, type=2).table.set_index("term").statistic
    close(last["x"], peer("yes ~ g + z").deviance - peer("yes ~ x + g + z").deviance, 1e-7)
    close(model.overall_test.statistic, drops.sum())


def test_nested_models_get_the_likelihood_ratio_or_wald():
    small, large = bh.glm("yes ~ I(x + z)", DATA), bh.glm("yes ~ x + z", DATA)
    ratio = peer("yes ~ I(x + z)").deviance - peer("yes ~ x + z").deviance
    wald = peer("yes ~ x + z").wald_test("x = z", scalar=True)
    for test in (bh.anova(small, large), large.test("x = z", method="LR")):
        close([test.statistic, test.p_value], [ratio, stats.chi2.sf(ratio, 1)], 1e-6)
    for test in (bh.anova(small, large, test="wald"), large.test("x = z")):
        close([test.statistic, test.p_value], [wald.statistic, wald.pvalue], 1e-6)


def test_a_hypothesis_far_from_the_estimate_is_refitted_as_an_offset():
    rise = peer("yes ~ z", offset=9 * DATA.x).deviance - peer("yes ~ x + z").deviance
    close(bh.glm("yes ~ x + z", DATA).test("x = 9", method="LR").statistic, rise, 1e-7)


def test_overdispersed_counts_are_tested_with_their_robust_errors():
    small, large = (bh.glm(f"count ~ {terms}", DATA, family="poisson") for terms in ("x", "x + z"))
    close(bh.anova(small, large).p_value, large.coefficients.p_value.iloc[-1], 1e-6)
    asked = bh.anova(small, large, test="LR")
    close(
        asked.statistic,
        peer("count ~ x", POISSON).deviance - peer("count ~ x + z", POISSON).deviance,
    )
    assert "trusts the family's variance" in asked.note


def test_an_estimated_dispersion_makes_the_ratio_an_f_test():
    gamma = sm.families.Gamma(sm.families.links.Log())
    small, large = peer("cost ~ x", gamma), peer("cost ~ x + g", gamma)
    ours = (bh.glm(f"cost ~ {t}", DATA, family="gamma", errors="classical") for t in ("x", "x + g"))
    test = bh.anova(*ours)
    close(test.statistic, (small.deviance - large.deviance) / 2 / large.scale, 1e-6)
    assert test.df == (2, 296)


def test_negative_binomials_are_compared_with_a_theta_each():
    formulas = ("count ~ 1", "count ~ x")
    logliks = [smf.negativebinomial(f, DATA).fit(method="newton", disp=0).llf for f in formulas]
    ours = (bh.glm(f, DATA, family="negative_binomial", errors="classical") for f in formulas)
    close(bh.anova(*ours).statistic, 2 * np.diff(logliks)[0], 1e-6)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: bh.glm("yes ~ z + g", DATA), "not a restriction"),
        (lambda: bh.glm("yes ~ x + z", DATA, link="probit"), "family or link"),
        (lambda: bh.glm("yes ~ x + z", DATA[1:]), "different rows"),
        (lambda: bh.ols("yes ~ x + z", DATA), "of one kind"),
    ],
)
def test_models_that_are_not_nested_are_refused(other, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.anova(bh.glm("yes ~ x", DATA), other())


def test_ratios_are_the_exponentials_of_the_coefficients():
    model, want = bh.glm("yes ~ x + g", DATA), peer("yes ~ x + g")
    ratios = model.ratios().set_index("term").loc["x", ["ratio", "ci_low", "ci_high"]]
    close(ratios, np.exp([want.params["x"], *want.conf_int().loc["x"]]), 1e-7)
    assert f"{ratios.ratio:.3f}" in str(bh.table(model, ratios=True))
    assert "odds ratio" in str(model)
    with pytest.raises(bh.BetahatError, match="effects"):
        bh.glm("yes ~ x", DATA, link="probit").ratios()


def test_a_table_mixes_families_and_says_that_their_scales_differ():
    text = str(bh.table(bh.ols("yes ~ x", DATA), bh.glm("yes ~ x", DATA)))
    assert all(
        part in text
        for part in ("Binomial", "logit", "Residual SD", "Deviance", "different scales")
    )

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import close

import betahat as bh

RNG = np.random.default_rng(0)
X = RNG.normal(size=300)
DATA = pd.DataFrame(
    {
        "x": X,
        "g": np.repeat(list("abc"), 100),
        "h": np.arange(300) % 4,
        "f": RNG.integers(1, 4, 300),
        "n": RNG.poisson(np.exp(X / 2)),
        "answer": np.where(RNG.logistic(size=300) < X, "yes", "no"),
    }
)


def test_each_group_has_its_own_fit():
    fits = bh.glm("answer ~ x", DATA, by="g", frequency_weights="f")
    for name, rows in DATA.assign(y=1.0 * (DATA.answer == "yes")).groupby("g"):
        peer = smf.glm("y ~ x", rows, family=sm.families.Binomial(), freq_weights=rows.f).fit(
            tol=1e-12
        )
        table = fits.coefficients.query(f"g == {name!r}")
        close(
            [table.estimate, table.std_error, table.p_value],
            [peer.params, peer.bse, peer.pvalues],
            1e-5,
        )
        close(fits.stats.query(f"g == {name!r}").deviance, [peer.deviance])


def test_a_separated_group_is_labelled_and_a_constant_one_fails():
    answers = np.select(
        [DATA.g == "a", DATA.g == "b"], [np.where(X > 0, "yes", "no"), "yes"], DATA.answer
    )
    fits = bh.glm("answer ~ x", DATA.assign(answer=answers), by="g")
    assert list(fits.failures) == ["b"]
    assert ["Firth" in remark for remark in fits.stats.remark] == [True, False, False]
    assert "1 group: Separation" in str(fits)


@pytest.mark.parametrize(("fit", "options"), [(bh.glm, {"family": "poisson"}), (bh.ols, {})])
def test_groups_with_absorbed_effects(fit, options):
    got = fit("n ~ x", DATA, by="g", absorb="h", **options).coefficients
    want = fit("n ~ x + factor(h)", DATA, by="g", **options).coefficients.query("term == 'x'")
    close(got[["estimate", "std_error"]], want[["estimate", "std_error"]], 1e-6)


def test_the_family_is_that_of_all_the_groups():
    with pytest.raises(bh.BetahatError, match="poisson"):
        bh.glm("n ~ x", DATA, by="g")

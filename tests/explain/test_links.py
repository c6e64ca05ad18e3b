"""Effects and predictions of a generalised linear model are on the outcome's scale."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special
from support import close

import betahat as bh


def outcomes():
    rng = np.random.default_rng(0)
    x, d, exposure = rng.normal(size=500), rng.integers(0, 2, 500), rng.uniform(1, 4, 500)
    eta = 0.8 * x + 0.5 * d - 0.5
    columns = {"yes": rng.binomial(1, special.expit(eta)), "n": rng.poisson(exposure * np.exp(eta))}
    return pd.DataFrame({"x": x, "d": d, "exposure": exposure, **columns})


DATA = outcomes()


@pytest.mark.parametrize(
    ("outcome", "options", "peer"),
    [
        ("yes", {"family": "binomial"}, smf.logit),
        ("yes", {"family": "binomial", "link": "probit"}, smf.probit),
        ("n", {"family": "poisson"}, smf.poisson),
    ],
)
def test_effects_are_average_marginal_effects(outcome, options, peer):
    formula = f"{outcome} ~ x + d"
    table = bh.glm(formula, DATA, errors="classical", **options).effects().table
    expected = peer(formula, DATA).fit(disp=0).get_margeff(dummy=True)
    close(table.estimate, expected.margeff, 1e-6)
    if peer is not smf.probit:  # whose errors there come from the observed information
        close(table.std_error, expected.margeff_se, 1e-6)


def test_an_effect_on_a_count_includes_the_exposure():
    model = bh.glm("n ~ x * d + offset(log(exposure))", DATA, family="poisson")
    after, before = (model.predict(DATA.assign(d=value)) for value in (1, 0))
    close(model.effects("d").table.estimate[0], np.mean(after - before))


def test_the_band_of_a_probability_is_that_of_the_logit_turned_back():
    model = bh.glm("yes ~ x * d", DATA, family="binomial")
    table = model.predictions("x", by="d").table
    peer = smf.logit("yes ~ x * d", DATA).fit(disp=0).get_prediction(table, which="linear")
    close(table.prediction, special.expit(peer.predicted), 1e-6)
    close(table[["low", "high"]], special.expit(peer.conf_int()), 2e-3)


def test_absorbed_effects_move_with_the_slope():
    """A Poisson fit's means sum to the counts, so the average slope is their mean times b."""
    model = bh.glm("n ~ x", DATA.assign(g=DATA.index % 20), family="poisson", absorb="g")
    close(model.effects("x").table.statistic[0], model.coefficients.statistic[0], 1e-4)


def test_counts_are_drawn_at_the_average_exposure():
    model = bh.glm("n ~ x + offset(log(exposure))", DATA, family="poisson")
    dots = model.predictions("x").plot().axes[0].lines[0]
    close(dots.get_ydata(), DATA.n / DATA.exposure * DATA.exposure.mean())

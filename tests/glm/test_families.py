"""Each family against SciPy's distributions, and its derivatives against differences."""

import numpy as np
import pytest
from scipy import stats

from betahat.families.binomial import Binomial
from betahat.families.gamma import Gamma
from betahat.families.gaussian import Gaussian
from betahat.families.links import LINKS
from betahat.families.negative_binomial import NegativeBinomial
from betahat.families.poisson import Poisson

ETA = np.linspace(-2, 1.5, 8)
CLASSES, AMOUNTS = np.arange(8.0) % 2, np.linspace(0.2, 5, 8)
CASES = [
    *((Binomial(LINKS[link]), CLASSES, stats.bernoulli.logpmf) for link in Binomial.links),
    *((Gaussian(LINKS[link]), AMOUNTS, stats.norm.logpdf) for link in Gaussian.links),
    (Poisson(LINKS["log"]), np.arange(8.0), stats.poisson.logpmf),
    (
        NegativeBinomial(LINKS["log"], 2.5),
        np.arange(8.0),
        lambda y, mean: stats.nbinom.logpmf(y, 2.5, 2.5 / (2.5 + mean)),
    ),
    (Gamma(LINKS["log"]), AMOUNTS, lambda y, mean: stats.expon.logpdf(y, scale=mean)),
]


@pytest.mark.parametrize(("family", "y", "log_density"), CASES)
def test_the_likelihood_deviance_and_derivatives_agree(family, y, log_density):
    mean, step = family.link.inverse(ETA), 1e-6
    assert family.link(mean) == pytest.approx(ETA)
    assert family.log_likelihood(y, ETA) == pytest.approx(log_density(y, mean))
    assert family.deviance(y, ETA) == pytest.approx(2 * (log_density(y, y) - log_density(y, mean)))
    gradient, hessian = family.gradient_hessian(y, ETA)
    rise = family.deviance(y, ETA + step) - family.deviance(y, ETA - step)
    assert gradient == pytest.approx(rise / (4 * step), rel=1e-6, abs=1e-8)
    slope = (family.link.inverse(ETA + step) - family.link.inverse(ETA - step)) / (2 * step)
    assert family.link.inverse_derivative(ETA) == pytest.approx(slope)
    assert hessian == pytest.approx(slope**2 / family.variance(mean))


@pytest.mark.parametrize("link", Binomial.links)
def test_probabilities_far_in_the_tails_stay_finite(link):
    family, eta = Binomial(LINKS[link]), np.array([-800.0, -40, 40, 800])
    for y in (np.zeros(4), np.ones(4)):
        gradient, hessian = family.gradient_hessian(y, eta)
        assert np.isfinite([gradient, hessian, family.deviance(y, eta)]).all()
        assert (hessian > 0).all()

"""Separation against one linear programme on all the rows, and Firth's estimates against his definition."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from support import close, column

import betahat as bh


def separable_rows(x, signs):
    """How many rows some direction fits perfectly. A row of sign 0 must not move."""
    free, held = x[signs != 0] * signs[signs != 0, None], x[signs == 0]
    count, width = free.shape
    return -optimize.linprog(
        np.r_[np.zeros(width), -np.ones(count)],
        np.c_[-free, np.eye(count)],
        np.zeros(count),
        np.c_[held, np.zeros((len(held), count))],
        np.zeros(len(held)),
        [(None, None)] * width + [(0, 1)] * count,
    ).fun


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separation_is_found_exactly_where_it_exists(family):
    found = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = np.c_[np.ones(20), rng.normal(size=20), rng.integers(3, size=20), np.arange(20) < 2]
        y = rng.poisson(np.exp(x[:, 1] - 0.5))
        y, signs = (y, -1 * (y == 0)) if family == "poisson" else (y > 0, np.where(y > 0, 1, -1))
        data = {"a": 1e6 * x[:, 1], "b": 1e-6 * x[:, 2], "c": x[:, 3] + 1e6, "y": y}
        found.append(count := round(separable_rows(x, signs)))
        if count:
            with pytest.raises(bh.BetahatError, match=f"predict {count} rows? perfectly"):
                bh.glm("y ~ .", data, family=family, method="ml")
        else:
            assert bh.glm("y ~ .", data, family=family).method == "ml"
    assert 5 < np.count_nonzero(found) < 35


def test_one_overlap_or_one_outlier_is_not_separation():
    x = np.linspace(-1, 1, 200)
    y = x > 0
    y[[99, 100]] = True, False
    model = bh.glm("y ~ x", {"x": x, "y": y})
    assert (model.method, model.separation) == ("ml", ())
    close(x @ (y - model.fitted), 0, atol=1e-9)
    noisy = x + np.random.default_rng(0).logistic(size=200) > 0
    coded = bh.glm("y ~ x", {"x": np.append(x, 999_999_999), "y": np.append(noisy, True)})
    close(column(coded), column(bh.glm("y ~ x", {"x": x, "y": noisy})), 1e-6)


def test_only_the_terms_at_fault_are_named():
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=150) for name in "abc"} | {"g": np.repeat(list("pqr"), 50)}
    assert bh.glm("I(b > 0) ~ a + b + c + g", data).separation == ("b",)
    data["y"] = rng.poisson(2, 150) * (data["g"] != "r")
    model = bh.glm("y ~ a + g", data, family="poisson")
    assert (model.separation, model.method) == (("gr",), "firth")
    assert "Separation: 'gr' can predict 50 rows perfectly" in str(model)
    # The sandwich alone would find no noise in a group of zeros, whose count is in effect a half.
    assert column(model, "std_error")[-1] >= np.sqrt(2)


def test_firth_adds_a_half_to_each_cell_of_a_table():
    data = {"x": [0] * 10 + [1] * 6, "y": [1] * 4 + [0] * 6 + [1] * 6}
    close(column(bh.glm("y ~ x", data)), np.log([4.5 / 6.5, 6.5 / 0.5 / (4.5 / 6.5)]), 1e-7)


def test_intervals_and_p_values_follow_the_penalised_likelihood(tmp_path):
    x = np.c_[np.ones(14), np.linspace(-2, 3, 14)]
    y = x[:, 1] > 0.2

    def deviance(coefficients):
        eta = x @ coefficients
        information = x.T * special.expit(eta) * special.expit(-eta) @ x
        return 2 * np.logaddexp(0, np.where(y, -eta, eta)).sum() - np.linalg.slogdet(information)[1]

    def profile(slope):
        return optimize.minimize_scalar(lambda a: deviance([a, slope]), (-1, 0), tol=1e-12).fun

    model = bh.glm("y ~ x", {"x": x[:, 1], "y": y})
    best = optimize.minimize(deviance, [0, 1], method="Nelder-Mead", tol=1e-10)
    close(column(model), best.x, 1e-5)
    model.save(tmp_path / "firth.bh")
    for fit in (model, bh.load(tmp_path / "firth.bh")):
        ends = [profile(column(fit, end)[1]) - best.fun for end in ("ci_low", "ci_high")]
        close(ends, [stats.chi2.ppf(0.95, 1)] * 2, 1e-5)
        close(column(fit, "p_value")[1], stats.chi2.sf(profile(0) - best.fun, 1), 1e-6)
    close(model.test("x = 0").p_value, column(model, "p_value")[1], 1e-6)

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import close

import betahat as bh


def line(n, seed=0):
    rng = np.random.default_rng(seed)
    x, z, e = rng.normal(size=(3, n))
    return pd.DataFrame({"x": x, "z": z, "y": 1 + 2 * x - z + e, "g": np.arange(n) % 20})


def estimates(model):
    return model.coefficients["estimate"].to_numpy()


def status(checks, name):
    return next(finding.status for finding in checks.findings if finding.check == name)


@pytest.mark.parametrize(("n", "distance"), [(100, 10.0), (100, 1e9), (6_000, 10.0)])
def test_bad_leverage_points_do_not_steer_mm_and_are_named(n, distance):
    data, wild = line(n), np.arange(n * 3 // 10)
    clean = bh.ols("y ~ x + z", data.drop(wild))
    data.loc[wild, "x"] += distance
    model = bh.robust_regression("y ~ x + z", data)
    close(estimates(model), estimates(clean), atol=0.05)
    assert set(wild) <= set(model.discounted["row"])
    assert not model.robustness_weights[wild].any()
    assert "Discounted" in str(model)
    assert status(model.check(), "discounted rows") == "serious"


def test_huber_says_when_leverage_steers_it():
    data = line(100)
    assert status(bh.robust_regression("y ~ x", data, method="huber").check(), "leverage") == "ok"
    data.loc[:9, "x"] += 10
    checks = bh.robust_regression("y ~ x", data, method="huber").check()
    assert status(checks, "leverage") == "serious"


@pytest.mark.parametrize("n", [300, 6_000])
def test_many_levels_and_rare_dummies_with_wild_rows(n):
    data = line(n)
    data["g"] = np.where(data.index < 15, 100 + data.index // 5, data.index % 29)
    data.loc[20, "g"] = 999
    data["y"] += data.g % 7
    is_wild = data.index % 7 == 0
    clean = bh.ols("y ~ x + z + factor(g)", data[~is_wild])
    data.loc[is_wild, "y"] += 50
    model = bh.robust_regression("y ~ x + z + factor(g)", data)
    close(estimates(model), estimates(clean), atol=0.6)
    assert np.isnan(model.coefficients["std_error"].iloc[-1])  # that level has one row


@pytest.mark.parametrize("method", ["MM", "huber"])
def test_an_exact_fit_is_found_and_gives_no_false_certainty(method):
    data = line(40).assign(y=lambda d: 1 + 2 * d.x)
    exact = bh.robust_regression("y ~ x", data, method=method)
    assert exact.is_exact
    assert exact.stats.n_discounted == 0
    data.loc[:4, "y"] += [5, -3, 8, 2, 9]
    with pytest.warns(bh.BetahatWarning, match="All but 5 rows"):
        model = bh.robust_regression("y ~ x", data, method=method)
    close(estimates(model), [1, 2], 1e-10)
    assert sorted(model.discounted["row"]) == [0, 1, 2, 3, 4]
    assert model.coefficients["ci_low"].isna().all()
    assert "35 of the 40 rows" in str(model)


def test_huber_agrees_with_statsmodels():
    data = line(500).assign(y=lambda d: d.y + d.z**3)
    model = bh.robust_regression("y ~ x + z", data, method="huber", errors="classical")
    peer = smf.rlm("y ~ x + z", data).fit(tol=1e-12)
    close(estimates(model), peer.params, 1e-4)
    close(model.coefficients["std_error"], peer.bse, 1e-3)


@pytest.mark.parametrize("options", [{"errors": "HC0"}, {"errors": "CR1", "cluster": "g"}])
def test_the_sandwich_is_that_of_its_definition(options):
    data = line(200)
    model = bh.robust_regression("y ~ x + z", data, **options)
    x, u = model.design_matrix().to_numpy(), model.residuals / model.stats.scale
    t = np.minimum((u / 4.685061) ** 2, 1)
    scores, factor = x * (model.residuals * (1 - t) ** 2)[:, None], 1.0
    close(scores.sum(axis=0), np.zeros(3), atol=1e-4)
    if "cluster" in options:
        scores, factor = pd.DataFrame(scores).groupby(data.g).sum().to_numpy(), 20 / 19 * 199 / 197
    bread = np.linalg.inv(x.T * ((1 - t) * (1 - 5 * t)) @ x)
    close(model.vcov, factor * bread @ scores.T @ scores @ bread, 1e-7)
    close(bh.robust_regression("y ~ x + z", data).with_errors(**options).vcov, model.vcov, 1e-7)


@pytest.mark.parametrize("method", ["MM", "huber"])
def test_weights_are_inverse_variances(method):
    data = line(80).assign(w=lambda d: 1 + d.g, root=lambda d: np.sqrt(1 + d.g))
    weighted = bh.robust_regression("y ~ x", data, weights="w", method=method)
    scaled = bh.robust_regression("I(y * root) ~ 0 + root + I(x * root)", data, method=method)
    close(estimates(weighted), estimates(scaled), 1e-5)
    close(weighted.stats.scale, scaled.stats.scale, 1e-5)


@pytest.mark.parametrize("fit", [bh.robust_regression, bh.quantile_regression])
def test_errors_over_time_keep_the_fit_whatever_the_order_of_the_rows(fit):
    data = line(1_201).assign(
        t=np.random.default_rng(1).permutation(1_201), twice=lambda d: 2 * d.x
    )
    plain, timed = fit("y ~ x + twice + z", data), fit("y ~ x + twice + z", data, time="t")
    later = plain.with_errors(time="t")
    close(later.predict(data), plain.predict(data), 1e-9)
    close(later.coefficients["ci_low"].dropna(), timed.coefficients["ci_low"].dropna(), 1e-4)


def test_intervals_for_new_outcomes_allow_for_wild_ones():
    def draw(seed):
        return line(1_000, seed).assign(y=lambda d: d.y + 20 * (d.g < 2))

    model, new = bh.robust_regression("y ~ x + z", draw(0), method="huber"), draw(1)
    interval = model.predict_interval(new)
    assert 0.92 < new.y.between(interval.low, interval.high).mean() < 0.98
    few = bh.robust_regression("y ~ x + z", line(15)).predict_interval(line(500, 2))
    assert line(500, 2).y.between(few.low, few.high).mean() > 0.8


@pytest.mark.parametrize(
    ("options", "message"), [({"method": "hubre"}, "huber"), ({"tuning": 1}, "tuning")]
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.robust_regression("y ~ x", line(20), **options)


def one_wild_outcome(data):
    return data.assign(y=data.y + 40 * (data.index == 7))


def a_block_in_other_units(data):
    return data.assign(y=data.y + 60 * data.x.between(0.3, 1.0))


def heavy_tails(data):
    tails = stats.t(2.5).ppf((np.random.default_rng(0).permutation(len(data)) + 0.5) / len(data))
    return data.assign(y=1 + 2 * data.x - data.z + tails)


def a_long_left_tail(data):
    tail = stats.expon.ppf((np.random.default_rng(0).permutation(len(data)) + 0.5) / len(data))
    return data.assign(y=2 * data.x - data.z - tail)


@pytest.mark.parametrize(
    ("spoil", "check", "model"),
    [
        (one_wild_outcome, "outliers", "robust_regression"),
        (a_block_in_other_units, "rows apart", "robust_regression"),
        (heavy_tails, "normal errors", "robust_regression"),
        (a_long_left_tail, "normal errors", "quantile_regression"),
    ],
)
def test_analyze_offers_a_call_that_withstands_the_fault(spoil, check, model):
    data = spoil(line(200))
    fix = bh.analyze("y ~ x + z", data, compare=False).fixes.get(check).best
    assert fix.call == f"bh.{model}('y ~ x + z', data)"
    close(estimates(eval(fix.call, {"bh": bh, "data": data}))[1:], [2, -1], atol=0.25)


@pytest.mark.parametrize("seed", [26, 124, 3])
def test_a_spline_is_fitted_as_an_orthonormal_basis_of_it_is(seed):
    """Its columns are nearly zero in most rows, which must not make the other rows seem wild."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=60)
    data = pd.DataFrame({"x": x, "y": np.sin(6 * x) + 0.2 * rng.standard_t(2, 60)})
    spline = bh.robust_regression("y ~ ns(x, 8)", data)
    basis = np.linalg.qr(spline.design_matrix().to_numpy())[0][:, 1:]
    mixed = pd.DataFrame(basis @ np.linalg.qr(rng.normal(size=(8, 8)))[0]).add_prefix("b")
    close(spline.fitted, bh.robust_regression("y ~ .", mixed.assign(y=data.y)).fitted, atol=1e-3)

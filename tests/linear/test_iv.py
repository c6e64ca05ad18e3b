import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close, column

import betahat as bh

FORMULA = "y ~ x + g + v | z1 + z2 + g + v"


def confounded(n=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 5)), columns=["z1", "z2", "v", "u", "e"])
    data["g"], data["c"], data["w"] = (
        rng.choice(list("ab"), n),
        np.arange(n) % 60,
        rng.uniform(1, 2, n),
    )
    data["x"] = data.z1 + 0.5 * data.z2 + data.u + rng.normal(size=n)
    return data.assign(y=2 * data.x + data.v + 2 * data.u + data.e * (1 + data.z1.abs()))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_clustered_errors_follow_the_textbook(is_weighted):
    data = confounded()
    root = np.sqrt(data.w.to_numpy() if is_weighted else np.ones(400))[:, None]
    x = np.c_[np.ones(400), data.x, data.g == "b", data.v] * root
    z, y = np.c_[np.ones(400), data.z1, data.z2, data.g == "b", data.v] * root, data.y * root[:, 0]
    fitted = z @ np.linalg.lstsq(z, x)[0]
    bread = np.linalg.inv(fitted.T @ fitted)
    estimates = bread @ fitted.T @ y
    sums = (
        pd.DataFrame(fitted * (y - x @ estimates).to_numpy()[:, None])
        .groupby(data.c)
        .sum()
        .to_numpy()
    )
    model = bh.iv(FORMULA, data, errors="CR1", cluster="c", weights="w" if is_weighted else None)
    close(column(model), estimates)
    close(model.vcov, bread @ sums.T @ sums @ bread * 60 / 59 * 399 / 396)
    close(model.residuals, (y - x @ estimates) / root[:, 0], atol=1e-10)


def test_the_tests_use_the_models_errors():
    data, model = confounded(), bh.iv(FORMULA, confounded()).with_errors("HC1")
    first = smf.ols("x ~ z1 + z2 + g + v", data).fit(cov_type="HC1")
    control = smf.ols("y ~ x + g + v + left", data.assign(left=first.resid)).fit(cov_type="HC1")
    close(model.first_stage["x"].statistic, first.f_test("z1 = 0, z2 = 0").fvalue)
    close(model.wu_hausman.statistic, control.tvalues["left"] ** 2)
    assert (
        model.sargan.p_value
        > 0.05
        > bh.iv("y ~ x + v | z1 + u + v", data, errors="HC1").sargan.p_value
    )


def test_rows_without_an_instrument_are_dropped_also_after_loading(tmp_path):
    data = confounded().assign(z2=lambda d: d.z2.mask(d.c == 0))
    model = bh.iv("y ~ x + v | . - x + z1 + z2", data)
    close(column(model), column(bh.iv("y ~ x + v | v + z1 + z2", data.dropna())))
    assert model._sample.missing == {"z2": 7}
    model.save(tmp_path / "model.bh")
    loaded = bh.load(tmp_path / "model.bh")
    close(loaded.predict(data[["x", "v"]]), np.c_[np.ones(400), data.x, data.v] @ column(model))
    close(loaded.with_errors("HC0", data=data).vcov, model.with_errors("HC0").vcov)
    assert str(loaded) == str(model)
    assert "z1, z2" in str(bh.table(bh.ols("y ~ x + v", data), model))


def test_weak_instruments_are_named():
    assert "weak" in str(bh.iv("y ~ x | v", confounded()))
    assert "weak" not in str(bh.iv(FORMULA, confounded()))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + v", "one bar"),
        ("y ~ v | x | z1", "one bar"),
        ("y ~ x + v | z1", "Too few instruments"),
        ("y ~ x + v | v + I(2 * v)", "Too few instruments"),
        ("y ~ x | x + z1", "plain least squares"),
        ("y ~ x | z1 - 1", "intercept"),
        ("y ~ x | y", "both sides"),
    ],
)
def test_formulas_that_identify_nothing(formula, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.iv(formula, confounded())


def test_the_robust_sargan_test_is_of_the_spare_direction():
    data = confounded()
    data["guess"] = smf.ols("x ~ z1 + z2 + g + v", data).fit().fittedvalues
    second = smf.ols("y ~ guess + g + v", data).fit()
    data["left"] = second.resid - second.params["guess"] * (data.x - data.guess)
    spare = smf.ols("left ~ guess + z2 + g + v", data).fit(cov_type="HC1", use_t=True)
    test = bh.iv(FORMULA, data, errors="HC1").sargan
    close([test.statistic, test.p_value], [spare.tvalues["z2"] ** 2, spare.pvalues["z2"]], 1e-7)


@pytest.mark.parametrize("intercept", [0, 1])
def test_r_squared_is_that_of_the_real_regressors(intercept):
    data = confounded(50_000).assign(y=lambda d: d.y + 5)  # too many rows to centre exactly
    x, z = (np.c_[np.ones((len(data), intercept)), data[name], data.v] for name in ("x", "z1"))
    residuals = data.y - x @ np.linalg.solve(z.T @ x, z.T @ data.y)
    total = np.square(data.y - intercept * data.y.mean()).sum()
    model = bh.iv(f"y ~ {intercept} + x + v | {intercept} + z1 + v", data)
    close(model.stats.r2, 1 - residuals @ residuals / total)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + v | z1 + z2 + . - x",
        "y ~ I(x + 1e5 * v) + v | z1 + z2 + v",
        "y ~ x + I(2 * x) + v | z1 + z2 + v",
        "y ~ x + v | z1 + z2 + poly(v, 1)",
    ],
)
def test_other_spellings_of_one_model(formula):
    model, plain = bh.iv(formula, confounded()), bh.iv("y ~ x + v | z1 + z2 + v", confounded())
    close(
        [column(model)[1], column(model, "std_error")[1]],
        [column(plain)[1], column(plain, "std_error")[1]],
        1e-6,
    )


def faint(strength, seed=0):
    data = confounded()
    noise = np.random.default_rng(seed).normal(size=400)
    data["x"] = strength * (data.z1 + data.z2) + data.u + 0.3 * data.v + noise
    return data.assign(y=0.5 * data.x + data.u + data.e * (1 + data.z1.abs()))


@pytest.mark.parametrize("errors", ["classical", "HC1"])
def test_one_weak_instrument_gives_anderson_and_rubins_interval(errors):
    data = faint(0.3)
    model = bh.iv("y ~ v + x | v + z1", data, errors=errors)

    def p_value(slope):
        fit = smf.ols("left ~ v + z1", data.assign(left=data.y - slope * data.x))
        return fit.fit(cov_type=errors.replace("classical", "nonrobust"), use_t=True).pvalues["z1"]

    assert model.has_weak_instruments
    close([p_value(column(model, end)[-1]) for end in ("ci_low", "ci_high")], 0.05, 1e-7)
    close(
        [column(model, "p_value")[-1], model.test("x = 1").p_value], [p_value(0), p_value(1)], 1e-7
    )
    effect = model.effects("x").table
    close(effect[["ci_low", "ci_high"]], model.coefficients[["ci_low", "ci_high"]][-1:], 1e-6)


def test_the_conditional_test_matches_its_simulated_null():
    data = faint(0.25)
    model = bh.iv("y ~ x | z1 + z2 + w", data)
    z, outcomes = (
        own - own.mean(0) for own in (data[["z1", "z2", "w"]].values, data[["y", "x"]].values)
    )
    explained = np.linalg.qr(z)[0].T @ outcomes
    omega = (outcomes.T @ outcomes - explained.T @ explained) / 396
    inverse = np.linalg.inv(omega)
    t = explained @ inverse[:, 1] / np.sqrt(inverse[1, 1])

    def likelihood_ratio(s):  # Moreira's, for a slope of zero
        gap = np.square(s).sum(axis=-1) - t @ t
        return (gap + np.sqrt(gap**2 + 4 * (s @ t) ** 2)) / 2

    null = likelihood_ratio(np.random.default_rng(0).normal(size=(200_000, 3)))
    want = np.mean(null > likelihood_ratio(explained[:, 0] / np.sqrt(omega[0, 0])))
    close(column(model, "p_value")[-1], want, 0, 0.004)
    close(model.test(f"x = {column(model, 'ci_high')[-1]}").p_value, 0.05, 1e-6)


def test_useless_instruments_give_an_unbounded_interval_also_after_loading(tmp_path):
    model = bh.iv("y ~ x | z1", faint(0.0), cluster="c")
    model.save(tmp_path / "m.bh")
    for own in (model, bh.load(tmp_path / "m.bh")):
        assert [column(own, end)[-1] for end in ("ci_low", "ci_high")] == [-np.inf, np.inf]
        assert own.accepted_values().shape in ("whole_line", "two_rays")
    assert np.isfinite(column(bh.iv("y ~ x | z1", faint(0.0), interval="wald"), "ci_low")).all()


def test_instruments_that_move_two_regressors_alike_are_weak():
    data = confounded().assign(twin=lambda d: d.z1 + 0.5 * d.z2 + d.e)
    model = bh.iv("y ~ x + twin | z1 + z2", data)
    assert min(test.statistic for test in model.first_stage.values()) > 100
    assert max(test.statistic for test in model.sanderson_windmeijer.values()) < 5
    assert "weak" in str(model)


def test_the_effective_f_is_the_explained_squares_over_their_robust_variance():
    data = confounded()
    first = smf.ols("x ~ z1 + z2", data).fit(cov_type="HC1")
    moments, slopes = np.cov(data.z1, data.z2), first.params.iloc[1:].to_numpy()
    want = (
        slopes @ moments @ slopes / np.trace(first.cov_params().iloc[1:, 1:].to_numpy() @ moments)
    )
    close(bh.iv("y ~ x | z1 + z2", data, errors="HC1").effective_f["x"], want)


def test_middling_instruments_get_the_valid_test_only_under_strong_endogeneity():
    data = faint(0.6)
    mild, strong = (
        bh.iv(
            "y ~ x | z1 + z2",
            data.assign(y=data.x + share * (data.x - 0.6 * (data.z1 + data.z2)) + data.e),
        )
        for share in (0.1, 2.0)
    )
    assert [model.has_weak_instruments for model in (mild, strong)] == [False, False]
    assert ["likelihood ratio" in str(model) for model in (mild, strong)] == [False, True]

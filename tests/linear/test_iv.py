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
    assert model.sample.missing == {"z2": 7}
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

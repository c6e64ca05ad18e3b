"""Predictions, hypotheses, ANOVA and correlations."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.api import OLS
from support import close, column, printed, wave

import betahat as bh


def test_columns_go_by_name_and_missing_rows_keep_their_place():
    model, new = bh.ols("y ~ x + z", wave()), wave(3)[["z", "x"]].set_axis(list("abc"))
    new.loc["c", "x"] = np.nan
    printed(model.predict(new), (0.137141, 3.184320, np.nan))
    interval = model.predict_interval(new)
    assert list(interval.columns) == ["prediction", "low", "high"]
    assert interval.isna().sum(axis=1).to_dict() == {"a": 0, "b": 0, "c": 3}
    printed(model.predict({"x": 0, "z": 1}), [0.137141])
    assert model.predict(new.head(0)).shape == (0,)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"x": [0.0], "g": ["q"]}, "'g' is 'q' in row 0"),
        ({"X": [0.0], "g": ["a"]}, "needs the column 'x'.*Did you mean 'X'"),
        ({"x": ["low"], "g": ["a"]}, "held numbers"),
        ({"x": [np.inf], "g": ["a"]}, "infinite"),
    ],
)
def test_unusable_new_rows_are_explained(new, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols("y ~ x + g", wave()).predict(new)


def test_a_weighted_interval_never_assumes_a_weight():
    data = wave().assign(w=lambda d: 1.0 + d.i)
    expected = (
        smf.wls("y ~ x", data, weights=data.w)
        .fit()
        .get_prediction(data, weights=data.w)
        .conf_int(obs=True)
    )
    close(bh.ols("y ~ x", data, weights="w").predict_interval(data)[["low", "high"]], expected)
    for weights in ("w", data.w):
        with pytest.raises(bh.BetahatError, match=r"[Pp]ass weights="):
            bh.ols("y ~ x", data, weights=weights).predict_interval(data[["x"]])


def test_hypotheses_may_name_any_coefficient():
    data = wave()
    model = bh.ols("y ~ poly(x, 2, raw = TRUE) + z * g", data, errors="HC1")
    weights = np.zeros((2, 10))
    weights[0, [0, 1]], weights[1, [3, 7]] = (1, -0.5), (1, 2)
    expected = OLS(data.y, model.design_matrix()).fit(cov_type="HC1").f_test((weights, [0, -1]))
    test = model.test("(Intercept) = poly(x, 2, raw = TRUE)1 / 2, z + 1 == -2 * z:gb")
    close([test.statistic, test.p_value], [expected.fvalue, expected.pvalue], 1e-8)
    close(model.test("z").p_value, column(model, "p_value")[3])
    close(model.test("gb = gc = gd = 0").statistic, model.test(["gb", "gc", "gd"]).statistic)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("xx = 0", "Did you mean 'x'"),
        ("x * z = 0", "not a sum"),
        ("x = 0, x = 1", "contradicts"),
        ("1 = 1", "no term"),
    ],
)
def test_a_faulty_hypothesis_is_explained(text, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols("y ~ x + z", wave()).test(text)


def test_models_are_nested_by_their_columns_not_their_names():
    data = wave()
    small, middle, large = (bh.ols(f, data) for f in ("y ~ 0 + x", "y ~ x", "y ~ poly(x, 3)"))
    peer = smf.ols("y ~ x + I(x**2) + I(x**3)", data).fit()
    close(
        bh.anova(large, small).statistic, peer.compare_f_test(smf.ols("y ~ 0 + x", data).fit())[0]
    )
    close(
        bh.anova(small, middle, large).table["statistic"][1],
        peer.compare_f_test(smf.ols("y ~ x", data).fit())[0],
    )


def test_a_nested_test_uses_the_larger_models_errors():
    large = bh.ols("y ~ x + g", wave(), errors="HC3")
    close(
        bh.anova(bh.ols("y ~ x", wave()), large).statistic, large.test("gb", "gc", "gd").statistic
    )


@pytest.mark.parametrize(
    ("other", "message"),
    [("y ~ e", "not a restriction"), ("I(2 * y) ~ x", "outcome"), ("y ~ gappy", "different rows")],
)
def test_models_that_are_not_nested_are_refused(other, message):
    data = wave().assign(gappy=lambda d: d.x.where(d.i > 0))
    with pytest.raises(bh.BetahatError, match=message):
        bh.anova(bh.ols(other, data), bh.ols("y ~ x + z", data))


@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall"])
def test_correlations_use_the_rows_of_each_pair(method):
    data = wave(60).assign(x=lambda d: d.x.where(d.i % 9 > 0), flat=0.1)
    result = bh.correlation(data, method=method)
    close(
        result.matrix.iloc[:-1],
        data.drop(columns="g").corr(method).iloc[:-1].assign(flat=np.nan),
        atol=1e-12,
    )
    peer = getattr(stats, {"kendall": "kendalltau"}.get(method, method + "r"))(data.z, data.y)
    close(result.table.set_index(["x", "y"]).p_value["z", "y"], peer.pvalue)


def test_a_pair_whose_rows_lie_far_off_centre_keeps_its_digits():
    data = wave(60).assign(
        x=lambda d: d.x + 1e9 * (d.i < 30), y=lambda d: d.y.where(d.i >= 30), none=np.nan
    )
    table = bh.correlation(data, ["x", "y", "z", "none"]).table.set_index(["x", "y"])
    for name in ("x", "z"):
        peer = stats.pearsonr(data[name][30:], data.y[30:])
        row = table.loc[tuple(sorted([name, "y"]))]
        close([row.estimate, row.p_value, row.nobs], [peer.statistic, peer.pvalue, 30], 1e-10)
    assert np.isnan(table.estimate["x", "none"])


@pytest.mark.parametrize(
    ("count", "method", "limit"),
    [(5_001, "pearson", "5,000 columns"), (1_001, "kendall", "500,000")],
)
def test_too_many_correlations_are_refused(count, method, limit):
    with pytest.raises(bh.BetahatError, match=f"the limit is {limit}"):
        bh.correlation({f"x{k}": np.arange(4.0) for k in range(count)}, method=method)

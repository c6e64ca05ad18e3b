import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm
from support import close, column, printed, wave

import betahat as bh


def panel(n=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {name: rng.integers(size, size=n) for name, size in zip("abc", (40, 12, 5), strict=True)}
    )
    data["x"], data["z"] = rng.normal(size=n) + data.a / 9, rng.normal(size=n) - data.b / 4
    data["w"], data["g"] = rng.uniform(0.5, 3, n), rng.choice(list("pqr"), n)
    return data.assign(y=data.x - 2 * data.z + np.sin(data.a) + data.b**0.5 + rng.normal(size=n))


def with_dummies(data, absorb, right="x + z", weights=1.0):
    dummies = "".join(f" + C({name})" for name in absorb)
    return smf.wls(f"y ~ {right}{dummies}", data, weights=weights)


@pytest.mark.parametrize("absorb", ["a", "ab", "abc"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("errors", ["classical", "HC1"])
def test_the_fit_is_that_with_dummies(absorb, is_weighted, errors):
    data = panel()
    model = bh.ols(
        "y ~ x + z", data, absorb=list(absorb), weights="w" if is_weighted else None, errors=errors
    )
    peer = with_dummies(data, absorb, weights=data.w if is_weighted else 1.0).fit(
        cov_type=errors.replace("classical", "nonrobust")
    )
    assert model.terms == ("x", "z")
    close(column(model), peer.params[["x", "z"]])
    close(column(model, "std_error"), peer.bse[["x", "z"]], 1e-7)
    stats = model.stats
    close(
        [stats.df_resid, stats.r2, stats.adj_r2, stats.loglik],
        [peer.df_resid, peer.rsquared, peer.rsquared_adj, peer.llf],
    )
    close(model.predict(data), peer.fittedvalues, atol=1e-6)
    close(model.residuals, peer.resid, atol=1e-6)


@pytest.mark.parametrize("absorb", ["a", "ab", "abc"])
@pytest.mark.parametrize("errors", ["HC2", "HC3"])
def test_leverage_is_that_with_dummies(absorb, errors):
    data = panel()
    expected = with_dummies(data, absorb, weights=data.w).fit(cov_type=errors).bse[["x", "z"]]
    model = bh.ols("y ~ x + z", data, absorb=list(absorb), weights="w", errors=errors)
    close(column(model, "std_error"), expected, 1e-7)


def test_leverage_of_very_many_levels_is_estimated_closely(monkeypatch):
    for module in ("level_leverage", "within"):
        monkeypatch.setattr(f"betahat.lstsq.{module}.MOST_EXACT_LEVELS", 5)
    data = panel().assign(b=lambda d: d.index % 150)
    model = bh.ols("y ~ x + z", data, absorb=["a", "b"], weights="w", errors="HC3")
    expected = with_dummies(data, "ab", weights=data.w).fit(cov_type="HC3").bse[["x", "z"]]
    close(column(model, "std_error"), expected, 0.01)  # 256 projections
    assert "random projections" in str(model)


def test_cr1_does_not_count_effects_within_the_clusters():
    data = panel()
    peer = with_dummies(data, "ab").fit(
        cov_type="cluster", cov_kwds={"groups": data.a, "use_correction": False}
    )
    factor = 40 / 39 * 599 / (600 - 2 - 12)  # the slopes, and b's levels with the constant
    model = bh.ols("y ~ x + z", data, absorb=["a", "b"], cluster="a", errors="CR1")
    close(column(model, "std_error"), peer.bse[["x", "z"]] * factor**0.5, 1e-7)
    close(
        bh.ols("y ~ x + z", data, absorb=["a", "b"]).with_errors("CR1", cluster="a").vcov,
        model.vcov,
    )


@pytest.mark.parametrize(
    "absorb",
    [["a", "split"], ["a", "b", "sum"], ["a", "b", "nested"], ["c", "split", "a", "sum", "b"]],
)
def test_degrees_of_freedom_are_the_rank_of_the_dummies(absorb):
    data = panel().assign(
        split=lambda d: d.a % 4 * 3 + d.c % 3, sum=lambda d: d.a + d.b, nested=lambda d: d.a // 4
    )
    dummies = pd.get_dummies(data[absorb].astype(str)).to_numpy(float)
    model = bh.ols("y ~ x", data, absorb=absorb)
    assert model.stats.df_resid == 600 - 1 - np.linalg.matrix_rank(dummies)
    close(column(model), np.linalg.lstsq(np.c_[data.x, dummies], data.y)[0][:1])


@pytest.mark.parametrize("absorb", [["worker", "firm"], ["worker", "firm", "year"]])
def test_a_chain_of_firms_converges(absorb):
    rng, worker = np.random.default_rng(1), np.arange(1800) // 3
    data = pd.DataFrame(
        {
            "worker": worker,
            "firm": worker // 2 + (np.arange(1800) % 6 == 5),
            "year": rng.integers(4, size=1800),
        }
    )
    data["x"] = rng.normal(size=1800) + data.firm / 20
    data["y"] = data.x + data.firm / 10 + rng.normal(size=1800)
    matrix = np.c_[data.x, pd.get_dummies(data[absorb].astype(str)).to_numpy(float)]
    estimates, _, rank, _ = np.linalg.lstsq(matrix, data.y)
    model = bh.ols("y ~ x", data, absorb=absorb)
    close([*column(model), model.stats.df_resid], [estimates[0], 1800 - rank])


def test_what_the_effects_fix_is_not_estimable_or_predicted():
    data = panel().assign(
        size=lambda d: 1e6 + np.cos(d.a) + d.b / 7, twin=lambda d: d.x + np.sin(d.b)
    )
    model = bh.ols("y ~ x + size + twin + z", data, absorb=["a", "b"])
    assert model.aliased == {"size": (), "twin": ("x",)}
    close(column(model)[[0, 3]], with_dummies(data, "ab").fit().params[["x", "z"]])
    assert np.isfinite(model.predict(data)).all()
    with pytest.warns(bh.BetahatWarning, match="NaN for 600 rows"):
        model.predict(data.assign(size=data["size"] + 0.01))
    with pytest.raises(bh.BetahatError, match="absorbed"):
        bh.ols("y ~ size", data, absorb=["a", "b"])


def test_levels_that_nothing_links_get_no_prediction():
    data = panel().assign(b=lambda d: d.a % 2 * 10 + d.c)
    model = bh.ols("y ~ x", data, absorb=["a", "b"])
    with pytest.warns(bh.BetahatWarning, match="link"):
        assert np.isnan(model.predict({"x": [0, 0], "a": [0, 0], "b": [1, 11]})).tolist() == [
            False,
            True,
        ]
    with pytest.raises(bh.BetahatError, match="'99'"):
        model.predict({"x": [0], "a": [99], "b": [1]})


def test_factors_missing_rows_offsets_and_the_dot():
    data = panel().assign(a=lambda d: d.a.astype(str).mask(d.index == 3), x=lambda d: d.x + 1.7e9)
    model = bh.ols("y ~ .", data[["y", "x", "g", "a"]], absorb="a")
    peer = with_dummies(data.assign(x=data.x - 1.7e9), "a", "x + g").fit()
    assert (model.terms, model.stats.nobs) == (("x", "gq", "gr"), 599)
    close(column(model), peer.params[["x", "g[T.q]", "g[T.r]"]])


def test_the_effects_rebuild_the_fit_and_survive_saving(tmp_path):
    data = panel()
    model = bh.ols("y ~ x + z", data, absorb=["a", "b"])
    effects = model.fixed_effects.set_index(["effect", "level"]).estimate
    parts = [effects[name][data[name].astype(str)].to_numpy() for name in "ab"]
    close(model.intercept + data[["x", "z"]] @ column(model) + sum(parts), model.fitted, atol=1e-9)
    model.save(tmp_path / "model.bh")
    loaded, fresh = bh.load(tmp_path / "model.bh"), panel(seed=1)
    interval = loaded.predict_interval(fresh, level=0.9)
    assert 0.85 < fresh.y.between(interval.low, interval.high).mean() < 0.96
    close(loaded.with_errors("HC1", data=data).vcov, model.with_errors("HC1").vcov)
    assert "a (40 levels)" in str(loaded)


def test_many_blocks_and_threads_change_nothing():
    data = panel(90_000)
    one, both = (bh.ols("y ~ x + z", data, absorb=["a", "b"], n_jobs=jobs) for jobs in (1, 2))
    assert column(one).tolist() == column(both).tolist()
    close(column(one), with_dummies(data, "ab").fit().params[["x", "z"]])


def test_a_factor_with_many_levels_gives_the_slope_of_its_dummies():
    data = wave(4000).assign(h=lambda d: (d.i % 400).astype(str))
    printed(column(bh.ols("y ~ x", data, absorb="h")), [2.000809])


def test_two_way_cr1_leaves_out_effects_within_either_way():
    data = panel()
    meats = [
        with_dummies(data, "a")
        .fit(cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False})
        .bse[["x", "z"]]
        ** 2
        * (groups.nunique() / (groups.nunique() - 1))
        for groups in (data.a, data.b, 12 * data.a + data.b)
    ]
    model = bh.ols("y ~ x + z", data, absorb="a", cluster=["a", "b"], errors="CR1")
    close(column(model, "std_error") ** 2, (meats[0] + meats[1] - meats[2]) * 599 / 597, 1e-7)


def test_the_within_statistics_are_what_the_slopes_add():
    data = panel()
    small, large = (with_dummies(data, "ab", right, data.w).fit() for right in ("1", "x + z"))
    stats = bh.ols("y ~ x + z", data, absorb=["a", "b"], weights="w").stats
    close([stats.within_r2, stats.f], [1 - large.ssr / small.ssr, large.compare_f_test(small)[0]])


def test_each_effect_averages_zero_over_the_rows():
    data = panel()
    model = bh.ols("y ~ x + z", data, absorb=["a", "b"], weights="w")
    effects = model.fixed_effects.set_index(["effect", "level"]).estimate
    for name in "ab":
        close(np.average(effects[name][data[name].astype(str)], weights=data.w), 0, atol=1e-9)
    slopes = with_dummies(data, "ab", weights=data.w).fit().params[["x", "z"]]
    close(model.intercept, np.average(data.y - data[["x", "z"]] @ slopes, weights=data.w))


def test_cr1_with_two_effects_within_the_clusters():
    data = panel().assign(region=lambda d: d.a // 4, shop=lambda d: d.a // 4 * 2 + d.c % 2)
    model = bh.ols("y ~ x", data, absorb=["a", "shop", "b"], cluster="region", errors="CR1")
    dummies = np.c_[data.x, pd.get_dummies(data[["a", "shop", "b"]].astype(str)).to_numpy(float)]
    inverse = np.linalg.pinv(dummies, 1e-10)  # the default cutoff can take rounding for rank
    scores = inverse[0] * (data.y - dummies @ (inverse @ data.y.to_numpy()))
    close(
        model.vcov[0, 0],
        np.square(scores.groupby(data.region).sum()).sum() * 10 / 9 * 599 / (600 - 1 - 12),
        1e-6,
    )


@pytest.mark.parametrize("is_chain", [False, True])
def test_large_panels_with_three_effects_count_their_rank_and_predict(is_chain):
    rng, worker = np.random.default_rng(0), np.arange(300_000) // 3
    firm = (
        worker // 20 + rng.integers(2, size=worker.size)
        if is_chain
        else rng.integers(5_000, size=worker.size)
    )
    x, y = rng.normal(size=(2, worker.size))
    year, born = rng.integers(20, size=worker.size), worker % 7
    data = {
        "x": x,
        "y": y,
        "worker": worker,
        "firm": firm,
        "year": year,
        "age": year - born,
        "fixed": np.sin(firm) + year**0.5,
    }
    model = bh.ols("y ~ x + fixed", data, absorb=["worker", "firm", "year", "age"])
    # Each later effect repeats the constant, and age repeats the trend in year less cohort.
    assert model.stats.rank - 1 == sum(model.absorbed.values()) - 4
    assert model.aliased == {"fixed": ()}
    assert np.isfinite(model.predict(data)).all()


def test_an_interaction_has_an_effect_for_each_pair(tmp_path):
    data = panel().assign(c=lambda d: d.c.mask(d.index == 7))
    model = bh.ols("y ~ x + z", data, absorb=["a", "b:c:g"])
    complete = data.dropna().assign(cell=lambda d: d.groupby(["b", "c", "g"]).ngroup())
    peer = with_dummies(complete, ["a", "cell"]).fit()
    assert model.absorbed == {"a": 40, "b:c:g": complete.cell.nunique()}
    close(column(model, "std_error"), peer.bse[["x", "z"]], 1e-7)
    model.save(tmp_path / "model.bh", calibrate=False)
    close(
        bh.load(tmp_path / "model.bh").predict(complete[::-7]), peer.fittedvalues[::-7], atol=1e-6
    )
    with pytest.raises(bh.BetahatError, match="no column 'q'"):
        bh.ols("y ~ x", data, absorb="a:q")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"errors": "HC1", "weights": "w"},
        {"errors": "HC3"},
        {"cluster": "b"},
        {"interval": "CLR"},
    ],
    ids=str,
)
def test_two_stages_are_those_with_dummies(options, tmp_path):
    rng, data = np.random.default_rng(3), panel()
    data = data.assign(u=data.x + rng.normal(size=600), v=data.x + 3 * rng.normal(size=600))
    data.loc[5, "v"], dummies = np.nan, "factor(a) + factor(c)"
    got = bh.iv("y ~ x + z | u + v + z", data, absorb=["a", "c"], **options)
    want = bh.iv(f"y ~ x + z + {dummies} | u + v + z + {dummies}", data, **options)
    for name in ("estimate", "std_error", "ci_low"):
        close(column(got, name), column(want, name)[1:3], 1e-5)
    for test_of in (
        lambda model: model.first_stage["x"],
        lambda model: model.wu_hausman,
        lambda model: model.sargan,
        lambda model: model.anderson_rubin(0.9),
    ):
        close(test_of(got).statistic, test_of(want).statistic, 1e-5)
    close([got.stats.r2, got.stats.df_resid], [want.stats.r2, want.stats.df_resid])
    close(got.residuals, want.residuals, atol=1e-6)
    got.save(tmp_path / "model.bh", calibrate=False)
    loaded = bh.load(tmp_path / "model.bh")
    close(loaded.predict(data), want.predict(data), atol=1e-6)
    close(loaded.with_errors("HC0", data=data).vcov, want.with_errors("HC0").vcov[1:3, 1:3], 1e-6)


@pytest.mark.parametrize("kind", [1, 2])
def test_anova_tests_the_terms_after_the_effects(kind):
    data = panel()
    table = bh.anova(bh.ols("y ~ g + x + z", data, absorb=["a", "b"]), type=kind).table
    peer = anova_lm(smf.ols("y ~ C(a) + C(b) + g + x + z", data).fit(), typ=kind)
    close(table.sum_sq, peer.sum_sq.iloc[2:], 1e-7)
    close(table.p_value[:3], peer["PR(>F)"].iloc[2:5], 1e-5)


@pytest.mark.parametrize(("absorb", "right"), [("ab", "x"), ("a", "x + z"), ("", "x")])
def test_anova_compares_slopes_and_effects(absorb, right):
    data = panel()
    small = bh.ols(f"y ~ {right}", data, absorb=list(absorb) or None, weights="w")
    test = bh.anova(small, bh.ols("y ~ x + z", data, absorb=["a", "b"], weights="w"))
    fits = [with_dummies(data, *own, data.w).fit() for own in (("ab", "x + z"), (absorb, right))]
    close([test.statistic, test.df[0]], fits[0].compare_f_test(fits[1])[::2], 1e-7)


def test_anova_refuses_effects_that_are_not_nested_or_have_robust_errors():
    data = panel()
    with pytest.raises(bh.BetahatError, match="not a restriction"):
        bh.anova(bh.ols("y ~ x", data, absorb="a"), bh.ols("y ~ x", data, absorb="b"))
    with pytest.raises(bh.BetahatError, match="classical"):
        bh.anova(bh.ols("y ~ x", data), bh.ols("y ~ x", data, absorb="b", cluster="b"))

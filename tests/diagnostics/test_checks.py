import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats import diagnostic
from support import autoregress, close, column, printed, wave

import betahat as bh
from betahat.diagnostics.dependence import serial


def test_weighted_influence():
    table = bh.ols("y ~ x + z", wave(), weights="1 + i").influence()
    printed([table.leverage.sum(), table.leverage[39], table.cooks_d[39]], (3, 0.139191, 0.0982913))


def test_vif_is_centred():
    printed(bh.ols("y ~ I(x + 100) + I(z + 100)", wave()).check().vif["gvif"], [1.0000704] * 2)


def test_dfbetas_agree_with_refits():
    close(
        bh.ols("y ~ x + z", wave()).dfbetas(),
        smf.ols("y ~ x + z", wave()).fit().get_influence().dfbetas,
        1e-7,
    )


def test_a_factor_with_many_levels():
    model = bh.ols(
        "y ~ x + h", wave(4000).assign(h=lambda d: (d.i % 400).astype(str)), errors="HC3"
    )
    printed(column(model)[1], 2.000809)
    close(model.influence()["leverage"].sum(), 401)
    assert "approximate" in model.check()["white"].note


def test_many_blocks_agree_with_statsmodels():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(80_000, 3)), columns=list("xzy")).assign(
        y=lambda d: d.y + d.x
    )
    checks, peer = bh.ols("y ~ x + z", data).check(lags=3), smf.ols("y ~ x + z", data).fit()
    expected = {
        "reset": diagnostic.linear_reset(peer, use_f=True).fvalue,
        "white": diagnostic.het_white(peer.resid, peer.model.exog)[0],
        "breusch_pagan": diagnostic.het_breuschpagan(peer.resid, peer.model.exog)[0],
        "breusch_godfrey": diagnostic.acorr_breusch_godfrey(peer, 3)[0],
        "ljung_box": diagnostic.acorr_ljungbox(peer.resid, [3]).lb_stat[3],
    }
    close([checks[name].statistic for name in expected], list(expected.values()), 1e-6)
    assert "approximate" in checks["durbin_watson"].note
    assert "approximate" in checks["shapiro_wilk"].note


@pytest.mark.parametrize("options", [{}, {"time": np.arange(900) // 4, "unit": "g"}])
def test_the_approximate_durbin_watson_is_near_the_exact_one(monkeypatch, options):
    model = bh.ols(
        "y ~ i + x", wave(900).assign(y=np.random.default_rng(3).normal(size=900)), **options
    )
    exact = model.check()["durbin_watson"]
    monkeypatch.setattr(serial, "MAX_EXACT_DURBIN_WATSON", 0)
    assert 0.01 < exact.p_value < 0.99
    close(model.check()["durbin_watson"].p_value, exact.p_value, atol=5e-4)


def test_lags_stay_within_a_panels_units():
    data = bh.example("grunfeld").to_pandas()
    model = bh.ols("invest ~ value", data, time="year", unit="firm")
    residuals = pd.Series(model.residuals)
    expected = (residuals.groupby(data.firm).diff() ** 2).sum() / (residuals**2).sum()
    close(model.check()["durbin_watson"].statistic, expected)


def statuses(model):
    return {finding.check: finding.status for finding in model.check().findings}


def test_autocorrelation_gets_a_verdict_only_with_a_time_order():
    data = wave(200).assign(y=lambda d: d.x + autoregress(d.e, 0.6))
    assert statuses(bh.ols("y ~ x", data))["autocorrelation"] == "untested"
    assert (
        statuses(bh.ols("y ~ x", data, time="i", errors="classical"))["autocorrelation"]
        == "serious"
    )
    assert statuses(bh.ols("y ~ x", data, time="i"))["autocorrelation"] == "minor"


def test_skewed_variables_with_normal_errors_pass():
    rng = np.random.default_rng(4)
    x = rng.lognormal(size=500)
    found = statuses(bh.ols("y ~ x", {"x": x, "y": 5 * x + rng.normal(size=500)}))
    assert (found["normal errors"], found["exogeneity"]) == ("ok", "untested")


@pytest.mark.parametrize(
    "formula", ["y ~ 1", "y ~ g", "y ~ 0 + x", "y ~ x + I(2 * x)", "y ~ x + offset(z)"]
)
@pytest.mark.parametrize("rows", [5, 6, 40])
def test_degenerate_models_still_get_a_report(formula, rows):
    checks = bh.ols(formula, wave(rows), time="i").check()
    assert len(checks.findings) >= 7
    assert all(0 <= test.p_value <= 1 or test.note for test in checks.tests.values())
    assert "Exogeneity" in str(checks)


@pytest.mark.parametrize(("rows", "power"), [(11, 2), (30, 2), (400, 3)])
def test_plain_curves_are_found_even_in_few_rows(rows, power):
    x = np.linspace(-2, 2, rows)
    assert (
        statuses(bh.ols("y ~ x", {"x": x, "y": x + x**power + 0.2 * wave(rows).e}))["linearity"]
        == "serious"
    )


def test_a_slope_that_rests_on_one_row_is_serious():
    assert (
        statuses(bh.ols("y ~ x", wave().assign(x=lambda d: 8 + 11 * (d.i == 7))))["influence"]
        == "serious"
    )


def test_a_full_set_of_dummies_centres_the_vif():
    vifs = [bh.ols(f"y ~ {start} + g + I(x + 100)", wave()).check().vif["gvif"] for start in "01"]
    close(*vifs)


def test_clusters_that_split_neighbours_do_not_excuse_autocorrelation():
    data = wave(200).assign(y=lambda d: d.x + autoregress(d.e, 0.6))
    assert (
        statuses(bh.ols("y ~ x", data, time="i", cluster=data.i % 10))["autocorrelation"]
        == "serious"
    )


@pytest.mark.parametrize("rows", [66, 100, 400])
@pytest.mark.parametrize("phi", [-0.3, 0.0, 0.2, 0.45])
@pytest.mark.parametrize("is_panel", [False, True])
def test_both_exact_forms_of_durbin_watson_agree(monkeypatch, rows, phi, is_panel):
    data = wave(rows).assign(
        y=autoregress(np.random.default_rng(rows).normal(size=rows), phi), u=np.arange(rows) // 7
    )
    model = bh.ols("y ~ i + x + z", data, time="i", unit="u" if is_panel else None)
    by_cosines = model.check()["durbin_watson"].p_value
    monkeypatch.setattr("betahat.diagnostics.dependence.durbin_watson._FEW_DF", 10_000)
    close(by_cosines, model.check()["durbin_watson"].p_value, 1e-8, 1e-13)


def test_a_panels_breusch_godfrey_test_starts_each_unit_afresh():
    data = wave(80).assign(t=lambda d: d.i // 4)
    data["r"] = smf.ols("y ~ x", data).fit().resid
    lags = {f"r{lag}": data.groupby("g").r.shift(lag, fill_value=0) for lag in (1, 2)}
    expected = 80 * smf.ols("r ~ x + r1 + r2", data.assign(**lags)).fit().rsquared
    checks = bh.ols("y ~ x", data, time="t", unit="g").check(lags=2)
    close(checks["breusch_godfrey"].statistic, expected)


def test_a_weighted_fit_is_checked_on_its_weighted_residuals():
    data = wave().assign(w=lambda d: 1.0 + d.i)
    peer = smf.wls("y ~ x + z", data, weights=data.w).fit()
    curved = smf.wls(
        "y ~ x + z + I(f**2) + I(f**3)", data.assign(f=peer.fittedvalues), weights=data.w
    ).fit()
    checks = bh.ols("y ~ x + z", data, weights="w").check(lags=3)
    close(
        [checks[name].statistic for name in ("durbin_watson", "ljung_box", "reset")],
        [
            np.square(np.diff(peer.wresid)).sum() / peer.ssr,
            diagnostic.acorr_ljungbox(peer.wresid, [3]).lb_stat[3],
            curved.compare_f_test(peer)[0],
        ],
    )


def test_whites_short_test_uses_the_fitted_values_and_their_squares():
    data = pd.DataFrame(np.random.default_rng(5).normal(size=(200, 17))).add_prefix("x")
    peer = smf.ols(f"x0 ~ {' + '.join(data.columns[1:])}", data).fit()
    expected = diagnostic.het_breuschpagan(peer.resid, np.vander(peer.fittedvalues, 3))
    test = bh.ols("x0 ~ .", data).check()["white"]
    close([test.statistic, test.p_value], expected[:2])


def size_of(check, model):
    return model.check().table.set_index("check")["size"][check]


def test_a_curves_size_is_what_a_square_and_a_cube_explain():
    data = wave(200).assign(y=lambda d: d.y + d.z**2 + 2 * d.z**3)
    line, curve = (smf.ols(f"y ~ x + z{more}", data).fit() for more in ("", "+ I(z**2) + I(z**3)"))
    expected = f"with z: a smooth curve explains {1 - curve.ssr / line.ssr:.1%} of"
    assert expected in size_of("linearity", bh.ols("y ~ x + z", data))


def test_unequal_spread_is_sized_as_a_ratio_of_standard_deviations():
    data = wave(400).assign(y=lambda d: d.x + d.e * np.where(d.g == "b", 3, 1))
    spreads = np.sqrt((smf.ols("y ~ x + g", data).fit().resid ** 2).groupby(data.g).mean())
    expected = f"{spreads.max() / spreads.min():.1f}-fold with g"
    assert expected in size_of("constant variance", bh.ols("y ~ x + g", data))

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter
from statsmodels.stats.multitest import multipletests
from support import close, column

import betahat as bh
from betahat.finance.joint_alphas import joint_alpha_test

MONTHS = pd.date_range("2000-01-31", periods=60, freq="ME")
FACTORS = pd.DataFrame(
    {"date": MONTHS, "m": 0.04 * np.sin(np.arange(60)), "rf": 0.002 + 0.001 * np.cos(np.arange(60))}
)
ASSET = pd.DataFrame({"date": MONTHS, "r": FACTORS.rf + 0.001 + 1.5 * FACTORS.m})


@pytest.mark.parametrize(
    "form",
    [
        lambda f: f,
        lambda f: f.set_index("date"),
        lambda f: f.assign(date=f.date - pd.offsets.MonthBegin())[::-1],
    ],
)
def test_tables_are_joined_on_dates_and_only_assets_lose_the_rate(form):
    result = bh.factor_model("r ~ m", ASSET[1:], form(FACTORS[:-1]), rf="rf")
    close(
        [*result.alphas.loc[0, ["nobs", "alpha", "alpha_annual"]], result.betas.m[0]],
        [58, 0.001, 0.012, 1.5],
    )


@pytest.mark.parametrize(
    ("returns", "factors", "message"),
    [
        (ASSET.assign(date=pd.bdate_range("2000-01-03", periods=60)), FACTORS, "daily.*monthly"),
        (ASSET.assign(r=ASSET.r * 100), FACTORS, "'r' looks like percent"),
        (ASSET, FACTORS.assign(m=FACTORS.m * 100), "'m' looks like percent"),
        (ASSET, FACTORS.assign(rf=FACTORS.rf * 100), "rf comes to"),
    ],
)
def test_mixed_frequencies_and_units_are_refused(returns, factors, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.factor_model("r ~ m", returns, factors, rf="rf")


def panel():
    rng = np.random.default_rng(0)
    returns = np.outer(FACTORS.m + 0.02, rng.uniform(0.5, 1.5, 8)) + 0.02 * rng.normal(size=(60, 8))
    return pd.DataFrame(returns).add_prefix("a").assign(date=MONTHS, m=FACTORS.m + 0.02)


def test_each_asset_uses_its_own_history():
    data = panel()
    data.loc[:19, "a0"], data["a7"] = np.nan, np.nan
    result = bh.factor_model(". ~ m", data)
    assert (list(result.alphas.nobs[:2]), list(result.skipped), result.grs.df) == (
        [40, 60],
        ["a7"],
        (7, 32),
    )
    close(result.alphas.std_error[0], column(bh.ols("a0 ~ m", data, time="date"), "std_error")[0])
    close(result.alphas.p_holm, multipletests(result.alphas.p_value, method="holm")[1])


def test_shankens_correction():
    data = panel()
    plain, corrected = (
        bh.fama_macbeth(". ~ m", data, shanken=shanken, errors="classical")
        for shanken in (False, True)
    )
    own, inflation = np.array([0, data.m.var() / 60]), column(plain)[1] ** 2 / data.m.var()
    close(
        column(corrected, "std_error") ** 2,
        (1 + inflation) * (column(plain, "std_error") ** 2 - own) + own,
    )


def simulated_returns(seed, n_assets, skewed=False, rho=0.0, alpha=0.0, periods=120):
    rng = np.random.default_rng(seed)
    factors, errors = rng.normal(0.15, 1, (2, periods)), rng.normal(size=(n_assets, periods))
    errors = (np.exp(errors) - np.exp(0.5)) / 2 if skewed else errors
    alphas = alpha * rng.normal(size=(n_assets, 1))
    return alphas + rng.normal(1, 0.3, (n_assets, 2)) @ factors + lfilter(
        [1], [1, -rho], errors
    ), factors


def rejections(runs, *sizes, **design):
    tests = (joint_alpha_test(*simulated_returns(s, *sizes, **design), 0) for s in range(runs))
    return np.mean([test.p_value < 0.05 for test in tests])


@pytest.mark.simulation
def test_the_joint_test_keeps_its_size_and_has_power():
    assert rejections(100, 25, skewed=True, rho=0.2) <= 0.1
    assert rejections(20, 25, alpha=0.15) >= 0.9


def test_the_joint_test_is_the_headline_even_with_more_assets_than_periods():
    returns, (m, s) = simulated_returns(0, 70, alpha=0.3, periods=60)
    data = pd.DataFrame(returns.T / 100).add_prefix("a").assign(date=MONTHS, m=m / 100, s=s / 100)
    data.loc[:20, "a0"] = np.nan
    result = bh.factor_model(". ~ m + s", data)
    assert result.joint_test.p_value < 0.001
    assert np.isnan(result.grs.p_value)
    assert str(result).index("All alphas zero") < str(result).index("GRS")
    shuffled = bh.factor_model(". ~ m + s", data.sample(frac=1, random_state=0).iloc[:, ::-1])
    close(shuffled.joint_test.statistic, result.joint_test.statistic, 1e-6)
    assert "16 periods" in bh.factor_model(". ~ m + s", data[-12:]).joint_test.note


def characteristics(seed, units=20, periods=120):
    rng = np.random.default_rng(seed)
    x = lfilter([1], [1, -0.97], rng.normal(size=(units, periods))).ravel()
    unit, t = np.divmod(np.arange(x.size), periods)
    return pd.DataFrame({"unit": unit, "t": t, "x": x, "y": rng.normal(size=x.size)})


OVERLAPPING = "lead(trailing_sum(y, 12), 12) ~ x"


@pytest.mark.simulation
def test_premia_of_overlapping_outcomes_cover():
    fits = (
        bh.fama_macbeth(OVERLAPPING, characteristics(s), time="t", unit="unit") for s in range(80)
    )
    assert np.mean([column(fit, "p_value")[1] > 0.05 for fit in fits]) >= 0.9


@pytest.mark.parametrize("rho", [0, 0.5])
@pytest.mark.simulation
def test_premia_over_few_periods_cover_and_are_not_far_too_wide(rho):
    rng, t, tables = np.random.default_rng(0), np.repeat(np.arange(20), 5), []
    for _ in range(150):
        x, slopes = rng.normal(size=t.size), lfilter([1], [1, -rho], rng.normal(size=40))[20:]
        data = {"t": t, "unit": np.arange(t.size) % 5, "x": x, "y": slopes[t] * x}
        tables.append(bh.fama_macbeth("y ~ x", data, time="t", unit="unit"))
    estimates, highs = (
        np.array([column(fit, key)[1] for fit in tables]) for key in ("estimate", "ci_high")
    )
    assert np.mean(abs(estimates) < highs - estimates) >= 0.88
    assert np.median(highs - estimates) < 1.45 * np.quantile(abs(estimates), 0.95)


def test_plain_premia_say_when_autocorrelation_would_undo_them():
    shown = str(bh.fama_macbeth("invest ~ value + capital", bh.example("grunfeld"), time="year"))
    assert "would change the conclusion on" in " ".join(shown.split())


def test_a_stated_horizon_does_what_the_formula_would():
    data = characteristics(0)
    ahead = data.groupby("unit").y.transform(lambda y: y.rolling(12).sum().shift(-12))
    stated = bh.fama_macbeth("ahead ~ x", data.assign(ahead=ahead), time="t", horizon=12)
    written = bh.fama_macbeth(OVERLAPPING, data, time="t", unit="unit")
    close(column(stated, "ci_high"), column(written, "ci_high"), 1e-8)


def test_each_periods_slopes_carry_their_time():
    data = characteristics(0, periods=60)
    data = data.assign(month=MONTHS[data.t], x=data.x.mask(data.t == 3)).drop(columns="t")
    table = bh.fama_macbeth("y ~ x", data.sample(frac=1, random_state=0)).table
    assert list(table.month) == list(MONTHS.delete(3))
    rows = data[data.month == MONTHS[10]]
    close(table.x[table.month == MONTHS[10]], np.polyfit(rows.x, rows.y, 1)[:1])
    assert list(bh.fama_macbeth(". ~ m", panel()[::-1]).table.date) == list(MONTHS)


@pytest.mark.parametrize("periods", [12, 120, 1300])
@pytest.mark.parametrize("errors", [None, "classical"])
def test_assets_solved_together_match_their_own_fits(periods, errors):
    returns, (m, s) = simulated_returns(1, 4, rho=0.5, periods=periods)
    data = pd.DataFrame(returns.T / 100).add_prefix("a").assign(m=m / 100, s=s / 100, rf=0.001)
    data = data.assign(t=np.arange(periods), a1=data.a1.mask(data.index < 3))[::-1]
    result = bh.factor_model(". ~ m + s", data, rf="rf", errors=errors)
    for index, row in result.alphas.iterrows():
        own = bh.ols(f"I({row.asset} - rf) ~ m + s", data, time="t", errors=errors)
        close(row["alpha":"ci_high"], own.coefficients.iloc[0, 1:], 1e-8)
        close(row["sigma":], [own.stats.sigma, own.stats.r2, own.stats.nobs], 1e-8)
        close(result.beta_std_errors.iloc[index, 1:], column(own, "std_error")[1:], 1e-8)


def test_an_edit_in_place_is_noticed_when_a_fit_is_asked_for():
    data = {name: values.to_numpy().copy() for name, values in panel().items()}
    result = bh.factor_model(". ~ m", data)
    data["a3"] *= 2
    with pytest.raises(bh.BetahatError, match="edited"):
        result["a3"]


def test_prices_are_refused_until_they_are_made_returns():
    data = panel().set_index("date")
    prices = 30 * (1 + data).cumprod()
    for function in (bh.factor_model, bh.fama_macbeth):
        with pytest.raises(bh.BetahatError, match="looks like prices"):
            function(". ~ m", prices)
    with pytest.raises(bh.BetahatError, match="looks like prices"):
        bh.fama_macbeth("price ~ x", characteristics(0).eval("price = 50 + y"), time="t")
    gross = bh.factor_model(". - 1 ~ m", (1 + data).assign(m=data.m))
    close(gross.alphas.alpha, bh.factor_model(". ~ m", data).alphas.alpha, 1e-8)
    made = bh.factor_model("returns(.) ~ m", prices.assign(m=data.m))
    close(made.alphas.alpha, bh.factor_model(". ~ m", data[1:]).alphas.alpha, 1e-8)
    with pytest.raises(bh.BetahatError, match="'m' looks like percent"):
        bh.factor_model("returns(.) ~ m", prices.assign(m=100 * data.m))


def test_factors_and_rates_are_not_assets_and_an_unused_rate_is_pointed_out():
    data = panel().assign(SMB=FACTORS.m[::-1].to_numpy(), RF=FACTORS.rf)
    with pytest.warns(bh.BetahatWarning, match="rf='RF'"):
        result = bh.factor_model(". ~ m", data)
    assert list(result.alphas.asset) == [f"a{index}" for index in range(8)]
    assert "'SMB', 'RF'" in str(result)
    with pytest.warns(bh.BetahatWarning, match="rf='rf'"):
        assert bh.factor_model("r ~ .", ASSET, FACTORS).factors == ("m",)
    assert (
        "RF"
        in bh.factor_model(". ~ m", panel().rename(columns={"a0": "RF"}).eval("RF = RF - m")).models
    )
    with pytest.raises(bh.BetahatError, match="both an asset and a factor"):
        bh.factor_model("cbind(a0, m) ~ m", data, rf="RF")


@pytest.mark.parametrize("start", ["", "0 + "])
def test_weighted_cross_sections_with_and_without_an_intercept(start):
    def slopes(x, y, weights):
        return sm.WLS(y, x if start else sm.add_constant(x), weights).fit().params

    data = characteristics(0, periods=10).eval("w = 1 + unit")
    premia = bh.fama_macbeth(f"y ~ {start}x", data, time="t", weights="w")
    close(premia.by_period, [slopes(rows.x, rows.y, rows.w) for _, rows in data.groupby("t")])

    returns, weights = panel().filter(regex=r"a\d"), {f"a{i}": i + 1 for i in range(8)}
    betas = np.polyfit(panel().m, returns, 1)[0]
    premia = bh.fama_macbeth(f". ~ {start}m", panel(), weights=weights)
    close(premia.by_period, [slopes(betas, row, np.arange(1, 9)) for row in returns.to_numpy()])
    assert len(premia.terms) == premia.std_error.size == (1 if start else 2)

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests
from support import close, column

import betahat as bh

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
        bh.fama_macbeth(". ~ m", data, shanken=shanken) for shanken in (False, True)
    )
    own, inflation = np.array([0, data.m.var() / 60]), column(plain)[1] ** 2 / data.m.var()
    close(
        column(corrected, "std_error") ** 2,
        (1 + inflation) * (column(plain, "std_error") ** 2 - own) + own,
    )

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import close

import betahat as bh


def stocks():
    rng = np.random.default_rng(0)
    sizes = [30, 30, 45, 2, 30, 60]
    data = pd.DataFrame(
        {
            "stock": np.repeat(list("abcdef"), sizes),
            "day": np.concatenate([np.arange(n) for n in sizes]),
        }
    )
    data[["x", "z", "y"]] = rng.normal(size=(len(data), 3)) + np.array([100, 0, 5])
    data["w"], data["g"] = rng.uniform(1, 3, len(data)), rng.choice(list("pqr"), len(data))
    data.loc[[3, 70], "x"] = np.nan
    return data.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("formula", "weights", "errors"),
    [
        ("y ~ x + z", None, None),
        ("y ~ 0 + x + z", "w", None),
        ("y ~ z * g", "w", None),
        ("y ~ x + z", None, "HC3"),
    ],
)
def test_each_group_is_fitted_alone(formula, weights, errors):
    data = stocks()
    fits = bh.ols(formula, data, by="stock", weights=weights, errors=errors)
    assert list(fits.failures) == ["d"]
    assert "Too few rows" in fits.failures["d"] or "Remove it" in fits.failures["d"]
    for stock, rows in fits.coefficients.groupby("stock"):
        own = data[data.stock == stock]
        peer = smf.wls(formula, own, weights=own.w if weights else 1.0).fit(
            cov_type=errors or "nonrobust", use_t=True
        )
        for ours, theirs in (
            ("estimate", peer.params),
            ("std_error", peer.bse),
            ("p_value", peer.pvalues),
        ):
            close(np.sort(rows[ours]), np.sort(theirs), 1e-8)
        close(
            fits.stats.set_index("stock").loc[stock, ["nobs", "r2", "sigma"]],
            [peer.nobs, peer.rsquared, peer.scale**0.5],
        )
    assert fits.coefficients.stock.unique().tolist() == list("abcef")


def test_odd_groups_do_not_spoil_the_rest():
    data = stocks()
    data.loc[data.stock == "a", "x"] = 2 * data.z
    data.loc[data.stock == "b", "w"] = -data.w.abs()
    data.loc[data.stock == "c", "g"] = data.g.replace("p", "q")
    data.loc[data.day == 59, "stock"] = None
    fits = bh.ols("y ~ x + z + g + log(w)", data, by="stock")
    table = fits.coefficients.set_index(["stock", "term"]).estimate
    assert (list(fits.failures), fits.n_unassigned) == (["b", "d"], 1)
    assert np.isnan(table["a", "z"])
    assert table["c"].index.tolist() == ["(Intercept)", "x", "z", "gr", "log(w)"]
    assert "log(w) is undefined" in " ".join(str(fits).split())


def test_lags_scales_and_several_columns_stay_within_groups():
    data = stocks().assign(half=lambda d: d.stock < "c")
    fits = bh.ols("y ~ lag(z) + scale(x)", data, by=["half", "stock"], time="day")
    alone = bh.ols("y ~ lag(z) + scale(x)", data[data.stock == "f"], time="day").coefficients
    close(fits.coefficients.query("stock == 'f'").iloc[:, 3:], alone.iloc[:, 1:])
    assert list(fits.failures) == [("FALSE", "d")]


def test_no_fit_at_all_is_an_error():
    with pytest.raises(bh.BetahatError, match="No group could be fitted"):
        bh.ols("y ~ x + z", stocks(), by=["stock", "day"])


def test_a_groups_jackknife_keeps_its_scale_and_degrees_of_freedom():
    data = stocks().query("stock == 'f'")
    table = bh.ols("y ~ z", stocks(), by="stock", cluster="g").coefficients.query("stock == 'f'")
    x = np.c_[np.ones(len(data)), data.z]
    full = np.linalg.pinv(x)[1]
    moves = np.array([np.linalg.pinv(x * (data[["g"]] != g).to_numpy())[1] - full for g in "pqr"])
    form = moves @ moves.T
    t = full @ data.y / np.linalg.norm(moves @ data.y) * np.sqrt(np.trace(form) / (full @ full))
    df = np.trace(form) ** 2 / np.trace(form @ form)
    close(table.p_value.iloc[1], 2 * stats.t.sf(abs(t), df), 1e-7)


def test_a_short_group_and_missing_rows_are_reported():
    fits = bh.ols("y ~ x", stocks(), by="stock", time="day", lags=40)
    assert list(fits.failures) == list("abde")
    assert "2 missing x" in str(fits)

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close, column, wave

import betahat as bh

DATA = wave(200).assign(
    p=lambda d: np.exp(3 * d.x), b=lambda d: d.i % 2, q=lambda d: np.exp(d.y / 3)
)


def agrees(row, peer, weights):
    """With the combination of the peer's coefficients that calculus gives."""
    test = peer.t_test(
        pd.Series(weights).reindex(peer.params.index, fill_value=0.0).to_numpy()[None], use_t=True
    )
    expected = [test.effect.item(), test.sd.item(), test.pvalue, *test.conf_int()[0]]
    close(row[["estimate", "std_error", "p_value", "ci_low", "ci_high"]], expected, 1e-6, 1e-14)


def test_slopes_through_powers_logs_and_interactions():
    table = (
        bh.ols("y ~ log(p) * b + poly(z, 2)", DATA, errors="HC1").effects().table.set_index("term")
    )
    peer = smf.ols("y ~ L * b + z + z2", DATA.assign(L=np.log(DATA.p), z2=DATA.z**2)).fit(
        cov_type="HC1"
    )
    agrees(table.loc["p"], peer, {"L": (1 / DATA.p).mean(), "L:b": (DATA.b / DATA.p).mean()})
    agrees(table.loc["z"], peer, {"z": 1, "z2": 2 * DATA.z.mean()})
    agrees(table.loc["b"], peer, {"b": 1, "L:b": np.log(DATA.p).mean()})
    assert table.comparison.tolist() == ["slope", "1 vs 0", "slope"]


def test_by_group_at_values_and_between_values():
    model, peer = (
        bh.ols("y ~ x * g + I(x^2)", DATA),
        smf.ols("y ~ x * g + x2", DATA.assign(x2=DATA.x**2)).fit(),
    )
    by_group = model.effects("x", by="g").table.set_index("g")
    agrees(by_group.loc["c"], peer, {"x": 1, "x:g[T.c]": 1, "x2": 2 * DATA.x[DATA.g == "c"].mean()})
    agrees(
        model.effects("x", at={"x": [0, 0.5], "g": "b"}).table.iloc[1],
        peer,
        {"x": 1, "x:g[T.b]": 1, "x2": 1},
    )
    agrees(model.effects("g", at={"x": 0.3}).table.iloc[2], peer, {"g[T.d]": 1, "x:g[T.d]": 0.3})
    agrees(model.effects("x", values=[0, 1], at={"g": "a"}).table.iloc[0], peer, {"x": 1, "x2": 1})
    close(
        model.effects("g", by="x").table.x.unique(), DATA.x.quantile([0.25, 0.5, 0.75]), atol=0.03
    )


def test_a_splines_average_slope_is_that_of_its_predictions():
    model = bh.ols("y ~ ns(x, 4) + offset(x / 2)", DATA, weights="1 + i")
    slopes = (model.predict({"x": DATA.x + 1e-5}) - model.predict({"x": DATA.x - 1e-5})) / 2e-5
    close(model.effects().table.estimate, [np.average(slopes, weights=1 + DATA.i)], 1e-7)


def test_original_units_undo_the_log():
    peer = smf.ols("np.log(q) ~ x + z", DATA).fit()
    means = np.exp(peer.fittedvalues) * np.exp(peer.resid).mean()
    gradient = peer.params.x * (means @ peer.model.exog) / 200 + np.array([0, means.mean(), 0])
    result = bh.ols("log(q) ~ x + z", DATA).effects("x", original_units=True)
    expected = [peer.params.x * means.mean(), np.sqrt(gradient @ peer.cov_params() @ gradient)]
    close(result.table.loc[0, ["estimate", "std_error"]], expected, 1e-7)
    assert result.response == "q"


@pytest.mark.parametrize(
    "term", ["I(i > 120)", "cut(i, c(-1, 120, 300))", "sqrt(i)", "floor(i / 120)", "I(i > 190)"]
)
def test_steps_and_roots_get_a_contrast_instead_of_a_slope(term):
    model = bh.ols(f"y ~ {term}", DATA)
    row = model.effects().table.iloc[0]
    high, low = map(float, row.comparison.split(" vs "))
    close(row.estimate, np.diff(model.predict({"i": [low, high]}))[0])
    assert row.estimate != 0


def test_dates_lags_reference_levels_and_large_offsets():
    data = DATA.assign(day=pd.date_range("2024-01-01", periods=200), t=1.7e9 + DATA.z)
    model = bh.ols('y ~ day + lag(x) + t + relevel(g, "c")', data, time="day")
    table = model.effects().table
    assert table.comparison.tolist()[3:] == ["a vs c", "b vs c", "d vs c"]
    close(table[["estimate", "std_error"]], model.coefficients[["estimate", "std_error"]][1:])


def test_an_effect_that_the_data_cannot_tell_is_nan():
    table = (
        bh.ols("y ~ x + s + z + e", DATA.assign(s=DATA.x + DATA.z, y=DATA.y + np.cos(DATA.i)))
        .effects()
        .table
    )
    assert np.isnan(table.estimate).tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "xx"}, "Did you mean 'x'"),
        ({"by": "e"}, "no 'e'"),
        ({"at": [1]}, "by column"),
        ({"values": [1]}, "two values"),
        ({"column": "g", "by": "g"}, "cannot fix"),
        ({"at": {"g": "q"}}, "'q'"),
        ({"original_units": True}, "undoes log"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols("y ~ x * g", DATA).effects(**options)


def test_added_variable_and_partial_residual_points():
    model = bh.ols("y ~ x + poly(z, 2)", DATA)
    added = model.added_variable("x").table
    close(
        added[["x", "y"]].T,
        [smf.ols(f"{name} ~ z + I(z**2)", DATA).fit().resid for name in "xy"],
        atol=1e-12,
    )
    partial = model.partial_residuals("z").table
    expected = DATA.y - column(model)[1] * DATA.x
    close(partial.y, expected - expected.mean(), atol=1e-12)
    assert len(model.added_variable().plot().axes) == 3
    assert model.effects("z", at={"z": np.linspace(-1, 1, 20)}).plot().axes[0].get_xlabel() == "z"


def test_a_step_is_measured_between_the_quartiles():
    row = bh.ols("y ~ floor(i / 40)", DATA).effects().table.iloc[0]
    assert row.comparison == "150 vs 50"
    agrees(row, smf.ols("y ~ step", DATA.assign(step=DATA.i // 40)).fit(), {"step": 2})


def test_original_units_include_the_offset():
    peer = smf.ols("I(np.log(q) - z) ~ x", DATA).fit()
    means = np.exp(peer.fittedvalues + DATA.z) * np.exp(peer.resid).mean()
    result = bh.ols("log(q) ~ x + offset(z)", DATA).effects("x", original_units=True)
    close(result.table.estimate, [peer.params.x * means.mean()], 1e-7)


@pytest.mark.parametrize("term", ["scale(t)", "I((t - 5)^1)"])
def test_values_near_zero_keep_their_slope(term):
    data = DATA.assign(t=np.where(DATA.i % 4, DATA.z, 1e-17))
    close(
        bh.ols(f"y ~ {term}", data).effects().table.estimate,
        np.polyfit(data.t, data.y, 1)[:1],
        1e-7,
    )


def test_a_remainder_and_an_absorbed_factor_have_no_false_effect():
    assert bh.ols("y ~ I(i %% 7)", DATA).effects().table.comparison[0] != "slope"
    assert bh.ols("y ~ x:g", DATA, absorb="g").effects().table.term.tolist() == ["x"]


def test_rows_of_one_level_are_compared_with_the_others():
    model, rows = bh.ols("y ~ x * g", DATA), DATA[DATA.g == "b"]
    expected = [
        np.mean(model.predict(rows.assign(g=g)) - model.predict(rows.assign(g="a"))) for g in "bcd"
    ]
    close(model.effects("g", rows).table.estimate, expected)
    with pytest.raises(bh.BetahatError):
        model.effects("x", values=[[1, 2], [3]])

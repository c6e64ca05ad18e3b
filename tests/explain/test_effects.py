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


def narrowing(seed, count):
    """The log's mean rises with x, but its SD falls so fast that the outcome's own mean falls."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, count)
    sd = 1.2 - x
    data = {"x": x, "z": rng.normal(size=count), "q": np.exp(0.3 * x + sd * rng.normal(size=count))}
    return data, lambda at: np.exp(0.3 * at + (1.2 - at) ** 2 / 2)


@pytest.mark.parametrize(
    "formula", ["log(q) ~ x + z", "sqrt(q) ~ x", "log1p(q) ~ x", "log10(q) ~ x + offset(z / 9)"]
)
def test_original_units_are_differences_of_predictions(formula):
    data = pd.DataFrame(narrowing(0, 1_000)[0])
    model = bh.ols(formula, data)

    def mean(x):
        return model.predict(data.assign(x=x), original_units=True).mean()

    step = model.effects("x", values=[0.2, 0.8], original_units=True)
    close(step.table.estimate, [mean(0.8) - mean(0.2)], 1e-7)
    slope = model.effects("x", original_units=True).table.estimate
    close(slope, [(mean(data.x + 1e-5) - mean(data.x - 1e-5)) / 2e-5], 1e-2)
    assert step.response == "q"


@pytest.mark.simulation
def test_original_units_follow_a_spread_that_changes():
    covered = []
    for seed in range(120):
        data, mean = narrowing(seed, 1_500)
        model = bh.ols("log(q) ~ x", data, errors="HC3")
        row = model.effects("x", values=[0.25, 0.75], original_units=True).table
        covered.append(row["ci_low"][0] < mean(0.75) - mean(0.25) < row["ci_high"][0])
        assert row["estimate"][0] < 0
    assert np.mean(covered) >= 0.88


def test_original_units_with_a_constant_spread_have_the_lognormal_error():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4_000)
    model = bh.ols("log(q) ~ x", {"x": x, "q": np.exp(0.5 * x + 0.8 * rng.normal(size=x.size))})
    row = model.effects(values=[0, 1], original_units=True).table
    lift, step = np.exp(0.8**2 / 2), np.expm1(0.5)
    # From the intercept, the slope and the variance, whose estimates are independent.
    variance = (step**2 * 0.8**2 + np.exp(1) * 0.8**2 + step**2 * 0.8**4 / 2) / x.size
    close([row["estimate"][0], row["std_error"][0]], [lift * step, lift * variance**0.5], 0.08)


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

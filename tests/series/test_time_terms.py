import numpy as np
import pandas as pd
import pytest
from support import close, wave

import betahat as bh


def values_of(term, data, **roles):
    return (
        bh.ols(f"y ~ 0 + {term}", data, errors="classical", **roles).design_matrix(data).iloc[:, 0]
    )


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("lag(p)", lambda p: p.shift(1)),
        ("lead(p, 2)", lambda p: p.shift(-2)),
        ("diff(log(p), k = 3)", lambda p: np.log(p).diff(3)),
        ("returns(p)", lambda p: p / p.shift(1) - 1),
        ("trailing_sum(p, 5)", lambda p: p.rolling(5).sum()),
        ("lag(trailing_mean(p, 6))", lambda p: p.rolling(6).mean().shift(1)),
    ],
)
def test_terms_stay_within_units_and_never_cross_a_gap(term, expected):
    whole = wave(80).assign(
        firm=np.repeat(["a", "b"], 40),
        month=np.tile(pd.date_range("2020-01-31", periods=40, freq="ME"), 2),
    )
    whole["p"] = (2 + whole.x).mask(whole.i.isin([12, 13, 60]))
    data = whole.dropna().sample(frac=1, random_state=0)
    got = values_of(term, data, time="month", unit="firm")
    close(got, whole.groupby("firm").p.transform(expected)[data.index], atol=1e-14)


def test_weekends_and_holidays_are_not_gaps():
    days = pd.bdate_range("2021-01-04", periods=60).delete([10, 25, 26, *range(40, 50)])
    lagged = values_of("lag(x)", wave(days.size).assign(day=days), time="day")
    assert list(np.flatnonzero(lagged.isna())) == [0, 37]


def test_numbered_months_run_over_the_years_end():
    data = wave().assign(month=lambda d: 202000 + d.i // 12 * 100 + d.i % 12 + 1)
    assert values_of("lag(x)", data, time="month").isna().sum() == 1


def test_irregular_times_are_explained():
    with pytest.raises(bh.BetahatError, match="irregular"):
        bh.ols("y ~ lag(x)", wave().assign(t=lambda d: d.i**2), time="t")


@pytest.mark.parametrize(
    "formula", ["lead(y, 3) ~ scale(x) + trailing_mean(y, 4)", "y ~ lag(y) + lag(poly(x, 1), 2)"]
)
def test_changing_the_future_moves_no_earlier_prediction(formula):
    data, models = wave(160), ["ols", "lasso", "knn", "tree", "forest", "boost"]
    changed = data.assign(
        x=data.x.where(data.i < 112, 9), y=data.y.where(data.i < 112, -50 * data.e)
    )
    before, after = (bh.compare(formula, own, models, time="i") for own in (data, changed))
    for name in ["mean", *models]:
        close(after[name].predictions[:112], before[name].predictions[:112], 0)
        assert np.isfinite(before[name].predictions[:112]).sum() > 20
    assert before.timing.is_forecast
    close(
        *(
            bh.rolling("lead(y, 3) ~ x", own, window=30, time="i").predictions[:112]
            for own in (data, changed)
        ),
        0,
    )


def test_a_comparison_names_what_keeps_it_from_being_a_forecast():
    race = bh.compare("y ~ x + lag(z)", wave(100), ["ols"], time="i")
    assert race.timing.unlagged == ("x",)
    assert "same-period fit" in str(race)
    assert len(race.plot(kind="gain").axes[0].lines) == 2
    with pytest.raises(bh.BetahatError, match="see the future"):
        bh.cross_validate("y ~ lead(x)", wave(), time="i")


def test_forecast_tests_are_t_tests_on_loss_differences():
    data = wave(200).assign(y=lambda d: 0.4 * d.x + d.e)
    race = bh.compare("y ~ lag(x)", data, ["ols"], time="i")
    own, mean = race["ols"].predictions, race["mean"].predictions
    gain = (data.y - mean) ** 2 - (data.y - own) ** 2
    for test, series in (
        (race.diebold_mariano("ols"), gain),
        (race.clark_west("ols"), gain + (own - mean) ** 2),
    ):
        close(
            test.statistic,
            bh.ols("d ~ 1", {"d": series}, errors="cosine").coefficients["statistic"][0],
        )
    close(
        race.leaderboard.set_index("model").hit_rate["ols"],
        np.mean((np.sign(own) == np.sign(data.y))[np.isfinite(own)]),
    )

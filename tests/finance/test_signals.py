import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter
from statsmodels.stats.multitest import multipletests
from support import close

import betahat as bh

MONTHS = pd.date_range("2000-01-31", periods=72, freq="ME")
KEYS = {"time": "date", "unit": "id"}


def stocks(seed=0, n_units=40, effect=0.01, months=MONTHS):
    """x at the end of a month foretells r in the next."""
    rng, shape = np.random.default_rng(seed), (len(months), n_units)
    x = lfilter([0.6], [1, -0.8], rng.normal(size=shape), axis=0)
    market = rng.normal(0.005, 0.04, (len(months), 1))
    r = market * (1 + 0.3 * np.roll(x, 1, 0)) + effect * np.roll(x, 1, 0)
    r += 0.04 * rng.normal(size=shape)
    columns = {"x": x, "r": r, "cap": rng.lognormal(size=shape), "m": market + 0 * x}
    columns |= {"price": 20 * (1 + r).cumprod(axis=0), "noise": rng.normal(size=shape)}
    keys = {"date": months.repeat(n_units), "id": [f"s{i}" for i in range(n_units)] * len(months)}
    return pd.DataFrame(keys | {name: values.ravel() for name, values in columns.items()})


DATA = stocks()
FACTORS = DATA.groupby("date", as_index=False).m.first().assign(RF=0.002)
# Five units leave after month 40, and five arrive in month 20, so that 35 or 40 are ranked.
NUMBER, MONTH = DATA.id.str[1:].astype(int), DATA.date.rank(method="dense")
RAGGED = DATA[~((NUMBER < 5) & (MONTH > 40)) & ~((NUMBER >= 35) & (MONTH < 20))]


def wide(data, name):
    return data.pivot(index="date", columns="id", values=name)


def signal(formula="lead(r) ~ x", data=DATA, **options):
    return bh.signal(formula, data, **KEYS | options)


def quintiles(data):
    return wide(data, "x").apply(lambda row: pd.qcut(row, 5, labels=False), axis=1)


@pytest.mark.parametrize("weights", [None, "cap"])
def test_each_period_is_as_pandas_has_it_and_leavers_are_ranked(weights):
    found = signal(data=RAGGED.sample(frac=1, random_state=0), weights=weights, cost=0.002)
    x, ahead, places = wide(RAGGED, "x"), wide(RAGGED, "r").shift(-1), quintiles(RAGGED)
    size = wide(RAGGED, "cap") if weights else x * 0 + 1
    held = [size.where(places == q) for q in range(5)]
    means = [(w * ahead).sum(axis=1) / w.where(ahead.notna()).sum(axis=1) for w in held]
    table = found.table
    assert list(table.date) == list(MONTHS[:-1])
    close(table.ic, x.corrwith(ahead, axis=1, method="spearman")[:-1])
    close(table[[f"q{q}" for q in range(1, 6)]], np.transpose(means)[:-1])
    long, short = (w.div(w.sum(axis=1), axis=0).fillna(0) for w in (held[4], held[0]))
    drifted = ((long - short) * (1 + ahead.fillna(0))).shift().fillna(0)
    traded, gross = (long - short - drifted).abs().sum(axis=1)[:-1], (means[4] - means[0])[:-1]
    close(table.turnover[1:], traded[1:] / 4)
    close(table.net, gross - 0.002 * traded)
    close(found.sharpe, gross.mean() / gross.std() * 12**0.5)
    close(found.break_even_cost, gross.sum() / traded.sum())
    assert "In 5 cases a ranked unit had no return" in " ".join(str(found).split())


def test_a_lag_on_the_right_is_a_lead_on_the_left():
    options = {"data": RAGGED, "weights": "cap", "factors": FACTORS, "missing_return": -0.3}
    ahead, back = signal(**options), signal("r ~ lag(x)", **options)
    close(back.estimates.iloc[:, 1:], ahead.estimates.iloc[:, 1:])


def test_leavers_may_be_given_a_return_once():
    x, ahead = wide(RAGGED, "x"), wide(RAGGED, "r").shift(-1)
    found = signal(data=RAGGED, missing_return=-0.5)
    close(found.table.ic, x[:-1].corrwith(ahead[:-1].fillna(-0.5), axis=1, method="spearman"))
    assert list(signal("lead(r) ~ lag(x, 3)", RAGGED).table.n[36:38]) == [40, 35]


def test_horizons_compound_and_have_the_errors_of_overlapping_means():
    growth = (1 + wide(DATA, "r")).rolling(6).apply(np.prod, raw=True).shift(-6)
    ics = wide(DATA, "x").corrwith(growth, axis=1, method="spearman").dropna()
    mean = bh.ols("ic ~ 1", {"ic": ics.to_numpy(), "t": np.arange(66)}, time="t", horizon=6)
    row = signal(horizons=[6]).by_horizon.iloc[1]
    close(row[["ic", "ci_low"]], [ics.mean(), mean.coefficients["ci_low"][0]], 1e-7)
    held = signal("lead(returns(price, 6), 6) ~ x")
    close(held.estimates.ci_low[0], row.ci_low, 1e-7)
    close(held.sharpe, held.long_short / held.table.long_short.std() * 2**0.5)


@pytest.mark.parametrize(
    "factors",
    [FACTORS, FACTORS.assign(m=100 * FACTORS.m, date=MONTHS.strftime("%Y%m").astype(int)), ["m"]],
)
def test_alpha_is_on_the_factors_of_the_period_held(factors):
    found = signal(factors=factors)
    beta, alpha = np.polyfit(FACTORS.m[1:], found.table.long_short, 1)
    close(found.exposures.estimate, [alpha, beta])
    assert (found.alpha, beta > 0.5, found.doubts) == (pytest.approx(alpha), True, ())


def test_factors_compound_over_a_longer_holding():
    found = signal("lead(returns(price, 3), 3) ~ x", factors=FACTORS)
    market = (1 + FACTORS.m).rolling(3).apply(np.prod, raw=True)[3:] - 1
    close(found.alpha, np.polyfit(market, found.table.long_short, 1)[1])


def test_percent_and_log_returns_give_the_same_study():
    options = {"cost": 0.001, "factors": FACTORS}
    plain, percent = signal(**options), signal(data=DATA.assign(r=100 * DATA.r), **options)
    close([percent.net, percent.alpha], [100 * plain.net, 100 * plain.alpha])
    close([percent.turnover, *percent.by_horizon.ic], [plain.turnover, *plain.by_horizon.ic])
    close(signal("lead(diff(log(price))) ~ x", **options).net, plain.net, 1e-8)


@pytest.mark.parametrize("names", ["{field}_{id}", "{id}_{field}"])
def test_a_column_for_each_unit(names):
    fields = RAGGED.rename(columns={"cap": "adj_price"})
    table = fields.pivot(index="date", columns="id", values=["price", "adj_price", "x"])
    table.columns = [names.format(field=field, id=unit) for field, unit in table.columns]
    formula = "lead(returns(price)) ~ x"
    close(bh.signal(formula, table).table.iloc[:, 1:], signal(formula, RAGGED).table.iloc[:, 1:])


def test_plain_tickers_and_polars():
    formula = "lead(returns(price)) ~ returns(price, 3)"
    found = bh.signal(formula, pl.from_pandas(wide(DATA, "price").reset_index()))
    close(found.table["ic"], signal(formula).table.ic)
    close(found.ic, bh.signal(formula, DATA.set_index(["id", "date"])).ic)


def test_no_shift_crosses_a_missing_month_but_a_holiday_is_no_period():
    gapped = signal(data=DATA[DATA.date != MONTHS[10]]).table
    assert list(gapped.date) == list(MONTHS.delete([9, 10, 71]))
    days = pd.bdate_range("2021-01-04", periods=72)
    daily = stocks(months=days)
    daily.loc[daily.date == days[10], ["x", "r"]] = np.nan
    assert list(signal(data=daily).table.date) == list(days.delete([10, 71]))


def test_units_may_end_their_months_on_different_days():
    uneven = DATA.assign(date=DATA.date - pd.to_timedelta(NUMBER % 3, "D"))
    close(signal(data=uneven).table.ic, signal().table.ic)


def test_ties_stay_together_whatever_the_order():
    data = DATA.assign(flag=DATA.x > 1, floored=DATA.x.clip(lower=0.5))
    ahead, flag = wide(data, "r").shift(-1), wide(data, "flag")
    found = signal("lead(r) ~ flag", data)
    gap = ahead.where(flag).mean(axis=1) - ahead.where(~flag).mean(axis=1)
    close(found.table.long_short, gap.dropna())
    assert list(found.portfolios.value) == [0, 1]
    floored = signal("lead(r) ~ floored", data[::-1]).table
    close(floored.q1, ahead.where(wide(data, "floored") == 0.5).mean(axis=1)[:-1])
    close(floored.ic, wide(data, "floored").corrwith(ahead, axis=1, method="spearman")[:-1])


def test_signals_are_combined_within_dates():
    written = signal("lead(r) ~ I(scale(x, by = date) + scale(noise, by = date))")
    scaled = DATA.groupby("date")[["x", "noise"]].transform(lambda v: (v - v.mean()) / v.std())
    close(written.ic, signal("lead(r) ~ both", DATA.assign(both=scaled.sum(axis=1))).ic)


def test_a_signal_at_month_ends_in_daily_data():
    days = pd.bdate_range("2015-01-01", periods=900)
    data = stocks(n_units=20, effect=0, months=days)
    data["x"] = data.x.where(data.date.dt.month != (data.date + pd.offsets.BDay()).dt.month)
    found = signal("lead(returns(price, 21), 21) ~ x", data, cost=0.001)
    gross = found.table.long_short
    mean = bh.ols("gross ~ 1", {"gross": gross, "t": gross.index}, time="t")
    close(found.estimates.ci_low[1], mean.coefficients["ci_low"][0], 1e-7)
    assert found.table.turnover.isna().sum() == 1
    for result in (found, signal(data=data)):
        close(result.sharpe, result.long_short / result.table.long_short.std() * 12**0.5, 0.03)
        assert all(ax.has_data() for ax in result.plot().axes)


def test_thin_periods_are_left_out():
    found = signal(data=DATA[(MONTH > 6) | (NUMBER < 4)])
    assert found.table.date[0] == MONTHS[6]
    assert "6 periods with under 10 units" in " ".join(str(found).split())
    assert len(signal(data=DATA[NUMBER < 6]).portfolios) == 3


def test_many_signals_are_corrected_for_their_number(tmp_path):
    scan = signal("lead(r) ~ . - r - m - price", DATA.assign(flat=1.0, sector="a"))
    assert (scan.found, scan.best.name, list(scan.skipped)) == (["x"], "x", ["flat"])
    close(scan.table.p_holm, multipletests([*scan.table.p_value, 1], method="holm")[1][:3])
    close(scan["x"].ic, signal().ic)
    close(signal(n_tried=50).p_value, 50 * signal().p_value)
    scan.save(tmp_path / "scan.html")
    assert "Which signals" in (tmp_path / "scan.html").read_text()


@pytest.mark.parametrize("formula", ["lead(r) ~ x", "r ~ lag(x)"])
def test_walk_forward_predictions(formula):
    tested = bh.cross_validate(formula, DATA, cv=bh.WalkForward(start="2003-01", step=12), **KEYS)
    found = bh.signal(tested, factors=["m"], weights="cap")
    direct = signal(formula, factors=["m"], weights="cap").table[-found.n_periods :]
    close(found.table.long_short, direct.long_short)  # a positive slope keeps the ranks
    assert found.doubts == ()
    close(signal("outcome ~ prediction", tested.table, horizon=1).ic, found.ic)


def test_a_comparison_gives_a_signal_for_each_model():
    race = bh.compare("lead(r) ~ x + noise", stocks(effect=0.02), ["ols", "ridge"], **KEYS)
    assert sorted(bh.signal(race).found) == ["ols", "ridge"]
    with pytest.raises(bh.BetahatError, match="earlier periods"):
        bh.signal(bh.cross_validate("r ~ x", DATA))
    with pytest.raises(bh.BetahatError, match="look ahead"):
        bh.signal(bh.cross_validate("r ~ x", DATA, **KEYS))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("r ~ x", {}, r"look ahead.*lead\(r\)"),
        ("lead(r) ~ lead(x)", {}, "lead out of the signal"),
        ("lead(returns(price, 3)) ~ x", {}, "look ahead"),
        ("lead(r) ~ x", {"horizon": 1}, "already looks ahead"),
        ("lead(price) ~ x", {}, "looks like prices"),
        ("lead(log(price / 20)) ~ x", {}, "hardly changes"),
        ("lead(1 + r) ~ x", {}, "subtract 1"),
        ("lead(r) ~ x", {"data": DATA.assign(r=DATA.r.mask(DATA.index == 99, -99))}, "a code"),
        ("lead(r) ~ x", {"data": pd.concat([DATA, DATA[:1]])}, "repeats"),
        ("lead(r) ~ log(x)", {}, "not positive"),
        ("lead(r) ~ x * cap", {}, r"I\(a \* b\)"),
        ("lead(r) ~ m", {}, "that differ in m"),
        ("lead(r) ~ x", {"cost": 10}, "give 0.001"),
        ("lead(r) ~ x", {"weights": "x"}, "negative"),
        ("lead(r) ~ x", {"unit": None}, "unit="),
        ("lead(r) ~ x", {"factors": ["cap"]}, "differs between units"),
        ("lead(r) ~ x", {"factors": FACTORS.assign(m=FACTORS.m + 50)}, "looks like prices"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        signal(formula, **options)


AHEAD = DATA.assign(
    fwd_r=DATA.groupby("id").r.shift(-1), year=DATA.groupby("id").price.pct_change(12)
)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("fwd_r ~ x", {}, "Only its name"),
        ("lead(r) ~ fwd_r", {}, "too good"),
        ("lead(year, 12) ~ x", {}, "as returns that overlap"),
        ("lead(r) ~ I(abs(x - mean(x)))", {}, "later ones too"),
        ("lead(r) ~ demean(x, by = id)", {}, "later ones too"),
        ("lead(r) ~ x", {"factors": FACTORS.assign(m=FACTORS.m.shift())}, "out by a period"),
    ],
)
def test_doubts_are_warned_of_and_lead_the_printout(formula, options, message):
    with pytest.warns(bh.BetahatWarning, match=message):
        found = signal(formula, AHEAD, **options)
    assert "cannot be judged" in str(found)


@pytest.mark.simulation
def test_noise_is_seldom_called_a_signal_when_returns_overlap():
    formula, months = (
        "lead(returns(price, 6), 6) ~ x",
        pd.date_range("2000", periods=120, freq="MS"),
    )
    runs = (signal(formula, stocks(s, 20, 0, months), horizons=[6]) for s in range(60))
    assert np.mean([found.p_value < 0.05 for found in runs]) <= 0.12


def test_threads_change_no_digit():
    data = stocks(n_units=2000, months=pd.date_range("2000", periods=200, freq="MS"))
    one, two = (signal(data=data, n_jobs=n_jobs).table for n_jobs in (1, 2))
    assert one.equals(two)


def test_the_command_and_its_page(run):
    DATA.rename(columns={"x": "<b>"}).to_csv("stocks.csv", index=False)
    FACTORS.to_csv("factors.csv", index=False)
    words = "signal", "stocks.csv", "lead(r) ~ `<b>`", "--unit", "id", "--factors", "factors.csv"
    code, output, _ = run(*words, "--cost", 0.001, "--json", "-o", "page.html")
    estimates = [row["estimate"] for row in json.loads(output)["estimates"]]
    close(estimates, signal(factors=FACTORS, cost=0.001).estimates.estimate)
    page = Path("page.html").read_text(encoding="utf-8")
    assert (code, "Holds up" in page, "<b>" in page, page.count("<img")) == (0, True, False, 5)


@pytest.mark.parametrize(
    ("formula", "cure"),
    [
        ("lead(2000 * r) ~ x", "divide basis points"),
        ("lead(r) ~ trend()", "same for every unit"),
        ("lead(returns(price, 3)) ~ x", r"Write lead\(returns\(price, 3\), 3\) on"),
        ("lag(r, -1) ~ x", r"lead\(x, k\) ahead"),
    ],
)
def test_slips_of_units_and_of_time_name_their_cure(formula, cure):
    with pytest.raises(bh.BetahatError, match=cure):
        signal(formula)


def test_changes_in_price_are_not_quietly_taken_for_percent():
    with pytest.warns(UserWarning, match="own units"):
        assert signal("lead(diff(price)) ~ x").doubts

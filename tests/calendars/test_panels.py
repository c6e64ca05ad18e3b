import numpy as np
import pandas as pd
import pytest
from support import close, column, wave

import betahat as bh
from betahat.data.calendar.timeline import period_numbers
from betahat.data.column import Column


def ends(frequency, periods=12, start="2008-01-01"):
    return pd.date_range(start, periods=periods, freq=frequency)


def fiscal(offset, periods=24):
    return pd.date_range("2008-02-01", periods=periods, freq=offset)


NEAREST = {"weekday": 5, "startingMonth": 12, "variation": "nearest"}
QUARTERS = fiscal(pd.offsets.FY5253Quarter(qtr_with_extra_week=4, **NEAREST))
RETAIL_MONTHS = pd.Timestamp("2015-01-03") + pd.to_timedelta(np.cumsum([28, 28, 35] * 12), "D")


def panel(*calendars):
    firms = np.repeat(np.arange(len(calendars)), list(map(len, calendars)))
    return wave(firms.size).assign(firm=firms, end=np.concatenate(calendars))


@pytest.mark.parametrize(
    "calendars",
    [
        (ends("YE-JUN"), ends("YE-DEC"), ends("YE-MAR", 7)),
        (ends("YE-JUN"), fiscal(pd.offsets.FY5253(**NEAREST))),
        (ends("QE-DEC"), ends("QE-JAN"), QUARTERS),
        (QUARTERS,),
        (ends("13W-SAT", 40),),
        (RETAIL_MONTHS,),
        (ends("ME", 30), ends("BME", 30), ends("MS", 30)),
        (ends("W-MON"), ends("W-FRI")),
        (ends("B", 90), ends("D", 120), ends(pd.offsets.CDay(weekmask="1111001"), 90)),
        (ends("B", 90), ends("B", 90) + pd.Timedelta("16h")),
        (ends("B", 90), ends("B", 90).union([pd.Timestamp("2008-02-09")])),
    ],
)
def test_each_unit_has_its_own_period_ends(calendars):
    data = panel(*calendars)
    expected = data.assign(before=data.groupby("firm").x.shift()).dropna()
    model = bh.ols("y ~ lag(x)", data.sample(frac=1, random_state=0), unit="firm", errors="HC1")
    assert model.stats.nobs == len(expected)
    close(column(model), np.polyfit(expected.before, expected.y, 1)[::-1])


def test_a_missing_year_or_a_short_one_breaks_only_its_own_lag():
    moved = ends("YE-JUN", 5).append(ends("YE-DEC", 6, "2012-07-01"))
    data = panel(ends("YE-JUN").delete(4), moved, *[ends("YE-DEC")] * 3)
    model = bh.ols("y ~ lag(x)", data, unit="firm", errors="HC1")
    assert model.stats.nobs == len(data) - 5 - 2


def test_errors_by_period_join_the_units_own_ends():
    data = panel(*[ends("ME", 30), ends("BME", 30), ends("MS", 30)] * 4)
    numbered = data.assign(end=np.tile(np.arange(30), 12))
    got, expected = (bh.ols("y ~ x", own, time="end", unit="firm") for own in (data, numbered))
    close(column(got, "std_error"), column(expected, "std_error"))


def test_period_numbers_skip_gaps_and_fall_back_on_ranks():
    for times, expected in (([3, 4, 5, 8], [0, 1, 2, 5]), ([0, 1, 50, 170], [0, 1, 2, 3])):
        assert list(period_numbers(Column(np.array(times)), None, np.arange(4))) == expected

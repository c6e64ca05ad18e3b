"""The rows of a fit by groups, against a fit of each group on its own."""

import numpy as np
import pandas as pd
import pytest
from support import close

import betahat as bh


def panel():
    """In no order, with a gap, a row without a date, a date of one row and one without a sector."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2020", periods=6, freq="MS")
    data = pd.DataFrame({"date": np.repeat(days, 20), "firm": np.tile(np.arange(20), 6)})
    data["sector"] = np.where(data.date == days[1], data.firm % 2, data.firm % 3).astype(str)
    data["size"], data["y"] = rng.normal(size=(2, 120))
    data.loc[4, "y"], data.loc[50, "date"] = np.nan, pd.NaT
    return data[:101].sample(frac=1, random_state=0)


def one_at_a_time(fit, formula, data, by, **options):
    fitted = pd.Series(np.nan, data.index)
    for _, rows in data.groupby(by):
        if len(rows) > 1:
            model = fit(formula, rows, **options)
            fitted[rows.index[model.rows]] = model.fitted
    return fitted


@pytest.mark.filterwarnings("ignore:The prediction")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ size + sector + offset(firm)", {}),
        ("y ~ size", {"weights": "firm + 1"}),
        ("y ~ poly(size, 2)", {"errors": "HC3"}),
        ("y ~ size", {"absorb": "sector"}),
    ],
)
def test_rows_come_back_in_their_own_order(formula, options):
    data = panel()
    fits = bh.ols(formula, data, by="date", **options)
    expected = one_at_a_time(bh.ols, formula, data, "date", **options)
    close(fits.fitted, expected)
    close(fits.residuals, data.y - expected)
    used = data[expected.notna()][::-1]
    close(fits.predict(used), expected[used.index])


def test_a_glm_gives_its_means():
    data = panel().dropna().assign(count=lambda rows: np.exp(rows.y).round())
    fits = bh.glm("count ~ size", data, family="poisson", by=["sector"])
    expected = one_at_a_time(bh.glm, "count ~ size", data, "sector", family="poisson")
    close(fits.fitted, expected)
    close(fits.predict(data), expected)


@pytest.mark.parametrize("errors", [None, "HC3"])
def test_a_cross_section_takes_in_the_other_groups(errors):
    data = panel().dropna().query("date < '2020-06'")
    by_date = data.groupby("date")["size"]
    data["made"] = (by_date.rank() - 0.5) / by_date.transform("count")
    fits = bh.ols("y ~ rank(size, by = date)", data, by="sector", errors=errors)
    expected = one_at_a_time(bh.ols, "y ~ made", data, "sector")
    close(fits.fitted, expected)
    close(fits.predict(data), expected)


@pytest.mark.filterwarnings("ignore:The prediction")
def test_fits_by_date_take_their_lags_from_the_other_dates():
    data = panel().dropna(subset="date")
    earlier = data.assign(date=data.date + pd.offsets.MonthBegin()).set_index(["firm", "date"])
    data = data.join(earlier["size"].rename("made"), on=["firm", "date"])
    fits = bh.ols("y ~ lag(size)", data, by="date", time="date", unit="firm")
    expected = one_at_a_time(bh.ols, "y ~ made", data.dropna(), "date").reindex(data.index)
    close(fits.fitted, expected)
    close(fits.predict(data), expected)


def test_new_rows_need_a_group_that_was_fitted():
    data = panel().dropna()
    fits = bh.ols("y ~ size", data, by=["date", "sector"])
    close(fits.predict(data.loc[[70, 3]]), pd.Series(fits.fitted, data.index)[[70, 3]])
    with pytest.raises(bh.BetahatError, match="No fit was made"):
        fits.predict(data.loc[[21]].assign(sector="2"))
    with pytest.raises(bh.BetahatError, match="by 'sector'"):
        fits.predict(data.drop(columns="sector"))
    with pytest.warns(bh.BetahatWarning, match="has no fit"):
        assert np.isnan(fits.predict(data.loc[[100]])).all()


@pytest.mark.parametrize("size", [1, 2])
def test_groups_that_are_all_too_small_are_refused_without_a_fit(size, monkeypatch):
    monkeypatch.setattr("betahat.linear.grouped.map_showing", None)
    x = np.random.default_rng(0).normal(size=50_000)
    with pytest.raises(bh.BetahatError, match="No group could be fitted"):
        bh.ols("y ~ x", {"g": np.arange(x.size) // size, "x": x, "y": x**2}, by="g")

"""Which rows a fit uses, how other vectors line up with them, and what later edits do."""

import numpy as np
import pandas as pd
import pytest
from support import autoregress, close, column, printed, wave

import betahat as bh


def test_values_that_are_not_finite_are_refused():
    data = wave().assign(p=lambda d: d.i - 2.5)
    with pytest.raises(bh.BetahatError, match=r"log\(p\).*3 rows \(0, 1, 2.*p is not positive"):
        bh.ols("y ~ log(p)", data)
    with pytest.raises(bh.BetahatError, match=r"^sqrt\(p\).*negative"):
        bh.ols("y ~ I(sqrt(p) > 2)", data)
    data.loc[3, "y"] = np.inf
    with pytest.raises(bh.BetahatError, match="'y' is infinite in row 3"):
        bh.ols("y ~ x", data)


def test_a_dropped_row_needs_no_valid_transform():
    data = wave()
    data.loc[0, "y"] = np.nan
    assert bh.ols("y ~ log(i)", data).stats.nobs == 39


def test_clusters_and_weights_lose_the_same_rows():
    data = wave()
    data.loc[[3, 17], "x"] = np.nan
    model = bh.ols("y ~ x + z", data, errors="CR1", cluster=data.i.to_numpy() // 4)
    printed(column(model, "std_error"), (0.0443825, 0.0532304, 0.0810547))
    assert "38 used, 2 dropped (2 missing x)" in str(model)
    assert list(model.rows) == list(data.dropna().index)
    close(
        column(bh.ols("y ~ x", data, weights=1 + data.i)),
        column(bh.ols("y ~ x", data.dropna(), weights="1 + i")),
    )


def test_labelled_vectors_are_matched_by_label():
    data, weights = wave(), pd.Series(1 + np.arange(40))[::-1]
    expected = (0.959050, 2.001902, -0.811444)
    printed(column(bh.ols("y ~ x + z", data, weights=weights)), expected)
    printed(
        column(bh.ols("y ~ x + z", {"x": data.x, "z": data.z, "y": data.y[::-1]}, weights=weights)),
        expected,
    )
    clustered = [bh.ols("y ~ x", data, cluster=c).vcov for c in (data.i // 7, (data.i // 7)[::-1])]
    close(*clustered)
    with pytest.raises(bh.BetahatError, match="row labels"):
        bh.ols("y ~ x", {"x": data.x.to_numpy(), "y": data.y.to_numpy()}, weights=weights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.r_[-1.0, np.ones(39)]}, "negative or not finite in row 0"),
        ({"weights": "i / i"}, "not finite in row 0"),
        ({"weights": np.ones(39)}, "39 values"),
        ({"weights": np.zeros(40)}, "all weights are 0"),
        ({"wieghts": "i"}, "Did you mean 'weights'"),
        ({"covtype": "HC3"}, "Did you mean 'errors'"),
        ({"errors": "HC4"}, "not available"),
        ({"errors": "HC3", "cluster": "g"}, "would ignore cluster"),
        ({"errors": "HC3", "lags": 2}, "belongs to"),
        ({"errors": "CR1"}, "needs clusters"),
        ({"cluster": np.ones(40)}, "one cluster"),
        ({"cluster": "gg"}, "Did you mean 'g'"),
        ({"unit": "g"}, "needs time="),
        ({"time": "g"}, "dates or numbers"),
        ({"time": np.arange(40) // 2}, "repeats in 2 rows.*unit="),
        ({"level": 95}, "level must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_no_option_is_ignored(options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols("y ~ x", wave(), **options)


def test_time_sets_the_order():
    data = wave(200).assign(
        y=lambda d: d.x + autoregress(d.e, 0.6), day=pd.date_range("2020-01-01", periods=200)
    )
    shuffled = data.iloc[37 * np.arange(200) % 200]
    model = bh.ols("y ~ x", shuffled, time="day", errors="HAC", lags=4)
    printed(column(model, "std_error"), (0.103552, 0.0773287))
    printed(model.check()["durbin_watson"].statistic, 0.778338)
    close(model.residuals, shuffled.y - model.predict(shuffled), atol=1e-12)
    close(model.influence()["residual"], model.residuals, atol=1e-12)
    close(bh.ols("y ~ x", shuffled).with_errors("HAC", lags=4, time="day").vcov, model.vcov)


@pytest.mark.parametrize(
    "edit", [lambda x: x.put(5, 0.25), np.ndarray.sort, lambda x: x.put(5, np.nan)]
)
@pytest.mark.parametrize("rows", [40, 70_000])
def test_an_edit_in_place_is_noticed(edit, rows):
    data = {name: values.to_numpy().copy() for name, values in wave(rows).items()}
    model = bh.ols("y ~ x + z", data)
    edit(data["x"])
    for later in (model.check, model.influence, model.with_errors, lambda: model.residuals):
        with pytest.raises(bh.BetahatError, match="'x' has changed"):
            later()


def test_replacing_columns_or_rows_does_no_harm():
    data = wave()
    model = bh.ols("y ~ x + z", data)
    expected = bh.ols("y ~ x + z", wave(), cluster="g")
    data["x"] = 0.0
    data.index = data.index[::-1]
    close(model.residuals, expected.residuals)
    close(model.with_errors(cluster="g").vcov, expected.vcov)

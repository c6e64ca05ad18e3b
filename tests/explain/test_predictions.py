"""Predictions along a column, against the model's own predictions and statsmodels' intervals."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import close, wave

import betahat as bh
from betahat.explain.joint import tukey_level, tukey_p_value, tukey_p_values

DATA = wave(240)


def test_the_band_is_the_confidence_interval_of_the_mean():
    table = bh.ols("y ~ x * g", DATA).predictions("x", by="g", level=0.9).table
    peer = smf.ols("y ~ x * g", DATA).fit().get_prediction(table).summary_frame(alpha=0.1)
    assert list(table.columns) == ["x", "g", "prediction", "low", "high"]
    close(table[["prediction", "low", "high"]], peer[["mean", "mean_ci_lower", "mean_ci_upper"]])
    close([table.x.min(), table.x.max()], [DATA.x.min(), DATA.x.max()])


def test_other_predictors_are_averaged_over_or_held():
    model, peer = bh.ols("y ~ x + z", DATA), smf.ols("y ~ x + z", DATA).fit()
    for at, z in (({}, DATA.z.mean()), ({"z": 0.5}, 0.5)):
        table = model.predictions("x", at={"x": [-1, 0, 1], **at}).table
        rows = pd.DataFrame({"x": [-1, 0, 1], "z": z})
        close(table[["low", "high"]], peer.get_prediction(rows).conf_int())


FORMULA = "y ~ x + z + g"
MODELS = {
    "ols": lambda: bh.ols("y ~ poly(x, 2) * z + g + offset(e)", DATA),
    "iv": lambda: bh.iv("y ~ x + g | z + g", DATA),
    "absorbed": lambda: bh.ols("y ~ x + z", DATA, absorb="g"),
    "ridge": lambda: bh.ridge(FORMULA, DATA, penalty=1),
    "knn": lambda: bh.knn(FORMULA, DATA, n_neighbors=5),
    "forest": lambda: bh.forest(FORMULA, DATA, n_estimators=5),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_gives_its_own_mean_prediction(name):
    model = MODELS[name]()
    result = model.predictions("x", by="g", at={"x": [-0.5, 0.5]})
    table = result.table
    expected = [
        model.predict(DATA[DATA.g == g].assign(x=x)).mean()
        for x, g in zip(table.x, table.g, strict=True)
    ]
    close(table.prediction, expected)
    assert table.low.notna().all() == (name in ("ols", "iv"))
    assert result.plot().axes[0].has_data()
    assert model.predictions("g").plot().axes[0].has_data()


def test_a_saved_model_takes_the_rows_as_data(tmp_path):
    model = bh.ols(FORMULA, DATA)
    model.save(tmp_path / "model.bh", calibrate=False)
    again = bh.load(tmp_path / "model.bh").predictions("g", DATA)
    close(again.table["high"], model.predictions("g").table.high)
    assert again.plot().axes[0].has_data()


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("xx", {}, "Did you mean 'x'"),
        (["x", "z"], {}, "one column"),
        ("x", {"by": "x"}, "cannot group by it"),
        ("x", {"at": 3}, "values by column"),
        ("x", {"level": 95}, "level"),
    ],
)
def test_bad_options_are_explained(column, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols(FORMULA, DATA).predictions(column, **options)


@pytest.mark.parametrize("n_means", [3, 8, 50])
@pytest.mark.parametrize("df", [2, 11.5, 400])
def test_tukeys_allowance_is_the_studentized_range(n_means, df):
    for t in (0.7, 2.5, 4.5):
        expected = stats.studentized_range.sf(t * np.sqrt(2), n_means, df)
        close(tukey_p_value(2 * stats.t.sf(t, df), n_means, df), expected, 1e-4)
    critical = stats.t.ppf(0.5 + tukey_level(0.95, n_means, df) / 2, df)
    close(stats.studentized_range.cdf(critical * np.sqrt(2), n_means, df), 0.95, 1e-5)


def test_many_tukey_p_values_at_once_match_the_studentized_range():
    t, df = np.linspace(0.5, 7, 300), np.linspace(8, 500, 300)
    adjusted = tukey_p_values(2 * stats.t.sf(t, df), 25, df)
    close(adjusted[::50], stats.studentized_range.sf(2**0.5 * t[::50], 25, df[::50]), 1e-5)

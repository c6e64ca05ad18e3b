"""Predictions, effects and files of mixed models."""

import numpy as np
import polars as pl
import pytest
from mixed.grouped_data import covariance_of, dense_of, study
from numpy.testing import assert_allclose

import betahat as bh

DATA = study(60, 600).assign(y=lambda data: data.y + data.item_effect)
MODEL = bh.mixed("y ~ x + arm + (x | g) + (1 | item)", DATA)


def test_a_known_group_has_its_effect_and_a_new_one_none():
    assert_allclose(MODEL.predict(DATA), MODEL.fitted)
    assert_allclose(MODEL.fitted + MODEL.residuals, DATA.y)
    fixed = MODEL.design_matrix() @ MODEL.coefficients.estimate.to_numpy()
    assert_allclose(MODEL.predict(DATA.assign(g="new", item=np.nan)), fixed)
    assert_allclose(MODEL.predict(DATA[["x", "arm"]], groups=False), fixed)
    with pytest.warns(bh.BetahatWarning, match="predicted for a new"):
        assert_allclose(MODEL.predict(DATA[["x", "arm"]]), fixed)


def test_the_errors_of_predictions_are_hendersons_and_a_little_more():
    dense = dense_of(MODEL, DATA, {"g": (DATA.g, ["one", "x"]), "item": (DATA.item, ["one"])})
    both = np.hstack([dense.x, dense.z])
    equations = both.T @ both / MODEL.stats.sigma**2
    equations[4:, 4:] += np.linalg.inv(dense.g)
    known = np.sqrt(np.vecdot(both @ np.linalg.inv(equations), both))
    ratios = MODEL.predict_interval(DATA, kind="confidence").std_error / known
    assert ratios.min() >= 1 - 1e-9
    assert ratios.mean() < 1.03

    columns = np.column_stack([np.ones(600), DATA.x])
    new = np.vecdot(columns @ covariance_of(MODEL, "g"), columns) + covariance_of(MODEL, "item")[0]
    new += np.vecdot(dense.x @ dense.vcov, dense.x)
    errors = MODEL.predict_interval(DATA, kind="confidence", groups=False).std_error
    assert_allclose(errors, np.sqrt(new), 0.01)


def test_original_units_give_the_lognormal_mean():
    data = DATA.assign(y=np.exp(DATA.y / 3))
    model = bh.mixed("log(y) ~ x + (1 | g)", data)
    mean = np.exp(model.predict(data, groups=False) + model.variance_components.variance.sum() / 2)
    assert_allclose(model.predict(data, groups=False, original_units=True), mean, 1e-3)


def test_effects_and_curves_are_those_of_an_average_group():
    slope, row = MODEL.effects("x").table.iloc[0], MODEL.coefficients.iloc[1]
    assert (slope.estimate, slope.ci_low) == pytest.approx((row.estimate, row.ci_low))
    curve = MODEL.predictions("x", at={"x": [0.5]}).table.prediction[0]
    assert curve == pytest.approx(MODEL.predict(DATA.assign(x=0.5), groups=False).mean())


def test_a_saved_model_predicts_and_takes_its_rows_again(tmp_path):
    MODEL.save(tmp_path / "model.bh")
    loaded, new = bh.load(tmp_path / "model.bh"), DATA.assign(g=DATA.g + 30)
    assert_allclose(loaded.predict_interval(new), MODEL.predict_interval(new))
    assert repr(loaded) == repr(MODEL)
    assert_allclose(loaded.with_data(DATA).residuals, MODEL.residuals)
    with pytest.raises(bh.BetahatError, match="'g' has changed"):
        loaded.with_data(new)


def test_a_query_keeps_the_columns_of_the_groups():
    assert_allclose(MODEL.predict(pl.from_pandas(DATA).lazy()), MODEL.fitted)


def test_validation_knows_a_row_by_its_group():
    result = bh.cross_validate(MODEL)
    assert MODEL.stats.sigma < result.rmse < 1.3 * MODEL.stats.sigma


def test_the_plot_has_a_panel_for_each_term_and_the_table_has_the_variances():
    assert len(MODEL.plot(group="g").axes) == 2
    assert len(MODEL.plot(group="item").axes[0].get_yticklabels()) == 7
    assert "SD of x" in repr(bh.table(MODEL))

import numpy as np
import pytest
from support import close, wave

import betahat as bh


@pytest.mark.parametrize("fit", [bh.bagging, bh.forest])
def test_rows_that_no_tree_left_out_are_not_scored(fit):
    data = wave().assign(y=lambda d: d.y + 100)
    model = fit("y ~ x + z", data, n_estimators=3)
    is_scored = ~np.isnan(model.oob_predictions)
    predictions, outcome = model.oob_predictions[is_scored], data.y[is_scored]
    assert 20 < model.oob.nobs == is_scored.sum() < 40
    assert data.y.min() <= predictions.min() <= predictions.max() <= data.y.max()
    mse = np.mean((predictions - outcome) ** 2)
    close([model.oob.rmse, model.oob.r2], [mse**0.5, 1 - mse / outcome.var(ddof=0)])
    assert f"on {is_scored.sum()} rows" in str(model)


@pytest.mark.parametrize(("start", "step"), [(1.7e9, 1.0), (0.0, 1e-10)])
def test_a_split_lies_between_its_two_rows_at_any_scale(start, step):
    i = np.arange(100)
    model = bh.tree("y ~ x", {"x": start + step * i, "y": 1.0 * (i >= 50)})
    close(model.predict({"x": start + step * np.array([49, 49.4, 49.6, 50])}), [0, 0, 1, 1])


@pytest.mark.parametrize("rows", [4, 2_000])  # walked, and swept
@pytest.mark.parametrize("fit", [bh.tree, bh.bagging, bh.forest, bh.boost])
def test_a_gap_that_training_lacked_goes_with_most_of_the_rows(fit, rows, tmp_path):
    i = np.arange(400)
    data = {"x": i % 100, "g": np.where(i % 7, "usual", "rare")}
    data["y"] = 10.0 * (data["x"] >= 20) + 100.0 * (data["g"] == "rare")
    fit("y ~ x + g", data).save(tmp_path / "m.bh")
    model = bh.load(tmp_path / "m.bh")
    new = {
        "x": [np.nan, 5, np.nan, 50] * (rows // 4),
        "g": ["rare", None, None, "usual"] * (rows // 4),
    }
    predictions = model.predict(new)
    close(predictions[:4], [110, 0, 10, 10], atol=2)
    close(model.predict_interval(new)["prediction"], predictions)
    close(model.contributions(new).sum_horizontal(), predictions, atol=1e-9)


def test_a_row_with_such_a_gap_has_a_path():
    model = bh.tree("y ~ x", wave(), max_depth=1)
    steps = model.path({"x": [np.nan]})
    close(steps["value"].to_numpy()[-1], model.predict({"x": [np.nan]})[0])

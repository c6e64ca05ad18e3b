"""What the ensembles promise by default: quantiles that hold, and no row's outcome in a file."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from support import close

import betahat as bh

FORMULA = "y ~ a + b + c"


def sample(rows, seed, noise=1.0):
    rng = np.random.default_rng(seed)
    a, b, c, e = rng.normal(size=(4, rows))
    y = np.sin(2 * a) + b * c + noise * e * np.exp(c / 3)
    return {"a": a, "b": b, "c": c, "t": np.arange(rows), "y": y}


@pytest.mark.parametrize("quantile", [0.1, 0.9])
@pytest.mark.parametrize(
    ("rows", "repeats", "options"), [(300, 8, {}), (600, 8, {"time": "t"}), (16_000, 1, {})]
)
@pytest.mark.simulation
def test_a_quantile_has_its_share_of_new_outcomes_under_it(quantile, rows, repeats, options):
    new, shares = sample(20_000, 99), []
    for seed in range(repeats):
        model = bh.boost(
            FORMULA, sample(rows, seed), quantile=quantile, n_estimators=100, **options
        )
        shares.append(np.mean(new["y"] <= model.predict(new)))
        assert model.n_estimators == 100
    close(np.mean(shares), quantile, atol=0.02)


@pytest.mark.parametrize("options", [{}, {"max_depth": 30}, {"max_features": 1}])
@pytest.mark.parametrize("fit", [bh.forest, bh.bagging])
def test_a_saved_forest_holds_no_rows_outcome(fit, options, tmp_path):
    data = sample(300, 0, noise=0)
    data["a"][::7] = np.nan
    fit(FORMULA, data, n_estimators=40, **options).save(tmp_path / "m.bh")
    with np.load(tmp_path / "m.bh") as arrays:
        numbers = [array.ravel() for array in arrays.values() if array.dtype == float]
    assert not np.isin(data["y"], np.concatenate(numbers)).any()


def test_leaves_of_one_row_are_given_on_request():
    data = sample(100, 0)
    model = bh.forest(FORMULA, data, n_estimators=20, min_samples_leaf=1)
    assert np.isin(data["y"], model._trees.values).all()


@pytest.mark.simulation
def test_without_them_a_forest_is_as_accurate_and_its_out_of_bag_error_as_honest():
    new, errors = sample(10_000, 99, noise=0.1), []
    for seed in range(6):
        data = sample(600, seed, noise=0.1)
        x, new_x = (np.column_stack([own[name] for name in "abc"]) for own in (data, new))
        peer = RandomForestRegressor(50, random_state=0).fit(x, data["y"])
        model = bh.forest(FORMULA, data, n_estimators=100)
        on_new = [np.std(own - new["y"]) for own in (model.predict(new), peer.predict(new_x))]
        errors.append([*on_new, model.oob.rmse])
    ours, theirs, out_of_bag = np.mean(errors, axis=0)
    assert "half with random cuts" in str(model)
    assert ours < theirs
    close(out_of_bag, ours, rtol=0.15)

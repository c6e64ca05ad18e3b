import dataclasses
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from support import close, wave

import betahat as bh

MODELS = {
    "tree": bh.tree,
    "bagging": partial(bh.bagging, n_estimators=20),
    "forest": partial(bh.forest, n_estimators=20),
    "boost": partial(bh.boost, n_estimators=30),
    "blend": bh.boost,
}
each_model = pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)


def rmse(model, data):
    return np.sqrt(np.mean((model.predict(data) - data.y) ** 2))


@each_model
def test_new_rows_go_by_name_and_are_checked(fit):
    model = fit("y ~ x + z + g", wave())
    new = wave(3)[["g", "z", "x"]].assign(x=lambda d: d.x.where(d.index != 1))
    predictions = model.predict(new)
    close(predictions[[0, 2]], model.fitted[[0, 2]])
    assert model.fitted.min() <= predictions[1] <= model.fitted.max()
    with pytest.raises(bh.BetahatError, match="'g' is 'q'"):
        model.predict(new.assign(g="q"))


@each_model
def test_missing_predictors_are_routed(fit):
    data = wave(400).assign(x=lambda d: d.x.where(d.i % 5 > 0), y=lambda d: 10.0 * (d.i % 5 == 0))
    model = fit("y ~ x + z", data)
    assert model.stats.nobs == 400
    close(model.predict({"x": [np.nan, 0.3], "z": 0.0}), [10, 0], atol=1)


@each_model
def test_units_and_offsets_do_not_matter(fit):
    data, new = wave(300).assign(k=lambda d: d.i % 9 * 2), wave(500).assign(k=lambda d: d.i % 17)

    def moved(frame):
        return frame.assign(
            x=frame.x * 1e-12, z=frame.z + 1e6, k=frame.k * 0.1 + 7, y=frame.y * 1e9 + 1e12
        )

    expected = fit("y ~ x + z + k + g", data).predict(new)
    close(
        (fit("y ~ x + z + k + g", moved(data)).predict(moved(new)) - 1e12) / 1e9,
        expected,
        atol=1e-8,
    )


@pytest.mark.parametrize(
    "fit",
    [
        *MODELS.values(),
        partial(MODELS["boost"], loss="huber", subsample=0.7, max_features=2),
        partial(MODELS["boost"], quantile=0.3, weights="1 + i"),
    ],
)
def test_threads_change_no_digit(fit):
    data = wave(21_000).assign(x=lambda d: d.x.where(d.i % 7 > 0))
    one, two = (fit("y ~ x + z + g", data, n_jobs=jobs).predict(data) for jobs in (1, 2))
    assert (one == two).all()


@pytest.mark.parametrize(
    "feature", [1.7e9 + np.arange(100), 1e-10 * np.arange(100), 1e15 + np.arange(100) / 8]
)
def test_features_keep_their_full_precision(feature):
    data = {"x": feature, "y": 1.0 * (np.arange(100) >= 50)}
    assert bh.tree("y ~ x", data).n_leaves == 2
    for model in (bh.tree("y ~ x", data), bh.boost("y ~ x", data, n_estimators=1, learning_rate=1)):
        close(model.predict(data), data["y"], atol=1e-12)


@pytest.mark.parametrize(
    "fit",
    [
        partial(bh.tree, min_samples_leaf=1),
        partial(bh.boost, n_estimators=5, learning_rate=1, min_samples_leaf=1),
    ],
)
def test_one_huge_outcome_does_not_flatten_the_others(fit):
    data = wave(20_000).assign(
        y=lambda d: np.where(d.i == 0, 1e13, np.sign(d.x.round(1))),
        x=lambda d: d.x.round(1).where(d.i > 0, -5),
    )
    close(fit("y ~ x", data).fitted[1:], data.y[1:], atol=1e-2)


def test_small_data_and_categories():
    assert rmse(bh.boost("y ~ x + z", wave(30)), wave(200)) < 0.6 * wave(200).y.std()
    model = bh.tree("I(i %% 2) ~ g", wave(), max_depth=1)
    assert sorted(model.rules["rule"]) == ["g in {a, c}", "g in {b, d}"]
    close(model.residuals, 0)


@each_model
@pytest.mark.parametrize("effect", [0, 1])
def test_thousands_of_levels_are_used_but_not_overfitted(fit, effect):
    rng = np.random.default_rng(0)
    levels, x = np.arange(30_000) % 2_000, rng.normal(size=30_000)
    y = 2 * (x > 0) + effect * rng.choice([-1, 1], 2_000)[levels] + rng.normal(size=30_000)
    data = pd.DataFrame({"x": x, "id": [f"s{level}" for level in levels], "y": y})
    model = fit(
        "y ~ x + id", data[:20_000], **({"n_estimators": 60} if fit is MODELS["boost"] else {})
    )
    assert rmse(model, data[20_000:]) < (1.1 if effect else 1.03)


@each_model
def test_weights_decide_between_conflicting_rows(fit):
    data = pd.DataFrame(
        {
            "x": np.arange(600) // 300,
            "y": np.arange(600) % 2 * 10.0,
            "w": np.arange(600) % 2 * 8 + 1,
        }
    )
    close(fit("y ~ x", data, weights="w").predict({"x": [0, 1]}), 9, atol=0.15)


def test_a_tree_prunes_itself_and_explains_a_prediction():
    data = wave(600).assign(y=lambda d: 3 * (d.x > 0.2) + 3 * (d.x > 0.2) * (d.g == "b") + d.e)
    model = bh.tree("y ~ x + z + g", data)
    assert model.n_leaves == 3
    assert bh.tree("e ~ x + z", data).n_leaves == 1
    path = model.path(data.iloc[[1]])
    assert (path.condition[1][:7], path.condition[2], path.value[2]) in [
        (t, "g is b", model.fitted[1]) for t in ("x > 0.1", "x > 0.2")
    ]


@pytest.mark.parametrize("shape", [lambda b: np.sin(300 * b), lambda b: 10 * (b > 0.3217)])
def test_a_forest_matches_scikit_learn_on_skewed_and_fine_columns(shape):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.lognormal(0, 2, 30_000), "b": rng.random(30_000)})
    data["y"] = shape(data.b) + np.sqrt(data.a) / 5 + 0.1 * rng.normal(size=30_000)
    options, train, test = (
        {"n_estimators": 40, "max_features": 2, "min_samples_leaf": 5},
        data[:20_000],
        data[20_000:],
    )
    peer = RandomForestRegressor(**options, random_state=0).fit(train[["a", "b"]], train.y)
    assert rmse(bh.forest("y ~ .", train, **options), test) < 1.03 * np.sqrt(
        np.mean((peer.predict(test[["a", "b"]]) - test.y) ** 2)
    )


def test_monotone_constraints_hold_everywhere():
    model = bh.boost(
        "y ~ x + z + e",
        wave(500).assign(y=lambda d: np.sin(4 * d.x) + d.x - d.z + d.e),
        monotone={"x": 1, "z": -1},
    )
    x, z, e = np.meshgrid(*[np.linspace(-1, 1, 25)] * 3, indexing="ij")
    surface = model.predict({"x": x.ravel(), "z": z.ravel(), "e": e.ravel()}).reshape(x.shape)
    assert np.diff(surface, axis=0).min() >= -1e-12 <= 0 < np.diff(surface, axis=0).max()
    assert np.diff(surface, axis=1).max() <= 1e-12


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_robust_losses_ignore_wild_outcomes(loss):
    dirty = wave(1000).assign(y=lambda d: d.y + 500 * (d.i % 19 == 0))
    assert rmse(bh.boost("y ~ x + z", dirty, loss=loss), wave(1500)[1000:]) < 0.45


def test_a_quantile_covers_its_share():
    new = wave(6000)[3000:]
    close(
        np.mean(new.y <= bh.boost("y ~ x + z", wave(3000), quantile=0.9).predict(new)),
        0.9,
        atol=0.03,
    )


def test_l2_shrinks_a_leaf_as_rows_at_zero_would():
    model = bh.boost(
        "y ~ x",
        {"x": [0] * 10 + [1] * 10, "y": [-1] * 10 + [1] * 10},
        n_estimators=1,
        learning_rate=1,
        l2_regularization=30,
    )
    close(model.predict({"x": [0, 1]}), [-0.25, 0.25])


def test_with_a_time_boosting_stops_on_the_latest_rows():
    data = wave(1000).assign(y=lambda d: np.where(d.i < 800, 1, -1) * d.x)
    assert (
        bh.boost("y ~ x", data, time="i").n_estimators == 0 < bh.boost("y ~ x", data).n_estimators
    )


@each_model
def test_saved_models_predict_the_same(fit, tmp_path):
    data = wave(300).assign(
        many=lambda d: "s" + (d.i % 70).astype(str), x=lambda d: d.x.where(d.i % 9 > 0)
    )
    (model := fit("y ~ x + poly(z, 2) + g + many", data)).save(tmp_path / "m.bh")
    loaded = bh.load(tmp_path / "m.bh")
    assert (loaded.predict(data) == model.predict(data)).all()
    assert str(loaded) == str(model)


def test_a_damaged_tree_is_refused_or_stays_in_bounds(tmp_path):
    rng, model, refused = (
        np.random.default_rng(0),
        bh.boost("I(y + 3 * (i %% 2)) ~ x + g", wave(200), n_estimators=8, max_leaf_nodes=4),
        0,
    )
    for _ in range(150):
        name = rng.choice(["nodes", "starts", "subsets"], p=[0.8, 0.15, 0.05])
        damaged = getattr(model._trees, name).copy()
        damaged.view(np.uint8)[rng.integers(damaged.nbytes)] = rng.choice([0, 1, 2, 3, 7, 127, 255])
        dataclasses.replace(
            model, _trees=dataclasses.replace(model._trees, **{name: damaged})
        ).save(tmp_path / "m.bh")
        try:
            loaded = bh.load(tmp_path / "m.bh")
        except bh.BetahatError:
            refused += 1
            continue
        swept = loaded.predict(wave(1200))
        assert np.abs(swept).max() < 10
        close(loaded.predict(wave(50)), swept[:50])
        close(loaded.contributions(wave(5)).shape, (5, 3))
    assert 30 < refused < 150


def fitted_sum(name):
    return MODELS[name]("y ~ x + z + g", wave(6000)).fitted.sum()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_are_safe_in_threads_and_after_fork():
    names = ["tree", "forest", "boost"] * 2
    expected = list(map(fitted_sum, names))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(fitted_sum, names)) == expected
    if hasattr(os, "fork"):
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(fitted_sum, names).get(120) == expected


@pytest.mark.parametrize(
    "fit", [bh.boost, partial(bh.forest, max_features=1, min_samples_leaf=200)]
)
def test_ctrl_c_ends_a_fit_and_its_threads(fit, request):
    # A run that was started in the background ignores SIGINT, and would fit on for hours.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(partial(signal.signal, signal.SIGINT, inherited))
    data = wave(200_000)
    fit("y ~ x + z", data, n_estimators=2)
    threads, started = threading.active_count(), time.monotonic()
    ended = threading.Event()

    def press():
        """Again if need be, since Python discards an interrupt that lands in a finalizer."""
        delay = 0.5
        while not ended.wait(delay):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            delay = 10

    (user := threading.Thread(target=press)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            fit("y ~ x + z", data, n_estimators=100_000)
    finally:
        ended.set()
        user.join()
    assert threading.active_count() == threads
    assert time.monotonic() - started < 60  # the whole fit would take many minutes


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        (bh.bagging, {"n_estimator": 3}, "bagging.*Did you mean 'n_estimators'"),
        (bh.forest, {"max_features": 3}, "from 1 to 2"),
        (bh.tree, {"max_depth": 0}, "max_depth must"),
        (bh.boost, {"loss": "quantile"}, "go together"),
        (bh.boost, {"monotone": {"g": 1}}, "no numeric predictor"),
        (bh.boost, {"learning_rate": 0}, "learning_rate must"),
    ],
)
def test_faulty_options_are_explained(fit, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        fit("y ~ x + g", wave(), **options)


@each_model
@pytest.mark.parametrize("rows", [2, 3, 12])
def test_tiny_or_constant_data_still_fits(fit, rows):
    data = wave(rows).assign(flat=1.0, empty=np.nan)
    assert np.isfinite(fit("y ~ x + flat + empty + g", data).predict(data)).all()
    close(fit("flat ~ x", data).predict(data), 1)

"""Correct models, and the same with one fault planted. Each gives a table and its options."""

import numpy as np
from scipy.signal import lfilter

FORMULA = "y ~ x + z"


def correct(n, rng):
    x, z, e = rng.normal(size=(3, n))
    return {"x": x, "z": z, "y": 1 + x - 0.5 * z + e}, {}


def correct_skewed(n, rng):
    x, z = rng.lognormal(sigma=0.6, size=n), rng.integers(2, size=n)
    return {"x": x, "z": z, "y": x + z + rng.normal(size=n)}, {}


def correct_over_time(n, rng):
    data, _ = correct(n, rng)
    return data | {"t": np.arange(n)}, {"time": "t"}


def correct_clustered(n, rng):
    count = max(n // 25, 10)
    c = rng.integers(count, size=n)
    x, z, e = rng.normal(size=(3, count))[:, c] + [[0], [1], [1]] * rng.normal(size=(3, n))
    return {"x": x, "z": z, "c": c, "y": x + z + e}, {"cluster": "c"}


def spread(n, rng):
    x, (z, e) = rng.uniform(size=n), rng.normal(size=(2, n))
    return {"x": x, "z": z, "y": x + z + (1 + 2 * x) * e}, {}


def persistence(n, rng):
    x, z, e = rng.normal(size=(3, n))
    return {"x": x, "z": z, "t": np.arange(n), "y": x + z + lfilter([1], [1, -0.5], e)}, {
        "time": "t"
    }


def square(n, rng):
    data, _ = correct(n, rng)  # y has variance 2.25, and x^2 has 2
    return data | {"y": data["y"] + (2.25 / 9 / 2) ** 0.5 * data["x"] ** 2}, {}


def overlap(n, rng):
    x, other, e = rng.normal(size=(3, n))
    z = 0.99 * x + (1 - 0.99**2) ** 0.5 * other
    return {"x": x, "z": z, "y": x + z + e}, {}


def outlier(n, rng):
    data, _ = correct(n, rng)
    data["x"][0], data["z"][0] = 4, 0
    data["y"][0] = 5 + 2 * (n + 16) / (4 * n**0.5)  # moves the slope by 2 / sqrt(n)
    return data, {}


CORRECT = (correct, correct_skewed, correct_over_time, correct_clustered)
PLANTED = {
    spread: "constant variance",
    persistence: "autocorrelation",
    square: "linearity",
    overlap: "multicollinearity",
    outlier: "influence",
}


def _series(rho, n, rng):
    return lfilter([1], [1, -rho], rng.normal(size=n + 200))[200:]


def _clear(x, noise, **others):
    """An outcome on whose `x` least squares has a t of about 5."""
    return {"x": x, "y": 5 * noise.std() / (x.std() * x.size**0.5) * x + noise, **others}


def with_bystanders(n, rng):
    """The table has ids, groups and dates that have nothing to do with the errors."""
    others = {
        "id": np.arange(n),
        "site": rng.integers(12, size=n).astype(str),
        "school_id": rng.integers(n // 5, size=n),
        "age": rng.integers(18, 70, size=n),
        "date": np.datetime64("2000-01-01") + np.arange(n),
    }
    return _clear(rng.normal(size=n), rng.normal(size=n), **others), {}


def with_an_omitted_score(n, rng):
    score = rng.integers(1, 21, size=n)
    return _clear(rng.normal(size=n), 0.15 * score + rng.normal(size=n), score=score), {}


def with_heavy_tails(n, rng):
    return _clear(rng.normal(size=n), rng.standard_t(5, size=n)), {}


def with_rounding(n, rng):
    data = _clear(rng.integers(2, size=n) * 1.0, 5 * rng.normal(size=n))
    return data | {"y": np.round(data["y"] + 50)}, {}


def with_a_persistent_predictor(n, rng):
    return _clear(_series(0.9, n, rng), rng.normal(size=n), t=np.arange(n)), {"time": "t"}


def with_a_trending_predictor(n, rng):
    x = np.linspace(0, 3, n) + rng.normal(size=n)
    return _clear(x, rng.normal(size=n), t=np.arange(n)), {"time": "t"}


def with_a_seasonal_predictor(n, rng):
    x = 2 * np.sin(np.arange(n) * np.pi / 6) + rng.normal(size=n)
    return _clear(x, rng.normal(size=n), t=np.arange(n)), {"time": "t"}


def in_a_panel(n, rng):
    unit, t = np.divmod(np.arange(n), 5)
    data = _clear(rng.normal(size=n), rng.normal(size=n)[unit] + rng.normal(size=n))
    return data | {"unit": unit, "t": t}, {"time": "t", "unit": "unit"}


REAL_EFFECTS = (
    with_bystanders,
    with_an_omitted_score,
    with_heavy_tails,
    with_rounding,
    with_a_persistent_predictor,
    with_a_trending_predictor,
    with_a_seasonal_predictor,
    in_a_panel,
)
"""Correct models of "y ~ x"."""


def _over_time(x, y):
    return {"x": x, "y": y, "t": np.arange(x.size)}, {"time": "t"}


def _sharing(pattern, rho, rng):
    return _over_time(*(pattern + _series(rho, pattern.size, rng) for _ in "xy"))


def two_walks(n, rng):
    return _over_time(*rng.normal(size=(2, n)).cumsum(axis=1))


def two_trends(n, rng):
    return _sharing(np.linspace(0, 4, n), 0.3, rng)


def a_shared_season(n, rng):
    return _sharing(np.array([1.5, 0, -1, 0.5, -1, 2, -2])[np.arange(n) % 7], 0.3, rng)


def a_shared_shift(n, rng):
    return _sharing(2.5 * (np.arange(n) > 0.6 * n), 0.0, rng)


def trends_without_time(n, rng):
    data, _ = two_trends(n, rng)
    order = rng.permutation(n)
    dates = np.datetime64("2000-01-01") + 7 * data.pop("t")
    return {name: values[order] for name, values in (data | {"week": dates}).items()}, {}


def repeats_without_cluster(n, rng):
    group = rng.integers(n // 6, size=n)
    x, shared = rng.normal(size=(2, n))[:, group]
    return {"g": group, "x": x, "y": shared + rng.normal(size=n)}, {}


def a_dividend_yield(n, rng):
    shocks, other = rng.normal(size=(2, n + 1))
    return _over_time(lfilter([1], [1, -0.99], shocks)[:-1], (0.3 * other - 0.95 * shocks)[1:])


def a_table_stacked_thrice(n, rng):
    return dict(zip("xy", np.tile(rng.normal(size=(2, n // 3)), 3), strict=True)), {}


NO_EFFECT = (
    two_walks,
    two_trends,
    a_shared_season,
    a_shared_shift,
    trends_without_time,
    repeats_without_cluster,
    a_dividend_yield,
    a_table_stacked_thrice,
)
"""In "y ~ x", x only seems to matter."""

"""Hard designs, with exact rational arithmetic as the answer."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import statsmodels.formula.api as smf
from support import BASE_ERRORS, BASE_ESTIMATES, close, column, printed, wave
from threadpoolctl import threadpool_info

import betahat as bh


def exact_solution(matrix, outcome, weights):
    rational = np.vectorize(Fraction, otypes=[object])
    x, y, w = rational(matrix), rational(outcome), rational(weights)
    system = (x.T * w) @ np.column_stack([x, y])
    for pivot in range(len(system)):
        row = system[pivot] / system[pivot, pivot]
        system = system - np.outer(system[:, pivot], row)
        system[pivot] = row
    return system[:, -1].astype(float), float(w @ (y - x @ system[:, -1]) ** 2)


@pytest.mark.parametrize("repeats", [1, 1500])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("noise", [1e-9, 1.0, 1e6])
@pytest.mark.parametrize(("degree", "start"), [(1, 1e9), (3, 1990.0), (6, 1.0), (9, 0.5)])
def test_polynomials_keep_their_digits(degree, start, noise, weighted, repeats):
    rng = np.random.default_rng(degree)
    matrix = np.vander(start + rng.uniform(0, 10, 30), degree + 1, increasing=True)
    outcome = matrix @ rng.normal(size=degree + 1) + noise * rng.normal(size=30)
    weights = rng.uniform(0.1, 3, 30) if weighted else np.ones(30)
    data = {f"x{k}": np.tile(matrix[:, k], repeats) for k in range(1, degree + 1)}
    model = bh.ols(
        "y ~ .",
        data | {"y": np.tile(outcome, repeats)},
        weights=np.tile(weights, repeats) if weighted else None,
    )
    estimates, rss = exact_solution(matrix, outcome, weights)
    close(column(model), estimates, 1e-13 if repeats == 1 else 1e-11)
    close(model.stats.rss, rss * repeats, 1e-9)


@pytest.mark.parametrize("unit", [1e7, 1e15, 1e-15, 1e100, 1e-100])
def test_units_only_scale_their_coefficient(unit):
    model = bh.ols("y ~ x + z", wave().assign(x=lambda d: d.x * unit))
    printed(column(model) * [1, unit, 1], BASE_ESTIMATES)
    printed(column(model, "std_error") * [1, unit, 1], BASE_ERRORS)
    tests, plain = model.check().tests, bh.ols("y ~ x + z", wave()).check().tests
    close(
        [test.statistic for test in tests.values()],
        [test.statistic for test in plain.values()],
        1e-7,
    )


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_units_beyond_floating_point_are_refused(unit):
    with pytest.raises(bh.BetahatError, match=r"values of x are too.*Rescale"):
        bh.ols("y ~ x + z", wave().assign(x=lambda d: d.x * unit))


def test_a_large_offset_is_not_a_constant():
    data = wave().assign(t=lambda d: 1.7e9 + d.i, y=lambda d: 3 + 0.5 * d.i + 0.5 * d.e)
    model = bh.ols("y ~ t", data)
    printed([column(model)[1], column(model, "std_error")[1]], [0.5016626, 0.00481395])
    close(model.predict_interval(data), bh.ols("y ~ i", data).predict_interval(data), 1e-12)


def test_an_aliased_column_is_tied_to_what_it_repeats():
    data = wave().assign(s=lambda d: d.x + d.z)
    model = bh.ols("y ~ x + z + s", data)
    printed(column(model), (*BASE_ESTIMATES, np.nan))
    printed(column(model, "std_error"), (*BASE_ERRORS, np.nan))
    assert np.isnan(column(model, "p_value")[3])
    assert model.aliased == {"s": ("x", "z")}
    assert "s is not estimable: it repeats 'x', 'z'" in str(model)
    with pytest.warns(bh.BetahatWarning, match="relation is broken"):
        predictions = model.predict({"x": [1, 1, 0], "z": [1, 1, 0], "s": [0, 2, 0]})
    printed(predictions, [np.nan, sum(BASE_ESTIMATES), BASE_ESTIMATES[0]])


@pytest.mark.parametrize(
    ("columns", "repeats"),
    [
        (lambda d: (d.x, d.z, 0 * d.x + 0.1), ("(Intercept)",)),
        (lambda d: (d.x, d.z, 0 * d.x), ()),
        (lambda d: (d.x, d.z, 1.8 * d.x + 32), ("(Intercept)", "a")),
        (lambda d: (d.x + 1e9, d.z + 1e9, d.x - d.z), ("a", "b")),
        (lambda d: (d.x.astype("f4"), d.z.astype("f4"), (d.x + d.z).astype("f4")), ("a", "b")),
    ],
)
def test_aliasing_is_found_through_rounding(columns, repeats):
    data = wave().assign(**dict(zip("abc", columns(wave()), strict=True)))
    model = bh.ols("y ~ a + b + c + e", data)
    assert model.aliased == {"c": repeats}
    close(model.predict(data), data.y, atol=1e-5)


def test_too_few_rows_or_too_many_columns():
    with pytest.raises(bh.BetahatError, match="Too few rows"):
        bh.ols("y ~ x + z + i", wave(3))
    with pytest.raises(bh.BetahatError, match="h alone makes 49,999 columns"):
        bh.ols("y ~ x + h", wave(100_000).assign(h=lambda d: (d.i // 2).astype(str)))


def test_an_exact_fit_gives_no_p_values():
    model = bh.ols("y ~ x + z", wave().assign(y=lambda d: 1 + 2 * d.x))
    assert np.isnan(column(model, "p_value")).all()
    with pytest.raises(bh.BetahatError, match="exactly"):
        model.check()


def test_threads_change_no_digit_and_leave_blas_as_it_was():
    data, before = wave(150_000), [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        models = list(
            pool.map(
                lambda jobs: bh.ols("y ~ x * g + z", data, errors="HC3", n_jobs=jobs),
                [1, 2, 2, None],
            )
        )
    for model in models[1:]:
        assert model.coefficients.equals(models[0].coefficients)
    assert [library["num_threads"] for library in threadpool_info()][: len(before)] == before


@pytest.mark.parametrize("unit", [1e7, 1e15, 1e-15])
def test_units_change_no_test_or_fit_and_draw_no_complaint(unit):
    model = bh.ols("y ~ x + z", wave().assign(x=lambda d: d.x * unit))
    peer = smf.ols("y ~ x + z", wave()).fit()
    close(column(model, "p_value"), peer.pvalues)
    close(model.fitted, peer.fittedvalues)
    close([model.stats.r2, model.stats.f, model.stats.df_resid], [peer.rsquared, peer.fvalue, 37])
    assert not model.aliased
    assert "estimable" not in str(model)


def test_memory_follows_the_rows_and_a_design_too_large_takes_none():
    data = wave(20_000).assign(h=lambda d: (d.i // 2).astype(str))
    tracemalloc.start()
    try:
        for errors in ("HC2", "HC3"):
            bh.ols("y ~ x + z", data, errors=errors).influence()
        with pytest.raises(bh.BetahatError, match="h alone makes"):
            bh.ols("y ~ x + h", data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6  # the hat matrix would take 3.2 GB, and the dummies half of that


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("offset", [0.0, 1e3])
@pytest.mark.parametrize("gap", [1e-2, 1e-5])
def test_nearly_collinear_columns_of_a_large_table_keep_their_digits(
    gap, offset, weighted, intercept
):
    rng, repeats = np.random.default_rng(7), 1000
    x = rng.normal(size=(40, 7))
    outcome = x @ rng.normal(size=7) + rng.normal(size=40)
    x[:, 2] = 0.3 * x[:, 0] - 1.7 * x[:, 1] + gap * x[:, 2]
    x[:, 5] = x[:, 4] + gap * x[:, 5]
    x += offset
    weights = rng.uniform(0.1, 3, 40) if weighted else np.ones(40)
    data = {f"x{k}": np.tile(x[:, k], repeats) for k in range(7)}
    model = bh.ols(
        "y ~ ." if intercept else "y ~ 0 + .",
        data | {"y": np.tile(outcome, repeats)},
        weights=np.tile(weights, repeats) if weighted else None,
    )
    matrix = np.column_stack([np.ones(40), x]) if intercept else x
    estimates, rss = exact_solution(matrix, outcome, weights)
    close(column(model), estimates, 1e-11)
    close(model.stats.rss, rss * repeats, 1e-11)
    # A coefficient's variance is the errors' over the RSS of its column on the others.
    left = exact_solution(np.delete(matrix, -2, axis=1), matrix[:, -2], weights)[1]
    variance = rss / left / (40 * repeats - matrix.shape[1])
    close(column(model, "std_error")[-2], variance**0.5, max(1e-9, 1e-15 * offset / gap))

"""Standard errors, against their definitions written out in full."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import close, column, printed, wave

import betahat as bh


def matrices(data):
    return np.column_stack([np.ones(len(data)), data.x, data.z]), data.y.to_numpy()


def test_few_clusters_use_their_own_degrees_of_freedom():
    model = bh.ols("y ~ x + z", wave(), errors="CR1", cluster=np.arange(40) // 4)
    printed([column(model, "ci_low")[1], column(model, "ci_high")[1]], (1.907994, 2.131267))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "classical"),
        ({"cluster": np.arange(400) // 8}, "jackknife"),
        ({"cluster": np.arange(400) // 10}, "jackknife"),
        ({"cluster": np.maximum(np.arange(400), 200)}, "jackknife"),
        ({"time": "i"}, "cosine"),
        ({"time": np.arange(400) // 4, "unit": "g"}, "jackknife"),
        ({"lags": 3}, "HAC"),
    ],
)
def test_defaults(options, expected):
    assert bh.ols("y ~ x", wave(400), **options).errors == expected
    assert bh.analyze(
        "y ~ x", wave(400), compare=False, **options
    ).model.errors == expected.replace("classical", "HC3")


def test_leverage_one_leaves_only_its_own_term_undefined():
    model = bh.ols("y ~ x + z + I(i == 7)", wave(), errors="HC3")
    printed(column(model, "std_error"), (0.0548770, 0.0852442, 0.0752696, np.nan))
    assert "row 7" in str(model)
    assert list(np.flatnonzero(np.isnan(model.influence()["cooks_d"]))) == [7]
    assert np.isfinite(model.predict_interval(wave())).all(axis=None)


@pytest.mark.parametrize("sizes", [[1, 2, 2, 5, 9, 21], [4] * 10, [1] * 40])
def test_the_jackknife_equals_refits_with_hansens_adjustment(sizes):
    data = wave().assign(
        c=np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    )
    x, y = matrices(data)
    full = np.linalg.pinv(x)
    # Each row of moves[g] maps the outcome to one coefficient's change without cluster g.
    moves = np.array(
        [np.linalg.pinv(x * (data.c != g).to_numpy()[:, None]) - full for g in range(len(sizes))]
    )
    model = bh.ols("y ~ x + z", data, cluster="c", errors="jackknife")
    close(model.vcov, (moves @ y).T @ (moves @ y))
    for term in range(3):
        form = moves[:, term] @ moves[:, term].T
        scale = np.sqrt(np.trace(form) / (full[term] @ full[term]))
        df = np.trace(form) ** 2 / np.trace(form @ form)
        expected = 2 * stats.t.sf(abs(column(model, "statistic")[term]) * scale, df)
        close(
            [model.degrees_of_freedom[term], column(model, "p_value")[term]], [df, expected], 1e-7
        )


def test_the_jackknife_allows_for_cluster_dummies():
    data = wave()
    model = bh.ols("y ~ x + g", data, cluster="g", errors="jackknife")
    slopes = np.array([smf.ols("y ~ x + g", data[data.g != g]).fit().params["x"] for g in "abcd"])
    close(
        column(model, "std_error"),
        [np.nan, np.linalg.norm(slopes - column(model)[1]), *[np.nan] * 3],
    )


def test_the_cosine_estimator():
    data = wave(200)
    x, y = matrices(data)
    scores, count = x * (y - x @ np.linalg.lstsq(x, y)[0])[:, None], 13
    waves = (
        np.sqrt(2 / 200)
        * np.cos(np.pi * np.outer(np.arange(count) + 1, np.arange(200) + 0.5) / 200)
        @ scores
    )
    bread = np.linalg.inv(x.T @ x)
    model = bh.ols("y ~ x + z", data, time="i", errors="cosine")
    close(model.vcov, bread @ (200 * waves.T @ waves / count) @ bread)
    close(model.degrees_of_freedom, count)
    assert model.stats.f_df == (2, 12)


def test_a_panel_sums_its_scores_by_period():
    data = bh.example("grunfeld").to_pandas()
    options = {"time": (data.year - 1935).to_numpy(), "maxlags": 2, "use_correction": False}
    peer = smf.ols("invest ~ value", data).fit(cov_type="hac-groupsum", cov_kwds=options)
    close(bh.ols("invest ~ value", data, time="year", unit="firm", lags=2).vcov, peer.cov_params())


def test_adjusted_hc3_has_a_groups_own_degrees_of_freedom():
    model = bh.ols("y ~ 0 + I(i < 5)", wave(), errors="HC3", adjust=True)
    close(model.degrees_of_freedom, [34, 4])


@pytest.mark.parametrize("groups", [30, 40_000])
def test_many_blocks_agree_with_statsmodels(groups):
    rng = np.random.default_rng(1)
    data = wave(90_000).assign(w=rng.uniform(1, 2, 90_000), c=rng.integers(groups, size=90_000))
    data.loc[::11, "x"] = np.nan
    model, complete = bh.ols("y ~ x + z", data, weights="w"), data.dropna()
    peer = smf.wls("y ~ x + z", complete, weights=complete.w)
    close(model.vcov, peer.fit().cov_params(), 1e-7)
    close(model.with_errors("HC3").vcov, peer.fit(cov_type="HC3").cov_params(), 1e-7)
    clustered = peer.fit(cov_type="cluster", cov_kwds={"groups": complete.c})
    close(model.with_errors("CR1", cluster="c").vcov, clustered.cov_params(), 1e-7)
    close(
        model.with_errors(lags=5).vcov,
        peer.fit(cov_type="HAC", cov_kwds={"maxlags": 5}).cov_params(),
        1e-7,
    )


def test_scores_that_cancel_give_no_standard_error():
    assert np.isnan(column(bh.ols("y ~ g", wave(), cluster="g", errors="CR1"), "std_error")).all()


def test_leverage_one_is_given_as_the_reason():
    model = bh.ols("y ~ x + z + I(i == 7)", wave(), errors="HC3")
    without = smf.ols("y ~ x + z", wave().drop(7)).fit(cov_type="HC3")
    close(column(model, "std_error")[:3], without.bse)
    for result in (model, model.check()):
        assert "leverage 1" in " ".join(str(result).split())


def test_a_panels_newey_west_tests_count_periods_not_rows():
    model = bh.ols("y ~ e", wave(), time=np.arange(40) // 4, unit="g", lags=2)
    close(column(model, "p_value"), 2 * stats.t.sf(np.abs(column(model, "statistic")), 9))


def test_a_negative_two_way_variance_gives_way_to_the_sum():
    data = wave(36).assign(a=lambda d: d.i // 6, b=lambda d: d.i % 6)
    data["y"] = (-1.0) ** (data.a + data.b) + 0.1 * data.e  # cancels along both ways
    by_a, by_b, by_both = (
        smf.ols("y ~ x", data).fit(cov_type="cluster", cov_kwds={"groups": data[way]}).cov_params()
        for way in "abi"
    )
    assert np.diag(by_a + by_b - by_both).min() < 0
    model = bh.ols("y ~ x", data, cluster=["a", "b"], errors="CR1")
    close(model.vcov, by_a + by_b)
    assert "negative variance" in " ".join(str(model).split())


def test_the_two_way_jackknife_has_the_fewer_degrees_of_freedom():
    data = wave(120).assign(a=lambda d: d.i // 24, b=lambda d: d.i % 12)
    data["y"] += np.sin(data.a * 2) * (1 + data.x + data.z) + np.cos(data.b)
    x, y = matrices(data)
    full = np.linalg.pinv(x)
    by_a, by_b, by_both = (
        np.array([np.linalg.pinv(x * (codes != g)[:, None]) - full for g in np.unique(codes)])
        for codes in (data.a.to_numpy(), data.b.to_numpy(), (12 * data.a + data.b).to_numpy())
    )
    first, second, twice = ((moves @ y).T @ (moves @ y) for moves in (by_a, by_b, by_both))
    forms = [np.einsum("gtn,htn->tgh", moves, moves) for moves in (by_a, by_b)]
    df = [np.einsum("tgg->t", form) ** 2 / np.square(form).sum(axis=(1, 2)) for form in forms]
    model = bh.ols("y ~ x + z", data, cluster=["a", "b"], errors="jackknife")
    close(model.vcov, first + second - twice)
    close(model.degrees_of_freedom, np.minimum(*df).clip(max=5 - 1), 1e-7)


def test_the_jackknifes_degrees_of_freedom_with_fewer_clusters_than_terms():
    data = wave().assign(c=np.repeat(range(3), [8, 12, 20]))
    x = np.column_stack([matrices(data)[0], data.i])
    moves = np.array(
        [np.linalg.pinv(x * (data[["c"]] != g).to_numpy()) - np.linalg.pinv(x) for g in range(3)]
    )
    forms = np.einsum("gtn,htn->tgh", moves, moves)
    df = np.einsum("tgg->t", forms) ** 2 / np.square(forms).sum(axis=(1, 2))
    close(bh.ols("y ~ x + z + i", data, cluster="c").degrees_of_freedom, df.clip(max=3 - 1), 1e-7)


def test_units_that_are_named_afterwards_go_with_the_time_of_the_table_or_of_the_fit():
    data = wave().assign(firm=np.arange(40) // 5, step=np.arange(40) % 5)
    data["date"] = np.datetime64("2020-01-01") + data.step.to_numpy()
    want = column(bh.ols("y ~ x", data, time="step", unit="firm"), "std_error")
    close(column(bh.ols("y ~ x", data).with_errors(unit="firm"), "std_error"), want)
    undated = bh.ols("y ~ x", data.drop(columns="date"), time="step", unit="firm", errors="HC1")
    close(column(undated.with_errors(unit="firm"), "std_error"), want)

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close, column, wave

import betahat as bh


def clustered(count):
    rng = np.random.default_rng(1)
    c = np.repeat(np.arange(count), rng.integers(3, 15, count))
    x = rng.normal(size=count)[c] + rng.normal(size=c.size)
    return pd.DataFrame(
        {"c": c, "x": x, "y": 0.4 * x + rng.normal(size=count)[c] + rng.normal(size=c.size)}
    )


def enumerated_p(data, slope, points=(-1, 1)):
    """The restricted wild bootstrap-t, over every pattern of signs."""
    x, members = np.c_[np.ones(len(data)), data.x], pd.get_dummies(data.c).to_numpy(float)
    solver = np.linalg.pinv(x)

    def t(outcomes):
        estimates = solver @ outcomes
        scores = members.T @ (solver[1][:, None] * (outcomes - x @ estimates))
        return np.abs(estimates[1] - slope) / np.linalg.norm(scores, axis=0)

    rest = (data.y - slope * data.x).to_numpy()
    signs = members @ np.array(list(itertools.product(points, repeat=members.shape[1]))).T
    resamples = (data.y.to_numpy() - rest + rest.mean())[:, None] + (rest - rest.mean())[
        :, None
    ] * signs
    return np.mean(t(resamples) >= t(data[["y"]].to_numpy()) - 1e-9)


def test_the_wild_interval_holds_what_the_enumerated_test_accepts():
    data = clustered(12)
    row = bh.ols("y ~ x", data, cluster="c").bootstrap(n_resamples=40_000).table.iloc[1]
    close(
        [enumerated_p(data, slope) for slope in (0, row.ci_low, row.ci_high)],
        [row.p_value, 0.05, 0.05],
        atol=0.005,
    )


@pytest.mark.parametrize("cluster", [None, "c"])
def test_pairs_agree_with_refits(cluster):
    data, rng = clustered(25), np.random.default_rng(5)
    units = list(data.groupby(cluster or data.index).indices.values())
    draws = (
        np.concatenate([units[i] for i in rng.integers(len(units), size=len(units))])
        for _ in range(3000)
    )
    x, y = data.x.to_numpy(), data.y.to_numpy()
    expected = np.quantile([np.polyfit(x[rows], y[rows], 1)[0] for rows in draws], [0.05, 0.95])
    row = (
        bh.ols("y ~ x", data, cluster=cluster)
        .bootstrap(method="pairs", level=0.9, n_resamples=9_999)
        .table.iloc[1]
    )
    close([row.ci_low, row.ci_high], expected, atol=0.04 * np.ptp(expected))


def test_a_rare_level_gets_no_interval_and_spoils_no_other():
    model = bh.ols("y ~ x + I(i == 7)", wave(200))
    table = model.bootstrap().table
    assert np.isnan(table.ci_low).tolist() == [False, False, True]
    close(
        table.ci_low[1],
        smf.ols("y ~ x", wave(200).drop(7)).fit(cov_type="HC1").conf_int()[0]["x"],
        atol=0.015,
    )


def test_nested_effects_are_resampled_like_their_dummies():
    data = clustered(15)
    absorbed = bh.ols("y ~ x", data, absorb="c", cluster="c").bootstrap().table
    dummies = bh.ols("y ~ x + factor(c)", data, cluster="c").bootstrap().table
    close(absorbed.iloc[0, 1:], dummies.iloc[1, 1:], 1e-6)
    close(absorbed.estimate, column(bh.ols("y ~ x + factor(c)", data))[1:2])


@pytest.mark.parametrize(
    ("options", "message"), [({"time": "i"}, "order in time"), ({"absorb": "g"}, "cannot refit")]
)
def test_what_resampling_would_get_wrong_is_refused(options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols("y ~ x", wave(), **options).bootstrap()


def test_the_pairs_p_value_is_twice_the_share_beyond_zero():
    data = wave().assign(y=lambda d: d.e + 0.25 * d.x)
    rows = np.random.default_rng(5).integers(40, size=(20_000, 40))
    x, y = data.x.to_numpy()[rows], data.y.to_numpy()[rows]
    beyond = np.mean(((x - x.mean(axis=1, keepdims=True)) * y).sum(axis=1) <= 0)
    assert 0.02 < beyond < 0.4
    close(bh.ols("y ~ x", data).bootstrap(n_resamples=20_000).table.p_value[1], 2 * beyond, 0.15)


def test_a_handful_of_clusters_gets_webbs_six_weights():
    data, points = clustered(5), [sign * (k / 2) ** 0.5 for sign in (-1, 1) for k in (1, 2, 3)]
    row = bh.ols("y ~ x", data, cluster="c").bootstrap(n_resamples=100_000, level=0.8).table.iloc[1]
    close(
        [enumerated_p(data, slope, points) for slope in (0, row.ci_low, row.ci_high)],
        [row.p_value, 0.2, 0.2],
        atol=0.005,
    )


@pytest.mark.parametrize("formula", ["y ~ x + h", "y ~ h", "y ~ x + I(i == 7) + h", "y ~ x:h"])
@pytest.mark.parametrize("cluster", [None, "c"])
def test_pairs_with_many_levels_equal_refits_of_the_same_draws(formula, cluster):
    rng, size = np.random.default_rng(2), 99
    data = pd.DataFrame(rng.normal(size=(400, 2)), columns=["x", "y"]).assign(
        i=np.arange(400),
        c=np.arange(400) // 4,
        h=[f"h{level:02}" for level in [24, *rng.integers(24, size=399)]],
        w=rng.uniform(0.5, 2, 400),
    )
    model = bh.ols(formula, data, cluster=cluster, weights="w")
    table = model.bootstrap(method="pairs", n_resamples=size, level=0.8, random_state=3).table
    units = data[cluster or "i"].to_numpy()
    x, refits = np.asarray(model.design_matrix()), []
    for drawn in np.random.default_rng([3, 0]).integers(units[-1] + 1, size=(size, units[-1] + 1)):
        roots = np.sqrt(np.bincount(drawn, minlength=drawn.size)[units] * data.w.to_numpy())
        solver = np.linalg.pinv(x * roots[:, None], rcond=1e-10)
        is_estimable = np.isclose(np.diag(solver @ (x * roots[:, None])), 1)
        refits.append(np.where(is_estimable, solver @ (data.y * roots), np.nan))
    ends = np.nanquantile(refits, [0.1, 0.9], axis=0, method="weibull")
    ends[:, np.isnan(refits).mean(axis=0) > 0.1] = np.nan
    assert 0 < np.isnan(ends[0]).sum() <= 2
    close(table[["ci_low", "ci_high"]].T, ends, 1e-8)

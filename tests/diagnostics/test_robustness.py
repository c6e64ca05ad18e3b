import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import close

import betahat as bh
from betahat.diagnostics.overturning import clean_count
from betahat.diagnostics.robustness import robustness_values


def with_t(n, t, seed=0):
    """Clean data whose slope has this classical t."""
    rng = np.random.default_rng(seed)
    x, e = rng.normal(size=(2, n))
    e -= np.polyval(np.polyfit(x, e, 1), x)
    return pd.DataFrame({"x": x, "y": t * e.std() / x.std() / (n - 2) ** 0.5 * x + e})


def p_without(data, rows, **options):
    return smf.ols("y ~ x", data.drop(list(rows))).fit(use_t=True, **options).pvalues["x"]


def test_the_published_darfur_figures():
    close(robustness_values(4.18445, 783, 0.95), [0.022, 0.139, 0.076], atol=5e-4)


def test_a_confounder_of_the_robustness_value_undoes_the_estimate():
    data = with_t(300, 5)
    share = bh.ols("y ~ x", data).robustness()["x"].robustness_value
    noise = smf.ols("n ~ x + y", data.assign(n=np.cos(data.index))).fit().resid
    x, e, noise = (
        (v - v.mean()) / v.std() for v in (data.x, smf.ols("y ~ x", data).fit().resid, noise)
    )
    data["u"] = share**0.5 * x + (1 - share) ** 0.5 * (share**0.5 * e + (1 - share) ** 0.5 * noise)
    close(smf.ols("y ~ x + u", data).fit().params["x"], 0, atol=1e-10)


@pytest.mark.parametrize(("n", "share"), [(200, 0.06), (28_000, 0.002)])
def test_clean_data_needs_the_expected_share_and_is_not_fragile(n, share):
    assert float(f"{clean_count(4 - 1.96, n) / n:.1g}") == share
    found = [
        bh.ols("y ~ x", with_t(n, 4, seed), errors="HC3").robustness()["x"] for seed in range(20)
    ]
    close(np.median([own.removal.count for own in found]) / n, share, 0.3)
    assert not any(own.is_fragile for own in found)


@pytest.mark.parametrize("errors", ["classical", "HC3"])
def test_the_set_is_confirmed_and_as_small_as_any(errors):
    data, options = with_t(22, 3.2, 3), {"cov_type": errors.replace("classical", "nonrobust")}
    removal = bh.ols("y ~ x", data, errors=errors).robustness()["x"].removal
    close(removal.p_value, p_without(data, removal.rows, **options))
    assert removal.p_value >= 0.05
    assert all(
        p_without(data, rows, **options) < 0.05
        for rows in itertools.combinations(range(22), removal.count - 1)
    )


def test_a_large_share_of_the_rows_is_not_a_few():
    own = bh.ols(
        "log(body_mass_g) ~ poly(flipper_length_mm, 2) * sex + species", bh.example("penguins")
    ).robustness()["speciesGentoo"]
    assert 0.05 * 333 < own.removal.count < own.clean_count / 3
    assert not own.is_fragile


def test_rows_that_mask_each_other_are_found():
    data = with_t(20_000, 0)
    data.loc[[5, 50, 500, 5000], ["x", "y"]] = [40, 30]
    result = bh.ols("y ~ x", data, errors="HC3").robustness()
    assert result["x"].removal.count <= 4
    assert set(result["x"].removal.rows) <= {5, 50, 500, 5000}
    assert result.fragile == ("x",)
    assert "as few as" in str(result)


def test_whole_clusters_are_removed():
    data = with_t(1200, 4).assign(c=np.arange(1200) // 20)
    result = bh.ols("y ~ x", data, errors="CR1", cluster="c").robustness()
    removal = result["x"].removal
    assert (result.unit, data.c[removal.rows].value_counts().tolist()) == (
        "cluster",
        [20] * removal.count,
    )
    kept = data.c.drop(removal.rows)
    close(
        removal.p_value,
        p_without(data, removal.rows, cov_type="cluster", cov_kwds={"groups": kept}),
    )


def test_significance_that_only_classical_errors_give_is_fragile():
    data = with_t(400, 0).assign(y=lambda d: d.y * d.x**2)
    data["y"] += (0.25 - np.polyfit(data.x, data.y, 1)[0]) * data.x
    own = bh.ols("y ~ x", data).robustness()["x"]
    close(own.p_values["HC3"], p_without(data, [], cov_type="HC3"))
    assert (own.is_significant, own.verdict, own.dissenting) == (True, "fragile", ("HC1", "HC3"))


def test_an_unclear_estimate_is_overturned_by_its_sign():
    data = with_t(200, 0.8)
    own = bh.ols("y ~ x", data).robustness()["x"]
    assert own.verdict == "unclear"
    assert smf.ols("y ~ x", data.drop(own.removal.rows)).fit().params["x"] < 0


@pytest.mark.parametrize(("t", "df"), [(4.0, 100), (3.0, 8), (9.0, 6), (40.0, 10)])
def test_the_robustness_value_is_the_least_that_undoes_significance(t, df):
    """By a search over confounders, with the bias and the standard error that each would give."""
    of_term, of_outcome = np.meshgrid(*[np.linspace(0, 0.999, 1000)] * 2)
    bias = np.sqrt(df * of_outcome * of_term / (1 - of_term))
    std_error = np.sqrt((1 - of_outcome) / (1 - of_term) * df / (df - 1))
    is_undone = (t - bias) / std_error <= stats.t.ppf(0.975, df - 1)
    least = np.maximum(of_term, of_outcome)[is_undone].min()
    close(robustness_values(t, df, 0.95)[2], least, atol=0.002)


def test_removed_rows_are_positions_in_the_data_as_given():
    data = with_t(60, 3).assign(day=lambda d: -d.index)
    data.loc[[0, 30], "x"] = np.nan
    removal = bh.ols("y ~ x", data, time="day", errors="classical").robustness()["x"].removal
    close(removal.p_value, p_without(data, removal.rows))


def test_errors_that_ignore_the_clusters_may_find_more_without_dissenting():
    data = with_t(30, 1).loc[np.arange(30).repeat(20)].reset_index(names="c")
    own = bh.ols("y ~ x", data, cluster="c").robustness()["x"]
    close(own.p_values["classical"], p_without(data, []))
    assert own.p_values["classical"] < 0.001
    assert (own.verdict, own.dissenting) == ("unclear", ())

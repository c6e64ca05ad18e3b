import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.oneway import anova_oneway

import betahat as bh

PENGUINS = bh.example("penguins").to_pandas()


def test_summaries_agree_with_pandas():
    table = bh.describe(PENGUINS).table.set_index(["variable", "level"])
    expected = PENGUINS.body_mass_g.agg(["count", "mean", "std", "min", "median", "max"])
    found = table.loc[("body_mass_g", ""), ["nobs", "mean", "sd", "min", "median", "max"]]
    assert list(found) == pytest.approx(list(expected))
    assert dict(table.loc["sex"].share) == pytest.approx(
        dict(PENGUINS.sex.value_counts(normalize=True))
    )


@pytest.mark.parametrize("by", ["sex", "species"])
def test_numbers_are_compared_by_welchs_test(by):
    groups = [group.dropna() for _, group in PENGUINS.groupby(by).bill_depth_mm]
    table = bh.describe(PENGUINS, "bill_depth_mm", by=by).table
    assert table.p_value[0] == pytest.approx(anova_oneway(groups, use_var="unequal").pvalue)
    means, pooled = [group.mean() for group in groups], np.mean([g.var() for g in groups]) ** 0.5
    assert table.std_difference[0] == pytest.approx(np.ptp(means) / pooled)


def test_levels_are_compared_by_pearsons_test_and_exactly_if_few():
    table = bh.describe(PENGUINS, "island", by="sex").table
    counts = pd.crosstab(PENGUINS.sex, PENGUINS.island)
    assert table.p_value[0] == pytest.approx(stats.chi2_contingency(counts).pvalue)
    few = {"arm": ["a"] * 8 + ["b"] * 8, "event": [1] * 6 + [0] * 9 + [1]}
    exact = stats.fisher_exact([[6, 2], [1, 7]]).pvalue
    assert bh.describe(few, by="arm").table["p_value"][0] == pytest.approx(exact, abs=0.006)


def test_columns_that_cannot_be_described_are_named():
    data = PENGUINS.assign(id=[f"n{row}" for row in range(len(PENGUINS))], nothing=np.nan, one=0.1)
    table = bh.describe(data, by="sex")
    assert {"id", "nothing"}.isdisjoint(table.table.variable)
    assert all(text in str(table) for text in ("id is left out", "nothing is left out", "11 rows"))
    assert table.table.query("variable == 'one'").p_value.isna().all()
    with pytest.raises(bh.BetahatError, match="344 groups"):
        bh.describe(data, by="id")
    with pytest.raises(bh.BetahatError, match="Did you mean 'island'"):
        bh.describe(data, ["iland"])


def test_skewed_values_in_a_small_group_are_not_taken_for_a_difference():
    rng = np.random.default_rng(0)
    data = {f"x{index}": rng.lognormal(size=75) for index in range(300)}
    table = bh.describe(data | {"arm": np.repeat([0, 1], [10, 65])}, by="arm").table
    assert (table["p_value"] < 0.05).mean() < 0.08  # Welch's own p-values give about 0.11

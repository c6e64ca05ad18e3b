"""Is the data right? Expected values come from statsmodels, on the table with the fault taken out."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close

import betahat as bh


def table(n=200, seed=0):
    x, z, e = np.random.default_rng(seed).normal(size=(3, n))
    return pd.DataFrame({"x": x, "z": z, "y": 20 + x + 0.5 * z + e})


def analysed(formula, data, **options):
    return bh.analyze(formula, data, compare=False, **options)


def failures(result):
    return {own.check: own for own in result.checks.findings if own.is_failed}


def test_the_outlier_test_is_bonferronis():
    data = table()
    data.loc[7, "y"] += 5
    peer = smf.ols("y ~ x + z", data).fit().outlier_test().loc[7]
    test = bh.ols("y ~ x + z", data).check()["outlier"]
    close([test.statistic, test.p_value], [peer["student_resid"], peer["bonf(p)"]])


@pytest.mark.parametrize("column", ["y", "x"])
def test_a_miscoded_row_comes_first_by_its_label_with_its_values_and_the_fit_without_it(column):
    data = table().set_axis(np.arange(200) + 5_000).sample(frac=1, random_state=1)
    data.loc[5_012, column] = 166.0
    analysis = analysed("y ~ x + z", data)
    first = analysis.checks.findings[0]
    assert (first.check, first.status) == ("outliers", "serious")
    assert "labelled 5012" in first.size
    assert f"{column} 166" in first.size
    without = smf.ols("y ~ x + z", data.drop(5_012)).fit()
    close(analysis.conclusions["x"].retests[0].estimate, without.params["x"])
    assert "poly(" not in str(analysis) + str(analysis.checks) + str(analysis.fixes)


def test_outliers_that_hide_each_other_are_found_together():
    data = table(60)
    data.loc[[3, 30, 41], "y"] += 14
    assert "3 rows" in failures(analysed("y ~ x + z", data))["outliers"].size


def test_a_group_that_drags_the_line_to_itself_is_no_curve():
    data = table(80)
    data.loc[:3, ["x", "y"]] = np.array([[7, 14], [7.2, 14.5], [7.1, 13.8], [7.4, 14.1]])
    analysis = analysed("y ~ x + z", data)
    assert analysis.checks.findings[0].check == "rows apart"
    without = smf.ols("y ~ x + z", data[4:]).fit()
    close(analysis.conclusions["x"].retests[0].estimate, without.params["x"])
    assert "poly(" not in " ".join(analysis.verdict)


@pytest.mark.parametrize("seed", range(4))
def test_the_tail_of_a_skewed_outcome_is_no_mistake(seed):
    data = table(seed=seed).assign(y=lambda d: np.exp(d.y - 20))
    assert not any(own.is_about_the_data for own in analysed("y ~ x + z", data).checks.urgent)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y > 20 ~ x + z", "y ~ x > 0"])
def test_copies_are_found_whatever_numbers_the_rows(formula):
    data = table()
    doubled = pd.concat([data, data], ignore_index=True).assign(row=np.arange(400))
    analysis = analysed(formula, doubled)
    assert failures(analysis)["duplicated rows"].status == "serious"
    retest, single = analysis.conclusions.terms[0].retests[0], analysed(formula, data)
    close(retest.p_value, single.conclusions.terms[0].p_value, 1e-4)


@pytest.mark.parametrize("family", ["gaussian", None])
def test_ties_among_few_values_are_no_copies(family):
    rng = np.random.default_rng(0)
    data = {"g": rng.choice(list("abc"), 500), "y": rng.poisson(2, 500)}
    assert "duplicated rows" not in failures(analysed("y ~ g", data, family=family))


@pytest.mark.parametrize("name", ["id", "CustomerID", "rownames", "obs"])
def test_an_id_is_no_predictor(name):
    data = table().sort_values("y").assign(**{name: np.arange(200) + 1})
    assert name in analysed("y ~ .", data).left_out
    analysis = analysed(f"y ~ . + {name}", data)
    assert failures(analysis)["id as a predictor"].subject == name
    assert analysis.conclusions[name].verdict == "fragile"


@pytest.mark.parametrize("name", ["dose", "lipid", "subject_age"])
def test_a_measurement_is_no_id(name):
    data = table().assign(**{name: np.arange(200) // 2})
    assert "id as a predictor" not in failures(analysed("y ~ .", data))


@pytest.mark.parametrize(
    "leak",
    [
        lambda y: np.exp(y / 2),
        lambda y: 1.2 * y + 0.02 * np.sin(np.arange(200)),
        lambda y: y > 19.5,
    ],
)
def test_the_outcome_in_disguise_is_found(leak):
    data = table().assign(w=lambda d: leak(d.y))
    analysis = analysed("y ~ x + z + w", data)
    assert analysis.checks.findings[0].check == "leaked outcome"
    (own,) = (own for own in analysis.conclusions.terms if own.term.startswith("w"))
    assert own.verdict == "fragile"
    retest = analysis.conclusions["x"].retests[0]
    close(retest.estimate, smf.ols("y ~ x + z", data).fit().params["x"])


def test_a_strong_cause_and_well_separated_groups_are_no_leaks():
    data = table().assign(y=lambda d: d.y + 100 * d.x)
    assert not analysed("y ~ x + z", data).checks.urgent
    data = table().assign(g=np.arange(200) % 2, y=lambda d: d.y + 15 * d.g)
    assert not analysed("y ~ x + z + g", data).checks.urgent


def test_dropped_rows_are_described_by_what_they_have_in_common():
    data = table(600)
    lost = data.y > 20.5
    found = failures(analysed("y ~ x + z", data.assign(z=data.z.mask(lost))))["dropped rows"]
    assert found.status == "serious"
    assert f"y averages {data.y[lost].mean():.3g} in them" in found.size
    at_random = data.assign(z=data.z.mask(np.arange(600) % 3 == 0))
    assert "dropped rows" not in failures(analysed("y ~ x + z", at_random))


def test_advice_never_repeats_the_formula():
    x = np.random.default_rng(0).uniform(0, 6, 2_000)
    noise = (0.2 + 0.1 * x) * np.random.default_rng(1).exponential(size=2_000)
    analysis = analysed("log(y) ~ x + I(x^2)", {"x": x, "y": np.exp(np.sin(2 * x) + noise)})
    assert {"linearity", "constant variance"} <= failures(analysis).keys()
    advice = " ".join(own.cure for own in analysis.checks.findings) + analysis.verdict[2]
    assert "log of the outcome" not in advice
    assert "poly(x, 2)" not in advice

"""Adjusted means and their pairs. Figures marked R are from emmeans 1.8.4."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import betahat as bh

PENGUINS = bh.example("penguins").drop_nulls()
DEEP = "I(bill_depth_mm > 17.5) ~ sex + island + body_mass_g"


def test_pairs_by_a_group_and_at_a_value_are_those_of_r():
    formula = "body_mass_g ~ log(flipper_length_mm) * species + sex * species + factor(year)"
    table = (
        bh.ols(formula, PENGUINS).pairs("species", by="sex", at={"flipper_length_mm": 200}).table
    )
    assert table.row(3)[:4] == ("Adelie", "Chinstrap", "male", 200)
    got = table.select("estimate", "std_error", "ci_low", "p_value")[[0, 3]].to_numpy()
    r = [
        [-172.4093537, 90.41179637, -385.29325903, 0.1383395508],
        [249.3598067, 66.66168846, 92.39798153, 6.346797412e-04],
    ]
    assert_allclose(got, r, rtol=1e-6)


def test_a_logit_is_averaged_on_its_link_and_compared_on_either_scale_as_in_r():
    model = bh.glm(DEEP, PENGUINS)
    mean = model.means("island").table.select("estimate", "std_error", "ci_low").row(0)
    assert_allclose(mean, [0.2763578366, 0.05124990009, 0.1877220763], rtol=1e-6)
    for scale, r in {
        None: [-0.29969783272, 0.08748854782, -0.5047447937, 0.00177596986],
        "ratio": [0.2810556354, 0.1098534758, 0.11244826435, 0.003341010015],
    }.items():
        table = model.pairs("island", scale=scale).table
        got = table.select("estimate", "std_error", "ci_low", "p_value").row(0)
        assert_allclose(got, r, rtol=1e-6)


def test_an_empty_cell_has_no_mean_and_counts_in_no_family():
    model = bh.ols("body_mass_g ~ species * island", PENGUINS)
    means = model.means("species")
    assert_allclose(
        means.table["estimate"], [(3709.659091 + 3701.363636 + 3708.510638) / 3, *[np.nan] * 2]
    )
    assert "not estimable" in str(means)
    assert "interacts with island" in str(means)
    tukey, plain = (
        model.pairs("species", by="island", adjust=how).table for how in ("tukey", "none")
    )
    assert tukey["estimate"].is_not_nan().sum() == 2
    assert_allclose(tukey["p_value"], plain["p_value"])


def test_unseen_pairs_of_an_interaction_factor_are_not_estimable():
    table = bh.ols("body_mass_g ~ interaction(species, island)", PENGUINS).means(
        ["species", "island"]
    )
    cells = PENGUINS.group_by("species", "island").agg(pl.col("body_mass_g").mean())
    known = table.table.filter(pl.col("estimate").is_not_nan())
    assert_allclose(known["estimate"], cells.sort("species", "island")["body_mass_g"])


def test_robust_pairs_of_one_factor_are_close_to_games_and_howell():
    table = (
        bh.ols("bill_depth_mm ~ species", PENGUINS, errors="HC3", adjust=True)
        .pairs("species")
        .table
    )
    a, b = (PENGUINS.filter(species=name)["bill_depth_mm"] for name in ("Adelie", "Chinstrap"))
    welch = stats.ttest_ind(a, b, equal_var=False)
    assert table["statistic"][0] == pytest.approx(welch.statistic, rel=0.01)
    expected = stats.studentized_range.sf(abs(table["statistic"][0]) * 2**0.5, 3, table["df"][0])
    assert table["p_value"][0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_absorbed_effects_give_the_answers_of_dummies(family):
    options = {"family": family, "errors": "classical"}
    absorbed = bh.glm("body_mass_g ~ species + bill_depth_mm", PENGUINS, absorb="year", **options)
    dummies = bh.glm("body_mass_g ~ species + bill_depth_mm + factor(year)", PENGUINS, **options)
    got = absorbed.pairs("species")
    want = dummies.pairs("species", scale=got.scale).table
    assert_allclose(got.table[:, 2:].to_numpy(), want[:, 2:].to_numpy(), rtol=1e-5, atol=1e-12)
    means = absorbed.means("species").table
    assert_allclose(means["estimate"], dummies.means("species").table["estimate"])
    assert means["ci_low"].is_nan().all()


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_the_means_of_classes_are_their_predicted_probabilities(family):
    model = bh.glm("factor(year) ~ sex + bill_depth_mm", PENGUINS, family=family)
    new = {"sex": ["female", "male"], "bill_depth_mm": [PENGUINS["bill_depth_mm"].mean()] * 2}
    want = model.predict_interval(new).sort("class", "row")
    got = model.means("sex").table.select("estimate", "ci_low", "ci_high", "std_error")
    assert_allclose(got.to_numpy(), want[:, 2:].to_numpy(), rtol=1e-8)


def test_a_column_of_two_values_counts_as_a_factor_and_an_offset_is_kept():
    data = PENGUINS.with_columns(male=(pl.col("sex") == "male").cast(int))
    formula = "body_mass_g ~ species + {} + offset(log(flipper_length_mm))"
    model = bh.glm(formula.format("male"), data, family="poisson")
    new = {"species": ["Adelie"] * 2, "male": [0, 1], "flipper_length_mm": [200] * 2}
    got = model.means("species", at={"flipper_length_mm": 200}).table["estimate"][0]
    assert got == pytest.approx(stats.gmean(model.predict(new)))


@pytest.mark.parametrize(
    ("factor", "options", "message"),
    [
        ("specis", {}, "Did you mean 'species'"),
        ("bill_depth_mm", {}, "has no levels"),
        ("island", {}, "absorbed"),
        ("species", {"by": "species"}, "only others"),
        ("species", {"adjust": "sidak"}, "not available"),
        ("species", {"scale": "ratio"}, "needs a log"),
        ("species", {"at": {"species": "Adelie"}}, "0 pairs"),
        ("species", {"at": {"species": ["Adelie", "Emperor"]}}, "not fitted on"),
        ("bill_depth_mm", {"at": {"bill_depth_mm": list(range(500))}}, "124,750 pairs"),
    ],
)
def test_a_bad_request_is_refused(factor, options, message):
    model = bh.ols("body_mass_g ~ species + bill_depth_mm", PENGUINS, absorb="island")
    with pytest.raises(bh.BetahatError, match=message):
        model.pairs(factor, **options)


def test_a_gam_has_the_means_of_mgcv_and_tests_of_its_other_terms():
    model = bh.gam("body_mass_g ~ s(flipper_length_mm) + species * sex", PENGUINS)
    assert_allclose(model.means("species").table["estimate"], [3928, 3838, 4746], atol=5)  # R
    table = bh.anova(model, type=3).table
    assert table["term"].to_list() == ["s(flipper_length_mm)", "species", "sex", "species:sex"]
    assert table["statistic"][2] == pytest.approx(model.pairs("sex").table["statistic"][0] ** 2)


def test_the_pair_of_a_mixed_model_is_the_paired_t_test():
    firms = bh.example("grunfeld").filter(pl.col("year").is_in([1940, 1950]))
    row = bh.mixed("log(invest) ~ factor(year) + (1 | firm)", firms).pairs("year").table
    paired = stats.ttest_rel(*(firms.filter(year=year)["invest"].log() for year in (1940, 1950)))
    assert_allclose(row.select("statistic", "p_value", "df").row(0), [*paired, 10], rtol=1e-4)


@pytest.mark.parametrize("fit", [bh.robust_regression, bh.quantile_regression])
def test_a_resistant_fit_answers_with_its_own_errors(fit):
    model = fit("body_mass_g ~ flipper_length_mm + sex", PENGUINS, cluster="bill_depth_mm")
    want = model.coefficients.row(2, named=True)
    assert model.pairs("sex").table["ci_low"][0] == pytest.approx(-want["ci_high"])
    assert model.estimate("exp(sexmale / 100)").table["ci_low"][0] == pytest.approx(
        np.exp(want["ci_low"] / 100)
    )
    assert model.standardized().table["p_value"][1] == pytest.approx(want["p_value"])
    assert bh.anova(model, type=3).table["statistic"][1] == pytest.approx(want["statistic"] ** 2)


def test_multinomial_means_have_the_errors_of_emmeans():
    """R's are for mass in kg. In grams, nnet's pseudo-inverse drops directions and gives 0.031."""
    table = bh.glm("island ~ sex + body_mass_g", bh.example("penguins")).means("sex").table
    want = [0.04776736, 0.04893938, 0.03974365, 0.05025880, 0.02418958, 0.03778885]
    assert table["std_error"].to_list() == pytest.approx(want, rel=1e-5)

"""Functions of coefficients, standardised coefficients and type III tests."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import betahat as bh

PENGUINS = bh.example("penguins").drop_nulls()
MODEL = bh.ols("body_mass_g ~ log(bill_length_mm) + poly(year, 2) + species * sex", PENGUINS)
B = dict(zip(MODEL.terms, MODEL.coefficients["estimate"], strict=True))


def row(model, text, **options):
    return model.estimate(text, **options).table.row(0, named=True)


def fieller_roots(model, top, bottom):
    places = [model.terms.index(top), model.terms.index(bottom)]
    (a, b), v = (
        model.coefficients["estimate"].to_numpy()[places],
        model.vcov[np.ix_(places, places)],
    )
    t2 = stats.t.ppf(0.975, model.stats.df_resid) ** 2
    return np.sort(
        np.roots([b * b - t2 * v[1, 1], -2 * (a * b - t2 * v[0, 1]), a * a - t2 * v[0, 0]])
    )


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("speciesGentoo-speciesChinstrap", B["speciesGentoo"] - B["speciesChinstrap"]),
        ("(Intercept) + 2*log(bill_length_mm)", B["(Intercept)"] + 2 * B["log(bill_length_mm)"]),
        ("poly(year,2)1 / Intercept", B["poly(year, 2)1"] / B["(Intercept)"]),
        ("sexmale + speciesGentoo:sexmale", B["sexmale"] + B["speciesGentoo:sexmale"]),
        ("log(`log(bill_length_mm)`)", np.log(B["log(bill_length_mm)"])),
        ("-sexmale^2", -(B["sexmale"] ** 2)),
    ],
)
def test_terms_are_written_as_the_table_shows_them(text, value):
    assert row(MODEL, text)["estimate"] == pytest.approx(value)


@pytest.mark.parametrize(
    ("name", "function"),
    {
        "plogis": special.expit,
        "qlogis": special.logit,
        "pnorm": special.ndtr,
        "atan": np.arctan,
        **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "log2", "log10")},
        **{name: getattr(np, name) for name in ("sqrt", "abs", "sin", "cos", "tanh")},
    }.items(),
)
def test_a_monotone_function_has_the_transformed_interval_and_the_delta_error(name, function):
    plain, got = row(MODEL, "sexmale / 1000"), row(MODEL, f"{name}(sexmale / 1000)")
    ends = np.sort(function([plain["ci_low"], plain["ci_high"]]))
    assert_allclose([got["ci_low"], got["ci_high"]], ends)
    slope = np.diff(function(plain["estimate"] + np.array([-1e-6, 1e-6])))[0] / 2e-6
    assert got["std_error"] == pytest.approx(abs(slope) * plain["std_error"])


def test_a_ratio_has_fiellers_interval_and_its_numerators_test():
    got = row(MODEL, "sexmale / speciesChinstrap:sexmale")
    roots = fieller_roots(MODEL, "sexmale", "speciesChinstrap:sexmale")
    assert_allclose([got["ci_low"], got["ci_high"]], roots)
    against_one = row(MODEL, "speciesGentoo:sexmale / sexmale - 1")["p_value"]
    assert against_one == pytest.approx(MODEL.test("speciesGentoo:sexmale = sexmale").p_value)


def test_a_weak_denominator_gives_no_bounds():
    result = MODEL.estimate("sexmale / poly(year, 2)1")
    assert result.table.select("ci_low", "ci_high").row(0) == (-np.inf, np.inf)
    low, high = fieller_roots(MODEL, "sexmale", "poly(year, 2)1")
    assert f"from {low:.4g} to {high:.4g}" in " ".join(result.notes)


@pytest.mark.parametrize(
    "model",
    [
        bh.ols("invest ~ value + capital", bh.example("grunfeld"), cluster="year"),
        bh.glm("invest ~ value + capital", bh.example("grunfeld"), family="gamma", link="log"),
        bh.iv("invest ~ capital + value | year + value", bh.example("grunfeld"), interval="CLR"),
    ],
    ids=["jackknife", "glm", "iv"],
)
def test_the_models_own_test_is_borderline_at_each_end(model):
    got = row(model, "capital / value")
    for end in (got["ci_low"], got["ci_high"]):
        assert model.test(f"capital = {end} * value").p_value == pytest.approx(0.05, rel=1e-4)


def test_a_product_ranges_over_the_confidence_ellipse():
    names = ["poly(year, 2)1", "poly(year, 2)2"]
    places, angles = [MODEL.terms.index(name) for name in names], np.linspace(0, 2 * np.pi, 20_001)
    circle = stats.t.ppf(0.975, MODEL.stats.df_resid) * np.array([np.cos(angles), np.sin(angles)])
    edge = (np.linalg.cholesky(MODEL.vcov[np.ix_(places, places)]) @ circle).T + [
        B[n] for n in names
    ]
    got, products = row(MODEL, " * ".join(names)), edge.prod(axis=1)
    assert_allclose([got["ci_low"], got["ci_high"]], [products.min(), products.max()], rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sexmal - 1", "Did you mean 'sexmale'"),
        ("floor(sexmale)", "smooth function"),
        ("sexmale > 1", "smooth function"),
        ("log(-sexmale)", "undefined"),
        ("1 + 2", "names no coefficient"),
        (3, "as text"),
    ],
)
def test_a_bad_function_is_refused(text, message):
    with pytest.raises(bh.BetahatError, match=message):
        MODEL.estimate(text)


@pytest.mark.parametrize(
    ("left", "scaled", "options"),
    [
        ("body_mass_g", "scale(body_mass_g)", {"family": "gaussian", "errors": "HC3"}),
        ("sex", "sex", {}),
        ("island", "island", {"method": "ml"}),
        ("factor(year)", "factor(year)", {"family": "ordinal"}),
    ],
)
def test_standardised_coefficients_are_those_of_standardised_variables(left, scaled, options):
    right = "{0}(bill_depth_mm) * {0}(log(bill_length_mm)) + {0}(bill_depth_mm) * I(flipper_length_mm > 195)"
    got = bh.glm(f"{left} ~ {right.format('I')}", PENGUINS, **options).standardized().table
    want = bh.glm(f"{scaled} ~ {right.format('scale')}", PENGUINS, **options).coefficients
    want = want.filter(pl.col("term").str.contains("_mm"))
    assert_allclose(got[:, 1:3].to_numpy(), want[:, 1:3].to_numpy(), rtol=1e-5)


@pytest.mark.parametrize("right", ["{} * sex", "0 + {} * sex"])
def test_type_three_is_the_same_whatever_the_reference_level(right):
    formula = "body_mass_g ~ " + right.format("relevel(species, 'Gentoo')")
    table = bh.anova(bh.ols(formula, PENGUINS), type="III").table
    assert_allclose(table["sum_sq"][-3:-1], [29851220.435144156, 1676556.7364377454])  # from car


def test_type_three_of_a_glm_drops_columns_that_sum_to_zero():
    signs = {"s": pl.col("sex") == "male", "b": pl.col("island") == "Biscoe"}
    data = PENGUINS.with_columns(**{name: 2 * flag.cast(int) - 1 for name, flag in signs.items()})
    table = bh.anova(bh.glm("bill_length_mm > 45 ~ sex * factor(b)", data), type=3).table
    whole, less = (bh.glm(f"bill_length_mm > 45 ~ {s} b + I(s * b)", data) for s in ("s +", ""))
    assert table["statistic"][0] == pytest.approx(less.stats.deviance - whole.stats.deviance)


def test_terms_of_an_instrumented_model_have_its_own_tests():
    model = bh.iv("body_mass_g ~ bill_depth_mm + species | sex + species", PENGUINS, errors="HC1")
    test = model.test("speciesChinstrap = 0", "speciesGentoo = 0")
    assert bh.anova(model, type=3).table["statistic"][1] == pytest.approx(test.statistic)


def test_type_three_needs_the_lower_terms():
    with pytest.raises(bh.BetahatError, match="Write a \\* b"):
        bh.anova(bh.ols("body_mass_g ~ species:sex", PENGUINS), type=3)

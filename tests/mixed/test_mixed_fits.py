"""Mixed fits against the model written out in full, and against exact balanced answers."""

import numpy as np
import pandas as pd
import pytest
from mixed.grouped_data import covariance_of, dense_of, study
from numpy.testing import assert_allclose
from scipy import stats

import betahat as bh
from benchmarks.mixed_coverage import STUDIES

DATA = study().assign(y=lambda data: data.y + data.item_effect + data.school_effect)
LARGE = study(240, 720).assign(y=lambda data: data.y + data.item_effect + data.school_effect)
CASES = {
    "(x | g)": lambda d: {"g": (d.g, ["one", "x"])},
    "(x || g)": lambda d: {"g": (d.g, ["one", "x"])},
    "(0 + x | g)": lambda d: {"g": (d.g, ["x"])},
    "(1 | school/g)": lambda d: {"g:school": (d.g, ["one"]), "school": (d.school, ["one"])},
    "(x | g) + (1 | school) + (x | item)": lambda d: {
        "g": (d.g, ["one", "x"]),
        "school": (d.school, ["one"]),
        "item": (d.item, ["one", "x"]),
    },
}


@pytest.mark.parametrize("method", ["REML", "ML"])
@pytest.mark.parametrize(
    ("random", "data"), [*((random, DATA) for random in CASES), (list(CASES)[-1], LARGE)]
)
def test_the_fit_is_the_optimum_of_the_dense_likelihood(random, data, method):
    model = bh.mixed(f"y ~ x + arm + {random}", data, method=method, weights="w")
    varying, is_reml = CASES[random](data), method == "REML"
    dense = dense_of(model, data, varying, data.w)
    assert model.stats.deviance == pytest.approx(dense.deviance(is_reml), abs=1e-7)
    assert_allclose(model.coefficients.estimate, dense.beta, 1e-8)
    assert_allclose(model.vcov, dense.vcov, 1e-7, 1e-12)
    assert_allclose(model.fitted, dense.x @ dense.beta + dense.z @ dense.effects, atol=1e-8)
    rng = np.random.default_rng(0)
    for _ in range(3):
        moved = []
        for covariance in (covariance_of(model, group) for group in varying):
            nudge = 0.02 * rng.normal(size=covariance.shape)
            turn = np.eye(len(nudge)) + (np.diag(nudge.diagonal()) if "||" in random else nudge)
            moved.append(turn @ covariance @ turn.T + 1e-3 * np.eye(len(nudge)))
        nearby = dense_of(model, data, varying, data.w, [*moved, model.stats.sigma**2])
        assert nearby.deviance(is_reml) > model.stats.deviance


def test_conditional_sds_and_leverages_are_the_dense_ones():
    random = list(CASES)[-1]
    model = bh.mixed(f"y ~ x + {random}", LARGE, weights="w")
    dense = dense_of(model, LARGE, CASES[random](LARGE), LARGE.w)
    conditional = dense.g - dense.g @ dense.z.T @ dense.inverse @ dense.z @ dense.g
    slopes = model.random_effects.query("group == 'g' and term == 'x'")
    assert_allclose(slopes.estimate, dense.effects[1:480:2], atol=1e-8)
    assert_allclose(slopes.conditional_sd, np.sqrt(conditional.diagonal()[1:480:2]), 1e-7)
    assert (slopes.std_error > slopes.conditional_sd).all()
    netted = dense.inverse - dense.inverse @ dense.x @ dense.vcov @ dense.x.T @ dense.inverse
    hat = 1 - netted.diagonal() * model.stats.sigma**2 / LARGE.w
    assert_allclose(model.influence().leverage, hat, 1e-7)


def balanced(groups=9, size=4, sd=1.5):
    rng = np.random.default_rng(3)
    g = np.arange(groups).repeat(size)
    y = sd * rng.normal(size=groups)[g] + rng.normal(size=g.size)
    return pd.DataFrame({"y": y, "g": g, "arm": np.array(list("abc"))[g % 3]})


def test_a_balanced_design_has_the_tests_of_its_group_means():
    data = balanced()
    model, means = bh.mixed("y ~ arm + (1 | g)", data), data.groupby(["g", "arm"]).y.mean()
    exact = stats.f_oneway(*(part for _, part in means.groupby("arm")))
    row = bh.anova(model).table.iloc[0]
    assert (row.df, row.df_error) == pytest.approx((2, 6), 1e-5)
    assert (row.statistic, row.p_value) == pytest.approx(tuple(exact), 1e-5)
    assert_allclose(model.degrees_of_freedom, 6, 1e-5)
    assert model.test("armb = armc").df == pytest.approx((1, 6), 1e-5)
    within = data.groupby("g").y.var().mean()
    between = means.groupby("arm").var().mean() - within / 4
    assert_allclose(model.variance_components.variance, [between, within], 1e-5)
    assert model.icc == pytest.approx(between / (between + within), 1e-5)


@pytest.mark.parametrize("sd", [1e2, 1e5])
def test_groups_may_dwarf_the_noise(sd):
    data = balanced(sd=sd)
    model = bh.mixed("y ~ (1 | g)", data)
    assert model.stats.sigma**2 == pytest.approx(data.groupby("g").y.var().mean(), 1e-3)
    assert model.coefficients.std_error[0] == pytest.approx(data.groupby("g").y.mean().sem(), 1e-3)


@pytest.mark.parametrize(("origin", "unit"), [(2000, 1), (1.7e9, 1e6), (0, 1e-7)])
def test_the_optimum_is_free_of_units_and_origins(origin, unit):
    formula = "y ~ x + (x | g) + (1 | item)"
    plain = bh.mixed(formula, DATA)
    moved = bh.mixed(formula, DATA.assign(x=origin + unit * DATA.x, y=1e6 + 1e3 * DATA.y))
    assert_allclose((moved.fitted - 1e6) / 1e3, plain.fitted, atol=1e-6)
    assert moved.coefficients.p_value[1] == pytest.approx(plain.coefficients.p_value[1], 1e-4)


def test_a_singular_fit_is_least_squares_and_says_so():
    data = balanced().assign(y=lambda data: data.y - 0.99 * data.groupby("g").y.transform("mean"))
    model, plain = bh.mixed("y ~ arm + (1 | g)", data), bh.ols("y ~ arm", data)
    assert model.is_singular
    assert model.variance_components.sd[0] == 0
    assert_allclose(model.vcov, plain.vcov, 1e-9)
    assert "The fit is singular" in repr(model)
    assert (model.random_effects.std_error > 0).all()


@pytest.mark.simulation
def test_intervals_cover_where_most_rows_are_in_two_groups():
    design, rng = next(one for one in STUDIES if max(one.sizes) == 100), np.random.default_rng(1)
    fits = (bh.mixed(design.formula, design.draw(rng)[0]) for _ in range(250))
    covered = np.mean([(model.coefficients["p_value"] > 0.05).to_numpy() for model in fits], axis=0)
    assert covered.min() >= 0.91
    assert covered.max() <= 0.985


def test_the_jackknife_leaves_out_each_group():
    model = bh.mixed("y ~ x + treated + (1 | g)", DATA, errors="jackknife", weights="w")
    dense, changes = dense_of(model, DATA, {"g": (DATA.g, ["one"])}, DATA.w), []
    for group in range(12):
        rest = (DATA.g != group).to_numpy()
        weighted = dense.x[rest].T @ np.linalg.inv(dense.v[np.ix_(rest, rest)])
        changes.append(
            np.linalg.solve(weighted @ dense.x[rest], weighted @ dense.y[rest]) - dense.beta
        )
    assert_allclose(model.vcov, np.transpose(changes) @ changes * 11 / 12, 1e-7)
    assert_allclose(model.degrees_of_freedom, 11)


def test_rows_that_lack_a_group_or_a_slope_are_dropped():
    data = DATA.assign(g=DATA.g.mask(DATA.index == 3), w=DATA.w.mask(DATA.index == 50))
    formula = "y ~ x + I(2 * x) + (w | g)"
    model, complete = bh.mixed(formula, data), bh.mixed(formula, data.dropna())
    assert model.stats.nobs == 118
    assert list(model.aliased) == ["I(2 * x)"]
    assert_allclose(model.fitted, complete.fitted)


def test_a_dot_leaves_out_the_groups():
    assert bh.mixed("y ~ . + (1 | g)", DATA[["y", "x", "g"]]).terms == ("(Intercept)", "x")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(x) + (1 | g)", r"write ns\(x"),
        ("y ~ x", "no random term"),
        ("y ~ x + 1 | g", "no random term"),
        ("y ~ x:(1 | g)", "term of its own"),
        ("y ~ (1 | g + item)", "a term for each"),
        ("y ~ (1 | gg)", "Did you mean 'g'"),
        (
            "arm ~ x + (1 | g)",
            "labels such as 'a'. Use glm with the formula arm ~ x and cluster='g'",
        ),
        ("y ~ factor(g) + (1 | g)", "not both"),
        ("y ~ (1 | g) + (x | g)", "repeats the others"),
        ("y ~ (1 | g) + (1 | g:school)", "the same groups"),
        ("y ~ (1 | x)", "could not be told from the residuals"),
        ("y ~ (1 | I(g < 99))", "one level"),
        ("school_effect ~ (1 | g)", "within a group|in each group"),
    ],
)
def test_bad_formulas_get_the_cure(formula, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.mixed(formula, DATA)


@pytest.mark.parametrize("name", ["ols", "glm", "lasso", "forest"])
@pytest.mark.parametrize("term", ["(x | g)", "(x || g)"])
def test_other_models_point_to_mixed(name, term):
    with pytest.raises(bh.BetahatError, match="Use mixed"):
        getattr(bh, name)(f"y ~ x + {term}", DATA)

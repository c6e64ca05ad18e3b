"""Choosing among formulas, against brute force and R's step."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import BUNDLED_REFERENCE, close, reference_path, wave

import betahat as bh
from betahat.selection import searches

PENGUINS = bh.example("penguins")
LARGEST = "bill_depth_mm ~ (species + sex + body_mass_g + flipper_length_mm)^2 + island + year"
DROPS = [
    *("- species:sex", "- species:body_mass_g", "- island", "- species:flipper_length_mm"),
    "- body_mass_g:flipper_length_mm",
]
ADDS = [
    *("+ species", "+ sex", "+ body_mass_g", "+ flipper_length_mm", "+ year"),
    *("+ sex:body_mass_g", "+ sex:flipper_length_mm"),
]


def table(seed, rows=80):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4)) + rng.normal(size=(rows, 1))
    data = pd.DataFrame(x, columns=list("abcd")).assign(
        g=rng.choice(list("pqr"), rows), h=rng.choice(list("uv"), rows), w=rng.uniform(1, 3, rows)
    )
    eta = 0.4 * data.a * data.b - 0.3 * data.c + 0.6 * (data.g == "q")
    return data.assign(
        y=eta + rng.normal(size=rows), yes=(rng.logistic(size=rows) < eta) * 1, e=data.a + data.c
    )


def noise(seed, rows, columns):
    values = np.random.default_rng(seed).normal(size=(rows, columns + 1))
    return pd.DataFrame(values[:, 1:]).add_prefix("x").assign(y=values[:, 0])


def marginal_subsets(terms):
    parts = {term: set(term.split(":")) for term in terms}
    for size in range(len(terms) + 1):
        for subset in itertools.combinations(terms, size):
            needed = (other for term in subset for other in terms if parts[other] < parts[term])
            if set(needed) <= set(subset):
                yield subset


@pytest.mark.parametrize(
    ("search", "criterion", "changes"),
    [("stepwise", "aic", DROPS), ("backward", "bic", DROPS), ("forward", "aic", ADDS)],
)
def test_the_steps_are_those_of_r(search, criterion, changes):
    choice = bh.select(LARGEST, PENGUINS, search=search, criterion=criterion)
    assert choice.table["change"].to_list()[1:] == changes
    close([choice.best.stats.aic, choice.best.stats.bic], [788.801092582, 826.882517482])
    close(choice.table.filter("chosen").select("aic", "bic").row(0), [788.801092582, 826.882517482])


@pytest.mark.parametrize(
    ("search", "criterion", "changes"),
    [
        ("stepwise", "aic", ["- age", "- popul", "- TVnews", "- educ", "- income"]),
        ("forward", "bic", ["+ PID", "+ ClinLR", "+ selfLR", "+ DoleLR"]),
    ],
)
def test_the_steps_of_a_glm_are_those_of_r(search, criterion, changes):
    data = bh.read(reference_path("anes96.csv", BUNDLED_REFERENCE))
    choice = bh.select("vote ~ .", data, family="binomial", search=search, criterion=criterion)
    assert choice.table["change"].to_list()[1:] == changes
    close(choice.table["aic"][-1], 436.875470046)


@pytest.mark.parametrize(
    ("seed", "constant", "terms"),
    [
        (0, "1", ["a", "b", "c", "g", "a:b", "a:g", "b:c"]),
        (1, "1", ["a", "g", "h", "a:g", "a:h", "g:h", "a:g:h"]),
        (2, "1", ["a", "b", "c", "e", "g", "b:e"]),  # e is a + c
        (3, "0", ["g", "h", "a", "c"]),  # h has one column beside g, and two without it
        (4, "0", ["a", "b", "c", "a:b"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(rank|singular)")
def test_best_subsets_are_those_of_brute_force(seed, constant, terms):
    data, least = table(seed), {}
    for subset in marginal_subsets(terms):
        if subset or constant == "1":
            fit = smf.wls(f"y ~ {' + '.join([constant, *subset])}", data, weights=data.w).fit()
            rank = 80 - int(fit.df_resid)
            least[rank] = min(least.get(rank, np.inf), fit.aic + 2)  # R counts the variance
    choice = bh.select(f"y ~ {' + '.join([constant, *terms])}", data, criterion="aic", weights="w")
    close(choice.table.aic, [least[rank] for rank in choice.table.n_coefficients])
    close(choice.best.stats.aic, min(least.values()))
    for rank in least.keys() - set(choice.table.n_coefficients):  # no better than a smaller one
        assert any(
            least[less] - 2 * less <= least[rank] - 2 * rank for less in least if less < rank
        )


def test_best_subsets_of_a_glm_are_those_of_brute_force():
    data, terms = table(5, 200), ["a", "b", "c", "g", "a:b"]
    least = min(
        smf.glm(f"yes ~ {' + '.join(['1', *subset])}", data, family=sm.families.Binomial())
        .fit()
        .aic
        for subset in marginal_subsets(terms)
    )
    choice = bh.select("yes ~ a * b + c + g", data, family="binomial", criterion="aic")
    close(choice.best.stats.aic, least)


def test_pruning_by_the_criterion_keeps_the_best_of_many_terms():
    data = noise(0, 60, 16)
    data["y"] += 0.15 * data.drop(columns="y").sum(axis=1)
    cross, least = np.cov(data.to_numpy().T, bias=True), np.inf
    for size in range(1, 17):
        subsets = np.array(list(itertools.combinations(range(16), size)))
        products = cross[subsets, -1]
        slopes = np.linalg.solve(cross[subsets[:, :, None], subsets[:, None]], products[..., None])
        variance = (cross[-1, -1] - (slopes[..., 0] * products).sum(axis=1)).min()
        least = min(least, 60 * (np.log(2 * np.pi * variance) + 1) + 2 * (size + 2))
    choice = bh.select("y ~ .", data, criterion="aic")
    close(choice.best.stats.aic, least)
    assert "not searched in full" in " ".join(choice.to_dict()["notes"])


def test_listed_formulas_share_their_rows():
    data = table(0)
    data.loc[:9, "d"] = np.nan
    formulas = {"small": "y ~ a", "curved": "y ~ poly(a, 2) + d", "crossed": "y ~ a * b + c"}
    choice = bh.select(formulas, data)
    want = [smf.ols(f, data[10:]).fit().bic for f in ("y~a", "y~a+I(a**2)+d", "y~a*b+c")]
    close(choice.table.bic, np.add(want, np.log(70)))
    assert (choice.formula, choice.best.stats.nobs) == ("y ~ a * b + c", 70)
    validated = bh.select(formulas, data, cv=4)
    close(validated.table.rmse[2], bh.cross_validate("y ~ a * b + c", data[10:], cv=4).rmse)


@pytest.mark.parametrize("options", [{}, {"cv": 3}, {"family": "binomial"}], ids=str)
def test_frequency_weights_repeat_rows(options):
    data = table(0).assign(f=np.arange(80) % 3 + 1)
    got = bh.select("yes ~ a + g", data, frequency_weights="f", **options)
    want = bh.select("yes ~ a + g", data.loc[data.index.repeat(data.f)], **options)
    close(got.table.iloc[:, 2:], want.table.iloc[:, 2:], 1e-7, 1e-9)


def test_kept_terms_stay_with_their_parts_and_offsets_stay():
    choice = bh.select("y ~ c * d + (a > 0) + b + offset(w)", table(1), keep="c:d")
    assert choice.table.formula[0] == "y ~ c + d + c:d + offset(w)"
    close(choice.table.bic, [bh.ols(each, table(1)).stats.bic for each in choice.table.formula])


def test_validation_repeats_the_search_in_each_fold():
    data, groups, errors = noise(1, 45, 6), np.arange(45) % 3, np.empty(45)
    for train in groups != np.arange(3)[:, None]:
        column = data[train].drop(columns="y").corrwith(data.y[train]).abs().idxmax()
        fit = smf.ols(f"y ~ {column}", data[train]).fit()
        errors[~train] = (data.y - fit.predict(data))[~train]
    choice = bh.select("y ~ .", data, cluster=groups, cv="loo")
    close(choice.table.rmse[1], np.sqrt(np.mean(errors**2)))


def test_validating_the_chosen_model_repeats_the_choice():
    data, groups, errors = noise(3, 60, 8), np.arange(60) % 3, np.empty(60)
    for train in groups != np.arange(3)[:, None]:
        fit = smf.ols(bh.select("y ~ .", data[train], criterion="aic").formula, data[train]).fit()
        errors[~train] = (data.y - fit.predict(data))[~train]
    best = bh.select("y ~ .", data, criterion="aic", cluster=groups).best
    close(bh.cross_validate(best, cv="loo").rmse, np.sqrt(np.mean(errors**2)))


def test_a_class_with_one_row_does_not_stop_validation():
    data = table(0).assign(g=lambda d: d.g.where(d.index > 0, "once"))
    choice = bh.select(["g ~ 1", "g ~ y"], data, cv=3)
    assert np.isfinite(choice.table.log_loss).all()


def test_more_columns_than_rows_are_searched_forward_and_validated():
    data = noise(2, 30, 40)
    data["y"] += 3 * data.x5
    choice = bh.select("y ~ .", data, cv=3)
    assert (choice.search, choice.table.n_coefficients.max()) == ("forward", 15)
    assert "x5" in choice.best.terms
    assert len(choice.best.terms) <= 4


@pytest.mark.parametrize(
    ("formula", "options", "criterion"),
    [
        ("y ~ a + b", {}, "bic"),
        ("g ~ a + b", {}, "bic"),
        ("y ~ a + b", {"cluster": np.arange(80) % 20}, "cv"),
        ("yes ~ a + b", {"family": "poisson"}, "cv"),
        ("abs(y) ~ a + b", {"family": "tweedie"}, "cv"),
    ],
)
def test_the_default_trusts_a_likelihood_only_where_it_can(formula, options, criterion):
    choice = bh.select(formula, table(0), **options)
    assert choice.criterion == criterion
    assert "p-values are too small" in " ".join(str(choice.best).split())


def test_a_criterion_that_may_mislead_says_so():
    choice = bh.select("y ~ a + b", table(0), cluster="g", criterion="aic")
    assert "not independent" in " ".join(str(choice).split())


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["y ~ x0", "log(abs(y)) ~ x0"], {}, "must have the outcome"),
        (["y ~ x0"], {}, "two formulas or more"),
        (["y ~ x0", "y ~ x1"], {"search": "forward"}, "one largest formula"),
        ("y ~ 1", {}, "no term to choose"),
        ("y ~ x0 + x1", {"keep": "x2"}, "no term 'x2'"),
        ("y ~ x0", {"criterion": "aic", "cv": 5}, "sets the folds"),
        ("abs(y) ~ x0", {"family": "tweedie", "criterion": "aic"}, "no likelihood"),
        ("y ~ .", {"search": "subsets"}, "takes 40 terms"),
        ("y ~ . + x0:.", {"search": "backward"}, "too few"),
        ("y ~ x0", {"errors": "HC9"}, "not available"),
    ],
)
def test_bad_input(formulas, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.select(formulas, noise(0, 60, 41), **options)


def test_a_search_with_too_many_branches_stops(monkeypatch):
    monkeypatch.setattr(searches, "_MOST_NODES", 2)
    with pytest.raises(bh.BetahatError, match="stepwise"):
        bh.select("y ~ .", noise(0, 60, 10))


def test_the_command_saves_a_model_that_keeps_the_warning(run):
    code, output, _ = run("select", "wave.csv", "y ~ x + z + g", "--json", "--save", "m.bh")
    assert (code, json.loads(output)["formula"]) == (0, "y ~ x + z")
    assert "chosen on these same rows" in str(bh.load("m.bh"))
    close(bh.load("m.bh").predict(wave()), smf.ols("y ~ x + z", wave()).fit().fittedvalues)
    assert "Least squares: y ~ x + z" in run("select", "wave.csv", "y ~ x", "y ~ x + z")[1]

"""Fits against statsmodels, in every form of outcome, and what bad input gets."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import metrics
from support import close, column

import betahat as bh

LINKS, FAMILIES = sm.families.links, sm.families


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    x, years = rng.normal(size=n), rng.uniform(0.5, 3, n)
    columns = {"x": x, "z": rng.normal(size=n), "g": rng.choice(list("abc"), n), "years": years}
    return pd.DataFrame(columns).assign(
        w=rng.uniform(0.5, 2, n),
        yes=1 * (x + rng.logistic(size=n) > 0),
        count=rng.poisson(years * np.exp(0.4 * x) * rng.gamma(2, 0.5, n)),
        cost=years * np.exp(0.4 * x) * rng.gamma(3, 1 / 3, n),
        firm=np.arange(n) % 25,
    )


DATA = table(300)


@pytest.mark.parametrize(
    ("outcome", "options", "peer"),
    [
        ("yes", {}, FAMILIES.Binomial()),
        ("yes", {"link": "probit"}, FAMILIES.Binomial(LINKS.Probit())),
        ("yes", {"link": "cloglog"}, FAMILIES.Binomial(LINKS.CLogLog())),
        ("count", {"family": "poisson"}, FAMILIES.Poisson()),
        (
            "count",
            {"family": "negative_binomial", "theta": 2},
            FAMILIES.NegativeBinomial(alpha=0.5),
        ),
        ("count", {"family": "tweedie", "power": 1.3}, FAMILIES.Tweedie(var_power=1.3)),
        ("cost", {"family": "gamma"}, FAMILIES.Gamma(LINKS.Log())),
        ("cost", {"family": "gaussian", "link": "log"}, FAMILIES.Gaussian(LINKS.Log())),
    ],
)
def test_each_family_with_an_offset_and_weights(outcome, options, peer):
    formula, offset = f"{outcome} ~ x + g", np.log(DATA.years)
    model = bh.glm(
        f"{formula} + offset(log(years))", DATA, weights="w", errors="classical", **options
    )
    want = smf.glm(formula, DATA, family=peer, offset=offset, var_weights=DATA.w).fit(tol=1e-14)
    order = [0, 3, 1, 2]
    close(column(model), want.params.iloc[order], 1e-6, 1e-7)
    close(column(model, "std_error"), want.bse.iloc[order], 1e-6)
    close(
        [model.stats.deviance, model.stats.null_deviance], [want.deviance, want.null_deviance], 1e-7
    )
    close(model.predict(DATA), want.fittedvalues, 1e-6)
    close(model.residuals, DATA[outcome] - want.fittedvalues, 0, 1e-5)


def test_a_gaussian_fit_is_least_squares():
    model = bh.glm("cost ~ x", DATA, family="gaussian", weights="w", errors="classical")
    want = smf.wls("cost ~ x", DATA, weights=DATA.w).fit()
    close(model.coefficients[["estimate", "p_value"]].T, [want.params, want.pvalues], 1e-8)
    close([model.stats.loglik, model.stats.r2], [want.llf, want.rsquared])


def test_every_form_of_two_classes_gives_one_fit():
    data = DATA.assign(label=np.where(DATA.yes, "sold", "kept"), flag=DATA.yes == 1)
    want = smf.logit("yes ~ g", data).fit(disp=0)
    for outcome, classes in [("label", ("kept", "sold")), ("flag", (False, True)), ("yes", (0, 1))]:
        model = bh.glm(f"{outcome} ~ g", data)
        close(model.coefficients[["estimate", "std_error"]].T, [want.params, want.bse], 1e-7)
        close([model.stats.aic, model.stats.pseudo_r2], [want.aic, want.prsquared], 1e-7)
        assert model.classes == classes
        assert list(model.predict_class(data)) == [classes[int(p > 0.5)] for p in want.predict()]
    totals = data.groupby("g").yes.agg(["sum", "size"]).reset_index()
    grouped = bh.glm("cbind(sum, size - sum) ~ g", totals)
    close(grouped.coefficients[["estimate", "std_error"]].T, [want.params, want.bse], 1e-7)


def test_effects_are_on_the_scale_of_the_outcome():
    want = smf.logit("yes ~ x + z", DATA).fit(disp=0).get_margeff()
    got = bh.glm("yes ~ x + z", DATA).effects().table
    close([got.estimate, got.std_error], [want.margeff, want.margeff_se], 1e-5)


def test_a_row_that_cannot_be_predicted_has_no_class():
    labels = bh.glm("yes ~ x", DATA).predict_class({"x": [-3, np.nan, 0.5]}, threshold=0.9)
    assert list(labels) == [0, None, 0]


def test_the_default_errors_trust_only_the_variance_of_two_classes():
    assert bh.glm("yes ~ x", DATA).errors == "classical"
    assert bh.glm("yes ~ x", DATA, weights="w").errors == "HC3"
    assert bh.glm("yes ~ x", DATA, cluster="firm").errors == "jackknife"
    counts = bh.glm("count ~ x", DATA, family="poisson")
    assert counts.errors == "HC3"
    assert "classical errors are too small" in str(counts.with_errors("classical"))


def test_errors_over_time_are_those_of_statsmodels():
    model = bh.glm("count ~ x", DATA, family="poisson").with_errors("HAC", lags=4)
    peer = smf.glm("count ~ x", DATA, family=FAMILIES.Poisson())
    want = peer.fit(cov_type="HAC", cov_kwds={"maxlags": 4, "use_correction": False}, tol=1e-13)
    close(model.coefficients[["std_error", "p_value"]].T, [want.bse, want.pvalues], 1e-6)


def test_theta_is_estimated_and_is_infinite_without_overdispersion():
    want = smf.negativebinomial("count ~ x", DATA).fit(method="newton", disp=0)
    model = bh.glm("count ~ x", DATA, family="negative_binomial")
    close([1 / model.theta, model.stats.aic], [want.params["alpha"], want.aic], 1e-6)
    assert bh.glm("yes ~ x", DATA, family="negative_binomial").theta == np.inf


def test_intervals_for_the_mean_are_made_on_the_scale_of_the_link():
    want = smf.glm("yes ~ x", DATA, family=FAMILIES.Binomial()).fit(tol=1e-13).get_prediction(DATA)
    got = bh.glm("yes ~ x", DATA).predict_interval(DATA)
    close(got[["low", "high"]], want.conf_int(), 1e-6)
    close(got.std_error, want.se_mean, 1e-6)


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
def test_intervals_for_new_amounts_cover_in_any_units(family):
    data, new = (table(2000, seed).assign(cost=lambda d: d.cost / 1000) for seed in (1, 2))
    model = bh.glm("cost ~ x + offset(log(years))", data, family=family)
    ends = model.predict_interval(new, level=0.8)
    assert 0.75 < new.cost.between(ends.low, ends.high).mean() < 0.88


def test_a_transformed_outcome_is_not_turned_back():
    with pytest.raises(bh.BetahatError, match="log link"):
        bh.glm("sqrt(cost) ~ x", DATA, family="gamma").predict(DATA, original_units=True)


def test_many_rows_start_from_a_sample_and_end_at_the_maximum():
    data = table(210_000).sort_values("x")
    model = bh.glm("yes ~ x + factor(firm)", data)
    x = np.c_[np.ones(len(data)), data.x, data.firm.to_numpy()[:, None] == np.arange(1, 25)]
    vcov = np.linalg.inv(x.T * model.fitted * (1 - model.fitted) @ x)
    close(vcov @ x.T @ model.residuals, np.zeros(26), atol=1e-8)
    close(column(model, "std_error"), np.sqrt(vcov.diagonal()), 1e-5)
    assert np.array_equal(column(model), column(bh.glm("yes ~ x + factor(firm)", data, n_jobs=1)))


def test_an_extreme_row_among_many_does_not_end_the_fit_early():
    data = table(210_000)
    data.loc[1000, ["x", "yes"]] = 999_999_999, 1
    with_it, without = (bh.glm("yes ~ x + factor(firm)", d) for d in (data, data.drop(index=1000)))
    close(column(with_it), column(without), 0, 1e-6)


def test_units_offsets_and_near_repeats_cost_no_digits():
    want = bh.glm("yes ~ x + z", DATA).coefficients.statistic.iloc[-1]
    for terms in ("I(1e40 * x) + I(z + 1e7)", "x + I(x + 1e-7 * z)", "x + I(2 * x) + z"):
        close(bh.glm(f"yes ~ {terms}", DATA).coefficients.statistic.iloc[-1], want, 1e-6)
    with pytest.warns(Warning, match="domain"):
        peer = smf.glm("cost ~ z", DATA, family=FAMILIES.Gamma()).fit(tol=1e-13)
    for scale in (1e-20, 1e20):
        options = {"family": "gamma", "link": "inverse", "errors": "classical"}
        close(
            column(bh.glm(f"I(cost * {scale}) ~ z", DATA, **options), "statistic"),
            peer.tvalues,
            1e-6,
        )


def test_a_saved_fit_prints_and_predicts_alike(tmp_path):
    model = bh.glm("count ~ x + g + offset(log(years))", DATA, family="negative_binomial")
    model.save(tmp_path / "counts.bh")
    loaded = bh.load(tmp_path / "counts.bh")
    assert str(loaded) == str(model)
    close(loaded.predict_interval(DATA), model.predict_interval(DATA))
    close(loaded.with_data(DATA).fitted, model.fitted)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("count ~ x", {}, "suggests family='poisson'"),
        ("x ~ z", {"family": "poisson"}, "0 or more"),
        ("count ~ x", {"family": "gamma"}, "tweedie family allows zeros"),
        ("count ~ x", {"family": "binomial"}, "a share from 0 to 1"),
        ("g ~ x", {"family": "poisson"}, "holds labels"),
        ("g ~ x", {"family": "binomial"}, "two classes"),
        ("I(0 * yes) ~ x", {}, "nothing to explain"),
        ("count ~ x + offset(1000 * years)", {"family": "poisson"}, "did not converge"),
        ("yes ~ x", {"link": "log"}, "no log link"),
        ("yes ~ x", {"theta": 2}, "takes no theta"),
        ("cost ~ x", {"family": "tweedie", "power": 2.5}, r"in \(1, 2\)"),
        ("yes ~ x", {"family": "logit"}, "family='binomial'"),
        ("count ~ x", {"family": "quasipoisson"}, "already allow for overdispersion"),
        ("count ~ x", {"exposure": "years"}, r"offset\(log"),
        ("yes ~ x | firm + g", {}, r"absorb=\['firm', 'g'\]"),
        ("yes ~ cbind(x, z)", {}, r"cbind\(successes, failures\)"),
        ("yes ~ s(x)", {}, r"ns\(x"),
    ],
)
def test_bad_input_names_the_cause_or_the_cure(formula, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.glm(formula, DATA, **options)


def test_a_plain_fit_compiles_nothing():
    code = (
        "import sys, betahat as bh; data = bh.example('penguins');"
        "str(bh.glm('sex ~ body_mass_g', data)); str(bh.glm('year ~ sex', data, family='poisson'));"
        "assert 'numba' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_few_residuals_that_are_small_by_chance_do_not_narrow_the_errors():
    data = {"x": [0, 1, 2, 3, 4], "hits": [5, 8, 9, 13, 15], "misses": [15, 12, 11, 7, 5]}
    default, classical = (
        bh.glm("cbind(hits, misses) ~ x", data, errors=errors) for errors in (None, "classical")
    )
    assert (default.vcov.diagonal() >= classical.vcov.diagonal() * (1 - 1e-9)).all()


@pytest.mark.parametrize(
    ("formula", "family"),
    [("yes ~ x", None), ("yes ~ x", "multinomial"), ("g ~ x", None), ("firm %% 3 ~ x", "ordinal")],
)
def test_a_fit_of_classes_has_the_scores_of_any_classifier(formula, family):
    data = table(200)
    model = bh.glm(formula, data, family=family, weights="w")
    y = {"y": data.yes, "g": data.g, "f": data.firm % 3}[formula[0]]
    chances, weighted = model.predict(data), {"sample_weight": data.w}
    close(model.stats.log_loss, metrics.log_loss(y, chances, **weighted))
    close(model.stats.accuracy, metrics.accuracy_score(y, model.predict_class(data), **weighted))
    squares = np.square(model.residuals).reshape(200, -1)
    by_row = squares.sum(axis=1) if y.nunique() > 2 else squares[:, -1]
    close(model.stats.brier, np.average(by_row, weights=data.w))


def test_a_fit_of_counts_has_no_scores_of_classes():
    stats = bh.glm("yes ~ x", table(50), family="poisson").stats
    assert np.isnan([stats.log_loss, stats.brier, stats.accuracy]).all()

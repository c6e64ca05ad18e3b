"""Multinomial and ordinal regression, against statsmodels and against definitions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess
from support import close, column

import betahat as bh
from betahat.linear.categorical import errors as categorical_errors
from betahat.linear.categorical import estimation as categorical_estimation
from betahat.linear.generalized import estimation

FAMILIES = pytest.mark.parametrize("family", ["multinomial", "ordinal"])


def table(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n), rng.normal(size=n), rng.choice(list("abc"), n)
    latent = x + 0.7 * (g == "b") + rng.logistic(size=n)
    columns = {"y": np.digitize(latent, [-1, 0.3, 1.5]), "x": x, "z": z, "g": g}
    roles = {"w": rng.uniform(0.5, 2, n), "f": rng.integers(1, 4, n), "firm": np.arange(n) % 25}
    return pd.DataFrame(columns | roles | {"t": np.arange(n)})


DATA = table()


def probabilities(family, theta, x, offset=0.0):
    """Of four classes, from their definition. `x` has no constant."""
    if family == "ordinal":
        below = special.expit(theta[:3] - (x @ theta[3:] + offset)[:, None])
        return np.diff(below, axis=1, prepend=0, append=1)
    eta = np.insert(x, 0, 1, axis=1) @ theta.reshape(3, -1).T
    return special.softmax(np.insert(eta, 0, 0, axis=1), axis=1)


def row_logliks(family, data, names=("x", "z"), offset=0.0):
    x, y = data[list(names)].to_numpy(), data.y.to_numpy()
    return lambda theta: np.log(probabilities(family, theta, x, offset)[np.arange(y.size), y])


def estimates(model):
    return np.asarray(column(model))


def test_labels_choose_the_family():
    labels = np.array(["low", "mid", "high", "top"])[DATA.y]
    plain = bh.glm("y ~ x", DATA.assign(y=labels))
    assert (plain.family, plain.classes) == ("multinomial", ("high", "low", "mid", "top"))
    order = ["low", "mid", "high", "top"]
    declared = [
        bh.glm("y ~ x", DATA.assign(y=pd.Categorical(labels, order, ordered=True))),
        bh.glm("y ~ x", pl.DataFrame({"y": pl.Series(labels, dtype=pl.Enum(order)), "x": DATA.x})),
        bh.glm(f"factor(y, levels=c{tuple(order)}) ~ x", DATA.assign(y=labels), family="ordinal"),
    ]
    for model in declared:
        assert model.terms == ("low|mid", "mid|high", "high|top", "x")
        close(estimates(model), estimates(bh.glm("y ~ x", DATA, family="ordinal")))
    numbers = bh.glm("y ~ x", DATA.assign(y=np.array([-3, 2, 10, 100])[DATA.y]), family="ordinal")
    assert numbers.classes == (-3, 2, 10, 100)


def test_multinomial_agrees_with_statsmodels():
    model = bh.glm("y ~ x + z", DATA, family="multinomial")
    peer = sm.MNLogit(DATA.y, sm.add_constant(DATA[["x", "z"]])).fit(disp=0, tol=1e-12)
    close(estimates(model), peer.params.to_numpy().T.ravel(), 1e-8)
    close(column(model, "p_value"), peer.pvalues.to_numpy().T.ravel(), 1e-6)
    close(model.predict(DATA), peer.predict(), 1e-8)
    close([model.stats.aic, model.stats.pseudo_r2], [peer.aic, peer.prsquared], 1e-6)
    close(model.overall_test.statistic, peer.llr, 1e-6)
    close(model.ratios()["ratio"], np.exp(peer.params.to_numpy().T.ravel()), 1e-8)
    assert list(model.predict_class(DATA)) == list(peer.predict().argmax(axis=1))
    effects, margins = model.effects().table, peer.get_margeff()
    close(effects["estimate"], margins.margeff.ravel(), 1e-6)
    close(effects["std_error"], margins.margeff_se.ravel(), 1e-5)
    assert list(effects["class"]) == [0, 1, 2, 3] * 2


@pytest.mark.parametrize(
    ("link", "law"), [("logit", "logit"), ("probit", "probit"), ("cloglog", stats.gumbel_l)]
)
def test_ordinal_agrees_with_statsmodels(link, law):
    model = bh.glm("y ~ x + z", DATA, family="ordinal", link=link)
    peer = OrderedModel(DATA.y, DATA[["x", "z"]], distr=law).fit(method="newton", disp=0)
    close(estimates(model)[3:], peer.params[:2], 1e-5)
    close(column(model, "std_error")[3:], peer.bse[:2], 1e-4)
    close(model.fitted, peer.predict(), 1e-4)
    close(model.stats.loglik, peer.llf)


@FAMILIES
def test_weights_and_the_textbook_sandwiches(family):
    model = bh.glm("y ~ x + z", DATA, family=family, weights="w")
    theta, logliks, w = estimates(model), row_logliks(family, DATA), DATA.w.to_numpy()
    scores = approx_fprime(theta, logliks, centered=True) * w[:, None]
    bread = np.linalg.inv(-approx_hess(theta, lambda theta: w @ logliks(theta), 1e-3))
    close(scores.sum(axis=0), 0, atol=1e-6)
    assert model.errors == "HC3"
    close(model.with_errors("HC0").vcov, bread @ scores.T @ scores @ bread, 1e-3, 1e-7)
    sums = pd.DataFrame(scores).groupby(DATA.firm).sum().to_numpy()
    expected = bread @ sums.T @ sums @ bread * 25 / 24
    close(model.with_errors("CR1", cluster="firm").vcov, expected, 1e-3, 1e-7)
    scaled = bh.glm("y ~ x + z", DATA, family=family, weights="w / 1000")
    close(scaled.vcov, model.vcov, 1e-6, 1e-12)


@FAMILIES
@pytest.mark.parametrize("options", [{}, {"errors": "HC3"}, {"cluster": "firm"}], ids=str)
def test_frequency_weights_repeat_rows(family, options):
    counted = bh.glm("y ~ x + g", DATA, family=family, frequency_weights="f", **options)
    repeated = bh.glm("y ~ x + g", DATA.loc[DATA.index.repeat(DATA.f)], family=family, **options)
    close(column(counted, "ci_low"), column(repeated, "ci_low"), 1e-7)
    close(counted.stats.bic, repeated.stats.bic)


@FAMILIES
def test_two_classes_are_logistic_regression(family):
    data = DATA.assign(y=DATA.y > 1)
    for options in ({}, {"method": "firth"}, {"cluster": "firm"}):
        model, binary = (bh.glm("y ~ x", data, family=f, **options) for f in (family, "binomial"))
        close(model.predict(data)[:, 1], binary.predict(data), 1e-7)
        close(column(model, "ci_high")[1], column(binary, "ci_high")[1], 1e-6)
        close([model.stats.rmse, model.stats.r2], [binary.stats.rmse, binary.stats.r2], 1e-7)


def test_an_ordinal_offset_adds_to_the_slopes():
    model = bh.glm("y ~ x + offset(z + 3)", DATA, family="ordinal")
    offset = DATA.z.to_numpy() + 3
    logliks = row_logliks("ordinal", DATA, ["x"], offset)
    close(approx_fprime(estimates(model), logliks, centered=True).sum(axis=0), 0, atol=1e-6)
    expected = probabilities("ordinal", estimates(model), DATA[["x"]].to_numpy(), offset)
    close(model.predict(DATA), expected)
    empty = bh.glm("y ~ offset(z + 3)", DATA, family="ordinal")
    close(model.stats.null_deviance, empty.stats.deviance)


@FAMILIES
def test_origins_units_and_repeated_columns_change_nothing(family):
    model = bh.glm("y ~ x + z", DATA, family=family, cluster="firm")
    data = DATA.assign(x=1.7e9 + 1000 * DATA.x, z=DATA.z * 1e-9, copy=5 + 2 * DATA.z)
    moved = bh.glm("y ~ x + z + copy", data, family=family, cluster="firm")
    close(moved.predict(data), model.predict(DATA), 1e-6)
    slopes = ["x" in term for term in model.terms], ["x" in term for term in moved.terms]
    close(column(moved, "statistic")[slopes[1]], column(model, "statistic")[slopes[0]], 1e-6)
    assert {term.rpartition(":")[2] for term in moved.aliased} == {"copy"}
    assert "not estimable" in str(moved)
    with pytest.warns(bh.BetahatWarning, match="copy only repeated"):
        assert np.isnan(moved.predict(data.head(1).assign(copy=5.5))).all()


@FAMILIES
def test_tests_between_and_within_models(family):
    small, middle, large = (bh.glm(f"y ~ {x}", DATA, family=family) for x in ("x", "x+g", "x+g+z"))
    depth = 3 if family == "multinomial" else 1
    test = bh.anova(small, middle)
    close(test.statistic, small.stats.deviance - middle.stats.deviance)
    assert test.df == (2 * depth,)
    close(bh.anova(large).table["statistic"][1], test.statistic, 1e-6)
    without_x = bh.glm("y ~ g + z", DATA, family=family)
    rise = without_x.stats.deviance - large.stats.deviance
    close(bh.anova(large, type=2).table["statistic"][0], rise, 1e-6)
    is_x = np.array([term.endswith("x") for term in large.terms])
    hypotheses = [f"{term} = 0" for term in np.array(large.terms)[is_x]]
    close(large.test(hypotheses, method="LR").statistic, rise, 1e-6)
    slopes = estimates(large)[is_x]
    wald = slopes @ np.linalg.solve(large.vcov[np.ix_(is_x, is_x)], slopes)
    close(
        [large.test(hypotheses).statistic, bh.anova(without_x, large, test="wald").statistic], wald
    )
    with pytest.raises(bh.BetahatError, match="not a restriction"):
        bh.anova(small, without_x)
    assert family.capitalize() in str(bh.table(small, large, ratios=True))


@FAMILIES
def test_effects_and_intervals_follow_the_delta_method(family):
    model = bh.glm("y ~ x * z", DATA, family=family)
    theta = estimates(model)

    def by_row(theta, x):
        return probabilities(family, theta, np.column_stack([x, DATA.z, x * DATA.z]))

    def with_errors(function):
        gradients = approx_fprime(theta, function, centered=True)
        return function(theta), np.sqrt(np.diag(gradients @ model.vcov @ gradients.T))

    def mean_at(theta, x):
        return by_row(theta, np.full(len(DATA), x)).mean(axis=0)

    effects = model.effects("x", values=[0, 1]).table
    change = with_errors(lambda theta: mean_at(theta, 1) - mean_at(theta, 0))
    close([effects["estimate"], effects["std_error"]], change, 1e-6)
    mean, error = with_errors(lambda theta: mean_at(theta, 1))
    high = special.expit(special.logit(mean) + stats.norm.ppf(0.975) * error / mean / (1 - mean))
    close(model.predictions("x", at={"x": 1}).table["high"], high, 1e-6)
    interval = model.predict_interval(DATA).query("row == 7")
    row = with_errors(lambda theta: by_row(theta, DATA.x)[7])
    close([interval["prediction"], interval["std_error"]], row, 1e-6)


def jeffreys_deviance(family, data):
    x, logliks = data[["x"]].to_numpy(), row_logliks(family, data, ["x"])

    def deviance(theta):
        chances = probabilities(family, theta, x).ravel()
        slopes = (
            np.array(
                [
                    probabilities(family, theta + step, x) - probabilities(family, theta - step, x)
                    for step in 1e-4 * np.eye(theta.size)
                ]
            ).reshape(theta.size, -1)
            / 2e-4
        )
        return -2 * logliks(theta).sum() - np.linalg.slogdet(slopes / chances @ slopes.T)[1]

    return deviance


@FAMILIES
def test_separation_gets_firths_estimates_and_profile_intervals(family):
    data = DATA.assign(x=1.0 * ((DATA.y == 3) & (DATA.t < 60)))
    model = bh.glm("y ~ x", data, family=family)
    assert (model.method, model.separation[-1]) == ("firth", model.terms[-1])
    assert "Separation" in str(model)
    assert model.check().findings[0].status == "serious"
    theta, deviance = estimates(model), jeffreys_deviance(family, data)
    close(approx_fprime(theta, deviance, 1e-4, centered=True), 0, atol=1e-4)
    low = np.asarray(column(model, "ci_low"))[-1]
    profile = optimize.minimize(lambda rest: deviance(np.append(rest, low)), theta[:-1])
    close(profile.fun - deviance(theta), stats.chi2.ppf(0.95, 1), 1e-4)
    with pytest.raises(bh.BetahatError, match="no finite estimate"):
        bh.glm("y ~ x", data, family=family, method="ml")


def test_firths_estimates_are_at_the_least_of_several_minima():
    x = [0.0, 0.3, 0.4, 0.5, 0.5, 0.6, 0.6, 0.6, 1.3, 1.5, 2.0, 3.2, 4.3, 5.6, 14.9]
    y = np.digitize(x, np.quantile(x, [1 / 3, 2 / 3]))
    block, rows = np.column_stack([np.ones(15), x]), np.arange(15)

    def deviance(theta):
        logs = special.log_softmax(block @ np.vstack([[0, 0], theta.reshape(2, 2)]).T, axis=1)
        information = sum(
            np.kron(np.diag(p) - np.outer(p, p), np.outer(row, row))
            for p, row in zip(np.exp(logs[:, 1:]), block, strict=True)
        )
        return -2 * logs[rows, y].sum() - np.linalg.slogdet(information)[1]

    starts = np.outer([0, 1, 2, 4], [-2, 4, -5, 6])
    minima = [optimize.minimize(deviance, start).fun for start in starts]
    assert max(minima) > min(minima) + 1
    model = bh.glm("y ~ x", {"x": x, "y": y}, family="multinomial")
    close(deviance(estimates(model)), min(minima), 1e-6)


def test_rare_classes_that_columns_give_away_have_firths_estimates():
    y = np.repeat([0, 1, 2], [3400, 190, 2400])
    data = {"y": y, "one": 1.0 * (y == 1), "two": 1.0 * (y == 2)}
    # With a coefficient for each cell, Firth's penalty adds a half to every count.
    expected = np.array([0.5, 190.5, 0.5]) / 191.5
    model = bh.glm("y ~ one + two", data, family="multinomial")
    close(model.predict({"one": [1.0], "two": [0.0]})[0], expected, 1e-4)


def test_separation_depends_on_the_family_and_on_one_row():
    lacks_middle = DATA.assign(x=1.0 * ((DATA.y != 1) & (DATA.t < 60)))
    assert bh.glm("y ~ x + z", lacks_middle, family="multinomial").separation == ("1:x",)
    assert bh.glm("y ~ x + z", lacks_middle, family="ordinal").method == "ml"
    x = np.arange(30.0)
    assert bh.glm("y ~ x", {"x": x, "y": x // 10}, family="ordinal").separation == ("x",)
    crossed = np.where(x == 9, 10.001, x)
    assert bh.glm("y ~ x", {"x": crossed, "y": x // 10}, family="ordinal").method == "ml"


def test_complete_separation_still_has_tests_and_robust_errors():
    x = np.arange(30.0)
    data = {"x": x, "y": x // 6, "w": 1 + x % 2}
    assert column(bh.glm("y ~ x", data, family="ordinal"), "p_value")[-1] < 1e-10
    weighted = bh.glm("y ~ x", data | {"x": x**3}, family="multinomial", weights="w")
    assert np.isfinite(weighted.vcov).all()


def test_a_fit_that_does_not_converge_is_an_error(monkeypatch):
    minimise = estimation.minimise
    monkeypatch.setattr(estimation, "minimise", lambda *given, **_: minimise(*given, most_steps=1))
    with pytest.raises(bh.BetahatError, match="did not converge"):
        bh.glm("y ~ x", DATA, family="ordinal", method="firth")


@FAMILIES
@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({}, 1e-8),
        ({"errors": "HC0", "weights": "w"}, 1e-7),
        ({"errors": "CR1", "cluster": "firm"}, 1e-7),
        ({"errors": "HAC", "lags": 3, "time": "t"}, 1e-7),
        ({"weights": "w"}, 0.01),  # here each row's leverage is estimated
        ({"cluster": "firm", "weights": "w"}, 1e-7),
        ({"cluster": ["firm", "f"]}, 1e-7),
        ({"cluster": "firm", "frequency_weights": "f"}, 1e-7),
        ({"time": "t"}, 1e-7),
    ],
    ids=str,
)
def test_rows_in_parts_give_the_same_answers(family, options, tolerance):
    dask = pytest.importorskip("dask.dataframe")
    data = table(3_000)
    frames = (data, dask.from_pandas(data, npartitions=3))
    whole, parts = (bh.glm("y ~ x + g", frame, family=family, **options) for frame in frames)
    assert parts._is_in_parts
    close(estimates(parts), estimates(whole), 1e-8)
    close(column(parts, "std_error"), column(whole, "std_error"), tolerance)
    close(column(parts, "ci_low"), column(whole, "ci_low"), atol=tolerance)
    close(parts.stats.deviance, whole.stats.deviance)


@FAMILIES
def test_many_rows_start_from_a_sample_and_need_no_matrix_for_each(family, monkeypatch):
    data = table(3_000)
    exact = bh.glm("y ~ x + g", data, family=family, errors="HC1")
    monkeypatch.setattr(categorical_errors, "_MOST_VALUES_AT_ONCE", 0)
    monkeypatch.setattr(categorical_estimation, "_SAMPLE", 500)
    lean = bh.glm("y ~ x + g", data, family=family, errors="HC1")
    close(column(lean, "ci_low"), column(exact, "ci_low"), 1e-7)


def test_the_test_of_proportional_odds_is_the_score_test():
    model, x = bh.glm("y ~ x", DATA, family="ordinal"), DATA.x.to_numpy()

    def chances(theta):
        below = special.expit(theta[:3] - np.outer(x, theta[3:]))
        return np.diff(below, axis=1, prepend=0, append=1).ravel()

    theta = estimates(model)[[0, 1, 2, 3, 3, 3]]
    slopes, is_observed = approx_fprime(theta, chances, centered=True), np.eye(4)[DATA.y].ravel()
    score, information = (is_observed / chances(theta)) @ slopes, slopes.T / chances(theta) @ slopes
    checks = model.check()
    close(checks["proportional_odds"].statistic, score @ np.linalg.solve(information, score), 1e-6)
    assert checks["proportional_odds"].df == (2,)
    assert {finding.status for finding in checks.findings} == {"ok"}


@pytest.mark.parametrize("options", [{}, {"cluster": "firm"}], ids=str)
def test_a_predictor_that_spreads_the_classes_fails_that_check(options):
    data, rng = table(1_500), np.random.default_rng(1)
    latent = data.x + np.exp(0.5 * data.z) * rng.logistic(size=1_500)
    data["y"] = np.digitize(latent, [-1, 0.3, 1.5])
    worst = bh.glm("y ~ x + z", data, family="ordinal", **options).check().findings[0]
    assert (worst.check, worst.status, worst.subject) == ("proportional odds", "serious", "z")


@FAMILIES
def test_a_saved_model_prints_and_predicts_alike(family, tmp_path):
    model = bh.glm("y ~ x + g", DATA, family=family, cluster="firm")
    model.save(tmp_path / "model.bh")
    loaded = bh.load(tmp_path / "model.bh")
    assert str(loaded) == str(model)
    close(loaded.predict(DATA), model.predict(DATA))
    close(loaded.effects("x", DATA).table["ci_low"], model.effects("x").table["ci_low"], 1e-3)
    close(loaded.with_data(DATA).residuals, np.eye(4)[DATA.y] - model.fitted)
    with pytest.warns(bh.BetahatWarning, match="lacks 'x'"):
        gaps = loaded.predict(DATA.head(2).assign(x=[np.nan, 1]))
    assert np.isnan(gaps).sum(axis=1).tolist() == [4, 0]


@FAMILIES
def test_validation_scores_the_deviance_of_the_held_out_rows(family):
    data = DATA.head(40)
    chances = [
        bh.glm("y ~ x", data.drop(row), family=family).predict(data)[row, data.y[row]]
        for row in range(40)
    ]
    validated = bh.cross_validate(bh.glm("y ~ x", data, family=family), cv="loo")
    close(validated.deviance, -2 * np.log(chances).mean(), 1e-7)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("g ~ x", {"family": "ordinal"}, "declares none"),
        ("relevel(g, 'b') ~ x", {"family": "ordinal"}, "declares none"),
        ("y ~ x - 1", {"family": "ordinal"}, "thresholds are its intercepts"),
        ("x ~ z", {"family": "ordinal"}, "300 different labels"),
        ("y > 9 ~ z", {"family": "multinomial"}, "nothing to explain"),
        ("cbind(y, f) ~ x", {"family": "multinomial"}, "one column of classes"),
        ("g ~ x + offset(z)", {}, "to which it adds"),
        ("g ~ x", {"link": "probit"}, "logit"),
        ("g ~ x", {"theta": 2}, "takes no theta"),
        ("g ~ x", {"absorb": "firm"}, "cannot absorb"),
        ("g ~ x", {"by": "f"}, "takes no by"),
        ("g ~ x", {"errors": "HC2"}, "Use 'HC3'"),
        ("g ~ x", {"family": "mlogit"}, "multinomial"),
    ],
)
def test_what_cannot_be_fitted_says_why(formula, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.glm(formula, DATA, **options)

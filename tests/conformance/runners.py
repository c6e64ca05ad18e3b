"""For each kind of case, the public calls that answer it."""

import re
from dataclasses import asdict

import numpy as np

import betahat as bh

RUNNERS = {}


def runner(function):
    RUNNERS[function.__name__] = function
    return function


def fit(formula, data, options):
    errors = options.get("cov")
    return bh.ols(
        formula,
        data,
        weights=options.get("weights"),
        level=options.get("level", 0.95),
        errors="CR1" if errors == "cluster" else errors,
        cluster=options.get("cluster"),
        lags=options.get("lag"),
        adjust=options.get("adjust", False),
    )


def renamed(frame, **names):
    return {key: frame[name] for key, name in names.items()}


def coefficients(model):
    return renamed(
        model.coefficients,
        terms="term",
        coef="estimate",
        se="std_error",
        t="statistic",
        p="p_value",
        ci_low="ci_low",
        ci_high="ci_high",
    )


def as_test(test):
    return {"stat": test.statistic, "df": test.df, "p": test.p_value}


def as_f(test):
    return {"f": test.statistic, "f_df": test.df, "p": test.p_value}


@runner
def ols(formula, data, options):
    model = fit(formula, data, options)
    return (
        coefficients(model)
        | asdict(model.stats)
        | {"aliased": list(model.aliased), "f_df": model.stats.f_df or None}
    )


@runner
def predict(formula, data, options):
    model, new, level = fit(formula, data, options), options["newdata"], options["level"]
    mean = model.predict_interval(new, level=level, kind="confidence")
    outcome = model.predict_interval(new, level=level, weights=options.get("new_weights"))
    return (
        {"fit": model.predict(new)}
        | renamed(mean, se_fit="std_error", ci_low="low", ci_high="high")
        | renamed(outcome, pi_low="low", pi_high="high")
    )


@runner
def anova(formula, data, options):
    table = bh.anova(fit(formula, data, options), type=options["type"]).table
    return renamed(table, terms="term", df="df", ss="sum_sq", f="statistic", p="p_value")


RUNNERS["anova3"] = anova


@runner
def means(formula, data, options):
    model, factor = fit(formula, data, options), options["factor"]
    table, tukey = model.means(factor).table, model.pairs(factor).table
    return (
        renamed(table, levels=factor, mean="estimate", se="std_error")
        | renamed(table, ci_low="ci_low", ci_high="ci_high")
        | renamed(tukey, diff="estimate", diff_se="std_error", p_tukey="p_value")
        | {
            "df": table["df"].unique().item(),
            "pairs": tukey.select("first", "second").rows(),
            "tukey_half_width": tukey["ci_high"] - tukey["estimate"],
            "p_holm": model.pairs(factor, adjust="holm").table["p_value"],
        }
    )


@runner
def delta(formula, data, options):
    text = re.sub(r"b(\d+)", lambda match: options["terms"][int(match[1])], options["expression"])
    row = fit(formula, data, options).estimate(text, method="delta").table.row(0, named=True)
    return row | {"se": row["std_error"]}


@runner
def nested_f(formula, data, options):
    small, large = bh.ols(options["reduced"], data), bh.ols(formula, data)
    return as_f(bh.anova(small, large)) | {"rss_reduced": small.stats.rss, "rss": large.stats.rss}


@runner
def hypothesis(formula, data, options):
    return as_f(fit(formula, data, options).test(options["hypotheses"]))


@runner
def cov(formula, data, options):
    model = fit(formula, data, options)
    return coefficients(model) | {
        "df_resid": model.stats.df_resid,
        "vcov": model.vcov,
        "wald_f": model.stats.f,
        "n_clusters": model._covariance.n_clusters,
    }


@runner
def residual_tests(formula, data, options):
    model = fit(formula, data, options)
    assert options["reset_powers"] == [2, 3]
    checks = model.check(lags=options["bg_order"])
    watson = checks["durbin_watson"]
    return {name: as_test(test) for name, test in checks.tests.items()} | {
        "breusch_pagan_unstudentised": as_test(checks["breusch_pagan_unstudentized"]),
        "ljung_box": as_test(model.check(lags=options["lb_lag"])["ljung_box"]),
        "durbin_watson": {
            "stat": watson.statistic,
            "p_greater": watson.p_value,
            "p_two_sided": watson.p_two_sided,
        },
    }


@runner
def vif(formula, data, options):
    table = fit(formula, data, options).check().vif
    return renamed(table, terms="term", gvif="gvif", df="df", gvif_adj="gvif_adj")


@runner
def influence(formula, data, options):
    model = fit(formula, data, options)
    measures = renamed(
        model.influence(),
        rows="row",
        leverage="leverage",
        rstandard="standardized",
        rstudent="studentized",
        cooks_d="cooks_d",
        dffits="dffits",
    )
    return measures | {"fitted": model.fitted, "resid": model.residuals}


@runner
def correlation(formula, data, options):
    names, answers = [name.strip() for name in formula.lstrip("~").split("+")], {}
    for method in ("pearson", "spearman", "kendall"):
        pair = bh.correlation(data, names, method=method, level=options["level"]).table.row(
            0, named=True
        )
        interval = np.array([pair["ci_low"], pair["ci_high"]])
        answers[method] = renamed(pair, r="estimate", t="statistic", p="p_value") | {"ci": interval}
    return answers | {"nobs": pair["nobs"]}


@runner
def cart(formula, data, options):
    train, test = data[options["train_rows"]], data[options["test_rows"]]
    model = bh.tree(
        formula,
        train,
        max_depth=options["max_depth"],
        min_samples_split=options["min_split"],
        min_samples_leaf=options["min_leaf"],
    )
    return {
        "n_leaves": model.n_leaves,
        "train_rss": model.stats.nobs * model.stats.rmse**2,
        "train_pred": model.fitted,
        "test_pred": model.predict(test),
    } | renamed(model.nodes.row(0, named=True), root_feature="feature", root_threshold="threshold")


@runner
def penalised(formula, data, options):
    model = bh.elastic_net(
        formula,
        data,
        family=options.get("family"),
        penalty=options["lambda"],
        l1_ratio=options["l1_ratio"],
        standardize=options["standardize"],
    )
    return renamed(model.coefficients, terms="term", coef="estimate") | {
        "nobs": model.stats.nobs,
        "n_nonzero": len(model.selected),
        "objective": model.objective,
        "lambda_max": model.max_penalty,
        "deviance": getattr(model, "deviance", None),
    }


@runner
def penalised_glm(formula, data, options):
    return penalised(formula, data, options)


@runner
def knn(formula, data, options):
    model = bh.knn(
        formula,
        data[options["train_rows"]],
        n_neighbors=options["k"],
        standardize=options["standardize"],
        weighting=options["weighting"],
    )
    return {"test_pred": model.predict(data[options["test_rows"]])}


@runner
def rolling(formula, data, options):
    result = bh.rolling(
        formula,
        data,
        window=options["window"],
        expanding=options["expanding"],
        time="date",
        errors="classical",
    )
    ends = np.flatnonzero(result.stats["sigma"].is_not_nan())
    frames = {"coef": result.estimates[ends].to_numpy(), "se": result.std_errors[ends].to_numpy()}
    return (
        {"terms": result.estimates.columns, "end_rows": ends}
        | frames
        | renamed(result.stats[ends], sigma="sigma", r2="r2")
    )


@runner
def factor_model(formula, data, options):
    plain, robust = (
        bh.factor_model(formula, data, errors="classical"),
        bh.factor_model(formula, data, lags=options["hac_lag"]),
    )
    return renamed(
        plain.alphas,
        alpha="alpha",
        alpha_se="std_error",
        alpha_t="statistic",
        alpha_p="p_value",
        r2="r2",
        sigma="sigma",
    ) | {
        "nobs": plain.alphas["nobs"].unique().item(),
        "alpha_se_hac": robust.alphas["std_error"],
        "beta": plain.betas.drop("asset").to_numpy(),
        "beta_se": plain.beta_std_errors.drop("asset").to_numpy(),
        "grs": as_test(plain.grs),
    }


@runner
def fama_macbeth_two_pass(formula, data, options):
    plain, robust = (
        bh.fama_macbeth(formula, data, time=options.get("time"), shanken=False, **errors)
        for errors in ({}, {"lags": options["hac_lag"]})
    )
    return coefficients(plain) | {
        "se_hac": robust.coefficients["std_error"],
        "n_periods": plain.n_periods,
    }


RUNNERS["fama_macbeth_panel"] = fama_macbeth_two_pass


def series_of(formula, options):
    return "diff(" * options["diff"] + formula.lstrip("~ ") + ")" * options["diff"]


def unit_root(test):
    def run(formula, data, options):
        result = test(
            series_of(formula, options),
            data,
            **{k: options[k] for k in ("trend", "lags", "max_lags") if k in options},
        )
        return asdict(result) | as_test(result) | {"crit": result.critical_values}

    return run


RUNNERS.update(adf=unit_root(bh.adf), pp=unit_root(bh.phillips_perron), kpss=unit_root(bh.kpss))


@runner
def acf(formula, data, options):
    result = bh.acf(series_of(formula, options), data, lags=options["nlags"])
    return {"acf": result.acf, "pacf": result.pacf, "ljung_box": as_test(result.ljung_box)}


@runner
def arima(formula, data, options):
    past, future = data[: options["n_train"]], data[options["n_train"] :]
    model = bh.arima(
        formula,
        past,
        order=options["order"],
        seasonal_order=(*options["seasonal"], options["period"]),
        drift=options["drift"],
        time=data.columns[0],
    )
    ahead = model.forecast(options["horizon"], future if future.height else None)
    return (
        coefficients(model)
        | asdict(model.stats)
        | renamed(ahead, forecast="prediction", forecast_se="std_error")
    )


@runner
def iv(formula, data, options):
    model = bh.iv(formula, data)
    assert list(model.endogenous) == options["endogenous"]
    tests = {
        "first_stage": {name: as_test(test) for name, test in model.first_stage.items()},
        "wu_hausman": as_test(model.wu_hausman),
        "sargan": as_test(model.sargan) if model.sargan.df else None,
        "se_hc1": model.with_errors("HC1").coefficients["std_error"],
    }
    return coefficients(model) | asdict(model.stats) | tests


@runner
def weak_iv(formula, data, options):
    model = bh.iv(formula, data, level=options["level"])
    shape, bounds = model.accepted_values(method="AR")
    conditional = list(model.sanderson_windmeijer.values())
    return {
        "nobs": model.stats.nobs,
        "anderson_rubin": as_test(model.anderson_rubin(options["null"])),
        "first_stage_f": [test.statistic for test in model.first_stage.values()],
        "sw_f": [test.statistic for test in conditional],
        "sw_df": conditional[0].df,
        "ar_shape": shape,
        "ar_bounds": list(bounds),
    }


def fit_glm(formula, data, options, **more):
    errors = options.get("cov")
    given = {key: options.get(key) for key in ("family", "link", "power", "weights", "cluster")}
    return bh.glm(formula, data, errors="CR1" if errors == "cluster" else errors, **given, **more)


def glm_answers(model):
    """The key lists eight rows, evenly spaced among those used."""
    places = np.rint(np.linspace(0, model.rows.size - 1, 8)).astype(int)
    by_row = {"rows": model.rows[places], "fitted": model.fitted[places]}
    return coefficients(model) | asdict(model.stats) | by_row


@runner
def glm(formula, data, options):
    model = fit_glm(formula, data, options)
    return glm_answers(model) | {
        "aliased": list(model.aliased),
        "theta": model.theta,
        "n_clusters": model._covariance.n_clusters,
    }


@runner
def glm_absorbed(formula, data, options):
    formula, cluster = formula.partition("|")[0], options["cluster"]
    given = {key: options[key] for key in ("family", "link", "absorb")}
    model = bh.glm(formula, data, errors="classical", bias_correction=False, **given)
    return (
        coefficients(model)
        | asdict(model.stats)
        | {
            "se_cluster": coefficients(model.with_errors("CR1", cluster=cluster))["se"],
            "n_dropped": len(data) - model.stats.nobs,
            "n_groups": list(model.absorbed.values()),
            "rows_used": model.rows,
        }
    )


@runner
def firth(formula, data, options):
    model = fit_glm(formula, data, options, method="firth")
    penalty = -np.linalg.slogdet(model.vcov)[1] / 2
    return glm_answers(model) | {"penalised_loglik": model.stats.loglik + penalty}


@runner
def glm_effects(formula, data, options):
    model = fit_glm(formula, data, options)
    tables = {
        "slopes": [model.effects(name).table for name in options.get("slopes", [])],
        "contrasts": [
            model.effects(pair["variable"], values=[pair["from"], pair["to"]]).table
            for pair in options.get("contrasts", [])
        ],
    }
    return {"nobs": model.stats.nobs} | {
        key: {
            "estimate": [table["estimate"].item() for table in found],
            "se": [table["std_error"].item() for table in found],
        }
        for key, found in tables.items()
    }


@runner
def gam(formula, data, options):
    model = bh.gam(formula, data, family=options["family"])
    return {"nobs": model.stats.nobs, "fitted": model.predict(options["newdata"]), "edf": model.edf}


def class_answers(model):
    answers = glm_answers(model)
    return answers | {"levels": list(map(str, model.classes)), "prob": answers["fitted"]}


@runner
def multinomial(formula, data, options):
    model = bh.glm(formula, data, family="multinomial")
    answers, shape = class_answers(model), (len(model.classes) - 1, -1)
    by_class = {key: np.reshape(answers[key].to_numpy(), shape) for key in ("coef", "se")}
    terms = [term.partition(":")[2] for term in np.reshape(model.terms, shape)[0]]
    return answers | by_class | {"terms": terms}


@runner
def ordinal(formula, data, options):
    outcome, _, predictors = formula.partition(" ~ ")
    levels = ", ".join(map(repr, options["levels"]))
    model = bh.glm(
        f"factor({outcome}, levels=c({levels})) ~ {predictors}",
        data,
        family="ordinal",
        link=options["link"],
        frequency_weights=options.get("frequency_weights"),
    )
    answers, count = class_answers(model), len(model.classes) - 1
    thresholds = {"thresholds": answers["coef"][:count], "thresholds_se": answers["se"][:count]}
    return answers | thresholds | {key: answers[key][count:] for key in ("terms", "coef", "se")}


@runner
def quantile(formula, data, options):
    model = bh.quantile_regression(
        formula, data, quantile=options["tau"], weights=options.get("weights")
    )
    return coefficients(model) | asdict(model.stats)


@runner
def robust(formula, data, options):
    model = bh.robust_regression(
        formula, data, method=options["method"], tuning=options["tuning"], errors="classical"
    )
    n_downweighted = np.sum(model.robustness_weights < 1)
    return coefficients(model) | asdict(model.stats) | {"n_downweighted": n_downweighted}


@runner
def mixed(formula, data, options):
    model = bh.mixed(formula, data, method=options["method"])
    components, effects = {}, {}
    for name in model.n_groups:
        own = model.variance_components.filter(group=name)
        correlations = [row[-1] for row in model.correlations.rows() if row[0] == name]
        components[name] = renamed(own, terms="term", sd="sd") | {"corr": correlations}
        predicted = model.random_effects.filter(group=name)
        first = predicted.pivot("term", index="level", values="estimate").sort("level").head(5)
        effects[name] = {"levels": first["level"], "values": first.drop("level").to_numpy()}
    shown = np.round(np.linspace(0, model.stats.nobs - 1, 8)).astype(int)
    return coefficients(model) | {
        "df": model.degrees_of_freedom,
        "nobs": model.stats.nobs,
        "sigma": model.stats.sigma,
        "criterion": model.stats.deviance,
        "singular": model.is_singular,
        "components": components,
        "effects": effects,
        "rows": model.rows[shown],
        "fitted": model.fitted[shown],
    }


@runner
def cointegration(formula, data, options):
    test = bh.cointegration(formula, data, **options)
    return {
        "n_series": test.n_series,
        "stat": test.statistic,
        "p": test.p_value,
        "crit": test.critical_values,
    }


@runner
def ets(formula, data, options):
    settings = {name: value for name, value in options.items() if name != "horizon"}
    model = bh.ets(f"{formula.lstrip('~ ')} ~ 1", data, **settings)
    return asdict(model.stats) | {"forecast": model.forecast(options["horizon"])["prediction"]}


@runner
def garch(formula, data, options):
    model = bh.garch(formula, data, model=options["model"], distribution=options["distribution"])
    return (
        coefficients(model)
        | asdict(model.stats)
        | {
            "last_variance": model.volatility[-1] ** 2,
            "variance_forecast": model.forecast(options["horizon"])["volatility"] ** 2,
        }
    )

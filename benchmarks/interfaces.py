"""Each feature through each interface, on a table that the other suites do not use.

It has float32, skewed, integer and gappy columns, text categories and weights. Peers get the same
settings; those of the flexible models take plain frames of the numeric columns. The rows under 2x are
bound by fixed costs of under a millisecond, by matplotlib, or by work that the peer leaves out,
such as hashing and checking a model file.
"""

import io
import tempfile
from functools import partial
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from sklearn import ensemble, inspection, linear_model, neighbors, tree
from statsmodels.stats import diagnostic, outliers_influence, stattools
from statsmodels.tsa import stattools as tsa

import betahat as bh
import betahat.sklearn
from benchmarks.harness import linear_table, race
from benchmarks.tables import mixed

FORMULA = "y ~ a + b + count + gappy + kind"
NUMBERS = ["a", "b", "count", "c", "d"]
NUMERIC = "y ~ " + " + ".join(NUMBERS)
LEAN = {"lean": True, "copy_data": False, "store_data": False}


def linear_peers(formula, read, is_small=False, weights=None):
    peers = {
        "pyfixest": (
            lambda: pyfixest.feols(formula, read(), weights=weights, vcov="iid", **LEAN).se()
        )
    }
    if is_small:
        peers["statsmodels"] = lambda: (
            smf.wls(formula, (own := read()), weights=own[weights] if weights else 1.0).fit().bse
        )
    return peers


def fit(formula, data, **options):
    return lambda: bh.ols(formula, data, **options).coefficients


def least_squares(folder):
    for rows in (100, 10_000, 3_000_000):
        frame = mixed(rows).drop(columns="town")
        peers = linear_peers(FORMULA, partial(pd.DataFrame, frame), rows <= 10_000, "w")
        for name, data in (("pandas", frame), ("polars", pl.from_pandas(frame))):
            yield race(f"`ols`, {rows:,} rows, {name}", fit(FORMULA, data, weights="w"), peers)
    for rows in (100, 500_000):
        frame = pl.from_pandas(mixed(rows))
        for kind in ("csv", "parquet"):
            getattr(frame, f"write_{kind}")(path := folder / f"{rows}.{kind}")
            read = partial(getattr(pd, f"read_{kind}"), path, engine="pyarrow")
            yield race(
                f"`ols`, {rows:,} rows, {kind} path",
                fit(FORMULA, path),
                linear_peers(FORMULA, read, rows == 100),
            )
    frame, formula = linear_table(3_000, 600)
    peer = {
        "statsmodels, from arrays": lambda: (
            sm.OLS(frame.y, sm.add_constant(frame.iloc[:, :-1])).fit().bse
        )
    }
    yield race("`ols`, 3,000 x 600", fit(formula, frame), peer)
    frame = mixed(50_000)
    for work, formula, theirs, data in (
        ("400 levels as dummies", "y ~ a + town", "y ~ a + town", frame),
        (
            "splines and interactions",
            "y ~ bs(c, df = 6) * kind + a * b",
            "y ~ bs(c, df=6) * kind + a * b",
            frame,
        ),
    ):
        yield race(
            f"`ols`, {work}",
            fit(formula, data),
            linear_peers(theirs, partial(pd.DataFrame, data)),
        )
    for rows in (200, 500_000):
        frame = mixed(rows)
        yield race(
            f"`iv`, {rows:,} rows",
            lambda frame=frame: bh.iv("y ~ d + a + b | c + count + a + b", frame).coefficients,
            linear_peers("y ~ a + b | d ~ c + count", partial(pd.DataFrame, frame)),
        )


def their_checks(fitted):
    matrix = fitted.model.exog
    influence = fitted.get_influence()
    return [
        diagnostic.linear_reset(fitted),
        *(
            test(fitted.resid, matrix)
            for test in (diagnostic.het_breuschpagan, diagnostic.het_white)
        ),
        diagnostic.acorr_breusch_godfrey(fitted, 10),
        *(test(fitted.resid) for test in (stattools.durbin_watson, stattools.jarque_bera)),
        *(
            outliers_influence.variance_inflation_factor(matrix, index)
            for index in range(1, matrix.shape[1])
        ),
        influence.cooks_distance,
    ]


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png")


def their_added_variable(fitted):
    frame, ax = fitted.model.data.frame, Figure((6.0, 3.8)).add_subplot()
    drawn(sm.graphics.plot_partregress("y", "a", NUMBERS[1:], frame, obs_labels=False, ax=ax))


def their_slope(fitted, frame):
    """The mean of the design's derivative, by central differences, and its test."""
    spec = fitted.model.data.model_spec
    low, high = (
        np.asarray(patsy.dmatrix(spec, frame.assign(b=frame.b + step))) for step in (-1e-6, 1e-6)
    )
    return fitted.t_test((high - low).mean(axis=0) / 2e-6)


def after_the_fit():
    for rows in (100, 900, 200_000):
        frame, size = mixed(rows).astype({"a": float, "kind": "category"}), f"{rows:,} rows"
        ours, theirs = bh.ols(NUMERIC, frame), smf.ols(NUMERIC, frame).fit()
        yield race(f"`check`, {size}", ours.check, {"statsmodels": partial(their_checks, theirs)})
        if rows == 900:  # the slowest size for the exact Durbin-Watson test
            continue
        curved = "y ~ a * kind + b + I(b**2)"
        mine, other = bh.ols(curved, frame), smf.ols(curved, frame).fit()
        pairs = {
            "`effects`": (
                partial(mine.effects, "b"),
                {"statsmodels, by hand": partial(their_slope, other, frame)},
            ),
            "`predict`": (
                partial(mine.predict, frame),
                {"statsmodels": partial(other.predict, frame)},
            ),
            "`predict_interval`": (
                partial(mine.predict_interval, frame),
                {
                    "statsmodels": (
                        lambda other=other, frame=frame: other.get_prediction(frame).summary_frame()
                    )
                },
            ),
            "`anova`": (
                partial(bh.anova, mine, type=2),
                {"statsmodels": partial(sm.stats.anova_lm, other, typ=2)},
            ),
            "`correlation`": (
                partial(bh.correlation, frame, NUMBERS),
                {"pandas, without tests": lambda frame=frame: frame[NUMBERS].corr()},
            ),
            "An added-variable plot": (
                lambda ours=ours: drawn(ours.added_variable("a").plot()),
                {"statsmodels": partial(their_added_variable, theirs)},
            ),
            "`acf`": (
                partial(bh.acf, frame.y, lags=20),
                {
                    "statsmodels": lambda frame=frame: tsa.levinson_durbin(
                        tsa.acf(frame.y, nlags=20, qstat=True)[0], 20, isacov=True
                    )
                },
            ),
            "`kpss`": (partial(bh.kpss, frame.y), {"statsmodels": partial(tsa.kpss, frame.y)}),
        }
        for work, (call, peers) in pairs.items():
            yield race(f"{work}, {size}", call, peers)
    frame = mixed(20_000).assign(firm=np.arange(20_000) % 40)
    ours = bh.ols(NUMERIC, frame, cluster="firm")
    theirs = pyfixest.feols(NUMERIC, frame, vcov={"CRV1": "firm"})
    peer = {"pyfixest, p-value of one term": partial(theirs.wildboottest, param="a", reps=1_999)}
    yield race("Wild `bootstrap`, 20,000 rows", ours.bootstrap, peer)


def rivals():
    """By model: our options, and the peer's name and estimator at the same settings."""
    trees = {"n_estimators": 50, "min_samples_leaf": 5}
    return {
        "ridge": ({"penalty": 0.1}, "scikit-learn", linear_model.Ridge()),
        "lasso": ({}, "scikit-learn", linear_model.LassoCV(cv=10)),
        "knn": ({"n_neighbors": 10}, "scikit-learn", neighbors.KNeighborsRegressor(10, n_jobs=-1)),
        "tree": (
            {"min_samples_leaf": 5},
            "scikit-learn",
            tree.DecisionTreeRegressor(min_samples_leaf=5),
        ),
        "forest": (
            trees | {"max_features": 2},
            "scikit-learn",
            ensemble.RandomForestRegressor(**trees, max_features=2, n_jobs=-1),
        ),
        "boost": ({"n_estimators": 100}, "LightGBM", lightgbm.LGBMRegressor(verbose=-1)),
    }


def flexible(folder):
    for rows in (100, 30_000):
        frame = mixed(rows)
        x, new = frame[NUMBERS], mixed(min(rows, 5_000), 1)
        for kind, (options, name, estimator) in rivals().items():

            def ours(kind=kind, frame=frame, options=options):
                return getattr(bh, kind)(NUMERIC, frame, **options)

            def theirs(estimator=estimator, x=x, frame=frame):
                return estimator.fit(x, frame.y)

            model, peer, one = ours(), theirs(), new[NUMBERS][:1]
            pairs = {f"fit, {rows:,} rows": (ours, theirs)}
            if kind == "knn":  # either side may leave its index to the first query
                pairs = {
                    f"fit and predict, {rows:,} rows": (
                        lambda ours=ours, x=x: ours().predict(x),
                        lambda theirs=theirs, x=x: theirs().predict(x),
                    )
                }
            if rows > 100:
                pairs["predict one row"] = partial(model.predict, one), partial(peer.predict, one)
            if rows > 100 and kind in ("forest", "boost"):
                files = folder / "model.bh", folder / "model.joblib"
                pairs |= {
                    "`importance`": (
                        partial(model.importance, new),
                        partial(
                            inspection.permutation_importance,
                            peer,
                            new[NUMBERS],
                            new.y,
                            n_repeats=1,
                        ),
                    ),
                    "`partial_dependence`": (
                        partial(model.partial_dependence, "c", new[:1000]),
                        partial(
                            inspection.partial_dependence,
                            peer,
                            new[NUMBERS][:1000],
                            ["c"],
                            grid_resolution=40,
                            method="brute",
                        ),
                    ),
                    "`save` again": (
                        partial(model.save, files[0]),
                        partial(joblib.dump, peer, files[1]),
                    ),
                    "`load`": (partial(bh.load, files[0]), partial(joblib.load, files[1])),
                }
            if rows > 100 and kind == "boost":
                pairs["`contributions`"] = (
                    partial(model.contributions, new[:1000]),
                    partial(peer.predict, new[NUMBERS][:1000], pred_contrib=True),
                )
            for work, (call, other) in pairs.items():
                yield race(f"`{kind}`, {work}", call, {name: other})


def their_report(frame, path):
    """The summary, the tests and six plots. It tries no fixes, and tests no robustness."""
    fitted = smf.ols(NUMERIC, frame).fit(cov_type="HC3")
    results, influence = their_checks(fitted), fitted.get_influence()
    shown = frame.sample(min(len(frame), 4_000), random_state=0).index
    fits, errors = fitted.fittedvalues[shown], fitted.resid[shown]
    plots = (
        lambda ax: ax.errorbar(fitted.params, fitted.params.index, xerr=2 * fitted.bse, fmt="o"),
        lambda ax: ax.plot(fits, errors, "o", rasterized=True),
        lambda ax: ax.plot(fits, errors.abs(), "o", rasterized=True),
        lambda ax: sm.qqplot(errors, line="s", ax=ax, rasterized=True),
        lambda ax: ax.plot(influence.hat_matrix_diag[shown], errors, "o", rasterized=True),
        lambda ax: ax.barh(NUMBERS, results[6:-1]),
    )
    page = io.StringIO()
    page.write(fitted.summary().as_html())
    for plot in plots:
        figure = Figure((4.2, 2.9), layout="tight")
        plot(figure.add_subplot(title="A check", xlabel="x", ylabel="y"))
        figure.savefig(page, format="svg", dpi=130)
    path.write_text(page.getvalue())


def reports(folder):
    for rows in (100, 200_000):
        frame, path = mixed(rows), folder / "report.html"
        yield race(
            f"`analyze` and its page, without the comparison, {rows:,} rows",
            lambda frame=frame, path=path: bh.analyze(NUMERIC, frame, compare=False).save(path),
            {"statsmodels, with six plots": partial(their_report, frame, path)},
            remark="ours also tries fixes and tests robustness",
        )


def estimators():
    ours = {
        "ols": (betahat.sklearn.OLS(), "scikit-learn", linear_model.LinearRegression()),
        **{
            kind: (getattr(betahat.sklearn, kind.title())(**options), name, estimator)
            for kind, (options, name, estimator) in rivals().items()
            if kind in ("lasso", "forest", "boost")
        },
    }
    for rows in (100, 100_000):
        frame = mixed(rows)
        x, y = frame[NUMBERS].to_numpy(np.float32).copy(), frame.y.to_numpy()
        for own, name, other in ours.values():
            mine, theirs = (
                lambda model=model, x=x, y=y: model.fit(x, y).predict(x) for model in (own, other)
            )
            work = f"`sklearn.{type(own).__name__}`, fit and predict, {rows:,} rows of float32"
            yield race(work, mine, {name: theirs})


def run():
    with tempfile.TemporaryDirectory() as name:
        yield from least_squares(Path(name))
        yield from after_the_fit()
        yield from reports(Path(name))
        yield from flexible(Path(name))
        yield from estimators()

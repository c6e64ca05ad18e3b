"""Each kind of fit and question as a call, a command and a peer's call, on one untidy table."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import ensemble, linear_model, neighbors, preprocessing, tree
from statsmodels.stats.multicomp import pairwise_tukeyhsd
from statsmodels.tsa import stattools

import betahat as bh
from benchmarks.tables import mixed


def untidy(rows, columns=4, levels=6, groups=20):
    """A panel of towns, with gaps, skew and text, and outcomes of numbers, labels and counts."""
    rng, frame = np.random.default_rng(1), mixed(rows).drop(columns=["c", "d", "w"])
    for index in range(columns - 4):
        frame[f"x{index}"] = rng.normal(size=rows)
    year, town = np.divmod(np.arange(rows), groups)
    start = (rng.uniform(0.3, 1.5, groups) * rows / groups).astype(int)[town]
    y = frame.y + 0.5 * rng.normal(size=groups)[town]
    return frame.assign(
        y=y,
        kind=np.char.add("kind ", rng.integers(levels, size=rows).astype(str)),
        town=np.char.add("town ", town.astype(str)),
        year=year,
        treated=(year >= start).astype(int),
        sold=np.where(y > 1, "yes", "no"),
        grade=np.array(["low", "middle", "high"])[np.digitize(y, [0.5, 2.5])],
        visits=rng.poisson(np.exp(y.clip(-3, 5) / 3)),
    )


def walks(rows, columns=4, **_):
    """Prices by day, of which the first two keep together."""
    rng = np.random.default_rng(1)
    prices = rng.standard_t(5, (rows, columns)).cumsum(axis=0)
    prices[:, 0] = 2 * prices[:, 1] + rng.normal(size=rows)
    days = np.datetime64("1900-01-01") + np.arange(rows)
    return pd.DataFrame(prices).add_prefix("p").assign(day=days)


def numbers_of(frame):
    return [name for name in frame if name in ("a", "b", "count", "gappy") or name[0] == "x"]


def written(formula, frame):
    """With {x} for the numeric predictors."""
    return formula.format(x=" + ".join(numbers_of(frame)))


def estimator(make, outcome, predicts=False):
    def fit(_formula, frame):
        frame = frame.dropna()
        x = pd.get_dummies(frame[[*numbers_of(frame), "kind"]], drop_first=True)
        model = make().fit(x := preprocessing.scale(x.to_numpy(float)), frame[outcome])
        return model.predict_proba(x) if predicts else model

    return "scikit-learn", fit


def statsmodels(call):
    return "statsmodels", call


def their_gam(_formula, frame):
    frame = frame.dropna()
    splines = sm.gam.BSplines(frame[["a", "b"]].astype(float), df=[10, 10], degree=[3, 3])
    model = sm.gam.GLMGam.from_formula("y ~ gappy + kind", frame, smoother=splines, alpha=[1, 1])
    return model.fit().bse


def their_event_study(_formula, frame):
    frame = frame.assign(town=frame.town.factorize()[0])
    return pyfixest.did2s(frame, "y", "~ a | town + year", "~ treated", "treated", "town").se()


def their_scan(_formula, frame):
    prices = frame.drop(columns="day").to_numpy().T
    return [stattools.coint(one, other) for at, one in enumerate(prices) for other in prices[:at]]


class Case(NamedTuple):
    """`command` has what comes before the file and the formula, a bar, and what comes after."""

    formula: str
    call: Callable
    command: str
    peer: tuple[str, Callable] | None = None
    table: Callable = untidy


def model(name, outcome, peer=None, terms="{x} + kind", **options):
    flags = [f"--{key.replace('_', '-')} {value}" for key, value in options.items()]
    return Case(
        f"{outcome} ~ {terms}",
        lambda formula, data: getattr(bh, name)(formula, data, **options),
        f"fit | --model {name} {' '.join(flags)}",
        peer,
    )


LINEAR = "y ~ {x} + kind"
CASES = {
    "`tree`, 3 classes": model(
        "tree",
        "grade",
        estimator(lambda: tree.DecisionTreeClassifier(min_samples_leaf=5), "grade"),
        min_samples_leaf=5,
    ),
    "`forest`, 3 classes": model(
        "forest",
        "grade",
        estimator(lambda: ensemble.RandomForestClassifier(30, n_jobs=-1), "grade"),
        n_estimators=30,
    ),
    "`boost`, 2 classes": model(
        "boost",
        "sold",
        estimator(lambda: ensemble.HistGradientBoostingClassifier(early_stopping=False), "sold"),
        n_estimators=100,
    ),
    "`knn`, 2 classes": model(
        "knn",
        "sold",
        estimator(lambda: neighbors.KNeighborsClassifier(10, n_jobs=-1), "sold", predicts=True),
        n_neighbors=10,
    ),
    "`lasso`, 2 classes": model("lasso", "sold"),
    "`ridge`, 3 classes": model(
        "ridge", "grade", estimator(lambda: linear_model.LogisticRegressionCV(cv=10), "grade")
    ),
    "`ridge`, counts": model("ridge", "visits", family="poisson"),
    "MM": model("robust_regression", "y"),
    "Huber": model(
        "robust_regression", "y", statsmodels(lambda f, d: smf.rlm(f, d).fit().bse), method="huber"
    ),
    "Median": model(
        "quantile_regression", "y", statsmodels(lambda f, d: smf.quantreg(f, d).fit().bse)
    ),
    "`gam`": model("gam", "y", statsmodels(their_gam), "s(a) + s(b) + {x} - a - b + kind"),
    "`mixed`": model(
        "mixed",
        "y",
        statsmodels(
            lambda f, d: smf.mixedlm(f.rsplit("+", 1)[0], d.dropna(), groups="town").fit().bse
        ),
        "{x} + kind + (1 | town)",
    ),
    "`means`": Case(LINEAR, lambda f, d: bh.ols(f, d).means("kind"), "fit | --means kind"),
    "`pairs`": Case(
        LINEAR,
        lambda f, d: bh.ols(f, d).pairs("kind"),
        "fit | --pairs kind",
        statsmodels(lambda _, d: pairwise_tukeyhsd(d.y, d.kind)),
    ),
    "`select`": Case(LINEAR, bh.select, "select |"),
    "`select`, 2 classes": Case("sold ~ {x} + kind", bh.select, "select |"),
    "`event_study`": Case(
        "y ~ a",
        lambda f, d: bh.event_study(f, d, unit="town", time="year", treated="treated"),
        "event-study | --unit town --time year --treated treated",
        ("pyfixest", their_event_study),
    ),
    "`table`": Case(
        LINEAR,
        lambda f, d: bh.table(bh.ols(f, d)),
        "table |",
        statsmodels(lambda f, d: smf.ols(f, d).fit().summary()),
    ),
    "`describe`": Case(
        "",
        lambda _, d: bh.describe(d),
        "describe |",
        ("pandas", lambda _, d: d.describe(include="all")),
    ),
    "`cointegration`": Case(
        "p0 ~ p1",
        bh.cointegration,
        "cointegration |",
        statsmodels(lambda _, d: stattools.coint(d.p0, d.p1)),
        walks,
    ),
    "Its scan": Case(". ~ .", bh.cointegration, "cointegration |", statsmodels(their_scan), walks),
    "`granger`": Case(
        "p0 ~ p1",
        bh.granger,
        "granger |",
        statsmodels(lambda _, d: stattools.grangercausalitytests(d[["p0", "p1"]], 12)),
        walks,
    ),
}

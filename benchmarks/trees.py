"""The tree models from a frame, binning included, each beside its peers at the same settings.

Boosting has 100 trees of 31 leaves, against the fastest of LightGBM, XGBoost and scikit-learn. Forests
have 100 trees with leaves of 5. Numbered shapes are Friedman's first function. On flights, scikit-learn
cannot take the 4,000 levels. On diamonds, the peers' forests and trees take the categories as integer
codes, while ours search subsets of the levels.
"""

import os
import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import sklearn.ensemble
import sklearn.tree
import sklearnex.ensemble
import xgboost

import betahat as bh
from benchmarks.harness import Row, race
from benchmarks.tables import as_codes, flights, friedman, halves, real, rmse

CORES = os.cpu_count()


def boosters(kind="Regressor"):
    shared = {"n_estimators": 100, "learning_rate": 0.1, "n_jobs": CORES}
    return {
        "LightGBM": getattr(lightgbm, f"LGBM{kind}")(num_leaves=31, verbose=-1, **shared),
        "XGBoost": getattr(xgboost, f"XGB{kind}")(
            max_leaves=31,
            max_depth=0,
            grow_policy="lossguide",
            min_child_weight=20 if kind == "Regressor" else 1,
            enable_categorical=True,
            **shared,
        ),
        "scikit-learn": getattr(sklearn.ensemble, f"HistGradientBoosting{kind}")(
            max_iter=100, early_stopping=False
        ),
    }


def fit_race(
    work, train, test, fit, peers, features=lambda frame: frame.drop(columns="y"), **options
):
    x, fitted = features(train), []
    calls = {
        name: lambda peer=peer: peer.fit(x, train.y, **options) for name, peer in peers.items()
    }
    row = race(work, lambda: fitted.__setitem__(slice(None), [fit()]), calls)
    ratio = rmse(fitted[0].predict(test), test) / rmse(
        peers[row.peer].predict(features(test)), test
    )
    row.remark = f"RMSE {ratio:.3f} of the peer's"
    return row, fitted[0]


def boosting():
    tables = {
        **{
            f"{rows:,} x {columns}": lambda r=rows, c=columns: friedman(r * 5 // 4, c)
            for rows, columns in SHAPES
        },
        "diamonds (43k, categories)": lambda: real("ggplot2", "diamonds", "price"),
        "flights (262k, 4,000 levels, gaps)": flights,
    }
    for name, make in tables.items():
        train, test = halves(make())
        peers = {
            key: peer
            for key, peer in boosters().items()
            if "flights" not in name or key != "scikit-learn"
        }
        fit = lambda train=train: bh.boost("y ~ .", train, n_estimators=100)  # noqa: E731
        row, model = fit_race(f"Boosting, {name}", train, test, fit, peers)
        yield row
        if name.startswith(("500", "flights", "diamonds")):
            x = train.drop(columns="y")
            peer = {"XGBoost": lambda x=x, peers=peers: peers["XGBoost"].predict(x)}
            yield race("The same, predicting its rows", lambda m=model, t=train: m.predict(t), peer)
    train, test = halves(friedman(250_000, 30))
    weights = np.random.default_rng(1).uniform(0.5, 2, len(train))
    fit = lambda: bh.boost("y ~ .", train, n_estimators=100, weights=weights)  # noqa: E731
    yield fit_race(
        "Boosting, 200,000 x 30, weights", train, test, fit, boosters(), sample_weight=weights
    )[0]


SHAPES = [
    (1_000, 10),
    (5_000, 50),
    (20_000, 20),
    (100_000, 10),
    (100_000, 200),
    (500_000, 30),
    (2_000_000, 10),
]


def forests():
    for name, frame, count in (
        ("100,000 x 20", friedman(125_000, 20), 6),
        ("diamonds", real("ggplot2", "diamonds", "price"), 3),
    ):
        train, test = halves(frame)
        options = {"n_estimators": 100, "max_features": count, "min_samples_leaf": 5}
        fit = lambda train=train, options=options: bh.forest("y ~ .", train, **options)  # noqa: E731
        for label, module in (
            ("scikit-learn-intelex", sklearnex.ensemble),
            ("scikit-learn", sklearn.ensemble),
        ):
            peer = module.RandomForestRegressor(n_jobs=CORES, random_state=0, **options)
            row, model = fit_race(f"Forest, {name}", train, test, fit, {label: peer}, as_codes)
            yield row
        x = as_codes(test)
        yield race(
            "The same, predicting",
            lambda m=model, t=test: m.predict(t),
            {label: lambda p=peer, x=x: p.predict(x)},
        )
        for leaf in (1, 5):
            peers = {
                "scikit-learn": sklearn.tree.DecisionTreeRegressor(
                    min_samples_leaf=leaf, random_state=0
                )
            }
            fit = lambda train=train, leaf=leaf: bh.tree("y ~ .", train, min_samples_leaf=leaf)  # noqa: E731
            yield fit_race(
                f"Exact tree, {name}, leaves of {leaf}", train, test, fit, peers, as_codes
            )[0]


def in_process(code):
    done = subprocess.run(
        [sys.executable, "-c", code],
        check=True,
        capture_output=True,
        cwd=Path(__file__).parents[1],
    )
    return float(done.stdout)


def memory():
    # Linux only. The peak is reset once the table is made, or making it would set the peak.
    peak = (
        "import lightgbm, betahat as bh; from benchmarks.tables import friedman;"
        "d = friedman(2_000_000, 30); x = d.drop(columns='y');"
        "print(5, file=open('/proc/self/clear_refs', 'w'), flush=True); {};"
        "print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1024)"
    )
    calls = (
        "bh.boost('y ~ .', d, n_estimators=100)",
        "lightgbm.LGBMRegressor(verbose=-1).fit(x, d.y)",
    )
    yield Row(
        "Boosting, 2M x 30: the process's peak memory",
        "LightGBM",
        *(in_process(peak.format(call)) for call in calls),
        "MB",
    )


def run():
    for group in (boosting, forests, memory):
        yield from group()

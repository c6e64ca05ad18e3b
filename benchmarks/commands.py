"""Whole processes: each command beside a script on its peer, and the first run after an install."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
import statsmodels.formula.api as smf

import betahat as bh
from benchmarks.harness import Row, best_time, race
from benchmarks.tables import mixed

FORMULA = "y ~ a + b + count + c + d"
READ = "import pandas as pd; d = pd.read_csv('t.csv'); x = d[['a', 'b', 'count', 'c', 'd']]"
# By command: its arguments, the peer's module, and the script that follows its import as m.
RIVALS = {
    "fit": ("t.csv {f}", "statsmodels.formula.api", "m.ols({f}, d).fit().summary()"),
    "fit --model lasso": ("t.csv {f}", "sklearn.linear_model", "m.LassoCV(cv=10).fit(x, d.y)"),
    "fit --model boost": (
        "--n-estimators 100 t.csv {f}",
        "lightgbm",
        "m.LGBMRegressor(verbose=-1).fit(x, d.y)",
    ),
    "predict": ("ols.bh t.csv", "statsmodels", "pd.read_pickle('ols.pickle').predict(d).to_csv()"),
    "correlation": ("t.csv a b y", "scipy.stats", "m.pearsonr(x[['a', 'b']], d[['y']])"),
    "stationarity": ("t.csv y", "statsmodels.tsa.stattools", "m.adfuller(d.y); m.kpss(d.y)"),
    "forecast": (
        "t.csv y --order 1,0,1",
        "statsmodels.tsa.arima.model",
        "m.ARIMA(d.y, order=(1, 0, 1)).fit().forecast(10)",
    ),
    "rolling": (
        "t.csv 'y ~ a' --window 50",
        "statsmodels.regression.rolling",
        "m.RollingOLS(d.y, x[['a']].assign(one=1), 50).fit().bse",
    ),
    "factors": (
        "t.csv 'cbind(y, d) ~ a + c'",
        "statsmodels.formula.api",
        "[m.ols(f'{{y}} ~ a + c', d).fit(cov_type='HAC', cov_kwds=dict(maxlags=5)) for y in 'yd']",
    ),
}
FIRST_RUNS = (
    "--help",
    "fit t.csv {f}",
    *(f"fit --model {model} t.csv {{f}}" for model in ("lasso", "knn", "forest", "boost")),
    "forecast t.csv y",
    "compare t.csv {f}",
    "analyze t.csv {f}",
    "compile",
)


def python(folder, *arguments, cache=None):
    own = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=own, capture_output=True, check=True
    )


def command(folder, line, cache=None):
    python(folder, "-m", "betahat", *shlex.split(line.format(f=repr(FORMULA))), cache=cache)


def run():
    with tempfile.TemporaryDirectory() as name:
        mixed(500).to_csv(path := (folder := Path(name)) / "t.csv", index=False)
        bh.ols(FORMULA, path).save(folder / "ols.bh")
        smf.ols(FORMULA, pd.read_csv(path)).fit().save(folder / "ols.pickle")
        for work, (arguments, module, script) in RIVALS.items():
            code = f"{READ}; import {module} as m; {script.format(f=repr(FORMULA))}"
            peer = {f"a script on {module.partition('.')[0]}": partial(python, folder, "-c", code)}
            yield race(f"`betahat {work}`", partial(command, folder, f"{work} {arguments}"), peer)
        for line in FIRST_RUNS:
            with tempfile.TemporaryDirectory() as cache:
                start = time.perf_counter()
                command(folder, line, cache)
                first = time.perf_counter() - start
                later = best_time(partial(command, folder, line, cache), 0, 1)
            work = f"`betahat {line.partition(' t.csv')[0]}`, first run"
            yield Row(work, "our own later runs", first, later)

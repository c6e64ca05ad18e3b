"""Robust and quantile regression, from a pandas frame and a formula to standard errors."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import statsmodels.formula.api as smf

import betahat as bh
from benchmarks.harness import Row, best_time, linear_table, race

IN_R = """
suppressMessages({{library(quantreg); library(robustbase)}})
d <- read.csv("{path}"); f <- {formula}; set.seed(1)
once <- function() system.time(for (i in 1:{repeats}) {call})[["elapsed"]] / {repeats}
cat(min(replicate(3, once())))
"""


def table(rows, columns):
    """With errors from t on 3 df."""
    frame, formula = linear_table(rows, columns)
    return frame.assign(y=frame.y + np.random.default_rng(1).standard_t(3, rows)), formula


def time_in_r(call, frame, formula):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "rows.csv", index=False)
        repeats = max(10_000 // len(frame), 1)
        script = IN_R.format(path=path, formula=formula, call=call, repeats=repeats)
        run = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True)
    return float(run.stdout)


def ours(fit, formula, frame, **options):
    return lambda: fit(formula, frame, **options).coefficients["std_error"]


def quantiles(name, rows, columns, quantile):
    frame, formula = table(rows, columns)
    work = f"Quantile {quantile}, {name}"
    fit = ours(bh.quantile_regression, formula, frame, quantile=quantile)
    peer = {"statsmodels": lambda: smf.quantreg(formula, frame).fit(quantile).bse}
    yield (row := race(work, fit, peer, "peer: not exact"))
    method = "pfn" if rows > 10_000 else "br"
    theirs = time_in_r(f"rq(f, {quantile}, d, method = '{method}')", frame, formula)
    peer = f"quantreg, {method}"
    yield Row(work, peer, row.ours, theirs, remark="peer: coefficients only")


def huber(name, rows, columns):
    frame, formula = table(rows, columns)
    fit = ours(bh.robust_regression, formula, frame, method="huber")
    peer = {"statsmodels": lambda: smf.rlm(formula, frame).fit().bse}
    return race(f"Huber, {name}", fit, peer)


def mm(name, rows, columns):
    frame, formula = table(rows, columns)
    mine = best_time(ours(bh.robust_regression, formula, frame), budget=1)
    return Row(f"MM, {name}", "robustbase", mine, time_in_r("lmrob(f, d)", frame, formula))


def run():
    yield from quantiles("200k x 5", 200_000, 5, 0.5)
    yield from quantiles("30k x 20", 30_000, 20, 0.9)
    yield from quantiles("200 x 5", 200, 5, 0.5)
    yield huber("200k x 5", 200_000, 5)
    yield huber("200 x 5", 200, 5)
    yield mm("200k x 5", 200_000, 5)
    yield mm("2k x 20", 2_000, 20)
    yield mm("200 x 5", 200, 5)

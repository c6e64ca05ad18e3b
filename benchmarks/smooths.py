"""Additive models, against mgcv's discretised `bam` and statsmodels' unpenalised splines."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import special

import betahat as bh
from benchmarks.harness import Row, best_time, race

FORMULA = "y ~ s(a) + s(b) + s(c) + s(d)"
SCRIPT = """
suppressMessages(library(mgcv))
rows <- read.csv(commandArgs(TRUE)[1])
times <- c()
for (run in 1:4) times <- c(times, system.time(fit <- {call})[["elapsed"]])
cat(min(times), sqrt(mean((predict(fit) - rows$truth)^2)))
"""


def table(rows, family="gaussian", is_skewed=False):
    rng = np.random.default_rng(0)
    uniform = rng.uniform(size=(rows, 4))
    a, b, c, _ = uniform.T
    truth = np.sin(6 * a) + np.square(2 * b - 1) + np.exp(c) - 2
    frame = pd.DataFrame(
        np.exp(special.ndtri(uniform)) if is_skewed else uniform, columns=[*"abcd"]
    )
    if family == "binomial":
        return frame.assign(truth=truth, y=rng.binomial(1, special.expit(truth)))
    return frame.assign(truth=truth, y=truth + rng.normal(size=rows))


def against_mgcv(work, frame, family="gaussian"):
    """The error is the root mean square distance from the true linear predictor."""
    is_long = len(frame) > 10_000
    peer, option = ("bam", "discrete = TRUE") if is_long else ("gam", "method = 'REML'")
    call = f"{peer}({FORMULA}, data = rows, family = {family}, {option})"
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(rows := Path(folder, "rows.csv"), index=False)
        (script := Path(folder, "fit.R")).write_text(SCRIPT.format(call=call))
        printed = subprocess.run(["Rscript", script, rows], capture_output=True, check=True).stdout
    theirs, their_error = map(float, printed.split())
    model = bh.gam(FORMULA, frame, family=family)
    error = np.sqrt(np.mean(np.square(model._family.link(model.fitted) - frame["truth"])))
    ours = best_time(lambda: bh.gam(FORMULA, frame, family=family).smooths)
    remark = f"error {error:.3f}, against {their_error:.3f}"
    return Row(work, f"mgcv's {peer}", ours, theirs, remark=remark)


def run():
    frame = table(200_000)
    yield against_mgcv("Four smooths, 200k", frame)
    splines = "y ~ " + " + ".join(f"cr({name}, df=9, constraints='center')" for name in "abcd")
    yield race(
        "The same",
        lambda: bh.gam(FORMULA, frame).smooths,
        {"statsmodels, unpenalised": lambda: smf.ols(splines, frame).fit().bse},
    )
    yield against_mgcv("Four skewed smooths, 200k", table(200_000, is_skewed=True))
    yield against_mgcv("Two classes, 200k", table(200_000, "binomial"), "binomial")
    yield against_mgcv("Four smooths, 500 rows", table(500))

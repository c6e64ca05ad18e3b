"""The logistic lasso against glmnet and adelie: its speed, and its probabilities on new rows."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import adelie
import numpy as np
import pandas as pd
from scipy import special

import betahat as bh
from benchmarks.harness import Row, best_time

GLMNET = """
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
shape <- as.integer(given[2:3])
data <- matrix(readBin(given[1], "double", prod(shape)), shape[1], byrow = TRUE)
x <- data[, -1]
set.seed(0)
seconds <- system.time(fit <- cv.glmnet(x, data[, 1], family = "binomial"))[["elapsed"]]
cat(seconds, as.numeric(coef(fit, s = "lambda.min")))
"""


def sample(rows, columns, correlation, n_effects, size):
    """Rows to fit, and new rows with their true probabilities."""
    rng, count = np.random.default_rng(0), rows + 5_000
    x = (1 - correlation) ** 0.5 * rng.normal(size=(count, columns))
    x += correlation**0.5 * rng.normal(size=(count, 1))
    truth = special.expit(x[:, :n_effects] @ rng.normal(0, size, n_effects))
    return x[:rows], rng.random(rows) < truth[:rows], x[rows:], truth[rows:]


def by_glmnet(x, y):
    """The seconds of the call alone, and the coefficients."""
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([y, x]).tofile(file := Path(folder) / "data")
        shape = [str(len(x)), str(x.shape[1] + 1)]
        printed = subprocess.check_output(["Rscript", "-e", GLMNET, file, *shape], text=True)
    seconds, *coefficients = map(float, printed.split())
    return seconds, np.array(coefficients)


def by_adelie(x, y, threads):
    x, outcome = np.asfortranarray(x), adelie.glm.binomial(y.astype(float))
    options = {"n_threads": threads, "progress_bar": False}
    start = time.perf_counter()
    fit = adelie.cv_grpnet(x, outcome, n_folds=10, seed=0, **options).fit(x, outcome, **options)
    seconds = time.perf_counter() - start
    return seconds, np.append(fit.intercepts[-1], fit.betas[-1].toarray())


def race(work, x, y, new, truth, threads=(1,)):
    def expected_loss(coefficients):
        eta = coefficients[0] + new @ coefficients[1:]
        return np.mean(np.logaddexp(0, eta) - truth * eta)

    peers = {"glmnet": by_glmnet(x, y)}
    peers |= {f"adelie ({count})": by_adelie(x, y, count) for count in threads}
    fastest = min(peers, key=lambda name: peers[name][0])
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    ours = bh.lasso("y ~ .", frame).estimate
    least = min(expected_loss(coefficients) for _, coefficients in peers.values())
    remark = f"log loss on new rows {expected_loss(ours) / least:.4f} of the better peer's"
    seconds = best_time(lambda: bh.lasso("y ~ .", frame), 1.0, 2)
    return Row(work, fastest, seconds, peers[fastest][0], remark=remark)


def run():
    threads = (1, os.cpu_count())
    yield race("Logistic lasso, 10 folds, 50k x 100", *sample(50_000, 100, 0.3, 20, 0.5), threads)
    yield race("The same, 500 x 20", *sample(500, 20, 0.3, 5, 1))
    yield race("The same, 200 x 2,000", *sample(200, 2_000, 0.3, 5, 2))

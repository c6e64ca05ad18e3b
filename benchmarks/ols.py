"""Least squares, from a pandas frame and a formula to standard errors."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyfixest
import statsmodels.formula.api as smf

import betahat as bh
from benchmarks.harness import Row, allocated_megabytes, best_time, linear_table, race
from betahat.data.files import example_path


def ours(formula, frame, **options):
    return lambda: bh.ols(formula, frame, **options).coefficients["std_error"]


def fixest(formula, frame, vcov="iid", **options):
    lean = {"lean": True, "copy_data": False, "store_data": False}
    return {
        "pyfixest, lean": lambda: pyfixest.feols(formula, frame, vcov=vcov, **lean, **options).se()
    }


def statsmodels(formula, frame):
    return {"statsmodels": lambda: smf.ols(formula, frame).fit().bse}


def large():
    frame, formula = linear_table(1_000_000, 50)
    matrix, fit = np.ascontiguousarray(frame.iloc[:, :50]), ours(formula, frame)
    yield race("1M x 50, classical", fit, {"bare X.T @ X": lambda: matrix.T @ matrix})
    yield race("1M x 50, classical", fit, fixest(formula, frame))
    yield Row(
        "1M x 50, extra memory",
        "the input's size",
        allocated_megabytes(fit),
        matrix.nbytes / 1e6,
        "MB",
    )
    yield race(
        "1M x 50, HC3",
        ours(formula, frame, errors="HC3"),
        fixest(formula, frame, "HC1"),
        remark="peer: HC1",
    )
    for count in (20, 1_000, 100_000):
        frame["c"] = np.random.default_rng(1).integers(count, size=len(frame))
        remark = "ours: jackknife; peer: CR1"
        peer = fixest(formula, frame, {"CRV1": "c"})
        yield race(
            f"1M x 50, {count:,} clusters", ours(formula, frame, cluster="c"), peer, remark=remark
        )
    frame["x1"] = frame.x0 + 1e-5 * frame.x1
    yield race(
        "1M x 50, nearly collinear",
        ours(formula, frame),
        fixest(formula, frame),
        remark="ours: one more pass",
    )


def mixed():
    frame, _ = linear_table(500_000, 6, seed=2)
    rng = np.random.default_rng(3)
    frame["g"] = rng.choice([f"region {index}" for index in range(20)], len(frame))
    frame["w"] = rng.uniform(1, 5, len(frame))
    frame.loc[rng.random(len(frame)) < 0.05, "x2"] = np.nan
    formula = "y ~ x0 * g + x1 + x2 + x3:x4"
    work = "500k rows: text factor, interactions, gaps, weights"
    yield race(work, ours(formula, frame, weights="w"), fixest(formula, frame, weights="w"))


def small():
    frame, formula = linear_table(200, 5)
    yield race("200 x 5", ours(formula, frame), statsmodels(formula, frame))
    penguins = bh.example("penguins").to_pandas()
    formula = "body_mass_g ~ flipper_length_mm + species * sex"
    yield race(
        "Penguins, with factors and gaps", ours(formula, penguins), statsmodels(formula, penguins)
    )
    path = str(example_path("penguins"))
    script = (
        f"import pandas, statsmodels.formula.api as smf; print(smf.ols({formula!r},"
        f" pandas.read_csv({path!r})).fit().summary())"
    )
    process = partial(subprocess.run, check=True, capture_output=True)
    command = partial(process, [Path(sys.executable).with_name("betahat"), "fit", path, formula])
    yield race(
        "`betahat fit`, whole process",
        command,
        {"pandas and statsmodels": partial(process, [sys.executable, "-c", script])},
    )


def checks():
    checks = [bh.ols(*linear_table(rows, 10)[::-1]).check for rows in (100_000, 1_000_000)]
    for measure, unit in ((best_time, "s"), (allocated_megabytes, "MB")):
        tenth, whole = map(measure, checks)
        yield Row(
            "`check()`, 1M x 10",
            "10 times our own 100k",
            whole,
            10 * tenth,
            unit,
            "1x is linear",
        )


def run():
    for group in (large, mixed, small, checks):
        yield from group()

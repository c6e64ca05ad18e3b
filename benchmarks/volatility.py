"""GARCH against the arch package, from a frame to estimates with robust errors."""

import functools

import numpy as np
import pandas as pd
from arch import arch_model

import betahat as bh
from benchmarks.harness import race
from benchmarks.volatility_coverage import heavy, simulate

CASES = (  # rows, model and distribution
    (5_000, "garch", "normal"),
    (5_000, "garch", "t"),
    (5_000, "gjr", "t"),
    (500, "garch", "t"),
    (100_000, "garch", "t"),
)


def by_arch(frame, model, distribution):
    fit = arch_model(frame["y"], o=int(model == "gjr"), dist=distribution).fit(disp="off")
    return fit.loglikelihood, fit.std_err


def run():
    for rows, model, distribution in CASES:
        frame = pd.DataFrame({"y": simulate(heavy(np.random.default_rng(0), rows), 0.07, 0.91)[0]})
        ours = functools.partial(bh.garch, "y ~ 1", frame, model=model, distribution=distribution)
        theirs = functools.partial(by_arch, frame, model, distribution)
        remark = f"log likelihood {ours().stats.loglik - theirs()[0]:+.1e} above"
        work = f"{model.upper()}(1,1), {distribution} errors, {rows:,} rows"
        yield race(work, ours, {"arch": theirs}, remark)

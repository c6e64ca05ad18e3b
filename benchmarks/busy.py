"""Boosting on all threads against one, while other processes keep the cores busy."""

import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial

import betahat as bh
from benchmarks.harness import Row
from benchmarks.tables import friedman
from betahat.core.cores import usable_cores

WORK = {
    "100 trees, 5,000 x 10": (5_000, 10, {"n_estimators": 100}),
    "100 trees, 50,000 x 20": (50_000, 20, {"n_estimators": 100}),
    "100 trees, 500,000 x 20": (500_000, 20, {"n_estimators": 100}),
    "default, 30,000 x 20": (30_000, 20, {}),
}


@contextmanager
def busy_processes(count):
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(process.kill)
        yield


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def run():
    for work, (rows, columns, options) in WORK.items():
        fit = partial(bh.boost, "y ~ .", friedman(rows, columns), **options)
        fit()  # loads the kernels
        for count in (1, usable_cores()):
            # The best time would be that of a run which happened to be left alone.
            with busy_processes(count):
                pairs = [(seconds(fit), seconds(partial(fit, n_jobs=1))) for _ in range(5)]
            every, one = map(statistics.median, zip(*pairs, strict=True))
            yield Row(f"{work}, {count} busy", "one thread", every, one)

"""Timing, peak memory, and the table that they are reported in."""

import gc
import time
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass
class Row:
    """`ours` and `theirs` are in `unit`, and less is better."""

    work: str
    peer: str
    ours: float
    theirs: float
    unit: str = "s"
    remark: str = ""

    def markdown(self):
        ratio = self.theirs / self.ours
        cells = [
            self.work,
            self.peer,
            self.shown(self.ours),
            self.shown(self.theirs),
            f"{ratio:.2f}x",
            self.remark,
        ]
        return f"| {' | '.join(cells)} |"

    def shown(self, value):
        if self.unit == "s" and value < 0.1:
            return f"{value * 1000:.3g} ms"
        return f"{value:.3g} {self.unit}" if value < 1000 else f"{value:,.0f} {self.unit}"


HEADER = "| Work | Peer | betahat | Peer's | Ratio | Remark |\n|---|---|--:|--:|--:|---|"


def best_time(call, budget=2.0, least=3):
    """The best of several runs, after one that warms caches; a run of over 8 s is not repeated."""
    time.sleep(0.3)  # lets the previous library's threads stop spinning
    times = []
    while len(times) < least + 1 or sum(times[1:]) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if min(times) > 8:
            return min(times)
    return min(times[1:])


def race(work, ours, peers, remark=""):
    """One row, against the fastest of `peers`."""
    times = {name: best_time(call) for name, call in peers.items()}
    fastest = min(times, key=times.get)
    ours()  # a first run may compile, and would be taken for a slow one
    return Row(work, fastest, best_time(ours), times[fastest], remark=remark)


def allocated_megabytes(call):
    """The peak of what Python and NumPy allocate during the call."""
    gc.collect()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def linear_table(rows, columns, seed=0):
    """A frame of normal columns x0, x1, ... and y, and the formula that names them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    frame = pd.DataFrame(x, columns=[f"x{index}" for index in range(columns)])
    formula = "y ~ " + " + ".join(frame.columns)
    return frame.assign(y=1 + x @ rng.normal(size=columns) + rng.normal(size=rows)), formula

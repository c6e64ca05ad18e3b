"""Two absorbed effects and the default clustered errors, against the faster of pyfixest's solvers.

The peer's errors are CR1. The panels of workers are poorly connected: 100,000 workers and 10,000 firms
on a ring. There only its LSMR solver is timed.
"""

import numpy as np
import pyfixest

import betahat as bh
from benchmarks.harness import linear_table, race

ROWS = 1_000_000


def crossed(first, second):
    rng = np.random.default_rng(1)
    return rng.integers(first, size=ROWS), rng.integers(second, size=ROWS)


def workers_and_firms(reach):
    """100,000 workers over ten years. One in twenty moves each year, to a firm within `reach`."""
    rng, shape = np.random.default_rng(2), (ROWS // 10, 10)
    moves = rng.integers(-reach, reach + 1, shape) * (rng.random(shape) < 0.05)
    firms = (rng.integers(10_000, size=(shape[0], 1)) + moves.cumsum(axis=1)) % 10_000
    return np.arange(ROWS) // 10, firms.ravel()


def row(work, first, second, is_connected):
    frame, formula = linear_table(ROWS, 5)
    frame = frame.assign(
        a=first,
        b=second,
        x0=frame.x0 + np.sin(second / 500),
        y=frame.y + np.cos(first) + second / 5_000,
    )
    lean = {
        "vcov": {"CRV1": "a"},
        "lean": True,
        "copy_data": False,
        "store_data": False,
        "fixef_rm": "none",
    }

    def ours():
        return bh.ols(formula, frame, absorb=["a", "b"], cluster="a").coefficients

    def theirs(demeaner):
        return lambda: pyfixest.feols(f"{formula} | a + b", frame, demeaner=demeaner, **lean).tidy()

    peers = {"pyfixest, LSMR": theirs(pyfixest.LsmrDemeaner())}
    if (
        is_connected
    ):  # on the poorly connected panels, its default takes minutes or does not converge
        peers["pyfixest"] = theirs(None)
    gap = np.abs(ours().estimate.to_numpy() - peers["pyfixest, LSMR"]().Estimate.to_numpy()).max()
    return race(work, ours, peers, f"estimates differ by {gap:.0e}")


def poisson_row(first, second):
    frame, formula = linear_table(ROWS, 5)
    frame = frame.assign(a=first, b=second, x0=frame.x0 + np.sin(second / 50))
    eta = 0.3 * frame.x0 - 0.2 * frame.x1 + 0.1 * frame.x2 + (np.cos(first) + np.sin(second)) / 2
    frame = frame.assign(y=np.random.default_rng(3).poisson(np.exp(eta)))
    lean = {"vcov": {"CRV1": "a"}, "lean": True, "copy_data": False, "store_data": False}

    def ours():
        return bh.glm(formula, frame, family="poisson", absorb=["a", "b"], cluster="a").coefficients

    def theirs():
        return pyfixest.fepois(f"{formula} | a + b", frame, **lean).tidy()

    gap = np.abs(ours().estimate.to_numpy() - theirs().Estimate.to_numpy()).max()
    work = "Poisson, 1M x 5, 10,000 by 1,000 levels"
    return race(work, ours, {"pyfixest": theirs}, f"estimates differ by {gap:.0e}")


def run():
    for levels in ((1_000, 100), (10_000, 1_000), (100_000, 10_000)):
        yield row("1M x 5, {:,} by {:,} levels".format(*levels), *crossed(*levels), True)
    for reach in (5, 200):
        yield row(
            f"1M x 5, workers who move within {reach} firms", *workers_and_firms(reach), False
        )
    yield poisson_row(*crossed(10_000, 1_000))

"""Files and Dask frames give the generalised linear models of memory."""

from dataclasses import asdict

import numpy as np
import polars as pl
import pytest
from large.parts import table
from large.test_dask import partitioned
from support import close

import betahat as bh
from betahat.data.sources import scan
from betahat.design.opening import open_design

RNG = np.random.default_rng(1)
DATA = table().assign(
    n=lambda d: RNG.poisson(np.exp(0.2 * d.x) * RNG.gamma(3, 1 / 3, len(d))),
    f=lambda d: RNG.integers(4, size=len(d)),
    answer=lambda d: np.where((d.y > 3) | (d.t < 710), "yes", "no"),
)
FITS = [
    ("answer ~ x + g", {}),
    ("answer ~ x + I(t < 100)", {}),  # separated
    ("cbind(n, f) ~ x + z", {"link": "probit", "cluster": "firm"}),
    ("n ~ x + offset(log(w + 1))", {"family": "poisson", "frequency_weights": "f"}),
    ("n ~ x + z", {"family": "negative_binomial", "time": "t"}),
    ("abs(y) ~ x", {"family": "gamma", "weights": "w", "errors": "HC1"}),
]


def same_glm(got, want):
    assert got._is_in_parts
    assert (got.terms, got.classes, got.separation) == (want.terms, want.classes, want.separation)
    assert got._sample.summary() == want._sample.summary()
    for key in ("estimate", "std_error", "ci_low"):
        close(got._coefficient_columns()[key], want._coefficient_columns()[key], 1e-6)
    close(*(list(asdict(model.stats).values()) for model in (got, want)), 1e-6)


@pytest.mark.parametrize(("formula", "options"), FITS, ids=str)
def test_a_lazy_frame(formula, options):
    lazy = pl.from_pandas(DATA).lazy()
    same_glm(bh.glm(formula, lazy, **options), bh.glm(formula, DATA, **options))


@pytest.mark.xdist_group("dask")
@pytest.mark.usefixtures("client")
@pytest.mark.parametrize(("formula", "options"), [FITS[0], FITS[2], FITS[3]], ids=str)
def test_a_dask_frame(formula, options):
    same_glm(bh.glm(formula, partitioned(DATA), **options), bh.glm(formula, DATA, **options))


def sorted_rows(count):
    x = np.sort(RNG.normal(size=count))
    counts = RNG.poisson(np.exp(0.3 * x))
    return pl.DataFrame({"x": x, "n": counts, "yes": RNG.logistic(size=count) < x})


@pytest.mark.parametrize(("left", "family"), [("yes", None), ("n", "poisson")])
def test_five_passes_are_enough(monkeypatch, left, family):
    monkeypatch.setattr(scan, "_BLOCK_ROWS", (50_000, 50_000))
    monkeypatch.setattr("betahat.design.streaming.pilot._FIRST_SHARE", 0.2)
    data, seen, reduce = sorted_rows(300_000), [], scan.Scan.reduce
    monkeypatch.setattr(scan.Scan, "reduce", lambda *given: seen.append(1) or reduce(*given))
    model = bh.glm(f"{left} ~ x", data.lazy(), family=family)
    assert len(seen) <= 5
    same_glm(model, bh.glm(f"{left} ~ x", data, family=family))


def test_a_pilot_that_was_thinned_is_spread_evenly(monkeypatch):
    monkeypatch.setattr("betahat.design.streaming.pilot._FIRST_SHARE", 0.5)
    monkeypatch.setattr("betahat.design.streaming.pilot._MOST_CELLS", 2_000)
    data = sorted_rows(7_000)
    pilot = open_design("n ~ x", data.lazy()).pilot(500)
    assert np.bincount(pilot.source_rows // 700).tolist() == [87] * 10
    close(pilot.observed(), data["n"].to_numpy()[pilot.source_rows])

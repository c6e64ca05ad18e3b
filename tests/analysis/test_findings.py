"""How often findings are raised. `benchmarks/findings.py` runs the same designs more often."""

import numpy as np
import pytest
from analysis.simulated import CORRECT, FORMULA, PLANTED

import betahat as bh


def statuses(make, n, runs):
    for seed in range(runs):
        data, options = make(n, np.random.default_rng([n, seed]))
        checks = bh.analyze(FORMULA, data, compare=False, **options).checks
        yield {finding.check: finding.status for finding in checks.findings}


@pytest.mark.parametrize(("n", "runs"), [(50, 25), (1_200, 10), (100_000, 1)])
@pytest.mark.simulation
def test_correct_models_seldom_get_a_serious_finding(n, runs):
    raised = ["serious" in found.values() for make in CORRECT for found in statuses(make, n, runs)]
    assert np.mean(raised) < 0.1


@pytest.mark.parametrize("make", PLANTED, ids=PLANTED.values())
@pytest.mark.parametrize(("n", "runs"), [(500, 12), (20_000, 2)])
@pytest.mark.simulation
def test_planted_faults_are_named(make, n, runs):
    assert (
        np.mean([found[PLANTED[make]] in ("serious", "minor") for found in statuses(make, n, runs)])
        > 0.9
    )

"""A value that stands for missing ones is found, and values that are merely common are not."""

import numpy as np
import pandas as pd
import pytest

import betahat as bh

RNG = np.random.default_rng(5)
NORMAL = RNG.normal(size=300)
NOISE = RNG.normal(size=300)


def replaced(values, code, count=12):
    return np.concatenate([np.full(count, code), values[count:]])


def findings(formula, x):
    checks = bh.ols(formula, pd.DataFrame({"x": x, "y": NOISE})).check()
    return [finding for finding in checks.findings if finding.check == "missing-value codes"]


@pytest.mark.parametrize(
    ("values", "code", "count"),
    [
        (8 * NORMAL, -99.99, 100),
        (8 * NORMAL, -99.99, 1),
        (0.05 * NORMAL, -0.9999, 12),
        (np.exp(8 + NORMAL), -999, 12),
        (RNG.integers(18, 90, 300), -9, 12),
        (RNG.integers(1, 6, 300), 99, 12),
        (170 + 9 * NORMAL, 9999, 1),
        (500 + 100 * NORMAL, -32768, 12),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ x", "x ~ y", "y ~ poly(x, 2)"])
def test_a_code_is_a_serious_finding(values, code, count, formula):
    (finding,) = findings(formula, replaced(values, code, count))
    assert (finding.status, finding.subject) == ("serious", "x")
    assert f"{code} in {count} row" in finding.size


@pytest.mark.parametrize(
    "values",
    [
        replaced(1000 + NORMAL, 0, 150),
        np.log(replaced(np.exp(10 + NORMAL / 9), 0, 150) + 0.001),
        np.minimum(np.exp(11 + NORMAL), 99_999),
        np.minimum((70 + 15 * NORMAL).round(), 99),
        np.maximum(5 * NORMAL, -9.99).round(2),
        np.repeat([*range(1, 30), 1400], 10),
        np.tile([0, 1, 2, 5, 10, 1000], 50),
        np.tile([199, 299, 399, 499, 599, 999], 50),
    ],
)
def test_zeros_top_codes_giants_and_doses_are_data(values):
    assert not findings("y ~ x", values)


@pytest.mark.parametrize("formula", ["y ~ factor(x)", "y ~ x + I(x == 999)"])
def test_a_model_may_allow_for_a_code(formula):
    assert not findings(formula, replaced(np.arange(300) % 9, 999))


def test_the_verdict_names_it():
    data = {"y": replaced(NORMAL + NOISE, -99.99, 100), "x": NORMAL}
    analysis = bh.analyze("y ~ x", data, compare=False)
    assert analysis.checks.findings[0].check == "missing-value codes"
    assert "-99.99" in str(analysis)

"""A quick part of the coverage study: the designs that classical or plain robust errors fail worst."""

import pytest

from benchmarks.designs import measure
from benchmarks.glm_designs import GLM_DESIGNS


@pytest.mark.parametrize(
    ("kind", "name", "widest"),
    [
        ("Two classes", "Survey weights", 1.15),
        ("Shares", "Overdispersed trials, 25 rows of 40", 1.25),
        ("Counts", "Overdispersed, 40 rows", 1.25),
        ("Counts", "5 events in 1,000", 1.2),
        ("Counts", "10 events in 500", 1.2),
        ("Counts", "Negative binomial, 50 rows", 1.25),
        ("Dependent rows", "Counts, 8 clusters of 20", 1.7),
        ("New outcomes", "Overdispersed counts, as Poisson", 1.2),
    ],
)
@pytest.mark.simulation
def test_default_intervals_cover_and_are_no_wider_than_need_be(kind, name, widest):
    coverage, width = measure(GLM_DESIGNS[kind][name], 400)
    assert coverage >= 0.92
    assert width <= widest

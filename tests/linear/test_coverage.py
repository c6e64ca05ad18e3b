"""A quick part of the coverage study: the designs that uncorrected errors fail worst."""

import pytest

from benchmarks.designs import DESIGNS, measure


@pytest.mark.parametrize(
    ("kind", "name", "widest"),
    [
        ("Rows", "100, the same, lognormal x", 1.2),
        ("Rows", "6 blocks of 4", 1.2),
        ("Rows", "F test, 16 groups of 8", None),
        ("Clusters", "52, lognormal x", 1.45),
        ("Clusters", "A staggered reform in 15 of 40", 1.25),
        ("Clusters", "Two ways, 200 by 4, one idle", 1.25),
        ("Panels", "200 x 12, slight ones", 1.25),
        ("Panels", "50 x 40, shocks AR 0.7", 1.25),
        ("Panels", "An event in one period", 1.25),
        ("Series", "60, AR 0.8", 1.45),
        ("Series", "An event of 3 in 250", 1.45),
        ("Series", "Overlap of 36 in 400", 1.3),
        ("Instruments", "4, F = 5", None),
        ("Instruments", "Two regressors that move alike", None),
    ],
)
@pytest.mark.simulation
def test_default_intervals_cover_and_are_no_wider_than_need_be(kind, name, widest):
    coverage, width = measure(DESIGNS[kind][name], 300)
    assert coverage >= 0.92
    assert widest is None or width <= widest

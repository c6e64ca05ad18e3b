"""How often the default 95% intervals of generalised linear models hold the truth."""

from benchmarks import interval_coverage
from benchmarks.glm_designs import GLM_DESIGNS

HEADER = interval_coverage.HEADER


def run():
    return interval_coverage.run(GLM_DESIGNS)

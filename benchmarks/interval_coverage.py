"""How often the default 95% intervals hold the truth, or a 5% test does not reject it.

There are 2,000 simulated tables of each design in `benchmarks/designs.py`, so the simulation's own
standard error is about 0.5 points. Width is the median over that of an oracle who knows the estimate's
distribution. Independent rows have the errors of `analyze`.
"""

import math

from benchmarks.designs import DESIGNS, measure

HEADER = "| Kind | Design | Coverage | Width |\n|---|---|--:|--:|"
RUNS = 2000


def run(by_kind=DESIGNS):
    for kind, designs in by_kind.items():
        for name, design in designs.items():
            coverage, width = measure(design, RUNS, seed=2027)
            shown = (
                "" if math.isnan(width) else "unbounded" if math.isinf(width) else f"{width:.2f}"
            )
            yield f"| {kind} | {name} | {coverage:.1%} | {shown} |"

"""How often the default 95% intervals hold the truth, and how wide they are."""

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

"""How often the checks of a generalised linear model raise a false alarm, and name a planted fault."""

import contextlib
import runpy
from pathlib import Path

import numpy as np

import betahat as bh

# By its path, as one of the peers installs a package named `tests`.
_DESIGNS = runpy.run_path(str(Path(__file__).parents[1] / "tests/diagnostics/glm_designs.py"))
CORRECT, FAULTY, checks_of = (_DESIGNS[name] for name in ("CORRECT", "FAULTY", "checks_of"))
SIZES = {60: 300, 300: 100, 2_000: 50}
HEADER = (
    f"| Design | Counted | {' | '.join(f'{rows:,} rows' for rows in SIZES)} |\n|---|---|"
    + "--:|" * len(SIZES)
)


def shares(design, is_hit):
    cells = []
    for rows, repeats in SIZES.items():
        hits = []
        for seed in range(1_000, 1_000 + repeats):
            with contextlib.suppress(bh.BetahatError):  # as when no row has the rare class
                hits.append(any(map(is_hit, checks_of(*design, rows, seed).findings)))
        cells.append(f"{np.mean(hits):.1%}")
    return " | ".join(cells)


def run():
    for name, design in CORRECT.items():
        alarms = shares(design, lambda finding: finding.status == "serious")
        yield f"| {name} | any serious finding | {alarms} |"
    for (check, name), design in FAULTY.items():
        named = shares(design, lambda found, check=check: found.check == check and found.is_failed)
        yield f"| {name} | {check} is named | {named} |"

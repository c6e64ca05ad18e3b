"""How often `analyze` faults a correct model, names a planted fault, and says that an effect holds.

There are 400, 200, 100 and 30 simulated tables of each size. The planted faults are an error SD that
triples across x, AR(1) errors at 0.5, an omitted square worth a tenth of the variance, predictors
correlated at 0.99, and a row that moves a slope by two standard errors.
"""

import runpy
from pathlib import Path

import numpy as np

import betahat as bh

# By its path, as one of the peers installs a package named `tests`.
_SIMULATED = runpy.run_path(str(Path(__file__).parents[1] / "tests/analysis/simulated.py"))
CORRECT, FORMULA, PLANTED = (_SIMULATED[name] for name in ("CORRECT", "FORMULA", "PLANTED"))
SIZES = {50: 400, 500: 200, 5_000: 100, 100_000: 30}
HEADER = (
    "| Design | Counted | "
    + " | ".join(f"{rows:,} rows" for rows in SIZES)
    + " |\n|---|---|"
    + "--:|" * 4
)


def share(make, rows, is_hit):
    hits = []
    for seed in range(SIZES[rows]):
        data, options = make(rows, np.random.default_rng([1, rows, seed]))
        findings = bh.analyze(FORMULA, data, compare=False, **options).checks.findings
        hits.append(any(map(is_hit, findings)))
    return f"{np.mean(hits):.1%}"


def verdicts(make, rows, runs):
    """The shares of analyses of "y ~ x" that have a serious finding, and in which x holds."""
    serious, holds = [], []
    for seed in range(runs):
        data, options = make(rows, np.random.default_rng([2, rows, seed]))
        analysis = bh.analyze("y ~ x", data, compare=False, **options)
        serious.append(bool(analysis.checks.urgent))
        holds.append(analysis.conclusions["x"].verdict == "holds")
    return np.mean(serious), np.mean(holds)


def _row(make, counted, shares):
    cells = [f"{value:.1%}" for value in shares] + [""] * (len(SIZES) - len(shares))
    return f"| {make.__name__.replace('_', ' ')} | {counted} | {' | '.join(cells)} |"


def _conclusions():
    sizes = list(SIZES.items())[:3]
    for make in _SIMULATED["REAL_EFFECTS"]:
        serious, holds = zip(*(verdicts(make, *size) for size in sizes), strict=True)
        yield _row(make, "any serious finding", serious)
        yield _row(make, "an effect with a t of 5 holds", holds)
    for make in _SIMULATED["NO_EFFECT"]:
        yield _row(make, "a false effect holds", [verdicts(make, *size)[1] for size in sizes])


def run():
    for make in CORRECT:
        shares = (share(make, rows, lambda own: own.status == "serious") for rows in SIZES)
        yield (
            f"| {make.__name__.replace('_', ', ', 1).replace('_', ' ')} | any serious finding |"
            f" {' | '.join(shares)} |"
        )
    for make, check in PLANTED.items():

        def is_named(own, check=check):
            return own.check == check and own.status in ("serious", "minor")

        shares = (share(make, rows, is_named) if rows >= 500 else "" for rows in SIZES)
        yield f"| {make.__name__} | {check} is named | {' | '.join(shares)} |"
    yield from _conclusions()

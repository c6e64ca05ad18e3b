"""How many times longer each kind of work takes with ten times the rows, columns, levels or groups."""

from functools import partial

from benchmarks.feature_cases import CASES, walks, written
from benchmarks.features import milliseconds, printed

HEADER = "| Work | ms at first | Rows | Columns | Levels | Groups |\n|---|--:|--:|--:|--:|--:|"
SIZES = {"rows": 5_000, "columns": 4, "levels": 6, "groups": 50}


def time_of(case, sizes):
    frame = case.table(**sizes)
    return milliseconds(partial(printed, case, written(case.formula, frame), frame))


def matters(case, size):
    if size == "groups":
        return "town" in case.formula + case.command or not case.formula
    if size == "levels":
        return case.table is not walks and ("kind" in case.formula or not case.formula)
    return size == "rows" or "{x}" in case.formula or case.formula in ("", ". ~ .")


def run():
    for work, case in CASES.items():
        first = min(time_of(case, SIZES) for _ in range(2))  # a first run may compile
        growth = [
            f"{time_of(case, SIZES | {size: 10 * count}) / first:.1f}"
            if matters(case, size)
            else ""
            for size, count in SIZES.items()
        ]
        yield f"| {work} | {first:,.1f} | {' | '.join(growth)} |"

"""Milliseconds from the data to the printed result, through each interface.

The command runs in this process; `commands` times its start. A peer prints nothing, and takes pandas.
"""

import contextlib
import io
import tempfile
import time
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.feature_cases import CASES, written
from betahat.cli.main import betahat

HEADER = (
    "| Work | Rows | pandas | polars | CSV path | Command | Peer | Peer's | Ratio |\n"
    "|---|--:|--:|--:|--:|--:|---|--:|--:|"
)


def milliseconds(call):
    """The best of up to five runs. One of over a quarter of a second is not repeated."""
    times = []
    sink = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
        while len(times) < 5 and sum(times) < 0.25:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return 1000 * min(times)


def printed(case, formula, data):
    return str(case.call(formula, data))


def cells_of(case, rows, path):
    frame = case.table(rows)
    formula = written(case.formula, frame)
    frame.to_csv(path, index=False)
    before, after = map(str.split, case.command.split("|"))
    arguments = [*before, str(path), *filter(None, [formula]), *after]
    printed(case, formula, frame)  # a first run may compile
    calls = [partial(printed, case, formula, data) for data in (frame, pl.from_pandas(frame), path)]
    times = list(map(milliseconds, [*calls, partial(betahat, arguments, standalone_mode=False)]))
    cells = [f"{rows:,}", *(f"{each:,.1f}" for each in times)]
    if case.peer is None:
        return [*cells, "", "", ""]
    name, peer = case.peer
    theirs = milliseconds(partial(peer, formula, frame))
    return [*cells, name, f"{theirs:,.1f}", f"{theirs / times[0]:.2f}x"]


def run():
    with tempfile.TemporaryDirectory() as folder:
        for work, case in CASES.items():
            for rows in (200, 10_000):
                yield f"| {work} | {' | '.join(cells_of(case, rows, Path(folder) / 'rows.csv'))} |"

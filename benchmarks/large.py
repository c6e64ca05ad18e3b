"""Least squares on files larger than memory, and many small fits.

The files are Zstd Parquet of normal columns. Each call runs in a process of its own, whose peak memory
is given. Fits by group give standard errors on both sides.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import polars_ols  # noqa: F401 (adds pl.col().least_squares)
import pyarrow.parquet

import betahat as bh
from benchmarks.harness import Row, linear_table, race

CHILD = """
import json, re, sys, time
import polars as pl
import betahat as bh
from betahat.cli.main import run

path, output = sys.argv[1:]
bh.ols("y ~ x", dict(x=[1, 2, 4], y=[1, 3, 2]), errors="HC3")
times = []
for _ in range({repeats}):
    start = time.perf_counter()
    try:
        {call}
    except SystemExit as ended:
        assert not ended.code
    times.append(time.perf_counter() - start)
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000
print(json.dumps([min(times), peak]))
"""
SCAN = "pl.scan_parquet(path).select(pl.all().sum()).collect(engine='streaming')"
FITS = {
    "classical errors": (1, "bh.ols('y ~ .', path).coefficients"),
    "HC3": (2, "bh.ols('y ~ .', path, errors='HC3').coefficients"),
    "lasso, 10 folds": (2, "bh.lasso('y ~ .', path)"),
}
GLM_FITS = {
    "logistic": (4, "bh.glm('I(y > 0) ~ .', path).coefficients"),
    "Poisson": (5, "bh.glm('floor(abs(y)) ~ .', path, family='poisson').coefficients"),
}


def write(path, millions):
    writer = None
    for seed in range(millions):
        table = pl.from_pandas(linear_table(1_000_000, 10, seed)[0]).to_arrow()
        writer = writer or pyarrow.parquet.ParquetWriter(
            path, table.schema, compression="zstd", use_dictionary=False
        )
        writer.write_table(table, row_group_size=250_000)
    writer.close()


def measured(call, path, repeats=2):
    """The seconds that a call takes, and its process's peak memory in MB."""
    code = CHILD.format(call=call, repeats=repeats)
    done = subprocess.run(
        [sys.executable, "-c", code, path, path.with_name("out")],
        capture_output=True,
        text=True,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def streaming(folder):
    for millions in (5, 50):
        write(path := folder / "data.parquet", millions)
        size, (scan, _) = f"{millions}M x 10", measured(SCAN, path)
        for name, (passes, call) in (FITS | GLM_FITS).items():
            seconds, peak = measured(call, path)
            remark = f"{passes} pass{'es' * (passes > 1)}; peak {peak:,.0f} MB"
            yield Row(
                f"{size}, {name}, a pass",
                "polars, scan and sum",
                seconds / passes,
                scan,
                remark=remark,
            )
        bh.ols("y ~ .", pl.read_parquet(path, n_rows=100_000)).save(folder / "out.bh")
        commands = {
            "predict": "['predict', output + '.bh', path, '-o', output + '.parquet']",
            "analyze": "['analyze', path, 'y ~ .', '--no-compare', '-o', output + '.html']",
        }
        for name, arguments in commands.items():
            seconds, peak = measured(f"run({arguments})", path, 1)
            yield Row(
                f"{size}, `betahat {name}`",
                "polars, scan and sum",
                seconds,
                scan,
                remark=f"peak {peak:,.0f} MB",
            )


def grouped():
    frame, formula = linear_table(2_500_000, 5)
    names = frame.columns[:5]
    frame = pl.from_pandas(frame).with_columns(stock=np.arange(2_500_000) // 250)
    for order, rows in (
        ("in order", frame),
        ("shuffled", frame.sample(fraction=1, shuffle=True, seed=0)),
    ):

        def theirs(mode, rows=rows):
            return rows.group_by("stock").agg(
                pl.col("y").least_squares.ols(*names, add_intercept=True, mode=mode)
            )

        yield race(
            f"10,000 groups of 250 x 5, {order}",
            lambda rows=rows: bh.ols(formula, rows, by="stock").coefficients,
            {"polars-ols": lambda theirs=theirs: theirs("statistics")},
        )


def run():
    yield from grouped()
    with tempfile.TemporaryDirectory() as folder:
        yield from streaming(Path(folder))

"""Boosting on 20 million rows of 20 predictors in a Parquet file: time, and the process's peak memory."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import Row

ROWS, COLUMNS, GROUP = 20_000_000, 20, 125_000
LIMIT_MB = 2_000
FITS = {
    "100 trees": {"n_estimators": 100},
    "defaults": {},
    "defaults, two classes": {"formula": "y > 14 ~ ."},
}


def write_table(path):
    """Friedman's first problem, in which fifteen of the predictors are noise."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    names = ["y", *(f"x{index}" for index in range(COLUMNS))]
    schema, rng = pa.schema(dict.fromkeys(names, pa.float64())), np.random.default_rng(0)
    with pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=False) as writer:
        for _ in range(ROWS // GROUP):
            x = rng.random((COLUMNS, GROUP))
            y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
            writer.write_table(pa.table([y + rng.normal(size=GROUP), *x], schema=schema))


def measure(path, options):
    """In a fresh process, so that the peak is this fit's alone."""
    command = [sys.executable, "-m", "benchmarks.large_trees", str(path), json.dumps(options)]
    root = Path(__file__).parents[1]
    return json.loads(subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=True).stdout)


def run():
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder) / "large.parquet")
        for name, options in FITS.items():
            seconds, megabytes, trees = measure(path, options)
            yield Row(
                f"Boosting, {name}, {ROWS // 10**6}M x {COLUMNS} from Parquet: peak memory",
                "2 GB",
                megabytes,
                LIMIT_MB,
                "MB",
                f"{seconds:.0f} s for {trees:,} trees",
            )


def _fit(path, options):
    import betahat as bh

    start = time.perf_counter()
    model = bh.boost(data=path, **{"formula": "y ~ ."} | json.loads(options))
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        json.dumps(
            [seconds, peak / 1e6 * (1 if sys.platform == "darwin" else 1024), model.n_estimators]
        )
    )


if __name__ == "__main__":
    _fit(*sys.argv[1:])

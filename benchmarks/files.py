"""Reading a CSV file of a million rows, against polars with none of our checks."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import betahat as bh
from benchmarks.harness import Row, best_time

ROWS = 1_000_000


def tables():
    rng = np.random.default_rng(0)
    numbers = pl.DataFrame({f"x{index}": rng.normal(size=ROWS).round(6) for index in range(10)})
    mixed = numbers[:, :6].with_columns(
        count=rng.integers(0, 1000, ROWS),
        region=rng.choice(["north", "south", "east", "west"], ROWS),
        day=np.datetime64("2000-01-01") + rng.integers(0, 9000, ROWS),
    )
    gaps = mixed.with_columns(pl.when(pl.col("count") % 20 > 0).then("x0").alias("x0"))
    yield "10 numbers", numbers, {}, {}
    yield "7 numbers, a label and a date", mixed, {}, {}
    yield "the same with NA, as R writes it", gaps, {"null_value": "NA"}, {"null_values": "NA"}
    yield (
        "the same with a text id",
        mixed.with_columns(id=pl.format("id{}", pl.row_index())),
        {},
        {},
    )
    european = {"separator": ";", "decimal_comma": True}
    yield "the same with semicolons and decimal commas", mixed, european, european


def run():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, frame, written, told in tables():
            frame.write_csv(path, **written)
            yield Row(
                f"1M rows: {name}",
                "polars.read_csv",
                best_time(lambda: bh.read(path), budget=1),
                best_time(lambda told=told: pl.read_csv(path, **told), budget=1),
                remark="polars is told the format" if told else "",
            )

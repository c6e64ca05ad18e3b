"""Default boosting against default CatBoost, on real tables that played no part in choosing ours.

The RMSE is that on a quarter of each table; under 2,000 rows, the mean of three splits.
"""

import time

import catboost
import numpy as np

import betahat as bh
from benchmarks.tables import halves, real, rmse

HEADER = (
    "| Table | Rows | Predictors | RMSE over CatBoost's | Our seconds | CatBoost's"
    " |\n|---|--:|--:|--:|--:|--:|"
)
TABLES = [
    ("ISLR", "Auto", "mpg", "name"),
    ("ISLR", "College", "Grad.Rate"),
    ("AER", "HousePrices", "price"),
    ("AER", "CASchools", "math", "district school read"),
    ("AER", "TeachingRatings", "eval"),
    ("carData", "Salaries", "salary"),
    ("datasets", "quakes", "mag"),
    ("wooldridge", "mlb1", "lsalary", "salary"),
    ("wooldridge", "ceosal2", "lsalary", "salary"),
    ("Ecdat", "Cigar", "sales"),
    ("openintro", "ames", "price", "Order PID", True),
    ("ISLR", "Wage", "logwage", "wage"),
    ("mosaicData", "SaratogaHouses", "price"),
    ("Ecdat", "Computers", "price"),
    ("AER", "CPS1988", "wage", "", True),
    ("ggplot2", "txhousing", "median", "volume"),
    ("modeldata", "hpc_data", "compounds"),
    ("stevedata", "gss_wages", "realrinc", "", True),
]


def for_cat_boost(train, test):
    """The names of the categories, and the two tables' predictors with no gap in those."""
    labelled = list(train.select_dtypes("category"))
    return labelled, *(
        f.drop(columns="y")
        .astype(dict.fromkeys(labelled, object))
        .fillna(dict.fromkeys(labelled, "?"))
        for f in (train, test)
    )


def cat_boost(train, test):
    labelled, x, new = for_cat_boost(train, test)
    start = time.perf_counter()
    model = catboost.CatBoostRegressor(
        verbose=0, cat_features=labelled, allow_writing_files=False
    ).fit(x, train.y)
    seconds = time.perf_counter() - start
    return rmse(model.predict(new), test), seconds


def ours(train, test):
    start = time.perf_counter()
    model = bh.boost("y ~ .", train)
    seconds = time.perf_counter() - start
    return rmse(model.predict(test), test), seconds


def report(tables, load, fits, most_rows_to_repeat):
    """A line for each table, with three splits of a small one. `fits` are ours and the peer's."""
    for table in tables[:3]:  # loads the kernels
        fits[0](*halves(load(*table)))
    ratios, seconds = [], np.zeros(2)
    for table in tables:
        frame = load(*table)
        seeds = range(3 if len(frame) < most_rows_to_repeat else 1)
        own, peer = np.mean(
            [[fit(*halves(frame, seed, 0.75)) for fit in fits] for seed in seeds], axis=0
        )
        ratios.append(own[0] / peer[0])
        seconds += own[1], peer[1]
        yield (
            f"| {table[0]} {table[1]} | {len(frame):,} | {frame.shape[1] - 1} | {ratios[-1]:.3f} |"
            f" {own[1]:.2f} | {peer[1]:.2f} |"
        )
    summary = (
        f"median {np.median(ratios):.3f}, geometric mean {np.exp(np.mean(np.log(ratios))):.3f},"
        f" worst {max(ratios):.3f}"
    )
    yield f"| All | | | {summary} | {seconds[0]:.1f} | {seconds[1]:.1f} |"


def run():
    return report(TABLES, real, (ours, cat_boost), 2000)

"""How time and memory grow from 100,000 rows to a million. Linear growth gives ratios of 10."""

from functools import partial

import numpy as np

import betahat as bh
from benchmarks.harness import allocated_megabytes, best_time
from benchmarks.tables import mixed

HEADER = "| Work | Seconds | Growth | MB allocated | Growth |\n|---|--:|--:|--:|--:|"
FORMULA = "y ~ a + b + count + gappy + kind"
WORK = {
    "`ols`, HC3": lambda d: bh.ols(FORMULA, d, errors="HC3").coefficients,
    "`ols`, clusters": lambda d: bh.ols(FORMULA, d, cluster="town").coefficients,
    "`ols`, with a time": lambda d: bh.ols(FORMULA, d, time="t").coefficients,
    "`ols`, absorbed effects": lambda d: bh.ols("y ~ a + b", d, absorb=["kind", "town"]),
    "`iv`": lambda d: bh.iv("y ~ d + a | c + a", d),
    "`effects`": lambda d: bh.ols("y ~ a * kind + ns(b, 3)", d).effects(),
    "`analyze`, without the comparison": lambda d: bh.analyze(FORMULA, d, compare=False),
    "`lasso`": lambda d: bh.lasso(FORMULA, d),
    "`knn`, predicting its rows": lambda d: bh.knn("y ~ a + b + c", d, n_neighbors=10).fitted,
    "`tree`": lambda d: bh.tree(FORMULA, d, min_samples_leaf=5),
    "`forest`, 20 trees": partial(bh.forest, FORMULA, n_estimators=20),
    "`boost`, 100 trees": partial(bh.boost, FORMULA, n_estimators=100),
    "`rolling`": lambda d: bh.rolling("y ~ a + b", d, window=250),
    "`stationarity`": lambda d: bh.stationarity(d, "y"),
    "`arima`": lambda d: bh.arima("y ~ 1", d, order=(1, 0, 0)),
}


def run():
    small, large = (mixed(rows).assign(t=np.arange(rows)) for rows in (100_000, 1_000_000))
    for work, call in WORK.items():
        call(small)
        (few, many), (less, more) = (
            [measure(partial(call, frame)) for frame in (small, large)]
            for measure in (partial(best_time, budget=0.5, least=1), allocated_megabytes)
        )
        yield f"| {work} | {many:.3g} | {many / few:.1f} | {more:,.0f} | {more / less:.1f} |"

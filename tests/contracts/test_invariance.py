"""A deterministic, full-rank fit depends on neither row order, column order nor units."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from support import close

import betahat as bh

TERMS = ["a", "b", "c", "g"]
# Folds and bootstrap samples go by row number, so models that draw them are left out. Leaves
# are large, since two splits of a few rows may tie exactly, and the first column then wins.
FITS = {
    "ols": bh.ols,
    "ols, HC3": partial(bh.ols, errors="HC3"),
    "ols, clustered": partial(bh.ols, cluster="firm"),
    "ols, over time": partial(bh.ols, time="day"),
    "ridge": bh.ridge,
    "lasso": partial(bh.lasso, penalty=0.05),
    "lasso, walking forward": partial(bh.lasso, time="day"),
    "elastic_net": partial(bh.elastic_net, penalty=0.05),
    "tree": partial(bh.tree, min_samples_leaf=12),
    "boost": partial(bh.boost, n_estimators=10, min_samples_leaf=12),
    "knn": bh.knn,
    "knn, by distance": partial(bh.knn, n_neighbors=4, weighting="distance"),
}


def random_table(rng, rows):
    a, b, noise = rng.normal(size=(3, rows))
    data = pd.DataFrame(
        {"a": a, "b": b + a / 2, "c": rng.lognormal(size=rows), "g": rng.choice(list("pqr"), rows)}
    )
    return data.assign(
        y=a - b + np.log(data.c) + (data.g == "q") + noise,
        w=rng.uniform(0.5, 2, rows),
        firm=rng.integers(12, size=rows),
        day=np.arange(rows),
    )


def in_other_units(data, rng):
    factors = 10 ** rng.uniform(-12, 12, 3)
    return data.assign(
        **(data[["a", "b", "c"]] + rng.uniform(-100, 100, 3)) * factors,
        w=data.w * 10 ** rng.uniform(-6, 6),
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", FITS)
def test_the_fit_is_the_same_however_the_table_is_laid_out(name, seed):
    rng = np.random.default_rng(seed)
    data = random_table(rng, rng.integers(80, 250))

    def outcome(table, terms=TERMS, rows=slice(None), unit=1.0):
        """Predictions for the last 20 rows, from a fit on the others, and the slopes' p-values."""
        training = table[:-20].assign(y=table.y[:-20] * unit).iloc[rows]
        model = FITS[name](f"y ~ {' + '.join(terms)}", training, weights="w" if seed % 2 else None)
        tests = (
            model.coefficients.set_index("term").p_value[1:].sort_index()
            if model.kind == "ols"
            else []
        )
        return np.concatenate([model.predict(table[-20:]) / unit, tests])

    changed = {
        "rows": outcome(data, rows=rng.permutation(len(data) - 20)),
        "columns": outcome(data[rng.permutation(data.columns)], rng.permutation(TERMS)),
        "units": outcome(in_other_units(data, rng)),
    }
    if name not in ("lasso", "elastic_net"):  # whose stated penalty is in the outcome's units
        changed["outcome's units"] = outcome(data, unit=10 ** rng.uniform(-9, 9))
    for change, found in changed.items():
        np.testing.assert_allclose(found, outcome(data), 1e-6, 1e-9, err_msg=change)


@pytest.mark.parametrize("seed", range(3))
def test_fits_over_time_follow_the_time_column(seed):
    rng = np.random.default_rng(seed)
    data = random_table(rng, 120)
    other = in_other_units(data, rng).iloc[rng.permutation(120)]
    fits = [
        bh.arima(formula, table, order=(1, 0, 0), time="day")
        for formula, table in [("y ~ a + c", data), ("y ~ c + a", other)]
    ]
    close(fits[1].stats.loglik, fits[0].stats.loglik, 1e-7)
    windows = [
        bh.rolling(formula, table, window=30, time="day")
        for formula, table in [("y ~ a + c", data), ("y ~ c + a", other)]
    ]
    ratios = [(fit.estimates.a / fit.std_errors.a).sort_index() for fit in windows]
    close(*ratios, 1e-7)

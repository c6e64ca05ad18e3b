"""Small fits that between them call every kernel, with the types that real fits give it."""

import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import betahat as bh
from betahat.core import kernel_cache

_ROWS_FOR_WIDE_CODES = 70_000  # more distinct values than 16 bits can number


def _table(n_rows: int = 1200) -> dict[str, Any]:
    rng, row = np.random.default_rng(0), np.arange(n_rows)
    columns: dict[str, Any] = {f"x{index}": rng.normal(size=n_rows) for index in range(20)}
    y = columns["x0"] + rng.normal(size=n_rows) + np.sin(row // 4)
    labels = {"two": np.where(y > 0, "a", "b"), "three": np.array(list("abc"))[row % 3]}
    keys = {"t": row, "unit": row // 4, "period": row % 4, "block": row // 8}
    return columns | labels | keys | {"y": y, "size": np.exp(y), "count": np.ceil(np.exp(y / 2))}


def _use(model: Any, data: dict[str, Any]) -> None:
    """A loaded model's arrays are read-only, which to Numba is another type."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.bh"))
        for each in (model, bh.load(path)):
            each.predict(data)
            each.predict({name: column[:5] for name, column in data.items()})
            if model.kind != "knn" and not getattr(model, "classes", None):
                each.contributions({name: column[:5] for name, column in data.items()})


def _deep_trees(outcome: str) -> None:
    data = _table()
    _use(bh.tree(f"{outcome} ~ x0 + x1", data), data)
    _use(bh.forest(f"{outcome} ~ x0 + x1", data, n_estimators=40), data)


def _wide_codes() -> None:
    data = _table(_ROWS_FOR_WIDE_CODES)
    for outcome in ("y", "three"):
        bh.tree(f"{outcome} ~ x0", data, max_depth=1)


def _boosting() -> None:
    data = _table()
    _use(bh.boost("y ~ x0 + x1", data, n_estimators=10), data)
    for outcome in ("two", "three"):
        bh.boost(f"{outcome} ~ x0", data, n_estimators=1)
    for loss in ("huber", "poisson", "gamma", "tweedie"):
        bh.boost("size ~ x0", data, loss=loss, n_estimators=1)
    bh.boost("y ~ x0", data, quantile=0.9, n_estimators=1)


def _neighbors() -> None:
    data = _table()
    for formula in ("y ~ x0 + x1", "y ~ " + " + ".join(f"x{index}" for index in range(20))):
        _use(bh.knn(formula, data), data)


def _linear() -> None:
    data = _table()
    bh.lasso("y ~ x0 + x1", data)
    bh.ols("y ~ x0", data, absorb=["unit", "period"], cluster="block").check()
    bh.glm("two ~ x0", data, absorb="unit")
    bh.mixed("y ~ x0 + (1 | block) + (1 | unit)", data).predict(data)


def _series() -> None:
    data = _table(200)
    bh.arima("y ~ 1", data, order=(1, 0, 1))
    bh.ets("y ~ 1", data)
    bh.garch("y ~ 1", data)
    bh.rolling("y ~ trailing_mean(x0, 3) + ewma(x1, 3)", data, window=50, time="t")


# The longest come first, so that processes that share them finish together.
REHEARSALS: dict[str, Callable[[], None]] = {
    "boosting": _boosting,
    "wide codes": _wide_codes,
    "series": _series,
    "trees of numbers": lambda: _deep_trees("y"),
    "trees of classes": lambda: _deep_trees("three"),
    "linear": _linear,
    "neighbors": _neighbors,
}


def rehearse(name: str) -> list[str]:
    """Gives the reasons why any kernels could not be cached."""
    with warnings.catch_warnings(action="ignore", category=bh.BetahatWarning):
        REHEARSALS[name]()
    return kernel_cache.unsaved


def cache_folder() -> str:
    """The folder that holds those of all the kernels."""
    from betahat.penalized.kernels.active_set import solve_penalties
    from betahat.trees.engine.kernels.coding import transpose

    kernels: tuple[Any, ...] = (solve_penalties, transpose)
    package = str(Path(bh.__file__).parent)
    return os.path.commonpath([each._cache.cache_path or package for each in kernels])

"""The models that stand for the file format, and what is recorded about them.

`make fixtures` runs this, to write those that the current format version still lacks.
"""

import dataclasses
import importlib
import json
import types
import typing
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from support import wave

import betahat as bh
from betahat.core.tags import TAGS, saved_fields, tag_of
from betahat.model import registry
from betahat.model.fit import Fit
from betahat.storage.migrations import format_version

FIXTURES = Path(__file__).parent / "storage/fixtures"
LAYOUT = "layout.json"


def table():
    """Every fixture was fitted on this. Columns may be added to it, but none changed."""
    data = wave(240)
    return data.assign(
        y=data.y + (1 + data.x) ** 2 * data.e,
        gappy=data.z.mask(data.i % 7 == 0),
        month=pd.date_range("2001-01-01", periods=240, freq="MS"),
        many=[f"k{i * i % 211}" for i in data.i],
        firm=data.i // 12,
        period=data.i % 12,
    )


# Between them, they hold every saved class and every function that learns from the data.
MODELS = {
    "ols": lambda data: bh.ols(
        "log(y + 9) ~ poly(x, 2) * g + scale(z) + I(2 * z) + month",
        data,
        weights="1 + i",
        cluster="firm",
    ),
    "ols-splines": lambda data: bh.ols(
        "y ~ bs(x, df = 5) + ns(z, df = 3) + cut(e, c(-2, median(e), 2)) + factor(i %% 3) +"
        " offset(z)",
        data,
    ),
    "absorbed": lambda data: bh.ols("y ~ x + z", data, absorb=["firm", "g"], cluster="firm"),
    "iv": lambda data: bh.iv("y ~ I(x + e) + z | x + g + z", data, errors="HC1"),
    "gam": lambda data: bh.gam("y ~ s(x, k = 6) + s(z, by = g, k = 4)", data),
    "multinomial": lambda data: bh.glm("g ~ x + z", data, cluster="firm"),
    "ordinal": lambda data: bh.glm(
        "sign(round(y)) ~ x + g", data, family="ordinal", method="firth"
    ),
    "glm": lambda data: bh.glm("(y > 0) & (g != 'a') ~ x + g", data, cluster="firm"),
    "mixed": lambda data: bh.mixed("y ~ x + g + (x | firm) + (1 | period)", data),
    "robust_regression": lambda data: bh.robust_regression("y ~ x + z + g", data),
    "quantile_regression": lambda data: bh.quantile_regression("y ~ x + z", data, quantile=0.8),
    "quantiles": lambda data: bh.quantile_regression(
        "y ~ x + z + I(2 * z)", data, quantile=[0.25, 0.75], cluster="firm"
    ),
    "panel": lambda data: bh.ols("y ~ x + z", data, time="period", unit="firm"),
    "series": lambda data: bh.ols("y ~ x", data, time="month", horizon=3),
    "groups-and-seasons": lambda data: bh.ols(
        "y ~ rank(x, by = period) + scale(z, by = firm) + rank(e, by = firm) + trend() + fourier(4)",
        data,
        time="period",
        unit="firm",
    ),
    "weak-iv": lambda data: bh.iv("y ~ e + z | x + g + z", data, errors="HC1"),
    "no_change": lambda data: bh.compare("i ~ lag(x)", data, ["ols"], time="month").best,
    "ridge": lambda data: bh.ridge(
        "y ~ x + lag(z) + diff(e)", data, time="month", cv=3, penalty=[1, 0.1]
    ),
    "lasso-classes": lambda data: bh.lasso("g ~ x + z", data, cv=3, penalty=[0.1, 0.01]),
    "ridge-logistic": lambda data: bh.ridge("I(y > 1) ~ x + g", data, penalty=0.1),
    "elastic-net-gamma": lambda data: bh.elastic_net(
        "exp(y / 4) ~ x + z", data, family="gamma", penalty=0.01
    ),
    "ridge-loo": lambda data: bh.ridge("y ~ x + z", data, cv="loo", penalty=[1, 0.1]),
    "lasso": lambda data: bh.lasso("y ~ x + z + g", data, cv=3, penalty=[1, 0.1], unpenalized="x"),
    "elastic_net": lambda data: bh.elastic_net("y ~ x + z", data, cv="holdout", penalty=[1, 0.1]),
    "tree": lambda data: bh.tree("y ~ x + gappy + g", data),
    "bagging": lambda data: bh.bagging("y ~ x + many", data, n_estimators=3, max_depth=3),
    "forest": lambda data: bh.forest("y ~ x + gappy + g", data, n_estimators=4, max_depth=3),
    "boost": lambda data: bh.boost(
        "y ~ x + gappy + g", data, n_estimators=8, max_depth=2, monotone={"x": 1}
    ),
    "knn": lambda data: bh.knn("y ~ x + z", data, weighting="distance"),
    "boost_of_classes": lambda data: bh.boost("g ~ x + many", data, n_estimators=3, max_depth=2),
    "boost_of_amounts": lambda data: bh.boost(
        "exp(y / 9) ~ x + offset(z)", data, loss="tweedie", power=1.2, n_estimators=3
    ),
    "boost_of_quantiles": lambda data: bh.boost(
        "y ~ x + g", data, quantile=[0.2, 0.8], n_estimators=3
    ),
    "tree_of_classes": lambda data: bh.tree("g ~ x + gappy", data, max_depth=2),
    "forest_of_classes": lambda data: bh.forest("y > 1 ~ x + g", data, n_estimators=4, max_depth=3),
    "knn_of_classes": lambda data: bh.knn("g ~ x + z", data),
    "garch": lambda data: bh.garch("e ~ lag(e)", {"e": np.tile(data.e, 2)}, time=np.arange(480)),
    "ets": lambda data: bh.ets("y ~ 1", data, time="month", damped=True, seasonal="additive"),
    "forecast": lambda data: bh.forecast("log(y + 20) ~ 1", data[:60], time="month"),
    "forecast_of_a_long_season": lambda data: bh.forecast(
        "y ~ lag(x, 6)", data[:100], time="month", period=30
    ),
    "arima": lambda data: bh.arima(
        "y ~ 1", data, order=(1, 1, 1), seasonal_order=(1, 0, 0, 12), time="month"
    ),
}


def answers(model):
    """What a user can get from a model without its training rows, as lists of numbers."""
    if not registry.MODELS[model.kind].predicts_rows:
        frames = {"forecast": model.forecast(6)}
    else:
        # A rank within a period needs all of that period's rows.
        new = table().query("period == 8") if "by = period" in model.formula else table()[20:26]
        new = new.assign(x=0.9 * new.x)
        with warnings.catch_warnings(action="ignore"):
            frames = {"interval": model.predict_interval(new), "predict": {"": model.predict(new)}}
    if hasattr(model, "coefficients"):
        frames["coefficients"] = model.coefficients
    frames["stats"] = dataclasses.asdict(model.stats)
    return {
        f"{source} {name}".strip(): np.atleast_1d(frame[name]).tolist()
        for source, frame in frames.items()
        for name in getattr(frame, "columns", frame)
        if np.asarray(frame[name]).dtype.kind in "fi"
    }


def _describe(kind, classes):
    """An annotation in terms that do not depend on the versions of Python and NumPy."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        if classes.setdefault(tag_of(kind), kind) is not kind:
            raise TypeError(f"Two saved classes have the tag {tag_of(kind)}.")
        return tag_of(kind)
    if origin is typing.Literal:
        return " | ".join(sorted(map(repr, arguments)))
    if origin in (types.UnionType, typing.Union):
        return " | ".join(sorted(_describe(option, classes) for option in arguments))
    if origin in (tuple, dict):
        return f"{origin.__name__}[{', '.join(_describe(item, classes) for item in arguments)}]"
    if origin is not None:
        scalar = typing.get_args(arguments[-1])[0] if origin is np.ndarray else arguments[-1]
        return f"array[{scalar.__name__}]"
    return {Ellipsis: "...", type(None): "None"}.get(kind) or kind.__name__


def model_classes():
    for spec in registry.MODELS.values():
        importlib.import_module(f"betahat.{spec.module}")
    return {record for record in TAGS if issubclass(record, Fit)}


def layout():
    """Each class that a file may hold, with its saved fields and their types."""
    classes, described = {tag_of(model): model for model in model_classes()}, {}
    while pending := classes.keys() - described.keys():
        for name in pending:
            hints = typing.get_type_hints(classes[name])
            described[name] = {
                tag: _describe(hints[field], classes)
                for tag, field in saved_fields(classes[name]).items()
            }
    return described


def write_missing():
    folder = FIXTURES / f"v{format_version()}"
    folder.mkdir(parents=True, exist_ok=True)
    recorded = json.loads((folder / LAYOUT).read_text()) if (folder / LAYOUT).exists() else {}
    (folder / LAYOUT).write_text(json.dumps(layout() | recorded, indent=1, sort_keys=True) + "\n")
    for name, fit in MODELS.items():
        if not (path := folder / f"{name}.bh").exists():
            model = fit(table())
            model.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(model)) + "\n")
            print(f"Wrote {path}")


if __name__ == "__main__":
    write_missing()

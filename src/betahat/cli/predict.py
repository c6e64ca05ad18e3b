"""The command that predicts, block by block where the file is large."""

import datetime
import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from click import argument, option

import betahat as bh
from betahat.cli import options
from betahat.cli.command import command
from betahat.cli.options import PATH, Reader, given
from betahat.cli.output import Outcome, check_destination, emit
from betahat.core import caller
from betahat.core.errors import OptionError, counted
from betahat.model.registry import MODELS


def _key_names(model: Any) -> list[str]:
    roles = model._sample.roles
    return [name for name in dict.fromkeys([roles.time, roles.unit, *roles.cluster]) if name]


def _costs(text: str) -> dict[str, float]:
    pairs = [item.rpartition("=") for item in text.split(",")]
    if not all(label for label, _, _ in pairs):
        raise ValueError("give each class with its cost, as in fraud=20")
    return {label.strip(): float(cost) for label, _, cost in pairs}


@dataclass(frozen=True)
class _Request:
    """The command's options, sorted by the method that takes them; None where it is not called."""

    prediction: dict[str, Any]
    interval: dict[str, Any] | None
    decision: dict[str, Any]
    sets: dict[str, Any] | None

    @classmethod
    def of(cls, model: Any, settings: dict[str, Any]) -> "_Request":
        from betahat.core.options import option_names

        def taken(*names: str) -> dict[str, Any]:
            return {name: rest.pop(name) for name in names if name in rest}

        rest, decision, sets = dict(settings), {}, None
        if model._classifies:
            decision = taken("threshold", "costs")
            # Only the probability of a linear model of two classes has an interval of its own.
            has_interval = not model._lines and not model._needs_calibration("predict_interval", {})
            if (
                rest.pop("sets", False)
                or "by_class" in rest
                or ("level" in rest and not has_interval)
            ):
                sets = taken("level", "by_class")
        method = model.predict_interval if "level" in rest else model.predict
        for name in rest.keys() - set(option_names(method)):
            raise OptionError(f"{caller.option(name)} does not apply to this model. Remove it.")
        return cls({}, rest, decision, sets) if "level" in rest else cls(rest, None, decision, sets)


def _columns(model: Any, request: _Request, table: Any) -> dict[str, Any]:
    """Of two classes, the prediction is the second's probability; of more, it is the class."""
    from betahat.data.column import Column
    from betahat.model.columns import line_names
    from betahat.model.decisions import decide

    if request.interval is not None:
        columns = model.predict_interval(table, **request.interval).to_dict()
        predicted = columns["prediction"].to_numpy()
    else:
        predicted = model.predict(table, **request.prediction).T
        names = line_names(model._lines) or ["prediction"]
        columns = dict(zip(names, predicted.reshape(len(names), -1), strict=True))
    if not model._classifies:
        return dict(columns)
    places = decide(predicted, model.classes, *map(request.decision.get, ("threshold", "costs")))
    chosen = Column(places, "category", tuple(map(str, model.classes)))
    columns = {"prediction": chosen} | columns if model._lines else columns | {"class": chosen}
    if request.sets is not None:  # a CSV file cannot hold the lists
        columns |= model.predict_set(table, **request.sets).drop("set").to_dict()
    return dict(columns)


def _predictions(model: Any, request: _Request, table: Any) -> Any:
    import polars as pl

    from betahat.data.keys import keyed_frame

    table.frames = "polars"
    frame = table.frame(_columns(model, request, table))
    frame = frame.fill_nan(None).with_columns(extrapolated=model.extrapolates(table))
    keys = [(name, table.raw(name)) for name in _key_names(model) if name in table]
    # As text, since each part of a large file may have categories of its own.
    labels = pl.selectors.categorical() | pl.selectors.enum()
    return keyed_frame(table, keys, frame.to_dict()).with_columns(labels.cast(pl.String))


def _date_text(value: Any) -> str:
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


def _as_json(frames: Iterator[Any]) -> Iterator[bytes]:
    for index, frame in enumerate(frames):
        rows = json.dumps(frame.to_dicts(), default=_date_text)
        yield ((", " if index else "[") + rows[1:-1]).encode()
    yield b"]\n"


@command
@argument("model", type=PATH)
@options.reads_table
@option(
    "--output", "-o", type=PATH, help="A CSV, Parquet or Arrow file to write [standard output]."
)
@option(
    "--level",
    type=float,
    help="Add an interval at this level; for classes, the set that a row may have.",
)
@option(
    "--sets",
    is_flag=True,
    default=None,
    help="Add sets of classes, also where --level would give a probability's interval.",
)
@option(
    "--pooled",
    "by_class",
    flag_value=False,
    default=None,
    help="Smaller sets, which may miss a rare class.",
)
@option("--threshold", type=float, help="Of two classes, the probability that picks the second.")
@option("--costs", type=_costs, metavar="A=5,B=1", help="The cost of missing each class [1].")
@option("--weights", help="The new rows' weights or numbers of trials, for their interval.")
@option(
    "--original-units", is_flag=True, default=None, help="For log(y) or sqrt(y), predict y itself."
)
@options.as_json
def predict(
    model: Path, file: Path, read: Reader, output: Path | None, as_json: bool, **rest: Any
) -> Outcome:
    """Predict each row of a file, in order, with a saved model.

    The model's time, unit and group columns are written too, where the file has them.

    \b
    Example:
      betahat predict houses.bh new.csv --level 0.9 -o predictions.csv
    """
    from betahat.data.writing import csv_chunks, write_frames
    from betahat.model.columns import line_names
    from betahat.model.lazy_rows import results_by_part

    check_destination(output, file, model)
    if "weights" in (settings := given(rest)) and "level" not in settings:
        raise OptionError("--weights only changes the interval. Add --level, or remove it.")
    fitted = bh.load(model)
    if not MODELS[fitted.kind].predicts_rows:
        raise OptionError(
            f"{model} forecasts periods, not rows. Use betahat forecast, or"
            " bh.load(...).forecast()."
        )
    request = _Request.of(fitted, settings)
    checked = "prediction" if request.interval else [*line_names(fitted._lines), "prediction"][0]
    counts = {"rows": 0, "unpredicted": 0}

    def frames() -> Iterator[Any]:
        work = functools.partial(_predictions, fitted, request)
        weights, keys = settings.get("weights"), _key_names(fitted)
        for frame in results_by_part(fitted, read(), work, weights, keys=keys):
            counts["rows"] += frame.height
            counts["unpredicted"] += frame[checked].null_count()
            yield frame

    if output is None:
        emit(_as_json(frames()) if as_json else csv_chunks(frames()))
    else:
        write_frames(frames(), output)
    remark = (
        f"No prediction for {counted(counts['unpredicted'], 'row')}: a value that the model needs"
        " is missing."
    )
    summary = json.dumps({"output": str(output), **counts}) if as_json and output else ""
    return Outcome(summary, (remark,) if counts["unpredicted"] else ())

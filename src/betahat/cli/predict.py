"""The command that predicts, block by block where the file is large."""

import datetime
import functools
import json
from collections.abc import Iterator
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


def _class_columns(model: Any, table: Any, **settings: Any) -> dict[str, Any]:
    """Of two classes, the second's probability; of more, the likeliest and every probability."""
    import numpy as np

    from betahat.data.column import MISSING_CODE, Column
    from betahat.model.classes import probability_columns

    probabilities = np.asarray(model.predict(table, **settings))
    if probabilities.ndim == 1:
        return {"prediction": probabilities}
    codes = np.where(np.isnan(probabilities[:, 0]), MISSING_CODE, probabilities.argmax(axis=1))
    likeliest = Column(codes, "category", tuple(map(str, model.classes)))
    return {"prediction": likeliest} | probability_columns(model.classes, probabilities)


def _predictions(model: Any, settings: dict[str, Any], table: Any) -> Any:
    import polars as pl

    from betahat.data.keys import keyed_frame

    table.frames = "polars"
    if "level" in settings:
        frame = model.predict_interval(table, **settings)
    elif getattr(model, "classes", ()):
        frame = table.frame(_class_columns(model, table, **settings))
    else:
        frame = table.frame({"prediction": model.predict(table, **settings)})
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
    help="Add an interval at this level; for a probability, that of the mean.",
)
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
    from betahat.core.options import option_names
    from betahat.data.writing import csv_chunks, write_frames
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
    if "level" in settings and len(getattr(fitted, "classes", ())) > 2:
        raise OptionError(
            "--level gives one interval for a row, and this model has one for each class. Remove"
            " it, or use bh.load(...).predict_interval()."
        )
    method = fitted.predict_interval if "level" in settings else fitted.predict
    for name in settings.keys() - set(option_names(method)):
        raise OptionError(f"{caller.option(name)} does not apply to this model. Remove it.")
    counts = {"rows": 0, "unpredicted": 0}

    def frames() -> Iterator[Any]:
        work = functools.partial(_predictions, fitted, settings)
        weights, keys = settings.get("weights"), _key_names(fitted)
        for frame in results_by_part(fitted, read(), work, weights, keys=keys):
            counts["rows"] += frame.height
            counts["unpredicted"] += frame["prediction"].null_count()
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

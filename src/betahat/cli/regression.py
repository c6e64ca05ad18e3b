"""The commands that fit, check and predict. Each imports the numerics only when it runs."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import betahat as bh
from betahat.cli import options as o
from betahat.cli.output import check_destination, given, show, tell

Page = Annotated[Path, Option("--output", "-o", help="Where to write the HTML page.")]


def analyze(
    file: o.File,
    formula: o.Formula,
    output: Page = Path("report.html"),
    weights: o.Weights = None,
    errors: o.Errors = None,
    lags: o.Lags = None,
    cluster: o.Cluster = None,
    time: o.Time = None,
    unit: o.Unit = None,
    level: o.Level = None,
    n_jobs: o.Jobs = None,
    missing: o.Missing = None,
    encoding: o.Encoding = None,
    as_json: o.Json = False,
) -> None:
    """Fit least squares, check it, and write a report.

    Example: betahat analyze houses.csv 'log(price) ~ log(area) * air' -o houses.html
    """
    from betahat.data.table import table_from_file

    check_destination(output, file)
    options = given(
        weights=weights,
        errors=errors,
        lags=lags,
        cluster=cluster,
        time=time,
        unit=unit,
        level=level,
        n_jobs=n_jobs,
    )
    analysis = bh.analyze(formula, table_from_file(file, missing, encoding), **options)
    analysis.save(output)
    show(analysis, as_json)
    tell(f"\nWrote {output}")


def fit(
    file: o.File,
    formula: o.Formula,
    model: Annotated[str, Option(help="ols")] = "ols",
    save: Annotated[Path | None, Option(help="Where to save the model.")] = None,
    weights: o.Weights = None,
    errors: o.Errors = None,
    lags: o.Lags = None,
    cluster: o.Cluster = None,
    time: o.Time = None,
    unit: o.Unit = None,
    level: o.Level = None,
    n_jobs: o.Jobs = None,
    missing: o.Missing = None,
    encoding: o.Encoding = None,
    as_json: o.Json = False,
) -> None:
    """Fit one model and print it.

    Example: betahat fit houses.csv 'price ~ area + rooms' --errors HC3 --save houses.bh
    """
    from betahat.core.options import one_of
    from betahat.data.table import table_from_file

    check_destination(save, file)
    estimator = getattr(bh, one_of("--model", model, ["ols"]))
    options = given(
        weights=weights,
        errors=errors,
        lags=lags,
        cluster=cluster,
        time=time,
        unit=unit,
        level=level,
        n_jobs=n_jobs,
    )
    fitted = estimator(formula, table_from_file(file, missing, encoding), **options)
    if save is not None:
        fitted.save(save)
    show(fitted, as_json)


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from betahat fit --save.")],
    file: o.File,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A CSV or Parquet file to write.")
    ] = None,
    level: Annotated[float | None, Option(help="Add a prediction interval at this level.")] = None,
    weights: Annotated[
        str | None, Option(help="The new rows' weights, for a weighted fit's interval.")
    ] = None,
    missing: o.Missing = None,
    encoding: o.Encoding = None,
    as_json: o.Json = False,
) -> None:
    """Predict each row of a file, in order. Without -o, CSV goes to standard output.

    Example: betahat predict houses.bh new.csv --level 0.9 -o predictions.csv
    """
    from betahat.core.errors import OptionError, counted
    from betahat.data.files import write_csv, write_table
    from betahat.data.table import table_from_file

    check_destination(output, file, model)
    if weights is not None and level is None:
        raise OptionError("--weights only changes the interval. Add --level, or remove it.")
    fitted, table = bh.load(model), table_from_file(file, missing, encoding)
    if level is None:
        frame = table.frame({"prediction": fitted.predict(table)})
    else:
        frame = fitted.predict_interval(table, **given(level=level, weights=weights))
    frame = frame.fill_nan(None)
    if output is not None:
        write_table(frame, output)
    if as_json:
        print(json.dumps(frame.to_dicts()))
    elif output is None:
        write_csv(frame, sys.stdout.buffer)
    if unpredicted := frame["prediction"].null_count():
        tell(
            f"No prediction for {counted(unpredicted, 'row')}, which the model lacks the values"
            " for."
        )


def demo(output: Page = Path("report.html"), as_json: o.Json = False) -> None:
    """Analyse the bundled Palmer penguins, and write the report.

    Example: betahat demo -o penguins.html
    """
    from betahat.data.files import example_path

    formula = "body_mass_g ~ flipper_length_mm + bill_depth_mm + species * sex"
    analyze(example_path("penguins"), formula, output, as_json=as_json)

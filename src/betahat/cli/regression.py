"""The commands that fit, check and predict. Each imports the numerics only when it runs."""

import json
from pathlib import Path
from typing import Any

from click import Choice, argument, option

import betahat as bh
from betahat.cli import options
from betahat.cli.command import command
from betahat.cli.options import PATH, Reader, given
from betahat.cli.output import Outcome, check_destination, shown
from betahat.core.errors import OptionError, counted

MODELS = ("ols", "ridge", "lasso", "elastic_net", "knn", "tree", "bagging", "forest", "boost")


@command
@options.reads_table
@options.formula
@options.page
@options.rows
@options.inference
@option("--compare/--no-compare", default=True, help="Test other models out of sample [yes].")
@options.as_json
def analyze(
    file: Path, read: Reader, formula: str, output: Path, as_json: bool, **rest: Any
) -> Outcome:
    """Fit least squares, check it, and write a report.

    \b
    Example:
      betahat analyze houses.csv 'log(price) ~ log(area) * air' -o houses.html
    """
    check_destination(output, file)
    analysis = bh.analyze(formula, read(), **given(rest))
    analysis.save(output)
    return shown(analysis, as_json, f"\nWrote {output}")


@command
@options.reads_table
@options.formula
@option("--model", type=Choice(MODELS), default="ols", help="The kind of model [ols].")
@option("--save", type=PATH, help="Where to save the model.")
@options.rows
@options.inference
@options.model_settings
@options.as_json
def fit(
    file: Path,
    read: Reader,
    formula: str,
    model: str,
    save: Path | None,
    as_json: bool,
    **rest: Any,
) -> Outcome:
    """Fit one model and print it.

    \b
    Example:
      betahat fit houses.csv 'price ~ area + rooms' --errors HC3 --save houses.bh
    """
    from betahat.core.options import option_names

    check_destination(save, file)
    estimator, settings = getattr(bh, model), given(rest)
    for name in settings.keys() - set(option_names(estimator)):
        raise OptionError(
            f"--{name.replace('_', '-')} does not apply to --model {model}. Remove it."
        )
    fitted = estimator(formula, read(), **settings)
    if save is not None:
        fitted.save(save)
    return shown(fitted, as_json)


@command
@options.reads_table
@options.formula
@option(
    "--model",
    "models",
    multiple=True,
    help="A model to enter, by name or formula; may be repeated [all].",
)
@option("--save", type=PATH, help="Where to save the recommended model.")
@options.rows
@options.together(options.folds, options.group, options.seed, options.as_json)
def compare(
    file: Path, read: Reader, formula: str, save: Path | None, as_json: bool, **rest: Any
) -> Outcome:
    """Test many models out of sample, and recommend the simplest of the best.

    \b
    Example:
      betahat compare houses.csv 'log(price) ~ .' --save best.bh
    """
    check_destination(save, file)
    comparison = bh.compare(formula, read(), **given(rest))
    if save is not None:
        comparison.best.save(save)
    return shown(comparison, as_json)


@command
@argument("model", type=PATH)
@options.reads_table
@option(
    "--output", "-o", type=PATH, help="A CSV, Parquet or Arrow file to write [standard output]."
)
@option("--level", type=float, help="Add a prediction interval at this level.")
@option("--weights", help="The new rows' weights, for a weighted fit's interval.")
@option("--original-units", is_flag=True, help="For log(y) or sqrt(y), predict y itself.")
@options.as_json
def predict(
    model: Path,
    file: Path,
    read: Reader,
    output: Path | None,
    original_units: bool,
    as_json: bool,
    **rest: Any,
) -> Outcome:
    """Predict each row of a file, in order, with a saved model.

    \b
    Example:
      betahat predict houses.bh new.csv --level 0.9 -o predictions.csv
    """
    from betahat.data.writing import as_csv, write_table

    check_destination(output, file, model)
    if list(interval := given(rest)) == ["weights"]:
        raise OptionError("--weights only changes the interval. Add --level, or remove it.")
    fitted, table = bh.load(model), read()
    if fitted.kind == "arima":
        raise OptionError(
            f"{model} forecasts periods, not rows. Use betahat forecast, or"
            " bh.load(...).forecast()."
        )
    frame = (
        fitted.predict_interval(table, original_units=original_units, **interval)
        if interval
        else table.frame({"prediction": fitted.predict(table, original_units=original_units)})
    )
    frame = frame.fill_nan(None).with_columns(extrapolated=fitted.extrapolates(table))
    if output is not None:
        write_table(frame, output)
    unpredicted = frame["prediction"].null_count()
    remark = (
        f"No prediction for {counted(unpredicted, 'row')}: a value that the model needs is missing."
    )
    text = json.dumps(frame.to_dicts()) if as_json else "" if output else as_csv(frame)
    return Outcome(text, (remark,) if unpredicted else ())


@command
@options.page
@options.as_json
def demo(output: Path, as_json: bool) -> Outcome:
    """Analyse the Palmer penguins, and US Treasury yields on a second page beside it.

    \b
    Example:
      betahat demo -o penguins.html
    """
    check_destination(output)
    formula = "body_mass_g ~ flipper_length_mm + bill_depth_mm + species * sex"
    analysis = bh.analyze(formula, bh.example("penguins"))
    analysis.save(output)
    second = output.with_stem(f"{output.stem}-series")
    bh.analyze("y10 ~ y1", bh.example("treasury"), time="date").save(second)
    return shown(analysis, as_json, f"\nWrote {output}", f"Wrote {second}")

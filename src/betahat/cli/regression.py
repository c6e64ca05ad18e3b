"""The commands that fit, check and predict. Each imports the numerics only when it runs."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from click import option

import betahat as bh
from betahat.cli import options
from betahat.cli.command import command, command_line
from betahat.cli.fitting import absorb, estimator_for, fit_options, horizon
from betahat.cli.options import PATH, Reader, given
from betahat.cli.output import Outcome, check_destination, deliver, shown
from betahat.cli.questions import QUESTIONS, questions, with_answers
from betahat.core.errors import OptionError


@command
@options.reads_table
@options.formula
@options.page
@options.rows
@horizon
@options.inference
@absorb
@options.seed
@option("--family", help="As for glm, or gaussian for least squares [chosen from the outcome].")
@option("--focus", multiple=True, help="A predictor of interest; the others are then controls.")
@option("--randomized", multiple=True, help="A predictor that was assigned at random.")
@option("--compare/--no-compare", default=True, help="Test other models out of sample [yes].")
@options.as_json
def analyze(
    file: Path, read: Reader, formula: str, output: Path, as_json: bool, **rest: Any
) -> Outcome:
    """Choose a model, check it, and write a report.

    \b
    Example:
      betahat analyze houses.csv 'log(price) ~ log(area) * air' -o houses.html
    """
    from betahat.core.progress import previews
    from betahat.validation.meanwhile import compiling_boosting

    n_shown = 0

    def show_verdict(uncompared: Any) -> None:
        nonlocal n_shown
        if not as_json:
            n_shown = n_settled_blocks(uncompared)
            with suppress(BrokenPipeError):  # the page is still wanted
                deliver(Outcome(render_text(blocks_of(uncompared)[:n_shown]) + "\n"))

    with compiling_boosting(rest["compare"], rest["n_jobs"]), previews(show_verdict):
        from betahat.report.text import render_text
        from betahat.report.views import blocks_of
        from betahat.report.views.analysis import n_settled_blocks

        check_destination(output, file)
        analysis = replace(bh.analyze(formula, read(), **given(rest)), command=command_line())
    analysis.save(output)
    wrote = f"\nWrote {output}"
    if as_json:
        return shown(analysis, as_json, wrote)
    return Outcome(render_text(blocks_of(analysis)[n_shown:]), (wrote,))


@command
@options.reads_table
@options.formula
@option("--save", type=PATH, help="Where to save the model.")
@fit_options
@questions
@options.as_json
def fit(
    file: Path,
    read: Reader,
    formula: str,
    save: Path | None,
    as_json: bool,
    **rest: Any,
) -> Outcome:
    """Fit one model and print it.

    \b
    Example:
      betahat fit houses.csv 'price ~ area + rooms' --errors HC3 --save houses.bh
    """
    check_destination(save, file)
    asked = given({name: rest.pop(name) for name in QUESTIONS})
    settings = given(rest)
    estimator = estimator_for(formula, settings)
    if save is not None and "by" in settings:
        raise OptionError(
            "--by gives a table of fits, not a model to save. Use --json, or remove one of them."
        )
    fitted = estimator(read())
    outcome = with_answers(fitted, asked, as_json)
    if save is not None:
        fitted.save(save)
    return outcome


@command
@options.reads_table
@options.formula
@option(
    "--model",
    "models",
    multiple=True,
    help="A model to enter, by name or formula; may be repeated [all that suit].",
)
@option("--save", type=PATH, help="Where to save the recommended model.")
@option("--predictions", type=PATH, help="Where to write every model's out-of-fold predictions.")
@option("--family", help="As for glm: fit and score by its deviance [chosen from the outcome].")
@options.quantile
@option("--metric", help="rmse, mae, deviance, pinball, log_loss, brier, auc or accuracy [suited].")
@options.rows
@horizon
@options.together(options.folds, options.group, options.seed, options.as_json)
def compare(
    file: Path,
    read: Reader,
    formula: str,
    save: Path | None,
    predictions: Path | None,
    as_json: bool,
    **rest: Any,
) -> Outcome:
    """Test many models out of sample, and recommend the simplest of the best.

    \b
    Example:
      betahat compare houses.csv 'log(price) ~ .' --save best.bh
    """
    from betahat.data.writing import write_frames

    check_destination(save, file)
    check_destination(predictions)
    comparison = bh.compare(formula, read(), **given(rest))
    if predictions is not None:
        comparison._design.table.frames = "polars"  # as a Dask frame's is not
        write_frames(iter([comparison.predictions]), predictions)
    if save is not None:
        comparison.best.save(save)
    return shown(comparison, as_json)


@command
@options.page
@options.as_json
def demo(output: Path, as_json: bool) -> Outcome:
    """Analyse the Palmer penguins, and US Treasury yields on a second page beside it.

    \b
    Example:
      betahat demo -o penguins.html
    """
    second = output.with_stem(f"{output.stem}-series")
    for page in (output, second):
        check_destination(page)
    formula = "body_mass_g ~ flipper_length_mm + bill_depth_mm + species * sex"
    analysis = bh.analyze(formula, bh.example("penguins"))
    analysis.save(output)
    bh.analyze("y10 ~ y1", bh.example("treasury"), time="date").save(second)
    return shown(analysis, as_json, f"\nWrote {output}", f"Wrote {second}")

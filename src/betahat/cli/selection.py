"""The command that chooses among formulas."""

from pathlib import Path
from typing import Any

from click import argument, option

import betahat as bh
from betahat.cli import options
from betahat.cli.command import command
from betahat.cli.fitting import family_options, horizon
from betahat.cli.options import PATH, Reader, given
from betahat.cli.output import Outcome, check_destination, shown


@command
@options.reads_table
@argument("formulas", nargs=-1, required=True)
@option("--criterion", help="aic, bic or cv [bic where the likelihood can be trusted, else cv].")
@option("--search", help="subsets, stepwise, forward or backward [subsets, for few terms].")
@option("--keep", multiple=True, help="A term that every formula must have; may be repeated.")
@option("--save", type=PATH, help="Where to save the chosen model.")
@family_options
@options.rows
@option("--frequency-weights", help="A column of how often each row occurs.")
@horizon
@options.inference
@options.together(options.folds, options.seed, options.as_json)
def select(
    file: Path,
    read: Reader,
    formulas: tuple[str, ...],
    save: Path | None,
    as_json: bool,
    **rest: Any,
) -> Outcome:
    """Choose among formulas, or among the terms of one.

    \b
    Example:
      betahat select houses.csv 'log(price) ~ area * air + rooms + year' --criterion aic
      betahat select houses.csv 'price ~ area' 'price ~ poly(area, 2)' --save best.bh
    """
    check_destination(save, file)
    choice = bh.select(formulas[0] if len(formulas) == 1 else formulas, read(), **given(rest))
    if save is not None:
        choice.best.save(save)
    return shown(choice, as_json) if as_json else Outcome(f"{choice}\n\n{choice.best}")

"""The command that tests a cross-sectional signal."""

from pathlib import Path
from typing import Any

from click import option

import betahat as bh
from betahat.cli import options
from betahat.cli.command import command
from betahat.cli.options import PATH, Reader, given
from betahat.cli.output import Outcome, check_destination, shown, write_table


@command
@options.reads_table
@options.formula
@options.series_time
@option("--unit", help="The column that names the assets; none if each has its own columns.")
@option("--quantiles", type=int, help="The number of portfolios [5].")
@option("--weights", help="A column or expression, such as market value, that weights them.")
@option("--factors", type=PATH, help="A file of factors' returns, for the alpha.")
@option("--factor", "factor_names", multiple=True, help="A factor's column; may be repeated [all].")
@option("--cost", type=float, help="Of a trade, as a share of its value; 0.001 is 10 basis points.")
@option(
    "--horizons",
    type=options.integers,
    metavar="H,H,...",
    help="Longer spans of the return to try.",
)
@option("--horizon", type=int, help="The periods ahead that an outcome made elsewhere covers.")
@option("--min-units", type=int, help="The fewest units that a period needs [2 a portfolio].")
@option("--missing-return", type=float, help="For a ranked unit that then has no return.")
@option("--n-tried", type=int, help="How many signals you have tried in all.")
@option("--percent/--decimals", default=None, help="The returns' units [judged from their size].")
@option("--check-units/--no-check-units", default=True, help="Refuse what looks like prices.")
@options.level
@option("--n-jobs", type=int, help="Threads [all cores].")
@option(
    "--output",
    "-o",
    type=PATH,
    help="An .html file for the page, or a CSV, Parquet or Arrow file for the table.",
)
@options.as_json
def signal(
    file: Path, read: Reader, formula: str, output: Path | None, as_json: bool, **rest: Any
) -> Outcome:
    """Test whether signals rank later returns, and what trading on them would have earned.

    \b
    Example:
      betahat signal stocks.csv 'lead(r) ~ momentum' --unit ticker --cost 0.001 -o signal.html
    """
    check_destination(output, file, rest["factors"])
    if rest["factors"] is not None:
        rest["factors"] = read(rest["factors"])
    elif rest["factor_names"]:  # then they are columns of FILE
        rest["factors"] = rest.pop("factor_names")
    result = bh.signal(formula, read(), **given(rest))
    if output is not None and output.suffix.lower() in (".html", ".htm"):
        result.save(output)
    else:
        write_table(result.table, output)
    return shown(result, as_json)

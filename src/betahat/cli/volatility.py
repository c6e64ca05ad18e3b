"""The command for volatility and value at risk."""

import json
from pathlib import Path
from typing import Any

from click import option

import betahat as bh
from betahat.cli import options
from betahat.cli.command import command
from betahat.cli.options import PATH, Reader, given
from betahat.cli.output import Outcome, check_destination, write_table


@command
@options.reads_table
@options.formula
@option("--model", help="garch, or gjr to let falls and rises differ [garch].")
@option("--distribution", help="t or normal [t].")
@option("--tails", help="The shape of intervals and risks: empirical or parametric [empirical].")
@option("--steps", type=int, help="Periods ahead [5].")
@options.future
@option("--level", type=float, default=0.99, help="The level of the value at risk [0.99].")
@option("--backtest", is_flag=True, help="Test the value at risk out of sample.")
@options.save
@option("--output", "-o", type=PATH, help="A CSV, Parquet or Arrow file for the past volatility.")
@options.together(options.series_time, options.as_json)
def garch(
    file: Path,
    read: Reader,
    formula: str,
    output: Path | None,
    save: Path | None,
    as_json: bool,
    **rest: Any,
) -> Outcome:
    """Forecast the volatility and value at risk of returns. FORMULA may be just a column's name.

    \b
    Example:
      betahat garch prices.csv 'diff(log(close)) ~ 1' --model gjr --backtest
    """
    from betahat.data.calendar.spacing import shown_times
    from betahat.data.inputs import as_table
    from betahat.report.document import Grid, Paragraph
    from betahat.report.text import render_text
    from betahat.report.views import as_data, records

    steps, future, level, backtest = map(rest.pop, ("steps", "future", "level", "backtest"))
    for path in (output, save):
        check_destination(path, file, future)
    table = as_table(read())
    model = bh.garch(options.whole_formula(formula, table.names), table, **given(rest))
    texts, data = [str(model)], model.to_dict()
    if future or steps is not None or not model._needs_future:
        steps = 5 if steps is None else steps
        ahead = future and as_table(read(future))
        times, risks = model._risk(steps, ahead, level)
        forecast = model._forecast(steps, ahead, 0.95)[1]
        columns = {"time": shown_times(times)} | forecast | risks
        data["forecast"] = as_data(records(columns))
        del columns["std_error"]
        key = (
            f"low and high are a 95% interval. The {100 * level:g}% value at risk and the expected"
            " shortfall are losses over all the periods up to each."
        )
        texts.append(render_text([Grid.of(columns), Paragraph(key, "note")]))
    else:
        texts.append("For a forecast, give --steps, and any unknown regressors with --future.")
    if backtest:
        record = model.backtest(level=level)
        data["backtest"] = record.to_dict()
        texts.append(str(record))
    write_table(model._volatility_table(), output)
    if save is not None:
        model.save(save)
    return Outcome(json.dumps(data, indent=2) if as_json else "\n\n".join(texts))

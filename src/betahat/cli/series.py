"""The commands for time series and factor models."""

import json
from pathlib import Path
from typing import Any

from click import argument, option

import betahat as bh
from betahat.cli import options
from betahat.cli.command import command
from betahat.cli.options import PATH, Reader, given
from betahat.cli.output import Outcome, check_destination, shown, write_table
from betahat.core.errors import OptionError


@command
@options.reads_table
@options.formula
@option(
    "--window",
    type=lambda text: int(text) if text.isdecimal() else text,
    metavar="N",
    help="Rows, or a length such as 90D or 5Y.",
)
@option("--expanding", is_flag=True, help="Keep every earlier row.")
@option(
    "--halflife",
    type=lambda text: text if text[-1:].isalpha() else float(text),
    metavar="N",
    help="Rows, or a length such as 90D, over which a row's weight halves.",
)
@option("--min-rows", type=int, help="The fewest complete rows that a window needs.")
@option("--by", help="A column whose groups each have their own windows.")
@option(
    "--errors", help="classical, HC0 to HC3, or HAC [robust to autocorrelation and uneven spread]."
)
@options.lags
@option("--horizon", type=int, help="The periods ahead that an outcome made elsewhere covers.")
@options.together(options.weights, options.series_time, options.table_file, options.as_json)
def rolling(
    file: Path, read: Reader, formula: str, output: Path | None, as_json: bool, **rest: Any
) -> Outcome:
    """Fit least squares on the window that ends at each row.

    \b
    Example:
      betahat rolling returns.csv 'fund ~ market' --window 60 --time date -o betas.csv
    """
    check_destination(output, file)
    result = bh.rolling(formula, read(), **given(rest))
    if output is not None:
        write_table(result.table, output)
    return shown(result, as_json)


@command
@options.reads_table
@options.formula
@option("--factors", type=PATH, help="A second file with the factors, joined on the dates.")
@option("--rf", help="The risk-free rate's column, taken off the assets.")
@option("--errors", help="As for fit [autocorrelation-robust].")
@options.lags
@option(
    "--check-units/--no-check-units", default=True, help="Refuse a mix of percent and decimals."
)
@options.together(options.series_time, options.table_file, options.as_json)
def factors(
    file: Path, read: Reader, formula: str, output: Path | None, as_json: bool, **rest: Any
) -> Outcome:
    """Estimate alphas and betas for many assets.

    \b
    Example:
      betahat factors funds.csv '. ~ Mkt + SMB + HML' --factors ff.csv --rf RF
    """
    check_destination(output, file, rest["factors"])
    if rest["factors"] is not None:
        rest["factors"] = read(rest["factors"])
    result = bh.factor_model(formula, read(), **given(rest))
    write_table(result.alphas.join(result.betas, on="asset", maintain_order="left"), output)
    return shown(result, as_json)


@command
@options.reads_table
@argument("columns", nargs=-1)
@options.together(options.series_time, options.as_json)
def stationarity(file: Path, read: Reader, as_json: bool, **rest: Any) -> Outcome:
    """Judge whether each series is stationary; by default, every numeric column.

    \b
    Example:
      betahat stationarity macro.csv unemp 'log(realgdp)' --time date
    """
    return shown(bh.stationarity(read(), **given(rest)), as_json)


@command
@options.reads_table
@options.formula
@option("--steps", type=int, help="Periods ahead [12].")
@option("--by", multiple=True, help="A column whose groups are each a series; may be repeated.")
@option("--order", type=options.integers, metavar="P,D,Q", help="Fit ARIMA, of this order.")
@option(
    "--seasonal-order",
    type=options.integers,
    metavar="P,D,Q,M",
    help="The seasonal order and period.",
)
@option("--period", type=int, help="The length of the season [from the dates].")
@option("--drift/--no-drift", default=None, help="Fit ARIMA, with a drift or without.")
@options.future
@option("--level", type=float, default=0.95, help="The level of the intervals [0.95].")
@options.save
@option("--n-jobs", type=int, help="The cores that many series are shared among [all].")
@options.together(options.series_time, options.table_file, options.as_json)
def forecast(
    file: Path,
    read: Reader,
    formula: str,
    output: Path | None,
    save: Path | None,
    as_json: bool,
    **rest: Any,
) -> Outcome:
    """Forecast a series, or many. FORMULA may be just a column's name.

    Several methods are weighed, unless an ARIMA order or one series' regressors are given.

    \b
    Example:
      betahat forecast macro.csv unemp --time date --steps 8
    """
    from betahat.formula.terms import expand

    for path in (output, save):
        check_destination(path, file, rest["future"])
    data = read()
    formula = options.whole_formula(formula, data.names)
    rest["future"] = rest["future"] and read(rest["future"])
    orders = {name: rest.pop(name) for name in ("order", "seasonal_order", "drift")}
    if rest["by"] and (save or given(orders)):
        raise OptionError("--save and ARIMA's options are for one series. Remove them, or --by.")
    if not rest["by"] and (given(orders) or expand(formula, data.names).variables):
        return _forecast_by_arima(formula, data, rest | orders, output, save, as_json)
    result: Any = bh.forecast(formula, data, **given(rest))
    write_table(result.table, output)
    if save is not None:
        result.save(save)
    return shown(result, as_json)


def _forecast_by_arima(
    formula: str,
    data: Any,
    rest: dict[str, Any],
    output: Path | None,
    save: Path | None,
    as_json: bool,
) -> Outcome:
    from betahat.report.document import Grid
    from betahat.report.text import render_text
    from betahat.report.views import as_data, records

    steps, future, level, _ = (rest.pop(name) for name in ("steps", "future", "level", "n_jobs"))
    model = bh.arima(formula, data, **given(rest))
    columns = model._forecast_columns(steps, future, level)
    write_table(model.forecast(steps, future, level=level), output)
    if save is not None:
        model.save(save)
    return Outcome(
        json.dumps(model.to_dict() | {"forecast": as_data(records(columns))}, indent=2)
        if as_json
        else f"{model}\n\n{render_text([Grid.of(columns)])}"
    )


@command
@options.reads_table
@argument("columns", nargs=-1)
@option("--method", help="pearson, spearman or kendall [pearson].")
@options.as_json
def correlation(file: Path, read: Reader, as_json: bool, **rest: Any) -> Outcome:
    """Correlate each pair of columns; by default, all the numeric ones.

    \b
    Example:
      betahat correlation houses.csv price area rooms --method spearman
    """
    return shown(bh.correlation(read(), **given(rest)), as_json)


@command
@options.reads_table
@options.formula
@option("--trend", help="c for a constant, or ct for a line in time too [c].")
@option("--lags", type=int, help="The lags of the test [chosen].")
@options.together(options.series_time, options.table_file, options.as_json)
def cointegration(
    file: Path, read: Reader, formula: str, output: Path | None, as_json: bool, **rest: Any
) -> Outcome:
    """Test whether wandering series keep together.

    The formula '. ~ .' scans every pair.

    \b
    Example:
      betahat cointegration prices.csv 'log(a) ~ log(b)' -o spread.csv
    """
    check_destination(output, file)
    result = bh.cointegration(formula, read(), **given(rest))
    write_table(result.table, output)
    return shown(result, as_json)


@command
@options.reads_table
@options.formula
@option("--lags", type=int, help="How many past periods count [chosen].")
@option("--given", multiple=True, help="A series whose past is allowed for; may be repeated.")
@options.together(options.series_time, options.as_json)
def granger(file: Path, read: Reader, formula: str, as_json: bool, **rest: Any) -> Outcome:
    """Test whether the past of the right side helps to predict the left.

    \b
    Example:
      betahat granger macro.csv 'investment ~ consumption' --lags 4
    """
    return shown(bh.granger(formula, read(), **given(rest)), as_json)

"""Arguments and options that several commands share."""

import contextlib
import functools
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

import click
from click import argument, option

from betahat.cli.command import ReadingOption
from betahat.cli.output import Outcome
from betahat.core.caller import in_command, mentioned

Reader = Callable[..., Any]
Command = Callable[..., Outcome]
Decorator = Callable[[Any], Any]
PATH = click.Path(path_type=Path, readable=False)


def together(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(
        lambda inner, wrap: wrap(inner), reversed(decorators), command
    )


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave, so that the library's defaults hold for the rest."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


_READING: dict[str, dict[str, Any]] = {
    "missing": {
        "multiple": True,
        "help": "A cell that means missing, or COLUMN=CELL; may be repeated.",
    },
    "encoding": {"help": "The file's encoding, if not UTF-8, UTF-16 or cp1252."},
    "sheet": {"help": "A workbook's sheet, by name or by number from 1 [found]."},
    "separator": {"metavar": "MARK", "help": "The mark between fields, 'tab' or 'space' [found]."},
    "header": {"type": int, "metavar": "LINE", "help": "The line of the names, from 1 [found]."},
    "table": {"type": int, "metavar": "N", "help": "Which of the file's tables, from 1 [1]."},
    "names": {"metavar": "A,B", "help": "The columns' names, for a file that has none."},
    "decimal": {"metavar": "[.|,]", "help": "The decimal mark [found]."},
    "dates": {"metavar": "[dmy|mdy|ymd]", "help": "The order of day, month and year [found]."},
    "first_year": {"type": int, "metavar": "YEAR", "help": "For years of two digits [found]."},
    "flags": {"metavar": "drop", "help": "Read a flagged number such as '55 b' as 55."},
    "totals": {"metavar": "[drop|keep]", "help": "What to do with rows such as Total."},
    "case": {"metavar": "[merge|keep]", "help": "What to do with labels such as Male and male."},
    "repeated": {"metavar": "number", "help": "Call two columns named x 'x.1' and 'x.2'."},
    "text": {"multiple": True, "help": "A column to keep as written; may be repeated."},
}
_OF_FILE_ALONE = ("sheet", "separator", "header", "table", "names", "text")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def reads_table(command: Command) -> Command:
    """Add FILE and the options for reading it. The command gets `file`, and `read` to read it.

    Given the path of a second file, `read` applies the options that are not about FILE's layout.
    """

    @argument("file", type=PATH)
    @together(*(option(_flag(name), cls=ReadingOption, **how) for name, how in _READING.items()))
    @option(
        "--value-labels/--no-value-labels",
        cls=ReadingOption,
        default=True,
        help="Stata, SPSS and SAS: read labels in place of codes [yes].",
    )
    @option(
        "--scheduler",
        cls=ReadingOption,
        metavar="ADDRESS",
        help="A Dask scheduler whose workers read FILE.",
    )
    @functools.wraps(command)
    def with_reader(file: Path, scheduler: str | None, **options: Any) -> Outcome:
        from betahat.data.files import table_from_file
        from betahat.data.reader.options import ReadOptions
        from betahat.data.sources.opening import connected, dask_source_at, source_at

        settings = given({name: options.pop(name) for name in (*_READING, "value_labels")})

        def read(second: Path | None = None) -> Any:
            file_settings = {
                name: v for name, v in settings.items() if not second or name not in _OF_FILE_ALONE
            }
            path, how = second or file, ReadOptions.checked(**file_settings)
            if scheduler and not second:
                return dask_source_at(path, how)
            if not second:
                return source_at(path, how) or table_from_file(path, how)
            # Its messages must not offer the flags that would apply to FILE.
            shared = {name: _flag(name) for name in _READING if name not in _OF_FILE_ALONE}
            with in_command(shared, mentioned()):
                return source_at(path, how) or table_from_file(path, how)

        with connected(scheduler) if scheduler else contextlib.nullcontext():
            return command(file=file, read=read, **options)

    return with_reader


formula = argument("formula")
as_json = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
page = option(
    "--output", "-o", type=PATH, default="report.html", help="The page to write [report.html]."
)
table_file = option(
    "--output", "-o", type=PATH, help="A CSV, Parquet or Arrow file for the whole table."
)
series_time = option("--time", help="The column of dates or periods [the table's only one].")
level = option("--level", type=float, help="The level of the intervals [0.95].")
lags = option("--lags", type=int, help="The lags of Newey-West errors.")
save = option("--save", type=PATH, help="Where to save the model.")
future = option("--future", type=PATH, help="A file with the regressors' future values.")
weights = option("--weights", help="A column of inverse variances, or an expression.")
rows = together(
    weights,
    option("--time", help="The column that orders the rows in time."),
    option("--unit", help="With --time, the column that names a panel's units."),
    option("--n-jobs", type=int, help="Threads to use [all cores]."),
)
inference = together(
    option("--errors", help="classical, HC0 to HC3, HAC, cosine, CR1 or jackknife."),
    lags,
    option("--cluster", multiple=True, help="A column to cluster by; give it twice for two."),
    level,
)


def integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.strip("()").split(",")))


def whole_formula(text: str, names: Container[str]) -> str:
    """A column's name, or an expression alone, stands for a series with no regressors."""
    from betahat.formula.syntax import quote

    return text if "~" in text else f"{quote(text) if text in names else text} ~ 1"


def _count_or_share(text: str) -> int | float | str:
    return int(text) if text.isdecimal() else text if text[:1].isalpha() else float(text)


def _directions(text: str) -> dict[str, int]:
    return {
        name.strip(): int(sign)
        for name, _, sign in (item.rpartition("=") for item in text.split(","))
    }


def _quantiles(text: str) -> float | list[float]:
    return [float(level) for level in text.split(",")] if "," in text else float(text)


quantile = option(
    "--quantile", type=_quantiles, metavar="Q,Q", help="The quantile, or quantiles, to predict."
)
group = option("--group", help="A column whose groups validation keeps whole.")
folds = option(
    "--cv", type=_count_or_share, metavar="N", help="Folds: a number, loo, holdout or walk-forward."
)
seed = option("--random-state", type=int, help="The seed [0].")
model_settings = together(
    option("--n-estimators", type=int, help="Trees: how many."),
    option("--max-depth", type=int, help="Trees: the most splits from root to leaf."),
    option("--max-leaf-nodes", type=int, help="Trees: the most leaves."),
    option("--min-samples-leaf", type=int, help="Trees: the fewest rows in a leaf."),
    option("--min-samples-split", type=int, help="Trees: the fewest rows that may be split."),
    option(
        "--max-features",
        type=_count_or_share,
        metavar="N",
        help="Trees: a count or share tried at each split.",
    ),
    option("--subsample", type=float, help="Trees: the share of the rows for each."),
    option("--ccp-alpha", type=float, help="One tree: the cost at which to prune."),
    option("--learning-rate", type=float, help="Boosting: the size of each step."),
    option("--l2-regularization", type=float, help="Boosting: the penalty on leaves."),
    option(
        "--loss",
        help="Boosting: squared, absolute, huber, quantile, log, poisson, gamma or tweedie.",
    ),
    quantile,
    option(
        "--monotone", type=_directions, metavar="A=1,B=-1", help="Boosting: directions to keep to."
    ),
    option("--penalty", type=float, help="Ridge and lasso: the penalty [validated]."),
    option("--l1-ratio", type=float, help="Elastic net: the lasso's share of the penalty."),
    option("--rule", help="Ridge and lasso: min or 1se."),
    option(
        "--unpenalized",
        multiple=True,
        help="Ridge and lasso: a term to leave alone; may be repeated.",
    ),
    option("--n-neighbors", type=int, help="kNN: how many [validated]."),
    option("--weighting", help="kNN: uniform or distance."),
    folds,
    group,
    seed,
)

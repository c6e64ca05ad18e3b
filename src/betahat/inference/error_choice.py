"""The types of standard error, and the rule that picks one when the caller does not."""

from dataclasses import dataclass
from typing import Any

from betahat.core.caller import advice, option
from betahat.core.errors import OptionError
from betahat.core.options import flag, one_of, whole_number
from betahat.core.tags import tagged
from betahat.design.rows import SameRows
from betahat.design.selection import Selection
from betahat.design.streaming.partition_stats import Outline

HETEROSCEDASTIC = ("HC0", "HC1", "HC2", "HC3")
CLUSTERED = ("CR1", "jackknife")
SERIAL = ("HAC", "cosine")
ERROR_TYPES = ("classical", *HETEROSCEDASTIC, *SERIAL, *CLUSTERED)
CORRECTABLE = ("HC3", "cosine", "jackknife")


@tagged("ErrorChoice")
@dataclass(frozen=True)
class ErrorChoice:
    """`adjust` corrects a type for small samples, as every robust default is."""

    kind: str
    lags: int = 0
    adjust: bool = False

    @classmethod
    def corrected(cls, kind: str) -> "ErrorChoice":
        return cls(kind, adjust=kind in CORRECTABLE)


def clusters_of(selection: Selection | Outline) -> tuple[Any, ...]:
    """A panel is clustered by its units unless it is told otherwise."""
    return selection.clusters or (() if selection.units is None else (selection.units,))


def choose_errors(
    selection: Selection | Outline, errors: str | None, lags: int | None, adjust: bool
) -> ErrorChoice:
    clusters, adjust = clusters_of(selection), flag("adjust", adjust)
    if errors is not None:
        kind = one_of("errors", errors, ERROR_TYPES)
    elif lags is not None:
        kind = "HAC"
    elif clusters or selection.periods is not None:
        kind, adjust = "jackknife" if clusters else "cosine", True
    else:
        kind = "classical"
    if kind == "HAC" and lags is None:
        kind = "cosine"
    if lags is not None and kind != "HAC":
        raise OptionError(
            f"{option('lags')} belongs to {option('errors', 'HAC')}, not to {kind!r}. Remove one"
            " of them."
        )
    if adjust and kind not in ("HAC", *CORRECTABLE):
        raise OptionError(
            f"{option('adjust')} belongs to HC3, HAC, cosine and jackknife errors. Remove it."
        )
    if adjust and kind == "cosine" and selection.units is not None:
        raise OptionError(
            f"In a panel, cosine errors take no {option('adjust')}. Remove it; the default errors"
            " are corrected."
        )
    if kind in CLUSTERED and not clusters:
        cure = advice("Name their column with {cluster}.", "Choose another type.")
        raise OptionError(f"{option('errors', kind)} needs clusters. {cure}")
    if kind not in CLUSTERED and selection.clusters:
        raise OptionError(
            f"{option('errors', kind)} would ignore {option('cluster')}. Use 'CR1' or 'jackknife',"
            " or drop the clusters."
        )
    periods = selection.count if selection.periods is None else selection.periods.count
    return ErrorChoice(
        kind, 0 if lags is None else whole_number("lags", lags, 0, periods - 1), adjust
    )


def ordered_for(choice: ErrorChoice, design: SameRows) -> SameRows:
    """Errors over time follow the table's own time, if it has one and none was named."""
    return design.in_own_time_order() if choice.kind in SERIAL else design

"""What the rest of the program may ask about a function of the formula language."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Traits:
    """The defaults describe arithmetic on each row's own numbers.

    Attributes:
        learns: What it needs to know of the training rows, if anything. Data in parts is
            summarised accordingly, and a rolling fit learns it again in each window.
        reach: For a function over time, the periods that it reads: k "back", k "ahead", or the
            "window" of k that ends with the row's own.
        has_long_memory: Whether it reads all the earlier periods, and gives a value without them.
        is_calendar: Whether the time alone settles it, so that its future is known.
        takes_text: Whether it gets a column as it was written, even if that looks like numbers.
        makes_factor: Whether each value of its column becomes a level.
        may_give_labels: Whether its result can be a factor or a flag, though it takes no text.
        is_summary: Whether it gives one number for all the rows.
        is_change: Whether it is the change in its column from an earlier period.
        is_log: Whether it is a logarithm, to any base.
        is_polynomial: Whether it needs moments up to the degree that it is given.
        is_spline: Whether it is a basis whose single coefficients mean nothing to a reader.
        is_smooth: Whether it is a spline whose roughness is to be penalised.
        is_trend: Whether it is a usual way to write a trend in its column.
        undefined_where: What is wrong with its argument where it has no value, for messages.
        on_second_column: What to do instead of giving it a column for a constant.
    """

    learns: Literal["moments", "extremes", "order"] | None = None
    reach: Literal["back", "ahead", "window"] | None = None
    has_long_memory: bool = False
    is_calendar: bool = False
    takes_text: bool = False
    makes_factor: bool = False
    may_give_labels: bool = False
    is_summary: bool = False
    is_change: bool = False
    is_log: bool = False
    is_polynomial: bool = False
    is_spline: bool = False
    is_smooth: bool = False
    is_trend: bool = False
    undefined_where: str = ""
    on_second_column: str = "Write a constant there."


@dataclass(frozen=True)
class Function(Traits):
    """`compute` takes a `Site`, then the call's arguments; a timeline or a calendar comes first."""

    compute: Callable[..., Any]

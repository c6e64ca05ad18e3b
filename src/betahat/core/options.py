"""Checks on keyword options, so that none is ever ignored or misread."""

import functools
import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral, Real
from typing import ParamSpec, TypeVar

import numpy as np

from betahat.core.caller import in_function, option
from betahat.core.errors import OptionError, suggest

P = ParamSpec("P")
T = TypeVar("T")

# What other libraries call our options.
_FOREIGN_NAMES = {
    "alpha": "penalty",
    "cov": "errors",
    "cov_type": "errors",
    "covtype": "errors",
    "groups": "cluster",
    "maxlags": "lags",
    "num_leaves": "max_leaf_nodes",
    "sample_weight": "weights",
    "seed": "random_state",
    "vcov": "errors",
}
_IN_THE_FORMULA = {
    "offset": "Write it in the formula, as in + offset(log(size)).",
    "exposure": "Write its log in the formula, as in + offset(log(years)).",
}


def option_names(function: Callable[..., object]) -> tuple[str, ...]:
    return tuple(name for name in inspect.signature(function).parameters if name != "self")


def require_known(caller: str, given: Iterable[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            hint = _IN_THE_FORMULA.get(name) or suggest(_FOREIGN_NAMES.get(name, name), known)
            raise OptionError(f"{caller}() has no option {name!r}. {hint}")


def strict_options(function: Callable[P, T]) -> Callable[P, T]:
    """Answer a misspelt keyword with the nearest valid one, and let messages know the options."""
    known = option_names(function)

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        require_known(function.__name__, kwargs, known)
        with in_function(known, (*args, *kwargs.values())):
            return function(*args, **kwargs)

    return checked


def takes_options_of(
    other: Callable[P, T], *, fixed: Sequence[str] = ()
) -> Callable[[Callable[..., T]], Callable[P, T]]:
    """For a function that passes its `**options` on: it shows `other`'s, less the `fixed` ones."""
    signature = inspect.signature(other)
    shown = [option for name, option in signature.parameters.items() if name not in fixed]

    def decorate(function: Callable[..., T]) -> Callable[P, T]:
        function.__signature__ = signature.replace(parameters=shown)  # type: ignore[attr-defined]
        strict = strict_options(function)

        @functools.wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> T:
            for name in kwargs.keys() & fixed:
                raise OptionError(
                    f"{function.__name__}() sets {name} itself. To choose it, use"
                    f" {other.__name__}()."
                )
            return strict(*args, **kwargs)

        return checked

    return decorate


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    for choice in choices:
        if isinstance(value, str) and value.lower() == choice.lower():
            return choice
    raise OptionError(f"{option(name, value)} is not available. {suggest(str(value), choices)}")


def whole_number(name: str, value: object, least: int, most: int = 2**31 - 1) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    raise OptionError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.")


def number_in(
    name: str, value: object, low: float, high: float = math.inf, ends: str = "()"
) -> float:
    """`value` as a float in an interval whose `ends` are written as in mathematics."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        above = number > low or (number == low and ends[0] == "[")
        below = number < high or (number == high and ends[1] == "]")
        if above and below:
            return number
    interval = f"{ends[0]}{low:g}, {high:g}{ends[1]}"
    raise OptionError(f"{name} must be a number in {interval}, not {value!r}.")


def flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise OptionError(f"{name} must be True or False, not {value!r}.")


def seed(random_state: object) -> int:
    return whole_number("random_state", random_state, 0, 2**63 - 1)


def confidence_level(level: object) -> float:
    return number_in("level", level, 0, 1)

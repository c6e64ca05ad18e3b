"""Telling returns from prices, percent from decimals, and factors from assets."""

import re
from collections.abc import Collection

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.data.table import Table

PERCENT_RATIO = 20  # of two series' spreads, beyond which one is in percent and the other is not
_FEWEST_TO_JUDGE = 12
_HIGHEST_RATE = 8  # in percent a year; above it, RF is a price
_RATE_NAMES = ("rf", "riskfree", "riskfreerate", "rfrate", "tbill")
_FACTOR_NAMES = ("mktrf", "mkt", "smb", "hml", "rmw", "mom", "umd", "wml", "strev", "ltrev")


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def known(values: FloatArray) -> FloatArray:
    return values[np.isfinite(values)]


def looks_like_percent(returns: FloatArray) -> bool:
    """A decimal return cannot fall below -1. Values far below it may be codes for a missing one."""
    is_impossible = (returns < -1) & (returns > -5)
    return bool(is_impossible.mean() > 0.005 or np.mean(np.abs(returns) > 0.5) > 0.5)


def looks_like_prices(values: FloatArray) -> bool:
    """Never negative, and too large for a rate of interest. So are gross returns, near 1."""
    return bool(values.size >= _FEWEST_TO_JUDGE and values.min() > 0 and np.median(values) > 0.75)


def is_risk_free(name: str, table: Table) -> bool:
    """RF is also a bank's ticker, but a share's return is often far below zero."""
    if _plain(name) not in _RATE_NAMES or table.raw(name).kind != "number":
        return False
    rates = known(table.raw(name).numbers())
    return bool(rates.size and rates.std() < 3 * rates.mean() and np.median(rates) < _HIGHEST_RATE)


def published_factors(names: Collection[str]) -> set[str]:
    """Those that are named as in Ken French's files. CMA is a ticker too, unless RMW is there."""
    plain = {name: _plain(name) for name in names}
    wanted = (*_FACTOR_NAMES, "cma") if "rmw" in plain.values() else _FACTOR_NAMES
    return {name for name, word in plain.items() if word in wanted}

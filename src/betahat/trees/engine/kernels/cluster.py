"""Sums over processes that grow the same tree, each on its own rows. They go out through Python."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types

from betahat.core.arrays import IntArray
from betahat.core.jit import inlined, step
from betahat.core.machine import Pointer, address, reinterpret
from betahat.trees.engine.kernels.layout import Record
from betahat.trees.engine.kernels.team import meet

INTEGER_SUM, FLOAT_SUM, FLOAT_MAX = range(3)
_SPARE_SIGNALS = 4  # the first thread's, from here on, carry a few numbers

listeners: dict[int, Callable[[IntArray, int], None]] = {}
"""By channel. Each overwrites the words with those of all the processes, and must not raise."""


def _listen(channel: int, start: Any, count: int, how: int) -> None:
    listeners[channel](np.ctypeslib.as_array(start, (count,)), how)


_WORD = ctypes.c_int64
_callback = ctypes.CFUNCTYPE(None, _WORD, ctypes.POINTER(_WORD), _WORD, _WORD)(_listen)
binding.add_symbol("betahat_exchange", ctypes.cast(_callback, ctypes.c_void_p).value)
_exchange: Any = types.ExternalFunction(
    "betahat_exchange",
    types.void(types.int64, types.CPointer(types.int64), types.int64, types.int64),
)


@step
def combine(rule: Record, signals: Pointer, words: Pointer, count: int, how: int) -> None:
    """Replace `words`, which the team shares, with those of all the processes."""
    meet(rule, signals)
    if rule.rank == 0:
        _exchange(rule.channel, words, count, how)
    meet(rule, signals)


@step
def combined(
    rule: Record, signals: Pointer, first: int, second: int, third: int, how: int
) -> Pointer:
    """Three words that every thread of the team has, over all the processes."""
    words = address(signals, _SPARE_SIGNALS)
    meet(rule, signals)  # the last three may still be being read
    if rule.rank == 0:
        words[0], words[1], words[2] = first, second, third
    combine(rule, signals, words, 3, how)
    return words


@inlined
def combined_floats(
    rule: Record, signals: Pointer, first: float, second: float, third: float, how: int
) -> tuple[float, float, float]:
    words = combined(
        rule, signals, reinterpret(first), reinterpret(second), reinterpret(third), how
    )
    return reinterpret(words[0]), reinterpret(words[1]), reinterpret(words[2])


@inlined
def rounded_up(magnitude: float) -> float:
    """To eight bits, so that the order in which it was summed leaves no trace."""
    return reinterpret(reinterpret(magnitude * 1.0101) >> 45 << 45)

"""All-reduce among processes that grow one tree, each on its own rows. It goes through Python."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types

from betahat.core.arrays import IntArray
from betahat.core.jit import cold_step, inlined
from betahat.core.machine import Pointer, address, reinterpret
from betahat.trees.engine.kernels.barrier import barrier
from betahat.trees.engine.kernels.layout import Record

INTEGER_SUM, FLOAT_SUM, FLOAT_MAX = range(3)
_SPARE_SIGNALS = 4  # the first thread's, from here on, carry a few numbers

listeners: dict[int, Callable[[IntArray, int], None]] = {}
"""By channel. Each overwrites the words with those of all the processes, and must not raise."""


def _listen(channel: int, start: Any, count: int, reduction: int) -> None:
    listeners[channel](np.ctypeslib.as_array(start, (count,)), reduction)


_WORD = ctypes.c_int64
_callback = ctypes.CFUNCTYPE(None, _WORD, ctypes.POINTER(_WORD), _WORD, _WORD)(_listen)
binding.add_symbol("betahat_all_reduce", ctypes.cast(_callback, ctypes.c_void_p).value)
_call_listener: Any = types.ExternalFunction(
    "betahat_all_reduce",
    types.void(types.int64, types.CPointer(types.int64), types.int64, types.int64),
)


@cold_step
def all_reduce(team: Record, signals: Pointer, words: Pointer, count: int, reduction: int) -> None:
    """Replace `words`, which the team shares, with those of all the processes."""
    barrier(team, signals)
    if team.rank == 0:
        _call_listener(team.channel, words, count, reduction)
    barrier(team, signals)


@cold_step
def all_reduce_three(
    team: Record, signals: Pointer, first: int, second: int, third: int, reduction: int
) -> Pointer:
    """Three words that every thread of the team has, over all the processes."""
    words = address(signals, _SPARE_SIGNALS)
    barrier(team, signals)  # the last three may still be being read
    if team.rank == 0:
        words[0], words[1], words[2] = first, second, third
    all_reduce(team, signals, words, 3, reduction)
    return words


@inlined
def all_reduce_floats(
    team: Record, signals: Pointer, first: float, second: float, third: float, reduction: int
) -> tuple[float, float, float]:
    words = all_reduce_three(
        team, signals, reinterpret(first), reinterpret(second), reinterpret(third), reduction
    )
    return reinterpret(words[0]), reinterpret(words[1]), reinterpret(words[2])


@inlined
def rounded_up(magnitude: float) -> float:
    """To eight bits, so that the order in which it was summed leaves no trace."""
    dropped = 45  # of a float's 52 bits; they are worth under 1%, which is added first
    return reinterpret(reinterpret(magnitude * 1.0101) >> dropped << dropped)

"""Threads that grow one tree together, and random numbers on which they all agree."""

from numba import int64, uint64

from betahat.core.jit import inlined, step
from betahat.core.machine import Pointer, address, give_way, load_shared, nanoseconds, store_shared
from betahat.trees.engine.kernels.layout import PADDING, Record

_SPINS_BEFORE_YIELD = 2000
_GIVEN_UP = PADDING - 1  # the place among the signals that is set once any thread gives up
_TOLERATED_SLOWDOWN = 1.2  # of the team, against one thread that did all its work


@step
def _wait_long(rule: Record, signals: Pointer, other: int, arrivals: int) -> None:
    """Raise TimeoutError if the team spends so long waiting that one thread would be faster."""
    began = nanoseconds()
    worked = began - rule.waited_until if rule.waited_until else 0
    # One thread would have taken `team` times as long over that work.
    lateness = max(rule.lateness - worked * (_TOLERATED_SLOWDOWN * rule.team - 1), -rule.patience)
    now = began
    while load_shared(address(signals, other * PADDING)) < arrivals:
        give_way()
        now = nanoseconds()
        is_late = lateness + (now - began) > rule.patience
        if is_late or load_shared(address(signals, _GIVEN_UP)):
            store_shared(address(signals, _GIVEN_UP), 1)
            raise TimeoutError
    rule.waited_until, rule.lateness = now, lateness + (now - began)


@step
def meet(rule: Record, signals: Pointer) -> None:
    """Wait for the rest of the team. The waits are microseconds, far too short to sleep through."""
    if rule.team == 1:
        return
    arrivals = signals[rule.rank * PADDING] + 1
    store_shared(address(signals, rule.rank * PADDING), arrivals)
    for other in range(rule.team):
        spins = 0
        while load_shared(address(signals, other * PADDING)) < arrivals:
            spins += 1
            if spins > _SPINS_BEFORE_YIELD:
                _wait_long(rule, signals, other, arrivals)


@inlined
def scramble(key: int) -> int:
    """32 random bits that depend on `key` alone: the mixing function of SplitMix64."""
    bits = uint64(key) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64(bits >> uint64(32))


@inlined
def below(key: int, bound: int) -> int:
    return (scramble(key) * bound) >> 32


@inlined
def draw_feature(rule: Record, features: Pointer, drawn: int) -> int:
    """The next feature of a random order, or of the formula's if all are to be tried."""
    if rule.max_features < rule.n_features or not rule.exact:
        rule.random += 1
        other = drawn + below(rule.random, rule.n_features - drawn)
        features[drawn], features[other] = features[other], features[drawn]
    return features[drawn]

"""Threads that grow one tree together, and random numbers on which they all agree."""

from numba import int64, uint64

from betahat.core.jit import inlined, step
from betahat.core.machine import Pointer, address, give_way, load_shared, store_shared
from betahat.trees.kernels.layout import PADDING, Record

_SPINS_BEFORE_YIELD = 2000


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
                give_way()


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

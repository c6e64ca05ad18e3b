"""Random numbers that depend on a key alone, so that all threads and processes agree on them."""

from numba import int64, uint64

from betahat.core.jit import inlined
from betahat.core.machine import Pointer
from betahat.trees.engine.kernels.layout import Record


@inlined
def random_bits(key: int) -> int:
    """32 bits, from the mixing function of SplitMix64."""
    bits = uint64(key) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64(bits >> uint64(32))


@inlined
def random_below(key: int, bound: int) -> int:
    return (random_bits(key) * bound) >> 32


@inlined
def draw_feature(params: Record, state: Record, features: Pointer, drawn: int) -> int:
    """The next feature of a random order, or of the formula's if all are to be tried."""
    if params.max_features < params.n_features or not params.exact:
        state.random += 1
        other = drawn + random_below(state.random, params.n_features - drawn)
        features[drawn], features[other] = features[other], features[drawn]
    return features[drawn]

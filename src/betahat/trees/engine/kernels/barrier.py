"""The barrier at which the threads that grow one tree wait for each other."""

from betahat.core.jit import cold_step, step
from betahat.core.machine import Pointer, address, give_way, load_shared, nanoseconds, store_shared
from betahat.trees.engine.kernels.layout import PADDING, Record

_SPINS_BEFORE_YIELD = 2000
_GIVEN_UP = PADDING - 1  # the place among the signals that is set once any thread gives up
_TOLERATED_SLOWDOWN = 1.2  # of the team, against one thread that did all its work


@cold_step
def _wait_long(team: Record, signals: Pointer, other: int, arrivals: int) -> None:
    """Raise TimeoutError if the team spends so long waiting that one thread would be faster."""
    began = nanoseconds()
    worked = began - team.waited_until if team.waited_until else 0
    # One thread would have taken `size` times as long over that work.
    lateness = max(team.lateness - worked * (_TOLERATED_SLOWDOWN * team.size - 1), -team.patience)
    now = began
    while load_shared(address(signals, other * PADDING)) < arrivals:
        give_way()
        now = nanoseconds()
        is_late = lateness + (now - began) > team.patience
        if is_late or load_shared(address(signals, _GIVEN_UP)):
            store_shared(address(signals, _GIVEN_UP), 1)
            raise TimeoutError
    team.waited_until, team.lateness = now, lateness + (now - began)


@step
def barrier(team: Record, signals: Pointer) -> None:
    """Wait for the rest of the team. The waits are microseconds, far too short to sleep through."""
    if team.size == 1:
        return
    arrivals = signals[team.rank * PADDING] + 1
    store_shared(address(signals, team.rank * PADDING), arrivals)
    for other in range(team.size):
        spins = 0
        while load_shared(address(signals, other * PADDING)) < arrivals:
            spins += 1
            if spins > _SPINS_BEFORE_YIELD:
                _wait_long(team, signals, other, arrivals)

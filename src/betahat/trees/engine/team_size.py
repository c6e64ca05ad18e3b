"""How many threads should grow one tree together, now.

They wait for each other at every split, so one that has lost its core to another program stops
them all. A team that finds this gives up, and smaller ones are used for a while. The size of the
team changes no digit.
"""

import time

_PAUSE_PER_SECOND_LOST = 20  # so that trying a full team again costs a twentieth of the time


class TeamSize:
    def __init__(self) -> None:
        self._most, self._until = 1, -float("inf")

    def allowed(self, wanted: int) -> int:
        return min(wanted, self._most) if time.monotonic() < self._until else wanted

    def note_stall(self, size: int, seconds_lost: float) -> None:
        self._most = size // 2
        self._until = max(self._until, time.monotonic()) + _PAUSE_PER_SECOND_LOST * seconds_lost


team_size = TeamSize()  # one for the process, so that each of many small fits need not find out

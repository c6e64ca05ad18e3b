"""How many cores this process may use."""

import functools
import math
import os
from pathlib import Path, PurePosixPath


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


@functools.cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that a Linux control group allows, or infinity.

    A container reports all its host's cores, and threads beyond its quota only stop each other.
    """
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return math.inf
    quotas = [math.inf]
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for limiting in (group, *group.parents):
            if not controllers:  # version 2
                quotas.append(_quota_in(root / "sys/fs/cgroup" / limiting, "cpu.max"))
            elif "cpu" in controllers.split(","):
                folder = root / "sys/fs/cgroup/cpu" / limiting
                quotas.append(_quota_in(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min(quotas)


def _quota_in(folder: Path, *names: str) -> float:
    """The files hold the time allowed, which is "max" or -1 for any, and then its period."""
    try:
        allowed, period = " ".join((folder / name).read_text() for name in names).split()
    except OSError:
        return math.inf
    return int(allowed) / int(period) if allowed.isdecimal() else math.inf

"""The workers of the connected Dask cluster, for work that keeps its data on them."""

import itertools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from betahat.core.errors import DataError
from betahat.core.progress import progress

T = TypeVar("T")
_USABLE_SHARE = 0.7  # of a worker's memory; Dask pauses it at 0.8
_SECONDS_FOR_A_WORKER = 60


@dataclass(frozen=True, eq=False)
class Cluster:
    client: Any

    @classmethod
    def connected(cls) -> "Cluster | None":
        """None if Dask would run its tasks on this machine, with no client."""
        if (distributed := sys.modules.get("distributed")) is None:
            return None
        try:
            return cls(distributed.default_client())
        except ValueError:
            return None

    @property
    def workers(self) -> dict[str, Any]:
        """What the scheduler knows of each at present, by address."""
        try:
            self.client.wait_for_workers(1, _SECONDS_FOR_A_WORKER)
        except TimeoutError:
            raise DataError("The Dask cluster has no workers. Start some, and try again.") from None
        return dict(self.client.scheduler_info(n_workers=-1)["workers"])

    def threads(self, n_jobs: int | None) -> int:
        """Those that every worker has, and at most `n_jobs`."""
        least = min(worker["nthreads"] for worker in self.workers.values())
        return int(least if n_jobs is None or n_jobs == -1 else min(least, n_jobs))

    def require_room(self, size: float, what: str, cure: str) -> None:
        """Refuse what needs `size` bytes on a worker, if the smallest lacks them."""
        limits = [
            worker["memory_limit"] for worker in self.workers.values() if worker["memory_limit"]
        ]
        if limits and size > _USABLE_SHARE * min(limits):
            raise DataError(
                f"{what} needs about {size / 1e9:.3g} GB on each worker, and one can spare only"
                f" {_USABLE_SHARE * min(limits) / 1e9:.3g} GB. {cure}"
            )

    def start(self, worker: str, work: Callable[..., Any], *arguments: Any) -> Any:
        """A future. If that worker is lost, Dask runs the task on another."""
        return self.client.submit(
            work, *arguments, workers=[worker], allow_other_workers=True, pure=False
        )

    def spread(self, task: str, works: Sequence[Callable[[Any], T]], held: Any) -> list[T]:
        """Each of `works` on the value of the future `held`, dealt out to the workers in turn."""
        from distributed import as_completed

        futures = list(
            map(self.start, itertools.cycle(self.workers), works, itertools.repeat(held))
        )
        with progress(task, len(futures)) as advance:
            for future in as_completed(futures, loop=self.client.loop):
                future.result()
                advance(1)
        return list(self.client.gather(futures))

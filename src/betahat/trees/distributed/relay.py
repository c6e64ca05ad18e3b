"""Keeping a fit in step on several Dask workers: the client adds up what each sends, and replies.

Each worker's share runs in a thread of its own and not as a task, since tasks that wait for each
other would hang whenever the scheduler did not run them all at once.
"""

import asyncio
import contextlib
import functools
import logging
import threading
import uuid
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import Any, Literal, NamedTuple

import numpy as np

from betahat.core.arrays import Array
from betahat.core.progress import progress
from betahat.data.sources.cluster import Cluster
from betahat.trees.distributed.all_reduce import AllReduce
from betahat.trees.network import Checkpoints

Share = Callable[[list[Any], AllReduce, Checkpoints], Any]
"""One worker's part of the fit, from the values of its futures."""
_SECONDS_FOR_A_REPLY = 6 * 3_600  # after which the client is taken to have gone


class WorkerLostError(Exception):
    pass


class _Message(NamedTuple):
    rank: int
    # Values to reduce, a checkpoint, or a result or error.
    kind: np.ufunc | Literal["checkpoint", "end"]
    content: Any


class _Member:
    def __init__(self, rank: int) -> None:
        self.rank, self.is_dismissed = rank, False
        self.inbox: SimpleQueue[Array | None] = SimpleQueue()
        self.outbox: SimpleQueue[_Message] = SimpleQueue()

    def _ask(self, kind: Any, content: Any) -> Array:
        if not self.is_dismissed:
            self.outbox.put(_Message(self.rank, kind, content))
            with contextlib.suppress(Empty):
                if (reply := self.inbox.get(timeout=_SECONDS_FOR_A_REPLY)) is not None:
                    return np.array(reply)
        self.is_dismissed = True
        raise WorkerLostError

    def all_reduce(self, values: Array, reduction: np.ufunc) -> Array:
        return self._ask(reduction, values.copy())

    def run(self, share: Share, finished: list[Any], values: list[Any]) -> None:
        checkpoints = Checkpoints(iter(finished), functools.partial(self._ask, "checkpoint"))
        try:
            result = share(values, self.all_reduce, checkpoints)
        except Exception as error:
            result = error.with_traceback(None)  # whose frames would keep the rows alive
        self.outbox.put(_Message(self.rank, "end", result))


_members: dict[tuple[str, str], list[_Member]] = {}  # on a worker, by fit and worker's address


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A worker would otherwise log a line for every histogram."""
    return record.args != (_pass_on.__name__,)


def _enlist(fit: str, rank: int, share: Share, finished: list[Any], values: list[Any]) -> None:
    from distributed import get_worker

    logging.getLogger("distributed.worker").addFilter(_is_worth_logging)
    _members.setdefault((fit, get_worker().address), []).append(member := _Member(rank))
    threading.Thread(target=member.run, args=(share, finished, values), daemon=True).start()


async def _pass_on(fit: str, total: Array | None, dask_worker: Any) -> list[_Message]:
    members = _members.get((fit, dask_worker.address), [])
    if total is not None:
        for member in members:
            member.inbox.put(total)
    return [await asyncio.to_thread(member.outbox.get) for member in members]


def _dismiss(fit: str, dask_worker: Any) -> None:
    for member in _members.pop((fit, dask_worker.address), []):
        member.inbox.put(None)


def _next_messages(client: Any, fit: str, total: Array | None, count: int) -> list[_Message]:
    replies = client.run(_pass_on, fit, total, on_error="return").values()
    by_rank = {sent.rank: sent for reply in replies if isinstance(reply, list) for sent in reply}
    for message in by_rank.values():
        if isinstance(message.content, Exception):
            raise message.content
    if len(by_rank) < count:
        raise WorkerLostError
    return [by_rank[rank] for rank in range(count)]


def relay(
    cluster: Cluster, shares: Sequence[tuple[str, Share, list[Any]]], finished: list[Any]
) -> Any:
    """The result on which all the shares agree. Each comes with its worker and its futures.

    `finished` holds the checkpoints, and grows as the work is done.
    """
    client, fit, total = cluster.client, uuid.uuid4().hex, None
    try:
        client.gather(
            [
                cluster.start(
                    worker, functools.partial(_enlist, fit, rank, share, finished.copy()), futures
                )
                for rank, (worker, share, futures) in enumerate(shares)
            ]
        )
        with progress("Boosting on the workers", None) as advance:
            while True:
                messages = _next_messages(client, fit, total, len(shares))
                _, kind, content = messages[0]
                if isinstance(kind, np.ufunc):
                    total = np.asarray(functools.reduce(kind, (sent.content for sent in messages)))
                elif kind == "checkpoint":
                    finished.append(content)
                    total = np.empty(0)
                else:
                    return content
                advance(1)
    finally:
        with contextlib.suppress(OSError):  # the scheduler itself may be what was lost
            client.run(_dismiss, fit, on_error="ignore")

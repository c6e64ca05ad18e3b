"""Where the coded partitions of a Dask frame go: shared out among the workers, or whole to each."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from betahat.core.caller import is_command
from betahat.core.errors import DataError
from betahat.data.sources.cluster import Cluster
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.design.streaming.stream import Stream
from betahat.trees.binning.bin_mapper import Coded, Coder
from betahat.trees.distributed.all_reduce import Exchange, Journal, Peers
from betahat.trees.distributed.relay import WorkerLostError, relay

T = TypeVar("T")
Piece = tuple[int, Coded]
"""A partition's rows, after the number of its first."""
_MOST_ATTEMPTS = 4
_BYTES_PER_ROW = 64  # beside the codes: the outcome, the weights and one grower's working memory


def cluster_of(rows: Rows) -> Cluster | None:
    return Cluster.connected() if isinstance(rows, Stream) and rows.source.is_distributed else None


def _piece(coder: Coder, part: Design) -> Piece:
    return part.place.first_used, coder.piece(part)


def _code_partitions(cluster: Cluster, rows: Rows, coder: Coder) -> dict[Any, int]:
    """The future of each partition that has rows, in order, with its count of them."""
    assert isinstance(rows, Stream)
    work = rows.on_parts(functools.partial(_piece, coder))
    tasks = cast(Any, rows.source).tasks(rows.columns, work)
    parts = [part for part in rows.partition_stats.parts if part.n_used]
    futures = cluster.client.compute([tasks[part.index] for part in parts])
    return {future: part.n_used for future, part in zip(futures, parts, strict=True)}


def _shared_out(cluster: Cluster, sizes: dict[Any, int], most: int) -> dict[str, list[Any]]:
    """A partition stays where it is, unless that worker has its share already."""
    from distributed import wait

    wait(list(sizes))
    holders = cluster.client.who_has(list(sizes))
    loads = dict.fromkeys(list(cluster.workers)[:most], 0)
    fair, groups = sum(sizes.values()) / len(loads), dict[str, list[Any]]()
    for future, size in sizes.items():
        near = [
            own for own in holders.get(future.key, ()) if loads.get(own, fair) + size / 2 < fair
        ]
        worker = min(near or loads, key=loads.__getitem__)
        groups.setdefault(worker, []).append(future)
        loads[worker] += size
    return groups


def _fit_share(
    fit: Callable[[Coded, Peers, int], T],
    n_rows: int,
    threads: int,
    pieces: list[Piece],
    exchange: Exchange,
    journal: Journal,
) -> T:
    coded = Coded.joined([own for _, own in pieces])
    if coded.outcome.size == n_rows:
        return fit(coded, Peers(n_rows, journal=journal), threads)
    numbers = np.concatenate([first + np.arange(own.outcome.size) for first, own in pieces])
    return fit(coded, Peers(n_rows, numbers, exchange, journal), threads)


def in_step(
    cluster: Cluster,
    rows: Rows,
    coder: Coder,
    fit: Callable[[Coded, Peers, int], T],
    shares_out: bool,
) -> T:
    """`fit` on each worker's rows. If one is lost, Dask codes those again and the fit resumes."""
    cluster.require_room(
        coder.n_rows / len(cluster.workers) * (3 * len(coder.features) + _BYTES_PER_ROW),
        "Boosting on these rows",
        "Add workers, or give them more memory.",
    )
    sizes, entries = _code_partitions(cluster, rows, coder), list[Any]()
    for _ in range(_MOST_ATTEMPTS):
        groups = _shared_out(cluster, sizes, len(cluster.workers) if shares_out else 1)
        share = functools.partial(_fit_share, fit, coder.n_rows, cluster.threads(rows.n_jobs))
        with contextlib.suppress(WorkerLostError):
            return cast(
                T, relay(cluster, [(worker, share, own) for worker, own in groups.items()], entries)
            )
    raise DataError(
        f"A worker was lost in each of {_MOST_ATTEMPTS} attempts at boosting. The workers' logs say"
        " why; if it is memory, add workers."
    )


def _assembled(
    assemble: Callable[[Coder, Coded, int], T], coder: Coder, threads: int, pieces: list[Piece]
) -> T:
    return assemble(coder, Coded.joined([own for _, own in pieces]), threads)


def _on_copy(work: Callable[..., T], item: Any, threads: int, whole: Any) -> T:
    return work(whole, item, threads)


def on_copies(
    cluster: Cluster,
    rows: Rows,
    coder: Coder,
    assemble: Callable[[Coder, Coded, int], Any],
    work: Callable[[Any, Any, int], T],
    items: Sequence[Any],
) -> list[T]:
    """`work` for each item, on a worker that has all the rows as `assemble` gives them."""
    threads = cluster.threads(rows.n_jobs)
    sample = "fit a sample of them" if is_command() else "pass frame.sample(frac=...)"
    cluster.require_room(
        coder.n_rows * (6 * len(coder.features) + _BYTES_PER_ROW * (1 + threads)),
        "A forest, whose every tree draws from all the rows,",
        f"Use boost, which shares the rows out, or {sample}.",
    )
    whole = cluster.client.submit(
        functools.partial(_assembled, assemble, coder, threads),
        list(_code_partitions(cluster, rows, coder)),
        pure=False,
    )
    works = [functools.partial(_on_copy, work, item, threads) for item in items]
    return cluster.spread("Growing trees", works, whole)

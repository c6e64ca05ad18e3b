"""Boosting on a Dask cluster: the workers share out the rows, and grow each tree together."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from betahat.core.caller import is_command, option
from betahat.core.errors import DataError, OptionError
from betahat.data.sources.cluster import Cluster
from betahat.design.rows import Rows
from betahat.families.losses import Loss
from betahat.trees.binning.bin_mapper import BinMapper, CodedRows
from betahat.trees.distributed.all_reduce import AllReduce, WorkerNetwork
from betahat.trees.distributed.partitions import BYTES_PER_ROW, Piece, code_partitions
from betahat.trees.distributed.relay import WorkerLostError, relay
from betahat.trees.network import Checkpoints, Network

T = TypeVar("T")
_MOST_ATTEMPTS = 4


def require_mergeable(loss: Loss) -> None:
    """Workers share only sums, from which no quantile of a leaf can be had."""
    if loss.leaf_quantile is None:
        return
    locally = "leave out --scheduler" if is_command() else "pass the files' path or frame.compute()"
    raise OptionError(
        f"Under {loss.name} loss each leaf needs a quantile of all its rows, so it cannot"
        f" run on a Dask frame. Use {option('loss', 'huber')} or {option('loss', 'squared')},"
        f" or {locally}."
    )


def _shared_out(cluster: Cluster, sizes: dict[Any, int], most: int) -> dict[str, list[Any]]:
    """A partition stays where it is, unless that worker has its share already."""
    from distributed import wait

    wait(list(sizes))
    holders = cluster.client.who_has(list(sizes))
    loads = dict.fromkeys(list(cluster.workers)[:most], 0)
    fair, groups = sum(sizes.values()) / len(loads), dict[str, list[Any]]()
    for future, size in sizes.items():
        near = [
            holder
            for holder in holders.get(future.key, ())
            if loads.get(holder, fair) + size / 2 < fair
        ]
        worker = min(near or loads, key=loads.__getitem__)
        groups.setdefault(worker, []).append(future)
        loads[worker] += size
    return groups


def _fit_share(
    fit: Callable[[CodedRows, Network, int], T],
    n_rows: int,
    threads: int,
    pieces: list[Piece],
    all_reduce: AllReduce,
    checkpoints: Checkpoints,
) -> T:
    coded = CodedRows.joined([piece for _, piece in pieces])
    if coded.outcome.size == n_rows:
        return fit(coded, Network(n_rows, checkpoints), threads)
    numbers = np.concatenate([first + np.arange(piece.outcome.size) for first, piece in pieces])
    return fit(coded, WorkerNetwork(n_rows, checkpoints, numbers, all_reduce=all_reduce), threads)


def boost_on_workers(
    cluster: Cluster,
    rows: Rows,
    mapper: BinMapper,
    fit: Callable[[CodedRows, Network, int], T],
    shares_out: bool,
) -> T:
    """`fit` on each worker's rows. If one is lost, Dask codes those again and the fit resumes."""
    cluster.require_room(
        mapper.n_rows
        / len(cluster.workers)
        * (3 * len(mapper.features) + 8 * mapper.n_classes + BYTES_PER_ROW),
        "Boosting on these rows",
        "Add workers, or give them more memory.",
    )
    sizes, finished = code_partitions(cluster, rows, mapper), list[Any]()
    for _ in range(_MOST_ATTEMPTS):
        groups = _shared_out(cluster, sizes, len(cluster.workers) if shares_out else 1)
        share = functools.partial(_fit_share, fit, mapper.n_rows, cluster.threads(rows.n_jobs))
        shares = [(worker, share, futures) for worker, futures in groups.items()]
        with contextlib.suppress(WorkerLostError):
            return cast(T, relay(cluster, shares, finished))
    raise DataError(
        f"A worker was lost in each of {_MOST_ATTEMPTS} attempts at boosting. The workers' logs say"
        " why; if it is memory, add workers."
    )

"""The coded partitions of a Dask frame, and work on a whole copy of them at each worker."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from betahat.core.caller import is_command
from betahat.data.sources.cluster import Cluster
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.trees.binning.bin_mapper import BinMapper, CodedRows

T = TypeVar("T")
Piece = tuple[int, CodedRows]
"""A partition's rows, after the number of its first."""
BYTES_PER_ROW = 64  # beside the codes: the outcome, the weights and one grower's working memory


def cluster_of(rows: Rows) -> Cluster | None:
    return Cluster.connected() if rows.is_distributed else None


def _piece(mapper: BinMapper, part: Design) -> Piece:
    return part.place.first_used, mapper.piece(part)


def code_partitions(cluster: Cluster, rows: Rows, mapper: BinMapper) -> dict[Any, int]:
    """The future of each partition that has rows, in order, with its count of them."""
    tasks, sizes = zip(*rows.dask_tasks(functools.partial(_piece, mapper)), strict=True)
    return dict(zip(cluster.client.compute(list(tasks)), sizes, strict=True))


def _assembled(
    assemble: Callable[[BinMapper, CodedRows, int], T],
    mapper: BinMapper,
    threads: int,
    pieces: list[Piece],
) -> T:
    return assemble(mapper, CodedRows.joined([piece for _, piece in pieces]), threads)


def _on_copy(work: Callable[..., T], item: Any, threads: int, whole: Any) -> T:
    return work(whole, item, threads)


def on_copies(
    cluster: Cluster,
    rows: Rows,
    mapper: BinMapper,
    assemble: Callable[[BinMapper, CodedRows, int], Any],
    work: Callable[[Any, Any, int], T],
    items: Sequence[Any],
) -> list[T]:
    """`work` for each item, on a worker that has all the rows as `assemble` gives them."""
    threads = cluster.threads(rows.n_jobs)
    sample = "fit a sample of them" if is_command() else "pass frame.sample(frac=...)"
    cluster.require_room(
        mapper.n_rows * (6 * len(mapper.features) + BYTES_PER_ROW * (1 + threads)),
        "A forest, whose every tree draws from all the rows,",
        f"Use boost, which shares the rows out, or {sample}.",
    )
    whole = cluster.client.submit(
        functools.partial(_assembled, assemble, mapper, threads),
        list(code_partitions(cluster, rows, mapper)),
        pure=False,
    )
    works = [functools.partial(_on_copy, work, item, threads) for item in items]
    return cluster.spread("Growing trees", works, whole)

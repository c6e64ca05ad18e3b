"""The leave-one-cluster-out jackknife, with the scale and degrees of freedom of Hansen (2025).

No model is refitted. If A = Q'Q over a cluster's rows and s is its score, leaving it out moves
the effects by (I - A)^-1 s. Scale and df match the first two moments of the variance estimate
under independent normal errors.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.threads import map_ordered, spans
from betahat.formula.design import Design
from betahat.formula.encoding import block_rows
from betahat.formula.roles import Groups
from betahat.linear.moments import block_moments, total
from betahat.linear.solve import Solution

_WHOLLY_INSIDE = 1 - 1e-9
# Past this many values, covariances between clusters are left out of the df; they are then small.
_MAX_COUPLING_VALUES = 20_000_000


@dataclass(frozen=True, eq=False)
class Jackknife:
    meat: FloatArray
    df: FloatArray
    scale: FloatArray
    blind: FloatArray


def jackknife(design: Design, solution: Solution, groups: Groups) -> Jackknife:
    rank, contrasts = solution.rank, solution.directions
    keeps_coupling = groups.count * rank**2 <= _MAX_COUPLING_VALUES

    def of_batch(members: IntArray) -> tuple[FloatArray, ...]:
        roots, shares, scores = _spectra(design, solution, members)
        inside = shares > _WHOLLY_INSIDE
        gain = 1 / np.where(inside, np.inf, 1 - shares)
        along = (scores[:, None] @ roots)[:, 0] * gain
        moves = scores + (roots @ along[..., None])[..., 0]
        reach = (contrasts @ roots) * gain[:, None]  # cluster, estimate, eigenvector
        own = (np.square(reach) @ (1 - shares)[..., None])[..., 0]
        coupling = reach @ roots.mT if keeps_coupling else np.empty((0, rank, rank))
        return (
            moves.T @ moves,
            own.sum(axis=0),
            np.square(own).sum(axis=0),
            coupling,
            roots.mT[inside],
        )

    meat, mean, squares, couplings, blind = (
        np.zeros((rank, rank)),
        np.zeros(rank),
        np.zeros(rank),
        [],
        [],
    )
    for part in map_ordered(of_batch, _batches(groups, block_rows(rank)), design.n_jobs):
        meat, mean, squares = meat + part[0], mean + part[1], squares + part[2]
        couplings.append(part[3])
        blind.append(part[4])
    if keeps_coupling:
        for index, vectors in enumerate(np.concatenate(couplings).swapaxes(0, 1)):
            gram = vectors @ vectors.T if groups.count < rank else vectors.T @ vectors
            squares[index] += (
                np.square(gram).sum() - np.square(np.square(vectors).sum(axis=1)).sum()
            )
    df = np.divide(np.square(mean), squares, out=np.ones(rank), where=squares > 0)
    df = np.clip(df, 1.0, groups.count - 1)
    return Jackknife(meat, df, np.sqrt(np.maximum(mean, 1.0)), np.concatenate(blind))


def _batches(groups: Groups, rows_at_once: int) -> list[IntArray]:
    """Matrices of row positions, each with one row for each of several clusters of one size."""
    sizes = groups.sizes
    narrow = groups.codes.astype(
        np.min_scalar_type(groups.count)
    )  # 16 bits or fewer sort in linear time
    order, starts = np.argsort(narrow, kind="stable"), np.cumsum(sizes) - sizes
    batches = []
    for size in np.unique(sizes):
        firsts = starts[sizes == size]
        for span in spans(firsts.size, max(1, rows_at_once // size)):
            batches.append(order[firsts[span, None] + np.arange(size)])
    return batches


def _spectra(
    design: Design, solution: Solution, members: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """For each cluster: F with FF' = A and orthogonal columns, A's eigenvalues, and the score."""
    count, size = members.shape

    def rotated(span: slice) -> FloatArray:
        block = solution.orthonormal_map @ design.block(members[:, span].ravel(), solution.shift)
        return block.reshape(len(block), count, -1).swapaxes(0, 1)

    if size < solution.rank:  # the rows make the smaller matrix
        rows = rotated(slice(None))
        q = rows[:, :-1]
        shares, vectors = np.linalg.eigh(q.mT @ q)
        return q @ vectors, shares, (q @ rows[:, -1, :, None])[..., 0]
    parts = (block_moments(rotated(span)) for span in spans(size, block_rows(solution.rank)))
    cross = total(parts)
    shares, vectors = np.linalg.eigh(cross[:, :-1, :-1])
    return vectors * np.sqrt(np.maximum(shares, 0.0))[:, None], shares, cross[:, :-1, -1]

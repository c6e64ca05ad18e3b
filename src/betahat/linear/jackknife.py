"""The leave-one-cluster-out jackknife, with the scale and degrees of freedom of Hansen (2025).

No model is refitted. If A = Q'Q over a cluster's rows and s is its score, leaving it out moves
the effects by (I - A)^-1 s. Scale and df match the first two moments of the variance estimate
under independent normal errors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.threads import map_ordered, spans
from betahat.formula.design import Design
from betahat.formula.encoding import block_rows
from betahat.formula.roles import Groups
from betahat.formula.stream import AnyDesign
from betahat.linear.moments import block_moments, total
from betahat.linear.solve import Solution

_WHOLLY_INSIDE = 1 - 1e-9
# Past this many values, covariances between clusters are left out of the df; they are then small.
_MAX_COUPLING_VALUES = 20_000_000
Spectra = tuple[FloatArray, FloatArray, FloatArray]
"""For each cluster: F with FF' = A and orthogonal columns, A's eigenvalues, and the score."""


@dataclass(frozen=True, eq=False)
class Jackknife:
    meat: FloatArray
    df: FloatArray
    scale: FloatArray
    blind: FloatArray


def jackknife(
    design: AnyDesign, solution: Solution, groups_of: Callable[[Design], Groups]
) -> Jackknife:
    rank, contrasts = solution.rank, solution.directions
    tasks: Sequence[Callable[[], Spectra]]
    if isinstance(design, Design):
        groups = groups_of(design)
        count = groups.count
        tasks = [
            partial(_spectra, design, solution, own) for own in groups.batches(block_rows(rank))
        ]
    else:  # a cluster may span parts, so its moments are summed first
        crosses = design.summed(lambda part: _moments_by_cluster(part, solution, groups_of(part)))
        count = len(crosses)
        tasks = [partial(_from_moments, crosses[span]) for span in spans(len(crosses), 1024)]
    keeps_coupling = count * rank**2 <= _MAX_COUPLING_VALUES

    def of_batch(task: Callable[[], Spectra]) -> tuple[FloatArray, ...]:
        roots, shares, scores = task()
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

    meat = np.zeros((rank, rank))
    mean = np.zeros(rank)
    squares = np.zeros(rank)
    couplings = []
    blind = []
    for part in map_ordered(of_batch, tasks, design.n_jobs):
        meat, mean, squares = meat + part[0], mean + part[1], squares + part[2]
        couplings.append(part[3])
        blind.append(part[4])
    if keeps_coupling:
        for index, vectors in enumerate(np.concatenate(couplings).swapaxes(0, 1)):
            gram = vectors @ vectors.T if count < rank else vectors.T @ vectors
            squares[index] += (
                np.square(gram).sum() - np.square(np.square(vectors).sum(axis=1)).sum()
            )
    df = np.divide(np.square(mean), squares, out=np.ones(rank), where=squares > 0)
    df = np.clip(df, 1.0, count - 1)
    return Jackknife(meat, df, np.sqrt(np.maximum(mean, 1.0)), np.concatenate(blind))


def _rotated(design: Design, solution: Solution, members: IntArray) -> FloatArray:
    block = solution.orthonormal_map @ design.block(members.ravel(), solution.shift)
    return block.reshape(len(block), len(members), -1).swapaxes(0, 1)


def _moments(design: Design, solution: Solution, members: IntArray) -> FloatArray:
    runs = spans(members.shape[1], block_rows(solution.rank))
    return total(block_moments(_rotated(design, solution, members[:, span])) for span in runs)


def _moments_by_cluster(part: Design, solution: Solution, groups: Groups) -> FloatArray:
    crosses = np.zeros((groups.count, solution.rank + 1, solution.rank + 1))
    for members in groups.batches(block_rows(solution.rank)):
        crosses[groups.codes[members[:, 0]]] = _moments(part, solution, members)
    return crosses


def _from_moments(cross: FloatArray) -> Spectra:
    shares, vectors = np.linalg.eigh(cross[:, :-1, :-1])
    return vectors * np.sqrt(np.maximum(shares, 0.0))[:, None], shares, cross[:, :-1, -1]


def _spectra(design: Design, solution: Solution, members: IntArray) -> Spectra:
    if members.shape[1] >= solution.rank:
        return _from_moments(_moments(design, solution, members))
    rows = _rotated(design, solution, members)  # they make the smaller matrix
    q = rows[:, :-1]
    shares, vectors = np.linalg.eigh(q.mT @ q)
    return q @ vectors, shares, (q @ rows[:, -1, :, None])[..., 0]

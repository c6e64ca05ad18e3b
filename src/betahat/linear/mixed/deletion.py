"""What leaving out a row or a group does to the coefficients, with the variances held as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import DataError
from betahat.design.design import Design, Part
from betahat.design.roles import Groups
from betahat.design.transforms import Block, Transform
from betahat.inference.satterthwaite import SatterthwaiteCovariance
from betahat.linear.mixed.effects import RandomEffects
from betahat.linear.mixed.groupings import GroupRows
from betahat.lstsq.solve import Solution

_FEWEST_GROUPS = 3
_LOST = 1e-8  # of the information in a direction, which the other groups then cannot estimate
_ENTRIES_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class NetOfGroups(Transform):
    """Each column less its own predicted effects, which is the column times the inverse of V.

    The residuals, leverages and deletion statistics of these rows are the mixed model's.
    """

    solution: Solution
    random: RandomEffects
    table_rows: Sequence[GroupRows]

    def _rows(self, inner: Design, part: Part) -> list[GroupRows]:
        return [rows.take(inner.selection.rows(part)) for rows in self.table_rows]

    def block(self, inner: Design, part: Part, shift: FloatArray, out: FloatArray | None) -> Block:
        block, rows = inner.unweighted_block(part, shift, out), self._rows(inner, part)
        loadings = self.random.summed("loadings", rows)
        block.values[self.solution.kept] -= (loadings @ self.solution.r).T
        block.values[-1] -= self.random.summed("predicted", rows) + loadings @ self.solution.effects
        return block

    def absorbed_leverage(self, inner: Design, span: slice) -> FloatArray:
        weights = inner.weights(span)
        shares = self.random.known_variance(self._rows(inner, span)) / self.random.residual_variance
        return shares if weights is None else shares * weights

    def carried_to(self, inner: Design, changed: Design) -> Design:
        raise NotImplementedError


def _lies_within(inner: IntArray, outer: IntArray) -> bool:
    holder = np.empty(inner.max() + 1, np.int64)
    holder[inner] = outer
    return bool((holder[inner] == outer).all())


def independent_groups(design: Design, net: NetOfGroups) -> Groups | None:
    """The levels of the grouping that holds all the others; None where groupings are crossed."""
    *inner, outer = (design.selection.take(rows.codes) for rows in net.table_rows)
    if not all(_lies_within(codes, outer) for codes in inner):
        return None
    grouping = net.random.groups[-1].grouping
    return Groups(grouping.name, outer, grouping.n_levels)


def deletion_changes(
    design: Design, net: NetOfGroups, groups: Groups
) -> tuple[FloatArray, FloatArray]:
    """In the solution's coordinates: what each group adds, and the directions that rest on one."""
    solution, rank = net.solution, net.solution.rank
    plain = solution.orthonormal_map[:-1] @ design.block(slice(None), solution.shift)
    netted = solution.orthonormal_map @ design.transformed(net).block(slice(None), solution.shift)
    changes, lost = np.empty((groups.count, rank)), [np.empty((0, rank))]
    for batch in groups.batches(_ENTRIES_AT_ONCE // rank**2):
        products = plain[:, batch].transpose(1, 0, 2) @ netted[:, batch].transpose(1, 2, 0)
        left, axes = np.linalg.eigh(np.eye(rank) - products[..., :-1])
        along = np.einsum("gka,gk->ga", axes, products[..., -1]) / np.where(
            left > _LOST, left, np.inf
        )
        changes[groups.codes[batch[:, 0]]] = np.einsum("gka,ga->gk", axes, along)
        lost.append(axes.mT[left <= _LOST])
    return changes, np.vstack(lost)


def group_jackknife(
    design: Design, net: NetOfGroups, classical: SatterthwaiteCovariance
) -> SatterthwaiteCovariance:
    """Errors that hold whatever the covariance within a group."""
    groups = independent_groups(design, net)
    if groups is None or groups.count < _FEWEST_GROUPS:
        raise DataError(
            f"{option('errors', 'jackknife')} leaves out one group at a time, so it needs a grouping"
            f" that holds all the others, with {_FEWEST_GROUPS} levels or more. Remove it."
        )
    changes, lost = deletion_changes(design, net, groups)
    df = groups.count - 1.0
    return replace(
        classical,
        kind="jackknife",
        label=f"jackknife by {groups.name} ({groups.count:,} groups)",
        meat=changes.T @ changes * df / groups.count,
        without_variance=lost,
        n_clusters=(groups.count,),
        df=np.full(net.solution.rank, df),
        changes=np.zeros(classical.changes.shape),
        residual_df=df,
        scale=np.ones(net.solution.rank),
        cautious_meat=np.zeros(classical.meat.shape),
    )

"""A single tree in words."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.data.column import number_label, show_time
from betahat.design.blueprint import Blueprint
from betahat.model.classes import probability_columns
from betahat.trees.binning.features import Feature
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels.layout import BY_SUBSET, MISSING_RIGHT

_MOST_LEVELS = 8


def tidy_threshold(threshold: float) -> float:
    """Without the few roundings that were added to the midpoint."""
    for digits in range(1, 16):
        short = float(f"{threshold:.{digits}g}")
        if short == threshold or 0 < threshold - short <= 2e-12 * abs(threshold):
            return short
    return 0.0 if abs(threshold) < 2e-12 else threshold


@dataclass(frozen=True, eq=False)
class RuleBook:
    blueprint: Blueprint
    features: tuple[Feature, ...]
    tree: Trees
    classes: tuple[Any, ...]

    @functools.cached_property
    def values(self) -> FloatArray:
        """One line of the nodes' means, or a line of probabilities for each class."""
        return self.tree.node_values()

    def _value_columns(self, name: str, nodes: Sequence[int]) -> dict[str, Any]:
        lines = self.values[:, nodes]
        if not self.classes:
            return {name: lines[0]}
        likeliest = {"class": np.array(self.classes)[lines.argmax(axis=0)]}
        if len(self.classes) == 2:
            return {name: lines[1]} | likeliest
        return probability_columns(self.classes, lines.T) | likeliest

    @functools.cached_property
    def parents(self) -> IntArray:
        inner = np.flatnonzero(~self.tree.is_leaf)
        parents = np.zeros(self.tree.nodes.size, np.int64)
        parents[self.tree.lefts[inner]] = parents[self.tree.lefts[inner] + 1] = inner
        return parents

    def lineage(self, node: int) -> list[int]:
        """The nodes from the root down to `node`."""
        nodes = [node]
        while nodes[-1]:
            nodes.append(int(self.parents[nodes[-1]]))
        return nodes[::-1]

    def in_reading_order(self, max_depth: int | None = None) -> list[tuple[int, int]]:
        """(node, depth) with each node before those beneath it, and left before right."""
        order, pending = [], [(0, 0)]
        while pending:
            node, depth = pending.pop()
            order.append((node, depth))
            if (left := int(self.tree.nodes["left"][node])) != node and depth != max_depth:
                pending += [(left + 1, depth + 1), (left, depth + 1)]
        return order

    def depth_that_fits(self, most_nodes: int) -> int:
        """The greatest depth down to which the tree has no more nodes than that."""
        depth = 1
        while (
            len(self.in_reading_order(depth)) < len(self.in_reading_order(depth + 1)) <= most_nodes
        ):
            depth += 1
        return depth

    def condition(self, node: int) -> str:
        """What sends a row from the node's parent to it."""
        if not node:
            return "all rows"
        threshold, test, _ = self.tree.nodes[self.parents[node]].tolist()
        feature = self.features[test >> 2]
        variable = self.blueprint.variables[feature.variable]
        takes_missing = variable.allows_missing and self._is_right(node) == bool(
            test & MISSING_RIGHT
        )
        if test & BY_SUBSET:
            levels = [variable.levels[code - 1] for code in self._codes(node, len(variable.levels))]
            listed, more = ", ".join(levels[:_MOST_LEVELS]), len(levels) - _MOST_LEVELS
            if more > 0:
                listed += f" and {more:,} more"
            text = (
                f"{feature.name} is {listed}"
                if len(levels) == 1
                else f"{feature.name} in {{{listed}}}"
            )
            if not levels:
                return f"{feature.name} is missing"
        elif threshold == np.inf:
            return f"{feature.name} is {'missing' if self._is_right(node) else 'not missing'}"
        else:
            shown = number_label(tidy_threshold(threshold))
            if variable.kind == "date":
                shown = show_time(np.datetime64(round(threshold * 86_400), "s"))
            elif len(shown) > 15:
                shown = f"{threshold:.6g}"
            text = f"{feature.name} {'>' if self._is_right(node) else '<='} {shown}"
        return f"{text} or missing" if takes_missing else text

    def _is_right(self, node: int) -> bool:
        return bool(node != self.tree.nodes["left"][self.parents[node]])

    def _codes(self, node: int, n_levels: int) -> IntArray:
        """The levels that reach `node`, of the category that its parent splits."""
        codes, test = np.arange(1, n_levels + 1), self.tree.nodes["test"][self.parents[node]]
        for step in self.lineage(node)[1:]:
            above = self.tree.nodes[self.parents[step]]
            if above["test"] >> 1 == test >> 1:
                bits = self.tree.subsets[int(above["threshold"]) + (codes >> 6)] >> (codes & 63) & 1
                codes = codes[bits == self._is_right(step)]
        return codes

    def node_columns(self) -> dict[str, Any]:
        tree, depths = self.tree, dict(self.in_reading_order())
        splits = list(zip(tree.nodes.tolist(), tree.is_leaf, strict=True))
        return {
            "node": np.arange(tree.nodes.size),
            "depth": [depths[node] for node in range(tree.nodes.size)],
            "condition": [self.condition(node) for node in range(tree.nodes.size)],
            "rows": tree.covers.copy(),
            **self._value_columns("value", range(tree.nodes.size)),
            "feature": [
                None if leaf else self.features[test >> 2].name for (_, test, _), leaf in splits
            ],
            "threshold": [
                np.nan if leaf or test & BY_SUBSET else tidy_threshold(cut)
                for (cut, test, _), leaf in splits
            ],
            "left": np.where(tree.is_leaf, -1, tree.lefts),
            "right": np.where(tree.is_leaf, -1, tree.lefts + 1),
        }

    def leaf_columns(self) -> dict[str, Any]:
        is_leaf, condition = self.tree.is_leaf, functools.cache(self.condition)
        leaves = [node for node, _ in self.in_reading_order() if is_leaf[node]]
        rules = ["; ".join(map(condition, self.lineage(leaf)[1:] or [0])) for leaf in leaves]
        return {
            "rule": rules,
            "rows": self.tree.covers[leaves],
            **self._value_columns("prediction", leaves),
        }

    def path_columns(self, rows: IntArray, leaves: IntArray) -> dict[str, Any]:
        paths = [self.lineage(int(leaf)) for leaf in leaves]
        condition = functools.cache(self.condition)
        steps = [node for path in paths for node in path]
        return {
            "row": np.repeat(rows, [len(path) for path in paths]),
            "condition": list(map(condition, steps)),
            "rows": self.tree.covers[steps],
            **self._value_columns("value", steps),
        }

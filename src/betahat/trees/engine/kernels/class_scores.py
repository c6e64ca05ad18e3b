"""Splitting classes with the search for numbers: at each node, each class is given a score.

A split's fall in Gini impurity is HL HR / H times the squared distance between the shares of the
classes on its two sides. Its fall in the squared error of scores v is the same, with that
difference projected on v. So with two classes, any two scores give the Gini split. With more:

- One tree finds the best Gini split, and takes its difference as v. No split then gains more.
- A forest draws a sign for each class, which gives the Gini gain on average (Joly, Geurts and
  Wehenkel, 2014), in a time that does not grow with the classes.

Between nodes, the first lane of a row's gradient holds its class.
"""

import math

from numba import int64

from betahat.core.jit import inlined, step
from betahat.core.machine import address
from betahat.trees.engine.kernels.columnwise import ALL_BITS, codes_of, list_bins
from betahat.trees.engine.kernels.layout import (
    NUMERIC,
    PENALISED_CATEGORY,
    ClassWork,
    Grower,
    Record,
)
from betahat.trees.engine.kernels.sampling import random_below, random_bits
from betahat.trees.engine.kernels.splitting import CLEARLY_MORE, shell_sort

_SCORE = math.sqrt(0.5)  # with which two classes' squared error is their Gini impurity


@inlined
def _draw_scores(grower: Grower, classes: ClassWork, count: int) -> bool:
    """Random signs, but opposite ones for two rows of different classes. False if there are none."""
    gathered, state = grower.gathered, grower.state
    state.random += classes.n_classes + 1
    place = random_below(state.random, count)
    first = second = gathered[2 * place]
    for _ in range(count - 1):
        place = place + 1 if place + 1 < count else 0
        second = gathered[2 * place]
        if second != first:
            break
    if second == first:
        return False
    for label in range(classes.n_classes):
        classes.scores[label] = _SCORE * (2 * (random_bits(state.random - label - 1) & 1) - 1)
    classes.scores[first], classes.scores[second] = _SCORE, -_SCORE
    return True


@step
def _scan_gini(grower: Grower, node: Record, classes: ClassWork, stop: int) -> tuple[float, int]:
    """Move the first `stop` codes of `classes.order` left, one by one. Gives the best gain and place."""
    gathered, lefts, totals = grower.gathered, classes.lefts, classes.totals
    fewest, weight = grower.params.min_samples_leaf, float(node.sum_hessians)
    squares = left_squares = products = left_weight = best = 0.0
    for label in range(classes.n_classes):
        lefts[label] = 0.0
        squares += totals[label] ** 2
    count = best_place = 0
    for place in range(stop):
        index = classes.first_rows[classes.order[place]]
        while index >= 0:
            label, hessian = gathered[2 * index], float(gathered[2 * index + 1])
            left_squares += hessian * (2 * lefts[label] + hessian)
            products += hessian * totals[label]
            lefts[label] += hessian
            left_weight += hessian
            count, index = count + 1, classes.next_rows[index]
        if fewest <= count <= node.stop - node.start - fewest:
            right_squares = squares - 2 * products + left_squares
            gain = left_squares / left_weight + right_squares / (weight - left_weight)
            if gain - squares / weight > best * CLEARLY_MORE:
                best, best_place = gain - squares / weight, place
    return best, best_place


@step
def _try_order(grower: Grower, node: Record, classes: ClassWork, stop: int, best: float) -> float:
    """If a split of `classes.order` gains more than `best`, take its scores. Gives the most gain."""
    gain, place = _scan_gini(grower, node, classes, stop)
    if gain <= best * CLEARLY_MORE:
        return best
    _scan_gini(grower, node, classes, place + 1)
    left_weight = squares = 0.0
    for label in range(classes.n_classes):
        left_weight += classes.lefts[label]
    for label in range(classes.n_classes):
        gap = classes.lefts[label] / left_weight - classes.totals[label] / node.sum_hessians
        classes.scores[label] = gap
        squares += gap**2
    for label in range(classes.n_classes):
        classes.scores[label] /= math.sqrt(squares) + 1e-300
    return gain


@inlined
def _order_by_share(grower: Grower, classes: ClassWork, n_bins: int, label: int) -> None:
    for place in range(n_bins):
        classes.order[place] = grower.labels[place]
        index, weight = classes.first_rows[grower.labels[place]], 0
        while index >= 0:
            weight += grower.gathered[2 * index + 1] * (grower.gathered[2 * index] == label)
            index = classes.next_rows[index]
        grower.sort_keys[place] = weight / max(grower.bins[2 * place + 1], 1)
    shell_sort(grower.sort_keys, classes.order, n_bins)


@step
def _find_gini_scores(grower: Grower, node: Record, classes: ClassWork) -> None:
    """Levels are tried in the order of each class's share, as no one order need hold the best."""
    rows, count = address(grower.rows, node.start), node.stop - node.start
    for label in range(classes.n_classes):
        classes.totals[label] = 0.0
    present, best = 0, 0.0
    for index in range(count):
        present += classes.totals[grower.gathered[2 * index]] == 0
        classes.totals[grower.gathered[2 * index]] += grower.gathered[2 * index + 1]
    for feature in range(grower.params.n_features if present > 2 else 0):
        n_bins = list_bins(grower, rows, count, feature, ALL_BITS)[0]
        if n_bins == 0 or grower.kinds[feature] == PENALISED_CATEGORY:
            continue
        for place in range(n_bins):
            classes.first_rows[grower.labels[place]] = -1
        column, stride = codes_of(grower, feature, count)
        for index in range(count):
            code = column[rows[index] * stride]
            classes.next_rows[index], classes.first_rows[code] = classes.first_rows[code], index
        if grower.kinds[feature] == NUMERIC:
            for missing_left in range(1 + (classes.first_rows[0] >= 0)):
                for place in range(n_bins - 1 + missing_left):
                    classes.order[place] = grower.labels[place + 1 - missing_left]
                best = _try_order(grower, node, classes, n_bins - 1 + missing_left, best)
            continue
        for label in range(classes.n_classes):
            if classes.totals[label]:
                _order_by_share(grower, classes, n_bins, label)
                best = _try_order(grower, node, classes, n_bins, best)


@step
def score_classes(grower: Grower, node: Record, classes: ClassWork) -> float:
    """Turn the gathered rows' classes into packed gradients.

    Gives the score of a perfect split, which ends the search; 0 if the rows are of one class.
    """
    gathered, count, bits = grower.gathered, node.stop - node.start, grower.params.count_bits & 63
    if not _draw_scores(grower, classes, count):
        return 0.0
    if grower.params.exact:
        _find_gini_scores(grower, node, classes)
    scale, packed_sum = float(1 << (62 - bits)) / node.sum_hessians, 0
    for index in range(count):
        gradient = int64(classes.scores[gathered[2 * index]] * scale * gathered[2 * index + 1])
        gathered[2 * index] = packed = (gradient << bits) + 1
        packed_sum += packed
    # With no mean size, it never seems to need quantising anew.
    node.packed_sum, node.unit, node.mean_abs_gradient = packed_sum, 1 / scale, 0.0
    if grower.params.exact:
        return math.inf
    # The gradients were rounded toward 0, by under 1 each.
    return (_SCORE * scale * node.sum_hessians - 2 * count) ** 2 - float(packed_sum >> bits) ** 2


@step
def set_root_classes(grower: Grower, count: int) -> None:
    """In place of the root's gradients."""
    root = grower.nodes[0, 0]
    root.packed_sum, root.sum_hessians, root.unit = count, 0, 1.0
    for place in range(count):
        row = int64(grower.rows[place])
        grower.gradients[2 * row] = int64(grower.targets[row])
        root.sum_hessians += grower.gradients[2 * row + 1]
    grower.state.root_is_carried = True


@step
def set_leaf_shares(grower: Grower, classes: ClassWork) -> None:
    """List the classes in each leaf. Its value is the place of the first."""
    weights, used = classes.lefts, classes.used[0]
    for label in range(classes.n_classes):
        weights[label] = 0.0
    for index in range(grower.state.n_nodes):
        node, first = grower.nodes[0, index], used
        node.value = 0 if node.left else first
        if node.left:
            continue
        label, differences = grower.gradients[2 * int64(grower.rows[node.start])], 0
        for place in range(node.start, node.stop):
            differences |= label ^ grower.gradients[2 * int64(grower.rows[place])]
        if not differences:  # as in most leaves
            entry, used = classes.shares[used], used + 1
            entry.share, entry.label, entry.count = 1.0, label, 1
            continue
        for place in range(node.start, node.stop):
            lanes = address(grower.gradients, 2 * int64(grower.rows[place]))
            classes.shares[used].label = lanes[0]
            used += weights[lanes[0]] == 0
            weights[lanes[0]] += lanes[1]
        for place in range(first, used):
            entry = classes.shares[place]
            entry.share, entry.count = weights[entry.label] / node.sum_hessians, used - place
            weights[entry.label] = 0.0
    classes.used[0] = used

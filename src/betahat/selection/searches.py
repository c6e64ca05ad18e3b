"""Ways through the subsets of a formula's terms."""

import math
from collections.abc import Iterable

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.selection.scores import Limits, Score, Scorer
from betahat.selection.space import Space, Subset

Found = list[tuple[Subset, Score]]
_TIE = 1e-7  # in a loss; what is no better by more than this is no better
_MARGIN = 10.0  # in AIC or BIC; a formula further behind the best has next to no support
_MOST_NODES = 200_000


def front(found: Iterable[tuple[Subset, Score]]) -> Found:
    """The best of each rank, from the smallest, if it fits better than the smaller ones."""
    best: Found = []
    for subset, score in sorted(found, key=lambda each: (each[1].rank, len(each[0]))):
        if score.loss < (best[-1][1].loss - _TIE if best else math.inf):
            if best and best[-1][1].rank == score.rank:
                best.pop()
            best.append((subset, score))
    return best


class _BranchAndBound:
    """The dropping-columns algorithm of Gatu and Kontoghiorghes, by whole terms.

    A node has some fixed terms, and others in an order. It scores each leading run of those, and
    its jth child keeps the first j and drops the next. Dropping terms never improves a fit, so a
    child is skipped if even with all its terms it is no better than a smaller subset that is known.
    """

    def __init__(self, scorer: Scorer, cost: float, margin: float) -> None:
        self.scorer, self.cost, self.margin = scorer, cost, margin
        self.found: Found = []
        self.least: list[float] = [math.inf]  # the least loss with each rank or a lower one
        self.best, self.n_nodes = math.inf, 0

    def record(self, subset: Subset, score: Score) -> None:
        least = self.least
        least.extend(least[-1:] * (score.rank + 2 - len(least)))
        if score.loss < least[score.rank] + _TIE:
            self.found.append((subset, score))
            least[score.rank :] = [min(loss, score.loss) for loss in least[score.rank :]]
            self.best = min(self.best, score.loss + self.cost * score.rank)

    def _is_worth_visiting(self, bound: float, rank: int) -> bool:
        """For a child with that bound on its loss, whose subsets have at least that rank."""
        is_near = bound + self.cost * rank <= self.best + self.margin
        return is_near and bound < self.least[rank] - _TIE

    def visit(self, fixed: Subset, free: list[int]) -> None:
        self.n_nodes += 1
        if self.n_nodes > _MOST_NODES:
            raise OptionError(
                f"Best subsets was stopped after {_MOST_NODES:,} branches, as too many formulas fit"
                f" about equally well. Use {option('search', 'stepwise')}, or lasso."
            )
        dependents = self.scorer.space.dependents
        bounds = dict(zip(free, self.scorer.bounds(fixed.union(free), free), strict=True))
        for term in free:
            for other in dependents[term] & bounds.keys():  # they are dropped with it
                bounds[term] = max(bounds[term], bounds[other])
        # The terms that are missed most go first, so the largest children have the best bounds.
        # A term comes before its dependents, as it does in the formula.
        order = sorted(free, key=lambda term: (-bounds[term], term))
        scores = self.scorer.nested(fixed, order)
        for count, score in enumerate(scores):
            self.record(fixed.union(order[:count]), score)
        for count in reversed(range(len(order) - 1)):
            term = order[count]
            if self._is_worth_visiting(bounds[term], scores[count].rank + 1) and (
                rest := [other for other in order[count + 1 :] if other not in dependents[term]]
            ):
                self.visit(fixed.union(order[:count]), rest)


def margin_of(limits: Limits, space: Space) -> float:
    """How far behind the best criterion a size may be, with its best subset still sure to be found."""
    return math.inf if len(space.free) <= limits.exact else _MARGIN


def best_subsets(scorer: Scorer, cost: float, most: int) -> Found:
    """The `front` of all the subsets, as far as `margin_of` says."""
    search = _BranchAndBound(scorer, cost, margin_of(scorer.limits, scorer.space))
    for step in _greedy(scorer, True, most):
        search.record(*step)
    search.visit(scorer.space.smallest, scorer.space.free)
    return front(search.found)


def _neighbours(scorer: Scorer, subset: Subset, adds: bool, drops: bool, most: int) -> Found:
    found: Found = []
    if drops and (terms := scorer.space.droppable(subset)):
        subsets = (subset - {term} for term in terms)
        found += zip(subsets, scorer.without_each(subset, terms), strict=True)
    if adds and (terms := scorer.space.addable(subset)):
        subsets = (subset | {term} for term in terms)
        found += zip(subsets, scorer.with_each(subset, terms), strict=True)
    return [
        (other, score) for other, score in found if score.loss < math.inf and score.rank <= most
    ]


def stepwise(scorer: Scorer, search: str, cost: float, most: int) -> Found:
    """The steps of R's `step`: each is the one change that most lowers the criterion."""
    subset = scorer.space.smallest if search == "forward" else scorer.space.everything
    steps = [(subset, scorer(subset))]
    while others := _neighbours(scorer, subset, search != "backward", search != "forward", most):
        rank, now = steps[-1][1].rank, steps[-1][1].criterion(cost)
        # A term that only repeats others goes first, and of two such terms the later.
        idle = [each for each in others if each[0] < subset and each[1].rank == rank]
        subset, score = idle[-1] if idle else min(others, key=lambda each: each[1].criterion(cost))
        if not idle and not score.criterion(cost) < now - _TIE:
            break
        steps.append((subset, score))
    return steps


def _greedy(scorer: Scorer, adds: bool, most: int) -> Found:
    """To the other end, each time by the change that is best for each coefficient that it moves."""
    subset = scorer.space.smallest if adds else scorer.space.everything
    steps = [(subset, scorer(subset))]

    def price(other: tuple[Subset, Score]) -> float:
        now, score = steps[-1][1], other[1]
        if not math.isfinite(now.loss):
            return score.loss
        return (score.loss - now.loss) / max(abs(score.rank - now.rank), 1)

    while others := _neighbours(scorer, steps[-1][0], adds, not adds, most):
        steps.append(min(others, key=price))
    return steps


def best_of_each_size(scorer: Scorer, search: str, cost: float, most: int) -> Found:
    """The `front` of a search that does not stop; "stepwise" goes forward and backward."""
    if search == "subsets":
        return best_subsets(scorer, cost, most)
    ways = {"forward": [True], "backward": [False], "stepwise": [True, False]}[search]
    return front(step for adds in ways for step in _greedy(scorer, adds, most))

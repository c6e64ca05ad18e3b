"""How much work default boosting may do. That follows from the table's size, so results repeat.

Work is counted in steps, each of which is roughly a nanosecond of one core.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from betahat.trees.boosting.presets import Preset

MOST_ROUNDS = 600  # at a rising rate; they go as far as 1,800 at a steady one
_FEWEST_ROUNDS = 30
_USUAL_ROUNDS = 150  # a plan is cut down until it can afford so many
_LEAST_WORK, _WORK_PER_VALUE, _MOST_WORK = 4e9, 2_000, 2.5e11
_FEWEST_LEAVES, _FEWEST_FOLDS = 4, 3
_ROWS_TO_SPARE = 250_000  # with more, the held-out tenth is worth less than further rounds


class Plan(NamedTuple):
    presets: list[Preset]
    n_folds: int
    refits: bool  # on all the rows, once the rounds are known


@dataclass(frozen=True)
class Budget:
    n_rows: int
    n_features: int
    n_bins: int  # of all the features together
    n_outputs: int

    @property
    def total(self) -> float:
        n_values = self.n_rows * self.n_features * self.n_outputs
        return min(_LEAST_WORK + _WORK_PER_VALUE * n_values, _MOST_WORK)

    def _leaves(self, preset: Preset) -> int:
        limits = preset.limits
        most = min(limits.max_leaf_nodes or self.n_rows, 2 ** min(limits.max_depth or 31, 31))
        return max(min(most, self.n_rows // (limits.min_samples_leaf or 1)), 2)

    def _reading(self, preset: Preset) -> float:
        """One tree's work on the rows."""
        return self.n_rows * (8 + self.n_features) * (1 + math.log2(self._leaves(preset))) / 6

    def _searching(self, preset: Preset) -> float:
        """One tree's work on the histograms."""
        return self._leaves(preset) * (60 * self.n_features + 1.4 * self.n_bins)

    def per_round(self, plan: Plan, preset: Preset) -> float:
        n_trees = self.n_outputs * (plan.n_folds + plan.refits)
        return n_trees * (self._reading(preset) + self._searching(preset))

    def _affords(self, plan: Plan, rounds: int) -> bool:
        return rounds * sum(self.per_round(plan, each) for each in plan.presets) <= self.total

    def _smaller(self, preset: Preset) -> Preset:
        """With half the leaves, if it is those and not the rows that take the time."""
        leaves = self._leaves(preset)
        if leaves <= _FEWEST_LEAVES or self._searching(preset) < self._reading(preset):
            return preset
        limits = replace(preset.limits, max_leaf_nodes=max(leaves // 2, _FEWEST_LEAVES))
        return replace(preset, limits=limits)

    def plan(self, presets: list[Preset], n_folds: int, is_over_time: bool, resizes: bool) -> Plan:
        """The fullest that it can afford. `resizes` says that the caller left the trees' size open."""
        plan = Plan(presets, n_folds, refits=n_folds == 1)
        while resizes and not self._affords(plan, _USUAL_ROUNDS):
            if (smaller := list(map(self._smaller, plan.presets))) == plan.presets:
                break
            plan = plan._replace(presets=smaller)
        if not self._affords(plan, _USUAL_ROUNDS):
            plan = plan._replace(n_folds=min(n_folds, _FEWEST_FOLDS))
        is_large = self.n_rows > _ROWS_TO_SPARE  # such tables use all the rounds that they get
        wanted = 2 * _USUAL_ROUNDS if is_large else _USUAL_ROUNDS
        if is_large and not is_over_time and not self._affords(plan, MOST_ROUNDS):
            plan = plan._replace(refits=False)
        if not self._affords(plan, wanted):
            plan = plan._replace(presets=[p for p in plan.presets if not p.random_cuts])
        return plan

    def paced(self, plan: Plan, preset: Preset, work: float) -> tuple[Preset, int]:
        """The most rounds that `work` pays for, after the preset with rates that suit so few."""
        rounds = min(max(int(work / self.per_round(plan, preset)), _FEWEST_ROUNDS), MOST_ROUNDS)
        rate = min(preset.rate * max(_USUAL_ROUNDS / rounds, 1), 0.5)
        return replace(preset, rate=round(rate, 3), steady_rounds=rounds // 3), rounds

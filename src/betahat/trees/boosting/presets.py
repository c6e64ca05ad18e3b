"""The kinds of tree that boosting grows, under whatever the caller fixed.

No one kind suits all data: smooth, nearly additive signals want tiny trees with random cuts, and
sharp interactions want large, greedy ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.tags import tagged
from betahat.families.losses import LOSSES, Loss, Pinball
from betahat.trees.boosting.folds import MOST_ROWS_FOR_FOLDS
from betahat.trees.engine.limits import Limits

_MOST_RISE = 6  # of a learning rate


@tagged("BoostSettings")
@dataclass(frozen=True)
class BoostSettings:
    limits: Limits
    n_estimators: int | None
    learning_rate: float | None
    subsample: float | None
    l2: float | None
    loss: str
    quantile: float
    directions: tuple[int, ...]
    random_state: int
    power: float | None = None
    several_quantiles: tuple[float, ...] = ()  # fitted in turn, each in the place of `quantile`

    @property
    def objective(self) -> Loss:
        """The loss that `loss` names."""
        kind = LOSSES[self.loss]
        if kind is Pinball:
            return Pinball(self.quantile)
        return kind() if self.power is None else kind(self.power)

    @property
    def quantiles(self) -> tuple[float, ...]:
        return self.several_quantiles or ((self.quantile,) if self.loss == "quantile" else ())


@tagged("Recipe")
@dataclass(frozen=True)
class Preset:
    """One kind of tree, with the learning rate and penalty that suit it.

    A fit that still gains after `steady_rounds` has little noise to fear, so its rate then rises.
    """

    limits: Limits
    rate: float
    subsample: float = 1.0
    l2: float = 0.0
    random_cuts: bool = False
    steady_rounds: int | None = None

    def rates(self, rounds: IntArray) -> FloatArray:
        """The learning rate in each of these rounds, which count from 0."""
        rise = np.square(rounds / (self.steady_rounds or np.inf))
        return np.minimum(self.rate * np.clip(rise, 1, _MOST_RISE), 1.0)

    def under(self, settings: BoostSettings) -> "Preset":
        """With whatever the caller fixed."""
        defaults = self.limits
        if settings.limits.max_depth is not None:
            defaults = replace(defaults, max_leaf_nodes=None)
        l2 = self.l2 if settings.l2 is None else settings.l2
        rate, subsample = settings.learning_rate or self.rate, settings.subsample or self.subsample
        return Preset(settings.limits.filled(defaults), rate, subsample, l2, self.random_cuts)


def plain_preset(n_rows: int) -> Preset:
    return Preset(Limits(max_leaf_nodes=31, min_samples_leaf=min(max(n_rows // 20, 1), 20)), 0.1)


def default_presets(
    n_rows: int, n_features: int, settings: BoostSettings, dispersion: float | None
) -> list[Preset]:
    """Under a link, `dispersion` is the gradients' variance over their Hessian."""
    quantile, noise = settings.quantile, max(dispersion or 1.0, 1.0)
    # A leaf needs some rows beyond its quantile.
    tail_rows = 0 if quantile == 0.5 else round(2 / min(quantile, 1 - quantile))

    def limits(leaves: int, min_leaf: int, share: float) -> Limits:
        return Limits(
            None,
            leaves,
            min(max(min_leaf, tail_rows), max(n_rows // 20, 1)),
            None,
            int(np.ceil(share * n_features)),
        )

    if n_rows > MOST_ROWS_FOR_FOLDS:
        return [
            Preset(limits(48, 20, 0.5), 0.08, l2=5 * noise),
            Preset(limits(12, 10, 1.0), 0.2, l2=3 * noise, random_cuts=True),
        ]
    if settings.loss == "log":
        return [
            Preset(limits(2, 2, 1.0), 0.4, l2=2.0, random_cuts=True),
            Preset(limits(12, 1, 0.6), 0.12, l2=2.0, random_cuts=True),
            Preset(limits(24, 2, 0.3), 0.1, l2=3.0),
        ]
    return [
        Preset(limits(2, 2, 1.0), 0.2, l2=2 * noise, random_cuts=True),
        Preset(limits(8, 2, 1.0), 0.08, l2=3 * noise, random_cuts=True),
        Preset(limits(24, 4, 0.4), 0.06, l2=5 * noise),
    ]

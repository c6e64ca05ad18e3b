"""An estimating equation for logit that is free of the bias of many small groups.

With T rows to a group, maximum likelihood overstates the slopes by a share of about 1/T, however many
groups there are. For the small groups of the largest effect, each outcome is instead compared with
its chance given the group's total, in which the effect cancels: that is conditional logit
(Chamberlain, 1980). For all other groups, Firth's adjustment removes the bias's leading term.
"""

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.design.design import Design
from betahat.linear.absorbed_glm.kernels.conditional import conditional_chances
from betahat.linear.absorbed_glm.working import Working
from betahat.lstsq.within import level_codes

_LARGEST_CONDITIONED = 100  # rows; past it, what the adjustment leaves is about 1 part in 10,000
_LEAST_CHANCE = 1e-13


class UnbiasedLogit:
    """An `Equation`."""

    def __init__(self, design: Design) -> None:
        self.design, self.y, self.codes = design, design.observed(), level_codes(design).codes
        frequencies, trials = design.selection.frequencies, design.trials()
        self.copies = np.ones(design.n_rows) if frequencies is None else frequencies
        self.trials = np.ones(design.n_rows) if trials is None else trials
        sizes = np.bincount(self.codes[0], self.copies * self.trials)
        is_small = sizes <= _LARGEST_CONDITIONED
        if trials is not None:
            is_whole = np.isclose([trials, trials * self.y], np.rint([trials, trials * self.y]))
            is_small &= is_whole.all()
        self.is_conditioned = is_small[self.codes[0]]
        rows = np.flatnonzero(self.is_conditioned)
        rows = rows[np.argsort(self.codes[0, rows], kind="stable")]
        self.by_trial = rows.repeat(np.rint((self.copies * self.trials)[rows]).astype(np.int64))
        self.starts = np.append(0, np.rint(sizes[is_small]).astype(np.int64).cumsum())
        totals = np.bincount(self.codes[0], self.copies * self.trials * self.y)
        self.totals = np.rint(totals[is_small]).astype(np.int64)
        # Given their total, T outcomes vary as T / (T - 1) times their means do (Hájek, 1964).
        self.widening = np.where(is_small, sizes / np.maximum(sizes - 1, 1), 1.0)[self.codes[0]]

    def _chances(self, eta: FloatArray) -> FloatArray:
        """Of success, and of failure."""
        chances = np.maximum(special.expit([eta, -eta]), _LEAST_CHANCE)
        given_total = np.empty((2, self.by_trial.size))
        work = np.empty((_LARGEST_CONDITIONED + 2,) * 2)
        plain = np.minimum(chances[0, self.by_trial], 1 - _LEAST_CHANCE)
        conditional_chances(plain, self.starts, self.totals, work, given_total)
        chances[:, self.by_trial] = np.maximum(given_total, _LEAST_CHANCE)
        return np.asarray(chances)

    def __call__(self, eta: FloatArray) -> Working:
        success, failure = self._chances(eta)
        variance = success * failure * self.widening
        information, leverage = variance * self.trials * self.copies, np.zeros(eta.size)
        for place, codes in enumerate(self.codes):
            share = variance / np.bincount(codes, information)[codes]  # that of one trial
            leverage += share if place else np.where(self.is_conditioned, 0.0, share)
        score = self.y * failure - (1 - self.y) * success + leverage * (failure - success) / 2
        given = self.design.selection.weights
        weights = variance * self.trials * (1.0 if given is None else given)
        step, first = score / variance, self.codes[0]
        # A conditioned group has no effect to move.
        drift = np.bincount(first, weights * step) / np.bincount(first, weights)
        step -= np.where(self.is_conditioned, drift[first], 0.0)
        return Working(eta, eta - self.design.offset() + step, weights, np.nan)

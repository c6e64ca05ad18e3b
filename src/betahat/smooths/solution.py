"""Penalised estimates, and joint tests that allow for what the penalty leaves of each direction."""

import dataclasses
import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.results import HypothesisTest
from betahat.core.tags import tagged
from betahat.inference.inference import Inference
from betahat.inference.variability import Landmarks
from betahat.inference.variance_estimator import VarianceEstimator
from betahat.lstsq.solve import Solution


@tagged("PenalisedSolution")
@dataclass(frozen=True, eq=False)
class PenalisedSolution(Solution):
    """R'R is the information plus the penalty, so Q'Q falls short of the identity."""

    data_share: FloatArray  # Q'Q

    @property
    def gram(self) -> FloatArray:
        return self.data_share

    @property
    def edf(self) -> float:
        return float(self.data_share.trace())

    @property
    def n_parameters(self) -> int:
        return round(self.edf)

    @property
    def edf_by_column(self) -> FloatArray:
        """For each design column; 0 for an aliased one."""
        edf = np.einsum("ij,ji->i", self.r_inverse @ self.data_share, self.r)
        return np.nan_to_num(self.per_column(edf))


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothVariance(VarianceEstimator):
    """One whose df for a row are interpolated between those of the predictions at the knots."""

    landmarks: FloatArray  # a direction of unit length for each coefficient

    @functools.cached_property
    def summarised(self) -> VarianceEstimator:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        landmarks = fields.pop("landmarks")
        plain = VarianceEstimator(**fields | {"directions": landmarks}).summarised
        summary, rank = plain.summary, len(landmarks)
        if self.exact is not None and isinstance(summary, Landmarks):
            # A basis function net of the earlier ones is like no prediction, and gets the typical df.
            at_knots = summary.inverse_df[:rank]
            typical = np.full(rank, np.median(at_knots))
            summary = replace(summary, inverse_df=np.append(at_knots, typical))
        return replace(plain, directions=self.directions, summary=summary)


@dataclass(frozen=True, eq=False, kw_only=True)
class PenalisedInference(Inference):
    is_penalised: BoolArray  # for each kept column

    def wald(
        self, name: str, basis: FloatArray, gap: FloatArray, involved: BoolArray
    ) -> HypothesisTest:
        """On as many directions as the restrictions have effective df (Wood, 2013).

        The rest are shrunk to nothing whatever the data, and would only drown the evidence.
        """
        if not (involved & self.is_penalised).any():
            return super().wald(name, basis, gap, involved)
        shares, axes = np.linalg.eigh(basis @ self.solution.gram @ basis.T)
        informed = axes[:, -max(math.ceil(shares.sum() - 0.05), 1) :].T
        return super().wald(name, informed @ basis, informed @ gap, involved)

"""What a single tree and a forest share where the outcome is classes."""

from dataclasses import dataclass

from betahat.core.arrays import FloatArray
from betahat.design.encoding import Encoded, RowIndex
from betahat.model.classes import Classifier
from betahat.model.votes import VoteCalibration, as_predictors
from betahat.trees.base import TreeModel


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class VotingTrees(TreeModel, Classifier):
    """Leaves hold the outcome's mean, or each class's share. The trees' mean is the vote."""

    _vote_calibration: VoteCalibration | None = None  # None where votes are probabilities

    def _validate(self) -> None:
        super()._validate()
        if self._trees.n_classes != len(self.classes):
            raise ValueError("its leaves do not hold the classes of its outcome")
        if self._vote_calibration is not None:
            self._vote_calibration.validate(len(self.classes))

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        means = super()._predict_encoded(encoded, rows, count)
        if not self.classes:
            return means
        calibration = self._vote_calibration
        return as_predictors(means if calibration is None else calibration(means))

    def _shapley_values(self, matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
        baseline, parts = super()._shapley_values(matrix)
        if self._vote_calibration is not None:
            baseline, parts = self._vote_calibration.carried(baseline, parts)
        return (baseline[1:], parts[:, 1:]) if len(self.classes) == 2 else (baseline, parts)

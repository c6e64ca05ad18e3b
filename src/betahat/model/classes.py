"""What a model gains where its outcome is one of some classes."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from betahat.core.arrays import Array, BoolArray, FloatArray
from betahat.core.caller import option
from betahat.core.errors import OptionError, abbreviate
from betahat.core.options import confidence_level, flag, strict_options
from betahat.core.warning import warn
from betahat.data.column import FLAG_LEVELS
from betahat.data.frames import Frame, FrameKind
from betahat.data.inputs import as_table
from betahat.data.table import Data
from betahat.design.blueprint import Outcome
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.families.binomial import LOGISTIC
from betahat.families.family import Family
from betahat.families.metrics import LOG_LOSS, Metric, class_lines
from betahat.model.base import Model, offsets_at
from betahat.model.calibration import SetCalibration
from betahat.model.columns import line_names, membership_names
from betahat.model.decisions import Costs, decide
from betahat.model.fit_stats import FitStats, class_stats_of, class_sums
from betahat.model.lazy_rows import by_parts
from betahat.model.new_rows import columns_read


def classes_of(outcome: Outcome) -> tuple[Any, ...]:
    """Of labels, booleans, or zeros and ones, in the type that the user's column had."""
    if outcome.kind != "labels":
        return (False, True) if outcome.classes == FLAG_LEVELS else (0, 1)
    if outcome.labels_from == "flag":
        return tuple(label == FLAG_LEVELS[1] for label in outcome.classes)
    if outcome.labels_from == "number":
        are_whole = all(label.lstrip("-").isdecimal() for label in outcome.classes)
        return tuple(map(int if are_whole else float, outcome.classes))
    return outcome.classes


def probability_columns(classes: Sequence[Any], probabilities: FloatArray) -> dict[str, Any]:
    """For a table, from a column of `probabilities` for each class."""
    return dict(zip(line_names({"class": classes}), probabilities.T, strict=True))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Classifier(Model):
    """For a class of models some of whose fits predict classes.

    A fit does so where its outcome has classes. `_predict_encoded` then gives the log odds of the
    second class or, for more than two, a line for each class of its log probability plus any
    constant. A model that gives something else overrides `_family` or `_inverse_link`.
    """

    @property
    def classes(self) -> tuple[Any, ...]:
        """The outcome's classes, sorted unless declared; of two, `predict` is for the second.

        It is empty where the outcome is an amount.
        """
        outcome = self._blueprint.outcome
        if outcome.kind != "labels" and self._family.outcome_kind != "binary":
            return ()
        return classes_of(outcome)

    @property
    def _classifies(self) -> bool:
        return bool(self.classes) and self._blueprint.outcome.kind != "successes"

    @property
    def _family(self) -> Family:
        return LOGISTIC if self._blueprint.outcome.classes else super()._family

    @property
    def family(self) -> str:
        """The distribution that the fit assumes of the outcome: "gaussian" for least squares."""
        return "multinomial" if len(self.classes) > 2 else super().family

    @property
    def _metric(self) -> Metric:
        return LOG_LOSS if self._classifies else super()._metric

    @property
    def _lines(self) -> dict[str, tuple[Any, ...]]:
        return {"class": self.classes} if len(self.classes) > 2 else super()._lines

    def _inverse_link(self, predictors: FloatArray) -> FloatArray:
        if len(self.classes) > 2:
            return np.asarray(special.softmax(predictors, axis=0))
        return super()._inverse_link(predictors)

    def _training_probabilities(self, design: Design) -> FloatArray:
        """In fitting order."""
        rows = design.selection.positions
        predictors = self._predict_held_out(design.encoded, rows)
        return self._comparable(design.observed(), predictors, offsets_at(design.encoded, rows))[1]

    def _residuals_of(self, design: Design) -> FloatArray:
        if len(self.classes) <= 2:
            return super()._residuals_of(design)
        is_observed = design.observed() == np.arange(len(self.classes))[:, None]
        return np.asarray(is_observed - self._training_probabilities(design))

    def _stats_on(self, rows: Rows) -> FitStats:
        if not self._classifies:
            return super()._stats_on(rows)
        model = self._detached()

        def sums(part: Design) -> FloatArray:
            return class_sums(
                part.observed(), model._training_probabilities(part), part.selection.weights
            )

        return class_stats_of(rows.summed(sums))

    def _require_classes(self) -> None:
        if not self.classes:
            name = self._blueprint.response
            raise OptionError(
                f"{name} was fitted as a number, so it has no classes. Use predict() or, if its"
                f" numbers stand for classes, fit factor({name})."
            )

    @strict_options
    def predict_class(
        self, data: Data, *, threshold: float | None = None, costs: Costs = None
    ) -> Array:
        """Each row's likeliest class; None where a row cannot be predicted.

        Args:
            data: The rows to predict.
            threshold: Of two classes, the second is chosen where its probability exceeds this.
            costs: The class with the least expected cost is chosen. Give the cost of missing a
                class, as in {"fraud": 20}, or that of one error, as in {("fraud", "ok"): 20} for
                fraud that is called ok. Other errors cost 1. A matrix has a row for each actual class.

        Examples:
            >>> import betahat as bh
            >>> model = bh.glm("sex ~ body_mass_g", bh.example("penguins"))
            >>> new = {"body_mass_g": [3000, 4000, 5000]}
            >>> model.predict_class(new).tolist()
            ['female', 'female', 'male']
            >>> model.predict_class(new, costs={"male": 2}).tolist()
            ['female', 'male', 'male']
        """
        self._require_classes()
        places = decide(np.asarray(self.predict(data)).T, self.classes, threshold, costs)
        if (places < 0).any():
            return np.array([*self.classes, None], object)[places]
        return np.array(self.classes)[places]

    @strict_options
    @by_parts
    def predict_set(self, data: Data, *, level: float = 0.95, by_class: bool = True) -> Frame:
        """For each row, a set of classes that holds its own with probability `level`.

        The columns are set, size, and in_a for each class a. The sets are conformal: calibrated on
        rows that the model had not seen. The likeliest class is always in. With `by_class` the level
        holds for the rows of each class, however rare. Without it, sets are smaller and the level
        holds only on average.

        Examples:
            >>> import betahat as bh
            >>> model = bh.glm("species ~ flipper_length_mm", bh.example("penguins"))
            >>> model.predict_set({"flipper_length_mm": [175, 195, 220]})["set"].to_list()
            [['Adelie'], ['Adelie', 'Chinstrap'], ['Gentoo']]
        """
        self._require_classes()
        level, by_class = confidence_level(level), flag("by_class", by_class)
        if not self._classifies:
            raise OptionError(
                f"{self._blueprint.response} holds shares, not one class for each row. Use"
                " predict_interval()."
            )
        calibration, table = self._calibrated(), as_table(data, columns_read(self._blueprint))
        assert isinstance(calibration, SetCalibration)
        members = calibration.members(class_lines(self.predict(table).T), level, by_class)
        if by_class:
            self._warn_of_rare_classes(calibration, level)
        columns = dict(zip(membership_names(self.classes), members, strict=True))
        sets = _listed(self.classes, members, table.frames)
        return table.frame({"set": sets, "size": members.sum(axis=0)} | columns)

    def _warn_of_rare_classes(self, calibration: SetCalibration, level: float) -> None:
        pairs = zip(self.classes, calibration.by_class, strict=True)
        if rare := [str(label) for label, of_class in pairs if not of_class.reaches(level)]:
            warn(
                f"Every set holds {abbreviate(rare)}, since it takes"
                f" {math.ceil(level / (1 - level) - 1e-9):,} held-out rows of a class to rule it out"
                f" at {level * 100:g}%. Lower the level, or let it hold only on average with"
                f" {option('by_class', False)}."
            )

    @strict_options
    def predict_interval(
        self, data: Data, *, level: float = 0.95, original_units: bool = False
    ) -> Frame:
        """Columns prediction, low and high, calibrated on rows that the model had not seen.

        The intervals widen where errors are larger, and hold for rows like the training rows.
        Classes have no interval, so for them this is `predict_set`.
        """
        if self._classifies and not original_units:
            return self.predict_set(data, level=level)
        if self._classifies:
            raise OptionError(f"Classes have no units. Remove {option('original_units')}.")
        return super().predict_interval(data, level=level, original_units=original_units)


def _listed(classes: Sequence[Any], members: BoolArray, frames: FrameKind) -> Any:
    """Each row's classes as a list. Few of the sets are distinct, so each is written once."""
    packed = np.ascontiguousarray(np.packbits(members, axis=0).T)
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    sets = [list(itertools.compress(classes, members[:, row])) for row in firsts]
    if frames == "pandas":
        return [sets[place].copy() for place in places]
    import polars as pl

    return pl.Series(sets).gather(places)

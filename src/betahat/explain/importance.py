"""How much each predictor matters to a model's predictions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError, OptionError
from betahat.core.options import one_of
from betahat.core.progress import progress
from betahat.core.results import Plottable
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Data
from betahat.design.blueprint import Blueprint
from betahat.design.encoding import Encoded
from betahat.formula.time_functions import inputs_of
from betahat.model.absent_classes import refit_on_fold
from betahat.model.base import Model, offsets_at
from betahat.model.new_rows import rows_with_outcomes
from betahat.resampling.folds import generator, inner_folds, scoring_weights

_MOST_ROWS = 20_000
_ENOUGH_HELD_OUT = 2_000


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Plottable):
    """Predictors from the most important down; `importance["x"]` gives one's value."""

    _measure: str
    _rows_used: str
    names: tuple[str, ...]
    values: FloatArray
    std_errors: FloatArray
    _frames: FrameKind

    @property
    def description(self) -> str:
        """What was measured, and on which rows."""
        return f"{self._measure.capitalize()}, {self._rows_used}"

    def __getitem__(self, name: str) -> float:
        return float(self.values[self.names.index(one_of("predictor", name, self.names))])

    def _columns(self) -> dict[str, Any]:
        """The columns of `table`, by name."""
        return {"predictor": self.names, "importance": self.values, "std_error": self.std_errors}

    @property
    def table(self) -> Frame:
        """Columns predictor, importance and std_error."""
        return make_frame(self._columns(), self._frames)


def _ranked(
    model: Model, measure: str, where: str, names: list[str], values: FloatArray, errors: FloatArray
) -> Importance:
    order = np.argsort(-values, kind="stable")
    return Importance(
        measure,
        where,
        tuple(names[index] for index in order),
        values[order],
        errors[order],
        model._frames,
    )


def variables_by_column(blueprint: Blueprint) -> dict[str, list[int]]:
    """A column is shuffled in every variable that is made from it."""
    groups: dict[str, list[int]] = {}
    for index, node in enumerate(blueprint.variable_nodes):
        for name in inputs_of(node):
            groups.setdefault(name, []).append(index)
    return groups


def importance(model: Model, data: Data, method: str, random_state: int) -> Importance:
    if one_of("method", method, ("permutation", "error_reduction")) == "error_reduction":
        if not hasattr(model, "error_reduction") or data is not None:
            raise OptionError(
                "Error reduction is measured on a tree model's own splits, without data=. Use"
                " method='permutation'."
            )
        shares = model.error_reduction()
        values = np.array(list(shares.values()))
        return _ranked(
            model,
            "share of the fall in error",
            "on the training rows",
            list(shares),
            values,
            values * np.nan,
        )
    groups, rng = variables_by_column(model._blueprint), generator(random_state)
    members = list(groups.values())
    if data is not None:
        encoded, rows, (outcome, trials) = rows_with_outcomes(
            model._blueprint, data, model._keeps_missing
        )
        weights = np.ones(rows.size) if trials is None else trials[rows] / trials[rows].mean()
        rises = _row_rises(model, encoded, rows, outcome[rows], weights, members, rng)
        where = "on the given rows"
    elif (
        by_tree := model._out_of_bag_losses(design := model._training_rows().sampled, members)
    ) is not None:
        rises = by_tree[~np.isnan(by_tree).any(axis=1)].T
        where = "out of bag" if model._classifies else "for each tree, out of bag"
    else:
        folds = inner_folds(design, 5, random_state)
        parts = []
        weights = scoring_weights(design)
        if not folds:
            raise DataError("There are too few rows to hold any out. Pass a test set as data=.")
        for fold in reversed(folds):
            part, rows = design.restricted(fold.train), design.selection.positions[fold.test]
            outcome = part.response[rows]
            parts.append(
                _row_rises(
                    refit_on_fold(model, part),
                    part.encoded,
                    rows,
                    outcome,
                    weights[fold.test],
                    members,
                    rng,
                )
            )
            if sum(done.shape[1] for done in parts) >= _ENOUGH_HELD_OUT:
                break
        rises, where = np.hstack(parts), "on rows held out of refits"
    errors = rises.std(axis=1) / np.sqrt(max(rises.shape[1] - 1, 1))
    return _ranked(
        model,
        f"rise in mean {model._metric.loss_name} when shuffled",
        where,
        list(groups),
        rises.mean(axis=1),
        errors,
    )


def _row_rises(
    model: Model,
    encoded: Encoded,
    rows: IntArray,
    outcome: FloatArray,
    weights: FloatArray,
    groups: list[list[int]],
    rng: np.random.Generator,
) -> FloatArray:
    """For each group of variables and each row, the rise in its weighted loss."""
    chosen = np.sort(rng.permutation(rows.size)[:_MOST_ROWS])
    values, outcome = [variable[..., rows[chosen]] for variable in encoded.values], outcome[chosen]
    offsets = offsets_at(encoded, rows[chosen])
    repeats = min(max(5_000 // chosen.size, 1), 10)
    copies = np.tile(np.arange(chosen.size), repeats)
    base = [variable[..., copies] for variable in values]

    def losses(group: list[int]) -> FloatArray:
        order = np.concatenate([rng.permutation(chosen.size) for _ in range(repeats)])
        shuffled = tuple(
            values[index][..., order] if index in group else kept for index, kept in enumerate(base)
        )
        predictions = model._predict_held_out(
            replace(encoded, values=shuffled), np.arange(copies.size)
        )
        advance(1)
        by_repeat = [
            model._metric.loss(*model._comparable(outcome, repeat, offsets))
            for repeat in np.split(predictions, repeats, axis=-1)
        ]
        return np.asarray(np.mean(by_repeat, axis=0))

    with progress("Shuffling predictors", len(groups) + 1) as advance:
        table = np.array([losses(group) for group in [[], *groups]])
    return (table[1:] - table[0]) * weights[chosen]

"""How much an analysis fits and compares. That follows from the table's size, so results repeat.

The limits keep a comparison to about eight seconds of one core; benchmarks/sweep.py measures it.
"""

from dataclasses import dataclass

from betahat.core.errors import DataError
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.model.class_limits import MOST_LINEAR_CLASSES, require_plausible_classes

MOST_COEFFICIENTS = 400  # of a multinomial model, or from the factors of a dot
_REFIT_WORK = 4e7  # rows times squared columns, for a fix that fits another kind of model
_MOST_ROWS, _FEWEST_ROWS = 20_000, 1_000
_TREE_WORK = 140_000
_LINEAR_WORK = 3e8  # rows times squared coefficients
_NEIGHBOR_WORK = 1e9  # squared rows times columns
_WORK_OF_A_ROW = 5  # what a tree spends on a row whatever its width, in predictors
_LEVELS_TO_A_PREDICTOR = 8  # a tree sorts a factor's levels at every split
_SEPARATED = 3  # where columns give the outcome away, boosting never stops early
_FEW_COLUMNS = 30  # among more, a search for neighbours reads every row
_MOST_BOOSTED_LOGITS = 10


def affords_other_kinds(design: Design) -> bool:
    """Among the fixes. A robust, additive or mixed fit costs dozens of plain ones."""
    return design.n_rows * design.blueprint.width**2 <= _REFIT_WORK


def require_few_coefficients(rows: Rows) -> None:
    """Of a multinomial model."""
    n_classes, width = len(rows.blueprint.outcome.classes), rows.blueprint.width
    if (size := (n_classes - 1) * width) > MOST_COEFFICIENTS:
        require_plausible_classes(rows, MOST_LINEAR_CLASSES)
        raise DataError(
            f"With {n_classes} classes and {width:,} columns, the model has {size:,} coefficients,"
            f" and an analysis takes up to {MOST_COEFFICIENTS}. Merge classes or use fewer terms;"
            " or, to predict, use ridge or forest."
        )


@dataclass(frozen=True)
class Budget:
    n_available: int  # rows
    n_predictors: int
    n_columns: int  # with a dummy for each level
    n_logits: int  # 1, unless there are more than two classes
    is_separated: bool = False

    @classmethod
    def of(cls, design: Design, is_separated: bool) -> "Budget":
        plan = design.blueprint
        n_logits = max(len(plan.outcome.classes) - 1, 1)
        return cls(design.n_rows, len(plan.variables), plan.width, n_logits, is_separated)

    @property
    def _tree_work(self) -> float:
        """For each row."""
        levels = (self.n_columns - self.n_predictors - 1) / _LEVELS_TO_A_PREDICTOR
        work = (self.n_predictors + levels + _WORK_OF_A_ROW) * self.n_logits
        return work * _SEPARATED if self.is_separated else work

    @property
    def _linear_work(self) -> int:
        """For each row."""
        return max(self.n_columns * self.n_logits, 1) ** 2

    @property
    def n_rows(self) -> int:
        affordable = min(_TREE_WORK / self._tree_work, _LINEAR_WORK / self._linear_work)
        return min(max(int(affordable), _FEWEST_ROWS), _MOST_ROWS, self.n_available)

    def affords(self, model: str) -> bool:
        rows = self.n_rows
        trees, linear = rows * self._tree_work / _TREE_WORK, rows * self._linear_work / _LINEAR_WORK
        # A penalised path for several classes takes far more steps than its rows explain.
        path = (self.n_logits > 1) * self.n_logits**2 * self.n_columns * (1 + rows / 1_000)
        limits = {
            "bagging": trees <= 0.2,  # a forest is nearly the same model
            "boost": trees <= 2 and self.n_logits <= _MOST_BOOSTED_LOGITS,
            "knn": self.n_columns <= _FEW_COLUMNS or rows**2 * self.n_columns <= _NEIGHBOR_WORK,
            "lasso": linear <= 1 and path <= 200,
            "ridge": linear <= 2 and path <= 600,
            "gam": linear <= 1,
        }
        return limits.get(model, True)

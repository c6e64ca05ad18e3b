"""What every fit of a formula shares, whether it predicts rows or forecasts periods."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from betahat.core.results import NOT_SAVED, Plottable
from betahat.data.frames import FrameKind
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.design.selection import SampleSummary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Plottable, ABC):
    """A frozen value, which a model file can hold. `kind` is its name in the registry.

    Beside that value, it refers to its training rows until it is saved.
    """

    _blueprint: Blueprint
    _sample: SampleSummary
    _rows: Rows | None = field(default=None, metadata=NOT_SAVED)
    # If a search chose its formula, that search, which validation must repeat in each fold.
    _chooser: Callable[[Design], Any] | None = field(default=None, metadata=NOT_SAVED)

    kind: ClassVar[str]

    @abstractmethod
    def _validate(self) -> None:
        """Raise ValueError if the parts do not fit together, as they might not after loading."""

    @property
    def formula(self) -> str:
        """The model's formula, as text."""
        return self._blueprint.formula

    @property
    def _design(self) -> Design | None:
        """The training rows, if it has them and they are all in memory."""
        return None if self._rows is None else self._rows.only_part

    @property
    def _frames(self) -> FrameKind:
        """Whether tables come back as pandas or as polars."""
        return "polars" if self._rows is None else self._rows.frames

    @property
    def _is_in_parts(self) -> bool:
        """Whether it has its rows, and they are read part by part."""
        return self._rows is not None and self._design is None

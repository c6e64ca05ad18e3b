"""What every fit of a formula shares, whether it predicts rows or forecasts periods."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from betahat.core.results import Plottable
from betahat.design.blueprint import Blueprint
from betahat.design.selection import SampleSummary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Plottable, ABC):
    """A frozen value, which a model file can hold. `kind` is its name in the registry."""

    _blueprint: Blueprint
    _sample: SampleSummary

    kind: ClassVar[str]

    @abstractmethod
    def _validate(self) -> None:
        """Raise ValueError if the parts do not fit together, as they might not after loading."""

    @property
    def formula(self) -> str:
        """The model's formula, as text."""
        return self._blueprint.formula

"""What the models share that are fitted with a family and a link, with or without a penalty."""

import functools
from dataclasses import dataclass, replace
from typing import Any

from betahat.families.catalogue import FAMILIES
from betahat.families.family import Family
from betahat.families.links import LINKS
from betahat.model.classes import Classifier


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FamilyModel(Classifier):
    """It holds its family by name, as a model file does."""

    link: str
    _family_name: str
    _given_parameter: float | None
    _parameter: float | None
    _is_binary: bool  # whether each row's outcome is one of two classes

    @functools.cached_property
    def _family(self) -> Family:
        return FAMILIES[self._family_name](LINKS[self.link], self._parameter)

    @property
    def _given_family(self) -> Family:
        """Without any parameter that was estimated, which a refit must estimate again."""
        return replace(self._family, parameter=self._given_parameter)

    @property
    def theta(self) -> float | None:
        """That of a negative binomial, whose variance is mean + mean^2 / theta; otherwise None."""
        return self._parameter if self._family.parameter_name == "theta" else None

    def _validate_link(self) -> None:
        if self.link not in FAMILIES[self._family_name].links:
            raise ValueError("its family has no such link")


def family_fields(given: Family, fitted: Family, is_binary: bool) -> dict[str, Any]:
    return {
        "link": given.link.name,
        "_family_name": given.name,
        "_given_parameter": given.parameter,
        "_parameter": fitted.parameter,
        "_is_binary": is_binary,
    }

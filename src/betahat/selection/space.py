"""The formulas that some terms can make."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from betahat.core.caller import option
from betahat.core.errors import OptionError, suggest
from betahat.formula.syntax import Node, Operation
from betahat.formula.terms import Terms

Subset = frozenset[int]
"""Positions among the terms of the largest formula."""


def term_text(variables: Iterable[Node]) -> str:
    return ":".join(
        f"({node.text})" if isinstance(node, Operation) else node.text for node in variables
    )


def formula_text(like: Terms, terms: Sequence[str]) -> str:
    """With the outcome, intercept and offsets of `like`."""
    constant = ["0"] if not like.intercept else [] if terms else ["1"]
    offsets = (f"offset({node.text})" for node in like.offsets)
    return f"{like.response.text} ~ {' + '.join([*constant, *terms, *offsets])}"


@dataclass(frozen=True, eq=False)
class Space:
    """Marginality is kept: an interaction comes only with those of its parts that `largest` has."""

    largest: Terms
    keep: tuple[str, ...] = ()

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        variables = self.largest.variables
        return tuple(term_text(variables[index] for index in term) for term in self.largest.terms)

    @functools.cached_property
    def parts(self) -> tuple[Subset, ...]:
        """For each term, those that it needs."""
        sets = list(map(set, self.largest.terms))
        return tuple(
            frozenset(index for index, other in enumerate(sets) if other < term) for term in sets
        )

    @functools.cached_property
    def dependents(self) -> tuple[Subset, ...]:
        """For each term, those that need it."""
        return tuple(
            frozenset(other for other, parts in enumerate(self.parts) if term in parts)
            for term in range(len(self.parts))
        )

    @property
    def everything(self) -> Subset:
        return frozenset(range(len(self.largest.terms)))

    @functools.cached_property
    def smallest(self) -> Subset:
        """The terms to keep, with their parts."""
        for name in set(self.keep) - set(self.names):
            raise OptionError(
                f"The formula has no term {name!r} for {option('keep')}. {suggest(name, self.names)}"
            )
        kept = frozenset(map(self.names.index, self.keep))
        return kept.union(*(self.parts[term] for term in kept))

    @property
    def free(self) -> list[int]:
        """The terms to choose among."""
        return sorted(self.everything - self.smallest)

    def addable(self, subset: Subset) -> list[int]:
        return [term for term in sorted(self.everything - subset) if self.parts[term] <= subset]

    def droppable(self, subset: Subset) -> list[int]:
        free = sorted(subset - self.smallest)
        return [term for term in free if subset.isdisjoint(self.dependents[term])]

    def terms(self, subset: Subset) -> Terms:
        """As its own text would give them, so that coefficients are named as that formula's are."""
        chosen = [self.largest.terms[term] for term in sorted(subset)]
        used = list(dict.fromkeys(index for term in chosen for index in term))
        return replace(
            self.largest,
            text=formula_text(self.largest, [self.names[term] for term in sorted(subset)]),
            variables=tuple(self.largest.variables[index] for index in used),
            terms=tuple(tuple(sorted(map(used.index, term))) for term in chosen),
        )

    def change(self, before: Subset, after: Subset) -> str:
        added = (f"+ {self.names[term]}" for term in sorted(after - before))
        dropped = (f"- {self.names[term]}" for term in sorted(before - after))
        return " ".join([*added, *dropped])

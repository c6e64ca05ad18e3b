"""Coefficients as a reader would name them: "Species: Gentoo", and not speciesGentoo."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from betahat.core.errors import OptionError
from betahat.design.blueprint import Blueprint
from betahat.formula.catalog import traits_of
from betahat.formula.syntax import NAME_PATTERN, Call, Name, Node, quote

# A string, a name in backticks, or a name with the bracket that would make it a function's.
_WORDS = re.compile(rf'"(?:\\.|[^"])*"|`(?:\\.|[^`])*`|{NAME_PATTERN}\(?')


class Labels:
    """The user's words, by name, and those that came with a file's columns."""

    def __init__(self, given: object, of_file: Mapping[str, str]) -> None:
        given = {} if given is None else given
        if not (
            isinstance(given, Mapping) and all(isinstance(text, str) for text in given.values())
        ):
            raise OptionError("labels takes text by name, as in labels={'wt': 'Weight in kg'}.")
        self._words = {**of_file, **{str(name): text for name, text in given.items()}}

    def of(self, name: str, default: str | None = None) -> str:
        return self._words.get(name, name if default is None else default)

    def of_level(self, heading: str, level: str) -> str:
        return f"{heading}: {self.of(level)}"

    def of_factor(self, name: str) -> str:
        """A name with a capital of its own, such as pH, stays as it is."""
        return self.of(name, name.capitalize() if name.islower() and len(name) > 2 else name)

    def of_expression(self, node: Node) -> str:
        if isinstance(node, Call) and node.function == "I":
            return self.of(node.text, self.of_expression(node.children[0]))
        words = {quote(name): self.of(name) for name in node.column_names()}
        return self.of(node.text, _WORDS.sub(lambda word: words.get(word[0], word[0]), node.text))


@dataclass(frozen=True)
class TermName:
    """`aliases` are what `keep` and `drop` may call it."""

    label: str
    aliases: frozenset[str]


def _factor_heading(node: Node, labels: Labels) -> str:
    if (isinstance(node, Name) or traits_of(node).makes_factor) and node.column_names():
        return labels.of(node.text, labels.of_factor(node.column_names()[0]))
    return labels.of_expression(node)


def term_names(blueprint: Blueprint, labels: Labels) -> dict[str, TermName]:
    """For each design column but the intercept."""

    def part(index: int, level: str) -> str:
        variable, node = blueprint.variables[index], blueprint.variable_nodes[index]
        if variable.kind == "factor":
            return labels.of(
                variable.name + level, labels.of_level(_factor_heading(node, labels), level)
            )
        return labels.of_expression(node) + (f": {level}" if level else "")

    names = {}
    for term in blueprint.terms:
        sources = {
            name for i in term.variables for name in blueprint.variable_nodes[i].column_names()
        }
        aliases = {term.name, *(sources if len(sources) == 1 else ())}
        for column, levels in zip(term.columns, blueprint.levels_of(term), strict=True):
            name = blueprint.column_names[column]
            label = " \N{MULTIPLICATION SIGN} ".join(map(part, term.variables, levels))
            names[name] = TermName(label, frozenset(aliases))
    return names

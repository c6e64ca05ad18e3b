"""Differences between scenarios, as combinations of a linear model's coefficients."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.threads import spans
from betahat.data.column import Column
from betahat.explain.scenarios import Population
from betahat.formula.blueprint import Term
from betahat.formula.encoding import Encoded, block_rows, encode_new
from betahat.formula.timeline import inputs_of
from betahat.linear.linear_model import Contrast, LinearModel

Settings = Mapping[str, Column]
"""Columns to replace, each with one value or one for each row."""
Link = Callable[[FloatArray], tuple[FloatArray, FloatArray]]
"""From predictions to the outcome's mean in other units, and that mean's derivative."""


def variables_using(model: LinearModel, name: str) -> set[int]:
    return {i for i, node in enumerate(model.blueprint.variable_nodes) if name in inputs_of(node)}


def terms_using(model: LinearModel, name: str) -> list[Term]:
    own = variables_using(model, name)
    return [term for term in model.blueprint.terms if not own.isdisjoint(term.variables)]


def partners_of(model: LinearModel, name: str) -> list[str]:
    """The other columns on which this one's effect depends."""
    nodes = model.blueprint.variable_nodes
    found = (
        other
        for term in terms_using(model, name)
        for i in term.variables
        for other in inputs_of(nodes[i])
    )
    return [other for other in dict.fromkeys(found) if other != name]


@dataclass(frozen=True, eq=False)
class Scenarios:
    model: LinearModel
    population: Population
    link: Link | None

    @functools.cached_property
    def _base(self) -> Encoded:
        return encode_new(self.model.blueprint, self.population.with_values({}))[0]

    def part(self, rows: np.ndarray) -> "Scenarios":
        return replace(self, population=self.population.part(rows))

    def encoded(self, settings: Settings) -> Encoded:
        table = self.population.with_values(settings)
        return encode_new(self.model.blueprint, table, self._base, settings.keys())[0]

    def contrast(
        self, name: str, low: Settings, high: Settings, per: FloatArray | float = 1.0
    ) -> Contrast:
        """The mean, over the rows, of the change in the prediction divided by `per`."""
        model, shares = self.model, self.population.shares / per
        before, after = self.encoded(low), self.encoded(high)
        if self.link is not None:
            return self._through_link(self.link, before, after, shares)
        gradient, solution = np.zeros(model.blueprint.width), model.solution
        for term in terms_using(model, name):
            for span in spans(shares.size, block_rows(len(term.columns))):
                change = np.subtract(
                    after.product(term, span), before.product(term, span), dtype=np.float64
                )
                gradient[term.columns] += change @ shares[span]
        estimate = gradient[solution.kept] @ solution.estimate
        if after.offset is not None and before.offset is not None:
            estimate += (after.offset - before.offset) @ shares
        return Contrast(float(estimate), gradient)

    def _through_link(
        self, link: Link, before: Encoded, after: Encoded, shares: FloatArray
    ) -> Contrast:
        model, estimate = self.model, 0.0
        gradient, no_shift = np.zeros(model.blueprint.width), np.zeros(model.blueprint.width)
        for encoded, sign in ((after, 1), (before, -1)):
            predictions = model.predict_held_out(encoded, np.arange(shares.size))
            means, slopes = link(
                predictions if encoded.offset is None else predictions + encoded.offset
            )
            estimate += sign * float(means @ shares)
            for span in spans(shares.size, block_rows(gradient.size)):
                encoded.fill(
                    span, block := np.empty((gradient.size, span.stop - span.start)), no_shift
                )
                gradient += sign * block @ (slopes * shares)[span]
        return Contrast(float(estimate), gradient)

"""Differences between scenarios, as combinations of a linear model's coefficients."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.threads import spans
from betahat.data.column import Column
from betahat.design.blueprint import Term
from betahat.design.encoding import Encoded, block_rows, encode_new
from betahat.explain.scenarios import Population
from betahat.explain.smearing import Smearing
from betahat.formula.time_functions import inputs_of
from betahat.inference.inference import Contrast
from betahat.linear.linear_model import LinearModel

Settings = Mapping[str, Column]
"""Columns to replace, each with one value or one for each row."""


def variables_using(model: LinearModel, name: str) -> set[int]:
    return {i for i, node in enumerate(model._blueprint.variable_nodes) if name in inputs_of(node)}


def terms_using(model: LinearModel, name: str) -> list[Term]:
    own = variables_using(model, name)
    return [term for term in model._blueprint.terms if not own.isdisjoint(term.variables)]


def partners_of(model: LinearModel, name: str) -> list[str]:
    """The other columns on which this one's effect depends."""
    nodes = model._blueprint.variable_nodes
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
    smearing: Smearing | None  # for differences in the outcome's original units

    @functools.cached_property
    def _base(self) -> Encoded:
        return encode_new(self.model._blueprint, self.population.with_values({}))[0]

    def part(self, rows: np.ndarray) -> "Scenarios":
        return replace(self, population=self.population.part(rows))

    def encoded(self, settings: Settings) -> Encoded:
        table = self.population.with_values(settings)
        return encode_new(self.model._blueprint, table, self._base, settings.keys())[0]

    def contrast(
        self, name: str, low: Settings, high: Settings, per: FloatArray | float = 1.0
    ) -> Contrast:
        """The mean, over the rows, of the change in the prediction divided by `per`."""
        model, shares = self.model, self.population.shares / per
        before, after = self.encoded(low), self.encoded(high)
        if self.smearing is not None:
            return self._smeared(self.smearing, before, after, shares)
        gradient, solution = np.zeros(model._blueprint.width), model._solution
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

    def _smeared(
        self, smearing: Smearing, before: Encoded, after: Encoded, shares: FloatArray
    ) -> Contrast:
        width = self.model._blueprint.width
        gradient, no_shift = np.zeros(width), np.zeros(width)
        low, high = smearing.summed(before, shares), smearing.summed(after, shares)
        for encoded, slopes in ((after, high.by_prediction), (before, -low.by_prediction)):
            for span in spans(shares.size, block_rows(width)):
                encoded.fill(span, block := np.empty((width, span.stop - span.start)), no_shift)
                gradient += block @ slopes[span]
        # Inference sees only the gradient, so that is lengthened to carry both uncertainties.
        alone = self.model._infer([Contrast(0.0, gradient)])["std_error"][0]
        if alone > 0:
            gradient *= np.sqrt(1 + smearing.variance_between(low, high) / alone**2)
        return Contrast(high.total - low.total, gradient)

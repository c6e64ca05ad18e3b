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
from betahat.families.links import Identity, Link
from betahat.formula.time_functions import inputs_of
from betahat.inference.inference import Contrast
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.model.base import Model

Settings = Mapping[str, Column]
"""Columns to replace, each with one value or one for each row."""


def variables_using(model: Model, name: str) -> set[int]:
    return {i for i, node in enumerate(model._blueprint.variable_nodes) if name in inputs_of(node)}


def terms_using(model: Model, name: str) -> list[Term]:
    variables = variables_using(model, name)
    return [term for term in model._blueprint.terms if not variables.isdisjoint(term.variables)]


def partners_of(model: Model, name: str) -> list[str]:
    """The other columns on which this one's effect depends."""
    nodes = model._blueprint.variable_nodes
    found = (
        other
        for term in terms_using(model, name)
        for i in term.variables
        for other in inputs_of(nodes[i])
    )
    return [other for other in dict.fromkeys(found) if other != name]


def _summed_columns(encoded: Encoded, weights: FloatArray) -> FloatArray:
    """The weighted sum, over the rows, of each design column."""
    width = encoded.blueprint.width
    sums, no_shift = np.zeros(width), np.zeros(width)
    for span in spans(weights.size, block_rows(width)):
        encoded.fill(span, block := np.empty((width, span.stop - span.start)), no_shift)
        sums += block @ weights[span]
    return sums


@dataclass(frozen=True, eq=False)
class Scenarios:
    """Means and differences are the outcome's, through `link`; with the identity, the linear predictor's."""

    model: LinearPredictorModel
    population: Population
    link: Link
    smearing: Smearing | None = None  # for differences in the outcome's original units

    @functools.cached_property
    def _base(self) -> Encoded:
        return encode_new(self.model._blueprint, self.population.with_values({}))[0]

    def part(self, rows: np.ndarray) -> "Scenarios":
        return replace(self, population=self.population.part(rows))

    @property
    def is_linear(self) -> bool:
        """Whether the differences are linear in the coefficients."""
        return self.smearing is None and isinstance(self.link, Identity)

    def is_additive(self, name: str) -> bool:
        """Whether a step between two values of the column does the same in every row."""
        model = self.model
        return self.is_linear and not (model._blueprint.offsets or partners_of(model, name))

    def enough_for(self, name: str, most: int) -> "Scenarios":
        """Up to `most` of the rows; one, if that settles any step between values of the column."""
        some = self.population.sampled(1 if self.is_additive(name) else most)
        return self if some is self.population else replace(self, population=some)

    def encoded(self, settings: Settings) -> Encoded:
        table = self.population.with_values(settings)
        return encode_new(self.model._blueprint, table, self._base, settings.keys())[0]

    def mean(self, settings: Settings) -> Contrast:
        """The mean prediction over the rows."""
        encoded, shares = self.encoded(settings), self.population.shares
        eta = self._linear_predictor(encoded)
        gradient = _summed_columns(encoded, shares * self.link.inverse_derivative(eta))
        return Contrast(float(self.link.inverse(eta) @ shares), gradient)

    def contrast(
        self, name: str, low: Settings, high: Settings, per: FloatArray | float = 1.0
    ) -> Contrast:
        """The mean, over the rows, of the change in the prediction divided by `per`."""
        model, shares = self.model, self.population.shares / per
        before, after = self.encoded(low), self.encoded(high)
        if self.smearing is not None:
            return self._smeared(self.smearing, before, after, shares)
        if not self.is_linear:
            return self._through_link(name, before, after, shares)
        gradient = self._change_in_columns(name, before, after, shares)
        estimate = model._inference.estimate_of(gradient)
        if after.offset is not None and before.offset is not None:
            estimate += float((after.offset - before.offset) @ shares)
        return Contrast(float(estimate), gradient)

    def _change_in_columns(
        self, name: str, before: Encoded, after: Encoded, weights: FloatArray
    ) -> FloatArray:
        sums = np.zeros(self.model._blueprint.width)
        for term in terms_using(self.model, name):
            for span in spans(weights.size, block_rows(len(term.columns))):
                change = np.subtract(
                    after.product(term, span), before.product(term, span), dtype=np.float64
                )
                sums[term.columns] += change @ weights[span]
        return sums

    def _linear_predictor(self, encoded: Encoded) -> FloatArray:
        eta = self.model._predict_held_out(encoded, np.arange(self.population.shares.size))
        return eta if encoded.offset is None else eta + encoded.offset

    def _through_link(
        self, name: str, before: Encoded, after: Encoded, shares: FloatArray
    ) -> Contrast:
        link, low, high = self.link, self._linear_predictor(before), self._linear_predictor(after)
        low_slope, high_slope = link.inverse_derivative(low), link.inverse_derivative(high)
        gradient = self._change_in_columns(name, before, after, shares * high_slope)
        gradient += _summed_columns(before, shares * (high_slope - low_slope))
        if (absorbed := self.model._absorbed_effects) is not None:  # they move with the slopes
            gradient -= absorbed.taken_up(before, shares * (high_slope - low_slope))
        return Contrast(float((link.inverse(high) - link.inverse(low)) @ shares), gradient)

    def _smeared(
        self, smearing: Smearing, before: Encoded, after: Encoded, shares: FloatArray
    ) -> Contrast:
        low, high = smearing.summed(before, shares), smearing.summed(after, shares)
        gradient = _summed_columns(after, high.by_prediction)
        gradient -= _summed_columns(before, low.by_prediction)
        # Inference sees only the gradient, so that is lengthened to carry both uncertainties.
        alone = self.model._infer([Contrast(0.0, gradient)])["std_error"][0]
        if alone > 0:
            gradient *= np.sqrt(1 + smearing.variance_between(low, high) / alone**2)
        return Contrast(high.total - low.total, gradient)

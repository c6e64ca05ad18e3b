"""Where a formula's outcome and predictors lie in time. Errors, rolling fits and validation all ask here."""

from dataclasses import dataclass

from betahat.design.roles import RoleNames
from betahat.formula.terms import Terms
from betahat.formula.time_functions import Window, inputs_of, is_known_ahead, window_of


@dataclass(frozen=True)
class Timing:
    """In periods, counted from a row's own."""

    outcome: Window
    latest_input: int  # the last period that any predictor reads
    unlagged: tuple[str, ...]  # the inputs that are not known until the outcome is

    @property
    def lead(self) -> int:
        """How long after its row the outcome is known."""
        return max(self.outcome.last, 0)

    @property
    def horizon(self) -> int:
        """From the last that the predictors know to the end of the outcome."""
        return max(self.outcome.last - self.latest_input, 0)

    @property
    def overlap(self) -> int:
        """With how many of the following rows a row's error may share its shocks."""
        return max(self.outcome.length, self.horizon) - 1

    @property
    def gap(self) -> int:
        """How many periods must separate a training row from a row that is predicted."""
        return max(self.lead, self.overlap + 1)

    @property
    def known_periods(self) -> int:
        """How many of the outcome's periods have already passed when the predictors are known."""
        return min(max(self.latest_input - self.outcome.first + 1, 0), self.outcome.length)


def timing_of(terms: Terms, roles: RoleNames) -> Timing:
    outcome = window_of(terms.response)
    if roles.horizon:  # a column made elsewhere, from the periods that follow its row
        outcome = Window(min(outcome.first + 1, roles.horizon), max(outcome.last, roles.horizon))
    reaches = {
        name: window_of(source).last
        for node in (*terms.offsets, *terms.variables)
        for name, source in inputs_of(node).items()
        if name != roles.unit and not is_known_ahead(source, roles.time)
    }
    return Timing(
        outcome,
        max(reaches.values(), default=min(outcome.first - 1, 0)),
        tuple(name for name, reach in reaches.items() if reach >= outcome.last),
    )

"""What a model gains whose assumptions can be checked on its estimating rows."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from betahat.core import upward
from betahat.core.options import strict_options
from betahat.data.frames import Frame
from betahat.data.table import Data
from betahat.design.absorbed import terms_absorbing
from betahat.design.assembly import assemble
from betahat.design.design import Design
from betahat.design.roles import Groups, Roles
from betahat.design.rows import Rows
from betahat.inference.error_choice import CLUSTERED, SERIAL, ErrorChoice, clusters_of
from betahat.inference.linear_predictor import LinearPredictorModel

if TYPE_CHECKING:
    from betahat.diagnostics.checks import Checks
    from betahat.diagnostics.robustness import Robustness
    from betahat.linear.fit_stats import OLSStats
    from betahat.linear.generalized.stats import GLMStats


INDEPENDENT = ("classical", "HC1", "HC3")  # the rival errors that take the rows to be so


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CheckableModel(LinearPredictorModel):
    """Least squares, or a generalised linear model through its working rows."""

    if TYPE_CHECKING:

        @property
        def stats(self) -> "OLSStats | GLMStats": ...

    @abstractmethod
    def _refit_with(self, design: Design, choice: ErrorChoice) -> Self:
        """The same kind of model of other rows or columns, with these errors."""

    def _refit(self, design: Design) -> Self:
        """With classical errors, as only its predictions are wanted."""
        return self._refit_with(design, ErrorChoice("classical"))

    def _design_of(self, formula: str, design: Design, roles: Roles) -> Design:
        """That of another formula for this kind of model, on the table and effects of `design`."""
        plan, table = design.blueprint, design.table
        terms = terms_absorbing(formula, table, roles.names.columns, plan.absorbed_names)
        return assemble(terms, table, roles, design.n_jobs, False, [plan.outcome.kind])

    def _independent_groups(self, rows: Rows) -> Groups | None:
        """The clusters that its errors treat as independent; None if there are none."""
        return clusters_of(rows.selection)[0] if self.errors in CLUSTERED else None

    def _rival_errors(self, rows: Rows) -> tuple[str, ...]:
        """The types of errors that a conclusion on these rows must survive."""
        if clusters_of(rows.selection):
            return (*INDEPENDENT, *CLUSTERED)
        return INDEPENDENT if rows.selection.periods is None else (*INDEPENDENT, *SERIAL)

    @property
    def _fit_options(self) -> dict[str, object]:
        """Those that a call needs for this kind of model, beside its rows and errors."""
        return {}

    @strict_options
    def check(self, data: Data = None, *, lags: int | None = None) -> "Checks":
        """Check the model's assumptions. `lags` is for the tests of autocorrelation."""
        return upward.check(self, self._training_rows(data), lags)

    @strict_options
    def influence(self, data: Data = None) -> Frame:
        """For each row used: row, fitted, residual, leverage, standardized, studentized, cooks_d, dffits."""
        return upward.influence_table(self, self._training_design(data))

    @strict_options
    def dfbetas(self, data: Data = None) -> Frame:
        """For each row used, how many standard errors it adds to each coefficient."""
        return upward.dfbetas_table(self, self._training_design(data))

    @strict_options
    def robustness(
        self, terms: str | Sequence[str] | None = None, data: Data = None
    ) -> "Robustness":
        """Whether each slope survives other errors, the loss of a few rows and an omitted variable."""
        return upward.robustness(self, self._training_rows(data), terms)

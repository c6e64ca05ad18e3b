"""What the models share that are fitted by a likelihood: ratio tests, profiles and odds ratios."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from betahat.core.arrays import require_shapes
from betahat.core.errors import OptionError
from betahat.core.options import one_of, strict_options
from betahat.core.results import HypothesisTest, chi2_test, no_test
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.rows import Rows
from betahat.inference.hypothesis import linear_hypothesis
from betahat.inference.parametric_model import ParametricModel, listed
from betahat.linear.generalized.profile import ProfileIntervals, Restrictions, profile_intervals

TESTS = ("LR", "wald")
_MOST_WORK = 3e8  # rows times columns squared, for all the profiled terms together
_FEWEST_PROFILED = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LikelihoodModel(ParametricModel):
    """Estimated by maximum likelihood, or with Firth's penalty."""

    link: str
    _asked_method: str
    _penalty: float  # the weight of Firth's, or 0
    _profile: ProfileIntervals | None = None

    @abstractmethod
    def _restrictions(self, rows: Rows) -> Restrictions: ...

    @property
    @abstractmethod
    def _ratio_name(self) -> str:
        """What the exponential of a coefficient is; empty if it is nothing in particular."""

    @property
    def method(self) -> str:
        """How it was estimated: "ml", by maximum likelihood, or "firth"."""
        return "firth" if self._penalty else "ml"

    def _validate(self) -> None:
        super()._validate()
        if (profile := self._profile) is not None:
            require_shapes(*((column, profile.places.shape) for column in vars(profile).values()))
            if not np.isin(profile.places, self._solution.kept).all():
                raise ValueError("it has an interval for no term")

    def _profiles_afforded(self, rows: Rows) -> int:
        return max(int(_MOST_WORK / (rows.n_rows * self._solution.rank**2)), _FEWEST_PROFILED)

    def _profiled(self, rows: Rows) -> Self:
        """Firth's estimates are far from normal, so their intervals follow the likelihood."""
        if not self._penalty or not (count := self._profiles_afforded(rows)):
            return self
        variances = self._covariance.variance(self._solution.directions)
        df = self._covariance.of_coefficients.df
        profile = profile_intervals(self._restrictions(rows), variances, df, self.level, count)
        return replace(self, _profile=profile)

    def _coefficient_columns(self) -> dict[str, Any]:
        columns = super()._coefficient_columns()
        return columns if self._profile is None else self._profile.applied_to(columns)

    def _ratio_columns(self) -> dict[str, Any]:
        columns = self._coefficient_columns()
        with np.errstate(over="ignore"):
            ratio, low, high = (np.exp(columns[key]) for key in ("estimate", "ci_low", "ci_high"))
        ends = {"ci_low": low, "ci_high": high}
        return {"term": self.terms, "ratio": ratio, "p_value": columns["p_value"], **ends}

    def ratios(self) -> Frame:
        """Odds ratios for a logit, or rate ratios for a log link: term, ratio, p_value, ci_low, ci_high.

        The row of an intercept or a threshold holds the odds, or the rate, where every predictor is 0.
        """
        if not self._ratio_name:
            raise OptionError(
                f"With the {self.link} link, a coefficient is not the log of a ratio. Use effects()."
            )
        return make_frame(self._ratio_columns(), self._frames)

    def _chosen_test(self, name: str, test: str | None, default: str) -> str:
        """A likelihood ratio trusts the family's variance and independent rows, as classical errors do."""
        if test is None:
            return (
                default if self.errors == "classical" and not self._blueprint.absorbed else "wald"
            )
        return one_of(name, test, TESTS)

    def _likelihood_ratio(self, subject: str, rise: float, count: int) -> HypothesisTest:
        """The test of `count` restrictions that raise the deviance by `rise`."""
        name = f"Likelihood-ratio test{subject}"
        if math.isnan(rise):
            return no_test(name, "the restricted fit did not converge; use a Wald test")
        return chi2_test(name, rise, count, self._likelihood_remarks)

    @property
    def _likelihood_remarks(self) -> str:
        remarks = ["with Firth's penalty"] if self._penalty else []
        if self.errors != "classical":
            remarks.append("it trusts the family's variance, which the model's errors do not")
        return "; ".join(remarks)

    @strict_options
    def test(
        self, *hypotheses: str | Sequence[str], method: str | None = None, data: Data = None
    ) -> HypothesisTest:
        """Test linear hypotheses jointly: `test("a = b", "c + 2*d = 1")`.

        `method` is "wald", with the model's errors, or "LR", the likelihood ratio, which needs the
        rows. The default is the one behind the coefficients' p-values.
        """
        texts = listed(hypotheses)
        if self._chosen_test("method", method, "LR" if self._penalty else "wald") == "wald":
            return self._inference.test(texts)
        basis, gap, _ = linear_hypothesis(texts, self.terms, self._solution)
        rise = self._restrictions(self._given_rows(data)).rise(basis, gap)
        return self._likelihood_ratio(f" of {'; '.join(texts)}", rise, len(basis))

    def _needs_calibration(self, method: str, options: dict[str, Any]) -> bool:
        return method == "predict_set" or options.get("kind") == "conformal"

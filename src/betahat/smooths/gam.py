"""The front door of generalised additive models."""

from dataclasses import replace

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, abbreviate
from betahat.core.options import confidence_level, one_of, strict_options
from betahat.data.table import Data
from betahat.design.assembly import build_design
from betahat.design.design import Design
from betahat.design.response import ANY_OUTCOME
from betahat.design.roles import Vector
from betahat.families.catalogue import family_named
from betahat.families.categorical import CATEGORICAL_FAMILIES
from betahat.formula.terms import expand
from betahat.inference.error_choice import ERROR_TYPES, ErrorChoice, ordered_for
from betahat.linear.generalized.errors import choose_glm_errors
from betahat.linear.generalized.outcome import OutcomeSummary
from betahat.smooths.automatic import with_smooths
from betahat.smooths.model import GAMModel, fit_gam


def _smoothed(design: Design) -> Design:
    formula = with_smooths(design)
    terms = expand(formula, design.table.names, design.roles.names.columns)
    smoothed = replace(design, terms=terms).restricted(np.arange(design.n_rows))
    return replace(smoothed, is_training_fold=design.is_training_fold)


def _usual_family(design: Design, outcome: OutcomeSummary, is_in_comparison: bool) -> str:
    """A comparison has settled for itself whether zeros and ones are classes."""
    held = design.blueprint.outcome
    if len(held.classes) > 2:
        name = design.blueprint.response
        raise DataError(
            f"gam fits two classes, and {name} has {abbreviate(held.classes)}. To model one against"
            f" the rest, write {name} == {held.classes[0]!r}; or use glm with ns(x, df = 4)."
        )
    is_zeros_and_ones = outcome.is_binary and outcome.least < outcome.most and not is_in_comparison
    return "binomial" if held.classes or held.kind != "number" or is_zeros_and_ones else "gaussian"


@strict_options
def gam(
    formula: str,
    data: Data,
    *,
    family: str | None = None,
    link: str | None = None,
    theta: float | None = None,
    power: float | None = None,
    weights: Vector = None,
    frequency_weights: Vector = None,
    errors: str | None = None,
    lags: int | None = None,
    adjust: bool = False,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> GAMModel:
    """Fit a generalised additive model: a regression whose curves are as smooth as the data say.

    Args:
        formula: As in R, with s(x) for a smooth curve. s(x, by = g) gives a curve for each level
            of a factor, or a coefficient of a number that changes with x, and adds g itself.
            s(x, k = 40) sets the number of knots, which is otherwise up to 20.
        data: A path; a pandas, polars or Arrow table; or a dict of arrays.
        family: "gaussian", "binomial", "poisson", "negative_binomial", "gamma" or "tweedie". It is
            "binomial" for labels, booleans, zeros and ones, and cbind(successes, failures), and
            otherwise "gaussian".
        link: As for `betahat.glm`.
        theta: Fixes the negative binomial's variance at mean + mean^2 / theta; else it is estimated.
        power: The Tweedie variance is the mean to this power, between 1 and 2; 1.5 by default.
        weights: They multiply each row's deviance: a column, an expression or an array.
        frequency_weights: How often each row occurs.
        errors: As for `betahat.glm`: robust by default, but classical for two classes.
        lags: With "HAC", the lags of Newey-West.
        adjust: For small samples, the correction that the defaults have.
        cluster: One column or a list of two, whose groups may have correlated errors.
        time: The column that orders the rows. As with `cluster`, the smooths allow for it too.
        unit: With `time`, the column that names the units of a panel.
        horizon: With `time`, the periods after its row that an outcome made elsewhere covers.
        level: The level of the intervals and bands.
        n_jobs: Threads to use; all cores by default. It changes no digit of the result.

    Examples:
        >>> import betahat as bh
        >>> model = bh.gam("body_mass_g ~ s(flipper_length_mm) + sex", bh.example("penguins"))
        >>> model.smooths["edf"].round(1).to_list()
        [5.9]
    """
    level = confidence_level(level)
    errors = errors if errors is None else one_of("errors", errors, ERROR_TYPES)
    if isinstance(family, str) and family.lower() in CATEGORICAL_FAMILIES:
        raise OptionError(
            f"gam has no {option('family', family)}. Use glm, with ns(x, df = 4) for a curve."
        )
    design = build_design(
        formula,
        data,
        weights=weights,
        frequency_weights=frequency_weights,
        cluster=cluster,
        time=time,
        unit=unit,
        horizon=horizon,
        n_jobs=n_jobs,
        outcomes=ANY_OUTCOME,
        smooths=True,
    )
    is_in_comparison = isinstance(data, Design)
    if is_in_comparison and not design.terms.smooths:
        design = _smoothed(design)
    outcome = OutcomeSummary.of(design)
    name = family or _usual_family(design, outcome, is_in_comparison)
    chosen = family_named(name, link, theta=theta, power=power)
    if design.is_training_fold and errors is None and lags is None:
        choice = ErrorChoice("classical")  # only its predictions are wanted
    else:
        is_binary = outcome.is_one_class_each(design, chosen)
        choice = choose_glm_errors(design, is_binary, errors, lags, adjust)
    return fit_gam(ordered_for(choice, design), chosen, choice, level)

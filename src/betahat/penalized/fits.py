"""The front doors of penalised regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import flag, number_in, one_of, seed, strict_options, takes_options_of
from betahat.data.table import Data
from betahat.design.blueprint import OutcomeKind
from betahat.design.opening import open_design
from betahat.design.response import ANY_OUTCOME
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.families.binomial import LOGISTIC
from betahat.families.catalogue import family_named
from betahat.families.family import Family
from betahat.linear.categorical.outcome import categorical_family_for
from betahat.linear.generalized.outcome import OutcomeSummary, require_suitable
from betahat.lstsq.moments import count_with_moments
from betahat.model.exposure import warn_of_added_exposure
from betahat.penalized.choice import MAX_TALL_COLUMNS, PenaltySettings
from betahat.penalized.glm.model import fit_penalized_glm
from betahat.penalized.model import PenalizedModel, fit_penalized
from betahat.resampling.folds import SchemeOption, choose_scheme

_LABELS: tuple[OutcomeKind, ...] = ("labels",)


def _family_for(
    design: Rows, name: str | None, link: str | None, **parameters: float | None
) -> Family | None:
    """None for least squares. Several classes take the binomial's place, with its logit link."""
    outcome = design.blueprint.outcome
    if name == "ordinal":
        raise OptionError(
            f"A penalised fit has no ordinal family. Use {option('family', 'multinomial')}, or glm."
        )
    if name == "multinomial" or (name is None and len(outcome.classes) > 2):
        categorical_family_for(design.blueprint, "multinomial", link, **parameters)
        return LOGISTIC
    if name is None:
        name = "binomial" if outcome.classes or outcome.kind == "successes" else "gaussian"
    family = family_named(name, link, **parameters)
    if family.link.name != family.links[0] and family.name != "binomial":
        raise OptionError(
            f"A penalised {family.name} fit has only the {family.links[0]} link. Remove"
            f" {option('link')}, or use glm."
        )
    if len(outcome.classes) > 2 or (outcome.kind != "number" and family.name != "binomial"):
        require_suitable(design, family, OutcomeSummary.of(design))
    return None if family.name == "gaussian" else family


@strict_options
def elastic_net(
    formula: str,
    data: Data,
    *,
    family: str | None = None,
    link: str | None = None,
    theta: float | None = None,
    power: float | None = None,
    penalty: float | Sequence[float] | None = None,
    l1_ratio: float = 0.5,
    cv: SchemeOption = None,
    rule: str = "min",
    standardize: bool = True,
    unpenalized: str | Sequence[str] = (),
    weights: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    group: Vector = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> PenalizedModel:
    """Minimise deviance / 2n + penalty * (l1_ratio * |b| + (1 - l1_ratio) * b^2 / 2).

    Columns are standardised inside, estimates are in the data's units, and the intercept is free.
    For least squares, the deviance is the residual sum of squares.

    Args:
        family: "gaussian", "binomial", "multinomial", "poisson", "negative_binomial", "gamma" or
            "tweedie". Labels, booleans and cbind(successes, failures) need none, and numbers are
            fitted by least squares without one.
        link: For "binomial", "logit" (the default), "probit" or "cloglog".
        theta: Fixes the negative binomial's; else it is estimated from the penalised Poisson fit.
        power: The Tweedie variance is the mean to this power, between 1 and 2; 1.5 by default.
        penalty: One value, or several to choose from. By default, a path of 100.
        cv: Folds for that choice, as in `betahat.cross_validate`: 10 by default, or leave-one-out
            for least-squares ridge. They spread classes evenly. With `time` they walk forward,
            and with `group` they keep groups whole.
        rule: "min" for the least error; "1se" for the most shrinkage within one standard error of it.
        unpenalized: Terms of the formula that the penalty leaves alone.

    Examples:
        >>> import betahat as bh
        >>> model = bh.elastic_net("sex ~ body_mass_g + bill_depth_mm", bh.example("penguins"))
        >>> model.family, model.selected
        ('binomial', ('body_mass_g', 'bill_depth_mm'))
    """
    name = family.lower() if isinstance(family, str) else family
    roles: dict[str, Any] = {"weights": weights, "cluster": group, "time": time, "unit": unit}
    outcomes = _LABELS if name == "multinomial" else ANY_OUTCOME
    design = open_design(formula, data, n_jobs=n_jobs, outcomes=outcomes, **roles)
    chosen = _family_for(design, name, link, theta=theta, power=power)
    if chosen is None and family is None:
        warn_of_added_exposure(design, f"add {option('family', 'poisson')}")
    if chosen is None:
        count_with_moments(design, MAX_TALL_COLUMNS)
    listed = () if penalty is None else np.ravel(np.array(penalty, object))
    penalties = tuple(number_in("penalty", value, 0, ends="[)") for value in listed)
    if len(penalties) == 1 and (cv is not None or rule != "min"):
        raise OptionError(
            f"{option('cv')} and {option('rule')} choose among penalties, and {option('penalty')}"
            " gives only one. Remove either."
        )
    names = [term.name for term in design.blueprint.terms]
    free = [unpenalized] if isinstance(unpenalized, str) else unpenalized
    settings = PenaltySettings(
        l1_ratio=number_in("l1_ratio", l1_ratio, 0, 1, "[]"),
        penalties=penalties,
        scheme=None if cv is None else choose_scheme(design, cv),
        rule=one_of("rule", rule, ("min", "1se")),
        standardize=flag("standardize", standardize),
        unpenalized=tuple(one_of("unpenalized", name, names) for name in free),
        random_state=seed(random_state),
    )
    if chosen is None:
        return fit_penalized(design, settings)
    return fit_penalized_glm(design, chosen, settings)


@takes_options_of(elastic_net, fixed=["l1_ratio"])
def ridge(formula: str, data: Data, **options: Any) -> PenalizedModel:
    """Minimise deviance / 2n + penalty * b^2 / 2, which shrinks every coefficient.

    `elastic_net` describes the options.

    Examples:
        >>> import betahat as bh
        >>> model = bh.ridge("species ~ bill_length_mm + bill_depth_mm", bh.example("penguins"))
        >>> model.predict({"bill_length_mm": [44], "bill_depth_mm": [18]}).round(2)
        array([[0.33, 0.67, 0.  ]])
    """
    return elastic_net(formula, data, l1_ratio=0.0, **options)


@takes_options_of(elastic_net, fixed=["l1_ratio"])
def lasso(formula: str, data: Data, **options: Any) -> PenalizedModel:
    """Minimise deviance / 2n + penalty * |b|, which sets some coefficients to zero.

    `elastic_net` describes the options.

    Examples:
        >>> import betahat as bh
        >>> bh.lasso("sex ~ .", bh.example("penguins"), penalty=0.05).selected
        ('bill_length_mm', 'bill_depth_mm', 'body_mass_g')
    """
    return elastic_net(formula, data, l1_ratio=1.0, **options)

"""The front doors of penalised regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import flag, number_in, one_of, seed, strict_options, takes_options_of
from betahat.data.table import Data
from betahat.design.opening import open_design
from betahat.design.roles import Vector
from betahat.lstsq.moments import count_with_moments
from betahat.penalized.choice import MAX_TALL_COLUMNS, PenaltySettings
from betahat.penalized.model import PenalizedModel, fit_penalized
from betahat.resampling.folds import SchemeOption, choose_scheme


@strict_options
def elastic_net(
    formula: str,
    data: Data,
    *,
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
    """Minimise RSS / 2n + penalty * (l1_ratio * |b| + (1 - l1_ratio) * b^2 / 2).

    Columns are standardised inside, estimates are in the data's units, and the intercept is free.

    Args:
        penalty: One value, or several to choose from. By default, a path of 100.
        cv: Folds for that choice, as in `betahat.cross_validate`: 10 by default, or leave-one-out
            for ridge. With `time` they walk forward, and with `group` they keep groups whole.
        rule: "min" for the least error; "1se" for the most shrinkage within one standard error of it.
        unpenalized: Terms of the formula that the penalty leaves alone.
    """
    design = open_design(
        formula, data, weights=weights, cluster=group, time=time, unit=unit, n_jobs=n_jobs
    )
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
    return fit_penalized(design, settings)


@takes_options_of(elastic_net, fixed=["l1_ratio"])
def ridge(formula: str, data: Data, **options: Any) -> PenalizedModel:
    """Minimise RSS / 2n + penalty * b^2 / 2, which shrinks every coefficient.

    `elastic_net` describes the options.
    """
    return elastic_net(formula, data, l1_ratio=0.0, **options)


@takes_options_of(elastic_net, fixed=["l1_ratio"])
def lasso(formula: str, data: Data, **options: Any) -> PenalizedModel:
    """Minimise RSS / 2n + penalty * |b|, which sets some coefficients to zero.

    `elastic_net` describes the options.
    """
    return elastic_net(formula, data, l1_ratio=1.0, **options)

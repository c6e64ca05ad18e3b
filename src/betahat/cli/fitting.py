"""The options that choose and set up one model, for the commands that fit one."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from click import Choice, option

from betahat.cli import options
from betahat.core import caller
from betahat.core.errors import LabelsError, OptionError
from betahat.model.registry import MODELS, names_where

_ROW_MODELS = names_where(lambda spec: spec.is_public and spec.predicts_rows)
horizon = option(
    "--horizon", type=int, help="How many later periods the outcome column was made from."
)
absorb = option(
    "--absorb", multiple=True, help="A column of fixed effects, or a:b; may be repeated."
)
family_options = options.together(
    option(
        "--family",
        help="binomial, poisson, negative_binomial, gamma, tweedie, gaussian, multinomial or"
        " ordinal [labels need none].",
    ),
    option("--link", help="logit, probit, cloglog, log, inverse or identity [the family's own]."),
    option("--theta", type=float, help="The negative binomial's theta [estimated]."),
    option("--power", type=float, help="The Tweedie variance's power [1.5]."),
)
fit_options = options.together(
    option(
        "--model",
        type=Choice(_ROW_MODELS),
        help="The kind of model [ols; glm for labels or with --family; gam for s(x); mixed for (1 | g)].",
    ),
    options.rows,
    horizon,
    options.inference,
    absorb,
    option("--frequency-weights", help="ols, glm: a column of how often each row occurs."),
    option(
        "--bias-correction/--no-bias-correction",
        default=None,
        help="glm: correct a logit with absorbed effects [yes].",
    ),
    option("--by", multiple=True, help="ols, glm: fit each of this column's groups on its own."),
    option("--interval", help="iv: auto, wald or CLR [auto]."),
    family_options,
    option(
        "--method",
        help="glm: auto, ml or firth [auto]. robust_regression: MM or huber [MM]."
        " mixed: REML or ML [REML].",
    ),
    option("--tuning", type=float, help="robust_regression: its constant [4.685; huber 1.345]."),
    options.model_settings,
)


def estimator_for(formula: str, given: dict[str, Any]) -> Callable[[Any], Any]:
    """The model's function, which then needs only data."""
    from betahat.model.markers import model_for

    if "model" in given:
        return _estimator(formula, **given)
    if marked := model_for(formula):
        return _estimator(formula, marked.name, **given)
    if given.keys() & {"family", "link"}:
        return _estimator(formula, "glm", **given)

    least_squares = _estimator(formula, "ols", **given)

    def by_outcome(data: Any) -> Any:
        with contextlib.suppress(LabelsError):
            return least_squares(data)
        return _estimator(formula, "glm", **given)(data)

    return by_outcome


def _estimator(formula: str, model: str, **settings: Any) -> Callable[[Any], Any]:
    from betahat.core.options import option_names

    function = MODELS[model].function
    for name in settings.keys() - set(option_names(function)):
        raise OptionError(f"{caller.option(name)} does not apply to --model {model}. Remove it.")
    return functools.partial(function, formula, **settings)

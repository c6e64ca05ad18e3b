"""A model at each value of one setting that governs its complexity."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.errors import OptionError
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.formula.grammar import parse
from betahat.validation.learners import Learner, ModelOption
from betahat.validation.shared_rows import design_and_learner

_SIMPLER_AS_IT_GROWS = (
    "penalty",
    "alpha",
    "n_neighbors",
    "min_samples_leaf",
    "min_samples_split",
    "ccp_alpha",
    "l2_regularization",
)


@dataclass(frozen=True, eq=False)
class Sweep:
    """`values` and `learners` run from the simplest model."""

    design: Design
    setting: str
    values: list[Any]
    learners: list[Learner]


def _usual_values(setting: str, learner: Learner, design: Design) -> Sequence[Any]:
    if setting == "penalty":
        return list(learner.fit(design)._penalty_path.penalties[::7])  # type: ignore[attr-defined]
    if setting in ("degree", "max_depth"):
        return range(1, min(11, max(design.n_rows // 4, 3)))
    if setting in ("n_neighbors", "min_samples_leaf", "n_estimators"):
        most = 1000 if setting == "n_estimators" else min(max(design.n_rows // 4, 2), 300)
        return np.unique(np.geomspace(1, most, 12).round().astype(int)).tolist()
    raise OptionError(f"There are no usual values of {setting!r}. List them with values=.")


def _polynomial_template(design: Design) -> str:
    """The formula with each plain numeric term as a polynomial, if it has values enough."""
    plan = design.blueprint
    curved = {
        variable.name
        for variable, values in zip(plan.variables, design.encoded.values, strict=True)
        if variable.kind == "number" and np.unique(design.selection.take(values)).size > 12
    }
    if not curved:
        raise OptionError(
            "No numeric term can take a polynomial. Mark the place yourself, as in 'y ~ poly(x,"
            " {degree})'."
        )
    terms = [
        f"poly({term.name}, {{degree}})" if term.name in curved else term.name
        for term in plan.terms
    ]
    return f"{plan.response} ~ " + " + ".join(
        [*terms, *(f"offset({offset})" for offset in plan.offsets), str(int(plan.intercept))]
    )


def sweep(
    formula: str, data: Data, model: ModelOption, setting: str | None, values: Any, **rows: Any
) -> Sweep:
    if not isinstance(formula, str):
        raise OptionError(
            "A curve fits many models, so it takes a formula, not a fitted model. Pass"
            " model.formula."
        )
    marked = re.search(r"\{(\w+)\}", re.sub(r"`[^`]*`", "", formula))
    setting = setting or (marked[1] if marked else None)
    template = formula if marked else None
    if marked and values is not None and len(values):
        formula = formula.replace(marked[0], str(values[0]))
    design, learner = design_and_learner(
        formula.replace(f"{{{setting}}}", "1"), data, model, **rows
    )
    if setting is None and learner.spec is not None:
        setting = learner.spec.usual_setting
    if setting is None:
        raise OptionError(
            f"Name the option of {learner.name} to vary with setting=, and list its values=."
        )
    listed = list(
        _usual_values(setting, learner, design)
        if values is None
        else np.ravel(np.array(values, object))
    )
    if len(listed) < 2 or not all(isinstance(value, int | float | np.number) for value in listed):
        raise OptionError("values= needs two numbers or more.")
    listed.sort(reverse=setting in _SIMPLER_AS_IT_GROWS)
    if setting == "degree" and template is None and learner.kind:
        template = _polynomial_template(design)
    if template is None:
        return Sweep(
            design, setting, listed, [learner.with_options(**{setting: value}) for value in listed]
        )
    formulas = [parse(template.replace(f"{{{setting}}}", str(value))).text for value in listed]
    return Sweep(design, setting, listed, [replace(learner, formula=text) for text in formulas])

"""The many ways to name a model, as one thing that can be fitted on a design."""

import functools
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from betahat.core.errors import OptionError
from betahat.core.options import one_of
from betahat.data.table import Data
from betahat.formula.assembly import build_design
from betahat.formula.design import Design
from betahat.formula.model import Model
from betahat.linear.ols_model import OLSModel
from betahat.validation.foreign import fit_foreign

ModelOption = Any
"""A name such as "forest"; a formula; a function such as `functools.partial(bh.forest, max_depth=4)`;
a fitted model, whose formula and options are reused; or a scikit-learn estimator."""

# From the simplest, which is the order that settles ties.
_HOMES = {
    "mean": "linear.ols",
    "ols": "linear.ols",
    "ridge": "penalized.fits",
    "lasso": "penalized.fits",
    "elastic_net": "penalized.fits",
    "tree": "trees.single",
    "knn": "neighbors.knn",
    "bagging": "trees.forests",
    "forest": "trees.forests",
    "boost": "trees.boost",
}
KINDS = tuple(_HOMES)
_ROUTE_MISSING = ("tree", "bagging", "forest", "boost")


@dataclass(frozen=True)
class Learner:
    name: str
    kind: str
    function: Callable[..., Model]
    formula: str | None = None  # if it has its own
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def complexity(self) -> int:
        return KINDS.index(self.kind) if self.kind in KINDS else len(KINDS)

    @property
    def routes_missing(self) -> bool:
        return self.kind in _ROUTE_MISSING

    def fit(self, design: Design) -> Model:
        plan = design.blueprint
        baseline = " + ".join(
            [f"{plan.response} ~ 1", *(f"offset({offset})" for offset in plan.offsets)]
        )
        model = self.function(
            baseline if self.kind == "mean" else self.formula or plan.formula,
            design,
            **self.options,
        )
        if (
            not isinstance(model, Model)
            or model.design is None
            or model.design.selection.count != design.n_rows
        ):
            raise OptionError(
                f"{self.name} must pass its formula and data on to a betahat model, and return"
                " that."
            )
        return model

    def fit_to_predict(self, design: Design) -> Model:
        """With intervals that rest on held-out errors, whatever the kind of model."""
        model = self.fit(design)
        return replace(model, interval_kind="conformal") if isinstance(model, OLSModel) else model

    def with_options(self, **options: Any) -> "Learner":
        return replace(self, options=self.options | options)


def learner_of(option: ModelOption, name: str | None = None) -> Learner:
    if isinstance(option, Learner):
        return option
    if isinstance(option, str) and "~" in option:
        return replace(learner_of("ols", name or option), formula=option)
    if isinstance(option, str):
        kind = one_of("model", option, KINDS)
        function = getattr(
            importlib.import_module(f"betahat.{_HOMES[kind]}"), "ols" if kind == "mean" else kind
        )
        return Learner(name or kind, kind, function)
    if isinstance(option, Model):

        def refit(formula: str, design: Design) -> Model:
            return option.refit(build_design(formula, design, keep_missing=option.keeps_missing))

        return Learner(name or option.kind, option.kind, refit, option.formula)
    if hasattr(option, "fit") and hasattr(option, "get_params"):
        return Learner(name or type(option).__name__, "", functools.partial(fit_foreign, option))
    if callable(option):
        kind = getattr(getattr(option, "func", option), "__name__", "model")
        settings = ", ".join(
            f"{key}={value}" for key, value in getattr(option, "keywords", {}).items()
        )
        return Learner(name or (f"{kind}({settings})" if settings else kind), kind, option)
    raise OptionError(
        f"{option!r} is not a model. Give a name such as 'forest', a formula, a function or an"
        " estimator."
    )


def learners_of(options: Any) -> list[Learner]:
    """From a list, or a dict that names them."""
    if isinstance(options, Mapping):
        return [learner_of(option, str(name)) for name, option in options.items()]
    learners: list[Learner] = []
    for learner in map(learner_of, options if isinstance(options, list | tuple) else [options]):
        repeats = sum(other.name.partition(" #")[0] == learner.name for other in learners)
        learners.append(
            replace(learner, name=f"{learner.name} #{repeats + 1}") if repeats else learner
        )
    return learners


def design_and_learner(
    formula: Any, data: Data, model: ModelOption, **rows: Any
) -> tuple[Design, Learner]:
    """For the calls that take either a formula, data and a model, or one fitted model."""
    rows["cluster"] = rows.pop("group")
    if not isinstance(formula, Model):
        learner = learner_of("ols" if model is None else model)
        return build_design(formula, data, keep_missing=learner.routes_missing, **rows), learner
    if model is not None or any(value is not None for value in rows.values()):
        raise OptionError(
            "A fitted model brings its own options and rows. Pass it alone, or pass a formula."
        )
    return formula.training_design(data), learner_of(formula)

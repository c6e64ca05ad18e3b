"""The many ways to name a model, as one thing that can be fitted on a design."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import advice
from betahat.core.errors import DataError, FormulaError, OptionError, counted
from betahat.core.options import one_of
from betahat.data.column import Column
from betahat.design.design import Design
from betahat.design.roles import GIVEN, read_roles
from betahat.families.catalogue import FAMILIES
from betahat.families.categorical import CATEGORICAL_FAMILIES
from betahat.families.family import OutcomeKind
from betahat.formula.outcomes import sides_of
from betahat.formula.random_terms import has_random_terms
from betahat.formula.syntax import Node
from betahat.formula.terms import Terms, expand
from betahat.formula.time_functions import has_lags, inputs_of
from betahat.inference.error_choice import ordered_for
from betahat.inference.parametric_model import ParametricModel
from betahat.linear.iv import IVModel
from betahat.linear.mixed.groupings import with_groups
from betahat.linear.ols_model import OLSModel
from betahat.model.absent_classes import fit_present_classes
from betahat.model.base import Model
from betahat.model.markers import model_for
from betahat.model.registry import MODELS, ModelSpec, names_where
from betahat.validation.foreign import fit_foreign, is_classifier
from betahat.validation.target import Target

MEAN = "mean"
ModelOption = Any
"""A name such as "forest"; a formula; a function such as `functools.partial(bh.forest, max_depth=4)`;
a fitted model, whose formula and options are reused; or a scikit-learn estimator."""

_BY_NAME = (MEAN, *names_where(lambda spec: spec.compared in ("by default", "by name")))


@dataclass(frozen=True)
class Learner:
    name: str
    kind: str
    function: Callable[..., Model]
    formula: str | None = None  # if it has its own
    options: dict[str, Any] = field(default_factory=dict)
    stated: Target | None = None  # what its own options have it predict, unless that is the mean
    has_own_loss: bool = False  # so that a target must not change its options
    is_linear_model: bool = False  # whichever the target calls for
    target: Target = field(default_factory=Target.asked)

    @property
    def spec(self) -> ModelSpec | None:
        """None for the mean, and for a function or an estimator that is not ours."""
        return MODELS.get(self.kind)

    @property
    def complexity(self) -> int:
        """The mean is the simplest, and what is not ours is taken for the most complex."""
        if self.kind == MEAN:
            return -1
        return len(MODELS) if self.spec is None else self.spec.complexity

    @property
    def is_baseline(self) -> bool:
        return self.kind == MEAN if self.spec is None else self.spec.form == "baseline"

    @property
    def is_flexible(self) -> bool:
        return self.kind != MEAN if self.spec is None else self.spec.is_flexible

    @property
    def keeps_missing(self) -> bool:
        return self.spec is not None and self.spec.keeps_missing

    @property
    def has_smooths(self) -> bool:
        return self.spec is not None and self.spec.form == "smooth"

    @property
    def takes_random_terms(self) -> bool:
        return self.kind == "mixed"

    def takes(self, kind: OutcomeKind) -> bool:
        """Whether it can be fitted by the loss of such an outcome. A caller's function may be."""
        if self.has_own_loss:
            return self.stated is not None and (
                self.stated.has_classes or self.stated.kind in (kind, "share")
            )
        return self.is_linear_model or self.spec is None or kind in self.spec.outcomes

    def aimed_at(self, target: Target) -> "Learner":
        aimed, spec = replace(self, target=target), self.spec
        if self.is_linear_model:
            spec = target.linear_model
            kind = MEAN if self.kind == MEAN else spec.name
            aimed = replace(aimed, name=self.name or kind, kind=kind, function=spec.function)
        if spec is None or self.has_own_loss:
            return aimed
        return aimed.with_options(**target.options_for(spec))

    def terms(self, design: Design) -> Terms:
        """Its formula's, in a validation on that design."""
        if self.formula is None:
            return design.terms
        if has_random_terms(self.formula):
            return with_groups(self.formula, design.table, design.roles.names.columns)
        return expand(self.formula, design.table.names, design.roles.names.columns)

    def required(self, design: Design) -> tuple[Node, ...]:
        """What a row must have for it to be fitted."""
        variables = self.terms(design).variables
        return inputs_over_time(variables) if design.keeps_missing else variables

    def predict(self, model: Model, design: Design, part: IntArray) -> FloatArray:
        """Its model's predictions for rows of the design that the model's own was cut from."""
        assert model._design is not None
        rows = design.selection.positions[part]
        predictions = model._predict_held_out(model._design.encoded, rows)
        if not np.isfinite(predictions).all():
            raise DataError(
                f"{model.formula} gives no prediction for some held-out rows. Drop the rows that"
                " lack its columns."
            )
        return predictions

    def fit(self, design: Design) -> Model:
        plan = design.blueprint
        baseline = " + ".join(
            [f"{plan.response} ~ 1", *(f"offset({offset})" for offset in plan.offsets)]
        )
        model = self.function(
            baseline if self.kind == MEAN else self.formula or plan.formula,
            design,
            **self.options,
        )
        if (
            not isinstance(model, Model)
            or model._design is None
            or model._design.selection.count != design.n_rows
        ):
            raise OptionError(
                f"{self.name} must pass its formula and data on to a betahat model, and return"
                " that."
            )
        return model

    def fit_fold(self, part: Design) -> Model:
        """On some of the rows, which may lack some of the classes."""
        return fit_present_classes(self.fit, part) if self.target.has_classes else self.fit(part)

    def fit_to_predict(self, design: Design) -> Model:
        """With intervals that rest on held-out errors, whatever the kind of model."""
        model = self.fit(design)
        return replace(model, _interval_kind="conformal") if isinstance(model, OLSModel) else model

    def with_options(self, **options: Any) -> "Learner":
        return replace(self, options=self.options | options)


@dataclass(frozen=True, kw_only=True)
class Fitted(Learner):
    """A fitted model, whose terms, absorbed effects, instruments, weights and options are reused."""

    model: Model
    given_clusters: tuple[Column, ...] = ()  # if the fit had any as arrays

    @classmethod
    def of(cls, model: Model, name: str | None) -> "Fitted":
        if model._sample.roles.frequency_weights:
            raise OptionError(
                "Validation holds out rows, and these each stand for several observations. Fit the"
                " model on a table with a row for every observation."
            )
        roles = None if model._design is None else model._design.roles
        weights = None if roles is None or roles.weights is None else roles.weights.values
        clusters = roles.cluster if roles is not None and GIVEN in roles.names.cluster else ()
        detached = model._detached()
        refit = functools.partial(_refit, detached, weights)
        target = Target.of_model(model)
        return cls(
            name or model.kind,
            model.kind,
            refit,
            model.formula,
            stated=None if target.kind == "number" else target,
            has_own_loss=True,
            model=detached,
            given_clusters=clusters,
        )

    @property
    def variables(self) -> tuple[Node, ...]:
        """Its predictors, absorbed effects and instruments."""
        nodes = self.model._blueprint.variable_nodes
        if not isinstance(self.model, IVModel):
            return nodes
        formula = f"{self.model._blueprint.response} ~ {self.model.instruments}"
        names = tuple(name for side in sides_of(formula) for name in side.column_names())
        return (*nodes, *expand(formula, names, ()).variables)

    def terms(self, design: Design) -> Terms:
        return self.model._formula_terms()

    def required(self, design: Design) -> tuple[Node, ...]:
        if self.takes_random_terms:
            return super().terms(design).variables
        return inputs_over_time(self.variables) if self.keeps_missing else self.variables

    def roles(self) -> dict[str, Any]:
        """The columns that order and group its rows, as options of a validation."""
        names = self.model._sample.roles
        roles: dict[str, Any] = {}
        if names.time and GIVEN not in (names.time, names.unit):
            roles = {"time": names.time, "unit": names.unit, "horizon": names.horizon}
        if GIVEN not in names.cluster and not self.knows_its_groups:
            roles["cluster"] = names.cluster
        return {role: value for role, value in roles.items() if value}

    @property
    def knows_its_groups(self) -> bool:
        """Whether its groups are levels of it, so that it can predict only further rows of them."""
        plan = self.model._blueprint
        return any(
            variable.kind == "factor"
            and node.column_names() == self.model._sample.roles.cluster[:1]
            for variable, node in zip(plan.variables, plan.variable_nodes, strict=True)
        )

    def splittable(self, design: Design) -> Design:
        """Its own rows, without groups that it could not predict if they were held out whole."""
        if not self.knows_its_groups:
            return design
        roles = design.roles
        return design.with_roles(replace(roles, names=replace(roles.names, cluster=()), cluster=()))

    def fit_to_predict(self, design: Design) -> Model:
        """With its own standard errors too, which the fits for validation do without."""
        model, original = super().fit_to_predict(design), self.model
        if not (isinstance(model, ParametricModel) and isinstance(original, ParametricModel)):
            return model
        if isinstance(model, IVModel) and isinstance(original, IVModel):
            model = replace(model, interval=original.interval)
        rows, clusters = model._training_design(), original._sample.roles.cluster
        if clusters and (GIVEN in clusters or clusters != rows.role_names.cluster):
            if rows.selection.clusters:
                model._can_calibrate(model.level)  # while its rows have the comparison's groups
            rows = self._clustered(rows)
        return model._with_covariance(ordered_for(original._choice, rows), original._choice)

    def _clustered(self, design: Design) -> Design:
        names = self.model._sample.roles.cluster
        if GIVEN not in names:
            return design.regrouped(["cluster"], names, None, None)
        if not self.given_clusters or self.model._sample.n_input != design.table.n_rows:
            raise OptionError(
                f"{self.name} was clustered by an array, which these rows lack. Make it a column of"
                " the data, and name it."
            )
        roles = replace(design.roles, names=replace(design.roles.names, cluster=names))
        return design.with_roles(replace(roles, cluster=self.given_clusters))


def inputs_over_time(variables: tuple[Node, ...]) -> tuple[Node, ...]:
    """The calls such as lag(x) among their inputs."""
    return tuple(call for node in variables for call in inputs_of(node).values() if has_lags(call))


def with_terms(design: Design, terms: Terms, keeps_missing: bool = False) -> Design:
    """The design of other predictors on the same rows."""
    if (terms.response, terms.offsets) != (design.terms.response, design.terms.offsets):
        raise FormulaError(
            f"{terms.text} must have the outcome and offsets of {design.blueprint.formula}. Change"
            " it."
        )
    changed = replace(design, terms=terms, keeps_missing=keeps_missing)
    return replace(
        changed.restricted(np.arange(design.n_rows)), is_training_fold=design.is_training_fold
    )


def _refit(model: Model, given_weights: FloatArray | None, formula: str, design: Design) -> Model:
    design = with_terms(design, model._formula_terms(), model._keeps_missing)
    name, refit = model._sample.roles.weights, model._chooser or model._refit
    if not name:
        return refit(design)
    if name == GIVEN and given_weights is None:
        raise OptionError("A saved model lacks weights that were an array. Call with_data() first.")
    weights = read_roles(design.table, given_weights if name == GIVEN else name).weights
    assert weights is not None
    if count := np.count_nonzero(~(design.selection.take(weights.values) > 0)):
        raise DataError(
            f"Its weights are zero or missing in {counted(int(count), 'row')}. "
            + advice("Give them to the validation too, as {weights}.", "Drop those rows.")
        )
    names = replace(design.roles.names, weights=name)
    return refit(design.with_roles(replace(design.roles, names=names, weights=weights)))


def linear_learner(formula: object, name: str | None = None) -> Learner:
    """The model that a formula's own syntax calls for, or else the linear one that suits the target."""
    if isinstance(formula, str) and (spec := model_for(formula)) is not None:
        return learner_of(spec.name, name)
    return Learner(name or "", "ols", MODELS["ols"].function, is_linear_model=True)


def _with_own_loss(learner: Learner, keywords: Mapping[str, Any]) -> Learner:
    """With what the keywords of one of our functions say that it predicts."""
    if (spec := learner.spec) is None:
        return learner
    family, quantile = keywords.get(spec.family_option), keywords.get("quantile")
    if quantile is not None:
        return replace(learner, stated=Target.asked(quantile=quantile), has_own_loss=True)
    if family is None:
        return learner
    stated = None
    if family in (*FAMILIES, *CATEGORICAL_FAMILIES) and family != "gaussian":
        stated = Target.of_family(family, keywords.get("power"))
    elif family == "log":
        stated = Target("classes")
    return replace(learner, stated=stated, has_own_loss=True)


def learner_of(option: ModelOption, name: str | None = None) -> Learner:
    if isinstance(option, Learner):
        return option
    if isinstance(option, str) and "~" in option:
        return replace(linear_learner(option, name or option), formula=option)
    if isinstance(option, str):
        if (kind := one_of("model", option, _BY_NAME)) == MEAN:
            return replace(linear_learner(None, name or kind), kind=MEAN)
        return Learner(name or kind, kind, MODELS[kind].function)
    if isinstance(option, Model):
        return Fitted.of(option, name)
    if hasattr(option, "fit") and hasattr(option, "get_params"):
        fit = functools.partial(fit_foreign, option)
        stated = Target("classes") if is_classifier(option) else None
        return Learner(name or type(option).__name__, "", fit, stated=stated, has_own_loss=True)
    if callable(option):
        kind = getattr(getattr(option, "func", option), "__name__", "model")
        keywords = getattr(option, "keywords", {})
        settings = ", ".join(f"{key}={value}" for key, value in keywords.items())
        name = name or (f"{kind}({settings})" if settings else kind)
        return _with_own_loss(Learner(name, kind, option), keywords)
    raise OptionError(
        f"{option!r} is not a model. Give a name such as 'forest', a formula, a function or an"
        " estimator."
    )


def learners_of(options: Any) -> list[Learner]:
    """From a list, or a dict that names them."""
    if isinstance(options, Mapping):
        return [learner_of(option, str(name)) for name, option in options.items()]
    learners: list[Learner] = []
    uses: Counter[str] = Counter()
    for learner in map(learner_of, options if isinstance(options, list | tuple) else [options]):
        uses[learner.name] += 1
        count = uses[learner.name]
        learners.append(replace(learner, name=f"{learner.name} #{count}") if count > 1 else learner)
    return learners

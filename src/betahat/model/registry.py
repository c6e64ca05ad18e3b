"""Every kind of model, listed once. Nothing here loads a model's code until it is needed."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from betahat.families.family import OutcomeKind

Form = Literal["baseline", "linear", "penalized", "smooth", "neighbors", "trees", "forecaster"]
Entry = Literal["by default", "by name", "when fitted", "never"]


class ModelSpec(NamedTuple):
    """What the public names, the command, the model file and validation know of a kind of model.

    Attributes:
        name: The `kind` of its fits, and the name of its function. Model files hold it.
        module: Under `betahat`, the module of that function, which imports its fits' classes.
        form: What it is made of. A baseline has no function: comparisons make it.
        outcomes: The kinds of outcome whose own loss it can minimise.
        compared: How it enters a comparison.
        usual_setting: What a validation curve varies, unless it is told.
        family_option: The option by which it is told "poisson", "gamma", "tweedie" or, for
            shares, "binomial". Classes need none, and quantiles are `quantile`.
    """

    name: str
    module: str
    form: Form
    outcomes: tuple["OutcomeKind", ...] = ("number",)
    compared: Entry = "by default"
    usual_setting: str | None = None
    family_option: str = "family"

    @property
    def function(self) -> Callable[..., Any]:
        module = importlib.import_module(f"betahat.{self.module}")
        function: Callable[..., Any] = getattr(module, self.name)
        return function

    @property
    def complexity(self) -> int:
        """Its place in `MODELS`."""
        return list(MODELS).index(self.name)

    @property
    def is_public(self) -> bool:
        return self.form != "baseline"

    @property
    def predicts_rows(self) -> bool:
        """A forecaster predicts periods instead."""
        return self.form != "forecaster"

    @property
    def is_flexible(self) -> bool:
        """Whether the data set its shape, so that it stays flat outside their range."""
        return self.form in ("neighbors", "trees")

    @property
    def keeps_missing(self) -> bool:
        """Whether it fits and predicts rows that lack a predictor."""
        return self.form == "trees"


CLASSES: tuple["OutcomeKind", ...] = ("binary", "classes")
AMOUNTS: tuple["OutcomeKind", ...] = ("count", "positive", "nonnegative")
_VOTED: tuple["OutcomeKind", ...] = ("number", *CLASSES)
_WITH_A_FAMILY: tuple["OutcomeKind", ...] = ("number", *CLASSES, "share", *AMOUNTS)

# From the simplest, which is the order that settles a comparison's ties.
_SPECS = (
    ModelSpec("no change", "series.no_change", "baseline", compared="when fitted"),
    ModelSpec("ols", "linear.ols", "linear", usual_setting="degree"),
    ModelSpec("iv", "linear.iv", "linear", compared="when fitted"),
    ModelSpec(
        "glm",
        "linear.generalized.glm",
        "linear",
        outcomes=_WITH_A_FAMILY,
        compared="by name",
        usual_setting="degree",
    ),
    ModelSpec("mixed", "linear.mixed.fit", "linear", compared="by name"),
    ModelSpec(
        "robust_regression",
        "linear.robust.fit",
        "linear",
        compared="by name",
        usual_setting="degree",
    ),
    ModelSpec(
        "quantile_regression",
        "linear.quantile.fit",
        "linear",
        outcomes=("quantile",),
        usual_setting="degree",
    ),
    ModelSpec("ridge", "penalized.fits", "penalized", _WITH_A_FAMILY, usual_setting="penalty"),
    ModelSpec("lasso", "penalized.fits", "penalized", _WITH_A_FAMILY, usual_setting="penalty"),
    ModelSpec(
        "elastic_net",
        "penalized.fits",
        "penalized",
        _WITH_A_FAMILY,
        compared="by name",
        usual_setting="penalty",
    ),
    ModelSpec("gam", "smooths.gam", "smooth", ("number", "binary", "share", *AMOUNTS)),
    ModelSpec("tree", "trees.cart.model", "trees", _VOTED, usual_setting="max_depth"),
    ModelSpec("knn", "neighbors.knn", "neighbors", _VOTED, usual_setting="n_neighbors"),
    ModelSpec("bagging", "trees.forest.model", "trees", _VOTED, usual_setting="min_samples_leaf"),
    ModelSpec("forest", "trees.forest.model", "trees", _VOTED, usual_setting="min_samples_leaf"),
    ModelSpec(
        "boost",
        "trees.boosting.model",
        "trees",
        outcomes=("number", *CLASSES, *AMOUNTS, "quantile"),
        usual_setting="n_estimators",
        family_option="loss",
    ),
    ModelSpec("ets", "series.ets.model", "forecaster", compared="never"),
    ModelSpec("forecast", "series.forecasting.forecast", "forecaster", compared="never"),
    ModelSpec("arima", "series.arima.fit", "forecaster", compared="never"),
    ModelSpec("garch", "series.garch.fit", "forecaster", compared="never"),
)
MODELS = {spec.name: spec for spec in _SPECS}


def names_where(condition: Callable[[ModelSpec], bool]) -> tuple[str, ...]:
    return tuple(spec.name for spec in _SPECS if condition(spec))

"""The Python call that gives a fit again."""

from collections.abc import Mapping

from betahat.design.roles import GIVEN, RoleNames
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.linear.categorical.model import CategoricalModel


def role_options(roles: RoleNames) -> dict[str, object]:
    cluster = list(roles.cluster) if len(roles.cluster) > 1 else "".join(roles.cluster)
    named = {"weights": roles.weights, "cluster": cluster, "time": roles.time, "unit": roles.unit}
    filled: dict[str, object] = {**named, "horizon": roles.horizon}
    return {option: value for option, value in filled.items() if value}


def with_changes(options: Mapping[str, object], changes: Mapping[str, object]) -> dict[str, object]:
    """New errors, clusters or a time replace whatever chose the old errors."""
    replaced: tuple[str, ...] = ()
    if changes.keys() & {"errors", "cluster", "time"}:
        replaced = ("errors", "lags", "adjust", "cluster")
    kept = {name: value for name, value in options.items() if name not in replaced}
    return kept | {name: value for name, value in changes.items() if value}


def model_options(model: LinearPredictorModel | CategoricalModel) -> dict[str, object]:
    """Its roles and absorbed effects."""
    options, absorbed = role_options(model._sample.roles), list(model._blueprint.absorbed_names)
    if absorbed:
        options["absorb"] = absorbed if len(absorbed) > 1 else absorbed[0]
    return options


def _as_written(name: str, value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_as_written(name, item) for item in value)}]"
    return name if value == GIVEN else repr(value)


def call_text(
    function: str, formula: str, options: Mapping[str, object], data: str = "data"
) -> str:
    """An array that the caller passed stands as the name of its option."""
    written = (f"{name}={_as_written(name, value)}" for name, value in options.items())
    return f"bh.{function}({', '.join([repr(formula), data, *written])})"

"""The options of `predict_interval` that go with only some kinds of interval."""

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.design.roles import Vector


def require_interval_options(
    kind: str, original_units: bool = False, weights: Vector = None, is_weighted: bool = False
) -> None:
    """`weights` are those of the new rows, and `is_weighted` says whether the fit had any."""
    if kind == "confidence" and original_units:
        raise OptionError(
            "A confidence interval is for the left side as written. Remove"
            f" {option('original_units')}."
        )
    if weights is not None and not (kind == "prediction" and is_weighted):
        raise OptionError(
            f"{option('weights')} belongs to the prediction interval of a weighted fit. Remove it."
        )

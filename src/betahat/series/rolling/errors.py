"""The types of standard error that rolling fits offer."""

from dataclasses import dataclass

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import one_of, whole_number
from betahat.series.rolling.kernels.state import CLASSICAL, SANDWICH, SERIAL

_LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
_MOST_LAGS = 100_000


@dataclass(frozen=True)
class WindowErrors:
    """As in `ols`, "HAC" is Newey and West's if it has `lags`, and otherwise the default over time."""

    kind: str
    lags: int | None
    overlap: int  # of the periods that neighbouring outcomes span

    @classmethod
    def of(cls, errors: str | None, lags: int | None, overlap: int) -> "WindowErrors":
        kinds = ("classical", *_LEVERAGE_POWERS, "HAC")
        kind = "HAC" if errors is None else one_of("errors", errors, kinds)
        if lags is None:
            return cls(kind, None, overlap)
        if kind != "HAC":
            raise OptionError(
                f"{option('lags')} belongs to {option('errors', 'HAC')}, not to {kind!r}. Remove one of them."
            )
        return cls(kind, whole_number("lags", lags, 0, _MOST_LAGS), overlap)

    @property
    def method(self) -> int:
        if self.kind == "classical":
            return CLASSICAL
        return SERIAL if self.kind == "HAC" and self.lags is None else SANDWICH

    @property
    def leverage_power(self) -> float:
        return _LEVERAGE_POWERS.get(self.kind, 0.0)

    @property
    def label(self) -> str:
        if self.method == SERIAL:
            return "robust to autocorrelation and uneven spread"
        return self.kind if self.lags is None else f"Newey-West ({self.lags} lags)"

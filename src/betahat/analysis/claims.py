"""The numbers that an analysis stands behind, each under one name."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from betahat.core.results import critical_t
from betahat.data.column import value_text
from betahat.explain.effects import SLOPE, Effect
from betahat.explain.joint import degrees_of_freedom, tukey_level, tukey_p_value
from betahat.inference.inference import Contrast
from betahat.inference.linear_predictor import LinearPredictorModel


@dataclass(frozen=True)
class Across:
    """Two values of another column, between which an effect is compared."""

    column: str
    low: Any
    high: Any


@dataclass(frozen=True, eq=False)
class Claim:
    """An effect, or the difference that it shows `across` two groups.

    If it is one pair among `n_means` levels, its p-value and interval are Tukey's.
    """

    effect: Effect
    across: Across | None = None
    is_average: bool = False  # over the columns with which it interacts
    n_means: int = 2
    estimate: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    p_value: float = math.nan
    statistic: float = math.nan
    df: float = math.nan
    level: float = math.nan  # of the plain t interval that this one is as wide as
    is_clear: bool = False

    @property
    def contrast(self) -> Contrast:
        return self.effect.contrast

    @property
    def columns(self) -> tuple[str, ...]:
        others = [self.across.column] if self.across else []
        return (self.effect.column, *self.effect.where, *others)

    @property
    def name(self) -> str:
        return self.named(str)

    def named(self, label: Callable[[str], str]) -> str:
        """Its name, with each column under its label."""
        effect, across = self.effect, self.across
        name, steps = label(effect.column), []
        if effect.comparison != SLOPE and not effect.is_indicator:
            steps.append(effect.comparison)
        if across is not None:
            if (across.low, across.high) != (0, 1):
                steps.append(f"{value_text(across.high)} vs {value_text(across.low)}")
            name = f"{name}:{label(across.column)}"
            return f"{name} ({'; '.join(steps)})" if steps else name
        name = ": ".join([name, *steps])
        for column, value in effect.where.items():
            name += f" ({label(column)} = {value_text(value)})"
        return f"{name}, on average" if self.is_average else name

    def is_same_step(self, other: "Claim") -> bool:
        return self.effect.ends == other.effect.ends

    def adjusted(self, p_value: float) -> float:
        """A plain p-value of this contrast, with the allowance that its own has."""
        return tukey_p_value(p_value, self.n_means, self.df)


def inferred(model: LinearPredictorModel, claims: Sequence[Claim]) -> tuple[Claim, ...]:
    """The claims with their numbers filled in."""
    if not claims:
        return ()
    contrasts = [claim.contrast for claim in claims]
    columns = model._infer(contrasts)
    if any(claim.n_means > 2 for claim in claims):
        columns["df"] = degrees_of_freedom(model, contrasts)
    filled = []
    for index, claim in enumerate(claims):
        numbers = {
            key: float(values[index]) for key, values in columns.items() if key != "std_error"
        }
        filled.append(_allowing_for_pairs(replace(claim, **numbers), model.level))  # type: ignore[arg-type]
    return tuple(filled)


def _allowing_for_pairs(claim: Claim, level: float) -> Claim:
    if claim.n_means < 3 or math.isnan(claim.p_value):
        return replace(claim, level=level, is_clear=claim.p_value < 1 - level)
    pair_level, p_value = tukey_level(level, claim.n_means, claim.df), claim.adjusted(claim.p_value)
    widening = float(critical_t(pair_level, claim.df) / critical_t(level, claim.df))
    return replace(
        claim,
        ci_low=claim.estimate - widening * (claim.estimate - claim.ci_low),
        ci_high=claim.estimate + widening * (claim.ci_high - claim.estimate),
        p_value=p_value,
        level=pair_level,
        is_clear=p_value < 1 - level,
    )


def by_clarity(claim: Claim) -> tuple[float, float]:
    """A key that sorts the clearest first. Each has its own df, so t only breaks ties."""
    if math.isnan(claim.p_value):
        return math.inf, 0.0
    return claim.p_value, -abs(claim.statistic)

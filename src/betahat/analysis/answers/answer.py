"""What every answer holds. On its own, it is the answer for a slope, a doubling or two levels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from betahat.analysis.claims import Claim, by_clarity
from betahat.core.results import HypothesisTest


@dataclass(frozen=True, eq=False, kw_only=True)
class Answer:
    """`test` asks whether there is anything to find, where that takes several numbers."""

    columns: tuple[str, ...]
    claims: tuple[Claim, ...]
    test: HypothesisTest | None = None
    log_odds: Claim | None = None  # under a logit, a lone claim again on that scale
    chances: tuple[float, ...] = ()  # and the mean probability at each end of its step

    @property
    def clearest(self) -> Claim | None:
        return min(self.claims, key=by_clarity, default=None)

    @property
    def p_value(self) -> float:
        """That of the joint test; if there is none, that of the clearest claim."""
        if self.test is not None and not math.isnan(self.test.p_value):
            return self.test.p_value
        return self.clearest.p_value if self.clearest else math.nan


def claims_in(answers: Iterable[Answer]) -> list[Claim]:
    return [claim for answer in answers for claim in answer.claims]

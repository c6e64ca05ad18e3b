"""What a check concludes. A finding needs both evidence and a size that matters."""

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from betahat.diagnostics.base import Check
    from betahat.diagnostics.refits import Refit

Status = Literal["serious", "minor", "ok", "untested"]
STATUSES: tuple[Status, ...] = ("serious", "minor", "ok", "untested")
EVIDENCE = 0.01  # the p-value below which a pattern is taken to be real


class Stage(enum.IntEnum):
    """The order in which a statistician asks. A fault at one stage can mimic any later one."""

    DATA = enum.auto()
    DEPENDENCE = enum.auto()
    FORM = enum.auto()
    SPREAD = enum.auto()
    CAUSE = enum.auto()


@dataclass(frozen=True)
class Finding:
    """`size` says what was seen, `consequence` what it does to the conclusions, `cure` what to try.

    Those are whole sentences. `fault` and `advice` are clauses, which a verdict builds on.
    """

    _source: "Check[Any]"
    status: Status
    size: str
    consequence: str = ""
    cure: str = ""
    subject: str = ""  # the variable or term at fault
    better_errors: str = ""  # the type that allows for it, if the model's does not
    offered_model: str = ""  # a function that takes the same formula and time, and models the fault
    fault: str = ""
    advice: str = ""
    example: str = ""  # a sentence on what the first refit does to one coefficient
    is_harmless: bool = False  # whether it changes no estimate, and so yields to any that does
    is_spurious: bool = False  # whether the whole regression may be
    is_about_one_row: bool = False  # which `size` names, and the refit leaves out
    is_deferred: bool = False  # whether an earlier fault must be mended before this one
    # The fits under which each conclusion is tested again, and the design columns that fail anyway.
    refits: tuple["Refit", ...] = field(default=(), compare=False, repr=False)
    voided: tuple[int, ...] = ()

    @property
    def check(self) -> str:
        return self._source.name

    @property
    def stage(self) -> Stage:
        return self._source.stage

    @property
    def consequence_and_example(self) -> str:
        return f"{self.consequence} {self.example}".strip()

    @property
    def is_failed(self) -> bool:
        return self.status in ("serious", "minor")

    @property
    def is_about_the_data(self) -> bool:
        """Whether the values themselves may be wrong, which no other model can mend."""
        return self.stage is Stage.DATA


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """By status, and then by stage."""

    def urgency(finding: Finding) -> tuple[int, int, bool]:
        return STATUSES.index(finding.status), finding.stage, not finding.is_spurious

    return tuple(sorted(findings, key=urgency))


def sentence(clause: str) -> str:
    """For a clause that opens with a word of ours, and not with a column's name."""
    return f"{clause[0].upper()}{clause[1:]}."


def in_series(items: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def finding_columns(findings: Sequence[Finding]) -> dict[str, list[str]]:
    """Those of a table of findings."""
    return {
        "check": [finding.check for finding in findings],
        "status": [finding.status for finding in findings],
        "size": [finding.size for finding in findings],
        "consequence": [finding.consequence_and_example for finding in findings],
        "cure": [finding.cure for finding in findings],
    }

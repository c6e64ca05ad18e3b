"""What a verdict must state, and what it must not.

A fact is checked against the analysis's data. Of the text it asks only for names and numbers, so a
verdict can be reworded freely.
"""

import math
import re
from dataclasses import dataclass

WRONG, BESIDE_THE_POINT = "wrong", "beside the point"
_NUMBER = re.compile(r"\d[\d,]*\.?\d*")
_ROUNDING = 0.06  # the share by which a quoted number may be off


@dataclass(frozen=True)
class Miss:
    grade: str
    what: str


def _names(text, word):
    return re.search(rf"(?<![\w.]){re.escape(str(word))}(?!\w|[.,]\d)", text) is not None


def _quotes(text, value):
    numbers = (float(found.replace(",", "")) for found in _NUMBER.findall(text))
    return any(math.isclose(number, abs(value), rel_tol=_ROUNDING) for number in numbers)


def _answer(analysis, term):
    wanted = set(term.split(":"))
    return next((own for own in analysis._answers if set(own.columns) == wanted), None)


def _standing(analysis, answer):
    """The conclusion on the answer's clearest claim: holds, fragile, unclear or untested."""
    if not answer.p_value < 0.05:
        return "unclear"
    return analysis.robustness[answer.clearest.name].verdict


@dataclass(frozen=True)
class States:
    """The first part names a clear effect, with these `words` and one of these `numbers`.

    `term` is a column, or columns joined by colons. With `holds`, no doubt may be cast on it.
    """

    term: str
    sign: int = 0
    numbers: tuple[float, ...] = ()
    words: tuple[str, ...] = ()
    holds: bool = True

    def misses(self, analysis):
        found, answer = analysis.verdict[0], _answer(analysis, self.term)
        if answer is None:
            yield Miss(BESIDE_THE_POINT, f"no answer on {self.term}")
            return
        standing = _standing(analysis, answer)
        if not answer.p_value < 0.05 or (self.holds and standing != "holds"):
            yield Miss(WRONG, f"{self.term} is called {standing}")
        elif self.sign * answer.claims[0].estimate < 0:
            yield Miss(WRONG, f"{self.term} has the wrong sign")
        for word in (*self.term.split(":"), *self.words):
            if not _names(found, word):
                yield Miss(BESIDE_THE_POINT, f"{word} is not named")
        if self.numbers and not any(_quotes(found, number) for number in self.numbers):
            yield Miss(BESIDE_THE_POINT, f"{self.term} is not given as {self.numbers[0]:g}")


@dataclass(frozen=True)
class Doubts:
    """The effect must not be said to hold."""

    term: str

    def misses(self, analysis):
        answer = _answer(analysis, self.term)
        if answer is not None and _standing(analysis, answer) == "holds":
            yield Miss(WRONG, f"{self.term} is said to hold")


@dataclass(frozen=True)
class LeavesOut:
    """The column is taken out of the dot, and the verdict says so."""

    column: str

    def misses(self, analysis):
        if self.column not in analysis.left_out or self.column not in " ".join(analysis.verdict):
            yield Miss(BESIDE_THE_POINT, f"{self.column} is not said to be left out")


@dataclass(frozen=True)
class Warns:
    """A serious finding at one of the `stages`, for which the verdict names any of the `words`.

    If it is not `grave`, the conclusions stand without it, and the finding may be minor.
    """

    stages: str
    words: tuple[str | int, ...] = ()
    grave: bool = True

    def misses(self, analysis):
        statuses = ("serious",) if self.grave else ("serious", "minor")
        if not any(
            own.status in statuses and own.stage.name.lower() in self.stages.split()
            for own in analysis.checks.findings
        ):
            yield Miss(WRONG if self.grave else BESIDE_THE_POINT, f"no finding on {self.stages}")
        elif self.words and not any(_names(" ".join(analysis.verdict[1:]), w) for w in self.words):
            yield Miss(BESIDE_THE_POINT, f"the warning does not name {self.words[0]}")


@dataclass(frozen=True)
class Refits:
    """The verdict gives an estimate with the fault mended, as one of these numbers."""

    numbers: tuple[float, ...]

    def misses(self, analysis):
        if not any(_quotes(" ".join(analysis.verdict), number) for number in self.numbers):
            yield Miss(BESIDE_THE_POINT, f"the mended estimate, {self.numbers[0]:g}, is not given")


@dataclass(frozen=True)
class Passes:
    """No finding is serious."""

    def misses(self, analysis):
        for finding in analysis.checks.findings:
            if finding.status == "serious":
                yield Miss(WRONG, f"a false alarm on {finding.check}")


@dataclass(frozen=True)
class NeverAdvises:
    """The last part has none of these fragments of a formula or of its usual name."""

    fragments: tuple[str, ...]

    def misses(self, analysis):
        for fragment in self.fragments:
            if fragment in analysis.verdict[2]:
                yield Miss(WRONG, f"advises {fragment}")


@dataclass(frozen=True)
class Fits:
    """The model is of one of these families."""

    families: tuple[str, ...]

    def misses(self, analysis):
        if analysis.model.family not in self.families:
            yield Miss(WRONG, f"the family is {analysis.model.family}")

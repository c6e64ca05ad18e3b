"""What an analysis took out of the formula's dot, and why."""

from collections.abc import Iterator, Mapping

from betahat.analysis.dot import Reason
from betahat.report.wording.phrases import listed

_WHY = {
    Reason.ID: "an id or a row number",
    Reason.NAMES: "a label of its own for most rows",
    Reason.MISSING: "missing in most rows",
    Reason.CONSTANT: "the same in every row used",
    Reason.LEVELS: "too many levels",
}


def left_out_sentences(left_out: Mapping[str, Reason]) -> Iterator[str]:
    groups = [
        f"{listed(names)} ({why})"
        for reason, why in _WHY.items()
        if (names := [name for name in left_out if left_out[name] is reason])
    ]
    if groups:
        yield f"Left out of the dot: {'; '.join(groups)}. To keep a column, name it in the formula."

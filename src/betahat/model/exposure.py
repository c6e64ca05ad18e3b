"""Offsets such as offset(log(years)), which make a rate of a count only under a log link."""

from betahat.core.warning import warn
from betahat.design.rows import Rows
from betahat.formula.syntax import Call
from betahat.formula.terms import Terms


def has_exposure(terms: Terms) -> bool:
    parts = (part for offset in terms.offsets for part in offset.walk())
    return any(isinstance(part, Call) and part.function == "log" for part in parts)


def warn_of_added_exposure(rows: Rows, cure: str) -> None:
    """For a fit by squared error that the caller did not ask for by name."""
    if rows.is_training_fold or not has_exposure(rows.terms):
        return
    outcomes = rows.sampled.observed()
    if outcomes.min() >= 0 and (outcomes % 1 == 0).all():
        warn(
            f"{rows.blueprint.response} holds counts, and squared error adds the offset to them as"
            f" it stands, so twice the exposure does not predict twice the count. For a rate, {cure}."
        )

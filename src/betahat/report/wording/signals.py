"""What a signal's record says, in words."""

import math

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import counted
from betahat.finance.signals.record import Finding, Signal, SignalScan
from betahat.report.numbers import p_in_prose, rounded, supported
from betahat.report.wording.phrases import listed

FINDINGS: dict[Finding, tuple[str, str, str]] = {
    "doubtful": ("Do not rely on this yet", "serious", "cannot be judged until this is settled:"),
    "nothing": ("No evidence of a signal", "untested", "does not clearly rank later returns."),
    "ranks only": (
        "It ranks, but may not pay",
        "minor",
        "ranks later returns{reverse}, but the long-short return does not clearly follow.",
    ),
    "factors": (
        "The factors may explain it",
        "minor",
        "ranks later returns{reverse}, but has no clear alpha: the factors may explain it.",
    ),
    "costs": (
        "Costs may take it all",
        "minor",
        "ranks later returns{reverse}, but does not clearly earn its costs.",
    ),
    "holds": (
        "Holds up",
        "ok",
        "ranks later returns{reverse}, and its long-short return is clear{after}.",
    ),
}
"""The sign on the page, the status whose colour it takes, and what is said of the signal."""
_THIN = 10  # times fewer units than usual


def conclusion(signal: Signal) -> str:
    hurdles = {"factors": signal._alpha_fit, "costs": signal._study.cost}
    passed = " and ".join(name for name, given in hurdles.items() if given is not None)
    said = FINDINGS[signal._finding][2].format(
        reverse=" in reverse" if signal.ic < 0 else "", after=f" after {passed}" if passed else ""
    )
    return f"{signal.name} {said}"


def scan_conclusion(scan: SignalScan) -> str:
    found = listed(scan.found, 5) or "none"
    tried = counted(scan.best._study.n_tests, "signal")
    return f"With a clear information coefficient, allowing for {tried}: {found}."


def _with_interval(signal: Signal, term: str, times: float = 1.0, sign: str = "") -> str:
    values = (times * signal._value(term, key) for key in ("estimate", "ci_low", "ci_high"))
    estimate, low, high = supported(*values)
    if math.isnan(signal._value(term, "ci_low")):
        return f"{estimate}{sign}"
    return f"{estimate}{sign} ({low}{sign} to {high}{sign})"


def _as_return(signal: Signal, term: str) -> str:
    per_year = signal._holdings_a_year
    amount = _with_interval(signal, term, 100 / signal._study.scale * (per_year or 1), "%")
    return f"{amount} {'a year' if per_year else 'a holding'}"


def ranking(signal: Signal) -> str:
    ics, n_tests = signal._series["ic"], signal._study.n_tests
    allowing = f", allowing for {n_tests:,} signals" if n_tests > 1 else ""
    return (
        f"Its rank correlation with the return averages {_with_interval(signal, 'ic')};"
        f" {p_in_prose(signal.p_value)}{allowing}. It is positive in {np.sum(ics > 0):,} of"
        f" {np.sum(~np.isnan(ics)):,} periods."
    )


def earnings(signal: Signal) -> list[str]:
    said = (
        f"Long the highest portfolio and short the lowest earns {_as_return(signal, 'long_short')},"
        f" with a Sharpe ratio of {_with_interval(signal, 'sharpe')}."
    )
    if signal._alpha_fit is None:
        return [said]
    factors = listed([term.strip("`") for term in signal._alpha_fit.terms[1:]], 6)
    return [said, f"Its alpha on {factors} is {_as_return(signal, 'alpha')}."]


def trading(signal: Signal) -> str:
    if math.isnan(signal.turnover):
        return "unknown, as no holding follows another"
    return (
        f"{signal.turnover:.0%} of each leg, and it breaks even at"
        f" {rounded(1e4 * abs(signal.break_even_cost))} basis points"
    )


def costs(signal: Signal) -> list[str]:
    said = [f"Turnover is {trading(signal)}."]
    if (cost := signal._study.cost) is not None:
        said.append(f"At {rounded(1e4 * cost)} basis points it nets {_as_return(signal, 'net')}.")
    return said


def remarks(signal: Signal) -> list[str]:
    study, sections, sizes = signal._study, signal._sections, signal._sizes
    said = [f"Sharpe ratios are {'yearly' if study.per_year else 'for one holding'}."]
    if signal._overlap:
        said[0] += " The holdings overlap, and the errors allow for that."
    if sections.spacing > 1:
        said.append(f"Portfolios are formed about every {sections.spacing} periods.")
    if signal.ic < 0 and signal._finding not in ("nothing", "doubtful"):
        said.append(
            f"The returns are for buying the highest. To sell them, test I(-{signal.name})."
        )
    if study.n_tests > 1:
        said.append(f"p_holm allows for {study.n_tests:,} signals; the intervals do not.")
    lost, in_short, in_long = sections.n_lost.sum(axis=0).tolist()
    if lost:
        said.append(
            f"In {counted(lost, 'case')} a ranked unit had no return ({in_long:,} long, {in_short:,}"
            " short), and was taken to earn its portfolio's mean. For delistings, try"
            f" {option('missing_return', -0.3)}."
        )
    if n_thin := int(np.sum((sections.n_ranked > 0) & (sections.n_ranked < study.min_units))):
        said.append(f"Left out: {counted(n_thin, 'period')} with under {study.min_units} units.")
    if n_few := int(np.sum(_THIN * sizes < np.median(sizes))):
        said.append(
            f"Counted in full: {counted(n_few, 'period')} with far fewer units than usual."
            f" {option('min_units')} leaves them out."
        )
    return [*said, *study.notes]

"""A signal's record, and several side by side."""

from typing import Any

from betahat.core.caller import option
from betahat.core.errors import counted
from betahat.finance.signals.record import Signal, SignalScan
from betahat.report.document import Block, Facts, Grid, Heading, Paragraph
from betahat.report.publishing.estimates import Estimates, tabulates
from betahat.report.publishing.layout import MOST_COLUMNS, number_cell
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes
from betahat.report.wording import signals as wording

_MOST_SIGNALS = 20
_HORIZON_KEYS = ("horizon", "ic", "std_error", "p_value", "ci_low", "ci_high")


def signal_facts(signal: Signal) -> Facts:
    study, sizes = signal._study, signal._sizes
    held = "" if study.horizons[0] == 1 else f", each held for {study.horizons[0]}"
    count = len(signal._filled_portfolios)
    facts = [
        ("Periods", f"{signal.n_periods:,}, {study.frequency}{held}"),
        ("Units", " to ".join(dict.fromkeys(f"{n:,}" for n in (sizes.min(), sizes.max())))),
        (
            "Portfolios",
            f"{count}, by {'quantile' if signal._levels is None else 'value'},"
            f" {f'weighted by {study.weights}' if study.weights else 'equally weighted'}",
        ),
        ("Returns", f"in {'decimals' if study.scale == 1 else 'percent'}, for one holding"),
        ("Turnover", wording.trading(signal)),
    ]
    return Facts(facts)


def horizon_grid(signal: Signal) -> Grid:
    return Grid.of({key: signal._horizon_columns[key] for key in _HORIZON_KEYS})


@describes
def _(signal: Signal) -> list[Block]:
    return [
        Heading(f"Signal: {signal.formula}"),
        Paragraph(wording.conclusion(signal)),
        *map(Paragraph, signal.doubts),
        signal_facts(signal),
        Grid.of(signal._estimate_columns),
        Grid.of(signal._portfolio_columns, 10),
        horizon_grid(signal),
        *notes(wording.remarks(signal)),
    ]


@exports
def _(signal: Signal) -> dict[str, Any]:
    names = ("formula", "n_periods", "ic", "p_value", "turnover", "break_even_cost", "doubts")
    fit = signal._alpha_fit
    return {
        **{name: getattr(signal, name) for name in names},
        "conclusion": wording.conclusion(signal),
        "estimates": records(signal._estimate_columns),
        "portfolios": records(signal._portfolio_columns),
        "by_horizon": records(signal._horizon_columns),
        "exposures": None if fit is None else records(fit._coefficient_columns()),
        "notes": wording.remarks(signal),
    }


def _signal_estimates(signal: Signal) -> Estimates:
    study = signal._study
    remarks = list(signal.doubts)
    if study.n_tests > 1:
        remarks.append(f"These p-values do not allow for the {study.n_tests:,} signals tried.")
    return Estimates(
        signal._estimate_columns,
        study.outcome,
        part=signal.name,
        errors="robust to autocorrelation",
        level=study.level,
        fit={("Periods", ""): number_cell(signal.n_periods)},
        remarks=remarks,
    )


@tabulates
def _(signal: Signal) -> list[Estimates]:
    return [_signal_estimates(signal)]


def scan_grid(scan: SignalScan, most: int | None = None) -> Grid:
    columns = scan._columns()
    keys = ("signal", "ic", "p_value", "p_holm", "long_short", "sharpe", "alpha", "net", "turnover")
    return Grid.of({key: columns[key] for key in keys if key in columns}, most)


def scan_remarks(scan: SignalScan) -> list[str]:
    return [
        (
            "Judge a signal by p_holm: among many useless ones, some have a small p_value by chance."
            f" If you tried others too, count them all in {option('n_tried')}."
        ),
        *scan.best._study.notes,
        *list(scan.skipped.values())[:5],
    ]


@describes
def _(scan: SignalScan) -> list[Block]:
    return [
        Heading(f"{counted(len(scan.signals), 'signal')} of {scan.best._study.outcome}"),
        Paragraph(wording.scan_conclusion(scan)),
        *map(Paragraph, scan.doubts[:5]),
        scan_grid(scan, _MOST_SIGNALS),
        *notes(scan_remarks(scan)),
    ]


@exports
def _(scan: SignalScan) -> dict[str, Any]:
    names = ("formula", "found", "doubts", "skipped")
    return {name: getattr(scan, name) for name in names} | {"signals": records(scan._columns())}


@tabulates
def _(scan: SignalScan) -> list[Estimates]:
    shown = list(scan.signals.values())[: MOST_COLUMNS + 1]
    return [_signal_estimates(signal) for signal in shown]

"""The page of a signal, or of several."""

import functools

from betahat.core.files import FilePath
from betahat.finance.signals.record import Signal, SignalScan
from betahat.report.document import (
    Block,
    Folded,
    Gallery,
    Grid,
    Heading,
    Opening,
    Paragraph,
    Picture,
)
from betahat.report.glossary import HEADINGS
from betahat.report.page import write_page
from betahat.report.views.core import notes
from betahat.report.views.signals import (
    horizon_grid,
    scan_grid,
    scan_remarks,
    signal_facts,
)
from betahat.report.wording import signals as wording

_MOST_DETAILED = 5
_PICTURES = {
    "returns": "The long-short return, summed over time",
    "portfolios": "Each portfolio's mean return over that of all the units",
    "ic": "The information coefficient in each period",
    "horizons": "The information coefficient at each horizon",
    "turnover": "The share of each leg that is replaced in each period",
}


def _picture(signal: Signal, panel: str) -> Picture:
    return Picture(functools.partial(signal.plot, panel=panel), _PICTURES[panel])


def _opening(signal: Signal) -> Opening:
    sign, status, _ = wording.FINDINGS[signal._finding]
    parts = [
        ("What was found", [wording.conclusion(signal), *signal.doubts, wording.ranking(signal)]),
        ("What it earns", wording.earnings(signal)),
        ("What it costs", wording.costs(signal)),
    ]
    title, picture = f"Does {signal.name} predict returns?", _picture(signal, "returns")
    return Opening(title, signal.formula, sign, status, parts, picture)


def _details(signal: Signal, level: int) -> list[Block]:
    terms = [HEADINGS[term] for term in signal._estimates]
    blocks: list[Block] = [
        Heading("The record", level),
        signal_facts(signal),
        Grid.of(signal._estimate_columns | {"term": terms}),
        *notes(wording.remarks(signal)),
        Heading("How well it ranks", level),
        Gallery([_picture(signal, "ic"), _picture(signal, "horizons")]),
        horizon_grid(signal),
        Heading("Portfolios", level),
        Gallery([_picture(signal, "portfolios"), _picture(signal, "turnover")]),
        Grid.of(signal._portfolio_columns),
    ]
    if signal._alpha_fit is not None:
        exposures = signal._alpha_fit._coefficient_columns()
        names = ["Alpha", *(term.strip("`") for term in exposures["term"][1:])]
        blocks += [Heading("Exposure to the factors", level), Grid.of(exposures | {"term": names})]
    return blocks


def _scan_blocks(scan: SignalScan) -> tuple[Opening, list[Block]]:
    best = scan.best
    sign, status, _ = wording.FINDINGS["doubtful" if scan.doubts else best._finding]
    parts = [
        ("What was found", [wording.scan_conclusion(scan), *scan.doubts[:_MOST_DETAILED]]),
        ("The clearest", [wording.conclusion(best), *wording.earnings(best), *wording.costs(best)]),
    ]
    picture = Picture(scan.plot, "Each signal's information coefficient, with its interval")
    opening = Opening("Which signals predict returns?", scan.formula, sign, status, parts, picture)
    folded = (
        Folded(
            signal.name,
            [
                Paragraph(wording.conclusion(signal)),
                _picture(signal, "returns"),
                *_details(signal, 3),
            ],
        )
        for signal in list(scan.signals.values())[:_MOST_DETAILED]
    )
    table = [Heading("All the signals"), scan_grid(scan), *notes(scan_remarks(scan))]
    return opening, [*table, Heading("The clearest, one by one"), *folded]


def save_signal_page(result: Signal | SignalScan, path: FilePath) -> None:
    if isinstance(result, Signal):
        opening, blocks = _opening(result), _details(result, 2)
    else:
        opening, blocks = _scan_blocks(result)
    write_page(opening.title, opening.parts[0][1], [opening, *blocks], path)

"""The doubt about a file's numbers that look like codes for missing."""

from typing import Any

import polars as pl

from betahat.data.column import value_text
from betahat.data.read_advice import with_option
from betahat.data.reader.cells import without_missing
from betahat.data.reader.contents import Contents
from betahat.data.reader.options import ReadOptions
from betahat.data.spikes import as_written, find_codes, is_code, may_hold_codes


def doubt_codes(contents: Contents, options: ReadOptions, absent_labels: set[str]) -> None:
    """Once the caller has said what is missing, a doubt is only a note.

    `absent_labels` were read as missing among labels, which the advice must not undo.
    """
    if options.keeps_every_label:
        return
    suspects = []
    for column in contents.frame:
        if column.dtype.is_numeric():
            numbers = without_missing(column, options.missing_in(column.name))
            least: Any = numbers.min()
            greatest: Any = numbers.max()
            is_suspect = least is not None and (is_code(least) or is_code(greatest))
            if is_suspect and may_hold_codes(numbers.head(1_000).to_numpy(), least, greatest):
                suspects.append((numbers, least))
    spikes = {c.name: spike for c, _ in suspects if (spike := find_codes(c.to_numpy()))}
    found = {name: spike.described() for name, spike in spikes.items()}
    # A negative code holds for the whole file, where 99 may be a code here and an age there.
    shared = {code for spike in spikes.values() for code in spike.values if code <= -99}
    for column, least in suspects:
        if least < 0 and float(value_text(least)) in shared:
            found.setdefault(column.name, f"{value_text(least)}, as other columns do")
    for name, seen in found.items():
        codes = sorted(shared.union(spikes[name].values if name in spikes else ()), reverse=True)
        cure = _cure(name, codes, contents.frame, options)
        message = f"Column {name!r} has {seen}. If that means missing, use {cure}."
        if options.missing is None:
            kept = with_option("missing", sorted(absent_labels))
            contents.doubts[name] = f"{message} If the numbers are real, use {kept}."
        else:
            contents.add_note(name, message)


def _cure(name: str, codes: list[float], frame: pl.DataFrame, options: ReadOptions) -> str:
    """A code is given for its own column, if another column has it as an ordinary value."""
    others = frame.select(pl.selectors.numeric()).drop(name)
    items: list[str | float] = list(options.missing or ())
    for code in codes:
        is_ordinary = code > -99 and any(_has_as_value(column, code) for column in others)
        items.append(f"{name}={as_written(code)}" if is_ordinary else as_written(code))
    return with_option("missing", items)


def _has_as_value(column: pl.Series, code: float) -> bool:
    if not (column.cast(pl.Float64) == code).any():
        return False
    spike = find_codes(column.to_numpy())
    return spike is None or code not in spike.values

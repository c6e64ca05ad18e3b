"""Files that need the full reader, each read whole and then typed as one table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from betahat.core.errors import FileError
from betahat.core.rows import BY_POSITION, RowNames, RowsOfFiles
from betahat.core.warning import warn
from betahat.data.column import LARGEST_EXACT
from betahat.data.reader.cells import type_columns
from betahat.data.reader.contents import Contents
from betahat.data.reader.formats import read_contents
from betahat.data.reader.options import ReadOptions
from betahat.data.reader.tidy import interpret_cells
from betahat.data.sources.base import require_same_columns
from betahat.data.sources.hive import folder_keys
from betahat.data.sources.scan import Scan


@dataclass
class _Stacked(Contents):
    names_of_rows: RowNames = BY_POSITION

    @property
    def row_names(self) -> RowNames:
        return self.names_of_rows


def _row_names(files: Sequence[Path], read: list[Contents]) -> RowNames:
    heights = [part.frame.height for part in read]
    return RowsOfFiles(list(map(str, files)), [part.row_names for part in read], heights.copy)


def _has_noted_labels(read: list[Contents], name: str) -> bool:
    """Such as NA, which another file may settle."""
    return any(name in part.notes and part.frame[name].dtype == pl.String for part in read)


def _are_alike(parts: list[pl.Series]) -> bool:
    """Whether they can be put end to end as they are, with no value changed."""
    filled = [part for part in parts if part.count()]
    if len({part.dtype for part in filled}) <= 1:
        return True
    return all(
        part.dtype.is_numeric() and (part.cast(pl.Float64).abs() < LARGEST_EXACT).all()
        for part in filled
    )


def _end_to_end(parts: list[pl.Series]) -> pl.Series:
    """A part without a value has no say in the type."""
    frames = (
        (part if part.count() else pl.Series(part.name, [None] * len(part))).to_frame()
        for part in parts
    )
    return pl.concat(frames, how="vertical_relaxed").to_series()


def _typed_together(
    files: Sequence[Path], read: list[Contents], names: list[str], options: ReadOptions
) -> Contents:
    """Columns on which the files disagree, from their cells as they are written."""
    as_text = replace(options, text=(*options.text, *names), missing=options.missing or ())
    texts = [read_contents(file, as_text).frame for file in files]
    for file, text, typed in zip(files, texts, read, strict=True):
        if text.height != typed.frame.height:
            raise FileError(
                f"Column {names[0]!r} is not written alike in {file} and the other files. Read them"
                " one by one, and give it one type."
            )
    contents = _Stacked(
        pl.concat(text[names] for text in texts), names_of_rows=_row_names(files, read)
    )
    # What one file's numbers showed to mean missing means that in all the files.
    in_use = type_columns(contents, options)
    for text, typed in zip(texts, read, strict=True):
        for name in names:
            in_use |= set(text[name].filter(typed.frame[name].is_null()).drop_nulls().unique())
    return interpret_cells(contents, replace(options, totals="keep"), known_missing=in_use)


def stacked(place: Path, files: Sequence[Path], options: ReadOptions) -> Scan:
    """Notes and doubts are said now, and a column in doubt is refused once it is used."""
    read = [read_contents(file, options) for file in files]
    require_same_columns(files, [part.frame.columns for part in read])
    names, heights = read[0].frame.columns, [part.frame.height for part in read]
    parts = {name: [part.frame[name] for part in read] for name in names}
    unlike = [
        name for name in names if not _are_alike(parts[name]) or _has_noted_labels(read, name)
    ]
    columns = {name: _end_to_end(parts[name]) for name in names if name not in unlike}
    doubts: dict[str, str] = {}
    for file, part in zip(files, read, strict=True):
        notes = (note for name, note in part.notes.items() if name not in unlike)
        for message in (*part.remarks, *notes):
            warn(f"{file}: {message}")
        doubts |= {
            name: f"{file}: {why}" for name, why in part.doubts.items() if name not in unlike
        }
    if unlike:
        together = _typed_together(files, read, unlike, options)
        columns |= together.frame.to_dict()
        doubts |= {name: f"{place}: {why}" for name, why in together.doubts.items()}
        for note in together.notes.values():
            warn(f"{place}: {note}")
    for doubt in doubts.values():
        warn(doubt)
    frame = pl.DataFrame([columns[name] for name in names])
    if (keys := folder_keys(place, files, names)).width:
        frame = frame.hstack(keys[np.repeat(np.arange(len(files)), heights)])
    return Scan(frame.lazy(), files, row_names=_row_names(files, read), faults=doubts)

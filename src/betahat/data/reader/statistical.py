"""Stata, SPSS and SAS files, with their value labels as categories."""

from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from betahat.core.errors import FileError
from betahat.data.column import label_of
from betahat.data.read_advice import with_option
from betahat.data.reader.cells import tidied, without_missing
from betahat.data.reader.codes import doubt_codes
from betahat.data.reader.contents import Contents
from betahat.data.reader.epochs import as_dates
from betahat.data.reader.options import ReadOptions

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def _catalog_labels(pyreadstat: Any, path: Path, formats: dict[str, str]) -> dict[str, Any]:
    """SAS keeps its labels in a catalog beside the data."""
    for catalog in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalog.is_file():
            labels = pyreadstat.read_sas7bcat(str(catalog), output_format="polars")[1].value_labels
            return {name: labels[key] for name, key in formats.items() if key in labels}
    return {}


def _label(contents: Contents, name: str, labels: dict[Any, str], options: ReadOptions) -> None:
    """Only if every value has a label: an income with one code for "refused" is still a number."""
    column = without_missing(contents.frame[name], options.missing_in(name))
    codes = column.drop_nulls().unique().sort().to_list()
    labelled = [code for code in codes if code in labels]
    if labelled and len(labelled) < len(codes) and column.dtype.is_numeric():
        code = label_of(labelled[-1])
        contents.notes[column.name] = (
            f"Column {column.name!r} is read as numbers, since only some values have labels, such "
            f"as {code} ({labels[labelled[-1]]!r}). If that is a code for missing, use "
            f"{with_option('missing', [f'{name}={code}'])}."
        )
    elif labelled:
        if column.dtype.is_numeric():
            contents.labelled.add(name)
        names = [labels.get(code, code) for code in codes]
        counts = Counter(names)
        levels = [
            label if counts[label] == 1 else f"{label} ({label_of(code)})"
            for label, code in zip(names, codes, strict=True)
        ]
        category = column.replace_strict(codes, levels, return_dtype=pl.Enum(levels))
        contents.frame = contents.frame.with_columns(category)


def read_statistical(stream: BinaryIO, options: ReadOptions, source: str) -> Contents:
    try:
        import pyreadstat
    except ImportError as error:
        raise FileError(
            f"Reading {source} needs pyreadstat. Add it with: pip install 'betahat[readstat]'"
        ) from error
    path = Path(source).expanduser()
    if path.suffix.lower() == ".gz":
        path = path.with_suffix("")
    read = getattr(pyreadstat, READERS[path.suffix.lower()])
    settings = {"encoding": options.encoding} if options.encoding else {}
    suffix = path.suffix.lower()
    try:
        # Of Stata's formats, pyreadstat knows a few spellings, and takes some dates for times of day.
        frame, about = read(
            stream, output_format="polars", disable_datetime_conversion=suffix == ".dta", **settings
        )
        labels = about.variable_value_labels or _catalog_labels(
            pyreadstat, path, about.variable_to_label
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise FileError(f"{source} is damaged ({error}). Export it again.") from error
    formats = about.original_variable_types
    dates = (as_dates(column, formats.get(column.name) or "", suffix) for column in frame)
    contents = Contents(frame.with_columns(dates).with_columns(tidied(pl.col(pl.String))))
    for name, label in about.column_names_to_labels.items():
        if label and label.strip() not in ("", name):
            contents.variable_labels[name] = label.strip()
    if options.value_labels:
        for name, of_column in labels.items():
            _label(contents, name, of_column, options)
    doubt_codes(contents, options, set())
    for name in contents.notes:  # a code with a label has been pointed out already
        contents.doubts.pop(name, None)
    return contents

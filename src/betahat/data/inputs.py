"""Whatever the user passed as data, as a table: in memory, in a file, or in parts."""

import os
from collections.abc import Sequence

from betahat.data.sources.opening import source_of
from betahat.data.table import Data, Table, table_in_memory


def as_table(data: Data, wanted: Sequence[str] = ()) -> Table:
    """`wanted` are columns that the caller will ask for, which help to read a file."""
    if isinstance(data, Table):
        return data.answering_to(wanted)
    if (source := source_of(data, wanted)) is not None:
        return source.whole("This needs all the rows in one process")
    if isinstance(data, str | os.PathLike):
        from betahat.data.files import table_from_file  # which imports polars

        return table_from_file(data, wanted=wanted)
    return table_in_memory(data)

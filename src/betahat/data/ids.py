"""Ids that were rounded before they got here."""

import numpy as np

from betahat.core.errors import DataError
from betahat.data.column import Column

# Ids this close together, in steps of the float's last digit, are a dense run that has lost members.
_CLOSE = 4


def require_unrounded(column: Column, name: str) -> None:
    """pandas turns integers into floats for the sake of one gap, and long ones then merge."""
    ids = column.ids
    if column.kind != "number" or ids.dtype.kind != "f" or not ids.size:
        return
    if not np.spacing(np.fmax.reduce(np.abs(ids))) > 1:
        return
    distinct = np.unique(ids[np.isfinite(ids)])
    step = np.abs(np.spacing(distinct[1:]))
    if (is_close := (step > 1) & (np.diff(distinct) <= _CLOSE * step)).any():
        raise DataError(
            f"{name!r} holds ids such as {distinct[1:][is_close][0]:.0f} as floats, which are too"
            " short for them, so that different ids have become equal. Read it again as text or"
            " as integers; pandas keeps those with gaps as 'Int64'."
        )

"""Result tables, in the kind of frame that the user works with."""

import functools
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from betahat.data.column import Column
from betahat.data.export import to_pandas, to_polars

FrameKind = Literal["pandas", "polars"]
Frame = Any
"""A pandas or a polars frame, depending on the input."""


def make_frame(columns: Mapping[str, Any], kind: FrameKind, index: Any = None) -> Frame:
    """A frame that owns its values, so that editing it cannot change a fitted model.

    A `Column` goes back in the type that it came in.
    """
    export = to_pandas if kind == "pandas" else to_polars
    columns = {
        name: export(values) if isinstance(values, Column) else values
        for name, values in columns.items()
    }
    if kind == "pandas":
        return _pandas_frame(columns, index)
    import polars as pl

    return pl.DataFrame(dict(columns))


def _pandas_frame(columns: Mapping[str, Any], index: Any) -> Frame:
    import pandas as pd

    first, *rest = columns.values()
    is_labelled_numbers = isinstance(first, tuple) and all(
        getattr(c, "dtype", None) == np.float64 for c in rest
    )
    if not (
        is_labelled_numbers and rest and index is None and int(pd.__version__.split(".")[0]) >= 3
    ):
        return pd.DataFrame(columns, index=index)
    # The usual constructor would be a third of a small fit's time.
    from pandas.api.internals import create_dataframe_from_blocks

    blocks = [
        (_labels(first).array.copy(), np.array([0])),
        (np.array(rest), np.arange(1, len(columns))),
    ]
    return create_dataframe_from_blocks(
        blocks, pd.RangeIndex(len(first)), _labels(tuple(columns)).copy()
    )


@functools.lru_cache(maxsize=64)
def _labels(labels: tuple[str, ...]) -> Any:
    import pandas as pd

    return pd.Index(labels, dtype="str")

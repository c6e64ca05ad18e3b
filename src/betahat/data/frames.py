"""Result tables, in the kind of frame that the user works with."""

from collections.abc import Mapping
from typing import Any, Literal

FrameKind = Literal["pandas", "polars"]
Frame = Any
"""A pandas or a polars frame, depending on the input."""


def make_frame(columns: Mapping[str, Any], kind: FrameKind, index: Any = None) -> Frame:
    """A frame that owns its values, so that editing it cannot change a fitted model."""
    if kind == "pandas":
        import pandas as pd

        return pd.DataFrame(columns, index=index)
    import polars as pl

    return pl.DataFrame(dict(columns))

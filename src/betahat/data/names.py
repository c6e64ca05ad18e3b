"""Column names that stand for no name."""

import re

_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__")


def is_unnamed(name: str) -> bool:
    """As pandas, R's readr and Parquet files call an index or a column without a header."""
    return _UNNAMED.fullmatch(name) is not None

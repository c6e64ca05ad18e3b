"""Small pieces of grammar."""

from collections.abc import Sequence

from betahat.diagnostics.findings import in_series


def listed(items: Sequence[str], most: int = 3) -> str:
    """As in "a, b and 4 more"."""
    shown = list(items)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(items) - most + 1:,} more"]
    return in_series(shown)

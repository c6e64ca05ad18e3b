"""What a migration works on."""

from collections.abc import Callable, Mapping
from typing import Any

from betahat.core.arrays import Array

Record = dict[str, Any]
"""A saved object: its tag under "type", and its fields as `codec.encode` gives them."""

Migration = Mapping[str, Callable[[Record, dict[str, Array]], Record]]
"""By their tag in the older version, what records become. A step may read and add arrays."""

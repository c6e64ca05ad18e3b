"""What a migration works on."""

from collections.abc import Callable, Mapping
from typing import Any

from betahat.core.arrays import Array

Record = dict[str, Any]
"""A saved object: the name of its class under "type", and its fields as `codec.encode` gives them."""

Migration = Mapping[str, Callable[[Record, dict[str, Array]], Record]]
"""By the old name of a class, what its records become. A step may read and add to the arrays."""

"""What each result shows. The module here named after a result's package describes it."""

import dataclasses
import functools
import importlib
import importlib.util
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.core.results import HypothesisTest
from betahat.report.document import Block, Picture
from betahat.report.text import render_text


@functools.singledispatch
def _blocks(result: object) -> list[Block]:
    raise NotImplementedError(type(result))


@functools.singledispatch
def _fields(result: Any) -> Mapping[str, Any]:
    return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}


describes = _blocks.register
exports = _fields.register


@functools.cache
def _home(module: str) -> str:
    """The inner of a module's first two names that a module here has."""
    _, package, inner, *_ = module.split(".")
    return inner if importlib.util.find_spec(f"{__name__}.{inner}") else package


def import_beside(package: str, result: object) -> None:
    """Load the module of `package` that serves `result`, and no other: some are slow to import."""
    home = "core" if isinstance(result, HypothesisTest) else _home(type(result).__module__)
    importlib.import_module(f"{package}.{home}")


def blocks_of(result: object) -> list[Block]:
    import_beside(__name__, result)
    return _blocks(result)


def as_text(result: object) -> str:
    return render_text(blocks_of(result))


def as_html(result: object) -> str:
    from betahat.report.html import render_html

    body = render_html(block for block in blocks_of(result) if not isinstance(block, Picture))
    style = (
        "<style>.betahat .text{text-align:left}.betahat h2,.betahat h3{font-size:1.05em}</style>"
    )
    return f'<div class="betahat tex2jax_ignore mathjax_ignore">{style}{body}</div>'


def records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_data(value: Any) -> Any:
    """Plain data for JSON, which has no NaN."""
    if dataclasses.is_dataclass(value):
        if hasattr(value, "to_dict"):
            import_beside(__name__, value)
        value = _fields(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)

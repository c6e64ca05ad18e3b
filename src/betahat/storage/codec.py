"""Frozen dataclasses to JSON and arrays, and back.

Decoding follows the type annotations of our own classes, so a file chooses values but never
types or code. Every JSON object is a record of one class, so that migrations can find them all.
"""

import dataclasses
import functools
import math
import types
import typing
from typing import Any, Literal, cast

import numpy as np

from betahat.core.arrays import Array
from betahat.core.tags import TAGS, saved_fields, tag_of


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """`value` as JSON data. Its arrays go into `arrays`, and leave their keys behind."""
    if type(value) in (str, int, bool):
        return value
    if dataclasses.is_dataclass(value):
        if hasattr(value, "_as_saved"):  # it holds something as large as its rows
            value = value._as_saved()
        fields = {
            tag: encode(getattr(value, name), arrays)
            for tag, name in saved_fields(cast(Any, type(value))).items()
        }
        return {"type": tag_of(type(value))} | fields
    if isinstance(value, np.ndarray):
        key = next((key for key, known in arrays.items() if known is value), f"array{len(arrays)}")
        arrays[key] = value
        return key
    if isinstance(value, dict):
        return [[key, encode(item, arrays)] for key, item in value.items()]
    if isinstance(value, tuple | list):
        return [encode(item, arrays) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


_hints = functools.cache(typing.get_type_hints)


@functools.cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...], bool]:
    is_record = isinstance(kind, type) and dataclasses.is_dataclass(kind)
    return typing.get_origin(kind), typing.get_args(kind), is_record


def decode(kind: Any, data: Any, arrays: Any) -> Any:
    """The value of type `kind` that `data` stands for. A mismatch raises TypeError or KeyError."""
    if kind is float:
        return float(data)
    if kind is str or kind is int or kind is bool:
        return _expect(kind, data)
    origin, arguments, is_record = _parts(kind)
    if is_record:
        hints, names = _hints(kind), saved_fields(kind)
        # A field that was skipped, or filled with its default, could change the predictions.
        if data["type"] != tag_of(kind) or data.keys() != {"type", *names}:
            raise TypeError(f"a {data['type']} does not have the fields of a {tag_of(kind)}")
        return kind(**{name: decode(hints[name], data[tag], arrays) for tag, name in names.items()})
    if origin in (types.UnionType, typing.Union):
        if data is None and type(None) in arguments:
            return None
        named = {TAGS[option]: option for option in arguments if option in TAGS}
        return decode(named[data["type"]] if named else arguments[0], data, arrays)
    if origin is tuple:
        items = _expect(list, data)
        kinds = [arguments[0]] * len(items) if arguments[-1] is Ellipsis else arguments
        return tuple(decode(kind, item, arrays) for kind, item in zip(kinds, items, strict=True))
    if origin is dict:
        return {
            decode(arguments[0], key, arrays): decode(arguments[1], item, arrays)
            for key, item in _expect(list, data)
        }
    if origin is Literal:
        return arguments[arguments.index(data)]
    array = arrays[_expect(str, data)]
    scalar = arguments[-1] if origin is not np.ndarray else typing.get_args(arguments[-1])[0]
    if scalar is np.void:  # records, whose layout their owner checks
        return array
    if array.dtype.newbyteorder("=") != scalar:
        raise TypeError(f"an array of {array.dtype} stands where one of {scalar.__name__} belongs")
    return array.astype(scalar, copy=False)


def _expect(kind: type, data: Any) -> Any:
    if not isinstance(data, kind):
        raise TypeError(f"a {type(data).__name__} stands where a {kind.__name__} belongs")
    return data

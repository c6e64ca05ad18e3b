"""Numba's typing of operators, `min` and `max`, made quick for betahat's kernels alone."""

import copy
import functools
import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


class _Operator(types.Function):  # type: ignore[misc]
    """Remembers its signatures. Numba finds one by trying dozens, at every use and in every pass."""

    def __init__(self, templates: Any) -> None:
        super().__init__(templates)
        self._signatures: dict[Any, Any] = {}

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        if (args := tuple(args)) not in self._signatures:
            self._signatures[args] = super().get_call_type(context, args, kws)
        return self._signatures[args]


def _extreme(beats: Any) -> Any:
    """Python's `min` or `max` of some numbers. Numba's own compile a function for each mix of types."""

    def extreme(typing_context: Any, *numbers: Any) -> Any:
        kinds = types.StarArgTuple.from_types([types.unliteral(kind) for kind in numbers])
        result = typing_context.unify_types(*kinds)
        if len(kinds) < 2 or not isinstance(result, types.Number | types.Boolean):
            return None

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            members = zip(cgutils.unpack_tuple(builder, values[0]), kinds, strict=True)
            best, *others = (context.cast(builder, *member, result) for member in members)
            compare = context.get_function(beats, types.boolean(result, result))
            for other in others:
                best = builder.select(compare(builder, (other, best)), other, best)
            return best

        return result(kinds), generate

    return intrinsic(extreme)


_MIN, _MAX = _extreme(operator.lt), _extreme(operator.gt)


@functools.cache
def own_copy(context: Any) -> Any:
    """A typing context that shares all that `context` knows, and leaves it as it is."""

    @functools.cache
    def operator_type(function: Any) -> _Operator:
        return _Operator(context.resolve_value_type(function).templates)

    def resolve_value_type(value: Any) -> Any:
        if value is bool or getattr(value, "__module__", None) == operator.add.__module__:
            return operator_type(value)
        return context.resolve_value_type(_MIN if value is min else _MAX if value is max else value)

    own = copy.copy(context)
    own.resolve_value_type = resolve_value_type
    return own

"""A named tuple of arrays, as one pointer that a kernel's steps can pass on cheaply.

Numba passes a tuple as all of its members, and copies them all to read one. With thirty members,
that is most of the code that it has to compile.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

from betahat.core.machine import data_of, pointer_type

_WORD = ir.IntType(64)


class _Bundle(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, members: dict[str, Any]) -> None:
        self.members, self.places, self.n_words = members, {}, 0
        for field, kind in members.items():
            self.places[field] = self.n_words
            # An array has five words, and a length and a stride for each axis.
            self.n_words += 5 + 2 * kind.ndim if isinstance(kind, types.Array) else 1
        super().__init__(name)

    @property
    def key(self) -> Any:
        return tuple(self.members.items())


@register_model(_Bundle)
class _BundleModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, bundle: _Bundle) -> None:
        super().__init__(manager, bundle, _WORD.as_pointer())

    def from_argument(self, builder: Any, value: Any) -> Any:
        # Nothing writes to a bundle, so its members may be read ahead of any loop.
        value.add_attribute("noalias")
        value.attributes.dereferenceable = 8 * self.fe_type.n_words
        value.attributes.align = 8
        return value


@infer_getattr
class _Members(AttributeTemplate):  # type: ignore[misc]
    key = _Bundle

    def generic_resolve(self, bundle: _Bundle, field: str) -> Any:
        return bundle.members.get(field)


def _place(context: Any, builder: Any, bundle: _Bundle, words: Any, field: str) -> Any:
    kind = context.get_value_type(bundle.members[field])
    return builder.bitcast(builder.gep(words, [_WORD(bundle.places[field])]), kind.as_pointer())


@lower_getattr_generic(_Bundle)
def _read(context: Any, builder: Any, bundle: _Bundle, words: Any, field: str) -> Any:
    return builder.load(_place(context, builder, bundle, words, field))


@intrinsic
def _addresses(_: Any, arrays: Any) -> Any:
    members = dict(zip(arrays.fields, map(pointer_type, arrays), strict=True))
    bundle = _Bundle(arrays.instance_class.__name__, members)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = cgutils.alloca_once(builder, _WORD, size=bundle.n_words)
        for index, field in enumerate(arrays.fields):
            member = data_of(builder, arrays[index], builder.extract_value(values[0], index))
            builder.store(member, _place(context, builder, bundle, words, field))
        return words

    return bundle(arrays), generate


addresses: Any = _addresses  # (named tuple): its arrays of numbers become pointers

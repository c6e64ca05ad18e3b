"""Processor instructions that Numba has no name for, written in portable LLVM."""

import ctypes
import sys
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.extending import intrinsic

Pointer = Any
"""An array's address: indexed like one, but with no length and no negative indices."""

_I32, _I64 = ir.IntType(32), ir.IntType(64)
if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
    _timespec_get = ctypes.cdll.ucrtbase._timespec64_get
else:
    _give_way = ctypes.CDLL(None).sched_yield
    _timespec_get = ctypes.CDLL(None).timespec_get
binding.add_symbol("betahat_give_way", ctypes.cast(_give_way, ctypes.c_void_p).value)
binding.add_symbol("betahat_timespec_get", ctypes.cast(_timespec_get, ctypes.c_void_p).value)
give_way: Any = types.ExternalFunction("betahat_give_way", types.int32())
_TIME_UTC = 1


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """For writers of intrinsics: a vector with `value` in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, lanes)([0] * lanes))


def pointer_type(kind: Any) -> Any:
    is_plain = isinstance(kind, types.Array) and not isinstance(kind.dtype, types.Record)
    return types.CPointer(kind.dtype) if is_plain and kind.is_contig else kind


def data_of(builder: Any, kind: Any, value: Any) -> Any:
    """For writers of intrinsics: `value` as its `pointer_type`."""
    if pointer_type(kind) == kind:
        return value
    return builder.extract_value(value, default_manager[kind].get_field_position("data"))


@intrinsic
def _address(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(data_of(builder, array, values[0]), [values[1]])

    return pointer_type(array)(array, types.int64), generate


@intrinsic
def _prefetch(_: Any, pointer: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        place = builder.bitcast(builder.gep(values[0], [values[1]]), cgutils.voidptr_t)
        builder.call(function, [place, _I32(0), _I32(3), _I32(1)])

    return types.void(pointer, types.int64), generate


@intrinsic
def _add_pair(_: Any, target: Any, index: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(_I64, 2)
        place = builder.bitcast(builder.gep(values[0], [values[1]]), vector.as_pointer())
        pair = builder.insert_element(vector(None), values[2], _I32(0))
        pair = builder.insert_element(pair, values[3], _I32(1))
        builder.store(builder.add(builder.load(place, align=8), pair), place, align=8)

    return types.void(target, types.int64, types.int64, types.int64), generate


@intrinsic
def _add_eight(_: Any, target: Any, multiple: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 8).as_pointer()
        place, addend = (builder.bitcast(values[index], vector) for index in (0, 2))
        scaled = builder.fmul(splat(builder, values[1], 8), builder.load(addend, align=8))
        builder.store(builder.fadd(builder.load(place, align=8), scaled), place, align=8)

    return types.void(target, types.float64, source), generate


@intrinsic
def _load_word(_: Any, pointer: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            builder.bitcast(builder.gep(values[0], [values[1]]), _I64.as_pointer()), align=1
        )

    return types.int64(pointer, types.int64), generate


@intrinsic
def _reinterpret(_: Any, value: Any) -> Any:
    source, target = (
        (types.float64, types.int64) if value == types.float64 else (types.int64, types.float64)
    )
    return target(source), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(target)
    )


@intrinsic
def _lowest_bit(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(
        values[0], ir.IntType(1)(1)
    )


@intrinsic
def _bit_length(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sub(_I64(64), builder.ctlz(values[0], ir.IntType(1)(0)))

    return types.int64(types.int64), generate


@intrinsic
def _load_shared(_: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda _, builder, __, values: builder.load_atomic(
        values[0], "acquire", 8
    )


@intrinsic
def _store_shared(_: Any, pointer: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store_atomic(values[1], values[0], "release", 8)

    return types.void(pointer, types.int64), generate


@intrinsic
def _nanoseconds(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Seconds, and nanoseconds as a C long, of which only the lower half is read.
        timespec = cgutils.alloca_once(builder, ir.LiteralStructType([_I64, _I32, _I32]))
        kind = ir.FunctionType(_I32, [timespec.type, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "betahat_timespec_get")
        builder.call(function, [timespec, _I32(_TIME_UTC)])
        seconds, rest = (builder.extract_value(builder.load(timespec), index) for index in (0, 1))
        return builder.add(builder.mul(seconds, _I64(10**9)), builder.zext(rest, _I64))

    return types.int64(), generate


address: Any = _address  # (array or pointer, offset)
prefetch: Any = _prefetch  # (pointer, index)
add_pair: Any = _add_pair  # (pointer, index, a, b): adds to two neighbouring int64s at once
add_eight: Any = _add_eight  # (pointer, multiple, pointer): eight float64s at once
load_word: Any = _load_word  # (pointer, index): eight bytes, with the first lowest
reinterpret: Any = _reinterpret  # the same bits, from float64 to int64 or back
lowest_bit: Any = _lowest_bit
bit_length: Any = _bit_length
load_shared: Any = _load_shared
store_shared: Any = _store_shared
nanoseconds: Any = _nanoseconds  # the time of day

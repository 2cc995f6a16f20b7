"""Processor instructions that numba has no name for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD_POINTER = ir.IntType(64).as_pointer()


def _popcount(_: Any, word: Any) -> Any:
    """The number of set bits in a 64-bit word."""
    return types.int64(types.uint64), lambda _c, builder, _s, args: builder.ctpop(args[0])


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


def _load_word(_: Any, array: Any, index: Any) -> Any:
    """The eight bytes that start at `array[index]`, which must all lie inside the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        return builder.load(builder.bitcast(address, _WORD_POINTER), align=1)

    return types.uint64(array, types.int64), emit


def _store_word(_: Any, array: Any, index: Any, word: Any) -> Any:
    """Writes the eight bytes that start at `array[index]`, which must all lie inside the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        builder.store(args[2], builder.bitcast(address, _WORD_POINTER), align=1)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.uint64), emit


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts loading `array.flat[index]` into the cache. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for_reading, keep_close, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, for_reading, keep_close, as_data])
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


popcount = intrinsic(_popcount)
load_word = intrinsic(_load_word)
store_word = intrinsic(_store_word)
prefetch = intrinsic(_prefetch)

"""Processor instructions on bits and small integers that Numba has no name for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD = ir.IntType(64)
_INT = ir.IntType(32)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, k: int, width: int) -> Any:
    """Of `width` entries of argument k, a contiguous array, from entry width × argument k + 1."""
    data = context.make_array(signature.args[k])(context, builder, arguments[k]).data
    row = context.cast(builder, arguments[k + 1], signature.args[k + 1], types.intp)
    entry = context.get_data_type(signature.args[k].dtype)
    first = builder.gep(data, [builder.mul(row, row.type(width))])
    return builder.bitcast(first, ir.VectorType(entry, width).as_pointer())


def _not_below(_: Any, left: Any, i: Any, right: Any, j: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = (
            builder.load(_address(context, builder, signature, arguments, k, 32), align=1)
            for k in (0, 2)
        )
        return builder.zext(builder.bitcast(builder.icmp_unsigned(">=", a, b), _INT), _WORD)

    return types.int64(left, i, right, j), lower


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _address(context, builder, signature, arguments, 0, 1)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for_reading, every_level, of_data = _INT(0), _INT(3), _INT(1)
        place = builder.bitcast(place, cgutils.voidptr_t)
        builder.call(function, [place, for_reading, every_level, of_data])
        return context.get_dummy_value()

    return types.none(array, index), lower


def _count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(given[0])


def _lowest_bit(_: Any, word: Any) -> Any:
    def lower(_: Any, builder: Any, __: Any, given: Any) -> Any:
        return builder.cttz(given[0], cgutils.false_bit)

    return types.int64(types.int64), lower


not_below = intrinsic(_not_below)  # bit k says left[i, k] >= right[j, k], in unsigned rows of 32
prefetch = intrinsic(_prefetch)  # asks for array.flat[index] ahead of need; never faults
count_bits = intrinsic(_count_bits)
lowest_bit = intrinsic(_lowest_bit)  # its position, or 64 if there is none

"""Processor instructions on bits and small integers that Numba has no name for."""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from neurodyn.kernels.llvm import (
    Arguments,
    Builder,
    Intrinsic,
    Signature,
    Target,
    Type,
    Typing,
    Value,
)

WORD = 64  # neurons whose bits make one integer
_WORD = ir.IntType(WORD)
_INT = ir.IntType(32)


def _address(
    context: Target,
    builder: Builder,
    signature: Signature,
    arguments: Arguments,
    k: int,
    width: int,
) -> Value:
    """Of `width` entries of argument k, a contiguous array, from entry width × argument k + 1."""
    data = context.make_array(signature.args[k])(context, builder, arguments[k]).data
    row = context.cast(builder, arguments[k + 1], signature.args[k + 1], types.intp)
    entry = context.get_data_type(signature.args[k].dtype)
    first = builder.gep(data, [builder.mul(row, row.type(width))])
    return builder.bitcast(first, ir.VectorType(entry, width).as_pointer())


def _not_below(_: Typing, left: Type, i: Type, right: Type, j: Type) -> Intrinsic:
    def lower(
        context: Target, builder: Builder, signature: Signature, arguments: Arguments
    ) -> Value:
        a, b = (
            builder.load(_address(context, builder, signature, arguments, k, 32), align=1)
            for k in (0, 2)
        )
        return builder.zext(builder.bitcast(builder.icmp_unsigned(">=", a, b), _INT), _WORD)

    return types.int64(left, i, right, j), lower


def _word(
    context: Target, builder: Builder, signature: Signature, arguments: Arguments, k: int
) -> Value:
    return builder.load(_address(context, builder, signature, arguments, k, WORD), align=1)


def _on_bits(_: Typing, state: Type, word: Type) -> Intrinsic:
    def lower(
        context: Target, builder: Builder, signature: Signature, arguments: Arguments
    ) -> Value:
        on = _word(context, builder, signature, arguments, 0)
        return builder.bitcast(builder.icmp_signed("!=", on, on.type(None)), _WORD)

    return types.int64(state, word), lower


def _wanting_bits(_: Typing, fields: Type, i: Type, hold: Type, j: Type, on: Type) -> Intrinsic:
    def lower(
        context: Target, builder: Builder, signature: Signature, arguments: Arguments
    ) -> Value:
        field, extra = (_word(context, builder, signature, arguments, k) for k in (0, 2))
        flags = builder.bitcast(arguments[4], ir.VectorType(ir.IntType(1), WORD))
        zero = field.type(None)
        least = builder.select(flags, builder.sub(zero, extra), zero)
        return builder.bitcast(builder.icmp_signed(">=", field, least), _WORD)

    return types.int64(fields, i, hold, j, types.int64), lower


def _add_words(
    _: Typing,
    out: Type,
    i: Type,
    sums: Type,
    j: Type,
    table: Type,
    word: Type,
    rows: Type,
    first: Type,
    last: Type,
) -> Intrinsic:
    def lower(
        context: Target, builder: Builder, signature: Signature, arguments: Arguments
    ) -> Value:
        total = cgutils.alloca_once_value(builder, _word(context, builder, signature, arguments, 2))
        column = _address(context, builder, signature, arguments, 4, WORD)
        entry = context.get_data_type(table.dtype)
        listed = context.make_array(rows)(context, builder, arguments[6]).data
        with cgutils.for_range(builder, arguments[8], arguments[7]) as loop:
            pair = builder.gep(listed, [builder.mul(loop.index, _WORD(2))])
            place = builder.gep(builder.bitcast(column, entry.as_pointer()), [builder.load(pair)])
            term = builder.load(builder.bitcast(place, column.type), align=1)
            sign = builder.load(builder.bitcast(builder.gep(pair, [_WORD(1)]), entry.as_pointer()))
            signs = builder.insert_element(term.type(None), sign, _INT(0))
            signs = builder.shuffle_vector(signs, signs, ir.VectorType(_INT, WORD)(None))
            term = builder.sext(builder.sub(builder.xor(term, signs), signs), total.type.pointee)
            builder.store(builder.add(builder.load(total), term), total)
        builder.store(
            builder.load(total), _address(context, builder, signature, arguments, 0, WORD), align=1
        )
        return context.get_dummy_value()

    return types.none(out, i, sums, j, table, word, rows, types.int64, types.int64), lower


def _prefetch(_: Typing, array: Type, index: Type) -> Intrinsic:
    def lower(
        context: Target, builder: Builder, signature: Signature, arguments: Arguments
    ) -> Value:
        place = _address(context, builder, signature, arguments, 0, 1)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for_reading, every_level, of_data = _INT(0), _INT(3), _INT(1)
        place = builder.bitcast(place, cgutils.voidptr_t)
        builder.call(function, [place, for_reading, every_level, of_data])
        return context.get_dummy_value()

    return types.none(array, index), lower


def _count_bits(_: Typing, word: Type) -> Intrinsic:
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(given[0])


def _lowest_bit(_: Typing, word: Type) -> Intrinsic:
    def lower(_: Target, builder: Builder, __: Signature, given: Arguments) -> Value:
        return builder.cttz(given[0], cgutils.false_bit)

    return types.int64(types.int64), lower


not_below = intrinsic(_not_below)  # bit k says left[i, k] >= right[j, k], in unsigned rows of 32
prefetch = intrinsic(_prefetch)  # asks for array.flat[index] ahead of need; never faults
count_bits = intrinsic(_count_bits)
lowest_bit = intrinsic(_lowest_bit)  # its position, or 64 if there is none

# These take rows of WORD entries, and give a bit for each.
on_bits = intrinsic(_on_bits)  # state[word] != 0
wanting_bits = intrinsic(_wanting_bits)  # fields[i] + (hold[j] where on) >= 0
# out[i] = sums[j] ± row `word` of table[begin:], for each (begin, 0 or -1) in rows[first:last]
add_words = intrinsic(_add_words)

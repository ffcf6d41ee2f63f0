"""A vector of LANES doubles as a Numba type, so that a kernel reads like scalar code.

Each lane carries one trajectory or one neuron. Arrays of shape (rows, LANES) hold
the vectors, and arithmetic mixes them freely with plain numbers. The only licence given to
LLVM is to fuse multiply and add, which hides no NaN or infinity.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import DataModelManager
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from neurodyn.kernels.compiler import LANES as LANES
from neurodyn.kernels.compiler import Array
from neurodyn.kernels.llvm import (
    Arguments,
    Builder,
    Intrinsic,
    Lowering,
    Signature,
    Target,
    Type,
    Typing,
    Value,
)

Lanes: TypeAlias = Any  # exists only inside compiled code, where it mixes with numbers
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_ONE_AS_BITS = 1023 << 52


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name=f"float64x{LANES}")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, numba_type: Type) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


register_model(_LanesType)(_LanesModel)
_lanes = _LanesType()


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
    """Zeros that begin on a cache line, so that no vector in them straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def rows(count: int) -> Array:
    """Zeroed space for `count` vectors."""
    return aligned_zeros((count, LANES))


def _widen(context: Target, builder: Builder, value: Value, numba_type: Type) -> Value:
    if numba_type == _lanes:
        return value
    scalar = context.cast(builder, value, numba_type, types.float64)
    first = builder.insert_element(_DOUBLES(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _lowering(emit: Callable[..., Value]) -> Lowering:
    def lower(
        context: Target, builder: Builder, signature: Signature, arguments: Arguments
    ) -> Value:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *pair) for pair in pairs))

    return lower


def _define_operator(symbol: Callable[..., object], instruction: str) -> None:
    def typer(left: Type, right: Type) -> Type | None:
        return _lanes if _lanes in (left, right) else None

    lower = _lowering(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    type_callable(symbol)(lambda _: typer)
    for pair in ((_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)):
        lower_builtin(symbol, *pair)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, "i" + _name), _instruction)


def _address(
    context: Target, builder: Builder, signature: Signature, arguments: Arguments
) -> Value:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    first = builder.gep(data, [builder.mul(row, row.type(LANES))])
    return builder.bitcast(first, _DOUBLES.as_pointer())


def _call(builder: Builder, name: str, *arguments: Value) -> Value:
    shape = ir.FunctionType(_DOUBLES, [_DOUBLES] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, arguments)


def _load(_: Typing, array: Type, row: Type) -> Intrinsic:
    def lower(
        context: Target, builder: Builder, signature: Signature, arguments: Arguments
    ) -> Value:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(array, row), lower


def _entry(_: Typing, array: Type, index: Type) -> Intrinsic:
    def lower(
        context: Target, builder: Builder, signature: Signature, arguments: Arguments
    ) -> Value:
        data = context.make_array(array)(context, builder, arguments[0]).data
        place = context.cast(builder, arguments[1], index, types.intp)
        return _widen(context, builder, builder.load(builder.gep(data, [place])), array.dtype)

    return _load(_, array, index) if array.ndim == 2 else (_lanes(array, index), lower)


def _store(_: Typing, array: Type, row: Type, value: Type) -> Intrinsic:
    def lower(
        context: Target, builder: Builder, signature: Signature, arguments: Arguments
    ) -> Value:
        vector = _widen(context, builder, arguments[2], signature.args[2])
        builder.store(vector, _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.none(array, row, value), lower


def _spread(_: Typing, number: Type) -> Intrinsic:
    return _lanes(number), _lowering(lambda builder, vector: vector)


def _if_less(_: Typing, left: Type, right: Type, then: Type, otherwise: Type) -> Intrinsic:
    def emit(builder: Builder, a: Value, b: Value, yes: Value, no: Value) -> Value:
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return _lanes(left, right, then, otherwise), _lowering(emit)


def _magnitude(_: Typing, value: Type) -> Intrinsic:
    return _lanes(value), _lowering(lambda builder, x: _call(builder, "fabs", x))


def _copy_sign(_: Typing, value: Type, sign: Type) -> Intrinsic:
    return _lanes(value, sign), _lowering(lambda builder, x, s: _call(builder, "copysign", x, s))


def _square_root(_: Typing, value: Type) -> Intrinsic:
    return _lanes(value), _lowering(lambda builder, x: _call(builder, "sqrt", x))


def _lane_sum(_: Typing, value: Type) -> Intrinsic:
    def emit(builder: Builder, x: Value) -> Value:
        while (half := x.type.count // 2) >= 1:
            picks = (
                ir.VectorType(ir.IntType(32), half)(list(range(k, k + half))) for k in (0, half)
            )
            x = builder.fadd(*(builder.shuffle_vector(x, x, pick) for pick in picks))
        return builder.extract_element(x, ir.IntType(32)(0))

    return types.float64(value), _lowering(emit)


def _power_of_two(_: Typing, exponent: Type) -> Intrinsic:
    def emit(builder: Builder, k: Value) -> Value:
        # Adding 2**52 leaves the biased exponent in the low bits, ready to be shifted up.
        low = builder.bitcast(builder.fadd(k, _DOUBLES([2.0**52 + 1023] * LANES)), _INTEGERS)
        return builder.bitcast(builder.shl(low, _INTEGERS([52] * LANES)), _DOUBLES)

    return _lanes(exponent), _lowering(emit)


def _rough_power(_: Typing, base: Type, exponent: Type) -> Intrinsic:
    def emit(builder: Builder, x: Value, p: Value) -> Value:
        # A positive double's bits, read as an integer, are nearly linear in its logarithm.
        one = _INTEGERS([_ONE_AS_BITS] * LANES)
        logarithm = builder.sitofp(builder.sub(builder.bitcast(x, _INTEGERS), one), _DOUBLES)
        scaled = builder.fptosi(builder.fmul(logarithm, p), _INTEGERS)
        return builder.bitcast(builder.add(scaled, one), _DOUBLES)

    return _lanes(base, exponent), _lowering(emit)


load = intrinsic(_load)
entry = intrinsic(_entry)  # of a table with a value for each lane, or of a list that all share
store = intrinsic(_store)
spread = intrinsic(_spread)  # the same number in every lane
if_less = intrinsic(_if_less)  # if_less(a, b, then, otherwise); a NaN takes `otherwise`
magnitude = intrinsic(_magnitude)
copy_sign = intrinsic(_copy_sign)
lane_sum = intrinsic(_lane_sum)
square_root = intrinsic(_square_root)
power_of_two = intrinsic(_power_of_two)  # exact, for whole exponents from -1022 to 1023
rough_power = intrinsic(_rough_power)  # within 7%, for exponents between -1/2 and 1/2

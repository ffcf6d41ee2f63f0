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
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name=f"float64x{LANES}")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, numba_type: Type) -> None:
        super().__init__(manager, numba_type, DOUBLES)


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


def constant(number: float) -> Value:
    return DOUBLES([float(number)] * LANES)


def _widen(context: Target, builder: Builder, value: Value, numba_type: Type) -> Value:
    if numba_type == _lanes:
        return value
    scalar = context.cast(builder, value, numba_type, types.float64)
    first = builder.insert_element(DOUBLES(ir.Undefined), scalar, ir.IntType(32)(0))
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


INSTRUCTIONS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
for _name, _instruction in INSTRUCTIONS.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, "i" + _name), _instruction)


def _address(
    context: Target, builder: Builder, signature: Signature, arguments: Arguments
) -> Value:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    first = builder.gep(data, [builder.mul(row, row.type(LANES))])
    return builder.bitcast(first, DOUBLES.as_pointer())


def _call(builder: Builder, name: str, *arguments: Value) -> Value:
    shape = ir.FunctionType(DOUBLES, [DOUBLES] * len(arguments))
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


def _if_less(builder: Builder, a: Value, b: Value, then: Value, otherwise: Value) -> Value:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _error_function(builder: Builder, x: Value) -> Value:
    shape = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()])
    erf = cgutils.get_or_insert_function(builder.module, shape, "erf")
    for lane in map(ir.IntType(32), range(LANES)):
        x = builder.insert_element(x, builder.call(erf, [builder.extract_element(x, lane)]), lane)
    return x


def _power_of_two(builder: Builder, k: Value) -> Value:
    # Adding 2**52 leaves the biased exponent in the low bits, ready to be shifted up.
    low = builder.bitcast(builder.fadd(k, constant(2.0**52 + 1023)), _INTEGERS)
    return builder.bitcast(builder.shl(low, _INTEGERS([52] * LANES)), DOUBLES)


def _logarithm_bits(builder: Builder, x: Value) -> Value:
    """The upper 52 bits of a positive double, as a number: about 2**40·(1023 + log₂ x).

    Laid under the exponent of 2**52, they need no conversion, which only AVX-512 has for vectors.
    """
    upper = builder.lshr(builder.bitcast(x, _INTEGERS), _INTEGERS([12] * LANES))
    laid = builder.bitcast(builder.or_(upper, _INTEGERS([(1023 + 52) << 52] * LANES)), DOUBLES)
    return builder.fsub(laid, constant(2.0**52))


def _rough_log2(builder: Builder, x: Value) -> Value:
    return builder.fsub(
        builder.fmul(_logarithm_bits(builder, x), constant(2.0**-40)), constant(1023)
    )


def _rough_power(builder: Builder, x: Value, p: Value) -> Value:
    one = 1023 * 2.0**40
    scaled = builder.fmul(builder.fsub(_logarithm_bits(builder, x), constant(one)), p)
    laid = builder.bitcast(builder.fadd(scaled, constant(one + 2.0**52)), _INTEGERS)
    return builder.bitcast(builder.shl(laid, _INTEGERS([12] * LANES)), DOUBLES)


def _lane_sum(_: Typing, value: Type) -> Intrinsic:
    def emit(builder: Builder, x: Value) -> Value:
        while (half := x.type.count // 2) >= 1:
            picks = (
                ir.VectorType(ir.IntType(32), half)(list(range(k, k + half))) for k in (0, half)
            )
            x = builder.fadd(*(builder.shuffle_vector(x, x, pick) for pick in picks))
        return builder.extract_element(x, ir.IntType(32)(0))

    return types.float64(value), _lowering(emit)


def _call_rule(_: Typing, address: Type, first: Type, second: Type, row: Type) -> Intrinsic:
    def lower(
        context: Target, builder: Builder, signature: Signature, arguments: Arguments
    ) -> Value:
        given, out = (
            context.make_array(signature.args[k])(context, builder, arguments[k]).data
            for k in (1, 2)
        )
        at = context.cast(builder, arguments[3], row, types.intp)
        shape = ir.FunctionType(ir.VoidType(), [given.type, out.type])
        function = builder.inttoptr(arguments[0], shape.as_pointer())
        builder.call(function, [given, builder.gep(out, [builder.mul(at, at.type(LANES))])])
        return context.get_dummy_value()

    return types.none(address, first, second, row), lower


EMITTERS: dict[int, Callable[..., Value]] = {}
"""What writes the code of each operation on vectors, by its `id`."""


def _on_vectors(emit: Callable[..., Value]) -> Callable[..., Lanes]:
    def of_one(_: Typing, a: Type) -> Intrinsic:
        return _lanes(a), _lowering(emit)

    def of_two(_: Typing, a: Type, b: Type) -> Intrinsic:
        return _lanes(a, b), _lowering(emit)

    def of_four(_: Typing, a: Type, b: Type, c: Type, d: Type) -> Intrinsic:
        return _lanes(a, b, c, d), _lowering(emit)

    typers = {1: of_one, 2: of_two, 4: of_four}
    operation: Callable[..., Lanes] = intrinsic(typers[emit.__code__.co_argcount - 1])
    EMITTERS[id(operation)] = emit
    return operation


load = intrinsic(_load)
entry = intrinsic(_entry)  # of a table with a value for each lane, or of a list that all share
store = intrinsic(_store)
lane_sum = intrinsic(_lane_sum)
call_rule = intrinsic(_call_rule)  # call_rule(address, v, out, row) is the C call f(v, out[row:])
spread = _on_vectors(lambda builder, x: x)  # the same number in every lane
if_less = _on_vectors(_if_less)  # if_less(a, b, then, otherwise); a NaN takes `otherwise`
magnitude = _on_vectors(lambda builder, x: _call(builder, "fabs", x))
copy_sign = _on_vectors(lambda builder, x, sign: _call(builder, "copysign", x, sign))
square_root = _on_vectors(lambda builder, x: _call(builder, "sqrt", x))
round_down = _on_vectors(lambda builder, x: _call(builder, "floor", x))
error_function = _on_vectors(_error_function)  # libm's, a lane at a time
power_of_two = _on_vectors(_power_of_two)  # exact, for whole exponents from -1022 to 1023
rough_power = _on_vectors(_rough_power)  # within 7%, for exponents between -1/2 and 1/2
rough_log2 = _on_vectors(_rough_log2)  # exact at powers of two, and straight between them

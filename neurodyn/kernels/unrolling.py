"""Run a kernel's own Python source on symbols, to compile it for one small system.

Every loop and branch of a step depends only on the system, so running the source leaves one straight
line of vector arithmetic, with the coefficients in it as constants. Its logic stays written once.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import FunctionType

from llvmlite import binding, ir
from numba.core.dispatcher import Dispatcher

from neurodyn.kernels import simd
from neurodyn.kernels.compiler import Array
from neurodyn.kernels.llvm import Builder, Value


@dataclass(frozen=True, eq=False)
class _Symbol:
    builder: Builder
    value: Value

    __array_ufunc__ = None  # so that NumPy's numbers leave arithmetic to the symbol


def _value(operand: _Symbol | float) -> Value:
    return operand.value if isinstance(operand, _Symbol) else simd.constant(operand)


def _arithmetic(instruction: str, neutral: float, swapped: bool) -> Callable[..., _Symbol]:
    def operate(own: _Symbol, other: _Symbol | float) -> _Symbol:
        if other == neutral and (not swapped or instruction in ("fadd", "fmul")):
            return own
        operands = (_value(other), own.value) if swapped else (own.value, _value(other))
        return _Symbol(
            own.builder, getattr(own.builder, instruction)(*operands, flags=["contract"])
        )

    return operate


for _name, _instruction in simd.INSTRUCTIONS.items():
    for _prefix in ("", "r"):
        _neutral = float(_name in ("mul", "truediv"))
        setattr(
            _Symbol, f"__{_prefix}{_name}__", _arithmetic(_instruction, _neutral, bool(_prefix))
        )


class _Unroller:
    """The rows of vectors lie in `blocks`, which the compiled function is given pointers to."""

    def __init__(self, function: ir.Function, blocks: tuple[Array, Array]) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.blocks = list(zip(blocks, function.args, strict=True))
        self.rows: dict[int, _Symbol | float] = {}  # what each holds by now, by its address
        self.stored: set[int] = set()
        self.made: dict[int, object] = {
            id(simd.load): self.load,
            id(simd.store): self.store,
            id(simd.entry): lambda numbers, index: float(numbers[index]),
            id(simd.spread): lambda number: number,
            id(simd.lane_sum): lambda _: math.nan,  # which is only ever tested, to skip idle work
        }

    def pointer(self, address: int) -> Value:
        block, start = next(
            pair for pair in self.blocks if 0 <= address - pair[0].ctypes.data < pair[0].nbytes
        )
        return self.builder.gep(
            start, [ir.IntType(64)((address - block.ctypes.data) // block.strides[0])]
        )

    def load(self, rows: Array, row: int) -> _Symbol | float:
        if (address := rows[row].ctypes.data) not in self.rows:
            self.rows[address] = _Symbol(
                self.builder, self.builder.load(self.pointer(address), align=8)
            )
        return self.rows[address]

    def store(self, rows: Array, row: int, value: _Symbol | float) -> None:
        self.rows[rows[row].ctypes.data] = value
        self.stored.add(rows[row].ctypes.data)

    def symbolic(self, thing: object) -> object:
        """A kernel or an operation on vectors, as a function of symbols; anything else as it is."""
        if emit := simd.EMITTERS.get(id(thing)):
            return self.made.get(id(thing)) or (
                lambda *given: _Symbol(self.builder, emit(self.builder, *map(_value, given)))
            )
        if isinstance(thing, Dispatcher) and id(thing) not in self.made:
            source, names = thing.py_func, dict[str, object]()
            self.made[id(thing)] = FunctionType(source.__code__, names)
            used = source.__globals__.keys() & source.__code__.co_names
            names |= {name: self.symbolic(source.__globals__[name]) for name in used}
        return self.made.get(id(thing), thing)


@dataclass(frozen=True, eq=False)
class Unrolled:
    """The C function at `address` is valid while this is kept."""

    address: int
    engine: binding.ExecutionEngine


def unrolled(
    kernel: Callable[..., None],
    arguments: tuple[object, ...],
    blocks: tuple[Array, Array],
    kept: Collection[Array],
) -> Unrolled:
    """kernel(*arguments) as a C function of two blocks like these. It writes only the rows `kept`."""
    module, pointer = ir.Module(), simd.DOUBLES.as_pointer()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [pointer, pointer]), "unrolled")
    unroller = _Unroller(function, blocks)
    source = unroller.symbolic(kernel)
    assert callable(source)
    source(*arguments)
    for address in sorted(unroller.stored & {row.ctypes.data for rows in kept for row in rows}):
        unroller.builder.store(_value(unroller.rows[address]), unroller.pointer(address), align=8)
    unroller.builder.ret_void()
    machine = binding.Target.from_default_triple().create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), opt=1, jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    return Unrolled(engine.get_function_address("unrolled"), engine)

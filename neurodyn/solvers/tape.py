"""Record arithmetic once, on the nominal values, and replay it for any number of trials.

This is operator-overloading onto a tape (a Wengert list), with linear-scan register allocation.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.kernels import simd
from neurodyn.kernels.flows.tape import ADD, CONSTANT, DIVIDE, MULTIPLY, READ, WRITE, replay
from neurodyn.kernels.simd import LANES

Number: TypeAlias = "float | Term"


class Tape:
    """Steps (operation, a, b), where a and b are earlier steps, or a names an input or a constant."""

    def __init__(self) -> None:
        self.steps: list[tuple[int, int, int]] = []
        self.constants: dict[float, int] = {}

    def input(self, row: int, nominal: float) -> "Term":
        return self.record(READ, row, 0, nominal)

    def record(self, operation: int, a: int, b: int, nominal: float) -> "Term":
        self.steps.append((operation, a, b))
        return Term(self, len(self.steps) - 1, nominal)

    def step_of(self, number: Number) -> int:
        if isinstance(number, Term):
            return number.step
        if number not in self.constants:
            self.constants[number] = self.record(CONSTANT, len(self.constants), 0, number).step
        return self.constants[number]


class Term:
    """A number that differs from trial to trial. float() gives its nominal value."""

    __slots__ = ("nominal", "step", "tape")
    __array_ufunc__ = None  # NumPy's scalars then leave the arithmetic to this class

    def __init__(self, tape: Tape, step: int, nominal: float) -> None:
        self.tape, self.step, self.nominal = tape, step, nominal

    def __float__(self) -> float:
        return self.nominal

    def _with(self, operation: int, other: Number, nominal: float) -> "Term":
        return self.tape.record(operation, self.tape.step_of(other), self.step, nominal)

    def __add__(self, other: Number) -> "Term":
        return self._with(ADD, other, self.nominal + float(other)) if other else self

    def __mul__(self, other: Number) -> Number:
        if other == 1:
            return self
        return self._with(MULTIPLY, other, self.nominal * float(other)) if other else 0.0

    def __rtruediv__(self, other: float) -> "Term":
        return self._with(DIVIDE, other, float(other) / self.nominal)

    def __neg__(self) -> Number:
        return self * -1.0

    __radd__, __rmul__ = __add__, __mul__


class Program:
    """The steps of a tape that some tables of numbers and Terms depend on. This uses the tape up."""

    def __init__(self, tape: Tape, tables: Sequence[Sequence[Number]]) -> None:
        places = defaultdict(list)
        for t, table in enumerate(tables):
            for k, entry in enumerate(table):
                places[tape.step_of(entry)].append((t, k))
        held: dict[int, int] = {}
        free: list[int] = []

        def register(step: int) -> int:
            if step not in held:
                held[step] = free.pop() if free else len(held)
            return held[step]

        # Going backwards, a step takes a register at its last use and frees it where it is made.
        code = []
        while tape.steps:
            (operation, a, b), step = tape.steps.pop(), len(tape.steps)
            code += [(WRITE, register(step), *place) for place in places.get(step, ())]
            if step in held:
                free.append(own := held.pop(step))
                if operation in (ADD, MULTIPLY, DIVIDE):
                    a, b = register(a), register(b)
                code.append((operation, own, a, b))
        self.code = np.array(code[::-1], dtype=np.int32).reshape(-1, 4)
        self.constants = np.array(list(tape.constants), dtype=float)
        self.bounds, self.registers = np.cumsum([0, *map(len, tables)]), len(free)

    def __call__(self, inputs: Array) -> list[Array]:
        """The tables as [group of LANES trials, entry, lane], from [input, trial]."""
        groups = inputs.shape[1] // LANES
        out, registers = simd.rows(groups * self.bounds[-1]), simd.rows(self.registers)
        vectors = np.ascontiguousarray(inputs).reshape(-1, LANES)
        replay(self.code, self.constants, vectors, groups, self.bounds, registers, out)
        return [
            out[groups * first : groups * last].reshape(groups, last - first, LANES)
            for first, last in pairwise(self.bounds)
        ]

"""Replay recorded arithmetic for LANES trials at a time."""

from neurodyn.kernels.compiler import Array, kernel
from neurodyn.kernels.simd import load, store

ADD, MULTIPLY, DIVIDE, CONSTANT, READ, WRITE = range(6)


@kernel
def replay(
    code: Array,
    constants: Array,
    inputs: Array,
    groups: int,
    bounds: Array,
    registers: Array,
    out: Array,
) -> None:
    """Each row of `code` is (operation, register, a, b), and `inputs` is [input, group].

    WRITE puts the register in entry b of table a. That table is stored as [group, entry], and has
    bounds[a + 1] − bounds[a] entries.
    """
    for group in range(groups):
        for k in range(len(code)):
            operation, own, a, b = code[k, 0], code[k, 1], code[k, 2], code[k, 3]
            if operation == ADD:
                store(registers, own, load(registers, a) + load(registers, b))
            elif operation == MULTIPLY:
                store(registers, own, load(registers, a) * load(registers, b))
            elif operation == DIVIDE:
                store(registers, own, load(registers, a) / load(registers, b))
            elif operation == CONSTANT:
                store(registers, own, constants[a])
            elif operation == READ:
                store(registers, own, load(inputs, a * groups + group))
            else:
                first = bounds[a] * groups + (bounds[a + 1] - bounds[a]) * group
                store(out, first + b, load(registers, own))

"""A form's values and Jacobians at given states, and the plain iteration of a map.

`space` is scratch space, with a column for each lane.
"""

import math

from neurodyn.kernels.compiler import Array, inline, kernel, part
from neurodyn.kernels.flows.form import PackedForm, evaluate, jacobian, store_slopes
from neurodyn.kernels.simd import LANES, load


@inline
def _evaluated(system: PackedForm, states: Array, space: Array) -> tuple[Array, Array, Array]:
    """v, x' and z at the first LANES states. It takes 2(n + m) rows of `space`."""
    n, m = len(system.rate.offset), len(system.codes)
    v, rates, drives = space[: n + m], space[n + m : 2 * n + m], space[2 * n + m : 2 * (n + m)]
    for lane in range(LANES):
        for i in range(n):
            v[i, lane] = states[min(lane, len(states) - 1), i]
    evaluate(system, v, rates, drives, 0)
    return v, rates, drives


@kernel
def tabulate(system: PackedForm, states: Array, space: Array, first: int, out: Array) -> None:
    """Write to each row of `out` the entries of [x, a, x', z] from `first` on, as many as fit."""
    for row in range(0, len(states), LANES):
        _evaluated(system, states[row:], space)
        for lane in range(min(LANES, len(states) - row)):
            for i in range(out.shape[1]):
                out[row + lane, i] = space[first + i, lane]


@part
def _differentiate(system: PackedForm, states: Array, space: Array, reached: Array) -> None:
    """Write the Jacobians at up to LANES states by rows, after the first 2n + 4m rows of `space`."""
    n, m = len(system.rate.offset), len(system.codes)
    v, _, drives = _evaluated(system, states, space)
    slopes = space[2 * (n + m) : 2 * n + 4 * m]
    for k in range(m):
        store_slopes(system, v, k, load(drives, k), slopes)
    jacobian(system, slopes, v, reached, space[2 * n + 4 * m :])


@kernel
def differentiate(
    system: PackedForm, states: Array, space: Array, reached: Array, out: Array
) -> None:
    """Write the Jacobian at each state to `out`, as many of its rows and columns as fit."""
    n, m = len(system.rate.offset), len(system.codes)
    for row in range(0, len(states), LANES):
        _differentiate(system, states[row:], space, reached)
        for lane in range(min(LANES, len(states) - row)):
            for i in range(out.shape[1]):
                for j in range(out.shape[2]):
                    out[row + lane, i, j] = space[2 * n + 4 * m + i * n + j, lane]


@kernel
def iterate(system: PackedForm, table: Array, turns: Array, space: Array) -> int:
    """Add to the first states of each row the map's value at the row before, and wrap the angles.

    Returns the number of rows that are finite.
    """
    for k in range(1, len(table)):
        rates = _evaluated(system, table[k - 1 : k], space)[1]
        for i in range(len(turns)):
            table[k, i] += rates[i, 0]
            if not abs(table[k, i]) < 1e150:
                return k
            if turns[i]:
                table[k, i] -= turns[i] * math.ceil(table[k, i] / turns[i] - 0.5)
    return len(table)

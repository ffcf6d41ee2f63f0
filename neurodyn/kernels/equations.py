"""The state-space form and its derivative, evaluated for LANES states at once.

Both linear maps act on one stacked array v = [x; a].
"""

from typing import NamedTuple

from neurodyn.kernels.activations import activate, slope
from neurodyn.kernels.compiler import Array, inline, part
from neurodyn.kernels.simd import Lanes, entry, load, spread, store


class Rows(NamedTuple):
    """offset + dense @ v[first:] + sparse @ v. `dense` has no columns when it is unused.

    `offset` and `values` are lists, or tables with a column for each lane.
    """

    offset: Array
    dense: Array
    first: int
    pointers: Array
    columns: Array
    values: Array


class Equations(NamedTuple):
    """a = f(drive(v)) one unit after another, then x' = rate(v)."""

    drive: Rows
    codes: Array
    rate: Rows


@part
def _dense_product(rows: Rows, v: Array, out: Array, at: int) -> None:
    """Six rows at a time, then four, so that each vector loaded serves sums held in registers."""
    matrix = rows.dense
    height, width = matrix.shape
    sixes = height - height % 6
    for i in range(0, sixes, 6):
        s0 = s1 = s2 = s3 = s4 = s5 = spread(0.0)
        for j in range(width):
            x = load(v, rows.first + j)
            s0 += matrix[i, j] * x
            s1 += matrix[i + 1, j] * x
            s2 += matrix[i + 2, j] * x
            s3 += matrix[i + 3, j] * x
            s4 += matrix[i + 4, j] * x
            s5 += matrix[i + 5, j] * x
        store(out, at + i, s0)
        store(out, at + i + 1, s1)
        store(out, at + i + 2, s2)
        store(out, at + i + 3, s3)
        store(out, at + i + 4, s4)
        store(out, at + i + 5, s5)
    for i in range(sixes, height, 4):
        i1, i2, i3 = min(i + 1, height - 1), min(i + 2, height - 1), min(i + 3, height - 1)
        s0 = s1 = s2 = s3 = spread(0.0)
        for j in range(width):
            x = load(v, rows.first + j)
            s0 += matrix[i, j] * x
            s1 += matrix[i1, j] * x
            s2 += matrix[i2, j] * x
            s3 += matrix[i3, j] * x
        store(out, at + i3, s3)
        store(out, at + i2, s2)
        store(out, at + i1, s1)
        store(out, at + i, s0)


@inline
def _finish_row(rows: Rows, i: int, v: Array, out: Array, at: int) -> Lanes:
    """Row i without its offset, once the dense product is in `out`."""
    total = load(out, at + i) if rows.dense.shape[1] else spread(0.0)
    for k in range(rows.pointers[i], rows.pointers[i + 1]):
        total += entry(rows.values, k) * load(v, rows.columns[k])
    return total


@part
def evaluate(system: Equations, v: Array, out: Array, at: int, slopes: Array) -> None:
    """Write x' to out[at:], and f'(z) to `slopes` unless that has no rows."""
    drive, rate = system.drive, system.rate
    n = len(rate.offset)
    if drive.dense.shape[1]:
        _dense_product(drive, v, v, n)
    for k in range(len(drive.offset)):
        z = _finish_row(drive, k, v, v, n) + entry(drive.offset, k)
        a = activate(system.codes[k], z)
        store(v, n + k, a)
        if len(slopes):
            store(slopes, k, slope(system.codes[k], z, a))
    if rate.dense.shape[1]:
        _dense_product(rate, v, out, at)
    for i in range(n):
        store(out, at + i, _finish_row(rate, i, v, out, at) + entry(rate.offset, i))


@part
def push_tangent(system: Equations, v: Array, out: Array, at: int, slopes: Array) -> None:
    """Write J·v[:n] to out[at:], with J taken where `slopes` were evaluated."""
    drive, rate = system.drive, system.rate
    n = len(rate.offset)
    if drive.dense.shape[1]:
        _dense_product(drive, v, v, n)
    for k in range(len(drive.offset)):
        store(v, n + k, load(slopes, k) * _finish_row(drive, k, v, v, n))
    if rate.dense.shape[1]:
        _dense_product(rate, v, out, at)
    for i in range(n):
        store(out, at + i, _finish_row(rate, i, v, out, at))

"""The state-space form and its derivative, evaluated for LANES states at once.

Both linear maps act on one stacked array v = [x; a].
"""

from typing import NamedTuple

from neurodyn.kernels.activations import activate
from neurodyn.kernels.compiler import Array, inline, part
from neurodyn.kernels.simd import Lanes, entry, load, spread, store


class PackedAffine(NamedTuple):
    """offset + dense @ v[first:] + sparse @ v. `dense` has no columns when it is unused.

    `offset` and `values` are lists, or tables with a column for each lane.
    """

    offset: Array
    dense: Array
    first: int
    pointers: Array
    columns: Array
    values: Array


class PackedForm(NamedTuple):
    """a = f(drive(v)) one unit after another, then x' = rate(v)."""

    drive: PackedAffine
    codes: Array
    rate: PackedAffine


@part
def dense_product(rows: PackedAffine, v: Array, out: Array, at: int) -> None:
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
def finish_row(rows: PackedAffine, i: int, v: Array, out: Array, at: int) -> Lanes:
    """Row i without its offset, once the dense product is in `out`."""
    total = load(out, at + i) if rows.dense.shape[1] else spread(0.0)
    for k in range(rows.pointers[i], rows.pointers[i + 1]):
        total += entry(rows.values, k) * load(v, rows.columns[k])
    return total


@inline
def apply_rows(rows: PackedAffine, v: Array, out: Array, at: int) -> None:
    if rows.dense.shape[1]:
        dense_product(rows, v, out, at)
    for i in range(len(rows.offset)):
        store(out, at + i, finish_row(rows, i, v, out, at) + entry(rows.offset, i))


@part
def evaluate(system: PackedForm, v: Array, rates: Array, drives: Array, stage: int) -> None:
    """Write x' and z to that stage's rows of `rates` and `drives`."""
    drive, n, m = system.drive, len(system.rate.offset), len(system.codes)
    if drive.dense.shape[1]:
        dense_product(drive, v, v, n)
    for k in range(m):
        z = finish_row(drive, k, v, v, n) + entry(drive.offset, k)
        store(drives, stage * m + k, z)
        store(v, n + k, activate(system.codes[k], z))
    apply_rows(system.rate, v, rates, stage * n)


@inline
def _add_row(rows: PackedAffine, i: int, factor: Lanes, v: Array, reached: Array) -> None:
    """Add `factor` times row i to v, and mark the entries that it has."""
    for j in range(rows.dense.shape[1]):
        store(v, rows.first + j, load(v, rows.first + j) + rows.dense[i, j] * factor)
        reached[rows.first + j] = True
    for k in range(rows.pointers[i], rows.pointers[i + 1]):
        store(v, rows.columns[k], load(v, rows.columns[k]) + entry(rows.values, k) * factor)
        reached[rows.columns[k]] = True


@part
def jacobian(system: PackedForm, slopes: Array, v: Array, reached: Array, out: Array) -> None:
    """Write ∂x'/∂x by rows, where `slopes` were evaluated. Overwrites v and `reached`.

    Each row is passed back through only those units that it depends on.
    """
    n = len(system.rate.offset)
    for j in range(len(v)):
        store(v, j, 0.0)
        reached[j] = False
    for i in range(n):
        _add_row(system.rate, i, spread(1.0), v, reached)
        for k in range(len(slopes) - 1, -1, -1):
            if reached[n + k]:
                _add_row(system.drive, k, load(v, n + k) * load(slopes, k), v, reached)
                store(v, n + k, 0.0)
                reached[n + k] = False
        for j in range(n):
            store(out, i * n + j, load(v, j))
            store(v, j, 0.0)

"""The state-space form and its derivative, evaluated for LANES states at once.

Both linear maps act on one stacked array v = [x; a].
"""

from typing import NamedTuple

from neurodyn.kernels.compiler import Array, inline, part
from neurodyn.kernels.operations import operate, slopes_of
from neurodyn.kernels.simd import Lanes, call_rule, entry, if_less, load, magnitude, spread, store


class PackedAffine(NamedTuple):
    """offset + dense @ v[first:] + sparse @ v. `dense` covers only the first rows, if any.

    `offset` and `values` are lists, or tables with a column for each lane.
    """

    offset: Array
    dense: Array
    first: int
    pointers: Array
    columns: Array
    values: Array


class PackedForm(NamedTuple):
    """a = f(drive(v), v[partners]) one unit after another, then x' = rate(v).

    With an `address` there are no units, and the C function there writes x' from v.
    """

    drive: PackedAffine
    codes: Array
    partners: Array
    rate: PackedAffine
    address: int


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
    total = load(out, at + i) if i < len(rows.dense) else spread(0.0)
    for k in range(rows.pointers[i], rows.pointers[i + 1]):
        total += entry(rows.values, k) * load(v, rows.columns[k])
    return total


@inline
def apply_rows(rows: PackedAffine, v: Array, out: Array, at: int) -> None:
    if len(rows.dense):
        dense_product(rows, v, out, at)
    for i in range(len(rows.offset)):
        store(out, at + i, finish_row(rows, i, v, out, at) + entry(rows.offset, i))


@inline
def evaluate_inline(system: PackedForm, v: Array, rates: Array, drives: Array, stage: int) -> None:
    """Write x' and z to that stage's rows of `rates` and `drives`."""
    drive, n, m = system.drive, len(system.rate.offset), len(system.codes)
    if len(drive.dense):
        dense_product(drive, v, v, n)
    for k in range(m):
        z = finish_row(drive, k, v, v, n) + entry(drive.offset, k)
        store(drives, stage * m + k, z)
        store(v, n + k, operate(system.codes[k], z, load(v, system.partners[k])))
    apply_rows(system.rate, v, rates, stage * n)
    if system.address:
        call_rule(system.address, v, rates, stage * n)


@part
def evaluate(system: PackedForm, v: Array, rates: Array, drives: Array, stage: int) -> None:
    """The same as a call, whose many arguments cost as much as a small rule does."""
    evaluate_inline(system, v, rates, drives, stage)


@inline
def store_slopes(system: PackedForm, v: Array, k: int, z: Lanes, slopes: Array) -> None:
    """Write unit k's slope by its drive z to row k, and that by its partner to row m + k."""
    n, m = len(system.rate.offset), len(system.codes)
    by_drive, by_partner = slopes_of(
        system.codes[k], z, load(v, system.partners[k]), load(v, n + k)
    )
    store(slopes, k, by_drive)
    store(slopes, m + k, by_partner)


@inline
def _add_row(rows: PackedAffine, i: int, factor: Lanes, v: Array, reached: Array) -> None:
    """Add `factor` times row i to v, and mark the entries that it has."""
    for j in range(rows.dense.shape[1] if i < len(rows.dense) else 0):
        store(v, rows.first + j, load(v, rows.first + j) + rows.dense[i, j] * factor)
        reached[rows.first + j] = True
    for k in range(rows.pointers[i], rows.pointers[i + 1]):
        store(v, rows.columns[k], load(v, rows.columns[k]) + entry(rows.values, k) * factor)
        reached[rows.columns[k]] = True


@inline
def _chained(weight: Lanes, slope: Lanes) -> Lanes:
    """A unit that is not felt has no slope, even where it is outside its domain."""
    return if_less(magnitude(weight), 5e-324, 0.0, weight * slope)


@part
def jacobian(system: PackedForm, slopes: Array, v: Array, reached: Array, out: Array) -> None:
    """Write ∂x'/∂x by rows, where `slopes` were evaluated. Overwrites v and `reached`.

    Each row is passed back through only those units that it depends on.
    """
    n, m = len(system.rate.offset), len(system.codes)
    for j in range(len(v)):
        store(v, j, 0.0)
        reached[j] = False
    for i in range(n):
        _add_row(system.rate, i, spread(1.0), v, reached)
        for k in range(m - 1, -1, -1):
            if reached[n + k]:
                weight, partner = load(v, n + k), system.partners[k]
                _add_row(system.drive, k, _chained(weight, load(slopes, k)), v, reached)
                if partner >= n:
                    store(v, partner, load(v, partner) + _chained(weight, load(slopes, m + k)))
                    reached[partner] = True
                store(v, n + k, 0.0)
                reached[n + k] = False
        for j in range(n):
            store(out, i * n + j, load(v, j))
            store(v, j, 0.0)

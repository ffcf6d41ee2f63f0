"""A form's blocks as the kernels take them, and its values computed there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.blocks import entries_of
from neurodyn.kernels import activations
from neurodyn.kernels.flows import values
from neurodyn.kernels.flows.form import PackedAffine, PackedForm
from neurodyn.kernels.simd import LANES

_NUDGE, _WIDER_NUDGE = 1e-8, 1e-5  # to the sides of a 0/0, for a value and for a slope
_DENSE = 0.3  # the share of its entries from which a dense product is the quicker one


def _dense_part(rows: Array, columns: Array, in_full: bool) -> tuple[float, int, int, int]:
    """The gain of a dense product for these entries, how many first rows it takes, and its columns.

    With `in_full` it must use each column, as zero times an unused unit's infinity would be NaN.
    """
    used = np.flatnonzero(np.bincount(columns))
    if len(used) < 2 or (in_full and np.ptp(used) >= len(used)):
        return 0.0, 0, 0, 0
    gains = np.cumsum(np.bincount(rows) - _DENSE * (np.ptp(used) + 1) - 1)
    return gains.max(), int(gains.argmax()) + 1, int(used[0]), int(used[-1]) + 1


def _pack_rows(affine: Affine, n: int, of_units: bool, is_network: bool) -> PackedAffine:
    """A drive cannot take units in its dense product, since they are computed in turn."""
    on_x, on_a = entries_of(affine.on_x), entries_of(affine.on_a)
    rows, columns, factors = map(
        np.concatenate, zip(on_x, (on_a[0], n + on_a[1], on_a[2]), strict=True)
    )
    options = [(0.0, 0, 0, 0), _dense_part(on_x[0], on_x[1], False)]
    if of_units:
        options.append(_dense_part(on_a[0], n + on_a[1], not is_network))
        options.append(_dense_part(rows, columns, not is_network))
    _, height, first, end = max(options, key=lambda option: option[0])
    inside = (rows < height) & (first <= columns) & (columns < end)
    dense = np.zeros((height, end - first))
    dense[rows[inside], columns[inside] - first] = factors[inside]
    rows, columns, factors = rows[~inside], columns[~inside], factors[~inside]
    order = np.lexsort((columns, rows))
    return PackedAffine(
        offset=np.array(affine.offset, dtype=float),
        dense=dense,
        first=first,
        pointers=np.searchsorted(rows[order], np.arange(len(affine) + 1)).astype(np.uint32),
        columns=columns[order].astype(np.uint32),
        values=factors[order],
    )


def pack(
    drive: Affine, operations: Sequence[str], partners: Array | None, rate: Affine, is_network: bool
) -> PackedForm:
    """Of a form with no inputs. A unit with no partner points at the first state."""
    n, codes = len(rate), activations.codes_of(operations)
    return PackedForm(
        _pack_rows(drive, n, False, is_network),
        codes,
        0 * codes if partners is None else np.where(partners < 0, 0, n + partners).astype(np.int64),
        _pack_rows(rate, n, True, is_network),
        address=0,
    )


def _direction(count: int) -> Array:
    """One that favours no state, and no difference of states."""
    return np.asarray(0.5 + np.arange(1, count + 1) * 0.6180339887 % 1)


@dataclass(frozen=True, eq=False)
class Compiled:
    """Evaluates a form of `n` states. At a ratio that is 0/0, it gives the mean of the two sides."""

    packed: PackedForm  # with the inputs as last states
    n: int
    quotients: Array  # which units they are

    @cached_property
    def _counts(self) -> tuple[int, int]:
        return len(self.packed.rate.offset), len(self.packed.codes)

    @cached_property
    def divides(self) -> bool:
        return bool(self.quotients.any())

    def _space(self, more: int = 0) -> Array:
        return np.empty((2 * sum(self._counts) + more, LANES))

    def _rows(self, x: Array, u: Array) -> Array:
        rows = np.empty((len(x) if x.ndim == 2 else 1, self._counts[0]))
        rows[:, : self.n] = x
        if u.size:
            rows[:, self.n :] = u
        return rows

    def tabulated(self, rows: Array, first: int, count: int) -> Array:
        """For each row of states and inputs, `count` entries of [x, u, a, x', 0, z] from `first` on."""
        out = np.empty((len(rows), count))
        values.tabulate(self.packed, rows, self._space(), first, out)
        return out

    def _filled_in(self, x: Array, u: Array, first: int, count: int) -> Array:
        out = self.tabulated(rows := self._rows(x, u), first, count)
        if self.divides and (holes := np.isnan(out)).any():
            rows = rows[where := holes.any(axis=1)]
            nudge = _NUDGE * np.where(rows == 0, 1.0, np.abs(rows)) * _direction(rows.shape[1])
            near, other, far = (
                self.tabulated(rows + k * nudge, first, count) for k in (1, -1, 100)
            )
            with np.errstate(all="ignore"):  # across a pole or a jump, the sides would differ most
                joined = np.abs(near - other) <= 0.1 * np.abs(far - near) + 1e-6 * np.abs(near)
                out[where] = np.where(holes[where] & joined, (near + other) / 2, out[where])
        return out if x.ndim == 2 else out[0]

    def rates(self, x: Array, u: Array) -> Array:
        return self._filled_in(x, u, sum(self._counts), self.n)

    def holes(self, rows: Array) -> Array:
        """At which of these states the kernels themselves get NaN."""
        return np.asarray(np.isnan(self.tabulated(rows, sum(self._counts), self.n)).any(axis=1))

    def units(self, x: Array, u: Array) -> tuple[Array, Array]:
        """z and a."""
        n, m = self._counts
        table = self._filled_in(x, u, n, n + 2 * m)
        return table[..., n + m :], table[..., :m]

    def _chained(self, rows: Array) -> Array:
        (n, m), out = self._counts, np.empty((len(rows), self.n, self.n))
        space, reached = self._space(2 * m + n * n), np.zeros(n + m, bool)
        values.differentiate(self.packed, rows, space, reached, out)
        return out

    def jacobians(self, x: Array, u: Array, scale: Array) -> Array:
        """At each row of x."""
        found = self._chained(self._rows(x, u))
        for row in np.flatnonzero(np.isnan(found).any(axis=(1, 2))) if self.divides else ():
            found[row] = self.jacobian(x[row], u, scale)
        return found

    def jacobian(self, x: Array, u: Array, scale: Array) -> Array:
        """Close to a 0/0 the chain rule cancels to noise, so it is taken a little to either side."""
        (n, m), rows = self._counts, self._rows(x, u)
        if self.divides:
            nudge = np.append(_WIDER_NUDGE * scale * _direction(self.n), np.zeros(n - self.n))
            rows = rows + np.outer([0, 1, -1], nudge)
            outputs = self.tabulated(rows, n, m).T
        found = self._chained(rows)
        if self.divides:
            below = np.abs(outputs[self.packed.partners[self.quotients] - n])
            here, ahead, behind = outputs[self.quotients].T
            vanishes = below[:, 0] < 0.4 * below[:, 1:].max(axis=1)
            level = np.abs(ahead - behind) <= 1e-2 * np.abs(ahead)
            if np.any(
                vanishes
                & (np.isnan(here) | (level & (np.abs(here - ahead) <= 0.1 * np.abs(ahead))))
            ):
                return np.asarray(found[1:].mean(axis=0))
        return np.asarray(found[0])

    def iterate(self, table: Array, turns: Array) -> int:
        return values.iterate(self.packed, table, turns, self._space())

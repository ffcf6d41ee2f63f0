"""Interval arithmetic on a form: what its units, rates and Jacobian can be over boxes of states.

An interval is (low, high), each with a row for every box. Every result is widened by a bound on its
rounding error, which takes NumPy's functions to be right to 1e-15. An end is infinite where nothing
is known, as when a quotient's divisor may be zero.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.operations import OPERATIONS, Function, Operation

Interval: TypeAlias = tuple[Array, Array]
ROUNDING = 1e-14  # covers sums of up to 40 terms


def ball(x: Interval) -> Interval:
    """The middle and radius."""
    return (x[0] + x[1]) / 2, (x[1] - x[0]) / 2 + 1e-15 * np.maximum(-x[0], x[1])


def affine(matrix: Array, x: Interval, offset: Array) -> Interval:
    """An infinite end reaches only the rows that use it."""
    (low, high), endless = x, None
    if not np.isfinite(low.sum() + high.sum()):
        endless = 1.0 * np.isinf(low), 1.0 * np.isinf(high)
        low, high = np.where(endless[0], 0, low), np.where(endless[1], 0, high)
    plus, minus = matrix.clip(min=0).T, matrix.clip(max=0).T
    share = ROUNDING * max(np.count_nonzero(matrix, axis=1).max(initial=0) / 40, 1)
    slip = share * (np.maximum(np.abs(low), np.abs(high)) @ (plus - minus) + np.abs(offset))
    low, high = low @ plus + high @ minus + offset - slip, high @ plus + low @ minus + offset + slip
    if endless:
        low[endless[0] @ plus - endless[1] @ minus > 0] = -np.inf
        high[endless[1] @ plus - endless[0] @ minus > 0] = np.inf
    return low, high


def _places(kind: Operation, z: Interval) -> Array:
    """Drives among which a unit's value and slope have their extremes."""
    low, high = np.maximum(z[0], kind.least), np.maximum(z[1], kind.least)
    turns = [np.zeros_like(low)]
    if kind.periodic:
        low, high = low.clip(-1e6, 1e6) - 7 * (low > 1e6), high.clip(-1e6, 1e6) + 7 * (high < -1e6)
        turns = [(np.ceil(low / (np.pi / 2)) + k) * (np.pi / 2) for k in range(4)]
    return np.array([low, high, *(np.clip(turn, low, high) for turn in turns)])


def _hull(
    function: Function, kind: Operation, z: Interval, w: Interval | None, floor: float
) -> Interval:
    """Of a function of z, and of w if there is a partner. Near zero it may be `floor` roundings out."""
    if w is None:
        values = function(_places(kind, z))
    else:
        values = np.array(
            [function(np.maximum(one, kind.least), other) for one in z for other in w]
        )
    low, high = values.min(axis=0), values.max(axis=0)
    unknown = np.isnan(low) | (low == np.inf) | (high == -np.inf)
    if kind is OPERATIONS["quotient"]:
        assert w is not None
        unknown |= (w[0] <= 0) & (w[1] >= 0)
    low, high = low - ROUNDING * (np.abs(low) + floor), high + ROUNDING * (np.abs(high) + floor)
    return np.where(unknown, -np.inf, low), np.where(unknown, np.inf, high)


class Enclosure(NamedTuple):
    z: Interval
    a: Interval
    outside: Array  # the boxes that lie wholly outside some unit's domain
    at_edge: Array  # those that reach outside it


@dataclass(frozen=True, eq=False)
class IntervalForm:
    """Of a form with no inputs and no jumps. `neutral` times the state is taken off its rates."""

    form: Form
    neutral: float = 0.0

    @cached_property
    def rate(self) -> Array:
        """[A B]."""
        n, m, rate = self.form.size, len(self.form.drive), self.form.rate
        return np.hstack(
            [to_dense(rate.on_x, (n, n)) - self.neutral * np.eye(n), to_dense(rate.on_a, (n, m))]
        )

    @cached_property
    def drive(self) -> Array:
        """[C D]."""
        n, m, drive = self.form.size, len(self.form.drive), self.form.drive
        return np.hstack([to_dense(drive.on_x, (m, n)), to_dense(drive.on_a, (m, m))])

    @cached_property
    def groups(self) -> list[tuple[Operation, Array, Array, Array | None]]:
        """Units of one layer and kind, in order: with the entries of [x, a] that they and their partners read."""
        form, kinds, found = self.form, np.array(self.form.activations), []
        for layer, name in sorted(set(zip(form.layers.tolist(), form.activations, strict=True))):
            units, kind = np.flatnonzero((form.layers == layer) & (kinds == name)), OPERATIONS[name]
            partners = (
                form.size + form.partners[units]
                if kind.by_partner and form.partners is not None
                else None
            )
            found.append((kind, units, np.flatnonzero(self.drive[units].any(axis=0)), partners))
        return found

    def enclosure(self, x: Interval) -> Enclosure:
        """Its `a` is [x, a], over the part of each box that is inside the domain."""
        (count, n), m = x[0].shape, len(self.drive)
        v, z = np.empty((2, count, n + m)), np.empty((2, count, m))
        v[:, :, :n], (outside, at_edge) = x, np.zeros((2, count), dtype=bool)
        for kind, units, read, partners in self.groups:
            given = v[0][:, read], v[1][:, read]
            z[:, :, units] = own = affine(
                self.drive[np.ix_(units, read)], given, self.form.drive.offset[units]
            )
            w = None if partners is None else (v[0][:, partners], v[1][:, partners])
            low, high = _hull(kind.value, kind, own, w, 0.1 * (kind.high == 1))
            v[:, :, n + units] = np.maximum(low, kind.low), np.minimum(high, kind.high)
            if kind.least > -np.inf:
                outside |= np.any(own[1] < kind.least, axis=1)
                at_edge |= np.any(own[0] <= kind.least, axis=1)
        return Enclosure((z[0], z[1]), (v[0], v[1]), outside, at_edge)

    def rates(self, enclosure: Enclosure) -> Interval:
        return affine(self.rate, enclosure.a, self.form.rate.offset)

    def jacobian(self, enclosure: Enclosure) -> Interval:
        """Its middle and radius, each [box, rate, state]. They are not finite where it is unknown."""
        (z, v, _, at_edge), n = enclosure, self.form.size
        # The middle and radius, of [x, a] by x.
        slopes = np.zeros((2, n + len(self.drive), len(at_edge), n))
        slopes[0, :n] = np.eye(n)[:, None]
        for kind, units, read, partners in self.groups:
            own = z[0][:, units], z[1][:, units]
            w = None if partners is None else (v[0][:, partners], v[1][:, partners])
            inner = _mixed(self.drive[np.ix_(units, read)], slopes[:, read])
            found = _times(ball(_hull(kind.slope, kind, own, w, 0.1)), inner)
            if kind.by_partner:
                found += _times(
                    ball(_hull(kind.by_partner, kind, own, w, 0.0)), slopes[:, partners]
                )
            slopes[:, n + units] = found
        middle, radius = _mixed(self.rate, slopes).transpose(0, 2, 1, 3)
        radius[at_edge] = np.inf
        return middle, radius


def _mixed(matrix: Array, slopes: Array) -> Array:
    """A matrix times rows of slopes, which are a middle and a radius."""
    share = 2 * ROUNDING * max(matrix.shape[1] / 40, 1)
    widened = slopes[1] * (1 + share) + share * np.abs(slopes[0])
    return np.array([np.tensordot(matrix, slopes[0], 1), np.tensordot(np.abs(matrix), widened, 1)])


def _times(factors: Interval, slopes: Array) -> Array:
    middle, radius = (part.T[:, :, None] for part in factors)
    return np.array(
        [middle * slopes[0], (np.abs(middle) + radius) * slopes[1] + radius * np.abs(slopes[0])]
    )

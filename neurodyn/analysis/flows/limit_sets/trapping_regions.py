"""Trapping regions: boxes from which every trajectory of a leaky network is proven to reach one point.

With a diagonal leak each state moves towards its balance, the value at which the leak would cancel
what the neurons now feed it. The proofs bound that map over a box, by interval arithmetic and a
contraction argument in a weighted maximum norm. They take only matrix products, serve many points
at once (the rows), and hold for most attractors whose neurons saturate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.blocks import Block, absolute, apply, scale_rows
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS
from neurodyn.solvers.batch import BatchSolver

_MARGINS = np.array([0.6, 0.4, 0.25, 0.1])  # tried around a point, as shares of its size


@dataclass(frozen=True, eq=False)
class Balance:
    """x ↦ base + out_of·f(z), with z = offset + into·x and no activation that falls or jumps."""

    form: Form
    base: Array
    out_of: Block

    @cached_property
    def _sizes(self) -> tuple[Block, Block]:
        return absolute(self.form.drive.on_x), absolute(self.out_of)

    def _drive(self, x: Array) -> Array:
        return np.asarray(self.form.drive.offset + apply(self.form.drive.on_x, x))

    def __call__(self, x: Array) -> Array:
        return np.asarray(self.base + apply(self.out_of, self.form.values(self._drive(x))))

    def over(self, middle: Array, sides: Array) -> tuple[Array, Array]:
        """The middle and half-widths of a box that holds the balances of the given one."""
        z, dz = self._drive(middle), apply(self._sizes[0], sides)
        low, high = self.form.values(z - dz), self.form.values(z + dz)
        return (
            self.base + apply(self.out_of, (high + low) / 2),
            apply(self._sizes[1], (high - low) / 2),
        )

    def steepest(self, points: Array, sides: Array) -> Array:
        """Each neuron's largest slope in the box."""
        z, dz = self._drive(points), apply(self._sizes[0], sides)
        places = np.array([z + dz, np.minimum(np.maximum(z - dz, 0), z + dz)])
        return np.asarray(self.form.slopes(places).max(axis=0))

    def pull(self, slopes: Array, sides: Array) -> Array:
        """How far apart the balances of two states can be, if they differ by `sides`."""
        return np.asarray(apply(self._sizes[1], slopes * apply(self._sizes[0], sides)))


def balance_of(solver: BatchSolver) -> Balance | None:
    form = solver.system.form
    if (
        not (form and solver.is_flow and form.depth == 1)
        or form.jumps
        or set(form.activations) - set(NEURON_ACTIVATIONS)
    ):
        return None
    leak, out_of = form.rate.on_x, form.rate.on_a
    if (
        leak is None
        or form.drive.on_x is None
        or out_of is None
        or leak.ndim != 1
        or leak.max() >= 0
    ):
        return None
    return Balance(form, form.rate.offset / -leak, scale_rows(out_of, -1 / leak))


def balanced(balance: Balance, states: Array, scale: Array) -> Array:
    """The points that repeated balancing reaches from the states, for those where it does so fast."""
    moved = np.full(len(states), np.inf)
    with np.errstate(all="ignore"):
        for _ in range(50):
            for _ in range(8):
                before, states = states, balance(states)
            earlier, moved = moved, np.abs((states - before) / scale).max(axis=1)
            done = moved < 1e-14
            if np.all(done | ~(moved < 0.5 * earlier)):
                break
    return np.asarray(states[done])


def contracting(balance: Balance, points: Array, scale: Array) -> Array:
    """Half-widths of boxes in which the leak outweighs the most that the neurons can do, or NaN.

    Every state in such a box reaches its point, and every eigenvalue there is stable.
    """
    found = np.full(points.shape, np.nan)
    for radius in (0.03, 0.004):
        slopes, shape = balance.steepest(points, radius * scale), scale
        for _ in range(8):
            shape = scale + balance.pull(slopes, shape)
        sides = radius * shape / (shape / scale).max(axis=1, keepdims=True)
        pulled = balance.pull(balance.steepest(points, sides), sides)
        proven = np.isnan(found[:, 0]) & np.all(pulled < 0.9 * sides, axis=1)
        proven &= np.all(sides > 1e-9 * scale, axis=1)  # or rounding could put the point outside
        found[proven] = sides[proven]
        if not np.isnan(found[:, 0]).any():
            break
    return found


def widened(balance: Balance, points: Array, sides: Array, size: Array) -> Array:
    """[point, middle or half-width, state] of the widest boxes found that drain into the given ones.

    No trajectory leaves a box that holds its own balances, and each ends up as near those as one
    likes. So if the bounds, taken again and again, come inside the point's box, then so does it.
    """
    count, n = points.shape
    margins = (_MARGINS[:, None, None] * size).reshape(-1, n)
    points, sides = np.tile(points, (len(_MARGINS), 1)), np.tile(sides, (len(_MARGINS), 1))
    with np.errstate(all="ignore"):
        middle, width = points, margins
        for _ in range(6):
            middle, width = balance.over(middle, width)
            width = width + margins
        inner, narrower = balance.over(middle, width)
        hopeful = np.all(np.abs(inner - middle) + narrower < width - 0.01 * margins, axis=1)
        for _ in range(15):
            drained = hopeful & np.all(np.abs(inner - points) + narrower < 0.99 * sides, axis=1)
            before = narrower.sum(axis=1)
            for _ in range(3 * np.any(hopeful != drained)):
                inner, narrower = balance.over(inner, narrower)
            hopeful &= drained | (narrower.sum(axis=1) < 0.9 * before)
            if np.all(hopeful == drained):
                break
    boxes = np.stack([points[:count], sides[:count]], axis=1)
    for row in np.flatnonzero(drained)[::-1]:
        boxes[row % count] = middle[row], width[row]
    return boxes

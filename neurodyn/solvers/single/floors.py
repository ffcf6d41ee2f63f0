"""Coordinates in which SciPy follows states that keep their sign through any smallness.

Past its floor a state's coordinate goes on as a logarithm, floor·(1 + log(x/floor)).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurodyn.core.checks import Array, Matrix
from neurodyn.core.forms.blocks import to_dense, to_sparse
from neurodyn.core.systems.real import Flow
from neurodyn.solvers.smallness import FLOORS, LIFTED, PLAIN

_DEEPEST = 1e20  # floors beyond zero, past which a state has changed its sign after all
_LEAST = 1e-270  # of its size, down to which a state that cannot be lifted is followed
_SEED = 1e-30  # in place of those others, for a state that a trickle feeds
_NEGLIGIBLE = 1e-12  # of another state, each as a share of its size
_HEAD_START = 1e-12  # of the others, for a state that begins at zero and is fed by them


@dataclass(frozen=True, eq=False)
class Floors:
    grades: Array
    sizes: Array  # with the signs of their states

    @cached_property
    def floors(self) -> Array:
        return np.asarray(FLOORS[self.grades] * self.sizes)

    def yardsticks(self, y: Array, plain: Array) -> Array:
        """What errors at y are measured against, given that for the plain states."""
        least = np.nan_to_num(FLOORS[self.grades], nan=_LEAST) * np.abs(self.sizes)
        return np.where(self.grades == PLAIN, plain, np.abs(y) + least)

    def _sunk(self, y: Array) -> Array:
        shares = y / self.floors
        return np.asarray((shares < 1) & (shares > -_DEEPEST))

    def coordinates(self, x: Array) -> Array:
        signed = self.grades != PLAIN
        if (empty := signed & (x == 0)).any():
            x = np.where(empty, _HEAD_START * np.abs(x[signed & ~empty]).min(initial=_SEED), x)
        if not (sunk := self._sunk(x)).any():
            return x
        from neurodyn.kernels.flows.depths import level_of  # Numba is slow to import

        y, floors = x.copy(), self.floors[sunk]
        y[sunk] = floors * (1 + np.array(list(map(level_of, x[sunk]))) - np.log(np.abs(floors)))
        return y

    def states(self, y: Array) -> Array:
        """Of one row of coordinates, or of many."""
        if not (sunk := self._sunk(y)).any():
            return y
        from neurodyn.kernels.flows.depths import value_at

        x, floors = y.copy(), np.broadcast_to(self.floors, y.shape)[sunk]
        levels = y[sunk] / floors - 1 + np.log(np.abs(floors))
        x[sunk] = np.copysign(list(map(value_at, levels)), floors)
        return x

    def _lifted(self, y: Array, sunk: Array) -> tuple[Array, Array]:
        """The states that the rule is shown, and their slopes by the coordinates."""
        from neurodyn.kernels.flows.depths import lift

        shares, lifted = y / self.floors, np.empty(len(y))
        is_deep, floor = self.grades == LIFTED, np.log(FLOORS[LIFTED])
        levels = np.where(sunk, shares - 1, np.log(np.abs(shares))) + floor
        lift(np.where(is_deep, levels, -np.inf), lifted)
        slopes = np.where(sunk & is_deep, np.exp(lifted - floor), 1.0)
        return np.where(sunk, slopes * self.floors, y), slopes

    def rates(self, flow: Flow, time: float, y: Array) -> Array:
        if not (sunk := self._sunk(y)).any():
            return flow(time, y)
        x, slopes = self._lifted(y, sunk)
        return np.asarray(flow(time, x) / slopes)

    def jacobian(self, flow: Flow, time: float, y: Array, size: Array) -> Matrix:
        """Without what a tiny state does to far larger ones. As a pivot, that would drown it in their rounding."""
        x, slopes = self._lifted(y, sunk) if (sunk := self._sunk(y)).any() else (y, np.ones(len(y)))
        jacobian = flow.jacobian(time, x, np.where(sunk, np.abs(x), size))
        shares = self.yardsticks(y, size) / size
        if shares.min() > _NEGLIGIBLE and not sunk.any():
            return jacobian
        own = (
            to_dense(jacobian) * (shares > _NEGLIGIBLE * shares[:, None]) * slopes / slopes[:, None]
        )
        own[sunk, sunk] -= flow(time, x)[sunk] / x[sunk]
        return to_sparse(own) if flow.dynamics.is_sparse else own

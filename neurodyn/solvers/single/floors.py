"""Coordinates in which SciPy follows states that keep their sign through any smallness.

Past its floor a state's coordinate goes on as a logarithm, floor·(1 + log(x/floor)).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from neurodyn.core.checks import Array, Matrix
from neurodyn.core.forms.blocks import scale_rows
from neurodyn.core.systems.real import Flow
from neurodyn.solvers.signs import TINY

_DEEPEST = 1e20  # floors beyond zero, past which a state has changed its sign after all
_HEAD_START = 1e-12  # of the others, for a state that begins at zero and is fed by them


@dataclass(frozen=True, eq=False)
class Floors:
    floors: Array  # with the signs of their states, and NaN for those that keep none

    def _sunk(self, y: Array) -> Array:
        shares = y / self.floors
        return np.asarray((shares < 1) & (shares > -_DEEPEST))

    def coordinates(self, x: Array) -> Array:
        signed = ~np.isnan(self.floors)
        if (empty := signed & (x == 0)).any():
            x = np.where(empty, _HEAD_START * np.abs(x[signed & ~empty]).min(initial=1.0), x)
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
        lift(np.where(sunk, shares - 1, np.log(np.abs(shares))) + np.log(TINY), lifted)
        slopes = np.where(sunk, np.exp(lifted) / TINY, 1.0)
        return np.where(sunk, slopes * self.floors, y), slopes

    def rates(self, flow: Flow, time: float, y: Array) -> Array:
        if not (sunk := self._sunk(y)).any():
            return flow(time, y)
        x, slopes = self._lifted(y, sunk)
        return np.asarray(flow(time, x) / slopes)

    def jacobian(self, flow: Flow, time: float, y: Array, size: Array) -> Matrix:
        if not (sunk := self._sunk(y)).any():
            return flow.jacobian(time, y, size)
        x, slopes = self._lifted(y, sunk)
        jacobian = flow.jacobian(time, x, np.where(sunk, np.abs(x), size))
        growth = sparse.diags_array(np.where(sunk, flow(time, x) / x, 0.0))
        return scale_rows(scale_rows(jacobian.T, slopes).T, 1 / slopes) - growth

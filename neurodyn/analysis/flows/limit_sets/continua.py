"""Lines and surfaces of equilibria, each of which is one attractor."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from neurodyn.analysis.attractors import CONTINUUM, Details
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet
from neurodyn.core.checks import Array
from neurodyn.solvers import newton, stability
from neurodyn.solvers.batch import BatchSolver

_STRIDE = 0.02  # in scales
_STILL = 1e-6  # speed, in scales per time constant
_MOST_WALKS = 400


class _Patch:
    """The equilibria known to be joined to a first one. It grows as more are shown to be."""

    def __init__(self, solver: BatchSolver, points: list[Array]) -> None:
        self.solver, self.scale, self.points = solver, solver.scales.size, np.array(points)

    def still(self, states: Array) -> Array:
        return np.asarray(self.solver.speeds(states) < _STILL)

    def walk(self, here: Array, there: Array) -> list[Array] | None:
        """Short steps towards `there`, each polished back onto the equilibria."""
        path = [there]
        while (gap := float(np.linalg.norm((there - here) / self.scale))) > 1e-5:
            aim = here + (there - here) * min(_STRIDE / gap, 0.5 if gap > 1e-3 else 1)
            step = newton.polish(self.solver.system, aim, self.scale)
            if (
                step is None
                or np.linalg.norm((there - step) / self.scale) > gap - 0.2 * min(_STRIDE, gap / 2)
                or len(path) > 500
            ):
                return None
            if np.linalg.norm((step - here) / self.scale) > 1.5 * min(_STRIDE, gap):
                return None  # it has jumped to another equilibrium
            path.append(here := step)
        return path

    def holds(self, states: Array) -> Array:
        held, waiting = np.zeros(len(states), dtype=bool), np.flatnonzero(self.still(states))
        for _ in range(_MOST_WALKS):
            if not len(waiting):
                break
            gaps, nearest = KDTree(self.points / self.scale).query(states[waiting] / self.scale)
            ends, joined = self.points[nearest], np.ones(len(waiting), dtype=bool)
            for share in (0.13, 0.31, 0.5, 0.71, 0.9):
                joined &= self.still(ends + share * (states[waiting] - ends))
            if joined.any():
                fresh = states[waiting[joined & (gaps > _STRIDE / 2)]]
                self.points = np.vstack([self.points, fresh[:: len(fresh) // 200 + 1]])
                held[waiting[joined]], waiting = True, waiting[~joined]
                continue
            k = int(np.argmin(gaps))
            if path := self.walk(ends[k], states[waiting[k]]):
                self.points = np.vstack([self.points, path])
            elif gaps[k] > 10 * _STRIDE:
                break
            else:
                waiting = waiting[
                    np.linalg.norm((states[waiting] - states[waiting[k]]) / self.scale, axis=1)
                    > gaps[k] / 2
                ]
        return held


def examine(solver: BatchSolver, point: Array) -> InvariantSet | None:
    """The continuum through a marginal point: it has neighbours that are equilibria too, and attracts."""
    system, scale, slow = solver.system, solver.scales.size, solver.scales.slow
    patch = _Patch(solver, [point])
    # A point on a kink is the end of a line, whose direction shows just beside it.
    for offset in (0.0, *(1e-3 * np.random.default_rng(0).standard_normal((6, len(point))))):
        values, vectors = np.linalg.eig(
            solver.jacobian(point + offset * scale) - system.neutral * np.eye(len(point))
        )
        flat = np.abs(values) * slow < (stability.MARGINAL if np.isscalar(offset) else 1e-2)
        for direction in (*vectors[:, flat].real.T, *-vectors[:, flat].real.T):
            aim = point + _STRIDE * direction / (np.linalg.norm(direction / scale) or 1)
            other = newton.polish(system, aim, scale)
            if (
                other is None
                or np.linalg.norm((other - aim) / scale) > _STRIDE / 2
                or not patch.walk(point, other)
            ):
                continue
            eigenvalues = stability.spectrum(system, other, scale)
            along = np.abs(eigenvalues - system.neutral) * slow < 1e-5
            across = system.growth_rates(eigenvalues[~along])
            if (
                along.any()
                and np.all(across * slow < -stability.MARGINAL)
                and (len(across) or len(point) == 1)
            ):
                patch.points = np.array([point, other])
                details: Details = {"dimension": int(along.sum())}
                return InvariantSet(
                    CONTINUUM,
                    "stable",
                    states=patch.points,
                    holds=patch.holds,
                    distance=_distance(solver),
                    growth=float(across.max(initial=-1 / slow)),
                    period=0.0,
                    details=details.copy,
                    sample=lambda: patch.points,
                )
    return None


def _distance(solver: BatchSolver) -> Callable[[Array], Array]:
    """From a state to the equilibrium that it ends on."""

    def distance(states: Array) -> Array:
        batch = solver.launch(states)
        solver.advance(batch, 1e4 * solver.scales.slow, 1e-9, rest=_STILL / 10)
        return np.asarray(np.linalg.norm(states - batch.states, axis=1))

    return distance

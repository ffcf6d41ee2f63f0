"""Lines and surfaces of equilibria, each of which is one attractor.

A ring of a few dozen neurons is not exactly such a line: it has a point for each neuron, and the
state drifts between them. Where that drift is too slow to tell from none, it counts as one.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from neurodyn.analysis.attractors import CONTINUUM
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet
from neurodyn.core.checks import Array
from neurodyn.solvers import newton, stability
from neurodyn.solvers.batch import BatchSolver

_STRIDE = 0.02  # in scales
_STILL = 1e-6  # speed, in scales per time constant
_MOST_WALKS, _MOST_DOUBLINGS = 400, 16
_EXPLORING, _MOST_EXPLORED = 0.1, 1000  # the longest stride along a curve, and how many
_ROUNDING = 1e-12  # a speed, as above
# Newton's method, blind to the directions in which nothing can be told to move.
ACROSS = newton.Criteria(iterations=60, residual=_STILL, rcond=1e-5)


def onto(solver: BatchSolver, x: Array) -> Array | None:
    """The nearest state that is at rest, but for a drift along a continuum."""
    return newton.polish(solver.system, x, solver.scales.size, criteria=ACROSS)


class _Patch:
    """The equilibria known to be joined to a first one. It grows as more are shown to be."""

    def __init__(self, solver: BatchSolver, points: list[Array]) -> None:
        self.solver, self.scale, self.points = solver, solver.scales.size, np.array(points)
        self.circle, self.polished = solver.system.circle, list(points)

    @property
    def drift(self) -> float:
        """The greatest speed on it, or zero if that is only rounding."""
        solver = self.solver
        speeds = np.linalg.norm(solver.system.motion(np.array(self.polished)), axis=1)
        return (
            float(speeds.max()) if solver.speeds(np.array(self.polished)).max() > _ROUNDING else 0.0
        )

    def still(self, states: Array) -> Array:
        return np.asarray(self.solver.speeds(states) < _STILL)

    def walk(self, here: Array, there: Array) -> list[Array] | None:
        """Short steps towards `there`, each polished back onto the equilibria."""
        path = [there := self.circle.near(there, here)]
        while (gap := float(np.linalg.norm((there - here) / self.scale))) > 1e-5:
            aim = here + (there - here) * min(_STRIDE / gap, 0.5 if gap > 1e-3 else 1)
            step = onto(self.solver, aim)
            if (
                step is None
                or np.linalg.norm((there - step) / self.scale) > gap - 0.2 * min(_STRIDE, gap / 2)
                or len(path) > 500
            ):
                return None
            if np.linalg.norm((step - here) / self.scale) > 1.5 * min(_STRIDE, gap):
                return None  # it has jumped to another equilibrium
            path.append(here := step)
        self.polished += path[1:]
        return path

    def explore(self, before: Array, here: Array) -> None:
        """Follow a curve of equilibria on from two of its points, to its end or round to them again."""
        scales, first, stride = self.solver.scales, before, _EXPLORING
        for count in range(_MOST_EXPLORED):
            aim = here + (here - before) * stride / np.linalg.norm((here - before) / self.scale)
            step = onto(self.solver, aim)
            if step is None or np.linalg.norm((step - aim) / self.scale) > stride / 4:
                if (stride := stride / 2) < _STRIDE / 2:
                    return
                continue
            self.polished.append(step)
            closed = (
                count > 3 and np.linalg.norm(self.circle.gap(step, first) / self.scale) < stride
            )
            if closed or np.any(
                np.abs(scales.offset(step))
                > 2 * (scales.reach + np.abs(scales.offset(scales.middle)))
            ):
                return
            before, here = here, step

    def holds(self, states: Array) -> Array:
        held, waiting = np.zeros(len(states), dtype=bool), np.flatnonzero(self.still(states))
        for _ in range(_MOST_WALKS):
            if not len(waiting):
                break
            points = np.vstack([self.points, self.polished])
            known, asked = (self.circle.charted(x, self.scale) for x in (points, states[waiting]))
            gaps, nearest = KDTree(known).query(asked)
            ends = self.circle.near(points[nearest], states[waiting])
            joined = np.ones(len(waiting), dtype=bool)
            for share in (0.13, 0.31, 0.5, 0.71, 0.9):
                joined &= self.still(ends + share * (states[waiting] - ends))
            if joined.any():
                shown = KDTree(known[: len(self.points)]).query(asked)[0]
                fresh = states[waiting[joined & (shown > _STRIDE / 2)]]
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


def _continuum(patch: _Patch, other: Array, dimension: int, growth: float) -> InvariantSet:
    """Runs may come to rest far apart on a curve, so the whole of it is followed first."""
    point = patch.points[0]
    patch.points = np.array([point, other])
    if dimension == 1:
        patch.explore(point, other)
        patch.explore(other, point)
    return InvariantSet(
        CONTINUUM,
        "stable",
        states=patch.points,
        holds=patch.holds,
        distance=_distance(patch.solver),
        growth=growth,
        details=lambda: {"dimension": dimension, "drift": patch.drift},
        sample=lambda: patch.points,
    )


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
            other = onto(solver, aim)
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
                return _continuum(
                    patch, other, int(along.sum()), float(across.max(initial=-1 / slow))
                )
    return None


def _distance(solver: BatchSolver) -> Callable[[Array], Array]:
    """From a state to the equilibrium that it ends on."""

    def distance(states: Array) -> Array:
        batch = solver.launch(states)
        solver.advance(batch, 1e4 * solver.scales.slow, 1e-9, rest=_STILL / 10)
        return np.asarray(np.linalg.norm(solver.system.circle.gap(states, batch.states), axis=1))

    return distance


def end_of(solver: BatchSolver, x: Array) -> Array | None:
    """The equilibrium at which the run from x stops. Those that it passes on the way repel it."""
    batch, slow = solver.launch(x[None]), solver.scales.slow
    for doublings in range(_MOST_DOUBLINGS):
        if solver.speeds(batch.states)[0] < _STILL:
            eigenvalues = stability.spectrum(solver.system, batch.states[0], solver.scales.size)
            if solver.system.growth_rates(eigenvalues).max() * slow < 1e-5:
                return onto(solver, batch.states[0])
        solver.advance(batch, 10 * slow * 2**doublings, 1e-9, task="")
    return None

"""What the survey of a flow or map knows about one set that trajectories end on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from neurodyn.analysis.attractors import Details
from neurodyn.core.checks import Array
from neurodyn.core.systems.angles import NO_ANGLES, Angles
from neurodyn.solvers.batch import BatchSolver

ON_SET = 1e-6  # distance, in scales, that cannot be told from lying on a set


@dataclass(frozen=True, eq=False)
class InvariantSet:
    """`holds` marks the states that are certain to end on a stable set, or that lie on another."""

    kind: int
    stability: str  # stable, unstable or marginal
    states: Array
    holds: Callable[[Array], Array]
    distance: Callable[[Array], Array]  # Euclidean, in the states' own units
    growth: float  # of the least stable disturbance, per unit time
    period: float = 0.0
    details: Callable[[], Details] = Details
    blur: float = 0.0  # the error of `distance`
    sample: Callable[[], Array] | None = None  # its states as known by now, if they grow
    trap: Array | None = None  # the middle and half-widths of a trapping region


def directions(n: int) -> Array:
    """Unit vectors: both ways along each axis and the diagonal, and some fixed random ones."""
    scattered = np.random.default_rng(0).standard_normal((12, n))
    rows = np.vstack([np.eye(n), np.ones(n), scattered])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return np.vstack([rows, -rows])


def on_jumps(solver: BatchSolver, points: Array) -> int:
    """At how many of these points a map tears neighbours apart, as x % 1 does at 0.

    There rounding picks the side, so neither a period nor a trial kick can be relied on.
    """
    if solver.is_flow or solver.system.network or solver.system.dynamics.is_smooth:
        return 0
    system, size = solver.system.forgiving(), solver.scales.size
    torn = np.zeros(len(points), dtype=bool)
    for nudge in np.diag(size):
        with np.errstate(all="ignore"):
            wide, narrow = (
                np.abs(
                    system.change(system(0.0, points + h * nudge), system(0.0, points - h * nudge))
                    / size
                )
                for h in (10 * ON_SET, ON_SET)
            )
        torn |= np.any((narrow > 1e-2) & (narrow > 0.9 * wide), axis=1)
    return int(torn.sum())


def distance_to_chords(offsets: Array, chords: Array) -> Array:
    """From each point to its own chord. Both are rows that are measured from that chord's start."""
    along = np.sum(offsets * chords, axis=1) / np.maximum(np.sum(chords**2, axis=1), 1e-300)
    return np.asarray(np.linalg.norm(offsets - along.clip(0, 1)[:, None] * chords, axis=1))


def distance_to_path(
    path: Array, scale: Array | float, joined: bool, angles: Angles = NO_ANGLES
) -> Callable[..., Array]:
    """Distance in `scale` to some points, or to the closed line through them if `joined`.

    Distances beyond the function's `reach` argument may come back as infinity.
    """
    points = angles.charted(path, scale)
    tree = KDTree(points)
    chords = np.roll(points, -1, axis=0) - points
    slack = float(np.sqrt(np.sum(chords**2, axis=1).max(initial=1e-300))) if joined else 0.0

    def distance(states: Array, reach: float = np.inf) -> Array:
        x = angles.charted(states, scale)
        # Several neighbours, since two strands of a doubled cycle may run closer than its points.
        k = 4 if joined and reach < slack else 1
        best, nearest = tree.query(x, k=list(range(1, k + 1)), distance_upper_bound=reach + slack)
        best = best[:, 0]
        for column in nearest.T if joined else ():
            near = np.flatnonzero(column < len(points))
            for segment in (column[near], column[near] - 1):
                gap = distance_to_chords(x[near] - points[segment], chords[segment])
                best[near] = np.minimum(best[near], gap)
        return np.asarray(best)

    return distance

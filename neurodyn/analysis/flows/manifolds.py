"""The one-dimensional manifolds of saddles, which are followed from along their eigenvectors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.systems.real import Flow
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.smallness import PLAIN, grades_of


def exits(solver: BatchSolver, saddle: Array, distance: float) -> Array:
    """A state on either branch of the strongest unstable direction, `distance` scales away."""
    values, vectors = np.linalg.eig(solver.jacobian(saddle))
    way = vectors[:, np.argmax(solver.system.growth_rates(values))].real
    way *= distance / np.linalg.norm(way / solver.scales.at(saddle))
    return np.array([saddle + way, saddle - way])


def separatrices(solver: BatchSolver, saddles: Sequence[Array]) -> list[Array]:
    """The stable manifolds of a planar flow's saddles, traced backwards in time."""
    if solver.system.size != 2 or not solver.is_flow or not saddles:
        return []
    backwards = replace(solver, system=Flow(solver.system.dynamics.reversed()))
    batch = backwards.launch(np.vstack([exits(backwards, saddle, 1e-5) for saddle in saddles]))
    _, paths = backwards.advance(batch, 200 * solver.scales.slow, 1e-10, steps=3000, record=True)
    return list(paths)


def invading(solver: BatchSolver, saddle: Array) -> Array:
    """The states that keep their sign, and are zero at this saddle but grow from there.

    Only runs in which those are exactly zero can end on it. Others pass, however close they come.
    The gaps to the walls count as last states.
    """
    ways = solver.walls.with_gaps(exits(solver, saddle, 1e-4))
    scale = solver.walls.sizes(solver.scales.at(saddle))
    crossed = (np.sign(ways[0]) != np.sign(ways[1])) & (np.abs(ways[0]) > 1e-10 * scale)
    if not (solver.system.dynamics.is_plain and crossed.any()):
        return np.zeros(len(scale), dtype=bool)
    inside = ways[int(ways[0, crossed].sum() <= 0), : len(saddle)]
    keeps_sign = grades_of(solver.system.dynamics, [0.0], inside, solver.scales.size) != PLAIN
    return np.asarray(crossed & np.pad(keeps_sign, (0, len(solver.walls)), constant_values=True))

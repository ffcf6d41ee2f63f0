"""How far an attractor is from the edge of its basin."""

import numpy as np

from neurodyn.analysis.attractors import Outcome
from neurodyn.analysis.flows.judge.rounds import Effort
from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet, directions
from neurodyn.core.checks import Array
from neurodyn.solvers.batch import BatchSolver


def smallest_kick(
    solver: BatchSolver, sets: list[InvariantSet], index: int, hints: Array
) -> Array | None:
    """The shortest kick found that sends attractor `index` somewhere else; None if none does.

    Rays are searched from coarse to fine, and then turned about the best one. `hints` are points
    worth aiming at, such as saddles. The true distance to the edge is at most the kick's length.
    """
    system, home = solver.system, sets[index]
    n, generator = len(system.given_names), np.random.default_rng(0)
    origins = home.states[np.unique(np.linspace(0, len(home.states) - 1, 12).astype(int))]
    reach = float(np.linalg.norm(np.ptp(solver.scales.bounds[:n], axis=1)))

    effort = Effort(aperiodic=False)  # a search among known sets has no use for new kinds

    def escapes(bases: Array, rays: Array, lengths: Array) -> Array:
        kicks = np.pad(rays[:, None] * lengths[:, None], [(0, 0), (0, 0), (0, system.hidden)])
        survey = Survey(
            solver, (bases[:, None] + kicks).reshape(-1, system.size), 1e-7, sets, effort
        )
        survey.run(400 * solver.scales.slow)
        changed = (survey.labels != index) & (survey.labels != Outcome.UNDECIDED)
        return np.asarray(np.where(changed.reshape(len(rays), -1), lengths, np.inf).min(axis=1))

    aims = hints[:, :n] - origins[0, :n]
    aims = aims[np.argsort(np.linalg.norm(aims, axis=1))[:40]]
    rays = np.vstack([directions(n)[:: n // 16 + 1], aims[np.any(aims, axis=1)]])
    rays = np.tile(rays / np.linalg.norm(rays, axis=1, keepdims=True), (len(origins), 1))
    bases = np.repeat(origins, len(rays) // len(origins), axis=0)
    lengths, spread = reach * np.geomspace(1e-3, 1, 20), 0.4
    for _ in range(9 if system.dynamics.is_compiled else 3):
        found = escapes(bases, rays, lengths)
        best = int(np.argmin(found))
        if np.isinf(found[best]):
            return None
        base, ray, length = bases[best], rays[best], found[best]
        rays = np.vstack([ray, ray + spread * generator.standard_normal((15, n)) / np.sqrt(n)])
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        bases, lengths = np.tile(base, (len(rays), 1)), length * np.linspace(1 - spread, 1, 8)
        spread *= 0.55
    return np.asarray(length * ray)

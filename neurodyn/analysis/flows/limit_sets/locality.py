"""The scales near one point of equations that are no network, whose bounds may be far too wide there."""

from dataclasses import replace

import numpy as np

from neurodyn.analysis.flows.limit_sets.invariant_sets import directions
from neurodyn.core.checks import Array
from neurodyn.core.systems.real import RealSystem
from neurodyn.solvers.batch import BatchSolver


def linear_share(system: RealSystem, x: Array, size: Array) -> float:
    """The share of `size` over which a rule stays roughly linear around x."""
    rays = directions(len(x))[:: len(x) // 8 + 1] * size
    here, first = system.motion(x), None
    for share in 2.0 ** np.arange(-33, 0):
        slopes = system.change(system.motion(x + share * rays), here) / share
        first = slopes if first is None else first
        noise = 1e-14 * (np.abs(here) + np.abs(first).max(axis=0) * np.abs(x / size).max()) * 2**33
        steepest = np.abs(first).max(axis=0)
        if np.any((np.abs(slopes - first) > 0.5 * steepest + noise) & (steepest > 0)):
            return float(share)
    return 1.0


def is_simple(solver: BatchSolver, point: Array) -> bool:
    """Whether the Jacobian is regular, and holds still over the distance to which the root is known."""
    eye = solver.system.neutral * np.eye(len(point))
    with np.errstate(all="ignore"):
        jacobian = solver.jacobian(point) - eye
        step = np.linalg.lstsq(jacobian, np.nan_to_num(solver.system.motion(point)))[0]
        doubt = 4 * step + 1e-7 * point
        drift = np.nan_to_num(solver.jacobian(point - doubt) - eye - jacobian)
    if np.abs(np.linalg.eigvals(jacobian)).min() * solver.scales.slow <= 1e-13:
        return False
    shares = np.linalg.lstsq(jacobian, drift, rcond=0)[0]
    return bool(np.isfinite(shares).all() and np.abs(np.linalg.eigvals(shares)).max() < 0.1)


def localised(solver: BatchSolver, point: Array) -> BatchSolver:
    """With the size over which the rule is linear there, and with the point's own time constant."""
    system, scales = solver.system, solver.scales
    if system.network or not system.form or system.hidden or not is_simple(solver, point):
        return solver
    with np.errstate(all="ignore"):
        size = scales.at(point)
        size = (
            size * min(10 * linear_share(system, point, size), 1) if system.form.is_smooth else size
        )
    rate = np.abs(np.linalg.eigvals(solver.jacobian(point)) - system.neutral).max()
    return replace(
        solver, scales=replace(scales, size=size, origin=point, slow=max(scales.slow, 1 / rate))
    )

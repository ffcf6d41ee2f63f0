"""Decide whether a point of rest attracts, and from how far away that is certain."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_continuous_lyapunov, solve_discrete_lyapunov

from neurodyn.analysis.attractors import FIXED_POINT
from neurodyn.analysis.flows.limit_sets import trapping_regions
from neurodyn.analysis.flows.limit_sets.invariant_sets import (
    ON_SET,
    InvariantSet,
    directions,
    on_jumps,
)
from neurodyn.analysis.flows.limit_sets.locality import localised
from neurodyn.core.checks import Array
from neurodyn.solvers import stability
from neurodyn.solvers.batch import ARRIVED, BatchSolver
from neurodyn.solvers.stability import pairs

_KICK = 1e-4  # in scales


def _lyapunov_region(
    solver: BatchSolver, point: Array, scale: Array
) -> Callable[[Array], Array] | None:
    """A test for an ellipsoid around a stable point on which the linearisation rules.

    V = eᵀPe falls at the rate |e|² in the linearised system. The ellipsoid grows, shell by
    shell, while the nonlinear remainder can take back at most half of that at every probe. It must
    grow from within, since a saturating rule looks linear again from afar.
    """
    n = len(point)
    if solver.system.dynamics.is_linear:
        return lambda states: np.asarray(np.isfinite(states).all(axis=1))
    jacobian = solver.jacobian(point) * scale / scale[:, None]
    with warnings.catch_warnings(action="ignore"):
        if solver.is_flow:
            p = solve_continuous_lyapunov(jacobian.T, -np.eye(n))
        else:
            p = solve_discrete_lyapunov(jacobian.T, np.eye(n))
    sizes, axes = np.linalg.eigh((p + p.T) / 2) if np.isfinite(p).all() else (np.zeros(1), p)
    if not sizes[0] > 1e-14 * sizes[-1]:
        return None
    root = axes * np.sqrt(sizes / sizes[0])  # |e @ root| is the ellipsoid's longest half-axis
    probes = np.vstack([directions(n), axes.T, -axes.T])
    shell = probes / np.linalg.norm(probes @ root, axis=1, keepdims=True)
    at_rest = solver.system(0.0, point)

    def linear_enough(radius: float) -> bool:
        e = radius * shell
        linear = e @ jacobian.T
        with np.errstate(all="ignore"):
            remainder = (
                solver.system.change(solver.system(0.0, point + e * scale), at_rest) / scale
                - linear
            )
        pull = remainder @ p
        if solver.is_flow:
            gain = 2 * np.linalg.norm(pull, axis=1) * np.linalg.norm(e, axis=1)
        else:
            gain = 2 * np.linalg.norm(pull @ jacobian, axis=1) * np.linalg.norm(e, axis=1)
            gain += np.sum(pull * remainder, axis=1)
        # No run goes outside the rule's domain, on whose edge the point may lie.
        return bool(np.isfinite(gain).any() and not np.any(gain > 0.5 * np.sum(e * e, axis=1)))

    radii = np.geomspace(0.04, 1e-8, 23) if n <= 16 else np.geomspace(0.04, 1e-6, 8)
    radii = radii[radii > 1e3 * solver.system.dynamics.roughness]
    reached = 0.0
    for radius in radii[::-1]:
        if linear_enough(radius):
            reached = radius
        elif reached or radius > 1e-6:  # the smallest shells may fail by rounding alone
            break
    return _ellipsoid(point, scale, root, reached) if reached else None


def _ellipsoid(
    point: Array, scale: Array, root: Array | None, radius: float
) -> Callable[[Array], Array]:
    def holds(states: Array) -> Array:
        inside = _box(point, radius * scale)(states)
        e = (states[inside] - point) / scale
        inside[inside] = np.linalg.norm(e if root is None else e @ root, axis=1) <= radius
        return inside

    return holds


def _box(point: Array, sides: Array) -> Callable[[Array], Array]:
    def holds(states: Array) -> Array:
        near = np.flatnonzero(np.abs(states[:, 0] - point[0]) <= sides[0])
        for i in range(1, min(len(point), 8)):
            near = near[np.abs(states[near, i] - point[i]) <= sides[i]]
        inside = np.zeros(len(states), dtype=bool)
        inside[near] = len(point) <= 8 or np.all(np.abs(states[near] - point) <= sides, axis=1)
        return inside

    return holds


def _response_to_kicks(solver: BatchSolver, point: Array, scale: Array, growth: float) -> str:
    """The verdict of experiment, for a point on a kink or otherwise beyond its eigenvalues."""
    slow = solver.scales.slow
    duration = float(np.clip(30 / max(abs(growth), 1e-300), 300 * slow, 3000 * slow))
    kicked = point + _KICK * scale * directions(len(point))
    with np.errstate(all="ignore"):
        inside = np.isfinite(solver.system(0.0, kicked)).all(axis=1)
    batch = solver.launch(kicked[inside] if inside.any() else kicked)
    while len(batch) and batch.time.min() < duration:
        solver.advance(batch, max(10 * slow, batch.time.min()), 1e-10, task="Testing stability")
        away = np.linalg.norm(solver.system.circle.gap(batch.states, point) / scale, axis=1)
        if batch.time.min() >= 100 * slow and not np.all(away < 100 * _KICK):
            return "unstable"
        if np.any(batch.status != ARRIVED):
            return "marginal" if np.all(away < 100 * _KICK) else "unstable"
        batch = batch[away > 1e-3 * _KICK]
    return "marginal" if len(batch) else "stable"


def _trapped(solver: BatchSolver, point: Array, sides: Array, box: Array) -> InvariantSet:
    narrow, wide = _box(point, sides), _box(*box)
    return InvariantSet(
        FIXED_POINT,
        "stable",
        states=point[None],
        holds=lambda states: narrow(states) | wide(states),
        distance=lambda states: np.linalg.norm(states - point, axis=1),
        growth=-1 / solver.scales.slow,
        details=lambda: {
            "eigenvalues": pairs(stability.spectrum(solver.system, point, solver.scales.at(point)))
        },
        trap=box,
    )


def _apart(states: Array, reach: Array, most: int) -> Array:
    """Up to `most` of the states, no two of them within `reach` of each other."""
    chosen: list[Array] = []
    while len(states) and len(chosen) < most:
        chosen.append(states[0])
        states = states[np.any(np.abs(states - states[0]) > reach, axis=1)]
    return np.array(chosen).reshape(-1, states.shape[1])


def proven_near(
    solver: BatchSolver, balance: trapping_regions.Balance, states: Array
) -> list[InvariantSet]:
    """The points near these slow states that a trapping region proves stable, each with a wide one."""
    scales = solver.scales
    guesses = _apart(states, 0.1 * scales.size, 128)
    points = _apart(
        trapping_regions.balanced(balance, guesses, scales.at(guesses)), 1e-9 * scales.size, 128
    )
    sides = trapping_regions.contracting(balance, points, scales.at(points))
    points, sides = points[proven := ~np.isnan(sides[:, 0])], sides[proven]
    offsets = np.abs(points - scales.centre)
    wide = trapping_regions.widened(
        balance, points, sides, offsets + 0.05 * offsets.mean(axis=1)[:, None]
    )
    return [_trapped(solver, *one) for one in zip(points, sides, wide, strict=True)]


def examine(solver: BatchSolver, point: Array) -> InvariantSet:
    solver = localised(solver, point)
    system, scale = solver.system, solver.scales.at(point)
    if balance := trapping_regions.balance_of(solver):
        sides = trapping_regions.contracting(balance, point[None], scale[None])[0]
        if not np.isnan(sides[0]):
            return _trapped(solver, point, sides, np.array([point, sides]))
    eigenvalues = stability.spectrum(system, point, scale)
    verdict = stability.verdict(system, eigenvalues, solver.scales.slow)
    growth = float(system.growth_rates(eigenvalues)[0])
    holds = _lyapunov_region(solver, point, scale) if verdict == "stable" else None
    # Stiff junctions make that region thinner than a run's own error, where kicks show a wider one.
    is_thin = (
        holds
        and not system.dynamics.is_explicit
        and not holds(point + ON_SET * scale * directions(len(point))).all()
    )
    if is_thin and _response_to_kicks(solver, point, scale, growth) == "stable":
        holds = _ellipsoid(point, scale, None, _KICK / 10)
    if holds is None and system.network and system.network.jumps:
        verdict = "marginal"  # on a threshold, where the side taken is a matter of rounding
    elif holds is None and (verdict == "stable" or stability.on_kink(system, point, scale)):
        kicked = _response_to_kicks(solver, point, scale, growth)
        if kicked != verdict != "marginal" and on_jumps(solver, point[None]):
            kicked = "marginal"  # since a kick across the jump may come back, or not, by rounding
        verdict = verdict if (kicked, verdict) == ("marginal", "unstable") else kicked
        growth = max(growth, 1 / solver.scales.slow) if kicked == "unstable" else growth
    inside = holds or _ellipsoid(point, scale, None, _KICK / 10 if verdict == "stable" else ON_SET)
    return InvariantSet(
        FIXED_POINT,
        verdict,
        states=point[None],
        holds=lambda states: inside(system.circle.near(states, point)),
        distance=lambda states: np.linalg.norm(system.circle.gap(states, point), axis=1),
        growth=growth,
        details=lambda: {"eigenvalues": pairs(eigenvalues)},
    )

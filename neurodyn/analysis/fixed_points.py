"""Decide whether a point of rest attracts, and from how far away that is certain."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_continuous_lyapunov, solve_discrete_lyapunov

from neurodyn.analysis.attractors import FIXED_POINT
from neurodyn.analysis.invariant_sets import ON_SET, InvariantSet, directions, pairs
from neurodyn.core import newton
from neurodyn.core.activations import NEURON_ACTIVATIONS
from neurodyn.core.checks import Array
from neurodyn.core.form import apply
from neurodyn.core.swarm import ARRIVED, Follower

_KICK = 1e-4  # in scales


def _lyapunov_region(
    follower: Follower, point: Array, scale: Array
) -> Callable[[Array], Array] | None:
    """A test for an ellipsoid around a stable point on which the linearisation rules.

    V = eᵀPe falls at the rate |e|² in the linearised system. The ellipsoid is shrunk until the
    nonlinear remainder can take back at most half of that, at every probe on two shells. So a
    state beyond a nearby saddle, or on a small cycle around the point, lies outside.
    """
    n = len(point)
    jacobian = follower.jacobian(point) * scale / scale[:, None]
    with warnings.catch_warnings(action="ignore"):
        if follower.is_flow:
            p = solve_continuous_lyapunov(jacobian.T, -np.eye(n))
        else:
            p = solve_discrete_lyapunov(jacobian.T, np.eye(n))
    sizes, axes = np.linalg.eigh((p + p.T) / 2) if np.isfinite(p).all() else (np.zeros(1), p)
    if not sizes[0] > 1e-14 * sizes[-1]:
        return None
    root = axes * np.sqrt(sizes / sizes[0])  # |e @ root| is the ellipsoid's longest half-axis
    probes = np.vstack([directions(n), axes.T, -axes.T])
    shell = probes / np.linalg.norm(probes @ root, axis=1, keepdims=True)
    at_rest = follower.system(0.0, point)

    def linear_enough(radius: float) -> bool:
        e = radius * shell
        linear = e @ jacobian.T
        with np.errstate(all="ignore"):
            remainder = (follower.system(0.0, point + e * scale) - at_rest) / scale - linear
        pull = remainder @ p
        if follower.is_flow:
            gain = 2 * np.linalg.norm(pull, axis=1) * np.linalg.norm(e, axis=1)
        else:
            gain = 2 * np.linalg.norm(pull @ jacobian, axis=1) * np.linalg.norm(e, axis=1)
            gain += np.sum(pull * remainder, axis=1)
        return bool(np.all(gain <= 0.5 * np.sum(e * e, axis=1)))

    radius, passed = 0.04, 0
    while radius > 1e-8:
        passed = passed + 1 if linear_enough(radius) else 0
        if passed == 2:
            return _ellipsoid(point, scale, root, 4 * radius)
        radius /= 4
    return None


def _ellipsoid(
    point: Array, scale: Array, root: Array | None, radius: float
) -> Callable[[Array], Array]:
    def holds(states: Array) -> Array:
        inside = _box(point, radius * scale)(states)
        e = (states[inside] - point) / scale
        inside[inside] = np.linalg.norm(e if root is None else e @ root, axis=1) <= radius
        return inside

    return holds


def _contracting_box(
    follower: Follower, point: Array, scale: Array
) -> Callable[[Array], Array] | None:
    """A box in which each neuron's leak outweighs the most that the others can do to it.

    Every state in it is then proven to reach the point, and every eigenvalue to be stable. That
    takes only matrix-vector products, and holds for most attractors whose neurons saturate.
    """
    form = follower.system.form
    if (
        not (form and follower.is_flow and form.depth == 1)
        or form.jumps
        or set(form.activations) - set(NEURON_ACTIVATIONS)
    ):
        return None
    leak, into, out_of = form.rate.on_x, form.drive.on_x, form.rate.on_a
    if leak is None or into is None or out_of is None or leak.ndim != 1 or leak.max() >= 0:
        return None
    z, into, out_of = form.units(point, np.zeros(0))[0], abs(into), abs(out_of)

    def pull(sides: Array, reach: Array) -> Array:
        dz = apply(into, reach)
        steepest = form.each("slope", np.array([z + dz, np.clip(0, z - dz, z + dz)])).max(axis=0)
        return np.asarray(apply(out_of, steepest * apply(into, sides)) / -leak)

    for radius in (0.03, 0.004):
        shape = scale
        for _ in range(8):
            shape = scale + pull(shape, radius * scale)
        sides = radius * shape / (shape / scale).max()
        if np.all(pull(sides, sides) < 0.9 * sides):
            return _box(point, sides)
    return None


def _box(point: Array, sides: Array) -> Callable[[Array], Array]:
    def holds(states: Array) -> Array:
        near = np.flatnonzero(np.abs(states[:, 0] - point[0]) <= sides[0])
        for i in range(1, min(len(point), 8)):
            near = near[np.abs(states[near, i] - point[i]) <= sides[i]]
        inside = np.zeros(len(states), dtype=bool)
        inside[near] = len(point) <= 8 or np.all(np.abs(states[near] - point) <= sides, axis=1)
        return inside

    return holds


def _response_to_kicks(follower: Follower, point: Array, scale: Array, growth: float) -> str:
    """The verdict of experiment, for a point on a kink or otherwise beyond its eigenvalues."""
    slow = follower.scales.slow
    duration = float(np.clip(30 / max(abs(growth), 1e-300), 300 * slow, 3000 * slow))
    swarm = follower.launch(point + _KICK * scale * directions(len(point)))
    while len(swarm) and swarm.time.min() < duration:
        follower.advance(swarm, max(10 * slow, swarm.time.min()), 1e-10, task="Testing stability")
        away = np.linalg.norm((swarm.states - point) / scale, axis=1)
        if swarm.time.min() >= 100 * slow and not np.all(away < 100 * _KICK):
            return "unstable"
        if np.any(swarm.status != ARRIVED):
            return "marginal" if np.all(away < 100 * _KICK) else "unstable"
        swarm = swarm[away > 1e-3 * _KICK]
    return "marginal" if len(swarm) else "stable"


def examine(follower: Follower, point: Array) -> InvariantSet:
    system, scale = follower.system, follower.scales.at(point)
    if proven := _contracting_box(follower, point, scale):
        return InvariantSet(
            FIXED_POINT,
            "stable",
            point[None],
            proven,
            lambda states: np.linalg.norm(states - point, axis=1),
            -1 / follower.scales.slow,
            details=lambda: {"eigenvalues": pairs(newton.spectrum(system, point, scale))},
        )
    eigenvalues = newton.spectrum(system, point, scale)
    verdict = newton.stability(system, eigenvalues, follower.scales.slow)
    growth = float(newton.growth_rates(system, eigenvalues)[0])
    holds = _lyapunov_region(follower, point, scale) if verdict == "stable" else None
    if holds is None and system.form and system.form.jumps:
        verdict = "marginal"  # on a threshold, where the side taken is a matter of rounding
    elif holds is None and (verdict == "stable" or newton.on_kink(system, point, scale)):
        kicked = _response_to_kicks(follower, point, scale, growth)
        verdict = verdict if (kicked, verdict) == ("marginal", "unstable") else kicked
        growth = max(growth, 1 / follower.scales.slow) if kicked == "unstable" else growth
    return InvariantSet(
        FIXED_POINT,
        verdict,
        point[None],
        holds or _ellipsoid(point, scale, None, _KICK / 10 if verdict == "stable" else ON_SET),
        lambda states: np.linalg.norm(states - point, axis=1),
        growth,
        details=lambda: {"eigenvalues": pairs(eigenvalues)},
    )

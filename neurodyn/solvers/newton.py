"""Equilibria of flows and fixed points of maps, by Newton's method, and their eigenvalues."""

import warnings

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from neurodyn.core.checks import Array
from neurodyn.core.systems import Map, RealSystem


def motion(system: RealSystem, x: Array) -> Array:
    """What vanishes at rest: the derivative, or the move that a map makes."""
    return system(0.0, x) - x if isinstance(system, Map) else system(0.0, x)


def _newton_step(system: RealSystem, x: Array, scale: Array) -> tuple[Array, Array]:
    """The step, in scales, and the residual with each equation brought to a common size."""
    jacobian, residual = system.jacobian(0.0, x, scale), motion(system, x)
    if sparse.issparse(jacobian):
        jacobian = jacobian - isinstance(system, Map) * sparse.eye_array(len(x))
        reach = abs(jacobian) @ scale
        return -spsolve(jacobian.tocsc(), residual) / scale, residual / reach
    jacobian = (jacobian - isinstance(system, Map) * np.eye(len(x))) * scale
    reach = np.abs(jacobian).sum(axis=1)
    reach[reach == 0] = np.finfo(float).tiny
    jacobian, residual = jacobian / reach[:, None], residual / reach
    if not (np.isfinite(jacobian).all() and np.isfinite(residual).all()):
        return np.full(len(x), np.nan), residual
    try:
        step = np.linalg.solve(jacobian, -residual)
        if np.abs(step).max() < 1e3 * np.abs(residual).max():
            return step, residual
    except np.linalg.LinAlgError:
        pass
    # Nearly singular, as on a line of equilibria: take the shortest step that will do.
    return np.linalg.lstsq(jacobian, -residual, rcond=1e-13)[0], residual


def _relaxed(system: RealSystem, x: Array, scale: Array) -> Array:
    """Balance each state's leak against the rest for as long as that closes in fast. It saves solves."""
    leak = system.form.rate.on_x if system.form and not isinstance(system, Map) else None
    if leak is None or leak.ndim != 1 or not leak.all():
        return x
    move = motion(system, x) / leak
    while (length := np.abs(move / scale).max()) > 1e-13:
        following = motion(system, x - move) / leak
        if not np.abs(following / scale).max() < 0.5 * length:
            break
        x, move = x - move, following
    return x


def polish(system: RealSystem, x: Array, scale: Array, longest: float = 1.0) -> Array | None:
    """The point of rest that Newton's method reaches from x in steps of at most `longest` scales."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        x = _relaxed(system, x, scale) if len(x) >= 48 else x
        for _ in range(60):
            step, residual = _newton_step(system, x, scale)
            length = np.abs(step).max(initial=0)
            if not np.isfinite(length):
                return None
            x = x + scale * step / max(1.0, length / longest)
            if length < 1e-11 * (1 + np.abs(x / scale).max(initial=0)) or not residual.any():
                break
        noise = 1e-12 * (1 + np.abs(x / scale).max(initial=0))
        solved = np.abs(residual).max(initial=0) < 100 * noise and length < 1e-7
    return x if solved else None


def growth_rates(system: RealSystem, eigenvalues: Array) -> Array:
    """How fast each mode grows, per unit of time or per step."""
    if isinstance(system, Map):
        return np.asarray(np.log(np.maximum(np.abs(eigenvalues), 1e-300)))
    return np.asarray(eigenvalues.real)

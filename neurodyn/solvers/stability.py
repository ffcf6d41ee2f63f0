"""Eigenvalues at a point of rest, and what they say of its stability."""

from itertools import pairwise

import numpy as np
from scipy.linalg import matrix_balance, svdvals

from neurodyn.core.checks import Array
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.systems.real import Flow, RealSystem

MARGINAL = 1e-7  # growth per slowest time constant that cannot be told from none


def _without_false_turning(jacobian: Array, values: Array, accuracy: float) -> Array:
    """Errors in a matrix split a repeated real eigenvalue into a complex pair; join it again.

    A pair is real if errors of that size could move it half way to the real axis, which the least
    singular value there tells (the pseudospectrum).
    """
    if not values.imag.any():
        return values
    balanced = matrix_balance(jacobian)[0]
    error = accuracy * np.abs(balanced).sum(axis=1).max()
    doubtful = (values.imag > 0) & (values.imag < 0.01 * np.abs(values) + error)
    for value in values[doubtful]:
        between = value.real + 0.5j * value.imag
        if value.imag < error or (
            len(values) <= 300 and svdvals(balanced - between * np.eye(len(values)))[-1] < error
        ):
            values[(values == value) | (values == value.conjugate())] = value.real
    return values


def finite(jacobian: Array) -> Array:
    """Outside a rule's domain nothing is known, and slopes of zero decide nothing."""
    return jacobian if np.isfinite(jacobian).all() else np.zeros_like(jacobian)


def pairs(eigenvalues: Array) -> Array:
    """Complex numbers as rows of real and imaginary part."""
    return np.column_stack([eigenvalues.real, eigenvalues.imag])


def spectrum(system: RealSystem, x: Array, scale: Array) -> Array:
    """The Jacobian's eigenvalues, least stable first."""
    jacobian = finite(to_dense(system.jacobian(0.0, x, scale)))
    values = np.linalg.eigvals(jacobian).astype(complex)
    values = _without_false_turning(jacobian, values, system.dynamics.jacobian_error)
    return values[np.lexsort((-values.imag, -system.growth_rates(values)))]


def by_growth(growth: float, doubt: float) -> str:
    if growth < -doubt:
        return "stable"
    return "unstable" if growth > doubt else "marginal"


def verdict(system: RealSystem, eigenvalues: Array, slow: float) -> str:
    """Stable, unstable, or marginal when the eigenvalues do not decide."""
    growth = system.growth_rates(eigenvalues).max(initial=-np.inf)
    doubt = MARGINAL / slow + 1e-15 * np.abs(eigenvalues).max(initial=0)
    return by_growth(growth, doubt)


def on_kink(system: RealSystem, point: Array, scale: Array) -> bool:
    """Whether the rule has different slopes on opposite sides of the point."""
    if system.dynamics.is_smooth:
        return False
    n = len(point)
    nudges = (
        1e-7
        * scale
        * np.vstack([np.eye(n)[:200], np.random.default_rng(0).standard_normal((12, n))])
    )
    with np.errstate(all="ignore"):
        here = system(0.0, point)
        ahead, behind = (system.change(system(0.0, point + way), here) for way in (nudges, -nudges))
    return bool(
        np.any(np.abs(ahead + behind) > 1e-3 * np.nan_to_num(np.abs(ahead - behind)).max(axis=0))
    )


def critical_delay(flow: Flow, point: Array) -> float:
    """The least delay at which an equilibrium that is stable without one starts to oscillate.

    With x' = A x + G x(t − delay), a root iω needs an eigenvalue e^(iω·delay) of (iω − A)⁻¹G.
    Those eigenvalues' crossings of the unit circle are counted on a grid of ω, and then bisected.
    """
    assert flow.form
    leak = to_dense(flow.form.rate.on_x, (flow.size,) * 2)
    delayed = to_dense(flow.form.jacobian(0.0, point)) - leak

    def loop_gains(omega: float) -> Array:
        return np.linalg.eigvals(np.linalg.solve(1j * omega * np.eye(flow.size) - leak, delayed))

    def above_one(omega: float) -> int:
        return int(np.sum(np.abs(loop_gains(omega)) > 1))

    top = 1.01 * (np.linalg.norm(leak, 2) + np.linalg.norm(delayed, 2))
    grid = np.geomspace(1e-6 * np.abs(leak.diagonal()).min(), top, 200)
    pending, least = [(a, b, above_one(a), above_one(b)) for a, b in pairwise(grid)], np.inf
    while pending:
        low, high, before, after = pending.pop()
        if before != after and high - low > 1e-13 * high:
            count = above_one(middle := (low + high) / 2)
            pending += [(low, middle, before, count), (middle, high, count, after)]
        elif before != after:
            gains = loop_gains(low)
            phases = np.angle(gains[np.abs(np.abs(gains) - 1) < 1e-6]) % (2 * np.pi)
            least = min(least, phases.min(initial=np.inf) / low)
    return float(least)

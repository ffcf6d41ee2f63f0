"""Eigenvalues at a point of rest, and what they say of its stability."""

import numpy as np
from scipy.linalg import matrix_balance, svdvals

from neurodyn.core.blocks import to_dense
from neurodyn.core.checks import Array
from neurodyn.core.systems import RealSystem
from neurodyn.solvers.newton import growth_rates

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


def spectrum(system: RealSystem, x: Array, scale: Array) -> Array:
    """The Jacobian's eigenvalues, least stable first."""
    jacobian = to_dense(system.jacobian(0.0, x, scale), ())
    values = np.linalg.eigvals(jacobian).astype(complex)
    values = _without_false_turning(jacobian, values, 1e-14 if system.form else 1e-8)
    return values[np.lexsort((-values.imag, -growth_rates(system, values)))]


def verdict(system: RealSystem, eigenvalues: Array, slow: float) -> str:
    """ "stable", "unstable", or "marginal" when the eigenvalues do not decide."""
    growth = growth_rates(system, eigenvalues).max(initial=-np.inf)
    doubt = MARGINAL / slow + 1e-15 * np.abs(eigenvalues).max(initial=0)
    return "stable" if growth < -doubt else "unstable" if growth > doubt else "marginal"


def on_kink(system: RealSystem, point: Array, scale: Array) -> bool:
    """Whether the rule has different slopes on opposite sides of the point."""
    n = len(point)
    nudges = (
        1e-7
        * scale
        * np.vstack([np.eye(n)[:200], np.random.default_rng(0).standard_normal((12, n))])
    )
    with np.errstate(all="ignore"):
        here = system(0.0, point)
        ahead, behind = system(0.0, point + nudges) - here, system(0.0, point - nudges) - here
    return not np.all(np.abs(ahead + behind) <= 1e-3 * np.abs(ahead - behind).max(axis=0))

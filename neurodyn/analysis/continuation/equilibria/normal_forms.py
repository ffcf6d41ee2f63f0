"""The coefficient that says whether an oscillation sets in gently, by Kuznetsov's formulas.

Second and third derivatives of the rule are differences of its Jacobian.
"""

import numpy as np
from scipy.linalg import eig

from neurodyn.analysis.continuation.family import Family
from neurodyn.core.checks import Array

_WAYS = np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [-1, -1]])


def critical_pair(jacobian: Array, value: complex) -> tuple[complex, Array, Array]:
    """The eigenvalue nearest to `value`, its vector q of length 1, and the row p with p·q = 1."""
    values, left, right = eig(jacobian, left=True)
    k = np.argmin(np.abs(values - value))
    return values[k], right[:, k], left[:, k].conj() / (left[:, k].conj() @ right[:, k])


def _coefficient(family: Family, u: Array, s: Array, value: complex, nudge: float) -> float:
    [jacobian], eye = family.jacobians(u[None], s), np.eye(len(u))
    value, q, p = critical_pair(jacobian, value)
    near = family.jacobians(u + nudge * _WAYS @ [q.real, q.imag], s)
    along = ((near[0] - near[1]) + 1j * (near[2] - near[3])) / (2 * nudge)  # B(q, ·)
    aa, bb, both = (near[::2] + near[1::2] - 2 * jacobian) / nudge**2
    twice = aa - bb + 1j * (both - aa - bb)  # C(q, q, ·)
    rest, doubled = (0, 2 * value) if family.system.is_flow else (1, value**2)
    shift = np.linalg.solve(rest * eye - jacobian, along @ q.conj())
    overtone = np.linalg.solve(doubled * eye - jacobian, along @ q)
    total = p @ (twice @ q.conj() + 2 * along @ shift + along.conj() @ overtone) / 2
    return float((total if family.system.is_flow else total / value).real)


def lyapunov_coefficient(family: Family, u: Array, s: Array, value: complex) -> tuple[float, float]:
    """At a Hopf point with about that eigenvalue, and its error. It is negative for a gentle onset.

    Of several sizes of difference, the two in a row that agree best are taken.
    """
    nudges = np.geomspace(1e-2, 1e-5, 4) if family.series else np.geomspace(3e-2, 3e-3, 3)
    try:
        found = np.array([_coefficient(family, u, s, value, nudge) for nudge in nudges])
    except (np.linalg.LinAlgError, ValueError):
        return np.nan, np.inf
    best = int(np.argmin(np.abs(np.diff(found)) / (np.abs(found[1:]) + 1e-300)))
    return float(found[best + 1]), float(abs(found[best + 1] - found[best]) + 1e-7)


def criticality(family: Family, u: Array, s: Array, value: complex) -> str:
    coefficient, error = lyapunov_coefficient(family, u, s, value)
    if not abs(coefficient) > 2 * error:
        return "degenerate"
    return "supercritical" if coefficient < 0 else "subcritical"

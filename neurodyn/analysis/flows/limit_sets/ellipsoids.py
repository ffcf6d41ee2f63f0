"""An ellipsoid around a stable point, from which any equations are proven to reach that point.

In coordinates y in which the linearisation shrinks |y| at nearly its own rate, the motion at y is y
times the mean of the Jacobian along the way from the point. Interval arithmetic bounds that mean. If
every matrix within those bounds shrinks |y| too, then every run in the ellipsoid ends on the point.
"""

import warnings
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_continuous_lyapunov, solve_discrete_lyapunov

from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet
from neurodyn.core.checks import Array
from neurodyn.core.forms.intervals import IntervalForm
from neurodyn.solvers.batch import BatchSolver

_MOST_STATES, _MOST_UNITS = 50, 300
_RADII = np.geomspace(1, 1e-3, 25)  # of the longest half-axis, in scales
_STRETCHES = 4  # of the way from the point, over each of which the Jacobian is bounded


def supports(solver: BatchSolver) -> bool:
    form = solver.system.form
    return bool(
        form and not form.jumps and form.size <= _MOST_STATES and len(form.drive) <= _MOST_UNITS
    )


def _coordinates(jacobian: Array, growth: float, is_flow: bool) -> Array | None:
    """R, with y = R·e. The unit ball in y has a longest half-axis of 1 in e."""
    eye = np.eye(len(jacobian))
    with warnings.catch_warnings(action="ignore"):
        if is_flow:
            p = solve_continuous_lyapunov((jacobian - 0.8 * growth * eye).T, -eye)
        else:
            p = solve_discrete_lyapunov(jacobian.T / max(np.exp(0.8 * growth), 0.3), eye)
    sizes, axes = np.linalg.eigh(np.nan_to_num(p + p.T))
    return (
        np.asarray((axes * np.sqrt(sizes / sizes[0])).T)
        if sizes[0] > 1e-10 * sizes[-1] > 0
        else None
    )


@np.errstate(all="ignore")
def with_trap(solver: BatchSolver, found: InvariantSet) -> InvariantSet:
    """A stable point, with the largest box inside such an ellipsoid as its trapping region."""
    form, point = solver.system.form, found.states[0]
    assert form
    scale, n = solver.scales.at(point), len(point)
    if (
        forth := _coordinates(
            solver.jacobian(point) * scale / scale[:, None], found.growth, solver.is_flow
        )
    ) is None:
        return found
    forth, back = forth / scale, np.linalg.inv(forth) * scale[:, None]
    shape = np.linalg.norm(back, axis=1)  # of the box around the unit ball
    sides = np.outer(_RADII, np.arange(1, _STRETCHES + 1) / _STRETCHES).reshape(-1, 1) * shape
    equations = IntervalForm(form)
    bounds = equations.jacobian(equations.enclosure((point - sides, point + sides)))
    middle, radius = (
        np.nan_to_num(part, nan=1e50).clip(-1e50, 1e50).reshape(-1, _STRETCHES, n, n).mean(axis=1)
        for part in bounds
    )
    middle, radius = forth @ middle @ back, np.abs(forth) @ radius @ np.abs(back)
    if solver.is_flow:
        worst = sum(np.linalg.eigvalsh(part + part.mT)[:, -1] / 2 for part in (middle, radius))
    else:
        worst = np.log(sum(np.linalg.norm(part, 2, axis=(1, 2)) for part in (middle, radius)))
    if not len(proven := np.flatnonzero(worst < 0.02 * max(found.growth, -1 / solver.scales.fast))):
        return found
    inner = shape / np.sqrt(shape @ np.abs(forth.T @ forth) @ shape)
    return replace(found, trap=np.array([point, _RADII[proven[0]] * inner]))

"""Newton's method, for equilibria, operating points, cycles and continuation alike.

A caller states its equations and its `Criteria`. Steps are damped to a greatest length, and a nearly
singular Jacobian gets the least-squares step of least length (Gauss–Newton).
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from neurodyn.core.checks import Array, Matrix
from neurodyn.core.forms.blocks import scale_rows
from neurodyn.core.systems.real import RealSystem
from neurodyn.core.systems.scales import Scales

Linearised: TypeAlias = tuple[Array, Matrix]
"""The residual, and its derivative by the unknowns in units of their scales."""

_STALLED = 1e-11  # a step this short is rounding
_LAST_STEP = 1e-7  # a multiple root is located only this well, however long the iteration


@dataclass(frozen=True)
class Criteria:
    """When to stop. Lengths are in scales, and tolerances grow with the unknowns' own size."""

    iterations: int
    residual: float  # below which a point can be a root
    step: float = 0.0  # with so small a residual, a step below this ends the iteration
    exact: float = 0.0  # a residual that ends it whatever the step
    longest: float = np.inf  # step
    longest_grows: bool = False  # with the unknowns' size, for a root that may be very far away
    amplification: float = 1e3  # of step over residual, beyond which the matrix may be singular
    rcond: float = 1e-13  # singular values below this share of the largest count as zero
    must_descend: bool = False  # give up on a residual that grows, as each evaluation is dear


def equilibrated(residual: Array, jacobian: Array) -> Linearised:
    """With each equation brought to a common size."""
    reach = np.abs(jacobian).sum(axis=-1)
    reach[reach == 0] = np.finfo(float).tiny
    return residual / reach, jacobian / reach[..., None]


def _largest(rows: Array) -> Array:
    largest: Array = np.maximum.reduce(np.abs(rows), axis=-1, initial=0)
    return largest


def _solved(residual: Array, jacobian: Matrix) -> Array:
    """Newton's step, or NaN where the matrix is singular."""
    if not isinstance(jacobian, np.ndarray):
        return np.asarray(-spsolve(jacobian.tocsc(), residual))
    try:
        return np.linalg.solve(jacobian, -residual[..., None])[..., 0]
    except np.linalg.LinAlgError:
        return np.full(residual.shape, np.nan)


def _shortest(residual: Array, jacobian: Array, rcond: float) -> Array:
    """The shortest step that will do, as is needed on a line of equilibria."""
    if not (np.isfinite(jacobian).all() and np.isfinite(residual).all()):
        return np.full(len(residual), np.nan)
    return np.asarray(np.linalg.lstsq(jacobian, -residual, rcond)[0])


def solve(
    equations: Callable[[Array], Linearised | None],
    guess: Array,
    scale: Array | float,
    criteria: Criteria,
) -> Array:
    """The root that is reached from `guess`, or NaN. `equations` may give up by returning None.

    `guess` may have a row for each of many problems, which `equations` then takes at once.
    """
    x, before, size = guess, np.array(np.inf), 1 + _largest(guess / scale)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for iteration in range(criteria.iterations):
            if (linearised := equations(x)) is None:
                return np.full(x.shape, np.nan)
            (residual, jacobian), step = linearised, _solved(*linearised)
            length, missed = _largest(step), _largest(residual)
            doubtful = ~(length <= criteria.amplification * missed)
            if np.count_nonzero(doubtful) and isinstance(jacobian, np.ndarray):
                for k in map(tuple, np.argwhere(doubtful)):
                    step[k] = _shortest(residual[k], jacobian[k], criteria.rcond)
                length = _largest(step)
            longest = criteria.longest * size if criteria.longest_grows else criteria.longest
            x = x + scale * (step.T / np.maximum(1.0, length / longest)).T
            size = 1 + _largest(x / scale)
            small, exact = missed < criteria.residual * size, missed <= criteria.exact
            going = (length >= _STALLED * size) & ~exact & ~(small & (length < criteria.step))
            if criteria.must_descend and iteration > 2:
                going &= missed <= before
            if not np.count_nonzero(going):
                break
            before = missed
    # A large size excuses a residual only where the equations still feel the unknowns' rounding.
    steepest = np.minimum(_largest(abs(jacobian).sum(axis=-1)), 1)
    small &= missed < criteria.residual * (1 + steepest * (size - 1))
    solved = small & (exact | (length < max(criteria.step, _LAST_STEP)))
    return np.where(solved[..., None], x, np.nan)


AT_REST = Criteria(iterations=60, residual=1e-10)


def polish(
    system: RealSystem,
    x: Array,
    scale: Array,
    longest: float = 1.0,
    longest_grows: bool = False,
    criteria: Criteria = AT_REST,
) -> Array | None:
    """The point of rest that Newton's method reaches from x in steps of at most `longest` scales."""
    if criteria.rcond == AT_REST.rcond and (own := system.dynamics.rest_from(x)) is not None:
        return own if np.isfinite(own).all() else None
    if roughness := system.dynamics.roughness:
        criteria = replace(criteria, iterations=20, residual=30 * roughness, step=30 * roughness)

    def inside(x: Array) -> tuple[Array, Array]:
        """With the motion there. A step may overshoot zero, and so leave the domain of a root."""
        motion = system.motion(x)
        if system.network or not np.isnan(motion).any():
            return x, motion
        own = np.where((x < 0) & (x > -0.05 * scale), 0.0, x)
        return own, system.motion(own)

    def equations(x: Array) -> Linearised:
        own, residual = inside(x)
        jacobian = system.jacobian(0.0, own, scale)
        if own is not x:
            residual = residual + jacobian @ (x - own) - system.neutral * (x - own)
        if isinstance(jacobian, np.ndarray):
            matrix = jacobian if system.is_flow else jacobian - np.eye(len(x))
            return equilibrated(residual, matrix * scale)
        matrix = (jacobian - system.neutral * sparse.eye_array(len(x))) @ sparse.diags_array(scale)
        reach = abs(matrix).sum(axis=1)
        return residual / reach, scale_rows(matrix, 1 / reach)

    point = solve(
        equations, x, scale, replace(criteria, longest=longest, longest_grows=longest_grows)
    )
    if not np.isfinite(point).all():
        return None
    with np.errstate(all="ignore"):
        own = point if system.network else inside(point)[0]
    return own if np.all(np.abs(own - point) <= _LAST_STEP * scale) else None


def root_near(
    system: RealSystem, x: Array, scales: Scales, longest: float = 1.0, criteria: Criteria = AT_REST
) -> Array | None:
    """The same from any distance. On the scale of a state far out, anything nearer looks like a root."""
    point = polish(system, x, scales.at(x), longest, criteria=criteria)
    while point is not None and np.any(scales.at(x) > 10 * scales.at(point)):
        x, point = point, polish(system, point, scales.at(point), criteria=criteria)
    return point

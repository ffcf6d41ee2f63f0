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

Linearised: TypeAlias = tuple[Array, Matrix]
"""The residual, and its derivative by the unknowns in units of their scales."""

_STALLED = 1e-11  # a step this short is rounding
_LAST_STEP = 1e-7  # a multiple root is located only this well, however long the iteration
_MOST_FRUGAL = 48  # states, from which a solve costs many evaluations of the rule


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
    return np.asarray(np.abs(rows).max(axis=-1, initial=0))


def _step(residual: Array, jacobian: Matrix, criteria: Criteria) -> Array:
    if not isinstance(jacobian, np.ndarray):
        return np.asarray(-spsolve(jacobian.tocsc(), residual))
    try:
        step = np.linalg.solve(jacobian, -residual[..., None])[..., 0]
    except np.linalg.LinAlgError:
        step = np.full(residual.shape, np.nan)
    plausible = _largest(step) <= criteria.amplification * _largest(residual)
    for k in () if plausible.all() else map(tuple, np.argwhere(~plausible)):
        finite = np.isfinite(jacobian[k]).all() and np.isfinite(residual[k]).all()
        step[k] = (
            np.linalg.lstsq(jacobian[k], -residual[k], criteria.rcond)[0] if finite else np.nan
        )
    return step


def solve(
    equations: Callable[[Array], Linearised | None],
    guess: Array,
    scale: Array | float,
    criteria: Criteria,
) -> Array:
    """The root that is reached from `guess`, or NaN. `equations` may give up by returning None.

    `guess` may have a row for each of many problems, which `equations` then takes at once.
    """
    x, before = guess, np.array(np.inf)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for iteration in range(criteria.iterations):
            if (linearised := equations(x)) is None:
                return np.full(x.shape, np.nan)
            step = _step(*linearised, criteria)
            length, missed = _largest(step), _largest(linearised[0])
            longest = criteria.longest * (1 + _largest(x / scale) if criteria.longest_grows else 1)
            x = x + scale * step / np.maximum(1.0, length / longest)[..., None]
            size = 1 + _largest(x / scale)
            small, exact = missed < criteria.residual * size, missed <= criteria.exact
            going = (length >= _STALLED * size) & ~exact & ~(small & (length < criteria.step))
            if criteria.must_descend and iteration > 2:
                going &= missed <= before
            if not going.any():
                break
            before = missed
    solved = small & (exact | (length < max(criteria.step, _LAST_STEP)))
    return np.where(solved[..., None], x, np.nan)


AT_REST = Criteria(iterations=60, residual=1e-10)


def _relaxed(system: RealSystem, x: Array, scale: Array) -> Array:
    """Balance each state's leak against the rest for as long as that closes in fast. It saves solves."""
    leak = system.form.rate.on_x if system.form and system.is_flow else None
    if leak is None or leak.ndim != 1 or not leak.all():
        return x
    move = system.motion(x) / leak
    while (length := np.abs(move / scale).max()) > 1e-13:
        following = system.motion(x - move) / leak
        if not np.abs(following / scale).max() < 0.5 * length:
            break
        x, move = x - move, following
    return x


def polish(system: RealSystem, x: Array, scale: Array, longest: float = 1.0) -> Array | None:
    """The point of rest that Newton's method reaches from x in steps of at most `longest` scales."""

    def equations(x: Array) -> Linearised:
        residual, jacobian = system.motion(x), system.jacobian(0.0, x, scale)
        if isinstance(jacobian, np.ndarray):
            return equilibrated(residual, (jacobian - system.neutral * np.eye(len(x))) * scale)
        matrix = (jacobian - system.neutral * sparse.eye_array(len(x))) @ sparse.diags_array(scale)
        reach = abs(matrix).sum(axis=1)
        return residual / reach, scale_rows(matrix, 1 / reach)

    with np.errstate(all="ignore"):
        x = _relaxed(system, x, scale) if len(x) >= _MOST_FRUGAL else x
    point = solve(equations, x, scale, replace(AT_REST, longest=longest))
    return point if np.isfinite(point).all() else None

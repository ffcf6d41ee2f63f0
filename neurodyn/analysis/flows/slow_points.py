"""Slow points: where the speed has a local minimum that is small, but not zero.

Runs linger there as they do at an equilibrium. Such a point is often the ghost of a pair of
equilibria that has just vanished, or part of a trained network's approximate line attractor.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from neurodyn.analysis.flows.root_search import lingering
from neurodyn.core.checks import Array
from neurodyn.core.resources import one_blas_thread, progress
from neurodyn.core.systems.bounds import random_starts
from neurodyn.solvers.batch import BatchSolver

SLOW = 0.05  # of the median speed within the bounds
_STARTS, _MOST_TRIED, _FRUITLESS = 200, 60, 12
_APART = 0.02  # of the bounds' reach, within which two points are one
_LEVEL = 1e-3  # the cosine between the motion and what a move can change of it, at a minimum


@dataclass(frozen=True, eq=False)
class SlowPoint:
    """`speed` is the length of the derivative, or of a map's step."""

    state: Array
    speed: float


def _near(solver: BatchSolver, states: Array, x: Array) -> Array:
    gaps = solver.system.circle.gap(states, x) / solver.scales.reach
    return np.asarray(np.abs(gaps).max(axis=1) < _APART)


def _descended(solver: BatchSolver, x: Array, usual: float, known: Array) -> Array | None:
    """The minimum of the speed near x, unless that is an equilibrium, is `known` or is out of bounds."""
    system, scales, eye = solver.system, solver.scales, solver.system.neutral * np.eye(len(x))

    def parts(y: Array) -> tuple[Array, Array]:
        state = x + y * scales.reach
        slopes = (solver.jacobian(state) - eye) * scales.reach / scales.reach[:, None]
        return system.motion(state) / (scales.reach * usual), slopes / usual

    def log_speed(y: Array) -> tuple[float, Array]:
        motion, slopes = parts(y)
        square = motion @ motion + 1e-16
        return np.log(square), 2 * motion @ slopes / square

    def at_rest(intermediate_result: OptimizeResult) -> None:
        if (
            intermediate_result.fun < np.log(1e-14)
            or _near(solver, known, x + intermediate_result.x * scales.reach).any()
        ):
            raise StopIteration

    options = {"maxiter": 500, "ftol": 1e-14, "gtol": 1e-9}
    y = minimize(log_speed, 0 * x, jac=True, method="L-BFGS-B", callback=at_rest, options=options).x
    (motion, slopes), state = parts(y), system.circle.near(x + y * scales.reach, scales.middle)
    speed = np.linalg.norm(motion)
    level = np.linalg.norm(motion @ slopes) <= _LEVEL * speed * (
        speed + 1e-3 * np.linalg.norm(slopes)
    )
    inside = np.all(np.abs(state - scales.middle) <= scales.reach)
    return state if 1e-7 < speed < SLOW and level and inside else None


def slow_points(solver: BatchSolver, equilibria: Array, seed: int) -> list[SlowPoint]:
    """Sought from where runs linger, and from the slowest of many random states. Slowest first."""
    system, scales = solver.system, solver.scales
    if not system.dynamics.is_explicit:  # a circuit's quick nodes would set its speed
        return []
    effort = 1 if system.dynamics.is_compiled else 8
    starts = random_starts(scales.bounds, 10 * _STARTS // effort, np.random.default_rng(seed))
    known = equilibria = equilibria[:1000]

    def speeds(states: Array) -> Array:
        return np.asarray(np.linalg.norm(system.motion(states) / scales.reach, axis=1))

    with one_blas_thread(), np.errstate(all="ignore"):
        usual, failures = np.median(np.nan_to_num(speeds(starts), nan=np.inf)), 0
        guesses = np.vstack([lingering(solver, starts[: _STARTS // effort]), starts])
        guesses = guesses[np.argsort(own := speeds(guesses))][np.sort(own) < 4 * SLOW * usual]
        for point in known:
            guesses = guesses[~_near(solver, guesses, point)]
        for tried in range(_MOST_TRIED // effort if 0 < usual < np.inf else 0):
            if not len(guesses) or failures == _FRUITLESS:
                break
            progress.get()("Searching for slow points", tried / _MOST_TRIED)
            # After a failure the next guess is taken from further down, and so from elsewhere.
            guess = guesses[failures * len(guesses) // (2 * _FRUITLESS)]
            guesses, failures = guesses[~_near(solver, guesses, guess)], failures + 1
            x = _descended(solver, guess, usual, known)
            if x is not None and not _near(solver, known, x).any():
                guesses, known, failures = (
                    guesses[~_near(solver, guesses, x)],
                    np.vstack([known, x]),
                    0,
                )
    found = system.circle.wrapped(known[len(equilibria) :])
    points = (SlowPoint(x, float(np.linalg.norm(system.motion(x)))) for x in found)
    return sorted(points, key=lambda point: point.speed)

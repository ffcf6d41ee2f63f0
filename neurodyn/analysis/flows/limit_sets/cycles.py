"""Find periodic orbits: notice a near return, close it by single shooting, and test its stability.

Stability is that of the Floquet multipliers, the eigenvalues of the monodromy matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from neurodyn.analysis.attractors import CYCLE
from neurodyn.analysis.flows.limit_sets.invariant_sets import (
    ON_SET,
    InvariantSet,
    directions,
    distance_to_path,
    on_jumps,
)
from neurodyn.core.checks import Array
from neurodyn.core.forms.rules import differences
from neurodyn.solvers import newton, stability
from neurodyn.solvers.batch import ARRIVED, BatchSolver
from neurodyn.solvers.smallness import PLAIN
from neurodyn.solvers.stability import pairs

_NEAR = 0.03  # gap, as a share of the orbit's extent, that is worth trying to close
_PRECISE = 1e-11
_NUDGE = 1e-4  # in sizes
_GLIMPSE = 1e-4  # of a period
_LEAST_ROOM, _AMPLE_ROOM = 1e-7, 0.1  # in sizes
_DEEP, _SAME_DEPTH = np.log(1e-3), 0.02  # of a size, and of the greatest depth
_WEAK = 0.1  # from the unit circle, within which a multiplier is measured with a second nudge
_NEUTRAL = 2e-5  # a multiplier this close to the unit circle decides nothing

# The monodromy matrix comes from differences, so its smallest singular values are noise.
_SHOOTING = newton.Criteria(
    iterations=12, residual=1e-8, step=1e-6, exact=1e-10, longest=0.5, rcond=1e-7, must_descend=True
)


@dataclass(frozen=True)
class Return:
    """A trajectory that comes back near `state` after `period`."""

    state: Array
    period: float
    gap: float
    extent: Array  # of the orbit, in each state
    room: Array  # in each, within which the return is about linear


def _distinct(times: Array, states: Array) -> tuple[Array, Array]:
    keep = np.diff(times, prepend=-np.inf) > 0
    return times[keep] - times[0], states[keep]


def _crossings(times: Array, e: Array) -> tuple[Array, Array, Array]:
    """Where a path from the origin passes the plane it set out through: step, time and place."""
    heading = e[np.argmax(np.linalg.norm(e, axis=1) > 1e-3 * np.linalg.norm(e, axis=1).max())]
    height = e @ heading
    before = np.flatnonzero((height[:-1] < 0) & (height[1:] >= 0))
    if not len(before):
        return before, times[:0], e[:0]
    curve, step = CubicSpline(times, e), times[before + 1] - times[before]
    at = times[before] + step * height[before] / (height[before] - height[before + 1])
    for _ in range(3):
        at -= curve(at) @ heading / (curve(at, 1) @ heading)
        at = np.clip(np.nan_to_num(at), times[before], times[before + 1])
    return before, at, curve(at)


def _once_moving(times: Array, e: Array) -> int:
    """The first step to show a phase, as one in a long wait beside a saddle does not."""
    moves = np.linalg.norm(np.diff(e, axis=0), axis=1)
    speeds = moves / np.diff(times) * times[-1]
    return 0 if speeds[0] > 1e-3 * moves.sum() else int(np.argmax(speeds >= moves.sum()))


def _roomiest(solver: BatchSolver, lap: Array) -> tuple[Array, Array]:
    """The state of a lap that is furthest from every wall, and its room. A nudge must not cross one.

    A population that is dying out has no say, as it responds in proportion to any nudge.
    """
    room = solver.room(lap) / solver.scales.size
    lasts = (room[-1] > 0.7 * room[0]) | (room.max(axis=0) > np.minimum(10 * room[0], 1e-2))
    room = np.where(lasts & (room.max(axis=0) > _LEAST_ROOM), room.clip(min=_LEAST_ROOM), np.inf)
    best = int(np.argmax(room.min(axis=1).clip(max=_AMPLE_ROOM)))
    return lap[best], room[best] * solver.scales.size


def near_return(solver: BatchSolver, times: Array, states: Array) -> Return | None:
    """The earliest return of a recorded trajectory that is about as close as its closest."""
    times, states = _distinct(times, states)
    if len(times) < 4 or not np.isfinite(states).all():
        return None
    scale = np.where(solver.passive, np.inf, solver.scales.at(states).max(axis=0))
    e = solver.system.circle.charted(states, scale)
    first = _once_moving(times, e) if solver.is_flow else 0
    times, states, e = times[first:] - times[first], states[first:], e[first:] - e[first]
    reach = np.maximum.accumulate(np.linalg.norm(e, axis=1))
    if reach[-1] < 10 * ON_SET:
        return None
    with np.errstate(all="ignore"):
        if solver.is_flow:
            steps, periods, places = _crossings(times, e)
        else:
            steps, periods, places = np.arange(2, len(times)), times[2:], e[2:]
        gaps = np.linalg.norm(places, axis=1) / reach[steps]
    gaps[np.isnan(gaps) | (reach[steps] < 10 * ON_SET)] = np.inf
    if not len(gaps) or gaps.min() > _NEAR:
        return None
    first = int(np.argmax(gaps <= max(3 * gaps.min(), 1e-5)))
    lap = states[: steps[first] + 1]
    state, room = _roomiest(solver, lap)
    return Return(state, float(periods[first]), float(gaps[first]), np.ptp(lap, axis=0), room)


def _lap(solver: BatchSolver, x: Array, period: float, nudge: float) -> tuple[Array, Array]:
    """Where x is after the period, and the derivative of that by differences; both in sizes."""
    n, size = len(x), solver.scales.size
    offsets = np.vstack([np.zeros(n), nudge * np.diag(size), -nudge * np.diag(size)])
    ends = solver.system.circle.near(solver.ends(x + offsets, period, _PRECISE), x) / size
    return ends[0], differences(ends[1 : n + 1], ends[0], ends[n + 1 :]).T / nudge


def _heading(solver: BatchSolver, x: Array, period: float) -> tuple[Array, Array]:
    """The velocity in sizes per period, and the normal of a plane through x that it crosses."""
    if solver.system.dynamics.is_explicit:
        velocity = solver.system(0.0, x) / solver.scales.size * period
    else:  # where the least error in a junction's voltage would swamp the rate
        ahead = solver.ends(np.tile(x, (3, 1)), _GLIMPSE * period * np.arange(1, 4), _PRECISE)
        velocity = np.array([-2.5, 4, -1.5]) @ ahead / solver.scales.size / _GLIMPSE
    return velocity, velocity * ~solver.passive / (np.linalg.norm(velocity[~solver.passive]) or 1)


def _shoot(solver: BatchSolver, x: Array, period: float) -> tuple[Array, float, Array] | None:
    """Solve "back at x after the period". Returns x, the period, and the monodromy matrix."""
    n, size, monodromy = len(x), solver.scales.size, np.empty(0)
    nudge = _NUDGE if solver.is_flow else 1e-7
    had_room = solver.room(x) >= size / 2  # and so they are not dying out

    def moved(change: Array) -> tuple[Array, float]:
        """The unknowns are the change of x in sizes, and for a flow that of the period as a share."""
        return x + change[:n] * size, period * (1 + change[n:].sum())

    def equations(change: Array) -> newton.Linearised | None:
        nonlocal monodromy
        here, lap = moved(change)
        is_cramped = np.any(had_room & (solver.room(here) < 10 * nudge * size))
        is_cramped |= np.any(had_room & (solver.grades != PLAIN) & (here * x < 0))
        if is_cramped or not period / 2 < lap < 2 * period:
            return None
        end, monodromy = _lap(solver, here, lap, nudge)
        if not np.isfinite(monodromy).all():
            return None
        miss, matrix = end - here / size, monodromy - np.eye(n)
        if not solver.is_flow:
            return miss, matrix
        velocity, along = _heading(solver, end * size, period)
        if not along @ velocity >= 1e-6:
            return None  # it has shrunk onto an equilibrium
        return np.append(miss, 0.0), np.block([[matrix, velocity[:, None]], [along, 0.0]])

    change = newton.solve(equations, np.zeros(n + solver.is_flow), 1.0, _SHOOTING)
    return (*moved(change), monodromy) if np.isfinite(change).all() else None


def _return_map(solver: BatchSolver, x: Array, period: float, monodromy: Array) -> Array | None:
    """A flow's monodromy matrix without the direction of the flow. None if it cannot be trusted.

    It must carry the velocity onto itself. Within a steep bend that takes smaller differences.
    """
    velocity, along = _heading(solver, x, period)
    for nudge in (_NUDGE / 30, _NUDGE / 1000, None):
        slip = np.linalg.norm(monodromy @ velocity - velocity) / np.linalg.norm(velocity)
        if slip < (1e-3 if nudge else 0.05):
            return np.asarray(
                monodromy - np.outer(velocity, along @ monodromy) / (along @ velocity)
            )
        if nudge:
            monodromy = _lap(solver, x, period, nudge)[1]
    return None


def _largest_multiplier(monodromy: Array, active: Array) -> float:
    return float(np.abs(np.linalg.eigvals(monodromy[active][:, active])).max(initial=0))


def one_lap(solver: BatchSolver, x: Array, period: float) -> tuple[Array, Array] | None:
    for steps in (4096, 200_000):
        batch = solver.launch(x[None])
        times, states = solver.advance(batch, period, _PRECISE, steps=steps, record=True)
        if batch.status[0] == ARRIVED:
            return _distinct(times[0], states[0])
    return None


def _least_period(solver: BatchSolver, times: Array, states: Array) -> float:
    """Newton's method is as content with several laps as with one."""
    period, size = float(times[-1]), solver.scales.size
    laps = np.arange(min(len(times) // 2, 4096), 1, -1)
    if solver.is_flow:
        back = CubicSpline(times, states)(period / laps)
    else:
        laps = laps[period % laps == 0]
        back = states[(period // laps).astype(int)]
    again = np.abs(solver.system.circle.gap(back, states[0]) / size).max(axis=1) < (
        1e-5 if solver.is_flow else 1e-8
    )
    return period / int(laps[again][0]) if again.any() else period


def _tested_tube(
    solver: BatchSolver,
    x: Array,
    period: float,
    multiplier: float,
    distance: Callable[[Array], Array],
) -> float:
    """How far from a weakly attracting cycle states are seen to close in at about its own rate."""
    laps = min(int(0.3 / (1 - multiplier)) + 1, 500)
    kicks = directions(len(x)) * solver.scales.size
    tube = 0.0
    for radius in (1e-3, 4e-3, 16e-3):
        middle = solver.ends(x + radius * kicks, laps * period, 10 * _PRECISE)
        end = solver.ends(middle, laps * period, 10 * _PRECISE)
        if not np.isfinite(end).all():
            break
        if np.any(distance(end) > distance(middle) * multiplier ** (laps / 2) + ON_SET):
            break
        tube = radius / 3
    return tube


class _Orbit(NamedTuple):
    solver: BatchSolver  # on the orbit's own scale
    near: BatchSolver  # on that of its first state's room, in which the monodromy matrix is
    times: Array
    states: Array
    period: float
    monodromy: Array


def _closed_orbit(solver: BatchSolver, guess: Return) -> _Orbit | None:
    """One lap of the orbit near a return. It is shot again if it turns out shorter or smaller."""
    x, period, extent = guess.state, guess.period, guess.extent
    turning = np.flatnonzero(solver.system.circle.moved)
    while True:
        # Errors are measured against the orbit itself, which may be tiny near a Hopf point.
        scale = solver.scales.at(x) + extent
        width = float(np.linalg.norm(extent / scale))
        size = scale * min(width, 1.0)
        size[turning] = np.minimum(size[turning], 1.0)  # however many turns a lap has
        box = np.column_stack([x - size, x + size])
        local = replace(solver, scales=replace(solver.scales, bounds=box, size=size, origin=x))
        near = replace(local, scales=replace(local.scales, size=np.minimum(size, guess.room)))
        if not (shot := _shoot(near, x, period)) or not (lap := one_lap(local, *shot[:2])):
            return None
        (x, period, monodromy), (times, states) = shot, lap
        extent, least = np.ptp(states, axis=0), _least_period(local, times, states)
        if np.linalg.norm(extent / scale) < 10 * ON_SET:
            return None
        if least == times[-1] and np.linalg.norm(extent / scale) > width / 3:
            return _Orbit(local, near, times, states, period, monodromy)
        period = least


def _distance_in_depth(solver: BatchSolver, lap: Array, size: Array) -> Callable[[Array], Array]:
    """From a lap, counting the logs of its gaps. Along a wall, all orbits lie together otherwise."""
    levels = solver.levels(lap)
    deep = (
        (levels.min(axis=0) < _DEEP)
        & (np.ptp(levels, axis=0) > 1)
        & (levels.max(axis=0) > 2 * _DEEP)
    )
    if not deep.any():
        return lambda states: np.zeros(len(states))

    def places(states: Array) -> Array:
        depths = solver.levels(states)[:, deep] / levels[:, deep].min(axis=0)
        return np.hstack([solver.system.circle.charted(states, size), depths])

    distance = distance_to_path(places(lap), 1.0, solver.is_flow)
    return lambda states: distance(places(states), _SAME_DEPTH)


def close(solver: BatchSolver, guess: Return) -> InvariantSet | None:
    """The periodic orbit near a return, if there is one."""
    if not (orbit := _closed_orbit(solver, guess)):
        return None
    local, near, times, states, period, monodromy = orbit
    x, size, extent = states[0], local.scales.size, np.ptp(states, axis=0)
    circle = solver.system.circle
    if solver.is_flow:
        if (across := _return_map(near, x, period, monodromy)) is None:
            return None
        monodromy = across
    multipliers = np.linalg.eigvals(monodromy).astype(complex)
    multipliers = multipliers[np.argsort(-np.abs(multipliers))][: len(x) - solver.is_flow]
    # A passive state follows the rest in the end, however slowly, so it decides nothing.
    active = ~solver.passive
    largest, doubt = _largest_multiplier(monodromy, active), _NEUTRAL
    if solver.is_flow and _NEUTRAL < abs(largest - 1) < _WEAK:
        again = _return_map(near, x, period, _lap(near, x, period, _NUDGE / 3)[1])
        doubt += np.inf if again is None else 3 * abs(_largest_multiplier(again, active) - largest)
    verdict = stability.by_growth(largest - 1, doubt)
    if solver.is_flow:
        curve = CubicSpline(times, states)
        fine = np.linspace(0, len(times) - 1, max(4000, 2 * len(times)), endpoint=False)
        path = curve(np.interp(fine, np.arange(len(times)), times))
        shown = curve(np.linspace(0, period, 500, endpoint=False))
        # An unstable cycle next to this one lies at a distance in proportion to 1 − multiplier.
        tube = float(np.clip(0.02 * (1 - largest), 3 * ON_SET, 1e-3))
    else:
        path = shown = states[:-1]
        period, tube = round(period), ON_SET
        # An orbit that meets a wrap twice may be a shorter one, taken first on one side of it.
        if verdict == "stable" and on_jumps(solver, path) > 1:
            verdict = "marginal"
    scaled = distance_to_path(path, np.where(active, size, np.inf), solver.is_flow, circle)
    if solver.is_flow and verdict == "stable" and tube < 1e-3:
        tube = max(tube, _tested_tube(local, x, period, largest, scaled))
    in_depth = _distance_in_depth(solver, states, np.where(active, size, np.inf))
    coarse = path[:: max(1, len(path) // 1000)] if solver.is_flow else path
    return InvariantSet(
        CYCLE,
        verdict,
        states=circle.wrapped(shown),
        holds=lambda states: (scaled(states, tube) <= tube) & (in_depth(states) <= _SAME_DEPTH),
        distance=distance_to_path(coarse, 1.0, solver.is_flow, circle),
        growth=float(np.log(np.abs(multipliers).max(initial=1e-300)) / period),
        period=period,
        details=lambda: {"multipliers": pairs(multipliers)},
        blur=1e-4 * float(np.linalg.norm(extent)),
    )

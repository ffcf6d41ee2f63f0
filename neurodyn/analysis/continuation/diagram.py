"""Branches and events in the user's own units."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurodyn.analysis.continuation.curves import Point
from neurodyn.analysis.continuation.cycles.branches import CycleChange, Cycles
from neurodyn.analysis.continuation.cycles.orbits import Orbit
from neurodyn.analysis.continuation.equilibria.branches import Branches, Change
from neurodyn.analysis.continuation.equilibria.curve import Equilibria
from neurodyn.analysis.continuation.equilibria.normal_forms import criticality
from neurodyn.analysis.continuation.family import Family
from neurodyn.analysis.continuation.tracer import Traced
from neurodyn.core.checks import Array
from neurodyn.solvers.driven import Passage

# What the events of a driven system's samples are called, as its equilibria are cycles.
_OF_CYCLES = {"hopf": "torus", "flip": "period_doubling"}


@dataclass(frozen=True, eq=False)
class Event:
    """`kind` is fold, hopf, branch or border, or flip for a map.

    A Hopf point has the period at its onset, and a `criticality`: supercritical, subcritical, or
    degenerate if its lowest terms do not decide. At a border collision the equilibrium meets a kink,
    and its eigenvalues jump.
    """

    kind: str
    value: float
    state: Array
    period: float | None = None
    criticality: str | None = None


@dataclass(frozen=True, eq=False)
class CycleEvent:
    """`kind` is fold, period_doubling, torus, branch, homoclinic or snic.

    At the last two the period is endless, and `period` is the longest that was followed. `low` and
    `high` are each state's extremes.
    """

    kind: str
    value: float
    period: float
    low: Array
    high: Array


class Branch(NamedTuple):
    """stable[k] holds from point k to the next."""

    values: Array
    states: Array
    stable: Array


class CycleBranch(NamedTuple):
    values: Array
    periods: Array
    low: Array
    high: Array
    stable: Array
    orbits: list[Array]  # states along one lap; for a map, each of its points


class _Lap(NamedTuple):
    value: float
    period: float
    states: Array


def _stable(branch: Traced[Equilibria] | Traced[Orbit]) -> Array:
    """A point at which a test is zero takes the stability of the next."""
    stable = np.array([point.unstable == 0 for point in branch.points])
    events = {crossing.point.y.tobytes() for crossing in branch.crossings}
    for k in range(len(stable) - 2, -1, -1):
        if branch.points[k].y.tobytes() in events:
            stable[k] = stable[k + 1]
    return stable


def _state(family: Family, u: Array) -> Array:
    return family.system.circle.wrapped(family.states(u))


def _lap(family: Family, path: Array, period: float, s: float) -> _Lap:
    """From scaled states and the family's time. A driven flow is followed between its samples."""
    states, period = family.states(path), period * family.time
    if family.stated.is_driven:
        strobe = family.system_at(np.array([s]))
        period *= float(strobe.input_time(1.0))
        if isinstance(rule := strobe.dynamics, Passage):
            states = np.vstack([rule.visited(x) for x in states])
    given = len(family.system.given_names)
    return _Lap(family.axes[0].value(s), period, family.system.circle.wrapped(states)[:, :given])


def _lap_at(point: Point[Orbit] | Point[Equilibria]) -> _Lap:
    curve, y = point.curve, point.y
    if isinstance(curve, Orbit):
        return _lap(curve.family, curve.path(y), curve.period(y), y[-1])
    return _lap(curve.family, y[None, :-1], 1.0, y[-1])


def _cycle_branch(laps: list[_Lap], stable: Array) -> CycleBranch:
    values, periods, orbits = zip(*laps, strict=True)
    low, high = (np.array([end(orbit, axis=0) for orbit in orbits]) for end in (np.min, np.max))
    shown = [orbit[:: len(orbit) // 400 + 1] for orbit in orbits]
    return CycleBranch(np.array(values), np.array(periods), low, high, stable, shown)


def _cycle_event(kind: str, lap: _Lap) -> CycleEvent:
    return CycleEvent(kind, lap.value, lap.period, lap.states.min(axis=0), lap.states.max(axis=0))


def _event(family: Family, change: Change) -> Event:
    (*_, s), u, value = change.point.y, change.point.y[:-1], change.eigenvalue
    place = change.kind, family.axes[0].located(s), _state(family, u)
    if change.kind != "hopf":
        return Event(*place)
    turning = abs(value.imag if family.system.is_flow else np.angle(value))
    return Event(
        *place, 2 * np.pi / turning * family.time, criticality(family, u, np.array([s]), value)
    )


def of_equilibria(found: Branches) -> tuple[list[Branch], list[Event]]:
    family = found.family
    if family.stated.is_driven:
        return [], []
    branches = [
        Branch(family.axes[0].values(y[:, -1]), _state(family, y[:, :-1]), _stable(branch))
        for branch in found.traced
        for y in [np.array([point.y for point in branch.points])]
    ]
    events = [_event(family, change) for change in found.changes]
    return branches, sorted(events, key=lambda event: event.value)


def _joined(event: Change | CycleChange, beside: _Lap) -> _Lap:
    """The cycle of no size, or of half the period, that a branch begins or ends with."""
    lap = _lap_at(event.point)
    if isinstance(event, Change) and event.kind == "hopf":
        return lap._replace(period=2 * np.pi / abs(event.eigenvalue.imag) * lap.period)
    laps = round(beside.period / lap.period)
    return lap._replace(period=laps * lap.period, states=np.tile(lap.states, (laps, 1)))


def of_cycles(found: Cycles) -> tuple[list[CycleBranch], list[CycleEvent]]:
    equilibria, branches, events = found.equilibria, [], []
    if equilibria.family.stated.is_driven:
        for own in equilibria.traced:
            branches.append(_cycle_branch(list(map(_lap_at, own.points)), _stable(own)))
        for change in equilibria.changes:
            events.append(
                _cycle_event(_OF_CYCLES.get(change.kind, change.kind), _lap_at(change.point))
            )
    for k, branch in enumerate(found.traced):
        laps, stable = list(map(_lap_at, branch.points)), _stable(branch).tolist()
        for is_last, event in (
            (join.is_last, join.event) for join in found.joins if join.branch == k
        ):
            place, end = len(laps) * is_last, -int(is_last)
            laps.insert(place, _joined(event, laps[end]))
            stable.insert(place, stable[end])
        branches.append(_cycle_branch(laps, np.array(stable)))
    for kind, point, s, _ in found.changes:
        lap = _lap_at(point)._replace(value=equilibria.family.axes[0].located(s, 1e-6))
        events.append(_cycle_event(kind, lap))
    return branches, sorted(events, key=lambda event: event.value)

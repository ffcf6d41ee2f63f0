"""The branches of cycles of a family: from Hopf points and flips, from runs, and from one another."""

from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neurodyn.analysis.continuation.curves import Crossing, Point
from neurodyn.analysis.continuation.cycles import orbits
from neurodyn.analysis.continuation.cycles.flow_orbits import (
    HOMOCLINIC,
    LONG,
    SNIC,
    recorded_orbit,
    small_orbit,
)
from neurodyn.analysis.continuation.cycles.orbits import BORN, SHRUNK, Orbit
from neurodyn.analysis.continuation.equilibria.branches import Branches, Change
from neurodyn.analysis.continuation.equilibria.normal_forms import critical_pair
from neurodyn.analysis.continuation.tracer import (
    Allowance,
    Traced,
    between,
    both_ways,
    corrected,
    distance_to_line,
    follow,
    relocated,
)
from neurodyn.analysis.flows.limit_sets.cycles import one_lap
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet
from neurodyn.core.checks import Array
from neurodyn.core.resources import progress

MOST_IN_CYCLES = 200  # states
WORK = 15.0  # see `Curve.work`
_SIDE_WORK = 3.0  # of that, for branches that are born unstable in some other direction too
# One branch may take this share of what is left, and one that a run has shown to be stable at least this.
_SHARE, _LEAST_WORK = 0.5, 0.3
_MOST_DOUBLINGS = {True: 3, False: 6}  # in a row, for a flow and for a map
# An orbit this many times as long as the shortest is one of endlessly many in chaos. It is dropped once
# the test of its largest multiplier passes this, at about 8.
_LONG_ORBIT, _UNSTABLE = 2.5, 1.5
_LONGEST_MAP_CYCLE = 64
ORIGIN = "origin"  # the end of a branch at which it was taken up


class CycleChange(NamedTuple):
    kind: str
    point: Point[Orbit]
    s: float
    unstable: int  # the number of other multipliers that are


class Join(NamedTuple):
    """A branch whose first or last point lies beside an event."""

    branch: int
    is_last: bool
    event: Change | CycleChange


class _Start(NamedTuple):
    """A guess at a point beside an event, from which a branch sets out in one way."""

    origin: Change | CycleChange
    curve: Orbit
    y: Array
    way: Array
    doublings: int = 0
    parent: int = -1


def _kind_of(crossing: Crossing[Orbit]) -> str:
    value = crossing.point.spectrum[crossing.index]
    if abs(value.imag) > 1e-3 * abs(value):
        return "torus"
    if value.real < 0:
        return "period_doubling"
    # In a canard explosion the parameter moves by less than its error.
    return "fold" if crossing.turns or abs(crossing.point.tangent[-1]) < 1e-5 else "branch"


def _places(branch: Traced[Orbit]) -> Array:
    """Along the branch, and between its points where they share a mesh."""
    places = [branch.points[0].curve.place(branch.points[0].y)]
    for a, b in pairwise(branch.points):
        rows = between(a, b, np.array([0.5, 1])) if a.curve is b.curve else [b.y]
        places += map(b.curve.place, rows)
    return np.array(places)


@dataclass(eq=False)
class Cycles:
    equilibria: Branches
    allowance: Allowance = field(default_factory=lambda: Allowance(WORK))
    splits: bool = True  # whether the cycles that split off from others are followed
    traced: list[Traced[Orbit]] = field(default_factory=list)
    changes: list[CycleChange] = field(default_factory=list)
    joins: list[Join] = field(default_factory=list)
    left_out: int = 0  # branches that were seen to begin, and were not followed
    _places: list[Array] = field(default_factory=list)
    _waiting: deque[_Start] = field(default_factory=deque)

    @property
    def is_finished(self) -> bool:
        ends = {end for branch in self.traced for end in branch.ends}
        return not self.left_out and LONG not in ends and all(b.is_finished for b in self.traced)

    @property
    def _folds(self) -> list[Array]:
        return [change.point.y for change in self.equilibria.changes if change.kind == "fold"]

    def _most_growth(self, seed: Point[Orbit]) -> float:
        firsts = (branch.points[0] for branch in self.traced)
        shortest = min((point.curve.period(point.y) for point in firsts), default=np.inf)
        return _UNSTABLE if seed.curve.period(seed.y) > _LONG_ORBIT * shortest else np.inf

    def _is_known(self, curve: Orbit, y: Array, but: int = -1) -> bool:
        place = curve.place(y)
        others = (places for k, places in enumerate(self._places) if k != but)
        return any(distance_to_line(places, place) < curve.same for places in others)

    def from_equilibria(self) -> None:
        family = self.equilibria.family
        for change in sorted(self.equilibria.changes, key=lambda change: change.unstable):
            (*_, s), u = change.point.y, change.point.y[:-1]
            if change.kind != ("hopf" if family.system.is_flow else "flip"):
                continue
            [jacobian] = family.jacobians(u[None], np.array([s]))
            _, vector, _ = critical_pair(jacobian, change.eigenvalue)
            if family.system.is_flow:
                guess = small_orbit(
                    family, change.point.y, change.eigenvalue.imag, vector, self._folds
                )
                self._waiting.append(_Start(change, *guess))
            else:
                curve, y = orbits.map_orbit(family, np.array([u, u]), s)
                way = np.append([vector.real, -vector.real], 0) / np.sqrt(2)
                self._waiting.append(_Start(change, curve, y + BORN * way, way, 1))

    def add_attractor(self, found: InvariantSet, s: float) -> None:
        """A cycle that a run ended on."""
        family = self.equilibria.family
        curve: Orbit | None = None
        if not family.system.is_flow and len(found.states) <= _LONGEST_MAP_CYCLE:
            curve, y = orbits.map_orbit(family, family.scaled(found.states), s)
        elif family.system.is_flow and (
            lap := one_lap(family.solver(s), found.states[0], found.period)
        ):
            curve, y = recorded_orbit(family, lap[0] / family.time, lap[1], s, self._folds)
        if not curve or self._is_known(curve, y):
            return
        if not (seed := corrected(curve, y, np.eye(len(y))[-1])):
            self.left_out += 1
        elif not self._is_known(seed.curve, seed.y):
            with self.allowance.part(_SHARE, _LEAST_WORK) as own:
                branch = both_ways(seed, own, self._most_growth(seed))
            self._keep(branch, 0)
            self.follow_waiting(stable_only=True)

    def follow_waiting(self, stable_only: bool) -> None:
        """Set out from each event at which no branch has ended yet."""
        later, aside = deque[_Start](), Allowance(min(_SIDE_WORK, self.allowance.left))
        while self._waiting:
            start = self._waiting.popleft()
            if start.origin.unstable and stable_only:
                later.append(start)
            elif start.origin.kind == "branch" or all(
                start.origin is not join.event for join in self.joins
            ):
                self._set_out(start, self.allowance if stable_only else aside)
        self._waiting = later

    def _set_out(self, start: _Start, allowance: Allowance) -> None:
        progress.get()("Following cycles", 1 - max(self.allowance.left, 0) / WORK)
        curve, seed = start.curve, None
        if allowance.left > 0:
            nearer = start.y - 0.9 * curve.birth * start.way
            seed = corrected(curve, start.y, start.way) or corrected(curve, nearer, start.way)
        if not seed:
            self.left_out += 1
        elif 0 <= seed.y[-1] <= 1 and not (
            start.origin.kind == "branch" and self._is_known(curve, seed.y, start.parent)
        ):
            with allowance.part(_SHARE, 0.0) as own:
                path = follow(seed, own, self._most_growth(seed))
            self.joins.append(Join(len(self.traced), False, start.origin))
            self._keep(Traced(path.points, path.crossings, (ORIGIN, path.end)), start.doublings)

    def _keep(self, branch: Traced[Orbit], doublings: int) -> None:
        self.traced.append(branch)
        self._places.append(_places(branch))
        for crossing in branch.crossings:
            self._note(crossing, doublings)
        for is_last, end in enumerate(branch.ends):
            point = branch.points[-1] if is_last else branch.points[0].reversed()
            if end == SHRUNK and (event := self._event_beside(point)):
                self.joins.append(Join(len(self.traced) - 1, bool(is_last), event))
            elif end in (SNIC, HOMOCLINIC):
                ends = np.array(self._folds if end == SNIC else [point.y])[:, -1]
                s = ends[np.argmin(np.abs(ends - point.y[-1]))]
                self.changes.append(CycleChange(end, point, s, point.unstable))

    def _event_beside(self, point: Point[Orbit]) -> Change | CycleChange | None:
        """The Hopf point, flip or period doubling on which an orbit has all but shrunk."""
        family, curve = self.equilibria.family, point.curve
        mean = curve.place(point.y)[: len(family.charted(family.centre))]
        events: list[tuple[float, Change | CycleChange]] = []
        for change in self.equilibria.changes:
            if change.kind in ("hopf", "flip"):
                turning = abs(change.eigenvalue.imag) * curve.period(point.y) / (2 * np.pi) or 1
                gap = float(np.linalg.norm(family.charted(change.point.y[:-1]) - mean))
                events.append(
                    (gap + abs(turning - 1) + abs(change.point.y[-1] - point.y[-1]), change)
                )
        for own in self.changes:
            if own.kind == "period_doubling":
                twice, y = own.point.curve.doubled(own.point.y)
                events.append((float(np.linalg.norm(twice.place(y) - curve.place(point.y))), own))
        gap, event = min(events, key=lambda pair: pair[0], default=(np.inf, None))
        return event if gap < 0.03 else None

    def _note(self, crossing: Crossing[Orbit], doublings: int) -> None:
        _, before, point, after = crossing
        kind, curve, place = _kind_of(crossing), point.curve, point.curve.place(point.y)
        if curve.family.is_out_of_reach(curve.scaled_nodes(point.y)):
            self.equilibria.out_of_reach += 1
            return
        for known in self.changes:
            gap = np.linalg.norm(known.point.curve.place(known.point.y) - place)
            if gap < curve.same / 4 and known.kind in (kind, "branch" if kind == "fold" else ""):
                return
        exact = relocated(curve.finer(point), crossing.index) or point
        change = CycleChange(kind, exact, exact.y[-1], min(before.unstable, after.unstable))
        self.changes.append(change)
        if self.splits:
            self._split_off(change, point, doublings)

    def _split_off(self, change: CycleChange, point: Point[Orbit], doublings: int) -> None:
        kind, curve = change.kind, point.curve
        start = _Start(change, curve, point.y, point.tangent, doublings, len(self.traced) - 1)
        if kind == "branch":
            way = curve.across(point.y, point.tangent)
            self._waiting += (
                start._replace(y=point.y + curve.birth * w, way=w) for w in (way, -way)
            )
        elif kind == "period_doubling" and doublings < _MOST_DOUBLINGS[curve.family.system.is_flow]:
            twice, y = curve.doubled(point.y)
            way = twice.across(y, twice.twice_along(point.tangent))
            start = start._replace(curve=twice, y=y + twice.birth * way, way=way)
            self._waiting.append(start._replace(doublings=doublings + 1))

"""The branches of equilibria of a family: each followed from a seed, and kept once."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from neurodyn.analysis.continuation.curves import Crossing, Point
from neurodyn.analysis.continuation.equilibria.curve import Equilibria
from neurodyn.analysis.continuation.family import Family
from neurodyn.analysis.continuation.tracer import (
    STUCK,
    Allowance,
    Traced,
    between,
    both_ways,
    corrected,
)
from neurodyn.analysis.flows.limit_sets.invariant_sets import distance_to_chords
from neurodyn.core.checks import Array
from neurodyn.core.resources import progress
from neurodyn.solvers import newton

WORK = 20.0  # see `Curve.work`
_SHARED = 0.05  # the length over which two branches must coincide to be the same curve
_NEARBY = 0.01  # in scales, and more for a state that lies far out
_SPACING = 2e-4  # of the samples of a branch that other points are compared with
# How far from a branch point the other branches are sought. Under much symmetry they part so slowly
# that the equations are singular, to this share, for some way around it.
_SWITCHES, _SINGULAR = (0.01, 0.03, 0.09), 1e-7


class Change(NamedTuple):
    """An event on a branch, with the eigenvalue that causes it."""

    kind: str
    point: Point[Equilibria]
    eigenvalue: complex
    unstable: int  # the number of other eigenvalues that are


def _samples(branch: Traced[Equilibria]) -> Array:
    rows = [branch.points[0].y[None]]
    for a, b in pairwise(branch.points):
        count = int(min(np.linalg.norm(b.y - a.y) / _SPACING, 200 if len(a.y) < 12 else 30)) + 1
        rows.append(between(a, b, np.arange(1, count + 1) / count))
    return branch.points[0].curve.place(np.vstack(rows))


def _is_upright(branch: Traced[Equilibria]) -> bool:
    """Whether it is a line of equilibria at one value."""
    *states, share = np.ptp([point.y for point in branch.points], axis=0)
    return bool(share < 1e-8 and max(states) > branch.points[0].curve.same)


def _rests(branch: Traced[Equilibria], shared: Array) -> list[Traced[Equilibria]]:
    """Its stretches that are not shared. Where one was cut, it is unfinished."""
    rests = []
    for own in np.split(np.arange(len(shared)), np.flatnonzero(np.diff(shared)) + 1):
        if not shared[own[0]] and len(own) > 2:
            first = STUCK if own[0] else branch.ends[0]
            last = STUCK if own[-1] < len(shared) - 1 else branch.ends[1]
            rests.append(Traced([branch.points[k] for k in own], branch.crossings, (first, last)))
    return rests


@dataclass(eq=False)
class Branches:
    family: Family
    allowance: Allowance = field(default_factory=lambda: Allowance(WORK))
    traced: list[Traced[Equilibria]] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    not_isolated: int = 0  # equilibria that lie on a whole line of them at one value
    lost: int = 0  # those that were found, and from which no branch could be followed
    out_of_reach: int = 0  # events beyond a wall, as at a negative population
    sought_at: int = 0  # values, where no proof says that these branches are all
    _trees: list[KDTree] = field(default_factory=list)

    @cached_property
    def curve(self) -> Equilibria:
        return Equilibria(self.family)

    @property
    def is_finished(self) -> bool:
        left_out = self.not_isolated + self.lost
        return not left_out and all(branch.is_finished for branch in self.traced)

    @property
    def is_complete(self) -> bool:
        return self.is_finished and not self.sought_at and self.family.is_transparent

    @property
    def has_centres(self) -> bool:
        """All along some stretch, and not just at a Hopf point."""
        points = (point for branch in self.traced for point in branch.points)
        shares = {round(p.y[-1], 2) for p in points if self.curve.is_centre(p)}
        return len(shares) > 2 * (1 + len(self.changes))

    def distances(self, rows: Array) -> Array:
        """From rows y to the nearest branch, along the line between two of its samples.

        Beyond a short way it is only an upper bound.
        """
        gaps = [self._to(tree, rows) for tree in self._trees]
        return np.asarray(np.min([np.full(len(rows), np.inf), *gaps], axis=0))

    def _to(self, tree: KDTree, rows: Array) -> Array:
        places = self.curve.place(rows)
        gaps, nearest = tree.query(
            places, distance_upper_bound=_NEARBY * np.abs(rows).max(initial=1)
        )
        own = np.minimum(nearest, tree.n - 1)
        for other in (np.maximum(own - 1, 0), np.minimum(own + 1, tree.n - 1)):
            chords, offsets = tree.data[other] - tree.data[own], places - tree.data[own]
            gaps = np.minimum(gaps, distance_to_chords(offsets, chords))
        return np.asarray(gaps)

    def is_known(self, rows: Array) -> Array:
        near = 1e-4 if self.family.series else self.curve.same
        return np.asarray(self.distances(rows) < near * np.maximum(np.abs(rows).max(axis=1), 1))

    def add(self, y: Array) -> None:
        """Account for an equilibrium that is at about y."""
        if self.is_known(y[None])[0] or self._divides_by_zero(y):
            return
        null = self.curve.null_space(y, _SINGULAR)
        way = null[-1] if 0 < y[-1] < 1 else np.eye(len(y))[-1]
        if len(null) > 1:  # a branch point is left to the seeds beside it
            aside = y + _SWITCHES[1] * np.random.default_rng(0).standard_normal(len(null)) @ null
            self.not_isolated += self._is_flat(aside)
        elif seed := corrected(self.curve, y, way) or corrected(self.curve, y, null[-1]):
            self._trace(seed)
        else:
            self.lost += 1

    def _divides_by_zero(self, y: Array) -> bool:
        """As y/x does at the origin, which runs may approach though the rule has no value there."""
        rows = self.family.states(y[:-1] + np.array([[0], [1e-3]]))
        here, beside = np.abs(self.family.divisors(rows, y[-1:]))
        return bool(np.any(here < 1e-3 * beside) and self._is_singular(y))

    def _is_singular(self, y: Array) -> bool:
        return len(self.curve.null_space(y, _SINGULAR)) > 1

    def by_meetings(self, rows: Array, reach: float) -> Array:
        """Which rows y are that near a branch point."""
        places, near = self.curve.place(rows), np.zeros(len(rows), dtype=bool)
        for one in (one for one in self.changes if one.kind == "branch"):
            near |= np.linalg.norm(places - self.curve.place(one.point.y), axis=1) < reach
        return near

    def _by_branch_point(self, y: Array) -> bool:
        return bool(self.by_meetings(y[None], _SWITCHES[-1])[0])

    def _is_flat(self, y: Array) -> bool:
        system = self.family.system_at(y[-1:])
        x = newton.polish(system, self.family.states(y[:-1]), self.family.scale)
        if x is None:
            return False
        near = np.append(self.family.scaled(x), y[-1])
        return self._is_singular(near) and not self._by_branch_point(near)

    def _trace(self, seed: Point[Equilibria]) -> None:
        """With the branches that cross this one, and so on."""
        waiting = [seed]
        while waiting:
            seed = waiting.pop()
            if not -1e-12 <= seed.y[-1] <= 1 + 1e-12 or self.is_known(seed.y[None])[0]:
                continue
            if self.allowance.left < 0:
                self.lost += 1
                return
            progress.get()("Following branches", len(self.traced) / (len(self.traced) + 3))
            for change in self._keep(both_ways(seed, self.allowance)):
                if change.kind in ("branch", "border"):
                    waiting += self._across(change.point)

    def _keep(self, branch: Traced[Equilibria]) -> list[Change]:
        """Returns its new events. A branch that runs along it has stepped over something, and gives way."""
        tree = KDTree(_samples(branch))
        for k in reversed(range(len(self.traced))):
            old = self.traced[k]
            rows = np.array([point.y for point in old.points])
            shared = self._to(tree, rows) < 1e-4
            if (
                np.linalg.norm(np.diff(rows, axis=0), axis=1)[shared[1:] & shared[:-1]].sum()
                > _SHARED
            ):
                rests = _rests(old, shared)
                self.traced[k : k + 1] = rests
                self._trees[k : k + 1] = [KDTree(_samples(rest)) for rest in rests]
        self.traced.append(branch)
        self._trees.append(tree)
        first = len(self.changes)
        for crossing in [] if _is_upright(branch) else branch.crossings:
            point, kind = crossing.point, self.curve.kind_of(crossing)
            if -1e-9 <= point.y[-1] <= 1 + 1e-9 and not self._is_listed(kind, crossing, first):
                others = min(crossing.before.unstable, crossing.after.unstable)
                self._note(kind, point, crossing.index, others)
        return self.changes[first:]

    def _note(self, kind: str, point: Point[Equilibria], index: int, others: int) -> None:
        if self.family.is_out_of_reach(point.y[:-1]):
            self.out_of_reach += 1
            return
        value = point.spectrum[index]
        self.changes.append(Change(kind, point, value.real + 1j * abs(value.imag), others))

    def note_ends(self) -> None:
        """Add the events at the very ends of the range, on the branches that are known."""
        curve, slanted = self.curve, (one for one in self.traced if not _is_upright(one))
        ends = (branch.points[k] for branch in slanted for k in (0, -1))
        events = [(*event, point) for point in ends if (event := curve.event_at_end(point))]
        # The outer branches of a pitchfork may each take it for a fold.
        for kind, index, point in sorted(events, key=lambda event: event[0] == "fold"):
            gaps = (curve.place(one.point.y) - curve.place(point.y) for one in self.changes)
            if all(np.linalg.norm(gap) > curve.same for gap in gaps):
                others = np.count_nonzero(point.tests > abs(point.tests[index]) + curve.noise)
                at_end = replace(point, y=np.append(point.y[:-1], round(point.y[-1])))
                self._note(kind, at_end, index, int(others))

    def _is_listed(self, kind: str, crossing: Crossing[Equilibria], older: int) -> bool:
        """Each of the branches that meet in a point sees an event of its own there.

        The first `older` events are those of other branches.
        """
        # At a branch point of its own, the equations are singular only on the spot.
        point, aside = crossing.point, (crossing.before.y, crossing.after.y)
        if self._by_branch_point(point.y) and all(map(self._is_singular, aside)):
            return True
        for k, known in enumerate(self.changes):
            gap = np.linalg.norm(self.curve.place(known.point.y) - self.curve.place(point.y))
            is_meeting = k < older and known.kind == "branch" and kind in ("branch", "fold")
            if gap < (self.curve.same if is_meeting else 1e3 * self.curve.tolerance):
                return is_meeting or known.kind == kind or "border" in (known.kind, kind)
        return False

    def _beside(self, point: Point[Equilibria], way: Array) -> Point[Equilibria] | None:
        for length in _SWITCHES:
            seed = corrected(self.curve, point.y + length * way, way)
            if not seed or not self._is_singular(seed.y):
                return seed
        return None

    def _across(self, point: Point[Equilibria]) -> list[Point[Equilibria]]:
        """Points of the other branches that cross here."""
        null, seeds = self.curve.null_space(point.y, 1e-4), []
        if len(null) == 1:
            null = self.curve.null_space(point.y, np.inf)[-2:]
        count = len(null)
        scattered = np.random.default_rng(0).standard_normal(
            (min(4 * (count - 2) * count, 60), count)
        )
        for way in np.vstack([np.eye(count), scattered]) @ null:
            way = way - (way @ point.tangent) * point.tangent
            if (length := np.linalg.norm(way)) > 0.3:
                sides = (way / length, -way / length)
                seeds += [self._beside(point, side) for side in sides]
        return [seed for seed in seeds if seed]

    def add_states(self, states: Iterable[Array], s: float) -> None:
        for state in states:
            self.add(np.append(self.family.scaled(state), s))

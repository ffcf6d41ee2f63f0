"""The branches of equilibria of a family: seeded all along the range, and each kept once."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from neurodyn.analysis.continuation.equilibria import Equilibria
from neurodyn.analysis.continuation.family import Family
from neurodyn.analysis.continuation.series import ANYWHERE
from neurodyn.analysis.continuation.tracer import (
    Allowance,
    Crossing,
    Point,
    Traced,
    between,
    both_ways,
    corrected,
)
from neurodyn.analysis.flows.root_search import lingering, locate, widened
from neurodyn.core.checks import Array
from neurodyn.core.resources import progress
from neurodyn.core.systems.bounds import random_starts
from neurodyn.solvers import newton
from neurodyn.solvers.batch import BatchSolver

WORK = 20.0  # see `Curve.work`
_SPACING = 2e-4  # of the samples of a branch that other points are compared with
# How far from a branch point the other branches are sought. Under much symmetry they part so slowly
# that the equations are singular, to this share, for some way around it.
_SWITCHES, _SINGULAR = (0.01, 0.03, 0.09), 1e-7
_SEARCHED = (0.0, 1.0, ANYWHERE)  # the shares of the range at which the search is thorough
_RUNS = 16  # at each of the others


_BRIEF = replace(newton.AT_REST, iterations=15)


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


@dataclass(eq=False)
class Branches:
    family: Family
    allowance: Allowance = field(default_factory=lambda: Allowance(WORK))
    traced: list[Traced[Equilibria]] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    not_isolated: int = 0  # equilibria that lie on a whole line of them at one value
    lost: int = 0  # those that were found, and from which no branch could be followed
    _trees: list[KDTree] = field(default_factory=list)

    @cached_property
    def curve(self) -> Equilibria:
        return Equilibria(self.family)

    @property
    def is_finished(self) -> bool:
        left_out = self.not_isolated + self.lost
        return not left_out and all(branch.is_finished for branch in self.traced)

    def distances(self, rows: Array) -> Array:
        """From rows y to the nearest branch, along the line between two of its samples."""
        gaps = [self._to(tree, rows) for tree in self._trees]
        return np.asarray(np.min([np.full(len(rows), np.inf), *gaps], axis=0))

    def _to(self, tree: KDTree, rows: Array) -> Array:
        places = self.curve.place(rows)
        gaps, nearest = tree.query(places, distance_upper_bound=1.0)
        own = np.minimum(nearest, tree.n - 1)
        for other in (np.maximum(own - 1, 0), np.minimum(own + 1, tree.n - 1)):
            chords, offsets = tree.data[other] - tree.data[own], places - tree.data[own]
            along = np.sum(offsets * chords, axis=1) / (np.sum(chords**2, axis=1) + 1e-300)
            across = offsets - along.clip(0, 1)[:, None] * chords
            gaps = np.minimum(gaps, np.linalg.norm(across, axis=1))
        return np.asarray(gaps)

    def is_known(self, rows: Array) -> Array:
        near = 1e-4 if self.family.series else self.curve.same
        return np.asarray(self.distances(rows) < near * np.maximum(np.abs(rows).max(axis=1), 1))

    def add(self, y: Array) -> None:
        """Account for an equilibrium that is at about y."""
        if self.is_known(y[None])[0]:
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

    def _is_singular(self, y: Array) -> bool:
        return len(self.curve.null_space(y, _SINGULAR)) > 1

    def _by_branch_point(self, y: Array) -> bool:
        known = (self.curve.place(one.point.y) for one in self.changes if one.kind == "branch")
        return any(np.linalg.norm(place - self.curve.place(y)) < _SWITCHES[-1] for place in known)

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
        """Returns its new events. It replaces a branch that followed the same curve less closely."""
        tree = KDTree(_samples(branch))
        for k in reversed(range(len(self.traced))):
            rows = np.array([point.y for point in self.traced[k].points])
            if np.mean(self._to(tree, rows) < 1e-4) > 0.9:
                del self.traced[k], self._trees[k]
        self.traced.append(branch)
        self._trees.append(tree)
        first = len(self.changes)
        for crossing in branch.crossings:
            point, kind = crossing.point, self.curve.kind_of(crossing)
            if -1e-9 <= point.y[-1] <= 1 + 1e-9 and not self._is_listed(kind, crossing):
                others = min(crossing.before.unstable, crossing.after.unstable)
                value = point.spectrum[crossing.index]
                self.changes.append(Change(kind, point, value.real + 1j * abs(value.imag), others))
        return self.changes[first:]

    def _is_listed(self, kind: str, crossing: Crossing[Equilibria]) -> bool:
        """Each of the branches that meet in a point sees an event of its own there."""
        # At a branch point of its own, the equations are singular only on the spot.
        point, aside = crossing.point, (crossing.before.y, crossing.after.y)
        if self._by_branch_point(point.y) and all(map(self._is_singular, aside)):
            return True
        for known in self.changes:
            gap = np.linalg.norm(self.curve.place(known.point.y) - self.curve.place(point.y))
            is_meeting = known.kind == "branch" and kind in ("branch", "fold")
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


def has_guessed_bounds(solver: BatchSolver) -> bool:
    return bool(solver.system.network and not solver.system.dynamics.is_bounded)


def with_far_equilibria(family: Family, seed: int) -> Family:
    """With a scale that covers the equilibria outside bounds that are only a guess."""
    plain = family.without_delays
    if not has_guessed_bounds(plain.middle):
        return family
    shares = [[s] * len(family.axes) for s in _SEARCHED]
    found = np.vstack([locate(plain.solver(*s), 20, seed, beyond=True)[0] for s in shares])
    found = found[np.abs(plain.scaled(found)).max(axis=1, initial=0) < 1e4]
    return replace(family, beyond=found) if len(found) else family


def _by_runs(solver: BatchSolver, generator: np.random.Generator) -> list[Array]:
    """The equilibria that a few runs end at or pass by, and that Newton's method finds from others."""
    scales, found = solver.scales, []
    starts = random_starts(scales.bounds, _RUNS if solver.system.form else 4, generator)
    guesses = np.vstack([lingering(solver, starts), starts[:4]])
    guesses = guesses[np.isfinite(guesses).all(axis=1)]
    _, distinct = np.unique(np.round(20 * guesses / scales.reach), axis=0, return_index=True)
    for guess in guesses[np.sort(distinct)]:
        if (x := newton.root_near(solver.system, guess, scales, criteria=_BRIEF)) is not None:
            found.append(x)
    return found


def search(branches: Branches, plain: Family, values: int, seed: int) -> None:
    """Seed branches at that many values of `plain`, which is the family without its delays."""
    generator, bounds = np.random.default_rng(seed), branches.family.bounds[: plain.system.size]
    for s in [*_SEARCHED, *(np.arange(values - 3) + ANYWHERE) / (values - 3)]:
        solver = plain.solver(s)
        found = np.reshape(_by_runs(solver, generator), (-1, len(bounds)))
        if s in _SEARCHED and not plain.stated.is_driven:
            is_free = has_guessed_bounds(solver)
            found = np.vstack([found, locate(widened(solver) if is_free else solver, 60, seed)[0]])
        found = solver.system.circle.wrapped(found)
        if not solver.system.network:  # whose bounds are the user's own
            margin = 1e-6 * np.ptp(bounds, axis=1)
            found = found[
                np.all((found > bounds[:, 0] - margin) & (found < bounds[:, 1] + margin), 1)
            ]
        branches.add_states(found, s)

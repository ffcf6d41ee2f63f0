"""The curves of a flow's cycles: by collocation, or by multiple shooting where the rule has kinks.

Collocation copes with canards and long waits beside a saddle. At a kink its polynomials are wrong and
its curve has corners, whereas the integrator steps onto the kink exactly.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from neurodyn.analysis.continuation.curves import Point
from neurodyn.analysis.continuation.cycles import collocation
from neurodyn.analysis.continuation.cycles.collocation import DEGREE, STAGES
from neurodyn.analysis.continuation.cycles.coordinates import EXTINCT, Coordinates
from neurodyn.analysis.continuation.cycles.orbits import BORN, Orbit
from neurodyn.analysis.continuation.family import Family
from neurodyn.analysis.continuation.tracer import STUCK, corrected
from neurodyn.core.checks import Array
from neurodyn.solvers import newton, stability

# Further ways in which a branch ends.
HOMOCLINIC, SNIC, LONG, NEUTRAL = "homoclinic", "snic", "long", "neutral"
FADED = "faded"  # one of its populations dies out
_UNRESOLVED = 3000  # times the error that a mesh aims at
_LOG_PERIOD = 0.3  # what a period's growing e times counts as, beside a state's moving by its scale
_ENDLESS = 1e5  # time constants in a period
_MOST_EIGENVALUES = 12  # states, up to which the mesh heeds how fast neighbours part
_PAST_A_RAIL, _LAPS_TO_A_RAIL = 3e-3, 30  # of the range, and of the run there
_FROM_BESIDE = replace(newton.AT_REST, iterations=8)
_SHOTS, _SHOT_NUDGE, _SHOT_TOLERANCE = 8, 1e-6, 1e-11


@dataclass(frozen=True, eq=False)
class FlowOrbit(Orbit):
    family: Family
    mesh: Array  # shares of a lap
    winding: Array  # of the scaled states in a lap, where some are angles
    folds: Sequence[Array]  # of equilibria, as their points, on which a cycle may end
    coordinates: Coordinates  # of the nodes

    extras = 2

    @property
    def tolerance(self) -> float:
        return max(1e-6, super().tolerance)

    @property
    def corner(self) -> float:
        return 1e-4

    @property
    @abstractmethod
    def times(self) -> Array:
        """Of the nodes, as shares of a lap."""

    def packed(self, nodes: Array, period: float, s: float) -> Array:
        return np.append(nodes / np.sqrt(self.times.size), [_LOG_PERIOD * np.log(period), s])

    def period(self, y: Array) -> float:
        return float(np.exp(y[-2] / _LOG_PERIOD))

    def doubled(self, y: Array) -> tuple[Self, Array]:
        mesh, nodes = np.append(self.mesh, 1 + self.mesh[1:]) / 2, self.nodes(y)
        twice = replace(self, mesh=mesh, winding=2 * self.winding)
        return twice, twice.packed(
            np.vstack([nodes, nodes + self.winding]), 2 * self.period(y), y[-1]
        )

    def scaled_nodes(self, y: Array) -> Array:
        return self.coordinates.scaled(self.nodes(y))

    def fitted(self, lap: Callable[[Array], Array], period: float, s: float) -> tuple[Self, Array]:
        """To the coordinates at shares of a lap."""
        return self, self.packed(lap(self.times), period, s)

    def _slowest(self, y: Array) -> tuple[Array, float]:
        """Its slowest state, and the speed there as a share of the greatest."""
        nodes = self.path(y)
        speeds = np.linalg.norm(self.family.values(nodes, y[-1:]), axis=1)
        return nodes[np.argmin(speeds)], float(speeds.min() / speeds.max())

    def _meets_a_fold(self, before: Array, y: Array) -> bool:
        """The period then grows as the inverse root of the way left."""
        for fold in self.folds:
            earlier, left = fold[-1] - before[-1], fold[-1] - y[-1]
            if not 0 < left / earlier < 1 or abs(left) > 1e-4:
                continue
            power = np.log(earlier / left) / (y[-2] - before[-2]) * _LOG_PERIOD
            gap = self.family.gap(self._slowest(y)[0], fold[:-1])
            if abs(power - 2) < 0.3 and np.linalg.norm(gap) < 0.02:
                return True
        return False

    def _meets_a_saddle(self, before: Array, y: Array) -> bool:
        """The parameter settles as the orbit closes in, long before rounding would blur the saddle."""
        family, moved = self.family, abs(y[-1] - before[-1])
        if moved > 1e-3 or (slowest := self._slowest(y))[1] > 0.01:
            return False
        system, x = family.system_at(y[-1:]), family.states(slowest[0])
        saddle = newton.polish(system, x, family.scale, criteria=_FROM_BESIDE)
        if saddle is None:
            return False
        rates = stability.spectrum(system, saddle, family.scale).real
        if not rates.min() < 0 < rates.max():  # as where a canard passes a focus
            return False
        gap = np.linalg.norm(family.gap(family.scaled(saddle), slowest[0]))
        gap /= np.linalg.norm(np.ptp(self.scaled_nodes(y), axis=0))
        drift = moved / (y[-2] - before[-2]) * _LOG_PERIOD
        # A population's dip takes it as close to a saddle, and the branch still goes on.
        return bool((gap < 1e-6 and not self.coordinates.places) or (gap < 1e-3 and drift < 1e-5))

    def ending(self, points: Sequence[Point[Self]]) -> str:
        before, last = (point.y for point in points[-2:])
        if (end := super().ending(points)) or last[-2] <= before[-2]:
            return end
        if self._meets_a_fold(before, last):
            return SNIC
        # Steps that go into a dip hardly show the parameter's drift.
        if self.coordinates.places:
            shorter = (p.y for p in points[::-1] if p.y[-2] < last[-2] - _LOG_PERIOD / 10)
            before = next(shorter, before)
        if self._meets_a_saddle(before, last):
            return HOMOCLINIC
        return LONG if self.period(last) > _ENDLESS or np.abs(self.nodes(last)).max() > 300 else ""


class Collocated(FlowOrbit):
    @property
    def work(self) -> float:
        size = self.family.system.size
        each = 5e-5 + 5e-7 * size**2 + 1e-8 * size**3 if self.family.system.form else 1e-3 * size
        return (3e-3 if self.family.series else 3e-2) + len(self.mesh) * each

    @property
    def times(self) -> Array:
        return collocation.node_times(self.mesh).ravel()

    def _orbit(self, y: Array) -> Array:
        return self.nodes(y).reshape(len(self.mesh) - 1, DEGREE, -1)

    def local(self, y: Array) -> tuple[Array, Array, Array]:
        orbit, steps = self._orbit(y), np.diff(self.mesh) * self.period(y)
        rates, by_state, by_parameter = self.coordinates.slopes(self.nodes(y), y[-1:])
        moves = steps[:, None, None] * (STAGES @ rates.reshape(orbit.shape))
        pushes = steps[:, None, None] * (STAGES @ by_parameter.reshape(orbit.shape))
        # A stiff rule's rates are far out until the last iteration, and the polynomials' own are not.
        rises = orbit - collocation.with_starts(orbit, self.winding)[:, :1]
        slopes = (collocation.SLOPES @ rises / steps[:, None, None]).reshape(rates.shape)
        columns = np.stack([rises / _LOG_PERIOD, pushes, moves - rises], axis=-1)
        jacobians = by_state.reshape(*orbit.shape, -1)
        return collocation.eliminated(steps, jacobians, columns), moves - rises, slopes

    def _at(self, y: Array, times: Array) -> Array:
        return collocation.interpolant(self.mesh, self._orbit(y), self.winding)(times)

    def path(self, y: Array) -> Array:
        marks = np.arange(16 * (len(self.mesh) - 1)) / 16
        return self.coordinates.scaled(
            self._at(y, np.interp(marks, np.arange(len(self.mesh)), self.mesh))
        )

    def size(self, y: Array) -> float:
        nodes = self.nodes(y)
        gaps = self.family.gap(self._at(y, (self.times + 0.5) % 1), nodes)
        return float(np.linalg.norm(gaps) / np.sqrt(len(nodes)) / 2)

    def place(self, y: Array) -> Array:
        weights = (np.diff(self.mesh)[:, None] * STAGES[-1]).ravel()
        return np.append(self.moments(self.scaled_nodes(y), weights), y[-2:])

    def _needs(self, y: Array) -> Array:
        orbit, steps = self._orbit(y), np.diff(self.mesh) * self.period(y)
        errors = collocation.errors(self.mesh, orbit, self.winding)
        if not 1 < orbit.shape[2] <= _MOST_EIGENVALUES:
            return collocation.needs_of(errors, np.zeros((len(steps), 2)))
        jacobians = np.nan_to_num(self.coordinates.jacobians(orbit[:, -1], y[-1:]))
        leading = np.sort(np.linalg.eigvals(jacobians).real)[:, :-3:-1]
        return collocation.needs_of(errors, leading * steps[:, None])

    def _remeshed(self, needs: Array) -> Self:
        return replace(self, mesh=collocation.equidistributed(self.mesh, needs))

    def fitted(self, lap: Callable[[Array], Array], period: float, s: float) -> tuple[Self, Array]:
        curve = self
        for _ in range(3):
            curve = curve._remeshed(curve._needs(curve.packed(lap(curve.times), period, s)))
        return curve, curve.packed(lap(curve.times), period, s)

    def _moved(self, point: Point[Self], curve: Self) -> Point[Self]:
        still = replace(self, winding=0 * self.winding)
        y, tangent = (
            np.append(own._at(vector, curve.times) / np.sqrt(curve.times.size), vector[-2:])
            for own, vector in ((self, point.y), (still, point.tangent))
        )
        return replace(point, curve=curve, y=y, tangent=tangent / np.linalg.norm(tangent))

    def finer(self, point: Point[Self]) -> Point[Self]:
        halves = np.interp(
            np.arange(2 * len(self.mesh) - 1) / 2, np.arange(len(self.mesh)), self.mesh
        )
        return self._moved(point, replace(self, mesh=halves))

    def _in_suited_coordinates(self, point: Point[Self]) -> Point[Self]:
        old, x = self.coordinates, self.coordinates.states(self.nodes(point.y))
        if (new := old.suited(x, point.y[-1:])) is old:
            return point
        # Those that stay keep their depth, which the states themselves may not show.
        same = np.ones(x.shape[1], dtype=bool)
        same[[i for i, _ in old.pairs ^ new.pairs]] = False
        curve = replace(self, coordinates=new)
        y = np.append(
            np.where(same, self.nodes(point.y), new.of(x)) / np.sqrt(len(x)), point.y[-2:]
        )
        tangent = point.tangent * np.append(new.stretch(x) / old.stretch(x), [1, 1])
        return replace(point, curve=curve, y=y, tangent=tangent / np.linalg.norm(tangent))

    def skips(self, here: Point[Self], there: Point[Self]) -> bool:
        """What solves a far too coarse mesh, or has a pole between two nodes, need be no orbit at all."""

        def vanishing(y: Array) -> Array:
            divisors = self.family.divisors(self.coordinates.states(self.nodes(y)), y[-1:])
            return np.asarray(divisors.min(axis=0) * divisors.max(axis=0) < 0)

        errors = collocation.errors(self.mesh, self._orbit(there.y), self.winding)
        passes_a_pole = (now := vanishing(there.y)).any() and np.any(now & ~vanishing(here.y))
        return bool(errors.max() > _UNRESOLVED or passes_a_pole or super().skips(here, there))

    def _has_faded(self, y: Array) -> bool:
        shares = self.coordinates.states(self.nodes(y)).max(axis=0) / self.family.scale
        return bool(np.any(shares[list(self.coordinates.places)] < 100 * EXTINCT))

    def adapted(self, point: Point[Self]) -> Point[Self]:
        moved = self._in_suited_coordinates(point)
        needs = moved.curve._needs(moved.y)
        fits = needs.max() < 1.2 and (needs.mean() > 0.65 or len(needs) <= collocation.FEWEST + 3)
        if fits and moved is point:
            return point
        moved = moved.curve._moved(moved, moved.curve._remeshed(needs))
        found = corrected(moved.curve, moved.y, moved.tangent, 300 * self.tolerance)
        return replace(found, tests=point.tests, spectrum=point.spectrum) if found else point

    def ending(self, points: Sequence[Point[Self]]) -> str:
        is_crowded = len(self.mesh) > collocation.MOST and self._needs(points[-1].y).max() > 2
        # Around a centre, the cycles all lie at one value and none attracts. Error alone would lead on.
        is_neutral = self.size(points[-1].y) > 0.2 and all(
            abs(p.y[-1] - points[0].y[-1]) < 1e-5 and np.abs(p.tests).min(initial=1) < self.doubt
            for p in points
        )
        has_faded = self._has_faded(points[-1].y) and points[-1].tangent[:-2].sum() < 0
        others = {STUCK: is_crowded, NEUTRAL: is_neutral, FADED: has_faded}
        return super().ending(points) or next((end for end in others if others[end]), "")


class Shot(FlowOrbit):
    """Its nodes are the ends of equal stretches of time, and their slopes are differences."""

    straight = 0.9

    @property
    def noise(self) -> float:
        return 1e-4

    @property
    def tolerance(self) -> float:
        return 1e-5

    @property
    def work(self) -> float:
        return 1e-2 + len(self.mesh) * (1e-3 + 1e-4 * self.family.system.size**2)

    @property
    def times(self) -> Array:
        return self.mesh[1:]

    def _starts(self, y: Array) -> Array:
        nodes = self.nodes(y)
        return np.vstack([nodes[-1] - self.winding, nodes[:-1]])

    def _ends(self, starts: Array, span: float | Array, s: float) -> Array:
        family = self.family
        ends = family.quick_solver(s).ends(
            family.states(starts), span * family.time, _SHOT_TOLERANCE
        )
        return family.scaled(ends)

    def local(self, y: Array) -> tuple[Array, Array, Array]:
        starts, nodes, s = self._starts(y), self.nodes(y), y[-1]
        (count, n), span, gap = starts.shape, self.period(y) / len(starts), self.family.gap
        nudges = _SHOT_NUDGE * np.vstack([np.zeros(n), np.eye(n), -np.eye(n)])
        ends = self._ends((starts[:, None] + nudges).reshape(-1, n), span, s).reshape(count, -1, n)
        links = gap(ends[:, 1 : n + 1], ends[:, n + 1 :]).mT / (2 * _SHOT_NUDGE)
        step = _SHOT_NUDGE if s < 0.5 else -_SHOT_NUDGE
        pushes = gap(self._ends(starts, span, s + step), ends[:, 0]) / step
        residual, rates = gap(ends[:, 0], nodes), self.family.values(ends[:, 0], y[-1:])
        columns = np.stack([rates * span / _LOG_PERIOD, pushes, residual], axis=-1)
        return np.concatenate([links, columns], axis=2), residual, rates

    def _lap(self, y: Array) -> tuple[Array, Array]:
        """The solver's own steps, and the share of the lap that each stands for."""
        family, starts = self.family, self._starts(y)
        solver, span = family.quick_solver(y[-1]), self.period(y) * family.time / len(starts)
        batch = solver.launch(family.states(starts))
        times, states = solver.advance(batch, span, 1e-10, steps=20_000, record=True, task="")
        gaps = np.diff(times)
        weights = np.pad(gaps, [(0, 0), (1, 0)]) + np.pad(gaps, [(0, 0), (0, 1)])
        return family.scaled(states[weights > 0]), weights[weights > 0] / weights.sum()

    def path(self, y: Array) -> Array:
        return self._lap(y)[0]

    def size(self, y: Array) -> float:
        nodes = self.nodes(y)
        gaps = self.family.gap(np.roll(nodes, len(nodes) // 2, axis=0), nodes)
        return float(np.linalg.norm(gaps) / np.sqrt(len(nodes)) / 2)

    def place(self, y: Array) -> Array:
        return np.append(self.moments(*self._lap(y)), y[-2:])

    def past_a_corner(self, point: Point[Self]) -> Point[Self] | None:
        """The neutral cycles of a linear region grow until they touch a rail, and the branch turns there.

        A run just beside that value finds how it goes on.
        """
        start, period = self.nodes(point.y)[-1:], self.period(point.y)
        sides = [np.sign(point.tangent[-1])] if abs(point.tangent[-1]) > 1e-3 else [1, -1]
        for way in np.outer(sides, np.eye(len(point.y))[-1]):
            s = point.y[-1] + _PAST_A_RAIL * way[-1]
            starts = self._ends(start, _LAPS_TO_A_RAIL * period, s).repeat(len(self.times), axis=0)
            nodes = self._ends(starts, self.times * period, s)
            found = corrected(self, self.packed(nodes, period, s), way)
            if found and self.size(found.y) > 0.7 * self.size(point.y):
                return found
        return None


def _curve(
    family: Family, mesh: Array, winding: Array, folds: Sequence[Array], x: Array, s: float
) -> FlowOrbit:
    """For an orbit through about the states x."""
    plain = Coordinates(family)
    if family.system.form and not family.system.form.is_smooth:
        return Shot(family, np.linspace(0, 1, _SHOTS + 1), winding, folds, plain)
    return Collocated(family, mesh, winding, folds, plain.suited(x, np.array([s])))


def small_orbit(
    family: Family, y: Array, frequency: float, vector: Array, folds: Sequence[Array]
) -> tuple[FlowOrbit, Array, Array]:
    """Beside the Hopf point y with that eigenvector: the curve, a guess, and the way in which it grows."""
    x = family.states(y[None, :-1])
    curve = _curve(family, np.linspace(0, 1, collocation.FEWEST + 3), 0 * y[:-1], folds, x, y[-1])
    wave = np.outer(np.exp(2j * np.pi * curve.times), vector).real * curve.coordinates.stretch(x)
    way, rest = np.append(wave / np.linalg.norm(wave), [0, 0]), curve.coordinates.of(x) + 0 * wave
    return curve, curve.packed(rest, 2 * np.pi / frequency, y[-1]) + BORN * way, way


def recorded_orbit(
    family: Family, times: Array, path: Array, s: float, folds: Sequence[Array]
) -> tuple[FlowOrbit, Array]:
    """From the states that a solver took along one lap, whose steps show where it is quick."""
    first, last = family.scaled(path[[0, -1]])
    winding, shares = last - first - family.gap(last, first), times / times[-1]
    marks = np.linspace(0, len(times) - 1, int(np.clip(len(times) / 8, 20, 100)))
    curve = _curve(family, np.interp(marks, np.arange(len(times)), shares), winding, folds, path, s)
    return curve.fitted(CubicSpline(shares, curve.coordinates.of(path)), times[-1], s)

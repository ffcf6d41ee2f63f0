"""Follow any `Curve` by Keller's pseudo-arclength method, and locate the zeros of its test functions."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Generic

import numpy as np
from scipy.optimize import brentq

from neurodyn.analysis.continuation.curves import C, Crossing, Point
from neurodyn.analysis.flows.limit_sets.invariant_sets import distance_to_chords
from neurodyn.core.checks import Array

_MOST_STEPS = 3000
_ITERATIONS = 10
_BESIDE = 1e-4  # an event, where the curve is looked at to name it

# The ways in which a path ends, besides those that its curve names.
AT_EDGE, CLOSED, DROPPED, STUCK, OUT_OF_WORK = "edge", "closed", "dropped", "stuck", "out of work"


@dataclass(eq=False)
class Path(Generic[C]):
    points: list[Point[C]]
    crossings: list[Crossing[C]] = field(default_factory=list)
    end: str = ""


@dataclass
class Allowance:
    """Of `Curve.work`."""

    left: float

    @contextmanager
    def part(self, share: float, least: float) -> Iterator["Allowance"]:
        """A share of what is left, of which the rest comes back."""
        own = Allowance(max(share * self.left, least))
        self.left -= own.left
        yield own
        self.left += own.left


def corrected(curve: C, guess: Array, normal: Array, tolerance: float = 0.0) -> Point[C] | None:
    """The curve's point on the plane through `guess`, with its tangent on the side of `normal`."""
    y, last, count = guess, np.inf, len(curve.family.axes)
    for iteration in range(_ITERATIONS):
        if not np.abs(y[-count:] - 0.5).max() < 0.52 or not (here := curve.linearised(y)):
            return None
        try:
            step, tangent = here.solve(normal)
        except np.linalg.LinAlgError:
            return None
        length = float(np.sqrt(step @ step))
        # Beside a branch point, rounding in the residual asks for steps that mend nothing.
        exact = here.missed < 3 * curve.family.rounding
        if exact or length < (tolerance or curve.tolerance):
            if not 0 < (size := np.sqrt(tangent @ tangent)) < np.inf:
                return None
            return Point(curve, y if exact else y + step, tangent / size, *here.inspect())
        if not length < (last if iteration > 1 else 1.0):
            return None
        y, last = y + step, length
    return None


def between(a: Point[C], b: Point[C], shares: Array) -> Array:
    """Hermite's cubic from one point to the next, as rows."""
    t, chord = shares[:, None], b.y - a.y
    length = np.sqrt(chord @ chord)
    bulge = (1 - t) * (length * a.tangent - chord) - t * (length * b.tangent - chord)
    return np.asarray(a.y + t * chord + t * (1 - t) * bulge)


class _Jumped(Exception):
    """The two ends of a step lie on different curves, which pass close to each other."""


def _crossing(a: Point[C], b: Point[C], index: int) -> Crossing[C]:
    chord = b.y - a.y
    length, seen = float(np.linalg.norm(chord)), {0.0: a, 1.0: b}
    if length < 10 * a.curve.corner:
        return Crossing(index, a, a, b)

    def at(share: float) -> Point[C]:
        if share not in seen:
            [guess] = between(a, b, np.array([share]))
            found = corrected(a.curve, guess, chord / length, a.curve.tolerance / 10)
            found = found or corrected(a.curve, guess, chord / length, 100 * a.curve.tolerance)
            if not found or np.linalg.norm(found.y - guess) > length / 4:
                raise _Jumped
            seen[share] = found
        return seen[share]

    def test(share: float) -> float:
        if np.isnan(value := float(at(share).tests[index])):
            raise _Jumped
        return 0.0 if abs(value) < a.curve.noise / 100 else value

    root = float(abs(b.tests[index]) < abs(a.tests[index]))
    if test(0.0) * test(1.0) < 0:
        root = brentq(test, 0, 1, xtol=a.curve.tolerance / length / 10, disp=False)
    beside = max(_BESIDE, 1e3 * a.curve.tolerance) / length
    before, after = at(max(root - beside, 0.0)), at(min(root + beside, 1.0))
    if np.linalg.norm(after.y - before.y) > 4 * beside * length:
        raise _Jumped
    # Close to a branch point the tangent itself is lost in rounding.
    tangent = (after.y - before.y) / np.linalg.norm(after.y - before.y)
    return Crossing(index, before, replace(at(root), tangent=tangent), after)


def relocated(near: Point[C], index: int) -> Point[C] | None:
    """The zero of a test that lies close to a point, by the secant method."""

    def at(way: float) -> Point[C] | None:
        return corrected(near.curve, near.y + way * near.tangent, near.tangent)

    ways, points = [0.0, _BESIDE], [at(0.0), at(_BESIDE)]
    for _ in range(6):
        if not (points[-2] and points[-1]):
            return None
        before, last = points[-2].tests[index], points[-1].tests[index]
        if not abs(way := ways[-1] - last * (ways[-1] - ways[-2]) / (last - before)) < 0.02:
            return None
        ways.append(way)
        points.append(at(way))
        if abs(way - ways[-2]) < 30 * near.curve.tolerance:
            return points[-1]
    return None


def _signs(point: Point[C]) -> Array:
    """Of the tests, with 0 for one that is lost in noise."""
    return np.sign(
        point.tests,
        where=np.abs(point.tests) > point.curve.doubt,
        out=0 * np.nan_to_num(point.tests),
    )


def _crossings(a: Point[C], b: Point[C], signs: Array) -> list[Crossing[C]]:
    """Where the tests leave the `signs` that they last had, in the order of the path.

    Two tests that are equal, as a complex pair's are, count once.
    """
    found: list[Crossing[C]] = []
    changed = (signs * _signs(b) < 0) & np.isfinite(a.tests)
    for index in np.flatnonzero(changed).tolist():
        tests = [one.point.tests[[one.index, index]] for one in found]
        if all(one != other for one, other in tests):
            found.append(_crossing(a, b, index))
    return sorted(found, key=lambda one: float(one.point.y @ a.tangent))


def _to_edge(point: Point[C]) -> tuple[float, Array]:
    """How far the tangent goes before a parameter ends, and the normal of that edge."""
    count = len(point.curve.family.axes)
    s, way = point.y[-count:], point.tangent[-count:]
    lengths = np.where(way != 0, ((way > 0) - s) / np.where(way != 0, way, 1), np.inf)
    lengths[(np.abs((way > 0) - s) < 1e-12) & (np.abs(way) > 1e-9)] = 0.0
    lengths[np.abs(way) <= 1e-9] = np.inf
    normal, k = np.zeros(len(point.y)), int(np.argmin(lengths))
    normal[k - count] = np.sign(way[k])
    return float(lengths[k]), normal


def _stepped(here: Point[C], step: float) -> Point[C] | None:
    curve, (room, edge) = here.curve, _to_edge(here)
    guess = here.y + min(step, room) * here.tangent
    found = corrected(curve, guess, here.tangent if room > step else edge)
    if (
        not found
        or found.tangent @ here.tangent < curve.straight
        or np.linalg.norm(found.y - guess) > 0.25 * step + 100 * curve.tolerance
        or curve.skips(here, found)
    ):
        return None
    return found


def _before_a_zero(here: Point[C], found: Point[C]) -> float:
    """A step that just passes the next zero of a test function, so that two do not cancel in it."""
    falling = (np.abs(found.tests) < np.abs(here.tests)) & (found.tests * here.tests > 0)
    falling &= np.abs(found.tests) > 10 * found.curve.noise
    ahead = found.tests[falling] / (here.tests - found.tests)[falling]
    step = 1.3 * ahead.min(initial=np.inf) * float(np.linalg.norm(found.y - here.y))
    return max(step, found.curve.longest / 10)


def _into_a_dip(points: list[Point[C]]) -> float:
    """The step to where a parabola through the last three points says that a test dips through zero.

    Where the curve turns back, a test only touches zero.
    """
    if (
        len(points) < 3
        or points[-3].curve is not points[-1].curve
        or abs(points[-1].tangent[-1]) < 0.1
    ):
        return np.inf
    a, b, c = (point.tests for point in points[-3:])
    far, near = (np.linalg.norm(point.y - points[-1].y) for point in points[-3:-1])
    bend = ((c - b) / near - (b - a) / (far - near)) / far
    ahead = -((c - b) / near + bend * near) / (2 * bend)
    return float(ahead[(ahead > _BESIDE) & ((c - bend * ahead**2) * c < 0)].min(initial=np.inf))


def distance_to_line(places: Array, place: Array) -> float:
    """To the line through rows of places."""
    chords, offsets = np.diff(places, axis=0, append=places[-1:]), place - places
    return float(distance_to_chords(offsets, chords).min())


def _closes(first: Array, heading: Array, last: Array, latest: Array) -> bool:
    """Whether the step between the last two places passes the first, in the way that it was left."""
    chord = latest - last
    length = np.linalg.norm(chord)
    if not 0 < (first - last) @ chord <= length**2:
        return False
    is_near = distance_to_line(np.array([last, latest]), first) < 0.05 * length
    return bool(is_near and chord @ heading > 0.8 * length * np.linalg.norm(heading))


def follow(start: Point[C], allowance: Allowance, most: float = np.inf) -> Path[C]:
    """From `start` along its tangent, while its first test stays below `most`.

    The points at which a test is zero are among those of the path.
    """
    path, step, places = Path([start]), start.curve.longest / 4, [start.curve.place(start.y)]
    here, signs = start, _signs(start)
    for _ in range(_MOST_STEPS):
        curve = here.curve
        allowance.left -= curve.work
        if allowance.left < 0 or _to_edge(here)[0] <= 0:
            path.end = OUT_OF_WORK if allowance.left < 0 else AT_EDGE
            return path
        step, crossings = min(step, curve.reach(here)), None
        found = _stepped(here, step)
        if not found and step < curve.corner / 100 and not (found := curve.past_a_corner(here)):
            break
        with suppress(_Jumped):
            crossings = _crossings(here, found, signs) if found else None
        if not found or crossings is None:
            step /= 3
            continue
        path.crossings += crossings
        path.points += [*(one.point for one in crossings), found]
        signs = np.where(_signs(found) == 0, signs * np.isfinite(found.tests), _signs(found))
        places.append(curve.place(found.y))
        if len(places) > 8 and _closes(places[0], places[1] - places[0], *places[-2:]):
            path.end = CLOSED
        if np.any(found.tests[:1] > most):
            path.end = DROPPED
        if end := path.end or curve.ending(path.points):
            path.end = end
            return path
        bend = (1 - found.tangent @ here.tangent) / (1 - curve.straight)
        step = max(step * min(2.0, 0.7 / np.sqrt(abs(bend) + 1e-9)), 100 * curve.corner)
        step, here = min(step, _before_a_zero(here, found), _into_a_dip(path.points)), found
        here = found.curve.adapted(found) if _to_edge(found)[0] > 0 else found
    path.end = STUCK
    return path


@dataclass(eq=False)
class Traced(Generic[C]):
    """A whole curve, with the ways in which it ends at its first point and at its last."""

    points: list[Point[C]]
    crossings: list[Crossing[C]]
    ends: tuple[str, str]

    @property
    def is_finished(self) -> bool:
        return not {STUCK, OUT_OF_WORK} & set(self.ends)


def both_ways(seed: Point[C], allowance: Allowance, most: float = np.inf) -> Traced[C]:
    with allowance.part(0.6, 0.0) as own:
        ahead = follow(seed, own, most)
    behind = (
        Path([seed], end=CLOSED)
        if ahead.end == CLOSED
        else follow(seed.reversed(), allowance, most)
    )
    points = [*(point.reversed() for point in behind.points[:0:-1]), *ahead.points]
    crossings = behind.crossings + ahead.crossings
    if len(behind.points) > 1 and len(ahead.points) > 1:  # the seed may itself be at an event
        before, after = behind.points[1].reversed(), ahead.points[1]
        changed = (_signs(seed) == 0) & (_signs(before) * _signs(after) < 0)
        crossings += [
            Crossing(int(index), before, seed, after) for index in np.flatnonzero(changed)
        ]
    return Traced(points, crossings, (behind.end, ahead.end))

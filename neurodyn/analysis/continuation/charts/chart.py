"""Two parameters: the curves of events, their special points, and the attractors between them."""

from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from neurodyn.analysis.continuation.charts.event_curves import LEFT, EventCurve, event_curve
from neurodyn.analysis.continuation.charts.joining import joined
from neurodyn.analysis.continuation.charts.regions import (
    Region,
    attractors_at,
    cells_between,
    labelled,
    regions_of,
)
from neurodyn.analysis.continuation.curves import Point
from neurodyn.analysis.continuation.cycles.branches import Cycles
from neurodyn.analysis.continuation.equilibria.branches import Branches
from neurodyn.analysis.continuation.equilibria.search import branches_in_brief
from neurodyn.analysis.continuation.family import Axis, Family
from neurodyn.analysis.continuation.tracer import (
    Allowance,
    Traced,
    between,
    both_ways,
    corrected,
    distance_to_line,
)
from neurodyn.core.checks import Array
from neurodyn.core.resources import progress

# The lines along which events are sought, as the parameter that is held and its shares. They avoid
# the middle of a range, where a symmetry often makes an event special.
LINES = {
    1: (0.001, 0.13, 0.27, 0.39, 0.52, 0.64, 0.77, 0.89, 0.999),
    0: (0.001, 0.26, 0.53, 0.76, 0.999),
}
# The events of cycles that are drawn: each one's name as a curve, and the point at which it may begin.
_OF_CYCLES = {
    "fold": ("cycle_fold", "bautin"),
    "homoclinic": ("homoclinic", "bogdanov_takens"),
    "period_doubling": ("period_doubling", ""),
    "torus": ("torus", ""),
}
_WORK, _WORK_ON_A_LINE = 30.0, 0.6  # see `Curve.work`


class _Line(NamedTuple):
    held: int
    share: float
    branches: Branches


@dataclass(frozen=True, eq=False)
class Border:
    """A curve of events of one kind. `values` has a row of the two parameters for each point.

    Those of cycles are exact on nine rows of the chart, and interpolated between them.
    """

    kind: str
    values: Array


@dataclass(frozen=True, eq=False)
class SpecialPoint:
    """`kind` is cusp, bogdanov_takens or bautin."""

    kind: str
    values: Array
    state: Array


@dataclass(frozen=True, eq=False)
class Chart:
    axes: tuple[Axis, ...]
    curves: list[Border]
    special_points: list[SpecialPoint]
    regions: list[Region]
    pixels: Array  # [first, second]: each one's region, in shares of the ranges
    has_hidden_borders: bool  # whether the attractors change where no curve is drawn
    is_finished: bool


def _kept(curve: Traced[EventCurve]) -> list[Point[EventCurve]]:
    """Without a last step that has left the curve."""
    first, last = (int(end == LEFT) for end in curve.ends)
    return curve.points[first : len(curve.points) - last]


def _places(points: list[Point[EventCurve]]) -> Array:
    """Between the points too. The state and the parameters mean the same at all of them."""
    rows = [points[0].y[None], *(between(a, b, np.arange(1, 9) / 8) for a, b in pairwise(points))]
    return np.vstack(rows)


def _follow_events(plane: Family, lines: list[_Line]) -> tuple[list[Traced[EventCurve]], bool]:
    traced: list[Traced[EventCurve]] = []
    places: list[tuple[str, Array]] = []
    allowance, is_finished = Allowance(_WORK), True
    for done, (held, share, branches) in enumerate(lines):
        progress.get()("Following events", done / len(lines))
        for change in branches.changes:
            u, s = change.point.y[:-1], np.insert(change.point.y[-1:], held, share)
            place = np.append(plane.charted(u), s)
            known = (own for kind, own in places if kind == change.kind)
            if change.kind == "border" or any(distance_to_line(k, place) < 2e-3 for k in known):
                continue
            curve, y = event_curve(plane, change.kind, u, s, change.eigenvalue, 1 - held)
            seed = corrected(curve, y, np.eye(len(y))[held - 2])
            if seed and len(_kept(whole := both_ways(seed, allowance))) > 1:
                traced.append(whole)
                places.append(
                    (change.kind, np.array(list(map(curve.place, _places(_kept(whole))))))
                )
                is_finished &= whole.is_finished
    return traced, is_finished


def _stable_rows(lines: list[_Line]) -> list[Array]:
    """The stable stretches of the branches, as rows of the scaled state and both parameters."""
    return [
        np.insert(rows, rows.shape[1] - 1 + held, share, axis=1)
        for held, share, branches in lines
        for branch in branches.traced
        for is_stable, points in groupby(branch.points, lambda point: not point.unstable)
        if is_stable
        for rows in [np.array([point.y for point in points])]
    ]


def _cycles_on(line: _Line) -> Cycles:
    cycles = Cycles(line.branches, Allowance(_WORK_ON_A_LINE), splits=False)
    cycles.from_equilibria()
    cycles.follow_waiting(stable_only=True)
    return cycles


def _stable_cycles(share: float, cycles: Cycles) -> list[Array]:
    """As `_stable_rows`, with one state of each cycle."""
    rows = (
        [[*p.curve.scaled_nodes(p.y)[0], p.y[-1], share] for p in branch.points if not p.unstable]
        for branch in cycles.traced
    )
    return [np.array(own) for own in rows if own]


def _special_points(traced: list[Traced[EventCurve]]) -> list[tuple[str, Array]]:
    found: list[tuple[str, Array]] = []
    crossings = sorted(
        (one for curve in traced for one in curve.crossings), key=lambda one: one.index
    )
    for index, before, point, after in crossings:
        kind, place = point.curve.names[index], point.curve.place(point.y)
        is_pole = (
            abs(point.tests[index]) > 0.3 * abs(before.tests[index] - after.tests[index]) + 1e-6
        )
        # Where a symmetry doubles an eigenvalue, the other tests vanish with it.
        near = [k for k, y in found if np.linalg.norm(y[-2:] - place[-2:]) < 1e-4]
        is_new = kind not in near and "bogdanov_takens" not in near
        if is_new and not is_pole:
            found.append((kind, point.y))
    return found


def _cycle_curves(
    rows: dict[float, Cycles], special: list[tuple[str, Array]]
) -> list[tuple[str, Array]]:
    """Where a stable cycle ends or changes, by kind, as shares."""
    curves = []
    for kind, (name, source) in _OF_CYCLES.items():
        events = {
            share: np.unique(
                [round(c.s, 4) for c in own.changes if c.kind == kind and not c.unstable]
            ).tolist()
            for share, own in rows.items()
        }
        curves += [
            (name, line) for line in joined(events, [y[-2:] for k, y in special if k == source])
        ]
    return curves


def chart_of(plane: Family, with_cycles: bool, seed: int) -> Chart:
    lines = [
        _Line(held, s, branches_in_brief(plane.line(held, s), seed))
        for held in LINES
        for s in LINES[held]
    ]
    (traced, is_finished), n = _follow_events(plane, lines), plane.system.size
    rows = {line.share: _cycles_on(line) for line in lines if line.held == 1 and with_cycles}
    is_finished &= all(cycles.is_finished for cycles in rows.values())
    special = _special_points(traced)
    curves = [(own.points[0].curve.kind, _places(_kept(own))[:, -2:]) for own in traced]
    curves += _cycle_curves(rows, special)
    stable = _stable_rows(lines) + [own for row in rows.items() for own in _stable_cycles(*row)]
    attractors = partial(attractors_at, plane, stable=stable, seed=seed)
    labels, words, is_mixed = labelled(cells_between([line for _, line in curves]), attractors)
    borders = [
        Border(own.points[0].curve.kind, plane.values_at(np.array([p.y[-2:] for p in _kept(own)])))
        for own in traced
    ]
    borders += [Border(kind, plane.values_at(line)) for kind, line in curves[len(traced) :]]
    points = [
        SpecialPoint(
            kind,
            np.array([axis.located(s, 1e-6) for axis, s in zip(plane.axes, y[-2:], strict=True)]),
            plane.system.circle.wrapped(plane.states(y[:n])),
        )
        for kind, y in special
    ]
    return Chart(
        plane.axes, borders, points, *regions_of(plane, labels, words), is_mixed, is_finished
    )

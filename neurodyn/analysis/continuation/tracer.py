"""Follow branches of equilibria by Keller's pseudo-arclength method, and locate changes of stability.

A point is y = (state / scale, s), with s the parameter from 0 to 1.
"""

from dataclasses import dataclass, replace

import numpy as np

from neurodyn.analysis.continuation.parametrised import ParametrisedSystem
from neurodyn.analysis.flows.limit_sets.invariant_sets import distance_to_path
from neurodyn.analysis.flows.root_search import locate, widened
from neurodyn.core.checks import Array
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.resources import progress
from neurodyn.solvers import newton, stability
from neurodyn.solvers.stability import finite

_LONGEST = 0.015
_MOST_STEPS, MOST_BRANCHES = 3000, 100
# Growth per slowest time constant. It is far below `stability.MARGINAL`, as events are bisected on it.
_UNSTABLE = 1e-11
_PROBE = 1e-5  # along a branch: wider than the differences that give a Python rule's Jacobian

_CORRECTOR = newton.Criteria(iterations=25, residual=1e-9, exact=1e-15)


@dataclass(frozen=True, eq=False)
class Point:
    y: Array
    tangent: Array
    eigenvalues: Array
    unstable: int


class Tracer:
    def __init__(self, parametrised: ParametrisedSystem) -> None:
        self.parametrised, self.is_map = parametrised, not parametrised.middle.is_flow
        self.branches: list[list[Point]] = []
        self.events: list[tuple[str, Point]] = []
        self.unfinished = 0  # branches that could not be followed to an end
        # A stride that clears a kink. Differences blur one, where they give the Jacobian.
        self._corner = max(1e-7, 1e3 * parametrised.middle.system.dynamics.jacobian_error)

    def _near(self, y: Array, other: Array) -> Array:
        """The same point as y, with its angles as near to the other's as can be."""
        scale, circle = self.parametrised.scale, self.parametrised.middle.system.circle
        return np.append(circle.near(y[:-1] * scale, other[:-1] * scale) / scale, y[-1])

    def _apart(self, y: Array, other: Array) -> float:
        return float(np.linalg.norm(self._near(y, other) - other))

    def _charted(self, rows: Array) -> Array:
        scale, circle = self.parametrised.scale, self.parametrised.middle.system.circle
        return np.column_stack([circle.charted(rows[:, :-1] * scale, scale), rows[:, -1]])

    def _jacobian(self, y: Array) -> Array:
        scale = self.parametrised.scale
        system = self.parametrised.at(float(y[-1]))
        return finite(to_dense(system.jacobian(0.0, y[:-1] * scale, scale)))

    def _equations(self, y: Array) -> tuple[Array, Array]:
        """The residual and its derivative by y, with each row brought to a common size."""
        scale, s = self.parametrised.scale, float(y[-1])
        nudge = 1e-7 if s < 0.5 else -1e-7
        here, near = (self.parametrised.at(at).motion(y[:-1] * scale) for at in (s, s + nudge))
        by_state = (
            self._jacobian(y) - self.parametrised.middle.system.neutral * np.eye(len(scale))
        ) * scale
        sizes = np.abs(by_state).sum(axis=1) + scale / self.parametrised.middle.scales.slow
        return here / sizes, np.column_stack([by_state, (near - here) / nudge]) / sizes[:, None]

    def corrected(self, guess: Array, normal: Array) -> Point | None:
        """The point of a branch on the plane through `guess`, with its tangent on `normal`'s side."""
        matrix = np.empty(0)

        def equations(y: Array) -> newton.Linearised | None:
            nonlocal matrix
            if not -0.02 < y[-1] < 1.02 or not np.abs(y).max() < 1e6:
                return None
            residual, matrix = self._equations(y)
            return np.append(residual, 0), np.vstack([matrix, normal])

        y = newton.solve(equations, guess, 1.0, _CORRECTOR)
        return self._point(y, matrix, normal) if np.isfinite(y).all() else None

    def _point(self, y: Array, matrix: Array, side: Array) -> Point:
        tangent = np.linalg.svd(matrix)[2][-1]
        eigenvalues = np.linalg.eigvals(self._jacobian(y)).astype(complex)
        growth = self.parametrised.middle.system.growth_rates(eigenvalues)
        unstable = int(np.sum(growth > _UNSTABLE / self.parametrised.middle.scales.slow))
        return Point(
            y,
            tangent * (np.sign(tangent @ side) or 1),
            eigenvalues[np.argsort(np.abs(growth))],
            unstable,
        )

    def _past_a_corner(self, point: Point) -> Point | None:
        """At a kink the branch turns sharply. It goes on along the tangent of the far side."""
        beyond = point.y + self._corner * point.tangent
        turned = np.linalg.svd(self._equations(beyond)[1])[2][-1]
        for direction in sorted((turned, -turned), key=lambda d: -d @ point.tangent):
            found = self.corrected(point.y + self._corner * direction, direction)
            if (
                found
                and abs(found.tangent @ turned) > 1 - 1e-6
                and found.tangent @ point.tangent > -1 + 1e-9
            ):
                return found
        return None

    def _jumps(self, a: Point, b: Point, back: Array, on: Array) -> bool:
        """Whether the eigenvalue that changes stability between two close points leaps, as at a kink.

        One that crosses smoothly changes ten times as much over ten times the distance.
        """
        middle, rank = self.parametrised.middle, min(a.unstable, b.unstable)

        def growth(y: Array) -> float:
            eigenvalues = np.linalg.eigvals(self._jacobian(y)).astype(complex)
            return float(np.sort(middle.system.growth_rates(eigenvalues))[-1 - rank])

        near, far = (
            abs(growth(b.y + distance * on) - growth(a.y + distance * back))
            for distance in (_PROBE, 10 * _PROBE)
        )
        return near > 0.7 * far and near * middle.scales.slow > stability.MARGINAL

    def _kind(self, eigenvalue: complex, turns: bool) -> str:
        """Of the event at which this eigenvalue has just crossed, and the branch `turns` back or not."""
        real_within = 1e-5
        if not self.is_map:
            real_within = 1e-5 / self.parametrised.middle.scales.slow + 1e-3 * abs(eigenvalue.real)
        if abs(eigenvalue.imag) > real_within:
            return "hopf"
        if self.is_map and eigenvalue.real < 0:
            return "flip"
        return "fold" if turns else "branch"

    def _locate(self, before: Point, after: Point) -> None:
        """Bisect down to each change in the number of unstable eigenvalues, and name it."""
        pending = [(before, after)]
        while pending:
            a, b = pending.pop()
            length = np.linalg.norm(b.y - a.y)
            middle = (
                self.corrected((a.y + b.y) / 2, (b.y - a.y) / length) if length > 1e-9 else None
            )
            if middle and np.linalg.norm(middle.y - (a.y + b.y) / 2) < length / 2:
                pending += [
                    (p, q) for p, q in ((a, middle), (middle, b)) if p.unstable != q.unstable
                ]
                continue
            crossing = max((a, b), key=lambda point: point.unstable)
            growth = self.parametrised.middle.system.growth_rates(crossing.eigenvalues)
            value = crossing.eigenvalues[np.argmax(growth > 0)]
            sizes = np.linalg.svd(self._equations(a.y)[1], compute_uv=False)
            turns = before.tangent[-1] * after.tangent[-1] < 0 and sizes[-1] > 1e-5
            kind = self._kind(value, turns)
            if self._jumps(a, b, -before.tangent, after.tangent):
                kind = "fold" if turns else "border"
            if -1e-9 <= a.y[-1] <= 1 + 1e-9 and all(
                self._apart(a.y, known.y) > 1e-4 for _, known in self.events
            ):
                self.events.append(
                    (kind, Point(a.y, before.tangent, np.array([value]), a.unstable))
                )

    def _one_way(self, start: Point) -> tuple[list[Point], bool]:
        """The points from `start` along its tangent, and whether they close into a loop."""
        points, step = [start], _LONGEST / 8
        for _ in range(_MOST_STEPS):
            here = points[-1]
            end = float(here.tangent[-1] > 0)
            if abs(here.y[-1] - end) < 1e-12 or np.abs(here.y).max() > 300:
                return points, False
            reach = (end - here.y[-1]) / here.tangent[-1] if here.tangent[-1] else np.inf
            guess = here.y + min(step, reach) * here.tangent
            found = self.corrected(
                guess, here.tangent if reach > step else np.eye(len(guess))[-1] * (2 * end - 1)
            )
            smooth = (
                found
                and found.tangent @ here.tangent > 0.99
                and np.linalg.norm(found.y - guess) < 0.2 * step
            )
            if not smooth and step > self._corner / 100:
                step /= 3
                continue
            if not (found := found if smooth else self._past_a_corner(here)):
                break
            if found.unstable != here.unstable:
                self._locate(here, found)
            if (
                len(points) > 10
                and self._apart(found.y, start.y) < step
                and found.tangent @ start.tangent > 0.9
            ):
                return [*points, replace(start, y=self._near(start.y, found.y))], True
            points.append(found)
            step = min(max(2 * step, 1e-5), _LONGEST * max(1, np.abs(found.y[:-1]).max()))
        self.unfinished += 1
        return points, False

    def trace(self, seed: Point | None) -> None:
        if (
            seed is None
            or len(self.branches) >= MOST_BRANCHES
            or not -1e-13 <= seed.y[-1] <= 1 + 1e-13
        ):
            return
        for branch in self.branches:
            path = self._charted(np.array([point.y for point in branch]))
            gap = distance_to_path(np.vstack([path, path[-2:0:-1]]), 1.0, True)
            if gap(self._charted(seed.y[None]), 1e-3)[0] < 1e-3:
                return
        progress.get()("Following branches", len(self.branches) / (len(self.branches) + 3))
        ahead, closed = self._one_way(seed)
        behind = (
            []
            if closed
            else self._one_way(Point(seed.y, -seed.tangent, seed.eigenvalues, seed.unstable))[0]
        )
        self.branches.append([*behind[:0:-1], *ahead])

    def _switch(self, point: Point) -> None:
        """Set out along the other branches that cross here."""
        _, sizes, rows = np.linalg.svd(self._equations(point.y)[1])
        null = rows[-max(2, 1 + int(np.sum(sizes < 1e-4))) :]
        mixtures = np.vstack(
            [
                np.eye(len(null)),
                np.random.default_rng(0).standard_normal(
                    (4 * (len(null) - 2) * len(null), len(null))
                ),
            ]
        )
        for direction in mixtures @ null:
            direction = direction - (direction @ point.tangent) * point.tangent
            if (length := np.linalg.norm(direction)) > 0.3:
                for side in (1, -1):
                    self.trace(
                        self.corrected(
                            point.y + 0.01 * side * direction / length, side * direction / length
                        )
                    )

    def run(self, seed: int) -> None:
        """Start from every equilibrium at several values, which also finds closed loops."""
        along, switched = np.eye(len(self.parametrised.scale) + 1)[-1], 0
        for s in (0.0, 1.0, 0.4871, 0.2377, 0.7529):
            solver = self.parametrised.solver_at(s)
            free = solver.system.network and not solver.system.dynamics.is_bounded
            for state in locate(widened(solver) if free else solver, 60, seed)[0]:
                self.trace(self.corrected(np.append(state / self.parametrised.scale, s), along))
                while switched < len(self.events):
                    kind, point = self.events[switched]
                    switched += 1
                    if kind in ("branch", "border"):
                        self._switch(point)

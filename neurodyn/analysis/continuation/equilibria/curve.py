"""The curve of a flow's equilibria or a map's fixed points. A point is y = (scaled state, s)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurodyn.analysis.continuation.curves import Crossing, Curve, Linearised, Point, by_matrix
from neurodyn.analysis.continuation.family import Family
from neurodyn.analysis.continuation.tracer import corrected
from neurodyn.core.checks import Array
from neurodyn.solvers import stability

FAR = "far"  # how a branch ends that runs off
_FARTHEST = 300.0  # in scales
_PROBE = 1e-5  # along a branch: wider than the differences that give a Python rule's Jacobian
_AT_END = 1e-8  # of the range
_INSIDE = 1e-3  # the way along a branch from its end, at which a test is compared
_REAL = 1e-5  # turning per time constant or step, below which an eigenvalue is real


@dataclass(frozen=True, eq=False)
class Equilibria(Curve):
    """Its tests are the eigenvalues' rates of growth, largest first."""

    family: Family

    @property
    def noise(self) -> float:
        return max(1e-11, self.family.accuracy)

    @property
    def work(self) -> float:
        size, family = self.family.system.size, self.family
        return (1e-3 if family.series else 1e-2 + 1e-3 * size) + 4e-7 * size**2 + 2e-9 * size**3

    def _equations(self, y: Array) -> tuple[Array, Array, Array]:
        """The residual, its derivative by y, and the Jacobian."""
        family, u = self.family, y[None, :-1]
        values, [jacobian], [by_parameter] = family.slopes(u, y[-1:])
        matrix = np.hstack([jacobian - family.system.neutral * np.eye(len(jacobian)), by_parameter])
        return family.motion(u, values)[0], matrix, jacobian

    def _spectrum(self, jacobian: Array) -> tuple[Array, Array]:
        """A centre counts as stable."""
        eigenvalues = np.linalg.eigvals(stability.finite(jacobian)).astype(complex)
        growth = self.family.system.growth_rates(eigenvalues)
        growth[(np.abs(growth) < self.noise) & (np.abs(eigenvalues.imag) > _REAL)] -= 2 * self.noise
        order = np.argsort(-growth)
        return growth[order], eigenvalues[order]

    def is_centre(self, point: Point["Equilibria"]) -> bool:
        return bool(-3 * self.noise < point.tests[0] < 0 and abs(point.spectrum[0].imag) > _REAL)

    def linearised(self, y: Array) -> Linearised | None:
        residual, matrix, jacobian = self._equations(y)
        if not np.isfinite(matrix.sum() + residual.sum()):
            return None
        return Linearised(*by_matrix(residual, matrix), lambda: self._spectrum(jacobian))

    def place(self, y: Array) -> Array:
        """Also of rows."""
        return np.concatenate([self.family.charted(y[..., :-1]), y[..., -1:]], axis=-1)

    def null_space(self, y: Array, least: float) -> Array:
        """Rows along which the equations change by less than `least`; there is always one."""
        matrix = np.nan_to_num(self._equations(y)[1], posinf=0, neginf=0)
        _, sizes, rows = np.linalg.svd(matrix / (np.abs(matrix).sum(axis=1) + 1e-3)[:, None])
        return np.asarray(rows[-1 - np.count_nonzero(sizes < least) :])

    def reach(self, point: Point["Equilibria"]) -> float:
        return self.longest * max(1.0, float(np.abs(point.y[:-1]).max()))

    def skips(self, here: Point["Equilibria"], there: Point["Equilibria"]) -> bool:
        """A steep unit is flat on either side of its bend, and the branch may be in line there."""
        one, other = (np.arcsinh(self.family.drives(y[:-1], y[-1:])) for y in (here.y, there.y))
        return bool(np.any((np.abs(one - other) > 0.7) & (np.minimum(one * other, 50) < 15)))

    def past_a_corner(self, point: Point["Equilibria"]) -> Point["Equilibria"] | None:
        """At a kink the branch turns sharply. It goes on along the tangent of the far side."""
        [turned] = self.null_space(point.y + self.corner * point.tangent, 0.0)
        for direction in sorted((turned, -turned), key=lambda d: -d @ point.tangent):
            found = corrected(self, point.y + self.corner * direction, direction)
            if (
                found
                and abs(found.tangent @ turned) > 1 - 1e-6
                and found.tangent @ point.tangent > -1 + 1e-9
            ):
                return found
        return None

    def ending(self, points: Sequence[Point["Equilibria"]]) -> str:
        return FAR if np.abs(points[-1].y).max() > _FARTHEST else ""

    def _jumps(self, crossing: Crossing["Equilibria"]) -> bool:
        """Whether the eigenvalue leaps, as at a kink.

        One that crosses smoothly changes ten times as much over ten times the distance.
        """
        if self.family.system.dynamics.is_smooth:
            return False
        index, before, point, after = crossing

        def growth(y: Array) -> float:
            return float(self._spectrum(self._equations(y)[2])[0][index])

        near, far = (
            abs(growth(point.y + way * after.tangent) - growth(point.y - way * before.tangent))
            for way in (_PROBE, 10 * _PROBE)
        )
        return near > 0.7 * far and near > 10 * stability.MARGINAL

    def kind_of(self, crossing: Crossing["Equilibria"]) -> str:
        if self._jumps(crossing):
            return "fold" if crossing.turns else "border"
        return self._kind(crossing.point.spectrum[crossing.index], crossing.turns)

    def _kind(self, value: complex, turns: bool) -> str:
        if abs(value.imag) > max(_REAL, 3 * np.sqrt(self.family.accuracy)):
            return "hopf"
        if not self.family.system.is_flow and value.real < 0:
            return "flip"
        return "fold" if turns else "branch"

    def event_at_end(self, point: Point["Equilibria"]) -> tuple[str, int] | None:
        """Its kind and its test, if one vanishes just where the range ends, and so changes no sign."""
        if min(abs(point.y[-1]), abs(point.y[-1] - 1)) > _AT_END:
            return None
        index = int(np.argmin(np.abs(point.tests)))
        inward = point.tangent * (1 if point.tangent[-1] * (0.5 - point.y[-1]) > 0 else -1)
        inside = self._spectrum(self._equations(point.y + _INSIDE * inward)[2])[0]
        change = abs(inside[index] - point.tests[index])
        way = _INSIDE * abs(point.tests[index]) / (change + 1e-300)  # along the branch, to the zero
        if change < 10 * self.noise or way * (abs(inward[-1]) + way) > max(_AT_END, self.tolerance):
            return None
        is_meeting = len(self.null_space(point.y, 1e-4)) > 1
        return self._kind(point.spectrum[index], turns=not is_meeting), index

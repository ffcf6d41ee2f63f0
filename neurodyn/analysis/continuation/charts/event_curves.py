"""The curves along which a fold, a branch point, a flip or a Hopf point moves in two parameters.

A point is y = (scaled state, one or two vectors, perhaps a number, s1, s2). With J the Jacobian less a
map's identity, the equations beside rest are these:

    fold, flip    J v = 0, or −2v
    branch        J v = 0 and J w + ∂f/∂s1 = 0, with the number as a push that unfolds it
    Hopf          J v = w and J w = −κ v; for a map, the same with a pair on the unit circle

The last stays regular where the frequency √κ falls to zero, at a Bogdanov–Takens point.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from neurodyn.analysis.continuation.curves import Curve, Linearised, Point, by_matrix
from neurodyn.analysis.continuation.equilibria.normal_forms import (
    critical_pair,
    lyapunov_coefficient,
)
from neurodyn.analysis.continuation.family import Family
from neurodyn.analysis.continuation.tracer import corrected
from neurodyn.core.checks import Array

_VECTOR = 0.02  # what a vector of length 1 counts as, in y
_NUDGE = 1e-5
LEFT = "left"  # how a curve ends where it stops being one of its kind


@dataclass(frozen=True, eq=False)
class EventCurve(Curve):
    """`basis` has the rows against which v is normalised, and `push` is near the left null vector.

    `pace` is about the frequency of a flow's Hopf point, in which J is measured.
    """

    family: Family
    kind: str
    basis: Array
    push: Array
    pace: float = 1.0
    along: int = 0  # the parameter along which the branches cross at a branch point

    longest = 0.05

    @property
    def noise(self) -> float:
        return 1e-9

    @property
    def tolerance(self) -> float:
        return max(1e-7 if self.kind == "branch" else 1e-9, super().tolerance)

    @property
    def corner(self) -> float:
        return 1e-5

    @property
    def work(self) -> float:
        size = self.family.system.size
        return (4e-3 if self.family.series else 0.1) + 3e-6 * size**2 + 2e-8 * size**3

    def parts(self, y: Array) -> tuple[Array, Array, float, Array]:
        """The state, the vectors as rows, the number, and the parameters."""
        n, paired = self.family.system.size, self.kind in ("hopf", "branch")
        vectors = y[n : (2 + paired) * n].reshape(-1, n) / _VECTOR
        return y[:n], vectors, y[-3] / _VECTOR if paired else 0.0, y[-2:]

    def _shifted(self, jacobians: Array) -> Array:
        shift = -1 if self.kind == "flip" else self.family.system.neutral
        return np.asarray((jacobians - shift * np.eye(jacobians.shape[-1])) / self.pace)

    def _mixing(self, number: float) -> Array:
        """What J takes each vector to, in terms of the vectors."""
        if self.kind != "hopf":
            return np.zeros((1 + (self.kind == "branch"),) * 2)
        return np.array([[0, 1], [-number, 0 if self.family.system.is_flow else -number]])

    def _residuals(self, u: Array, vectors: Array, number: float, s: Array) -> tuple[Array, Array]:
        """Of rest and of each vector, as rows, with the Jacobian."""
        family, rows = self.family, u[None]
        rest, [jacobian] = family.motion(rows, family.values(rows, s)), family.jacobians(rows, s)
        moved = vectors @ self._shifted(jacobian).T - self._mixing(number) @ vectors
        if self.kind == "branch":
            step = _NUDGE * np.eye(2)[self.along]
            ahead, behind = (family.values(rows, s + way) for way in (step, -step))
            rest, moved[1] = (
                rest + number * self.push,
                moved[1] + (ahead - behind)[0] / (2 * _NUDGE),
            )
        return np.vstack([rest, moved]), jacobian

    def linearised(self, y: Array) -> Linearised | None:
        family, (u, vectors, number, s) = self.family, self.parts(y)
        (count, n), (residuals, jacobian) = vectors.shape, self._residuals(u, vectors, number, s)
        matrix = np.zeros((len(y) - 1, len(y)))
        matrix[:n, :n] = jacobian - family.system.neutral * np.eye(n)
        near = family.jacobians(u + _NUDGE * np.vstack([vectors, -vectors]), s)
        bends = (near[:count] - near[count:]) / (2 * _NUDGE * self.pace)  # ∂(J v)/∂u = ∂J/∂v
        if self.kind == "branch":
            ahead = family.jacobians(u[None], s + _NUDGE * np.eye(2)[self.along])[0]
            bends[1] += (ahead - jacobian) / _NUDGE
        own = slice(n, (1 + count) * n)
        matrix[own, :n] = bends.reshape(-1, n)
        blocks = np.kron(np.eye(count), self._shifted(jacobian))
        matrix[own, own] = (blocks - np.kron(self._mixing(number), np.eye(n))) / _VECTOR
        for k in range(-1 - count, 0):
            step = np.zeros(3)
            step[k] = 1e-6 if y[k] < 0.5 else -1e-6
            moved = self._residuals(u, vectors, number + step[0] / _VECTOR, s + step[1:])[0]
            matrix[: own.stop, k] = (moved - residuals).ravel() / step[k]
        norms = np.kron(np.eye(count), self.basis) if self.kind == "branch" else self.basis
        matrix[own.stop :, n : n + norms.shape[1]] = norms / _VECTOR
        gaps = norms @ vectors.ravel()[: norms.shape[1]] - np.eye(count)[0]
        if not np.isfinite(matrix.sum()):
            return None
        return Linearised(
            *by_matrix(np.append(residuals, gaps), matrix),
            lambda: (self._tests(y, jacobian, bends[0]), np.linalg.eigvals(jacobian)),
        )

    def _left(self, jacobian: Array, v: Array) -> Array:
        """The left null vector, on the side of `push`."""
        bordered = np.block([[self._shifted(jacobian).T, v[:, None]], [self.push, 0]])
        left = np.linalg.lstsq(bordered, np.eye(len(bordered))[-1])[0][:-1]
        return np.asarray(left / np.linalg.norm(left))

    def eigenvalue(self, y: Array) -> complex:
        """Of a Hopf point."""
        number = self.parts(y)[2]
        if self.family.system.is_flow:
            return complex(1j * self.pace * np.sqrt(max(number, 0)))
        return complex(np.exp(1j * np.arccos(np.clip(1 - number / 2, -1, 1))))

    @property
    def names(self) -> tuple[str, ...]:
        """Of the points at which each test is zero."""
        if self.kind == "hopf":
            return "bogdanov_takens", "bautin"
        return ("bogdanov_takens", "cusp") if self.kind == "fold" else ()

    def _tests(self, y: Array, jacobian: Array, bend: Array) -> Array:
        u, [v, *_], number, s = self.parts(y)
        if self.kind == "fold":
            return np.asarray(self._left(jacobian, v) @ np.column_stack([v, bend @ v]))
        if self.kind != "hopf":
            return np.zeros(0)
        coefficient, error = lyapunov_coefficient(self.family, u, s, self.eigenvalue(y))
        is_clear = number > 0 and abs(coefficient) > 2 * error
        return np.array([number, np.arcsinh(coefficient) * is_clear if number > 0 else np.nan])

    def place(self, y: Array) -> Array:
        return np.append(self.family.charted(y[: self.family.system.size]), y[-2:])

    def adapted(self, point: Point[Self]) -> Point[Self]:
        """With its vectors of length 1 again."""
        u, vectors, number, s = self.parts(point.y)
        [jacobian], push = self.family.jacobians(u[None], s), self.push
        if self.kind != "hopf":
            push = self._left(jacobian, vectors[0])
        curve, y = replace(self, push=push).through(u, vectors, number, s)
        normal = point.tangent.copy()
        normal[len(u) : -2] = 0
        return corrected(curve, y, normal) or point

    def through(self, u: Array, vectors: Array, number: float, s: Array) -> tuple[Self, Array]:
        """The curve whose basis suits these vectors, and its point with them."""
        if self.kind == "hopf":
            # In their plane, the vector that J moves most is furthest from being an eigenvector.
            plane, upper = np.linalg.qr(vectors.T)
            within = upper @ self._mixing(number).T @ np.linalg.inv(upper)
            turn = np.linalg.svd(within)[2]
            basis = turn @ plane.T
            vectors = np.array([basis[0], plane @ within @ turn[0]])
        else:
            basis = vectors[:1] / np.linalg.norm(vectors[0])
            vectors = np.vstack([basis, vectors[1:] - vectors[1:] @ basis.T @ basis])
        own = np.append(vectors, [number] * (len(vectors) - 1))
        return replace(self, basis=basis), np.concatenate([u, _VECTOR * own, s])

    def ending(self, points: Sequence[Point[Self]]) -> str:
        u, _, number, _ = self.parts(points[-1].y)
        is_over = number < 0 or (number > 4 and not self.family.system.is_flow)
        has_left = is_over if self.kind == "hopf" else abs(number) > 1e-6
        return LEFT if has_left or np.abs(u).max() > 300 else ""


def event_curve(
    family: Family, kind: str, u: Array, s: Array, eigenvalue: complex, along: int
) -> tuple[EventCurve, Array]:
    """Through an event that was found along one of the parameters."""
    _, [jacobian], [by_parameter] = family.slopes(u[None], s)
    value, right, left = critical_pair(jacobian, eigenvalue)
    is_flow, push = family.system.is_flow, left.real / np.linalg.norm(left.real)
    pace = abs(value) if kind == "hopf" and is_flow else 1.0
    curve, vectors, number = (
        EventCurve(family, kind, right[None], push, pace, along),
        [right.real],
        0.0,
    )
    if kind == "hopf":
        vectors.append(((value - family.system.neutral) * right).real / pace)
        number = 1.0 if is_flow else 2 - 2 * value.real
    elif kind == "branch":
        shifted = jacobian - family.system.neutral * np.eye(len(u))
        vectors.append(np.linalg.lstsq(shifted, -by_parameter[:, along], 1e-6)[0])
    return curve.through(u, np.array(vectors), number, s)

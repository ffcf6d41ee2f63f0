"""Curves of periodic orbits: what all of them share, and those of maps.

A point is y = (nodes/√count, a flow's period as a log, s). Its tests are the logs of the sizes of its
Floquet multipliers, largest first.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from neurodyn.analysis.continuation.curves import Curve, Linearised, Point
from neurodyn.analysis.continuation.cycles import chains
from neurodyn.analysis.continuation.family import Family
from neurodyn.core.checks import Array

SHRUNK = "shrunk"  # how a branch ends on an equilibrium, or on a cycle of a shorter period
BORN = 4e-3  # the size at which an orbit is taken up beside the one that it comes from


@cache
def _projection(size: int) -> Array:
    return np.random.default_rng(0).normal(0, size**-0.5, (2, size))


class Orbit(Curve):
    longest, straight, same = 0.12, 0.97, 4e-3
    extras: int  # the unknowns after the nodes

    @property
    def noise(self) -> float:
        return max(1e-6, 1e3 * self.family.accuracy)

    @property
    def doubt(self) -> float:
        return max(1e-4, self.noise)

    @property
    def birth(self) -> float:
        """How far from the orbit that it splits off from a branch is taken up."""
        return BORN

    @abstractmethod
    def local(self, y: Array) -> tuple[Array, Array, Array]:
        """What `chains.solved` takes, in plain nodes; the residual; and the rule at the nodes."""

    @abstractmethod
    def period(self, y: Array) -> float:
        """In the family's time, or in steps."""

    @abstractmethod
    def path(self, y: Array) -> Array:
        """Scaled states along one lap, enough to show its extremes."""

    @abstractmethod
    def size(self, y: Array) -> float:
        """How far it is from an equilibrium, and from an orbit of a shorter period."""

    @abstractmethod
    def doubled(self, y: Array) -> tuple[Self, Array]:
        """The same orbit, taken twice."""

    def nodes(self, y: Array) -> Array:
        """As rows."""
        rows = y[: -self.extras].reshape(-1, self.family.system.size)
        return np.asarray(rows * np.sqrt(len(rows)))

    def scaled_nodes(self, y: Array) -> Array:
        """As scaled states, if they are in other coordinates."""
        return self.nodes(y)

    def twice_along(self, tangent: Array) -> Array:
        """The tangent of the curve that this one doubles, as one of its own."""
        return np.append(np.tile(tangent[: -self.extras], 2) / np.sqrt(2), tangent[-self.extras :])

    def _solve(self, local: Array, rates: Array, normal: Array) -> tuple[Array, Array]:
        """A flow's step is at right angles to its own motion, which fixes the phase."""
        weights, borders = np.ones(len(normal)), np.zeros((self.extras, len(normal)))
        weights[: rates.size] = len(rates) ** -0.5
        borders[0, : rates.size] = rates.ravel() / (np.linalg.norm(rates) + 1e-300)
        borders[-1] = normal
        step, tangent = chains.solved(local, self.family.system.size, borders * weights)
        return step * weights, tangent * weights

    def linearised(self, y: Array) -> Linearised | None:
        (local, residual, rates), n = self.local(y), self.family.system.size
        if not np.isfinite(local.sum()):
            return None

        def inspect() -> tuple[Array, Array]:
            links = local[:, -n:, :n]
            if self.family.system.is_flow:
                links = chains.across_the_flow(links, rates.reshape(len(links), -1, n)[:, -1])
            logs, values = chains.multipliers(links)
            return np.arcsinh(logs), values

        missed = float(np.abs(residual).max())
        return Linearised(missed, lambda normal: self._solve(local, rates, normal), inspect)

    def across(self, y: Array, tangent: Array) -> Array:
        """At a branch point, the way along the other branch. By one step of inverse iteration."""
        local, _, rates = self.local(y)
        local[:, :, -1] = np.random.default_rng(0).standard_normal(local.shape[:2])
        way = self._solve(local, rates, tangent)[0]
        return np.asarray(way / np.linalg.norm(way))

    def reach(self, point: Point[Self]) -> float:
        size = self.size(point.y)
        slope = (self.size(point.y + 1e-6 * point.tangent) - size) / 1e-6
        longest = min(self.longest, 0.05 / (abs(point.tangent[-1]) + 1e-9))
        return min(longest, 0.7 * size / -slope if slope < 0 else 3 * size / (slope + 1e-9))

    def skips(self, here: Point[Self], there: Point[Self]) -> bool:
        """A large multiplier may change its sign in one step, and so pass both −1 and 1 unseen."""

        def parities(point: Point[Self]) -> Array:
            real = point.spectrum.real[(point.tests > self.noise) & (point.spectrum.imag == 0)]
            return np.array([np.sum(real > 0) % 2, np.sum(real < 0) % 2])

        is_short = np.linalg.norm(there.y - here.y) < 10 * self.corner
        is_even = here.unstable == there.unstable
        return bool(is_even and not is_short and np.all(parities(here) != parities(there)))

    def finer(self, point: Point[Self]) -> Point[Self]:
        """About the same point on a finer mesh, if the curve has one."""
        return point

    def ending(self, points: Sequence[Point[Self]]) -> str:
        before, last = (point.curve.size(point.y) for point in points[-2:])
        return SHRUNK if last < min(before, BORN / 2) else ""

    def moments(self, path: Array, weights: Array) -> Array:
        """The mean and spread of each state, and an area that tells a wave from its mirror image."""
        charted = self.family.charted(path)
        mean = weights @ charted
        a, b = _projection(len(mean)) @ (charted - mean).T
        area = (a @ np.roll(b, 1) - b @ np.roll(a, 1)) / 30
        return np.concatenate([mean, np.sqrt(weights @ (charted - mean) ** 2), [area]])


@dataclass(frozen=True, eq=False)
class MapOrbit(Orbit):
    family: Family
    count: int  # of its points

    extras = 1
    longest = 0.05

    @property
    def work(self) -> float:
        size, family = self.family.system.size, self.family
        each = 2e-5 + 5e-9 * size**3 if family.series else 1e-2 + 1e-3 * size
        return 2e-3 + self.count * each

    @property
    def birth(self) -> float:
        return 2 * BORN / self.count

    def local(self, y: Array) -> tuple[Array, Array, Array]:
        nodes = self.nodes(y)
        values, by_state, by_parameter = self.family.slopes(np.roll(nodes, 1, axis=0), y[-1:])
        residual = self.family.gap(values, nodes)
        return np.concatenate([by_state, by_parameter, residual[:, :, None]], 2), residual, values

    def period(self, y: Array) -> float:
        return self.count

    def path(self, y: Array) -> Array:
        return self.nodes(y)

    def size(self, y: Array) -> float:
        nodes, shifts = self.nodes(y), [k for k in range(1, self.count) if self.count % k == 0]
        gaps = (self.family.gap(np.roll(nodes, shift, axis=0), nodes) for shift in shifts)
        # The finest split of a cascade narrows with each doubling.
        return float(min(map(np.linalg.norm, gaps)) * np.sqrt(self.count) / 4)

    def place(self, y: Array) -> Array:
        moments = self.moments(self.nodes(y), np.full(self.count, 1 / self.count))
        return np.append(moments, [self.count, y[-1]])

    def doubled(self, y: Array) -> tuple["MapOrbit", Array]:
        return replace(self, count=2 * self.count), self.twice_along(y)


def map_orbit(family: Family, nodes: Array, s: float) -> tuple[MapOrbit, Array]:
    return MapOrbit(family, len(nodes)), np.append(nodes / np.sqrt(len(nodes)), s)

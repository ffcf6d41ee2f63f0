"""What the tracer follows: a `Curve`, and its points.

A point is a vector y, scaled so that plain distances mean something. Its last entries are the
parameters, which run from 0 to 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from neurodyn.analysis.continuation.family import Family
from neurodyn.core.checks import Array

_SINGULAR = 1e-9  # the least singular value that counts


class Linearised(NamedTuple):
    """A curve's equations near a point."""

    missed: float  # the largest residual
    solve: Callable[[Array], tuple[Array, Array]]  # Newton's step across a normal, and the tangent
    inspect: Callable[[], tuple[Array, Array]]  # the test functions, and the spectrum behind them


C = TypeVar("C", bound="Curve")


C_co = TypeVar("C_co", bound="Curve", covariant=True)


@dataclass(frozen=True, eq=False)
class Point(Generic[C_co]):
    """A curve may change its mesh as it goes, so each point has the curve that gives y its meaning."""

    curve: C_co
    y: Array
    tangent: Array
    tests: Array
    spectrum: Array

    @property
    def unstable(self) -> int:
        """On a branch, where the tests are rates of growth."""
        return int(np.count_nonzero(self.tests > self.curve.noise))

    def reversed(self) -> Self:
        return replace(self, tangent=-self.tangent)


class Crossing(NamedTuple, Generic[C]):
    """Test function `index` changes its sign at `point`. The other two lie just beside that."""

    index: int  # type: ignore[assignment]
    before: Point[C]
    point: Point[C]
    after: Point[C]

    @property
    def turns(self) -> bool:
        """Whether the parameter turns back there."""
        return bool(self.before.tangent[-1] * self.after.tangent[-1] < 0)


class Curve(ABC):
    """One equation fewer than unknowns, and test functions whose zeros are events."""

    family: Family

    longest: ClassVar[float] = 0.03  # step
    straight: ClassVar[float] = 0.99  # the least cosine between one tangent and the next
    same: ClassVar[float] = 1e-3  # the distance between places that are taken for one

    @abstractmethod
    def linearised(self, y: Array) -> Linearised | None:
        """None where the equations have no value."""

    @abstractmethod
    def place(self, y: Array) -> Array:
        """A short vector that is the same for all ways of writing that point."""

    @property
    def noise(self) -> float:
        """Of a test function."""
        return 0.0

    @property
    def doubt(self) -> float:
        """The size that a test must reach for its sign to be believed."""
        return self.noise

    @property
    def tolerance(self) -> float:
        """The step at which Newton's method has converged."""
        return max(1e-9, 30 * self.family.accuracy, 100 * self.family.rounding)

    @property
    def corner(self) -> float:
        """A stride that clears a kink. Differences blur one, where they give the Jacobian."""
        return max(1e-7, 1e3 * self.family.accuracy)

    @property
    def work(self) -> float:
        """About the seconds that a step takes. It is counted, so that results repeat."""
        return 1e-3

    def adapted(self, point: Point[Self]) -> Point[Self]:
        """The same point, in the terms that suit the next step."""
        return point

    def reach(self, point: Point[Self]) -> float:
        """The longest step from there."""
        return self.longest

    def skips(self, here: Point[Self], there: Point[Self]) -> bool:
        """Whether a step may have passed over a feature without showing it."""
        return False

    def past_a_corner(self, point: Point[Self]) -> Point[Self] | None:
        return None

    def ending(self, points: Sequence[Point[Self]]) -> str:
        """Why the path ends with these points, if it does."""
        return ""


def by_matrix(
    residual: Array, matrix: Array
) -> tuple[float, Callable[[Array], tuple[Array, Array]]]:
    """The first two parts of `Linearised`, from the derivative as one matrix."""
    sizes = np.abs(matrix).sum(axis=1) + 1e-3
    matrix, sides = matrix / sizes[:, None], np.zeros((len(residual) + 1, 3))
    sides[:-1, 0], sides[-1, 1], sides[:-1, 2] = (
        -residual / sizes,
        1.0,
        np.cos(np.arange(len(sizes)) ** 2),
    )

    def solve(normal: Array) -> tuple[Array, Array]:
        bordered = np.vstack([matrix, normal])
        with suppress(np.linalg.LinAlgError):
            step, tangent, probe = np.linalg.solve(bordered, sides).T
            if np.abs(probe).max() < 0.1 / _SINGULAR:
                return step, tangent
        # Where branches meet, the curve keeps its way in the directions that the equations leave open.
        sides[:, 1] -= bordered @ normal
        step, turn, _ = np.linalg.lstsq(bordered, sides, _SINGULAR)[0].T
        if np.abs(matrix @ (normal + turn)).max() > 1e3 * _SINGULAR:
            raise np.linalg.LinAlgError("the curve runs within the plane")
        return step, normal + turn

    return float(np.abs(sides[:, 0]).max()), solve

"""The coordinates in which a flow's cycle is collocated.

A population that dips deeply is taken by its logarithm, and a share by its logit. Polynomials could
not hold the depth of the dip otherwise, and that depth sets the period.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurodyn.analysis.continuation.family import Family, Slopes
from neurodyn.core.checks import Array

_E_FOLD = 0.1  # what it counts as, beside a state's moving by its scale
# Of its greatest value and of its scale, the least value below which a logarithm is taken.
_DIPS, _SMALL = 0.3, 0.05
_ROUNDING = 1e-10  # of a scaled rate
EXTINCT = 1e-9  # of its scale, where a population that never rises above that is taken to be absent
# The least share of its scale, and the least gap to its ceiling, at which a rule is shown a state.
_LEAST, _LEAST_GAP = 1e-200, 1e-8


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The family's scaled states, except at `places`. Those lie between zero and their `ceilings`."""

    family: Family
    places: tuple[int, ...] = ()
    ceilings: tuple[float, ...] = ()

    @cached_property
    def _own(self) -> list[int]:
        return list(self.places)

    @property
    def pairs(self) -> set[tuple[int, float]]:
        return set(zip(self.places, self.ceilings, strict=True))

    @cached_property
    def _room(self) -> Array:
        """Each state's scale, as a share of its ceiling."""
        return np.asarray(self.family.scale[self._own] / np.array(self.ceilings))

    def of(self, x: Array) -> Array:
        """Of rows of states in their own units."""
        v, shares = self.family.scaled(x), x[..., self._own] / self.family.scale[self._own]
        gaps = np.maximum(1 - shares * self._room, _LEAST_GAP)
        v[..., self._own] = _E_FOLD * np.log(np.maximum(shares, _LEAST) / gaps)
        return v

    def states(self, v: Array) -> Array:
        x = self.family.states(v)
        if self.places:
            odds = np.exp(-v[..., self._own] / _E_FOLD).clip(self._room * _LEAST_GAP, 1 / _LEAST)
            x[..., self._own] = self.family.scale[self._own] / (odds + self._room)
        return x

    def scaled(self, v: Array) -> Array:
        return self.family.scaled(self.states(v)) if self.places else v

    def stretch(self, x: Array) -> Array:
        """The slope of each coordinate by its scaled state."""
        slopes, shares = np.ones(x.shape), x[..., self._own] / self.family.scale[self._own]
        slopes[..., self._own] = _E_FOLD / (shares * (1 - shares * self._room))
        return slopes

    def slopes(self, v: Array, s: Array) -> Slopes:
        found = self.family.slopes_at_states(x := self.states(v), s)
        if not self.places:
            return found
        stretch, own = self.stretch(x), self._own
        by_state = found.by_state * stretch[:, :, None] / stretch[:, None]
        values = found.values * stretch
        by_state[:, own, own] -= values[:, own] * (1 - 2 * x[:, own] / self.ceilings) / _E_FOLD
        return Slopes(values, by_state, found.by_parameter * stretch[:, :, None])

    def jacobians(self, v: Array, s: Array) -> Array:
        return self.slopes(v, s).by_state if self.places else self.family.jacobians(v, s)

    def _rates_at(self, x: Array, i: int, level: float, s: Array) -> Array:
        moved = np.where(np.arange(x.shape[1]) == i, level, x)
        return np.asarray(self.family.values_at_states(moved, s)[:, i])

    def _ceiling(self, x: Array, i: int, s: Array) -> float:
        """The nearest level above state i that the equations mark, and that it cannot rise through."""
        levels = self.family.levels[i]
        for level in levels[levels > x[:, i].max()].tolist():
            if np.all(self._rates_at(x, i, level, s) < _ROUNDING):
                return float(level)
        return np.inf

    def suited(self, x: Array, s: Array) -> "Coordinates":
        """For the lap through these states. These same ones, if they still suit it."""
        if self.family.system.network:
            return self
        ceilings: dict[int, float] = {}
        for i in range(len(self.family.system.given_names)):
            low, high = x[:, i].min(), x[:, i].max()
            if (
                low > 0
                and high > EXTINCT * self.family.scale[i]
                and i not in self.family.system.circle.places
            ):
                ceiling = self._ceiling(x, i, s)
                ratio = min(low / high, (1 - high / ceiling) / (1 - low / ceiling))
                dips = ratio < _DIPS or low < _SMALL * self.family.scale[i] or i in self.places
                if dips and np.all(self._rates_at(x, i, 0.0, s) > -_ROUNDING):
                    ceilings[i] = ceiling
        other = Coordinates(self.family, tuple(ceilings), tuple(ceilings.values()))
        return self if other.pairs == self.pairs else other

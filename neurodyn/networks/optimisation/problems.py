"""Optimisation problems as quadratic costs on bits, which are the energies of networks."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values, Weights
from neurodyn.core.errors import InputError
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.tables.labelled import is_table, per_neuron
from neurodyn.core.tables.weights import weights_and_names
from neurodyn.networks.network import NetworkModel
from neurodyn.networks.optimisation.cities import Geography, geography_of

MOST_BITS = 5000
_MOST_LISTED = 20  # bits, up to which the optimum is found by trying all
_MOST_CITIES_SOLVED = 13


class Problem(NetworkModel):
    """Minimise −½ vᵀWv − biasᵀv over bits v, with W symmetric and its diagonal zero."""

    maximise = False  # of `value`

    @property
    def energy_terms(self) -> tuple[Array, Array]:
        raise NotImplementedError

    def value(self, bits: Array) -> Array:
        """In the problem's own terms, for rows of bits; NaN where they are no valid answer."""
        raise NotImplementedError

    def answer(self, bits: Array) -> Array:
        return bits

    @property
    def notes(self) -> list[str]:
        """For the findings: how the problem's input was understood."""
        return []

    @cached_property
    def optimum(self) -> float | None:
        n = len(self.energy_terms[1])
        if n > _MOST_LISTED:
            return None
        states = np.arange(2**n)
        values = np.concatenate(
            [
                self.value(part[:, None] >> np.arange(n) & 1)
                for part in np.array_split(states, 2**n // 2**14 + 1)
            ]
        )
        return float(values.max() if self.maximise else values.min())

    def system(self) -> Automaton:
        weights, bias = self.energy_terms
        return Automaton(weights, -bias, "unipolar", update="random")

    @property
    def network(self) -> Automaton:
        return self.system()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.energy_terms[1])} bits)"


def _dense(key: str, value: Values) -> tuple[Array, tuple[str, ...]]:
    matrix, names = weights_and_names(key, value, ())
    if matrix.shape[0] > MOST_BITS:
        raise InputError(key, f"has {matrix.shape[0]:,} rows, and the limit is {MOST_BITS:,}.")
    return to_dense(matrix), names


@dataclass(frozen=True, eq=False, repr=False)
class Quadratic(Problem):
    """Minimise vᵀ·cost·v + linearᵀv over v of 0s and 1s."""

    cost: Values
    linear: Values = 0.0

    def __post_init__(self) -> None:
        cost, names = _dense("cost", self.cost)
        self._keep(cost=cost, linear=per_neuron("linear", self.linear, names))

    @cached_property
    def energy_terms(self) -> tuple[Array, Array]:
        own = self.cost.diagonal()
        return 2 * np.diag(own) - self.cost - self.cost.T, -self.linear - own

    def value(self, bits: Array) -> Array:
        return np.asarray(np.sum(bits @ self.cost * bits, axis=1) + bits @ self.linear)


@dataclass(frozen=True, eq=False, repr=False)
class MaxCut(Problem):
    """Split a graph's nodes in two so that the edges between the sides weigh most.

    An edge may be given in one direction or, with the same weight, in both.
    """

    weights: Weights
    maximise = True

    def __post_init__(self) -> None:
        w = _dense("weights", self.weights)[0]
        self._keep(weights=np.where(w == w.T, w, w + w.T) * (1 - np.eye(len(w))))

    @cached_property
    def energy_terms(self) -> tuple[Array, Array]:
        return -2 * self.weights, self.weights.sum(axis=1)

    def value(self, bits: Array) -> Array:
        return np.asarray(np.sum(bits @ self.weights * (1 - bits), axis=1))


@dataclass(frozen=True, eq=False, repr=False)
class Tour(Problem):
    """The travelling salesman, with a neuron for each city at each stop.

    `cities` has a row of coordinates for each city, or is a square table of distances. Columns headed
    latitude and longitude give distances along the globe.

    `penalty`, in units of the longest distance, is the cost of breaking "one city a stop, one stop a
    city". A lower one gives shorter tours and fewer valid ones. By default `optimise` takes the
    lowest that leaves most answers valid.
    """

    cities: Values
    penalty: float | None = None

    def __post_init__(self) -> None:
        self.geography  # noqa: B018  (faulty cities are refused at once)
        if not is_table(self.cities):
            self._keep(cities=checks.array("cities", self.cities, infinite=True))
        if self.penalty is not None:
            self._keep(penalty=checks.number("penalty", self.penalty, positive=True))

    @cached_property
    def geography(self) -> Geography:
        return geography_of(self.cities, int(MOST_BITS**0.5))

    @property
    def distances(self) -> Array:
        return self.geography.distances

    @property
    def notes(self) -> list[str]:
        return [self.geography.finding]

    @cached_property
    def energy_terms(self) -> tuple[Array, Array]:
        one, cost = np.eye(len(self.distances)), (self.penalty or 1.0) * self.distances.max()
        legs = np.kron(self.distances, np.roll(one, 1, axis=1))
        rivals = np.kron(one, 1 - one) + np.kron(1 - one, one)
        return -legs - legs.T - 2 * cost * rivals, np.full(one.size, 2 * cost)

    def answer(self, bits: Array) -> Array:
        """The cities in the order visited."""
        return np.asarray(bits.reshape(*bits.shape[:-1], len(self.distances), -1).argmax(axis=-2))

    def value(self, bits: Array) -> Array:
        grid, order = bits.reshape(len(bits), len(self.distances), -1), self.answer(bits)
        valid = np.all(grid.sum(axis=1) == 1, axis=1) & np.all(grid.sum(axis=2) == 1, axis=1)
        return np.where(
            valid, self.distances[order, np.roll(order, -1, axis=1)].sum(axis=1), np.nan
        )

    @cached_property
    def optimum(self) -> float | None:
        """By Held and Karp's recursion over the sets of cities visited."""
        n, d = len(self.distances), self.distances
        if n > _MOST_CITIES_SOLVED:
            return None
        shortest: dict[tuple[tuple[int, ...], int], float] = {
            ((k,), k): d[0, k] for k in range(1, n)
        }
        for visited in (s for size in range(2, n) for s in combinations(range(1, n), size)):
            for last in visited:
                before = tuple(k for k in visited if k != last)
                shortest[visited, last] = min(shortest[before, k] + d[k, last] for k in before)
        return float(min(shortest[tuple(range(1, n)), k] + d[k, 0] for k in range(1, n)))

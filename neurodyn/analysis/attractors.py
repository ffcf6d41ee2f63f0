"""Attractors, their kinds, and the outcomes of starts that reach none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import overload

import numpy as np
from scipy.special import betaincinv

from neurodyn.core.checks import Array
from neurodyn.core.model import Identity
from neurodyn.core.results import LONGEST_LIST, Summary
from neurodyn.core.wording import counted

KINDS = ("fixed_point", "cycle", "closed_set", "torus", "chaotic", "continuum", "heteroclinic")
FIXED_POINT, CYCLE, CLOSED_SET, TORUS, CHAOTIC, CONTINUUM, HETEROCLINIC = range(len(KINDS))
NOUNS = (
    ("fixed point", "fixed points"),
    ("cycle", "cycles"),
    ("closed set", "closed sets"),
    ("torus", "tori"),
    ("chaotic attractor", "chaotic attractors"),
    ("continuum of equilibria", "continua of equilibria"),
    ("heteroclinic loop", "heteroclinic loops"),
)


class Outcome(IntEnum):
    """Labels of the starts that reach no attractor. The others are labelled with its index."""

    BOUNDARY = -1  # ended on an unstable set
    DIVERGED = -2
    UNDECIDED = -3


def confidence_interval(hits: int, trials: int) -> tuple[float, float]:
    """The Clopper–Pearson interval, which covers the true share at least 95% of the time."""
    low = betaincinv(hits, trials - hits + 1, 0.025) if hits else 0.0
    high = betaincinv(hits + 1, trials - hits, 0.975) if hits < trials else 1.0
    return float(low), float(high)


class Details(Identity, total=False):
    """What is known of an attractor besides its states. Each kind has a few of these."""

    eigenvalues: Array  # as rows of real and imaginary part
    multipliers: Array  # Floquet's, in the same form
    exponents: Array  # Lyapunov's
    exponent_errors: Array
    held_for: float  # how long chaos was seen to last
    dimension: int  # of a continuum
    drift: float  # the greatest speed along it
    saddles: Array  # of a heteroclinic loop
    scale: Array  # what differences in each state are measured against
    kick: Array | None  # the smallest found that leaves the basin
    edge_distance: float | None  # its length
    state_count: int
    longest_transient: int


def kick_details(kick: Array | None) -> Details:
    return {"kick": kick, "edge_distance": None if kick is None else float(np.linalg.norm(kick))}


@dataclass(frozen=True, eq=False)
class Attractor:
    """`states` has one row for a fixed point, and a sample of the rows if there are very many."""

    kind: str
    states: Array
    fraction: float
    period: float | None = None
    size: int | None = None  # the starts that reach it, when they were not drawn at random
    interval: tuple[float, float] | None = None  # 95%, when they were
    details: Details = field(default_factory=lambda: Details())

    def summary(self) -> Summary:
        shown = np.linspace(
            0, len(self.states), min(len(self.states), LONGEST_LIST), endpoint=False
        )
        known = {"period": self.period, "size": self.size, "interval": self.interval}
        return {
            "kind": self.kind,
            "states": self.states[shown.astype(int)],
            "fraction": self.fraction,
            **{key: value for key, value in known.items() if value is not None},
            **self.details,
        }


@dataclass(frozen=True, eq=False)
class Attractors(Sequence[Attractor]):
    """Attractors as columns, largest basin first, since there can be millions.

    An `Attractor` is built when one is asked for, and those that a summary lists are kept.
    """

    kinds: Array  # indices into KINDS
    periods: Array  # meaningful for cycles
    counts: Array  # starts; whole numbers unless they are probabilities
    total: int
    sampled: bool
    describe: Callable[[int], tuple[Array, Details]]  # states and details
    members: Callable[[], Array]  # one state of each, as rows
    _kept: dict[int, Attractor] = field(default_factory=dict, init=False)

    @property
    def fractions(self) -> Array:
        return np.asarray(self.counts / self.total)

    def __len__(self) -> int:
        return len(self.counts)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'attractor')}>"

    @overload
    def __getitem__(self, index: int) -> Attractor: ...
    @overload
    def __getitem__(self, index: slice) -> list[Attractor]: ...
    def __getitem__(self, index: int | slice) -> Attractor | list[Attractor]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        index = range(len(self))[index]
        found = self._kept.get(index) or self._built(index)
        if index < LONGEST_LIST:
            self._kept[index] = found
        return found

    def _built(self, index: int) -> Attractor:
        states, details = self.describe(index)
        count = self.counts[index].item()
        return Attractor(
            KINDS[self.kinds[index]],
            states=states,
            fraction=count / self.total,
            period=self.periods[index].item() if self.kinds[index] == CYCLE else None,
            size=count if isinstance(count, int) and not self.sampled else None,
            interval=confidence_interval(count, self.total) if self.sampled else None,
            details=details,
        )


def rank(labels: Array, count: int) -> tuple[Array, Array, Array]:
    """Order attractors by their starts, and drop those with none.

    Returns the old indices in the new order, their counts, and the labels renumbered.
    """
    counts = np.bincount(labels[labels >= 0], minlength=count)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    renamed = np.concatenate([np.zeros(count, dtype=int), sorted(Outcome)])
    renamed[order] = np.arange(len(order))
    return order, counts[order], renamed[labels]

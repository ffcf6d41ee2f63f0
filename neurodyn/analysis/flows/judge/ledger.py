"""The bookkeeping of a survey: the sets that are known, and which starts are still open."""

from collections import Counter

import numpy as np

from neurodyn.analysis.attractors import Outcome
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet
from neurodyn.core.checks import Array
from neurodyn.solvers.batch import BatchSolver


class Ledger:
    """`sets` grows by what is found, so ledgers that are given the same list share their labels.

    `batch` holds the open starts, whose numbers are `open`. Arguments called `done` run over those.
    """

    def __init__(self, solver: BatchSolver, starts: Array, sets: list[InvariantSet]) -> None:
        self.solver, self.starts, self.sets = solver, starts, sets
        self.batch, self.open = solver.launch(starts), np.arange(len(starts))
        self.labels = np.full(len(starts), Outcome.UNDECIDED.value)
        self.times = np.zeros(len(starts))  # how long each start was followed
        self.ended_on = np.full(len(starts), -1)  # the unstable set of each boundary start
        self.lingering = np.full(len(starts), -1)  # the non-attracting set each was last seen on
        self.reasons: Counter[str] = Counter()  # why starts are undecided

    def close(self, done: Array, label: int | Array) -> None:
        if done.any():
            self.labels[self.open[done]] = label
            self.times[self.open[done]] = self.batch.time[done]
            self.batch, self.open = self.batch[~done], self.open[~done]

    def end_on(self, done: Array, indices: Array) -> None:
        """Close starts on these sets. One that ends on an unstable set lies on a boundary."""
        unstable = np.array([one.stability != "stable" for one in self.sets], dtype=bool)
        if unstable.any():
            self.ended_on[self.open[done]] = indices
            indices = np.where(unstable[indices], Outcome.BOUNDARY, indices)
        self.close(done, indices)

    def give_up(self, done: Array, reason: str) -> None:
        if done.any():
            self.reasons[reason] += int(done.sum())
            self.close(done, Outcome.UNDECIDED)

    def claim(self, index: int) -> None:
        """Close the starts that a stable set holds, or note those that lie on another kind."""
        held = self.sets[index].holds(self.batch.states)
        if self.sets[index].stability == "stable":
            self.close(held, index)
        else:
            self.lingering[self.open[held]] = index

    def add(self, found: InvariantSet) -> None:
        self.sets.append(found)
        self.claim(len(self.sets) - 1)

    def is_known(self, state: Array) -> bool:
        return any(known.holds(state[None])[0] for known in self.sets)

    def unexplained(self) -> Array:
        """Which open starts lie on no known set."""
        return np.asarray(self.lingering[self.open] < 0)

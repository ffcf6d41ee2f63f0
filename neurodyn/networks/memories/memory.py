"""Associative memories: networks whose attractors are given patterns."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.core import checks
from neurodyn.core.checks import Array, File, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import Identity, System
from neurodyn.core.resources import require_memory
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.integer_core import TIE_WIDTH
from neurodyn.core.systems.starts import start_of
from neurodyn.files.patterns import Patterns, read_patterns
from neurodyn.networks.continuous import Continuous
from neurodyn.networks.memories.recording import RULES, record
from neurodyn.networks.network import Network, NetworkModel


def _low_of(key: str, patterns: Patterns) -> int:
    values = patterns.values
    is_unipolar = values.min() == 0 or (values.min() > 0 and patterns.shape is None)
    low = 0 if is_unipolar else -1
    if len(wrong := np.argwhere((values != 1) & (values != low))):
        row, column = wrong[0]
        raise InputError(
            f"{key}[{row}][{column}]",
            f"is {values[row, column]:g}; use only −1 and 1, or only 0 and 1.",
        )
    return low if values.min() < 1 else -1


@dataclass(frozen=True, eq=False, repr=False)
class Memory(NetworkModel):
    """Stores `patterns`: rows of ±1 or 0/1, drawings in # and ., or image files.

    `rule` is "projection", "hebb", "storkey" or "perceptron". With `partners` the memory is
    bidirectional and recalls each pattern's partner; with `sequence` the patterns form a cycle.
    `dynamics` is "automaton" or "continuous". `update` is by default random, or synchronous for a
    sequence, or one side after the other with partners. `gain` is by default enough to hold the patterns.

    >>> Memory([[1, 1, 0, 0], [1, 0, 1, 0]]).stable.tolist()
    [True, True]
    """

    patterns: File
    partners: File = None
    rule: str = "projection"
    dynamics: str = "automaton"
    update: str | None = None
    sequence: bool = False
    tau: Values = 1.0
    gain: Values = None

    def __post_init__(self) -> None:
        self._keep(patterns=read_patterns("patterns", self.patterns))
        checks.choice("rule", self.rule, RULES)
        checks.choice("dynamics", self.dynamics, ("automaton", "continuous"))
        if self.partners is not None:
            self._keep(partners=read_patterns("partners", self.partners))
            own, others = self.patterns.names, self.partners.names
            if self.partners.shape is None and own != others and sorted(own) == sorted(others):
                raise InputError(
                    "partners",
                    "has the patterns' labels in another order; put the rows in the same order, or "
                    "read the file with labels = false to pair them as they stand.",
                )
            if len(self.partners.values) != len(self.patterns.values):
                raise InputError(
                    "partners",
                    f"has {len(self.partners.values)} for {len(self.patterns.values)} "
                    "patterns; give one each.",
                )
        if checks.flag("sequence", self.sequence) and (
            self.partners
            or self.rule == "storkey"
            or self.dynamics != "automaton"
            or self.update not in (None, "synchronous")
        ):
            raise InputError(
                "sequence",
                "needs a synchronous automaton, no partners, and a rule other than storkey.",
            )
        n = self.stored.shape[1]
        require_memory(50.0 * n * n, "patterns", f"of {n:,} neurons", "use smaller ones")
        self.network  # noqa: B018  (checks the remaining keys)

    def __repr__(self) -> str:
        count, n = self.stored.shape
        return f"Memory({count} patterns, {n} neurons, {self.rule} rule, {self.dynamics})"

    @cached_property
    def lows(self) -> Array:
        """The value that stands for off, for each neuron, in the user's coding."""
        sides = [("patterns", self.patterns), ("partners", self.partners)]
        return np.concatenate(
            [np.full(p.values.shape[1], _low_of(key, p)) for key, p in sides if p]
        )

    @cached_property
    def stored(self) -> Array:
        """Each pattern as ±1, followed by its partner."""
        values = np.hstack([side.values for side in (self.patterns, self.partners) if side])
        return np.where(values > self.lows, 1.0, -1.0)

    @property
    def cue_size(self) -> int:
        return int(self.patterns.values.shape[1])

    @cached_property
    def weights(self) -> Array:
        return record(self.rule, self.stored, self.cue_size if self.partners else 0, self.sequence)

    @cached_property
    def margins(self) -> Array:
        """Each pattern's weakest field, signed so that it is positive if it supports its bit."""
        targets = np.roll(self.stored, -1, axis=0) if self.sequence else self.stored
        support = targets * (self.stored @ self.weights.T)
        support[np.abs(support) <= TIE_WIDTH * np.abs(self.weights).sum(axis=1)] = 0
        return np.asarray(
            np.where((support == 0) & (targets != self.stored), -1e-12, support).min(axis=1)
        )

    @property
    def stable(self) -> Array:
        """Whether each pattern is a fixed point of the automaton, or leads to the next in a sequence."""
        return np.asarray(self.margins >= 0)

    @cached_property
    def automaton(self) -> Automaton:
        usual = "block" if self.partners else "random"
        update = self.update or ("synchronous" if self.sequence else usual)
        sides = [range(self.cue_size, len(self.weights)), range(self.cue_size)]
        if update == "block" and not self.partners:
            raise InputError("update", "= 'block' is for a memory with partners; choose another.")
        return Automaton(self.weights, update=update, blocks=sides if update == "block" else None)

    @cached_property
    def continuous(self) -> Continuous:
        gain = self.gain
        if gain is None:
            held = self.margins[self.margins > 0]
            gain = 4 / max(
                held.min() if len(held) else 1.0, 0.02 * np.abs(self.margins).max(), 1e-3
            )
        return Continuous(self.weights, "tanh", gain, tau=self.tau)

    @property
    def network(self) -> Network:
        """The bipolar network."""
        return self.automaton if self.dynamics == "automaton" else self.continuous

    def system(self) -> System:
        if self.dynamics == "automaton" and not self.lows.any():  # the same automaton on 0/1 states
            return self.automaton.replace(
                weights=2 * self.weights, thresholds=self.weights.sum(axis=1), states="unipolar"
            )
        return self.network.system()

    def signs(self, states: ArrayLike) -> Array:
        """States in the user's coding, or of a flow, as ±1."""
        return np.where(np.asarray(states) > 0, 1.0, -1.0)

    def network_start(self, start: Values) -> Values:
        """The network is bipolar, whatever the patterns' coding."""
        if start is None or self.dynamics != "automaton":
            return start
        return self.signs(start_of(self.system(), start))

    def identify(self, states: Array) -> Identity:
        kind, name = self.classify(states)
        return {"memory": kind, "name": name}

    def classify(self, states: Array) -> tuple[str, str]:
        """What an attractor with these states is, and its name: stored, negated, mixture or other."""
        signs, names = self.signs(states[:, : len(self.weights)]), self.patterns.names
        overlaps = signs @ self.stored.T / signs.shape[1]
        if np.abs(states).max() < 1e-6 and self.dynamics == "continuous":
            return "other", "the origin"
        for sign, kind, prefix in ((1, "stored", ""), (-1, "negated", "negated ")):
            hits = sign * overlaps == 1
            if self.sequence and hits.any(axis=1).all() and hits.any(axis=0).all():
                return kind, prefix + "sequence"
            if hits.all(axis=0).any():
                return kind, prefix + names[int(np.argmax(hits[0]))]
        nearest = np.argsort(-np.abs(overlaps[0]), kind="stable")[:6]
        for chosen in (
            [*combinations(nearest, 3), *combinations(nearest, 5)] if len(signs) == 1 else []
        ):
            parts = np.sign(overlaps[0, list(chosen)])
            if np.array_equal(np.sign(parts @ self.stored[list(chosen)]), signs[0]):
                return "mixture", "mixture " + " ".join(
                    f"{'+-'[int(s < 0)]}{names[k]}" for s, k in zip(parts, chosen, strict=True)
                )
        return "other", f"other, overlap {overlaps[0, nearest[0]]:.2f} with {names[nearest[0]]}"

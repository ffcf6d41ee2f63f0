"""What is done to a block of trial circuits, and how they are followed, however they are solved."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from neurodyn.circuit.model import Circuit
from neurodyn.circuit.nodal.start import Volts
from neurodyn.core.checks import Array
from neurodyn.core.signals import Signal

MOST_STEPS = 200_000  # between two breakpoints or readings


@dataclass(frozen=True, eq=False)
class Stimulus:
    """What is done to a circuit: its states at time 0, if not its own, and sources held at other values.

    Where trials differ, `start` has a column for each, and a source a value for each. Inner
    states that it leaves out follow from the others.
    """

    start: Array | None = None
    sources: dict[str, Volts] = field(default_factory=dict)
    hold_from: float = np.inf  # one of the times that are read, from which the inputs stand still
    tolerance: float = np.inf  # if it needs a finer one than the study's


@dataclass(frozen=True, eq=False)
class Setup:
    circuit: Circuit
    live: dict[str, Signal]  # sources that change, or that some stimulus sets
    size: Array  # of each state
    slow: float
    fast: float
    longest: float  # step, for a circuit that is solved for
    tolerance: float
    swings: dict[str, float]  # the volts that count as a full swing at each node


class Transient(ABC):
    """The trials on their way under one stimulus. A trial that fails or runs out of steps stays behind."""

    status: Array

    def __init__(self, setup: Setup, stimulus: Stimulus, count: int) -> None:
        self.setup, self.held, self.hold_from = setup, stimulus.sources, stimulus.hold_from
        self.time, self.tolerance = 0.0, min(stimulus.tolerance, setup.tolerance)
        self.wanted = np.ones(count, dtype=bool)

    def _inputs(self) -> dict[str, Volts]:
        live = self.setup.live
        return {name: signal(self.time) for name, signal in live.items()} | self.held

    def hold_inputs(self) -> None:
        """At the values that they had just now, before any jump."""
        before = self.time * (1 - 1e-12)
        self.held = {name: s(before) for name, s in self.setup.live.items()} | self.held

    def _arrive(self, time: float) -> None:
        self.time = time
        if time >= self.hold_from:
            self.hold_inputs()

    @abstractmethod
    def advance(self, until: float, steps: int = MOST_STEPS) -> None: ...

    @abstractmethod
    def trace(self, until: float, nodes: list[str]) -> Iterator[tuple[Array, Array]]:
        """Advance, and yield times [step, trial] and readings [step, node, trial] at every step.

        They come in overlapping stretches, in which a trial that is done repeats its last entry.
        """

    @abstractmethod
    def read(self, nodes: list[str]) -> Array:
        """[node, trial]"""

"""What synthesis is asked for, and what it gives."""

from dataclasses import dataclass, field

import numpy as np

from neurodyn.circuit.opamps import Amplifier
from neurodyn.circuit.spice.writer import Netlist
from neurodyn.circuit.synthesis.resistors import Stock
from neurodyn.networks.continuous import Continuous


@dataclass(frozen=True)
class Choices:
    topology: str
    stock: Stock
    capacitor_series: str
    wire: float
    amplifier: Amplifier | None
    supply: float
    seconds: float = 1.0  # in a model unit of time
    volts: float = 1.0  # in a model unit of a state
    peak: float = 1.0  # the largest output, in model units

    @property
    def swing(self) -> float:
        return min(map(abs, self.amplifier.swing(self.supply))) if self.amplifier else np.inf


@dataclass(frozen=True)
class Item:
    """One line of the bill of materials."""

    reference: str
    kind: str
    value: float | str
    role: str
    weight: float | None = None
    realised: float | None = None


@dataclass(frozen=True)
class Feed:
    """A resistor from `origin` into a row, which stands for a signed `value` of the model."""

    reference: str
    origin: str
    value: float
    role: str
    column: int | None = None  # the neuron that it comes from
    conductance: float = 0.0


@dataclass(frozen=True)
class SummingRow:
    feeds: list[Feed]
    leak: float  # the conductance to ground, or of the summer's feedback
    scale: float  # siemens per unit of weight
    level: float  # k
    total: float  # the conductance that sets the time constant


@dataclass(eq=False)
class Design:
    netlist: Netlist
    realised: Continuous  # the network that the rounded parts and the wires make
    bill: list[Item] = field(default_factory=list)
    rows: list[SummingRow] = field(default_factory=list)
    capacitors: list[float] = field(default_factory=list)
    # Each capacitor's volts per unit of u + bias, or of x.
    state_gains: list[float] = field(default_factory=list)
    amplifiers: list[str] = field(default_factory=list)  # the op-amps' output nodes
    behavioural: list[str] = field(default_factory=list)  # activations that no part produces

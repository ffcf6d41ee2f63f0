"""A circuit as a flat list of two-terminal parts."""

from dataclasses import dataclass, field

from neurodyn.circuit.spice.cards import Card
from neurodyn.circuit.spice.expressions import Sum
from neurodyn.core.signals import Signal

RESISTOR, CAPACITOR, VOLTAGE, CURRENT = "resistor", "capacitor", "voltage source", "current source"


@dataclass(frozen=True, eq=False)
class Part:
    """`value` is in ohms or farads. A source gives `value` times its `law`: a signal, or a sum.

    A current flows from `plus` through the part to `minus`.
    """

    name: str  # lower case, after the names of any subcircuits that it is in
    kind: str
    plus: str
    minus: str
    value: float
    card: Card
    law: Signal | Sum | None = None
    initial: float | None = None  # a capacitor's IC
    factor: float = (
        1.0  # on the value as typed, for m=, scale= and temperature; `value` includes it
    )
    dc: float | None = None  # beside a source's waveform, for the operating point
    ac: float = 0.0  # the magnitude that marks a source as the input of a frequency response


@dataclass(eq=False)
class Deck:
    """What a netlist says, with subcircuits expanded and parameters worked out."""

    title: str
    parts: list[Part] = field(default_factory=list)
    held: dict[str, float] = field(default_factory=dict)  # .ic
    guessed: dict[str, float] = field(default_factory=dict)  # .nodeset
    step: float = 0.0
    until: float | None = None
    uic: bool = False
    sweeps: dict[str, list[float]] = field(default_factory=dict)  # .step
    parameters: set[str] = field(default_factory=set)  # the names that can be changed
    notes: list[str] = field(default_factory=list)

    @property
    def first_voltages(self) -> dict[str, float]:
        """Where nodes start under uic. The others start at 0."""
        return self.guessed | self.held

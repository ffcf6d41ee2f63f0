"""A circuit as a flat list of two-terminal parts."""

from dataclasses import dataclass, field

from neurodyn.circuit.cards import Card
from neurodyn.circuit.expressions import Sum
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
    notes: list[str] = field(default_factory=list)

"""A circuit as a flat list of parts."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from neurodyn.circuit.devices.device import Device
from neurodyn.circuit.measures import Measure
from neurodyn.circuit.spice.cards import Card
from neurodyn.core.expressions.sums import Sum, Term, Unit, of
from neurodyn.core.signals import Signal

RESISTOR, CAPACITOR, VOLTAGE, CURRENT = "resistor", "capacitor", "voltage source", "current source"
INDUCTOR, DEVICE = "inductor", "device"


@dataclass(frozen=True, eq=False)
class Part:
    """`value` is in ohms, farads or henries. A source gives `value` times its `law`: a signal, or a sum.

    A current flows from `plus` through the part to `minus`. A device stands `value` times in parallel.
    """

    name: str  # lower case, after the names of any subcircuits that it is in
    kind: str
    plus: str
    minus: str
    value: float
    card: Card
    law: Signal | Sum | None = None
    initial: float | None = None  # its IC
    factor: float = (
        1.0  # on the value as typed, for m=, scale= and temperature; `value` includes it
    )
    dc: float | None = None  # beside a source's waveform, for the operating point
    ac: float = 0.0  # the magnitude that marks a source as the input of a frequency response
    device: Device | None = None
    is_inner: bool = False  # whether it belongs to the model of an amplifier

    @property
    def nodes(self) -> tuple[str, ...]:
        return self.device.nodes if self.device else (self.plus, self.minus)

    @property
    def joined(self) -> list[str]:
        """The nodes between which it can carry a current."""
        if not (device := self.device):
            return [self.plus, self.minus]
        pairs = zip(device.kind.terminals, device.nodes, strict=True)
        return [node for terminal, node in pairs if terminal in device.kind.joined]


def terms_within(law: object) -> Iterator[Term]:
    """Every node and unit that a law depends on, each unit once and after its own terms."""
    seen: set[Unit] = set()

    def walk(within: Sum) -> Iterator[Term]:
        for term in within.terms:
            if isinstance(term, Unit):
                if term in seen:
                    continue
                seen.add(term)
                yield from walk(term.argument)
                if term.partner:
                    yield from walk(of(term.partner))
            yield term

    return walk(law) if isinstance(law, Sum) else iter(())


def is_short(part: Part) -> bool:
    """Whether the part fixes the voltage between its nodes."""
    return part.kind == VOLTAGE or (part.kind in (RESISTOR, INDUCTOR) and part.value == 0)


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
    sensed: list[str] = field(default_factory=list)  # the parts whose currents are read
    temperature: float = 27.0  # °C
    measures: list[Measure] = field(default_factory=list)

    @property
    def first_voltages(self) -> dict[str, float]:
        """Where nodes start under uic. The others start at 0."""
        return self.guessed | self.held

"""A circuit as a flat list of two-terminal parts."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from neurodyn.circuit.spice.cards import Card
from neurodyn.core.expressions.sums import Sum, Term, Unit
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
            yield term

    return walk(law) if isinstance(law, Sum) else iter(())


def is_short(part: Part) -> bool:
    """Whether the part fixes the voltage between its nodes."""
    return part.kind == VOLTAGE or (part.law is None and part.kind != CAPACITOR and part.value == 0)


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

"""Where a transient starts, by SPICE's rules, for the nominal circuit and for its trials alike."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from neurodyn.circuit.spice.parts import CAPACITOR, Deck
from neurodyn.core.checks import Array

Volts: TypeAlias = float | Array  # one value, or one for each trial


def starting_voltages(
    deck: Deck, operating_point: Callable[[], Mapping[str, Volts]]
) -> dict[int, Volts]:
    """The voltage across each capacitor at time 0, by its place among the parts.

    With uic it is the capacitor's IC=, or else comes from the .ic and .nodeset voltages, and 0 V
    elsewhere. Without, it comes from the `operating_point` at which the .ic nodes are held.
    """
    nodes = deck.first_voltages if deck.uic else operating_point()
    across: dict[int, Volts] = {}
    for k, part in enumerate(deck.parts):
        if deck.uic and part.initial is not None:
            across[k] = part.initial
        elif part.kind == CAPACITOR:
            across[k] = nodes.get(part.plus, 0.0) - nodes.get(part.minus, 0.0)
    return across

"""LTspice's .step card, which asks for a sweep."""

import math

import numpy as np

from neurodyn.circuit.spice.cards import Card
from neurodyn.circuit.spice.scope import Scope
from neurodyn.circuit.spice.sources import words

MOST_STEPS = 100_000  # values of one .step
PARAMETER = "param."  # before a name, this means the .param and never a part


def _step_fields(card: Card) -> tuple[str, bool, str, list[str]]:
    """The spacing of a .step, whether it steps a parameter, the name, and what follows."""
    fields = words(card.text.replace("=", " "))[1:]
    lead = []
    while fields and fields[0].lower() in ("lin", "dec", "oct", "param"):
        lead.append(fields.pop(0).lower())
    name, *values = fields or [""]
    return next((w for w in lead if w != "param"), "lin"), "param" in lead, name.lower(), values


def stepped_parameters(cards: list[Card]) -> dict[str, tuple[str, Card]]:
    """.step param defines its parameter, as its first value."""
    found = {}
    for card in cards:
        if card.name.lower() == ".step":
            _, is_parameter, name, values = _step_fields(card)
            if is_parameter and (numbers := [word for word in values if word.lower() != "list"]):
                found[name] = numbers[0], card
    return found


def read_step(card: Card, scope: Scope) -> tuple[str, list[float]]:
    """The name that `parts` takes for what is stepped, and its values."""
    spacing, is_parameter, name, values = _step_fields(card)
    if name == "temp" and not is_parameter:
        raise ValueError("temp is not supported; write .temp {t} and .step param t")
    # The short name is a part's if there is one, and else the parameter's.
    if is_parameter and any(name == own.name.lower() for own in scope.definition.cards):
        name = PARAMETER + name
    if values and values[0].lower() == "list" and len(values) > 1:
        return name, [scope.number(word) for word in values[1:]]
    if len(values) != 3:
        raise ValueError("needs a name and then 'list' with values, or start, stop and step")
    first, last, step = map(scope.number, values)
    base = {"dec": 10.0, "oct": 2.0}.get(spacing)
    if not step or (base and min(first, last, step) <= 0):
        raise ValueError("needs a step that is not 0, and values above 0 for dec and oct")
    steps = math.log(last / first, base) * step if base else (last - first) / step
    if not 0 <= steps < MOST_STEPS:
        raise ValueError(f"must step towards its stop, in fewer than {MOST_STEPS:,} steps")
    k = np.arange(int(steps + 1e-9) + 1)
    return name, (first * base ** (k / step) if base else first + k * step).tolist()

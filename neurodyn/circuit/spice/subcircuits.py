"""Calls of subcircuits: which one an X card names, and how large the circuit grows by them."""

from collections import Counter
from functools import lru_cache

from neurodyn.circuit.spice.cards import (
    MOST_NESTING,
    Card,
    Definition,
    assignments,
)

MOST_PARTS = 500_000  # after subcircuits are expanded


def call_of(card: Card, definition: Definition) -> tuple[Definition, list[str], dict[str, str]]:
    head, values = assignments(card.text)
    nodes = head.split()[1:]
    if not nodes or not (called := definition.find(nodes[-1].lower())):
        name = nodes[-1] if nodes else "nothing"
        raise card.fault(
            f"calls {name[:60]}, which no .subckt defines; add or include its definition."
        )
    return called, nodes[:-1], values


def expanded_size(
    definition: Definition, within: list[Definition], known: dict[Definition, float]
) -> float:
    """Parts after expansion, counted before anything is expanded. Long cards count as several."""
    if definition not in known:
        size = 0.0
        for card in definition.cards:
            size += 1 + len(card.text) // 200 * bool(within)
            if card.name[0] in "xX":
                called = call_of(card, definition)[0]
                if called in (*within, definition):
                    raise card.fault("uses a subcircuit inside itself; break the recursion.")
                if len(within) >= MOST_NESTING:
                    raise card.fault(
                        f"nests subcircuits more than {MOST_NESTING} deep; flatten them."
                    )
                size += expanded_size(called, [*within, definition], known)
            if size > MOST_PARTS:
                raise card.fault(f"takes the circuit past the limit of {MOST_PARTS:,} parts.")
        known[definition] = size + sum(
            1 + len(text) // 200 for text, _ in definition.parameters.values()
        )
    return known[definition]


@lru_cache(maxsize=256)
def is_macromodel(definition: Definition) -> bool:
    """Whether it is the inside of an amplifier: it has supply pins, and many active parts."""
    letters = Counter(card.name[0].lower() for card in definition.cards if card.text[0] != ".")
    sources, transistors = (sum(letters[own] for own in kinds) for kinds in ("efghb", "qjm"))
    return (
        len(definition.ports) >= 5 and letters.total() >= 10 and (sources >= 3 or transistors >= 4)
    )

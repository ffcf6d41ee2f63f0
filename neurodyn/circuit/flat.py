"""Write a flat list of parts as a netlist again."""

import re

import numpy as np

from neurodyn.circuit.model import Circuit
from neurodyn.circuit.spice.parts import RESISTOR, VOLTAGE, Part
from neurodyn.circuit.spice.sources import write_source
from neurodyn.circuit.spice.writer import TRANSFERS, run_cards, title_line
from neurodyn.core.checks import Array
from neurodyn.core.expressions.sums import Sum, Term, Unit
from neurodyn.core.quantities import spice_number
from neurodyn.core.signals import Signal


class _Names:
    """Flat names such as x1.r2 as plain words, each a different one."""

    def __init__(self) -> None:
        self.taken = {"0": "0"}

    def __call__(self, name: str) -> str:
        if name not in self.taken:
            plain = re.sub(r"[^a-z0-9_]", "_", name)
            self.taken[name] = plain if plain == name else f"{plain}__{len(self.taken)}"
        return self.taken[name]


def _expression(law: Sum, safe: _Names) -> str:
    def term(of: Term) -> str:
        if isinstance(of, Unit):
            return TRANSFERS[of.activation].format(z=f"({_expression(of.argument, safe)})")
        return f"V({safe(str(of))})"

    terms = (f"{factor:+.12g}*{term(of)}" for of, factor in law.terms.items())
    return f"{law.constant:.12g}" + "".join(terms)


def _card(part: Part, initial: float | None, until: float, safe: _Names) -> str:
    quantity = "V" if part.kind == VOLTAGE else "I"
    if isinstance(part.law, Signal):
        letter, rest = quantity, write_source(part.law, until)
    elif isinstance(part.law, Sum):
        letter, rest = "B", f"{quantity}={_expression(part.law * part.value, safe)}"
    elif part.kind == RESISTOR:
        letter, rest = "R" if part.value else "V", spice_number(part.value)
    else:
        letter, rest = "C", spice_number(part.value)
        rest += "" if initial is None else f" IC={initial:.12g}"
    name = safe(part.name)
    name = name if name[0] == letter.lower() else f"{letter}_{name}"
    return f"{name} {safe(part.plus)} {safe(part.minus)} {rest}"


def flat_netlist(
    title: str, parts: list[Part], circuit: Circuit, start: Array | None, until: float
) -> str:
    """`parts` are the circuit's own with other values. It starts as the circuit does, or from `start`."""
    deck, reduction, safe = circuit.deck, circuit.reduction, _Names()
    loaded = None if start is None else reduction.part_voltages(reduction.form.read(0.0, start))
    lines = [title_line(title)]
    for k, part in enumerate(parts):
        lines.append(_card(part, part.initial if loaded is None else loaded[k], until, safe))
    for card, values in ((".ic", deck.held if start is None else {}), (".nodeset", deck.guessed)):
        lines += [f"{card} V({safe(node)})={value:.12g}" for node, value in values.items()]
    step = float(np.fmin(until / 5000, deck.step or np.inf))
    run = run_cards(step, until, uic=deck.uic or start is not None)
    return "\n".join([*lines, *run, ".end", ""])

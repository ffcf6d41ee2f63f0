"""Write a flat list of parts as a netlist again."""

import re

import numpy as np

from neurodyn.circuit.model import Circuit
from neurodyn.circuit.spice.expressions import Sum, Unit
from neurodyn.circuit.spice.parts import CAPACITOR, RESISTOR, VOLTAGE, Part
from neurodyn.circuit.spice.sources import write_source
from neurodyn.circuit.spice.writer import OPTIONS, TRANSFERS, one_line
from neurodyn.core.checks import Array
from neurodyn.core.quantities import spice_number
from neurodyn.core.signals import Signal


def flat_netlist(
    title: str, parts: list[Part], circuit: Circuit, start: Array | None, until: float
) -> str:
    """`parts` are the circuit's own with other values. It starts as the circuit does, or from `start`."""
    taken: dict[str, str] = {"0": "0"}

    def safe(name: str) -> str:
        if name not in taken:
            plain = re.sub(r"[^a-z0-9_]", "_", name)
            taken[name] = plain if plain == name else f"{plain}__{len(taken)}"
        return taken[name]

    def expression(law: Sum) -> str:
        def term(of: str | Unit) -> str:
            return (
                TRANSFERS[of.activation].format(z=f"({expression(of.argument)})")
                if isinstance(of, Unit)
                else f"V({safe(of)})"
            )

        return f"{law.constant:.12g}" + "".join(
            f"{factor:+.12g}*{term(of)}" for of, factor in law.terms.items()
        )

    deck, reduction = circuit.deck, circuit.reduction
    loaded = None if start is None else reduction.part_voltages(reduction.form.read(0.0, start))
    lines = [one_line(title).lstrip(".*#+ ") or "Circuit"]
    for k, part in enumerate(parts):
        if isinstance(part.law, Signal):
            letter, rest = "V" if part.kind == VOLTAGE else "I", write_source(part.law, until)
        elif isinstance(part.law, Sum):
            letter, rest = (
                "B",
                ("V=" if part.kind == VOLTAGE else "I=") + expression(part.law * part.value),
            )
        elif part.kind == RESISTOR:
            letter, rest = "R" if part.value else "V", spice_number(part.value)
        else:
            initial = part.initial if loaded is None else loaded[k]
            letter, rest = (
                "C",
                spice_number(part.value)
                + ("" if initial is None or part.kind != CAPACITOR else f" IC={initial:.12g}"),
            )
        name = safe(part.name)
        lines.append(
            f"{name if name[0] == letter.lower() else letter + '_' + name} {safe(part.plus)} "
            f"{safe(part.minus)} {rest}"
        )
    for card, values in ((".ic", deck.held if start is None else {}), (".nodeset", deck.guessed)):
        lines += [f"{card} V({safe(node)})={value:.12g}" for node, value in values.items()]
    step = spice_number(float(f"{np.fmin(until / 5000, deck.step or np.inf):.2g}"))
    return "\n".join(
        [
            *lines,
            OPTIONS,
            f".tran {step} {spice_number(until)} 0 {step}"
            + " uic" * (deck.uic or start is not None),
            ".end",
            "",
        ]
    )

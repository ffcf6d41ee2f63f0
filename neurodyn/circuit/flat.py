"""Write a flat list of parts as a netlist again."""

import math
import re

import numpy as np

from neurodyn.circuit.devices.device import Device
from neurodyn.circuit.measures import LAST, OVER_SPANS, Measure, Moment
from neurodyn.circuit.model import Circuit
from neurodyn.circuit.spice.expressions import current_in
from neurodyn.circuit.spice.models import KINDS
from neurodyn.circuit.spice.parts import CAPACITOR, INDUCTOR, RESISTOR, VOLTAGE, Part, is_short
from neurodyn.circuit.spice.sources import write_source
from neurodyn.circuit.spice.writer import TRANSFERS, run_cards, title_line
from neurodyn.core.checks import Array
from neurodyn.core.expressions.sums import Sum, Term, Unit
from neurodyn.core.quantities import spice_number
from neurodyn.core.signals import Signal, Sine, Step


class _Names:
    """Flat names such as x1.r2 as plain words, each a different one."""

    def __init__(self) -> None:
        self.taken = {"0": "0"}

    def __call__(self, name: str) -> str:
        if name not in self.taken:
            plain = re.sub(r"[^a-z0-9_]", "_", name)
            self.taken[name] = plain if plain == name else f"{plain}__{len(self.taken)}"
        return self.taken[name]


_OPERATIONS = TRANSFERS | {
    **{name: name + "({z})" for name in ("exp", "sqrt", "sin", "cos", "abs")},
    **{"log": "ln({z})", "sign": "sgn({z})", "step": "u({z})", "above": "({z}>0)"},
    **{"square": "({z}*{z})", "product": "({z}*{w})", "quotient": "({z}/{w})"},
    **{"power": "pow({z},{w})", "gate": "({w}>0.5?{z}:0)", "softplus": "ln(1+exp({z}))"},
    "bernoulli": "(abs({z})<1e-6?1:{z}/(exp({z})-1))",
}
_LETTERS = {RESISTOR: "r", CAPACITOR: "c", INDUCTOR: "l"}


def _of_time(signal: Signal) -> str:
    if isinstance(signal, Sine):
        return f"sin({math.tau * signal.frequency:.15g}*time+({math.radians(signal.phase):.15g}))"
    return f"u(time-({signal.start:.15g}))" if isinstance(signal, Step) else "time"


def _letter(part: Part) -> str:
    if part.device:
        return next(letter for letter, kinds in KINDS.items() if part.device.kind in kinds)
    if part.law:
        return "b" if isinstance(part.law, Sum) else "v" if part.kind == VOLTAGE else "i"
    return "v" if is_short(part) else _LETTERS[part.kind]


class _Writer:
    def __init__(self, parts: list[Part], until: float) -> None:
        self.safe, self.until = _Names(), until
        self.names: dict[Term, str] = {}  # of the parts, by their currents
        for part in parts:
            name, letter = self.safe(part.name), _letter(part)
            self.names[current_in(part.name)] = (
                name if name[0] == letter else f"{letter.upper()}_{name}"
            )

    def expression(self, law: Sum, probe: str = "V({})") -> str:
        def term(own: Term) -> str:
            if isinstance(own, Unit):
                partner = own.partner and term(own.partner)
                return _OPERATIONS[own.activation].format(
                    z=f"({self.expression(own.argument, probe)})", w=partner
                )
            if isinstance(own, Signal):
                return _of_time(own)
            return (
                f"I({self.names[own]})" if own in self.names else probe.format(self.safe(str(own)))
            )

        terms = (f"{factor:+.12g}*{term(own)}" for own, factor in law.terms.items())
        return f"{law.constant:.12g}" + "".join(terms)

    def _reading(self, value: Sum) -> str:
        text = self.expression(value)
        return text[4:] if re.fullmatch(r"0\+1\*[VI]\(\w+\)", text) else f"par('{text}')"

    def _moment(self, moment: Moment, mark: str) -> str:
        if not moment.gap:
            return f"AT={moment.at:.12g}"
        level = -moment.gap.constant
        way = {1: "RISE", -1: "FALL", 0: "CROSS"}[moment.way]
        count = "LAST" if moment.count == LAST else moment.count
        span = f" TD={moment.after:.12g}" + f" TO={moment.before:.12g}" * (moment.before < math.inf)
        return f"{self._reading(moment.gap + level)}{mark}{level:.12g} {way}={count}{span}"

    def measure(self, own: Measure) -> str:
        if own.kind == "param":
            rest = f"PARAM='{self.expression(own.value, '{}')}'"
        elif own.kind == "trig":
            rest = "TRIG {} TARG {}".format(*(self._moment(one, " VAL=") for one in own.moments))
        elif own.kind in OVER_SPANS:
            begin, end = (min(one.at or 0.0, self.until) for one in own.moments)
            rest = f"{own.kind} {self._reading(own.value)} FROM={begin:.12g} TO={end:.12g}"
        else:
            rest = "" if own.kind == "when" else f"{own.kind} {self._reading(own.value)} "
            rest += "WHEN " * bool(own.moments[0].gap) + self._moment(own.moments[0], "=")
        return f".meas tran {self.safe(own.name)} {rest}"

    def device(self, device: Device, name: str, copies: float) -> str:
        """With a model of its own. Only what differs from the defaults is written."""
        kind, values = device.kind, dict(device.values)
        [kind_name] = [key for key, own in kind.polarities.items() if own == values["polarity"]]
        if kind.switches:  # which take no m=
            values |= {key: values[key] / copies for key in ("ron", "roff") if key in values}
        model = [
            f"{k}={values[k]:.12g}"
            for k, usual in kind.model.items()
            if values.get(k, usual) != usual
        ]
        own = [f"{key}={values[key]:.12g}" for key in kind.instance]
        if not kind.switches:
            model.append(f"tnom={values['tnom']:.12g}")
            own += [f"m={copies:.12g}", f"temp={values['temp']:.12g}"]
        flags = [flag for flag in ("on", "off") if flag in values]
        return (
            f"m_{name} {' '.join([*flags, *own])}\n.model m_{name} {kind_name}({' '.join(model)})"
        )

    def card(self, part: Part, initial: float | None) -> str:
        name = self.names[current_in(part.name)]
        if part.device:
            rest = self.device(part.device, name, part.value)
        elif isinstance(part.law, Signal):
            rest = write_source(part.law, self.until)
        elif isinstance(part.law, Sum):
            rest = (
                f"{'V' if part.kind == VOLTAGE else 'I'}={self.expression(part.law * part.value)}"
            )
        else:
            rest = spice_number(part.value)
            rest += "" if initial is None or not part.value else f" IC={initial:.12g}"
        return " ".join([name, *map(self.safe, part.nodes), rest])


def flat_netlist(
    title: str, parts: list[Part], circuit: Circuit, start: Array | None, until: float
) -> str:
    """`parts` are the circuit's own with other values. It starts as the circuit does, or from `start`."""
    deck, flow, writer = circuit.deck, circuit.system(), _Writer(parts, until)
    held, initials = deck.held, [part.initial for part in parts]
    devices = [part.device for part in parts if part.device]
    if start is not None:
        now = dict(zip(flow.signals, flow.read(0.0, flow.completed(start)).tolist(), strict=True))
        held = {node: now[node] for device in devices for node in device.nodes if node != "0"}
        initials = [
            now.get(p.plus, 0) - now.get(p.minus, 0)
            if p.kind == CAPACITOR
            else now.get(current_in(p.name))
            if p.kind == INDUCTOR
            else None
            for p in parts
        ]
    lines = [title_line(title), *map(writer.card, parts, initials)]
    for card, values in ((".ic", held), (".nodeset", deck.guessed)):
        for node, value in values.items():
            probe = (
                f"I({writer.names[node]})" if node in writer.names else f"V({writer.safe(node)})"
            )
            lines.append(f"{card} {probe}={value:.12g}")
    lines += [f".options gmin={device.values['gmin']:.12g}" for device in devices[:1]]
    step = float(np.fmin(until / 5000, deck.step or np.inf))
    run = run_cards(step, until, uic=deck.uic or start is not None)
    return "\n".join([*lines, *map(writer.measure, deck.measures), *run, ".end", ""])

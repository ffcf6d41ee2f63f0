"""Turn a continuous network into a netlist and a bill of materials.

SummingRow i sums its inputs onto a node at k_i times the model's value. A passive row loads its own node,
so k_i = c/ΣG for conductances c·|w|; an op-amp summer has k_i = −c/G_feedback. The amplifier that
follows has its gain divided by k_i, and the capacitor is sized for the conductance that it really
sees. All three are worked out after rounding.
"""

import numpy as np

from neurodyn.circuit.spice.writer import Netlist
from neurodyn.circuit.synthesis import preferred
from neurodyn.circuit.synthesis.design import Choices, Design, Feed, Item, SummingRow
from neurodyn.circuit.synthesis.rows import IDEAL_GAIN, fit_row, static_gains, wire_rows
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS
from neurodyn.core.inputs import split_inputs
from neurodyn.core.signals import Constant
from neurodyn.core.wording import measured
from neurodyn.networks.continuous import Continuous


def _signed(value: float, plus: str, minus: str) -> str:
    return plus if value > 0 else minus


class _Builder:
    def __init__(self, network: Continuous, choices: Choices, sourced: int) -> None:
        self.network, self.choices = network, choices
        self.summer, self.by_rate = choices.topology == "opamp", network.form == "rate"
        self.weights = to_dense(network.weights)
        self.constant, self.changing = split_inputs("input", network.input, len(network.tau))
        self.design = Design(
            Netlist(f"{len(network.tau)}-neuron network, {choices.topology} summing"), network
        )
        for i in range(sourced):
            self.changing[i] = Constant(self.constant[i])
            self.constant = np.where(np.arange(len(self.constant)) == i, 0, self.constant)
        self.full_scale = {
            i: 1.0 if i < sourced else max(map(abs, s.extremes)) for i, s in self.changing.items()
        }
        # An op-amp's own rails are a clip, provided that they lie at one model unit.
        rails = choices.amplifier is not None and np.isclose(choices.volts, choices.swing)
        self.by_parts = [
            kind == "linear" or (kind == "clip" and rails) for kind in network.activations
        ]
        self.design.behavioural = sorted(
            {k for k, real in zip(network.activations, self.by_parts, strict=True) if not real}
        )

    def resistor(self, reference: str, plus: str, minus: str, ohms: float, role: str) -> None:
        self.design.netlist.resistor(reference, plus, minus, ohms)
        self.design.bill.append(Item(reference, "resistor", ohms, role))

    def opamp(self, name: str, plus: str, minus: str, output: str, role: str) -> None:
        if part := self.choices.amplifier:
            self.design.netlist.opamp(
                f"X{name}", plus, minus, output, part=part, supply=self.choices.supply
            )
            self.design.bill.append(Item(f"X{name}", "op-amp", part.name, role))
            self.design.amplifiers.append(output)
        else:
            self.design.netlist.gain(f"E{name}", output, plus, minus, IDEAL_GAIN)
            self.design.bill.append(Item(f"E{name}", "op-amp", "ideal", role))

    def amplify(self, name: str, source: str, output: str, gain: float, role: str) -> float:
        """A linear stage. Returns the gain that it really has."""
        stock = self.choices.stock
        if not self.choices.amplifier:
            self.design.netlist.gain(f"E{name}", output, source, "0", gain)
            self.design.bill.append(Item(f"E{name}", "amplifier", f"ideal, gain {gain:.6g}", role))
            return gain
        if 0 <= gain < 0.999:
            raise InputError(
                "",
                f"The {role} would have to attenuate, which this stage cannot; "
                "use the other topology.",
            )
        if 0 < gain < 1.001:
            self.opamp(name, source, output, output, role)
            return 1.0
        ratio = -gain if gain < 0 else gain - 1
        if stock.low and max(ratio, 1 / ratio) > stock.high / stock.low:
            needed = measured(1.001 * stock.low * max(ratio, 1 / ratio), "Ω")
            raise InputError(
                "resistance",
                f"cannot set the gain of {gain:.4g} in the {role}; up to {needed} would do.",
            )
        first, second = preferred.ratio_pair(stock.series, ratio, stock.low, stock.high)
        node = f"m{name.lower()}"
        self.resistor(f"R{name}A", source if gain < 0 else "0", node, first, role)
        self.resistor(f"R{name}B", node, output, second, role)
        self.opamp(name, "0" if gain < 0 else source, node, output, role)
        return -second / first if gain < 0 else 1 + second / first

    def capacitor(
        self, i: int, plus: str, minus: str, *, conductance: float, gain: float, start: float
    ) -> float:
        """The neuron's capacitor, charged for the start. Returns the time constant it gives."""
        name, seconds = self.network.names[i], self.choices.seconds
        farads = preferred.nearest(
            self.choices.capacitor_series, self.network.tau[i] * seconds * conductance
        )
        self.design.netlist.capacitor(f"C{i + 1}", plus, minus, farads, gain * start)
        if minus == "0":
            self.starts[plus] = gain * start
        tau = farads / conductance / seconds
        self.design.bill.append(
            Item(
                f"C{i + 1}",
                "capacitor",
                value=farads,
                role=f"time constant of {name}",
                weight=self.network.tau[i],
                realised=tau,
            )
        )
        self.design.capacitors.append(farads)
        self.design.state_gains.append(gain)
        return tau

    def outside_feeds(
        self, i: int, value: float, role: str, prefix: str, with_signal: bool
    ) -> list[Feed]:
        feeds = []
        if abs(value) > 1e-12 * (np.abs(self.weights[i]).sum() + abs(self.network.bias[i])):
            feeds.append(Feed(f"{prefix}B{i + 1}", _signed(value, "refp", "refn"), value, role))
        if with_signal and i in self.changing:
            size = self.full_scale[i]
            feeds.append(
                Feed(f"{prefix}U{i + 1}", f"in{i + 1}", size, f"input of {self.network.names[i]}")
            )
        return feeds

    def row(self, i: int) -> SummingRow:
        network, names, weights = self.network, self.network.names, self.weights[i]
        feeds = [
            Feed(
                f"R{i + 1}_{j + 1}",
                _signed(w, f"out{j + 1}", f"inv{j + 1}"),
                w,
                f"weight {names[j]} → {names[i]}",
                j,
            )
            for j, w in enumerate(weights.tolist())
            if abs(w) > 1e-12 * np.abs(weights).max()
        ]
        offset = network.bias[i] + (0 if self.by_rate else self.constant[i])
        feeds += self.outside_feeds(i, offset, f"bias of {names[i]}", "R", not self.by_rate)
        highest = 1.0 if self.summer or not feeds else np.inf
        if self.summer:  # the summer must not clip, or it would lose its virtual ground
            reach = max(
                self.choices.peak * sum(abs(feed.value) for feed in feeds),
                abs(self.start[i] + network.bias[i]),
            )
            highest = min(highest, 0.85 * self.choices.swing / (self.choices.volts * reach or 1))
        elif self.by_parts[i] and self.choices.amplifier and network.gain[i] > 0:
            # A non-inverting stage cannot attenuate.
            highest = min(highest, 0.5 * network.gain[i])
        return fit_row(feeds, names[i], self.choices, self.summer, highest)

    def lag_after(self, i: int) -> tuple[float, float, float]:
        """Rate form: the activation and the input charge the capacitor, and a buffer follows."""
        k, name = i + 1, self.network.names[i]
        feeds = [Feed(f"RT{k}", f"act{k}", 1.0, f"lag of {name}")]
        feeds += self.outside_feeds(i, self.constant[i], f"input of {name}", "RI", True)
        row = fit_row(feeds, name, self.choices, False, np.inf)
        for feed in row.feeds:
            self.resistor(feed.reference, feed.origin, f"lag{k}", 1 / feed.conductance, feed.role)
        self.origins |= {feed.origin for feed in row.feeds}
        level = row.feeds[0].conductance / row.total
        built = level * self.amplify(f"O{k}", f"lag{k}", f"out{k}", 1 / level, f"buffer of {name}")
        tau = self.capacitor(
            i,
            f"lag{k}",
            "0",
            conductance=row.total,
            gain=self.choices.volts * level,
            start=self.start[i],
        )
        steady = [np.sign(f.value) * f.conductance for f in row.feeds if f.origin.startswith("ref")]
        return tau, built, sum(steady) / row.feeds[0].conductance

    def neuron(self, i: int, row: SummingRow) -> tuple[float, float]:
        """The summing stage and the activation. Returns the time constant and gain as built."""
        network, choices, k = self.network, self.choices, i + 1
        name, node = network.names[i], f"y{k}" if self.summer else f"sum{k}"
        self.design.netlist.comment(f"neuron {k}: {name}")
        if self.summer:
            self.opamp(f"S{k}", "0", f"sum{k}", node, f"summer of {name}")
            self.resistor(f"RF{k}", node, f"sum{k}", 1 / row.leak, f"feedback of {name}")
        elif row.leak:
            self.resistor(f"RL{k}", node, "0", 1 / row.leak, f"leak of {name}")
        tau, level = 0.0, row.level
        if not self.by_rate:
            far = f"sum{k}" if self.summer else "0"
            tau = self.capacitor(
                i,
                node,
                far,
                conductance=row.total,
                gain=choices.volts * level,
                start=self.start[i] + network.bias[i],
            )
        output, role = f"act{k}" if self.by_rate else f"out{k}", f"activation of {name}"
        if self.by_parts[i]:
            return tau, level * self.amplify(f"A{k}", node, output, network.gain[i] / level, role)
        gain = network.gain[i] / (level * choices.volts)
        self.design.netlist.neuron(
            f"B{k}", output, node, network.activations[i], gain=gain, swing=choices.volts
        )
        what = f"behavioural: {choices.volts:g} V × {network.activations[i]}({gain:.6g}/V × input)"
        self.design.bill.append(Item(f"B{k}", "behavioural", what, role))
        return tau, float(network.gain[i])

    def sources(self) -> None:
        design, choices = self.design, self.choices
        for node, sign in (("refp", 1), ("refn", -1)):
            if node in self.origins:
                design.netlist.voltage(f"V{node}", node, "0", sign * choices.volts)
                design.bill.append(Item(f"V{node}", "reference", sign * choices.volts, "biases"))
        for i, source in self.changing.items():
            units = (choices.seconds, choices.volts / self.full_scale[i])
            design.netlist.voltage(f"Vin{i + 1}", f"in{i + 1}", "0", source, units)
            design.bill.append(
                Item(f"Vin{i + 1}", "signal", choices.volts, f"input of {self.network.names[i]}")
            )

    def list_rows(self, felt: dict[str, Array], weights: Array, factors: Array) -> None:
        """Put the rows' resistors on the bill, each with the weight that it was to give and does give."""
        for i, row in enumerate(self.design.rows):
            for feed in row.feeds:
                if feed.column is None:
                    real = np.sign(feed.value) * felt[feed.origin][i]
                else:
                    real = weights[i, feed.column]
                item = Item(
                    feed.reference,
                    kind="resistor" if feed.conductance else "omitted",
                    value=1 / feed.conductance if feed.conductance else "",
                    role=feed.role,
                    weight=feed.value / factors[i],
                    realised=real / factors[i],
                )
                self.design.bill.append(item)

    def build(self, start: Array, until: float, factors: Array) -> Design:
        network, design, n = self.network, self.design, len(start)
        self.start, self.starts = start, dict[str, float]()
        design.rows = [self.row(i) for i in range(n)]
        self.origins = {
            feed.origin for row in design.rows for feed in row.feeds if feed.conductance
        }
        tau, gain, output, drive = np.zeros(n), np.zeros(n), np.ones(n), np.zeros(n)
        for i, row in enumerate(design.rows):
            tau[i], gain[i] = self.neuron(i, row)
            if self.by_rate:
                tau[i], output[i], drive[i] = self.lag_after(i)
            if f"inv{i + 1}" in self.origins:
                self.amplify(
                    f"I{i + 1}",
                    f"out{i + 1}",
                    f"inv{i + 1}",
                    -1.0,
                    f"inverter of {network.names[i]}",
                )
        design.netlist.comment("weights and biases")
        wire_rows(design.netlist, design.rows, self.choices.wire)
        self.sources()
        if self.starts:
            design.netlist.start(self.starts)
        steps = int(np.clip(50 * until / network.tau.min(), 5000, 200_000))
        design.netlist.transient(until * self.choices.seconds, steps=steps)

        felt = static_gains(design.rows, self.choices, self.summer)
        weights = (
            np.column_stack([felt[f"out{j + 1}"] - felt[f"inv{j + 1}"] for j in range(n)]) * output
        )
        offsets = felt["refp"] - felt["refn"]
        self.list_rows(felt, weights, factors)
        steady = drive if self.by_rate else offsets - network.bias
        design.realised = network.replace(
            weights=weights,
            gain=gain,
            tau=tau,
            bias=offsets if self.by_rate else network.bias,
            input=[
                self.changing[i].scaled(1, steady[i]) if i in self.changing else steady[i]
                for i in range(n)
            ],
        )
        return design


def synthesise(
    network: Continuous,
    choices: Choices,
    *,
    start: Array,
    until: float,
    factors: Array,
    sourced: int,
) -> Design:
    """`factors` scale each row from the user's weights to the network's, for the bill's sake.

    The first `sourced` neurons get an input source of their own, even though their input is constant.
    """
    if any(NEURON_ACTIVATIONS[kind].jumps for kind in network.activations):
        raise InputError(
            "", "No circuit jumps like sign or step; use tanh or clip with a high gain."
        )
    return _Builder(network, choices, sourced).build(start, until, factors)

"""The classic circuits, as builders. The bundled netlists are what these give by default."""

import numpy as np

from neurodyn.circuit.model import Circuit
from neurodyn.circuit.opamps import OpAmpChoice
from neurodyn.circuit.resistor_network import ResistorNetwork
from neurodyn.circuit.spice.writer import Netlist
from neurodyn.core import checks
from neurodyn.core.checks import Array, Quantity, Values
from neurodyn.core.inputs import Waveform
from neurodyn.core.signals import Pulse, Sine


def lag_chain(
    stages: int = 4,
    r: Quantity = "10k",
    c: Quantity = "100n",
    source: Waveform = 1.0,
    buffered: bool = False,
) -> Circuit:
    """RC stages from node in to node out. Without buffers each stage loads the one before."""
    stages, tau = checks.count("stages", stages), checks.number("r", r) * checks.number("c", c)
    title = "Lag element: dv/dt = (in - v)/RC" if stages == 1 else f"A chain of {stages} lags"
    netlist, last = Netlist(title).voltage("V1", "in", "0", source), "in"
    for k in range(1, stages + 1):
        node = "out" if k == stages else f"n{k}"
        netlist.resistor(f"R{k}", last, node, r).capacitor(f"C{k}", node, "0", c)
        last = node
        if buffered and k < stages:
            netlist.gain(f"E{k}", last := f"b{k}", node, "0", 1)
    return Circuit(
        netlist.transient(tau * (6 + (2 * (stages - 1) if buffered else 2 * (stages**2 - 1))))
    )


def lag(r: Quantity = "10k", c: Quantity = "100n", source: Waveform | None = None) -> Circuit:
    """One RC stage, by default under a pulse of 2.5 time constants."""
    tau = checks.number("r", r) * checks.number("c", c)
    pulse = Pulse(start=tau / 2, width=2.5 * tau, rise=tau / 100, fall=tau / 100)
    return lag_chain(1, r, c, pulse if source is None else source)


def lag_damped_sine(r: Quantity = "10k", c: Quantity = "100n") -> Circuit:
    tau = checks.number("r", r) * checks.number("c", c)
    text = lag(r, c, Sine(frequency=0.6 / tau, damping=0.5 / tau, start=tau / 2)).text
    return Circuit("Lag element under a damped sine\n" + text.split("\n", 1)[1])


def synapse(
    inputs: Values = (1.0, 0.5),
    resistances: Values = ("10k", "-20k"),
    c: Quantity = "100n",
    gain: Quantity = 4,
) -> Circuit:
    """One neuron: input voltages through weight resistors into its capacitor, then its amplifier."""
    ohms = checks.series("resistances", checks.quantity("resistances", resistances))
    netlist = Netlist("Resistor synapses onto one neuron")
    for j, (volts, r) in enumerate(
        zip(checks.vector("inputs", inputs, len(ohms)), ohms, strict=True), 1
    ):
        netlist.voltage(f"V{j}", f"in{j}", "0", volts)
        if r < 0:
            netlist.gain(f"E{j}", f"inv{j}", f"in{j}", "0", -1)
        netlist.resistor(f"R{j}", f"inv{j}" if r < 0 else f"in{j}", "u", abs(r))
    netlist.capacitor("C1", "u", "0", c).neuron("B1", "out", "u", "tanh", gain)
    return Circuit(netlist.transient(8 * checks.number("c", c) / np.abs(1 / ohms).sum()))


def _inhibiting(pattern: Array, r: Quantity) -> Array:
    return np.where(pattern, -checks.number("r", r, positive=True), np.inf)


def flip_flop(
    r: Quantity = "10k", c: Quantity = "100n", gain: Quantity = 5, start: Values = (0.03, 0.02)
) -> Circuit:
    """Two neurons that inhibit each other. It holds a bit above a gain of 2."""
    network = ResistorNetwork(_inhibiting(1 - np.eye(2), r), c, r, gain=gain)
    return Circuit(network.netlist(start, title="Flip-flop of two inhibiting neurons"))


def ring_oscillator(
    stages: int = 3, r: Quantity = "10k", c: Quantity = "100n", gain: Quantity = 3
) -> Circuit:
    """A ring of inverters. An odd ring oscillates above a gain of 1/cos(π/stages)."""
    ring = np.roll(np.eye(checks.count("stages", stages, 1, 2000)), 1, axis=0)
    network = ResistorNetwork(_inhibiting(ring, r), c, gain=gain)
    return Circuit(
        network.netlist(0.1 * ring[1 % stages], title=f"Ring oscillator of {stages} inverters")
    )


def winner_take_all(
    currents: Values = ("45u", "60u", "50u", "30u"),
    r: Quantity = "10k",
    c: Quantity = "100n",
    gain: Quantity = 100,
) -> Circuit:
    """Neurons with outputs from 0 to 1 V that all inhibit one another. The largest current wins."""
    amperes = checks.series("currents", checks.quantity("currents", currents))
    network = ResistorNetwork(
        _inhibiting(1 - np.eye(len(amperes)), r),
        capacitance=c,
        leak_resistance=np.inf,
        current=amperes,
        activation="unipolar",
        gain=gain,
    )
    return Circuit(
        network.netlist(title="Winner-take-all: the largest input current turns its neuron on")
    )


def converter(
    input: Waveform = 6.0,
    bits: int = 4,
    r: Quantity = "1meg",
    c: Quantity = "1n",
    gain: Quantity = 400,
    until: Quantity = "1ms",
) -> Circuit:
    """Tank and Hopfield's A/D converter, at one volt a step; node bit0 is the lowest bit.

    Its energy is the squared conversion error, plus a term that favours outputs of 0 and 1.
    """
    ohms, places = checks.number("r", r, positive=True), range(checks.count("bits", bits, 1, 12))
    netlist = Netlist(f"Tank-Hopfield A/D converter of {bits} bits")
    netlist.voltage("Vin", "in", "0", input).voltage("Vref", "ref", "0", -1)
    for i in places:
        netlist.capacitor(f"C{i}", f"u{i}", "0", c)
        netlist.resistor(f"Rin{i}", "in", f"u{i}", ohms / 2**i)
        netlist.resistor(f"Rref{i}", "ref", f"u{i}", ohms / 2 ** (2 * i - 1))
        for j in places:
            if j != i:
                netlist.resistor(f"R{i}_{j}", f"inv{j}", f"u{i}", ohms / 2 ** (i + j))
        netlist.neuron(f"B{i}", f"bit{i}", f"u{i}", "unipolar", gain).gain(
            f"E{i}", f"inv{i}", f"bit{i}", "0", -1
        )
    return Circuit(netlist.transient(until, steps=20_000))


def crossbar(
    resistances: Values,
    inputs: Values,
    wire: Quantity = 2,
    load: Quantity = "100",
    c: Quantity | None = None,
) -> Circuit:
    """Row i is driven from the left; column j ends in `load` at node out<j>. `c` is at every crossing."""
    ohms = np.atleast_2d(
        checks.array("resistances", checks.quantity("resistances", resistances), positive=True)
    )
    (height, width), netlist = ohms.shape, Netlist("Resistor crossbar with wire resistance")
    for i, volts in enumerate(checks.vector("inputs", inputs, height), 1):
        netlist.voltage(f"V{i}", f"r{i}_0", "0", volts)
        for j in range(1, width + 1):
            row, column = f"r{i}_{j}", f"c{i}_{j}"
            netlist.resistor(f"RR{i}_{j}", f"r{i}_{j - 1}", row, wire).resistor(
                f"R{i}_{j}", row, column, ohms[i - 1, j - 1]
            )
            netlist.resistor(
                f"RC{i}_{j}", column, f"c{i + 1}_{j}" if i < height else f"out{j}", wire
            )
            if c is not None:
                netlist.capacitor(f"CR{i}_{j}", row, "0", c).capacitor(f"CC{i}_{j}", column, "0", c)
    for j in range(1, width + 1):
        netlist.resistor(f"RL{j}", f"out{j}", "0", load)
    farads = 1e-12 if c is None else checks.number("c", c)
    slow = farads * height * (checks.number("load", load) + width * checks.number("wire", wire))
    return Circuit(netlist.transient(10 * slow))


def opamp_memory(
    patterns: Values = ((1, 1, 1, -1, -1, -1), (1, -1, 1, 1, -1, 1)),
    start: Values = None,
    amplifier: OpAmpChoice = "TL072",
) -> Circuit:
    """A Hebbian memory of op-amps and E24 parts, started from its first pattern with a bit flipped."""
    from neurodyn.circuit.synthesis.hardware import hardware
    from neurodyn.core.systems.automaton import Automaton

    stored = np.atleast_2d(checks.array("patterns", patterns))
    weights = stored.T @ stored - np.diag(np.sum(stored**2, axis=0))
    cue = np.append(-stored[0, 0], stored[0, 1:]) if start is None else start
    board = hardware(
        Automaton(weights),
        topology="opamp",
        amplifier=amplifier,
        series="E24",
        time_unit="100us",
        start=cue,
        until=6,
    )
    return Circuit(
        f"Op-amp memory of {len(weights)} neurons\n" + str(board.netlist).split("\n", 1)[1]
    )


BUNDLED = {
    "lag": lag,
    "lag_damped_sine": lag_damped_sine,
    "lag_chain": lag_chain,
    "synapse": synapse,
    "flip_flop": flip_flop,
    "ring": ring_oscillator,
    "winner_take_all": winner_take_all,
    "converter": converter,
    "opamp_memory": opamp_memory,
}

"""A network stated directly in ohms and farads."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurodyn.circuit.model import Circuit, CircuitModel
from neurodyn.circuit.spice.writer import Netlist
from neurodyn.core import checks
from neurodyn.core.checks import Array, Names, Quantity, Values, Weights
from neurodyn.core.errors import InputError
from neurodyn.core.inputs import split_inputs
from neurodyn.core.systems.real import Flow
from neurodyn.core.tables.labelled import by_name, per_neuron
from neurodyn.core.tables.weights import weights_and_names
from neurodyn.networks.continuous import Continuous
from neurodyn.networks.network import NetworkModel


@dataclass(frozen=True, eq=False, repr=False)
class ResistorNetwork(NetworkModel, CircuitModel):
    """C_i u_i' = Σ_j (±o_j − u_i)/|R_ij| − u_i/R_i + I_i, with o = f(gain·u) in volts.

    resistances[i][j] runs from amplifier j to the capacitor of neuron i. A negative one takes the
    inverted output, and `inf` is absent. Each row loads its own node, so its time constant is C_i
    over the sum of all its conductances.

    >>> latch = ResistorNetwork([["inf", "-10k"], ["-10k", "inf"]], "100n", gain=4)
    >>> latch.network.tau
    array([0.001, 0.001])
    """

    resistances: Weights
    capacitance: Values
    leak_resistance: Values = np.inf
    current: Values = 0.0
    activation: str = "tanh"
    gain: Values = 1.0
    names: Names = ()

    def __post_init__(self) -> None:
        typed = checks.quantity("resistances", self.resistances)
        ohms, names = weights_and_names("resistances", typed, self.names, infinite=True)
        if not isinstance(ohms, np.ndarray) or not ohms.all():
            raise InputError("resistances", "holds 0, which is a short; write inf for no resistor.")
        constant, changing = split_inputs(
            "current", by_name("current", self.current, names), len(names)
        )
        self._keep(
            resistances=ohms,
            capacitance=per_neuron("capacitance", self.capacitance, names, positive=True),
            leak_resistance=per_neuron(
                "leak_resistance", self.leak_resistance, names, positive=True, infinite=True
            ),
            current=tuple(changing.get(i, value) for i, value in enumerate(constant)),
            names=names,
        )
        if len(loose := np.flatnonzero(self.leak == 0)):
            raise InputError(
                "resistances", f"leaves {names[loose[0]]} unconnected; add a leak_resistance."
            )
        self._keep(gain=self.network.gain)

    def __repr__(self) -> str:
        return f"ResistorNetwork({len(self.names)} {self.activation} neurons)"

    @property
    def leak(self) -> Array:
        """Each node's total conductance."""
        return np.asarray(np.abs(1 / self.resistances).sum(axis=1) + 1 / self.leak_resistance)

    @cached_property
    def network(self) -> Continuous:
        """The same equations as weights and time constants."""
        constant, changing = split_inputs("current", self.current, len(self.names))
        inputs = [
            changing[i].scaled(1 / g) if i in changing else constant[i] / g
            for i, g in enumerate(self.leak)
        ]
        weights, tau = 1 / self.resistances / self.leak[:, None], self.capacitance / self.leak
        return Continuous(
            weights, self.activation, self.gain, bias=0.0, input=inputs, tau=tau, names=self.names
        )

    def system(self) -> Flow:
        conductances = 1 / self.resistances
        symmetric = np.allclose(conductances, conductances.T, rtol=1e-12, atol=0)
        steady = not self.network.is_driven and np.all(self.gain > 0)
        energy = (lambda u: self.network.energy(u, self.leak)) if symmetric and steady else None
        return replace(self.network.system(), energy=energy, time_unit="s", state_unit="V")

    def netlist(
        self, start: Values = 0.0, until: Quantity | None = None, title: str = "Resistor network"
    ) -> Netlist:
        """Node u1 is the first capacitor, out1 its amplifier's output and inv1 the inverted one."""
        netlist = Netlist(title)
        for i, row in enumerate(self.resistances, 1):
            netlist.capacitor(f"C{i}", f"u{i}", "0", self.capacitance[i - 1])
            for j in np.flatnonzero(np.isfinite(row)) + 1:
                origin = f"out{j}" if row[j - 1] > 0 else f"inv{j}"
                netlist.resistor(f"R{i}_{j}", origin, f"u{i}", abs(row[j - 1]))
            if np.isfinite(self.leak_resistance[i - 1]):
                netlist.resistor(f"RL{i}", f"u{i}", "0", self.leak_resistance[i - 1])
            if self.current[i - 1]:
                netlist.current(f"I{i}", "0", f"u{i}", self.current[i - 1])
            netlist.neuron(f"B{i}", f"out{i}", f"u{i}", self.activation, self.gain[i - 1])
            netlist.gain(f"E{i}", f"inv{i}", f"out{i}", "0", -1)
        netlist.start({f"u{i}": u for i, u in enumerate(per_neuron("start", start, self.names), 1)})
        return netlist.transient(20 * self.network.tau.max() if until is None else until)

    def circuit(self) -> Circuit:
        return Circuit(self.netlist())

    @property
    def node_aliases(self) -> dict[str, str]:
        return {name: f"u{i}" for i, name in enumerate(self.names, 1)}

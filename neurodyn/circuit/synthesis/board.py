"""The result of `hardware`: a netlist and its parts, which analyses also take as a model."""

from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from neurodyn.analysis.trajectory import Trajectory
from neurodyn.circuit.model import Circuit, CircuitModel
from neurodyn.circuit.spice.writer import Netlist
from neurodyn.circuit.synthesis.behaviour import Behaviour
from neurodyn.circuit.synthesis.built import Built
from neurodyn.circuit.synthesis.comparison import Comparison
from neurodyn.circuit.synthesis.design import Choices, Design, Item
from neurodyn.core.checks import Array, Values
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.model import Identity, Model
from neurodyn.core.results import Columns, Deferred, Result, Summary
from neurodyn.core.systems.real import Flow
from neurodyn.core.wording import counted, listed, measured, percent
from neurodyn.learning.nets import Net
from neurodyn.learning.prediction import NetHardware
from neurodyn.networks.continuous import Continuous
from neurodyn.networks.network import NetworkModel


@dataclass(frozen=True, eq=False, repr=False)
class Board(Result, NetworkModel, CircuitModel, NetHardware):
    """What `hardware` built. Analyses take it like a model, with times and states in model units.

    Its signals are the neurons' states and their outputs out1, out2, …. `circuit()` is the same
    thing in volts and seconds.
    """

    key = "hardware"

    built: Built
    find_behaviour: Deferred[Behaviour]
    find_comparison: Deferred[Comparison | str] | None  # text says why there is none
    find_scores: Deferred[dict[str, float]] | None

    def system(self) -> Flow:
        return self.built.flow

    def circuit(self) -> Circuit:
        return self.built.circuit

    @property
    def origin(self) -> Model:
        return self.built.model

    def identify(self, states: Array) -> Identity:
        return self.origin.identify(states)

    @property
    def network(self) -> Continuous:
        return self.built.network

    @property
    def built_net(self) -> Net | None:
        return self.built.layered.net if self.built.layered else None

    def predict(self, inputs: Values) -> Array:
        """What the circuit of a trained net settles to for each input: labels, or outputs."""
        return self.built.predict(inputs)

    @property
    def choices(self) -> Choices:
        return self.built.choices

    @property
    def design(self) -> Design:
        return self.built.design

    @property
    def netlist(self) -> Netlist:
        return self.design.netlist

    @property
    def bill(self) -> list[Item]:
        return self.design.bill

    @property
    def realised(self) -> Continuous:
        """The network that the rounded parts and the wires make, with ideal amplifiers."""
        return self.design.realised

    @property
    def realised_weights(self) -> Array:
        return np.asarray(self.realised.weights / self.built.factors[:, None])

    def write(self, path: str | PathLike[str]) -> None:
        self.netlist.write(path)

    @property
    def own_run(self) -> Trajectory:
        """The netlist's run from its start, in volts and seconds."""
        return self.find_behaviour().run

    @property
    def power(self) -> dict[str, float | None]:
        """Watts at the end of the netlist's own run, and joules up to its settling time."""
        return self.find_behaviour().power

    @property
    def comparison(self) -> Comparison | None:
        """The same starts on the automaton, the equations and the circuit."""
        found = self.find_comparison() if self.find_comparison else None
        return found if isinstance(found, Comparison) else None

    @property
    def scores(self) -> dict[str, float]:
        """Held-out scores of the net and of its circuit. Each fold's own net is built for it."""
        return self.find_scores() if self.find_scores else {}

    def _about_parts(self) -> list[str]:
        kinds = Counter(item.kind for item in self.bill)
        ohms = [float(item.value) for item in self.bill if item.kind == "resistor"]
        amplifiers = counted(
            kinds["op-amp"] + kinds["amplifier"] + kinds["behavioural"], "amplifier"
        )
        low, high = measured(min(ohms), "Ω"), measured(max(ohms), "Ω")
        span = f"of {low}" if low == high else f"from {low} to {high}"
        said = [
            f"The circuit has {counted(len(ohms), 'resistor')} {span}, "
            f"{counted(kinds['capacitor'], 'capacitor')} and {amplifiers}. "
            f"One model unit is {measured(self.choices.seconds, 's')} and "
            f"{measured(self.choices.volts, 'V')}."
        ]
        if behavioural := listed(self.design.behavioural):
            said.append(
                f"No listed part produces the {behavioural} activation, so it is behavioural."
            )
        return said

    def _about_rounding(self) -> list[str]:
        said = []
        for kind in ("resistor", "capacitor"):
            errors = [
                (abs(item.realised / item.weight - 1), item.role)
                for item in self.bill
                if item.kind == kind and item.weight and item.realised is not None
            ]
            error, role = max(errors, key=lambda pair: pair[0], default=(0.0, ""))
            if error > 1e-6:
                said.append(f"The {role} is furthest from its value, by {percent(error)}.")
        if lost := [
            item.role.removeprefix("weight ") for item in self.bill if item.kind == "omitted"
        ]:
            said.append(
                f"{counted(len(lost), 'weight')} fell to the zero level: {listed(lost, 5)}."
            )
        if self.scores and self.built_net:
            classifies = self.built_net.coding is not None
            net, built = (percent(v) if classifies else f"{v:.4f}" for v in self.scores.values())
            what = "accuracy" if classifies else "R²"
            said.append(
                f"Held-out {what} is {built} for the circuit, and {net} for the net itself."
            )
        return said

    def _about_power(self) -> list[str]:
        power = self.power
        watts = f"The resistors dissipate {measured(power['resistor_power'] or 0, 'W', 3)}"
        if power["supply_power"] is not None:
            watts += f" and the supplies deliver {measured(power['supply_power'], 'W', 3)}"
        said = [watts + " at the end of the run."]
        if power["settling_time"]:
            joules = measured(power["supply_energy"] or power["resistor_energy"] or 0, "J", 3)
            where = "from the supplies" if power["supply_energy"] else "in the resistors"
            said.append(
                f"Settling takes {measured(power['settling_time'], 's')} and {joules} {where}."
            )
        return said

    def findings(self) -> list[str]:
        said = [*self._about_parts(), *self._about_rounding(), *self.find_behaviour().ending]
        said += self._about_power()
        if self.find_comparison:
            found = self.find_comparison()
            said += found.findings() if isinstance(found, Comparison) else [found]
        return said

    def table(self) -> list[list[str]]:
        return self.comparison.table() if self.comparison else []

    def summary(self) -> Summary:
        wanted = to_dense(self.network.weights) / self.built.factors[:, None]
        power = {key: value for key, value in self.power.items() if key != "settling_time"}
        seconds = self.power["settling_time"]
        return {
            "time_unit": self.choices.seconds,
            "voltage_unit": self.choices.volts,
            "weights": self.realised_weights,
            "weight_error": float(np.abs(self.realised_weights - wanted).max()),
            "tau": self.realised.tau,
            "behavioural": bool(self.design.behavioural),
            "settling_time": None if seconds is None else seconds / self.choices.seconds,
            "verdict": self.own_run.verdict,
            **power,
            **self.scores,
            **({"comparison": self.comparison.summary()} if self.comparison else {}),
        }

    def data(self) -> dict[str, Columns]:
        names = self.network.names
        return {
            "bill_of_materials": {
                key: [vars(item)[key] for item in self.bill] for key in vars(self.bill[0])
            },
            "realised_weights": [
                ("to/from", list(names)),
                *zip(names, self.realised_weights.T, strict=True),
            ],
        }

    def write_files(self, folder: Path) -> dict[str, str]:
        self.write(folder / "circuit.cir")
        return {"netlist": "circuit.cir"}

"""A network as built: its netlist and parts, and the circuit as a model in the network's units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from neurodyn.analysis.simulate import simulate
from neurodyn.analysis.trajectory import NEVER_SETTLES, Trajectory
from neurodyn.circuit.model import Circuit
from neurodyn.circuit.spice.writer import Netlist
from neurodyn.circuit.synthesis.builder import Choices, Design, Item
from neurodyn.circuit.synthesis.comparison import Comparison, compare
from neurodyn.circuit.synthesis.power import power_figures
from neurodyn.core.affine import Affine
from neurodyn.core.automaton import Automaton
from neurodyn.core.blocks import compact, to_dense, to_sparse
from neurodyn.core.bounds import derived_bounds
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.form import Form
from neurodyn.core.results import Columns, Result
from neurodyn.core.systems import Flow
from neurodyn.core.wording import counted, listed, measured, percent
from neurodyn.networks.continuous import Continuous

if TYPE_CHECKING:
    from neurodyn.circuit.synthesis.trained import Unrolled

_MOST_COMPARED = 128  # states of the circuit


@dataclass(frozen=True, eq=False, repr=False)
class Board(Result):
    """What `hardware` built. Analyses take it like a model, with times and states in model units.

    Its signals are the neurons' states and their outputs out1, out2, …. `circuit()` is the same
    thing in volts and seconds.
    """

    model: Any
    source: Automaton | Continuous
    network: Continuous
    factors: Array  # each row of `network` over the same row of `source`
    choices: Choices
    design: Design
    start: Array
    until: float
    samples: int
    seed: int
    layered: "Unrolled | None" = None  # the trained net that this was built from
    score_folds: Callable[[], dict[str, float]] | None = None

    def predict(self, inputs: Values) -> Array:
        """What the circuit of a trained net settles to for each input: labels, or outputs."""
        if self.layered is None:
            raise InputError("", "Only a circuit that was built from a trained net predicts.")
        return self.layered.predict(self, self.layered.net.checked(inputs))

    @cached_property
    def scores(self) -> dict[str, float]:
        """Held-out scores of the net and of its circuit. Each fold's own net is built for it."""
        return self.score_folds() if self.score_folds else {}

    @property
    def netlist(self) -> Netlist:
        return self.design.netlist

    @property
    def bill(self) -> list[Item]:
        return self.design.bill

    @property
    def realised(self) -> Continuous:
        """The network that the rounded parts and the wires make, with ideal amplifiers."""
        realised: Continuous = self.design.realised
        return realised

    @property
    def realised_weights(self) -> Array:
        return np.asarray(self.realised.weights / self.factors[:, None])

    def write(self, path: str | PathLike[str]) -> None:
        self.netlist.write(path)

    @cached_property
    def _circuit(self) -> Circuit:
        return Circuit(self.netlist)

    def circuit(self) -> Circuit:
        return self._circuit

    @cached_property
    def state_map(self) -> tuple[Any, Array]:
        """(S, s) such that the circuit's states are S·x + s. x has the neurons' states first."""
        storing = [part.name for part in self._circuit.reduction.stamps.forest.storing]
        n, size = len(self.start), len(storing)
        own = [storing.index(f"c{i + 1}") for i in range(n)]
        places = [*own, *sorted(set(range(size)) - set(own))]
        gains = np.append(self.design.state_gains, np.full(size - n, self.choices.volts))
        shift = np.append(self.network.bias * (self.network.form == "voltage"), np.zeros(size - n))
        matrix = sparse.csr_array((gains, (places, np.arange(size))), shape=(size, size))
        return matrix, matrix @ shift

    @cached_property
    def _flow(self) -> Flow:
        reduction, (seconds, volts) = (
            self._circuit.reduction,
            (self.choices.seconds, self.choices.volts),
        )
        form, (matrix, shift), n = (
            reduction.form.holding_constants(),
            self.state_map,
            len(self.start),
        )
        size, m, p = len(shift), len(form.drive), len(form.inputs)
        inverse = matrix.T.power(-1).tocsr()

        def converted(affine: Affine, rows: Any) -> Affine:
            on_x, on_a, on_u = (
                rows @ to_sparse(block, (len(affine), width))
                for block, width in ((affine.on_x, size), (affine.on_a, m), (affine.on_u, p))
            )
            return Affine(
                rows @ affine.offset + on_x @ shift, *map(compact, (on_x @ matrix, on_a, on_u))
            )

        assert form.readout
        outs = [reduction.node_index[f"out{i + 1}"] for i in range(n)]
        picks = sparse.csr_array(
            (np.full(n, 1 / volts), (n + np.arange(n), outs)), (2 * n, len(form.readout))
        )
        readout = converted(form.readout, picks)
        states = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n))), (2 * n, size))
        readout = replace(readout, on_x=compact(to_sparse(readout.on_x, (2 * n, size)) + states))
        rule = Form(
            converted(form.drive, sparse.eye_array(m, format="csr")),
            form.activations,
            converted(form.rate, seconds * inverse),
            tuple(source.stretched(1 / seconds) for source in form.inputs),
            readout,
        )
        hidden = [reduction.names[k] for k in inverse.indices[n:]]
        rails = np.tile([-1, 1], (size - n, 1)) * self._circuit.rail / volts
        return Flow(
            rule,
            names=[*self.network.names, *hidden],
            bounds=np.vstack([np.asarray(derived_bounds(self.network.system())), rails]),
            start=np.append(self.start, np.zeros(size - n)),
            until=self.until,
            signals=[*self.network.names, *(f"out{i + 1}" for i in range(n))],
            hidden=size - n,
        )

    def system(self) -> Flow:
        return self._flow

    @cached_property
    def own_run(self) -> Trajectory:
        """The netlist's run from its start, in volts and seconds."""
        return simulate(self._circuit)

    def _left_alone(self) -> Trajectory:
        """Where the circuit goes from the end of its run, once jolted and with its inputs held."""
        flow, final = self._circuit.system(), self.own_run.final
        jolt = 1e-3 * self.choices.volts * np.random.default_rng(0).standard_normal(flow.size)
        lasts = [source(self.own_run.all_times[-1]) for source in flow.inputs]
        for held in (lasts, [np.mean(source.extremes) for source in flow.inputs]):
            run = simulate(flow.holding(np.array(held)), final + jolt, until=0)
            if run.verdict in NEVER_SETTLES or not flow.inputs:
                break
        return run

    def _how_it_ends(self) -> list[str]:
        run, said, when = self.own_run, list(self.own_run.notes), "From its start"
        driven = isinstance(self.network.input, tuple)
        if run.verdict == "unstable" or (driven and run.verdict == "undecided"):
            run, when = self._left_alone(), "With its input held" if driven else "Once disturbed"
        if run.verdict in NEVER_SETTLES:
            how = NEVER_SETTLES[run.verdict]
            if run.period:
                how += f" with a period of {measured(run.period, 's')}"
            if self._equations_settle(run is not self.own_run):
                how += (
                    ", though its equations settle; try faster amplifiers or a longer `time_unit`"
                )
            said.append(f"{when} the circuit never settles: it {how}.")
        elif run is self.own_run and run.settling_time is None:
            known = run.destination is not None
            said.append(
                f"{when} the circuit {'settles only after its run' if known else 'is not known to settle'}."
            )
        return said

    def _equations_settle(self, left_alone: bool) -> bool:
        flow, start = self.network.system(), self.start
        if left_alone:
            flow = flow.holding(np.array([np.mean(source.extremes) for source in flow.inputs]))
            start = start + 1e-3 * np.random.default_rng(0).standard_normal(len(start))
        return simulate(flow, start, until=self.until).destination is not None

    @cached_property
    def power(self) -> dict[str, float | None]:
        """Watts at the end of the netlist's own run, and joules up to its settling time."""
        return power_figures(self._circuit, self.own_run, self.design.amplifiers, self.choices)

    @property
    def _not_compared(self) -> str | None:
        if not self.samples or self.layered:
            return ""
        if isinstance(self.network.input, tuple):
            return "Attractors are not compared, because the input changes with time."
        if self._flow.size > _MOST_COMPARED:
            return (
                f"Attractors are not compared above {_MOST_COMPARED} states; "
                "run basins on the circuit."
            )
        return None

    @cached_property
    def comparison(self) -> Comparison | None:
        """The same starts on the automaton, the equations and the circuit."""
        if self._not_compared is not None:
            return None
        return compare(self.source, self.network, self._flow, self.samples, self.seed)

    def _worst(self, items: list[Item]) -> tuple[Item, float] | None:
        errors = [
            (item, abs(item.realised / item.weight - 1))
            for item in items
            if item.weight and item.realised is not None
        ]
        return max(errors, key=lambda pair: pair[1], default=None)

    def findings(self) -> list[str]:
        def count(*kinds: str) -> int:
            return sum(item.kind in kinds for item in self.bill)

        ohms = [float(item.value) for item in self.bill if item.kind == "resistor"]
        amplifiers = counted(count("op-amp", "amplifier", "behavioural"), "amplifier")
        low, high = measured(min(ohms), "Ω"), measured(max(ohms), "Ω")
        span = f"of {low}" if low == high else f"from {low} to {high}"
        said = [
            f"The circuit has {counted(len(ohms), 'resistor')} {span}, "
            f"{counted(count('capacitor'), 'capacitor')} and "
            f"{amplifiers}. "
            f"One model unit is {measured(self.choices.seconds, 's')} and "
            f"{measured(self.choices.volts, 'V')}."
        ]
        if self.design.behavioural:
            said.append(
                f"No listed part produces the {listed(self.design.behavioural)} activation, "
                "so it is behavioural."
            )
        for kind in ("resistor", "capacitor"):
            if (worst := self._worst([item for item in self.bill if item.kind == kind])) and worst[
                1
            ] > 1e-6:
                said.append(
                    f"The {worst[0].role} is furthest from its value, by {percent(worst[1])}."
                )
        if lost := [
            item.role.removeprefix("weight ") for item in self.bill if item.kind == "omitted"
        ]:
            said.append(
                f"{counted(len(lost), 'weight')} fell to the zero level: {listed(lost, 5)}."
            )
        if self.scores and self.layered:
            net, built = (
                percent(v) if self.layered.net.coding else f"{v:.4f}" for v in self.scores.values()
            )
            what = "accuracy" if self.layered.net.coding else "R²"
            said.append(
                f"Held-out {what} is {built} for the circuit, and {net} for the net itself."
            )
        said += self._how_it_ends()
        power = self.power
        watts = f"The resistors dissipate {measured(power['resistor_power'] or 0, 'W', 3)}"
        if power["supply_power"] is not None:
            watts += f" and the supplies deliver {measured(power['supply_power'], 'W', 3)}"
        said.append(watts + " at the end of the run.")
        if power["settling_time"]:
            joules = measured(power["supply_energy"] or power["resistor_energy"] or 0, "J", 3)
            where = "from the supplies" if power["supply_energy"] else "in the resistors"
            said.append(
                f"Settling takes {measured(power['settling_time'], 's')} and {joules} {where}."
            )
        return [
            *said,
            *(
                self.comparison.findings()
                if self.comparison
                else filter(None, [self._not_compared])
            ),
        ]

    def table(self) -> list[list[str]]:
        return self.comparison.table() if self.comparison else []

    def summary(self) -> dict[str, Any]:
        wanted = to_dense(self.network.weights, ()) / self.factors[:, None]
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

"""A network as built, and its circuit as a system in the network's own units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from neurodyn.circuit.model import Circuit
from neurodyn.circuit.nodal.explicit import Explicit
from neurodyn.circuit.synthesis.design import Choices, Design
from neurodyn.circuit.synthesis.trained import Unrolled
from neurodyn.core.checks import Array, Sparse, Values
from neurodyn.core.errors import InputError
from neurodyn.core.expressions.sums import of
from neurodyn.core.forms.affine import Affine, linear, stacked
from neurodyn.core.forms.blocks import picks
from neurodyn.core.forms.form import Form
from neurodyn.core.model import Model
from neurodyn.core.systems.bounds import derived_bounds
from neurodyn.core.systems.real import Flow
from neurodyn.networks.continuous import Continuous
from neurodyn.networks.network import Network
from neurodyn.solvers.implicit.rule import Implicit


@dataclass(frozen=True, eq=False)
class Built:
    model: Model  # that it was built from
    source: Network  # that model's network
    network: Continuous  # the same, or an automaton's high-gain network
    factors: Array  # each row of `network` over the same row of `source`
    choices: Choices
    design: Design
    start: Array
    until: float
    layered: Unrolled | None  # the model's trained net, if it has one

    @cached_property
    def circuit(self) -> Circuit:
        return Circuit(self.design.netlist)

    def predict(self, inputs: Values) -> Array:
        if self.layered is None:
            raise InputError("", "Only a circuit that was built from a trained net predicts.")
        return self.layered.predict(self.circuit, self.choices, self.layered.net.checked(inputs))

    @cached_property
    def state_map(self) -> tuple[Sparse, Array]:
        """(S, s) such that the circuit's states are S·x + s. x has the neurons' states first."""
        nodal, parts = self.circuit.nodal, {part.name: part for part in self.circuit.deck.parts}
        n, size = len(self.start), len(nodal.names)
        own = [nodal.state_of(parts[f"c{i + 1}"]) for i in range(n)]
        places = [*own, *sorted(set(range(size)) - set(own))]
        gains = np.append(self.design.state_gains, np.full(size - n, self.choices.volts))
        shift = np.append(self.network.bias * (self.network.form == "voltage"), np.zeros(size - n))
        matrix = sparse.csr_array((gains, (places, np.arange(size))), shape=(size, size))
        return matrix, matrix @ shift

    def _form(self, nodal: Explicit, inverse: Sparse, outputs: list[int]) -> Form:
        (matrix, shift), seconds = self.state_map, self.choices.seconds
        form = nodal.reduction.form.holding_constants()
        form = form.in_new_states(Affine(shift, matrix), seconds * inverse)
        assert form.readout
        nodes = picks(outputs, len(form.readout)) / self.choices.volts
        return replace(
            form,
            inputs=tuple(source.stretched(1 / seconds) for source in form.inputs),
            readout=stacked(
                linear(on_x=picks(range(len(outputs)), len(shift))), form.readout.mixed(nodes)
            ),
        )

    def _solved(self, old: Implicit, inverse: Sparse, outputs: list[int]) -> Implicit:
        shift, seconds, n = self.state_map[1], self.choices.seconds, len(outputs)
        own, places = old.descriptor, inverse.indices
        gains, shifts = 1 / inverse.data, shift[places]
        states = [
            (of(own.equations.unknowns[places[i]]) - shifts[i]) * (1 / gains[i]) for i in range(n)
        ]
        signals = [*states, *(own.signals[k] * (1 / self.choices.volts) for k in outputs)]
        order = np.append(places, np.arange(own.size, len(own.labels)))
        guess = np.append(inverse @ (old.guess()[: own.size] - shift), old.guess()[own.size :])
        return Implicit(
            replace(own.in_units(order, gains, shifts, seconds, signals), given=n),
            tuple(source.stretched(1 / seconds) for source in old.sources),
            old.parameters,
            lambda: guess,
        )

    @cached_property
    def flow(self) -> Flow:
        """Its signals are the neurons' states and then their outputs."""
        nodal, n, inverse = (
            self.circuit.nodal,
            len(self.start),
            self.state_map[0].T.power(-1).tocsr(),
        )
        names, hidden = [f"out{i + 1}" for i in range(n)], inverse.indices[n:]
        outputs, follows = [nodal.signal_index[name] for name in names], None
        rule: Form | Implicit
        box = np.tile([-1, 1], (len(hidden), 1)) * nodal.rail
        if isinstance(nodal, Explicit):
            rule = self._form(nodal, inverse, outputs)
        else:
            whole = nodal.flow()
            assert isinstance(whole.rule, Implicit)
            rule, box = self._solved(whole.rule, inverse, outputs), whole.bounds[hidden]
            follows = rule.hidden_from
        return Flow(
            rule,
            names=[*self.network.names, *(nodal.names[k] for k in hidden)],
            bounds=np.vstack(
                [np.asarray(derived_bounds(self.network.system())), box / self.choices.volts]
            ),
            start=np.append(self.start, follows(self.start) if follows else np.zeros(len(hidden))),
            until=self.until,
            signals=[*self.network.names, *names],
            hidden=len(hidden),
            hidden_start=follows,
        )

"""A network as built, and its circuit as a system in the network's own units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from neurodyn.circuit.model import Circuit
from neurodyn.circuit.synthesis.design import Choices, Design
from neurodyn.circuit.synthesis.trained import Unrolled
from neurodyn.core.checks import Array, Sparse, Values
from neurodyn.core.errors import InputError
from neurodyn.core.forms.affine import Affine, linear, stacked
from neurodyn.core.forms.blocks import picks
from neurodyn.core.model import Model
from neurodyn.core.systems.bounds import derived_bounds
from neurodyn.core.systems.real import Flow
from neurodyn.networks.continuous import Continuous
from neurodyn.networks.network import Network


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
        storing = [part.name for part in self.circuit.reduction.stamps.forest.storing]
        n, size = len(self.start), len(storing)
        own = [storing.index(f"c{i + 1}") for i in range(n)]
        places = [*own, *sorted(set(range(size)) - set(own))]
        gains = np.append(self.design.state_gains, np.full(size - n, self.choices.volts))
        shift = np.append(self.network.bias * (self.network.form == "voltage"), np.zeros(size - n))
        matrix = sparse.csr_array((gains, (places, np.arange(size))), shape=(size, size))
        return matrix, matrix @ shift

    @cached_property
    def flow(self) -> Flow:
        """Its signals are the neurons' states and then their outputs."""
        reduction, seconds, volts = self.circuit.reduction, self.choices.seconds, self.choices.volts
        (matrix, shift), n = self.state_map, len(self.start)
        size, inverse = len(shift), matrix.T.power(-1).tocsr()
        form = reduction.form.holding_constants().in_new_states(
            Affine(shift, matrix), seconds * inverse
        )
        assert form.readout
        outputs = [f"out{i + 1}" for i in range(n)]
        nodes = picks([reduction.node_index[name] for name in outputs], len(form.readout))
        rule = replace(
            form,
            inputs=tuple(source.stretched(1 / seconds) for source in form.inputs),
            readout=stacked(linear(on_x=picks(range(n), size)), form.readout.mixed(nodes / volts)),
        )
        rails = np.tile([-1, 1], (size - n, 1)) * self.circuit.rail / volts
        return Flow(
            rule,
            names=[*self.network.names, *(reduction.names[k] for k in inverse.indices[n:])],
            bounds=np.vstack([np.asarray(derived_bounds(self.network.system())), rails]),
            start=np.append(self.start, np.zeros(size - n)),
            until=self.until,
            signals=[*self.network.names, *outputs],
            hidden=size - n,
        )

"""A layered net as a circuit, and what that circuit answers."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from neurodyn.circuit.model import Circuit
from neurodyn.circuit.synthesis.design import Choices
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.blocks import picks
from neurodyn.core.model import Model
from neurodyn.core.systems.real import Flow
from neurodyn.core.systems.scales import Scales
from neurodyn.learning.nets import Layered, net_within
from neurodyn.networks.continuous import Continuous
from neurodyn.solvers.batch import BatchSolver


def _unit_range(ranges: Array | None, size: int) -> tuple[Array, Array]:
    if ranges is None:
        return np.zeros(size), np.ones(size)
    half = np.ptp(ranges, axis=1) / 2
    return ranges.mean(axis=1), np.where(half > 0, half, 1.0)


@dataclass(frozen=True, eq=False)
class Unrolled:
    """A layered net as one continuous network, with a lag on every neuron.

    The first neurons buffer the inputs, each scaled so that its training range is ±1. Linear outputs
    of a regression are scaled likewise.
    """

    net: Layered

    @cached_property
    def _inputs(self) -> tuple[Array, Array]:
        return _unit_range(self.net.input_range, self.net.n_inputs)

    @cached_property
    def _outputs(self) -> tuple[Array, Array]:
        free = self.net.activations[-1] == "linear" and not self.net.coding
        return _unit_range(self.net.output_range if free else None, len(self.net.biases[-1]))

    def scaled(self, inputs: Array) -> Array:
        return np.asarray((inputs - self._inputs[0]) / self._inputs[1])

    def network(self, input: Array | None) -> Continuous:
        net, (middle, half), (level, unit) = self.net, self._inputs, self._outputs
        layers = [[np.array(w), np.array(b)] for w, b, _ in net.stages()]
        layers[0] = [layers[0][0] * half, layers[0][1] + layers[0][0] @ middle]
        layers[-1] = [layers[-1][0] / unit[:, None], (layers[-1][1] - level) / unit]
        sizes = [net.n_inputs, *map(len, net.biases)]
        spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]))]
        weights = np.zeros((sum(sizes),) * 2)
        for (below, own), (w, _) in zip(pairwise(spans), layers, strict=True):
            weights[own, below] = w
        held = np.zeros(net.n_inputs) if input is None else self.scaled(input)
        counts = {"in": sizes[0], "h": sum(sizes[1:-1]), "y": sizes[-1]}
        return Continuous(
            weights,
            [
                kind
                for kind, size in zip(("linear", *net.activations), sizes, strict=True)
                for _ in range(size)
            ],
            input=np.concatenate([held, *(b for _, b in layers)]),
            names=[f"{letter}{i + 1}" for letter, count in counts.items() for i in range(count)],
        )

    def predict(self, circuit: Circuit, choices: Choices, inputs: Array) -> Array:
        """Hold the circuit's input sources at each row, let it settle, and read its output nodes."""
        (level, unit), reduction, volts = self._outputs, circuit.reduction, choices.volts
        form, sources = reduction.form, [part.name for part in reduction.stamps.sources]
        driven = [sources.index(f"vin{j + 1}") for j in range(self.net.n_inputs)]
        n, size, steady = form.size, form.size + len(driven), form.inputs_at(0.0)
        steady[driven] = 0
        # The driven sources become states that never change, so one batch holds every row.
        u = Affine(steady, picks(driven, len(sources)).T @ picks(range(n, size), size))
        flow = Flow(form.with_states(Affine(np.zeros(len(driven))), u))
        box = np.tile([-volts, volts], (size, 1))
        scales = Scales(box, np.full(size, volts), slow=choices.seconds, fast=choices.seconds)
        starts = np.column_stack([np.zeros((len(inputs), n)), volts * self.scaled(inputs)])
        duration = (20 + 5 * len(self.net.weights)) * choices.seconds
        ends = BatchSolver(flow, scales).ends(starts, duration, 1e-7)
        count = self.net.n_inputs + sum(map(len, self.net.biases))
        nodes = [reduction.node_index[f"out{i + 1}"] for i in range(count - len(level), count)]
        outputs = np.asarray(flow.read(0.0, ends)[:, nodes] / volts * unit + level)
        return self.net.coding.decode(outputs) if self.net.coding else outputs


def unrolled(model: Model) -> Unrolled | None:
    net = net_within(model)
    if net is not None and not isinstance(net, Layered):
        raise InputError(
            "", "No resistor network computes a radial unit; hardware takes layered nets."
        )
    return None if net is None else Unrolled(net)

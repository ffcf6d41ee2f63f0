"""A layered net as a circuit, and what that circuit answers."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from neurodyn.circuit.model import Circuit
from neurodyn.circuit.synthesis.design import Choices
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.learning.nets import Layered, net_within
from neurodyn.networks.continuous import Continuous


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
        (level, unit), nodal, volts = self._outputs, circuit.nodal, choices.volts
        sources = [part.name for part in nodal.sources]
        driven = [sources.index(f"vin{j + 1}") for j in range(self.net.n_inputs)]
        duration = (20 + 5 * len(self.net.weights)) * choices.seconds
        signals = nodal.settled(driven, volts * self.scaled(inputs), duration, volts)
        count = self.net.n_inputs + sum(map(len, self.net.biases))
        nodes = [nodal.signal_index[f"out{i + 1}"] for i in range(count - len(level), count)]
        outputs = np.asarray(signals[:, nodes] / volts * unit + level)
        return self.net.coding.decode(outputs) if self.net.coding else outputs


def unrolled(model: Model) -> Unrolled | None:
    net = net_within(model)
    if net is not None and not isinstance(net, Layered):
        raise InputError(
            "", "No resistor network computes a radial unit; hardware takes layered nets."
        )
    return None if net is None else Unrolled(net)

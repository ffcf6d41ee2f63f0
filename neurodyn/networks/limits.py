"""An automaton as a high-gain network, and a network's automaton at infinite gain."""

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS
from neurodyn.core.signals import Sampled
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.integer_core import TIE_WIDTH
from neurodyn.networks.continuous import Continuous

_MOST_GAIN = 200.0


def _smallest_net(row: Array, biases: Array, low: int) -> tuple[float, bool]:
    """A row's smallest |net| apart from ties, and whether it has ties; sampled past 14 inputs."""
    row = row[row != 0]
    if len(row) <= 14:
        bits = np.arange(2 ** len(row))[:, None] >> np.arange(len(row)) & 1
    else:
        bits = np.random.default_rng(0).integers(0, 2, (4096, len(row)))
    nets = np.abs(((low + (1 - low) * bits) @ row)[:, None] + biases[:64])
    ties = nets <= TIE_WIDTH * (np.abs(row).sum() + np.abs(biases).max())
    return float(nets[~ties].min(initial=np.abs(row).sum() + np.abs(biases).max() or 1.0)), bool(
        ties.any()
    )


def high_gain_network(automaton: Automaton, gain: float | None = None) -> tuple[Continuous, Array]:
    """A continuous network with the automaton's fixed points, and the factor on each row.

    Rows are scaled so that the states span the automaton's two values. A tie is decided by a
    self-weight (keep) or a bias (high, low) of half the smallest other |net|, and the gain makes
    that much saturate. A step lasts one time constant, or ten if the input changes.
    """
    n, low = automaton.size, automaton.low
    weights = np.array(to_dense(automaton.weights))
    biases = np.array([automaton.bias(k) for k in range(automaton.last_input_step + 1)]).T
    margins = np.empty(n)
    for i in range(n):
        margins[i], has_ties = _smallest_net(weights[i], np.unique(biases[i]), low)
        if has_ties:
            margins[i] /= 2
            if automaton.tie == "keep":
                weights[i, i] += margins[i] * 2 / (1 - low)
                biases[i] -= margins[i] * (1 + low)
            else:
                biases[i] += margins[i] * (1 if automaton.tie == "high" else -1)
    middle, half = (1 + low) / 2, (1 - low) / 2
    reach = half * np.abs(weights).sum(axis=1) + np.abs(
        biases + middle * weights.sum(axis=1)[:, None]
    ).max(axis=1)
    factors = half / reach
    # Clipping reaches the corners exactly, and op-amps produce it. 0/1 states take the logistic.
    gains = np.minimum((3 if low else 12) / (margins * factors), _MOST_GAIN * (1 if low else 8))
    inputs = [
        Sampled(row, 1) if np.ptp(row) else row[0] for row in middle + biases * factors[:, None]
    ]
    network = Continuous(
        weights * factors[:, None],
        activation="clip" if low else "unipolar",
        gain=gains if gain is None else gain,
        bias=-middle,
        input=inputs,
        tau=0.1 if automaton.last_input_step else 1.0,
        names=automaton.names,
    )
    return network, factors


def threshold_limit(network: Continuous) -> Automaton | None:
    """The automaton, under random update, whose fixed points a bounded network tends to."""
    activation = NEURON_ACTIVATIONS[network.activations[0]]
    if (
        len(set(network.activations)) > 1
        or activation.high != 1
        or network.is_driven
        or np.any(network.gain <= 0)
    ):
        return None
    drive = network.input if network.form == "voltage" else network.weights @ network.input
    states = "bipolar" if activation.low else "unipolar"
    return Automaton(
        network.weights, -drive - network.bias, states, update="random", names=network.names
    )

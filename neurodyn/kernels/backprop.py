"""Backpropagation one pattern at a time, with a layer's neurons side by side in the lanes.

Layer k's weights are stored as [block of LANES neurons][input, then bias] from row rows[k], and
its outputs and deltas from row slots[k + 1]. Lanes beyond a layer's size stay at zero.
"""

from typing import NamedTuple

from neurodyn.kernels.activations import activate, slope
from neurodyn.kernels.compiler import Array, inline, kernel
from neurodyn.kernels.simd import LANES, lane_sum, load, spread, store


class Stack(NamedTuple):
    sizes: Array  # inputs first
    codes: Array
    gain: float
    rows: Array
    slots: Array
    weights: Array
    velocity: Array
    used: Array  # 1 in the lanes that hold a neuron
    outputs: Array
    deltas: Array  # the slopes on the way up, the deltas on the way down


@inline
def _forward(net: Stack, flat: Array) -> None:
    for k in range(len(net.codes)):
        width, first = net.sizes[k], net.slots[k] * LANES
        for slot in range(net.slots[k + 1], net.slots[k + 2]):
            row = net.rows[k] + (slot - net.slots[k + 1]) * (width + 1)
            total = load(net.weights, row + width)
            for j in range(width):
                total += flat[first + j] * load(net.weights, row + j)
            z = net.gain * total
            a = activate(net.codes[k], z)
            store(net.outputs, slot, a)
            store(net.deltas, slot, net.gain * slope(net.codes[k], z, a) * load(net.used, slot))


@inline
def _backward(net: Stack, flat_deltas: Array) -> None:
    for k in range(len(net.codes) - 1, 0, -1):
        width = net.sizes[k]
        for j in range(width):
            total = spread(0.0)
            for slot in range(net.slots[k + 1], net.slots[k + 2]):
                row = net.rows[k] + (slot - net.slots[k + 1]) * (width + 1)
                total += load(net.deltas, slot) * load(net.weights, row + j)
            flat_deltas[net.slots[k] * LANES + j] *= lane_sum(total)


@inline
def _update(net: Stack, flat: Array, rate: float, momentum: float, shrink: float) -> None:
    for k in range(len(net.codes)):
        width, first = net.sizes[k], net.slots[k] * LANES
        for slot in range(net.slots[k + 1], net.slots[k + 2]):
            row = net.rows[k] + (slot - net.slots[k + 1]) * (width + 1)
            push = rate * load(net.deltas, slot)
            for j in range(width + 1):
                w = load(net.weights, row + j)
                change = push if j == width else flat[first + j] * push - shrink * w
                if momentum:
                    change += momentum * load(net.velocity, row + j)
                    store(net.velocity, row + j, change)
                store(net.weights, row + j, w + change)


@kernel
def present(
    net: Stack,
    flat: Array,
    flat_deltas: Array,
    inputs: Array,
    targets: Array,
    order: Array,
    rate: float,
    momentum: float,
    ridge: float,
) -> float:
    """Train on the patterns in `order`, and return the sum of their errors as each was met.

    `flat` and `flat_deltas` are net.outputs and net.deltas seen as one row.
    """
    last, error = net.slots[len(net.codes)] * LANES, 0.0
    for pattern in order:
        for j in range(inputs.shape[1]):
            flat[j] = inputs[pattern, j]
        _forward(net, flat)
        for i in range(targets.shape[1]):
            miss = targets[pattern, i] - flat[last + i]
            flat_deltas[last + i] *= miss
            error += 0.5 * miss * miss
        _backward(net, flat_deltas)
        _update(net, flat, rate, momentum, rate * ridge)
    return error

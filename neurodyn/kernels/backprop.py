"""Backpropagation one pattern at a time.

Layer k's outputs, deltas and biases lie in the vectors slots[k] to slots[k + 1], and its weights
begin at row rows[k]. The first layer stores them as [vector of neurons][input], since no error
goes back through it. The others store [neuron][vector of inputs], so that the way back needs no sum
across lanes and a narrow output takes few rows. The biases are the first rows of the weights.
Lanes beyond a layer's size stay at zero.
"""

from typing import NamedTuple

from neurodyn.kernels.activations import activate, slope
from neurodyn.kernels.bits import prefetch
from neurodyn.kernels.compiler import Array, inline, kernel
from neurodyn.kernels.simd import LANES, Lanes, entry, lane_sum, load, spread, store


class Stack(NamedTuple):
    sizes: Array
    codes: Array
    gain: float
    rows: Array
    slots: Array
    weights: Array
    velocity: Array
    used: Array  # 1 in the lanes that hold a neuron
    held: Array  # the first layer's last deltas times the rate
    sums: Array  # of the weighted inputs
    outputs: Array
    deltas: Array  # the slopes on the way up, the deltas on the way down
    flat_sums: Array  # these three are the same, seen as one row
    flat_outputs: Array
    flat_deltas: Array


@inline
def _moved(w: Lanes, v: Lanes, push: Lanes, momentum: float, shrink: float) -> tuple[Lanes, Lanes]:
    """Weights after one step, and the part of that step which carries over to the next."""
    change = (v - shrink * w if shrink else v) + push
    return w + change, momentum * change


@inline
def _move(net: Stack, row: int, push: Lanes, momentum: float, shrink: float) -> None:
    w, v = _moved(load(net.weights, row), load(net.velocity, row), push, momentum, shrink)
    store(net.weights, row, w)
    store(net.velocity, row, v)


@inline
def _move_first(
    net: Stack,
    earlier: Array,
    x: Array,
    following: Array,
    rate: float,
    momentum: float,
    shrink: float,
    behind: bool,
    write: bool,
) -> None:
    """Move the first layer for the input x, and sum the `following` one with the new weights.

    Writing them costs more than the arithmetic, so every other step is kept in registers alone.
    The stored weights are then `behind`, and the next step first repeats the `earlier` one.
    """
    for slot in range(net.slots[1]):
        total, push, held = spread(0.0), rate * load(net.deltas, slot), load(net.held, slot)
        first = net.rows[0] + slot * len(x)
        for j in range(len(x)):
            w, v = load(net.weights, first + j), load(net.velocity, first + j)
            if behind:
                w, v = _moved(w, v, earlier[j] * held, momentum, shrink)
            w, v = _moved(w, v, x[j] * push, momentum, shrink)
            if write:
                store(net.weights, first + j, w)
                store(net.velocity, first + j, v)
            total += following[j] * w
        store(net.sums, slot, total)
        store(net.held, slot, push)


@inline
def _forward(net: Stack) -> None:
    """From the first layer's sums."""
    for k in range(len(net.codes)):
        if k:
            first, width = net.slots[k - 1], net.slots[k] - net.slots[k - 1]
            for i in range(net.sizes[k]):
                total = spread(0.0)
                for j in range(width):
                    total += load(net.outputs, first + j) * load(
                        net.weights, net.rows[k] + i * width + j
                    )
                net.flat_sums[net.slots[k] * LANES + i] = lane_sum(total)
        for slot in range(net.slots[k], net.slots[k + 1]):
            z, used = (
                net.gain * (load(net.sums, slot) + load(net.weights, slot)),
                load(net.used, slot),
            )
            a = activate(net.codes[k], z)
            store(net.outputs, slot, a * used)
            store(net.deltas, slot, net.gain * slope(net.codes[k], z, a) * used)


@inline
def _backward(net: Stack, rate: float, momentum: float, shrink: float) -> None:
    """Pass the deltas down, and move all weights but the first layer's."""
    for k in range(len(net.codes) - 1, 0, -1):
        first, width = net.slots[k - 1], net.slots[k] - net.slots[k - 1]
        for j in range(width):
            total, push = spread(0.0), rate * load(net.outputs, first + j)
            for i in range(net.sizes[k]):
                row, delta = (
                    net.rows[k] + i * width + j,
                    entry(net.flat_deltas, net.slots[k] * LANES + i),
                )
                total += delta * load(net.weights, row)
                _move(net, row, delta * push, momentum, shrink)
            store(net.deltas, first + j, load(net.deltas, first + j) * total)
    for slot in range(len(net.deltas)):
        _move(net, slot, rate * load(net.deltas, slot), momentum, 0.0)


@kernel
def present(
    net: Stack,
    inputs: Array,
    targets: Array,
    order: Array,
    rate: float,
    momentum: float,
    ridge: float,
) -> float:
    """Train on the patterns in `order`, and return the sum of their errors as each was met."""
    width, last, error = inputs.shape[1], net.slots[len(net.codes) - 1] * LANES, 0.0
    for slot in range(net.slots[1]):
        total = spread(0.0)
        for j in range(width):
            total += inputs[order[0], j] * load(net.weights, net.rows[0] + slot * width + j)
        store(net.sums, slot, total)
    for turn in range(len(order)):
        pattern, following = order[turn], order[min(turn + 1, len(order) - 1)]
        for j in range(0, width, 8):
            prefetch(inputs, following * width + j)
        prefetch(targets, following * targets.shape[1])
        _forward(net)
        for i in range(targets.shape[1]):
            miss = targets[pattern, i] - net.flat_outputs[last + i]
            net.flat_deltas[last + i] *= miss
            error += 0.5 * miss * miss
        _backward(net, rate, momentum, rate * ridge)
        earlier, x, ahead = inputs[order[turn - 1]], inputs[pattern], inputs[following]
        # Constant flags give each case a loop of its own.
        if turn % 2:
            _move_first(net, earlier, x, ahead, rate, momentum, rate * ridge, True, True)
        elif turn + 1 < len(order):
            _move_first(net, earlier, x, ahead, rate, momentum, rate * ridge, False, False)
        else:
            _move_first(net, earlier, x, ahead, rate, momentum, rate * ridge, False, True)
    return error

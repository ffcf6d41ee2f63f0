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
    ahead: Array  # its sums for the pattern after the next, but for the next one's push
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
def _first_layer(
    net: Stack,
    steps: int,
    earlier: Array,
    x: Array,
    following: Array,
    after: Array,
    rate: float,
    momentum: float,
    shrink: float,
) -> float:
    """Take up to two steps, for the inputs `earlier` and x, and sum the two inputs that come next.

    One pass through the weights so serves two patterns. The sums for `after` lack only the push
    from `following`, which counts by the product of the two. That product is returned.
    """
    overlap = 0.0
    for slot in range(net.slots[1]):
        total = ahead = spread(0.0)
        push, held = rate * load(net.deltas, slot), load(net.held, slot)
        first, overlap = net.rows[0] + slot * len(x), 0.0
        for j in range(len(x)):
            w, v = load(net.weights, first + j), load(net.velocity, first + j)
            if steps == 2:
                w, v = _moved(w, v, earlier[j] * held, momentum, shrink)
            if steps:
                w, v = _moved(w, v, x[j] * push, momentum, shrink)
                store(net.weights, first + j, w)
                store(net.velocity, first + j, v)
            total += following[j] * w
            ahead += after[j] * (w + (v - shrink * w if shrink else v))
            overlap += following[j] * after[j]
        store(net.sums, slot, total)
        store(net.ahead, slot, ahead)
    return overlap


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
            z = net.gain * (load(net.sums, slot) + load(net.weights, slot))
            used = load(net.used, slot)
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
                row = net.rows[k] + i * width + j
                delta = entry(net.flat_deltas, net.slots[k] * LANES + i)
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
    shrink, final = rate * ridge, len(order) - 1
    x, after = inputs[order[0]], inputs[order[min(1, final)]]
    overlap = _first_layer(net, 0, x, x, x, after, rate, momentum, shrink)
    for turn in range(len(order)):
        coming = order[min(turn + 3, final)]
        for j in range(0, width, 8):
            prefetch(inputs, coming * width + j)
        prefetch(targets, coming * targets.shape[1])
        _forward(net)
        for i in range(targets.shape[1]):
            miss = targets[order[turn], i] - net.flat_outputs[last + i]
            net.flat_deltas[last + i] *= miss
            error += 0.5 * miss * miss
        _backward(net, rate, momentum, shrink)
        earlier, x = inputs[order[turn - 1]], inputs[order[turn]]
        # A constant number of steps gives each case a loop of its own.
        if turn % 2:
            following = inputs[order[min(turn + 1, final)]]
            after = inputs[order[min(turn + 2, final)]]
            overlap = _first_layer(net, 2, earlier, x, following, after, rate, momentum, shrink)
        elif turn == final:
            _first_layer(net, 1, x, x, x, x, rate, momentum, shrink)
        else:
            for slot in range(net.slots[1]):
                push = rate * load(net.deltas, slot)
                store(net.held, slot, push)
                store(net.sums, slot, load(net.ahead, slot) + spread(overlap) * push)
    return error

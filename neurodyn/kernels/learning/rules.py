"""One layer under the general rule Δw = c·r·x, a pattern at a time."""

import math
from typing import NamedTuple

from neurodyn.kernels.activations import SIGN, STEP, activate, slope
from neurodyn.kernels.compiler import Array, kernel, part
from neurodyn.kernels.simd import spread, store

RULES = (
    *("hebb", "perceptron", "delta", "widrow_hoff", "correlation"),
    *("winner_take_all", "outstar", "linear_machine"),
)
HEBB, PERCEPTRON, DELTA, WIDROW_HOFF, CORRELATION, WINNER, OUTSTAR, MACHINE = range(len(RULES))
_TIE = 1e-12


class Lesson(NamedTuple):
    rule: int
    activation: int
    gain: float
    rate: float
    fraction: float  # λ of the perceptron's fractional or absolute correction; 0 for a fixed step
    margin: float
    limit: float  # at which Hebbian weights saturate
    radius: float  # of the winner's neighbourhood


@part
def _respond(lesson: Lesson, weights: Array, x: Array, work: Array, lanes: Array) -> int:
    """Fill work's rows with net, output, slope and rounding size. Returns the largest net's row."""
    winner = 0
    for i in range(len(weights)):
        net = size = 0.0
        for j in range(len(x)):
            net, size = net + weights[i, j] * x[j], size + abs(weights[i, j] * x[j])
        if lesson.activation in (SIGN, STEP) and abs(net) <= _TIE * size:
            net = 0.0
        z = spread(lesson.gain * net)
        a = activate(lesson.activation, z)
        store(lanes, 0, a)
        store(lanes, 1, slope(lesson.activation, z, a))
        work[0, i], work[1, i], work[2, i], work[3, i] = net, lanes[0, 0], lanes[1, 0], size
        if net > work[0, winner]:
            winner = i
    return winner


@part
def _correction(lesson: Lesson, net: float, miss: float, x: Array) -> float:
    """The perceptron's c·r. A step that would not cross the plane aims at the margin instead."""
    if lesson.fraction == 0 or miss == 0:
        return lesson.rate * miss
    length = 0.0
    for value in x:
        length += value * value
    aim = lesson.margin if lesson.fraction <= 1 or net == 0 else 0.0
    return (1 if miss > 0 else -1) * lesson.fraction * (aim + abs(net)) / length if length else 0.0


@part
def _move_winners(lesson: Lesson, weights: Array, x: Array, winner: int) -> float:
    error = 0.0
    for i in range(len(weights)):
        if abs(i - winner) <= lesson.radius:
            length = 0.0
            for j in range(len(x)):
                error += 0.5 * (x[j] - weights[i, j]) ** 2 * (i == winner)
                weights[i, j] += lesson.rate * (x[j] - weights[i, j])
                length += weights[i, j] ** 2
            for j in range(len(x) if length else 0):
                weights[i, j] /= length**0.5
    return error


@part
def _learn(lesson: Lesson, weights: Array, x: Array, d: Array, work: Array, winner: int) -> float:
    rule, error, active, right = lesson.rule, 0.0, 0, 0
    for j in range(len(x)):
        active = j if x[j] > x[active] else active
    for i in range(len(d)):
        right = i if d[i] > d[right] else right
    for i in range(len(weights)):
        net, o = work[0, i], work[1, i]
        miss = d[i] - (net if rule == WIDROW_HOFF else o)
        if rule == OUTSTAR:
            miss = d[i] - weights[i, active]
        elif rule == MACHINE:
            beats = i != right and net >= work[0, right] - _TIE * (work[3, i] + work[3, right])
            miss = -1.0 if beats else 0.0
        error += 0.5 * miss * miss
        if rule == OUTSTAR:
            weights[i, active] += lesson.rate * miss
            continue
        if rule == PERCEPTRON:
            step = _correction(lesson, net, miss, x)
        elif rule == DELTA:
            step = lesson.rate * miss * lesson.gain * work[2, i]
        elif rule == HEBB:
            step = lesson.rate * o
        else:
            step = lesson.rate * (d[i] if rule == CORRELATION else miss)
        for j in range(len(x)):
            w = weights[i, j] + step * x[j]
            weights[i, j] = math.copysign(lesson.limit, w) if abs(w) > lesson.limit else w
    if rule == MACHINE and error:
        for j in range(len(x)):
            weights[right, j] += lesson.rate * x[j]
    return error


@kernel
def present(
    lesson: Lesson,
    weights: Array,
    inputs: Array,
    targets: Array,
    order: Array,
    work: Array,
    lanes: Array,
) -> float:
    """Train on the patterns in `order`, and return the sum of their errors as each was met."""
    error = 0.0
    for pattern in order:
        x = inputs[pattern]
        winner = _respond(lesson, weights, x, work, lanes)
        if lesson.rule == WINNER:
            error += _move_winners(lesson, weights, x, winner)
        else:
            error += _learn(lesson, weights, x, targets[pattern], work, winner)
    return error

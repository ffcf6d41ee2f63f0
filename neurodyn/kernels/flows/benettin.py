"""Benettin's method: neighbours of a run are followed for a while, and then brought back in.

A caller that steps the runs itself uses `scatter` and `gather`, and `stretch` does all three.
"""

import math
from typing import NamedTuple

from neurodyn.kernels.compiler import Array, inline, kernel
from neurodyn.kernels.flows.batch import ARRIVED, RUNNING, Limits, Runs, follow
from neurodyn.kernels.flows.form import PackedForm
from neurodyn.kernels.flows.steppers import Work

TIME, SPAN, NUDGE, KEPT, RESOLVED, MISSES = range(6)
_NUDGE = 1e-6  # in sizes
# Logs of the stretching in one interval: what a span aims at, what it is taken again for, and what
# is lost in integration error.
_AIM, _TOO_FAR, FLOOR = 2.0, 5.0, -11.0
_MOST_MISSES = 20  # in a row or nearly so, after which a direction no longer sets the span


class Neighbours(NamedTuple):
    """Intervals before time 0 only let the frame line up, and are not kept."""

    x: Array
    first: Array  # where it began
    size: Array
    turns: Array  # 2π for an angle, and else 0
    frame: Array  # orthonormal rows, and then as many spare ones, and room for the next
    clock: Array  # TIME to MISSES; the first RESOLVED directions set the span
    kept: Array  # a row for each interval: its span, and the log of each direction's stretching
    shortest: float  # span
    longest: float
    duration: float
    whole_steps: bool


@kernel
def scatter(near: Neighbours, states: Array) -> None:
    """Write the run to the first row of `states`, and then a pair of neighbours for each direction."""
    far = 1.0  # the nudge grows with the state, to stay above its rounding
    for i in range(len(near.x)):
        far = max(far, 0.0 if near.turns[i] else abs(near.x[i] - near.first[i]) / near.size[i])
    near.clock[NUDGE] = _NUDGE * far
    for i in range(len(near.x)):
        states[0, i] = near.x[i]
        for k in range(len(states) // 2):
            offset = _NUDGE * far * near.size[i] * near.frame[k, i]
            states[2 * k + 1, i], states[2 * k + 2, i] = near.x[i] + offset, near.x[i] - offset


@inline
def _orthonormalise(frame: Array, k: int) -> float:
    """Row k against the earlier ones, twice as Gram and Schmidt's method needs. Returns its length."""
    n, length = frame.shape[1], 1.0
    for _ in range(2):
        for j in range(k):
            along = 0.0
            for i in range(n):
                along += frame[j, i] * frame[k, i]
            for i in range(n):
                frame[k, i] -= along * frame[j, i]
        largest = square = 0.0  # a map can shrink a row so far that its square would underflow
        for i in range(n):
            largest = max(largest, abs(frame[k, i]))
        if largest == 0:
            return 0.0
        for i in range(n):
            square += (frame[k, i] / largest) ** 2
        length *= largest * math.sqrt(square)
        for i in range(n):
            frame[k, i] /= largest * math.sqrt(square)
    return length


@inline
def _log_stretching(frame: Array, k: int, spare: Array) -> float:
    """Of row k, which is then made orthonormal. The spare row replaces one that has vanished."""
    length = _orthonormalise(frame, k)
    if length == 0:
        for i in range(len(spare)):
            frame[k, i] = spare[i]
        _orthonormalise(frame, k)
    return math.log(length + 1e-300)


@kernel
def carry(jacobians: Array, frame: Array, logs: Array) -> None:
    """Take a frame through a map's Jacobians, and write the log of each direction's stretching.

    `frame` is as in `Neighbours`.
    """
    count, n = logs.shape[1], frame.shape[1]
    moved = frame[2 * count :]
    for step in range(len(jacobians)):
        for k in range(count):
            for i in range(n):
                moved[k, i] = 0.0
                for j in range(n):
                    moved[k, i] += jacobians[step, i, j] * frame[k, j]
            logs[step, k] = _log_stretching(moved, k, frame[count + k])
            for i in range(n):
                frame[k, i] = moved[k, i]


@inline
def _measure(near: Neighbours, states: Array, logs: Array, frame: Array) -> None:
    """By central differences, whose error does not grow with the square of the stretching."""
    count = len(frame)
    for k in range(count):
        for i in range(len(near.x)):
            gap, turn = states[2 * k + 1, i] - states[2 * k + 2, i], near.turns[i]
            gap -= turn * round(gap / turn) if turn else 0.0
            frame[k, i] = gap / (2 * near.clock[NUDGE] * near.size[i])
        logs[k] = _log_stretching(frame, k, near.frame[count + k])


@kernel
def gather(near: Neighbours, states: Array) -> None:
    """Take the rows of `states` as the ends of an interval, and choose the next one's span.

    An interval that stretched or shrank too much is to be taken again, in a shorter span.
    """
    count, clock, span = len(states) // 2, near.clock, near.clock[SPAN]
    row, frame, most = near.kept[int(clock[KEPT])], near.frame[2 * count :], 1e-9
    _measure(near, states, row[1:], frame)
    for k in range(int(clock[RESOLVED])):
        most = max(most, abs(row[k + 1]))
    following = min(max(span * min(_AIM / most, 1.5), near.shortest), near.longest)
    clock[SPAN] = max(math.floor(following + 0.5), 1.0) if near.whole_steps else following
    if most > _TOO_FAR and clock[SPAN] < span:
        return
    missed = most > _TOO_FAR and clock[RESOLVED] > 1
    clock[MISSES] = clock[MISSES] + 1 if missed else max(clock[MISSES] - 0.5, 0.0)
    if clock[MISSES] > _MOST_MISSES and row[int(clock[RESOLVED])] < FLOOR:
        clock[RESOLVED], clock[MISSES] = clock[RESOLVED] - 1, 0.0
    for i in range(len(near.x)):
        near.x[i] = states[0, i]
        for k in range(count):
            near.frame[k, i] = frame[k, i]
    row[0] = span
    clock[KEPT] += clock[TIME] >= 0
    clock[TIME] = min(clock[TIME] + span, 0.0 if clock[TIME] < 0 else math.inf)


@kernel
def stretch(
    system: PackedForm,
    runs: Runs,
    limits: Limits,
    method: int,
    work: Work,
    control: Array,
    stop: Array,
    near: Neighbours,
) -> bool:
    """Take intervals until the time is up or `kept` is full. False if a run did not arrive."""
    while near.clock[TIME] < near.duration and near.clock[KEPT] < len(near.kept):
        scatter(near, runs.states)
        for k in range(len(runs.status)):
            runs.left[k], runs.step[k] = near.clock[SPAN], runs.step[0]
            runs.taken[k], runs.status[k] = 0, RUNNING
        follow(system, runs, limits, method, work, control, stop)
        for k in range(len(runs.status)):
            if runs.status[k] != ARRIVED:
                return False
        gather(near, runs.states)
    return True

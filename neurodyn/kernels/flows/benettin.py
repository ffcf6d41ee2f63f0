"""Benettin's method: neighbours of a run are followed for a while, and then brought back in.

A caller that steps the runs itself uses `scatter` and `gather`, and `stretch` does all three.
"""

import math
from typing import NamedTuple

from neurodyn.kernels.compiler import Array, inline, kernel
from neurodyn.kernels.flows.batch import ARRIVED, RUNNING, Limits, Runs, follow
from neurodyn.kernels.flows.form import PackedForm
from neurodyn.kernels.flows.steppers import Work

TIME, SPAN, NUDGE, KEPT = range(4)
_NUDGE = 1e-6  # in sizes


class Neighbours(NamedTuple):
    """Intervals before time 0 only let the frame line up, and are not kept."""

    x: Array
    first: Array  # where it began
    size: Array
    turns: Array  # 2π for an angle, and else 0
    frame: Array  # orthonormal rows, and then as many spare ones
    clock: Array  # TIME, SPAN, NUDGE and KEPT
    kept: Array  # a row for each interval: its span, and the log of each direction's stretching
    shortest: float  # span
    longest: float
    duration: float
    whole_steps: bool


@kernel
def scatter(near: Neighbours, states: Array) -> None:
    """Write the run and its neighbours to the rows of `states`."""
    far = 1.0  # the nudge grows with the state, to stay above its rounding
    for i in range(len(near.x)):
        far = max(far, 0.0 if near.turns[i] else abs(near.x[i] - near.first[i]) / near.size[i])
    near.clock[NUDGE] = _NUDGE * far
    for i in range(len(near.x)):
        states[0, i] = near.x[i]
        for k in range(1, len(states)):
            states[k, i] = near.x[i] + _NUDGE * far * near.size[i] * near.frame[k - 1, i]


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
        square = 0.0
        for i in range(n):
            square += frame[k, i] ** 2
        if square == 0:
            return 0.0
        length *= math.sqrt(square)
        for i in range(n):
            frame[k, i] /= math.sqrt(square)
    return length


@kernel
def gather(near: Neighbours, states: Array) -> None:
    """Take the rows of `states` as the ends of an interval, and choose the next one's span."""
    count, row, span, most = len(states) - 1, int(near.clock[KEPT]), near.clock[SPAN], 1e-9
    for k in range(count):
        for i in range(len(near.x)):
            gap, turn = states[k + 1, i] - states[0, i], near.turns[i]
            gap -= turn * round(gap / turn) if turn else 0.0
            near.frame[k, i] = gap / (near.clock[NUDGE] * near.size[i])
        length = _orthonormalise(near.frame, k)
        if length == 0:
            for i in range(len(near.x)):
                near.frame[k, i] = near.frame[count + k, i]
            _orthonormalise(near.frame, k)
        near.kept[row, k + 1] = math.log(length + 1e-300)
        most = max(most, abs(near.kept[row, k + 1]))
    for i in range(len(near.x)):
        near.x[i] = states[0, i]
    near.kept[row, 0] = span
    near.clock[KEPT] += near.clock[TIME] >= 0
    near.clock[TIME] = min(near.clock[TIME] + span, 0.0 if near.clock[TIME] < 0 else math.inf)
    span = min(max(span * min(3 / most, 1.5), near.shortest), near.longest)
    near.clock[SPAN] = max(math.floor(span + 0.5), 1.0) if near.whole_steps else span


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

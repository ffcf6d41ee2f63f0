"""Trials under white noise, each in a lane of its own, by Strang splitting.

A step of the grid is half its kick, the flow without noise, and the other half. The flow takes as
many steps of its own as its error asks for. A kick depends only on the trial's seed and the step's
number, so no result depends on lanes or threads.
"""

import math
from typing import NamedTuple

import numpy as np

from neurodyn.kernels.compiler import Array, inline, kernel, part, widen
from neurodyn.kernels.flows.batch import (
    ARRIVED,
    CAUGHT,
    CONTROL_ROWS,
    ITERATE,
    LEFT,
    OWNER,
    RUNNING,
    STATUS,
    STEP,
    TAKEN,
    Limits,
    evaluate_here,
    step_lanes,
)
from neurodyn.kernels.flows.depths import lift_start, lifted_past, true_state
from neurodyn.kernels.flows.form import PackedForm
from neurodyn.kernels.flows.steppers import NODES, Work
from neurodyn.kernels.operations import log, sine
from neurodyn.kernels.simd import LANES, Lanes, if_less, load, spread, square_root, store

# Further rows of the control array. After them come a row for each noisy state, and three for
# each score: itself, its outcome's shortfall, and its variance.
_INDEX, _SPAN, _FRESH, _HOME, _RADIUS, _ANGLE, _EXPONENT, _NEAREST, NOISE_ROWS = range(
    CONTROL_ROWS, CONTROL_ROWS + 9
)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MOST_PROBES, _PROBE = 8, 1e-3  # of a variance, and their size as a share of a kick
_NEGLIGIBLE = 25.0  # −log of a chance that no draw of 32 bits can meet


class Grid(NamedTuple):
    """The trials go from times[first] to times[last]."""

    times: Array
    marks: Array  # for each time, its place in the record, or −1
    first: int
    last: int
    noisy: Array  # states
    strengths: Array
    sources: Array  # of the taps
    delays: Array


class Trials(NamedTuple):
    """One row per trial, updated in place. One that arrives at outcome k has the status CAUGHT + k."""

    states: Array
    seeds: Array
    home: Array  # an outcome that does not count, or −1
    status: Array
    time: Array  # at which it ended
    past: Array  # [trial, step modulo their number, state]
    record: Array  # [trial, mark, state]


class Faces(NamedTuple):
    """Outcome k is reached where none of its faces f is short.

    A face is short by (score[others[k, f]] − score[k])·factors[k, f] + offsets[k, f].
    """

    scores: Array  # [score, state]
    others: Array
    factors: Array
    offsets: Array
    variances: Array  # of that shortfall, per unit of time
    # A score may take the rule's values too, as [score, state]. Its variance then changes from place
    # to place, and is measured at each step. With no such score this has no columns.
    on_values: Array


@inline
def _uniform_pair(seed: np.uint64, count: int) -> tuple[float, float]:
    """Output number `count` of the generator SplitMix64, as two numbers within (0, 1)."""
    z = seed + np.uint64(count) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    upper, lower = widen(z >> np.uint64(32)), widen(z & np.uint64(0xFFFFFFFF))
    return (upper + 0.5) * 2.0**-32, (lower + 0.5) * 2.0**-32


@inline
def _draw(
    grid: Grid, trials: Trials, control: Array, lane: int, number: int
) -> tuple[float, float]:
    """Each step has a draw for each noisy state, and then one for its arrival."""
    seed = trials.seeds[max(int(control[OWNER, lane]), 0)]
    return _uniform_pair(seed, int(control[_INDEX, lane]) * (len(grid.noisy) + 1) + number)


@inline
def _kick(grid: Grid, trials: Trials, work: Work, control: Array, is_map: bool) -> None:
    """Give the lanes that begin a step their first half, and keep the second. By Box and Muller."""
    for j in range(len(grid.noisy)):
        for lane in range(LANES):
            control[_RADIUS, lane], control[_ANGLE, lane] = _draw(grid, trials, control, lane, j)
        variance = load(control, _SPAN) * (2.0 if is_map else 1.0)
        radius = grid.strengths[j] * square_root((0.0 - variance) * log(load(control, _RADIUS)))
        angle = 2 * math.pi * load(control, _ANGLE)
        store(control, NOISE_ROWS + j, radius * sine(angle, False))
        if not is_map:
            first = load(control, _FRESH) * radius * sine(angle, True)
            store(work.x, grid.noisy[j], load(work.x, grid.noisy[j]) + first)


@part
def _read_taps(grid: Grid, trials: Trials, work: Work, control: Array) -> None:
    """The past is taken as straight between the times of the grid."""
    q, times, slots = len(grid.sources), grid.times, trials.past.shape[1]
    for lane in range(LANES if q else 0):
        trial, index = int(control[OWNER, lane]), int(control[_INDEX, lane])
        now, h = (
            times[index + 1] - control[LEFT, lane],
            min(control[STEP, lane], control[LEFT, lane]),
        )
        for tap in range(q if trial >= 0 else 0):
            begin, k, beyond = now - grid.delays[tap], max(index - slots + 1, 0), index
            while beyond - k > 1:
                middle = (k + beyond) // 2
                k, beyond = (middle, beyond) if times[middle] <= begin else (k, middle)
            for stage in range(7):
                moment = min(max(begin + NODES[stage] * h, 0.0), times[index])
                while times[k + 1] < moment:
                    k += 1
                early = trials.past[trial, k % slots, grid.sources[tap]]
                late = trials.past[trial, min(k + 1, index) % slots, grid.sources[tap]]
                share = (moment - times[k]) / (times[k + 1] - times[k])
                work.past[stage * q + tap, lane] = lifted_past(
                    work, grid.sources[tap], lane, early + share * (late - early), 0.0
                )


@inline
def _score(faces: Faces, work: Work, k: int) -> Lanes:
    score = spread(0.0)
    for i in range(faces.scores.shape[1]):
        score += faces.scores[k, i] * load(work.x, i)
    for i in range(faces.on_values.shape[1]):
        if faces.on_values[k, i] != 0:
            score += faces.on_values[k, i] * load(work.stages, i)
    return score


@inline
def _note_scores(faces: Faces, work: Work, control: Array, at: int) -> None:
    for k in range(len(faces.scores)):
        store(control, at + k, _score(faces, work, k))


@inline
def _nudge(grid: Grid, work: Work, control: Array, probe: int, share: float) -> None:
    for j in range(probe, len(grid.noisy), _MOST_PROBES):
        size = share * grid.strengths[j] * square_root(load(control, _SPAN))
        move = if_less(0.0, load(control, NOISE_ROWS + j), size, 0.0 - size)
        store(work.x, grid.noisy[j], load(work.x, grid.noisy[j]) + move)


@part
def _measure_variances(
    system: PackedForm, grid: Grid, faces: Faces, work: Work, control: Array
) -> None:
    """From each score's slope along each noisy state. Many states share a probe, with random signs."""
    at, count = NOISE_ROWS + len(grid.noisy), len(faces.scores)
    for k in range(count):
        store(control, at + 2 * count + k, 0.0)
    for probe in range(min(len(grid.noisy), _MOST_PROBES)):
        _nudge(grid, work, control, probe, _PROBE)
        evaluate_here(system, work)
        for k in range(count):
            move, row = (
                (_score(faces, work, k) - load(control, at + k)) / _PROBE,
                at + 2 * count + k,
            )
            store(control, row, load(control, row) + move * move / load(control, _SPAN))
        _nudge(grid, work, control, probe, -_PROBE)


@inline
def _judge_faces(faces: Faces, work: Work, control: Array, at: int, done: Lanes) -> None:
    """Write the likeliest outcome to have been touched in the step, and −log of that chance.

    That is the law of a Brownian bridge, from how short of it each lane was before and is now.
    """
    count = len(faces.scores)
    least, nearest = spread(math.inf), spread(0.0)
    for k in range(len(faces.others)):
        late, variance = spread(-math.inf), spread(0.0)
        for f in range(faces.others.shape[1]):
            ahead = load(control, at + faces.others[k, f]) - load(control, at + k)
            short = ahead * faces.factors[k, f] + faces.offsets[k, f]
            variance = if_less(late, short, faces.variances[k, f], variance)
            late = if_less(late, short, short, late)
        early = load(control, at + count + k)
        if faces.on_values.shape[1]:
            variance = load(control, at + 2 * count + k)
        store(control, at + count + k, if_less(0.0, done, late, early))
        exponent = if_less(0.0, late, 2.0 * late * early / (variance * load(control, _SPAN)), late)
        gap = load(control, _HOME) - k
        exponent = if_less(0.0, gap * gap, exponent, math.inf)
        nearest = if_less(exponent, least, k, nearest)
        least = if_less(exponent, least, exponent, least)
    store(control, _EXPONENT, least)
    store(control, _NEAREST, nearest)


@inline
def _begin_step(grid: Grid, control: Array, lane: int, index: int) -> None:
    control[_INDEX, lane], control[_FRESH, lane], control[TAKEN, lane] = index, 1.0, 0.0
    control[LEFT, lane] = control[_SPAN, lane] = grid.times[index + 1] - grid.times[index]


@inline
def _refill(grid: Grid, trials: Trials, work: Work, control: Array, lane: int, trial: int) -> int:
    """Give the lane the next running trial, or idle it on NaN. Returns the trial to look at next."""
    while trial < len(trials.status) and trials.status[trial] != RUNNING:
        trial += 1
    idle = trial >= len(trials.status)
    for i in range(len(work.x)):
        work.x[i, lane] = math.nan if idle else trials.states[trial, i]
    lift_start(work, work.x, work.depths, lane)
    for row in range(CONTROL_ROWS):
        control[row, lane] = 0.0
    _begin_step(grid, control, lane, grid.first)
    control[OWNER, lane], control[STEP, lane] = -1 if idle else trial, control[LEFT, lane]
    control[_HOME, lane] = -1 if idle else trials.home[trial]
    return trial + 1


@inline
def _after_step(grid: Grid, trials: Trials, work: Work, control: Array, lane: int) -> int:
    """Keep what the lane has come to, and start its next step. Returns its trial's status."""
    trial, index = int(control[OWNER, lane]), int(control[_INDEX, lane]) + 1
    if control[_EXPONENT, lane] < _NEGLIGIBLE:
        chance, share = _draw(grid, trials, control, lane, len(grid.noisy))
        if control[_EXPONENT, lane] < -math.log(chance):
            trials.time[trial] = grid.times[index] - share * control[_SPAN, lane]
            return CAUGHT + int(control[_NEAREST, lane])
    for i in range(trials.past.shape[2]):
        trials.past[trial, index % trials.past.shape[1], i] = true_state(work, i, lane)
    for i in range(trials.record.shape[2] if grid.marks[index] >= 0 else 0):
        trials.record[trial, grid.marks[index], i] = true_state(work, i, lane)
    if index == grid.last:
        return ARRIVED
    _begin_step(grid, control, lane, index)
    return RUNNING


@inline
def _before_first_steps(
    system: PackedForm, grid: Grid, trials: Trials, faces: Faces, work: Work, control: Array
) -> None:
    """Note how short of each outcome the lanes are that have just been filled."""
    at = NOISE_ROWS + len(grid.noisy)
    filled = if_less(grid.first, load(control, _INDEX), 0.0, load(control, _FRESH))
    if faces.on_values.shape[1]:
        _read_taps(grid, trials, work, control)
        evaluate_here(system, work)
    _note_scores(faces, work, control, at)
    _judge_faces(faces, work, control, at, filled)


@kernel
def follow_noisy(
    system: PackedForm,
    grid: Grid,
    trials: Trials,
    faces: Faces,
    limits: Limits,
    method: int,
    work: Work,
    control: Array,
    stop: Array,
) -> None:
    """Advance every running trial until its status changes, or until stop[0] is set."""
    waiting = busy = widen(0)
    at, refilled, has_values = NOISE_ROWS + len(grid.noisy), True, faces.on_values.shape[1] > 0
    for lane in range(LANES):
        waiting = _refill(grid, trials, work, control, lane, waiting)
        busy += control[OWNER, lane] >= 0
    while busy and not stop[0]:
        if refilled:
            _before_first_steps(system, grid, trials, faces, work, control)
        _kick(grid, trials, work, control, method == ITERATE)
        _read_taps(grid, trials, work, control)
        evaluate_here(system, work)
        step_lanes(system, work, control, limits, method)
        done, refilled = if_less(0.0, load(control, LEFT), 0.0, 1.0), False
        for j in range(len(grid.noisy)):
            second = done * load(control, NOISE_ROWS + j)
            store(work.x, grid.noisy[j], load(work.x, grid.noisy[j]) + second)
        store(control, _FRESH, 0.0)
        if has_values:
            evaluate_here(system, work)
        _note_scores(faces, work, control, at)
        if has_values and method != ITERATE:
            _measure_variances(system, grid, faces, work, control)
        _judge_faces(faces, work, control, at, done)
        for lane in range(LANES):
            trial, status = int(control[OWNER, lane]), int(control[STATUS, lane])
            if trial >= 0 and status == ARRIVED:
                status = _after_step(grid, trials, work, control, lane)
            elif trial >= 0 and status != RUNNING:
                if control[_EXPONENT, lane] <= 0:  # it arrived before it failed, as a spike does
                    status = CAUGHT + int(control[_NEAREST, lane])
                trials.time[trial] = (
                    grid.times[int(control[_INDEX, lane]) + 1] - control[LEFT, lane]
                )
            if trial >= 0 and status != RUNNING:
                for i in range(len(work.x)):
                    trials.states[trial, i] = true_state(work, i, lane)
                trials.status[trial], refilled = status, True
                waiting = _refill(grid, trials, work, control, lane, waiting)
                busy -= control[OWNER, lane] < 0

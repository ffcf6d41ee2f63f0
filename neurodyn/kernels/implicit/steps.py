"""Follow q(y)' = f(y) by backward differentiation formulas of orders 1 to 5 (Gear's method).

Each lane has its own step and order. The past is kept as divided differences at the true times, so a
step may change at no cost. Differences of the charges give q', and those of the unknowns give the
prediction and the error.

A step shorter than `brief` is a moment in which the algebraic unknowns may jump. Only the states'
errors count in it. The bends of behavioural sources and switches are crossed in such moments.

A step could pass over the whole of a brief conduction, as at the crest in a peak rectifier, and find
nothing amiss at either end. So it stops wherever a drive turns back near its bend or its knee.
"""

from typing import NamedTuple

import numpy as np

from neurodyn.kernels.activations import EXP, EXPM1, clamp, exp, larger, smaller
from neurodyn.kernels.compiler import Array, inline, kernel, part
from neurodyn.kernels.flows.batch import ARRIVED, ESCAPED, FAILED, OUT_OF_STEPS, RUNNING
from neurodyn.kernels.implicit.newton import (
    Packed,
    Space,
    crossing,
    drive_of,
    newton,
    run,
    take_in,
)
from neurodyn.kernels.operations import sine
from neurodyn.kernels.simd import (
    Lanes,
    if_less,
    lane_sum,
    load,
    magnitude,
    rough_power,
    spread,
    square_root,
    store,
)

ORDERS = 5
DEPTH = ORDERS + 1  # points of the past

# Rows of `Past.control`. DEPTH rows each follow: the times back to the points of the past, the
# reciprocals of those from the trial point, the weights in the prediction and in β, and the errors.
TIME, STEP, TAKEN, STATUS, TROUBLE, ORDER, _POINTS, _HELD, _END, _USED, _ACCEPTED = range(11)
_TOLERANCE, _NOISE = 11, 12
_BACK, _PER, _AHEAD, _BETA, _ERRORS, CONTROL_ROWS = range(13, 14 + 5 * DEPTH, DEPTH)

# A wave is level + slope·t + amplitude·exp(−damping·t)·sin(ω·t + phase), from the start of its leg.
LEVEL, SLOPE, AMPLITUDE, DAMPING, OMEGA, PHASE = range(6)

_GROWTH = np.array([0.0, 20.0, 2.4, 1.7, 1.4, 1.25])  # the most by which a step grows, by its order
_FIRST = 1e-3  # of a brief step
_SHORTEST = 1e-14  # of a brief step
_LOOSER = 10.0  # the errors of algebraic unknowns, which do not add up
_NOISY_STEPS, _LOOSEST = 12.0, 2e-6
_IDLE = -30.0  # the drive below which an exponential carries nothing that counts
_ITERATIONS, _ITERATIONS_IN_A_JUMP = 3.0, 80.0


class Course(NamedTuple):
    """The inputs are smooth on each leg between two `edges`."""

    edges: Array
    moving: Array  # the registers of the inputs that change
    waves: Array  # [leg, input, LEVEL…]
    longest: Array  # step, on each leg
    brief: float
    least: float  # step, at which whatever is quicker still is damped out and not followed
    lowest: float  # order, once there are points enough for it
    tolerance: float
    sizes: Array  # of the unknowns; infinite where their error does not count
    states: int  # first unknowns, which cannot jump
    escape: float  # in sizes
    steps: int


class Past(NamedTuple):
    """Every array has LANES columns."""

    unknowns: Array  # DEPTH rows for each
    charges: Array  # the same
    origins: Array
    drives: Array  # of the guards: the last value of each, and its last slope
    control: Array


class Runs(NamedTuple):
    """Up to LANES rows, updated in place."""

    rows: Array  # of unknowns and inputs
    until: Array
    record: Array  # [run, step] = (time, order, the `kept` unknowns…); may have no steps
    kept: Array


@inline
def _set_inputs(course: Course, leg: int, since: Lanes, v: Array) -> None:
    for k in range(len(course.moving)):
        wave = course.waves[leg, k]
        value = wave[LEVEL] + wave[SLOPE] * since
        if wave[AMPLITUDE]:
            swing = wave[AMPLITUDE] * exp(-wave[DAMPING] * since)
            value += swing * sine(wave[OMEGA] * since + wave[PHASE], False)
        store(v, course.moving[k], value)


@part
def _set_weights(control: Array, h: Lanes) -> Lanes:
    """Returns α. In the errors' rows it leaves each order's factor on its difference."""
    order, points, alpha = load(control, ORDER), load(control, _POINTS), spread(0.0)
    for j in range(DEPTH):
        per = 1.0 / (h + load(control, _BACK + j))
        alpha += if_less(j, order, per, 0.0)
        store(control, _PER + j, if_less(j, points, per, 0.0))
    basis, slope = spread(1.0), spread(0.0)
    for j in range(DEPTH):
        store(control, _AHEAD + j, if_less(order, j, 0.0, basis))
        store(control, _BETA + j, if_less(j, order, slope - alpha * basis, 0.0))
        store(control, _ERRORS + j, basis * h)
        gap = h + load(control, _BACK + j)
        basis, slope = basis * gap, slope * gap + basis
    return alpha


@inline
def _weighted(differences: Array, i: int, control: Array, first: int) -> Lanes:
    total = spread(0.0)
    for j in range(DEPTH):
        total += load(control, first + j) * load(differences, i * DEPTH + j)
    return total


@part
def _predict(system: Packed, course: Course, space: Space, past: Past, is_brief: Lanes) -> None:
    v, control = space.registers, past.control
    for k in range(len(system.charges)):
        store(v, system.one + 2 + k, _weighted(past.charges, k, control, _BETA))
    for i in range(len(system.moves)):
        last, ahead = load(past.unknowns, i * DEPTH), _weighted(past.unknowns, i, control, _AHEAD)
        store(v, i, ahead if i < course.states else if_less(0.0, is_brief, last, ahead))
        yardstick = (
            course.sizes[i] + magnitude(last - load(past.origins, i)) + 1e-4 * magnitude(last)
        )
        store(space.weights, i, 1.0 / yardstick)


@part
def _estimate(course: Course, space: Space, past: Past, is_brief: Lanes) -> Lanes:
    """Write each order's error, in tolerances. Returns the unknown with the largest at order 1."""
    control, algebraic = past.control, (1.0 - is_brief) * (1 / _LOOSER)
    e1 = e2 = e3 = e4 = e5 = worst = spread(0.0)
    for i in range(len(course.sizes)):
        if course.sizes[i] == np.inf:
            continue
        weight = load(space.weights, i) * (spread(1.0) if i < course.states else algebraic)
        d, at = past.unknowns, i * DEPTH
        change = (load(space.registers, i) - load(d, at)) * load(control, _PER)
        change = (change - load(d, at + 1)) * load(control, _PER + 1)
        worst = if_less(e1, magnitude(change) * weight, i, worst)
        e1 = larger(e1, magnitude(change) * weight)
        change = (change - load(d, at + 2)) * load(control, _PER + 2)
        e2 = larger(e2, magnitude(change) * weight)
        change = (change - load(d, at + 3)) * load(control, _PER + 3)
        e3 = larger(e3, magnitude(change) * weight)
        change = (change - load(d, at + 4)) * load(control, _PER + 4)
        e4 = larger(e4, magnitude(change) * weight)
        change = (change - load(d, at + 5)) * load(control, _PER + 5)
        e5 = larger(e5, magnitude(change) * weight)
    _scale_error(control, 1, e1)
    _scale_error(control, 2, e2)
    _scale_error(control, 3, e3)
    _scale_error(control, 4, e4)
    _scale_error(control, 5, e5)
    return worst


@inline
def _scale_error(control: Array, order: int, difference: Lanes) -> None:
    store(
        control,
        _ERRORS + order,
        load(control, _ERRORS + order) * difference / load(control, _TOLERANCE),
    )


@inline
def _remember(differences: Array, i: int, value: Lanes, control: Array, accepted: Lanes) -> None:
    for j in range(DEPTH):
        old = load(differences, i * DEPTH + j)
        store(differences, i * DEPTH + j, if_less(0.0, accepted, value, old))
        value = (value - old) * load(control, _PER + j)


@part
def _accept(
    system: Packed, course: Course, space: Space, past: Past, h: Lanes, accepted: Lanes
) -> Lanes:
    """Returns how far the states are from zero, in sizes."""
    control, v, distance = past.control, space.registers, spread(0.0)
    for i in range(len(system.moves)):
        _remember(past.unknowns, i, load(v, i), control, accepted)
    for i in range(course.states):
        distance = larger(distance, magnitude(load(past.unknowns, i * DEPTH)) / course.sizes[i])
    for k in range(len(system.charges)):
        _remember(past.charges, k, load(space.charges, k), control, accepted)
    for k in range(len(system.guards)):
        drive, old = load(space.before, len(system.moves) + k), load(past.drives, 2 * k)
        slope = (drive - old) * load(control, _PER)
        store(past.drives, 2 * k, if_less(0.0, accepted, drive, old))
        store(past.drives, 2 * k + 1, if_less(0.0, accepted, slope, load(past.drives, 2 * k + 1)))
    for j in range(DEPTH - 1, 0, -1):
        back = h + load(control, _BACK + j - 1)
        store(control, _BACK + j, if_less(0.0, accepted, back, load(control, _BACK + j)))
    store(control, _POINTS, smaller(load(control, _POINTS) + accepted, spread(DEPTH)))
    store(control, TIME, load(control, TIME) + accepted * h)
    store(control, TAKEN, load(control, TAKEN) + accepted)
    store(control, _USED, load(control, ORDER))
    store(control, _ACCEPTED, accepted)
    return distance


@inline
def _turn(slope: Lanes, bow: Lanes, h: Lanes) -> tuple[Lanes, Lanes]:
    """Where a parabola turns within the step, as a share, and how far it gets there beyond both ends."""
    share = 0.5 - 0.5 * slope / (bow * h)
    nearer = smaller(share, 1.0 - share)
    return share, if_less(0.0, nearer, -1.0 * bow * (nearer * h) * (nearer * h), 0.0)


@part
def _first_event(system: Packed, space: Space, past: Past, h: Lanes) -> Lanes:
    """The share of the step at which some drive crosses its bend or turns back near it, or else 2.

    It leaves the drives in `space.before`.
    """
    first, control = spread(2.0), past.control
    for k in range(len(system.guards)):
        code, old = system.codes[system.guards[k]], load(past.drives, 2 * k)
        new = drive_of(system, system.guards[k], space.registers)
        store(space.before, len(system.moves) + k, new)
        slope = (new - old) * load(control, _PER)
        bow = (slope - load(past.drives, 2 * k + 1)) * load(control, _PER + 1)
        turn, beyond = _turn(slope, bow, h)
        # The parabola is only an estimate, so the drive is given room to go thrice as far.
        farthest = if_less(0.0, beyond, larger(old, new), smaller(old, new)) + 3.0 * beyond
        if k < system.events:
            share = crossing(code, old, new)
            first = if_less(1e-9, magnitude(new - old), smaller(first, share), first)
            share = if_less(crossing(code, old, farthest), 1.0, turn, 2.0)
            first = if_less(1e-9, magnitude(beyond), smaller(first, share), first)
        elif code in (EXP, EXPM1):
            share = if_less(_IDLE, farthest, turn, 2.0)
            first = if_less(0.5, beyond, smaller(first, share), first)
    return first


@part
def _next_order(control: Array, passed: Lanes, lowest: Lanes) -> tuple[Lanes, Lanes]:
    """The order that allows the longest next step, and the factor on the step."""
    order, points = load(control, ORDER), load(control, _POINTS)
    highest = order + if_less(load(control, _HELD), order, 0.0, passed)
    best, growth = spread(1.0), spread(0.0)
    for j in range(1, DEPTH):
        error = larger(spread(1e-30), load(control, _ERRORS + j))
        own = smaller(spread(_GROWTH[j]), rough_power(5.0 * error, -1.0 / (j + 1)))
        own = if_less(highest, j, 0.0, own if j == 1 else if_less(j, points, own, 0.0))
        own = if_less(j, smaller(lowest, smaller(highest, points - 1.0)), 0.0, own)
        best, growth = if_less(growth, own, j, best), larger(growth, own)
    return best, growth


@part
def _follow_noise(control: Array, tolerance: float, passed: Lanes) -> None:
    """Keep the tolerance above the rounding noise, which high gains can raise far beyond 1e-16.

    The differences of noise grow with their order, where those of a signal shrink.
    """
    first, third = load(control, _ERRORS + 1), load(control, _ERRORS + 3)
    is_noise = if_less(first, third, if_less(0.03, third, 1.0, 0.0), 0.0)
    votes = larger(spread(0.0), load(control, _NOISE) + passed * (1.5 * is_noise - 0.5))
    factor = if_less(_NOISY_STEPS, votes, 4.0, if_less(0.0, votes, 1.0, 1.0 - 0.02 * passed))
    store(control, _NOISE, if_less(_NOISY_STEPS, votes, 0.5 * votes, votes))
    loosest = max(tolerance, _LOOSEST)
    store(control, _TOLERANCE, clamp(load(control, _TOLERANCE) * factor, tolerance, loosest))


@part
def _attempt(
    system: Packed, course: Course, leg: int, brief: float, space: Space, past: Past
) -> None:
    control, v = past.control, space.registers
    status, points, order = load(control, STATUS), load(control, _POINTS), load(control, ORDER)
    running, left = if_less(status, ARRIVED, 1.0, 0.0), load(control, _END) - load(control, TIME)
    h = smaller(load(control, STEP), spread(course.longest[leg]))
    is_last = if_less(1.01 * h, left, 0.0, 1.0)
    h = if_less(0.0, is_last, left, smaller(h, 0.5 * left))
    h = if_less(0.0, running, h, brief)
    is_brief = if_less(h, 1.02 * brief, 1.0, 0.0)

    store(v, system.one + 1, _set_weights(control, h))
    _set_inputs(course, leg, load(control, TIME) + h, v)
    _predict(system, course, space, past, is_brief)
    iterations = running * if_less(0.0, is_brief, _ITERATIONS_IN_A_JUMP, _ITERATIONS)
    enough = square_root(load(control, _TOLERANCE)) * 0.04
    stalled = larger(enough, if_less(0.0, is_brief, 1e-4, 1e-6))
    converged, unsettled = newton(system, space, course.sizes[:0], iterations, enough, stalled)

    worst, error = _estimate(course, space, past, is_brief), spread(0.0)
    for j in range(1, DEPTH):
        error = if_less(order, j, error, load(control, _ERRORS + j))
    event = _first_event(system, space, past, h) + 2.0 * is_brief
    least = min(course.least, brief)
    error = if_less(h, 1.02 * least, 0.0, error)
    passed = if_less(error, 1.0, if_less(event, 1.0, 0.0, converged), 0.0)
    following, growth = _next_order(control, passed, spread(course.lowest))
    _follow_noise(control, course.tolerance, passed)
    step = h * if_less(0.0, passed, growth, clamp(growth, 0.1, 0.7))
    step = if_less(event, 1.0, larger(spread(brief), event * h - 0.5 * brief), step)
    step = if_less(0.0, converged, larger(spread(least), if_less(points, 2.0, h, step)), 0.2 * h)
    following = if_less(0.0, converged, following, larger(order - 1.0, spread(1.0)))

    distance = _accept(system, course, space, past, h, passed)
    store(
        control,
        _HELD,
        if_less(magnitude(following - order), 0.5, load(control, _HELD) + passed, 0.0),
    )
    store(control, ORDER, following)
    store(control, STEP, step)
    trouble = if_less(0.0, converged, worst, unsettled)
    store(control, TROUBLE, if_less(0.0, running, trouble, load(control, TROUBLE)))
    # Later verdicts override earlier ones.
    verdict = if_less(_SHORTEST * brief, step, RUNNING, FAILED)
    verdict = if_less(load(control, TAKEN), course.steps, verdict, OUT_OF_STEPS)
    verdict = if_less(0.0, passed * is_last, ARRIVED, verdict)
    verdict = if_less(distance, course.escape, verdict, ESCAPED)
    store(control, STATUS, if_less(0.0, running, verdict, status))


@part
def _begin(system: Packed, runs: Runs, space: Space, past: Past) -> None:
    v, control = space.registers, past.control
    take_in(system, runs.rows, space)
    run(system.program, v)
    for j in range(len(control)):
        store(control, j, 0.0)
    for i in range(len(past.unknowns)):
        store(past.unknowns, i, load(v, i // DEPTH) if i % DEPTH == 0 else spread(0.0))
        store(past.origins, i // DEPTH, load(v, i // DEPTH))
    for k in range(len(past.charges)):
        charge = load(v, system.charges[k // DEPTH])
        store(past.charges, k, charge if k % DEPTH == 0 else spread(0.0))
    store(control, STATUS, ARRIVED)


@part
def _enter_leg(course: Course, leg: int, brief: float, runs: Runs, past: Past) -> None:
    """A first step finds the algebraic unknowns anew, and then the past is forgotten."""
    control, begin = past.control, course.edges[leg]
    for lane in range(len(runs.until)):
        if control[STATUS, lane] != ARRIVED or runs.until[lane] <= begin:
            continue
        for row in range(_BACK, _PER):
            control[row, lane] = 0.0
        for i in range(len(past.unknowns)):
            past.unknowns[i, lane] *= i % DEPTH == 0
        control[_END, lane] = min(course.edges[leg + 1], runs.until[lane]) - begin
        control[TIME, lane] = control[_POINTS, lane] = control[_HELD, lane] = 0.0
        control[STEP, lane], control[ORDER, lane] = (
            max(_FIRST * brief, min(course.least, brief)),
            1.0,
        )
        control[STATUS, lane] = RUNNING if control[TAKEN, lane] < course.steps else OUT_OF_STEPS


@kernel
def follow(
    system: Packed, course: Course, runs: Runs, space: Space, past: Past, stop: Array
) -> None:
    """Leave in `until` the time that each run reached, and its status and steps in the control."""
    control, n = past.control, len(system.moves)
    _begin(system, runs, space, past)
    store(control, _TOLERANCE, course.tolerance)
    for leg in range(len(course.edges) - 1):
        begin = course.edges[leg]
        brief = min(course.brief, 0.01 * (course.edges[leg + 1] - begin))
        _enter_leg(course, leg, brief, runs, past)
        while lane_sum(if_less(load(control, STATUS), ARRIVED, 1.0, 0.0)) and not stop[0]:
            _attempt(system, course, leg, brief, space, past)
            for lane in range(len(runs.until) if runs.record.shape[1] else 0):
                if control[_ACCEPTED, lane]:
                    row = runs.record[lane, int(control[TAKEN, lane])]
                    row[0] = begin + control[TIME, lane]
                    row[1] = min(control[_USED, lane], control[_POINTS, lane] - 1)
                    for i in range(len(runs.kept)):
                        row[i + 2] = past.unknowns[runs.kept[i] * DEPTH, lane]
        for lane in range(len(runs.until)):
            if control[STATUS, lane] != ARRIVED:
                runs.until[lane] = min(runs.until[lane], begin + control[TIME, lane])
    for lane in range(len(runs.until)):
        for i in range(n):
            runs.rows[lane, i] = past.unknowns[i * DEPTH, lane]

"""Follow many starts of a flow or map, refilling each lane as its trajectory ends."""

from typing import NamedTuple

from neurodyn.kernels.activations import clamp
from neurodyn.kernels.compiler import Array, inline, kernel, part, widen
from neurodyn.kernels.flows.bends import FAR
from neurodyn.kernels.flows.depths import keep_lifted, lift_start, true_state
from neurodyn.kernels.flows.form import PackedAffine, PackedForm, evaluate
from neurodyn.kernels.flows.steppers import (
    CENTRE,
    RELATIVE,
    SIZE,
    Work,
    bend_error,
    explicit_step,
    implicit_step,
    largest_turn,
    map_step,
)
from neurodyn.kernels.simd import (
    LANES,
    Lanes,
    call_rule,
    if_less,
    lane_sum,
    load,
    magnitude,
    rough_power,
    spread,
    store,
)

EXPLICIT, IMPLICIT, ITERATE = range(3)
RUNNING, ARRIVED, RESTING, ESCAPED, OUT_OF_STEPS, FAILED, STIFF, CAUGHT = range(8)

# Rows of the control array, which has one column per lane.
OWNER, LEFT, STEP, TAKEN, STIFFNESS, ACCEPTED, STATUS, _AIMING, _CROSSED = range(9)
CONTROL_ROWS = 9

_STABILITY_EDGE = 2.5**2  # (h·λ)² near which stability, not accuracy, limits the explicit step
_SWINGING = 1.5**2
_STIFF_STEPS = 20.0
_LONGEST_TURN = 0.5  # of an angle in a step, so that a recorded path shows each turn
_JUMP = 0.01  # of the tolerance: a bend narrower than this may be crossed in one step


class Limits(NamedTuple):
    tolerance: float
    rest: float  # stop below this speed, in scales per unit time
    escape: float  # stop beyond this distance, in scales
    steps: int  # stop after this many accepted steps
    stiff_beyond: float  # give up on the explicit method with this many short steps to go
    traps: Array  # [k, middle or half-width, state]; stop inside box k with status CAUGHT + k


class Runs(NamedTuple):
    """One row per start, updated in place. Only those with status RUNNING are followed."""

    states: Array
    left: Array  # time still to go
    step: Array
    taken: Array
    status: Array
    record: Array  # [start, step] = (time left, state) after each step; may have no steps


@inline
def evaluate_here(system: PackedForm, work: Work) -> None:
    """The explicit method's first stage, after the states were changed from outside."""
    for i in range(len(work.x)):
        store(work.v, i, load(work.x, i))
    for i in range(len(work.past) // 7):
        store(work.v, work.first_tap + i, load(work.past, i))
    evaluate(system, work.v, work.stages, work.drives, 0)


@part
def _first_rates(system: PackedForm, runs: Runs, work: Work, first: int) -> None:
    """x' at LANES starts at once, which the explicit method needs before it can move."""
    n = len(work.x)
    for lane in range(min(LANES, len(runs.status) - first)):
        for i in range(n):
            work.v[i, lane] = runs.states[first + lane, i]
        lift_start(work, work.v, work.spare_depths, lane)
    evaluate(system, work.v, work.stages, work.drives, 7)


@inline
def _refill(
    system: PackedForm, runs: Runs, work: Work, control: Array, lane: int, start: int, method: int
) -> int:
    """Give the lane the next running start, or idle it. Returns the start to look at next.

    With no more starts than lanes, start k goes to lane k.
    """
    n, m, count, before = len(work.x), len(system.codes), len(runs.status), start - 1
    while start < count and runs.status[start] != RUNNING and count > LANES:
        start += 1
    if method == EXPLICIT and start < count and start // LANES != before // LANES:
        _first_rates(system, runs, work, start - start % LANES)
    idle = start >= count or runs.status[start] != RUNNING
    for i in range(n):
        work.x[i, lane] = work.measures[i, CENTRE] if idle else runs.states[start, i]
        work.stages[i, lane] = 0.0 if idle else work.stages[7 * n + i, start % LANES]
    lift_start(work, work.x, work.depths, lane)
    for k in range(m):
        work.drives[k, lane] = work.drives[7 * m + k, start % LANES]
    control[OWNER, lane] = -1 if idle else start
    control[LEFT, lane] = 1.0 if idle else runs.left[start]
    control[STEP, lane] = 1.0 if idle else runs.step[start]
    control[TAKEN, lane] = 0 if idle else runs.taken[start]
    control[STIFFNESS, lane] = control[_AIMING, lane] = control[_CROSSED, lane] = 0.0
    return start + 1


@inline
def _aimed(control: Array, growth: Lanes, error: Lanes, kinked: Lanes, kink: Lanes) -> Lanes:
    """The factor on the step, given that a kink lies `kink` such steps from where it began.

    A step that a kink spoils is cut to end just short of it, and the next few to end just past it.
    At other times kinks ahead are ignored, since a state may close in on one for ever. Where they
    come too thick to matter singly, their error sets the step as any other would.
    """
    aiming, crossed = load(control, _AIMING), load(control, _CROSSED)
    short = if_less(kink, 1.0, clamp(0.97 * kink, 0.01, 1.0), 0.5)
    past = if_less(0.0, aiming, if_less(kink, 1.0, FAR, clamp(1.03 * (kink - 1.0), 0.01, FAR)), FAR)
    enough = 0.8 * rough_power(kinked, -0.25)
    after_failure = if_less(short, enough, clamp(enough, 0.01, 0.97), short)
    after_success = if_less(past, enough, past, enough)
    most = if_less(kinked, 1.0, if_less(error, 1.0, after_success, FAR), after_failure)
    following = if_less(error, 1.0, if_less(kink, 1.0, 0.0, aiming - 1.0), aiming)
    store(control, _AIMING, if_less(kinked, 1.0, following, if_less(short, enough, 0.0, 3.0)))
    store(control, _CROSSED, if_less(error, 1.0, if_less(kink, 1.0, 2.0, crossed - 1.0), crossed))
    return if_less(most, growth, most, growth)


@inline
def _with_bends(
    work: Work,
    control: Array,
    found: tuple[Lanes, Lanes, Lanes, Lanes],
    counts: Lanes,
    error: Lanes,
    growth: Lanes,
) -> tuple[Lanes, Lanes]:
    """The error and the factor on the step, given what `bend_error` found. Where a step all but stands
    still, a smooth bend `counts` for nothing."""
    excess, pace, kink, kinked = found
    error = if_less(kinked, 1.0, error, kinked)
    if work.has_kinks:
        growth = _aimed(control, growth, error, kinked, kink)
    most = if_less(0.0, counts * excess, 0.3, 1.0 / (counts * pace))
    return if_less(0.0, counts * excess, FAR, error), if_less(most, growth, most, growth)


@inline
def _accept(system: PackedForm, work: Work, error: Lanes, method: int) -> Lanes:
    """Move the lanes whose error is below 1. Returns each one's squared distance from the centre."""
    n, m = len(work.x), len(system.codes)
    for k in range(m * (method == EXPLICIT)):
        first, last = load(work.drives, k), load(work.drives, 6 * m + k)
        store(work.drives, k, if_less(error, 1.0, last, first))
    distance = spread(0.0)
    for i in range(n):
        x = if_less(error, 1.0, load(work.v, i), load(work.x, i))
        store(work.x, i, x)
        first, last = load(work.stages, i), load(work.stages, 6 * n + i)
        store(work.stages, i, if_less(error, 1.0, last, first))
        offset = (x - work.measures[i, CENTRE]) * (
            work.measures[i, RELATIVE] / work.measures[i, SIZE]
        )
        distance += offset * offset
    return distance


@inline
def _status(
    work: Work,
    limits: Limits,
    clock: tuple[Lanes, Lanes, Lanes],
    votes: Lanes,
    speed: Lanes,
    distance: Lanes,
) -> Lanes:
    """`clock` is the time left, the next step and the steps taken. `speed` and `distance` are squares."""
    (left, step, taken), n = clock, len(work.x)
    # Later verdicts override earlier ones.
    status = if_less(limits.stiff_beyond * step, left, STIFF, RUNNING)
    status = if_less(_STIFF_STEPS, votes, status, RUNNING)
    status = if_less(left * 1e-40, step, status, FAILED)
    status = if_less(taken, limits.steps, status, OUT_OF_STEPS)
    status = if_less(speed, limits.rest**2, RESTING, status)
    status = if_less(0.0, left, status, ARRIVED)
    for k in range(len(limits.traps)):
        inside = spread(1.0)
        for i in range(n):
            away = magnitude(load(work.x, i) - limits.traps[k, 0, i])
            inside = if_less(away, limits.traps[k, 1, i], inside, 0.0)
        status = if_less(0.0, inside, CAUGHT + k, status)
    beyond = if_less(0.0, distance, ESCAPED, FAILED)  # FAILED is reached by NaN alone
    return if_less(distance, limits.escape**2, status, beyond)


@part
def attempt(system: PackedForm, work: Work, control: Array, limits: Limits, method: int) -> None:
    """Try one step in every lane, keep the good ones, and set each lane's status."""
    left, step = load(control, LEFT), load(control, STEP)
    h = if_less(step, left, step, left)
    error = stiffness = moved = spread(0.0)
    speed = spread(limits.rest**2)
    if method == EXPLICIT:
        error, moved, speed, stiffness = explicit_step(system, work, h, limits.tolerance)
    elif method == IMPLICIT:
        error, moved = implicit_step(system, work, h, limits.tolerance)
    else:
        speed = map_step(system, work)
        # A map that gives NaN stays where it was, and fails for want of a step.
        error, step = if_less(-1.0, speed, 0.0, FAR), if_less(-1.0, speed, step, 0.0)
    growth = 0.88 * rough_power(error, -0.1 if method == EXPLICIT else -0.125)
    growth = if_less(error, 1e12, clamp(growth, 0.1, 6.0), 0.1)
    # At the edge of a stiff region, such as an amplifier's rail, it is rejections that give it away.
    vote = if_less(error, 1.0, if_less(_STABILITY_EDGE, stiffness, 1.0, -0.5), 2.0)
    # So does a step that cannot grow, though it moves no further than its own error.
    vote = if_less(moved, (3 * limits.tolerance) ** 2, if_less(growth, 2.0, 1.0, vote), vote)
    if method != ITERATE and work.has_angles:
        turned = largest_turn(work)
        error = if_less(2 * _LONGEST_TURN, turned, FAR, error)
        growth = if_less(_LONGEST_TURN, growth * turned, _LONGEST_TURN / turned, growth)
    if method != ITERATE and work.has_bends:
        # The stages swing where the true state does not: those of the explicit method near its
        # edge of stability, and those of the implicit one just past a kink.
        swings = stiffness - _SWINGING if method == EXPLICIT else load(control, _CROSSED)
        # Delayed states are exact at every stage, which the weights of the bulge do not expect.
        trust = if_less(0.0, swings, 0.0, 0.0 if len(work.past) else 1.0)
        found = bend_error(system, work, h, limits.tolerance, method == EXPLICIT, trust)
        counts = if_less(moved, (_JUMP * limits.tolerance) ** 2, 0.0, 1.0)
        error, growth = _with_bends(work, control, found, counts, error, growth)
    distance = _accept(system, work, error, method)

    accepted = if_less(error, 1.0, 1.0, 0.0)
    left -= accepted * h
    if method != ITERATE:
        step = if_less(0.0, h, h * growth, step)
    taken = load(control, TAKEN) + accepted
    vote *= 1.0 if method == EXPLICIT else 0.0
    votes = clamp(load(control, STIFFNESS) + vote, 0.0, 2 * _STIFF_STEPS)

    status = _status(
        work, limits, (left, step, taken), votes, if_less(0.0, accepted, speed, 1e300), distance
    )
    store(control, LEFT, left)
    store(control, STEP, step)
    store(control, TAKEN, taken)
    store(control, STIFFNESS, votes)
    store(control, ACCEPTED, accepted)
    store(control, STATUS, status)


@inline
def step_lanes(system: PackedForm, work: Work, control: Array, limits: Limits, method: int) -> None:
    if work.unrolled:
        call_rule(work.unrolled, work.x, control, 0)
    else:
        attempt(system, work, control, limits, method)
    keep_lifted(work)


@kernel
def follow(
    system: PackedForm,
    runs: Runs,
    limits: Limits,
    method: int,
    work: Work,
    control: Array,
    stop: Array,
) -> None:
    """Advance every running start until its status changes, or until stop[0] is set."""
    n = len(work.x)
    recording = runs.record.shape[1] > 0
    waiting = busy = widen(0)  # for a literal 0, `_refill` would be compiled a second time
    for lane in range(LANES):
        waiting = _refill(system, runs, work, control, lane, waiting, method)
        busy += control[OWNER, lane] >= 0
    while busy and not stop[0]:
        step_lanes(system, work, control, limits, method)
        if not recording and lane_sum(load(control, STATUS)) == RUNNING:
            continue
        for lane in range(LANES):
            if control[STATUS, lane] == RUNNING and not recording:
                continue
            start = int(control[OWNER, lane])
            if start < 0:
                continue
            if recording and control[ACCEPTED, lane]:
                row = int(control[TAKEN, lane])
                runs.record[start, row, 0] = control[LEFT, lane]
                for i in range(n):
                    runs.record[start, row, i + 1] = true_state(work, i, lane)
            if control[STATUS, lane] != RUNNING:
                for i in range(n):
                    runs.states[start, i] = true_state(work, i, lane)
                runs.left[start] = control[LEFT, lane]
                runs.step[start] = control[STEP, lane]
                runs.taken[start] = control[TAKEN, lane]
                runs.status[start] = control[STATUS, lane]
                waiting = _refill(system, runs, work, control, lane, waiting, method)
                busy -= control[OWNER, lane] < 0


@inline
def _of_group(rows: PackedAffine, group: int) -> PackedAffine:
    return PackedAffine(
        rows.offset[group], rows.dense, rows.first, rows.pointers, rows.columns, rows.values[group]
    )


@kernel
def follow_groups(
    system: PackedForm,
    runs: Runs,
    limits: Limits,
    method: int,
    work: Work,
    control: Array,
    stop: Array,
) -> None:
    """`follow` for starts with matrices of their own, stored as [group, entry, lane].

    A start must stay in the lane that holds its entries, so lanes are not refilled.
    """
    for group in range(len(runs.status) // LANES):
        own = slice(group * LANES, (group + 1) * LANES)
        part = Runs(
            runs.states[own],
            runs.left[own],
            runs.step[own],
            runs.taken[own],
            runs.status[own],
            runs.record[own],
        )
        drive, rate = _of_group(system.drive, group), _of_group(system.rate, group)
        equations = PackedForm(drive, system.codes, system.partners, rate, system.address)
        follow(equations, part, limits, method, work, control, stop)

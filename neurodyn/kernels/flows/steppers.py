"""One trial step for LANES trajectories, each with a step size of its own.

A stepper leaves the trial state in work.v[:n] and returns the squared error, in units of the
tolerance. The explicit method is Tsitouras's pair of orders 5 and 4; the implicit one is
Hairer and Wanner's L-stable Rosenbrock method RODAS, of orders 4 and 3.
"""

from typing import NamedTuple

import numpy as np

from neurodyn.kernels.activations import rounded
from neurodyn.kernels.compiler import Array, inline, part
from neurodyn.kernels.flows.bends import (
    missed_by_row,
    pass_misses_on,
    survey_drives,
    units_on_pieces,
)
from neurodyn.kernels.flows.form import PackedForm, apply_rows, evaluate, evaluate_inline, jacobian
from neurodyn.kernels.simd import Lanes, if_less, lane_sum, load, magnitude, spread, store


def _triangle(*rows: list[float]) -> Array:
    return np.array([row + [0.0] * (len(rows) - len(row)) for row in rows])


_STAGES = _triangle(
    [],
    [0.161],
    [-0.008480655492356989, 0.335480655492357],
    [2.8971530571054935, -6.359448489975075, 4.3622954328695815],
    [5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525],
    [
        5.86145544294642,
        -12.92096931784711,
        8.159367898576159,
        -0.071584973281401,
        -0.028269050394068383,
    ],
    [
        0.09646076681806523,
        0.01,
        0.4798896504144996,
        1.379008574103742,
        -3.290069515436081,
        2.324710524099774,
    ],
)
_ERROR = np.array(
    [
        0.0017800110522257773,
        0.0008164344596567463,
        -0.007880878010261994,
        0.1447110071732629,
        -0.5823571654525552,
        0.45808210592918686,
        -1 / 66,
    ]
)
_LAST_GAP = _STAGES[6] - _STAGES[5]

_RODAS_GAMMA = 0.25
_RODAS_FIFTH = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895]
_RODAS_STAGES = _triangle(
    [],
    [1.544],
    [0.9466785280815826, 0.2557011698983284],
    [3.314825187068521, 2.896124015972201, 0.9986419139977817],
    _RODAS_FIFTH,
    [*_RODAS_FIFTH, 1.0],
)
_RODAS_COUPLING = _triangle(
    [],
    [-5.6688],
    [-2.430093356833875, -0.2063599157091915],
    [-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616],
    [
        8.083246795921522,
        -7.981132988064893,
        -31.52159432874371,
        16.31930543123136,
        -6.058818238834054,
    ],
)
# RODAS's dense output is (1 − θ)·x₀ + θ·(x₁ + (1 − θ)·(d + θ·e)), with these weights in d and e.
_RODAS_DENSE = np.array(
    [
        [10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662],
        [-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872],
    ]
)  # fmt: skip


def _on_stage_states(weights: Array, stages: Array) -> Array:
    """Weights on a method's increments, as weights on how far each of its stages is from x₀."""
    return np.ascontiguousarray(weights @ np.linalg.inv(stages[1:, :-1]))


# The bulge of a step's path at its two ends. For the explicit method it follows from x' there.
_BULGES = _on_stage_states(
    np.array([np.eye(6)[0] - _STAGES[6, :6], _STAGES[6, :6] - np.eye(6)[5]]), _STAGES
)
_RODAS_BULGES = _on_stage_states(np.cumsum(_RODAS_DENSE, axis=0), _RODAS_STAGES)


# The columns of `Work.measures`. RELATIVE is 0 for an angle, which is never far from its centre, and
# else 1. TURN is what a map takes off an angle to wrap it. A state that is followed in proportion
# to itself has a FLOOR under its error, and that of the others is infinite. One is lifted once it
# SINKS to that share of its size, unless that is 0.
CENTRE, SIZE, RELATIVE, TURN, FLOOR, SINKS = range(6)
_OWN_SHARE = 30.0  # times a state that keeps its sign, which its error is measured against
NODES = _STAGES.sum(axis=1)  # the shares of a step at which the explicit stages are taken


class Work(NamedTuple):
    """Scratch space. The arrays before `reached` have LANES columns."""

    x: Array  # n rows
    v: Array  # n + m rows
    stages: Array  # 8n rows; the last n hold x' at the starts that wait for a lane
    drives: Array  # 8m rows, which hold z as the stages hold x'
    slopes: Array  # 2m rows, where an implicit step began
    matrix: Array  # n² rows for the implicit method, else none
    past: Array  # 7q rows: the q states from `first_tap` on at each stage, which are delayed ones
    reached: Array  # n + m flags
    measures: Array  # a row for each state
    depths: Array  # 3n rows of LANES columns if some state sinks, else none
    spare_depths: Array  # for the starts that wait for a lane
    levels: Array  # 2 rows of n columns
    first_tap: int
    unrolled: int  # the address of `attempt` as compiled for this system and its limits, or 0
    has_kinks: bool  # or jumps
    has_bends: bool  # or kinks
    has_angles: bool
    chained: bool  # whether some unit feeds another


@inline
def _yardstick(work: Work, i: int) -> Lanes:
    """What a move of state i is measured against."""
    own = work.measures
    return own[i, SIZE] + own[i, RELATIVE] * magnitude(load(work.x, i) - own[i, CENTRE])


@inline
def _error_weight(work: Work, i: int, weight: Lanes) -> Lanes:
    """The weight of an error in state i, from that of a move."""
    if work.measures[i, FLOOR] == np.inf:
        return weight
    size = 0.5 * (magnitude(load(work.x, i)) + magnitude(load(work.v, i)))
    own = 1.0 / (_OWN_SHARE * size + work.measures[i, FLOOR])
    return if_less(weight, own, own, weight)


@inline
def _combine(work: Work, weights: Array, count: int, i: int) -> Lanes:
    n = len(work.x)
    total = spread(0.0)
    for stage in range(count):
        total += weights[stage] * load(work.stages, stage * n + i)
    return total


@inline
def _to_stage(work: Work, h: Lanes, stage: int) -> None:
    for i in range(len(work.x)):
        store(work.v, i, load(work.x, i) + h * _combine(work, _STAGES[stage], stage, i))


@inline
def _explicit_stages(system: PackedForm, work: Work, h: Lanes) -> None:
    """The sums are written out, so that each has its own constants. The rule is compiled in once."""
    q = len(work.past) // 7
    for stage in range(1, 7):
        if stage == 1:
            _to_stage(work, h, 1)
        elif stage == 2:
            _to_stage(work, h, 2)
        elif stage == 3:
            _to_stage(work, h, 3)
        elif stage == 4:
            _to_stage(work, h, 4)
        elif stage == 5:
            _to_stage(work, h, 5)
        else:
            _to_stage(work, h, 6)
        for i in range(q):
            store(work.v, work.first_tap + i, load(work.past, stage * q + i))
        evaluate_inline(system, work.v, work.stages, work.drives, stage)


@inline
def explicit_step(
    system: PackedForm, work: Work, h: Lanes, tolerance: float
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The squares of the error, the distance moved, the speed at the trial state, and about h·λ.

    The first stage must hold x' at x. The last one ends up holding x' at the trial state.
    """
    n = len(work.x)
    _explicit_stages(system, work, h)
    error = distance = speed = rate_gap = state_gap = held_back = spread(0.0)
    for i in range(n):
        weight = 1.0 / _yardstick(work, i)
        last = load(work.stages, 6 * n + i) * weight
        speed += last * last
        weight = _error_weight(work, i, weight)
        last = load(work.stages, 6 * n + i) * weight
        local = _combine(work, _ERROR, 7, i) * weight
        # The last two stages are taken at the same time, so their gap measures the fastest rate.
        rates = last - load(work.stages, 5 * n + i) * weight
        states = _combine(work, _LAST_GAP, 6, i) * weight
        error += local * local
        rate_gap += rates * rates
        state_gap += states * states
        # Inner stages that swing across a steep bend can pin a state which both ends push one way.
        # The other estimates see only the flat side, and would let that go on for ever.
        moved = (load(work.v, i) - load(work.x, i)) * weight
        distance += moved * moved
        change, push = load(work.stages, i) * weight - last, h * magnitude(last)
        held_back += if_less(magnitude(moved) + h * magnitude(change), 0.15 * push, push, 0.0)
    stiffness = if_less(held_back, 0.01 * tolerance, rate_gap / state_gap, np.inf)
    return error * h * h * (1 / (n * tolerance**2)), distance, speed, stiffness


@part
def _factorise(system: PackedForm, work: Work, diagonal: Lanes) -> None:
    """LU factors of J − diagonal·I by rows, with the pivots stored as reciprocals.

    Lanes cannot swap rows independently, so there is no pivoting. A poor pivot spoils the error
    estimate, and the shorter step that follows makes the diagonal dominate.
    """
    n, lu = len(work.x), work.matrix
    jacobian(system, work.slopes, work.v, work.reached, lu)
    for i in range(n):
        for j in range(n):
            total = load(lu, i * n + j)
            for k in range(min(i, j)):
                total -= load(lu, i * n + k) * load(lu, k * n + j)
            if j < i:
                total *= load(lu, j * n + j)
            elif j == i:
                total = 1.0 / (total - diagonal)
            store(lu, i * n + j, total)


@part
def _solve(lu: Array, n: int, b: Array, at: int) -> None:
    """Replace b[at:] by the solution for diagonal·I − J."""
    for i in range(n):
        total = 0.0 - load(b, at + i)
        for k in range(i):
            total -= load(lu, i * n + k) * load(b, at + k)
        store(b, at + i, total)
    for i in range(n - 1, -1, -1):
        total = load(b, at + i)
        for k in range(n - 1, i, -1):
            total -= load(lu, i * n + k) * load(b, at + k)
        store(b, at + i, total * load(lu, i * n + i))


@part
def implicit_step(
    system: PackedForm, work: Work, h: Lanes, tolerance: float
) -> tuple[Lanes, Lanes]:
    """Squared error, apart from that of keeping to straight pieces, and squared distance moved."""
    n = len(work.x)
    per_h = 1.0 / h
    for stage in range(6):
        for i in range(n):
            store(work.v, i, load(work.x, i) + _combine(work, _RODAS_STAGES[stage], stage, i))
        units_on_pieces(system, work.v, work.drives, work.slopes, stage)
        apply_rows(system.rate, work.v, work.stages, stage * n)
        if stage == 0:
            _factorise(system, work, per_h * (1 / _RODAS_GAMMA))
        for i in range(n):
            memory = per_h * _combine(work, _RODAS_COUPLING[stage], stage, i)
            store(work.stages, stage * n + i, load(work.stages, stage * n + i) + memory)
        _solve(work.matrix, n, work.stages, stage * n)
    error = distance = spread(0.0)
    for i in range(n):
        last, weight = (
            load(work.stages, 5 * n + i),
            _error_weight(work, i, 1.0 / _yardstick(work, i)),
        )
        store(work.v, i, load(work.v, i) + last)
        local, moved = last * weight, (load(work.v, i) - load(work.x, i)) * weight
        error += local * local
        distance += moved * moved
    return error * (1 / (n * tolerance**2)), distance


@part
def bend_error(
    system: PackedForm, work: Work, h: Lanes, tolerance: float, explicit: bool, trust: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """After a trial step, the first three results of `survey_drives` and the kinks' squared error.

    Keeping to a piece is wrong by up to half the missed rate times the step. The explicit method
    follows the true rule, and its weights get a kink wrong by about 3% of that product. That
    discount is lost where units feed units, since there a kink can hide a later unit's whole pulse.
    """
    n, drives, error = len(work.x), work.drives, spread(0.0)
    outputs = work.slopes  # which the step no longer needs
    for k in range(len(system.codes) * work.has_kinks):
        store(outputs, k, load(work.v, n + k))
    if explicit:
        found = survey_drives(system, drives, _BULGES, trust, 1.0 if work.chained else 0.06, work.v)
    else:
        found = survey_drives(system, drives, _RODAS_BULGES, trust, 1.0, work.v)
    excess, pace, kink, misses = found
    if work.has_kinks and lane_sum(misses) != 0:
        pass_misses_on(system, drives, 6 if explicit else 5, outputs, work.v)
        for i in range(n):
            local = h * missed_by_row(system.rate, i, work.v, n) / _yardstick(work, i)
            error += local * local
    return excess, pace, kink, error * (0.25 / (n * tolerance**2))


@part
def map_step(system: PackedForm, work: Work) -> Lanes:
    """One iteration of a map. Returns the squared distance moved."""
    n = len(work.x)
    for i in range(n):
        store(work.v, i, load(work.x, i))
    evaluate(system, work.v, work.stages, work.drives, 1)
    speed = spread(0.0)
    for i in range(n):
        following = load(work.stages, n + i)
        change = following - load(work.x, i)
        turn = work.measures[i, TURN]
        if turn:
            following -= turn * rounded(following / turn)
            change -= turn * rounded(change / turn)
        moved = change / _yardstick(work, i)
        speed += moved * moved
        store(work.v, i, following)
    return speed


@inline
def largest_turn(work: Work) -> Lanes:
    """How far any angle moved in the trial step."""
    most = spread(0.0)
    for i in range(len(work.x)):
        turned = work.measures[i, TURN] * magnitude(load(work.v, i) - load(work.x, i))
        most = if_less(most, turned, turned, most)
    return most * (1 / (2 * np.pi))

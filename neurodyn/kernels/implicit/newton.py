"""Newton's method on α·q(y) + β = f(y), for LANES problems at once.

Everything lies in one table of registers: the unknowns y, the inputs, 1, α, β, the units, and then
the results of a `Program`, which factorises the sparse matrix and solves for the step.

A step is cut short where it would carry an exponential far up, or a unit across its bend. The
iteration then follows Newton's path from piece to piece, as in Katzenelson's method.
"""

from typing import NamedTuple

from neurodyn.kernels.activations import CLIP, EXP, EXPM1, RELU, SIGN, larger, smaller
from neurodyn.kernels.compiler import Array, inline, kernel, part
from neurodyn.kernels.flows.form import PackedAffine
from neurodyn.kernels.operations import operate
from neurodyn.kernels.simd import LANES, Lanes, if_less, lane_sum, load, magnitude, spread, store

PLAIN, INVERTED = -1, -2
_KNEE, _RISE = -7.0, 2.5  # an exponential's drive may go so far past the higher of this and itself
_RETREATS = 12
_SLIGHT = 1e-4  # change in a drive


class Program(NamedTuple):
    """Result k is Σ factor·register + Σ weight·left·right, and goes to the register `first` + k.

    It is then multiplied by the register `scales[k]`, unless that is PLAIN or INVERTED.
    """

    first: int
    term_ends: Array
    registers: Array
    factors: Array
    pair_ends: Array
    lefts: Array
    rights: Array
    weights: Array
    scales: Array


class Packed(NamedTuple):
    drive: PackedAffine
    codes: Array
    partners: Array
    first_unit: int
    steady: int  # first units, which depend on parameters alone
    program: Program
    one: int  # the register that holds 1. α and each charge's β follow
    moves: Array  # the registers of Newton's step
    charges: Array  # those of q
    next_charges: Array  # and of q after the step
    guards: Array  # the units that limit a step
    events: int  # first guards, whose bends a step in time must not pass over


class Space(NamedTuple):
    """Every array has LANES columns."""

    registers: Array
    weights: Array  # of a change in each unknown
    before: Array  # the unknowns, and then the guards' drives, at the last iterate
    charges: Array  # at the solution


@inline
def drive_of(system: Packed, k: int, v: Array) -> Lanes:
    rows = system.drive
    total = spread(rows.offset[k])
    for j in range(rows.pointers[k], rows.pointers[k + 1]):
        total += rows.values[j] * load(v, rows.columns[j])
    return total


@part
def evaluate_units(system: Packed, v: Array, first: int) -> None:
    for k in range(first, len(system.codes)):
        output = operate(system.codes[k], drive_of(system, k, v), load(v, system.partners[k]))
        store(v, system.first_unit + k, output)


@part
def run(program: Program, v: Array) -> None:
    for k in range(len(program.scales)):
        total = spread(0.0)
        for j in range(program.term_ends[k], program.term_ends[k + 1]):
            total += program.factors[j] * load(v, program.registers[j])
        for j in range(program.pair_ends[k], program.pair_ends[k + 1]):
            total += (program.weights[j] * load(v, program.lefts[j])) * load(v, program.rights[j])
        if program.scales[k] >= 0:
            total *= load(v, program.scales[k])
        elif program.scales[k] == INVERTED:
            total = 1.0 / total
        store(v, program.first + k, total)


@inline
def crossing(code: int, old: Lanes, new: Lanes) -> Lanes:
    """The share of the way at which a drive first crosses its unit's bend, or else 2."""
    found = spread(2.0)
    for side in range(-1 if code == CLIP else 0, 2, 2):
        found = if_less(
            (old - side) * (new - side), 0.0, smaller(found, (old - side) / (old - new)), found
        )
    if code < RELU:  # a sigmoid's bend is wide, and a short way within it crosses nothing
        return if_less(0.1, magnitude(old), if_less(1.5, magnitude(new - old), found, 2.0), 2.0)
    return found


@part
def _allowed(system: Packed, space: Space, with_bends: bool) -> Lanes:
    """The share of the last move that the guards allow."""
    n, allowed = len(system.moves), spread(1.0)
    for k in range(len(system.guards)):
        code = system.codes[system.guards[k]]
        old, new = load(space.before, n + k), drive_of(system, system.guards[k], space.registers)
        if code in (EXP, EXPM1):
            most = larger(old, spread(_KNEE)) + _RISE
            allowed = smaller(allowed, if_less(most + 0.5, new, (most - old) / (new - old), 1.0))
        elif with_bends and code < SIGN:
            allowed = smaller(allowed, crossing(code, old, new) + 1e-9)
    return allowed


@part
def _stays(system: Packed, v: Array) -> Lanes:
    """Whether Newton's step keeps every event's drive on its side. Behind a high gain the least one may not."""
    rows, stays = system.drive, spread(1.0)
    for k in system.guards[: system.events]:
        old, change = drive_of(system, k, v), spread(0.0)
        for j in range(rows.pointers[k], rows.pointers[k + 1]):
            if rows.columns[j] < len(system.moves):
                change += rows.values[j] * load(v, system.moves[rows.columns[j]])
        share = if_less(
            _SLIGHT, magnitude(change), crossing(system.codes[k], old, old + change), 2.0
        )
        stays = if_less(share, 1.0, 0.0, stays)
    return stays


@inline
def _move(system: Packed, space: Space, share: Lanes) -> None:
    v = space.registers
    for i in range(len(system.moves)):
        y = load(space.before, i)
        store(v, i, if_less(0.0, share, y + share * load(v, system.moves[i]), y))


@part
def _limited_move(system: Packed, space: Space, share: Lanes, going: Lanes) -> Lanes:
    """Returns the share of the step that was taken."""
    v, n = space.registers, len(system.moves)
    for k in range(len(system.guards)):
        store(space.before, n + k, drive_of(system, system.guards[k], v))
    for retreat in range(_RETREATS):
        _move(system, space, share)
        evaluate_units(system, v, system.steady)
        allowed = if_less(0.0, going, _allowed(system, space, retreat == 0), 1.0)
        if lane_sum(allowed) == LANES:
            break
        share *= allowed
    return share


@part
def _measure(system: Packed, space: Space, sizes: Array) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Newton's step: its length, the unknown that sets that, its product with the last move, and NaN if it
    has one. With `sizes` the weights follow the unknowns, which may grow far beyond those."""
    v = space.registers
    for i in range(len(sizes)):
        store(space.weights, i, 1.0 / (sizes[i] + magnitude(load(v, i))))
    length = which = along = lost = spread(0.0)
    for i in range(len(system.moves)):
        move, weight = load(v, system.moves[i]), load(space.weights, i)
        size = magnitude(move) * weight
        which, length = if_less(length, size, i, which), larger(length, size)
        along += (move * weight) * ((load(v, i) - load(space.before, i)) * weight)
        lost += 0.0 * move
    return length, which, along, lost


@part
def newton(
    system: Packed, space: Space, sizes: Array, iterations: Lanes, enough: Lanes, stalled: Lanes
) -> tuple[Lanes, Lanes]:
    """Which lanes converged within their `iterations`, and the unknown that moved most at the last.

    A lane has converged once its step is below `enough`, or below `stalled` and no longer halving.
    A step that turns back is held to half the last, and one that leaves a function's domain is halved.
    """
    v, n = space.registers, len(system.moves)
    going, converged = if_less(0.0, iterations, 1.0, 0.0), spread(0.0)
    worst, last, reach, moved, count = spread(0.0), spread(1e300), spread(1.0), spread(1.0), 0
    evaluate_units(system, v, system.steady)
    for i in range(n):
        store(space.before, i, load(v, i))
    while True:
        run(system.program, v)
        length, which, along, lost = _measure(system, space, sizes)
        count += 1
        sound = if_less(lost, 1.0, going, 0.0)
        worst = if_less(0.0, sound, which, worst)
        done = if_less(length, if_less(length + length, last, enough, stalled), sound, 0.0)
        if lane_sum(done):
            done *= _stays(system, v)
        for k in range(len(system.charges)):
            charge = load(v, system.next_charges[k])
            store(space.charges, k, if_less(0.0, done, charge, load(space.charges, k)))
        back = going - sound
        for i in range(n):
            y, before = load(v, i), load(space.before, i)
            move = if_less(0.0, back, 0.5 * (y - before), load(v, system.moves[i]))
            store(v, system.moves[i], move)
            store(space.before, i, if_less(0.0, back, before, y))
        converged, last = converged + done, length
        reach = if_less(
            along, 0.0, larger(0.5 * moved, 0.1 * reach), smaller(spread(1.0), 1.5 * reach)
        )
        share = if_less(0.0, sound - done, smaller(spread(1.0), reach / length), going)
        going = if_less(count, iterations, going - done, 0.0)
        if lane_sum(going) == 0:
            _move(system, space, done)
            return converged, worst
        moved = length * _limited_move(system, space, share, going)


@part
def take_in(system: Packed, rows: Array, space: Space) -> None:
    """Load up to LANES rows of unknowns and inputs."""
    for lane in range(LANES):
        for i in range(rows.shape[1]):
            space.registers[i, lane] = rows[min(lane, len(rows) - 1), i]
    store(space.registers, system.one, 1.0)
    evaluate_units(system, space.registers, 0)


@kernel
def settle(
    system: Packed, rows: Array, sizes: Array, iterations: int, space: Space, troubles: Array
) -> None:
    """Solve in place. A row has all registers up to the units, and an unknown's size may be infinite.

    A row's trouble is −1, or else the unknown that would not come to rest.
    """
    v, n = space.registers, len(system.moves)
    for first in range(0, len(rows), LANES):
        take_in(system, rows[first:], space)
        converged, worst = newton(
            system, space, sizes, spread(iterations), spread(1e-11), spread(1e-6)
        )
        store(space.before, 0, if_less(0.0, converged, -1.0, worst))
        for lane in range(min(LANES, len(rows) - first)):
            troubles[first + lane] = space.before[0, lane]
            for i in range(n):
                rows[first + lane, i] = v[i, lane]

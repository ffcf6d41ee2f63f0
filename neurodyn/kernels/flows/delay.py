"""One run of a flow with delays, by the explicit method and its own dense output.

No step is longer than the shortest delay, so the past that it needs is already known. Every lane
carries the same run.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polymul

from neurodyn.kernels.compiler import Array, inline, kernel, widen
from neurodyn.kernels.flows.batch import (
    ACCEPTED,
    ARRIVED,
    EXPLICIT,
    FAILED,
    LEFT,
    RUNNING,
    STATUS,
    STEP,
    Limits,
    attempt,
    evaluate_here,
)
from neurodyn.kernels.flows.depths import depth_of, keep_lifted, lift_start, lifted_past, true_state
from neurodyn.kernels.flows.form import PackedForm
from neurodyn.kernels.flows.steppers import NODES, SIZE, Work
from neurodyn.kernels.simd import LANES, store


def _with_roots(factor: float, first: float, second: float) -> Array:
    return np.asarray(factor * np.array([0, first * second, -first - second, 1]))


# Tsitouras's interpolant of order 4: [stage, k] is that stage's weight in the term of θ^(k + 1).
_DENSE = np.array(
    [
        -1.0530884977290216
        * polymul([-1.3299890189751412, 1], [0.7139816917074209, -1.4364028541716351, 1]),
        0.1017 * np.array([0, 1.2949852507374631, -2.1966568338249754, 1]),
        2.490627285651252793 * np.array([0, 1.57803468208092486, -2.38535645472061657, 1]),
        _with_roots(-16.54810288924490272, 1.21712927295533244, 0.61620406037800089),
        _with_roots(47.37952196281928122, 1.203071208372362603, 0.658047292653547382),
        _with_roots(-34.87065786149660974, 1.2, 2 / 3),
        _with_roots(2.5, 1.0, 0.6),
    ]
)


class Past(NamedTuple):
    """Piece k runs from knots[k] to knots[k + 1], as a polynomial in the share of that span."""

    knots: Array
    pieces: Array  # [piece, state, power]
    depths: Array  # [piece, state]
    filled: Array  # of the pieces so far, as its one entry
    sources: Array
    delays: Array
    cursors: Array  # the piece that each tap is reading


@inline
def _read_taps(past: Past, work: Work, time: float, h: float, tolerance: float) -> float:
    """Fill in the taps for a step of h. Returns a shorter one if that would pass over a spike."""
    q, knots, last, most = len(past.sources), past.knots, past.filled[0] - 1, h
    for tap in range(q):
        begin, source, k = time - past.delays[tap], past.sources[tap], past.cursors[tap]
        while k < last and knots[k + 1] <= begin:
            k += 1
        past.cursors[tap] = k
        low, high = np.inf, -np.inf
        for stage in range(7):  # whose nodes rise
            moment = begin + NODES[stage] * h
            while k < last and knots[k + 1] < moment:
                k += 1
            share, value = (moment - knots[k]) / (knots[k + 1] - knots[k]), 0.0
            for power in range(4, -1, -1):
                value = value * share + past.pieces[k, source, power]
            value = lifted_past(work, source, 0, value, past.depths[k, source])
            store(work.past, stage * q + tap, value)
            low, high = min(low, value), max(high, value)
        margin = 0.25 * (high - low) + 10 * tolerance * work.measures[source, SIZE]
        for knot in range(past.cursors[tap] + 1, k + 1):
            if not low - margin <= past.pieces[knot, source, 0] <= high + margin:
                most = min(most, knots[knot] - begin, 0.9 * h)
    return most


@kernel
def follow_delayed(
    system: PackedForm, past: Past, end: float, limits: Limits, work: Work, control: Array
) -> int:
    """Go on from the last knot until `end`, or until the pieces are full. Returns the status."""
    n, shortest, status = past.pieces.shape[1], np.inf, RUNNING
    for tap in range(len(past.delays)):
        shortest = min(shortest, past.delays[tap])
    time = past.knots[past.filled[0]]
    for lane in range(LANES):
        lift_start(work, work.x, work.depths, lane)
    _read_taps(past, work, time, 0.0, limits.tolerance)
    evaluate_here(system, work)
    while status == RUNNING and past.filled[0] < len(past.pieces):
        h, k = min(control[STEP, 0], end - time, shortest), past.filled[0]
        allowed = _read_taps(past, work, time, h, limits.tolerance)
        while allowed < h:
            h, allowed = allowed, _read_taps(past, work, time, allowed, limits.tolerance)
        if time + h == time:
            status = FAILED
            break
        for i in range(n):
            past.pieces[k, i, 0], past.pieces[k, i, 1] = work.x[i, 0], work.stages[i, 0]
            past.depths[k, i] = depth_of(work, i, 0)
        store(control, STEP, h)
        store(control, LEFT, end - time)
        attempt(system, work, control, limits, widen(EXPLICIT))
        status = int(control[STATUS, 0])
        if control[ACCEPTED, 0]:
            for i in range(n):
                first = past.pieces[k, i, 1]
                for power in range(4):
                    total = _DENSE[0, power] * first
                    for stage in range(1, 7):
                        total += _DENSE[stage, power] * work.stages[stage * len(work.x) + i, 0]
                    past.pieces[k, i, power + 1] = h * total
            time = end if status == ARRIVED else time + h
            status = ARRIVED if status == RUNNING and time >= end else status
            past.knots[k + 1], past.filled[0] = time, k + 1
            keep_lifted(work)
    for i in range(n):
        work.x[i, 0] = true_state(work, i, 0)
    return status

"""Many runs of equations with algebraic unknowns, on the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.resources import for_chunks
from neurodyn.core.signals import Signal, Sine, breakpoints_between
from neurodyn.kernels import simd
from neurodyn.kernels.flows import batch
from neurodyn.kernels.implicit import steps as kernel
from neurodyn.kernels.implicit.steps import DEPTH, Course, Past, Runs
from neurodyn.kernels.simd import LANES
from neurodyn.solvers.implicit.descriptor import Descriptor
from neurodyn.solvers.implicit.rule import Implicit

FINEST = 1e-10  # tolerance, below which the differences would be mostly rounding
_READINGS = 32  # the fewest steps in a period of a sine


def _waves(source: Signal, begins: Array, spans: Array) -> Array:
    """[leg, LEVEL…]"""
    waves = np.zeros((len(begins), 6))
    early, late = source(begins + spans / 4), source(begins + 3 * spans / 4)
    waves[:, kernel.LEVEL], waves[:, kernel.SLOPE] = (
        1.5 * early - late / 2,
        2 * (late - early) / spans,
    )
    if isinstance(source, Sine):
        middles, omega = begins + spans / 2, 2 * np.pi * source.frequency
        on = (source.start < middles) & (middles < source.steady_from)
        since = begins[on] - source.start
        waves[on] = source.offset, 0, 0, source.damping, omega, 0
        waves[on, kernel.AMPLITUDE] = source.amplitude * np.exp(-source.damping * since)
        waves[on, kernel.PHASE] = (omega * since + np.radians(source.phase)) % (2 * np.pi)
    return waves


def course_of(
    descriptor: Descriptor,
    sources: Sequence[Signal | None],
    begin: float,
    end: float,
    *,
    tolerance: float,
    steps: int,
    sizes: Array | None = None,
    longest: float = np.inf,
) -> Course:
    """A source that is None keeps the value that each run has for it. `sizes` are the first unknowns'.

    A `longest` step is one that must let an oscillation grow.
    """
    moving = {k: own for k, own in enumerate(sources) if own and own.steady_from >= begin}
    moving = {k: own for k, own in moving.items() if own.changes}
    edges = breakpoints_between(tuple(moving.values()), begin, end)
    edges = edges[np.diff(edges, append=np.inf) > 8 * np.spacing(edges)]
    waves = np.zeros((len(edges) - 1, len(moving), 6))
    for k, source in enumerate(moving.values()):
        waves[:, k] = _waves(source, edges[:-1], np.diff(edges))
    quickest = waves[:, :, kernel.OMEGA].max(axis=1, initial=1e-300)
    own = descriptor.equations.sizes.copy()
    if sizes is not None:
        own[: len(sizes)] = np.clip(sizes, 1e-4 * own[: len(sizes)], own[: len(sizes)])
    span = end - begin
    brief, least = (
        np.clip(1e3 * descriptor.lag, 1e-11 * span, 1e-7 * span),
        min(descriptor.least_step, 1e-5 * span),
    )
    return Course(
        edges,
        moving=len(own) + np.array(list(moving), dtype=int),
        waves=waves,
        longest=np.minimum(2 * np.pi / _READINGS / quickest, longest),
        brief=max(float(brief), least),
        least=least,
        # At order 1 a slope errs in proportion to the step, and orders below 3 damp an oscillation.
        lowest=3.0 if longest < np.inf else 1.0 + descriptor.differentiates,
        tolerance=max(tolerance, FINEST),
        sizes=own,
        states=int(np.count_nonzero(~descriptor.lagged)),
        escape=1e12,
        steps=steps,
    )


@dataclass(frozen=True, eq=False)
class Ends:
    """Of each run."""

    times: Array
    status: Array
    taken: Array
    troubles: Array  # the unknown that held its last step back


def follow(
    descriptor: Descriptor,
    course: Course,
    rows: Array,
    until: Array | float,
    record: Array | None = None,
    task: str = "",
    kept: Array | None = None,
) -> Ends:
    """Move rows of the equations' values on, in place.

    A record is [run, step] of the time, the order, and the `kept` unknowns or else the first ones.
    """
    equations, count = descriptor.equations, len(rows)
    ends = Ends(np.full(count, until, dtype=float), *np.zeros((3, count), dtype=int))
    packed, n = equations.packed, len(equations.unknowns)
    record = np.empty((count, 0, 0)) if record is None else record
    kept = np.arange(max(record.shape[2] - 2, 0)) if kept is None else kept

    def work(chunk: slice, stop: Array) -> None:
        heights = (
            DEPTH * n,
            DEPTH * len(packed.charges),
            n,
            2 * len(packed.guards),
            kernel.CONTROL_ROWS,
        )
        space, past = equations.space(), Past(*map(simd.rows, heights))
        for first in range(count)[chunk][::LANES]:
            own = slice(first, min(first + LANES, count))
            kernel.follow(
                packed,
                course,
                Runs(rows[own], ends.times[own], record[own], kept),
                space,
                past,
                stop,
            )
            for column, row in zip(
                (ends.status, ends.taken, ends.troubles),
                (kernel.STATUS, kernel.TAKEN, kernel.TROUBLE),
                strict=True,
            ):
                column[own] = past.control[row, : own.stop - first]

    if task:
        for_chunks(task, work, count, LANES * max(count // (64 * LANES), 1))
    else:
        work(slice(None), np.zeros(1, np.uint8))
    if len(course.moving):
        legs = (course.edges.searchsorted(ends.times) - 1).clip(0, len(course.waves) - 1)
        rows[:, course.moving] = inputs_on(course, legs, ends.times)
    return ends


def inputs_on(course: Course, legs: Array, times: Array) -> Array:
    """The inputs that change, as [time, input]."""
    level, slope, amplitude, damping, omega, phase = np.moveaxis(course.waves[legs], -1, 0)
    t = (times - course.edges[legs])[..., None]
    return np.asarray(
        level + slope * t + amplitude * np.exp(-damping * t) * np.sin(omega * t + phase)
    )


def values_at(rule: Implicit, time: float, states: Array) -> Array:
    """Rows of the equations' values. The usual start needs no solving."""
    guess = rule.guess()
    usual = np.append(guess[: rule.size], guess[len(guess) - len(rule.sources) :])
    if len(states) == 1 and np.array_equal(usual, np.append(states, rule.sources_at(time, 1))):
        return np.append(guess, rule.parameters)[None]
    return rule.entered(rule.problem_at(time, states))


def advance(
    rule: Implicit,
    runs: batch.Runs,
    limits: batch.Limits,
    sizes: Array,
    task: str,
    begin: float = 0.0,
    longest: float = np.inf,
) -> None:
    """Follow the runs whose status is RUNNING, as the kernels of explicit rules do."""
    going = np.flatnonzero(runs.status == batch.RUNNING)
    rows = values_at(rule, begin, runs.states[going])
    is_solved = np.isfinite(rows).all(axis=1)
    runs.status[going] = np.where(is_solved, batch.ARRIVED, batch.FAILED)
    going, rows = (own[is_solved & (runs.left[going] > 0)] for own in (going, rows))
    if not len(going):
        return
    until = begin + runs.left[going]
    course = course_of(
        rule.descriptor,
        rule.sources,
        begin,
        until.max(),
        tolerance=limits.tolerance / 10,  # as the errors of this method come nearer to it
        steps=limits.steps,
        sizes=sizes,
        longest=longest,
    )
    record = np.empty((len(going), runs.record.shape[1], rule.size + 2))
    ends = follow(rule.descriptor, course, rows, until, record, task)
    runs.states[going], runs.left[going] = rows[:, : rule.size], until - ends.times
    runs.status[going], runs.taken[going] = ends.status, ends.taken
    for k, own in enumerate(going) if record.size else ():
        steps = record[k, 1 : ends.taken[k] + 1]
        runs.record[own, 1 : len(steps) + 1] = np.column_stack(
            [until[k] - steps[:, 0], steps[:, 2:]]
        )

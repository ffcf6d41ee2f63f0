"""Lyapunov exponents by Benettin's QR method, on neighbours that are brought back in at intervals.

The neighbours are integrated with error control like any trajectory, so a kink in an activation
costs steps and not accuracy. A map's equations are taken through their exact Jacobians instead.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.resources import progress
from neurodyn.kernels import simd
from neurodyn.kernels.flows.batch import CONTROL_ROWS, IMPLICIT
from neurodyn.kernels.flows.benettin import (
    FLOOR,
    KEPT,
    RESOLVED,
    SPAN,
    TIME,
    Neighbours,
    carry,
    gather,
    scatter,
    stretch,
)
from neurodyn.solvers.batch import ARRIVED, Batch, BatchSolver
from neurodyn.solvers.compiled import MOST_IMPLICIT

BLOCKS = 20
_AT_ONCE = 20_000  # intervals times neighbours times states, between reports of progress
_FINER = 10  # times as many intervals, where the kernel takes them
_RARE = 0.2  # of a map's steps, in which a direction may shrink beyond what is resolved
_DIGITS, _VANISHED = 30.0, -680.0  # logs of what is lost beside the first direction, and altogether
_PILOT = 4000  # steps, which show whether a population lasts
_MOST_IN_JACOBIANS = 40  # states
_JACOBIANS, _MOST_ROWS = 2**20, 100_000  # entries at once, and rows that are kept
_CHAOTIC = (
    20.0  # log of a stretching that shear, which grows only as a power of time, never reaches
)


@dataclass(frozen=True, eq=False)
class Exponents:
    """Largest first, and NaN where too negative to resolve."""

    times: Array
    running: Array  # the estimates so far, at `times`
    errors: Array  # twice the standard error over BLOCKS stretches of the run

    @property
    def values(self) -> Array:
        return np.asarray(self.running[-1])

    @property
    def stretching(self) -> float:
        """The log of how far neighbours were pulled apart over the whole run."""
        return float(self.values[0] * self.times[-1])

    @property
    def trend(self) -> float:
        """How much the log of the stretching rose from the run's first quarter to its last.

        Unlike the stretching at one moment, this has next to none of a bounded wobble left in it.
        """
        first, *_, last = np.array_split(self.running[:, 0] * self.times, 4)
        return float(last.mean() - first.mean())

    @property
    def shows_chaos(self) -> bool:
        return bool(self.values[0] > 1.5 * self.errors[0] and self.stretching > _CHAOTIC)


def _compiled_intervals(
    solver: BatchSolver, batch: Batch, near: Neighbours, tolerance: float
) -> bool:
    """Take many intervals in the kernel. False if it cannot take the next one."""
    driver, stiff = solver.driver(tolerance), batch.stiff.any()
    if driver is None or (stiff and solver.system.size > MOST_IMPLICIT):
        return False
    method, runs = (
        IMPLICIT if stiff else driver.quick_method,
        batch.runs(np.zeros(len(batch)), np.empty((len(batch), 0, 1))),
    )
    limits, stop = solver.limits(near.longest, tolerance), np.zeros(1, np.uint8)
    arrived = stretch(
        driver.form,
        runs,
        limits,
        method,
        driver.scratch(method),
        simd.rows(CONTROL_ROWS),
        stop,
        near,
    )
    if not arrived:
        batch.step[:] = solver.launch(near.x[None]).step[0]
    return arrived


def _stretches(solver: BatchSolver, near: Neighbours) -> Array | None:
    """The rows of `Neighbours.kept` for the whole run."""
    batch, rows = solver.launch(np.tile(near.x, (len(near.frame) // 3 * 2 + 1, 1))), []
    # Neighbours take nearly the same steps and make nearly the same errors, unless a kink parts them.
    # A quick decay shows only in their difference, of which the tolerance must be a small share.
    tolerance = 1e-9 if solver.system.dynamics.is_smooth else 1e-10
    while near.clock[TIME] < near.duration:
        progress.get()("Measuring divergence", max(near.clock[TIME] / near.duration, 0))
        if not _compiled_intervals(solver, batch, near, tolerance):
            scatter(near, batch.states)
            batch.step[:], batch.stiff[:] = batch.step[0], batch.stiff.any()
            solver.advance(batch, near.clock[SPAN], tolerance, task="")
            if np.any(batch.status != ARRIVED):
                return None
            gather(near, solver.system.circle.near(batch.states, batch.states[0]))
        rows.append(near.kept[: int(near.clock[KEPT])].copy())
        near.clock[KEPT] = 0
    return np.vstack(rows)


def exponents_along(
    solver: BatchSolver, x: Array, size: Array, count: int, duration: float, intervals: int
) -> Exponents | None:
    """From x, with nudges in proportion to `size`, and about `intervals` of them, or more in the kernel.

    None if the trajectory cannot be followed.
    """
    if (wide := solver.within_walls) is solver:
        return _exponents(solver, x, size, count, duration, intervals)
    # A flow keeps any mismatch between a gap and its state, which adds a zero. A map forgets it.
    zeros = len(solver.walls) * solver.is_flow
    x, size = solver.walls.with_gaps(x), solver.walls.sizes(size)
    if not (found := _exponents(wide, x, size, count + zeros, duration, intervals)):
        return None
    kept = np.sort(np.argsort(np.abs(found.values))[zeros:])
    return Exponents(found.times, found.running[:, kept], found.errors[kept])


def _by_neighbours(
    solver: BatchSolver, x: Array, size: Array, frame: Array, duration: float, intervals: int
) -> tuple[Array, Array] | None:
    """Rows as in `Neighbours.kept`, and which directions are too negative to resolve."""
    count = len(frame) // 3
    shortest, turns = duration / intervals if solver.is_flow else 1.0, np.zeros(len(x))
    turns[np.flatnonzero(solver.system.circle.moved)] = 2 * np.pi
    near = Neighbours(
        x=np.array(x),
        first=np.array(x),
        size=np.array(size),
        turns=turns,
        frame=frame,
        clock=np.array([-duration / 20, shortest, 0, 0, count, 0]),
        kept=np.empty((max(_AT_ONCE // (count * len(x)), 1), count + 1)),
        shortest=float(shortest / _FINER if solver.is_flow and solver.system.form else shortest),
        longest=float(min(max(10 * solver.scales.slow, shortest), duration / BLOCKS)),
        duration=float(duration),
        whole_steps=not solver.is_flow,
    )
    if (kept := _stretches(solver, near)) is None:
        return None
    # A map's step cannot be shortened, and has no integration error to spoil a rare deep contraction.
    allowed = 0.01 if solver.is_flow else _RARE
    lost = kept[:, 0] @ (kept[:, 1:] < FLOOR) > allowed * kept[:, 0].sum()
    return kept, lost | (np.arange(count) >= near.clock[RESOLVED])


def _by_jacobians(
    solver: BatchSolver, x: Array, size: Array, frame: Array, duration: float
) -> tuple[Array, Array] | None:
    """The same for a map, one of whose steps may stretch any nudge beyond where it is linear.

    A population that lasts is measured against itself, so its dips add nothing to the error.
    """
    n, count, steps = len(x), len(frame) // 3, int(duration)
    stride = steps // _MOST_ROWS + 1
    at_once = stride * max(_JACOBIANS // (n * n * stride), 1)

    def path_of(batch: Batch, length: int) -> Array:
        return np.asarray(
            solver.advance(batch, length, 1e-8, steps=length, record=True, task="")[1][0]
        )

    lasts = (
        solver.room(path_of(solver.launch(x[None]), _PILOT)[_PILOT // 2 :]).max(axis=0, initial=0)
        > 1e-3 * size
    )
    batch, first = solver.launch(x[None]), min(steps // BLOCKS + 1, at_once)
    rows, drowned = list[Array](), np.zeros(count)
    for begin, end in pairwise([-first, *range(0, steps, at_once), steps]):
        progress.get()("Measuring divergence", max(begin / steps, 0))
        room = solver.room(path := path_of(batch, end - begin))
        units = np.where(lasts & (room > 0), np.minimum(room, size), size)
        jacobians = solver.system.dynamics.jacobians(0.0, path[:-1], size)
        jacobians = jacobians * units[:-1, None] / units[1:, :, None]
        if batch.status[0] != ARRIVED or not np.isfinite(jacobians).all():
            return None
        carry(jacobians, frame, logs := np.empty((end - begin, count)))
        if begin >= 0:  # until then the frame only lines up
            drowned += np.sum(logs < np.maximum(logs[:, :1] - _DIGITS, _VANISHED), axis=0)
            timed = np.column_stack([np.ones(len(logs)), logs])
            rows.append(np.add.reduceat(timed, np.arange(0, len(logs), stride)))
    return np.vstack(rows), drowned > _RARE * steps


def _exponents(
    solver: BatchSolver, x: Array, size: Array, count: int, duration: float, intervals: int
) -> Exponents | None:
    frame = np.linalg.qr(np.random.default_rng(0).standard_normal((len(x), count)))[0].T
    frame, system, found = np.array([*frame, *frame, *frame]), solver.system, None
    if system.form and not (system.is_flow or system.network) and len(x) <= _MOST_IN_JACOBIANS:
        with np.errstate(all="ignore"):
            found = _by_jacobians(solver, x, size, frame.copy(), duration)
    if not (found := found or _by_neighbours(solver, x, size, frame, duration, intervals)):
        return None
    kept, lost = found
    totals = np.vstack([np.zeros(count + 1), np.cumsum(kept, axis=0)])
    times, sums = totals[:, 0], totals[:, 1:]
    marks = np.unique(np.linspace(0, len(times) - 1, BLOCKS + 1).astype(int))
    blocks = np.diff(sums[marks], axis=0) / np.diff(times[marks])[:, None]
    shown = np.unique(np.linspace(1, len(times) - 1, 500).astype(int))
    running = np.where(lost, np.nan, sums[shown] / times[shown, None])
    order = np.argsort(-running[-1])
    errors = 2 * blocks.std(axis=0) / np.sqrt(len(blocks))
    return Exponents(times[shown], running[:, order], errors[order])

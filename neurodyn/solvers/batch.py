"""Many trajectories of a flow or map with constant inputs, on the compiled path where possible."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from neurodyn.core.affine import Affine
from neurodyn.core.blocks import is_dense, to_dense
from neurodyn.core.checks import Array
from neurodyn.core.errors import SolverError
from neurodyn.core.form import Form
from neurodyn.core.resources import for_chunks, progress, thread_count
from neurodyn.core.scales import Scales
from neurodyn.core.structure import passive_states
from neurodyn.core.systems import Flow, RealSystem
from neurodyn.kernels import activations, simd
from neurodyn.kernels.flows import batch as kernel
from neurodyn.kernels.flows.batch import (
    ARRIVED,
    CAUGHT,
    ESCAPED,
    FAILED,
    OUT_OF_STEPS,
    RESTING,
    RUNNING,
    STIFF,
)
from neurodyn.kernels.flows.form import PackedAffine, PackedForm
from neurodyn.kernels.flows.steppers import Work

__all__ = [
    "ARRIVED",
    "CAUGHT",
    "ESCAPED",
    "FAILED",
    "OUT_OF_STEPS",
    "RESTING",
    "Batch",
    "BatchSolver",
]

_DEAR = 32  # states, from which an implicit step costs many explicit ones
MOST_IMPLICIT = 256  # states; stiff trajectories of larger systems go to SciPy


def _pack_rows(affine: Affine, n: int, units_in_turn: bool) -> PackedAffine:
    height = len(affine)
    dense, first = [np.empty((height, 0))], n
    entries = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for block, begin in ((affine.on_x, 0), (affine.on_a, n)):
        if is_dense(block) and not (units_in_turn and begin) and np.mean(block != 0) > 0.3:
            dense.append(block)
            first = min(first, begin)
        elif block is not None and block.ndim == 1:
            entries.append((np.arange(height), begin + np.arange(height), block))
        elif block is not None:
            listed = sparse.coo_array(block)
            entries.append((listed.row, begin + listed.col, listed.data))
    rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
    order = np.lexsort((columns, rows))
    return PackedAffine(
        np.array(affine.offset, dtype=float),
        np.ascontiguousarray(np.hstack(dense)),
        first,
        np.searchsorted(rows[order], np.arange(height + 1)).astype(np.uint32),
        columns[order].astype(np.uint32),
        values[order],
    )


def pack(form: Form) -> PackedForm:
    n = len(form.rate)
    codes = activations.codes_of(form.activations)
    return PackedForm(_pack_rows(form.drive, n, True), codes, _pack_rows(form.rate, n, False))


def scratch(system: PackedForm, method: int, centre: Array, scale: Array) -> Work:
    """Room for one thread to step these equations by that method."""
    n, m, implicit = len(scale), len(system.codes), method == kernel.IMPLICIT
    heights = (n, n + m, 8 * n, 8 * m, m * implicit, n * n * implicit)
    x, v, stages, drives, slopes, matrix = map(simd.rows, heights)
    kinked = not set(activations.PIECEWISE).isdisjoint(system.codes.tolist())
    chained, reached = bool(np.any(system.drive.columns >= n)), np.zeros(n + m, bool)
    return Work(x, v, stages, drives, slopes, matrix, reached, centre, scale, kinked, chained)


@dataclass
class Batch:
    """Where each trajectory has got to, and how it is best continued."""

    states: Array
    time: Array
    step: Array
    stiff: Array
    status: Array  # why its last stretch ended

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, chosen: Array) -> "Batch":
        parts = (self.states, self.time, self.step, self.stiff, self.status)
        return Batch(*(part[chosen] for part in parts))


@dataclass(frozen=True, eq=False)
class BatchSolver:
    """Advances batches of one system. A trajectory's result never depends on the others."""

    system: RealSystem
    scales: Scales
    patience: int = 2_000_000  # steps in one stretch, on the compiled path
    escape: float = 1e12  # times the bounds' reach, at which a trajectory has diverged

    @cached_property
    def _equations(self) -> PackedForm:
        assert self.system.form
        return pack(self.system.form)

    @property
    def is_flow(self) -> bool:
        return isinstance(self.system, Flow)

    @property
    def most_steps(self) -> int:
        """In one stretch. Chatter on a jump never ends, and a Python rule is far slower."""
        form = self.system.form
        quick = form and not (form.jumps and self.is_flow)
        return self.patience if quick else min(self.patience, 50_000)

    @cached_property
    def passive(self) -> Array:
        """The states that only lag behind the others, and so have no say in where a run ends."""
        form = self.system.form
        return passive_states(form, not self.is_flow) if form else np.zeros(self.system.size, bool)

    @cached_property
    def _escape(self) -> float:
        """The distance, in sizes, at which a run has diverged: far beyond the bounds too."""
        scales = self.scales
        return self.escape * max(float((scales.at(scales.bounds.T) / scales.size).max()), 1.0)

    def _sizes(self, tolerance: float) -> Array:
        """No tolerance can be finer than the rounding of a state that lies far from zero."""
        return np.asarray(self.scales.size + 1e-15 / tolerance * np.abs(self.scales.centre))

    def jacobian(self, x: Array) -> Array:
        return to_dense(self.system.jacobian(0.0, x, self.scales.at(x)), ())

    def launch(self, starts: Array) -> Batch:
        count = len(starts)
        step = np.full(count, 0.1 * self.scales.fast if self.is_flow else 1.0)
        states = np.array(starts, dtype=float, order="C")
        return Batch(states, np.zeros(count), step, np.zeros(count, bool), np.zeros(count, int))

    def ends(
        self, starts: Array, duration: float | Array, tolerance: float, escaped: float = np.nan
    ) -> Array:
        """The states after `duration`; `escaped` for a run that diverged, and NaN for one that failed."""
        batch = self.launch(starts)
        brief = (
            len(starts) <= 4 * simd.LANES
            and self.system.size < 50
            and np.max(duration) < 50 * self.scales.fast
        )
        self.advance(batch, duration, tolerance, task="" if brief else "Following starts")
        status = batch.status[:, None]
        return np.select([status == ARRIVED, status == ESCAPED], [batch.states, escaped], np.nan)

    def advance(
        self,
        batch: Batch,
        duration: float | Array,
        tolerance: float,
        *,
        rest: float = 0.0,
        steps: int | None = None,
        traps: Array | tuple[()] = (),
        record: bool = False,
        task: str = "Following starts",
    ) -> tuple[Array, Array]:
        """Move the batch on, each for `duration`, `steps` steps, or until slower than `rest`.

        A compiled run also ends inside box k of `traps`, with the status CAUGHT + k.
        With `record`, returns times [start, step] and states [start, step, state]. They begin
        where the batch was, and a run that ends early repeats its last entry.
        """
        count, n = batch.states.shape
        form = self.system.form
        steps = steps or self.most_steps
        left = np.array(
            np.broadcast_to(duration if self.is_flow else np.ceil(duration), count), float
        )
        end_time = batch.time + left
        kept = np.empty((count, steps + 1 if record else 0, n + 1))
        if record:
            kept[:, 0, 0], kept[:, 0, 1:] = 0.0, batch.states
        batch.status = np.where(batch.stiff, STIFF, RUNNING)
        runs = kernel.Runs(batch.states, left, batch.step, np.zeros(count, int), batch.status, kept)
        boxes = np.array(traps, dtype=float).reshape(-1, 2, n)
        stiff_beyond = 300.0 + n * n / 2
        if n >= _DEAR:  # while the states keep moving, no step spans many time constants
            stiff_beyond *= max(left.max(initial=0) / (20 * self.scales.slow), 1)
        limits = kernel.Limits(
            tolerance, rest / self.scales.slow, self._escape, steps, stiff_beyond, boxes
        )

        if form:
            self._run_kernel(
                runs, limits, kernel.EXPLICIT if self.is_flow else kernel.ITERATE, task
            )
        batch.stiff = batch.status == STIFF
        batch.status[batch.stiff] = RUNNING
        if batch.stiff.any() and n <= MOST_IMPLICIT:
            self._run_kernel(runs, limits, kernel.IMPLICIT, task)
        if getattr(self.system, "takes_rows", False):
            self._iterate_rows(runs, limits)
        remaining = np.flatnonzero(batch.status == RUNNING)
        for done, start in enumerate(remaining):
            progress.get()(task, done / len(remaining))
            self._run_python(runs, limits, int(start))

        began, batch.time = batch.time, end_time - left
        if not record:
            return np.empty(0), np.empty(0)
        kept[:, 0, 0] = end_time - began
        rows = np.minimum(np.arange(runs.taken.max() + 1), runs.taken[:, None])
        kept = kept[np.arange(count)[:, None], rows]
        return end_time[:, None] - kept[:, :, 0], kept[:, :, 1:]

    def _run_kernel(self, runs: kernel.Runs, limits: kernel.Limits, method: int, task: str) -> None:
        system, centre = self._equations, np.array(self.scales.centre)
        size = self._sizes(limits.tolerance)

        def work(chunk: slice, stop: Array) -> None:
            space = scratch(system, method, centre, size)
            part = kernel.Runs(*(column[chunk] for column in runs))
            kernel.follow(system, part, limits, method, space, simd.rows(kernel.CONTROL_ROWS), stop)

        count = len(runs.status)
        if not task:  # a brief stretch, which would cost less than handing it to a thread
            return work(slice(None), np.zeros(1, np.uint8))
        # The last runs of a chunk leave lanes idle, so chunks are as large as an even split allows.
        share = min(-(-count // (thread_count() * simd.LANES)), 128)
        for_chunks(
            task, work, count, simd.LANES * max(1, share), lambda: np.mean(runs.status != RUNNING)
        )
        return None

    def _iterate_rows(self, runs: kernel.Runs, limits: kernel.Limits) -> None:
        while len(active := np.flatnonzero(runs.status == RUNNING)):
            before = runs.states[active]
            runs.states[active] = after = self.system(0.0, before)
            runs.left[active] -= 1
            runs.taken[active] += 1
            if runs.record.shape[1]:
                runs.record[active, runs.taken[active]] = np.column_stack(
                    [runs.left[active], after]
                )
            with np.errstate(all="ignore"):
                moved = np.linalg.norm((after - before) / self.scales.at(after), axis=1)
            ends = [
                np.isinf(after).any(axis=1),
                np.isnan(moved),
                runs.left[active] <= 0,
                moved < limits.rest,
                runs.taken[active] >= limits.steps,
            ]
            runs.status[active] = np.select(
                ends, [ESCAPED, FAILED, ARRIVED, RESTING, OUT_OF_STEPS], RUNNING
            )

    def _run_python(self, runs: kernel.Runs, limits: kernel.Limits, start: int) -> None:
        from neurodyn.solvers.single.integrate import Runaway, steps

        system, scales, duration = self.system, self.scales, runs.left[start]

        def arrive(state: Array, left: float) -> int:
            moved = (state - runs.states[start]) / scales.at(state)
            elapsed = runs.left[start] - left
            runs.states[start], runs.left[start] = state, left
            runs.taken[start] += 1
            if runs.record.shape[1]:
                runs.record[start, runs.taken[start]] = [left, *state]
            distance = np.linalg.norm((state - scales.centre) / scales.size)
            if not distance < limits.escape:
                return FAILED if np.isnan(distance) else ESCAPED
            if left <= 0:
                return ARRIVED
            if np.linalg.norm(moved) < limits.rest * elapsed:
                return RESTING
            return OUT_OF_STEPS if runs.taken[start] >= limits.steps else RUNNING

        status, x = RUNNING, runs.states[start].copy()
        with np.errstate(all="ignore"):
            if isinstance(system, Flow):
                try:
                    # LSODA's error per step is nearer its tolerance than a Runge–Kutta pair's.
                    tolerance = max(limits.tolerance / 100, 1e-13)
                    for step in steps(system, x, 0.0, duration, self._sizes(tolerance), tolerance):
                        if (status := arrive(step.state, duration - step.time)) != RUNNING:
                            break
                except SolverError as error:
                    status = ESCAPED if isinstance(error, Runaway) else FAILED
            while status == RUNNING:
                status = arrive(system(0.0, runs.states[start]), runs.left[start] - 1)
        runs.status[start] = status

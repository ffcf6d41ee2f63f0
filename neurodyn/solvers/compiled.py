"""Drive the kernels that step batches, for one form or for a form of each trajectory's own."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from neurodyn.core.checks import Array
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.blocks import is_dense
from neurodyn.core.forms.form import Form
from neurodyn.core.resources import for_chunks, thread_count
from neurodyn.kernels import activations, simd
from neurodyn.kernels.flows import batch as kernel
from neurodyn.kernels.flows.batch import RUNNING, STIFF, Limits, Runs
from neurodyn.kernels.flows.form import PackedAffine, PackedForm
from neurodyn.kernels.flows.steppers import Work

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
        offset=np.array(affine.offset, dtype=float),
        dense=np.ascontiguousarray(np.hstack(dense)),
        first=first,
        pointers=np.searchsorted(rows[order], np.arange(height + 1)).astype(np.uint32),
        columns=columns[order].astype(np.uint32),
        values=values[order],
    )


def pack(form: Form) -> PackedForm:
    """A form with no inputs, as the kernels take it."""
    n = len(form.rate)
    codes = activations.codes_of(form.activations)
    return PackedForm(_pack_rows(form.drive, n, True), codes, _pack_rows(form.rate, n, False))


def _scratch(system: PackedForm, method: int, centre: Array, scale: Array) -> Work:
    """Room for one thread to step these equations by that method."""
    n, m, implicit = len(scale), len(system.codes), method == kernel.IMPLICIT
    heights = (n, n + m, 8 * n, 8 * m, m * implicit, n * n * implicit)
    x, v, stages, drives, slopes, matrix = map(simd.rows, heights)
    kinked = not set(activations.PIECEWISE).isdisjoint(system.codes.tolist())
    chained, reached = bool(np.any(system.drive.columns >= n)), np.zeros(n + m, bool)
    return Work(
        x,
        v,
        stages,
        drives,
        slopes=slopes,
        matrix=matrix,
        reached=reached,
        centre=centre,
        scale=scale,
        has_kinks=kinked,
        chained=chained,
    )


def stiffness_limit(states: int, duration: float, slow: float) -> float:
    """How many short explicit steps may lie ahead before the implicit method is the cheaper one.

    Its factorisation costs about states²/2 explicit steps, beside a fixed price for changing over.
    """
    limit = 300.0 + states**2 / 2
    if states >= _DEAR:  # while the states keep moving, no step spans many time constants
        limit *= max(duration / (20 * slow), 1)
    return limit


@dataclass(frozen=True, eq=False)
class Driver:
    """An error in a state is measured against its `size` and its distance from its `centre`."""

    form: PackedForm
    centre: Array
    size: Array
    is_flow: bool = True

    @property
    def _per_lane(self) -> bool:
        """Whether each trajectory has matrix entries of its own."""
        return self.form.rate.values.ndim > 1

    def advance(self, runs: Runs, stiff: Array, limits: Limits, task: str = "") -> None:
        """Follow the runs whose status is RUNNING, and mark in `stiff` those that turn out to be.

        Stiff runs of a large system are left RUNNING, for SciPy. With a `task` the work goes to the
        thread pool, and shows its progress under that name.
        """
        runs.status[stiff & (runs.status == RUNNING)] = STIFF
        self._by_method(kernel.EXPLICIT if self.is_flow else kernel.ITERATE, runs, limits, task)
        stiff |= runs.status == STIFF
        runs.status[runs.status == STIFF] = RUNNING
        if len(self.size) <= MOST_IMPLICIT or self._per_lane:
            self._by_method(kernel.IMPLICIT, runs, limits, task)

    def _by_method(self, method: int, runs: Runs, limits: Limits, task: str) -> None:
        if not np.any(runs.status == RUNNING):
            return
        follow = kernel.follow_groups if self._per_lane else kernel.follow

        def work(chunk: slice, stop: Array) -> None:
            space = _scratch(self.form, method, self.centre, self.size)
            part = Runs(*(column[chunk] for column in runs))
            follow(self.form, part, limits, method, space, simd.rows(kernel.CONTROL_ROWS), stop)

        count = len(runs.status)
        if task and not self._per_lane:
            # The last runs of a chunk leave lanes idle, so chunks are as large as an even split allows.
            size = simd.LANES * min(-(-count // (thread_count() * simd.LANES)), 128)
            for_chunks(task, work, count, size, lambda: np.mean(runs.status != RUNNING))
        else:
            work(slice(None), np.zeros(1, np.uint8))

"""Drive the kernels that step batches, for one form or for a form of each trajectory's own."""

import pickle
import threading
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.resources import for_chunks, thread_count
from neurodyn.core.systems.angles import NO_ANGLES, Angles
from neurodyn.kernels import activations, simd
from neurodyn.kernels.flows import batch as kernel
from neurodyn.kernels.flows.batch import RUNNING, STIFF, Limits, Runs
from neurodyn.kernels.flows.form import PackedForm
from neurodyn.kernels.flows.steppers import CENTRE, FLOOR, RELATIVE, SINKS, SIZE, TURN, Work
from neurodyn.kernels.unrolling import Unrolled, unrolled
from neurodyn.solvers.smallness import FLOORS, PLAIN

_LEAST_ERROR = 1e-220  # of its size, in a state that is followed in proportion to itself
_DEAR = 32  # states, from which an implicit step costs many explicit ones
MOST_IMPLICIT = 256  # states; stiff trajectories of larger systems go to SciPy

# A system's length is about the number of operations in one stage of a step.
_LONGEST_UNROLLED = 200
_REPAYS = 100_000  # steps for each of those, which take as long as compiling it does
_USUAL_STEPS = 50  # of a run
_MOST_UNROLLED = 16
_UNROLLED: dict[bytes, Unrolled] = {}
_UNROLLING = threading.Lock()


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
    angles: Angles = NO_ANGLES
    grades: Array | int = PLAIN

    @property
    def quick_method(self) -> int:
        return kernel.EXPLICIT if self.is_flow else kernel.ITERATE

    @cached_property
    def _measures(self) -> Array:
        measures = np.zeros((len(self.size), 6))
        measures[:, CENTRE], measures[:, SIZE], measures[:, RELATIVE] = self.centre, self.size, 1
        measures[np.flatnonzero(self.angles.moved), RELATIVE] = 0
        measures[self.angles.places, TURN] = 2 * np.pi
        measures[:, FLOOR] = np.where(self.grades == PLAIN, np.inf, _LEAST_ERROR * self.size)
        measures[:, SINKS] = np.nan_to_num(FLOORS[self.grades])
        return measures

    def scratch(
        self, method: int, taps: range = range(0), unrolled: Unrolled | None = None
    ) -> Work:
        """Room for one thread to step by that method. The states `taps` are delayed ones."""
        n, m, implicit = len(self.size), len(self.form.codes), method == kernel.IMPLICIT
        codes, measures = set(self.form.codes.tolist()), self._measures
        heights = (n, n + m, 8 * n, 8 * m, 2 * m, n * n * implicit, 7 * len(taps))
        block, ends = simd.rows(sum(heights)), np.cumsum([0, *heights]).tolist()
        x, v, stages, drives, slopes, matrix, past = (block[a:b] for a, b in pairwise(ends))
        depths = simd.rows(6 * n * bool(measures[:, SINKS].any()))
        return Work(
            x,
            v,
            stages,
            drives,
            slopes=slopes,
            matrix=matrix,
            past=past,
            reached=np.zeros(n + m, bool),
            measures=measures,
            depths=depths[: 3 * n],
            spare_depths=depths[3 * n :],
            levels=np.zeros((2, n)),
            first_tap=taps.start,
            unrolled=unrolled.address if unrolled else 0,
            has_kinks=not codes.isdisjoint(activations.PIECEWISE),
            has_bends=not codes <= set(activations.UNBENT),
            has_angles=bool(self.angles),
            chained=bool(np.any(self.form.drive.columns >= n) or self.form.partners.any()),
        )

    @property
    def _per_lane(self) -> bool:
        """Whether each trajectory has matrix entries of its own."""
        return self.form.rate.values.ndim > 1

    def unrolled(self, limits: Limits, steps: float, taps: range = range(0)) -> Unrolled | None:
        """The quick method's step, compiled for this system, if about that many steps repay it."""
        if steps < _REPAYS:
            return None
        form, n = self.form, len(self.size)
        entries = sum(rows.dense.size + rows.values.size for rows in (form.drive, form.rate))
        functions = np.count_nonzero(
            ~np.isin(form.codes, (*range(activations.LINEAR, activations.EXP), activations.PRODUCT))
        )
        length = entries + (8 + len(limits.traps)) * n + 25 * functions
        if self._per_lane or form.address or length > _LONGEST_UNROLLED or steps < _REPAYS * length:
            return None
        work, control = self.scratch(self.quick_method, taps), simd.rows(kernel.CONTROL_ROWS)
        key = pickle.dumps((form, limits, work.measures, taps, self.is_flow))
        with _UNROLLING:
            if key not in _UNROLLED:
                if len(_UNROLLED) == _MOST_UNROLLED:
                    del _UNROLLED[next(iter(_UNROLLED))]
                kept = work.x, work.stages[:n], work.drives[: len(form.codes)], control
                block = np.lib.stride_tricks.as_strided(
                    work.x, (sum(map(len, work[:7])), simd.LANES)
                )
                arguments = form, work, control, limits, self.quick_method
                _UNROLLED[key] = unrolled(kernel.attempt, arguments, (block, control), kept)
            return _UNROLLED[key]

    def advance(self, runs: Runs, stiff: Array, limits: Limits, task: str = "") -> None:
        """Follow the runs whose status is RUNNING, and mark in `stiff` those that turn out to be.

        Stiff runs of a large system are left RUNNING, for SciPy. With a `task` the work goes to the
        thread pool, and shows its progress under that name.
        """
        runs.status[stiff & (runs.status == RUNNING)] = STIFF
        self._by_method(self.quick_method, runs, limits, task)
        stiff |= runs.status == STIFF
        runs.status[runs.status == STIFF] = RUNNING
        if len(self.size) <= MOST_IMPLICIT or self._per_lane:
            self._by_method(kernel.IMPLICIT, runs, limits, task)

    def _by_method(self, method: int, runs: Runs, limits: Limits, task: str) -> None:
        if not (running := np.count_nonzero(runs.status == RUNNING)):
            return
        special = (
            self.unrolled(limits, int(running) * _USUAL_STEPS)
            if method == self.quick_method
            else None
        )
        follow = kernel.follow_groups if self._per_lane else kernel.follow

        def work(chunk: slice, stop: Array) -> None:
            space = self.scratch(method, unrolled=special)
            part = Runs(*(column[chunk] for column in runs))
            follow(self.form, part, limits, method, space, simd.rows(kernel.CONTROL_ROWS), stop)

        count = len(runs.status)
        if task and not self._per_lane:
            # The last runs of a chunk leave lanes idle, so chunks are as large as an even split allows.
            size = simd.LANES * min(
                -(-count // (thread_count() * simd.LANES)), max(128, count // 256)
            )
            for_chunks(task, work, count, size, lambda: np.mean(runs.status != RUNNING))
        else:
            work(slice(None), np.zeros(1, np.uint8))

"""Many trajectories of a flow or map with constant inputs, on the compiled path where possible."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import SolverError
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.forms.structure import passive_states
from neurodyn.core.resources import progress
from neurodyn.core.systems.real import Flow, RealSystem
from neurodyn.core.systems.scales import Scales
from neurodyn.kernels import simd
from neurodyn.kernels.flows import batch as kernel
from neurodyn.kernels.flows.batch import (
    ARRIVED,
    CAUGHT,
    ESCAPED,
    FAILED,
    OUT_OF_STEPS,
    RESTING,
    RUNNING,
)
from neurodyn.solvers.compiled import Driver, stiffness_limit
from neurodyn.solvers.implicit.batch import advance
from neurodyn.solvers.implicit.rule import Implicit
from neurodyn.solvers.smallness import PLAIN, grades_of
from neurodyn.solvers.stability import finite
from neurodyn.solvers.walls.gaps import NO_WALLS, Walls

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

_BRIEF = 2000  # of the shortest time constant


@dataclass
class Batch:
    """Where each trajectory has got to, and how it is best continued."""

    states: Array
    time: Array
    step: Array
    stiff: Array
    status: Array  # why its last stretch ended

    @classmethod
    def starting(cls, starts: Array, step: float) -> "Batch":
        count, states = len(starts), np.array(starts, dtype=float, order="C")
        return cls(
            states,
            time=np.zeros(count),
            step=np.full(count, step),
            stiff=np.zeros(count, bool),
            status=np.zeros(count, int),
        )

    def runs(self, left: Array, record: Array) -> kernel.Runs:
        """The kernels' view of it, which they update in place."""
        taken = np.zeros(len(self), int)
        return kernel.Runs(self.states, left, self.step, taken, self.status, record)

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
    step_limit: int = 2_000_000  # steps in one stretch, on the compiled path
    escape: float = 1e12  # times the bounds' reach, at which a trajectory has diverged
    walls: Walls = NO_WALLS
    begin: float = 0.0  # for a rule that is solved for, which follows its inputs itself
    longest: float = np.inf  # step, for such a rule
    _drivers: dict[float, Driver] = field(default_factory=dict, init=False)

    @cached_property
    def within_walls(self) -> "BatchSolver":
        """For the states followed by their gaps to the walls."""
        system = self.walls.within(self.system) if self.system.dynamics.is_plain else self.system
        if system is self.system:
            return self
        return BatchSolver(system, self.walls.scales(self.scales), self.step_limit, self.escape)

    @cached_property
    def grades(self) -> Array:
        """How each state is followed where it becomes small."""
        if not self.system.dynamics.is_plain:
            return np.full(self.system.size, PLAIN)
        return grades_of(
            self.system.dynamics,
            [0.0],
            self.scales.middle + 0.37 * self.scales.reach,
            self.scales.size,
        )

    def room(self, x: Array) -> Array:
        """How far each state is from the nearest level that it cannot cross."""
        return np.minimum(self.walls.room(x), np.where(self.grades == PLAIN, np.inf, np.abs(x)))

    def levels(self, x: Array) -> Array:
        """The logs of the states that keep their sign and then of the gaps, as shares of their sizes."""
        shares = np.abs(self.walls.with_gaps(x)) / self.walls.sizes(self.scales.size)
        own = np.pad(self.grades != PLAIN, (0, len(self.walls)), constant_values=True)
        return np.asarray(np.log(shares[..., own].clip(1e-300, 1)))

    def driver(self, tolerance: float) -> Driver | None:
        """Of the kernels, if they can run this system."""
        if not (form := self.system.form):
            return None
        if tolerance not in self._drivers:
            centre, size = self.scales.centre, self._sizes(tolerance)
            grades = self.grades if self.is_flow else PLAIN
            self._drivers[tolerance] = Driver(
                form.compiled.packed, centre, size, self.is_flow, self.system.circle, grades
            )
        return self._drivers[tolerance]

    def limits(
        self, duration: float, tolerance: float, rest: float = 0.0, steps: int | None = None
    ) -> kernel.Limits:
        n = self.system.size
        return kernel.Limits(
            tolerance=tolerance,
            rest=rest / self.scales.slow,
            escape=self._escape,
            steps=steps or self.most_steps,
            stiff_beyond=stiffness_limit(n, duration, self.scales.slow),
            traps=np.empty((0, 2, n)),
        )

    @property
    def is_flow(self) -> bool:
        return self.system.is_flow

    @property
    def most_steps(self) -> int:
        """In one stretch. Chatter on a jump never ends, and a Python rule is far slower."""
        rule = self.system.dynamics
        quick = rule.is_compiled and not (rule.jumps and self.is_flow)
        return self.step_limit if quick else min(self.step_limit, 50_000)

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
        return finite(to_dense(self.system.jacobian(0.0, x, self.scales.at(x))))

    def speeds(self, states: Array) -> Array:
        """In scales per slowest time constant."""
        with np.errstate(all="ignore"):
            moves = self.system.motion(states) / self.scales.at(states)
        return np.asarray(np.linalg.norm(moves, axis=1) * self.scales.slow)

    def launch(self, starts: Array) -> Batch:
        return Batch.starting(starts, 0.1 * self.scales.fast if self.is_flow else 1.0)

    def ends(
        self, starts: Array, duration: float | Array, tolerance: float, escaped: float = np.nan
    ) -> Array:
        """The states after `duration`; `escaped` for a run that diverged, and NaN for one that failed."""
        batch = self.launch(starts)
        brief = len(starts) <= 4 * simd.LANES and self.system.size < 50
        brief = brief and np.max(duration) < _BRIEF * self.scales.fast
        # A brief stretch costs less than handing it to a thread.
        self.advance(batch, duration, tolerance, task="" if brief else "Following starts")
        status = batch.status[:, None]
        return np.where(
            status == ARRIVED, batch.states, np.where(status == ESCAPED, escaped, np.nan)
        )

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

        A compiled run also ends inside trapping region k of `traps`, with the status CAUGHT + k.
        With `record`, returns times [start, step] and states [start, step, state]. They begin
        where the batch was, and a run that ends early repeats its last entry. The batch's angles end
        wrapped, but those in a flow's record run on without a jump.
        """
        count, n = batch.states.shape
        steps = steps or self.most_steps
        left = np.full(count, duration if self.is_flow else np.ceil(duration), dtype=float)
        end_time = batch.time + left
        kept = np.empty((count, steps + 1 if record else 0, n + 1))
        if record:
            kept[:, 0, 0], kept[:, 0, 1:] = 0.0, batch.states
        batch.status = np.full(count, RUNNING)
        runs = batch.runs(left, kept)
        limits = self.limits(left.max(initial=0), tolerance, rest, steps)
        self._run(
            runs,
            batch.stiff,
            limits._replace(traps=np.array(traps, dtype=float).reshape(-1, 2, n)),
            task,
        )
        if self.system.circle:
            batch.states[:] = self.system.circle.wrapped(batch.states)
        began, batch.time = batch.time, end_time - left
        if not record:
            return np.empty(0), np.empty(0)
        kept[:, 0, 0] = end_time - began
        rows = np.minimum(np.arange(runs.taken.max() + 1), runs.taken[:, None])
        kept = kept[np.arange(count)[:, None], rows]
        return end_time[:, None] - kept[:, :, 0], kept[:, :, 1:]

    def _run(self, runs: kernel.Runs, stiff: Array, limits: kernel.Limits, task: str) -> None:
        if self.within_walls is not self:
            self._run_with_gaps(runs, stiff, limits, task)
        elif isinstance(rule := self.system.dynamics, Implicit):
            advance(rule, runs, limits, self.scales.size, task, self.begin, self.longest)
            stiff[:] = True
        elif driver := self.driver(limits.tolerance):
            driver.advance(runs, stiff, limits, task)
            if self._off_holes(runs):
                driver.advance(runs, stiff, limits, task)
        elif self.system.dynamics.takes_rows:
            self._iterate_rows(runs, limits)
        remaining = np.flatnonzero(runs.status == RUNNING)
        for done, start in enumerate(remaining):
            progress.get()(task, done / len(remaining))
            self._run_python(runs, limits, int(start))

    def _run_with_gaps(
        self, runs: kernel.Runs, stiff: Array, limits: kernel.Limits, task: str
    ) -> None:
        walls, (count, rows, width) = self.walls, runs.record.shape
        record = np.empty((count, rows, width + len(walls)))
        wide = runs._replace(states=walls.with_gaps(runs.states), record=record)
        anywhere = np.broadcast_to([[0], [np.inf]], (len(limits.traps), 2, len(walls)))
        limits = limits._replace(traps=np.concatenate([limits.traps, anywhere], axis=2))
        self.within_walls._run(wide, stiff, limits, task)
        with np.errstate(all="ignore"):
            runs.states[:] = walls.coded(wide.states)
            taken = (np.arange(rows) > 0) & (np.arange(rows) <= runs.taken[:, None])
            steps = record[taken]
            runs.record[taken] = np.column_stack([steps[:, 0], walls.coded(steps[:, 1:])])

    def _off_holes(self, runs: kernel.Runs) -> bool:
        """Restart, a hair's breadth away, the runs that failed on a 0/0 which has a limit."""
        form = self.system.form
        if not (
            form and form.compiled.divides and len(failed := np.flatnonzero(runs.status == FAILED))
        ):
            return False
        states = runs.states[failed]
        holes = failed[form.compiled.holes(states) & np.isfinite(form(0.0, states)).all(axis=1)]
        way = np.random.default_rng(0).uniform(0.5, 1, form.size)
        runs.states[holes] += 1e-9 * way * self.scales.at(runs.states[holes])
        runs.status[holes], runs.step[holes] = RUNNING, self.launch(states[:1]).step[0]
        return len(holes) > 0

    def _iterate_rows(self, runs: kernel.Runs, limits: kernel.Limits) -> None:
        circle = self.system.circle
        while len(active := np.flatnonzero(runs.status == RUNNING)):
            before = runs.states[active]
            runs.states[active] = after = circle.wrapped(self.system(0.0, before))
            runs.left[active] -= 1
            runs.taken[active] += 1
            if runs.record.shape[1]:
                runs.record[active, runs.taken[active]] = np.column_stack(
                    [runs.left[active], after]
                )
            with np.errstate(all="ignore"):
                moved = np.linalg.norm(circle.gap(after, before) / self.scales.at(after), axis=1)
            # Later verdicts override earlier ones.
            status = np.where(runs.taken[active] >= limits.steps, OUT_OF_STEPS, RUNNING)
            status[moved < limits.rest] = RESTING
            status[runs.left[active] <= 0] = ARRIVED
            status[np.isnan(moved)] = FAILED
            status[np.isinf(after).any(axis=1)] = ESCAPED
            runs.status[active] = status

    def _run_python(self, runs: kernel.Runs, limits: kernel.Limits, start: int) -> None:
        from neurodyn.solvers.single.integrate import Runaway, steps

        system, scales, duration = self.system, self.scales, runs.left[start]

        def arrive(state: Array, left: float) -> int:
            moved = system.circle.gap(state, runs.states[start]) / scales.at(state)
            elapsed = runs.left[start] - left
            runs.states[start], runs.left[start] = state, left
            runs.taken[start] += 1
            if runs.record.shape[1]:
                runs.record[start, runs.taken[start]] = [left, *state]
            distance = np.linalg.norm(scales.offset(state) / scales.size)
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
                    size = self._sizes(tolerance)
                    for step in steps(system, x, 0.0, duration, size, tolerance=tolerance):
                        if (status := arrive(step.state, duration - step.time)) != RUNNING:
                            break
                except SolverError as error:
                    status = ESCAPED if isinstance(error, Runaway) else FAILED
            while status == RUNNING:
                status = arrive(
                    system.circle.wrapped(system(0.0, runs.states[start])), runs.left[start] - 1
                )
        runs.status[start] = status

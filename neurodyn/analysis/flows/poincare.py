"""Where a trajectory passes through a plane."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from neurodyn.analysis.flows.preparation import MOST_STATES, prepare, resolving_lengths
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import SolverError
from neurodyn.core.model import Model
from neurodyn.core.results import Columns, Result, Summary
from neurodyn.core.systems.real import RealSystem, real_system_of
from neurodyn.core.systems.starts import start_or_random
from neurodyn.core.wording import counted
from neurodyn.solvers.batch import ARRIVED, OUT_OF_STEPS, Batch, BatchSolver

_MOST_POINTS = 10**6


@dataclass(frozen=True, eq=False, repr=False)
class Section(Result):
    """`states` at `times`. `axis` is the state that defines the plane, or None for a map's own steps."""

    key = "poincare"

    system: RealSystem
    times: Array
    states: Array
    axis: int | None
    level: float
    resolution: Array  # in each state, below which two crossings are the same
    distinct: int | None  # how many points the last crossings fall on, if they keep to a few

    def findings(self) -> list[str]:
        few = (
            [f"The last ones fall on just {counted(self.distinct, 'point')}."]
            if self.distinct
            else []
        )
        if self.axis is None:
            return [
                f"The section has {counted(len(self.times), 'point')}, one for each step.",
                *few,
                *self.system.notes,
            ]
        return [
            f"The run passes {self.system.names[self.axis]} = {self.level:.4g} in that "
            f"direction {counted(len(self.times), 'time')}.",
            *few,
        ]

    def summary(self) -> Summary:
        return {
            "count": len(self.times),
            "level": None if self.axis is None else self.level,
            "times": self.times,
            "states": self.states,
        }

    def data(self) -> dict[str, Columns]:
        return {
            "points": [
                ("time", self.times),
                *zip(self.system.given_names, self.states.T, strict=True),
            ]
        }


def _distinct(states: Array, resolution: Array) -> int | None:
    last, count = states[len(states) // 2 :][-200:], 0
    most = len(last) // 3
    while len(last) and count <= most:
        last, count = last[np.any(np.abs(last - last[0]) > resolution, axis=1)], count + 1
    return count if 0 < count <= most else None


def _line_length(system: RealSystem, rows: Array) -> int:
    """The sections of a delay line that resolves this run's past, if it has a delay."""
    if not system.delay:
        return 0
    if not (lengths := resolving_lengths(system, rows, 1e-3, MOST_STATES)):
        raise SolverError("The past changes too fast to resolve over so long a delay; simulate it.")
    return lengths[0]


def _stretches(solver: BatchSolver, batch: Batch, duration: float) -> Iterator[tuple[Array, Array]]:
    """The times and states of one run up to `duration`, in pieces that share their ends."""
    steps = min(100_000, 2**23 // solver.system.size)
    while batch.time[0] < duration * (1 - 1e-12):
        left = duration - batch.time[0]
        [times], [states] = solver.advance(batch, left, 1e-10, steps=steps, record=True)
        if batch.status[0] not in (ARRIVED, OUT_OF_STEPS):
            raise SolverError(
                "The trajectory diverges, so it has no section; choose another start."
            )
        keep = np.diff(times, prepend=-1) > 0
        yield times[keep], states[keep]


def _usual_level(solver: BatchSolver, times: Array, values: Array, axis: int) -> float:
    """The mean, or zero for an angle that goes round."""
    if axis in solver.system.circle.places and np.ptp(values) > 2 * np.pi:
        return 0.0
    return float(CubicSpline(times, values).integrate(times[0], times[-1]) / np.ptp(times))


def _crossings(solver: BatchSolver, times: Array, heights: Array, axis: int, sign: int) -> Array:
    """When the heights pass zero in that direction; or any whole turn, if they are an angle's."""
    height, scales = CubicSpline(times, heights), solver.scales
    if axis in solver.system.circle.places:
        at = CubicSpline(times, np.sin(heights / 2)).solve(0, extrapolate=False)
        for _ in range(3):
            at -= np.sin(height(at)) / (height(at, 1) + 1e-300)
    else:
        at = height.solve(0, extrapolate=False)
    return np.asarray(at[sign * height(at, 1) * scales.slow > 1e-6 * scales.size[axis]])


def poincare(
    model: Model,
    start: Values = None,
    *,
    until: float | None = None,
    state: int | str = 0,
    level: float | None = None,
    direction: str = "up",
    seed: int = 0,
) -> Section:
    """The crossings of `state` = `level` (its mean), going "up" or "down", after a tenth of the run.

    A map, or a periodically driven flow, gives its own steps instead.
    """
    system = real_system_of(model)
    rows = start_or_random(system, start, seed)[None]
    prepared = prepare(system, starts=rows, sections=_line_length(system, rows))
    solver, scales, given = prepared.solver, prepared.solver.scales, len(system.given_names)
    circle = solver.system.circle
    axis = checks.position("state", state, system.given_names)
    sign = 1 if checks.choice("direction", direction, ("up", "down")) == "up" else -1
    level = None if level is None else checks.number("level", level)
    until = checks.optional_positive("until", until)
    duration = 3000 * scales.slow if until is None else until / prepared.period
    batch = solver.launch(prepared.enter(rows))
    solver.advance(batch, duration / 10, 1e-9)
    found_times, found_states = [np.zeros(0)], [np.zeros((0, given))]
    for times, states in _stretches(solver, batch, duration):
        if solver.is_flow:
            level = _usual_level(solver, times, states[:, axis], axis) if level is None else level
            at = _crossings(solver, times, states[:, axis] - level, axis, sign)
            found_times.append(at)
            found_states.append(CubicSpline(times, states[:, :given])(at))
        else:
            found_times.append(times[1:])
            found_states.append(states[1:, :given])
        if sum(map(len, found_times)) >= _MOST_POINTS:
            break
    crossings, resolution = (
        circle.wrapped(np.vstack(found_states)),
        1e-5 * scales.at(batch.states[0])[:given],
    )
    return Section(
        solver.system,
        times=prepared.period * np.concatenate(found_times),
        states=crossings,
        axis=axis if solver.is_flow else None,
        level=level or 0.0,
        resolution=resolution,
        distinct=_distinct(crossings, resolution),
    )

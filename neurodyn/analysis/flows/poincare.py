"""Where a trajectory passes through a plane."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from neurodyn.analysis.flows.preparation import (
    MOST_STATES,
    prepare,
    real_system_of,
    resolving_lengths,
    start_or_random,
)
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import SolverError
from neurodyn.core.results import Columns, Result
from neurodyn.core.systems import Flow, Map, RealSystem
from neurodyn.core.wording import counted
from neurodyn.solvers.batch import ARRIVED, OUT_OF_STEPS


@dataclass(frozen=True, eq=False, repr=False)
class Section(Result):
    """`states` at `times`. `axis` is the state that defines the plane, or None for a map's own steps."""

    system: RealSystem
    times: Array
    states: Array
    axis: int | None
    level: float
    resolution: Array  # in each state, below which two crossings are the same

    @property
    def distinct(self) -> int | None:
        """How many different points the last crossings fall on, if they keep to a few."""
        last, count = self.states[len(self.states) // 2 :][-200:], 0
        most = len(last) // 3
        while len(last) and count <= most:
            last, count = last[np.any(np.abs(last - last[0]) > self.resolution, axis=1)], count + 1
        return count if 0 < count <= most else None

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

    def summary(self) -> dict[str, Any]:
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


def poincare(
    model: object,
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
    sections = 0
    if isinstance(system, Flow) and system.delay:
        if not (lengths := resolving_lengths(system, rows, 1e-3, MOST_STATES)):
            raise SolverError(
                "The past changes too fast to resolve over so long a delay; simulate it."
            )
        sections = lengths[0]
    prepared = prepare(system, starts=rows, sections=sections)
    solver, x = prepared.solver, prepared.enter(rows)[0]
    inner, given = solver.system, len(system.given_names)
    period = inner.step if isinstance(inner, Map) and isinstance(system, Flow) else 1.0
    axis = checks.position("state", state, system.given_names)
    sign = 1 if checks.choice("direction", direction, ("up", "down")) == "up" else -1
    duration = (
        3000 * solver.scales.slow
        if until is None
        else checks.number("until", until, positive=True) / period
    )
    batch = solver.launch(x[None])
    solver.advance(batch, duration / 10, 1e-9)
    found_times, found_states = [np.zeros(0)], [np.zeros((0, given))]
    while batch.time[0] < duration * (1 - 1e-12) and sum(map(len, found_times)) < 10**6:
        [times], [states] = solver.advance(
            batch,
            duration - batch.time[0],
            1e-10,
            steps=min(100_000, 2**23 // inner.size),
            record=True,
        )
        if batch.status[0] not in (ARRIVED, OUT_OF_STEPS):
            raise SolverError(
                "The trajectory diverges, so it has no section; choose another start."
            )
        if solver.is_flow:
            keep = np.diff(times, prepend=-1) > 0
            curve = CubicSpline(times[keep], states[keep, :given])
            level = (
                float(curve.integrate(times[0], times[-1])[axis] / (times[-1] - times[0]))
                if level is None
                else checks.number("level", level)
            )
            times = CubicSpline(times[keep], states[keep, axis]).solve(level, extrapolate=False)
            times = times[
                sign * curve(times, 1)[:, axis] * solver.scales.slow
                > 1e-6 * solver.scales.size[axis]
            ]
            states = curve(times)
        found_times.append(times[1:] if not solver.is_flow else times)
        found_states.append(states[1:, :given] if not solver.is_flow else states)
    return Section(
        inner,
        period * np.concatenate(found_times),
        np.vstack(found_states),
        axis if solver.is_flow else None,
        level or 0.0,
        1e-5 * solver.scales.at(batch.states[0])[:given],
    )

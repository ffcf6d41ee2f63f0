"""Run a network up and down along its parameter with no reset, for its cycles and its hysteresis."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from neurodyn.analysis.attractors import CYCLE, Outcome
from neurodyn.analysis.continuation.parametrised import ParametrisedSystem
from neurodyn.analysis.flows.judge import boundaries
from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet
from neurodyn.core.checks import Array
from neurodyn.core.resources import progress


class Cycle(TypedDict):
    value: float  # of the parameter
    period: float
    low: Array
    high: Array
    amplitude: Array


@dataclass(frozen=True, eq=False)
class Passes:
    values: Array
    attractors: dict[str, list[InvariantSet | None]]  # at each value, going "up" and "down"
    cycles: list[Cycle]
    runaways: Array  # the values at which a run diverged


def _cycle(value: float, one: InvariantSet, given: int) -> Cycle:
    low, high = one.states.min(axis=0)[:given], one.states.max(axis=0)[:given]
    return Cycle(value=value, period=one.period, low=low, high=high, amplitude=(high - low) / 2)


def up_and_down(
    parametrised: ParametrisedSystem, points: int, state: Array, hints: list[Array]
) -> Passes:
    """From `state` at the lowest value. On the way up, runs also start from `hints` to find cycles."""
    grid, generator = np.linspace(0, 1, points), np.random.default_rng(0)
    reached: dict[str, list[InvariantSet | None]] = {"up": [], "down": []}
    sets: dict[float, list[InvariantSet]] = {}
    runaways = []
    for done, s in enumerate([*grid, *grid[::-1]]):
        progress.get()("Sweeping up and down", done / (2 * points))
        way, solver = "up" if done < points else "down", parametrised.solver_at(s)
        starts = np.array([state, *(hints if way == "up" else ())])
        # A small jolt stands for the noise that takes a real network off an unstable point.
        jolts = 1e-3 * parametrised.scale * generator.standard_normal(starts.shape)
        if not solver.system.network:  # whose bounds may be the edge of what makes sense
            outside = np.abs(starts + jolts - solver.scales.middle) > solver.scales.reach
            jolts = np.where(outside, np.copysign(jolts, solver.scales.middle - starts), jolts)
        starts = starts + jolts
        survey = Survey(solver, starts, 1e-6, sets.setdefault(s, []))
        survey.run(3000 * solver.scales.slow)
        boundaries.check(survey)
        if survey.labels[0] == Outcome.DIVERGED:
            runaways.append(s)
        found = survey.sets[survey.labels[0]] if survey.labels[0] >= 0 else None
        reached[way].append(found)
        state = found.states[0] if found else state
    reached["down"].reverse()
    given = len(parametrised.middle.system.given_names)
    cycles = [
        _cycle(parametrised.value(s), one, given)
        for s, known in sets.items()
        for one in known
        if one.kind == CYCLE and one.stability == "stable"
    ]
    return Passes(
        parametrised.value(grid), reached, cycles, parametrised.value(np.unique(runaways))
    )

"""Run a network up and down along its parameter with no reset, for its attractors and its hysteresis."""

from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from neurodyn.analysis.attractors import CYCLE, Outcome
from neurodyn.analysis.continuation.family import Family
from neurodyn.analysis.flows.judge import boundaries
from neurodyn.analysis.flows.judge.rounds import Effort
from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet
from neurodyn.core.checks import Array
from neurodyn.core.resources import progress
from neurodyn.core.systems.bounds import random_starts
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.smallness import PLAIN

_EFFORTS = (Effort(steps=30_000, rounds=3), Effort(steps=200_000, rounds=5))
_EFFORTS_IN_PYTHON = (Effort(steps=30_000, rounds=2),)
_RANDOM = 6  # starts at each value, beside the one that is carried along


class Cycle(TypedDict):
    value: float  # of the parameter
    period: float
    low: Array
    high: Array
    amplitude: Array


@dataclass(frozen=True, eq=False)
class Passes:
    shares: Array
    values: Array
    attractors: dict[str, list[InvariantSet | None]]  # at each value, going "up" and "down"
    found: list[list[InvariantSet]]  # all the attractors that any run reached, at each value
    runaways: Array  # the values at which the carried run diverged

    def having(self, kind: int) -> Array:
        """The values with an attractor of that kind."""
        return np.compress([any(s.kind == kind for s in own) for own in self.found], self.values)

    def cycles(self, given: int) -> list[Cycle]:
        """With the extremes of the first `given` states."""
        return [
            Cycle(value=value, period=one.period, low=low, high=high, amplitude=(high - low) / 2)
            for value, own in zip(self.values.tolist(), self.found, strict=True)
            for one in own
            if one.kind == CYCLE
            for low, high in [(one.states.min(axis=0)[:given], one.states.max(axis=0)[:given])]
        ]


def jolted(solver: BatchSolver, states: Array, generator: np.random.Generator) -> Array:
    """A small jolt stands for the noise that takes a real network off an unstable point."""
    scales = solver.scales
    jolts = 1e-3 * scales.reach * generator.standard_normal(states.shape)
    if not solver.system.network:  # whose bounds may be the edge of what makes sense
        outside = np.abs(states + jolts - scales.middle) > scales.reach
        jolts = np.where(outside, np.copysign(jolts, scales.middle - states), jolts)
        # A population that is carried along as a negative one would never come back.
        states = np.where(
            (solver.grades != PLAIN) & (scales.bounds[:, 0] >= 0), np.abs(states), states
        )
    return np.asarray(states + jolts)


def scattered(
    family: Family, s: tuple[float, ...], count: int, generator: np.random.Generator
) -> Array:
    """Random starts within the bounds there."""
    solver = family.solver(*s)
    given = solver.scales.bounds[: len(solver.system.given_names)]
    return solver.system.completed(random_starts(given, count, generator))


def surveyed(solver: BatchSolver, starts: Array, known: list[InvariantSet]) -> Survey:
    """Briefly, unless no start at all is then decided. A rule in Python is followed only for its cycles."""
    for effort in _EFFORTS if solver.system.dynamics.takes_rows else _EFFORTS_IN_PYTHON:
        survey = Survey(replace(solver, step_limit=effort.steps), starts, 1e-6, known, effort)
        survey.run(3000 * solver.scales.slow)
        boundaries.check(survey)
        if np.any(survey.labels != Outcome.UNDECIDED):
            break
        starts = starts[:1]
    return survey


def up_and_down(family: Family, points: int, state: Array, hints: list[Array], seed: int) -> Passes:
    """From `state` at the lowest value. On the way up, runs also start from `hints` and at random."""
    grid, generator = np.linspace(0, 1, points), np.random.default_rng(seed)
    reached: dict[str, list[InvariantSet | None]] = {"up": [], "down": []}
    sets: dict[float, list[InvariantSet]] = {}
    runaways = []
    for done, s in enumerate([*grid.tolist(), *grid[::-1].tolist()]):
        progress.get()("Sweeping up and down", done / (2 * points))
        way, solver = "up" if done < points else "down", family.solver(s)
        starts = jolted(solver, np.array([state, *(hints if way == "up" else ())]), generator)
        if way == "up":
            count = _RANDOM if solver.system.dynamics.takes_rows else int(done % 4 == 0)
            starts = np.vstack([starts, scattered(family, (s,), count, generator)])
        survey = surveyed(solver, starts, sets.setdefault(s, []))
        if survey.labels[0] == Outcome.DIVERGED:
            runaways.append(s)
        found = survey.sets[survey.labels[0]] if survey.labels[0] >= 0 else None
        reached[way].append(found)
        state = found.states[0] if found else state
    reached["down"].reverse()
    stable = [[one for one in own if one.stability == "stable"] for own in sets.values()]
    [axis] = family.axes
    return Passes(grid, axis.values(grid), reached, stable, axis.values(np.unique(runaways)))

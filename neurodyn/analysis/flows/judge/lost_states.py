"""Leave undecided the starts whose end was reached only because a state underflowed or was rounded."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from neurodyn.analysis.attractors import Outcome
from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.analysis.flows.runs import RoundingDecides, repelled, run_from
from neurodyn.core.checks import Array
from neurodyn.core.systems.real import RealSystem
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.smallness import PLAIN, RELATIVE
from neurodyn.solvers.underflow import underflow_in

_STEPS, _STEPS_IN_PYTHON = 20_000, 3000
_SPAN = 2000  # time constants
_EARLY_STEPS, _PERIODS = 1000, 2
_TRIED = 3  # starts with each end
_MOST_ENDS = 20
_TINY = 1e-7  # of its size, as an attractor's own states are rounded or coded


def _recorded(solver: BatchSolver, x: Array, steps: int) -> tuple[Array, Array]:
    """A run with its gaps."""
    wide, y = solver.within_walls, solver.walls.with_gaps(x)
    span = _SPAN * solver.scales.slow if solver.is_flow else steps
    [times], [states] = wide.advance(
        wide.launch(y[None]), span, 1e-6, steps=steps, record=True, task=""
    )
    return times, states


def underflow_from(solver: BatchSolver, x: Array) -> str:
    """What the run from x loses, if anything."""
    if not _at_risk(wide := solver.within_walls).any():
        return ""
    run = _recorded(solver, x, _STEPS if solver.system.form else _STEPS_IN_PYTHON)
    return underflow_in(wide.system, solver.walls, *run)


def _at_risk(solver: BatchSolver) -> Array:
    return np.asarray(solver.grades == RELATIVE if solver.is_flow else solver.grades != PLAIN)


def _may_be_lost(survey: Survey, label: int) -> bool:
    """A stable point holds what has died out on it, but a set that moves may let it grow back."""
    if label < 0:
        return label != Outcome.DIVERGED
    one, solver = survey.sets[label], survey.solver
    return len(one.states) > 1 and bool(
        np.any(solver.room(one.states) < _TINY * solver.scales.size)
    )


def _give_up(survey: Survey, ends: list[int], tries: int, lost_from: Callable[[int], str]) -> None:
    """On all starts with an end, if one of a few is lost."""
    for label in ends[:_MOST_ENDS]:
        own = np.flatnonzero(survey.labels == label)
        if lost := next(filter(None, map(lost_from, own[:: -(-len(own) // tries)])), ""):
            if label == Outcome.UNDECIDED:
                survey.reasons = Counter()
            survey.labels[own] = Outcome.UNDECIDED
            survey.reasons[lost] += len(own)


def give_up_on_underflow(survey: Survey) -> None:
    if _at_risk(survey.solver.within_walls).any():
        ends = [label for label in np.unique(survey.labels) if _may_be_lost(survey, label)]
        _give_up(survey, ends, _TRIED, lambda k: underflow_from(survey.solver, survey.starts[k]))


def give_up_on_repellers(survey: Survey, system: RealSystem, starts: Array, period: float) -> None:
    """The survey has the `starts` of `system` as its solver sees them, once in each `period` if driven."""
    solver, ends = survey.solver, np.unique(survey.labels[survey.labels >= 0]).tolist()
    complaints: list[str] = []

    def has_one_end(states: Array) -> bool:
        """Whether runs that are kept clear of the repeller end where all others do."""
        clear = 0.99 * states[:: len(states) // 16 + 1] + 0.01 * states[0]
        return len(ends) == 1 and bool(np.all(survey.again(clear).labels == ends[0]))

    def complaint(k: int) -> str:
        if solver.system.dynamics.is_plain:
            times, states = _recorded(solver, survey.starts[k], _EARLY_STEPS)
            lost = repelled(solver.within_walls.system, solver.walls, times, states)
            return lost if lost and not has_one_end(solver.walls.coded(states)) else ""
        try:  # the solver's steps hide what happens within a period
            run_from(system.replace(noise=None), system.completed(starts[k]), _PERIODS * period)
        except RoundingDecides as error:
            return error.complaint
        return ""

    def lost_from(k: int) -> str:
        complaints.append(complaint(k))
        return complaints[-1] and next(filter(None, complaints))  # one reason for all

    if system.dynamics.is_explicit and (not system.network or system.is_driven):
        _give_up(survey, ends, 1, lost_from)

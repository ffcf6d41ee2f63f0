"""Leave undecided the starts whose end was reached only because a state underflowed."""

from collections import Counter

import numpy as np

from neurodyn.analysis.attractors import Outcome
from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.core.checks import Array
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.smallness import PLAIN, RELATIVE
from neurodyn.solvers.underflow import underflow_in

_STEPS, _STEPS_IN_PYTHON = 20_000, 3000
_SPAN = 2000  # time constants
_TRIED = 3  # starts with each end
_MOST_ENDS = 20
_TINY = 1e-7  # of its size, as an attractor's own states are rounded or coded


def underflow_from(solver: BatchSolver, x: Array) -> str:
    """What the run from x loses, if anything."""
    wide, y = solver.within_walls, solver.walls.with_gaps(x)
    if not _at_risk(wide).any():
        return ""
    steps = _STEPS if solver.system.form else _STEPS_IN_PYTHON
    span = _SPAN * solver.scales.slow if solver.is_flow else steps
    [times], [states] = wide.advance(wide.launch(y[None]), span, 1e-6, steps=steps, record=True)
    return underflow_in(wide.system, solver.walls, times, states)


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


def give_up_on_underflow(survey: Survey) -> None:
    if not _at_risk(survey.solver.within_walls).any():
        return
    ends = [label for label in np.unique(survey.labels) if _may_be_lost(survey, label)]
    for label in ends[:_MOST_ENDS]:
        own = np.flatnonzero(survey.labels == label)
        tried = survey.starts[own[:: -(-len(own) // _TRIED)]]
        if lost := next(filter(None, (underflow_from(survey.solver, x) for x in tried)), ""):
            if label == Outcome.UNDECIDED:
                survey.reasons = Counter()
            survey.labels[own] = Outcome.UNDECIDED
            survey.reasons[lost] += len(own)

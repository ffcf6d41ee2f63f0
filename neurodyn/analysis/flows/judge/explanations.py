"""Say what the starts that outlasted a survey were doing."""

from collections import Counter

import numpy as np

from neurodyn.analysis.attractors import FIXED_POINT
from neurodyn.analysis.flows.judge.ledger import Ledger
from neurodyn.analysis.flows.judge.searches import STILL
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet, on_jumps
from neurodyn.core.checks import Array
from neurodyn.core.forms.domain import Fault, fault_ahead
from neurodyn.core.systems.state_text import named_state, state_text
from neurodyn.core.wording import measured
from neurodyn.solvers.batch import BatchSolver

FAILURE = "they could not be followed"
_FAR, _QUICK = 1e9, 1e25  # in sizes, and in scales per time constant
_EXAMINED = 5
_ROUGH_SCALE = 1e3  # times a state's size, as a marginal point is located only roughly


def _resting(ledger: Ledger, point: InvariantSet) -> str:
    system = ledger.solver.system
    place = state_text(system, point.states[0], _ROUGH_SCALE * ledger.solver.scales.size)
    if on_jumps(ledger.solver, point.states):
        return f"at or near {place}, where the rule jumps; move its wrap or threshold aside."
    why = f"at or near an equilibrium that its eigenvalues do not decide, such as {place}. "
    if system.dynamics.jumps:
        return why + "It lies on a threshold; add a bias."
    return why + f"Change {'the gain' if system.network else 'a parameter'} slightly."


def _circling(ledger: Ledger, marginal: list[InvariantSet]) -> str:
    if any(on_jumps(ledger.solver, one.states) for one in marginal):
        return "on orbits through a jump of the rule; move its wrap or threshold aside."
    return "on periodic orbits that neither attract nor repel their neighbours."


def why_open(ledger: Ledger) -> Counter[str]:
    """The open starts, counted by the reason that they are undecided."""
    marginal = [one for one in ledger.sets if one.stability == "marginal"]
    points = [one for one in marginal if one.kind == FIXED_POINT]
    on = np.array([one.kind if one.stability == "marginal" else -1 for one in ledger.sets] + [-1])
    kinds = on[ledger.lingering[ledger.open]]
    still = ledger.solver.speeds(ledger.batch.states) < STILL
    resting = (kinds == FIXED_POINT) | (bool(points) & still)
    circling = (kinds > FIXED_POINT) & ~resting
    reasons: Counter[str] = Counter()
    if resting.any():
        reasons[_resting(ledger, points[0])] = int(resting.sum())
    if circling.any():
        reasons[_circling(ledger, marginal)] = int(circling.sum())
    if moving := int(np.sum(~resting & ~circling)):
        followed = measured(ledger.batch.time.min(), ledger.solver.system.time_unit)
        why = (
            f"still moving after {followed}, on no cycle, torus or chaotic attractor that "
            "could be confirmed; raise `until`."
        )
        reasons[why] = moving
    return reasons


def _fault(solver: BatchSolver, x: Array) -> Fault | None:
    return fault_ahead(solver.system.form, 0.0, x, solver.scales.at(x) if solver.is_flow else None)


def blown_up(solver: BatchSolver, states: Array, failed: Array) -> Array:
    """Which of the failed runs stopped the solver by growing without bound, and not at a pole."""
    blown = np.zeros(len(states), dtype=bool)
    if solver.system.form and solver.system.form.origins:
        own = states[failed]
        far = np.abs(solver.scales.offset(own) / solver.scales.size).max(axis=1) > _FAR
        quick = ~(solver.speeds(own) < _QUICK) & np.isfinite(own).all(axis=1)
        faults = [_fault(solver, x) for x in own[quick & ~far][:_EXAMINED]]
        blown[failed] = far | (quick & all(not fault or fault.overflows for fault in faults))
    return blown


def why_failed(solver: BatchSolver, x: Array) -> str:
    """Of runs that the solver could not carry on, one of them from x."""
    if fault := _fault(solver, x):
        return (
            f"{FAILURE}. In one, {fault} where {named_state(solver.system, x)}; narrow the bounds."
        )
    return f"{FAILURE}: the rule gave NaN or an error, or the solver failed; simulate one."

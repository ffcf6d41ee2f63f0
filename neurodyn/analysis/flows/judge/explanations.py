"""Say what the starts that outlasted a survey were doing."""

from collections import Counter

import numpy as np

from neurodyn.analysis.attractors import FIXED_POINT
from neurodyn.analysis.flows.judge.ledger import Ledger
from neurodyn.analysis.flows.judge.searches import STILL
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet, on_jumps
from neurodyn.core.systems.state_text import state_text
from neurodyn.core.wording import measured

_ROUGH_SCALE = 1e3  # times a state's size, as a marginal point is located only roughly


def _resting(ledger: Ledger, point: InvariantSet) -> str:
    system = ledger.solver.system
    place = state_text(system, point.states[0], _ROUGH_SCALE * ledger.solver.scales.size)
    if on_jumps(ledger.solver, point.states):
        return f"at or near {place}, where the rule jumps; move its wrap or threshold aside."
    why = f"at or near an equilibrium that its eigenvalues do not decide, such as {place}. "
    if system.dynamics.jumps:
        return why + "It lies on a threshold; add a bias."
    return why + "Change the gain slightly."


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

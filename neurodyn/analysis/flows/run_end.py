"""Where a single run is going, and when it settled."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.sparse.linalg import spsolve

from neurodyn.analysis.attractors import FIXED_POINT
from neurodyn.analysis.flows.judge.fates import Fates, Question, Subsystem, fates
from neurodyn.analysis.flows.judge.survey import Effort
from neurodyn.analysis.flows.limit_sets.invariant_sets import ON_SET
from neurodyn.analysis.flows.runs import run_flow, run_map
from neurodyn.analysis.trajectory import Trajectory
from neurodyn.core.blocks import Block
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.scales import time_constants
from neurodyn.core.signals import Signal, Sine
from neurodyn.core.systems import Flow, Map, RealSystem
from neurodyn.solvers import newton, stability
from neurodyn.solvers.single.integrate import steps

_WORK = 20_000_000  # about the multiplications in one round's evaluations of the rule
_MOST_JUDGED = 400  # states, beyond which a run is only checked for having come to rest
_MOST_DELAYED = 70  # states with a delay, for a run that has come to rest
_MOST_EIGENVALUES = 1500  # states, beyond which none are computed for a single run


def _effort(system: RealSystem) -> Effort:
    """Little beside the run itself. What would take more is left undecided."""
    if not system.form or system.inputs:
        steps = 300 if system.inputs else 3000  # a driven system's step is a whole period
        return Effort(steps, cycles=False, aperiodic=False, doublings=1, from_rest=True)
    n, delay = system.size, isinstance(system, Flow) and system.delay > 0
    steps = max(_WORK // (n * (n + (300 if delay else 30))), 300)
    return Effort(
        steps, n <= (16 if delay else 100), n <= 8 and not delay, doublings=2, from_rest=True
    )


def _asked(system: RealSystem, x: Array, question: Question) -> Fates | None:
    try:
        return fates(system, x[None], question)
    except InputError:  # the rule changes with time, or its delay line would be too large
        return None


def _still_to_act(source: Signal, time: float) -> bool:
    if isinstance(source, Sine):
        return source.damping * (time - source.start) < 7  # above a thousandth of its amplitude
    return source.steady_from > time


def _runs_away_while_driven(run: Trajectory, system: RealSystem) -> bool:
    """Asked only of a run that is still growing, in a network that may have no bound."""
    away = np.abs(run.all_states - run.all_states[0])
    late = run.all_times > 0.75 * run.all_times[-1]
    if not late.any() or np.all(away[late].max(axis=0) <= 1.05 * away[~late].max(axis=0)):
        return False
    form = system.form
    assert form
    if system.size > _MOST_JUDGED:
        return False
    if isinstance(system, Flow) and not form.where(lambda kind: kind.high == np.inf).any():
        leak = Flow(replace(form, rate=replace(form.rate, on_a=None)))
        if stability.spectrum(leak, run.final, run.final)[0].real < 0:
            return False
    found = _asked(system, run.all_states[0], Question(effort=_effort(system)))
    return found is not None and found.verdict() == "diverged"


def _from_now_on(system: RealSystem, end: float) -> RealSystem:
    """The system once its inputs are done, with its clock set to the end of the run."""
    system = system.forgiving()
    if system.form or not isinstance(system, Flow):
        return system.holding(np.array([source.final for source in system.inputs]))
    later = [edge - end for edge in system.edges if edge > end]
    return system.replace(rule=lambda time, x: system.rule(time + end, x), edges=later)


def _leak_dominates(jacobian: Block) -> bool:
    """Enough for stability, and true of resistor networks: its comparison matrix is an M-matrix."""
    diagonal = sparse.diags_array(jacobian.diagonal())
    comparison = sparse.csc_array(-diagonal - abs(sparse.csr_array(jacobian) - diagonal))
    with warnings.catch_warnings(action="ignore"):
        return bool(np.all(spsolve(comparison, np.ones(jacobian.shape[0])) > 0))


def _stable_rest_of_large(held: RealSystem, x: Array, scale: Array) -> Array | None:
    """The stable point that a system too large for the judge has come to, by its Jacobian."""
    rest = newton.polish(held, x, scale)
    if rest is None or (isinstance(held, Flow) and held.delay):
        return None
    if held.size > _MOST_EIGENVALUES:
        stable = isinstance(held, Flow) and _leak_dominates(held.jacobian(0.0, rest, scale))
    else:
        slow = time_constants(held, rest[None], scale)[0]
        stable = stability.verdict(held, stability.spectrum(held, rest, scale), slow) == "stable"
    linear = held.form is not None and held.form.is_linear
    return rest if stable and (linear or np.abs((x - rest) / scale).max() < 0.02) else None


def _pause(run: Trajectory, held: RealSystem) -> int | None:
    """Where a network's run all but stopped on its way, and then set off again."""
    if not (held.form and isinstance(held, Flow)) or held.delay or run.system is not held:
        return None
    states = run.all_states[np.abs(run.all_states).max(axis=1) < 1e100]
    speeds = np.abs(held(0.0, states)).max(axis=1)
    slowest = int(np.argmin(speeds))
    before, after = speeds[: slowest + 1].max(), speeds[slowest:].max()
    return slowest if speeds[slowest] < 1e-8 * before < 1e-3 * after else None


def _sits(found: Fates) -> Subsystem | None:
    """The part, if any, whose one start lies on an unstable point."""
    for part in found.parts:
        points = (s for s in part.survey.sets if (s.kind, s.stability) == (FIXED_POINT, "unstable"))
        if any(point.holds(part.survey.starts)[0] for point in points):
            return part
    return None


def _with_fate(run: Trajectory, held: RealSystem, scale: Array) -> Trajectory:
    if held.size > _MOST_JUDGED:
        rest = None if run.diverged else _stable_rest_of_large(held, run.final, scale)
        return run if rest is None else replace(run, verdict="fixed_point", destination=rest)
    question, times = Question(effort=_effort(held)), run.all_times
    pause = _pause(run, held)
    if held.bounds is None:  # for a rule that has no scale of its own
        reach = scale if pause is None else np.abs(run.all_states[: pause + 1]).max(axis=0) + 1e-300
        question = replace(question, bounds=np.outer(reach, [-1, 1]))
    if isinstance(held, Flow) and held.delay and len(times) > 1 and not run.diverged:
        lately = np.ptp(run.all_states[times >= times[-1] - held.delay] / scale, axis=0).max()
        if held.size > (_MOST_DELAYED if lately < 1e-3 else _MOST_DELAYED // 4):
            return run
        curve = CubicSpline(times, run.all_states)
        question = replace(question, past=lambda ago: curve(np.maximum(times[-1] - ago, 0)))
    if (
        pause is not None
        and (found := _asked(held, run.all_states[pause], question))
        and _sits(found) is not None
    ):
        note = (
            f"At t = {times[pause]:.3g} it is within the solver's error of an unstable equilibrium, "
            "so how it leaves is not to be relied on."
        )
        return replace(run, verdict="unstable", diverged=False, notes=(note,))
    if run.diverged or not (found := _asked(held, run.final, question)):
        return run
    verdict = found.verdict()
    if not held.form and (verdict == "unstable" or _sits(found)):
        # Late in a run, a loop of saddles looks like one saddle; on the way there it does not.
        earlier = _asked(held, run.all_states[0], question)
        if earlier and earlier.verdict() == "heteroclinic":
            return replace(run, verdict="heteroclinic")
    if (part := _sits(found)) is not None:
        note = "It sits at an unstable equilibrium, which any disturbance would make it leave."
        note += " Give an .ic card or a start to set it going." if held.state_unit else ""
        run, states = replace(run, notes=(note,)), part.place
        if (
            np.abs((run.all_states[0] - run.final) / scale)[states].max() > 2 * ON_SET
        ):  # error picks its side
            rest = newton.polish(held, run.final, scale)
            one_sided = rest is not None and stability.on_kink(held, rest, scale)
            return replace(run, verdict="unstable", destination=rest if one_sided else None)
    run = replace(run, verdict=verdict, diverged=verdict == "diverged")
    if found.labels[0] < 0:
        return run
    one = found.sets[found.labels[0]]
    if verdict == "continuum":
        return replace(run, destination=newton.polish(held, run.final, scale))
    point = one.states[0, : held.size] if verdict == "fixed_point" else None
    return replace(run, destination=point, period=one.period or None)


def with_verdict(run: Trajectory, band: float) -> Trajectory:
    """Add where the run is going once its inputs are done, and when it entered `band` for good."""
    system = run.system
    assert isinstance(system, RealSystem)
    run = replace(run, verdict="diverged" if run.diverged else "undecided")
    if not system.size or (isinstance(system, Flow) and system.noise is not None):
        return run
    end = run.all_times[-1] * (system.step if isinstance(system, Map) else 1)
    if any(source.final is None or _still_to_act(source, end) for source in system.inputs):
        lost = run.diverged or _runs_away_while_driven(run, system)
        return replace(run, verdict="diverged" if lost else "undecided", diverged=lost, driven=True)
    held, peak = _from_now_on(system, end), np.nanmax(np.abs(run.all_states), axis=0)
    scale = np.where(peak > 0, peak, peak.max() or 1.0)
    run = _with_fate(run, held, scale)
    return run if run.destination is None else _with_settling(run, held, scale, band)


def _with_settling(run: Trajectory, held: RealSystem, scale: Array, band: float) -> Trajectory:
    system, times, states, rest = run.system, run.all_times, run.all_states, run.destination
    assert rest is not None
    delay = held.delay if isinstance(held, Flow) else 0.0
    distance = np.linalg.norm(states - rest, axis=1)
    # A run that starts at rest and is pushed away has no initial distance, so its largest serves.
    radius = band * (distance[0] if distance[0] > band * distance.max() else distance.max())
    radius = max(radius, 1e-9 * scale.min() + 1e-13 * scale.max())
    outside = np.flatnonzero(distance > radius)
    last = outside[-1] if len(outside) else -1
    if delay:
        stays = distance[times >= min(times[-1] - delay, 0.9 * times[-1])].max() <= radius / 5
    else:
        stays = distance[-1] <= radius and (
            last < 0 or distance[-1] <= radius / 100 or _stays_inside(held, run, rest, radius)
        )
    if not stays:
        return run
    settled = float(times[last + 1])
    if last >= 0 and delay:
        settled = float(np.interp(-radius, -distance[last : last + 2], times[last : last + 2]))
    elif last >= 0 and isinstance(system, Flow):
        settled = _crossing(system, times[last], settled, states[last], rest, radius, scale)
    return replace(run, settling_time=settled, attractor=rest[None])


def _stays_inside(held: RealSystem, run: Trajectory, rest: Array, radius: float) -> bool:
    """Follow the run for as long again: a ringing state may be only passing through the band."""
    end = run.all_times[-1]
    if isinstance(held, Flow):
        beyond = run_flow(held, run.final, end, None)
    else:
        assert isinstance(held, Map)
        beyond = run_map(held, run.final, int(end))
    return bool(np.all(np.linalg.norm(beyond.all_states - rest, axis=1) <= radius))


def _crossing(
    flow: Flow, begin: float, end: float, x: Array, rest: Array, radius: float, scale: Array
) -> float:
    """When, within one recorded interval, the state last enters the band."""
    grid = np.linspace(begin, end, 129)
    distance = np.full(len(grid), np.linalg.norm(x - rest))
    passed = 1
    for step in steps(flow, x, begin, end, scale):
        reached = int(grid.searchsorted(step.time, side="right"))
        if reached > passed:
            distance[passed:reached] = np.linalg.norm(
                step.path()(grid[passed:reached]) - rest, axis=1
            )
            passed = reached
    last = min(np.flatnonzero(distance > radius)[-1], len(grid) - 2)
    return float(np.interp(-radius, -distance[last : last + 2], grid[last : last + 2]))

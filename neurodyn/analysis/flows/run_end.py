"""Where a single run is going, and when it settled."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.sparse.linalg import spsolve

from neurodyn.analysis.attractors import FIXED_POINT
from neurodyn.analysis.flows import manifolds
from neurodyn.analysis.flows.judge.fates import Fates, Question, Subsystem, fates
from neurodyn.analysis.flows.judge.rounds import Effort
from neurodyn.analysis.flows.judge.symmetry import lost_a_tie
from neurodyn.analysis.flows.limit_sets import continua
from neurodyn.analysis.flows.limit_sets.invariant_sets import ON_SET
from neurodyn.analysis.flows.runs import run_from
from neurodyn.analysis.trajectory import Trajectory
from neurodyn.core.checks import Array, Matrix
from neurodyn.core.errors import InputError
from neurodyn.core.signals import Signal, Sine
from neurodyn.core.systems.real import Flow, RealSystem
from neurodyn.core.systems.scales import time_constants
from neurodyn.solvers import newton, stability
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.settling import entry_time, last_outside, move_of
from neurodyn.solvers.single.integrate import steps

_WORK = 20_000_000  # about the multiplications in one round's evaluations of the rule
_SOLVED_STEPS = 10_000  # in one round, for a rule that must be solved for
_MOST_JUDGED = 400  # states, beyond which a run is only checked for having come to rest
_MOST_DELAYED = 70  # states with a delay, for a run that has come to rest
_LONG = 1000  # time constants or delays
_MOST_EIGENVALUES = 1500  # states, beyond which none are computed for a single run


def _effort(system: RealSystem) -> Effort:
    """Little beside the run itself. What would take more is left undecided."""
    if not system.dynamics.is_compiled or system.inputs:
        steps = 300 if system.inputs else 3000  # a driven system's step is a whole period
        return Effort(steps, cycles=False, aperiodic=False, doublings=1, from_rest=True)
    n, delay = system.size, system.delay > 0
    steps = max(_WORK // (n * (n + 300) + 1200 if delay else n * (n + 30)), 300)
    if not system.dynamics.is_explicit:
        return Effort(_SOLVED_STEPS, cycles=n <= 40, aperiodic=False, from_rest=True, rounds=4)
    return Effort(
        steps,
        cycles=n <= (16 if delay else 100),
        aperiodic=n <= 8 and not delay,
        doublings=2,
        from_rest=True,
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
    away[:, system.circle.places] = 0
    late = run.all_times > 0.75 * run.all_times[-1]
    if not late.any() or np.all(away[late].max(axis=0) <= 1.05 * away[~late].max(axis=0)):
        return False
    if not (form := system.form) or system.size > _MOST_JUDGED:
        return False
    if system.is_flow and form.is_bounded:
        leak = Flow(replace(form, rate=replace(form.rate, on_a=None)))
        if stability.spectrum(leak, run.final, run.final)[0].real < 0:
            return False
    found = _asked(system, run.all_states[0], Question(effort=_effort(system)))
    return found is not None and found.verdict() == "diverged"


def _from_now_on(system: RealSystem, end: float) -> RealSystem:
    """The system once its inputs are done, with its clock set to the end of the run."""
    held = system.forgiving().after_inputs()
    if held.dynamics.is_compiled or not held.is_flow:
        return held
    later = [edge - end for edge in held.edges if edge > end]
    return (
        held if held.delay else held.replace(rule=lambda time, x: held(time + end, x), edges=later)
    )


def _leak_dominates(jacobian: Matrix) -> bool:
    """Enough for stability, and true of resistor networks: its comparison matrix is an M-matrix."""
    diagonal = sparse.diags_array(jacobian.diagonal())
    comparison = sparse.csc_array(-diagonal - abs(sparse.csr_array(jacobian) - diagonal))
    with warnings.catch_warnings(action="ignore"):
        return bool(np.all(spsolve(comparison, np.ones(jacobian.shape[0])) > 0))


def _stable_rest_of_large(held: RealSystem, x: Array, scale: Array) -> Array | None:
    """The stable point that a system too large for the judge has come to, by its Jacobian."""
    rest = newton.polish(held, x, scale)
    if rest is None or held.delay:
        return None
    if held.size > _MOST_EIGENVALUES:
        stable = held.is_flow and _leak_dominates(held.jacobian(0.0, rest, scale))
    else:
        slow = time_constants(held, rest[None], scale)[0]
        stable = stability.verdict(held, stability.spectrum(held, rest, scale), slow) == "stable"
    linear = held.dynamics.is_linear
    return rest if stable and (linear or np.abs((x - rest) / scale).max() < 0.02) else None


def _pause(run: Trajectory, held: RealSystem) -> int | None:
    """Where a network's run all but stopped on its way, and then set off again."""
    if not (held.network and held.is_flow) or held.delay or run.system is not held:
        return None
    states = run.all_states[np.abs(run.all_states).max(axis=1) < 1e100]
    speeds = np.abs(held(0.0, states)).max(axis=1)
    slowest = int(np.argmin(speeds))
    before, after = speeds[: slowest + 1].max(), speeds[slowest:].max()
    return slowest if speeds[slowest] < 1e-8 * before < 1e-3 * after else None


def _sits(found: Fates) -> Subsystem | None:
    """The part, if any, whose one start lies on an unstable point."""
    for part in found.parts:
        survey = part.survey
        for one in survey.sets:
            is_saddle = (one.kind, one.stability) == (FIXED_POINT, "unstable")
            if is_saddle and one.holds(survey.starts)[0]:
                invading = manifolds.invading(survey.solver, one.states[0])
                invading[len(part.place) : survey.solver.system.size] = False
                if not survey.solver.walls.with_gaps(survey.starts[0])[invading].any():
                    return part
    return None


def _off_a_plane(part: Subsystem) -> list[str]:
    """Shares that are all written out may be unstable only in their sum, which no real change moves."""
    solver, x = part.survey.solver, part.survey.starts[0]
    on = solver.walls.with_gaps(x)[len(x) :] == 0
    crosses = manifolds.invading(solver, x)[len(x) :] if len(on) else on
    sums = np.flatnonzero(on & crosses & (np.count_nonzero(solver.walls.normals, axis=1) > 1))
    return [
        f"The strongest such disturbance leaves the plane {solver.walls.texts(solver.system)[k]} = 0. "
        "To judge the point within that plane, write one share in terms of the others."
        for k in sums
    ]


def _lost_a_tie(run: Trajectory, scale: Array) -> bool:
    moves = run.all_states - run.all_states[0]
    first = np.argmax(np.abs(moves / scale).max(axis=1) > 1e-3)
    return bool(lost_a_tie(moves[[first]], moves[-1:], scale)[0])


def _ends_if_apart(run: Trajectory, solver: BatchSolver, scale: Array) -> Array | None:
    """The ends of two runs from either side of this one's start, in its last digits, if they differ."""
    system, start, until = run.system, run.all_states[0], run.all_times[-1]
    assert isinstance(system, RealSystem)
    if run.verdict not in ("fixed_point", "cycle") or system.dynamics.is_linear:
        return None
    sizes = np.where(start == 0, scale, np.abs(start))
    nudge = 1e-12 * sizes * np.random.default_rng(0).uniform(-1, 1, len(start))
    twins = start + np.array([nudge, -nudge])
    if system.dynamics.is_compiled and not (system.delay or system.is_driven):
        ends = solver.ends(twins, until, 1e-7)
    elif not system.dynamics.is_explicit and _lost_a_tie(run, scale):
        ends = BatchSolver(system, solver.scales).ends(twins, until, 1e-5)
    elif _lost_a_tie(run, scale):  # other runs are dear, so only those that may be symmetric
        ends = np.array([run_from(system, twin, until).final for twin in twins])
    else:
        return None
    sizes = solver.scales.at(solver.system.completed(run.final))[: system.size]
    return ends if np.any(np.abs(system.circle.gap(*ends)) > 0.01 * sizes) else None


def _with_doubt(run: Trajectory, held: RealSystem, question: Question, ends: Array) -> Trajectory:
    """For a run whose end was picked by rounding, as from a symmetric start or after chaos."""
    question = replace(question, past=None)
    if isinstance(run.system, RealSystem) and run.system.is_driven:
        # The judge cannot replay the inputs, but it can tell the two ends apart.
        one, other = fates(held, ends, question).labels
        on_boundary = one != other and min(one, other) >= 0
    else:
        exact = _asked(held, run.all_states[0], question)
        on_boundary = exact is not None and exact.verdict() == "unstable"
    if on_boundary:
        note = "It starts on a boundary between basins, so rounding alone picks its side."
        return replace(run, verdict="unstable", destination=None, period=None, notes=(note,))
    if run.verdict == "cycle":  # they may differ only in their phase
        return run
    note = (
        "Starts that differ in their last digits end elsewhere, so do not rely on which end it is."
    )
    return replace(run, notes=(*run.notes, note))


def _question(
    run: Trajectory, held: RealSystem, scale: Array, pause: int | None
) -> Question | None:
    """How to follow the run on. None if its delay line would cost too much."""
    question, times = Question(effort=_effort(held)), run.all_times
    if held.bounds is None:  # for a rule that has no scale of its own
        reach = scale if pause is None else np.abs(run.all_states[: pause + 1]).max(axis=0) + 1e-300
        question = replace(question, bounds=np.outer(reach, [-1, 1]))
    if not held.delay or len(times) == 1 or run.diverged:
        return question
    lately = np.ptp(run.all_states[times >= times[-1] - held.delay] / scale, axis=0).max()
    if held.size > (_MOST_DELAYED if lately < 1e-3 else _MOST_DELAYED // 4):
        return None
    slow = time_constants(held, run.final[None], scale)[0]
    if times[-1] > _LONG * max(slow, held.delay):  # the run itself has done the waiting
        question = replace(question, effort=replace(question.effort, rounds=2))
    curve = CubicSpline(times, run.all_states)
    return replace(question, past=lambda ago: curve(np.maximum(times[-1] - ago, 0)))


def _with_fate(run: Trajectory, held: RealSystem, scale: Array) -> Trajectory:
    if held.size > _MOST_JUDGED:
        rest = None if run.diverged else _stable_rest_of_large(held, run.final, scale)
        return run if rest is None else replace(run, verdict="fixed_point", destination=rest)
    pause = _pause(run, held)
    if not (question := _question(run, held, scale, pause)):
        return run
    if (
        pause is not None
        and (found := _asked(held, run.all_states[pause], question))
        and _sits(found)
    ):
        note = (
            f"At t = {run.all_times[pause]:.3g} it is within the solver's error of an unstable "
            "equilibrium, so how it leaves is not to be relied on."
        )
        return replace(run, verdict="unstable", diverged=False, notes=(note,))
    if run.diverged or not (found := _asked(held, np.asarray(run.onward), question)):
        return run
    verdict = found.verdict()
    if not held.network and not held.delay and (verdict == "unstable" or _sits(found)):
        # Late in a run, a loop of saddles looks like one saddle; on the way there it does not.
        earlier = _asked(held, run.all_states[0], question)
        if earlier and earlier.verdict() == "heteroclinic":
            return replace(run, verdict="heteroclinic")
        # A point at a 0/0 may attract a whole region, which only starts further off can show.
        if earlier and earlier.verdict() == "fixed_point":
            point = earlier.sets[earlier.labels[0]].states[0, : held.size]
            if np.abs(held.circle.gap(point, run.final) / scale).max() < ON_SET:
                return replace(run, verdict="fixed_point", destination=point)
    if (part := _sits(found)) is not None:
        note = "It sits at an unstable equilibrium, which any disturbance would make it leave."
        note += " Give an .ic card or a start to set it going." if held.state_unit else ""
        run = replace(run, notes=(note, *_off_a_plane(part)))
        travelled = np.abs(held.circle.gap(run.all_states[0], run.final) / scale)[part.place].max()
        if travelled > 2 * ON_SET:  # the solver's error picks its side
            rest = newton.polish(held, run.final, scale)
            one_sided = rest is not None and stability.on_kink(held, rest, scale)
            return replace(run, verdict="unstable", destination=rest if one_sided else None)
    run = replace(run, verdict=verdict, diverged=verdict == "diverged")
    if found.labels[0] < 0:
        return run
    one = found.sets[found.labels[0]]
    if verdict == "continuum":
        onward = found.parts[0].survey.starts[0] if len(found.parts) == 1 else run.onward
        end = continua.end_of(found.solver, found.solver.system.completed(np.asarray(onward)))
        return replace(run, destination=None if end is None else end[: held.size])
    point = one.states[0, : held.size] if verdict == "fixed_point" else None
    run = replace(run, destination=point, period=one.period or None)
    ends = _ends_if_apart(run, found.solver, scale)
    return run if ends is None else _with_doubt(run, held, question, ends)


def with_verdict(run: Trajectory, band: float) -> Trajectory:
    """Add where the run is going once its inputs are done, and when it entered `band` for good."""
    system = run.system
    assert isinstance(system, RealSystem)
    run, wrapped = _judged(run, system, band), system.circle.wrapped
    rest, attractor = (None if x is None else wrapped(x) for x in (run.destination, run.attractor))
    return replace(run, all_states=wrapped(run.all_states), destination=rest, attractor=attractor)


def _judged(run: Trajectory, system: RealSystem, band: float) -> Trajectory:
    run = replace(run, verdict="diverged" if run.diverged else "undecided")
    if not system.size or system.noise is not None:
        return run
    end = float(system.input_time(run.all_times[-1]))
    if any(source.final is None or _still_to_act(source, end) for source in system.inputs):
        lost = run.diverged or _runs_away_while_driven(run, system)
        return replace(run, verdict="diverged" if lost else "undecided", diverged=lost, driven=True)
    held, peak = _from_now_on(system, end), np.nanmax(np.abs(run.all_states), axis=0)
    scale = np.where(peak > 0, peak, peak.max() or 1.0)
    scale[system.circle.places] = np.pi
    run = _with_fate(run, held, scale)
    return run if run.destination is None else _with_settling(run, held, scale, band)


def _with_settling(run: Trajectory, held: RealSystem, scale: Array, band: float) -> Trajectory:
    system, times, states, rest = run.system, run.all_times, run.all_states, run.destination
    assert isinstance(system, RealSystem)
    assert rest is not None
    delay = held.delay
    distance = np.linalg.norm(held.circle.gap(states, rest), axis=1)
    radius = band * float(move_of(distance[0], distance.max(), negligible=band))
    radius = max(radius, 1e-9 * scale.min() + 1e-13 * scale.max())
    last = int(last_outside(distance, radius))
    if delay:
        stays = distance[times >= min(times[-1] - delay, 0.9 * times[-1])].max() <= radius / 5
    else:
        stays = distance[-1] <= radius and (
            last < 0 or distance[-1] <= radius / 100 or _stays_inside(held, run, rest, radius)
        )
    if not stays:
        return run
    settled = float(times[last + 1])
    if last >= 0 and (delay or not system.dynamics.is_explicit):
        settled = float(entry_time(times, distance, radius))
    elif last >= 0 and isinstance(system, Flow):
        settled = float(entry_time(*_magnified(system, run, last, scale), radius))
    return replace(run, settling_time=settled, attractor=rest[None])


def _stays_inside(held: RealSystem, run: Trajectory, rest: Array, radius: float) -> bool:
    """Follow the run for as long again: a ringing state may be only passing through the band."""
    beyond = run_from(held, np.asarray(run.onward), run.all_times[-1])
    return bool(np.all(np.linalg.norm(held.circle.gap(beyond.all_states, rest), axis=1) <= radius))


def _magnified(flow: Flow, run: Trajectory, index: int, scale: Array) -> tuple[Array, Array]:
    """Fine times within one recorded interval of the run, and its distance from its end at each."""
    (begin, end), x = run.all_times[index : index + 2], run.all_states[index]
    grid = np.linspace(begin, end, 129)
    states, passed = np.tile(x, (len(grid), 1)), 1
    for step in steps(flow, x, begin, end, scale):
        reached = int(grid.searchsorted(step.time, side="right"))
        if reached > passed:
            states[passed:reached], passed = step.path()(grid[passed:reached]), reached
    return grid, np.linalg.norm(flow.circle.gap(states, np.asarray(run.destination)), axis=1)

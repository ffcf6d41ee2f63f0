"""One run of a flow or map."""

from dataclasses import replace
from functools import partial

import numpy as np

from neurodyn.analysis.trajectory import Trajectory
from neurodyn.core.checks import Array
from neurodyn.core.errors import SolverError
from neurodyn.core.forms.domain import fault_at
from neurodyn.core.forms.form import SMALL
from neurodyn.core.resources import progress, require_memory
from neurodyn.core.systems.real import Flow, Map, RealSystem
from neurodyn.core.systems.state_text import outside_domain
from neurodyn.solvers.implicit import single
from neurodyn.solvers.implicit.rule import Implicit
from neurodyn.solvers.repellers import repelled_in
from neurodyn.solvers.single.integrate import FINEST, MOST_STEPS, TOLERANCE, integrate
from neurodyn.solvers.underflow import refuse_underflow
from neurodyn.solvers.walls.gaps import Walls
from neurodyn.solvers.walls.search import walls_from

_AT_ONCE = 200_000  # steps times states of a map, between reports of progress
_TWIN_STEPS = 20  # times those of the run itself
_ROUNDING = 1e-15  # of a map's step
_MOST_READ = 16  # different delays
_MANY_PERIODS = 200  # of an input, from which a run takes the compiled path


class RoundingDecides(SolverError):
    """The course of a run would be set by the solver's errors."""

    def __init__(self, complaint: str) -> None:
        super().__init__(f"In this run {complaint}")
        self.complaint = complaint


def _iterated(system: Map, states: Array) -> int:
    """Add to each row the map's value at the row before. Returns how many rows are finite."""
    form, n, done = system.form, system.size, 1
    turns = 2 * np.pi * np.isin(np.arange(n), system.circle.places)
    while done < len(states):
        progress.get()("Stepping", done / len(states))
        if form and n <= SMALL:
            rows = slice(done - 1, done + _AT_ONCE // n)
            steps = np.arange(len(states))[rows] * system.step
            table = np.column_stack([states[rows], *(source(steps) for source in form.inputs)])
            finite = form.compiled.iterate(table, turns)
            states[done - 1 : done - 1 + finite], done = table[:finite, :n], done - 1 + finite
            if finite == len(table):
                continue
        # A step that the kernel could not take may be a 0/0 that has a limit.
        states[done] = system.circle.wrapped(
            states[done] + system((done - 1) * system.step, states[done - 1])
        )
        if not np.abs(states[done]).max() < 1e150:
            break
        done += 1
    return done


def _finished(system: RealSystem, walls: Walls, times: Array, states: Array) -> Trajectory:
    """From the states followed by their gaps. Those are NaN once the run has diverged."""
    refuse_underflow(walls.within(system), walls, times, states)
    diverged, onward = bool(np.isnan(states[-1]).any()), walls.coded(states[-1])
    return Trajectory(system, times, walls.states(states), diverged=diverged, onward=onward)


def _map_states_at(seed: int, system: Map, x: Array, times: Array) -> Array:
    return np.asarray(_map_states(system, x, int(times[-1]), seed)[times.astype(int)])


def run_map(system: Map, x: Array, until: int, seed: int = 0) -> Trajectory:
    walls, times = walls_from(system, x[None], until), np.arange(until + 1)
    states = _map_states(walls.within(system), walls.with_gaps(x), until, seed)
    run = _finished(system, walls, times, states)
    if lost := repelled(walls.within(system), walls, times, states, seed):
        raise RoundingDecides(lost)
    return run


def _map_states(system: Map, x: Array, until: int, seed: int) -> Array:
    require_memory(24 * until * system.size, "until", f"= {until:,}", "shorten the run")
    states = np.zeros((until + 1, system.size))
    if system.noise is not None:
        states += system.noise * np.random.default_rng(seed).standard_normal(states.shape)
    states[0] = x
    with np.errstate(all="ignore"):
        done = _iterated(system, states)
    if done <= until and not system.network:
        fault = fault_at(system.form, (done - 1) * system.step, states[done - 1])
        if (fault and not fault.overflows) or (np.isnan(states[done]).any() and not system.form):
            when = f"step {done - 1:,}"
            raise outside_domain(system, fault or "the rule gives NaN", when, states[done - 1])
    states[done:] = np.nan
    return states


def _wanted_times(flow: Flow, until: float, asked: Array | None) -> Array:
    kept = np.zeros(0) if asked is None else asked
    wanted = np.union1d(
        np.linspace(0, until, 2501 if flow.delay or flow.noise is not None else 501),
        kept,
    )
    if flow.reader and len(flow.reader.sources):
        # A delayed signal is then read, and not interpolated.
        earlier = np.subtract.outer([*kept, until], np.unique(flow.reader.delays)[:_MOST_READ])
        wanted = np.union1d(wanted, kept := np.union1d(kept, earlier[earlier > 0]))
    if flow.delay and flow.noise is None:  # the last delay is the state from which the run goes on
        wanted = np.union1d(wanted, np.linspace(max(until - flow.delay, 0), until, 201))
        wanted = wanted[(np.diff(wanted, append=np.inf) > 1e-12 * until) | np.isin(wanted, kept)]
    require_memory(24 * len(wanted) * flow.size, "times", f"of {len(wanted):,}", "ask for fewer")
    return wanted


def _flow_states(
    flow: Flow, x: Array, wanted: Array, seed: int, tolerance: float, most_steps: int = MOST_STEPS
) -> tuple[Array, Array]:
    from neurodyn.solvers.delay import integrate_delayed
    from neurodyn.solvers.noise import integrate_noisy

    if flow.noise is not None:
        return wanted, integrate_noisy(flow, x, wanted, seed)
    if flow.delay:
        return wanted, integrate_delayed(flow, x, wanted)
    if _has_many_periods(flow, wanted[-1]):
        from neurodyn.solvers.driven import integrate_many_periods

        return integrate_many_periods(flow, x, wanted)
    return integrate(flow, x, wanted, most_steps, tolerance)


def _has_many_periods(flow: Flow, until: float) -> bool:
    periods = (min(until, s.steady_from) / s.period for s in flow.inputs if s.period)
    return max(periods, default=0) > _MANY_PERIODS and bool(flow.form) and 0 < flow.size <= SMALL


def _comes_to_rest(flow: Flow, states: Array) -> bool:
    """Whether a network with constant inputs all but stops. Its verdict then says what that means."""
    if not flow.network or flow.delay or flow.inputs:
        return False
    speeds = np.abs(flow(0.0, states[np.abs(states).max(axis=1) < 1e100])).max(axis=1)
    return bool(np.any(speeds < 1e-8 * np.maximum.accumulate(speeds)))


def repelled(
    system: RealSystem,
    walls: Walls,
    times: Array,
    states: Array,
    seed: int = 0,
    tolerance: float = TOLERANCE,
) -> str:
    """The complaint, if a solver's errors decide this run."""
    if not system.dynamics.is_explicit:
        return ""
    if isinstance(system, Map):
        return repelled_in(system, walls, times, states, _ROUNDING, partial(_map_states_at, seed))
    assert isinstance(system, Flow)

    def twin(flow: Flow, x: Array, wanted: Array) -> Array:
        own, path = _flow_states(flow, x, wanted, seed, tolerance, _TWIN_STEPS * len(times))
        return np.asarray(path[own.searchsorted(wanted)])

    complaint = repelled_in(system, walls, times, states, tolerance, twin)
    return "" if complaint and _comes_to_rest(system, states) else complaint


def run_flow(flow: Flow, x: Array, until: float, asked: Array | None, seed: int = 0) -> Trajectory:
    """A run whose errors decide its course is repeated at a finer tolerance, if its solver has one."""
    wanted, walls = _wanted_times(flow, until, asked), walls_from(flow, x[None], until)
    if isinstance(flow.dynamics, Implicit):
        times, states, signals = single.integrate(flow.dynamics, x, wanted)
        return replace(_finished(flow, walls, times, states), all_signals=signals)
    wide, x = walls.within(flow), walls.with_gaps(x)
    is_plain = flow.noise is None and not flow.delay and not _has_many_periods(flow, until)
    for tolerance in (TOLERANCE, FINEST) if is_plain else (TOLERANCE,):
        times, states = _flow_states(wide, x, wanted, seed, tolerance)
        run = _finished(flow, walls, times, states)
        if not (lost := repelled(wide, walls, times, states, seed, tolerance)):
            return run
    raise RoundingDecides(lost)


def run_from(system: RealSystem, x: Array, until: float) -> Trajectory:
    if isinstance(system, Flow):
        return run_flow(system, x, until, None)
    assert isinstance(system, Map)
    return run_map(system, x, int(until))

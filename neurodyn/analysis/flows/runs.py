"""One run of a flow or map."""

import numpy as np

from neurodyn.analysis.trajectory import Trajectory
from neurodyn.core.checks import Array
from neurodyn.core.forms.domain import fault_at
from neurodyn.core.forms.form import SMALL
from neurodyn.core.resources import progress, require_memory
from neurodyn.core.systems.real import Flow, Map, RealSystem
from neurodyn.core.systems.state_text import outside_domain
from neurodyn.solvers.underflow import refuse_underflow
from neurodyn.solvers.walls.gaps import Walls
from neurodyn.solvers.walls.search import walls_from

_AT_ONCE = 200_000  # steps times states of a map, between reports of progress
_MOST_READ = 16  # different delays
_MANY_PERIODS = 200  # of an input, from which a run takes the compiled path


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


def run_map(system: Map, x: Array, until: int, seed: int = 0) -> Trajectory:
    walls = walls_from(system, x[None], until)
    states = _map_states(walls.within(system), walls.with_gaps(x), until, seed)
    return _finished(system, walls, np.arange(until + 1), states)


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


def run_flow(flow: Flow, x: Array, until: float, asked: Array | None, seed: int = 0) -> Trajectory:
    from neurodyn.solvers.delay import integrate_delayed
    from neurodyn.solvers.noise import integrate_noisy
    from neurodyn.solvers.single.integrate import integrate

    given, wanted, walls = flow, _wanted_times(flow, until, asked), walls_from(flow, x[None], until)
    flow, x = walls.within(flow), walls.with_gaps(x)
    periods = max(
        (min(until, s.steady_from) / s.period for s in flow.inputs if s.period), default=0
    )
    if flow.noise is not None:
        times, states = wanted, integrate_noisy(flow, x, wanted, seed)
    elif flow.delay:
        times, states = wanted, integrate_delayed(flow, x, wanted)
    elif periods > _MANY_PERIODS and flow.form and 0 < flow.size <= 200:
        from neurodyn.solvers.driven import integrate_many_periods

        times, states = integrate_many_periods(flow, x, wanted)
    else:
        times, states = integrate(flow, x, wanted)
    return _finished(given, walls, times, states)

"""One run of a flow or map."""

import numpy as np

from neurodyn.analysis.trajectory import Trajectory
from neurodyn.core.checks import Array
from neurodyn.core.forms.domain import fault_at
from neurodyn.core.forms.form import SMALL
from neurodyn.core.resources import progress, require_memory
from neurodyn.core.systems.real import Flow, Map
from neurodyn.core.systems.state_text import outside_domain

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


def run_map(system: Map, x: Array, until: int, seed: int = 0) -> Trajectory:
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
    return Trajectory(system, np.arange(until + 1), states, diverged=done <= until)


def run_flow(flow: Flow, x: Array, until: float, asked: Array | None, seed: int = 0) -> Trajectory:
    from neurodyn.solvers.delay import integrate_delayed
    from neurodyn.solvers.noise import integrate_noisy
    from neurodyn.solvers.single.integrate import integrate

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
    return Trajectory(flow, times, states, diverged=bool(np.isnan(states[-1]).any()))

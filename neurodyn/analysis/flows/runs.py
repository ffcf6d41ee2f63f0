"""One run of a flow or map."""

import numpy as np

from neurodyn.analysis.trajectory import Trajectory
from neurodyn.core.checks import Array
from neurodyn.core.errors import SolverError
from neurodyn.core.resources import progress, require_memory
from neurodyn.core.systems.real import Flow, Map
from neurodyn.core.systems.state_text import state_text

_MANY_PERIODS = 200  # of an input, from which a run takes the compiled path


def run_map(system: Map, x: Array, until: int) -> Trajectory:
    require_memory(24 * until * system.size, "until", f"= {until:,}", "shorten the run")
    states = np.full((until + 1, system.size), np.nan)
    states[0] = x
    with np.errstate(all="ignore"):
        for k in range(until):
            states[k + 1] = system(k * system.step, states[k])
            if np.isnan(states[k + 1]).any() and not system.dynamics.is_compiled:
                raise SolverError(
                    f"The rule gives NaN at step {k + 1:,}, from {state_text(system, states[k])}; "
                    "keep the state inside its domain."
                )
            if not np.abs(states[k + 1]).max() < 1e150:
                states[k + 1] = np.nan
                return Trajectory(system, np.arange(until + 1), states, diverged=True)
            if k % 1000 == 999:
                progress.get()("Stepping", k / until)
    return Trajectory(system, np.arange(until + 1), states)


def run_flow(flow: Flow, x: Array, until: float, asked: Array | None, seed: int = 0) -> Trajectory:
    from neurodyn.solvers.noise import integrate_noisy
    from neurodyn.solvers.single.delay import integrate_delayed
    from neurodyn.solvers.single.integrate import integrate

    kept = np.zeros(0) if asked is None else asked
    wanted = np.union1d(
        np.linspace(0, until, 2501 if flow.delay or flow.noise is not None else 501),
        kept,
    )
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
    elif periods > _MANY_PERIODS and 0 < flow.size <= 200:
        from neurodyn.solvers.driven import integrate_many_periods

        times, states = integrate_many_periods(flow, x, wanted)
    else:
        times, states = integrate(flow, x, wanted)
    return Trajectory(flow, times, states, diverged=bool(np.isnan(states[-1]).any()))

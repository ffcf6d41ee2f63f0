"""One trajectory of a flow, by SciPy, restarted at every edge of its inputs."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.integrate import BDF, LSODA, Radau

from neurodyn.core.checks import Array
from neurodyn.core.errors import SolverError
from neurodyn.core.resources import progress
from neurodyn.core.signals import Sine
from neurodyn.core.systems import Flow

TOLERANCE = 1e-10  # per step, which keeps a thousand oscillations within about 1e-6
MOST_STEPS = 3_000_000
_WINDOW = 1000  # steps between checks on the solver's headway
_MOST_KEPT = 20_000_000  # numbers, beyond which only the times asked for are kept


@dataclass(frozen=True)
class SolverStep:
    """The solver after one step. It runs in time scaled to (0, 1), so units do not matter."""

    solver: Any
    begin: float
    end: float

    @property
    def time(self) -> float:
        share = float(self.solver.t)
        return self.end if share >= 1 else self.begin + share * (self.end - self.begin)

    @property
    def state(self) -> Array:
        return np.array(self.solver.y)

    def states_at(self, times: Array) -> Array:
        return np.array(
            self.solver.dense_output()((times - self.begin) / (self.end - self.begin)).T
        )


def _may_saturate(flow: Flow) -> bool:
    """A saturated unit passes nothing on, so the solver has no warning of a peak that frees it."""
    return bool(flow.form and flow.form.activations)


def _longest_step(flow: Flow, begin: float, end: float) -> float:
    """A solver at rest lengthens its step until it could miss whole periods of a wave."""
    waves = [
        s for s in flow.inputs if isinstance(s, Sine) and s.start < end and begin < s.steady_from
    ]
    share = 0.025 if _may_saturate(flow) else 0.1
    return min((share / wave.frequency for wave in waves), default=np.inf)


def steps(
    flow: Flow,
    x: Array,
    begin: float,
    end: float,
    size: Array,
    tolerance: float = TOLERANCE,
    longest: float = np.inf,
) -> Iterator[SolverStep]:
    """Step across an interval in which the inputs are smooth.

    LSODA switches between stiff and non-stiff methods by itself. BDF takes large sparse systems.
    Radau takes over when LSODA fails or, near a stiff equilibrium, never makes the switch.
    """
    span = end - begin
    margin = min(4 * np.spacing(end), span / 2)  # read the inputs on this side of each edge

    def clock(share: float) -> float:
        return float(min(max(begin + share * span, begin + margin), end - margin))

    def launch(method: Any, share: float, state: Array) -> Any:
        options = {"max_step": min(longest, _longest_step(flow, begin, end)) / span}
        fastest = span * abs(flow.jacobian(clock(share), state, size)).sum(axis=1).max()
        options["first_step"] = min(1e-3 / max(fastest, 1), 1 - share, options["max_step"])
        # Radau is more accurate than it estimates, and large systems cannot afford the last digits.
        rtol = tolerance if method is LSODA else max(tolerance, min(1e-8, tolerance * 100))
        return method(
            lambda s, y: span * flow(clock(s), y),
            share,
            state,
            1.0,
            rtol=rtol,
            atol=rtol * size,
            jac=(lambda s, y: span * flow.jacobian(clock(s), y, size)) if flow.form else None,
            **options,
        )

    with np.errstate(all="ignore"):
        if not np.isfinite(flow(clock(0), x)).all():
            raise SolverError(f"The rule gives NaN or infinity at t = {begin:g}; check the start.")
        solver = launch(BDF if flow.form and flow.form.is_sparse else LSODA, 0.0, x)
    taken, checked_at, checked_state = 0, 0.0, x
    while solver.status == "running":
        share, state = solver.t, solver.y.copy()
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                solver.step()
                failed = solver.status == "failed" or not np.abs(solver.y).max() < 1e200
            except (ValueError, np.linalg.LinAlgError):
                if isinstance(solver, LSODA):
                    raise  # from the user's rule; Radau's own come from a Jacobian that overflowed
                failed = True
        taken += 1
        crawling = False
        if taken % _WINDOW == 0 and not failed:
            to_go = _WINDOW * (1 - solver.t) / max(solver.t - checked_at, 1e-300)
            if to_go > 30 * MOST_STEPS and flow.form and flow.form.jumps:
                raise SolverError(
                    f"The state chatters across a jump of sign or step at t = {clock(share):g}; "
                    "use tanh or unipolar with a high gain instead."
                )
            still = np.all(np.abs(solver.y - checked_state) <= 1e-5 * (size + np.abs(solver.y)))
            crawling = solver.t == checked_at or (to_go > 10 * _WINDOW and bool(still))
            checked_at, checked_state = solver.t, solver.y.copy()
        if (failed or crawling) and isinstance(solver, LSODA):
            with np.errstate(all="ignore"):
                solver = launch(Radau, share, state)
        elif failed:
            raise SolverError(
                f"The solver cannot pass t = {clock(share):g}, where the largest state is "
                f"{np.abs(state).max():.3g}. The solution grows without bound or leaves the "
                "rule's domain; shorten the run or check the model."
            )
        else:
            yield SolverStep(solver, begin, end)


def input_edges(flow: Flow, until: float) -> Array:
    """0, every edge of an input before `until`, and `until`."""
    edges = np.concatenate([flow.edges, *(source.edges(until) for source in flow.inputs)])
    return np.unique([0.0, *edges[(edges > 0) & (edges < until)], until])


def _sweep(
    flow: Flow, start: Array, wanted: Array, size: Array, most_steps: int
) -> tuple[Array, Array]:
    until = wanted[-1]
    longest = np.inf if flow.form else until / 200  # a Python rule may hide events
    times, states = [wanted[:1]], [start[None]]
    x, passed, taken = start, 1, 0
    waves = [s for s in flow.inputs if isinstance(s, Sine) and _may_saturate(flow)]
    stops = np.concatenate([input_edges(flow, until), *(s.peaks(until, most_steps) for s in waves)])
    for begin, end in pairwise(np.unique(stops)):
        for step in steps(flow, x, begin, end, size, longest=longest):
            now, x, taken = step.time, step.state, taken + 1
            reached = int(wanted.searchsorted(now, side="right"))
            if reached > passed:
                times.append(wanted[passed:reached])
                states.append(step.states_at(wanted[passed:reached]))
                passed = reached
            if now > times[-1][-1] and taken * flow.size < _MOST_KEPT:
                times.append(np.array([now]))
                states.append(x[None])
            if flow.form and np.abs(x).max() > 1e150:  # a network can diverge; that is no failure
                lost = np.full((len(wanted) - passed, flow.size), np.nan)
                return np.concatenate([*times, wanted[passed:]]), np.concatenate([*states, lost])
            if taken % 100 == 0:
                progress.get()("Integrating", now / until)
            if taken > most_steps:
                raise SolverError(
                    f"{most_steps:,} steps reached only t = {now:g} of {until:g}; shorten the run."
                )
    return np.concatenate(times), np.concatenate(states)


def _first_size(flow: Flow, start: Array, until: float) -> float:
    """A first guess at how large the states are: the start, or the push that it receives."""
    edges = input_edges(flow, until)
    between = (edges[:-1] + 0.382 * np.diff(edges))[:: len(edges) // 20 + 1]
    with np.errstate(all="ignore"):
        rates = np.abs([flow(time, start) for time in (0.0, *between, 0.618 * until)]).max(axis=0)
        leak = np.abs(flow.jacobian(0.0, start, np.abs(start) + 1e-9).diagonal())
        push = float(np.nan_to_num(rates / np.fmax(leak, 1 / until), posinf=0).max())
    given = float(np.abs(start).max())
    return max(given, 1e-6 * push) if given else push or 1.0


def integrate(
    flow: Flow, start: Array, wanted: Array, most_steps: int = MOST_STEPS
) -> tuple[Array, Array]:
    """Times and states at `wanted`, which rises from 0, and at the solver's own steps.

    The absolute tolerance follows the size of the states. If one turns out far smaller than was
    guessed, the run is repeated with a tolerance to match, but not below the rounding noise of
    the terms in that state's equation.
    """
    if flow.size == 0 or len(wanted) == 1:
        return wanted, np.tile(start, (len(wanted), 1))
    size = np.full(flow.size, _first_size(flow, start, wanted[-1]))
    times, states = _sweep(flow, start, wanted, size, most_steps)
    peak = np.abs(states).max(axis=0)
    if np.isnan(peak).any():
        return times, states
    if flow.form and flow.form.is_sparse:
        needed = np.full(flow.size, peak.max())
    else:
        with np.errstate(all="ignore"):
            coupling = np.abs(flow.jacobian(wanted[-1], states[-1], size))
            terms = coupling @ peak / np.fmax(coupling.diagonal(), 1 / wanted[-1])
        needed = np.fmax(peak, 1e-4 * terms).clip(1e-12 * peak.max())
    if np.any((peak > 0) & (needed < 1e-2 * size)):
        return _sweep(flow, start, wanted, np.minimum(needed, size), most_steps)
    return times, states

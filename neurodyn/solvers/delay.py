"""One run of a flow with delays: on the kernels, unless it is stiff or a Python rule."""

from functools import partial
from itertools import pairwise

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.resources import progress, require_memory
from neurodyn.core.signals import Clock
from neurodyn.core.systems.real import PYTHON_READINGS, Flow
from neurodyn.kernels import simd
from neurodyn.kernels.flows import batch as kernel
from neurodyn.kernels.flows.delay import Past, follow_delayed
from neurodyn.kernels.flows.depths import lowered
from neurodyn.solvers.open_rule import OpenRule
from neurodyn.solvers.single.delay import by_steps, check_domain
from neurodyn.solvers.single.integrate import ENDLESS, refined_run, run_breakpoints

MOST_STEPS = 50_000_000
_TOLERANCE = 1e-9  # per step; the method's error is far below its estimate
_STIFF_BEYOND = 2e7  # short steps to go, from which SciPy's implicit methods are the quicker
_ECHOES, _MOST_ECHOES = 4, 400
_FIRST_PIECES = 2**18  # numbers in the past, which grows if one delay needs more


def _read(past: Past, times: Array) -> Array:
    count = int(past.filled[0])
    k = (past.knots[: count + 1].searchsorted(times) - 1).clip(0, count - 1)
    shares = (times - past.knots[k]) / (past.knots[k + 1] - past.knots[k])
    states = np.einsum("tip,tp->ti", past.pieces[k], np.vander(shares, 5, True))
    lifted = past.depths[k] > 0
    states[lifted] = list(map(lowered, states[lifted], past.depths[k][lifted]))
    return np.asarray(states)


def _with_room(past: Past) -> Past:
    """Without the pieces that no tap will read again."""
    count, stale = int(past.filled[0]), int(past.cursors.min())
    kept, room = count - stale, max(len(past.pieces), 2 * (count - stale))
    require_memory(
        8.0 * room * past.pieces[0].size, "delay", "is so long that its past", "shorten it"
    )
    knots, pieces = np.empty(room + 1), np.empty((room, *past.pieces.shape[1:]))
    knots[: kept + 1], pieces[:kept] = past.knots[stale : count + 1], past.pieces[stale:count]
    depths = np.pad(past.depths[stale:count], [(0, room - kept), (0, 0)])
    return past._replace(
        knots=knots,
        pieces=pieces,
        depths=depths,
        filled=np.array([kept]),
        cursors=past.cursors - stale,
    )


def _first_past(rule: OpenRule, start: Array) -> Past:
    room = max(_FIRST_PIECES // (5 * rule.rule.size), 64)
    knots, pieces = np.zeros(room + 1), np.zeros((room, len(start), 5))
    knots[0], pieces[0, :, 0] = -rule.delays.max(), start
    depths = np.zeros((room, len(start)))
    return Past(knots, pieces, depths, np.array([1]), rule.sources, rule.delays, 0 * rule.sources)


def _with_echoes(breakpoints: Array, delays: Array) -> Array:
    """A corner comes back after each delay, one order smoother. Steps end on the first few."""
    stops = echoes = breakpoints
    for _ in range(_ECHOES):
        if len(echoes) * len(delays) <= max(_MOST_ECHOES, len(breakpoints)):
            echoes = np.unique(np.add.outer(echoes, delays))
            stops = np.union1d(stops, echoes[echoes < breakpoints[-1]])
    return np.asarray(stops[np.diff(stops, append=np.inf) > 1e-12 * stops])


def _on_kernels(flow: Flow, start: Array, wanted: Array, size: Array) -> Array | None:
    """None if the run turns out stiff, or cannot be carried on for a reason that SciPy may mend."""
    rule, until = OpenRule(flow, start, start, size), wanted[-1]
    past, states, passed = _first_past(rule, start), np.full((len(wanted), flow.size), np.nan), 0
    control, x = simd.rows(kernel.CONTROL_ROWS), np.append(start, start[rule.sources])
    stops = _with_echoes(run_breakpoints(flow, until), np.unique(rule.delays))
    if any(isinstance(source, Clock) for source in flow.inputs):  # which may hide an event
        stops = np.union1d(stops, np.linspace(0, until, PYTHON_READINGS))
    for time, end in pairwise(stops):
        control[kernel.STEP] = 1e-3 * min(rule.delays.min(), end - time)
        while time < end:
            progress.get()("Integrating", time / until)
            past = _with_room(past) if past.filled[0] == len(past.pieces) else past
            with rule.leg(time, end) as (driver, generators):
                work = driver.scratch(kernel.EXPLICIT, rule.taps)
                work.x[:] = np.append(x, generators)[:, None]
                traps = np.empty((0, 2, len(work.x)))
                limits = kernel.Limits(_TOLERANCE, 0.0, ENDLESS, MOST_STEPS, _STIFF_BEYOND, traps)
                status = follow_delayed(driver.form, past, end, limits, work, control)
            time, x = past.knots[past.filled[0]], work.x[: len(x), 0]
            reached = int(wanted.searchsorted(time, "right"))
            states[passed:reached], passed = _read(past, wanted[passed:reached]), reached
            if status == kernel.ESCAPED:
                return states
            if status == kernel.OUT_OF_STEPS:
                raise SolverError(
                    f"{MOST_STEPS:,} steps reached only t = {time:g} of {until:g}; shorten the run."
                )
            if status == kernel.FAILED:
                check_domain(flow, partial(_read, past), time, x[: flow.size], size)
            if status in (kernel.FAILED, kernel.STIFF):
                return None
    return states


def integrate_delayed(flow: Flow, start: Array, wanted: Array) -> Array:
    """The states at `wanted`. Before time 0 the state is the start."""
    assert flow.tapped
    if wanted[-1] > MOST_STEPS / 5 * flow.tapped.delays.min():
        raise InputError(
            "until",
            f"= {wanted[-1]:g} is over {MOST_STEPS // 5:,} delays; shorten the run, or drop so "
            "small a delay.",
        )

    def run(size: Array) -> tuple[Array, Array]:
        states = _on_kernels(flow, start, wanted, size) if flow.form else None
        return wanted, by_steps(flow, start, wanted, size) if states is None else states

    return start[None] if len(wanted) == 1 else refined_run(flow, start, wanted[-1], run)[1]

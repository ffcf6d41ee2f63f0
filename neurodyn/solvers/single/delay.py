"""A run with delays by SciPy, for a stiff flow or a Python rule. By the method of steps."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.forms.domain import fault_ahead
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.rules import PythonRule
from neurodyn.core.forms.taps import History, Taps
from neurodyn.core.resources import progress
from neurodyn.core.systems.real import Flow
from neurodyn.core.systems.state_text import outside_domain
from neurodyn.solvers.single.bends import BendWatch, needs_watching
from neurodyn.solvers.single.integrate import (
    ENDLESS,
    MOST_STEPS,
    TOLERANCE,
    Runaway,
    grades_within,
    longest_step,
    run_breakpoints,
    steps,
)
from neurodyn.solvers.single.pace import Pace
from neurodyn.solvers.smallness import RELATIVE

MOST_LAPS = 100_000  # delays in one run


class _Past:
    """A run so far, as the solver's steps. Before 0 it is the start."""

    def __init__(self, start: Array) -> None:
        self.start = start
        self.ends: list[float] = []
        self.paths: list[Callable[[Array], Array]] = []

    def __call__(self, time: float) -> Array:
        if time <= 0 or not self.ends:
            return self.start
        return self.paths[min(bisect_left(self.ends, time), len(self.ends) - 1)](np.array(time))

    def forget(self, before: float) -> None:
        stale = max(bisect_left(self.ends, before) - 1, 0)
        del self.ends[:stale], self.paths[:stale]


def _with_taps(taps: Taps, past: _Past, time: float, x: Array) -> Array:
    return taps.joined(np.array([time]), x[None], lambda times: past(times[0])[None]).ravel()


class _DelayedWatch(BendWatch):
    """The drives follow the past, which may have moved within what is now a single step."""

    def __init__(self, form: Form, error: Array, past: _Past, taps: Taps) -> None:
        super().__init__(form, np.append(error, error[taps.sources]))
        self.past, self.taps, self.delays = past, taps, np.unique(taps.delays)

    def seen(self, times: Array, states: Array) -> Array:
        return np.array(
            [_with_taps(self.taps, self.past, *at) for at in zip(times, states, strict=True)]
        )

    def landmarks(self, begin: float, end: float) -> Array:
        ends = self.past.ends
        spans = ((bisect_left(ends, begin - d), bisect_left(ends, end - d), d) for d in self.delays)
        return max((np.add(ends[first:last], delay) for first, last, delay in spans), key=len)


def check_domain(flow: Flow, history: History, time: float, x: Array, size: Array) -> None:
    """Name the line that stopped a run at x. It may fail on a past that is just about to be read."""
    taps = flow.tapped
    assert taps
    scale = np.append(size + np.abs(x), (size + np.abs(x))[taps.sources])
    for ahead in (0.0, *np.geomspace(1e-12, 1e-3, 4) * taps.delays.min()):
        [state] = taps.joined(np.array([time + ahead]), x[None], history)
        fault = fault_ahead(taps.rule if isinstance(taps.rule, Form) else None, time, state, scale)
        if fault and not fault.overflows:
            raise outside_domain(flow, fault, f"t = {time:.6g}", x)


def by_steps(flow: Flow, start: Array, wanted: Array, size: Array) -> Array:
    """The states at `wanted`. Within the shortest delay, the past is a known input."""
    taps, until, past = flow.tapped, wanted[-1], _Past(start)
    assert taps
    if until > MOST_LAPS * (shortest := taps.delays.min()):
        raise InputError(
            "until",
            f"= {until:g} is over {MOST_LAPS:,} delays, which is the limit for a stiff flow or a "
            "Python rule; shorten the run, or drop so small a delay.",
        )
    rule = PythonRule(
        lambda time, x: taps.rule(time, _with_taps(taps, past, time, x))[: len(x)], flow.size
    )
    plain, watch = Flow(rule, names=flow.names), None
    if isinstance(taps.rule, Form) and needs_watching(taps.rule):
        watch = _DelayedWatch(taps.rule, TOLERANCE * size, past, taps)
    breakpoints = run_breakpoints(flow, until)
    echoes = np.append(
        np.arange(0, until, shortest), np.add.outer(breakpoints, [0, *np.unique(taps.delays)])
    )
    x, states, pace = start, [start], Pace(start, size, breakpoints, MOST_STEPS)
    try:
        for begin, end in pairwise(np.unique(echoes[echoes <= until])):
            progress.get()("Integrating", begin / until)
            if end - begin > 1e-13 * end:
                longest = longest_step(flow.inputs, begin, end)
                grades = grades_within(plain, x, begin, end, size) * (watch is None)
                # A state that its own past feeds is small only for as long as that is.
                grades = np.maximum(
                    grades, grades_within(flow, x, begin, end, size).clip(max=RELATIVE)
                )
                for step in steps(
                    plain, x, begin, end, size, longest=longest, watch=watch, grades=grades
                ):
                    pace.step(step.time, step.state)
                    past.ends.append(step.time)
                    past.paths.append(step.path())
                    states += map(past, wanted[len(states) : wanted.searchsorted(step.time)])
                    if np.abs(x := step.state).max() > ENDLESS:
                        raise Runaway
            states += map(past, wanted[len(states) : wanted.searchsorted(end, "right")])
            past.forget(end - flow.delay)
    except Runaway:
        pass
    except SolverError:
        check_domain(flow, lambda times: past(times[0])[None], max(past.ends, default=0.0), x, size)
        raise
    return np.vstack([states, np.full((len(wanted) - len(states), flow.size), np.nan)])

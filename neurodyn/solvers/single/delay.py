"""Flows whose units see the state as it was a fixed time ago: z = C x(t − delay) + …"""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.forms.form import Form
from neurodyn.core.resources import progress
from neurodyn.core.systems.real import Flow
from neurodyn.solvers.single.bends import BendWatch
from neurodyn.solvers.single.integrate import (
    ENDLESS,
    MOST_STEPS,
    TOLERANCE,
    longest_step,
    refined_run,
    run_breakpoints,
    steps,
)
from neurodyn.solvers.single.pace import Pace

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


class _DelayedWatch(BendWatch):
    """The drives follow the past, which may have moved within what is now a single step."""

    def __init__(self, form: Form, error: Array, past: _Past, delay: float) -> None:
        super().__init__(form, error)
        self.past, self.delay = past, delay

    def seen(self, times: Array, states: Array) -> Array:
        return np.array([self.past(time - self.delay) for time in times])

    def landmarks(self, begin: float, end: float) -> Array:
        first, last = (bisect_left(self.past.ends, time - self.delay) for time in (begin, end))
        return np.asarray(np.add(self.past.ends[first:last], self.delay))


def _by_steps(flow: Flow, start: Array, wanted: Array, size: Array) -> tuple[Array, Array]:

    form, until, past = flow.form, wanted[-1], _Past(start)
    assert form
    plain = Flow(lambda time, x: form(time, x, past(time - flow.delay)), flow.size)
    watch = _DelayedWatch(form, TOLERANCE * size, past, flow.delay)
    breakpoints = run_breakpoints(flow, until)
    echoes = np.concatenate(
        [np.arange(0, until, flow.delay), breakpoints, breakpoints + flow.delay]
    )
    x, states, pace = start, [start], Pace(start, size, breakpoints, MOST_STEPS)
    for begin, end in pairwise(np.unique(echoes[echoes <= until])):
        progress.get()("Integrating", begin / until)
        if end - begin > 1e-13 * end:
            longest = longest_step(form.inputs, begin, end)
            for step in steps(plain, x, begin, end, size, longest=longest, watch=watch):
                pace.step(step.time, step.state)
                past.ends.append(step.time)
                past.paths.append(step.path())
                if np.abs(x := step.state).max() > ENDLESS:
                    states += map(past, wanted[len(states) : wanted.searchsorted(step.time)])
                    lost = np.full((len(wanted) - len(states), flow.size), np.nan)
                    return wanted, np.vstack([states, lost])
        states += map(past, wanted[len(states) : wanted.searchsorted(end, "right")])
        past.forget(end - flow.delay)
    return wanted, np.array(states)


def integrate_delayed(flow: Flow, start: Array, wanted: Array) -> Array:
    """By the method of steps: within one delay the past is a known input."""

    if wanted[-1] > MOST_LAPS * flow.delay:
        raise InputError(
            "until",
            f"= {wanted[-1]:g} is over {MOST_LAPS:,} delays; shorten the run, or drop so small a "
            "delay.",
        )
    if len(wanted) == 1:
        return start[None]
    return refined_run(flow, start, wanted[-1], partial(_by_steps, flow, start, wanted))[1]

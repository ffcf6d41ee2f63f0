"""Flows with white noise added to their rates, by Strang splitting.

A step is half its kick, the flow without noise, and the other half. The flow is taken by Bogacki
and Shampine's pair of orders 3 and 2, in shorter pieces wherever its error or a unit's bend asks.
"""

from bisect import bisect_right
from itertools import pairwise

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.forms.blocks import apply
from neurodyn.core.resources import progress
from neurodyn.core.systems.real import Flow
from neurodyn.core.systems.scales import scales_of
from neurodyn.solvers.single.bends import Bends
from neurodyn.solvers.single.integrate import ENDLESS, run_breakpoints

MOST_STEPS = 5_000_000
_TOLERANCE = 1e-5  # per step, of a state's scale
_DROWNED = 0.02  # the share of a step's kick below which an error cannot matter
_MOST_HALVINGS = 12


def _unit_rate(flow: Flow, leak: float) -> float:
    """How fast the units can change what the states do.

    A steep bend counts only as far as the noise resolves it: the time in which its whole swing
    moves a drive as far as the noise does.
    """
    form = flow.form
    assert form
    m, into, out_of = len(form.drive), form.drive.magnitudes().on_x, form.rate.magnitudes().on_a
    steepest = np.maximum(*(form.slopes(np.full(m, z)) for z in (0.0, 1e-3)))
    by_slope = float(np.max(apply(out_of, steepest * apply(into, np.ones(flow.size)))))
    if into is None or out_of is None or form.where(lambda kind: kind.high == np.inf).any():
        return by_slope
    swing = apply(
        into, apply(out_of, np.ptp(form.values(np.outer([-9e9, 9e9], np.ones(m))), axis=0))
    )
    by_noise = float(
        np.max(swing**2 / (apply(into**2, np.asarray(flow.noise) ** 2) + 1e-300 * (1 + swing**2)))
    )
    return min(by_noise, max(by_slope, 30 * leak if form.jumps else 0))


def noise_step(flow: Flow, until: float, longest: float = np.inf) -> float:
    """A tenth of the shortest time that the network or its inputs can have, and within its delay."""
    assert flow.form
    leak = float(np.max(apply(flow.form.rate.magnitudes().on_x, np.ones(flow.size))))
    periods = [source.period for source in flow.inputs if source.period]
    shortest = min([1 / (leak + _unit_rate(flow, leak)), *periods])
    step = min(0.1 * shortest, flow.delay or np.inf, longest)
    if until > MOST_STEPS * step:
        raise InputError(
            "until",
            f"= {until:g} takes over {MOST_STEPS:,} noisy steps of {step:.3g}; shorten the run.",
        )
    return float(step)


class NoisyRuns:
    """Rows of states on their way from `starts`, which are also their past before time 0."""

    def __init__(self, flow: Flow, starts: Array, seed: int) -> None:
        assert flow.form
        self.flow, self.form, self.generator = flow, flow.form, np.random.default_rng(seed)
        self.scales, self.states, self.time = scales_of(flow, starts=starts), starts, 0.0
        self.bends = Bends(flow.form, _TOLERANCE * self.scales.size / 10)
        self.times, self.past = [-flow.delay, 0.0], [starts, starts]

    def keep(self, rows: Array) -> None:
        self.states, self.past = self.states[rows], [states[rows] for states in self.past]

    def _seen(self, time: float, x: Array) -> Array:
        if not self.flow.delay:
            return x
        time -= self.flow.delay
        k = min(max(bisect_right(self.times, time), 1), len(self.times) - 1)
        share = (time - self.times[k - 1]) / (self.times[k] - self.times[k - 1])
        return np.asarray(self.past[k - 1] + share * (self.past[k] - self.past[k - 1]))

    def _rate(self, time: float, x: Array) -> tuple[Array, Array]:
        u = self.form.inputs_at(time)
        z, a = self.form.units(self._seen(time, x), u)
        return self.form.rate(x, a, u), z

    def _drifted(self, x: Array, begin: float, end: float, kick: Array, halvings: int = 0) -> Array:
        h = end - begin
        margin = 4 * np.spacing(end)  # the inputs are read on this side of a breakpoint
        k1, z1 = self._rate(begin + margin, x)
        k2, z2 = self._rate(begin + h / 2, x + h / 2 * k1)
        k3, _ = self._rate(begin + 0.75 * h, x + 0.75 * h * k2)
        after: Array = x + h / 9 * (2 * k1 + 3 * k2 + 4 * k3)
        k4, z4 = self._rate(end - margin, after)
        error = h / 72 * np.abs(6 * k2 + 8 * k3 - 5 * k1 - 9 * k4)
        rough = np.any(error > _TOLERANCE * self.scales.at(x) + _DROWNED * kick, axis=1)
        # Where the kicks outrun the flow they sample the bends, and no step can pass one unseen.
        if (driven := np.any(np.abs(after - x) > 3 * kick, axis=1)).any():
            rough |= driven & self.bends.hidden(np.array([z1, z2, z4]))
        if halvings == _MOST_HALVINGS or not rough.any():
            return after
        if not self.flow.delay:  # the others need no second try, but the past has a row for each
            x = x[rough]
        half = self._drifted(x, begin, begin + h / 2, kick, halvings + 1)
        half = self._drifted(half, begin + h / 2, end, kick, halvings + 1)
        after[slice(None) if self.flow.delay else rough] = half
        return after

    def step_to(self, time: float) -> None:
        """No input may have a breakpoint before `time`, nor may that be over a delay ahead."""
        kick = self.flow.noise * np.sqrt((time - self.time) / 2)
        before, after = kick * self.generator.standard_normal((2, *self.states.shape))
        with np.errstate(all="ignore"):
            self.states = self._drifted(self.states + before, self.time, time, kick) + after
        self.time = time
        if self.flow.delay:
            self.times.append(time)
            self.past.append(self.states)
            if self.times[len(self.times) // 2] < time - self.flow.delay:
                del self.past[: len(self.times) // 2], self.times[: len(self.times) // 2]


def integrate_noisy(flow: Flow, start: Array, wanted: Array, seed: int) -> Array:
    """The state at each wanted time. Once it has run away, the rest are NaN."""
    until, runs = wanted[-1], NoisyRuns(flow, start[None], seed)
    step, breakpoints = noise_step(flow, until), run_breakpoints(flow, until)
    stops = np.union1d(wanted, [*breakpoints, *np.minimum(breakpoints + flow.delay, until)])
    states = np.full((len(stops), flow.size), np.nan)
    states[0] = start
    for k, (begin, end) in enumerate(pairwise(stops), 1):
        progress.get()("Following noisy runs", begin / until)
        for time in np.linspace(begin, end, int(np.ceil((end - begin) / step)) + 1)[1:]:
            runs.step_to(time)
        if not np.abs(runs.states).max() < ENDLESS:
            break
        states[k] = runs.states[0]
    return np.asarray(states[np.searchsorted(stops, wanted)])

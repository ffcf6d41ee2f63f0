"""Batches under changing inputs. Each input becomes two extra states, so the kernels see no time."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from math import gcd, lcm

import numpy as np
from scipy import sparse

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.forms.affine import Affine, linear
from neurodyn.core.forms.blocks import picks
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.rules import Rule
from neurodyn.core.resources import progress
from neurodyn.core.signals import Signal, Sine, Times, breakpoints_between
from neurodyn.core.systems.real import Flow, Map
from neurodyn.core.systems.scales import Scales, scales_of
from neurodyn.solvers.batch import BatchSolver

_MOST_CYCLES = 64  # periods of any one input in their common period

MOST_PERIODS = 3_000_000  # of a sine in one run
_STRETCH = 261.8  # periods at most between readings, so that a stretch stays within its steps


def generator(source: Signal, begin: float, end: float) -> tuple[Array, Array, Array]:
    """Between two breakpoints a signal is u in (u, w)' = M·(u, w) + m. Returns M, m and (u, w) at `begin`."""
    span = end - begin
    if isinstance(source, Sine) and source.start < begin + span / 2 < source.steady_from:
        omega, since = 2 * np.pi * source.frequency, begin - source.start
        turn = np.array([[-source.damping, omega], [-omega, -source.damping]])
        w = (
            source.amplitude
            * np.exp(-source.damping * since)
            * np.cos(omega * since + np.radians(source.phase))
        )
        return turn, -turn[:, 0] * source.offset, np.array([source(begin), w])
    early, late = source(begin + span / 4), source(end - span / 4)
    # w is the change in this time, which many legs share.
    unit = 16.0 ** np.round(np.log2(span) / 4)
    slope = 2 * (late - early) / span
    return (
        np.array([[0, 1 / unit], [0, 0]]),
        np.zeros(2),
        np.array([1.5 * early - 0.5 * late, slope * unit]),
    )


def without_time(form: Form, begin: float, end: float) -> tuple[Form, Array]:
    """The form between two breakpoints of its inputs, with their generators as last states; and those states."""
    n, p = form.size, len(form.inputs)
    turns, pushes, states = zip(
        *(generator(source, begin, end) for source in form.inputs), strict=True
    )
    turning = sparse.block_diag(list(map(sparse.csr_array, turns)))
    rate = Affine(np.concatenate(pushes), turning @ picks(range(n, n + 2 * p), n + 2 * p))
    u = linear(on_x=picks(range(n, n + 2 * p, 2), n + 2 * p))
    return replace(form, readout=None).with_states(rate, u), np.concatenate(states)


def with_generators(scales: Scales, inputs: tuple[Signal, ...]) -> Scales:
    reach = np.repeat([max(map(abs, source.extremes)) or 1.0 for source in inputs], 2)
    return scales.extended(np.column_stack([-reach, reach]), reach, 0 * reach)


def common_period(inputs: tuple[Signal, ...]) -> tuple[float, float]:
    """The period with which all inputs repeat, and the first multiple of it from which they do."""
    changing = [source for source in inputs if source.changes]
    periods = [source.period or 0.0 for source in changing if source.steady_from == np.inf]
    if len(periods) < len(changing) or not all(periods):
        raise InputError(
            "",
            "This is not defined while the input changes with time, unless it is periodic; "
            "make the input constant or periodic, or simulate instead.",
        )
    ratios = [Fraction(period / periods[0]).limit_denominator(_MOST_CYCLES) for period in periods]
    common = Fraction(lcm(*(r.numerator for r in ratios)), gcd(*(r.denominator for r in ratios)))
    if common / min(ratios) > _MOST_CYCLES or any(
        abs(r * periods[0] / p - 1) > 1e-9 for r, p in zip(ratios, periods, strict=True)
    ):
        raise InputError(
            "",
            f"The input changes with time and has no common period within {_MOST_CYCLES} "
            "of its quickest cycles; put its frequencies in a simple ratio, or simulate instead.",
        )
    period = float(common) * periods[0]
    latest = max(source.periodic_from for source in changing)
    return period, period * np.ceil(max(0, latest) / period)


@dataclass(frozen=True, eq=False)
class Passage(Rule):
    """The map that carries states from time `begin` to `end`."""

    flow: Flow
    scales: Scales
    begin: float
    end: float
    step_limit: int = BatchSolver.step_limit
    known: dict[bytes, BatchSolver] = field(default_factory=dict)  # by the generators' equations

    takes_rows = True

    @property
    def size(self) -> int:
        return self.flow.size

    def leg(self, begin: float, end: float) -> tuple[BatchSolver, Array]:
        """The solver between two breakpoints, and the generators' states at the first."""
        assert self.flow.form
        generators = [generator(source, begin, end) for source in self.flow.inputs]
        key = b"".join(turn.tobytes() + push.tobytes() for turn, push, _ in generators)
        if key not in self.known:
            form = without_time(self.flow.form, begin, end)[0]
            self.known[key] = BatchSolver(
                Flow(form), with_generators(self.scales, self.flow.inputs), self.step_limit
            )
        return self.known[key], np.concatenate([state for _, _, state in generators])

    def across(self, states: Array, begin: float, end: float) -> Array:
        """Infinite where a run diverges, and NaN where it could not be followed."""
        solver, extra = self.leg(begin, end)
        joined = np.column_stack([states, np.tile(extra, (len(states), 1))])
        return solver.ends(joined, end - begin, 1e-11, escaped=np.inf)[:, : self.flow.size]

    @cached_property
    def _breakpoints(self) -> Array:
        return breakpoints_between(self.flow.inputs, self.begin, self.end)

    def __call__(self, time: Times, x: Array) -> Array:
        states = np.atleast_2d(x)
        for begin, end in pairwise(self._breakpoints):
            states = self.across(states, begin, end)
        return states.reshape(x.shape)


def integrate_many_periods(flow: Flow, start: Array, wanted: Array) -> tuple[Array, Array]:
    """One run through so many periods of its input that SciPy would take minutes."""
    from neurodyn.solvers.single.integrate import refined_run

    # Times off any regular grid, so that a plot shows the wave's envelope and not an alias of it.
    scattered = np.random.default_rng(0).uniform(0, wanted[-1], 3000)
    times = np.union1d(breakpoints_between(flow.inputs, 0.0, wanted[-1]), [*wanted, *scattered])
    for wave in (source for source in flow.inputs if isinstance(source, Sine)):
        begin, end = max(wave.start, 0.0), min(wave.steady_from, wanted[-1])
        if (end - begin) * wave.frequency > MOST_PERIODS:
            raise InputError(
                "until",
                f"= {wanted[-1]:g} is over {MOST_PERIODS:,} periods of an input; end the run before "
                f"t = {begin + MOST_PERIODS / wave.frequency:.3g}.",
            )
        times = np.union1d(times, np.arange(begin, end, _STRETCH / wave.frequency))
    scales = scales_of(flow)

    def run(size: Array) -> tuple[Array, Array]:
        own = replace(scales, size=np.minimum(scales.size, size), origin=start)
        passage = Passage(flow, own, 0.0, wanted[-1])
        states = np.full((len(times), flow.size), np.nan)
        states[0] = start
        for k, (begin, end) in enumerate(pairwise(times)):
            progress.get()("Integrating", begin / times[-1])
            after = passage.across(states[[k]], begin, end)[0]
            if np.isinf(after).any():
                break
            if np.isnan(after).any():
                raise SolverError(
                    f"The solver cannot pass t = {begin:g}. If the state chatters across a jump of "
                    "sign or step, use tanh or unipolar with a high gain instead."
                )
            states[k + 1] = after
        return times, states

    return refined_run(flow, start, wanted[-1], run)


def stroboscopic(flow: Flow, scales: Scales, step_limit: int) -> tuple[Map, Passage]:
    """The map over one period of the inputs, and the passage from time 0 to where it takes over."""
    period, first = common_period(flow.inputs)
    strobe = Map(
        Passage(flow, scales, first, first + period, step_limit),
        names=flow.names,
        bounds=scales.bounds,
        state_unit=flow.state_unit,
        hidden=flow.hidden,
        step=period,
        notes=[
            f"The state is sampled once in each period of the input, {period:.6g}; "
            "a step is one period."
        ],
    )
    return strobe, Passage(flow, scales, 0.0, first, step_limit)

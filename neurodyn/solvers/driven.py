"""Batches under changing inputs. Each input becomes two extra states, so the kernels see no time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from math import ceil, gcd, lcm

import numpy as np
from scipy import sparse

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.forms.affine import Affine, linear
from neurodyn.core.forms.blocks import picks
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.rules import PythonRule, Rule
from neurodyn.core.resources import progress
from neurodyn.core.signals import Signal, Sine, Times, breakpoints_between
from neurodyn.core.systems.real import Flow, Map, RealSystem
from neurodyn.core.systems.scales import Scales, scales_of
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.implicit.single import longest_step
from neurodyn.solvers.walls.gaps import NO_WALLS, Walls

_MOST_CYCLES = 64  # periods of any one input in their common period
_MOST_ITERATES = 1000  # of a map in that period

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


@dataclass(frozen=True, eq=False)
class Legs:
    """A rule between the breakpoints of its inputs, with their generators as last states."""

    rule: Rule
    known: dict[bytes, Rule] = field(default_factory=dict)  # by the generators' equations

    def __call__(self, begin: float, end: float) -> tuple[Rule, Array]:
        """The rule with no time in it, and the generators' states at `begin`."""
        if not self.rule.inputs:
            return self.rule, np.zeros(0)
        generators = [generator(source, begin, end) for source in self.rule.inputs]
        turns, pushes, states = zip(*generators, strict=True)
        if (key := b"".join(part.tobytes() for part in (*turns, *pushes))) not in self.known:
            self.known[key] = self._without_time(turns, np.concatenate(pushes))
        return self.known[key], np.concatenate(states)

    def _without_time(self, turns: Sequence[Array], push: Array) -> Rule:
        rule, n = self.rule, self.rule.size
        size = n + len(push)
        turning = sparse.block_diag(list(map(sparse.csr_array, turns)))
        if not isinstance(rule, Form):  # whose one input is its clock
            return PythonRule(lambda _, y: np.append(rule(y[n], y[:n]), turns[0] @ y[n:]), size)
        rate = Affine(push, turning @ picks(range(n, size), size))
        return replace(rule, readout=None).with_states(
            rate, linear(on_x=picks(range(n, size, 2), size))
        )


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
            "make the input constant or periodic, give the `period` of equations that use t, or "
            "simulate instead.",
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
    walls: Walls = NO_WALLS
    known: dict[Rule, BatchSolver] = field(default_factory=dict)

    takes_rows = True
    is_plain = False

    @property
    def size(self) -> int:
        return self.flow.size

    @property
    def roughness(self) -> float:
        return 0.0 if self.flow.dynamics.is_explicit else 1e-8

    @cached_property
    def _longest(self) -> float:
        return longest_step(self.flow.dynamics, None, self.end)

    @cached_property
    def _legs(self) -> Legs:
        return Legs(self.flow.dynamics)

    def leg(self, begin: float, end: float) -> tuple[BatchSolver, Array]:
        """The solver between two breakpoints, and the generators' states at the first."""
        if not self.flow.dynamics.is_explicit:
            solver = BatchSolver(
                self.flow, self.scales, self.step_limit, begin=begin, longest=self._longest
            )
            return solver, np.zeros(0)
        rule, generators = self._legs(begin, end)
        if rule not in self.known:
            scales = with_generators(self.scales, self.flow.inputs)
            self.known[rule] = BatchSolver(Flow(rule), scales, self.step_limit, walls=self.walls)
        return self.known[rule], generators

    def across(self, states: Array, begin: float, end: float) -> Array:
        """Infinite where a run diverges, and NaN where it could not be followed."""
        solver, extra = self.leg(begin, end)
        joined = np.column_stack([states, np.tile(extra, (len(states), 1))])
        return solver.ends(joined, end - begin, 1e-11, escaped=np.inf)[:, : self.flow.size]

    @cached_property
    def _breakpoints(self) -> Array:
        inputs = self.flow.inputs if self.flow.dynamics.is_explicit else ()
        return breakpoints_between(inputs, self.begin, self.end)

    def __call__(self, time: Times, x: Array) -> Array:
        states = np.atleast_2d(x)
        for begin, end in pairwise(self._breakpoints):
            states = self.across(states, begin, end)
        return states.reshape(x.shape)

    def visited(self, x: Array) -> Array:
        """The states on the way from x, as rows."""
        path = [x[None]]
        for begin, end in pairwise(self._breakpoints):
            solver, extra = self.leg(begin, end)
            batch = solver.launch(np.append(path[-1][-1], extra)[None])
            steps = solver.advance(batch, end - begin, 1e-11, steps=20_000, record=True, task="")[1]
            path.append(steps[0, :, : self.size])
        return np.vstack(path)


@dataclass(frozen=True, eq=False)
class Iterates(Rule):
    """The same for a driven map, from step `begin` to step `end`."""

    system: Map
    begin: int
    end: int
    walls: Walls = NO_WALLS

    takes_rows = True
    is_plain = False

    @property
    def size(self) -> int:
        return self.system.size

    def __call__(self, time: Times, x: Array) -> Array:
        system = self.walls.within(self.system)
        with np.errstate(all="ignore"):
            y = self.walls.with_gaps(x)
            for k in range(self.begin, self.end):
                y = system.circle.wrapped(system(k * system.step, y))
            return self.walls.coded(y)


def integrate_many_periods(flow: Flow, start: Array, wanted: Array) -> tuple[Array, Array]:
    """One run through so many periods of its input that SciPy would take minutes."""
    from neurodyn.solvers.single.integrate import refined_run, steps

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
    scales = scales_of(flow, starts=None if flow.network else start[None])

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
                if not flow.network:  # SciPy's run can say which line failed
                    list(steps(flow, states[k], begin, end, own.size))
                raise SolverError(
                    f"The solver cannot pass t = {begin:g}. If the state chatters across a jump of "
                    "sign or step, use tanh or unipolar with a high gain instead."
                )
            states[k + 1] = after
        return times, states

    return refined_run(flow, start, wanted[-1], run)


def _whole_steps(system: Map) -> tuple[int, int]:
    """The least number of a map's steps that spans whole periods, and the first multiple of it to use."""
    period, first = (time / system.step for time in common_period(system.inputs))
    ratio = Fraction(period).limit_denominator(_MOST_CYCLES)
    if abs(ratio / period - 1) > 1e-9 or ratio.numerator > _MOST_ITERATES:
        raise InputError(
            "",
            f"The input changes with time, and does not repeat after a whole number of up to "
            f"{_MOST_ITERATES:,} steps; change its period, or simulate instead.",
        )
    return ratio.numerator, ratio.numerator * ceil(first / ratio.numerator - 1e-9)


def strobe_period(system: RealSystem) -> float:
    """In a flow's time or a map's steps."""
    return _whole_steps(system)[0] if isinstance(system, Map) else common_period(system.inputs)[0]


def stroboscopic(
    system: RealSystem, scales: Scales, step_limit: int, walls: Walls
) -> tuple[Map, Rule]:
    """The map over one period of the inputs, and the passage from time 0 to where it takes over."""
    rules: list[Rule]
    if isinstance(system, Flow):
        period, first = common_period(system.inputs)
        rules = [
            Passage(system, scales, *span, step_limit, walls)
            for span in ((first, first + period), (0.0, first))
        ]
    else:
        assert isinstance(system, Map)
        steps, begin = _whole_steps(system)
        rules = [Iterates(system, *span, walls) for span in ((begin, begin + steps), (0, begin))]
        period = steps
    strobe = Map(
        rules[0],
        names=system.names,
        bounds=scales.bounds,
        state_unit=system.state_unit,
        hidden=system.hidden,
        hidden_start=system.hidden_start,
        angles=system.angles,
        groups=system.groups,
        step=period,
        notes=[
            *system.notes,
            f"The state is sampled once in each period of the input, {period:.6g}; "
            "a step is one period.",
        ],
    )
    return strobe, rules[1]

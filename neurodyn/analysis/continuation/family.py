"""A system as a function of one or two parameters.

Curves see the parameters as shares s of their ranges, the states as u = (x − centre)/scale, and a
flow's time in units of its slowest time constant.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from neurodyn.analysis.continuation.series import ANYWHERE, Rough, Series, series_of
from neurodyn.analysis.flows.preparation import Prepared, prepare
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.signals import Signal, Step
from neurodyn.core.systems.bounds import random_starts
from neurodyn.core.systems.real import Flow, RealSystem, real_system_of
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.delay_line import DelayLine
from neurodyn.solvers.driven import stroboscopic
from neurodyn.solvers.smallness import PLAIN
from neurodyn.solvers.walls.search import written_planes

MOST_STATES = 300
_LOOKS = 40  # places at which a series is tested, where a function may use its parameter in any way
# These stand for the parameters, as inputs.
_MARKS: tuple[Signal, ...] = (Step(start=1.25), Step(start=2.5))
_TAME = {"linear", "product", "quotient", "square", "sqrt", "power", "log", "log1p"}
_BEYOND = 1e-4  # of a scale: past a wall by this much, a state is not just where branches cross it
_NO_INPUTS = np.zeros(0)


@dataclass(frozen=True)
class Axis:
    """A parameter and its range."""

    name: str
    low: float
    high: float

    @property
    def logarithmic(self) -> bool:
        return self.low * self.high > 0 and max(self.high / self.low, self.low / self.high) > 5

    def values(self, s: Array) -> Array:
        if self.logarithmic:
            return np.where(s == 1, self.high, self.low * (self.high / self.low) ** s)
        return np.asarray(self.low + s * (self.high - self.low))

    def value(self, s: float) -> float:
        return float(self.values(np.array(s)))

    def _is_zero(self, value: float, error: float) -> bool:
        return self.low <= 0 <= self.high and abs(value) < error * (self.high - self.low)

    def located(self, s: float, error: float = 1e-8) -> float:
        """The value of an event, which is zero if it cannot be told from that."""
        value = self.value(s)
        return 0.0 if self._is_zero(value, error) else value

    def text(self, value: float, digits: int = 4) -> str:
        """With as many more digits as a narrow range needs."""
        more = np.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low))
        return "0" if self._is_zero(value, 1e-7) else f"{value:.{digits + int(max(more, 0))}g}"


class Slopes(NamedTuple):
    """The rule at rows of scaled states."""

    values: Array  # [row, rate]
    by_state: Array  # [row, rate, state]
    by_parameter: Array  # [row, rate, parameter]


def _line_size(system: RealSystem) -> int:
    line = DelayLine(system, 1)
    return line.length * len(line.sources) if system.delay else 0


@dataclass(frozen=True, eq=False)
class Family:
    """`build` takes a value for each axis. A delay has a line of `sections`, or with 0 is left out."""

    build: Callable[..., Model]
    axes: tuple[Axis, ...]
    by_function: bool = False  # whether `build` is a user's own
    sections: int = 4
    beyond: Array | None = None  # equilibria outside bounds that are a guess
    whole: "tuple[Family, int, float] | None" = None  # of which this is a line, and what is held
    _prepared: dict[tuple[float, ...], Prepared] = field(default_factory=dict, init=False)

    def line(self, held: int, share: float) -> "Family":
        """Along one of two parameters."""
        return replace(self, axes=(self.axes[1 - held],), whole=(self, held, share))

    @cached_property
    def without_delays(self) -> "Family":
        """It has the same equilibria, and far fewer states."""
        if not self.stated.delay or self.stated.is_driven:
            return self
        if self.whole:
            return self.whole[0].without_delays.line(*self.whole[1:])
        return replace(self, sections=0)

    def delay_at(self, *s: float) -> float:
        return self._stated(s).delay

    def _built(self, *values: float | Signal) -> RealSystem:
        try:
            return real_system_of(self.build(*values))
        except InputError as error:
            raise self._placed(error, values) from None

    def _placed(self, error: InputError, values: Sequence[object]) -> InputError:
        """An error at the end of a range is the range's."""
        ends = (a for a, value in zip(self.axes, values, strict=True) if value in (a.low, a.high))
        if not (axis := next(ends, None)):
            return error
        value = values[self.axes.index(axis)]
        return InputError("range", f"takes {axis.name} to {value:g}; narrow it. There: {error}")

    @cached_property
    def _marked(self) -> RealSystem | None:
        """The equations with the parameters as inputs, if they can be built so."""
        form = self.stated.form
        if self.whole or not (form and (form.origins or self.by_function)) or self.stated.inputs:
            return None
        try:
            system = self._built(*_MARKS[: len(self.axes)])
        except Exception:  # a delay cannot be an input, and a user's function may need a number
            return None
        return (
            system if system.form and set(system.inputs) == set(_MARKS[: len(self.axes)]) else None
        )

    @property
    def is_transparent(self) -> bool:
        """Whether it is known what the parameters do. A function could do anything between two values."""
        return not self.by_function or self._marked is not None

    @cached_property
    def _opened(self) -> RealSystem | None:
        """The marked equations, if the parameters pass through functions that could hide a narrow
        feature between the nodes of a series. Those then stay units of the form, and exact."""
        if not ((marked := self._marked) and marked.form and self.stated.form):
            return None
        gained = Counter(marked.form.activations) - Counter(self.stated.form.activations)
        return marked if set(gained) - _TAME else None

    def _stated(self, s: Sequence[float] | Array) -> RealSystem:
        if self.whole:
            return self.whole[0]._stated(np.insert(np.asarray(s, dtype=float), *self.whole[1:]))
        values = self.values_at(np.clip(s, 0, 1)).tolist()
        if opened := self._opened:
            return opened.holding([values[_MARKS.index(source)] for source in opened.inputs])
        return self._built(*values)

    @cached_property
    def stated(self) -> RealSystem:
        """As the model gives it, with its delays and inputs."""
        if self.whole:
            return self.whole[0].stated
        return self._built(*(axis.value(ANYWHERE) for axis in self.axes))

    def _model_at(self, s: Array) -> RealSystem:
        """Just beside a value at which a delay or a drive is zero, as it would vanish there."""
        system, usual = self._stated(s), self.stated
        if (_line_size(system), system.is_driven) != (_line_size(usual), usual.is_driven):
            system = self._stated(s + np.where(s < 1, 1e-6, -1e-6))
        if isinstance(system, Flow) and system.delay and not self.sections:
            return system.replace(rule=system.dynamics, delay=0.0, taps=None, reader=None)
        return system

    def prepared(self, *s: float) -> Prepared:
        """A rule that runs in Python may read what `build` last set, so it is built for each use."""
        if s in self._prepared:
            return self._prepared[s]
        system = self._model_at(np.array(s))
        if system.network and system.network.jumps:
            raise InputError(
                "", "Continuation needs activations without jumps; use tanh with a high gain."
            )
        try:
            prepared = prepare(system, sections=self.sections)
        except InputError as error:
            raise self._placed(error, self.values_at(np.array(s)).tolist()) from None
        if system.form:
            self._prepared[s] = prepared
        return prepared

    def solver(self, *s: float) -> BatchSolver:
        return self.prepared(*s).solver

    @cached_property
    def middle(self) -> BatchSolver:
        return self.whole[0].middle if self.whole else self.solver(*[ANYWHERE] * len(self.axes))

    @property
    def system(self) -> RealSystem:
        """With neither delays nor time in it. It serves for names, angles and the kind of system."""
        return self.middle.system

    @cached_property
    def bounds(self) -> Array:
        """A box around those of the systems at the ends of the ranges and between them."""
        if self.whole:
            return self.whole[0].bounds
        ends = [self.middle, *(self.solver(*s) for s in product((0.0, 1.0), repeat=len(self.axes)))]
        if len({end.system.size for end in ends}) > 1:
            raise InputError("range", "changes the number of states; keep it away from 0.")
        if self.system.size > MOST_STATES:
            raise InputError(
                "", f"Continuation takes up to {MOST_STATES} states; sweep the basins instead."
            )
        corners = np.vstack([end.scales.bounds.T for end in ends])
        if self.beyond is not None:
            corners = np.vstack([corners, self.system.completed(self.beyond)])
        return np.column_stack([corners.min(axis=0), corners.max(axis=0)])

    @cached_property
    def centre(self) -> Array:
        return np.asarray(self.bounds.mean(axis=1))

    @cached_property
    def scale(self) -> Array:
        return np.asarray(np.ptp(self.bounds, axis=1) / 2)

    @property
    def time(self) -> float:
        return self.middle.scales.slow if self.system.is_flow else 1.0

    @cached_property
    def accuracy(self) -> float:
        """Of a Jacobian's entries, as a share of them."""
        return self.system.dynamics.jacobian_error

    @cached_property
    def rounding(self) -> float:
        """Of a scaled state."""
        return 1e-15 * float(1 + np.abs(self.centre / self.scale).max())

    def values_at(self, shares: Array) -> Array:
        """Of the parameters, which run along the last axis."""
        return np.stack([axis.values(shares[..., k]) for k, axis in enumerate(self.axes)], axis=-1)

    def states(self, u: Array) -> Array:
        return np.asarray(self.centre + u * self.scale)

    def scaled(self, x: Array) -> Array:
        return np.asarray((self.system.completed(x) - self.centre) / self.scale)

    def gap(self, u: Array, origin: Array) -> Array:
        """u − origin, the short way round."""
        return np.asarray(self.system.circle.wrapped((u - origin) * self.scale) / self.scale)

    def charted(self, u: Array) -> Array:
        """The same for all whole turns of an angle."""
        return self.system.circle.charted(u * self.scale, self.scale)

    def system_at(self, s: Array) -> RealSystem:
        """As `solver` has it, but without its scales, which are dear."""
        system = self._model_at(s).forgiving()
        if system.delay:
            system = DelayLine(system, self.sections).system(self.bounds[: system.size])
        if system.is_driven:
            scales = replace(self.middle.scales, slow=self._own_times[0], fast=self._own_times[1])
            return stroboscopic(system, scales, BatchSolver.step_limit, self.middle.walls)[0]
        return system.after_inputs()

    def quick_solver(self, s: float) -> BatchSolver:
        """At any share of the range, on the scales of its middle."""
        at = np.array([s])
        if not self.series:
            return replace(self.middle, system=self.system_at(at))
        form, system = self.series.with_entries(self.series.entries(at)), self.system
        own = type(system)(form, names=system.names, angles=system.angles)
        return replace(self.middle, system=own)

    @cached_property
    def _own_times(self) -> tuple[float, float]:
        period = self.prepared(*[ANYWHERE] * len(self.axes)).period
        return self.middle.scales.slow * period, period / 100

    @cached_property
    def series(self) -> Series | None:
        if self.whole:
            whole, held, share = self.whole
            return whole.series and whole.series.holding(held, share)
        if not (form := self.system.form):
            return None
        looks = _LOOKS if (form.origins or self.by_function) and not self._marked else 0
        states = random_starts(self.bounds, 5, np.random.default_rng(0))
        try:
            return series_of(lambda s: self.system_at(s).form, len(self.axes), states, looks)
        except Rough:
            if form.origins or self.stated.delay:  # these may use their parameter in any way
                return None
            raise InputError(
                "parameter",
                "does not change the system smoothly, as with rounded parts; use [sweep] instead.",
            ) from None

    def _rule(self, x: Array, s: Array, sloped: bool) -> tuple[Array, Array]:
        jacobians = np.zeros(0)
        if self.series:
            compiled = self.series.at(s)
            values = compiled.rates(x, _NO_INPUTS)
            jacobians = compiled.jacobians(x, _NO_INPUTS, self.scale) if sloped else jacobians
        else:
            rule = self.system_at(s).dynamics
            values = rule(0.0, x)
            jacobians = rule.jacobians(0.0, x, self.scale) if sloped else jacobians
        if sloped:
            jacobians = jacobians * self._by_scales
        is_flow = self.system.is_flow
        return (values * self.time if is_flow else values - self.centre) / self.scale, jacobians

    @cached_property
    def _by_scales(self) -> Array:
        return np.asarray(self.time * self.scale / self.scale[:, None])

    def values(self, u: Array, s: Array) -> Array:
        """The scaled rates or next states, at rows of u."""
        return self.values_at_states(self.states(u), s)

    def values_at_states(self, x: Array, s: Array) -> Array:
        """The same at states in their own units, as scaling would round a tiny one away."""
        return self._rule(x, s, False)[0]

    def jacobians(self, u: Array, s: Array) -> Array:
        return self._rule(self.states(u), s, True)[1]

    @cached_property
    def _nudge(self) -> float:
        """Of a parameter. It must not blur a kink that the parameter itself passes."""
        if not self.series:
            return 1e-6
        return 1e-5 if self.series.form.is_smooth else 2e-8

    def slopes(self, u: Array, s: Array) -> Slopes:
        return self.slopes_at_states(self.states(u), s)

    def slopes_at_states(self, x: Array, s: Array) -> Slopes:
        """Where each value of a parameter needs a model built, its difference is one-sided."""
        values, by_state = self._rule(x, s, True)
        by_parameter = np.empty((*x.shape, len(s)))
        for k, way in enumerate(np.diag(np.where(s < 0.5, 1.0, -1.0))):
            step = way * self._nudge
            ahead = self.values_at_states(x, s + step)
            behind = self.values_at_states(x, s - step) if self.series else values
            change = ahead - behind if self.system.is_flow else self.gap(ahead, behind)
            by_parameter[:, :, k] = change / (step[k] * (2 if self.series else 1))
        return Slopes(values, by_state, by_parameter)

    def motion(self, u: Array, values: Array) -> Array:
        """What vanishes at rest."""
        return values if self.system.is_flow else self.gap(values, u)

    def drives(self, u: Array, s: Array) -> Array:
        """Of the units that have a bend, at one state."""
        if not self.series:
            return np.zeros(0)
        return np.asarray(self.series.at(s).units(self.states(u), _NO_INPUTS)[0][self._bending])

    @cached_property
    def _bending(self) -> Array:
        assert self.series
        form = self.series.form
        return form.where(lambda kind: kind.bends and kind.high < np.inf and not kind.periodic)

    @cached_property
    def levels(self) -> list[Array]:
        """For each state, in order, those of its walls and those at which a factor of it vanishes."""
        walls, n = self.middle.walls.normals, self.system.size
        normals = np.vstack(
            [np.pad(walls, [(0, 0), (0, n - walls.shape[1])]), written_planes(self.system.dynamics)]
        )
        alone = normals[np.count_nonzero(normals, axis=1) == 1]
        return [np.unique(1 / column[column != 0]) for column in alone.T]

    def is_out_of_reach(self, u: Array) -> bool:
        """Whether a state, or any row, lies beyond a wall that no run from within the bounds crosses."""
        x, walls, margin = self.states(u), self.middle.walls, _BEYOND * self.scale
        is_population = (self.middle.grades != PLAIN) & (self.bounds[:, 0] >= 0)
        corners = walls.normals[..., None] * self.bounds[: walls.normals.shape[1]]
        encloses = corners.max(axis=2).sum(axis=1) <= 1 + 1e-12
        return bool(
            np.any(is_population & (x < -margin)) or np.any(encloses & (walls.gaps(x) < -_BEYOND))
        )

    def divisors(self, x: Array, s: Array) -> Array:
        """Of the rule's quotients, at rows of states in their own units."""
        if not (self.series and (compiled := self.series.at(s)).divides):
            return np.zeros((len(x), 0))
        partners = np.asarray(self.series.form.partners)[compiled.quotients]
        return np.asarray(compiled.units(x, _NO_INPUTS)[1][:, partners])

"""Flows and maps: a rule, with the names, units and defaults that go with it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.core import checks
from neurodyn.core.checks import Array, Matrix, Names, Values
from neurodyn.core.errors import InputError
from neurodyn.core.forms.blocks import Block, apply, picks, to_dense
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.rules import PythonRule, Rule
from neurodyn.core.forms.taps import History, Taps, on_every_state
from neurodyn.core.model import Model, System
from neurodyn.core.signals import Clock, Signal, Times
from neurodyn.core.systems.angles import Angles
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.by_name import Groups, box_of, per_state, places
from neurodyn.core.systems.periodicity import check_angles, check_period

PYTHON_READINGS = 500  # the fewest steps in a run of a Python rule, which may hide events


@dataclass(frozen=True, eq=False, repr=False)
class RealSystem(System):
    """What flows and maps, whose states are real numbers, have in common.

    `rule` is a Form or a Python function. Give `size` or `names`. `bounds` is where its starts are
    drawn from, and `start` and `until` are the defaults of a single run. `angles` names the states
    that wrap, and `noise` is the strength of the white noise on each rate, or of each step's kick.

    Each analysis traces a Python function into a Form, unless `trace` is false or that cannot be done.
    """

    rule: Rule | Callable[..., ArrayLike]
    size: int = 0
    names: Names = ()
    bounds: Values = None
    start: Values = None
    until: float | None = None
    signals: Names = ()  # the names of the form's read-outs
    energy: Callable[[Array], Array] | None = None
    time_unit: str = ""
    state_unit: str = ""
    hidden: int = 0  # last states that starts may leave out, such as amplifiers' poles; they are 0
    hidden_start: Block | Callable[[Array], Array] = None  # or else this gives them from the others
    notes: Sequence[str] = ()
    noise: Values = None
    angles: Names = ()
    period: float | None = None  # with which a rule that uses time repeats
    trace: bool = True
    groups: Groups = field(default_factory=dict)
    reader: Taps | None = None  # whose rule reads the signals, if the rule itself does not

    is_flow: ClassVar[bool]
    neutral: ClassVar[float]  # the eigenvalue of a mode that neither grows nor decays

    def __post_init__(self) -> None:
        if not callable(self.rule):
            raise InputError("rule", f"must be a function, got {checks.shown(self.rule)}.")
        if isinstance(self.rule, Rule):
            size = self.rule.size
        elif self.size or len(self.names):
            size = checks.count("size", self.size or len(self.names))
        else:
            raise InputError("size", "is missing; give the number of states, or their names.")
        names = checks.names("names", self.names if len(self.names) else None, size)
        self._keep(size=size, names=names, signals=tuple(self.signals) or names)
        listed = [self.angles] if isinstance(self.angles, str) else self.angles
        turning = [places("angles", name, names, self.groups).ravel() for name in listed]
        self._keep(
            angles=tuple(names[i] for i in np.unique(np.concatenate([[], *turning])).astype(int))
        )
        if self.bounds is not None or len(self.angles) == size > 0:
            self._keep(
                bounds=box_of(
                    {} if self.bounds is None else self.bounds, names, self.groups, self._circles
                )
            )
        if self.start is not None and not callable(self.start):
            self._keep(start=per_state("start", self.start, names, self.groups))
        if self.noise is not None:
            noise = per_state("noise", self.noise, names, self.groups)
            if noise.min() < 0:
                raise InputError("noise", f"must not be negative, got {noise.min():g}; correct it.")
            self._keep(noise=noise if noise.any() else None)

    def system(self) -> Self:
        """A Python function is traced anew each time, since what it reads may have changed."""
        if isinstance(self.rule, Rule):
            return self
        system = (
            self._traced() if checks.flag("trace", self.trace) else self._untraced(self.dynamics)
        )
        system.check()
        return system

    def _traced(self) -> Self:
        from neurodyn.core.expressions.tracing import traced  # only Python rules need all that

        assert isinstance(self.dynamics, PythonRule)
        found = traced(self.dynamics, Clock(self.period), self.delay, self.bounds)
        return self._untraced(found) if isinstance(found, Rule) else self.with_form(*found)

    def _untraced(self, rule: Rule) -> Self:
        assert isinstance(rule, PythonRule)
        why = rule.why_slow or "`trace` is off"
        note = (
            f"The rule runs in Python, up to a thousand times slower than compiled, because {why}."
        )
        rule = replace(rule, inputs=(Clock(self.period),) if self.period else ())
        return self.replace(rule=rule, notes=[*self.notes, note])

    def with_form(self, form: Form, taps: Taps | None) -> Self:
        return self.replace(rule=form)

    def check(self) -> None:
        """Refuse angles and a period with which the rule does not repeat."""
        rule = self.dynamics.forgiving()
        if self.angles:
            check_angles(rule, self.circle, self.names, self.bounds, self.is_flow)
        if self.period:
            check_period(rule, self.period, self.bounds)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size} states)"

    @cached_property
    def dynamics(self) -> Rule:
        """`rule` behind the interface that forms and Python functions share."""
        if isinstance(self.rule, Rule):
            return self.rule
        return PythonRule(self.rule, self.size, takes_time=self.is_flow, takes_past=self.delay > 0)

    @cached_property
    def circle(self) -> Angles:
        """For comparing states, some of which may be angles."""
        own = np.flatnonzero(np.isin(self.names, self.angles)) if self.angles else np.zeros(0, int)
        lifts, given = to_dense(picks(own, self.size)), len(self.given_names)
        return Angles(own, self.completed(lifts[:, :given]) if np.all(own < given) else lifts)

    @property
    def form(self) -> Form | None:
        """For methods that need to see inside the rule."""
        return self.rule if isinstance(self.rule, Form) else None

    @property
    def network(self) -> Form | None:
        """The form, if its weights show its sizes and time constants."""
        return self.form if self.dynamics.is_network else None

    @property
    def inputs(self) -> tuple[Signal, ...]:
        return self.dynamics.inputs

    @property
    def is_driven(self) -> bool:
        """Whether some input changes with time."""
        return any(source.changes for source in self.inputs)

    # Only a flow can have these.
    @property
    def edges(self) -> Sequence[float]:
        return ()

    @property
    def delay(self) -> float:
        """The longest, if there are several."""
        return 0.0

    @property
    def tapped(self) -> Taps | None:
        return None

    @property
    def free(self) -> int:
        """How many first states the bounds hold. The inner nodes of a circuit go where those send them."""
        return len(self.given_names) if callable(self.hidden_start) else self.size

    def completed(self, starts: Array) -> Array:
        if starts.shape[-1] == self.size:
            return starts
        if callable(self.hidden_start):
            return np.concatenate([starts, self.hidden_start(starts)], axis=-1)
        if self.hidden_start is not None:
            return np.concatenate([starts, apply(self.hidden_start, starts)], axis=-1)
        return np.pad(starts, [(0, 0)] * (starts.ndim - 1) + [(0, self.size - starts.shape[-1])])

    def usual_start(self) -> Array:
        start = self.start() if callable(self.start) else self.start
        return np.zeros(self.size) if start is None else np.array(start)

    @property
    def _circles(self) -> Array:
        """The bounds of the angles, and NaN for the other states."""
        angles = set(self.angles)
        return np.outer([1.0 if name in angles else np.nan for name in self.names], [-np.pi, np.pi])

    def box_of(self, bounds: Values) -> Array:
        """The bounds that an analysis was given. A table leaves the other states as they are."""
        usual = self._circles if self.bounds is None else self.bounds
        return box_of(bounds, self.given_names, self.groups, usual)

    def __call__(self, time: Times, x: Array) -> Array:
        """The derivative or the next state, at one state or at each row of x."""
        return self.dynamics(time, x)

    def jacobian(self, time: float, x: Array, scale: Array) -> Matrix:
        """Analytic for a form. For a Python rule, central differences at a share of `scale`."""
        return self.dynamics.jacobian(time, x, scale)

    def motion(self, x: Array) -> Array:
        """What vanishes at rest: the derivative, or the move that a map makes."""
        raise NotImplementedError

    def change(self, after: Array, before: Array) -> Array:
        """From one value of the rule to another. A map's are states, which may be angles."""
        return after - before if self.is_flow else self.circle.gap(after, before)

    def growth_rates(self, eigenvalues: Array) -> Array:
        """How fast each mode grows, per unit of time or per step."""
        raise NotImplementedError

    def input_time(self, times: Times) -> Times:
        """When the inputs are read, at these times of a run."""
        return times

    def read(self, times: Times, states: Array, history: History | None = None) -> Array:
        if (reader := self.reader) is None:
            return self.dynamics.read(self.input_time(times), states)
        states = states[..., : len(self.given_names)]
        if history is None or not len(reader.sources):
            tapped = np.concatenate([states, states[..., reader.sources]], axis=-1)
        else:
            tapped = reader.joined(np.asarray(times), states, history)
        return reader.rule.read(self.input_time(times), tapped)

    def energy_of(self, states: Array) -> Array | None:
        return self.energy(states) if self.energy else None

    def _changed(self, change: Callable[[Rule], Rule]) -> Self:
        rule = change(self.dynamics)
        return self if rule is self.dynamics else self.replace(rule=rule)

    def forgiving(self) -> Self:
        """The same system, with NaN wherever a Python rule raises, as it may outside its domain.

        An analysis probes states that no run visits. It must have called the rule itself once, so
        that a rule that always fails still shows its error.
        """
        return self._changed(lambda rule: rule.forgiving())

    def holding(self, u: ArrayLike) -> Self:
        """The same system with its inputs fixed at u."""
        return self._changed(lambda rule: rule.holding(np.asarray(u))) if self.inputs else self

    def after_inputs(self) -> Self:
        """The same system once its inputs are done. Each must tend to a value."""
        return self.holding(np.array([source.final for source in self.inputs]))


def _takes_past(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind(0, 0, 0)
    except TypeError:
        return False
    return True


@dataclass(frozen=True, eq=False, repr=False)
class Flow(RealSystem):
    """dx/dt = rule(t, x). List in `edges` any times at which a Python rule jumps.

    With a `delay` the rule is rule(t, x, past), and `past` is the state that long ago. Give the
    `period` of a rule that repeats in time, unless only sines and cosines of time are in it.

    >>> pendulum = Flow(lambda t, x: [x[1], -np.sin(x[0]) - x[1]], names=["angle", "speed"])
    """

    edges: Sequence[float] = ()
    delay: float = 0.0  # with which a form's units see the state, unless there are `taps`
    taps: Taps | None = None
    takes_delay: bool = (
        False  # whether one delay on all units would mean anything: true of networks
    )

    is_flow = True
    neutral = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.rule, Rule):
            period = checks.optional_positive("period", self.period)
            self._keep(delay=checks.number("delay", self.delay, least=0), period=period)
            if self.delay and not _takes_past(self.rule):
                raise InputError(
                    "delay", "needs a rule of (t, x, past), where past is the state that long ago."
                )

    def with_form(self, form: Form, taps: Taps | None) -> Self:
        return self.replace(rule=form, taps=taps, delay=float(taps.delays.max()) if taps else 0.0)

    @cached_property
    def tapped(self) -> Taps | None:
        """The rule with its delays open. `dynamics` takes the past to be the present."""
        if not self.delay:
            return None
        return self.taps or on_every_state(self.dynamics, self.delay)

    def _changed(self, change: Callable[[Rule], Rule]) -> Self:
        flow = super()._changed(change)
        if flow is self or not self.taps:
            return flow
        return flow.replace(taps=replace(self.taps, rule=change(self.taps.rule)))

    def motion(self, x: Array) -> Array:
        return self.dynamics(0.0, x)

    def growth_rates(self, eigenvalues: Array) -> Array:
        return np.asarray(eigenvalues.real)


@dataclass(frozen=True, eq=False, repr=False)
class Map(RealSystem):
    """x[k+1] = rule(x[k]). Time counts steps; a form's inputs are read at k·step.

    >>> logistic = Map(lambda x: 3.2 * x * (1 - x), size=1, bounds=[0, 1])
    """

    time_unit: str = "steps"
    step: float = 1.0

    is_flow = False
    neutral = 1.0

    def motion(self, x: Array) -> Array:
        return self.circle.gap(self.dynamics(0.0, x), x)

    def growth_rates(self, eigenvalues: Array) -> Array:
        return np.asarray(np.log(np.maximum(np.abs(eigenvalues), 1e-300)))

    def input_time(self, times: Times) -> Times:
        return times * self.step


def model_of(given: object) -> Model:
    if not isinstance(given, Model):
        raise InputError(
            "model",
            f"must be a model or a system, got {checks.shown(given)}; wrap weights in "
            "Automaton or Continuous, and a function in Flow or Map.",
        )
    return given


def system_of(model: Model) -> Automaton | Flow | Map:
    """A model's system, which must have a state."""
    system = model_of(model).system()
    if not isinstance(system, Automaton | Flow | Map):
        raise InputError(
            "",
            "A feedforward net has no state to follow; give it `feedback` or a `lag`, or predict.",
        )
    return system


def real_system_of(model: Model) -> Flow | Map:
    system = system_of(model)
    if isinstance(system, Automaton):
        raise InputError(
            "", "This needs real-valued states, and an automaton has none; use basins."
        )
    return system


def changing_input() -> InputError:
    return InputError(
        "",
        "This is not defined while the input changes with time; "
        "make the input constant, or simulate instead.",
    )

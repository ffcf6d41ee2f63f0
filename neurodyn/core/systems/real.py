"""Flows and maps: a rule, with the names, units and defaults that go with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.core import checks
from neurodyn.core.checks import Array, Matrix, Names, Values
from neurodyn.core.errors import InputError
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.blocks import Block, apply
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.rules import PythonRule, Rule
from neurodyn.core.model import Model, System
from neurodyn.core.signals import Signal, Times
from neurodyn.core.systems.automaton import Automaton

PYTHON_READINGS = 500  # the fewest steps in a run of a Python rule, which may hide events


@dataclass(frozen=True, eq=False)
class Feedforward(System):
    """A form with no state: its read-out is a function of its inputs alone."""

    form: Form

    @property
    def size(self) -> int:
        return 0

    @property
    def names(self) -> Names:
        return ()

    @property
    def readout(self) -> Affine:
        assert self.form.readout
        return self.form.readout

    def __call__(self, inputs: Array) -> Array:
        nothing = np.zeros((*inputs.shape[:-1], 0))
        return self.readout(nothing, self.form.units(nothing, inputs)[1], inputs)


@dataclass(frozen=True, eq=False, repr=False)
class RealSystem(System):
    """What flows and maps, whose states are real numbers, have in common.

    `rule` is a Form or a Python function. Give `size` or `names`. `bounds` is where its starts are
    drawn from, and `start` and `until` are the defaults of a single run.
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
    hidden_start: Block = None  # or else a matrix that gives them from the other states
    notes: Sequence[str] = ()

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
        if self.bounds is not None:
            self._keep(bounds=checks.bounds("bounds", self.bounds, size))
        if self.start is not None and not callable(self.start):
            self._keep(start=checks.vector("start", self.start, size))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size} states)"

    @cached_property
    def dynamics(self) -> Rule:
        """`rule` behind the interface that forms and Python functions share."""
        if isinstance(self.rule, Rule):
            return self.rule
        return PythonRule(self.rule, self.size, takes_time=self.is_flow)

    @property
    def form(self) -> Form | None:
        """For methods that need to see inside the rule."""
        return self.rule if isinstance(self.rule, Form) else None

    @property
    def inputs(self) -> tuple[Signal, ...]:
        return self.dynamics.inputs

    @property
    def is_driven(self) -> bool:
        """Whether some input changes with time."""
        return any(source.changes for source in self.inputs)

    # Only a flow can have these three.
    @property
    def edges(self) -> Sequence[float]:
        return ()

    @property
    def delay(self) -> float:
        return 0.0

    @property
    def noise(self) -> Array | None:
        return None

    def completed(self, starts: Array) -> Array:
        if starts.shape[-1] == self.size:
            return starts
        if self.hidden_start is not None:
            return np.concatenate([starts, apply(self.hidden_start, starts)], axis=-1)
        return np.pad(starts, [(0, 0)] * (starts.ndim - 1) + [(0, self.size - starts.shape[-1])])

    def usual_start(self) -> Array:
        start = self.start() if callable(self.start) else self.start
        return np.zeros(self.size) if start is None else np.array(start)

    def __call__(self, time: Times, x: Array) -> Array:
        """The derivative or the next state, at one state or at each row of x."""
        return self.dynamics(time, x)

    def jacobian(self, time: float, x: Array, scale: Array) -> Matrix:
        """Analytic for a form. For a Python rule, central differences at a share of `scale`."""
        return self.dynamics.jacobian(time, x, scale)

    def motion(self, x: Array) -> Array:
        """What vanishes at rest: the derivative, or the move that a map makes."""
        raise NotImplementedError

    def growth_rates(self, eigenvalues: Array) -> Array:
        """How fast each mode grows, per unit of time or per step."""
        raise NotImplementedError

    def input_time(self, times: Times) -> Times:
        """When the inputs are read, at these times of a run."""
        return times

    def read(self, times: Times, states: Array) -> Array:
        return self.dynamics.read(self.input_time(times), states)

    def energy_of(self, states: Array) -> Array | None:
        return self.energy(states) if self.energy else None

    def _with_rule(self, rule: Rule) -> Self:
        return self if rule is self.dynamics else self.replace(rule=rule)

    def forgiving(self) -> Self:
        """The same system, with NaN wherever a Python rule raises, as it may outside its domain.

        An analysis probes states that no run visits. It must have called the rule itself once, so
        that a rule that always fails still shows its error.
        """
        return self._with_rule(self.dynamics.forgiving())

    def holding(self, u: ArrayLike) -> Self:
        """The same system with its inputs fixed at u."""
        return self._with_rule(self.dynamics.holding(np.asarray(u))) if self.inputs else self

    def after_inputs(self) -> Self:
        """The same system once its inputs are done. Each must tend to a value."""
        return self.holding(np.array([source.final for source in self.inputs]))


@dataclass(frozen=True, eq=False, repr=False)
class Flow(RealSystem):
    """dx/dt = rule(t, x). List in `edges` any times at which a Python rule jumps.

    >>> pendulum = Flow(lambda t, x: [x[1], -np.sin(x[0]) - x[1]], names=["angle", "speed"])
    """

    edges: Sequence[float] = ()
    delay: float = 0.0  # with which a form's units see the state
    noise: Array | None = None  # the strength of the white noise on each derivative
    takes_delay: bool = False  # whether such a delay would mean anything: true of networks

    is_flow = True
    neutral = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.form and (self.delay or self.noise is not None):
            key = "delay" if self.delay else "noise"
            raise InputError(key, "cannot be given to a Python rule; use a Continuous network.")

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
        return np.asarray(self.dynamics(0.0, x) - x)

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


def stepped(model: Model, step: float) -> Map:
    """The finite-step version of a flow by Euler's method, x[k+1] = x[k] + step·x'.

    It approaches the flow as the step shrinks, and goes unstable when the step is too large. A
    Python rule is taken not to depend on time.
    """
    flow = system_of(model)
    if not isinstance(flow, Flow):
        raise InputError("step", "applies to flows, and this model already moves in steps.")
    if flow.delay or flow.noise is not None:
        raise InputError(
            "step", "applies to flows with no delay and no noise; remove one or the other."
        )
    step = checks.number("step", step, positive=True)
    return Map(
        flow.dynamics.euler_step(step),
        names=flow.names,
        bounds=flow.bounds,
        start=flow.start,
        signals=flow.signals,
        energy=flow.energy,
        state_unit=flow.state_unit,
        hidden=flow.hidden,
        step=step,
    )

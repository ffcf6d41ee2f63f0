"""Flows and maps: a rule, with the names, units and defaults that go with it."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from neurodyn.core import checks
from neurodyn.core.blocks import compact, to_sparse
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.form import Form
from neurodyn.core.signals import Signal

if TYPE_CHECKING:
    from neurodyn.core.automaton import Automaton

System: TypeAlias = "Automaton | RealSystem"
PYTHON_READINGS = 500  # the fewest steps in a run of a Python rule, which may hide events


class Model:
    """A frozen description in the user's terms. Every analysis starts from its `system()`."""

    def system(self) -> "System | Feedforward":
        raise NotImplementedError

    def replace(self, **changes: Any) -> Self:
        """A copy with some values changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def _keep(self, **checked: Any) -> None:
        for key, value in checked.items():
            object.__setattr__(self, key, value)


@dataclass(frozen=True, eq=False)
class Feedforward:
    """A form with no state: its read-out is a function of its inputs alone."""

    form: Form

    def system(self) -> "Feedforward":
        return self

    def __call__(self, inputs: Array) -> Array:
        assert self.form.readout
        nothing = np.zeros((*inputs.shape[:-1], 0))
        return self.form.readout(nothing, self.form.units(nothing, inputs)[1], inputs)


def differences(ahead: Array, here: Array, behind: Array) -> Array:
    """Central differences, or the smaller side's where the other spans a jump, as `x % 1` has."""
    forward, backward = ahead - here, here - behind
    smaller = np.where(np.abs(forward) < np.abs(backward), forward, backward)
    jumps = np.abs(forward - backward) > 1e3 * np.abs(smaller).max()
    return np.where(jumps, smaller, (forward + backward) / 2)


def system_of(model: object) -> System:
    if not hasattr(model, "system"):
        raise InputError(
            "model",
            f"must be a model or a system, got {checks.shown(model)}; wrap weights in "
            "Automaton or Continuous, and a function in Flow or Map.",
        )
    system: System | Feedforward = model.system()
    if isinstance(system, Feedforward):
        raise InputError(
            "",
            "A feedforward net has no state to follow; give it `feedback` or a `lag`, or predict.",
        )
    return system


@dataclass(frozen=True, eq=False, repr=False)
class RealSystem(Model):
    """What flows and maps, whose states are real numbers, have in common.

    `rule` is a Form or a Python function. Give `size` or `names`. `bounds` is where its starts are
    drawn from, and `start` and `until` are the defaults of a single run.
    """

    rule: Any
    size: int = 0
    names: Sequence[str] = ()
    bounds: Values = None
    start: Values = None
    until: float | None = None
    signals: Sequence[str] = ()  # the names of the form's read-outs
    energy: Callable[[Array], Array] | None = None
    time_unit: str = ""
    state_unit: str = ""
    hidden: int = 0  # last states that starts may leave out, such as amplifiers' poles; they are 0
    hidden_start: Any = None  # or else a matrix that gives them from the other states
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not callable(self.rule):
            raise InputError("rule", f"must be a function, got {checks.shown(self.rule)}.")
        if self.form:
            size = len(self.form.rate)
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

    @property
    def form(self) -> Form | None:
        return self.rule if isinstance(self.rule, Form) else None

    @property
    def inputs(self) -> tuple[Signal, ...]:
        return self.form.inputs if self.form else ()

    @property
    def given_names(self) -> Sequence[str]:
        """The states that a start gives."""
        return self.names[: self.size - self.hidden]

    def completed(self, starts: Array) -> Array:
        """Starts with their hidden states added."""
        if starts.shape[-1] == self.size:
            return starts
        if self.hidden_start is not None:
            return np.concatenate([starts, (self.hidden_start @ starts.T).T], axis=-1)
        return np.pad(starts, [(0, 0)] * (starts.ndim - 1) + [(0, self.size - starts.shape[-1])])

    def usual_start(self) -> Array:
        start = self.start() if callable(self.start) else self.start
        return np.zeros(self.size) if start is None else np.array(start)

    def _call_python(self, time: float, x: Array) -> Any:
        raise NotImplementedError

    def __call__(self, time: Any, x: Array) -> Array:
        """The derivative or the next state, at one state or at each row of x."""
        if self.form:
            return self.form(time, x)
        if getattr(self, "takes_rows", False):
            return np.asarray(self.rule(np.atleast_2d(x))).reshape(x.shape)
        if x.ndim == 2:
            return np.array([self(time, row) for row in x]).reshape(x.shape)
        result = np.array(self._call_python(time, x.copy()), dtype=float)
        if result.size != self.size:
            raise InputError(
                "rule",
                f"returned {result.size} values for {self.size} states; return one for each.",
            )
        return result.reshape(self.size)

    def jacobian(self, time: float, x: Array, scale: Array) -> Any:
        """Analytic for a form. For a Python rule, central differences at a share of `scale`."""
        if self.form:
            return self.form.jacobian(time, x)
        nudge = 1e-6 * scale + 1e-9 * np.abs(x)
        ahead, behind = self(time, x + np.diag(nudge)), self(time, x - np.diag(nudge))
        return differences(ahead, self(time, x), behind).T / nudge

    def read(self, times: Any, states: Array) -> Array:
        """The named signals at the given times and states."""
        return self.form.read(times, states) if self.form else states

    def forgiving(self) -> Self:
        """The same system, with NaN wherever a Python rule raises, as it may outside its domain.

        An analysis probes states that no run visits. It must have called the rule itself once, so
        that a rule that always fails still shows its error.
        """

        def rule(*arguments: float | Array) -> Values:
            try:
                return self.rule(*arguments)
            except Exception:
                return np.full(self.size, np.nan)

        return self if self.form else self.replace(rule=rule)

    def holding(self, u: Array) -> Self:
        """The same system with its inputs fixed at u."""
        return self.replace(rule=self.form.holding(u)) if self.form and self.inputs else self


@dataclass(frozen=True, eq=False, repr=False)
class Flow(RealSystem):
    """dx/dt = rule(t, x). List in `edges` any times at which a Python rule jumps.

    >>> pendulum = Flow(lambda t, x: [x[1], -np.sin(x[0]) - x[1]], names=["angle", "speed"])
    """

    edges: Sequence[float] = ()
    delay: float = 0.0  # with which a form's units see the state
    noise: Array | None = None  # the strength of the white noise on each derivative
    takes_delay: bool = False  # whether such a delay would mean anything: true of networks

    def system(self) -> "Flow":
        return self

    def _call_python(self, time: float, x: Array) -> Any:
        return self.rule(time, x)


@dataclass(frozen=True, eq=False, repr=False)
class Map(RealSystem):
    """x[k+1] = rule(x[k]). Time counts steps; a form's inputs are read at k·step.

    >>> logistic = Map(lambda x: 3.2 * x * (1 - x), size=1, bounds=[0, 1])
    """

    step: float = 1.0
    takes_rows: bool = False  # whether a Python rule maps many states at once

    def system(self) -> "Map":
        return self

    def _call_python(self, time: float, x: Array) -> Any:
        return self.rule(x)


def stepped(model: object, step: float) -> Map:
    """The finite-step version of a flow, x[k+1] = x[k] + step·x'.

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
    rule: Any
    if flow.form:
        n = flow.size
        change = flow.form.rate.scaled(np.full(n, step))
        on_x = compact(to_sparse(change.on_x, (n, n)) + sparse.eye_array(n))
        rule = dataclasses.replace(flow.form, rate=dataclasses.replace(change, on_x=on_x))
    else:

        def rule(x: Array) -> Array:
            return x + step * flow(0.0, x)

    return Map(
        rule,
        names=flow.names,
        bounds=flow.bounds,
        start=flow.start,
        signals=flow.signals,
        energy=flow.energy,
        state_unit=flow.state_unit,
        hidden=flow.hidden,
        step=step,
    )

"""The right-hand side of a flow or map, whether it is a form or a Python function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.core.checks import Array, Matrix
from neurodyn.core.errors import InputError
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.signals import Signal, Times


def differences(ahead: Array, here: Array, behind: Array) -> Array:
    """Central differences, or the smaller side's where the other spans a jump, as `x % 1` has."""
    forward, backward = ahead - here, here - behind
    smaller = np.where(np.abs(forward) < np.abs(backward), forward, backward)
    jumps = np.abs(forward - backward) > 1e3 * np.abs(smaller).max()
    both = np.where(jumps, smaller, (forward + backward) / 2)
    return np.where(np.isnan(both), np.fmax(forward, backward), both)  # at the edge of a domain


class Rule(ABC):
    """Gives the derivative or the next state. The defaults are for one whose inside is unknown."""

    is_compiled: ClassVar[bool] = False  # whether the kernels run it, so that runs are cheap
    takes_rows: ClassVar[bool] = False  # whether many states cost about as much as one
    is_plain: ClassVar[bool] = True  # false if its value is the end of a whole run of another rule
    is_explicit: ClassVar[bool] = True  # false if each value has to be solved for
    jacobian_error: ClassVar[float] = 1e-8  # as a share of its entries
    inputs: tuple[Signal, ...] = ()
    is_network: bool = False  # whether its weights show its sizes and time constants

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of states."""

    @abstractmethod
    def __call__(self, time: Times, x: Array) -> Array:
        """The value at one state, or at each row of x."""

    def jacobian(self, time: float, x: Array, scale: Array) -> Matrix:
        """At one state, by central differences at a share of `scale`."""
        nudge = max(1e-6, self.roughness**0.5) * scale + 1e-9 * np.abs(x)
        values = self(time, np.vstack([x, x + np.diag(nudge), x - np.diag(nudge)]))
        ahead, behind = np.split(values[1:], 2)
        return differences(ahead, values[0], behind).T / nudge

    def jacobians(self, time: float, x: Array, scale: Array) -> Array:
        """At each row of x."""
        return np.array([to_dense(self.jacobian(time, row, scale)) for row in x])

    def read(self, time: Times, x: Array) -> Array:
        """The system's signals."""
        return x

    @property
    def roughness(self) -> float:
        """How far its values scatter beyond their rounding, in scales."""
        return 0.0

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def is_sparse(self) -> bool:
        """Whether the Jacobian comes as a sparse matrix."""
        return False

    @property
    def is_smooth(self) -> bool:
        """Whether it is known to have no kink and no jump."""
        return False

    @property
    def is_bounded(self) -> bool:
        """Whether it is known to be a leak and units whose outputs have limits."""
        return False

    @property
    def jumps(self) -> bool:
        """Whether it is known to be discontinuous."""
        return False

    def typical(self, x: Array) -> Array:
        """Those of these rows at which its time constants mean something, or others in their place."""
        return x

    def rest_from(self, x: Array) -> Array | None:
        """The equilibrium that it finds from x, if it has a quicker way than the general one.

        It is NaN if that way shows that there is none to be found from there.
        """
        return None

    def holding(self, u: Array) -> "Rule":
        """The same rule with its inputs fixed at u."""
        return self

    def forgiving(self) -> "Rule":
        """The same rule, with NaN wherever it would raise an error."""
        return self

    def reversed(self) -> "Rule":
        """A flow's rule with time running backwards. It must not depend on time."""
        return PythonRule(lambda time, x: -self(time, x), self.size)

    def euler_step(self, step: float) -> "Rule":
        """The map x + step·x' of a flow's rule."""
        return PythonRule(lambda x: x + step * self(0.0, x), self.size, takes_time=False)


@dataclass(frozen=True, eq=False)
class PythonRule(Rule):
    """A function of (time, x), of (time, x, past) or of x alone, that takes one state at a time."""

    function: Callable[..., ArrayLike]
    states: int
    takes_time: bool = True
    takes_past: bool = False
    forgives: bool = False
    inputs: tuple[Signal, ...] = ()  # its clock, if it repeats in time
    why_slow: str = ""  # what stopped it from being traced

    @property
    def size(self) -> int:
        return self.states

    def __call__(self, time: Times, x: Array, past: Array | None = None) -> Array:
        """With no `past`, that is taken to be the present."""
        if x.ndim == 2:
            pairs = zip(np.broadcast_to(time, len(x)).tolist(), x, strict=True)
            return np.array([self(*pair) for pair in pairs]).reshape(x.shape)
        given = [time, x.copy()] if self.takes_time else [x.copy()]
        if self.takes_past:
            given.append((x if past is None else past).copy())
        try:
            value = self.function(*given)
        except Exception:
            if not self.forgives:
                raise
            return np.full(self.size, np.nan)
        result = np.array(value, dtype=float)
        if result.size != self.size:
            raise InputError(
                "rule",
                f"returned {result.size} values for {self.size} states; return one for each.",
            )
        return result.reshape(self.size)

    def forgiving(self) -> "PythonRule":
        return replace(self, forgives=True)

    def holding(self, u: Array) -> "PythonRule":
        return replace(self, inputs=())

"""The state-space form that every built-in system shares.

    z  = C x + D a + F u(t) + d      a = f(z)      D strictly lower triangular
    x' = A x + B a + E u(t) + b      the derivative, or the next state
    y  = a linear read-out of x, a and u

States are rows, so everything here takes one state or a stack of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurodyn.core.checks import Array, Matrix, Sparse
from neurodyn.core.forms.activations import ACTIVATIONS, Activation, Function
from neurodyn.core.forms.affine import Affine, linear, stacked
from neurodyn.core.forms.blocks import (
    absolute,
    apply,
    is_dense,
    picks,
    scale_rows,
    to_dense,
    to_sparse,
)
from neurodyn.core.forms.rules import Rule
from neurodyn.core.signals import Signal, Times

SMALL = 200  # up to this many states, a dense Jacobian is quicker than a sparse one


@dataclass(frozen=True, eq=False)
class Form(Rule):
    """`drive` gives z, `rate` gives x', and `readout` gives y (the states, if it is absent)."""

    drive: Affine
    activations: tuple[str, ...]
    rate: Affine
    inputs: tuple[Signal, ...] = ()
    readout: Affine | None = None

    is_compiled = True
    takes_rows = True
    jacobian_error = 1e-14

    @property
    def size(self) -> int:
        return len(self.rate)

    @cached_property
    def depth(self) -> int:
        """The longest chain of units that feed one another through D."""
        if self.drive.on_a is None:
            return 1
        feeds = absolute(self.drive.on_a)
        reached: Array = np.ones(len(self.drive))
        depth = 0
        while reached.any():
            reached, depth = 1.0 * (apply(feeds, reached) > 0), depth + 1
        return depth

    @cached_property
    def _groups(self) -> dict[str, Array]:
        kinds = np.array(self.activations)
        return {kind: np.flatnonzero(kinds == kind) for kind in set(self.activations)}

    @property
    def jumps(self) -> bool:
        return any(ACTIVATIONS[kind].jumps for kind in self._groups)

    @property
    def is_linear(self) -> bool:
        return set(self._groups) <= {"linear"}

    @property
    def is_smooth(self) -> bool:
        return not any(ACTIVATIONS[kind].kinks for kind in self._groups)

    @property
    def is_bounded(self) -> bool:
        return all(ACTIVATIONS[kind].high < np.inf for kind in self._groups)

    def _each(self, function_of: Callable[[Activation], Function], z: Array) -> Array:
        if len(self._groups) == 1:
            return np.asarray(function_of(ACTIVATIONS[self.activations[0]])(z))
        result = np.empty_like(z)
        for kind, units in self._groups.items():
            result[..., units] = function_of(ACTIVATIONS[kind])(z[..., units])
        return result

    def values(self, z: Array) -> Array:
        """Every unit's output at its drive."""
        return self._each(lambda kind: kind.value, z)

    def slopes(self, z: Array) -> Array:
        return self._each(lambda kind: kind.slope, z)

    def where(self, test: Callable[[Activation], object]) -> Array:
        """Which units have an activation that passes the test."""
        marked = np.zeros(len(self.drive), dtype=bool)
        for kind, units in self._groups.items():
            marked[units] = bool(test(ACTIVATIONS[kind]))
        return marked

    def inputs_at(self, time: Times) -> Array:
        return np.array([source(time) for source in self.inputs], dtype=float).T

    def units(self, x: Array, u: Array) -> tuple[Array, Array]:
        """z and a. Each pass through D makes one more layer exact."""
        outside = z = self.drive(x, np.zeros(len(self.drive)), u)
        a = self.values(z)
        for _ in range(self.depth - 1):
            z = outside + apply(self.drive.on_a, a)
            a = self.values(z)
        return z, a

    def __call__(self, time: Times, x: Array, seen: Array | None = None) -> Array:
        """x'. Under a delay the units see `seen` in place of x."""
        u = self.inputs_at(time)
        return self.rate(x, self.units(x if seen is None else seen, u)[1], u)

    def read(self, time: Times, x: Array) -> Array:
        if self.readout is None:
            return x
        u = self.inputs_at(time)
        return self.readout(x, self.units(x, u)[1], u)

    @cached_property
    def is_sparse(self) -> bool:
        n = len(self.rate)
        blocks = (self.drive.on_x, self.rate.on_x, self.rate.on_a)
        return n > SMALL and not any(is_dense(block) and block.size > n * n / 4 for block in blocks)

    @cached_property
    def _matrices(self) -> tuple[Matrix, Matrix, Matrix, Sparse]:
        """A, B, C and D."""
        n, m = len(self.rate), len(self.drive)
        convert = to_sparse if self.is_sparse else to_dense
        return (
            convert(self.rate.on_x, (n, n)),
            convert(self.rate.on_a, (n, m)),
            convert(self.drive.on_x, (m, n)),
            to_sparse(self.drive.on_a, (m, m)),
        )

    def jacobian(self, time: float, x: Array, scale: Array | None = None) -> Matrix:
        """∂x'/∂x at one state, by the chain rule. It needs no `scale`."""
        a, b, c, d = self._matrices
        slopes = self.slopes(self.units(x, self.inputs_at(time))[0])
        if self.depth == 1 and not self.is_sparse:  # a diagonal block needs no matrix product
            if self.drive.on_x is not None and self.drive.on_x.ndim == 1:
                return a + b * (slopes * self.drive.on_x)
            if self.rate.on_a is not None and self.rate.on_a.ndim == 1:
                return a + scale_rows(c, slopes * self.rate.on_a)
        through = scale_rows(c, slopes)
        for _ in range(self.depth - 1):
            through = scale_rows(c + d @ through, slopes)
        return a + b @ through

    def _changed(self, change: Callable[[Affine], Affine], inputs: tuple[Signal, ...]) -> "Form":
        readout = None if self.readout is None else change(self.readout)
        return Form(change(self.drive), self.activations, change(self.rate), inputs, readout)

    def holding(self, u: Array) -> "Form":
        return self._changed(lambda affine: affine.holding(u), ())

    def holding_constants(self) -> "Form":
        """The same form with only those inputs left that change."""
        changes = np.array([source.changes for source in self.inputs], dtype=bool)
        placed = picks(np.flatnonzero(changes), len(changes)).T
        u = Affine(self.inputs_at(0.0) * ~changes, on_u=placed if changes.any() else None)
        kept = tuple(source for source in self.inputs if source.changes)
        return self._changed(lambda affine: affine.substituted(u=u), kept)

    def reversed(self) -> "Form":
        return replace(self, rate=self.rate.scaled(-np.ones(self.size)))

    def euler_step(self, step: float) -> "Form":
        change = self.rate.scaled(np.full(self.size, step))
        return replace(self, rate=change + linear(on_x=np.ones(self.size)))

    def in_new_states(self, old: Affine, inverse: Matrix) -> "Form":
        """A flow's form in other states. `old` gives x from them, and `inverse` their rates from x'."""
        form = self._changed(lambda affine: affine.substituted(x=old), self.inputs)
        return replace(form, rate=form.rate.mixed(inverse))

    def with_states(self, rate: Affine, u: Affine | None = None) -> "Form":
        """With further states after its own, whose `rate` is a map of all the states.

        If `u` gives the inputs from the states too, no inputs are left.
        """
        x = linear(on_x=picks(range(self.size), self.size + len(rate)))
        inputs = self.inputs if u is None else ()
        form = self._changed(lambda affine: affine.substituted(x=x, u=u), inputs)
        return replace(form, rate=stacked(form.rate, rate))

    def restricted(self, states: Array, units: Array) -> "Form":
        """The form of these states and units alone, with no read-out."""
        own_states, own_units = picks(states, self.size), picks(units, len(self.drive))
        x, a = linear(on_x=own_states.T), linear(on_a=own_units.T)
        return Form(
            self.drive.mixed(own_units).substituted(x, a),
            tuple(self.activations[k] for k in units),
            self.rate.mixed(own_states).substituted(x, a),
            self.inputs,
        )

    def linearised(self, x: Array, u: Array) -> "Form":
        """The form with no units that small changes of x and u obey."""

        def unshifted(affine: Affine) -> Affine:
            return Affine(np.zeros(len(affine)), *affine.blocks)

        layer = unshifted(self.drive).scaled(self.slopes(self.units(x, u)[0]))
        a = replace(layer, on_a=None)
        for _ in range(self.depth - 1):
            a = layer.substituted(a=a)
        unitless = replace(self, drive=Affine(np.zeros(0)), activations=())
        return unitless._changed(lambda affine: unshifted(affine).substituted(a=a), self.inputs)

    def coefficients(self) -> Array:
        """Every entry of d, C, D, b, A and B in one vector, for a form with no inputs."""
        parts = []
        for affine in (self.drive, self.rate):
            on_x = to_dense(affine.on_x, (len(affine), self.size))
            on_a = to_dense(affine.on_a, (len(affine), len(self.drive)))
            parts += [affine.offset, on_x.ravel(), on_a.ravel()]
        return np.concatenate(parts)

    def with_coefficients(self, entries: Array) -> "Form":
        n, m = self.size, len(self.drive)
        d, c, inner, b, a, out = np.split(entries, np.cumsum([m, m * n, m * m, n, n * n]))
        drive = Affine(d, c.reshape(m, n), None if self.drive.on_a is None else inner.reshape(m, m))
        return Form(drive, self.activations, Affine(b, a.reshape(n, n), out.reshape(n, m)))

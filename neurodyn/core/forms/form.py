"""The state-space form that every compiled system shares.

    z  = C x + D a + F u(t) + d      a = f(z)      D strictly lower triangular
    x' = A x + B a + E u(t) + b      the derivative, or the next state
    y  = a linear read-out of x, a and u

A product or quotient is a unit that also takes the output of an earlier unit, its partner.

States are rows, so everything here takes one state or a stack of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from neurodyn.core.checks import Array, Matrix, Sparse
from neurodyn.core.forms.affine import Affine, linear, stacked
from neurodyn.core.forms.blocks import (
    apply,
    is_dense,
    picks,
    scale_rows,
    to_dense,
    to_sparse,
)
from neurodyn.core.forms.operations import OPERATIONS, Function, Operation
from neurodyn.core.forms.rules import Rule
from neurodyn.core.signals import Signal, Times

if TYPE_CHECKING:
    from neurodyn.core.forms.compiled_form import Compiled

SMALL = 200  # up to this many states, a dense Jacobian is quicker than a sparse one


@dataclass(frozen=True, eq=False)
class Form(Rule):
    """`drive` gives z, `rate` gives x', and `readout` gives y (the states, if it is absent).

    A network's leak and weights show its sizes and time constants. General equations show neither,
    and have so many layers that the kernels evaluate them, even at a single state.
    """

    drive: Affine
    activations: tuple[str, ...]
    rate: Affine
    inputs: tuple[Signal, ...] = ()
    readout: Affine | None = None
    partners: Array | None = None  # each unit's, or −1
    origins: tuple[str, ...] = ()  # the line that each unit comes from
    is_network: bool = True

    is_compiled = True
    takes_rows = True
    jacobian_error = 1e-14

    @property
    def size(self) -> int:
        return len(self.rate)

    @cached_property
    def feeds(self) -> Sparse:
        """Entry (i, j) is above zero if unit j acts on unit i."""
        m = len(self.drive)
        return sparse.csr_array(
            abs(to_sparse(self.drive.on_a, (m, m))) + self._to_partners(np.ones(m))
        )

    def _to_partners(self, factors: Array) -> Sparse:
        """The matrix with each unit's factor in its partner's column."""
        m = len(self.drive)
        if self.partners is None:
            return sparse.csr_array((m, m))
        paired = np.flatnonzero(self.partners >= 0)
        return sparse.csr_array((factors[paired], (paired, self.partners[paired])), (m, m))

    @cached_property
    def layers(self) -> Array:
        """For each unit, the longest chain of units that leads to it."""
        layers = np.zeros(len(self.drive), dtype=int)
        if self.drive.on_a is not None or self.partners is not None:
            reached = np.ones(len(layers), dtype=bool)
            while (reached := self.feeds @ reached > 0).any():
                layers += reached
        return layers

    @cached_property
    def depth(self) -> int:
        return 1 + int(self.layers.max(initial=0))

    @cached_property
    def _groups(self) -> dict[str, Array]:
        kinds = np.array(self.activations)
        return {kind: np.flatnonzero(kinds == kind) for kind in set(self.activations)}

    @property
    def jumps(self) -> bool:
        return any(OPERATIONS[kind].jumps for kind in self._groups)

    @property
    def is_linear(self) -> bool:
        return set(self._groups) <= {"linear"}

    @property
    def is_smooth(self) -> bool:
        return not any(OPERATIONS[kind].kinks for kind in self._groups)

    @property
    def is_bounded(self) -> bool:
        return self.is_network and all(OPERATIONS[kind].high < np.inf for kind in self._groups)

    def _each(
        self, function_of: Callable[[Operation], Function], z: Array, a: Array | None
    ) -> Array:
        if len(self._groups) == 1:
            return np.asarray(function_of(OPERATIONS[self.activations[0]])(z))
        result = np.empty_like(z)
        for kind, units in self._groups.items():
            given = [z[..., units]]
            if OPERATIONS[kind].by_partner:
                assert a is not None
                assert self.partners is not None
                given.append(a[..., self.partners[units]])
            result[..., units] = function_of(OPERATIONS[kind])(*given)
        return result

    def values(self, z: Array, a: Array | None = None) -> Array:
        """Every unit's output at its drive. Units with partners need the outputs `a` too."""
        return self._each(lambda kind: kind.value, z, a)

    def slopes(self, z: Array, a: Array | None = None) -> Array:
        return self._each(lambda kind: kind.slope, z, a)

    def partner_slopes(self, z: Array, a: Array) -> Array:
        return self._each(lambda kind: kind.by_partner or np.zeros_like, z, a)

    def where(self, test: Callable[[Operation], object]) -> Array:
        """Which units have an operation that passes the test."""
        marked = np.zeros(len(self.drive), dtype=bool)
        for kind, units in self._groups.items():
            marked[units] = bool(test(OPERATIONS[kind]))
        return marked

    def inputs_at(self, time: Times) -> Array:
        return np.array([source(time) for source in self.inputs], dtype=float).T

    @cached_property
    def compiled(self) -> "Compiled":
        """For the kernels, with any inputs as last states."""
        from neurodyn.core.forms.compiled_form import Compiled, pack  # Numba is slow to import

        n, p, form = self.size, len(self.inputs), replace(self, readout=None)
        if p:
            form = form.with_states(Affine(np.zeros(p)), linear(on_x=picks(range(n, n + p), n + p)))
        packed = pack(form.drive, form.activations, form.partners, form.rate, form.is_network)
        return Compiled(packed, n, form.where(lambda kind: kind is OPERATIONS["quotient"]))

    def units(self, x: Array, u: Array) -> tuple[Array, Array]:
        """z and a. Each pass through D makes one more layer exact."""
        if not self.is_network:
            return self.compiled.units(x, u)
        outside = z = self.drive(x, np.zeros(len(self.drive)), u)
        a = self.values(z)
        for _ in range(self.depth - 1):
            z = outside + apply(self.drive.on_a, a)
            a = self.values(z)
        return z, a

    def __call__(self, time: Times, x: Array) -> Array:
        u = self.inputs_at(time)
        return (
            self.rate(x, self.units(x, u)[1], u) if self.is_network else self.compiled.rates(x, u)
        )

    def read(self, time: Times, x: Array) -> Array:
        if self.readout is None:
            return x
        u = self.inputs_at(time)
        return self._sparse_readout(x, self.units(x, u)[1], u)

    @cached_property
    def _sparse_readout(self) -> Affine:
        """A unit that is outside its domain must spoil only the signals that use it."""
        assert self.readout is not None
        if self.is_network or self.readout.on_a is None:
            return self.readout
        return replace(self.readout, on_a=to_sparse(self.readout.on_a))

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
        """∂x'/∂x at one state, by the chain rule.

        Only where that fails, as at the edge of a root's domain, is a `scale` needed for differences.
        """
        u = self.inputs_at(time)
        if self.is_network:
            return self._chained(x, u)
        scale = np.abs(x) + 1 if scale is None else scale
        with np.errstate(all="ignore"):
            found = (
                self.compiled.jacobian(x, u, scale) if self.size <= SMALL else self._chained(x, u)
            )
            if np.isfinite(found.sum()):
                return found
            differenced = super().jacobian(time, x, scale)
        return to_sparse(differenced) if self.is_sparse else differenced

    def jacobians(self, time: float, x: Array, scale: Array) -> Array:
        return self.compiled.jacobians(x, self.inputs_at(time), scale)

    def _chained(self, x: Array, u: Array) -> Matrix:
        a, b, c, d = self._matrices
        z, outputs = self.units(x, u)
        slopes = self.slopes(z, outputs)
        if self.depth == 1 and not self.is_sparse:  # a diagonal block needs no matrix product
            if self.drive.on_x is not None and self.drive.on_x.ndim == 1:
                return a + b * (slopes * self.drive.on_x)
            if self.rate.on_a is not None and self.rate.on_a.ndim == 1:
                return a + scale_rows(c, slopes * self.rate.on_a)
        through = direct = scale_rows(c, slopes)
        inner = scale_rows(d, slopes) if self.depth > 1 else d
        if self.partners is not None:
            inner = inner + self._to_partners(self.partner_slopes(z, outputs))
        for _ in range(self.depth - 1):
            through = direct + inner @ through
        return a + b @ through

    def _changed(self, change: Callable[[Affine], Affine], inputs: tuple[Signal, ...]) -> "Form":
        readout = None if self.readout is None else change(self.readout)
        drive, rate = change(self.drive), change(self.rate)
        return replace(self, drive=drive, rate=rate, inputs=inputs, readout=readout)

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

    def with_inputs(self, inputs: tuple[Signal, ...], effects: Array) -> "Form":
        """With further inputs, each of which adds its column of `effects` to the rate."""
        p, width = len(self.inputs), len(self.inputs) + len(inputs)
        u = linear(on_u=picks(range(p), width))
        form = self._changed(lambda affine: affine.substituted(u=u), self.inputs + inputs)
        return replace(form, rate=form.rate + linear(on_u=np.pad(effects, [(0, 0), (p, 0)])))

    def restricted(self, states: Array, units: Array) -> "Form":
        """The form of these states and units alone, with no read-out."""
        own_states, own_units = picks(states, self.size), picks(units, len(self.drive))
        x, a = linear(on_x=own_states.T), linear(on_a=own_units.T)
        renumbered = np.full(len(self.drive) + 1, -1)
        renumbered[units] = np.arange(len(units))
        return Form(
            self.drive.mixed(own_units).substituted(x, a),
            tuple(self.activations[k] for k in units),
            self.rate.mixed(own_states).substituted(x, a),
            self.inputs,
            partners=None if self.partners is None else renumbered[self.partners[units]],
            origins=tuple(self.origins[k] for k in units if self.origins),
            is_network=self.is_network,
        )

    def linearised(self, x: Array, u: Array) -> "Form":
        """The form with no units that small changes of x and u obey."""

        def unshifted(affine: Affine) -> Affine:
            return Affine(np.zeros(len(affine)), *affine.blocks)

        z, outputs = self.units(x, u)
        layer = unshifted(self.drive).scaled(self.slopes(z, outputs))
        if self.partners is not None:
            layer += linear(on_a=self._to_partners(self.partner_slopes(z, outputs)))
        a = replace(layer, on_a=None)
        for _ in range(self.depth - 1):
            a = layer.substituted(a=a)
        unitless = replace(self, drive=Affine(np.zeros(0)), activations=(), partners=None)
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
        rate = Affine(b, a.reshape(n, n), out.reshape(n, m))
        return replace(self, drive=drive, rate=rate, readout=None)

"""The state-space form that every built-in system shares.

    z  = C x + D a + F u(t) + d      a = f(z)      D strictly lower triangular
    x' = A x + B a + E u(t) + b      the derivative, or the next state
    y  = a linear read-out of x, a and u

States are rows, so everything here takes one state or a stack of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from neurodyn.core.activations import ACTIVATIONS, Activation
from neurodyn.core.affine import Affine
from neurodyn.core.blocks import apply, compact, is_dense, scale_rows, to_dense, to_sparse
from neurodyn.core.checks import Array
from neurodyn.core.signals import Signal

SMALL = 200  # up to this many states, a dense Jacobian is quicker than a sparse one


@dataclass(frozen=True, eq=False)
class Form:
    """`drive` gives z, `rate` gives x', and `readout` gives y (the states, if it is absent)."""

    drive: Affine
    activations: tuple[str, ...]
    rate: Affine
    inputs: tuple[Signal, ...] = ()
    readout: Affine | None = None

    @cached_property
    def depth(self) -> int:
        """The longest chain of units that feed one another through D."""
        if self.drive.on_a is None:
            return 1
        feeds = abs(self.drive.on_a)
        reached, depth = np.ones(len(self.drive)), 0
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

    def each(self, aspect: str, z: Array) -> Array:
        """Every unit's "value" or "slope" at z."""
        if len(self._groups) == 1:
            return np.asarray(getattr(ACTIVATIONS[self.activations[0]], aspect)(z))
        result = np.empty_like(z)
        for kind, units in self._groups.items():
            result[..., units] = getattr(ACTIVATIONS[kind], aspect)(z[..., units])
        return result

    def where(self, test: Callable[[Activation], object]) -> Array:
        """Which units have an activation that passes the test."""
        marked = np.zeros(len(self.drive), dtype=bool)
        for kind, units in self._groups.items():
            marked[units] = bool(test(ACTIVATIONS[kind]))
        return marked

    def inputs_at(self, time: Any) -> Array:
        return np.array([source(time) for source in self.inputs], dtype=float).T

    def units(self, x: Array, u: Array) -> tuple[Array, Array]:
        """z and a. Each pass through D makes one more layer exact."""
        outside = z = self.drive(x, np.zeros(len(self.drive)), u)
        a = self.each("value", z)
        for _ in range(self.depth - 1):
            z = outside + apply(self.drive.on_a, a)
            a = self.each("value", z)
        return z, a

    def __call__(self, time: Any, x: Array, seen: Array | None = None) -> Array:
        """x'. Under a delay the units see `seen` in place of x."""
        u = self.inputs_at(time)
        return self.rate(x, self.units(x if seen is None else seen, u)[1], u)

    def read(self, time: Any, x: Array) -> Array:
        if self.readout is None:
            return x
        u = self.inputs_at(time)
        return self.readout(x, self.units(x, u)[1], u)

    @cached_property
    def is_sparse(self) -> bool:
        n = len(self.rate)
        blocks = (self.drive.on_x, self.rate.on_x, self.rate.on_a)
        return n > SMALL and not any(is_dense(block) and block.size > n * n / 4 for block in blocks)

    def unit_slopes(self, slopes: Array, direct: Any) -> Any:
        """The derivative of a, given the derivative `direct` of z with a held."""
        through = scale_rows(direct, slopes)
        for _ in range(self.depth - 1):
            through = scale_rows(direct + self._matrices[3] @ through, slopes)
        return through

    @cached_property
    def _matrices(self) -> tuple[Any, Any, Any, Any]:
        n, m = len(self.rate), len(self.drive)
        convert: Any = to_sparse if self.is_sparse else to_dense
        return (
            convert(self.rate.on_x, (n, n)),
            convert(self.rate.on_a, (n, m)),
            convert(self.drive.on_x, (m, n)),
            to_sparse(self.drive.on_a, (m, m)),
        )

    def jacobian(self, time: float, x: Array) -> Any:
        """∂x'/∂x at one state; sparse if `is_sparse`."""
        a, b, c, _ = self._matrices
        slopes = self.each("slope", self.units(x, self.inputs_at(time))[0])
        if self.depth == 1 and not self.is_sparse:  # a diagonal block needs no matrix product
            if self.drive.on_x is not None and self.drive.on_x.ndim == 1:
                return a + b * (slopes * self.drive.on_x)
            if self.rate.on_a is not None and self.rate.on_a.ndim == 1:
                return a + scale_rows(c, slopes * self.rate.on_a)
        return a + b @ self.unit_slopes(slopes, c)

    def holding_constants(self) -> "Form":
        """The same form with only those inputs left that change."""
        changes = np.array([source.steady_from > 0 for source in self.inputs], dtype=bool)
        steady = self.inputs_at(0.0) * ~changes

        def rest(affine: Affine) -> Affine:
            on_u = to_sparse(affine.on_u, (len(affine), len(changes)))[:, np.flatnonzero(changes)]
            return replace(affine.holding(steady), on_u=compact(on_u))

        inputs = tuple(source for source in self.inputs if source.steady_from > 0)
        readout = None if self.readout is None else rest(self.readout)
        return Form(rest(self.drive), self.activations, rest(self.rate), inputs, readout)

    def holding(self, u: Array) -> "Form":
        """The same form with its inputs fixed at u."""
        readout = None if self.readout is None else self.readout.holding(u)
        return replace(
            self, drive=self.drive.holding(u), rate=self.rate.holding(u), inputs=(), readout=readout
        )

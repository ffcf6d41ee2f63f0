"""Affine maps of the states x, the units a and the inputs u."""

from dataclasses import dataclass

import numpy as np

from neurodyn.core.blocks import Block, apply, scale_rows
from neurodyn.core.checks import Array


@dataclass(frozen=True, eq=False)
class Affine:
    """offset + on_x·x + on_a·a + on_u·u."""

    offset: Array
    on_x: Block = None
    on_a: Block = None
    on_u: Block = None

    def __len__(self) -> int:
        return len(self.offset)

    def __call__(self, x: Array, a: Array, u: Array) -> Array:
        total: Array = self.offset + apply(self.on_x, x) + apply(self.on_a, a) + apply(self.on_u, u)
        if total.ndim < x.ndim:
            return np.tile(total, (len(x), 1))
        return total

    def holding(self, u: Array) -> "Affine":
        return Affine(self.offset + apply(self.on_u, u), self.on_x, self.on_a)

    def magnitudes(self) -> "Affine":
        """The same with no signs, so that it adds up the sizes of the terms."""
        blocks = (None if b is None else abs(b) for b in (self.on_x, self.on_a, self.on_u))
        return Affine(np.abs(self.offset), *blocks)

    def scaled(self, factors: Array) -> "Affine":
        blocks = (scale_rows(block, factors) for block in (self.on_x, self.on_a, self.on_u))
        return Affine(self.offset * factors, *blocks)

"""Affine maps of the states x, the units a and the inputs u, and their algebra.

A form is rearranged with these operations, so that no other file handles its blocks one by one.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from neurodyn.core.checks import Array, Matrix
from neurodyn.core.forms.blocks import (
    Block,
    absolute,
    add,
    apply,
    compact,
    multiply,
    scale_rows,
    to_sparse,
)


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

    @property
    def blocks(self) -> tuple[Block, Block, Block]:
        return self.on_x, self.on_a, self.on_u

    def __add__(self, other: "Affine") -> "Affine":
        return Affine(self.offset + other.offset, *map(add, self.blocks, other.blocks))

    def holding(self, u: Array) -> "Affine":
        return Affine(self.offset + apply(self.on_u, u), self.on_x, self.on_a)

    def magnitudes(self) -> "Affine":
        """The same with no signs, so that it adds up the sizes of the terms."""
        return Affine(np.abs(self.offset), *map(absolute, self.blocks))

    def scaled(self, factors: Array) -> "Affine":
        """With each row multiplied by its factor."""
        return Affine(self.offset * factors, *(scale_rows(block, factors) for block in self.blocks))

    def mixed(self, rows: Matrix) -> "Affine":
        """`rows` times this map."""
        return Affine(apply(rows, self.offset), *(multiply(rows, block) for block in self.blocks))

    def substituted(
        self, x: "Affine | None" = None, a: "Affine | None" = None, u: "Affine | None" = None
    ) -> "Affine":
        """In new variables, given each old one that changes as a map of the new ones."""
        pairs = list(zip(self.blocks, (x, a, u), strict=True))
        result = Affine(self.offset, *(block if old is None else None for block, old in pairs))
        for block, old in pairs:
            if block is not None and old is not None:
                result += old.mixed(block)
        return result


def linear(on_x: Block = None, on_a: Block = None, on_u: Block = None) -> Affine:
    """A map with no offset."""
    height = next(block.shape[0] for block in (on_x, on_a, on_u) if block is not None)
    return Affine(np.zeros(height), on_x, on_a, on_u)


def stacked(upper: Affine, lower: Affine) -> Affine:
    """The rows of one map, and then those of another."""

    def stack(above: Block, below: Block) -> Block:
        widths = [block.shape[-1] for block in (above, below) if block is not None]
        if not widths:
            return None
        rows = to_sparse(above, (len(upper), widths[0])), to_sparse(below, (len(lower), widths[0]))
        return compact(sparse.vstack(rows, format="csr"))

    return Affine(np.append(upper.offset, lower.offset), *map(stack, upper.blocks, lower.blocks))

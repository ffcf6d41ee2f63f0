"""An automaton's weights as whole numbers, which is how every code path updates it.

Integer sums do not depend on their order, so tables, incremental updates and reordered neurons all
agree on every tie. The kernels are imported late, as building a model should not load the compiler.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from neurodyn.core.checks import Array, Matrix
from neurodyn.core.forms.blocks import scale_rows
from neurodyn.core.resources import require_memory

if TYPE_CHECKING:
    from neurodyn.kernels.automata.workspace import IntegerRule, Workspace

TIE_WIDTH = 1e-12  # of the sum of a row's absolute terms
WORD = 64  # neurons whose bits make one integer
_ROW_BITS = 58  # leaves room for the doubling that turns ±1 states into bits
_NARROW_FROM = 100  # neurons, from which narrow integers repay a second set of kernels
_FIELD_TYPES = {1: np.int16, 2: np.int32, 8: np.int64}  # by the bytes in a weight


def _dense_table(n: int, dtype: DTypeLike) -> Array:
    """Zeros, as [word of targets, source, target]."""
    from neurodyn.kernels.simd import aligned_zeros

    return aligned_zeros((-(-n // WORD), n, WORD), dtype)


def _wide_table(weights: Array, factors: Array) -> Array:
    n = len(weights)
    require_memory(8 * n * n, "weights", f"of {n:,} neurons", "give a sparse matrix")
    table = _dense_table(n, np.int64)
    for first in range(0, n, WORD):
        whole = np.rint(weights[first : first + WORD].T * factors[first : first + WORD])
        table[first // WORD, :, : whole.shape[1]] = whole
    return table


def _narrow_table(weights: Array, totals: Array) -> tuple[float, Array] | None:
    """A unit and the weights as 8- or 16-bit multiples of it, if they are, as Hebb's rule makes them.

    This is only for speed: recall is bound by how many bytes of weights it reads.
    """
    n, some = len(weights), np.abs(weights[:8])
    if n < _NARROW_FROM or not some.any():
        return None
    unit, table = float(some[some > 0].min()), _dense_table(n, np.int16)
    for first in range(0, n, WORD):
        exact = weights[first : first + WORD] / unit
        whole = np.rint(exact)
        if np.abs(whole).max() >= 2**14 or np.any(np.abs(exact - whole) > 1e-15 * np.abs(whole)):
            return None
        table[first // WORD, :, : len(whole)] = whole.T
    if np.abs(table).max() < 2**6 and totals.max() < 2**13 * unit:
        small = _dense_table(n, np.int8)
        small[:] = table
        return unit, small
    return (unit, table) if totals.max() < 2**29 * unit else None


class IntegerCore:
    """The weights on bits, by source. Each row is multiplied by a factor of its own and rounded.

    `totals` are the rows' sums of absolute terms, and `low` is the state of a neuron that is off.
    """

    def __init__(self, weights: Matrix, totals: Array, low: int) -> None:
        n = self.size = len(totals)
        self.totals, self.factors = totals, np.ldexp(1.0, _ROW_BITS - np.frexp(totals)[1])
        self.is_dense = isinstance(weights, np.ndarray) and np.count_nonzero(weights) >= n * n / 8
        if self.is_dense:
            if narrow := _narrow_table(weights, totals):
                self.factors, table = np.full(n, 1 / narrow[0]), narrow[1]
            else:
                table = _wide_table(weights, self.factors)
            pointers, targets, self.values = np.empty(0), np.empty(0), table.ravel()
            sums = table.sum(axis=1, dtype=np.int64).ravel()[:n]
        else:
            matrix = sparse.csc_array(scale_rows(sparse.csr_array(weights), self.factors))
            matrix.data = np.rint(matrix.data).astype(np.int64)
            pointers, targets, self.values = matrix.indptr, matrix.indices, matrix.data
            sums = matrix.sum(axis=1)
        self.pointers, self.targets = pointers.astype(np.int64), targets.astype(np.int32)
        self.values *= 1 - low
        self.all_low = low * sums  # what the neurons feed each other when all are off
        self.field_type = _FIELD_TYPES[self.values.itemsize]

    def rule(
        self, bias: Array, tie: str, order: Array, block_ends: Array, in_turn: bool
    ) -> "IntegerRule":
        """The tie rule shifts the field, and keeping the state is a self-weight as wide as the band."""
        from neurodyn.kernels.automata.workspace import IntegerRule

        bias, band = bias * self.factors, TIE_WIDTH * self.totals * self.factors
        # The least whole sum of weights that is not below the band, and the least that is above it.
        level = np.ceil(-bias - band).astype(np.int64)
        above = np.floor(band - bias).astype(np.int64) + 1
        return IntegerRule(
            pointers=self.pointers,
            targets=self.targets,
            values=self.values,
            hold=((above - level) * (tie == "keep")).astype(self.field_type),
            offset=(self.all_low - (level if tie == "high" else above)).astype(self.field_type),
            order=order,
            block_ends=block_ends,
            sweeps=bool(in_turn and self.is_dense),
        )

    def workspace(self, rule: "IntegerRule") -> "Workspace":
        """With every neuron off."""
        from neurodyn.kernels.automata.workspace import Workspace
        from neurodyn.kernels.simd import aligned_zeros

        size = self.size + -self.size % WORD
        state, counted, mark = aligned_zeros((3, size), np.uint8)
        fields, hold, trial = aligned_zeros((3, size), self.field_type)
        pending, cuts = np.zeros((2, size), np.int64)
        owed, changed = np.zeros((2, size, 2), np.int64)
        fields[:] = -1
        fields[: self.size], hold[: self.size] = rule.offset, rule.hold
        return Workspace(
            state=state,
            fields=fields,
            hold=hold,
            counted=counted,
            pending=pending,
            mark=mark,
            owed=owed,
            changed=changed,
            cuts=cuts,
            trial=trial,
        )

    def matrix(self, rule: "IntegerRule") -> Matrix:
        """The rule as one matrix W: neuron i wants to be on when (W·bits + offset)[i] >= 0."""
        n = self.size
        if self.is_dense:
            by_target = self.values.reshape(-1, n, WORD).transpose(0, 2, 1).reshape(-1, n)
            return by_target[:n] + np.diag(rule.hold)
        matrix = sparse.csc_array((self.values, self.targets, self.pointers), shape=(n, n))
        return matrix + sparse.diags_array(rule.hold, dtype=np.int64)

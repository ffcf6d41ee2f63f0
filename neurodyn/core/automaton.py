"""Threshold networks, and the one integer rule by which every code path updates them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from neurodyn.core import checks
from neurodyn.core.affine import Affine
from neurodyn.core.blocks import scale_rows
from neurodyn.core.checks import Array, Values, Weights
from neurodyn.core.errors import InputError
from neurodyn.core.form import Form
from neurodyn.core.resources import require_memory
from neurodyn.core.systems import Model
from neurodyn.core.tables.labelled import by_name, names_along, order_of, per_neuron
from neurodyn.core.tables.weights import weights_and_names

if TYPE_CHECKING:
    from neurodyn.kernels.automata.step import IntegerRule, Workspace

TIE_WIDTH = 1e-12
_NARROW_FROM = 100  # neurons, from which narrow integers repay a second set of kernels
_ROW_BITS = 58  # leaves room for the doubling that turns ±1 states into bits


@dataclass(frozen=True, eq=False, repr=False)
class Automaton(Model):
    """A network of threshold units: x ← high if net > 0, low if net < 0.

        net = weights·x + input_weights·input − thresholds

    weights[i][j] runs from neuron j to neuron i, and may be a SciPy sparse matrix.

    `states` is "bipolar" (−1, 1) or "unipolar" (0, 1). On a tie a neuron will "keep" its state, or
    go "high" or "low"; a tie is |net| ≤ 1e-12 of the sum of that row's absolute terms.

    `update` is "synchronous", "sequential" (one sweep in order is a step), "block" (one pass
    through `blocks` is a step, and the neurons of a block change together) or "random" (one
    uniformly chosen neuron is a step). `input` has a row per step, and its last row holds.

    >>> latch = Automaton([[0, 1], [1, 0]], update="sequential")
    """

    weights: Weights
    thresholds: Values = 0.0
    states: str = "bipolar"
    tie: str = "keep"
    update: str = "synchronous"
    blocks: Sequence[Sequence[int | str]] | None = None
    input_weights: Values = None
    input: Values = None
    names: Any = None
    input_names: Any = None

    def __post_init__(self) -> None:
        weights, names = weights_and_names("weights", self.weights, self.names)
        n = weights.shape[0]
        checks.choice("states", self.states, ("bipolar", "unipolar"))
        checks.choice("tie", self.tie, ("keep", "high", "low"))
        checks.choice("update", self.update, ("synchronous", "sequential", "block", "random"))
        self._keep(
            weights=weights,
            thresholds=per_neuron("thresholds", self.thresholds, names),
            names=names,
        )
        self._check_inputs(n)
        if (self.blocks is None) == (self.update == "block"):
            raise InputError("blocks", 'and update = "block" go together; give both or neither.')
        if self.blocks is not None:
            self._keep(blocks=self._checked_blocks(self.blocks))

    def _check_inputs(self, n: int) -> None:
        if self.input_weights is None:
            if self.input is not None:
                raise InputError("input", "needs input_weights; add a row for each neuron.")
            return
        fan_in = checks.array(
            "input_weights", by_name("input_weights", self.input_weights, self.names, "index")
        )
        if fan_in.ndim == 1:
            fan_in = fan_in.reshape(1, -1) if n == 1 else fan_in.reshape(-1, 1)
        if fan_in.ndim != 2 or len(fan_in) != n or not fan_in.size:
            raise InputError(
                "input_weights",
                f"needs {n} rows, got {checks.describe(fan_in.shape)}; "
                "give a row for each neuron and a column for each input.",
            )
        width = fan_in.shape[1]
        own = names_along(self.input_weights, "columns")
        names = checks.names(
            "input_names", own if self.input_names is None else self.input_names, width, "u"
        )
        if own and (order := order_of(names, own)) is not None:
            fan_in = checks.array("input_weights", fan_in[:, order])
        given = (
            np.zeros(width)
            if self.input is None
            else by_name("input", self.input, names, "columns")
        )
        self._keep(
            input_weights=fan_in, input=checks.rows("input", given, width), input_names=names
        )

    def _checked_blocks(self, blocks: Any) -> tuple[tuple[int, ...], ...]:
        lists: Any = (list, tuple, range, np.ndarray)
        if not isinstance(blocks, lists) or not all(isinstance(b, lists) for b in blocks):
            raise InputError(
                "blocks", f'must be lists like [["x1", "x2"], ["x3"]], got {checks.shown(blocks)}.'
            )
        groups = tuple(
            tuple(checks.position("blocks", neuron, self.names) for neuron in block)
            for block in blocks
        )
        uses = np.bincount([i for group in groups for i in group], minlength=self.size)
        if len(wrong := np.flatnonzero(uses != 1)):
            raise InputError(
                "blocks",
                f"has {self.names[wrong[0]]} {uses[wrong[0]]} times; put each neuron in one block.",
            )
        return groups

    def __repr__(self) -> str:
        return f"Automaton({self.size} {self.states} neurons, {self.update} update)"

    def system(self) -> "Automaton":
        return self

    @property
    def size(self) -> int:
        return int(self.weights.shape[0])

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(self.names)

    @property
    def low(self) -> int:
        return -1 if self.states == "bipolar" else 0

    @property
    def last_input_step(self) -> int:
        """The step from which the input no longer changes."""
        if self.input is None:
            return 0
        changes = np.flatnonzero(np.any(self.input != self.input[-1], axis=1))
        return int(changes[-1]) + 1 if len(changes) else 0

    def bias(self, step: int = -1) -> Array:
        """The part of net that does not depend on the state, at a step or else in the end."""
        if self.input is None:
            return np.asarray(-self.thresholds)
        row = self.input[min(step, len(self.input) - 1)]
        return np.asarray(self.input_weights @ row - self.thresholds)

    @property
    def form(self) -> Form:
        """One synchronous step under the final input, apart from ties."""
        unit = "sign" if self.states == "bipolar" else "step"
        following = Affine(np.zeros(self.size), on_a=np.ones(self.size))
        return Form(Affine(self.bias(), on_x=self.weights), (unit,) * self.size, following)

    @cached_property
    def symmetric(self) -> bool:
        return bool(abs(self.weights - self.weights.T).max() <= 1e-12 * abs(self.weights).max())

    def energy(self, states: Values) -> Array:
        """E = −½ xᵀWx + (thresholds − final input)ᵀx, for one state or rows of them.

        With symmetric weights, changing one neuron at a time never raises it, provided that the
        diagonal is zero or, for bipolar states, not negative.
        """
        x = np.asarray(states, dtype=float)
        return np.asarray(-0.5 * np.sum(x * (self.weights @ x.T).T, axis=-1) - x @ self.bias())

    def to_bits(self, key: str, states: Array) -> Array:
        if len(wrong := states[(states != 1) & (states != self.low)]):
            raise InputError(
                key,
                f"holds {wrong[0]:g}, but {self.states} neurons are {self.low} or 1; "
                "correct it, or change the model's `states`.",
            )
        return np.ascontiguousarray(states == 1, dtype=np.uint8)

    def from_bits(self, bits: Array) -> Array:
        return np.where(bits, np.int8(1), np.int8(self.low))

    @cached_property
    def _totals(self) -> Array:
        """Each row's sum of absolute terms."""
        total = abs(self.weights).sum(axis=1) + np.abs(self.thresholds)
        if self.input is not None:
            total = total + np.abs(self.input_weights) @ np.abs(self.input).max(axis=0)
        if not np.all((total == 0) | ((total > 1e-280) & (total < 1e280))):
            raise InputError("weights", "are beyond 1e±280 in size; scale them towards 1.")
        return np.asarray(total)

    @property
    def _padded_size(self) -> int:
        return self.size + -self.size % 64

    def _small_multiples(self) -> tuple[float, Array] | None:
        """A unit and the weights as small multiples of it, if they are, as Hebb's rule makes them."""
        from neurodyn.kernels.simd import aligned_zeros

        if (
            sparse.issparse(self.weights)
            or self.size < _NARROW_FROM
            or not (row := np.abs(self.weights[:8])).any()
        ):
            return None
        unit = float(row[row > 0].min())
        table = aligned_zeros((self._padded_size // 64, self.size, 64), np.int16)
        for first in range(0, self.size, 64):
            exact = self.weights[first : first + 64] / unit
            whole = np.rint(exact)
            if np.abs(whole).max() >= 2**14 or np.any(
                np.abs(exact - whole) > 1e-15 * np.abs(whole)
            ):
                return None
            table[first // 64, :, : len(whole)] = whole.T
        if np.abs(table).max() < 2**6 and self._totals.max() < 2**13 * unit:
            small = aligned_zeros(table.shape, np.int8)
            small[:] = table
            return unit, small
        return (unit, table) if self._totals.max() < 2**29 * unit else None

    @cached_property
    def _columns(self) -> tuple[Array, Array, Array, Array, Array]:
        """Each row's factor, the whole-number weights on bits by source, and the all-low sums."""
        from neurodyn.kernels.simd import aligned_zeros

        n = self.size
        factor = np.ldexp(1.0, _ROW_BITS - np.frexp(self._totals)[1])
        if sparse.issparse(self.weights) or np.count_nonzero(self.weights) < n * n / 8:
            matrix = sparse.csc_array(scale_rows(sparse.csr_array(self.weights), factor))
            matrix.data = np.rint(matrix.data).astype(np.int64)
            pointers, targets, values = matrix.indptr, matrix.indices, matrix.data
            sums = matrix.sum(axis=1)
        else:
            if narrow := self._small_multiples():
                factor, table = np.full(n, 1 / narrow[0]), narrow[1]
            else:
                require_memory(8 * n * n, "weights", f"of {n:,} neurons", "give a sparse matrix")
                table = aligned_zeros((self._padded_size // 64, n, 64), np.int64)
                for first in range(0, n, 64):
                    whole = np.rint(self.weights[first : first + 64].T * factor[first : first + 64])
                    table[first // 64, :, : whole.shape[1]] = whole
            pointers, targets, values = np.empty(0), np.empty(0), table.ravel()
            sums = table.sum(axis=1, dtype=np.int64).ravel()[:n]
        values *= 1 - self.low
        return factor, pointers.astype(np.int64), targets.astype(np.int32), values, self.low * sums

    @property
    def _field_type(self) -> type:
        return {1: np.int16, 2: np.int32, 8: np.int64}[self._columns[3].itemsize]

    def rule(self, step: int = -1) -> "IntegerRule":
        """The update in whole numbers, under the input of a step or else the final input.

        Integer sums do not depend on their order, so tables, incremental updates and reordered
        neurons all agree on every tie. The tie rule shifts the field, and keeping the state on a
        tie is a self-weight as wide as the tie band.
        """
        from neurodyn.kernels.automata.step import IntegerRule

        n = self.size
        factor, pointers, targets, values, all_low = self._columns
        bias, band = self.bias(step) * factor, TIE_WIDTH * self._totals * factor
        # The least whole sum of weights that is not below the band, and the least that is above it.
        level, above = (
            np.ceil(-bias - band).astype(np.int64),
            np.floor(band - bias).astype(np.int64) + 1,
        )
        offset = (all_low - (level if self.tie == "high" else above)).astype(self._field_type)
        hold = ((above - level) * (self.tie == "keep")).astype(self._field_type)
        order, ends = np.arange(n), np.arange(1, n + 1)
        if self.blocks is not None:
            order = np.array([i for block in self.blocks for i in block])
            ends = np.cumsum([len(block) for block in self.blocks])
        elif self.update != "sequential":
            ends = ends[-1:] if self.update == "synchronous" else ends[:0]
        sweeps = self.update == "sequential" and len(values) > len(targets)
        return IntegerRule(pointers, targets, values, hold, offset, order, ends, sweeps)

    def workspace(self, rule: "IntegerRule") -> "Workspace":
        """With every neuron off."""
        from neurodyn.kernels.automata.step import Workspace
        from neurodyn.kernels.simd import aligned_zeros

        size = self._padded_size
        state, counted, mark = aligned_zeros((3, size), np.uint8)
        fields, hold, trial = aligned_zeros((3, size), self._field_type)
        pending, cuts = np.zeros((2, size), np.int64)
        owed, changed = np.zeros((2, size, 2), np.int64)
        fields[:] = -1
        fields[: self.size], hold[: self.size] = rule.offset, rule.hold
        return Workspace(state, fields, hold, counted, pending, mark, owed, changed, cuts, trial)

    def bit_weights(self) -> Any:
        """`rule()` as one matrix W: neuron i wants to be on when (W·bits + offset)[i] >= 0."""
        rule, n = self.rule(), self.size
        if len(rule.values) and not len(rule.targets):
            by_target = rule.values.reshape(-1, n, 64).transpose(0, 2, 1).reshape(-1, n)
            return by_target[:n] + np.diag(rule.hold)
        matrix = sparse.csc_array((rule.values, rule.targets, rule.pointers), shape=(n, n))
        return matrix + sparse.diags_array(rule.hold, dtype=np.int64)

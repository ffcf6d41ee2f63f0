"""Threshold networks. They are stepped in whole numbers, by `core/systems/integer_core.py`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Names, Values, Weights
from neurodyn.core.errors import InputError
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.model import System
from neurodyn.core.systems.integer_core import IntegerCore
from neurodyn.core.tables.labelled import by_name, names_along, order_of, per_neuron
from neurodyn.core.tables.weights import weights_and_names
from neurodyn.core.wording import listed

if TYPE_CHECKING:
    from neurodyn.kernels.automata.workspace import IntegerRule


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range | np.ndarray)


@dataclass(frozen=True, eq=False, repr=False)
class Automaton(System):
    """A network of threshold units: x ← high if net > 0, low if net < 0.

        net = weights·x + input_weights·input − thresholds

    weights[i][j] runs from neuron j to neuron i, and may be a SciPy sparse matrix.

    `states` is "bipolar" (−1, 1) or "unipolar" (0, 1). On a tie a neuron will "keep" its state, or
    go "high" or "low"; a tie is |net| ≤ 1e-12 of the sum of that row's absolute terms.

    `update` is "synchronous", "sequential" (one sweep in order is a step), "block" (one pass
    through `blocks` is a step, and the neurons of a block change together) or "random" (one
    uniformly chosen neuron is a step). `input` has a row per step, and its last row holds.

    `hold` pins the neurons that it names at the given states, whatever the start, as in a knock-out.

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
    names: Names = ()
    input_names: Names = ()
    hold: Mapping[str, float] | None = None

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
        if self.hold is not None:
            self._keep(hold=self._checked_hold(self.hold))

    def _checked_hold(self, hold: object) -> dict[str, float]:
        if not isinstance(hold, Mapping):
            raise InputError("hold", f"must be a table like {{x1 = 1}}, got {checks.shown(hold)}.")
        checked = {
            self.names[checks.position("hold", name, self.names)]: checks.number(
                f"hold.{name}", state
            )
            for name, state in hold.items()
        }
        for name, state in checked.items():
            if state not in (self.low, 1):
                raise InputError(
                    f"hold.{name}",
                    f"is {state:g}, but {self.states} neurons are {self.low} or 1; correct it.",
                )
        if len(checked) == self.size:
            raise InputError("hold", "pins every neuron, which leaves nothing to study; free one.")
        return checked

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
            "input_names",
            own if checks.is_absent(self.input_names) else self.input_names,
            width,
            "u",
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

    def _checked_blocks(self, blocks: Values) -> tuple[tuple[int, ...], ...]:
        if not _is_list(blocks) or not all(map(_is_list, blocks)):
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

    @property
    def size(self) -> int:
        return int(self.weights.shape[0])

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

    @cached_property
    def held(self) -> tuple[Array, Array]:
        """The places of the neurons that are pinned, and their states."""
        hold = self.hold or {}
        return np.array(list(map(self.names.index, hold)), dtype=int), np.array(list(hold.values()))

    @property
    def notes(self) -> Sequence[str]:
        pins = listed(f"{name} at {state:g}" for name, state in (self.hold or {}).items())
        return [f"It holds {pins} throughout, whatever the start."] if pins else []

    def completed(self, starts: Array) -> Array:
        """With the pinned neurons at their states."""
        if not self.hold:
            return starts
        starts = np.array(starts)
        starts[..., self.held[0]] = self.held[1]
        return starts

    @property
    def free(self) -> Array:
        """The places of the neurons that are not pinned."""
        return np.setdiff1d(np.arange(self.size), self.held[0])

    def without_held(self) -> "Automaton":
        """Of the free neurons alone. The pinned ones become inputs, so that every tie stays a tie."""
        (places, states), free, names = self.held, self.free, np.array(self.names)
        fan_in, given = to_dense(self.weights[free][:, places]), states
        if self.input is not None:
            fan_in, given = (
                np.hstack([fan_in, self.input_weights[free]]),
                np.append(given, self.input[-1]),
            )
        blocks = self.blocks and [names[np.intersect1d(own, free)].tolist() for own in self.blocks]
        return self.replace(
            weights=self.weights[free][:, free],
            thresholds=self.thresholds[free],
            blocks=blocks and list(filter(None, blocks)),
            input_weights=fan_in,
            input=given,
            names=names[free].tolist(),
            input_names=(),
            hold=None,
        )

    def _own_bias(self, step: int = -1) -> Array:
        if self.input is None:
            return np.asarray(-self.thresholds)
        row = self.input[min(step, len(self.input) - 1)]
        return np.asarray(self.input_weights @ row - self.thresholds)

    def bias(self, step: int = -1) -> Array:
        """The part of net that does not depend on the state, at a step or else in the end.

        That of a pinned neuron outweighs all of its inputs.
        """
        bias, (places, states) = self._own_bias(step), self.held
        if len(places):
            totals = self._totals[places]
            push = np.where(totals > 0, totals, 1 / self.integers.factors[places])
            bias[places] = np.where(states == 1, 2, -2) * push
        return bias

    @cached_property
    def symmetric(self) -> bool:
        return bool(abs(self.weights - self.weights.T).max() <= 1e-12 * abs(self.weights).max())

    def energy(self, states: Values) -> Array:
        """E = −½ xᵀWx + (thresholds − final input)ᵀx, for one state or rows of them.

        With symmetric weights, changing one neuron at a time never raises it, provided that the
        diagonal is zero or, for bipolar states, not negative.
        """
        x = np.asarray(states, dtype=float)
        return np.asarray(-0.5 * np.sum(x * (self.weights @ x.T).T, axis=-1) - x @ self._own_bias())

    def energy_of(self, states: Array) -> Array | None:
        return self.energy(states) if self.symmetric else None

    def usual_start(self) -> Array:
        return self.completed(np.full(self.size, float(self.low)))

    def to_bits(self, key: str, states: Array) -> Array:
        if len(wrong := states[(states != 1) & (states != self.low)]):
            raise InputError(
                key,
                f"holds {wrong[0]:g}, but {self.states} neurons are {self.low} or 1; "
                "correct it, or change the model's `states`.",
            )
        return np.ascontiguousarray(self.completed(states) == 1, dtype=np.uint8)

    def from_bits(self, bits: Array) -> Array:
        return np.where(bits, np.int8(1), np.int8(self.low))

    @property
    def at_random(self) -> bool:
        return self.update == "random"

    @property
    def sweep_length(self) -> int:
        """The steps in which each neuron has one turn, on average."""
        return self.size if self.at_random else 1

    @cached_property
    def _totals(self) -> Array:
        """The sums of each row's absolute terms."""
        totals = abs(self.weights).sum(axis=1) + np.abs(self.thresholds)
        if self.input is not None:
            totals = totals + np.abs(self.input_weights) @ np.abs(self.input).max(axis=0)
        if not np.all((totals == 0) | ((totals > 1e-280) & (totals < 1e280))):
            raise InputError("weights", "are beyond 1e±280 in size; scale them towards 1.")
        return np.asarray(totals)

    @cached_property
    def integers(self) -> IntegerCore:
        """The network in whole numbers, as every kernel takes it."""
        return IntegerCore(self.weights, self._totals, self.low)

    def _update_order(self) -> tuple[Array, Array]:
        """The neurons in turn, and where each block of them ends. Random update has no blocks."""
        if self.blocks is not None:
            order = np.array([i for block in self.blocks for i in block])
            return order, np.cumsum([len(block) for block in self.blocks])
        ends = np.arange(1, self.size + 1)
        by_update = {"sequential": ends, "synchronous": ends[-1:], "random": ends[:0]}
        return np.arange(self.size), by_update[self.update]

    def rule(self, step: int = -1) -> "IntegerRule":
        """The update in whole numbers, under the input of a step or else the final input."""
        order, ends = self._update_order()
        return self.integers.rule(
            self.bias(step), self.tie, order, ends, self.update == "sequential"
        )

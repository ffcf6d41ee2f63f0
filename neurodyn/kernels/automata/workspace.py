"""What the kernels of an automaton work on: its rule in whole numbers, and a state with its fields."""

from typing import NamedTuple

import numpy as np

from neurodyn.kernels.bits import WORD, wanting_bits
from neurodyn.kernels.compiler import Array, inline, widen


class IntegerRule(NamedTuple):
    """Neuron j adds values[pointers[j]:pointers[j + 1]] to the fields of its targets while on.

    When every neuron reaches all, there are no pointers or targets, and the values lie as [word of
    targets, j, target]. What one word receives is then close together, and stays in the cache.
    """

    pointers: Array
    targets: Array
    values: Array
    hold: Array  # what a neuron that is on adds to its own field besides: the tie rule
    offset: Array  # the fields when all are off
    order: Array
    block_ends: Array  # empty under random update
    sweeps: bool  # the rows are dense, and neurons change one by one as they are numbered


class Workspace(NamedTuple):
    """A state and scratch space, padded to whole words with neurons that stay off."""

    state: Array
    fields: Array  # without `hold`
    hold: Array
    counted: Array  # the state that `fields` belong to; it lags only between placing and a sweep
    pending: Array
    mark: Array
    owed: Array  # dense rows yet to be added
    changed: Array  # the same for the part of a sweep that is done
    cuts: Array
    trial: Array  # a word of fields


@inline
def word_count(space: Workspace) -> int:
    return len(space.fields) // WORD


@inline
def note_flip(rows: Array, at: int, neuron: int, on: int) -> None:
    """List a flip to `on`, as `add_words` takes it."""
    rows[np.uint64(at), 0], rows[np.uint64(at), 1] = neuron * WORD, widen(on) - 1


@inline
def restless_bits(space: Workspace, fields: Array, at: int, word: int, on: int) -> int:
    return wanting_bits(fields, at, space.hold, word, on) ^ on  # type: ignore[no-any-return]


@inline
def copy(source: Array, out: Array, count: int) -> None:
    for i in range(count):
        out[i] = source[i]

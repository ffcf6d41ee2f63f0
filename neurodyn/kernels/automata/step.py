"""One step of an automaton of any size, with every neuron's field kept current as others flip.

States are bits, and a neuron wants to be on when its integer field is at least zero.
"""

from typing import NamedTuple

import numpy as np

from neurodyn.kernels.bits import WORD, add_words, count_bits, lowest_bit, on_bits, wanting_bits
from neurodyn.kernels.compiler import Array, inline, part, widen

_BATCH = 32  # dense rows that are added at once, with the sums held in registers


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
def scramble(number: int) -> np.uint64:
    """SplitMix64's output function: consecutive numbers give independent-looking results."""
    z = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def word_count(space: Workspace) -> int:
    return len(space.fields) // WORD


@inline
def _note(rows: Array, at: int, neuron: int, on: int) -> None:
    """List a flip to `on`, as `add_words` takes it."""
    rows[np.uint64(at), 0], rows[np.uint64(at), 1] = neuron * WORD, widen(on) - 1


@part
def _flip(rule: IntegerRule, space: Workspace, first: int, last: int) -> None:
    """Flip the neurons pending[first:last]."""
    fields, count = space.fields, 0
    for j in range(first, last):
        neuron = space.pending[j]
        space.state[neuron] = space.counted[neuron] = on = space.state[neuron] ^ 1
        if len(rule.targets):
            for k in range(rule.pointers[neuron], rule.pointers[neuron + 1]):
                fields[rule.targets[k]] += rule.values[k] if on else -rule.values[k]
        elif len(rule.values):
            _note(space.owed, count, neuron, on)
            count += 1
            if count == _BATCH or j == last - 1:
                for word in range(word_count(space)):
                    row = word * len(rule.hold)
                    add_words(fields, word, fields, word, rule.values, row, space.owed, 0, count)
                count = 0


@inline
def _restless(space: Workspace, neuron: int) -> bool:
    on = space.state[neuron] == 1
    return bool((space.fields[neuron] + (space.hold[neuron] if on else 0) >= 0) != on)


@inline
def restless_bits(space: Workspace, fields: Array, at: int, word: int, on: int) -> int:
    return wanting_bits(fields, at, space.hold, word, on) ^ on  # type: ignore[no-any-return]


@inline
def copy(source: Array, out: Array, count: int) -> None:
    for i in range(count):
        out[i] = source[i]


@part
def place(rule: IntegerRule, space: Workspace, start: Array) -> None:
    """Go to `start` from the present state, which is quick if that is near."""
    copy(start, space.state, len(start))
    if rule.sweeps:
        return
    count = 0
    for word in range(word_count(space)):
        differing = on_bits(space.state, word) ^ on_bits(space.counted, word)
        while differing:
            space.pending[count], count = word * WORD + lowest_bit(differing), count + 1
            differing &= differing - 1
    copy(space.counted, space.state, len(start))
    _flip(rule, space, 0, count)


@inline
def _list_rows(space: Workspace, word: int, on: int, rows: Array, count: int) -> int:
    """Append the flips that lead from this word's counted state to the bits `on`."""
    differing = on ^ on_bits(space.counted, word)
    while differing:
        bit = lowest_bit(differing)
        _note(rows, count, word * WORD + bit, on >> bit & 1)
        count, differing = count + 1, differing & (differing - 1)
    return count


@part
def _sweep(rule: IntegerRule, space: Workspace) -> int:
    """A step of dense neurons in turn, with each word's fields brought up to date only as it comes.

    A cue differs from the last end state mostly in the bits that the sweep will put right, and
    those then cancel before they reach the later words.
    """
    fields = space.fields
    trial = space.trial
    table = rule.values
    owed = space.owed
    changed = space.changed
    n, words, debts = len(rule.hold), word_count(space), 0
    for word in range(words):
        debts = _list_rows(space, word, on_bits(space.state, word), owed, debts)
    paid = changes = count = 0
    for word in range(words):
        add_words(fields, word, fields, word, table, word * n, changed, 0, changes)
        add_words(trial, 0, fields, word, table, word * n, owed, paid, debts)
        on = on_bits(space.state, word)
        paid += count_bits(on ^ on_bits(space.counted, word))
        restless, flips = restless_bits(space, trial, 0, word, on), 0
        while restless:
            # A flip seldom changes which comes next. Assuming so lets the processor run ahead.
            likely = restless
            while True:
                bit = lowest_bit(likely)
                space.pending[np.uint64(count)] = neuron = word * WORD + bit
                _note(changed, changes, neuron, ~on >> bit & 1)
                add_words(trial, 0, trial, 0, table, word * n, changed, changes, changes + 1)
                space.state[np.uint64(neuron)] ^= 1
                count, flips, likely = count + 1, flips | 1 << bit, likely & (likely - 1)
                restless = restless_bits(space, trial, 0, word, on) & (-2 << bit)
                if not likely or (restless ^ likely) & (likely ^ (likely - 1)):
                    break
        space.cuts[word] = changes
        changes = _list_rows(space, word, on ^ flips, changed, changes)
    for word in range(words):
        add_words(fields, word, fields, word, table, word * n, changed, space.cuts[word], changes)
    copy(space.state, space.counted, len(space.state))
    return count


@part
def step(rule: IntegerRule, space: Workspace, draw: int) -> int:
    """One step. Lists the neurons that flipped in space.pending and returns how many."""
    if len(rule.block_ends) == 0:
        neuron = widen(
            (scramble(draw) >> np.uint64(32)) * np.uint64(len(rule.hold)) >> np.uint64(32)
        )
        if not _restless(space, neuron):
            return 0
        space.pending[0] = neuron
        _flip(rule, space, 0, 1)
        return 1
    if rule.sweeps:
        return _sweep(rule, space)
    position = count = 0
    for end in rule.block_ends:
        done = count
        while position < end:
            if _restless(space, rule.order[position]):
                space.pending[count] = rule.order[position]
                count += 1
            position += 1
        if count > done:
            _flip(rule, space, done, count)
    return count

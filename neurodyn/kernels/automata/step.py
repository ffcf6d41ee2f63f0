"""One step of an automaton of any size, with every neuron's field kept current as others flip.

States are bits, and a neuron wants to be on when its integer field is at least zero.
"""

import numpy as np

from neurodyn.kernels.automata.dense_sweep import dense_sweep
from neurodyn.kernels.automata.workspace import IntegerRule, Workspace, copy, note_flip, word_count
from neurodyn.kernels.bits import WORD, add_words, lowest_bit, on_bits
from neurodyn.kernels.compiler import Array, inline, part, widen

_BATCH = 32  # dense rows that are added at once, with the sums held in registers


@inline
def scramble(number: int) -> np.uint64:
    """SplitMix64's output function: consecutive numbers give independent-looking results."""
    z = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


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
            note_flip(space.owed, count, neuron, on)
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
        return dense_sweep(rule, space)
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

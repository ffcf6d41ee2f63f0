"""A shortcut for a sequential step of a dense network, a word of neurons at a time.

`step.py` gives the same states without it, and the tests hold the two against brute force.
"""

import numpy as np

from neurodyn.kernels.automata.workspace import (
    IntegerRule,
    Workspace,
    copy,
    note_flip,
    restless_bits,
    word_count,
)
from neurodyn.kernels.bits import WORD, add_words, count_bits, lowest_bit, on_bits
from neurodyn.kernels.compiler import Array, inline, part


@inline
def _list_rows(space: Workspace, word: int, on: int, rows: Array, count: int) -> int:
    """Append the flips that lead from this word's counted state to the bits `on`."""
    differing = on ^ on_bits(space.counted, word)
    while differing:
        bit = lowest_bit(differing)
        note_flip(rows, count, word * WORD + bit, on >> bit & 1)
        count, differing = count + 1, differing & (differing - 1)
    return count


@part
def dense_sweep(rule: IntegerRule, space: Workspace) -> int:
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
                note_flip(changed, changes, neuron, ~on >> bit & 1)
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

"""An automaton's step as two lookup tables, for going through all of its states."""

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.systems.automaton import Automaton
from neurodyn.kernels.automata import landscape as kernels


def _subset_sums(weights: Array, base: Array) -> Array:
    """[i, s] is base[i] plus the weights in row i that the bits of s select."""
    sums = np.empty((len(base), 2 ** weights.shape[1]), dtype=np.int64)
    sums[:, 0] = base
    for j, column in enumerate(weights.T):
        np.add(sums[:, : 2**j], column[:, None], out=sums[:, 2**j : 2 ** (j + 1)])
    return sums


def tables_of(automaton: Automaton, may_fold: bool = False) -> kernels.Tables:
    """A field is a sum over the low bits plus one over the high bits.

    Ranking the low sums lets a 16-bit comparison stand for the 64-bit addition, with every tie
    kept. With `may_fold`, a state and its negation count as one if their successors are negations
    too, as in a bipolar network with no bias.
    """
    weights = to_dense(automaton.integers.matrix(automaton.rule()))
    rule = automaton.rule()
    n = automaton.size
    k = (n + 1) // 2
    lows = _subset_sums(weights[:, :k], np.zeros_like(rule.offset))
    highs = _subset_sums(weights[:, k:], rule.offset)
    ranks = np.zeros((2**k, kernels.WIDTH), dtype=np.uint16)
    cuts = np.ones((2 ** (n - k), kernels.WIDTH), dtype=np.uint16)
    for i in range(n):
        levels, ranks[:, i] = np.unique(lows[i], return_inverse=True)
        cuts[:, i] = cut = np.searchsorted(levels, -highs[i])
        may_fold = may_fold and bool(np.all(cut + cut[::-1] == len(levels)))
    groups = np.split(rule.order, rule.block_ends[:-1])
    blocks = np.array([np.sum(1 << group) for group in groups], dtype=np.int64)
    return kernels.Tables(ranks, cuts, k, blocks, (2**n - 1) * may_fold)


def successors_of(tables: kernels.Tables, first: int, last: int) -> Array:
    states = np.arange(first, last, dtype=np.uint32)
    kernels.successors(tables, states)
    return states


def bits_of(states: Array, size: int) -> Array:
    """States held as integers, as rows of bits."""
    octets = np.ascontiguousarray(states, dtype="<u4").view(np.uint8).reshape(-1, 4)
    return np.unpackbits(octets, axis=1, count=size, bitorder="little")

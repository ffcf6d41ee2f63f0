"""A threshold neuron as clauses of a satisfiability problem, exactly.

A neuron is on if weights·bits + offset >= 0. Variable 1 is the neuron, 2 and on are its inputs, and any
further ones are the clauses' own. A clause is a list of variables, negated by a minus sign.
"""

from bisect import bisect_right, insort
from functools import cache
from itertools import accumulate
from math import inf
from typing import NamedTuple

import numpy as np

from neurodyn.core.checks import Array

_MOST_TABULATED = 9  # inputs, up to which the clauses come from the truth table
MOST_INPUTS = 400


class TooLarge(Exception):
    """The clauses would be more than are allowed."""


class Gate(NamedTuple):
    clauses: list[list[int]]
    used: list[int]  # the inputs that make any difference, from 0
    variables: int


@cache
def _patterns(count: int) -> Array:
    return np.asarray(np.arange(2**count)[:, None] >> np.arange(count) & 1)


@cache
def _from_table(table: bytes, count: int) -> Gate:
    """The prime implicants of the function and of its negation. It must rise with every input."""
    on, bits = np.frombuffer(table, dtype=bool), _patterns(count).astype(bool)
    changes = on[:, None] != on[np.arange(len(on))[:, None] ^ 1 << np.arange(count)]
    inputs, counts = np.arange(2, count + 2), bits == on[:, None]
    clauses = [
        [1, *(-inputs[bits[row]]).tolist()] if on[row] else [-1, *inputs[~bits[row]].tolist()]
        for row in np.flatnonzero(np.all(changes | ~counts, axis=1))
    ]
    return Gate(clauses, np.flatnonzero(changes.any(axis=0)).tolist(), count + 1)


def _from_diagram(weights: list[int], need: int, most: int) -> Gate:
    """A reduced decision diagram, in which each node serves an interval of needs (Abío and others)."""
    count, clauses, used = len(weights), list[list[int]](), set[int]()
    true, rests = count + 2, [*accumulate(weights[::-1], initial=0)][::-1]
    levels: list[list[tuple[float, float, int]]] = [
        [(-inf, 0, true), (rest + 1, inf, -true)] for rest in rests
    ]

    def node(level: int, need: int) -> tuple[float, float, int]:
        """The least and the greatest need that give the same function, and its variable."""
        known = levels[level]
        if (found := known[bisect_right(known, (need, inf, inf)) - 1])[1] >= need:
            return found
        weight = weights[level]
        (least, greatest, off), (low, high, on) = (
            node(level + 1, need),
            node(level + 1, need - weight),
        )
        own = off
        if on != off:
            own, bit = true + 1 + len(clauses) // 4, level + 2
            clauses.extend([[-off, own], [-own, on], [-on, -bit, own], [-own, off, bit]])
            used.add(level)
            if len(clauses) > most:
                raise TooLarge
        insort(known, found := (max(least, low + weight), min(greatest, high + weight), own))
        return found

    root = node(0, need)[2]
    return Gate([*clauses, [true], [-1, root], [1, -root]], sorted(used), true + len(clauses) // 4)


def gate_of(weights: Array, offset: int, most: int) -> Gate:
    """For positive weights, the largest first, in at most `most` clauses."""
    if len(weights) <= _MOST_TABULATED:
        return _from_table(
            (_patterns(len(weights)) @ weights + offset >= 0).tobytes(), len(weights)
        )
    if len(weights) > MOST_INPUTS:
        raise TooLarge
    return _from_diagram(weights.tolist(), -offset, most)

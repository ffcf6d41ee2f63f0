"""The successor and the attractor of every state of an automaton.

A state is an integer whose bit i is neuron i. Neuron i turns on when
low[s & mask, i] + high[s >> k, i] >= 0, where `low` has 2^k rows.
"""

from typing import NamedTuple

import numpy as np

from neurodyn.kernels.compiler import Array, inline, kernel, widen

_ON_PATH = 1 << 31


class Tables(NamedTuple):
    low: Array
    high: Array
    low_bits: int
    order: Array  # neurons in the order they update
    block_ends: Array  # where in `order` each group of simultaneous updates ends


class Census(NamedTuple):
    """Per attractor, and then per transient length. `found[0]` counts the attractors."""

    found: Array
    member: Array  # its smallest state
    period: Array
    size: Array
    longest: Array
    transients: Array


@inline
def _successor(tables: Tables, state: int) -> int:
    mask = len(tables.low) - 1
    if len(tables.block_ends) == 1:
        low, high = tables.low[state & mask], tables.high[state >> tables.low_bits]
        following = 0
        for i in range(len(low)):
            following |= (low[i] + high[i] >= 0) << i
        return following
    position = 0
    for end in tables.block_ends:
        low, high = tables.low[state & mask], tables.high[state >> tables.low_bits]
        while position < end:
            i = tables.order[position]
            state = (state & ~(1 << i)) | (low[i] + high[i] >= 0) << i
            position += 1
    return state


@kernel
def successors(tables: Tables, states: Array) -> None:
    """Replace each state by its successor, under any schedule."""
    for j in range(len(states)):
        states[j] = _successor(tables, widen(states[j]))


@kernel
def synchronous_successors(ranks: Array, cuts: Array, out: Array) -> None:
    """out[h, l] has bit i set where ranks[i, l] >= cuts[h, i].

    Ranks order the low table's entries, so a 16-bit comparison stands for the 64-bit sum.
    """
    n, width = ranks.shape
    for h in range(len(out)):
        row = out[h]
        for j in range(width):
            row[j] = 0
        for i in range(n):
            rank, cut, bit = ranks[i], cuts[h, i], np.uint32(1 << i)
            for j in range(width):
                row[j] |= bit if rank[j] >= cut else np.uint32(0)


@kernel
def count_arrivals(targets: Array, arrivals: Array) -> None:
    for target in targets:
        arrivals[target] += 1


@kernel
def label_image(
    tables: Tables, arrivals: Array, labels: Array, census: Census, first: int, last: int
) -> int:
    """Give each state in first..last that has a predecessor its attractor, counted from 1.

    A state's predecessors share its attractor and lie one step further out, so they are counted
    here without being visited. The state's entry in `arrivals` then becomes its own distance from
    the attractor. While a path is walked, `labels` holds each state's successor, marked _ON_PATH.

    Returns `last`, or the state to resume from once the census has been given more room.
    """
    for origin in range(first, last):
        if arrivals[origin] == 0 or labels[origin] != 0:
            continue
        state, length = origin, 0
        while labels[state] == 0:
            following = _successor(tables, state)
            labels[state] = following | _ON_PATH
            state, length = following, length + 1
        end = state
        closed = labels[end] & _ON_PATH != 0
        depth = 0 if closed else widen(arrivals[end])
        if depth + length + 2 > len(census.transients) or census.found[0] == len(census.size):
            state = origin
            for _ in range(length):
                following = widen(labels[state]) ^ _ON_PATH
                labels[state] = 0
                state = following
            return origin

        if closed:
            new = census.found[0]
            census.found[0] += 1
            census.member[new] = end
            while labels[state] & _ON_PATH:
                following = widen(labels[state]) ^ _ON_PATH
                outsiders = widen(arrivals[state]) - 1
                census.member[new] = min(widen(census.member[new]), state)
                census.period[new] += 1
                census.size[new] += outsiders + 1
                census.transients[0] += 1
                census.transients[1] += outsiders
                if outsiders:
                    census.longest[new] = 1
                labels[state], arrivals[state] = new + 1, 0
                state, length = following, length - 1
        label = widen(labels[end])
        if length:
            census.longest[label - 1] = max(widen(census.longest[label - 1]), depth + length + 1)
        state = origin
        for distance in range(depth + length, depth, -1):
            following = widen(labels[state]) ^ _ON_PATH
            census.size[label - 1] += arrivals[state]
            census.transients[distance + 1] += arrivals[state]
            labels[state], arrivals[state] = label, distance
            state = following
    return last

"""The successor and the attractor of every state of an automaton.

A state is an integer whose bit i is neuron i. The states that have a predecessor are the image,
and a state's place is its rank among them.
"""

from typing import NamedTuple

import numpy as np

from neurodyn.kernels.bits import count_bits, lowest_bit, not_below, prefetch
from neurodyn.kernels.compiler import Array, inline, kernel, widen

WIDTH = 32  # columns of the tables, and states in a row of the index
CARRY = 255  # arrivals that a byte hands on when it is full
DONE = 1 << 30
_ON_PATH = 1 << 31
_AHEAD = 32  # entries by which a memory read is asked for before it is needed
_BATCH = 512  # states stepped side by side, so that one need not wait for another
_ONES = np.ones(WIDTH, np.uint8)


class Tables(NamedTuple):
    """Neuron i wants to be on when ranks[low bits, i] >= cuts[high bits, i].

    If `fold` is all ones rather than zero, a state with its top bit set is named by its negation.
    """

    ranks: Array
    cuts: Array
    low_bits: int
    blocks: Array  # a mask of the neurons in each group of simultaneous updates
    fold: int


class Census(NamedTuple):
    """Per attractor, and then per transient length. `found[0]` counts the attractors."""

    found: Array
    member: Array  # the place of its smallest state
    period: Array
    size: Array
    longest: Array
    transients: Array


@inline
def _update(tables: Tables, state: int, block: int) -> int:
    low = state & (len(tables.ranks) - 1)
    wanted = not_below(tables.ranks, low, tables.cuts, state >> tables.low_bits)
    return int(state ^ ((state ^ wanted) & block))


@kernel
def successors(tables: Tables, states: Array) -> None:
    """Replace each state by its successor."""
    for first in range(0, len(states), _BATCH):
        batch = states[first : first + _BATCH]
        for block in tables.blocks:
            for j in range(len(batch)):
                batch[j] = _update(tables, widen(batch[j]), block)
        for j in range(len(batch)):
            batch[j] = min(batch[j], batch[j] ^ np.uint32(tables.fold))


@kernel
def tally(targets: Array, counts: Array) -> int:
    """Count arrivals in bytes. Returns how many carries there were, and lists them in `targets`."""
    carries, last = 0, len(targets) - 1
    for j in range(len(targets)):
        prefetch(counts, targets[min(j + _AHEAD, last)])
        target = targets[j]
        if counts[target] == CARRY:
            targets[carries], counts[target] = target, 1
            carries += 1
        else:
            counts[target] += 1
    return carries


@kernel
def mark(counts: Array, index: Array) -> None:
    """Set a bit in index[:, 0] for each state that was arrived at."""
    for row in range(len(index)):
        index[row, 0] |= not_below(counts, row, _ONES, 0)


@kernel
def list_image(index: Array, first: int, tallies: Array, states: Array, arrivals: Array) -> None:
    """The states marked in `index`, which begins at state `first`, and their arrivals less carries."""
    place = 0
    for row in range(len(index)):
        marks = widen(index[row, 0])
        while marks:
            state = first + WIDTH * row + lowest_bit(marks)
            total = 0
            for k in range(len(tallies)):
                total += tallies[k, state]
            states[place], arrivals[place] = state, total
            place, marks = place + 1, marks & (marks - 1)


@kernel
def to_places(index: Array, states: Array) -> None:
    """Replace each state of the image by its place. index[:, 1] counts the marks in earlier rows."""
    last = len(states) - 1
    for j in range(len(states)):
        prefetch(index, 2 * (states[min(j + _AHEAD, last)] // WIDTH))
        row, column = states[j] // WIDTH, states[j] % WIDTH
        states[j] = index[row, 1] + count_bits(index[row, 0] & ((1 << column) - 1))


@kernel
def to_states(index: Array, rows: Array, places: Array) -> None:
    """Undo `to_places`, given the row of the index that holds each place."""
    for j in range(len(places)):
        marks = widen(index[rows[j], 0])
        for _ in range(places[j] - index[rows[j], 1]):
            marks &= marks - 1
        places[j] = WIDTH * rows[j] + lowest_bit(marks)


@kernel
def label_image(links: Array, arrivals: Array, census: Census, first: int, last: int) -> int:
    """Follow places first..last, and turn each link from a successor into DONE + an attractor.

    A state's predecessors share its attractor and lie one step further out, so they are counted
    here without being visited. The state's entry in `arrivals` then becomes its own distance from
    the attractor.

    Returns `last`, or the place to resume from once the census has been given more room.
    """
    for origin in range(first, last):
        ahead = links[min(origin + _AHEAD, last - 1)] & (DONE - 1)
        prefetch(links, ahead)
        prefetch(arrivals, ahead)
        place, length = origin, 0
        while links[place] < DONE:
            following = widen(links[place])
            links[place] = following | _ON_PATH
            place, length = following, length + 1
        if length == 0:
            continue
        end = place
        closed = links[end] >= _ON_PATH
        depth = 0 if closed else widen(arrivals[end])
        if depth + length + 2 > len(census.transients) or census.found[0] == len(census.size):
            place = origin
            for _ in range(length):
                links[place] ^= _ON_PATH
                place = widen(links[place])
            return origin

        if closed:
            new = census.found[0]
            census.found[0] += 1
            census.member[new] = end
            while links[place] >= _ON_PATH:
                following = widen(links[place]) ^ _ON_PATH
                outsiders = widen(arrivals[place]) - 1
                census.member[new] = min(widen(census.member[new]), place)
                census.period[new] += 1
                census.size[new] += outsiders + 1
                census.transients[0] += 1
                census.transients[1] += outsiders
                if outsiders:
                    census.longest[new] = 1
                links[place], arrivals[place] = DONE + new, 0
                place, length = following, length - 1
        label = widen(links[end]) - DONE
        if length and census.longest[label] <= depth + length:
            census.longest[label] = depth + length + 1
        place = origin
        for distance in range(depth + length, depth, -1):
            following = widen(links[place]) ^ _ON_PATH
            census.size[label] += arrivals[place]
            census.transients[distance + 1] += arrivals[place]
            links[place], arrivals[place] = DONE + label, distance
            place = following
    return last


@kernel
def unfold(tables: Tables, members: Array, periods: Array, twins: Array) -> None:
    """For each folded cycle: the smallest state of the true one, and that of its negation.

    The two are equal where a cycle is its own negation, and then its true period is double.
    """
    for k in range(len(members)):
        state = smallest = largest = widen(members[k])
        for _ in range(periods[k]):
            for block in tables.blocks:
                state = _update(tables, state, block)
            smallest, largest = min(smallest, state), max(largest, state)
        members[k], twins[k] = smallest, largest ^ tables.fold

"""Every attractor and exact basin of an automaton with a fixed update order."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from neurodyn.analysis.attractors import CYCLE, FIXED_POINT, Attractors, Basins
from neurodyn.core.automaton import Automaton
from neurodyn.core.automaton_runs import record
from neurodyn.core.checks import Array
from neurodyn.core.form import to_dense
from neurodyn.core.resources import in_chunks, progress, require_memory
from neurodyn.kernels import landscape as kernels

MOST_NEURONS = 30
MOST_LABELLED = 20  # neurons, up to which the result keeps a label for every state
_LOW_BITS = 11
_CHUNK = 2**18
_INSTEAD = 'use method = "sample"'


def bits_of(states: Array, size: int) -> Array:
    """States held as integers, as rows of bits."""
    octets = np.ascontiguousarray(states, dtype="<u4").view(np.uint8).reshape(-1, 4)
    return np.unpackbits(octets, axis=1, count=size, bitorder="little")


def cycle_states(automaton: Automaton, bits: Array, period: int) -> Array:
    """The states of a cycle in order, or its first ones if they would not fit in 10 MB."""
    steps = np.arange(min(period, max(100, 10**7 // automaton.size)))
    return automaton.from_bits(record(automaton, bits, steps) if period > 1 else bits[None])


def _subset_sums(columns: Array, base: Array) -> Array:
    sums = np.empty((2 ** columns.shape[1], len(base)), dtype=np.int64)
    sums[0] = base
    for j, column in enumerate(columns.T):
        np.add(sums[: 2**j], column, out=sums[2**j : 2 ** (j + 1)])
    return sums


def tables_of(automaton: Automaton) -> kernels.Tables:
    weights, rule = to_dense(automaton.bit_weights(), ()), automaton.rule()
    k = min(automaton.size, _LOW_BITS)
    low = _subset_sums(weights[:, :k], np.zeros_like(rule.offset))
    ends = rule.block_ends if len(rule.block_ends) else np.array([automaton.size])
    return kernels.Tables(low, _subset_sums(weights[:, k:], rule.offset), k, rule.order, ends)


def successor_chunks(tables: kernels.Tables) -> Iterator[Array]:
    """The successors of states 0, 1, 2, …, a chunk at a time."""
    width, total = len(tables.low), len(tables.low) * len(tables.high)
    if len(tables.block_ends) == 1:
        ranks = np.empty(tables.low.T.shape, dtype=np.int16)
        cuts = np.empty(tables.high.shape, dtype=np.int16)
        for i, column in enumerate(tables.low.T):
            levels, ranks[i] = np.unique(column, return_inverse=True)
            cuts[:, i] = np.searchsorted(levels, -tables.high[:, i])

    def work(chunk: slice, _: Array) -> Array:
        if len(tables.block_ends) > 1:
            states = np.arange(chunk.start, chunk.stop, dtype=np.uint32)
            kernels.successors(tables, states)
            return states
        rows = cuts[chunk.start // width : chunk.stop // width]
        out = np.empty((len(rows), width), dtype=np.uint32)
        kernels.synchronous_successors(ranks, rows, out)
        return out.ravel()

    return in_chunks("Listing successors", work, total, _CHUNK)


def _with_more_room(census: kernels.Census) -> kernels.Census:
    found = int(census.found[0])
    if found < len(census.size):
        return census._replace(
            transients=np.pad(census.transients, (0, 3 * len(census.transients)))
        )
    require_memory(100 * found, "method", f"= exhaustive, past {found:,} attractors,", _INSTEAD)
    member, period, size, longest = (np.pad(column, (0, found)) for column in census[1:5])
    return kernels.Census(census.found, member, period, size, longest, census.transients)


def landscape(automaton: Automaton) -> Basins:
    """Count the arrivals at every state, then walk only the states that have any."""
    n, total = automaton.size, 2**automaton.size
    require_memory(8 * total, "method", f"= exhaustive for {n} neurons", _INSTEAD)
    tables = tables_of(automaton)
    arrivals, labels = np.zeros(total, np.uint32), np.zeros(total, np.uint32)
    kept = []
    for chunk in successor_chunks(tables):
        kernels.count_arrivals(chunk, arrivals)
        if n <= MOST_LABELLED:
            kept.append(chunk)

    member, period, size, longest = np.zeros((4, 1024), dtype=np.uint32)
    census = kernels.Census(np.zeros(1, int), member, period, size, longest, np.zeros(1024, int))
    reached = 0
    for first in range(0, total, _CHUNK):
        progress.get()("Labelling basins", first / total)
        last = min(first + _CHUNK, total)
        while (first := kernels.label_image(tables, arrivals, labels, census, first, last)) < last:
            census = _with_more_room(census)
        reached += int(np.count_nonzero(labels[max(last - _CHUNK, 0) : last]))

    count = int(census.found[0])
    order = np.lexsort((census.member[:count], ~census.size[:count]))
    member, period, size, longest = (column[order] for column in census[1:5])

    def describe(index: int) -> tuple[Array, dict[str, Any]]:
        states = cycle_states(automaton, bits_of(member[index], n)[0], int(period[index]))
        return states, {"longest_transient": int(longest[index])}

    kinds = np.where(period == 1, np.int8(FIXED_POINT), np.int8(CYCLE))
    attractors = Attractors(
        kinds, period, size, total, False, describe, lambda: automaton.from_bits(bits_of(member, n))
    )
    every_label, settling = None, None
    if kept:
        every_label, settling = _label_every_state(np.concatenate(kept), labels, arrivals, order)
    return Basins(
        automaton,
        "exhaustive",
        attractors,
        every_label,
        transients=np.trim_zeros(census.transients, "b"),
        unreachable=total - reached,
        measure_settling=settling,
    )


def _label_every_state(
    following: Array, labels: Array, depths: Array, order: Array
) -> tuple[Array, Callable[[], Array]]:
    on_attractor = (labels > 0) & (depths == 0)
    renamed = np.argsort(order).astype(np.int32)
    return renamed[labels[following] - 1], lambda: np.where(
        on_attractor, 0, depths[following] + 1.0
    )

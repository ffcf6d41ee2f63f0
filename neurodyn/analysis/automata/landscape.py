"""Every attractor and exact basin of an automaton with a fixed update order."""

from functools import partial
from queue import SimpleQueue

import numpy as np

from neurodyn.analysis.attractors import CYCLE, FIXED_POINT, Attractors, Details
from neurodyn.analysis.basin_result import Basins
from neurodyn.core.checks import Array
from neurodyn.core.resources import for_chunks, in_chunks, progress, require_memory, thread_count
from neurodyn.core.results import Deferred
from neurodyn.core.systems.automaton import Automaton
from neurodyn.kernels.automata import landscape as kernels
from neurodyn.solvers.automata.runs import cycle_states
from neurodyn.solvers.automata.successors import bits_of, successors_of, tables_of

MOST_NEURONS = 30
MOST_BY_DEFAULT = 26  # neurons, up to which listing is chosen where there is another way
MOST_LABELLED = 20  # neurons, up to which the result keeps a label for every state
_MOST_TALLIES = 4  # each takes a byte for every state
_CHUNK = 2**18
_INSTEAD = 'use method = "sample"'


def _count_arrivals(tables: kernels.Tables, total: int) -> tuple[Array, Array]:
    """Bytes [thread, state] that count arrivals, and a state for each carry out of them."""
    threads = min(thread_count(), _MOST_TALLIES, -(-total // _CHUNK))
    require_memory((threads + 0.5) * total, "method", "= exhaustive", _INSTEAD)
    tallies = np.zeros((threads, max(total, kernels.WIDTH)), np.uint8)
    idle: SimpleQueue[Array] = SimpleQueue()
    for counts in tallies:
        idle.put(counts)

    def work(chunk: slice, _: Array) -> Array:
        targets, counts = successors_of(tables, chunk.start, chunk.stop), idle.get()
        try:
            return targets[: kernels.tally(targets, counts)].copy()
        finally:
            idle.put(counts)

    return tallies, np.concatenate(list(in_chunks("Listing successors", work, total, _CHUNK)))


def _image(tables: kernels.Tables, total: int) -> tuple[Array, Array, Array]:
    """The index of the states that have a predecessor, and by place their successors and arrivals."""
    tallies, carries = _count_arrivals(tables, total)
    index = np.zeros((tallies.shape[1] // kernels.WIDTH + 1, 2), np.uint32)
    for counts in tallies:
        kernels.mark(counts, index[:-1])
    np.cumsum(np.bitwise_count(index[:-1, 0]), dtype=np.uint32, out=index[1:, 1])
    size = int(index[-1, 1])
    require_memory(8 * size, "method", f"= exhaustive, with {size:,} states reached,", _INSTEAD)
    links, arrivals = np.empty((2, size), np.uint32)

    def work(rows: slice, _: Array) -> None:
        own = slice(index[rows.start, 1], index[rows.stop, 1])
        kernels.list_image(
            index[rows], rows.start * kernels.WIDTH, tallies, links[own], arrivals[own]
        )
        kernels.successors(tables, links[own])
        kernels.to_places(index, links[own])

    for_chunks("Linking states", work, len(index) - 1, 4 * _CHUNK // kernels.WIDTH)
    kernels.to_places(index, carries)
    np.add.at(arrivals, carries, np.uint32(kernels.CARRY))
    return index, links, arrivals


def _with_more_room(census: kernels.Census) -> kernels.Census:
    found = int(census.found[0])
    if found < len(census.size):
        return census._replace(
            transients=np.pad(census.transients, (0, 3 * len(census.transients)))
        )
    require_memory(200 * found, "method", f"= exhaustive, past {found:,} attractors,", _INSTEAD)
    member, period, size, longest = (np.pad(column, (0, found)) for column in census[1:5])
    return kernels.Census(census.found, member, period, size, longest, census.transients)


def _take_census(index: Array, links: Array, arrivals: Array) -> tuple[Array, Array]:
    """Rows of member, period, basin size and longest transient; and the states at each distance."""
    member, period, size, longest = np.zeros((4, 1024), dtype=np.uint32)
    census = kernels.Census(
        np.zeros(1, int),
        member=member,
        period=period,
        size=size,
        longest=longest,
        transients=np.zeros(1024, int),
    )
    for first in range(0, len(links), _CHUNK):
        progress.get()("Labelling basins", first / len(links))
        last = min(first + _CHUNK, len(links))
        while (first := kernels.label_image(links, arrivals, census, first, last)) < last:
            census = _with_more_room(census)
    found = np.array([column[: census.found[0]] for column in census[1:5]])
    kernels.to_states(index, np.searchsorted(index[:, 1], found[0], "right") - 1, found[0])
    return found, np.trim_zeros(census.transients, "b")


def _unfolded(tables: kernels.Tables, found: Array) -> Array:
    """A folded attractor is a pair with equal basins, or one that is its own negation."""
    twins = found.copy()
    kernels.unfold(tables, found[0], found[1], twins[0])
    single = twins[0] == found[0]
    found[1:3, single] *= 2
    return np.hstack([found, twins[:, ~single]])


def landscape(automaton: Automaton) -> Basins:
    """Count the arrivals at every state, then walk only the states that have any."""
    n, total = automaton.size, 2**automaton.size
    tables = tables_of(automaton, may_fold=n > MOST_LABELLED)
    copies = 2 if tables.fold else 1
    index, links, arrivals = _image(tables, total // copies)
    found, transients = _take_census(index, links, arrivals)
    if tables.fold:
        found = _unfolded(tables, found)
    order = np.lexsort((found[0], ~found[2]))
    member, period, size, longest = found[:, order]

    def describe(index: int) -> tuple[Array, Details]:
        states = cycle_states(automaton, bits_of(member[index], n)[0], int(period[index]))
        return states, {"longest_transient": int(longest[index])}

    kinds = np.where(period == 1, np.int8(FIXED_POINT), np.int8(CYCLE))
    attractors = Attractors(
        kinds=kinds,
        periods=period,
        counts=size,
        total=total,
        sampled=False,
        describe=describe,
        members=lambda: automaton.from_bits(bits_of(member, n)),
    )
    labels, settling = None, None
    if n <= MOST_LABELLED:
        following = successors_of(tables, 0, total)
        kernels.to_places(index, following)
        labels = np.argsort(order).astype(np.int32)[links[following] - kernels.DONE]
        settling = Deferred(partial(_settling_times, index, following, arrivals))
    return Basins(
        automaton,
        "exhaustive",
        attractors,
        labels,
        transients=copies * transients,
        unreachable=total - copies * len(links),
        measure_settling=settling,
    )


def _settling_times(index: Array, following: Array, depths: Array) -> Array:
    times = depths[following] + 1.0
    times[np.flatnonzero(bits_of(index[:, 0], kernels.WIDTH))] = depths
    return np.asarray(times)

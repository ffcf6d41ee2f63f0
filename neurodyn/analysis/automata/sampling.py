"""Attractors of an automaton that is too large to list, from random or given starts."""

from collections import Counter

import numpy as np
from scipy import sparse

from neurodyn.analysis.attractors import (
    CLOSED_SET,
    CYCLE,
    FIXED_POINT,
    Attractors,
    Details,
    Outcome,
    rank,
)
from neurodyn.analysis.basin_result import Basins
from neurodyn.core.checks import Array, Matrix, Sparse
from neurodyn.core.resources import in_chunks, progress, require_memory
from neurodyn.core.results import Deferred
from neurodyn.core.systems.automaton import Automaton
from neurodyn.solvers.automata import runs
from neurodyn.solvers.automata.markov import closed_components
from neurodyn.solvers.automata.runs import cycle_states, unpacked

_DEFAULT_STEPS = 100_000
_DEFAULT_SWEEPS = 10_000  # under random update
_DEFAULT_WORK = 2e11  # weight updates over all starts, which is a minute or two
_MOST_EXPLORED = 2**16  # states reachable from a run that does not stop
_MOST_OVERFLOWS = 3
_PILOTS = 24


def default_samples(automaton: Automaton) -> int:
    return 1000 if automaton.weights.size + automaton.size <= 2_000_000 else 100


def _reachable(
    automaton: Automaton, weights: Matrix, bits: Array
) -> tuple[list[bytes], Sparse] | None:
    """Every packed state that random update can reach from `bits`, and the flips among them."""
    n, offset = automaton.size, automaton.rule().offset
    most = min(_MOST_EXPLORED, 10**9 // (weights.size + 50 * n) + 16)
    index = {np.packbits(bits).tobytes(): 0}
    sources: list[Array] = []
    targets: list[int] = []
    done = 0
    while done < len(index):
        progress.get()("Exploring a closed set", len(index) / most)
        packed = np.array([np.frombuffer(key, np.uint8) for key in list(index)[done : done + 4096]])
        rows = np.unpackbits(packed, axis=1, count=n)
        origin, neuron = np.nonzero(((weights @ rows.T).T + offset >= 0) != rows)
        if len(origin) > 20 * most:
            return None
        packed = packed[origin]
        packed[np.arange(len(origin)), neuron // 8] ^= (128 >> neuron % 8).astype(np.uint8)
        targets += [index.setdefault(row.tobytes(), len(index)) for row in packed]
        sources.append(done + origin)
        done += len(rows)
        if len(index) > most:
            return None
    places = (np.concatenate(sources), targets)
    return list(index), sparse.csr_array((np.ones(len(targets)), places), shape=(done, done))


def _closed_sets(automaton: Automaton, ends: list[bytes]) -> dict[bytes, list[bytes]]:
    """For each end state that lies in a closed set small enough to list, that set in order."""
    weights = automaton.integers.matrix(automaton.rule())
    found: dict[bytes, list[bytes]] = {}
    overflows = 0
    for end in ends:
        if end in found or overflows == _MOST_OVERFLOWS:
            continue
        bits = unpacked([end], automaton.size)[0]
        if (explored := _reachable(automaton, weights, bits)) is None:
            overflows += 1
            continue
        states, flips = explored
        component, closed = closed_components(flips)
        members = sorted(states[i] for i in np.flatnonzero(component == component[0]))
        found |= dict.fromkeys(members, members if closed[component[0]] else [])
    return {end: members for end, members in found.items() if members}


def _limits(automaton: Automaton, total: int, until: int | None) -> tuple[int, int]:
    """The most steps and the most flips in each run."""
    if until is not None:
        if not automaton.at_random:
            require_memory(32 * until, "until", f"= {until:,}", "lower it")
        return until, runs.UNLIMITED
    core, n = automaton.integers, automaton.size
    per_flip = len(core.values) / n * (10 if len(core.targets) else 1) + 30
    flips = int(max(_DEFAULT_WORK / total / per_flip, 20 * n))
    return _DEFAULT_SWEEPS * n if automaton.at_random else _DEFAULT_STEPS, flips


def _follow(
    automaton: Automaton, given: Array | None, total: int, until: int | None, seed: int
) -> tuple[list[bytes], Array, Array]:
    """Each run's packed end state, its period (0 if it was cut short) and its time."""
    n, (steps, flips) = automaton.size, _limits(automaton, total, until)

    def work(chunk: slice, stop: Array) -> tuple[Array, Array, Array]:
        generator, count = np.random.default_rng([seed, chunk.start]), chunk.stop - chunk.start
        if given is None:
            bits = generator.integers(0, 2, (count, n), np.uint8)
        else:
            bits = given[chunk].copy()
        seeds = runs.draw_seeds(generator, count)
        periods, times = runs.settle(automaton, bits, seeds, until=steps, flips=flips, stop=stop)
        return np.packbits(bits, axis=1), periods, times

    size = int(np.clip(2**20 // (len(automaton.integers.values) + n), 1, 64))
    if until is None and total > 4 * _PILOTS and not automaton.at_random:
        pilots = in_chunks("Trying some starts", work, _PILOTS, 1)
        if not any(periods.any() for _, periods, _ in pilots):  # hardly any of the rest will close
            flips = max(flips // 20, 20 * n)
    parts = zip(*in_chunks("Following starts", work, total, size), strict=True)
    packed, periods, times = map(np.concatenate, parts)
    return [row.tobytes() for row in packed], periods, times


def _attractors(
    automaton: Automaton, ends: list[bytes], periods: Array, sampled: bool
) -> tuple[Attractors, Array]:
    """The attractors that the runs ended on, and each run's label."""
    cut = np.flatnonzero(periods == 0)
    sets = (
        _closed_sets(automaton, [ends[i] for i in cut]) if automaton.at_random and len(cut) else {}
    )
    index: dict[bytes, int] = {}
    labels = np.full(len(ends), Outcome.UNDECIDED.value)
    for i, end in enumerate(ends):
        if periods[i] or end in sets:
            labels[i] = index.setdefault(end if periods[i] else sets[end][0], len(index))
    period_of = np.zeros(len(index), dtype=int)
    period_of[labels[labels >= 0]] = periods[labels >= 0]
    order, counts, labels = rank(labels, len(index))
    keys, period_of, n = list(index), period_of[order], automaton.size

    def describe(i: int) -> tuple[Array, Details]:
        key = keys[order[i]]
        if period_of[i]:
            return cycle_states(automaton, unpacked([key], n)[0], period_of[i]), {}
        return automaton.from_bits(unpacked(sets[key], n)), {"state_count": len(sets[key])}

    attractors = Attractors(
        kinds=np.select([period_of == 0, period_of == 1], [CLOSED_SET, FIXED_POINT], CYCLE),
        periods=period_of,
        counts=counts,
        total=len(ends),
        sampled=sampled,
        describe=describe,
        members=lambda: automaton.from_bits(unpacked([keys[i] for i in order], n)),
    )
    return attractors, labels


def sample(
    automaton: Automaton, starts: Array | None, samples: int, until: int | None, seed: int
) -> Basins:
    """Follow each start. With no `until`, the steps and the total work are both limited."""
    n, at_random = automaton.size, automaton.at_random
    given = None if starts is None else automaton.to_bits("starts", starts)
    total = samples if given is None else len(given)
    require_memory(total * (n / 2 + 200), "samples", f"= {total:,} of {n:,} neurons", "use fewer")
    ends, periods, times = _follow(automaton, given, total, until, seed)
    attractors, labels = _attractors(automaton, ends, periods, sampled=given is None or at_random)
    reasons: Counter[str] = Counter()
    if len(open_ended := times[labels < 0]):
        what = (
            "no fixed point, and no closed set small enough to list," if at_random else "no repeat"
        )
        reasons[f"{what} in {open_ended.min():,} steps; raise `until`."] = len(open_ended)
    timed = times[periods > 0]
    return Basins(
        automaton,
        "sample" if given is None else "starts",
        attractors,
        labels,
        starts=None if given is None else automaton.from_bits(given),
        transients=np.bincount(timed) if len(timed) and not at_random else None,
        measure_settling=Deferred(lambda: np.where(periods > 0, times, np.nan)),
        reasons=reasons,
    )

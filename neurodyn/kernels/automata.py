"""Runs of an automaton of any size, with every neuron's field kept current as others flip.

States are bits, and a neuron wants to be on when its integer field is at least zero.
"""

from typing import NamedTuple

import numpy as np

from neurodyn.kernels.compiler import Array, inline, kernel, part, widen


class Rule(NamedTuple):
    """Neuron j adds values[pointers[j]:pointers[j + 1]] to the fields of its targets while on."""

    pointers: Array
    targets: Array  # empty when every neuron reaches all
    values: Array
    hold: Array  # what a neuron adds to its own field besides: the tie rule
    offset: Array  # the fields when all are off
    order: Array
    block_ends: Array  # empty under random update


class Walker(NamedTuple):
    """Scratch space, one entry per neuron."""

    state: Array
    fields: Array
    pending: Array
    mark: Array


@inline
def _scramble(number: int) -> np.uint64:
    """SplitMix64's output function: consecutive numbers give independent-looking results."""
    z = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@part
def _flip(rule: Rule, walker: Walker, neuron: int) -> None:
    fields = walker.fields
    walker.state[neuron] ^= 1
    on = walker.state[neuron] == 1
    first = rule.pointers[neuron]
    values = rule.values[first : rule.pointers[neuron + 1]]
    if len(rule.targets):
        for j in range(len(values)):
            fields[rule.targets[first + j]] += values[j] if on else -values[j]
    elif on:
        for j in range(len(values)):
            fields[j] += values[j]
    else:
        for j in range(len(values)):
            fields[j] -= values[j]
    fields[neuron] += rule.hold[neuron] if on else -rule.hold[neuron]


@inline
def _restless(walker: Walker, neuron: int) -> bool:
    return bool((walker.fields[neuron] >= 0) != (walker.state[neuron] == 1))


@part
def _place(rule: Rule, walker: Walker, start: Array) -> None:
    for i in range(len(start)):
        walker.state[i], walker.fields[i] = 0, rule.offset[i]
    for i in range(len(start)):
        if start[i]:
            _flip(rule, walker, i)


@part
def _step(rule: Rule, walker: Walker, draw: int) -> int:
    """One step. Lists the neurons that flipped in walker.pending and returns how many."""
    if len(rule.block_ends) == 0:
        neuron = widen(
            (_scramble(draw) >> np.uint64(32)) * np.uint64(len(walker.state)) >> np.uint64(32)
        )
        if not _restless(walker, neuron):
            return 0
        _flip(rule, walker, neuron)
        walker.pending[0] = neuron
        return 1
    position = count = 0
    for end in rule.block_ends:
        done = count
        while position < end:
            if _restless(walker, rule.order[position]):
                walker.pending[count] = rule.order[position]
                count += 1
            position += 1
        for j in range(done, count):
            _flip(rule, walker, int(walker.pending[j]))
    return count


@kernel
def record_run(
    rule: Rule, walker: Walker, seed: int, times: Array, out: Array, stop: Array
) -> None:
    """Fill out[j] with the state at times[j], given out[0]. Step t draws number seed + t."""
    _place(rule, walker, out[0])
    for j in range(1, len(times)):
        for time in range(times[j - 1], times[j]):
            _step(rule, walker, seed + time)
            if stop[0]:
                return
        for i in range(len(walker.state)):
            out[j, i] = walker.state[i]


@part
def _settle_at_random(
    rule: Rule, walker: Walker, seed: int, until: int, flips: int, stop: Array
) -> tuple[int, int]:
    n = len(walker.state)
    last_change = 0
    for time in range(until + 1):
        ending = time == until or flips <= 0 or stop[0] != 0
        if ending or (time - last_change) % n == n - 1:
            restless = 0
            for i in range(n):
                restless += _restless(walker, i)
            if restless == 0:
                return 1, last_change
            if ending:
                return 0, time
        if _step(rule, walker, seed + time):
            last_change, flips = time + 1, flips - 1
    return 0, until


@part
def _settle_in_order(
    rule: Rule, walker: Walker, history: Array, flips: int, stop: Array
) -> tuple[int, int]:
    """Brent's method: compare each state with a mark, which is moved at every power of two.

    The comparison is exact, by a running count of differences. Hashes of the states serve only
    to choose one state of the cycle, the same from every start, and to measure the transient.
    """
    n, until = len(walker.state), len(history) - 1
    history[0] = 0
    for i in range(n):
        walker.mark[i] = walker.state[i]
        if walker.state[i]:
            history[0] ^= _scramble(i + 1)
    marked_at = differences = 0
    for time in range(1, until + 1):
        count = _step(rule, walker, 0)
        if count == 0:
            return 1, time - 1
        history[time] = history[time - 1]
        for neuron in walker.pending[:count]:
            history[time] ^= _scramble(int(neuron) + 1)
            differences += 1 if walker.state[neuron] != walker.mark[neuron] else -1
        if differences == 0:
            period, entry, chosen = time - marked_at, 0, marked_at
            while history[entry] != history[entry + period]:
                entry += 1
            for other in range(marked_at, time):
                if history[other] < history[chosen]:
                    chosen = other
            for _ in range(chosen - marked_at):
                _step(rule, walker, 0)
            return period, entry
        flips -= count
        if flips <= 0 or stop[0]:
            return 0, time
        if time >= 2 * marked_at:
            marked_at, differences = time, 0
            for i in range(n):
                walker.mark[i] = walker.state[i]
    return 0, until


@kernel
def settle(
    rule: Rule,
    walker: Walker,
    states: Array,
    seeds: Array,
    until: int,
    flips: int,
    history: Array,
    periods: Array,
    times: Array,
    stop: Array,
) -> None:
    """Run each row of `states` to its attractor, for at most `until` steps or `flips` flips.

    The row becomes a state of the attractor, and `times` the step at which it got there. A run
    that is cut short has period 0, and the number of steps it took.
    """
    for row in range(len(states)):
        if stop[0]:
            return
        _place(rule, walker, states[row])
        if len(rule.block_ends):
            periods[row], times[row] = _settle_in_order(rule, walker, history, flips, stop)
        else:
            periods[row], times[row] = _settle_at_random(
                rule, walker, seeds[row], until, flips, stop
            )
        for i in range(len(walker.state)):
            states[row, i] = walker.state[i]

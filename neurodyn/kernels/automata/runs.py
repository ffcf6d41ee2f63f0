"""Runs of an automaton: one start in detail, or many to their ends."""

from neurodyn.kernels.automata.step import place, scramble, step
from neurodyn.kernels.automata.workspace import (
    IntegerRule,
    Workspace,
    copy,
    restless_bits,
    word_count,
)
from neurodyn.kernels.bits import on_bits
from neurodyn.kernels.compiler import Array, kernel, part


@kernel
def record_run(
    rule: IntegerRule, space: Workspace, seed: int, times: Array, out: Array, stop: Array
) -> None:
    """Fill out[j] with the state at times[j], given out[0]. Step t draws number seed + t."""
    place(rule, space, out[0])
    for j in range(1, len(times)):
        for time in range(times[j - 1], times[j]):
            step(rule, space, seed + time)
            if stop[0]:
                return
        copy(space.state, out[j], out.shape[1])


@part
def _settle_at_random(
    rule: IntegerRule, space: Workspace, seed: int, until: int, flips: int, stop: Array
) -> tuple[int, int]:
    n = len(rule.hold)
    last_change = 0
    for time in range(until + 1):
        ending = time == until or flips <= 0 or stop[0] != 0
        if ending or (time - last_change) % n == n - 1:
            restless = 0
            for word in range(word_count(space)):
                on = on_bits(space.state, word)
                restless |= restless_bits(space, space.fields, word, word, on)
            if restless == 0:
                return 1, last_change
            if ending:
                return 0, time
        if step(rule, space, seed + time):
            last_change, flips = time + 1, flips - 1
    return 0, until


@part
def _settle_in_order(
    rule: IntegerRule, space: Workspace, history: Array, flips: int, stop: Array
) -> tuple[int, int]:
    """Brent's method: compare each state with a mark, which is moved at every power of two.

    The comparison is exact. Hashes of the states serve only to choose
    one state of the cycle, the same from every start, and to measure the transient.
    """
    n, until = len(space.state), len(history) - 1
    history[0] = 0
    copy(space.state, space.mark, n)
    marked_at = 0
    for time in range(1, until + 1):
        count = step(rule, space, 0)
        if count == 0:
            return 1, time - 1
        code, differences = history[time - 1], 0
        for j in range(count):
            code ^= scramble(space.pending[j] + 1)
        history[time] = code
        for word in range(word_count(space)):
            differences |= on_bits(space.state, word) ^ on_bits(space.mark, word)
        if differences == 0:
            period, entry, chosen = time - marked_at, 0, marked_at
            while history[entry] != history[entry + period]:
                entry += 1
            origin = history[time]  # which is relative to the start
            for i in range(n):
                origin ^= scramble(i + 1) * space.state[i]
            for other in range(marked_at, time):
                if history[other] ^ origin < history[chosen] ^ origin:
                    chosen = other
            for _ in range(chosen - marked_at):
                step(rule, space, 0)
            return period, entry
        flips -= count
        if flips <= 0 or stop[0]:
            return 0, time
        if time >= 2 * marked_at:
            marked_at = time
            copy(space.state, space.mark, n)
    return 0, until


@kernel
def settle(
    rule: IntegerRule,
    space: Workspace,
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
        place(rule, space, states[row])
        if len(rule.block_ends):
            periods[row], times[row] = _settle_in_order(rule, space, history, flips, stop)
        else:
            periods[row], times[row] = _settle_at_random(
                rule, space, seeds[row], until, flips, stop
            )
        copy(space.state, states[row], states.shape[1])

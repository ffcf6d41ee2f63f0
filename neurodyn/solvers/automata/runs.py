"""Run an automaton on the compiled path: one start in detail, or many to their ends."""

from itertools import pairwise

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.resources import for_chunks, require_memory
from neurodyn.core.systems.automaton import Automaton

UNLIMITED = 2**62


def draw_seeds(generator: np.random.Generator, count: int) -> Array:
    """Where in the kernels' sequence of random numbers each run begins."""
    return generator.integers(0, 2**62, count)


def unpacked(states: list[bytes], size: int) -> Array:
    """Rows of bits, from states that were packed to serve as keys."""
    rows = np.frombuffer(b"".join(states), np.uint8).reshape(len(states), -(-size // 8))
    return np.unpackbits(rows, axis=1, count=size)


def record(automaton: Automaton, bits: Array, steps: Array, seed: int = 0) -> Array:
    """The bits at each of the increasing `steps`, starting from `bits` at step 0."""
    from neurodyn.kernels.automata.runs import record_run

    changes = np.arange(min(automaton.last_input_step, steps[-1]) + 1)
    times = np.union1d(steps, changes).astype(np.int64)
    require_memory(
        4 * len(times) * automaton.size, "times", f"of {len(times):,} states", "ask for fewer"
    )
    out = np.empty((len(times), automaton.size), dtype=np.uint8)
    out[0] = bits

    def work(_: slice, stop: Array) -> None:
        for first, last in pairwise([*changes, len(times) - 1]):
            stretch, rule = slice(first, last + 1), automaton.rule(first)
            record_run(
                rule, automaton.integers.workspace(rule), seed, times[stretch], out[stretch], stop
            )

    for_chunks("Stepping", work, 1, 1)
    return out[np.searchsorted(times, steps)]


def cycle_states(automaton: Automaton, bits: Array, period: int) -> Array:
    """The states of a cycle in order, or its first ones if they would not fit in 10 MB."""
    steps = np.arange(min(period, max(100, 10**7 // automaton.size)))
    return automaton.from_bits(record(automaton, bits, steps) if period > 1 else bits[None])


def settle(
    automaton: Automaton, bits: Array, seeds: Array, *, until: int, flips: int, stop: Array
) -> tuple[Array, Array]:
    """Move each row of `bits` onto its attractor under the final input.

    Returns periods and settling times. A period of 0 marks a run cut short by `until` steps or by
    `flips` changes of a neuron. Under random update only fixed points are recognised.
    """
    from neurodyn.kernels.automata import runs as kernels

    periods, times = np.zeros((2, len(bits)), dtype=np.int64)
    history = np.empty(1 if automaton.at_random else until + 1, dtype=np.uint64)
    rule = automaton.rule()
    workspace = automaton.integers.workspace(rule)
    kernels.settle(rule, workspace, bits, seeds, until, flips, history, periods, times, stop)
    return periods, times

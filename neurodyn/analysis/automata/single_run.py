"""One run of an automaton, and the attractor that it enters."""

from dataclasses import replace

import numpy as np

from neurodyn.analysis.trajectory import Trajectory
from neurodyn.core.checks import Array
from neurodyn.core.resources import in_chunks
from neurodyn.core.systems.automaton import Automaton
from neurodyn.solvers.automata import runs


def run_automaton(
    automaton: Automaton, x: Array, until: int, asked: Array | None, seed: int
) -> Trajectory:
    most = max(20, min(10_000, 50_000_000 // automaton.size))
    quiet = min(automaton.last_input_step, until)
    shown = np.linspace(0, until, min(until, most) + 1).round()
    steps = np.unique([*shown, *range(quiet + 1), *([] if asked is None else asked)]).astype(
        np.int64
    )
    seeds = runs.draw_seeds(np.random.default_rng(seed), 1)
    bits = runs.record(automaton, automaton.to_bits("start", x), steps, seeds[0])
    run = Trajectory(automaton, steps, automaton.from_bits(bits))
    if automaton.last_input_step > until:
        return run

    # Brent's method may need three times the steps of a run that just closes its cycle.
    horizon = until - quiet if automaton.at_random else min(3 * (until - quiet) + 3, 10**8)
    last = bits[steps == quiet]

    def work(_: slice, stop: Array) -> tuple[Array, Array]:
        return runs.settle(
            automaton, last, seeds + quiet, until=horizon, flips=runs.UNLIMITED, stop=stop
        )

    [([period], [entry])] = in_chunks("Stepping", work, 1, 1)
    if not period or quiet + entry > until:
        return run
    final = automaton.replace(input=automaton.input[-1:]) if quiet else automaton
    cycle = runs.record(final, last[0], np.arange(period))
    settled = int(quiet + entry)
    if period == 1 and entry == 0:  # it may have got there before the input stopped changing
        away = steps[np.any(bits != cycle[0], axis=1)]
        settled = int(steps[steps > away[-1]][0]) if len(away) else 0
    return replace(run, settling_time=settled, attractor=automaton.from_bits(cycle))

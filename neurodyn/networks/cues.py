"""Make cues for a memory, and run them to their ends."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurodyn.analysis.basins import basins
from neurodyn.core import automaton_runs, checks
from neurodyn.core.automaton import Automaton
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.resources import in_chunks, require_memory
from neurodyn.files.patterns import read_patterns
from neurodyn.networks.memory import Memory


@dataclass(frozen=True, eq=False)
class Ends:
    """Where each cue ended, as ±1. Times are in sweeps for an automaton, and NaN if it did not settle."""

    signs: Array
    times: Array
    at_rest: Array


def run_cues(network: Any, starts: Array, seed: int) -> Ends:
    """A flow is loaded with the cues as its states and read by their signs."""
    system = network.system()
    n = starts.shape[1]
    if not isinstance(system, Automaton):
        found = basins(system, starts=starts)
        assert found.labels is not None
        assert found.settling_times is not None
        rows = np.vstack([found.attractors.members()[:, :n], np.zeros((3, n))])
        resting = np.append(found.attractors.kinds == 0, [False] * 3)
        return Ends(
            np.sign(rows.round(9))[found.labels], found.settling_times, resting[found.labels]
        )
    bits = np.ascontiguousarray(starts > 0, dtype=np.uint8)
    seeds = automaton_runs.draw_seeds(np.random.default_rng(seed), len(bits))
    sweep = n if system.update == "random" else 1
    system.rule()

    def work(chunk: slice, stop: Array) -> tuple[Array, Array]:
        return automaton_runs.settle(system, bits[chunk], seeds[chunk], 2000 * sweep, 200 * n, stop)

    periods, times = map(
        np.concatenate, zip(*in_chunks("Recalling", work, len(bits), 125), strict=True)
    )
    return Ends(
        2 * bits.view(np.int8) - 1, np.where(periods > 0, times / sweep, np.nan), periods == 1
    )


def noisy(patterns: Array, flips: int, generator: np.random.Generator) -> Array:
    """Each row with exactly that many of its bits flipped."""
    signs = np.ones(patterns.shape, dtype=np.int8)
    signs[:, :flips] = -1
    return np.asarray(patterns * generator.permuted(signs, axis=1))


def completed(memory: Memory, cues: Array, for_automaton: bool) -> Array:
    """Cues with the partners' side added. An automaton's unknown bits follow the known ones' field."""
    starts = np.pad(cues, [(0, 0), (0, len(memory.weights) - cues.shape[1])])
    if for_automaton and not starts.all():
        starts = np.where(starts == 0, memory.signs(starts @ memory.weights.T), starts)
    return starts


def cues_for(
    memory: Memory, cues: Any, noise: Any, mask: Values, trials: int | None, seed: int
) -> tuple[Array, Array]:
    """Cues as ±1 with 0 for unknown, and the pattern that each should bring back."""
    n, patterns = memory.cue_size, memory.stored[:, : memory.cue_size].astype(np.int8)
    if cues is None:
        trials = (
            max(1, min(20, 1000 // len(patterns)))
            if trials is None
            else checks.count("trials", trials)
        )
        require_memory(30.0 * trials * patterns.size, "trials", f"= {trials:,}", "use fewer")
        wanted = np.repeat(np.arange(len(patterns)), trials)
        share = (
            (0.1 if mask is None else 0.0)
            if noise is None
            else checks.share("noise", noise, ends=True)
        )
        rows = noisy(
            patterns[wanted], max(round(share * n), int(share > 0)), np.random.default_rng(seed)
        )
    else:
        if noise is not None or trials is not None:
            raise InputError("cues", "are given, so noise and trials have no use; remove them.")
        given = read_patterns("cues", cues)
        rows = checks.rows("cues", given.values, n)
        if not np.all((rows == 0) | (np.abs(rows) == 1)):
            raise InputError("cues", "must hold only −1, 0 and 1; correct the rest.")
        # With ±1 patterns a 0 is an unknown bit, unless the cues never say −1.
        rows = (
            2 * rows - 1
            if rows.min() == 0 and (memory.lows[0] == 0 or given.shape is None)
            else rows
        ).astype(np.int8)
        wanted = np.argmax(rows.astype(np.float32) @ patterns.T.astype(np.float32), axis=1)
    if isinstance(mask, str | int | float):
        rows[:, n - round(checks.share("mask", mask, ends=True) * n) :] = 0
    elif mask is not None:
        rows[:, checks.vector("mask", np.ravel(checks.array("mask", mask)), n) > 0] = 0
    return rows, wanted

"""How well a memory holds its patterns, and what the cues that failed ended on."""

from collections.abc import Callable

import numpy as np

from neurodyn.analysis.automata.radii import hamming_radii
from neurodyn.core.checks import Array
from neurodyn.networks.memories.cues import Ends, completed, noisy, run_cues
from neurodyn.networks.memories.memory import Memory
from neurodyn.networks.memories.recording import RULES

_MOST_EXACT = 18  # neurons, for exact radii


_MOST_DIAGNOSED = 100  # patterns whose radius is estimated


_SURE = 0.95  # share of trials that must succeed within an estimated radius


def came_back(memory: Memory, ends: Ends, wanted: Array) -> Array:
    if memory.sequence:
        on_it = np.any(ends.signs @ memory.stored.T == memory.stored.shape[1], axis=1)
        return np.asarray(on_it & np.isfinite(ends.times) & memory.stable.all())
    return np.asarray(
        np.all(ends.signs == memory.stored.astype(np.int8)[wanted], axis=1) & ends.at_rest
    )


def stable_patterns(memory: Memory, seed: int) -> Array:
    """Which patterns the memory's own dynamics keep."""
    if memory.dynamics == "automaton":
        return memory.stable
    ends = run_cues(memory.network, memory.stored, seed)
    return came_back(memory, ends, np.arange(len(memory.stored)))


def outcomes_of(memory: Memory, ends: Ends, wanted: Array) -> list[tuple[str, str]]:
    """For each cue, the kind and the name of where it ended."""
    known: dict[bytes, tuple[str, str]] = {}
    found = []
    for signs, time, rests, right in zip(
        ends.signs, ends.times, ends.at_rest, came_back(memory, ends, wanted), strict=True
    ):
        if memory.sequence and right:
            found.append(("stored", "sequence"))
        elif not rests:
            found.append(("other", "a cycle") if np.isfinite(time) else ("undecided", "undecided"))
        else:
            if (key := signs.tobytes()) not in known:
                known[key] = memory.classify(signs[None])
            found.append(known[key])
    return found


def success_at(memory: Memory, flips: int, patterns: Array, trials: int, seed: int) -> Array:
    """For each of some patterns, the share of cues with that many flips that bring it back."""
    wanted, generator = np.repeat(patterns, trials), np.random.default_rng([seed, flips])
    cues = noisy(memory.stored[wanted, : memory.cue_size], flips, generator)
    ends = run_cues(memory.network, completed(memory, cues, memory.dynamics == "automaton"), seed)
    return np.asarray(came_back(memory, ends, wanted).reshape(-1, trials).mean(axis=1))


def has_exact_radii(memory: Memory) -> bool:
    is_small = len(memory.weights) <= _MOST_EXACT
    return is_small and memory.dynamics == "automaton" and not memory.partners


def radii_of(memory: Memory, find_stable: Callable[[], Array], seed: int) -> Array:
    stable = find_stable()
    radii = np.full(len(stable), np.nan)
    if has_exact_radii(memory):
        radii[stable] = hamming_radii(memory.automaton, memory.stored[stable])
        return radii
    active = np.flatnonzero(stable)[:_MOST_DIAGNOSED]
    radii[active] = 0
    for flips in np.unique(np.linspace(1, memory.cue_size / 2, 16).astype(int)):
        if len(active):
            active = active[success_at(memory, flips, active, 20, seed) >= _SURE]
            radii[active] = flips
    return radii


def better_rule_than(memory: Memory) -> str | None:
    if memory.stable.all():
        return None
    unfit = (memory.rule, "storkey") if memory.sequence else (memory.rule,)
    others = (rule for rule in RULES if rule not in unfit)
    return next((rule for rule in others if memory.replace(rule=rule).stable.all()), None)

"""Make cues for a memory, and run them to their ends."""

from dataclasses import dataclass

import numpy as np

from neurodyn.analysis.attractors import FIXED_POINT
from neurodyn.analysis.basins import basins
from neurodyn.core import checks
from neurodyn.core.checks import Array, File, Quantity, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.resources import for_chunks, require_memory, thread_count
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.real import system_of
from neurodyn.files.patterns import in_order_of, read_patterns
from neurodyn.networks.memories.memory import Memory
from neurodyn.solvers.automata import runs


@dataclass(frozen=True, eq=False)
class Ends:
    """Where each cue ended, as ±1. Times are in sweeps for an automaton, and NaN if it did not settle."""

    signs: Array
    times: Array
    at_rest: Array


def run_cues(network: Model, starts: Array, seed: int, wanted: Array | None = None) -> Ends:
    """A flow is loaded with the cues as its states and read by their signs.

    An automaton is quickest if cues that are alike follow one another, so they go by `wanted`.
    """
    system = system_of(network)
    n = starts.shape[1]
    if not isinstance(system, Automaton):
        found = basins(system, starts=starts)
        assert found.labels is not None
        assert found.settling_times is not None
        rows = np.vstack([found.attractors.members()[:, :n], np.zeros((3, n))])
        resting = np.append(found.attractors.kinds == FIXED_POINT, [False] * 3)
        return Ends(
            np.sign(rows.round(9))[found.labels], found.settling_times, resting[found.labels]
        )
    count, sweep = len(starts), system.sweep_length
    seeds = runs.draw_seeds(np.random.default_rng(seed), count)
    order = np.arange(count) if wanted is None else np.argsort(wanted, kind="stable")
    signs, (periods, times) = np.empty((count, n), np.int8), np.zeros((2, count), np.int64)
    system.rule()  # the integer weights are built once, before the threads need them

    def work(chunk: slice, stop: Array) -> None:
        own = order[chunk]
        bits = np.ascontiguousarray(starts[own] > 0).view(np.uint8)
        periods[own], times[own] = runs.settle(
            system, bits, seeds[own], until=2000 * sweep, flips=200 * n, stop=stop
        )
        signs[own] = 2 * bits.view(np.int8) - 1

    for_chunks("Recalling", work, count, int(np.clip(count / thread_count(), 32, 500)))
    return Ends(signs, np.where(periods > 0, times / sweep, np.nan), periods == 1)


def flips_for(noise: float | str, size: int) -> int:
    """Any noise at all flips a bit."""
    share = checks.share("noise", noise, ends=True)
    return max(round(share * size), int(share > 0))


def noisy(patterns: Array, flips: int, generator: np.random.Generator) -> Array:
    """Each row with exactly that many of its bits flipped."""
    signs = np.ones(patterns.shape, dtype=np.int8)
    signs[:, :flips] = -1
    return np.asarray(patterns * generator.permuted(signs, axis=1))


def completed(memory: Memory, cues: Array, for_automaton: bool) -> Array:
    """Cues with the partners' side added. An automaton's unknown bits follow the known ones' field."""
    missing = len(memory.weights) - cues.shape[1]
    starts = np.pad(cues, [(0, 0), (0, missing)]) if missing else cues
    if for_automaton and np.count_nonzero(starts) < starts.size:
        starts = np.where(starts == 0, memory.signs(starts @ memory.weights.T), starts)
    return starts


def _given(memory: Memory, cues: File) -> Array:
    from neurodyn.kernels.automata.cues import take_signs

    n = memory.cue_size
    # An array of numbers needs no reader, which would copy it as floats.
    plain = type(cues) is np.ndarray and cues.dtype.kind in "if" and cues.shape[1:] == (n,)
    given = None if plain and len(cues) else read_patterns("cues", cues)
    values = (
        cues
        if given is None
        else checks.rows("cues", in_order_of("cues", given, memory.patterns.headings), n)
    )
    rows = np.empty(values.shape, np.int8)
    native = f"i{values.itemsize}" if values.dtype.kind == "i" else float
    if not take_signs(np.ascontiguousarray(values, native).ravel(), rows.ravel()):
        checks.array("cues", values)
        raise InputError("cues", "must hold only −1, 0 and 1; correct the rest.")
    # With ±1 patterns a 0 is an unknown bit, unless the cues never say −1.
    if rows.min() == 0 and (memory.lows[0] == 0 or given is None or given.shape is None):
        rows = 2 * rows - 1
    return rows


def _nearest(rows: Array, patterns: Array) -> Array:
    from neurodyn.kernels.automata.cues import nearest

    def words(bits: Array) -> Array:
        packed = np.zeros((len(bits), -(-bits.shape[1] // 64) * 8), np.uint8)
        packed[:, : -(-bits.shape[1] // 8)] = np.packbits(bits, axis=1)
        return packed.view(np.int64)

    wanted = np.zeros(len(rows), dtype=np.int64)
    columns = np.ascontiguousarray(words(patterns > 0).T)
    nearest(words(rows > 0), words(rows), columns, np.zeros(len(patterns), np.int64), wanted)
    return wanted


def cues_for(
    memory: Memory,
    cues: File,
    *,
    noise: Quantity | None,
    mask: Values,
    trials: int | None,
    seed: int,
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
        if noise is None:
            noise = 0.1 if mask is None else 0.0
        rows = noisy(patterns[wanted], flips_for(noise, n), np.random.default_rng(seed))
    else:
        if noise is not None or trials is not None:
            raise InputError("cues", "are given, so noise and trials have no use; remove them.")
        rows = _given(memory, cues)
        wanted = _nearest(rows, patterns)
    if isinstance(mask, str | int | float):
        rows[:, n - round(checks.share("mask", mask, ends=True) * n) :] = 0
    elif mask is not None:
        rows[:, checks.vector("mask", np.ravel(checks.array("mask", mask)), n) > 0] = 0
    return rows, wanted

"""Recall from cues, and a diagnosis of the memory that did it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neurodyn.analysis.automata.radii import hamming_radii
from neurodyn.core import checks
from neurodyn.core.checks import Array, File, Values
from neurodyn.core.errors import InputError
from neurodyn.core.results import Columns, Result, Whole
from neurodyn.core.wording import counted, listed, percent
from neurodyn.networks.memories.cues import Ends, completed, cues_for, noisy, run_cues
from neurodyn.networks.memories.memory import Memory
from neurodyn.networks.memories.recording import RULES

_MOST_EXACT = 18  # neurons, for exact radii
_MOST_DIAGNOSED = 100  # patterns whose radius is estimated
_SURE = 0.95  # share of trials that must succeed within an estimated radius


def _succeeded(memory: Memory, ends: Ends, wanted: Array) -> Array:
    if memory.sequence:
        on_it = np.any(ends.signs @ memory.stored.T == memory.stored.shape[1], axis=1)
        return np.asarray(on_it & np.isfinite(ends.times) & memory.stable.all())
    return np.asarray(
        np.all(ends.signs == memory.stored.astype(np.int8)[wanted], axis=1) & ends.at_rest
    )


@dataclass(frozen=True, eq=False, repr=False)
class Recall(Result):
    """`cues` are ±1 with 0 for unknown, and `wanted` is the pattern that each was made from or is nearest.

    `stages` holds the ends on the memory's own dynamics or, with hardware, on automaton, equations
    and circuit; `main` names the one that `states` come from.
    """

    memory: Memory
    cues: Array
    wanted: Array
    stages: dict[str, Ends]
    main: str
    seed: int

    @property
    def ends(self) -> Ends:
        return self.stages[self.main]

    @property
    def states(self) -> Array:
        """The answers in the user's coding: the partners, if the memory has them."""
        first = self.memory.cue_size if self.memory.partners else 0
        signs, lows = self.ends.signs[:, first:], self.memory.lows[first:]
        if signs.dtype == np.int8 and lows.all():  # an automaton's, which are never 0
            return signs.astype(np.int64)
        return np.where(signs > 0, 1, lows)

    @property
    def succeeded(self) -> Array:
        return _succeeded(self.memory, self.ends, self.wanted)

    @cached_property
    def stable(self) -> Array:
        memory = self.memory
        if memory.dynamics == "automaton":
            return memory.stable
        return _succeeded(
            memory,
            run_cues(memory.network, memory.stored, self.seed),
            np.arange(len(memory.stored)),
        )

    @cached_property
    def outcomes(self) -> list[tuple[str, str]]:
        known: dict[bytes, tuple[str, str]] = {}
        found = []
        for signs, time, rests, right in zip(
            self.ends.signs, self.ends.times, self.ends.at_rest, self.succeeded, strict=True
        ):
            if self.memory.sequence and right:
                found.append(("stored", "sequence"))
            elif not rests:
                found.append(
                    ("other", "a cycle") if np.isfinite(time) else ("undecided", "undecided")
                )
            else:
                if (key := signs.tobytes()) not in known:
                    known[key] = self.memory.identify(signs[None])
                found.append(known[key])
        return found

    def success_at(self, flips: int, patterns: Array, trials: int) -> Array:
        """For each of some patterns, the share of cues with that many flips that bring it back."""
        memory, wanted = self.memory, np.repeat(patterns, trials)
        cues = noisy(
            memory.stored[wanted, : memory.cue_size],
            flips,
            np.random.default_rng([self.seed, flips]),
        )
        ends = run_cues(
            memory.network, completed(memory, cues, memory.dynamics == "automaton"), self.seed
        )
        return np.asarray(_succeeded(memory, ends, wanted).reshape(-1, trials).mean(axis=1))

    @property
    def radii_are_exact(self) -> bool:
        memory = self.memory
        return (
            len(memory.weights) <= _MOST_EXACT
            and memory.dynamics == "automaton"
            and not memory.partners
        )

    @cached_property
    def radii(self) -> Array:
        """Flips from which each pattern always comes back, or in 19 of 20 trials if estimated."""
        memory, radii = self.memory, np.full(len(self.stable), np.nan)
        if self.radii_are_exact:
            radii[self.stable] = hamming_radii(memory.automaton, memory.stored[self.stable])
            return radii
        active = np.flatnonzero(self.stable)[:_MOST_DIAGNOSED]
        radii[active] = 0
        for flips in np.unique(np.linspace(1, memory.cue_size / 2, 16).astype(int)):
            if len(active):
                active = active[self.success_at(flips, active, 20) >= _SURE]
                radii[active] = flips
        return radii

    @cached_property
    def better_rule(self) -> str | None:
        """A rule that holds every pattern, when this one does not."""
        others = (
            rule
            for rule in RULES
            if rule != self.memory.rule and not (rule == "storkey" and self.memory.sequence)
        )
        return (
            next((rule for rule in others if self.memory.replace(rule=rule).stable.all()), None)
            if not self.memory.stable.all()
            else None
        )

    def stage_figures(self, stage: str) -> dict[str, float | None]:
        ends = self.stages[stage]
        times = ends.times[np.isfinite(ends.times)]
        success = float(_succeeded(self.memory, ends, self.wanted).mean())
        return {
            "success": success,
            "settling_time": float(np.median(times)) if len(times) else None,
        }

    def findings(self) -> list[str]:
        memory, count = self.memory, len(self.stable)
        said = [f"The {memory.rule} rule holds {self.stable.sum()} of {counted(count, 'pattern')}."]
        if not memory.stable.all():
            said.append(
                f"The {self.better_rule} rule would hold them all."
                if self.better_rule
                else "No rule holds them all; use fewer patterns or more neurons."
            )
        elif not self.stable.all():
            said.append("The weights support them all, so a higher gain would hold them.")
        if weak := [
            name
            for name, radius in zip(memory.patterns.names, self.radii, strict=True)
            if radius == 0
        ]:
            said.append(f"A single wrong bit can lose {listed(weak, 6)}.")
        said.append(
            f"{percent(self.succeeded.mean())} of {counted(len(self.cues), 'cue')} brought "
            "back the right pattern exactly."
        )
        words = {
            "stored": "another stored pattern",
            "negated": "a negated pattern",
            "mixture": "a mixture",
            "other": "some other attractor",
            "undecided": "no attractor in time",
        }
        if wrong := Counter(
            kind
            for (kind, _), right in zip(self.outcomes, self.succeeded, strict=True)
            if not right
        ):
            said.append(
                f"Of the rest, {listed(f'{n} ended in {words[kind]}' for kind, n in wrong.most_common())}."
            )
        for stage in self.stages if len(self.stages) > 1 else ():
            figures = self.stage_figures(stage)
            timed = (
                ""
                if figures["settling_time"] is None
                else f", settling in {figures['settling_time']:.3g} (median)"
            )
            said.append(f"As {stage}: {percent(figures['success'] or 0)} right{timed}.")
        return said

    def table(self) -> list[list[str]]:
        rows = [
            [
                "pattern",
                "stable",
                "margin",
                "radius" if self.radii_are_exact else "radius (estimate)",
                "recalled",
            ]
        ]
        for k, name in enumerate(self.memory.patterns.names[:30]):
            own = self.succeeded[self.wanted == k]
            radius = "" if np.isnan(self.radii[k]) else f"{self.radii[k]:g}"
            rows.append(
                [
                    name,
                    "yes" if self.stable[k] else "no",
                    f"{self.memory.margins[k]:.3g}",
                    radius,
                    f"{own.sum()} of {len(own)}" if len(own) else "",
                ]
            )
        return rows

    def summary(self) -> dict[str, Any]:
        return {
            "stable": Whole(self.stable.tolist()) if len(self.stable) <= 100 else self.stable,
            "margins": self.memory.margins,
            "radii": self.radii,
            "radii_exact": self.radii_are_exact,
            "better_rule": self.better_rule,
            "states": self.states,
            "outcomes": [name for _, name in self.outcomes],
            **self.stage_figures(self.main),
            "stages": {stage: self.stage_figures(stage) for stage in self.stages},
        }

    def data(self) -> dict[str, Columns]:
        overlaps = np.mean(self.ends.signs * self.memory.stored[self.wanted], axis=1)
        wanted = [self.memory.patterns.names[k] for k in self.wanted]
        return {
            "cues": {
                "wanted": wanted,
                "outcome": [name for _, name in self.outcomes],
                "overlap": overlaps,
                "settling_time": self.ends.times,
            }
        }


def recall(
    model: Any,
    cues: File = None,
    *,
    noise: Any = None,
    mask: Values = None,
    trials: int | None = None,
    hardware: Any = None,
    seed: int = 0,
) -> Recall:
    """Recall from `cues`, or from `trials` copies of each pattern with a `noise` share of bits flipped.

    `mask` hides bits: that share at the end (the bottom of a picture), or those marked 1. With
    `hardware`, or a board as the model, the cues run on automaton, equations and circuit.

    >>> memory = Memory([[1, 1, 1, 0, 0, 0], [1, 0, 1, 0, 1, 0]], rule="hebb", update="sequential")
    >>> recall(memory, [[0, 1, 1, 0, 0, 0]]).states.tolist()
    [[1, 1, 1, 0, 0, 0]]
    """
    board = model if hasattr(model, "design") else hardware
    memory = getattr(model, "model", model)
    if not isinstance(memory, Memory):
        raise InputError("", "Recall needs a memory; set the model's kind to memory.")
    seed = checks.count("seed", seed, 0)
    rows, wanted = cues_for(memory, cues, noise, mask, trials, seed)
    own = "automaton" if memory.dynamics == "automaton" else "equations"
    networks: dict[str, Any] = {own: memory.network}
    if board is not None:
        networks = {"automaton": memory.automaton, "equations": board.network, "circuit": board}
    stages = {
        name: run_cues(net, completed(memory, rows, name == "automaton"), seed, wanted)
        for name, net in networks.items()
    }
    return Recall(memory, rows, wanted, stages, "circuit" if board is model else own, seed)

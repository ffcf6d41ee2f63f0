"""Recall from cues."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, File, Quantity, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.results import Columns, Deferred, Result, Summary, Whole
from neurodyn.core.wording import counted, listed, percent
from neurodyn.networks.memories.cues import Ends, completed, cues_for, run_cues
from neurodyn.networks.memories.diagnosis import (
    better_rule_than,
    came_back,
    has_exact_radii,
    outcomes_of,
    radii_of,
    stable_patterns,
)
from neurodyn.networks.memories.memory import Memory
from neurodyn.networks.network import NetworkModel


@dataclass(frozen=True, eq=False, repr=False)
class Recall(Result):
    """`cues` are ±1 with 0 for unknown, and `wanted` is the pattern that each was made from or is nearest.

    `stages` holds the ends on the memory's own dynamics or, with hardware, on automaton, equations
    and circuit; `main` names the one that `states` come from.
    """

    key = "recall"

    memory: Memory
    cues: Array
    wanted: Array
    stages: dict[str, Ends]
    main: str
    seed: int
    find_stable: Deferred[Array]
    find_outcomes: Deferred[list[tuple[str, str]]]
    find_radii: Deferred[Array]
    find_better_rule: Deferred[str | None]

    @property
    def ends(self) -> Ends:
        return self.stages[self.main]

    @property
    def states(self) -> Array:
        """The answers in the user's coding: the partners, if the memory has them."""
        first = self.memory.cue_size if self.memory.partners else 0
        signs, lows = self.ends.signs[:, first:], self.memory.lows[first:]
        if signs.dtype == np.int8 and lows.all():  # an automaton's are never 0, and can be copied
            return signs.astype(np.int64)
        return np.where(signs > 0, 1, lows)

    @property
    def succeeded(self) -> Array:
        return came_back(self.memory, self.ends, self.wanted)

    @property
    def stable(self) -> Array:
        return self.find_stable()

    @property
    def outcomes(self) -> list[tuple[str, str]]:
        return self.find_outcomes()

    @property
    def radii_are_exact(self) -> bool:
        return has_exact_radii(self.memory)

    @property
    def radii(self) -> Array:
        """Flips from which each pattern always comes back, or in 19 of 20 trials if estimated."""
        return self.find_radii()

    @property
    def better_rule(self) -> str | None:
        """A rule that holds every pattern, when this one does not."""
        return self.find_better_rule()

    def stage_figures(self, stage: str) -> dict[str, float | None]:
        ends = self.stages[stage]
        times = ends.times[np.isfinite(ends.times)]
        success = float(came_back(self.memory, ends, self.wanted).mean())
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

    def summary(self) -> Summary:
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
    model: Model,
    cues: File = None,
    *,
    noise: Quantity | None = None,
    mask: Values = None,
    trials: int | None = None,
    hardware: NetworkModel | None = None,
    seed: int = 0,
) -> Recall:
    """Recall from `cues`, or from `trials` copies of each pattern with a `noise` share of bits flipped.

    `mask` hides bits: that share at the end (the bottom of a picture), or those marked 1. With
    `hardware`, or a board as the model, the cues run on automaton, equations and circuit.

    >>> memory = Memory([[1, 1, 1, 0, 0, 0], [1, 0, 1, 0, 1, 0]], rule="hebb", update="sequential")
    >>> recall(memory, [[0, 1, 1, 0, 0, 0]]).states.tolist()
    [[1, 1, 1, 0, 0, 0]]
    """
    memory = model.origin if isinstance(model, Model) else None
    if not isinstance(memory, Memory):
        raise InputError("", "Recall needs a memory; set the model's kind to memory.")
    board = model if isinstance(model, NetworkModel) and model is not memory else hardware
    seed = checks.count("seed", seed, 0)
    rows, wanted = cues_for(memory, cues, noise=noise, mask=mask, trials=trials, seed=seed)
    own = "automaton" if memory.dynamics == "automaton" else "equations"
    networks: dict[str, Model] = {own: memory.network}
    if board is not None:
        networks = {"automaton": memory.automaton, "equations": board.network, "circuit": board}
    stages = {
        name: run_cues(net, completed(memory, rows, name == "automaton"), seed, wanted)
        for name, net in networks.items()
    }
    main = "circuit" if board is model else own
    stable = Deferred(partial(stable_patterns, memory, seed))
    return Recall(
        memory,
        cues=rows,
        wanted=wanted,
        stages=stages,
        main=main,
        seed=seed,
        find_stable=stable,
        find_outcomes=Deferred(partial(outcomes_of, memory, stages[main], wanted)),
        find_radii=Deferred(partial(radii_of, memory, stable, seed)),
        find_better_rule=Deferred(partial(better_rule_than, memory)),
    )

"""The same network as automaton, ideal equations and built circuit."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from neurodyn.analysis.attractors import Attractor, Outcome
from neurodyn.analysis.basin_result import Basins
from neurodyn.analysis.basins import basins
from neurodyn.core.checks import Array
from neurodyn.core.forms.operations import NEURON_ACTIVATIONS
from neurodyn.core.results import Result, Summary
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.bounds import derived_bounds
from neurodyn.core.systems.real import Flow
from neurodyn.core.wording import counted, listed, percent
from neurodyn.networks.continuous import Continuous
from neurodyn.networks.limits import threshold_limit
from neurodyn.networks.network import Network

_DEAD_ZONE = 0.02  # of an output's half range, within which it reads as neither high nor low


@dataclass(frozen=True)
class Entry:
    share: float
    settling_time: float | None  # the median; in steps or sweeps for the automaton


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """stages[stage][attractor], where an attractor is named by the signs of its outputs."""

    key = "comparison"

    stages: dict[str, dict[str, Entry]]
    starts: int

    @property
    def names(self) -> list[str]:
        totals: dict[str, float] = {}
        for entries in self.stages.values():
            for name, entry in entries.items():
                totals[name] = totals.get(name, 0.0) + entry.share
        return sorted(totals, key=lambda name: (name.upper() in Outcome.__members__, -totals[name]))

    def changes(self, before: str, after: str) -> dict[str, list[str]]:
        old, new = (
            {n for n in self.stages[s] if n.upper() not in Outcome.__members__}
            for s in (before, after)
        )
        groups = {"survive": old & new, "vanish": old - new, "appear": new - old}
        return {
            word: [name for name in self.names if name in group] for word, group in groups.items()
        }

    def findings(self) -> list[str]:
        said = []
        for before, after in pairwise(self.stages):
            change = self.changes(before, after)
            kept, known = len(change["survive"]), len(change["survive"]) + len(change["vanish"])
            clauses = [
                f"{kept} of {counted(known, 'attractor')} {'is' if 1 in (kept, known) else 'are'} "
                "reached again"
            ]
            for word, verb in (("vanish", "lost"), ("appear", "new")):
                if change[word]:
                    clauses.append(f"{verb}: {listed((f'“{name}”' for name in change[word]), 4)}")
            said.append(f"From {before} to {after}, {'; '.join(clauses)}.")
        return [
            *said,
            "An attractor is named by its outputs: + is high, - low, 0 between, and ~ swinging."
            + (
                " The automaton is the network at infinite gain."
                if "automaton" in self.stages
                else ""
            ),
            f"These are shares of the same {self.starts:,} random starts, with median "
            "settling times "
            "(for the automaton, in steps or sweeps).",
        ]

    def table(self) -> list[list[str]]:
        def cell(entry: Entry | None) -> str:
            if entry is None:
                return "–"
            timed = "" if entry.settling_time is None else f" in {entry.settling_time:.3g}"
            return percent(entry.share) + timed

        rows = [
            [name, *(cell(s.get(name)) for s in self.stages.values())] for name in self.names[:12]
        ]
        return [["outputs", *self.stages], *rows]

    def summary(self) -> Summary:
        return {
            "attractors": [
                {
                    "outputs": name,
                    **{s: vars(e[name]) if name in e else None for s, e in self.stages.items()},
                }
                for name in self.names
            ],
            **{
                f"{before}_to_{after}": self.changes(before, after)
                for before, after in pairwise(self.stages)
            },
        }


def _name(attractor: Attractor, levels: Array) -> str:
    """+ high, - low, 0 between, and ~ for an output that swings from one side to the other."""
    signs = np.where(np.abs(levels) < _DEAD_ZONE, 0, np.sign(levels)).astype(int)
    marks = np.where(np.ptp(signs, axis=0) > 0, "~", np.array(["0", "+", "-"])[signs[0]])
    return "".join(marks) + (
        " moving" if attractor.kind != "fixed_point" and "~" not in marks else ""
    )


def _entries(found: Basins, levels: list[Array], per_sweep: int = 1) -> dict[str, Entry]:
    assert found.labels is not None
    assert found.settling_times is not None
    names = [
        _name(attractor, rows) for attractor, rows in zip(found.attractors, levels, strict=True)
    ]
    entries, seen = {}, Counter[str]()
    for i in sorted(range(len(names)), key=lambda i: tuple(levels[i].mean(axis=0).round(2))):
        seen[names[i]] += 1
        times = found.settling_times[(found.labels == i) & np.isfinite(found.settling_times)]
        median = float(np.median(times)) / per_sweep if len(times) else None
        name = f"{names[i]} #{seen[names[i]]}" if seen[names[i]] > 1 else names[i]
        entries[name] = Entry(float(found.attractors.fractions[i]), median)
    for outcome in Outcome:
        if share := float(np.mean(found.labels == outcome)):
            entries[outcome.name.lower()] = Entry(share, None)
    return entries


def compare(
    source: Network, network: Continuous, circuit: Flow, samples: int, seed: int
) -> Comparison:
    n, kinds = len(network.tau), [NEURON_ACTIVATIONS[kind] for kind in network.activations]
    middle = np.array([(kind.low + 1) / 2 if kind.high == 1 else 0.0 for kind in kinds])
    centre = middle + (network.input if network.form == "rate" else 0)

    def levels(outputs: Array) -> Array:
        return np.asarray((outputs - centre) / (1 - middle))

    box = derived_bounds(network.system())
    assert box is not None
    if isinstance(source, Automaton):
        box = np.tile([source.low, 1], (n, 1))
    starts = np.random.default_rng(seed).uniform(box[:, 0], box[:, 1], (samples, n))
    stages = {}
    if automaton := source if isinstance(source, Automaton) else threshold_limit(network):
        corners = automaton.from_bits(levels(network.outputs(starts)) > 0)
        found = basins(automaton, method="sample", starts=corners, seed=seed)
        signs = [2.0 * (attractor.states == 1) - 1 for attractor in found.attractors]
        stages["automaton"] = _entries(found, signs, automaton.sweep_length)
    found = basins(network, starts=starts)
    stages["equations"] = _entries(
        found, [levels(network.outputs(a.states)) for a in found.attractors]
    )
    found = basins(circuit, starts=starts)
    stages["circuit"] = _entries(
        found, [levels(circuit.read(0.0, a.states)[:, n:]) for a in found.attractors]
    )
    return Comparison(stages, samples)

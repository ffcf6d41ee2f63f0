"""How many random patterns a memory holds, beside the theory."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import erf, erfc

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.resources import progress
from neurodyn.core.results import Columns, Result, Summary
from neurodyn.networks.memories.cues import run_cues
from neurodyn.networks.memories.memory import Memory


def critical_load() -> float:
    """Amit, Gutfreund and Sompolinsky's limit for Hebb's rule in an infinite network."""
    best = minimize_scalar(
        lambda y: -((erf(y) / y - 2 * np.exp(-y * y) / np.sqrt(np.pi)) ** 2) / 2,
        bounds=(0.5, 3),
        options={"xatol": 1e-9},
    )
    return float(-best.fun)


@dataclass(frozen=True, eq=False, repr=False)
class Capacity(Result):
    """Curves over `loads`, the patterns per neuron.

    stable: patterns that are strict fixed points. bit_error: bits that would flip in one step, ties
    counting half. overlap: after settling from the pattern itself. recalled: overlaps above 0.9.
    """

    key = "capacity"

    rule: str
    size: int
    loads: Array
    curves: dict[str, Array]

    @property
    def exact_limit(self) -> float | None:
        """The load up to which the theory of large networks has every pattern stable."""
        log = np.log(self.size)
        return {"hebb": 1 / (2 * log), "storkey": 1 / np.sqrt(2 * log), "projection": 1.0}.get(
            self.rule
        )

    def findings(self) -> list[str]:
        said = []
        for name, words in (
            ("recalled", "Recall"),
            ("stable", "The share of exactly stable patterns"),
        ):
            curve = self.curves[name]
            if len(below := np.flatnonzero(curve < 0.5)) and (k := below[0]):
                load = np.interp(0.5, curve[[k, k - 1]], self.loads[[k, k - 1]])
                said.append(f"{words} falls through one half at a load of {load:.3g}.")
            else:
                said.append(f"{words} does not cross one half at these loads.")
        if self.exact_limit:
            said.append(
                f"Theory puts exact storage at {self.exact_limit:.3g} for {self.size:,} neurons."
            )
        if self.rule == "hebb":
            said.append(f"In an infinite network recall ends sharply at {critical_load():.4f}.")
        return said

    def table(self) -> list[list[str]]:
        rows = zip(self.loads, *self.curves.values(), strict=True)
        return [
            ["load", *(name.replace("_", " ") for name in self.curves)],
            *([f"{v:.3g}" for v in row] for row in rows),
        ]

    def summary(self) -> Summary:
        return {"loads": self.loads, **self.curves, "exact_limit": self.exact_limit}

    def data(self) -> dict[str, Columns]:
        return {"curves": {"load": self.loads, **self.curves}}


def capacity(
    model: Model, *, loads: Values = None, networks: int = 3, trials: int = 30, seed: int = 0
) -> Capacity:
    """Fill `networks` memories of this one's size and rule with random patterns, at each load."""
    if not isinstance(model, Memory) or model.partners or model.sequence or model.cue_size < 2:
        raise InputError(
            "", "Capacity needs a memory of two neurons or more, with no partners and no sequence."
        )
    n = model.cue_size
    networks = checks.count("networks", networks)
    trials = checks.count("trials", trials)
    usual = np.linspace(0.1, 1, 10) * {"hebb": 0.22, "storkey": 0.6}.get(model.rule, 0.95)
    asked = usual if loads is None else checks.series("loads", loads, positive=True)
    if asked.max() > 4:
        raise InputError(
            "loads", f"holds {asked.max():g}; a load is patterns per neuron, so keep it below 4."
        )
    counts = np.unique(np.maximum(np.round(asked * n), 1).astype(int))
    figures = np.zeros((len(counts), networks, 4))
    for done, (i, k) in enumerate(np.ndindex(len(counts), networks)):
        progress.get()("Filling memories", done / (len(counts) * networks))
        patterns = np.random.default_rng([checks.count("seed", seed, 0), counts[i], k]).choice(
            [-1.0, 1.0], (counts[i], n)
        )
        memory = model.replace(patterns=patterns, dynamics="automaton")
        support = (patterns * (patterns @ memory.weights.T)).round(10)
        overlaps = np.mean(
            run_cues(memory.automaton, patterns[:trials], seed).signs * patterns[:trials], axis=1
        )
        figures[i, k] = (
            np.mean(memory.margins > 0),
            np.mean((1 - np.sign(support)) / 2),
            overlaps.mean(),
            np.mean(overlaps > 0.9),
        )
    curves = dict(
        zip(("stable", "bit_error", "overlap", "recalled"), figures.mean(axis=1).T, strict=True)
    )
    if model.rule == "hebb":
        curves["bit_error_theory"] = erfc(np.sqrt(n / (2 * counts))) / 2
    return Capacity(model.rule, n, counts / n, curves)

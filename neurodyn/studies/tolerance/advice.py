"""Which tolerances reach a target yield, as far as trials can show it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy.stats import binom

from neurodyn.analysis.attractors import confidence_interval
from neurodyn.core.checks import Array
from neurodyn.core.wording import listed, percent
from neurodyn.studies.tolerance.variation import Variation

FEWEST_TRIALS, MOST_TRIALS = 2000, 50_000  # for each try, unless the study itself has more
_RISK = 0.05  # that advice falls short of its target
_GRADES = (0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.0025, 0.001, 0.0005, 0.0001)
_SPREADS = ("value", "shift", "gain", "offset", "drift")


class Advice(TypedDict, total=False):
    target: float
    factor: float | None  # on the spreads, that reaches the target
    loosest: float | None  # the widest spread of a value, after that
    scaled: list[str]  # the effects whose spreads the factor is for
    at_least: bool  # whether the factor is only the largest that was tried
    grade: float | None  # the standard tolerance to buy
    interval: tuple[float, float]  # of the yield at that factor
    tighten: list[str] | None  # a few parts that it would do to tighten instead
    trials_needed: int  # if there were too few to tell
    undecided: bool


def exactly(share: float) -> str:
    """A target with all its nines."""
    return f"{100 * share:.13g}%"


def trials_for(target: float) -> int:
    """The fewest trials that can support a yield, when all of them pass."""
    return int(np.ceil(np.log(_RISK) / np.log(target)))


@dataclass(frozen=True, eq=False)
class _Search:
    """Every try uses the same `trials`, so that the failures only grow with the spreads.

    The advice is then an order statistic of the trials, and its confidence is exact.
    """

    variation: Variation
    failures: Callable[[Array, int], int]  # with these factors on the spreads, among so many trials
    target: float
    trials: int

    def failed(self, rows: Array, factors: Array | float) -> int:
        every = np.ones(len(self.variation.factors))
        every[rows] = factors
        return self.failures(every, self.trials)

    def supports(self, rows: Array, factors: Array | float) -> bool:
        return bool(binom.cdf(self.failed(rows, factors), self.trials, 1 - self.target) <= _RISK)

    def loosest(self, rows: Array, widest: float) -> float | None:
        """The largest common factor on those spreads, up to `widest`, that supports the target."""
        low, high = 2e-5 * min(widest, 10), widest
        if not self.supports(rows, low):
            return None
        for _ in range(11):
            middle = float(np.sqrt(low * high))
            low, high = (middle, high) if self.supports(rows, middle) else (low, middle)
        return low

    def fewest(self, rows: Array, ranking: list[str]) -> list[str] | None:
        """The first few of `ranking` that it would do to make ten times tighter."""
        ranks, factors = {name: k for k, name in enumerate(ranking)}, self.variation.factors
        order = sorted(rows, key=lambda k: ranks[factors[k].name])
        for count in np.unique(np.geomspace(1, max(len(rows) // 2, 1), 8).astype(int)):
            if self.supports(np.array(order[:count]), 0.1):
                return [factors[k].name for k in order[:count]]
        return None


def advise(
    variation: Variation,
    failures: Callable[[Array, int], int],
    ranking: list[str],
    target: float,
    trials_run: int,
) -> Advice:
    """The parts' values are tightened first, and the other spreads too if that is not enough."""
    most, needed = max(MOST_TRIALS, trials_run), trials_for(target)
    advice: Advice = {"target": target, "loosest": None, "factor": None}
    if needed > most:
        return advice | {"trials_needed": needed}
    search = _Search(
        variation, failures, target, int(np.clip(20 / (1 - target), FEWEST_TRIALS, most))
    )
    values, spreads = variation.where("value"), variation.where(*_SPREADS)
    for rows in [values, spreads] if 0 < len(values) < len(spreads) else [spreads]:
        relative = variation.sizes[np.intersect1d(rows, variation.where("value", "gain"))]
        widest = 0.5 / relative.max() if len(relative) else 100.0
        if (factor := search.loosest(rows, widest)) is None:
            continue
        if not len(rows):
            return advice | {"factor": 1.0, "scaled": []}
        loosest = factor * variation.sizes[values].max() if len(values) else None
        passed = search.trials - search.failed(rows, factor)
        found: Advice = {
            "loosest": loosest,
            "factor": factor,
            "scaled": sorted({*variation.effects[rows].tolist()}),
            "at_least": bool(factor > 0.98 * widest),
            "grade": next((g for g in _GRADES if loosest and g <= loosest), None),
            "interval": confidence_interval(passed, search.trials),
            "tighten": search.fewest(rows, ranking) if factor < 1 else [],
        }
        return advice | found
    return advice


def in_words(advice: Advice) -> list[str]:
    target = exactly(advice["target"])
    if "undecided" in advice:
        return [f"The target of {target} is undecided, since too many trials defeat the solver."]
    if "trials_needed" in advice:
        return [
            f"No advice is given for the target of {target}, since showing such a yield takes at "
            f"least {advice['trials_needed']:,} trials; raise `trials` or lower the target."
        ]
    if advice["factor"] is None:
        return [f"No tightening of the spreads reaches the target yield of {target}."]
    if not advice["scaled"]:
        return [f"The target yield of {target} is met, with 95% confidence."]
    nouns = {
        "value": "values",
        "shift": "sources",
        "gain": "gains",
        "offset": "offsets",
        "drift": "drifts",
    }
    which = (
        ""
        if advice["scaled"] == ["value"]
        else f" for {listed(nouns[e] for e in advice['scaled'])}"
    )
    said = (
        f"With 95% confidence, a yield of {target} allows {'at least ' if advice['at_least'] else ''}"
        f"{advice['factor']:.3g} times the spreads given{which}"
    )
    if advice["loosest"]:
        said += f": {percent(advice['loosest'])} on the loosest part"
    if advice["grade"]:
        said += f", so use {percent(advice['grade'])} parts"
    if not advice["tighten"]:
        return [said + "."]
    return [
        said + ".",
        f"It is also enough to make {listed(advice['tighten'])} ten times tighter than the rest.",
    ]

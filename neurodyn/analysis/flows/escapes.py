"""The result of `escape`: first-passage times, and the share of each outcome."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy.stats import chi2

from neurodyn.analysis.attractors import confidence_interval
from neurodyn.core.checks import Array
from neurodyn.core.results import Columns, Result, Summary
from neurodyn.core.systems.real import RealSystem
from neurodyn.core.systems.state_text import state_texts
from neurodyn.core.wording import counted, listed, measured, percent

_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)  # as reaction times are usually given


class Arrivals(TypedDict):
    """The trials from one origin that ended in one outcome."""

    outcome: str
    state: Array | None  # if it is a stable point
    share: float
    interval: tuple[float, float]
    mean_time: float
    time_error: float | None  # twice the standard error of that mean
    quantiles: Array


class Figures(TypedDict):
    state: Array
    escaped: int
    mean_time: float | None
    interval: list[float]
    outcomes: list[Arrivals]


@dataclass(frozen=True, eq=False, repr=False)
class Escapes(Result):
    """times[i, trial] from origins[i], and infinity for a trial that had not arrived by `until`.

    outcomes[i, trial] is the index of what it reached among `names`, or −1. Those are the stable
    `points`, unless thresholds were given.
    """

    key = "escape"

    system: RealSystem
    points: Array
    names: list[str]
    origins: Array
    times: Array
    outcomes: Array
    until: float
    others: int = 0  # attractors that are no points, and so no destinations
    relaxation: float = 0.0  # after which runs leave at a steady rate; infinite if none is assumed
    from_start: bool = False  # and not from each stable point

    def _mean(self, times: Array) -> tuple[float | None, list[float]]:
        """The mean and its 95% interval; or None, and the least that it can be.

        Those that stayed are taken to leave at the rate seen once the start was forgotten. The
        interval covers both exponential waiting times and the spread that these ones have.
        """
        stays, gone = np.minimum(times, self.until), np.isfinite(times)
        forgotten = 0.0 if gone.all() else self.relaxation
        if self.until < 2 * forgotten:
            return None, [max(stays.mean() - 2 * stays.std() / np.sqrt(len(stays)), 0), np.inf]
        early, late = np.minimum(stays, forgotten).mean(), (stays - forgotten).clip(0)
        left = int(np.sum(gone & (late > 0)))
        waited = late.sum() * np.mean(late > 0)
        low = early + 2 * waited / chi2.ppf(0.975, 2 * left + 2)
        if not left:
            return None, [low, np.inf]
        mean, high = early + waited / left, early + 2 * waited / chi2.ppf(0.025, 2 * left)
        factor = np.exp(1.96 * np.linalg.norm(stays / stays.sum() - gone / gone.sum()))
        if self.from_start and gone.all() and left > 30:  # a decision's times are not exponential
            return mean, [mean / factor, mean * factor]
        return mean, [min(low, mean / factor), max(high, mean * factor)]

    def _arrivals(self, index: int, outcome: int) -> Arrivals:
        times, trials = self.times[index][self.outcomes[index] == outcome], self.times.shape[1]
        return {
            "outcome": self.names[outcome],
            "state": self.points[outcome] if len(self.points) else None,
            "share": len(times) / trials,
            "interval": confidence_interval(len(times), trials),
            "mean_time": float(times.mean()),
            "time_error": 2 * float(times.std(ddof=1)) / len(times) ** 0.5
            if len(times) > 1
            else None,
            "quantiles": np.quantile(times, _QUANTILES),
        }

    def figures(self, index: int = 0) -> Figures:
        """Of the trials from one origin. Its outcomes are in the order of `names`."""
        mean, interval = self._mean(self.times[index])
        reached = np.unique(self.outcomes[index]).tolist()
        return {
            "state": self.origins[index],
            "escaped": int(np.isfinite(self.times[index]).sum()),
            "mean_time": mean,
            "interval": interval,
            "outcomes": [self._arrivals(index, outcome) for outcome in reached if outcome >= 0],
        }

    @property
    def origin_names(self) -> list[str]:
        return (
            state_texts(self.system, self.origins)
            if self.from_start
            else self.names[: len(self.origins)]
        )

    def _sentences(self, index: int) -> list[str]:
        f, unit, trials = self.figures(index), self.system.time_unit, self.times.shape[1]
        low, high = (measured(time, unit, 3) for time in f["interval"])
        seen = f"was seen in {f['escaped']:,} of {counted(trials, 'trial')}"
        if f["mean_time"] is None:
            how = f"{seen}, which only shows that it takes over {low}; raise `until` or the noise"
        else:
            how = f"takes {measured(f['mean_time'], unit, 3)} on average (95%: {low} to {high})"
            how += "" if f["escaped"] == trials else f", and {seen}"
        said = [
            f"{'The first passage' if self.from_start else 'Escape'} from {self.origin_names[index]} {how}."
        ]
        if self.from_start and f["outcomes"]:
            ranked = sorted(f["outcomes"], key=lambda one: -one["share"])
            shares = listed((f"{one['outcome']} in {percent(one['share'])}" for one in ranked), 4)
            said.append(f"It ends at {shares} of the trials.")
            if f["escaped"] < trials:
                said.append(
                    f"The rest were still out at {measured(self.until, unit, 3)}, so the shares and "
                    "times are those of the trials that beat that deadline."
                )
        return said

    def findings(self) -> list[str]:
        if not len(self.origins):
            return [
                "There are fewer than two stable points, so there is nowhere to escape to; give "
                "`thresholds` to time the passage of a level."
            ]
        said = [
            sentence for index in range(len(self.origins)) for sentence in self._sentences(index)
        ]
        if len(self.points) > len(self.origins) and not self.from_start:
            said.append(
                f"These are the {len(self.times)} largest of {len(self.points):,} points' basins."
            )
        if self.others:
            said.append(
                f"Time spent on {counted(self.others, 'other attractor')} counts as waiting."
            )
        return [*said, *self.system.notes]

    def table(self) -> list[list[str]]:
        rows, unit = (
            [["from", "to", "share", "95% interval", "mean time", "median"]],
            self.system.time_unit,
        )
        for index, origin in enumerate(self.origin_names):
            for one in sorted(self.figures(index)["outcomes"], key=lambda one: -one["share"]):
                error = f" ± {measured(one['time_error'], unit, 2)}" if one["time_error"] else ""
                times = (
                    measured(one["mean_time"], unit, 3) + error,
                    measured(one["quantiles"][2], unit, 3),
                )
                spread = "–".join(map(percent, one["interval"]))
                rows.append([origin, one["outcome"], percent(one["share"]), spread, *times])
        return rows[:17] if len(rows) > 1 else []

    def summary(self) -> Summary:
        summary: Summary = {
            "trials": self.times.shape[1],
            "until": self.until,
            "attractors": [self.figures(i) for i in range(len(self.times))],
        }
        if self.from_start and len(self.origins):  # as single numbers, which a sweep can draw
            shares = (
                np.bincount(self.outcomes[0] + 1, minlength=len(self.names) + 1)
                / self.times.shape[1]
            )
            summary["mean_time"], summary["not_arrived"] = self.figures()["mean_time"], shares[0]
            keys = [f"point {k}" for k in range(1, len(self.points) + 1)] or self.names
            summary["shares"] = dict(zip(keys[:100], shares[1:].tolist(), strict=False))
        return summary

    def data(self) -> dict[str, Columns]:
        if not self.times.size:
            return {}
        origins, outcomes = (
            np.array(names, dtype=object) for names in (self.origin_names, [*self.names, ""])
        )
        return {
            "trials": {
                "from": origins.repeat(self.times.shape[1]),
                "outcome": outcomes[self.outcomes.ravel()],
                "time": np.where(np.isfinite(self.times), self.times, np.nan).ravel(),
            }
        }

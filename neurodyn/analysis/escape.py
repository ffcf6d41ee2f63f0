"""How long noise takes to carry a network from one stable point to another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import chi2

from neurodyn.analysis.attractors import FIXED_POINT
from neurodyn.analysis.basins import basins
from neurodyn.analysis.preparation import real_system_of
from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.noise import noise_step, noisy_steps
from neurodyn.core.resources import require_memory
from neurodyn.core.results import Result, measured, state_text, time_unit
from neurodyn.core.systems import Flow

_MOST_POINTS = 8
_ARRIVAL = 0.25  # of the distance from a point to its nearest neighbour


@dataclass(frozen=True, eq=False, repr=False)
class Escapes(Result):
    """times[i, trial] from points[i], and infinity for a trial that was still there at `until`."""

    system: Flow
    points: Array
    times: Array
    until: float

    def figures(self, index: int) -> dict[str, Any]:
        """The mean and its 95% interval, taking waiting times as exponential so that stayers count."""
        left, waited = (
            int(np.isfinite(self.times[index]).sum()),
            np.minimum(self.times[index], self.until).sum(),
        )
        interval = [
            2 * waited / chi2.ppf(0.975, 2 * left + 2),
            2 * waited / chi2.ppf(0.025, 2 * left) if left else np.inf,
        ]
        return {
            "state": self.points[index],
            "escaped": left,
            "mean_time": waited / left if left else None,
            "interval": interval,
        }

    def findings(self) -> list[str]:
        if len(self.points) < 2:
            return ["There are fewer than two stable points, so there is nowhere to escape to."]
        said, unit = [], time_unit(self.system)
        for index in range(len(self.times)):
            f = self.figures(index)
            low, high = (measured(time, unit, 3) for time in f["interval"])
            how = (
                f"takes {measured(f['mean_time'], unit, 3)} on average (95%: {low} to {high})"
                if f["escaped"]
                else f"was never seen, so it takes over {low}; raise `until` or the noise"
            )
            said.append(f"Escape from {state_text(self.system, self.points[index])} {how}.")
        return said

    def summary(self) -> dict[str, Any]:
        return {
            "trials": self.times.shape[1],
            "until": self.until,
            "attractors": [self.figures(i) for i in range(len(self.times))],
        }


def escape(
    model: object, *, trials: int = 200, until: float | None = None, seed: int = 0
) -> Escapes:
    """Start `trials` noisy runs on each stable point, and time their first arrival near another.

    Near is a quarter of the way from that point to its nearest neighbour. `until` defaults to 1000
    time constants.
    """
    flow = real_system_of(model)
    if not isinstance(flow, Flow) or flow.noise is None or flow.inputs:
        raise InputError(
            "", "Escape times need a continuous model with `noise` and a constant input."
        )
    found, trials = basins(flow, seed=seed), checks.count("trials", trials)
    assert found.follower
    points = found.attractors.members()[found.attractors.kinds == FIXED_POINT][:200, : flow.size]
    end = (
        1000 * found.follower.scales.slow
        if until is None
        else checks.number("until", until, positive=True)
    )
    if len(points) < 2:
        return Escapes(flow, points, np.zeros((0, trials)), end)
    home = np.repeat(np.arange(min(len(points), _MOST_POINTS)), trials)
    require_memory(
        80.0 * len(home) * (flow.size + len(points)), "trials", f"= {trials:,}", "use fewer"
    )
    gaps = np.linalg.norm(points[:, None] - points, axis=2) + np.diag(np.full(len(points), np.inf))
    # |x − p|² < r² is a linear test once |x|² is moved to the other side.
    limits = np.where(
        home[:, None] == np.arange(len(points)),
        -np.inf,
        (_ARRIVAL * gaps.min(axis=1)) ** 2 - np.sum(points**2, axis=1),
    )
    step, times = noise_step(flow, end), np.full(len(home), np.inf)
    for k, x in enumerate(noisy_steps(flow, points[home], step, int(end / step), seed), 1):
        arrived = np.any(np.sum(x * x, axis=1, keepdims=True) - 2 * x @ points.T < limits, axis=1)
        times[arrived] = np.minimum(times[arrived], k * step)
        if times.max() < np.inf:
            break
    return Escapes(flow, points, times.reshape(-1, trials), end)

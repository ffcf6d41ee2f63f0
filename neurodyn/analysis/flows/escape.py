"""How long noise takes to carry a network from one stable point to another."""

import warnings
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy.linalg import solve_continuous_lyapunov
from scipy.spatial.distance import cdist
from scipy.stats import chi2

from neurodyn.analysis.attractors import FIXED_POINT
from neurodyn.analysis.flows.basins import flow_basins, sampled_starts
from neurodyn.analysis.flows.judge.fates import Question
from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.forms.structure import components
from neurodyn.core.model import Model
from neurodyn.core.resources import progress, require_memory
from neurodyn.core.results import Result, Summary
from neurodyn.core.systems.real import Flow, real_system_of
from neurodyn.core.systems.scales import scales_of
from neurodyn.core.systems.state_text import state_texts
from neurodyn.core.wording import counted, measured
from neurodyn.solvers.noise import MOST_STEPS, NoisyRuns, noise_step

_MOST_POINTS = 8
_HORIZON = 1000  # time constants
_ARRIVAL = 0.25  # the share of the way from another point that is left when a run is near


class Figures(TypedDict):
    state: Array
    escaped: int
    mean_time: float | None
    interval: list[float]


@dataclass(frozen=True, eq=False, repr=False)
class Escapes(Result):
    """times[i, trial] from points[i], and infinity for a trial that was still there at `until`."""

    key = "escape"

    system: Flow
    points: Array
    times: Array
    until: float
    others: int = 0  # attractors that are no points, and so no destinations
    relaxation: float = 0.0  # the time after which a run has forgotten its start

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
        return mean, [min(low, mean / factor), max(high, mean * factor)]

    def figures(self, index: int) -> Figures:
        mean, interval = self._mean(self.times[index])
        escaped = int(np.isfinite(self.times[index]).sum())
        return {
            "state": self.points[index],
            "escaped": escaped,
            "mean_time": mean,
            "interval": interval,
        }

    def findings(self) -> list[str]:
        if len(self.points) < 2:
            return ["There are fewer than two stable points, so there is nowhere to escape to."]
        said, unit = [], self.system.time_unit
        texts = state_texts(
            self.system, self.points[: len(self.times)], 1e-3 * np.ptp(self.points, axis=0)
        )
        for index in range(len(self.times)):
            f = self.figures(index)
            low, high = (measured(time, unit, 3) for time in f["interval"])
            seen = f"was seen in {f['escaped']:,} of {counted(self.times.shape[1], 'trial')}"
            if f["mean_time"] is None:
                how = (
                    f"{seen}, which only shows that it takes over {low}; raise `until` or the noise"
                )
            else:
                how = f"takes {measured(f['mean_time'], unit, 3)} on average (95%: {low} to {high})"
                how += "" if f["escaped"] == self.times.shape[1] else f", and {seen}"
            said.append(f"Escape from {texts[index]} {how}.")
        if len(self.points) > len(self.times):
            said.append(
                f"These are the {len(self.times)} largest of {len(self.points):,} points' basins."
            )
        if self.others:
            said.append(
                f"Time spent on {counted(self.others, 'other attractor')} counts as waiting."
            )
        return said

    def summary(self) -> Summary:
        return {
            "trials": self.times.shape[1],
            "until": self.until,
            "attractors": [self.figures(i) for i in range(len(self.times))],
        }


class _Arrival:
    """A run is near a point once it is three quarters of the way to it from every other.

    The way is measured in each state against its jitter and the points' spread. So a state in which
    the points do not differ has no say, and none counts by its unit.
    """

    def __init__(self, flow: Flow, points: Array, differs: Array) -> None:
        noise, jitter = np.asarray(flow.noise), np.zeros(flow.size)
        for point in points[:_MOST_POINTS]:  # the stationary variance, as if there were no delay
            jacobian = to_dense(flow.jacobian(0.0, point, point))
            with warnings.catch_warnings(action="ignore"):
                covariance = solve_continuous_lyapunov(jacobian, -np.diag(noise**2))
            jitter = np.fmax(jitter, covariance.diagonal())
        self.middle = points.mean(axis=0)
        self.unit = np.where(differs, np.sqrt(jitter + np.ptp(points, axis=0) ** 2), np.inf)
        self.points = (points - self.middle) / self.unit
        self.products = self.points @ self.points.T
        self.gaps = cdist(self.points, self.points, "sqeuclidean") + np.diag(
            np.full(len(points), np.inf)
        )
        shaken = self.points * noise / self.unit
        self.variances = cdist(shaken, shaken, "sqeuclidean") / self.gaps**2  # of a share, per time

    def _scores(self, x: Array) -> Array:
        return np.asarray((x - self.middle) / self.unit @ self.points.T)

    def _short_by(self, scores: Array, target: Array) -> Array:
        """[run, other point]: the share of the way from there that is still to go to be near."""
        own = scores[np.arange(len(target)), target] - self.products[target, target]
        along = scores - self.products[target] - own[:, None]
        short = along / self.gaps[target] - _ARRIVAL
        short[np.arange(len(target)), target] = -np.inf
        return np.asarray(short)

    def chance(self, before: Array, after: Array, home: Array, step: float) -> Array:
        """That a run came near another point within a step, by the law of a Brownian bridge."""
        rows, scores = np.arange(len(home)), self._scores(after)
        distances = self.products.diagonal() - 2 * scores
        distances[rows, home] = np.inf
        target = distances.argmin(axis=1)
        late, early = self._short_by(scores, target), self._short_by(self._scores(before), target)
        face = late.argmax(axis=1)
        product = late.max(axis=1).clip(0) * early.max(axis=1).clip(0)
        return np.asarray(np.exp(-2 * product / (self.variances[target, face] * step + 1e-300)))


def _connected_to(flow: Flow, states: Array) -> tuple[Flow, Array]:
    """The parts of the flow that hold these states, and which states those have."""
    assert flow.form
    component = components(flow.form)
    joined = np.isin(component, component[: flow.size][states])
    kept, units = np.flatnonzero(joined[: flow.size]), np.flatnonzero(joined[flow.size :])
    noise = np.asarray(flow.noise)[kept]
    return Flow(flow.form.restricted(kept, units), delay=flow.delay, noise=noise), kept


def _arrival_times(
    runs: NoisyRuns, arrival: _Arrival, home: Array, step: float, end: float
) -> Array:
    times, going = np.full(len(home), np.inf), np.arange(len(home))
    for k in range(1, int(end / step) + 1):
        if k % 200 == 0:
            progress.get()("Following noisy runs", max(k * step / end, 1 - len(going) / len(home)))
            if not np.abs(runs.states).max() < 1e100:
                raise SolverError(
                    f"A noisy run diverges by t = {k * step:g}, and so never arrives; use less noise."
                )
        before = runs.states
        runs.step_to(k * step)
        with np.errstate(all="ignore"):
            chance = arrival.chance(before, runs.states, home[going], step)
        if (arrived := runs.generator.random(len(going)) < chance).any():
            times[going[arrived]], going = (k - 0.5) * step, going[~arrived]
            runs.keep(~arrived)
            if not len(going):
                break
    return times


def escape(
    model: Model, *, trials: int = 200, until: float | None = None, seed: int = 0
) -> Escapes:
    """Start `trials` noisy runs on each stable point, and time their first arrival near another.

    Near is three quarters of the way there, in the states in which the points differ. `until`
    defaults to 1000 time constants.
    """
    flow = real_system_of(model)
    if not isinstance(flow, Flow) or flow.noise is None or flow.inputs:
        raise InputError(
            "", "Escape times need a continuous model with `noise` and a constant input."
        )
    trials, seed = checks.count("trials", trials), checks.count("seed", seed, 0)
    found = flow_basins(flow, sampled_starts(flow, None, None, seed), Question())
    assert found.solver
    points = found.attractors.members()[found.attractors.kinds == FIXED_POINT][:, : flow.size]
    others = len(found.attractors) - len(points)
    until = checks.optional_positive("until", until)
    if len(points) < 2:
        end = until or _HORIZON * found.solver.scales.slow
        return Escapes(flow, points, np.zeros((0, trials)), end, others)
    homes = min(len(points), _MOST_POINTS)
    require_memory(
        80.0 * homes * trials * (flow.size + len(points)), "trials", f"= {trials:,}", "use fewer"
    )
    differs = np.ptp(points, axis=0) > 1e-9 * found.solver.scales.size[: flow.size]
    part, kept = _connected_to(flow, differs)
    arrival = _Arrival(part, points[:, kept], differs[kept])
    # Strong noise crosses the gap between two points long before the network moves at all.
    step = noise_step(part, until or 0.0, 0.02 / (arrival.variances.max() + 1e-300))
    slow = scales_of(part).slow + part.delay
    end = until or min(_HORIZON * slow, MOST_STEPS * step / 10)
    home = np.repeat(np.arange(homes), trials)
    times = _arrival_times(NoisyRuns(part, points[home][:, kept], seed), arrival, home, step, end)
    return Escapes(
        flow,
        points=points,
        times=times.reshape(-1, trials),
        until=end,
        others=others,
        relaxation=5 * slow,
    )

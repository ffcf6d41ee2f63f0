"""Lyapunov exponents, from neighbouring trajectories that are brought back in at intervals.

The neighbours are integrated with error control like any trajectory, so a kink in an activation
costs steps and not accuracy.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurodyn.analysis.preparation import prepare, real_system_of
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.resources import one_blas_thread, progress
from neurodyn.core.results import Columns, Result, listed, measured, time_unit
from neurodyn.core.simulate import start_of
from neurodyn.core.swarm import ARRIVED, Follower
from neurodyn.core.systems import Flow, Map, RealSystem

_NUDGE = 1e-6  # in scales
_FLOOR = -9.0  # log of the shrinking in one interval below which it is lost in integration error
_BLOCKS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(Result):
    """`exponents` are per unit of time, largest first, and NaN where too negative to resolve.

    `errors` are twice the standard error over 20 stretches of the run.
    """

    system: RealSystem
    times: Array
    running: Array  # the estimates so far, at `times`
    errors: Array
    moving: bool  # whether the trajectory has stayed away from rest

    @property
    def exponents(self) -> Array:
        return np.asarray(self.running[-1])

    @property
    def is_zero(self) -> Array:
        """A bounded stretch, which any run ends with, shows as about 1/time."""
        return np.asarray(np.abs(self.exponents) <= 1.5 * self.errors + 5 / self.times[-1])

    @property
    def verdict(self) -> str:
        own = isinstance(self.system, Flow) and self.moving  # the exponent along the flow
        if own and self.exponents[-1] < 0 and not self.is_zero.any():
            return "undecided"
        if self.exponents[0] > 0 and not self.is_zero[0]:
            return "chaotic" if self.moving else "unstable"
        neutral = int(self.is_zero.sum()) - own
        return (
            ("torus" if self.moving else "undecided")
            if neutral > 0
            else "cycle"
            if self.moving
            else "fixed_point"
        )

    @property
    def dimension(self) -> float | None:
        """Kaplan and Yorke's."""
        exponents = np.where(self.is_zero, 0, self.exponents)
        sums = np.cumsum([0, *exponents])
        k = int(np.sum(sums[1:] >= 0))
        return (
            float(k + sums[k] / abs(exponents[k]))
            if k < len(exponents) and np.isfinite(exponents[k])
            else None
        )

    def findings(self) -> list[str]:
        values = listed(
            (
                "too negative to resolve" if np.isnan(x) else f"{x:.4g} ± {e:.1g}"
                for x, e in zip(self.exponents, self.errors, strict=True)
            ),
            6,
        )
        meaning = {
            "chaotic": "The largest is positive, so the motion is chaotic.",
            "torus": "None is positive and more are zero than a cycle has, as on a torus.",
            "cycle": "They are those of a stable cycle.",
            "fixed_point": "All are negative: the run ends at a stable point.",
            "unstable": "The run sits on an unstable point; move the start.",
            "undecided": "What they mean is undecided; raise `until`.",
        }
        said = [
            f"Over {measured(self.times[-1], time_unit(self.system))} the exponents are {values}.",
            meaning[self.verdict],
        ]
        if isinstance(self.system, Flow) and self.moving and not np.isnan(self.exponents).all():
            said.append(
                "The one along the flow should be zero, and came out as "
                f"{self.exponents[np.nanargmin(np.abs(self.exponents))]:.1g}."
            )
        return [*said, *self.system.notes]

    def summary(self) -> dict[str, Any]:
        return {
            "exponents": self.exponents,
            "errors": self.errors,
            "verdict": self.verdict,
            "dimension": self.dimension,
        }

    def data(self) -> dict[str, Columns]:
        return {
            "running": {
                "time": self.times,
                **{f"exponent_{k}": c for k, c in enumerate(self.running.T, 1)},
            }
        }


def spectrum_from(
    follower: Follower, x: Array, count: int, duration: float, intervals: int
) -> Spectrum | None:
    """Using about `intervals` at most. None if the trajectory diverges."""
    size, slow = follower.scales.size, follower.scales.slow
    frame = np.linalg.qr(np.random.default_rng(0).standard_normal((len(x), count)))[0]
    shortest = duration / intervals if follower.is_flow else 1.0
    swarm, span, time = follower.launch(np.tile(x, (count + 1, 1))), shortest, -duration / 20
    clock, stretches, visited = [0.0], [], []
    while clock[-1] < duration:
        progress.get()("Measuring divergence", max(time / duration, 0))
        nudge = _NUDGE * (1 + np.abs((x - follower.scales.centre) / size).max())
        swarm.states[:], swarm.step[:] = x, swarm.step[0]
        swarm.states[1:] += nudge * size * frame.T
        swarm.stiff[:] = swarm.stiff.any()
        follower.advance(swarm, span, 1e-11, task="")
        if np.any(swarm.status != ARRIVED):
            return None
        x = swarm.states[0].copy()
        frame, r = np.linalg.qr(((swarm.states[1:] - x) / (nudge * size)).T)
        logs = np.log(np.abs(r.diagonal()) + 1e-300)
        if time >= 0:
            clock.append(clock[-1] + span)
            stretches.append(logs)
            visited.append(x)
        time += span
        span = float(
            np.clip(
                span * min(3 / (np.abs(logs).max() + 1e-9), 1.5), shortest, max(10 * slow, shortest)
            )
        )
        span = min(span, duration / _BLOCKS)
        span = span if follower.is_flow else max(np.floor(span + 0.5), 1.0)
    times, sums = np.array(clock), np.vstack([np.zeros(count), np.cumsum(stretches, axis=0)])
    marks = np.unique(np.linspace(0, len(times) - 1, _BLOCKS + 1).astype(int))
    blocks = np.diff(sums[marks], axis=0) / np.diff(times[marks])[:, None]
    shown = np.unique(np.linspace(1, len(times) - 1, 500).astype(int))
    running = np.where(
        np.mean(np.array(stretches) < _FLOOR, axis=0) > 0.2,
        np.nan,
        sums[shown] / times[shown, None],
    )
    order = np.argsort(-running[-1])
    tenth = max(len(visited) // 10, 1)
    middle, last = (
        (np.ptp(part, axis=0) / size).max()
        for part in (visited[4 * tenth :][:tenth], visited[-tenth:])
    )
    # A slow decay moves too, but ever less. Chaos may by chance, and then it stretches.
    moving = bool(last > 1e-5 and (last > 0.8 * middle or sums[-1].max() > 20))
    return Spectrum(
        follower.system,
        times[shown],
        running[:, order],
        2 * blocks.std(axis=0)[order] / np.sqrt(len(blocks)),
        moving,
    )


def one_run(system: RealSystem, start: Values, seed: int) -> tuple[Follower, Array, float]:
    """A follower, its state for `start` (random if the model has none), and the time in its unit."""
    given = len(system.given_names)
    rows = None if start is None and system.start is None else start_of(system, start)[None, :given]
    prepared = prepare(system, starts=rows)
    inner, box = prepared.follower.system, prepared.follower.scales.bounds[:given]
    if rows is None:
        rows = np.random.default_rng(checks.count("seed", seed, 0)).uniform(
            box[:, 0], box[:, 1], (1, given)
        )
    period = inner.step if isinstance(inner, Map) and isinstance(system, Flow) else 1.0
    return prepared.follower, prepared.enter(rows)[0], period


def lyapunov(
    model: object,
    start: Values = None,
    *,
    until: float | None = None,
    count: int | None = None,
    seed: int = 0,
) -> Spectrum:
    """The `count` largest exponents (all, up to 20) along the run from `start`, or from a random one.

    The run lasts `until` (2000 time constants), after a twentieth of that to reach its attractor.
    """
    system = real_system_of(model)
    follower, x, period = one_run(system, start, seed)
    inner = follower.system
    duration = (
        2000 * follower.scales.slow
        if until is None
        else checks.number("until", until, positive=True) / period
    )
    if not follower.is_flow and not _BLOCKS <= duration <= 1e7:
        raise InputError("until", f"spans {duration:g} steps; give from {_BLOCKS} to 10,000,000.")
    count = min(system.size, 20) if count is None else checks.count("count", count, 1, inner.size)
    with one_blas_thread():
        found = spectrum_from(
            follower,
            x,
            count,
            duration,
            int(20_000 + 2 * min(duration / follower.scales.slow, 1e6)),
        )
    if found is None:
        raise SolverError(
            "The trajectory diverges, so it has no Lyapunov exponents; choose another start."
        )
    if period == 1.0:
        return found
    timed = inner.replace(notes=[*inner.notes, "The exponents are per unit of the flow's time."])
    return Spectrum(
        timed, found.times * period, found.running / period, found.errors / period, found.moving
    )

"""Lyapunov exponents by Benettin's QR method, on neighbours that are brought back in at intervals.

The neighbours are integrated with error control like any trajectory, so a kink in an activation
costs steps and not accuracy.
"""

from dataclasses import dataclass

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.resources import progress
from neurodyn.solvers.batch import ARRIVED, BatchSolver

BLOCKS = 20
_NUDGE = 1e-6  # in scales
_FLOOR = -9.0  # log of the shrinking in one interval below which it is lost in integration error
_CHAOTIC = (
    20.0  # log of a stretching that shear, which grows only as a power of time, never reaches
)


@dataclass(frozen=True, eq=False)
class Exponents:
    """Largest first, and NaN where too negative to resolve."""

    times: Array
    running: Array  # the estimates so far, at `times`
    errors: Array  # twice the standard error over BLOCKS stretches of the run

    @property
    def values(self) -> Array:
        return np.asarray(self.running[-1])

    @property
    def stretching(self) -> float:
        """The log of how far neighbours were pulled apart over the whole run."""
        return float(self.values[0] * self.times[-1])

    @property
    def trend(self) -> float:
        """How much the log of the stretching rose from the run's first quarter to its last.

        Unlike the stretching at one moment, this has next to none of a bounded wobble left in it.
        """
        first, *_, last = np.array_split(self.running[:, 0] * self.times, 4)
        return float(last.mean() - first.mean())

    @property
    def shows_chaos(self) -> bool:
        return bool(self.values[0] > 1.5 * self.errors[0] and self.stretching > _CHAOTIC)


def exponents_along(
    solver: BatchSolver, x: Array, size: Array, count: int, duration: float, intervals: int
) -> Exponents | None:
    """From x, with nudges in proportion to `size`, and about `intervals` of them at most.

    None if the trajectory cannot be followed.
    """
    frame = np.linalg.qr(np.random.default_rng(0).standard_normal((len(x), count)))[0]
    shortest = duration / intervals if solver.is_flow else 1.0
    batch, span, time = solver.launch(np.tile(x, (count + 1, 1))), shortest, -duration / 20
    # Neighbours take nearly the same steps and make nearly the same errors, unless a kink parts them.
    tolerance = 1e-8 if solver.system.dynamics.is_smooth else 1e-10
    clock, stretches, first = [0.0], [], x
    while clock[-1] < duration:
        progress.get()("Measuring divergence", max(time / duration, 0))
        nudge = _NUDGE * max(1, np.abs((x - first) / size).max())
        batch.states[:], batch.step[:] = x, batch.step[0]
        batch.states[1:] += nudge * size * frame.T
        batch.stiff[:] = batch.stiff.any()
        solver.advance(batch, span, tolerance, task="")
        if np.any(batch.status != ARRIVED):
            return None
        x = batch.states[0].copy()
        frame, r = np.linalg.qr(((batch.states[1:] - x) / (nudge * size)).T)
        logs = np.log(np.abs(r.diagonal()) + 1e-300)
        if time >= 0:
            clock.append(clock[-1] + span)
            stretches.append(logs)
        time += span
        span *= min(3 / (np.abs(logs).max() + 1e-9), 1.5)
        span = min(max(span, shortest), max(10 * solver.scales.slow, shortest), duration / BLOCKS)
        span = span if solver.is_flow else max(np.floor(span + 0.5), 1.0)
    times, sums = np.array(clock), np.vstack([np.zeros(count), np.cumsum(stretches, axis=0)])
    marks = np.unique(np.linspace(0, len(times) - 1, BLOCKS + 1).astype(int))
    blocks = np.diff(sums[marks], axis=0) / np.diff(times[marks])[:, None]
    shown = np.unique(np.linspace(1, len(times) - 1, 500).astype(int))
    lost = np.mean(np.array(stretches) < _FLOOR, axis=0) > 0.2
    running = np.where(lost, np.nan, sums[shown] / times[shown, None])
    order = np.argsort(-running[-1])
    errors = 2 * blocks.std(axis=0) / np.sqrt(len(blocks))
    return Exponents(times[shown], running[:, order], errors[order])

"""Foresee that a run cannot finish within its limit of steps."""

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import SolverError

_FIRST_CHECK = 8000  # steps; each later check comes after as many again
_FADED = 30.0  # time constants, after which a dying oscillation no longer holds the steps back


class Pace:
    """Compares the latest stretch of steps with the one before, and projects the rest of the run.

    Only a lasting oscillation is projected. One that dies away is projected until it has died. While
    a state drifts nothing is projected, since that may end the oscillation at any time.
    """

    def __init__(self, x: Array, size: Array, breakpoints: Array, most: int) -> None:
        """`breakpoints` are the times at which an input changes its course, and the end of the run."""
        self.size, self.breakpoints, self.most = size, breakpoints, most
        self.taken, self.next_check = 0, _FIRST_CHECK // 2
        self.earlier: tuple[float, Array, Array] | None = None  # time per step, ranges, middles
        self._begin(0.0, x)

    def _begin(self, time: float, x: Array) -> None:
        self.began, self.first_step = time, self.taken
        self.low, self.high, self.last, self.travelled = x, x, x, np.zeros(len(x))

    def step(self, time: float, x: Array) -> None:
        self.taken += 1
        if self.taken > self.most:
            raise SolverError(
                f"{self.most:,} steps reached only t = {time:g} of {self.breakpoints[-1]:g}; shorten the run."
            )
        if self.taken % 7 == 0:  # a sample of the states shows their ranges well enough
            self.low, self.high = np.minimum(self.low, x), np.maximum(self.high, x)
            self.last, self.travelled = x, self.travelled + np.abs(x - self.last)
        if self.taken == self.next_check:
            self._project(time)
            self.next_check *= 2
            self._begin(time, x)

    def _calm_from(self, time: float) -> float:
        """The next breakpoint, which may change everything; or the end of a train like the last ones."""
        first, coming = self.breakpoints.searchsorted([self.began, time], side="right")
        ahead = self.breakpoints[min(coming, len(self.breakpoints) - 1) :]
        if coming - first < 10:
            return float(ahead[0])
        pauses = np.flatnonzero(np.diff(ahead) > 2 * np.diff(self.breakpoints[first:coming]).max())
        return float(ahead[pauses[0] if len(pauses) else -1])

    def _project(self, time: float) -> None:
        span, ranges = time - self.began, self.high - self.low
        stride = span / (self.taken - self.first_step)
        middles = (self.high + self.low) / 2
        earlier, self.earlier = self.earlier, (stride, ranges, middles)
        moving = ranges > 1e-7 * self.size
        swinging = moving & (self.travelled > 6 * ranges)
        if earlier is None or not swinging.any() or not 0 < stride < 1.5 * earlier[0]:
            return
        creeps = ~swinging & (ranges > 0.5 * earlier[1])
        if np.any(moving & (creeps | (swinging & (np.abs(middles - earlier[2]) > 0.1 * ranges)))):
            return
        # Each range is that at the beginning of its stretch, and the last stretch was as long or half.
        fading = np.log(np.max(earlier[1][swinging] / ranges[swinging]).clip(1)) / (span / 2)
        calm_from = self._calm_from(time)
        busy = min(calm_from - time, _FADED / fading if fading else np.inf)
        if self.taken + busy / stride > 1.2 * self.most:
            raise SolverError(
                f"At the pace of its first {self.taken:,} steps, the run needs about "
                f"{self.taken + (calm_from - time) / stride:.1g} to reach t = {calm_from:g}, and the "
                f"limit is {self.most:,}; end it before t = {time + (self.most - self.taken) * stride:.2g}."
            )

"""Notice a run that comes within its own errors of a set which then repels it.

The set may be a curved wall, the line on which two neurons agree, or a rest point that slowly turns
unstable. When the run leaves it, and to which side, is then decided by the solver and not by the model.

A tangent first shows whether any errors grow that much. If so, runs with small kicks confirm it. They
also rule out the two cases in which a run is as good as any can be: where the last digits of the start
matter as much as the errors do, and where a run that is kicked well clear is just as sensitive, as in chaos.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Generic, TypeVar

import numpy as np
from scipy.linalg import expm

from neurodyn.core.checks import Array
from neurodyn.core.errors import SolverError
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.rules import PythonRule, Rule
from neurodyn.core.signals import Pulse
from neurodyn.core.systems.real import Flow, RealSystem
from neurodyn.solvers.smallness import PLAIN, grades_of
from neurodyn.solvers.walls.gaps import Walls

S = TypeVar("S", bound=RealSystem)

_SEEN = 1e-3  # of a state's size, from which two runs differ
_KICK = 100  # times a step's error, so that the solver resolves it
_CLEAR = 1e-2  # of the way back, for a kick that takes a run well clear
_EXPLAINED = 100  # times the effect of a change of the start, within which all errors together stay
_KICKS, _EPISODES = 8, 3
_DIRECTIONS, _DIRECTIONS_IN_PYTHON = 12, 4
_STRIDE, _FEWEST_ROWS = 4, 2500  # the tangent takes several of a flow's steps at once
_CHUNK, _BLOCK, _MOST_ROWS = 2048, 16, 1_000_000
_SMALL = 1e-2  # of its size, below which the errors of a population or a gap are a share of itself


def _is_plain(system: RealSystem, walls: Walls, times: Array, states: Array, size: Array) -> Array:
    """Where a state has errors of a share of its size, as [row, state]."""
    plain = np.abs(states) > _SMALL * size
    if not plain.all():
        moments = np.asarray(system.input_time(np.quantile(times, [0.01, 0.31, 0.77])))
        plain |= grades_of(system.dynamics, moments, states[0], size) == PLAIN
    n = system.size - len(walls)
    plain[:, :n] &= walls.room(states[:, :n]) > _SMALL * size[:n]
    plain[:, n:] &= np.abs(states[:, n:]) > _SMALL * size[n:]
    return np.asarray(plain)


@dataclass(frozen=True, eq=False)
class _Run(Generic[S]):
    system: S
    times: Array
    states: Array
    size: Array
    plain: Array

    @cached_property
    def directions(self) -> Array:
        """Those in which the run moves most, as rows. It reaches no set by any other."""
        moves = (self.states[:: len(self.times) // 200 + 1] - self.states[0]) / self.size
        _, lengths, rows = np.linalg.svd(moves, full_matrices=False)
        most = _DIRECTIONS if self.system.form else _DIRECTIONS_IN_PYTHON
        return np.asarray(rows[lengths > 1e-11 * max(lengths[0], 1)][:most])

    def propagators(self, rows: Array) -> Array:
        """What becomes of a small change in each direction, from each of these rows to the next."""
        system, directions = self.system.forgiving(), self.directions
        at = (rows[:-1] + rows[1:]) // 2
        times, x, plain = system.input_time(self.times[at]), self.states[at], self.plain[at]
        here = system(times, x)
        changes = [
            system.change(system(times, x + 1e-7 * self.size * plain * one), here) * plain
            for one in directions
        ]
        jacobians = np.nan_to_num(np.stack(changes, axis=1) / self.size @ directions.T / 1e-7)
        if not system.is_flow:
            return np.asarray(jacobians)
        return np.asarray(expm(jacobians * np.diff(self.times[rows])[:, None, None]))

    def growth(self) -> Iterator[tuple[int, Array]]:
        """Rows of the run, each with the propagator that leads to it from the one before."""
        if not len(self.directions):
            return
        stride = _STRIDE if self.system.is_flow and len(self.times) > _FEWEST_ROWS else 1
        rows = np.arange(0, min(len(self.times), _MOST_ROWS), stride)
        for first in range(0, len(rows) - 1, _CHUNK):
            own = rows[first : first + _CHUNK + 1]
            steps = self.propagators(own)
            while first and len(steps) > _CHUNK // _BLOCK and not len(steps) % 2:
                own, steps = own[::2], steps[::2] @ steps[1::2]
            yield from zip(own[1:], steps, strict=True)

    def episodes(self, gain: float) -> Iterator[Array]:
        """For each time that errors grow so much, the rows at which to kick, and a last row.

        They end once a change of the start has grown as much as the errors.
        """
        fresh = np.random.default_rng(0).standard_normal((_CHUNK, _DIRECTIONS))
        changes = np.vstack([np.zeros(len(self.directions)), np.eye(len(self.directions))])
        rows, levels = [0], [1.0]
        for row, step in self.growth():
            changes[0] += fresh[len(rows) % _CHUNK, : len(step)]
            changes = changes @ step
            rows.append(row)
            levels.append(float(np.fmin(np.sqrt(changes[0] @ changes[0]), 1e6 * gain)))
            if gain / 10 < levels[-1] and levels[-1] < _EXPLAINED * np.abs(changes[1:]).max():
                return
            if levels[-1] >= 1e6 * gain:
                yield _along_the_rise(np.array(rows), np.array(levels))
                changes, rows, levels = np.zeros_like(changes), [row], [1.0]
        if max(levels) > gain / 10:
            yield _along_the_rise(np.array(rows), np.array(levels))

    def ways_back(self, rows: Array) -> Array:
        """Towards where the run has been. That keeps its symmetries, and the side of any wall."""
        home = (self.states[0] + self.states[: rows[-1] + 1].mean(axis=0)) / 2
        ways = (home - self.states[rows]) * self.plain[rows]
        return np.asarray(ways / np.abs(ways / self.size).max(axis=1, keepdims=True).clip(1e-3))


def _along_the_rise(rows: Array, levels: Array) -> Array:
    """The last rows below each of several levels, from the foot of the rise, and that of its peak."""
    peak = int(levels.argmax())
    floor = np.minimum.accumulate(np.log(levels[peak::-1].clip(1)))[::-1]
    marks = np.linspace(0, 0.6 * floor[-1], _KICKS) + 1
    return np.unique(rows[[*(np.searchsorted(floor, marks) - 1).clip(0), peak]])


def _pushed(rule: Rule, pulses: tuple[Pulse, ...], pushes: Array) -> Rule:
    """With each pulse times its row of `pushes` added to the rule's value."""
    if isinstance(rule, Form):
        return rule.with_inputs(pulses, np.pad(pushes, [(0, 0), (0, rule.size - len(pushes.T))]).T)
    assert isinstance(rule, PythonRule)

    def value(time: float, *states: Array) -> Array:
        return np.asarray(rule(time, *states) + [pulse(time) for pulse in pulses] @ pushes)

    return replace(rule, function=value, takes_time=True)


def _kicked(run: _Run[S], rows: Array, kicks: Array) -> S:
    """The system with a kick at each of these rows but the last."""
    system, times = run.system, np.asarray(run.system.input_time(run.times[rows]))
    if not isinstance(system, Flow):
        step = float(system.input_time(1.0))
        pulses = tuple(Pulse(start=time - step / 2, width=step) for time in times[:-1])
        return system.replace(rule=_pushed(system.dynamics, pulses, kicks[:-1]))
    widths = 0.05 * np.diff(times)
    pulses = tuple(Pulse(start=t, width=w) for t, w in zip(times, widths, strict=False))
    pushes, taps = kicks[:-1] / widths[:, None], system.tapped if system.form else None
    return system.replace(
        rule=_pushed(system.dynamics, pulses, pushes),
        taps=taps and replace(taps, rule=_pushed(taps.rule, pulses, pushes)),
        edges=np.union1d(system.edges, [*times[:-1], *(times[:-1] + widths)]).tolist(),
    )


Solve = Callable[[S, Array, Array], Array]
"""The states of a system's run from a start, at these times."""


def _twins(run: _Run[S], rows: Array, kick: float, solve: Solve[S]) -> tuple[float, bool] | None:
    """When a kicked twin parts from the run, if it does, and whether that is the errors' doing."""
    times = run.times[np.union1d(np.linspace(0, rows[-1], 500).astype(int), rows)]
    ways, start = run.ways_back(rows), run.states[0]
    inward = (run.states[: rows[-1] + 1].mean(axis=0) - start) * run.plain[0]

    def twin(kick: float, move: float = 0.0) -> Array:
        try:
            return solve(_kicked(run, rows, kick * ways), start + move * inward, times)
        except SolverError:
            return np.full((len(times), len(start)), np.nan)

    def parting(one: Array, other: Array, least: float) -> float:
        gaps = np.abs(run.system.circle.gap(one, other) / run.size).max(axis=1)
        return float(times[~(gaps < least)].astype(float).min(initial=np.inf))

    if (parted := parting(twin(kick), own := twin(0.0), _SEEN)) == np.inf:
        return None
    if parting(twin(0.0, 1e3 * kick), own, _SEEN) <= parted:
        return parted, False
    return parted, parting(twin(_CLEAR + kick), twin(_CLEAR), _SEEN / 30) == np.inf


def _complaint(system: RealSystem, time: float) -> str:
    when = f"t = {time:.3g}" if system.is_flow else f"step {time:,.0f}"
    return (
        f"the state comes within rounding of a set that then repels it, so rounding decides its "
        f"course from about {when}; add the `noise` that would really decide it, end the run sooner, "
        "or write an equation for the distance from that set."
    )


def repelled_in(
    system: S, walls: Walls, times: Array, states: Array, error: float, solve: Solve[S]
) -> str:
    """What to tell the user if errors of this share of each state's size decide the run; or nothing.

    The last states are the gaps to the `walls`.
    """
    finite = np.isfinite(states).all(axis=1)
    times, states = times[finite], states[finite]
    if not system.size or len(times) < 3 or (system.dynamics.is_linear and not system.delay):
        return ""
    calm = states[np.abs(states).max(axis=1) <= 1e3 * np.median(np.abs(states).max(axis=1))]
    size = np.abs(np.vstack([states[:1], calm])).max(axis=0)  # without the end of a runaway
    size[system.circle.places] = np.pi
    size = np.where(size > 0, size, 1.0)
    with np.errstate(all="ignore"):
        run = _Run(system, times, states, size, _is_plain(system, walls, times, states, size))
        for rows in islice(run.episodes(_SEEN / (_KICK * error)), _EPISODES):
            if parted := _twins(run, rows, _KICK * error, solve):
                return _complaint(system, parted[0]) if parted[1] else ""
    return ""

"""Keep a single run's steps from passing over what the units do.

A saturated unit passes nothing on, so a solver has no warning of a drive that crosses its bend, or
that reaches it and comes back. This is the rule of `kernels/flows/bends.py` for a solver whose steps can
only be watched from outside.
"""

from collections.abc import Callable

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.forms.blocks import apply
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.operations import OPERATIONS, Operation

_SHARES = np.linspace(0, 1, 5)  # of a step, at which its drives are read
_QUARTIC = np.vander(np.linspace(0, 1, 65), 5) @ np.linalg.inv(np.vander(_SHARES))
_FLAT = 40.0  # a drive beyond which every sigmoid is level, or curves no faster than the drive


def _can_hide(kind: Operation) -> bool:
    """Whether it has a flat stretch, from which its bend cannot be seen."""
    return kind.bends and not kind.periodic and kind.least == -np.inf


def needs_watching(form: Form) -> bool:
    return bool(form.where(_can_hide).any())


class Bends:
    """Where a form's units bend. A drive is known only as well as the states' `error` allows."""

    def __init__(self, form: Form, error: Array) -> None:
        self.smooth = form.where(lambda kind: _can_hide(kind) and not kind.kinks)
        kinks = [(k, z) for k, kind in enumerate(form.activations) for z in OPERATIONS[kind].kinks]
        self.kinked = np.array([k for k, _ in kinks], dtype=int)
        self.kinks = np.array([z for _, z in kinks], dtype=float)
        sizes = form.drive.magnitudes()
        self.form, self.out_of = form, form.rate.magnitudes().on_a
        self.depth, self.feeds = form.depth, sizes.on_a if form.partners is None else form.feeds
        self.jumps = form.where(lambda kind: kind.jumps)[self.kinked]
        direct = self.blur = 10 * apply(sizes.on_x, error) + 1e-14 * (1 + sizes.offset)
        for _ in range(form.depth - 1):
            self.blur = direct + apply(self.feeds, self.blur)

    def room(self, z: Array) -> Array:
        """How far each drive can move from z, in either direction, with nothing to be missed."""
        room = np.where(self.smooth, np.maximum(0.5 * np.abs(z), 1), np.inf)
        np.minimum.at(room, self.kinked, np.abs(z[self.kinked] - self.kinks))
        return np.asarray(room + self.blur)

    def hidden(self, z: Array) -> Array:
        """Whether a step with the drives z[moment, ..., unit] could miss something.

        A smooth unit's drive may move in proportion to its distance from the bend. One kink may be
        crossed if the step ends well beyond it; two must not undo each other, as a window's do.
        """
        offsets, blur = z[..., self.kinked] - self.kinks, self.blur[self.kinked]
        beyond = -np.sign(offsets[0]) * offsets
        deepest, began_clear = beyond.max(axis=0), beyond[0] < -blur
        crossed, doubt = (deepest > blur) & began_clear, np.zeros(z.shape[1:])
        if self.depth > 1 and (deepest > 0).any():
            doubt = self._doubt(np.where(self.jumps, 2.0 * crossed, deepest.clip(0)))
        reached = deepest + doubt[..., self.kinked]
        returned = (reached > blur) & began_clear & (beyond[-1] < reached / 2)
        several = crossed.sum(axis=-1) > 1
        if self.depth == 1 and several.any():
            several &= self._cancel(z[0], z[-1])
        low, high = z.min(axis=0) - doubt, z.max(axis=0) + doubt
        peak = np.abs(np.diff(z, 2, axis=0)).max(axis=0, initial=0) / 4  # between them, at most
        distance = np.maximum(np.maximum(low, -high) - peak, 0)
        swept = (high - low > 2 * (1 + distance) + self.blur) & (distance < _FLAT) & self.smooth
        return np.asarray(swept.any(axis=-1) | returned.any(axis=-1) | several)

    def _cancel(self, first: Array, last: Array) -> Array:
        """Whether the kinks between these drives mostly undo each other in some state's rate."""
        form = self.form
        straight = form.values(first) + form.slopes(first) * (last - first)
        misses = (form.values(last) - straight) * ~self.smooth
        misses[np.abs(misses) <= self.blur] = 0
        seen, possible = np.abs(apply(form.rate.on_a, misses)), apply(self.out_of, np.abs(misses))
        return np.asarray(np.any(np.atleast_1d(seen < 0.05 * possible), axis=-1))

    def _doubt(self, misses: Array) -> Array:
        """How far drives may stray between the moments, when earlier units turn at their kinks."""
        own = np.zeros((*misses.shape[:-1], len(self.smooth)))
        np.add.at(own.T, self.kinked, misses.T)
        doubt = apply(self.feeds, own)
        for _ in range(self.depth - 2):
            doubt = apply(self.feeds, own + doubt)
        return np.asarray(doubt)


class BendWatch:
    """Follows the steps of one run, and says where one that hides something should have ended."""

    def __init__(self, form: Form, error: Array) -> None:
        self.form, self.bends = form, Bends(form, error)

    def seen(self, times: Array, states: Array) -> Array:
        """The states that the units see."""
        return states

    def landmarks(self, begin: float, end: float) -> Array:
        """Times between which the drives are smooth, if the solver's own steps do not show that."""
        return np.zeros(0)

    def _drives(self, times: Array, states: Array) -> Array:
        inputs = self.form.inputs_at(times.clip(*self.interval))
        return self.form.units(self.seen(times, states), inputs)[0]

    def start(self, begin: float, end: float, x: Array) -> None:
        """Begin an interval between two breakpoints of the inputs."""
        self.shortest = 64 * np.spacing(end)
        self.interval = begin + self.shortest / 16, end - self.shortest / 16
        self.time, self.speed = begin, np.full(len(self.form.drive), np.inf)
        self.z = self._drives(np.array([begin]), x[None])[0]

    def _hides(self, end: float, path: Callable[[Array], Array]) -> bool:
        times = self.time + (end - self.time) * _SHARES
        if len(marks := self.landmarks(self.time, end)) > 2:
            times = np.union1d(times, marks)
            return bool(self.bends.hidden(self._drives(times, path(times))))
        z = self._drives(times, path(times))
        return bool(self.bends.hidden(z[0] + _QUARTIC @ (z - z[0])))

    def stop(
        self, time: float, x: Array, path_of: Callable[[], Callable[[Array], Array]]
    ) -> float | None:
        """None if the step to (time, x) stands. Otherwise the latest time at which it may end."""
        span, z = time - self.time, self._drives(np.array([time]), x[None])[0]
        moved = np.abs(z - self.z)
        # A drive that turned round within the step came in at about the last step's speed.
        clear = np.all(moved + span * self.speed <= self.bends.room(z))
        if span > self.shortest and (not clear or len(self.landmarks(self.time, time)) > 2):
            path, good, bad = path_of(), self.time, time
            if self._hides(time, path):
                while bad - good > max(1e-3 * (good - self.time), self.shortest / 4):
                    middle = (good + bad) / 2
                    good, bad = (good, middle) if self._hides(middle, path) else (middle, bad)
                return max(good, self.time + self.shortest / 2)
        self.time, self.z, self.speed = time, z, moved / (span or 1.0)
        return None

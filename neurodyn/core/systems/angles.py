"""States that wrap to (−π, π]. Every comparison of two real states goes through here."""

from dataclasses import dataclass

import numpy as np

from neurodyn.core.checks import Array

TURN = 2 * np.pi
_ROUNDING = 1e-12  # turns, within which −π counts as π


@dataclass(frozen=True, eq=False)
class Angles:
    """`places` are the angles' among the states, if there are any.

    Row k of `lifts` is how the whole state moves as angle k does. That includes its past, where
    hidden states hold it.
    """

    places: Array
    lifts: Array

    def __bool__(self) -> bool:
        return len(self.places) > 0

    @property
    def moved(self) -> Array:
        """Which states a whole turn changes."""
        return np.asarray(self.lifts.any(axis=0))

    def wrapped(self, x: Array) -> Array:
        if not self:
            return x
        with np.errstate(invalid="ignore"):
            turns = np.nan_to_num(
                np.ceil(x[..., self.places] / TURN - 0.5 - _ROUNDING), posinf=0, neginf=0
            )
        x = x - TURN * turns @ self.lifts[:, : x.shape[-1]]
        x[..., self.places] = np.minimum(x[..., self.places], np.pi)
        return np.asarray(x)

    def gap(self, x: Array, origin: Array) -> Array:
        """x − origin, the short way round."""
        return self.wrapped(x - origin)

    def near(self, x: Array, origin: Array) -> Array:
        """The same states as x, by whole turns as near to `origin` as can be."""
        return origin + self.gap(x, origin) if self else x

    def charted(self, x: Array, scale: Array | float = 1.0) -> Array:
        """x/scale, with each angle as its cosine and sine, so that plain distances are right."""
        if not self:
            return np.asarray(x / scale)
        own, scale = x[..., self.places], np.broadcast_to(scale, x.shape[-1])
        chart = (x - own @ self.lifts[:, : x.shape[-1]]) / scale
        chart[..., self.places] = np.cos(own) / scale[self.places]
        return np.concatenate([chart, np.sin(own) / scale[self.places]], axis=-1)

    def unwound(self, path: Array) -> Array:
        """Rows of states that follow one another closely, with no jump at a wrap."""
        if not self:
            return path
        return np.asarray(np.cumsum([path[0], *self.gap(path[1:], path[:-1])], axis=0))

    def broken(self, path: Array) -> Array:
        """The rows, wrapped, with NaN in an angle where it wraps, so that no line is drawn across."""
        path = np.array(self.wrapped(path))
        for place in self.places:
            path[1:, place][np.abs(np.diff(path[:, place])) > np.pi] = np.nan
        return path


NO_ANGLES = Angles(np.zeros(0, dtype=int), np.zeros((0, 0)))

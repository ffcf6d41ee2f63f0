"""The one rule for settling: the last entry into a band around the end, which is a share of the move."""

import numpy as np

from neurodyn.core.checks import Array


def move_of(first: float | Array, largest: float | Array, negligible: float) -> Array:
    """How far a run moves, from its first and its largest distance to where it ends.

    A run that starts at its end and is pushed away has no first distance to speak of. Its largest
    then serves, once the first is under a `negligible` share of that.
    """
    return np.where(first > negligible * largest, first, largest)


def last_outside(distances: Array, radius: float | Array) -> Array:
    """For each row, the index of the last distance beyond its radius; −1 if there is none."""
    outside = distances > np.asarray(radius)[..., None]
    last = outside.shape[-1] - 1 - np.argmax(outside[..., ::-1], axis=-1)
    return np.where(outside.any(axis=-1), last, -1)


def entry_time(times: Array, distances: Array, radius: float | Array) -> Array:
    """When each row last comes within its radius. It must begin outside, or have been, and end inside.

    The logarithm of the distance is interpolated, which is exact for an exponential approach.
    """
    pair = np.minimum(last_outside(distances, radius), times.shape[-1] - 2)[..., None] + [0, 1]
    early, late = np.take_along_axis(times, pair, -1).T
    before, after = np.maximum(np.take_along_axis(distances, pair, -1), 1e-300).T
    with np.errstate(all="ignore"):
        share = np.log(before / radius) / np.log(before / after)
    return np.asarray(early + np.where(after > radius, 1.0, share) * (late - early))

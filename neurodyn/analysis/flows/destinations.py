"""The regions whose first passage `escape` times: around stable points, or beyond thresholds."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import solve_continuous_lyapunov, solve_discrete_lyapunov
from scipy.spatial.distance import cdist

from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.systems import by_name
from neurodyn.core.systems.real import RealSystem
from neurodyn.kernels.flows.noise import Faces

_ARRIVAL = 0.25  # the share of the way from another point that is left when a run is near
_MOST_FACES = 16  # the nearest other points, against which that is tested
_MOST_JITTERS = 8  # points


@dataclass(frozen=True, eq=False)
class Destinations:
    """Each of the faces' regions stands for one of the `outcomes`. The shortfalls are shares of a way."""

    faces: Faces
    outcomes: Array

    def shortfalls(self, system: RealSystem, x: Array) -> Array:
        """For each region, how far x is from being inside."""
        faces, scores = self.faces, self.faces.scores @ x
        if faces.on_values.size:
            scores = scores + faces.on_values @ system(0.0, x)
        own = scores[: len(faces.others), None]
        return np.asarray(
            ((scores[faces.others] - own) * faces.factors + faces.offsets).max(axis=1)
        )


def _jitter(system: RealSystem, points: Array) -> Array:
    """The largest stationary variance of each state about the points, as if there were no delay."""
    noise, jitter = np.diag(system.noise**2), np.zeros(system.size)
    for point in points[:_MOST_JITTERS]:
        jacobian = to_dense(system.jacobian(0.0, point, np.abs(point) + 1))
        with warnings.catch_warnings(action="ignore"):
            if system.is_flow:
                covariance = solve_continuous_lyapunov(jacobian, -noise)
            else:
                covariance = solve_discrete_lyapunov(jacobian, noise)
        jitter = np.fmax(jitter, covariance.diagonal())
    return jitter


def _with_turns(system: RealSystem, points: Array) -> Array:
    """The points, and then their images a turn away in the angles."""
    lifts = system.circle.lifts
    if len(lifts) <= 3:
        turns = np.array(list(product((0, 1, -1), repeat=len(lifts))))
    else:
        turns = np.vstack([np.zeros(len(lifts)), np.eye(len(lifts)), -np.eye(len(lifts))])
    return np.asarray(points + 2 * np.pi * (turns @ lifts)[:, None]).reshape(-1, points.shape[1])


def around_points(system: RealSystem, points: Array, size: Array) -> Destinations:
    """A run is near a point once it is three quarters of the way to it from every other.

    The way is measured in each state against its jitter and the points' spread. So a state in which
    the points do not differ has no say, and none counts by its unit.
    """
    images = _with_turns(system, points)
    spread = np.ptp(images, axis=0)
    unit = np.where(spread > 1e-9 * size, np.sqrt(_jitter(system, points) + spread**2), np.inf)
    middle = images.mean(axis=0)
    places = (images - middle) / unit
    gaps = cdist(places, places, "sqeuclidean") + np.diag(np.full(len(places), np.inf))
    others = np.argsort(gaps, axis=1, kind="stable")[:, : min(_MOST_FACES, len(places) - 1)]
    gaps, ways = np.take_along_axis(gaps, others, axis=1), places[others] - places[:, None]
    offsets = -np.einsum("kfi,ki->kf", ways, images / unit) / gaps - _ARRIVAL
    variances = np.sum((ways * system.noise / unit) ** 2, axis=2) / gaps**2 * system.is_flow
    faces = Faces(
        places / unit, np.ascontiguousarray(others), 1 / gaps, offsets, variances, np.zeros((0, 0))
    )
    return Destinations(faces, np.arange(len(images)) % len(points))


def beyond_thresholds(
    system: RealSystem, start: Array, thresholds: Mapping[str, object], watched: Mapping[str, int]
) -> tuple[Destinations, list[str]]:
    """With the outcomes' names. Each level is passed in the direction away from the start.

    A name in `watched` is no state, but the rule's value in that place.
    """
    rows = [
        (name if name in watched else system.names[place], int(place), float(level))
        for name, given in thresholds.items()
        for place in (
            [watched[name]]
            if name in watched
            else by_name.places("thresholds", name, system.given_names, system.groups).flat
        )
        for level in checks.series(
            f"thresholds.{name}", checks.quantity(f"thresholds.{name}", given)
        )
    ]
    labels, places, levels = map(np.array, zip(*rows, strict=True))
    count, of_values = len(rows), np.isin(labels, list(watched))
    if not np.all(ways := levels - np.where(of_values, system(0.0, start)[places], start[places])):
        name = labels[np.argmin(np.abs(ways))]
        raise InputError(
            f"thresholds.{name}", "is where the runs start; move it, or give another `start`."
        )
    # On states and on values. The last of each is always zero.
    scores = np.zeros((2, count + 1, system.size))
    scores[1 * of_values, np.arange(count), places] = 1 / ways
    slopes = scores[0] + (
        scores[1] @ system.jacobian(0.0, start, np.abs(start) + 1) if watched else 0
    )
    variances = np.sum((slopes[:count] * system.noise) ** 2, axis=1, keepdims=True) * system.is_flow
    others, offsets = np.full((count, 1), count), (levels / ways)[:, None]
    faces = Faces(
        scores[0],
        others,
        np.ones((count, 1)),
        offsets,
        variances,
        scores[1] if watched else np.zeros((0, 0)),
    )
    names = [
        f"{name} {'≥' if way > 0 else '≤'} {level:g}"
        for name, level, way in zip(labels, levels, ways, strict=True)
    ]
    return Destinations(faces, np.arange(count)), names

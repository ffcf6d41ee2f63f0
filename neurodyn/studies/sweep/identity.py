"""Which attractor at one point of a sweep is which at the next."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from neurodyn.analysis.basins import basins
from neurodyn.core.checks import Array, Document
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.model import Model
from neurodyn.core.resources import progress
from neurodyn.studies.sweep.axes import Axes, Point, point_at

Found: TypeAlias = Document  # an attractor's summary, as it was stored
_NEAR = 0.03  # of each state's scale
_FINEST = 2.0**-16  # of the way from one point to the next


def outline(attractor: Found) -> Array:
    states = np.array(attractor["states"], dtype=float)
    return np.append(states.min(axis=0), states.max(axis=0))


def _gap(first: Found, second: Found, least: Array | float = 0.0) -> float:
    a, b = outline(first), outline(second)
    if first["kind"] != second["kind"] or len(a) != len(b):
        return np.inf
    if "scale" not in first:  # an automaton's attractor is its states
        return 0.0 if sorted(first["states"]) == sorted(second["states"]) else np.inf
    loose = 4 if first["kind"] in ("chaotic", "torus", "continuum") else 1  # known by a sample only
    scale = np.tile(np.maximum(np.add(first["scale"], second["scale"]) / 2, least), 2)
    return float(np.abs((a - b) / scale).max() / loose)


def _carried(attractor: Found, between: Callable[[float], Model], least: Array) -> Found | None:
    """Follow an attractor in small steps of the parameter. None if it jumps or changes kind.

    A scale may vanish on the way, so none counts as less than `least`.
    """
    done, stride = 0.0, 0.5
    try:
        while done < 1 and stride >= _FINEST:
            found = basins(between(done + stride), starts=attractor["states"][:1]).attractors
            after: Found | None = found[0].summary() if found else None
            if after:
                after["states"] = after["states"][:, : len(attractor["states"][0])].tolist()
            if after and _gap(attractor, after, least) <= 2 * _NEAR:
                attractor, done = after, done + stride
                stride = min(2 * stride, 1 - done)
            else:
                stride /= 2
    except (InputError, SolverError):  # the values in between make no model
        return None
    return attractor if done >= 1 else None


def matches(
    before: list[Found], after: list[Found], between: Callable[[float], Model] | None
) -> dict[int, int]:
    """For each attractor that continues, its index after and before. Two that merge do not."""
    ends: dict[int, list[int]] = {}
    for i, attractor in enumerate(before):
        gaps = [_gap(attractor, other) for other in after]
        if between and "scale" in attractor and _NEAR < min(gaps, default=np.inf) < np.inf:
            least = np.min([one["scale"] for one in (attractor, *after)], axis=0)
            if moved := _carried(attractor, between, least):
                gaps = [_gap(moved, other) for other in after]
        nearest = np.argsort(gaps)[:2]
        if (
            gaps
            and gaps[nearest[0]] <= _NEAR
            and (len(gaps) < 2 or gaps[nearest[1]] > 2 * gaps[nearest[0]])
        ):
            ends.setdefault(int(nearest[0]), []).append(i)
    return {j: sources[0] for j, sources in ends.items() if len(sources) == 1}


def _between(
    build: Callable[[Point], Model], here: Point, key: str, there: object
) -> Callable[[float], Model] | None:
    """The model at a share of the way along one key, if both ends are numbers."""
    a, b = here[key], there
    if not (type(a) in (int, float) and isinstance(b, int | float) and not isinstance(b, bool)):
        return None
    return lambda share: build(
        {**here, key: a * (b / a) ** share if a * b > 0 else a + share * (b - a)}
    )


def identities_of(
    axes: Axes, found: list[list[Found]], build: Callable[[Point], Model]
) -> list[list[int]]:
    """For each point, the number of each of its attractors. Numbers are never reused."""
    shape = tuple(map(len, axes.values()))
    groups = DisjointSet((k, j) for k, own in enumerate(found) for j in range(len(own)))
    present = {member: {member[0]} for member in groups}
    for k, index in enumerate(np.ndindex(shape) if len(groups) else ()):
        progress.get()("Matching attractors", k / len(found))
        for axis, key in reversed(list(enumerate(axes))):
            earlier = k - math.prod(shape[axis + 1 :])
            if not (index[axis] and found[k] and found[earlier]):
                continue
            between = _between(build, point_at(axes, earlier), key, axes[key][index[axis]])
            for j, i in matches(found[earlier], found[k], between).items():
                a, b = groups[earlier, i], groups[k, j]
                if not present[a] & present[b]:  # two that coexist somewhere stay two
                    groups.merge(a, b)
                    small, large = sorted((present[a], present[b]), key=len)
                    large |= small
                    present[groups[a]] = large
    numbers: dict[tuple[int, int], int] = {}
    return [
        [numbers.setdefault(groups[k, j], len(numbers) + 1) for j in range(len(own))]
        for k, own in enumerate(found)
    ]

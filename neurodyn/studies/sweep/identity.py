"""Which attractor at one point of a sweep is which at the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError, SolverError

Found = dict[str, Any]  # an attractor's summary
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


def _carried(attractor: Found, between: Callable[[float], Any], least: Array) -> Found | None:
    """Follow an attractor in small steps of the parameter. None if it jumps or changes kind.

    A scale may vanish on the way, so none counts as less than `least`.
    """
    from neurodyn.analysis.basins import basins

    done, stride = 0.0, 0.5
    try:
        while done < 1 and stride >= _FINEST:
            found = basins(
                between(min(done + stride, 1)), starts=attractor["states"][:1]
            ).attractors
            after = found[0].summary() if found else None
            if after:
                after["states"] = after["states"][:, : len(attractor["states"][0])].tolist()
            if after and _gap(attractor, after, least) <= 2 * _NEAR:
                attractor, done, stride = after, done + stride, 2 * stride
            else:
                stride /= 2
    except (InputError, SolverError):  # the values in between make no model
        return None
    return attractor if done >= 1 else None


def matches(
    before: list[Found], after: list[Found], between: Callable[[float], Any] | None
) -> dict[int, int]:
    """For each attractor that continues, its index after and before. Two that merge do not."""
    ends: dict[int, list[int]] = {}
    for i, attractor in enumerate(before):
        gaps = [_gap(attractor, other) for other in after]
        if (
            between
            and "scale" in attractor
            and _NEAR < min(gaps, default=np.inf) < np.inf
            and (
                moved := _carried(
                    attractor,
                    between,
                    np.min([one["scale"] for one in (attractor, *after)], axis=0),
                )
            )
        ):
            gaps = [_gap(moved, other) for other in after]
        nearest = np.argsort(gaps)[:2]
        if (
            gaps
            and gaps[nearest[0]] <= _NEAR
            and (len(gaps) < 2 or gaps[nearest[1]] > 2 * gaps[nearest[0]])
        ):
            ends.setdefault(int(nearest[0]), []).append(i)
    return {j: sources[0] for j, sources in ends.items() if len(sources) == 1}

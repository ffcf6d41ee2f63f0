"""The values that a sweep gives each of its parameters."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Values
from neurodyn.core.errors import InputError

MOST_POINTS = 100_000


Setting: TypeAlias = Values  # of one parameter: anything that its key takes
Point: TypeAlias = dict[str, Setting]
Axes: TypeAlias = dict[str, list[Setting]]


def _number_or_same(value: object) -> Setting:
    try:
        return checks.quantity("", value) if isinstance(value, str) else value
    except InputError:
        return value


def values_of(key: str, given: object) -> list[Setting]:
    """A list, or {from, to, count, scale = "linear" or "log"}."""
    if isinstance(given, Mapping):
        if not {"from", "to"} <= set(given) <= {"from", "to", "count", "scale"}:
            raise InputError(
                key, f"as a range takes from, to, count and scale, got {', '.join(given)}."
            )
        log = (
            checks.choice(f"{key}.scale", given.get("scale", "linear"), ("linear", "log")) == "log"
        )
        first, last = (
            checks.number(f"{key}.{end}", given[end], positive=log) for end in ("from", "to")
        )
        spaced = (np.geomspace if log else np.linspace)(
            first, last, checks.count(f"{key}.count", given.get("count", 11), 2, MOST_POINTS)
        )
        return [float(f"{value:.14g}") for value in spaced]
    if (
        not isinstance(given, list | tuple | range | np.ndarray)
        or not 0 < len(given) <= MOST_POINTS
    ):
        raise InputError(
            key,
            f"needs a list of 1 to {MOST_POINTS:,} values or a range, got {checks.shown(given)}.",
        )
    return [
        _number_or_same(value)
        for value in (given.tolist() if isinstance(given, np.ndarray) else given)
    ]


def axes_of(parameters: object) -> Axes:
    """Each key's values. TOML reads an unquoted dotted key as tables within tables."""
    ranges = ("from", "to", "count", "start", "stop")
    if not isinstance(parameters, Mapping) or not (given := checks.dotted(parameters, ranges)):
        raise InputError("parameters", 'must be a table like {"model.gain" = [1, 2]}; correct it.')
    axes = {key: values_of(f"parameters.{key}", value) for key, value in given.items()}
    if (points := np.prod([float(len(values)) for values in axes.values()])) > MOST_POINTS:
        raise InputError(
            "parameters", f"make {points:,.0f} points, and the limit is {MOST_POINTS:,}; use fewer."
        )
    return axes


def point_at(axes: Axes, number: int) -> Point:
    """The last key varies fastest."""
    index = np.unravel_index(number, tuple(map(len, axes.values())))
    return {key: values[i] for (key, values), i in zip(axes.items(), index, strict=True)}

"""Values for the states, given in their order or in a table by name."""

import re
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Names, Values
from neurodyn.core.errors import InputError

Groups: TypeAlias = Mapping[str, Array]
"""Vector and matrix states by name, each as an array of its entries' places."""


def places(key: str, name: object, names: Names, groups: Groups) -> Array:
    """Of one state, or of all entries of a vector or matrix state."""
    if isinstance(name, str) and name in groups:
        return groups[name]
    if isinstance(name, str) and groups and name not in names:
        grouped = {names[i] for own in groups.values() for i in own.flat}
        checks.choice(key, name, [*groups, *(known for known in names if known not in grouped)])
    return np.array(checks.position(key, name, names))


def assign(key: str, table: Mapping[str, Values], x: Array, names: Names, groups: Groups) -> Array:
    """x with the states that the table names set to its values."""
    for name, value in table.items():
        own, inner = places(key, name, names, groups), f"{key}.{name}"
        given = checks.array(inner, checks.quantity(inner, value))
        x[own.ravel()] = (
            given.ravel() if given.shape == own.shape else checks.vector(inner, given, own.size)
        )
    return x


def per_state(key: str, value: Values, names: Names, groups: Groups) -> Array:
    """A table leaves the states that it does not name at zero."""
    if isinstance(value, Mapping):
        return assign(key, value, np.zeros(len(names)), names, groups)
    return checks.vector(key, checks.quantity(key, value), len(names))


def box_of(value: Values, names: Names, groups: Groups, usual: Array | None) -> Array:
    """Bounds, as a (low, high) row for each state. A table leaves the others at their `usual` rows."""
    if not isinstance(value, Mapping):
        return checks.bounds("bounds", value, len(names))
    box = np.full((len(names), 2), np.nan) if usual is None else np.array(usual[: len(names)])
    for name, pair in value.items():
        own = places("bounds", name, names, groups).ravel()
        box[own] = checks.bounds(f"bounds.{name}", pair, len(own))
    if len(missing := np.flatnonzero(np.isnan(box[:, 0]))):
        raise InputError("bounds", f"has no pair for {names[missing[0]]}; add [low, high] for it.")
    return box


def entries_called(name: object, known: Names) -> list[int]:
    """The places of h1, h2, … if h itself is not among the names."""
    if not isinstance(name, str) or not name or name in known:
        return []
    pattern = re.compile(rf"{re.escape(name)}{'_' if name[-1].isdecimal() else ''}\d+(_\d+)?")
    return [place for place, other in enumerate(known) if pattern.fullmatch(other)]

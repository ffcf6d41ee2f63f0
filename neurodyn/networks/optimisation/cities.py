"""The distances of a tour, from coordinates or from a table of distances."""

import re
from typing import NamedTuple

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.tables.edge_ends import named_ends
from neurodyn.core.tables.labelled import (
    is_table,
    labels_along,
    names_along,
    numbered_order,
    order_of,
)
from neurodyn.core.tables.sheet import is_id, words_of
from neurodyn.core.tables.weights import axis_names, rows_are_sources, weights_and_names
from neurodyn.core.wording import counted, listed

_EARTH = 6371.0  # km, the mean radius


class Geography(NamedTuple):
    distances: Array  # [from, to]
    points: Array | None  # if the cities have places
    finding: str


def _is_distances(table: Array) -> bool:
    """Square, with the same on all of its diagonal. Three points in space need to be symmetric too."""
    if table.shape[0] != table.shape[1] or np.any(table.diagonal() != table[0, 0]):
        return False
    between = table[~np.eye(len(table), dtype=bool)]
    mirrored = np.array_equal(table, table.T) or not (
        np.triu(table, 1).any() and np.tril(table, -1).any()
    )
    return bool(between.min() >= 0 and (len(table) > 3 or mirrored))


def _of_distances(cities: Values) -> Geography:
    matrix = weights_and_names("cities", cities, (), infinite=True)[0]
    table = np.array(to_dense(matrix))
    axis = axis_names(cities)[0] if is_table(cities) else None
    table = table.T if rows_are_sources("cities", axis) else table  # back to [from, to]
    np.fill_diagonal(table, 0)
    if not (np.triu(table).any() and np.tril(table).any()):
        table = table + table.T
    between = table[~np.eye(len(table), dtype=bool)]
    if between.min() < 0 or (not isinstance(matrix, np.ndarray) and not between.all()):
        raise InputError("cities", "has a distance that is negative or missing; give every one.")
    one_way = "" if np.array_equal(table, table.T) else ", from row to column"
    said = f"The table gives the distances between {len(table)} cities{one_way}."
    return Geography(checks.array("cities", table), None, said)


def _on_the_globe(degrees: Array) -> Array:
    """Great circles, by the haversine formula."""
    if np.abs(degrees[:, 1]).max() > 90:
        raise InputError("cities", "has a latitude beyond 90; give it in degrees.")
    longitude, latitude = np.radians(degrees.T)
    across, along = (np.sin((angle[:, None] - angle) / 2) ** 2 for angle in (longitude, latitude))
    haversine = along + np.outer(np.cos(latitude), np.cos(latitude)) * across
    return np.asarray(2 * _EARTH * np.arcsin(np.sqrt(haversine.clip(0, 1))))


def _headed_axes(headings: list[str]) -> tuple[list[int], bool]:
    """The columns that are headed as coordinates, if two are, and whether they are on the globe."""

    def headed(*patterns: str) -> list[int]:
        return [
            k
            for pattern in patterns
            for k, heading in enumerate(headings)
            if any(re.fullmatch(pattern, word) for word in words_of(heading))
        ]

    if len(globe := headed("longitude|long?|lng", "lat(itude)?")) == 2:
        return globe, True
    plane = headed("x(coord|pos)?|east(ing)?", "y(coord|pos)?|north(ing)?", "z(coord|pos)?")
    return plane if len(plane) >= 2 else [], False


def _unheaded_axes(cities: Values, table: Array, headings: list[str]) -> list[int]:
    """All columns but those that only tell the rows apart."""
    width = table.shape[1]
    counts = width > 2 and numbered_order([f"{value:g}" for value in table[:, 0]]) is not None
    used = [k for k in range(int(counts), width) if not (headings and is_id(headings[k]))]
    is_unclear = named_ends(headings) or not 2 <= len(used) <= 3
    if (is_table(cities) and width == 1) or (headings and is_unclear) or width == len(table) > 3:
        raise InputError(
            "cities",
            "shows neither coordinates nor distances; head the coordinates x and y, or give a "
            "square table of distances with zeros on its diagonal.",
        )
    return used


def geography_of(cities: Values, most: int) -> Geography:
    table = checks.array("cities", cities, infinite=True)
    if table.ndim != 2 or not 3 <= len(table) <= most:
        raise InputError(
            "cities",
            f"needs 3 to {most} rows of coordinates or distances, got "
            f"{checks.describe(table.shape)}.",
        )
    headings, down = names_along(cities, "columns") or [], labels_along(cities, "index")
    used, on_globe = _headed_axes(headings)
    is_mirrored = headings and down is not None and order_of(headings, down) is not None
    if is_mirrored or (_is_distances(table) and not (used and len(table) == 3)):
        return _of_distances(cities)
    used = used or _unheaded_axes(cities, table, headings)
    points = checks.array("cities", table[:, used])
    if on_globe:
        distances = _on_the_globe(points)
        how = "along the globe, in km, from longitude and latitude"
    else:
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        how = f"straight lines in {counted(len(used), 'dimension')}"
    rest = [
        headings[k] if headings else "the first column, which counts the rows"
        for k in range(table.shape[1])
        if k not in used
    ]
    left_out = f" Left out: {listed(rest)}." if rest else ""
    return Geography(
        distances, points, f"The distances of {len(table)} cities are {how}.{left_out}"
    )

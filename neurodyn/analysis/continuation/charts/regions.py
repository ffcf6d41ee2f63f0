"""The attractors in each part of a plane of two parameters. The plane is a square of pixels here."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import Delaunay

from neurodyn.analysis.attractors import NOUNS, Outcome
from neurodyn.analysis.continuation import passes
from neurodyn.analysis.continuation.family import Family
from neurodyn.core.checks import Array
from neurodyn.core.resources import progress
from neurodyn.core.wording import counted, listed
from neurodyn.solvers import newton

UNDECIDED = "undecided"
_GRID = 6  # places along each parameter at which runs are made, beside one in each cell
_PIXELS, _LEAST_REGION, _MOST_CELLS = 300, 40, 30
_REFINEMENTS, _NEW_RUNS, _NEAR = 3, 16, 8  # rounds, places in each, and pixels that are not divided
_STARTS = 24


@dataclass(frozen=True, eq=False)
class Region:
    """A part of the chart that has the same `attractors` as at `values`, and its `share` of the chart."""

    attractors: str
    values: Array
    share: float


def attractors_at(plane: Family, s: Array, stable: list[Array], seed: int) -> str:
    """In words. Runs start at random, and beside those `stable` branches that come near.

    Each is rows of a scaled state and the two shares.
    """
    solver, generator = plane.solver(*s.tolist()), np.random.default_rng(seed)
    count = _STARTS if solver.system.dynamics.takes_rows else 4
    starts = [passes.scattered(plane, tuple(s.tolist()), count, generator)]
    for rows in stable:
        if (gaps := np.linalg.norm(rows[:, -2:] - s, axis=1)).min() < 0.15:
            guess = plane.states(rows[np.argmin(gaps), :-2])
            root = newton.root_near(solver.system, guess, solver.scales)
            starts.append(
                passes.jolted(solver, np.array([guess, guess if root is None else root]), generator)
            )
    survey = passes.surveyed(solver, np.vstack(starts), [])
    kinds = Counter(one.kind for one in survey.sets if one.stability == "stable")
    if words := [counted(number, *NOUNS[kind]) for kind, number in sorted(kinds.items())]:
        return listed(words)
    return UNDECIDED if np.any(survey.labels == Outcome.UNDECIDED) else "divergence"


def cells_between(lines: list[Array]) -> Array:
    """The pieces into which the lines cut the plane, numbered from 1. The lines themselves are 0."""
    free = np.ones((_PIXELS, _PIXELS), dtype=bool)
    for line in lines:
        lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1)))
        marks = np.arange(0, lengths[-1] + 1 / _PIXELS, 0.4 / _PIXELS)
        places = (np.interp(marks, lengths, own) * _PIXELS for own in line.T)
        free[tuple(own.astype(int).clip(0, _PIXELS - 1) for own in places)] = False
    return np.asarray(ndimage.label(free)[0])


def _depths(inside: Array) -> Array:
    return np.asarray(ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1])


def _deepest(inside: Array) -> Array:
    return np.array(np.unravel_index(np.argmax(_depths(inside)), inside.shape))


def _filled(labels: Array) -> Array:
    """With each negative label replaced by the nearest other."""
    nearest = ndimage.distance_transform_edt(
        labels < 0, return_distances=False, return_indices=True
    )
    return np.asarray(labels[tuple(nearest)])


def _triangles(places: Array) -> Delaunay:
    return Delaunay(places, qhull_options="QJ")  # which copes with places in one line


def _between_unlike(own: Array) -> list[tuple[int, ...]]:
    """Half way between neighbouring samples whose labels differ, the widest gaps first."""
    places = np.argwhere(own >= 0)
    if len(places) < 4:
        return []
    corners = _triangles(places).simplices
    pairs = np.unique(
        np.sort([corners.ravel(), np.roll(corners, 1, axis=1).ravel()], axis=0), axis=1
    )
    one, other = places[pairs]
    gaps = np.linalg.norm(one - other, axis=1) * (own[tuple(one.T)] != own[tuple(other.T)])
    chosen = [k for k in np.argsort(-gaps)[:_NEW_RUNS] if gaps[k] > _NEAR]
    return list(map(tuple, (one + other)[chosen] // 2))


def _within(inside: Array, label_at: Callable[[tuple[int, ...]], int]) -> Array:
    """The labels of one cell, from runs that close in on any border within it."""
    own, is_clear = np.full(inside.shape, -1), _depths(inside) > 3
    grid = np.linspace(4, _PIXELS - 5, _GRID).astype(int)
    deepest = tuple(_deepest(inside))
    own[deepest] = label_at(deepest)
    places: list[tuple[int, ...]] = list(product(grid, grid))
    for _ in range(1 + _REFINEMENTS):
        for place in (place for place in places if is_clear[place] and own[place] < 0):
            own[place] = label_at(place)
            is_clear[place] = False
        places = _between_unlike(own)
    if not len(found := np.unique(own[own >= 0])):
        return own
    known, nearest = np.argwhere(own >= 0), _filled(own)
    if len(found) == 1 or len(known) < 4:
        return nearest
    shares = LinearNDInterpolator(_triangles(known), 1.0 * (own[own >= 0, None] == found))(
        *np.indices(own.shape)
    )
    return np.where(np.isnan(shares[..., 0]), nearest, found[shares.argmax(axis=-1)])


def labelled(cells: Array, attractors: Callable[[Array], str]) -> tuple[Array, list[str], bool]:
    """Each pixel's place in a list of attractors in words, and whether some cell has more than one."""
    words, labels, is_mixed = [UNDECIDED], np.full(cells.shape, -1), False

    def label_at(place: tuple[int, ...]) -> int:
        progress.get()("Labelling regions", float(np.mean(labels >= 0)))
        if (found := attractors((np.array(place) + 0.5) / _PIXELS)) not in words:
            words.append(found)
        return words.index(found) or -1

    sizes = np.bincount(cells.ravel())
    for cell in np.argsort(-sizes[1:])[:_MOST_CELLS] + 1:
        if sizes[cell] >= _LEAST_REGION:
            inside = cells == cell
            labels[inside] = _within(inside, label_at)[inside].clip(0)
            is_mixed |= len(np.unique(labels[inside])) > 1
    return _filled(labels), words, is_mixed


def regions_of(plane: Family, labels: Array, words: list[str]) -> tuple[list[Region], Array]:
    """The connected parts with one label, and each pixel's."""
    regions, pixels = list[Region](), np.full(labels.shape, -1)
    for label, attractors in enumerate(words):
        pieces, count = ndimage.label(labels == label, np.ones((3, 3)))
        for inside in (pieces == piece for piece in range(1, count + 1)):
            if inside.sum() >= _LEAST_REGION:
                pixels[inside], values = (
                    len(regions),
                    plane.values_at((_deepest(inside) + 0.5) / _PIXELS),
                )
                regions.append(Region(attractors, values, float(inside.mean())))
    return regions, _filled(pixels)

"""Find the equilibria of a flow or map: by proof where the system is small, and else by search."""

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from neurodyn.analysis.flows import krawczyk
from neurodyn.analysis.flows.limit_sets.locality import localised
from neurodyn.core.checks import Array
from neurodyn.core.forms.form import Form
from neurodyn.core.resources import progress
from neurodyn.core.systems.bounds import random_states
from neurodyn.solvers import newton, stability
from neurodyn.solvers.batch import BatchSolver

_SAME = 1e-5  # in scales: a degenerate root is only located to a root of the rounding error
_MOST_FLAT = (
    100  # samples of lines and surfaces of equilibria, for each number of unstable directions
)
_MOST_OUTSIDE = 100  # points beyond the bounds, between which others may lie within them
_FRUITLESS = 100  # guesses of one sort in a row that find nothing new, after which it is dropped


def widened(solver: BatchSolver) -> BatchSolver:
    """With an unbounded activation, the derived bounds show only the scale."""
    scales = solver.scales
    return replace(
        solver,
        scales=replace(scales, bounds=scales.middle[:, None] + scales.reach[:, None] * [-30, 30]),
    )


def _distinct(solver: BatchSolver, points: Array, radius: float) -> Array:
    if not len(points):
        return points
    scales = solver.scales
    # Distances in this coordinate are in units of the scale at each place.
    places = np.arcsinh(solver.system.circle.charted(points - scales.centre, scales.size))
    return np.delete(
        points, KDTree(places).query_pairs(radius, output_type="ndarray")[:, 1], axis=0
    )


def _is_inside(solver: BatchSolver, points: Array) -> Array:
    inside = np.abs(points - solver.scales.middle) <= (1 + 1e-7) * solver.scales.reach
    return np.asarray(inside[..., : solver.system.free].all(axis=-1))


def _flat_kind(solver: BatchSolver, point: Array) -> int | None:
    """None for an isolated point, and else the number of its unstable directions."""
    solver = localised(solver, point)
    values, least = (
        np.linalg.eigvals(solver.jacobian(point)),
        stability.MARGINAL / solver.scales.slow,
    )
    if np.abs(values - solver.system.neutral).min() > least:
        return None
    return int(np.sum(solver.system.growth_rates(values) > least))


def lingering(solver: BatchSolver, starts: Array) -> Array:
    """Where runs from the starts end, and where they slow down on their way, as by a saddle."""
    scales = solver.scales
    steps = int(np.clip(2**22 // starts.size, 20, 300))
    batch = solver.launch(starts)
    paths = solver.advance(batch, 50 * scales.slow, 1e-5, steps=steps, record=True)[1]
    slow = []
    for path in paths:
        with np.errstate(all="ignore"):
            speeds = np.linalg.norm(solver.system.motion(path) / scales.at(path), axis=1)
        dips = np.flatnonzero((speeds[1:-1] < speeds[:-2]) & (speeds[1:-1] < speeds[2:])) + 1
        slow.append(path[dips[np.argsort(speeds[dips])[:1]]])
    return np.vstack([batch.states, *slow])


class _Search:
    """Newton's method from guesses that go where equilibria are, since few random ones converge."""

    def __init__(self, solver: BatchSolver, seed: int, beyond: bool) -> None:
        self.solver, self.beyond, self.points = solver, beyond, np.zeros((0, solver.system.size))
        self.generator, self.flat, self.outside = np.random.default_rng(seed), Counter[int](), 0

    def keep(self, point: Array) -> bool:
        """Whether it is news. Of points that may be endless in number, only the first are kept."""
        if not (self.beyond or _is_inside(self.solver, point)):
            self.outside += 1
            kept = news = self.outside <= _MOST_OUTSIDE
        elif (kind := _flat_kind(self.solver, point)) is not None:
            self.flat[kind] += 1
            kept, news = self.flat[kind] <= _MOST_FLAT, False
        else:
            kept = news = True
        if kept:
            self.points = np.vstack([self.points, point])
        return news

    def polish(self, guesses: Array, patience: float = _FRUITLESS) -> None:
        system, scales, idle = self.solver.system, self.solver.scales, 0
        for done, guess in enumerate(guesses[np.isfinite(guesses).all(axis=1)]):
            progress.get()("Searching for equilibria", done / len(guesses))
            scale, idle = scales.at(guess), idle + 1
            point = newton.root_near(system, guess, scales, float((scales.reach / scale).max()))
            if point is not None:
                point = system.circle.near(point, scales.middle)
                gaps = np.linalg.norm(
                    system.circle.gap(self.points, point) / scales.at(point), axis=1
                )
                if 1e-12 < gaps.min(initial=1) < _SAME:  # the bounds may be far too wide here
                    gaps *= np.min(
                        scales.at(point) / localised(self.solver, point).scales.at(point)
                    )
                if not np.any(gaps < _SAME) and self.keep(point):
                    idle = 0
            if idle > patience:
                return

    def between(self, first: int, most: int) -> Array:
        """Places between each point from `first` on and the earlier ones, the nearest first."""
        points, scale = self.points, self.solver.scales.at(self.points).max(axis=0)
        later = self.generator.permutation(np.arange(max(first, 1), len(points)))[:most]
        pairs = []
        for k in later:
            nearest = np.argsort(np.linalg.norm((points - points[k]) / scale, axis=1))[1:13]
            pairs += [(rank, k, j) for rank, j in enumerate(nearest) if j < k or j < first]
        if not pairs:
            return points[:0]
        _, a, b = np.array(sorted(pairs)[:most]).T
        shares = np.concatenate([np.full(len(a), 0.5), self.generator.uniform(0.1, 0.9, len(a))])
        ends = np.tile(points[a], (2, 1)), np.tile(points[b], (2, 1))
        return np.asarray(ends[0] + shares[:, None] * (ends[1] - ends[0]))

    def on_boundaries(self) -> Array:
        """Starts on the boundaries between stable points, found by bisection. They pass by saddles."""
        solver, scales = self.solver, self.solver.scales
        spectra = [stability.spectrum(solver.system, x, scales.at(x)) for x in self.points[:200]]
        is_stable = [stability.verdict(solver.system, s, scales.slow) == "stable" for s in spectra]
        stable = self.points[:200][np.array(is_stable, dtype=bool)]
        compiled = solver.system.dynamics.is_compiled
        # Enough unstable points to join all the stable ones spare a Python rule this search.
        if len(stable) < 2 or (len(is_stable) >= 2 * len(stable) - 1 and not compiled):
            return self.points[:0]
        pairs = self.generator.permutation(np.transpose(np.triu_indices(len(stable), 1)))
        pairs = np.resize(pairs, (64 if compiled else min(len(pairs), 8), 2))
        inside, outside = stable[pairs.T]
        # A straight line may lie in a symmetry plane, and meet only the saddles that are in it too.
        outside = outside + 0.1 * np.abs(outside - inside) * self.generator.normal(
            size=inside.shape
        )
        home, scale = inside, scales.at(inside)
        for _ in range(24):
            middle = (inside + outside) / 2
            ends = solver.ends(middle, 50 * scales.slow, 1e-7)
            gaps = np.linalg.norm(
                solver.system.circle.gap(ends[:, None], stable) / scale[:, None], axis=2
            )
            back = np.all(stable[np.argmin(gaps, axis=1)] == home, axis=1, keepdims=True)
            inside, outside = np.where(back, middle, inside), np.where(back, outside, middle)
        return np.asarray(inside)

    def run(self, samples: int) -> None:
        """Random guesses, then runs, then the saddles that lie between the points found."""
        scales, compiled = self.solver.scales, self.solver.system.dynamics.is_compiled
        guesses = random_states(self.solver.system, scales.bounds, samples, self.generator)
        # The same guesses within the states' own scales, which may be far smaller than the bounds.
        near = scales.centre + (guesses - scales.middle) / scales.reach * scales.size
        starts = np.stack([guesses, near], axis=1).reshape(-1, guesses.shape[1])
        self.polish(lingering(self.solver, starts[: 400 if compiled else 100]))
        self.polish(
            np.vstack([scales.middle, scales.centre, guesses]), max(samples / 5, _FRUITLESS)
        )
        self.polish(near)
        if len(boundary := self.on_boundaries()):
            self.polish(lingering(self.solver, boundary)[len(boundary) :])
        first = 0
        for _ in range(8):
            if first == len(self.points):
                return
            guesses, first = self.between(first, samples), len(self.points)
            self.polish(guesses)


def _prove(search: _Search, form: Form, samples: int) -> str:
    """Give the search the proven points. Returns why they may not be all, if they may not."""
    solver, scales = search.solver, search.solver.scales
    if solver.system.circle and not solver.is_flow:
        return "a map's angles may return after any number of turns, which no proof here covers."
    points, doubtful, why_not = krawczyk.subdivide(
        form, solver.system.neutral, scales.bounds, scales.size
    )
    search.points = _distinct(solver, points, 1e-9)
    search.polish(doubtful[:: len(doubtful) // samples + 1], np.inf)
    return why_not


def locate(solver: BatchSolver, samples: int, seed: int, beyond: bool = False) -> tuple[Array, str]:
    """The equilibria in the solver's bounds, and why the list may lack some, if it may.

    With `beyond`, those that a search finds outside the bounds are kept too.
    """
    system, scales = solver.system, solver.scales
    search = _Search(solver, seed, beyond)
    why_not = (
        f"a proof needs compiled equations with no jump, of up to {krawczyk.MOST_STATES} states "
        f"and {krawczyk.MOST_UNITS} operations."
    )
    if system.form and krawczyk.supports(system.form):
        why_not = _prove(search, system.form, samples)
    if why_not:
        search.run(samples)
    if beyond and search.flat.total() < _MOST_FLAT:
        rays = search.generator.uniform(-1, 1, (60, system.size))
        for factor in (1e1, 1e3, 1e6):
            far = replace(
                scales, bounds=scales.middle[:, None] + factor * np.outer(scales.reach, [-1, 1])
            )
            search.solver = replace(solver, scales=far)
            search.polish(scales.middle + rays * far.reach, 20)
        return search.points, why_not
    return search.points[_is_inside(solver, search.points)], why_not

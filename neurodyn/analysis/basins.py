"""Where a network settles, and from which starts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from neurodyn.analysis.attractors import Attractors, rank
from neurodyn.analysis.automata import absorption, landscape, sampling
from neurodyn.analysis.basin_result import Basins, Grid
from neurodyn.analysis.flows import surroundings
from neurodyn.analysis.flows.judge.fates import Fates, Question, fates
from neurodyn.analysis.flows.kicks import smallest_kick
from neurodyn.analysis.flows.preparation import changing_input
from neurodyn.analysis.flows.settling import settling_times
from neurodyn.core import checks
from neurodyn.core.automaton import Automaton
from neurodyn.core.bounds import derived_bounds, no_bounds, random_starts
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.resources import one_blas_thread, require_memory
from neurodyn.core.systems import RealSystem, stepped, system_of
from neurodyn.core.tables.labelled import by_name

_LISTED_BY_DEFAULT = 26  # neurons


def basins(
    model: object,
    *,
    method: str | None = None,
    samples: int | None = None,
    grid: int | None = None,
    starts: Values = None,
    bounds: Values = None,
    axes: Sequence[int | str] | None = None,
    through: Values = None,
    until: float | None = None,
    step: float | None = None,
    edges: bool = False,
    band: float = 0.02,
    tolerance: float = 1e-6,
    seed: int = 0,
) -> Basins:
    """Find a model's attractors and the share of starts that ends in each.

    An automaton's states are all listed (`method` = "exhaustive") up to 26 neurons by default and
    30 on request, or 20 under random update. Otherwise the starts are `samples` random ones, given
    `starts`, or a `grid` with that many points per axis. A grid spans `bounds` in the two states
    named by `axes`, and keeps the others at `through`, by default the middle of the bounds.

    A start is followed for at most `until`. `step` analyses a flow's finite-step map instead.
    `tolerance` is the integration error per step, and `band` defines settling time. `edges`
    adds the smallest kick found that takes each attractor out of its basin.

    >>> from neurodyn import Continuous
    >>> found = basins(Continuous([[0, 1], [1, 0]], gain=2), grid=20)
    >>> [attractor.kind for attractor in found.attractors], found.boundary
    (['fixed_point', 'fixed_point'], 20)
    """
    system = system_of(model) if step is None else stepped(model, step)
    seed = checks.count("seed", seed, 0)
    if method is not None:
        checks.choice("method", method, ("exhaustive", "sample"))
    sources = {"samples": samples, "grid": grid, "starts": starts}
    chosen = [key for key, value in sources.items() if value is not None]
    if len(chosen) > 1:
        raise InputError(chosen[0], f"and {chosen[1]} both choose the starts; keep one.")
    samples = None if samples is None else checks.count("samples", samples)
    names = system.names if isinstance(system, Automaton) else system.given_names
    if starts is not None:
        starts = checks.rows("starts", by_name("starts", starts, names, "columns"), len(names))
    if grid is None:
        _refuse({"axes": axes, "through": through}, "places a grid; add `grid` or remove it.")

    if isinstance(system, Automaton):
        _refuse({"grid": grid, "bounds": bounds}, "needs real states; use samples or starts.")
        steps = None if until is None else checks.count("until", until)
        if edges:
            raise InputError(
                "edges", "is for real states; an automaton's radii come from `recall` on a memory."
            )
        return _named(model, _of_automaton(system, method, samples, starts, steps, seed))

    if method == "exhaustive":
        raise InputError(
            "method", "= exhaustive lists an automaton's states; use a grid or samples."
        )
    if not 1e-13 <= (tolerance := checks.number("tolerance", tolerance)) <= 1e-3:
        raise InputError("tolerance", f"must be from 1e-13 to 1e-3, got {tolerance}; change it.")
    band = checks.share("band", band)
    until = None if until is None else checks.number("until", until, positive=True)
    box = None if bounds is None else checks.bounds("bounds", bounds, len(names))
    question, plane = Question(box, until, tolerance), None
    explored = box is None and starts is None  # whether the bounds are the model's own
    if starts is None:
        box = derived_bounds(system) if box is None else box
        if box is None:
            raise no_bounds()
        box = box[: len(names)]
        if grid is not None:
            plane, starts = _grid_starts(system, box, checks.count("grid", grid, 2), axes, through)
        else:
            samples = samples or (1000 if system.form and not getattr(system, "delay", 0) else 100)
            _require_room("samples", samples, system.size)
            starts = random_starts(box, samples, np.random.default_rng(seed))
    method, edges = (
        "grid" if plane else "sample" if samples else "starts",
        checks.flag("edges", edges),
    )
    ends = fates(system, starts, question)
    with one_blas_thread(system.size < 500):
        found = replace(
            _of_fates(ends, method, starts, plane, band, edges),
            sensitive=surroundings.sensitive_share(ends),
            beyond=surroundings.beyond(ends) if explored else None,
        )
    return _named(model, found)


def _named(model: object, found: Basins) -> Basins:
    """A memory knows its attractors by name."""
    identify = getattr(getattr(model, "model", model), "identify", None)
    if identify is None:
        return found
    plain = found.attractors.describe

    def describe(index: int) -> tuple[Array, dict[str, Any]]:
        states, details = plain(index)
        return states, details | dict(zip(("memory", "name"), identify(states), strict=True))

    return replace(found, attractors=replace(found.attractors, describe=describe))


def _refuse(options: dict[str, Any], problem: str) -> None:
    for key, value in options.items():
        if value is not None:
            raise InputError(key, f"= {checks.shown(value)} {problem}")


def _require_room(key: str, count: int, size: int) -> None:
    require_memory(count * (64.0 * size + 150), key, f"with {count:,} starts", "use fewer")


def _of_automaton(
    automaton: Automaton,
    method: str | None,
    samples: int | None,
    starts: Array | None,
    until: int | None,
    seed: int,
) -> Basins:
    if automaton.last_input_step:
        raise changing_input()
    n, at_random = automaton.size, automaton.update == "random"
    most = absorption.MOST_NEURONS if at_random else landscape.MOST_NEURONS
    if method is None:
        listable = n <= min(most, _LISTED_BY_DEFAULT) and (starts is None or at_random)
        method = "exhaustive" if listable and samples is None else "sample"
    if method == "sample":
        samples = samples or sampling.default_samples(automaton)
        return sampling.sample(automaton, starts, samples, until, seed)
    if n > most:
        raise InputError(
            "method",
            f"= exhaustive would list 2^{n} states for {n} neurons, and the limit is {most} neurons"
            f'{" under random update" * at_random}; use method = "sample".',
        )
    unused = {"samples": samples, "starts": None if at_random else starts}
    _refuse(unused, "has no use when every state is listed; remove it, or `method`.")
    return absorption.absorption(automaton, starts) if at_random else landscape.landscape(automaton)


def _grid_starts(
    system: RealSystem, box: Array, points: int, axes: Sequence[int | str] | None, through: Values
) -> tuple[Grid, Array]:
    n, box = len(system.given_names), box[: len(system.given_names)]
    if axes is None:
        axes = range(min(n, 2))
    listed = axes if isinstance(axes, list | tuple | range) else []
    chosen = tuple(checks.position("axes", axis, system.given_names) for axis in listed)
    if not 1 <= len(set(chosen)) == len(chosen) <= 2:
        raise InputError(
            "axes", f"must list one or two different states, got {checks.shown(axes)}."
        )
    _require_room("grid", points ** len(chosen), n)
    # Mirror images must be exact, or rounding would pick a side for starts on a symmetric boundary.
    even = np.arange(1 - points, points, 2) / (points - 1)
    ticks = tuple(box[i].mean() + (box[i, 1] - box[i, 0]) / 2 * even for i in chosen)
    rest = box.mean(axis=1) if through is None else checks.vector("through", through, n)
    starts = np.tile(rest, (points ** len(chosen), 1))
    starts[:, chosen] = np.column_stack([mesh.ravel() for mesh in np.meshgrid(*ticks)])
    return Grid(chosen, ticks), starts


def _smallest_kick(ends: Fates, index: int) -> Array | None:
    """A kick out of a product's basin is a kick out of one part's."""
    kicks, n = [], len(ends.solver.system.given_names)
    for part, label in zip(ends.parts, ends.factors[index], strict=True):
        solver, sets = part.survey.solver, part.survey.sets
        kick = smallest_kick(solver, sets, label, np.array([one.states[0] for one in sets]))
        if kick is not None:
            kicks.append(np.zeros(ends.solver.system.size))
            kicks[-1][part.place[: len(kick)]] = kick
    return min(kicks, key=np.linalg.norm)[:n] if kicks else None


def _of_fates(
    ends: Fates, method: str, starts: Array, grid: Grid | None, band: float, edges: bool
) -> Basins:
    solver = ends.solver
    order, counts, labels = rank(ends.labels, len(ends.sets))
    found = [ends.sets[i] for i in order]

    @cache
    def describe(index: int) -> tuple[Array, dict[str, Any]]:
        one = found[index]
        scale = solver.scales.at(one.states).max(axis=0)[: starts.shape[1]]
        details = one.details() | {"scale": scale}
        if edges:
            kick = _smallest_kick(ends, order[index])
            details = details | {
                "kick": kick,
                "edge_distance": None if kick is None else np.linalg.norm(kick),
            }
        return one.sample() if one.sample else one.states, details

    attractors = Attractors(
        np.array([one.kind for one in found], dtype=int),
        np.array([one.period for one in found], dtype=float if solver.is_flow else int),
        counts,
        len(starts),
        method == "sample",
        describe,
        lambda: np.array([one.states[0] for one in found]).reshape(-1, solver.system.size),
    )

    def distance_to(index: int, states: Array) -> Array:
        return np.asarray(found[index].distance(states))

    def measure_settling() -> Array:
        return settling_times([part.survey for part in ends.parts], band)

    return Basins(
        solver.system,
        method,
        attractors,
        labels,
        solver.system.completed(starts),
        grid,
        solver=solver,
        distance_to=distance_to,
        measure_settling=measure_settling,
        reasons=ends.reasons,
    )

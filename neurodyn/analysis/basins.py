"""Where a network settles, and from which starts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from neurodyn.analysis import automaton_samples, landscape, markov
from neurodyn.analysis.attractors import FIXED_POINT, Attractors, Basins, Grid, Outcome, rank
from neurodyn.analysis.edges import smallest_kick
from neurodyn.analysis.preparation import MOST_STATES, changing_input, prepare
from neurodyn.analysis.settling import settling_times
from neurodyn.analysis.survey import Survey
from neurodyn.core import checks
from neurodyn.core.automaton import Automaton
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.labelled import by_name
from neurodyn.core.resources import one_blas_thread, require_memory
from neurodyn.core.systems import Flow, RealSystem, stepped, system_of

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
        starts = checks.rows("starts", by_name("starts", starts, names), len(names))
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
    scales = prepare(system, box, starts, sections=1).follower.scales
    box, plane = scales.bounds[: len(names)], None
    if grid is not None:
        plane, starts = _grid_starts(system, box, checks.count("grid", grid, 2), axes, through)
    elif starts is None:
        samples = samples or (1000 if system.form and not getattr(system, "delay", 0) else 100)
        _require_room("samples", samples, system.size)
        starts = np.random.default_rng(seed).uniform(box[:, 0], box[:, 1], (samples, len(names)))
    given, method = starts, "grid" if plane else "sample" if samples else "starts"

    def surveyed(sections: int = 1) -> Survey:
        prepared = prepare(system, box, given, sections)
        survey = Survey(prepared.follower, prepared.enter(given), tolerance)
        with one_blas_thread(system.size < 500):
            survey.run(
                until and until / getattr(prepared.follower.system, "step", 1)
                if isinstance(system, Flow)
                else until
            )
        return survey

    survey = _refined(surveyed, system.size) if getattr(system, "delay", 0) else surveyed()
    return _named(
        model, _of_survey(survey, method, given, plane, band, checks.flag("edges", edges))
    )


def _refined(surveyed: Callable[[int], Survey], size: int) -> Survey:
    """Double the sections of a delay line until two in a row agree. Other starts are undecided."""
    sections, coarse = 2, surveyed(1)
    while True:
        fine = surveyed(sections)
        agree = coarse.labels == fine.labels
        for old, new in set(zip(coarse.labels.tolist(), fine.labels.tolist(), strict=True)):
            if min(old, new) >= 0:
                a, b = coarse.sets[old], fine.sets[new]
                shift = (
                    np.abs(a.states.mean(axis=0)[:size] - b.states.mean(axis=0)[:size])
                    / fine.follower.scales.size[:size]
                )
                same = (
                    a.kind == b.kind
                    and abs(a.period - b.period) <= 1e-4 * b.period
                    and shift.max() < (1e-4 if a.kind == FIXED_POINT else 0.05)
                )
                agree[(coarse.labels == old) & (fine.labels == new)] = same
        if agree.mean() > 0.99 or sections >= 32 or size * (1 + 10 * sections) > MOST_STATES / 2:
            if doubtful := int(np.sum(~agree & (fine.labels != Outcome.UNDECIDED))):
                fine.reasons[
                    "their end depends on how finely the past is resolved; simulate them."
                ] += doubtful
            fine.labels[~agree] = Outcome.UNDECIDED
            return fine
        sections, coarse = 2 * sections, fine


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
    most = markov.MOST_NEURONS if at_random else landscape.MOST_NEURONS
    if method is None:
        listable = n <= min(most, _LISTED_BY_DEFAULT) and (starts is None or at_random)
        method = "exhaustive" if listable and samples is None else "sample"
    if method == "sample":
        samples = samples or automaton_samples.default_samples(automaton)
        return automaton_samples.sample(automaton, starts, samples, until, seed)
    if n > most:
        raise InputError(
            "method",
            f"= exhaustive would list 2^{n} states for {n} neurons, and the limit is {most} neurons"
            f'{" under random update" * at_random}; use method = "sample".',
        )
    unused = {"samples": samples, "starts": None if at_random else starts}
    _refuse(unused, "has no use when every state is listed; remove it, or `method`.")
    return markov.absorption(automaton, starts) if at_random else landscape.landscape(automaton)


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


def _of_survey(
    survey: Survey, method: str, starts: Array, grid: Grid | None, band: float, edges: bool
) -> Basins:
    follower = survey.follower
    order, counts, labels = rank(survey.labels, len(survey.sets))
    found = [survey.sets[i] for i in order]

    @cache
    def describe(index: int) -> tuple[Array, dict[str, Any]]:
        one = found[index]
        details = one.details()
        if edges:
            kick = smallest_kick(
                follower, survey.sets, order[index], np.array([s.states[0] for s in survey.sets])
            )
            details = details | {
                "kick": kick,
                "edge_distance": None if kick is None else np.linalg.norm(kick),
            }
        return one.sample() if one.sample else one.states, details

    attractors = Attractors(
        np.array([one.kind for one in found], dtype=int),
        np.array([one.period for one in found], dtype=float if follower.is_flow else int),
        counts,
        len(starts),
        method == "sample",
        describe,
        lambda: np.array([one.states[0] for one in found]).reshape(-1, follower.system.size),
    )

    def distance_to(index: int, states: Array) -> Array:
        return np.asarray(found[index].distance(states))

    def measure_settling() -> Array:
        floors = np.array(
            [2e-6 * np.linalg.norm(follower.scales.at(s.states[0])) + s.blur for s in found]
        )
        # A start was followed only into its box, in which it may close in ten times slower than it leaks.
        boxed = np.array([s.box is not None for s in found] + [False] * len(Outcome))
        followed = survey.times + 100 * follower.scales.slow * boxed[labels]
        return settling_times(
            follower, survey.starts, labels, followed, survey.stiff, distance_to, floors, band
        )

    return Basins(
        follower.system,
        method,
        attractors,
        labels,
        follower.system.completed(starts),
        grid,
        follower=follower,
        distance_to=distance_to,
        measure_settling=measure_settling,
        reasons=survey.reasons,
    )

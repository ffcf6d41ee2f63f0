"""The basins of a flow or map: choose the starts, and ask the judge where each one ends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from neurodyn.analysis.attractors import Attractors, Details, kick_details, rank
from neurodyn.analysis.basin_result import Basins, Grid
from neurodyn.analysis.flows import surroundings
from neurodyn.analysis.flows.judge.fates import Fates, Question, fates
from neurodyn.analysis.flows.kicks import smallest_kick
from neurodyn.analysis.flows.settling import settling_times
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.resources import one_blas_thread, require_memory
from neurodyn.core.results import LONGEST_LIST, Deferred
from neurodyn.core.systems.bounds import derived_bounds, no_bounds, random_starts
from neurodyn.core.systems.real import RealSystem


@dataclass(frozen=True, eq=False)
class Starts:
    """Rows of states, and how they were chosen: "starts" if given, "sample" or "grid"."""

    states: Array
    method: str = "starts"
    grid: Grid | None = None


def _require_room(key: str, count: int, size: int) -> None:
    require_memory(count * (64.0 * size + 150), key, f"with {count:,} starts", "use fewer")


def _box(system: RealSystem, bounds: Array | None) -> Array:
    if (box := derived_bounds(system) if bounds is None else bounds) is None:
        raise no_bounds()
    return box[: len(system.given_names)]


def sampled_starts(
    system: RealSystem, bounds: Array | None, count: int | None, seed: int
) -> Starts:
    box = _box(system, bounds)
    count = count or (1000 if system.dynamics.is_compiled and not system.delay else 100)
    _require_room("samples", count, system.size)
    return Starts(random_starts(box, count, np.random.default_rng(seed)), "sample")


def grid_starts(
    system: RealSystem,
    bounds: Array | None,
    points: int,
    axes: Sequence[int | str] | None,
    through: Values,
) -> Starts:
    n, box = len(system.given_names), _box(system, bounds)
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
    states = np.tile(rest, (points ** len(chosen), 1))
    states[:, chosen] = np.column_stack([mesh.ravel() for mesh in np.meshgrid(*ticks)])
    return Starts(states, "grid", Grid(chosen, ticks))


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


def flow_basins(
    system: RealSystem, starts: Starts, question: Question, band: float = 0.02, kicks: bool = False
) -> Basins:
    ends = fates(system, starts.states, replace(question, at_random=starts.method == "sample"))
    solver, given = ends.solver, starts.states.shape[1]
    order, counts, labels = rank(ends.labels, len(ends.sets))
    found, wrapped = [ends.sets[i] for i in order], solver.system.circle.wrapped

    @cache
    def describe(index: int) -> tuple[Array, Details]:
        one = found[index]
        details = one.details() | {"scale": solver.scales.at(one.states).max(axis=0)[:given]}
        if kicks:
            details |= kick_details(_smallest_kick(ends, order[index]))
        return wrapped(one.sample() if one.sample else one.states), details

    attractors = Attractors(
        kinds=np.array([one.kind for one in found], dtype=int),
        periods=np.array([one.period for one in found], dtype=float if solver.is_flow else int),
        counts=counts,
        total=len(starts.states),
        sampled=starts.method == "sample",
        describe=describe,
        members=lambda: np.array([wrapped(one.states[0]) for one in found]).reshape(
            -1, solver.system.size
        ),
    )
    own_bounds = question.bounds is None and starts.method != "starts"
    with one_blas_thread(system.size < 500):
        result = Basins(
            solver.system,
            starts.method,
            attractors,
            labels,
            starts=solver.system.completed(starts.states),
            grid=starts.grid,
            solver=solver,
            distance_to=lambda index, states: np.asarray(found[index].distance(states)),
            measure_settling=Deferred(
                partial(settling_times, [part.survey for part in ends.parts], band)
            ),
            reasons=ends.reasons,
            sensitive=surroundings.sensitive_share(ends),
            beyond=surroundings.beyond(ends) if own_bounds else None,
        )
        for index in range(min(len(found), LONGEST_LIST) if kicks else 0):
            describe(index)  # the kicks were asked for, and are far dearer than the other details
    return result

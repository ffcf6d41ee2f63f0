"""Check that starts which ended on an unstable set really lie between basins.

A boundary is thin, so a nudged start leaves it. Where nudged starts end on the same saddles, those
belong to an attracting heteroclinic loop, or else whole regions pass too close to them to follow.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from neurodyn.analysis.attractors import FIXED_POINT, HETEROCLINIC, Details, Outcome
from neurodyn.analysis.flows import manifolds
from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.analysis.flows.limit_sets import fixed_points
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet, distance_to_path
from neurodyn.core.checks import Array
from neurodyn.core.systems.real import RealSystem
from neurodyn.solvers import newton, stability
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.smallness import FLOORS, LIFTED

_THIN = 1e-4  # a share of the starts that any true boundary may catch
_NUDGE = 1e-3  # in scales
_EXIT = 1e-4  # in scales, along the unstable direction
_MOST_SADDLES = 24
_DITHER = 3.7e-15
_LOOKS, _STAY, _APPROACH = 100, 20, 500  # the last two in time constants


def _connection(solver: BatchSolver, saddle: InvariantSet, x: Array) -> tuple[Array, Array] | None:
    """The path from an exit of a saddle to the next equilibrium, and that point."""
    span = 50 / saddle.growth + 200 * solver.scales.slow
    batch = solver.launch(x[None])
    path = solver.advance(batch, span, 1e-9, steps=5000, record=True, task="")[1][0]
    scale = solver.scales.at(saddle.states[0])
    with np.errstate(all="ignore"):
        speeds = np.linalg.norm(solver.system.motion(path) / scale, axis=1)
    away = np.maximum.accumulate(np.linalg.norm((path - x) / scale, axis=1)) > 100 * _EXIT
    if not len(slow := np.flatnonzero(away & (speeds * solver.scales.slow < _EXIT / 10))):
        return None
    point = newton.polish(solver.system, path[slow[0]], scale, 0.01)
    return None if point is None else (path[: slow[0] + 1], point)


def _attracts(solver: BatchSolver, saddles: list[InvariantSet]) -> bool:
    """Krupa and Melbourne's condition: round the loop, contraction outweighs expansion."""
    ratio = 1.0
    for saddle in saddles:
        point = saddle.states[0]
        values = stability.spectrum(solver.system, point, solver.scales.at(point))
        rates = solver.system.growth_rates(values)
        if np.sum(rates >= 0) != 1 or len(rates) < 2:
            return False
        # The slowest contraction may be along a direction that the loop does not use, and then
        # this understates the pull. The nudged starts have shown it already.
        ratio *= -rates[-1] / rates[0]
    return ratio > 1


def _on_any(saddles: list[InvariantSet], states: Array) -> Array:
    return np.asarray(np.any([saddle.holds(states) for saddle in saddles], axis=0))


def _loop_through(
    solver: BatchSolver, saddles: list[InvariantSet], paths: list[Array]
) -> InvariantSet | None:
    """The attracting loop that continues these connected saddles."""
    if len(saddles) > _MOST_SADDLES:
        return None
    for x in manifolds.exits(solver, saddles[-1].states[0], _EXIT):
        if not (link := _connection(solver, saddles[-1], x)):
            continue
        path, point = link
        present = np.abs(solver.walls.with_gaps(x)) > 1e-6 * _EXIT * solver.walls.sizes(
            solver.scales.at(x)
        )
        if np.any(present & manifolds.invading(solver, point)):
            continue
        again = [k for k, saddle in enumerate(saddles) if saddle.holds(point[None])[0]]
        if again and _attracts(solver, members := saddles[again[0] :]):
            states = np.vstack([*paths[again[0] :], path])
            return InvariantSet(
                HETEROCLINIC,
                "stable",
                states=states,
                holds=partial(_on_any, members),
                distance=distance_to_path(states, 1.0, solver.is_flow, solver.system.circle),
                growth=-1 / solver.scales.slow,
                details=Details(saddles=np.array([s.states[0] for s in members])).copy,
                blur=1e-3 * float(np.linalg.norm(np.ptp(states, axis=0))),
            )
        following = fixed_points.examine(solver, point)
        if not again and following.stability == "unstable":
            found = _loop_through(solver, [*saddles, following], [*paths, path])
            if found:
                return found
    return None


def _loop_with(survey: Survey, saddle: InvariantSet) -> int | None:
    """The label of the attracting loop that this saddle is on, if there is one."""
    for label, known in enumerate(survey.sets):
        if known.kind == HETEROCLINIC and known.holds(saddle.states)[0]:
            return label
    if loop := _loop_through(survey.solver, [saddle], []):
        survey.sets.append(loop)
        return len(survey.sets) - 1
    return None


def _may_collapse(system: RealSystem) -> bool:
    """A map of straight pieces with slopes such as 2 shifts out its state's digits, until none is left."""
    return bool(system.form and not (system.is_flow or system.network or system.form.is_smooth))


def _without_collapse(survey: Survey, own: Array) -> Array:
    """The survey goes on with a map that differs in its last digits, and so keeps making new ones."""
    system = survey.solver.system
    assert system.form
    rate = system.form.rate.scaled(np.full(system.size, 1 - _DITHER))
    survey.solver = replace(
        survey.solver, system=system.replace(rule=replace(system.form, rate=rate))
    )
    return survey.again(survey.starts[own]).labels


def _is_singular(solver: BatchSolver, point: Array) -> bool:
    """Whether a divisor vanishes there, as x + y does at the origin. No eigenvalue then means anything."""
    form = solver.system.form
    if not (form and form.partners is not None and form.compiled.divides):
        return False
    states = point + np.outer([0, 1e-3], solver.scales.at(point))
    here, beside = np.abs(
        form.units(states, np.zeros(0))[1][:, form.partners[form.compiled.quotients]]
    )
    return bool(np.any(here < 0.01 * beside))


def _ending_on_singular(survey: Survey, singular: InvariantSet, own: Array) -> Array:
    """Such a point attracts the runs that stay on it, for as long as their states can be told from zero."""
    solver, states = survey.solver, survey.starts[own]
    stay, going = np.ones(len(own), dtype=bool), np.arange(len(own))
    least = np.where(states == 0, -1, 1e6 * FLOORS[LIFTED] * solver.scales.size)
    for look in range(_LOOKS):
        states = solver.ends(states, _STAY * solver.scales.slow, 1e-6)
        if look * _STAY >= _APPROACH:
            stay[going] = singular.holds(np.nan_to_num(states, nan=np.inf))
        gone = singular.holds(states) & np.any(np.abs(states) < least[going], axis=1)
        if not len(going := going[on := stay[going] & ~gone]):
            break
        states = np.nan_to_num(states[on])
    survey.sets.append(
        replace(
            singular, stability="stable", holds=lambda x: np.zeros(len(x), bool), details=Details
        )
    )
    labels = np.full(len(own), len(survey.sets) - 1)
    if not stay.all():
        labels[~stay] = survey.again(
            survey.starts[own[~stay]], effort=replace(survey.effort, stops_at_saddles=False)
        ).labels
    return labels


def _relabel(survey: Survey, unstable: InvariantSet, own: Array) -> None:
    """Label the starts `own`, which are part of a whole region that ends on an unstable set."""
    system, point = survey.solver.system, unstable.states[0]
    labels = np.full(len(own), Outcome.UNDECIDED.value)
    if not system.is_flow and _may_collapse(system):
        labels = _without_collapse(survey, own)
    elif unstable.kind == FIXED_POINT and _is_singular(survey.solver, point):
        labels = _ending_on_singular(survey, unstable, own)
    elif unstable.kind == FIXED_POINT:
        exits = manifolds.exits(survey.solver, point, _EXIT)
        if (loop := _loop_with(survey, unstable)) is not None:
            labels[:] = loop
        elif manifolds.invading(survey.solver, point).any():  # so no error picks the side
            effort = replace(survey.effort, stops_at_saddles=False)
            labels = survey.again(survey.starts[own], effort=effort).labels
        elif len(ends := set(survey.again(exits).labels.tolist())) == 1:
            labels[:] = ends.pop()
    survey.labels[own] = np.where(labels == Outcome.BOUNDARY, Outcome.UNDECIDED, labels)
    if lost := int(np.sum(survey.labels[own] == Outcome.UNDECIDED)):
        survey.reasons[
            "a whole region comes within 1e-6 of an unstable set, and the side on which it leaves "
            "depends on the last digits; add a small bias."
        ] += lost


def _decided_by_walls(survey: Survey, unstable: InvariantSet, own: Array) -> bool:
    """Whether it is a saddle that repels across a wall. Only starts on that wall can end on it."""
    solver, point = survey.solver, unstable.states[0]
    if unstable.kind != FIXED_POINT or not solver.is_flow or _is_singular(solver, point):
        return False
    invading = manifolds.invading(solver, point)
    if len(passing := own[solver.walls.with_gaps(survey.starts[own])[:, invading].any(axis=1)]):
        _relabel(survey, unstable, passing)
    return bool(invading.any())


def check(survey: Survey) -> None:
    """Relabel the survey's boundary starts that are on no boundary."""
    solver, generator = survey.solver, np.random.default_rng(0)
    on_boundary = survey.labels == Outcome.BOUNDARY
    if on_boundary.mean() < _THIN:
        return
    for index in np.unique(survey.ended_on[on_boundary]):
        own = np.flatnonzero(on_boundary & (survey.ended_on == index))
        on_boundary[own] = not _decided_by_walls(survey, survey.sets[index], own)
    # A point on a kink can attract from one side and repel on the other, which is no contradiction.
    doubted = [
        index
        for index in np.unique(survey.ended_on[on_boundary])
        for point in [survey.sets[index].states[0]]
        if survey.sets[index].kind != FIXED_POINT
        or _may_collapse(solver.system)
        or not stability.on_kink(solver.system, point, solver.scales.at(point))
    ]
    if not doubted:
        return
    members = [np.flatnonzero(on_boundary & (survey.ended_on == index)) for index in doubted]
    starts = survey.starts[np.concatenate([generator.choice(own, 4) for own in members])]
    nudges = _NUDGE * solver.scales.at(starts) * generator.uniform(-1, 1, starts.shape)
    stayed = survey.again(starts + nudges).labels.reshape(-1, 4) == Outcome.BOUNDARY
    for index, own, thick in zip(doubted, members, stayed.sum(axis=1) > 1, strict=True):
        if thick:
            _relabel(survey, survey.sets[index], own)

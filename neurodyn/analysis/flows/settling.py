"""How long each start of a flow or map takes to settle."""

import numpy as np

from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.analysis.flows.limit_sets.invariant_sets import InvariantSet
from neurodyn.core.checks import Array
from neurodyn.core.resources import progress
from neurodyn.solvers.batch import OUT_OF_STEPS
from neurodyn.solvers.settling import entry_time, last_outside

_WINDOW = 24  # steps recorded at a time
_MOST_WINDOWS = 2000
_TOLERANCE = 1e-7


def _first_distances(survey: Survey) -> Array:
    distances = np.zeros(len(survey.starts))
    order = np.argsort(survey.labels, kind="stable")
    labels, firsts = np.unique(survey.labels[order], return_index=True)
    for label, own in zip(labels, np.split(order, firsts[1:]), strict=True):
        if label >= 0:
            distances[own] = survey.sets[label].distance(survey.starts[own])
    return distances


def settling_times(parts: list[Survey], band: float) -> Array:
    """The last time each start enters `band`, a share of its first distance from its attractor.

    The parts come slowest first. While a quicker one settles, a slower one has hardly moved, so it
    either takes up some of the band or is still outside it and decides the time.
    """
    firsts = [_first_distances(part) for part in parts]
    room, times = (band * np.linalg.norm(firsts, axis=0)) ** 2, []
    for part, first in zip(parts, firsts, strict=True):
        times.append(_entry_times(part, np.sqrt(room)))
        room = np.where(first**2 < room, room - first**2, room)
    return np.asarray(np.max(times, axis=0))


def _distances(sets: list[InvariantSet], labels: Array, states: Array) -> Array:
    """From states[start, step] to each start's own set. The labels must be in order."""
    found = np.empty(states.shape[:2])
    states = np.nan_to_num(states).clip(-1e100, 1e100)
    values, firsts = np.unique(labels, return_index=True)
    for label, first, last in zip(values, firsts, [*firsts[1:], len(labels)], strict=True):
        flat = states[first:last].reshape(-1, states.shape[2])
        found[first:last] = sets[label].distance(flat).reshape(last - first, -1)
    return found


def _follow_in(survey: Survey, active: Array, radius: Array, floor: Array, longest: Array) -> Array:
    """The last entries of the starts `active`, or NaN. The other arrays run over all starts."""
    solver, order = survey.solver, np.arange(len(active))
    batch = solver.launch(survey.starts[active])
    batch.stiff[:] = survey.stiff[active]
    entered, result = np.zeros(len(active)), np.full(len(active), np.nan)
    for window in range(_MOST_WINDOWS):
        if not len(own := active[order]):
            break
        steps = _WINDOW
        if window >= 4:  # the few that last so long are cheap to record, and may turn out stiff
            steps = int(np.clip(2**22 // batch.states.size, _WINDOW, 20 * _WINDOW))
        left = longest[own] - batch.time
        times, states = solver.advance(
            batch, left, _TOLERANCE, steps=steps, record=True, task="Timing starts"
        )
        gaps = _distances(survey.sets, survey.labels[own], states)
        last = last_outside(gaps, radius[own])
        inside = last < gaps.shape[1] - 1
        rows = np.flatnonzero(inside & (last >= 0))
        if solver.is_flow:
            entered[order[rows]] = entry_time(times[rows], gaps[rows], radius[own[rows]])
        else:
            entered[order[rows]] = times[rows, last[rows] + 1]
        ended = batch.status != OUT_OF_STEPS
        deep = gaps[:, -4:].max(axis=1) <= np.maximum(radius[own] / 20, floor[own])
        done = deep | (ended & inside)
        result[order[done]] = entered[order[done]]
        batch, order = batch[~done & ~ended], order[~done & ~ended]
    return result


def _entry_times(survey: Survey, radii: Array) -> Array:
    """The last time each start comes within its radius of its attractor.

    No band is narrower than the attractor's own accuracy allows. A start is followed until it is
    far inside the band, or a few times as long as the survey and the attractor's own pull suggest.
    """
    labels, sets, scales = survey.labels, survey.sets, survey.solver.scales
    result, settled = np.full(len(labels), np.nan), np.flatnonzero(labels >= 0)
    if not len(settled):
        return result
    floors = [
        2e-6 * scales.at(one.states[0]).min() + 1e-13 * np.abs(one.states).max() + one.blur
        for one in sets
    ]
    # In a trapping region, a point may draw ten times slower than the states leak.
    pulls = [max(10 * scales.slow, 1 / max(abs(one.growth), 1e-300)) for one in sets]
    floor, pull = (np.array(by_set)[labels.clip(0)] for by_set in (floors, pulls))
    radius, longest = np.maximum(radii, floor), 4 * survey.times + 50 * pull
    settled = settled[np.argsort(labels[settled], kind="stable")]
    size = max(1, 2**22 // (_WINDOW * survey.starts.shape[1]))
    for first in range(0, len(settled), size):
        active = settled[first : first + size]
        result[active] = _follow_in(survey, active, radius, floor, longest)
        progress.get()("Timing starts", (first + size) / len(settled))
    return result

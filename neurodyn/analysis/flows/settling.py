"""How long each start of a flow or map takes to settle."""

import numpy as np

from neurodyn.analysis.flows.judge.survey import Survey
from neurodyn.core.checks import Array
from neurodyn.core.resources import progress
from neurodyn.solvers.batch import OUT_OF_STEPS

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


def _entry_times(survey: Survey, radii: Array) -> Array:
    """The last time each start comes within its radius of its attractor.

    No band is narrower than the attractor's own accuracy allows. A start is followed until it is
    far inside the band, or a few times as long as the survey and the attractor's own pull suggest.
    """
    solver, starts, labels, sets = survey.solver, survey.starts, survey.labels, survey.sets
    scales = solver.scales
    floors = np.array(
        [
            2e-6 * scales.at(one.states[0]).min() + 1e-13 * np.abs(one.states).max() + one.blur
            for one in sets
        ]
    )
    # In a box that proves it stable, a point may draw ten times slower than the states leak.
    pulls = np.array([max(10 * scales.slow, 1 / max(abs(one.growth), 1e-300)) for one in sets])
    result = np.full(len(starts), np.nan)
    settled = np.flatnonzero(labels >= 0)
    settled = settled[np.argsort(labels[settled], kind="stable")]
    size = max(1, 2**22 // (_WINDOW * starts.shape[1]))

    def distances(which: Array, states: Array) -> Array:
        found = np.empty(states.shape[:2])
        values, firsts = np.unique(labels[which], return_index=True)
        for label, first, last in zip(values, firsts, [*firsts[1:], len(which)], strict=True):
            flat = states[first:last].reshape(-1, states.shape[2])
            found[first:last] = sets[label].distance(flat).reshape(last - first, -1)
        return found

    for first in range(0, len(settled), size):
        active = settled[first : first + size]
        batch = solver.launch(starts[active])
        batch.stiff[:] = survey.stiff[active]
        floor = floors[labels[active]]
        radius = np.maximum(radii[active], floor)
        entered = np.zeros(len(active))
        for window in range(_MOST_WINDOWS):
            if not len(active):
                break
            # The few that outlast the first windows are cheap to record, and may turn out stiff.
            steps = (
                _WINDOW
                if window < 4
                else int(np.clip(2**22 // batch.states.size, _WINDOW, 20 * _WINDOW))
            )
            left = 4 * survey.times[active] + 50 * pulls[labels[active]] - batch.time
            times, states = solver.advance(
                batch, left, _TOLERANCE, steps=steps, record=True, task="Timing starts"
            )
            gap = np.maximum(distances(active, np.nan_to_num(states).clip(-1e100, 1e100)), 1e-300)
            outside = gap > radius[:, None]
            rows = np.flatnonzero(outside.any(axis=1) & ~outside[:, -1])
            last = outside.shape[1] - 1 - np.argmax(outside[rows, ::-1], axis=1)
            before, after = gap[rows, last], gap[rows, last + 1]
            # Exact for an exponential approach.
            share = np.log(before / radius[rows]) / np.log(before / after) if solver.is_flow else 1
            entered[rows] = times[rows, last] + share * (times[rows, last + 1] - times[rows, last])

            ended = batch.status != OUT_OF_STEPS
            deep = gap[:, -4:].max(axis=1) <= np.maximum(radius / 20, floor)
            done = deep | (ended & ~outside[:, -1])
            result[active[done]] = entered[done]
            going = ~done & ~ended
            batch, active = batch[going], active[going]
            radius, entered, floor = radius[going], entered[going], floor[going]
        progress.get()("Timing starts", (first + size) / len(settled))
    return result

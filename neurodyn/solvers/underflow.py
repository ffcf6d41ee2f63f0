"""Notice a state that sinks out of the range of floats and would then come back.

A flow's populations are followed through any smallness. Those of a map are not, and nor is a state
whose rate is out of proportion to it, as with x·log(x).
"""

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import SolverError
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.systems.real import RealSystem
from neurodyn.core.systems.state_text import state_text
from neurodyn.solvers.smallness import PLAIN, RELATIVE, grades_of
from neurodyn.solvers.walls.gaps import Walls

LEAST = 1e-215  # of a flow's largest state, down to which every solver follows it
_LEAST_IN_MAP = 1e-300
_RETURN = 200  # e-folds of growth, after which the state may matter again
_LOOKS = 1000
_REMEDY = "write the equation for its logarithm instead."


def _is_underflow(system: RealSystem, time: float, x: Array, earlier: Array, i: int) -> bool:
    """Whether the step from x loses state i by degrees, and not at a stroke as max(x, 0) does."""

    def following(rows: Array) -> Array:
        return np.abs(system.forgiving()(time, rows)[..., i])

    others = np.vstack([np.outer(np.geomspace(0.5, 1e-12, 20), x), earlier])
    if following(x) or not len(alive := others[following(others) >= _LEAST_IN_MAP]):
        return True
    edge, dead = alive[0], x
    for _ in range(60):
        middle = (edge + dead) / 2
        edge, dead = (middle, dead) if following(middle) else (edge, middle)
    return bool(following(edge) < 1e-100)


def _lost(system: RealSystem, times: Array, states: Array) -> tuple[Array, Array, float]:
    """The states that underflow, the first row in which each has, and the least that is followed."""
    size = np.abs(states).max(axis=0)
    least = LEAST * float(size.max()) if system.is_flow else _LEAST_IN_MAP
    tiny = np.abs(states) < least
    sinks = tiny[1:] & ~tiny[:-1]
    if not len(places := np.flatnonzero(sinks.any(axis=0))):
        return places, places, least
    moments = system.input_time(np.quantile(times, [0.0, 0.31, 0.77]))
    typical = states[np.abs(states).argmax(axis=0), np.arange(system.size)]
    grades = grades_of(system.dynamics, np.asarray(moments), typical, size)[places]
    places = places[grades == RELATIVE if system.is_flow else grades != PLAIN]
    rows = sinks[:, places].argmax(axis=0)
    kept = [
        system.is_flow
        or _is_underflow(
            system, float(system.input_time(times[k])), states[k], states[: k + 1][-20:], i
        )
        for i, k in zip(places, rows, strict=True)
    ]
    return places[kept], rows[kept] + 1, least


def _growth(system: RealSystem, times: Array, states: Array, lost: Array, least: float) -> Array:
    """How fast the lost states would grow at each of these times."""
    size, rates = np.abs(states).max(axis=0) + 1e-9, []
    size[lost] = least
    for time, x in zip(np.asarray(system.input_time(times)), states.copy(), strict=True):
        x[lost] = least
        own = to_dense(system.jacobian(time, x, size))[np.ix_(lost, lost)]
        rates.append(system.growth_rates(np.linalg.eigvals(np.nan_to_num(own))).max())
    return np.array(rates)


def _rounded_onto_a_repeller(system: RealSystem, states: Array) -> int | None:
    """The step at which a smooth map came to an unstable point, if its neighbours would have too."""
    end = states[-1]
    there = np.logical_and.accumulate(np.all(states[::-1] == end, axis=1))[::-1]
    step = int(np.argmax(there))
    if (
        system.is_flow
        or system.inputs
        or not (system.dynamics.is_smooth and 0 < step < len(there) - 1)
    ):
        return None
    neighbours = system(0.0, np.outer([1 - 1e-9, 1 + 1e-9], states[step - 1]))
    jacobian = np.nan_to_num(to_dense(system.jacobian(0.0, end, np.abs(states).max(axis=0) + 1e-9)))
    repels = np.all(neighbours == end) and np.abs(np.linalg.eigvals(jacobian)).max() > 1
    return step if repels else None


def underflow_in(system: RealSystem, walls: Walls, times: Array, states: Array) -> str:
    """What is lost in this run and what to do about it; or nothing. The gaps are its last states."""
    finite = np.isfinite(states).all(axis=1)
    if system.dynamics.is_network or not (system.size and finite.any()):
        return ""
    times, states = times[finite], states[finite]
    if len(walls) and not system.is_flow and (leap := walls.first_leap(states)):
        return (
            f"{system.names[leap[1] - len(walls)]} leaps to or from a value too small to follow, at "
            f"step {leap[0]:,}; {_REMEDY}"
        )
    with np.errstate(all="ignore"):
        places, rows, least = _lost(system, times, states)
        if not len(places):
            step = _rounded_onto_a_repeller(system, states)
            where = f"rounding alone puts step {step} on {state_text(system, states[-1])}"
            return (
                f"{where}, which is unstable; write the equation for the logarithm of the distance from there."
                if step
                else ""
            )
        later = np.arange(rows.min(), len(times))
        looks = np.sort(np.random.default_rng(0).permutation(later)[:_LOOKS])
        rates = _growth(system.forgiving(), times[looks], states[looks], places, least)
    levels = np.cumsum(rates * np.diff(times[looks], append=times[-1]))
    is_stuck = rates[-1] > 0 and np.array_equal(states[-1], states[-2]) and not system.is_driven
    if np.max(levels - np.minimum.accumulate(levels)) < _RETURN and not is_stuck:
        return ""
    name = system.names[places[rows.argmin()]]
    return f"{name} falls below {least:.0e}, which is too small to follow, and would grow back; {_REMEDY}"


def refuse_underflow(system: RealSystem, walls: Walls, times: Array, states: Array) -> None:
    if lost := underflow_in(system, walls, times, states):
        raise SolverError(f"In this run {lost}")

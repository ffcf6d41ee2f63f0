"""Notice a state that sinks out of the range of floats and would then come back.

A flow's populations are followed through any smallness. Those of a map are not, and nor is a state
whose rate is out of proportion to it, as with x·log(x).
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from neurodyn.core.checks import Array
from neurodyn.core.errors import SolverError
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.systems.real import RealSystem
from neurodyn.core.systems.state_text import state_text
from neurodyn.solvers.smallness import PLAIN, RELATIVE, grades_of
from neurodyn.solvers.walls.gaps import Walls

_LEAST_IN_FLOW = 1e-215  # of a flow's largest state, down to which every solver follows it
_LEAST_IN_MAP = 1e-300
_RETURN = 200  # e-folds of growth, after which the state may matter again
_PROBE = 1e-250  # the least state at which a growth is measured
_WORK, _IN_PYTHON = 10_000_000, 100  # rows times the cube of the lost states, and times dearer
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
    least = _LEAST_IN_FLOW * float(size.max()) if system.is_flow else _LEAST_IN_MAP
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
    """How fast each group of lost states that feed one another would grow, as [row, group]."""
    jacobians, rows = np.empty((len(states), len(lost), len(lost))), states.copy()
    for k, place in enumerate(lost):
        rows[:, lost] = least * (lost == place)
        jacobians[:, :, k] = system(system.input_time(times), rows)[:, lost] / least
    jacobians = np.nan_to_num(jacobians)
    count, groups = connected_components(jacobians.any(axis=0), connection="strong")
    blocks = (jacobians[:, groups == k][:, :, groups == k] for k in range(count))
    return np.column_stack([system.growth_rates(np.linalg.eigvals(b)).max(axis=1) for b in blocks])


def _returning(system: RealSystem, times: Array, states: Array) -> str:
    """Of a state that underflows and would grow back."""
    places, rows, least = _lost(system, times, states)
    if not len(places):
        return ""
    most = _WORK // len(places) ** 3 // (1 if system.form else _IN_PYTHON) + 2
    later = slice(rows.min(), rows.min() + most)
    rates = _growth(system.forgiving(), times[later], states[later], places, max(least, _PROBE))
    levels = np.cumsum(rates * np.diff(times[later], prepend=times[later][0])[:, None], axis=0)
    is_stuck = rates[-1].max() > 0 and np.all(states[-1] == states[-2]) and not system.is_driven
    if np.max(levels - np.minimum.accumulate(levels)) < _RETURN and not is_stuck:
        return ""
    return (
        f"{system.names[places[rows.argmin()]]} falls below {least:.0e}, which is too small to "
        f"follow, and would grow back; {_REMEDY}"
    )


def _rounded(system: RealSystem, states: Array) -> str:
    """Of a smooth map that comes to an unstable point, where its neighbours would have too."""
    if system.is_flow or system.inputs or not system.dynamics.is_smooth:
        return ""
    end = states[-1]
    step = int(np.argmax(np.logical_and.accumulate(np.all(states[::-1] == end, axis=1))[::-1]))
    neighbours = system(0.0, np.outer([1 - 1e-9, 1 + 1e-9], states[step - 1]))
    if not (0 < step < len(states) - 1 and np.all(neighbours == end)):
        return ""
    jacobian = to_dense(system.jacobian(0.0, end, np.abs(states).max(axis=0) + 1e-9))
    if np.abs(np.linalg.eigvals(np.nan_to_num(jacobian))).max() <= 1:
        return ""
    return (
        f"rounding alone puts step {step:,} on {state_text(system, end)}, which is unstable; write "
        "the equation for the logarithm of the distance from there."
    )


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
        return _returning(system, times, states) or _rounded(system, states)


def refuse_underflow(system: RealSystem, walls: Walls, times: Array, states: Array) -> None:
    if lost := underflow_in(system, walls, times, states):
        raise SolverError(f"In this run {lost}")

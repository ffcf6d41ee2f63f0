"""Tori and chaotic attractors: sets that a trajectory keeps filling without ever closing."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from neurodyn.analysis.attractors import CHAOTIC, TORUS, Details
from neurodyn.analysis.flows.limit_sets.cycles import near_return
from neurodyn.analysis.flows.limit_sets.exponents import Exponents, exponents_along
from neurodyn.analysis.flows.limit_sets.invariant_sets import ON_SET, InvariantSet
from neurodyn.core.checks import Array
from neurodyn.solvers.batch import ARRIVED, OUT_OF_STEPS, BatchSolver
from neurodyn.solvers.driven import Passage

_REGULAR = 2e-6  # of its extent, within which the averages of a torus agree
_BOUNDED = 1.0  # a trend in the log of the stretching that counts as none
_FINE = 1e-9  # the tolerance that this takes
_FIRST_WORK = 2**21  # steps times states, over which the exponents are first measured
_LOOKS = 6  # times at which a state must be seen near the set
_COMPANIONS = 15  # further trajectories, which would expose a transient by leaving it


def distance_to_cloud(cloud: Array) -> Callable[[Array], Array]:
    if cloud.shape[1] <= 10:
        tree = KDTree(cloud)
        return lambda x: np.asarray(tree.query(x)[0])
    middle = cloud.mean(axis=0)
    points = (cloud - middle)[:: len(cloud) // 6000 + 1]
    half = 0.5 * np.sum(points**2, axis=1)

    def distance(x: Array) -> Array:
        parts = np.array_split(x - middle, len(x) // 500 + 1)
        return np.concatenate(
            [
                np.linalg.norm(p - points[np.argmax(p @ points.T - half, axis=1)], axis=1)
                for p in parts
            ]
        )

    return distance


def _trace(
    solver: BatchSolver, x: Array, duration: float, tolerance: float
) -> tuple[Array, Array] | None:
    """Times and states, less the first tenth. None if the run fails or hardly moves."""
    batch = solver.launch(x[None])
    steps = min(solver.most_steps * 2 // 3, 400_000, 2**22 // len(x))
    [times], [states] = solver.advance(
        batch, duration, tolerance, steps=steps, record=True, task="Tracing an attractor"
    )
    if batch.status[0] not in (ARRIVED, OUT_OF_STEPS) or len(times) <= 400:
        return None
    return times[len(times) // 10 :], solver.system.circle.wrapped(states[len(times) // 10 :])


def _at_any_time(solver: BatchSolver, times: Array, states: Array) -> Array:
    """States of a traced path at random times.

    The solver's steps fall on the same phases in every turn, so they hide the gaps between them.
    """
    moments = np.random.default_rng(0).uniform(times[0], times[-1], 300)
    before = np.searchsorted(times, moments, "right") - 1
    if not solver.is_flow:
        return np.asarray(states[before])
    return solver.ends(states[before], moments - times[before], 1e-7)


def _averages(solver: BatchSolver, times: Array, states: Array) -> Array:
    """The mean and spread as weighted Birkhoff averages.

    On a torus these converge faster than any power of the time, and in chaos only as its root
    (Das and Yorke's test).
    """
    lengths = np.ones(len(times))
    if solver.is_flow:  # Simpson's rule on each of the solver's steps
        keep = np.diff(times, prepend=-np.inf) > 0
        curve, times, spans = (
            CubicSpline(times[keep], states[keep]),
            times[keep],
            np.diff(times[keep]),
        )
        lengths = np.concatenate([np.convolve(spans, [1, 1]), 4 * spans])
        times = np.concatenate([times, times[:-1] + spans / 2])
        states = curve(times)
    share = ((times - times.min()) / np.ptp(times)).clip(1e-3, 1 - 1e-3)
    weights = np.exp(-1 / (share * (1 - share))) * lengths
    mean = np.average(states, axis=0, weights=weights)
    return np.append(mean, np.sqrt(np.average((states - mean) ** 2, axis=0, weights=weights)))


def _irregularity(solver: BatchSolver, scale: Array, *runs: tuple[Array, Array]) -> float:
    """How far the averages of these runs differ, as a share of the set's extent."""
    charted = solver.system.circle.charted
    averages = [_averages(solver, times, charted(states, scale)) for times, states in runs]
    return float(np.ptp(averages, axis=0).max() / np.linalg.norm(np.split(averages[0], 2)[1]))


def _halves(times: Array, states: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    half = len(times) // 2
    return (times[:half], states[:half]), (times[half:], states[half:])


def _closes(solver: BatchSolver, times: Array, states: Array) -> bool:
    back = near_return(solver, *_halves(times, states)[1])
    return back is not None and back.gap < (1e-5 if solver.is_flow else 1e-7)


def _torus_through(
    solver: BatchSolver, x: Array, scale: Array, durations: list[float]
) -> tuple[Array, Array] | None:
    """A path on an attracting torus, traced for longer while its averages are still converging.

    It must never close, and must forget a kick as a neutral torus does not.
    """
    before = np.inf
    for duration in durations:
        if not (traced := _trace(solver, x, duration, _FINE)):
            return None
        (times, path), (earlier, later) = traced, _halves(*traced)
        x, irregularity = path[-1], _irregularity(solver, scale, earlier, later)
        if _closes(solver, times, path):
            return None
        if irregularity < _REGULAR:
            kick = np.random.default_rng(0).standard_normal(len(x)) / np.sqrt(len(x))
            kick *= 0.03 * np.linalg.norm(path.std(axis=0) / scale) * scale
            kicked = _trace(solver, x + kick, times[-1] - times[0], _FINE)
            forgets = kicked and _irregularity(solver, scale, later, _halves(*kicked)[1]) < 1e-4
            return traced if forgets else None
        if irregularity > min(3e-2, before / 2):
            return None
        before = irregularity
    return None


def _drift(points: Array) -> tuple[float, float]:
    """How far the last quarter of a path is from the first, and how far the second can be."""
    quarter = len(points) // 4
    probes = np.linspace(0, quarter - 1, 300).astype(int)
    to_start = distance_to_cloud(points[:quarter][:: quarter // 20_000 + 1])
    near, far = (to_start(points[k * quarter + probes]) for k in (1, 3))
    return float(np.median(far)), 2 * float(np.quantile(near, 0.75))


def _slowest_lag(solver: BatchSolver, path: Array) -> float:
    """The longest time constant, but for an amplifier's pole that feedback makes quick on this path."""
    some = path[:: len(path) // 8]
    rates = [np.abs(solver.jacobian(x).diagonal() - solver.system.neutral) for x in some]
    return min(solver.scales.slow, 1 / (float(np.max(rates, axis=0).min()) + 1e-300))


def _could_be_aperiodic(solver: BatchSolver, found: Exponents) -> bool:
    """Beside the zero along a flow, tori and chaos both need an exponent that is not negative."""
    highest = (found.values + 1.5 * found.errors)[int(solver.is_flow) :]
    return bool(len(highest) and highest[0] * found.times[-1] > -10)


def _motion(solver: BatchSolver, x: Array) -> tuple[int, Array, Array, Exponents] | None:
    """TORUS or CHAOTIC, with a path on the set and its exponents.

    The path must neither shrink, drift nor close. Chaos then needs `Exponents.shows_chaos`, and a
    torus `_torus_through` and bounded stretching. While either is hinted at, runs are lengthened.
    """
    system, slow = solver.system, solver.scales.slow
    strobed = isinstance(system.dynamics, Passage)
    quick = system.dynamics.is_compiled or not (solver.is_flow or strobed)
    duration, factors = (2000 if strobed else 10_000) * slow, (1, 4, 16) if quick else (1, 4)
    # A symmetric start may stay on a set that repels everything else, which is no attractor.
    x = x + ON_SET * solver.scales.at(x) * np.random.default_rng(0).random(len(x))
    if not (traced := _trace(solver, x, duration, 1e-6)):
        return None
    times, path = traced
    scale, span = solver.scales.at(path).max(axis=0), times[-1] - times[0]
    points = system.circle.charted(path, scale)
    extent = np.ptp(points[-len(path) // 10 :], axis=0).max()
    if extent < 1e-4 or span < 20 * _slowest_lag(solver, path):
        return None
    if solver.is_flow and _closes(solver, times, path):  # a map's thin bands nearly do
        return None
    drift, usual = _drift(points)
    if drift > max(usual, 0.03 * extent):  # a torus near a resonance is filled only slowly
        return None
    work = _FIRST_WORK if quick else _FIRST_WORK / 200
    measured, torus = min(span, 2000 * slow, span * work / (len(times) * len(x))), None
    for longer in factors:
        intervals = (3000 if system.dynamics.is_compiled else 600) * (1 if torus else longer)
        found = exponents_along(
            solver,
            x=path[-1],
            size=scale,
            count=min(len(x), 5),
            duration=longer * measured,
            intervals=intervals,
        )
        if found is None or not _could_be_aperiodic(solver, found):
            return None
        if found.shows_chaos:
            return (CHAOTIC, times, path, found) if drift <= usual else None
        if longer == 1 and found.trend < 10:
            torus = _torus_through(solver, path[-1], scale, [k * duration for k in factors])
        elif abs(found.trend) < _BOUNDED:  # thin bands of chaos have regular averages too
            return (TORUS, *torus, found) if torus else None
        if not torus and abs(found.trend) < _BOUNDED:
            return None
    return None


def _all_stay(
    solver: BatchSolver, states: Array, holds: Callable[[Array], Array], span: float
) -> bool:
    """Whether runs from these states are still on their set after `span`, as a transient's are not."""
    ends = solver.ends(states, span, 1e-6)
    # Now and then a true member is in a corner that the cloud has missed, but not for long.
    for _ in range(4):
        ends = ends[~holds(ends)]
        ends = solver.ends(ends, span / 50, 1e-7) if len(ends) else ends
    return not len(ends)


def examine(solver: BatchSolver, states: Array) -> InvariantSet | None:
    """The torus or chaotic attractor that the first of `states` is on, if it is on one."""
    if not (motion := _motion(solver, states[0])):
        return None
    kind, times, path, exponents = motion
    scale, slow = solver.scales.at(path).max(axis=0), solver.scales.slow
    charted = solver.system.circle.charted
    points, quarter = charted(path, scale), len(path) // 4
    cloud = points[: 3 * quarter][:: quarter // 20_000 + 1]
    to_cloud = distance_to_cloud(cloud)
    members = _at_any_time(solver, times[3 * quarter :], path[3 * quarter :])
    radius = 1.5 * float(np.quantile(to_cloud(charted(members, scale)), 0.98))
    if kind == TORUS:  # near a resonance it is filled unevenly, with wide gaps
        radius = max(radius, 0.01 * float(np.linalg.norm(np.ptp(points, axis=0))))
    pause = (times[-1] - times[0]) / 1000

    def holds(rows: Array) -> Array:
        inside, now = np.arange(len(rows)), rows
        for look in range(_LOOKS):
            now = solver.ends(now, pause, 1e-7) if look and len(now) else now
            close = np.array(np.isfinite(now).all(axis=1))
            close[close] = to_cloud(charted(now[close], scale)) <= radius
            inside, now = inside[close], now[close]
        return np.isin(np.arange(len(rows)), inside)

    if solver.system.dynamics.is_compiled:
        companions = np.vstack([states[holds(states)], members])[:_COMPANIONS]
        if not _all_stay(solver, companions, holds, times[-1] - times[0]):
            return None
    shown = path[np.linspace(0, len(path) - 1, 4000).astype(int)]
    details: Details = {
        "exponents": exponents.values,
        "exponent_errors": exponents.errors,
    }
    if kind == CHAOTIC:
        details["held_for"] = float(times[-1] - times[0])
    coarse = path[:: len(path) // 8000 + 1]
    to_coarse = distance_to_cloud(charted(coarse))
    blur = 1.5 * float(np.quantile(to_coarse(charted(members)), 0.98))
    blur = max(blur, radius * float(scale.min()))
    return InvariantSet(
        kind,
        "stable",
        states=shown,
        holds=holds,
        distance=lambda rows: to_coarse(charted(rows)),
        growth=-1 / slow,
        period=0.0,
        details=lambda: details,
        blur=blur,
    )

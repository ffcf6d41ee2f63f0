"""Tori and chaotic attractors: sets that a trajectory keeps filling without ever closing."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from neurodyn.analysis.attractors import CHAOTIC, TORUS
from neurodyn.analysis.cycles import near_return
from neurodyn.analysis.invariant_sets import InvariantSet
from neurodyn.analysis.lyapunov import spectrum_from
from neurodyn.core.checks import Array
from neurodyn.core.swarm import ARRIVED, OUT_OF_STEPS, Follower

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


def _trace(follower: Follower, x: Array, duration: float) -> tuple[Array, Array] | None:
    swarm = follower.launch(x[None])
    steps = min(follower.most_steps // 5, 2**23 // len(x))
    times, states = follower.advance(
        swarm, duration, 1e-8, steps=steps, record=True, task="Tracing an attractor"
    )
    return (
        (times[0], states[0])
        if swarm.status[0] in (ARRIVED, OUT_OF_STEPS) and len(times[0]) > 400
        else None
    )


def _at_any_time(follower: Follower, times: Array, states: Array) -> Array:
    """States of a traced path at random times.

    The solver's steps fall on the same phases in every turn, so they hide the gaps between them.
    """
    moments = np.random.default_rng(0).uniform(times[0], times[-1], 300)
    before = np.searchsorted(times, moments, "right") - 1
    if not follower.is_flow:
        return np.asarray(states[before])
    return follower.ends(states[before], moments - times[before], 1e-7)


def _averages(times: Array, states: Array) -> Array:
    """The mean and spread under a smooth window, which converge very fast on a torus."""
    share = ((times - times[0]) / (times[-1] - times[0])).clip(1e-3, 1 - 1e-3)
    weights = np.exp(-1 / (share * (1 - share))) * np.gradient(times)
    mean = np.average(states, axis=0, weights=weights)
    return np.append(mean, np.sqrt(np.average((states - mean) ** 2, axis=0, weights=weights)))


def _is_attracting_torus(follower: Follower, times: Array, states: Array) -> bool:
    """Its averages neither drift, as a dying spiral's do, nor remember a kick, as a neutral one's do."""
    scale, half = follower.scales.size, len(times) // 2
    if (back := near_return(follower, times[half:], states[half:])) and back.gap < 1e-5:
        return (
            False  # one closed orbit of a neutral family, as identical uncoupled oscillators have
        )
    extent = np.linalg.norm(states.std(axis=0) / scale)
    kick = 0.03 * extent * scale * np.random.default_rng(0).standard_normal(len(scale))
    if not (kicked := _trace(follower, states[-1] + kick, times[-1] - times[0])):
        return False
    later = len(kicked[0]) // 2
    runs = (
        (times[:half], states[:half]),
        (times[half:], states[half:]),
        (kicked[0][later:], kicked[1][later:]),
    )
    return bool(np.ptp([_averages(t, x / scale) for t, x in runs], axis=0).max() < 3e-4 * extent)


def examine(follower: Follower, states: Array) -> InvariantSet | None:
    """The torus or chaotic attractor that the first of `states` is on, if it is on one."""
    scale, slow, compiled = (
        follower.scales.size,
        follower.scales.slow,
        follower.system.form is not None,
    )
    duration = (10_000 if compiled or not follower.is_flow else 1000) * slow
    duration = (
        min(duration, 2000 * slow) if getattr(follower.system, "takes_rows", False) else duration
    )
    if not (traced := _trace(follower, states[0], duration)):
        return None
    times, path = (part[len(part) // 10 :] for part in traced)
    if np.ptp(path[-len(path) // 10 :] / scale, axis=0).max() < 1e-4:
        return None
    # The last stretch must be no further from the first half than that is from itself.
    points, quarter = path / scale, len(path) // 4
    probes = np.linspace(0, quarter - 1, 300).astype(int)
    to_start = distance_to_cloud(points[:quarter][:: quarter // 20_000 + 1])
    near, far = (to_start(points[k * quarter + probes]) for k in (1, 3))
    if np.median(far) > 2 * np.quantile(near, 0.75):
        return None

    count = min(len(scale), 5)
    spectrum = spectrum_from(
        follower, path[-1], count, min(times[-1] - times[0], 2000 * slow), 3000 if compiled else 600
    )
    if spectrum is None or spectrum.verdict not in ("chaotic", "torus"):
        return None
    if spectrum.verdict == "torus" and not _is_attracting_torus(follower, times, path):
        return None
    cloud = points[: 3 * quarter][:: quarter // 20_000 + 1]
    to_cloud = distance_to_cloud(cloud)
    members = _at_any_time(follower, times[3 * quarter :], path[3 * quarter :])
    radius = 1.5 * float(np.quantile(to_cloud(members / scale), 0.98))
    if spectrum.verdict == "torus":  # near a resonance it is filled unevenly, with wide gaps
        radius = max(radius, 0.01 * float(np.linalg.norm(np.ptp(points, axis=0))))
    pause = (times[-1] - times[0]) / 1000

    def holds(rows: Array) -> Array:
        inside, now = np.arange(len(rows)), rows
        for look in range(_LOOKS):
            now = follower.ends(now, pause, 1e-7) if look and len(now) else now
            close = np.array(np.isfinite(now).all(axis=1))
            close[close] = to_cloud(now[close] / scale) <= radius
            inside, now = inside[close], now[close]
        return np.isin(np.arange(len(rows)), inside)

    if compiled:
        companions = np.vstack([states[holds(states)], members])[:_COMPANIONS]
        ends = follower.ends(companions, times[-1] - times[0], 1e-7)
        # Now and then a true member is in a corner that the cloud has missed, but not for long.
        for _ in range(4):
            ends = ends[~holds(ends)]
            ends = follower.ends(ends, 20 * pause, 1e-7) if len(ends) else ends
        if len(ends):
            return None
    shown = path[np.linspace(0, len(path) - 1, 4000).astype(int)]
    details = {"exponents": spectrum.exponents, "exponent_errors": spectrum.errors}
    kind = CHAOTIC if spectrum.verdict == "chaotic" else TORUS
    coarse = path[:: len(path) // 8000 + 1]
    to_coarse = distance_to_cloud(coarse)
    blur = 1.5 * float(np.quantile(to_coarse(members), 0.98))
    blur = max(blur, radius * float(scale.min()))
    return InvariantSet(
        kind, "stable", shown, holds, to_coarse, -1 / slow, 0.0, lambda: details, blur
    )

"""Trajectories of flows and maps from a few starts of each basin."""

from functools import lru_cache

import numpy as np
from matplotlib.axes import Axes
from scipy.interpolate import CubicSpline

from neurodyn.analysis.basin_result import Basins
from neurodyn.core.checks import Array
from neurodyn.core.systems.real import RealSystem
from neurodyn.plots import style
from neurodyn.plots.style import INK, Look

_PATHS = 24


def real_system(found: Basins) -> RealSystem:
    assert isinstance(found.system, RealSystem)
    return found.system


def shown_states(found: Basins) -> tuple[int, ...]:
    if found.grid and len(found.grid.axes) == 2:
        return found.grid.axes
    return tuple(range(min(len(real_system(found).given_names), 2)))


@lru_cache(maxsize=1)
def sample_paths(found: Basins) -> list[tuple[int, Array, Array]]:
    """Label, times and states for a few starts, shared evenly among the outcomes."""
    solver, labels, starts = found.solver, found.labels, found.starts
    assert solver
    assert labels is not None
    assert starts is not None
    kinds = [label for label in np.unique(labels) if label < len(style.PALETTE)]
    order = np.random.default_rng(0).permutation(len(labels))
    each = max(2, _PATHS // len(kinds))
    chosen = np.concatenate([order[labels[order] == k][: each if k >= 0 else 2] for k in kinds])
    times = found.settling_times
    assert times is not None
    known = times[chosen][np.isfinite(times[chosen])]
    duration = 1.5 * known.max(initial=0) + max(found.attractors.periods.max(initial=0), 0)
    duration = max(duration, (5 if len(known) else 50) * solver.scales.slow)
    batch = solver.launch(starts[chosen])
    steps = min(5000, 2**24 // (len(chosen) * starts.shape[1]))
    clocks, states = solver.advance(batch, duration, 1e-8, steps=steps, record=True)
    paths = []
    for label, clock, path in zip(labels[chosen], clocks, states, strict=True):
        keep = (np.diff(clock, prepend=-1) > 0) & np.isfinite(path).all(axis=1)
        clock, path = clock[keep], path[keep]
        if solver.is_flow and 3 < len(clock) < (5002 if solver.system.circle else 1000):
            fine = np.interp(np.arange(4 * len(clock) - 3) / 4, np.arange(len(clock)), clock)
            clock, path = fine, CubicSpline(clock, path)(fine)
        paths.append((int(label), clock, path))
    return paths


def _path_colour(label: int) -> str:
    return style.colour(label) if label >= 0 else "0.45"


def mark_attractors(found: Basins, ax: Axes, filled: bool = True) -> None:
    shown = shown_states(found)
    for i, attractor in enumerate(found.attractors[:50]):
        x = attractor.states[:, shown[0]]
        y = attractor.states[:, shown[1]] if len(shown) == 2 else np.zeros(len(x))
        face = style.colour(i) if filled else "white"
        assert found.solver
        if attractor.kind == "cycle" and found.solver.is_flow:
            lap = real_system(found).circle.broken(
                np.vstack([attractor.states, attractor.states[0]])
            )
            x, y = lap[:, shown[0]], lap[:, shown[1]] if len(shown) == 2 else np.zeros(len(lap))
            ax.plot(x, y, color=INK, linewidth=3.5, zorder=4)
            ax.plot(x, y, color=face, linewidth=2, zorder=5)
        elif len(x) > 50:
            ax.plot(
                x, y, ".", color=style.colour(i) if filled else "white", markersize=1.5, zorder=5
            )
        else:
            ax.plot(
                x, y, "o", color=face, markeredgecolor=INK, markersize=8, zorder=5, clip_on=False
            )


def frame(found: Basins) -> Array:
    """The limits of the states that are shown: the starts and attractors, with a margin."""
    assert found.starts is not None
    assert found.bounds is not None
    points = np.vstack([found.starts, found.bounds.T, *(a.states for a in found.attractors[:50])])
    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.05 * (high - low)
    return np.column_stack([low - margin, high + margin])[list(shown_states(found))]


def _phase_line(found: Basins, ax: Axes) -> None:
    system = real_system(found)
    [(low, high)] = frame(found)
    x = np.linspace(low, high, 600)
    with np.errstate(all="ignore"):
        ax.plot(x, system.motion(x[:, None])[:, 0], color=INK)
    ax.axhline(0, color="0.6", linewidth=0.8)
    assert found.solver
    change = "rate of change" if found.solver.is_flow else "change per step"
    ax.set(ylabel=f"{change} of {style.literal(system.names[0])}", title="Phase line")


def field(system: RealSystem, shown: tuple[int, ...], limits: Array, ax: Axes) -> None:
    """Nullclines and energy contours of a system with two states."""
    side = 201 if system.dynamics.is_compiled else 41
    x, y = np.meshgrid(*(np.linspace(low, high, side) for low, high in limits))
    states = np.column_stack([x.ravel(), y.ravel()])[:, np.argsort(shown)]
    with np.errstate(all="ignore"):
        motion = system.motion(states)
        height = system.energy(states).reshape(x.shape) if system.energy else None
    if height is not None and np.isfinite(height).any():
        levels = np.unique(np.nanquantile(height, np.linspace(0.12, 0.97, 12) ** 2))
        ax.contour(x, y, height, levels, colors="0.8", linewidths=0.7, linestyles="-")
        ax.plot([], [], color="0.8", linewidth=0.7, label="energy contours")
    for k, dashes in zip(shown, ("--", ":"), strict=True):
        values = motion[:, k].reshape(x.shape)
        if system.is_flow or k not in system.circle.places:
            values = np.where(np.isfinite(values), values, np.nan)
        else:  # half a turn either way is no zero
            values = np.where(np.abs(values) < 2, values, np.nan)
        if np.isfinite(values).any() and np.nanmin(values) < 0 < np.nanmax(values):
            look: Look = {"colors": INK, "linewidths": 1.1, "linestyles": dashes}
            ax.contour(x, y, values, [0], **look)
            name = style.literal(f"{system.names[k]} nullcline")
            ax.plot([], [], dashes, color=INK, linewidth=1.1, label=name)


def portrait(found: Basins, ax: Axes) -> Axes:
    system, shown = real_system(found), shown_states(found)
    if system.size == 1:
        _phase_line(found, ax)
    elif len(shown) == 1:
        ax.set(yticks=[], title="Attractors")
    else:
        if system.size == 2:
            field(system, shown, frame(found), ax)
        for label, _, path in sample_paths(found):
            x, y = (system.circle.broken if system.is_flow else np.asarray)(path)[:, shown].T
            jumps = found.solver and not found.solver.is_flow and len(x) > 40
            ax.plot(
                x,
                y,
                "," if jumps else "-",
                color=_path_colour(label),
                linewidth=0.9 if len(x) < 1500 else 0.3,
                alpha=0.9,
            )
            ax.plot(x[0], y[0], "o", color=_path_colour(label), markersize=3)
        title = "Phase portrait, projected" if system.size > 2 else "Phase portrait"
        ax.set(ylim=frame(found)[1], ylabel=style.state_label(system, shown[1]), title=title)
    mark_attractors(found, ax)
    ax.set(xlim=frame(found)[0], xlabel=style.state_label(system, shown[0]))
    style.basin_legend(ax, found, outcomes=False)
    return ax


def convergence(found: Basins, ax: Axes) -> Axes:
    assert found.distance_to
    for label, times, path in sample_paths(found):
        if label >= 0:
            gap = found.distance_to(label, path)
            gap = np.where(gap > 2e-4 * gap.max(), gap, np.nan)
            ax.plot(times, gap, color=style.colour(label), linewidth=0.9)
    if any(np.isfinite(np.asarray(line.get_ydata())).any() for line in ax.lines):
        ax.set_yscale("log")
    style.time_axis(ax, found.system)
    ax.set_ylabel(style.with_unit("distance to the attractor", real_system(found).state_unit))
    ax.set_title("Convergence")
    style.basin_legend(ax, found, outcomes=False)
    return ax


def descent(found: Basins, ax: Axes) -> Axes:
    energy = real_system(found).energy
    assert energy
    for label, times, path in sample_paths(found):
        if label >= -1:
            ax.plot(times, energy(path), color=_path_colour(label), linewidth=0.9)
    style.time_axis(ax, found.system)
    ax.set(ylabel="energy", title="Energy along the trajectories")
    style.basin_legend(ax, found, outcomes=False)
    return ax

"""Pictures of a run whose state is a long vector or a matrix."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from neurodyn.analysis.trajectory import Trajectory
from neurodyn.plots import style
from neurodyn.plots.style import View

_LONG = 12  # entries, beyond which lines cannot be told apart
_FRAMES = 4


def profile(run: Trajectory, name: str, ax: Axes) -> Axes:
    kept = np.unique(np.linspace(0, len(run.all_times) - 1, 1000).astype(int))
    values = run.all_states[kept][:, run.system.groups[name]]
    entries = np.arange(1, values.shape[1] + 1)
    mesh = ax.pcolormesh(run.all_times[kept], entries, values.T, shading="nearest", rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=style.literal(name))
    style.time_axis(ax, run.system)
    ax.set(ylabel=f"entry of {style.literal(name)}", title="Activity over time")
    return ax


def frames(run: Trajectory, name: str, ax: Axes) -> Axes:
    """From the start to the end, at equal shares of the way that the state travels."""
    known = np.isfinite(run.all_states).all(axis=1)
    times, pictures = run.all_times[known], run.all_states[known][:, run.system.groups[name]]
    way = np.cumsum([0, *np.linalg.norm(np.diff(pictures, axis=0), axis=(1, 2))])
    chosen = [*way.searchsorted(way[-1] * np.arange(_FRAMES - 1) / (_FRAMES - 1)), len(way) - 1]
    (height, width), gap = pictures.shape[1:], pictures.shape[2] // 12 + 1
    strip = np.hstack(
        [np.pad(pictures[k], [(0, 0), (0, gap)], constant_values=np.nan) for k in chosen]
    )
    image = ax.imshow(strip[:, :-gap], cmap="viridis", interpolation="nearest")
    ax.figure.colorbar(
        image, ax=ax, label=style.literal(name), shrink=min(1, 0.3 + 0.6 * height / width)
    )
    ax.set_xticks(
        np.arange(_FRAMES) * (width + gap) + (width - 1) / 2, [f"{times[k]:.3g}" for k in chosen]
    )
    ax.set(
        xlabel=style.time_label(run.system),
        yticks=[],
        title=f"{style.literal(name)} as a picture",
        frame_on=False,
    )
    return ax


def views(run: Trajectory) -> dict[str, View]:
    """Of the first such state."""
    for name, places in run.system.groups.items() if len(run.all_times) > 1 else ():
        if places.ndim == 2:
            caption = "The matrix state at the start, on its way, and at the end."
            return {"frames": View(caption, partial(frames, run, name), (9, 3.2))}
        if places.size > _LONG:
            return {"profile": View("Each entry of the vector state.", partial(profile, run, name))}
    return {}

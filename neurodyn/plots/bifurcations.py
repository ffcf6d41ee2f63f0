"""Bifurcation diagrams, orbit diagrams, and charts of two parameters."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from textwrap import fill
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgb
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from neurodyn.analysis.continuation.family import Axis
from neurodyn.analysis.continuation.result import CURVES, NAMES, Bifurcations
from neurodyn.core.checks import Array
from neurodyn.plots import style
from neurodyn.plots.style import INK, PALETTE, Look, View

_CYCLES, _CHAOS = PALETTE[0], "#F6E3D0"
# Each event's letters, marker and colour. Those of cycles are keyed with "cycle " first.
_MARKS = {
    "fold": ("F", "s", PALETTE[1]),
    "hopf": ("H", "D", PALETTE[5]),
    "branch": ("BP", "^", PALETTE[2]),
    "flip": ("FL", "v", PALETTE[3]),
    "border": ("BC", "X", PALETTE[6]),
    "cycle fold": ("FC", "o", PALETTE[1]),
    "cycle branch": ("BPC", "<", PALETTE[2]),
    "cycle border": ("BC", "X", PALETTE[6]),
    "cycle period_doubling": ("PD", "v", PALETTE[3]),
    "cycle torus": ("TR", "p", PALETTE[4]),
    "cycle homoclinic": ("HC", "*", PALETTE[8]),
    "cycle snic": ("SNIC", "P", PALETTE[9]),
    "cusp": ("CP", "^", "white"),
    "bogdanov_takens": ("BT", "s", "white"),
    "bautin": ("GH", "D", "white"),
}
_CURVES = {
    "fold": (INK, "-"),
    "hopf": (PALETTE[5], "-"),
    "branch": (PALETTE[7], "-"),
    "flip": (PALETTE[8], "-"),
    "cycle_fold": (INK, "--"),
    "homoclinic": (PALETTE[8], "-."),
    "period_doubling": (PALETTE[7], ":"),
    "torus": (PALETTE[5], ":"),
}
_MOST_LETTERED = 14  # events

Mark = tuple[str, float, float]  # its key, and where it goes


def _along(ax: Axes, axis: Axis, side: Literal["x", "y"] = "x") -> None:
    own = ax.xaxis if side == "x" else ax.yaxis
    if axis.logarithmic and axis.low > 0:
        ax.set(**{f"{side}scale": "log"})
        if axis.high < 200 * axis.low:  # the usual labels would run together
            own.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
            own.set_minor_formatter(NullFormatter())
    if not 1e-3 < max(abs(axis.low), abs(axis.high)) < 1e4:
        own.set_major_formatter(EngFormatter(sep=""))
    label = style.literal(axis.name.removeprefix("model.").removeprefix("parameters."))
    ax.set(**{f"{side}label": label, f"{side}lim": (axis.low, axis.high)})


def _stretches(stable: Array) -> Iterator[tuple[bool, slice]]:
    for is_stable, run in groupby(enumerate(stable[:-1]), lambda pair: pair[1]):
        rows = [row for row, _ in run]
        yield bool(is_stable), slice(rows[0], rows[-1] + 2)


def _lines(ax: Axes, values: Array, heights: Array, stable: Array, colour: str, noun: str) -> None:
    """Solid where stable and dashed where not."""
    for is_stable, part in _stretches(stable):
        ax.plot(
            values[part],
            heights[part],
            "-" if is_stable else "--",
            color=colour,
            linewidth=1.7 if is_stable else 0.9,
            label=f"{'stable' if is_stable else 'unstable'} {noun}",
        )


def _marked(ax: Axes, marks: Sequence[Mark]) -> None:
    """Letters are left out where they would cover one another."""
    ax.autoscale_view()
    taken: list[Array] = []
    for key, x, y in marks:
        letters, marker, colour = _MARKS[key]
        name = NAMES[key.removeprefix("cycle ")]
        name += " of cycles" * (key in ("cycle fold", "cycle branch"))
        look: Look = {"color": colour, "markeredgecolor": INK, "markeredgewidth": 0.6, "zorder": 4}
        ax.plot(
            x, y, marker, markersize=9 if marker == "*" else 6, label=f"{letters}: {name}", **look
        )
        place = ax.transAxes.inverted().transform(ax.transData.transform((x, y)))
        is_free = all(np.any(np.abs(place - other) > [0.07, 0.05]) for other in taken)
        if is_free and len(taken) < _MOST_LETTERED and 0 <= place[1] <= 1:
            taken.append(place)
            ax.annotate(letters, (x, y), (5, 5), textcoords="offset points", fontsize=8)


def _legend(ax: Axes) -> None:
    """Each label once."""
    handles, labels = ax.get_legend_handles_labels()
    style.legend(ax, list(dict(zip(labels, handles, strict=True)).values()))


def _shade_chaos(result: Bifurcations, ax: Axes) -> None:
    """Out to half way to the next value that was tried, or to where a stable branch begins."""
    values = result.values

    def edge(k: int, way: int) -> float:
        beyond = values[np.clip(k + way, 0, len(values) - 1)]
        places = np.linspace(values[k], (values[k] + beyond) / 2, 30)
        return float(places[np.argmax(np.append(result.has_stable_branch(places[:-1]), True))])

    for first, last in map(values.searchsorted, result.chaos):
        ax.axvspan(
            edge(first, -1), edge(last, 1), color=_CHAOS, linewidth=0, zorder=0, label="chaos"
        )


def _fit_heights(result: Bifurcations, ax: Axes) -> None:
    """A branch that runs off must not flatten the rest."""
    low, high = result.bounds[result.shown]
    heights = np.concatenate([np.zeros(0), *(np.ravel(line.get_ydata()) for line in ax.lines)])
    if np.any(np.abs(heights - (low + high) / 2) > 0.8 * (high - low)):
        events = [event.state[result.shown] for event in result.events]
        inside = [*heights[(low <= heights) & (heights <= high)], *events] or [low, high]
        margin = 0.1 * (np.ptp(inside) or high - low)
        ax.set_ylim(min(inside) - margin, max(inside) + margin)


def diagram(result: Bifurcations, ax: Axes) -> Axes:
    shown, system = result.shown, result.system
    _along(ax, result.axis)
    _shade_chaos(result, ax)
    for values, states, stable in result.branches:
        heights = system.circle.broken(states[:, : system.size])[:, shown]
        _lines(ax, values, heights, stable, INK, "equilibrium" if system.is_flow else "fixed point")
    for branch in result.cycle_branches:
        heights = np.column_stack([branch.low[:, shown], branch.high[:, shown]])
        if not system.is_flow and len({len(orbit) for orbit in branch.orbits}) == 1:
            heights = np.array(branch.orbits)[:, :, shown]
        _lines(ax, branch.values, heights, branch.stable, _CYCLES, "cycle")
        for is_stable, part in _stretches(branch.stable):
            if is_stable and system.is_flow:
                ax.fill_between(
                    branch.values[part], *heights[part].T, color=_CYCLES, alpha=0.08, lw=0
                )
    for cycle in result.cycles_on_no_branch:
        extremes = [cycle["low"][shown], cycle["high"][shown]]
        ax.plot([cycle["value"]] * 2, extremes, ".", color=_CYCLES, label="extremes of a cycle")
    _fit_heights(result, ax)
    marks = [(event.kind, event.value, event.state[shown]) for event in result.events]
    _marked(ax, marks + [(f"cycle {e.kind}", e.value, e.high[shown]) for e in result.cycle_events])
    ax.set(ylabel=style.state_label(system, shown), title="Bifurcation diagram")
    _legend(ax)
    return ax


def hysteresis(result: Bifurcations, ax: Axes) -> Axes:
    _along(ax, result.axis)
    for (way, sets), marker, colour in zip(result.passes.items(), "><", PALETTE, strict=False):
        heights = [one.states[:, result.shown].max() if one else np.nan for one in sets]
        ax.plot(result.values, heights, marker + "-", color=colour, label=way, clip_on=False)
    label = f"largest {style.state_label(result.system, result.shown)}"
    ax.set(ylabel=label, title="Up and down with no reset")
    style.legend(ax)
    return ax


def periods(result: Bifurcations, ax: Axes) -> Axes:
    _along(ax, result.axis)
    for branch in result.cycle_branches:
        _lines(ax, branch.values, branch.periods, branch.stable, _CYCLES, "cycle")
    for cycle in result.cycles_on_no_branch:
        ax.plot(cycle["value"], cycle["period"], ".", color=_CYCLES, label="cycle")
    heights = np.concatenate([np.ravel(line.get_ydata()) for line in ax.lines])
    if heights.max() > 10 * heights.min():
        ax.set_yscale("log")
    elif np.ptp(heights) < 0.1 * heights.max():  # rounding would fill the picture
        ax.set_ylim(0.9 * heights.min(), 1.1 * heights.max())
    marks = [(event.kind, event.value, event.period) for event in result.events if event.period]
    _marked(ax, marks + [(f"cycle {e.kind}", e.value, e.period) for e in result.cycle_events])
    ax.set(ylabel=style.time_label(result.system, "period"), title="Period")
    _legend(ax)
    return ax


def orbits(result: Bifurcations, ax: Axes) -> Axes:
    assert result.orbits
    found, system = result.orbits(), result.system
    ax.set_axis_off()
    upper, lower = ax.inset_axes((0, 0.3, 1, 0.7)), ax.inset_axes((0, 0, 1, 0.25))
    values = found.values.repeat(found.peaks.shape[1])
    upper.plot(values, found.peaks.ravel(), ".", color=INK, markersize=1.8, markeredgewidth=0)
    lower.plot(found.values, found.exponents, color=PALETTE[5], linewidth=1)
    lower.axhline(0, color=INK, linewidth=0.6)
    if (highest := np.nanmax(found.exponents, initial=0)) > 0:
        lower.set_ylim(max(lower.get_ylim()[0], -2 * highest), 1.2 * highest)
    for own in (upper, lower):
        _along(own, result.axis)
    label = style.state_label(system, result.shown)
    if system.is_flow:
        label = f"{label}, once in each period" if system.is_driven else f"peaks of {label}"
    upper.set(xlabel="", ylabel=label, title="Orbit diagram")
    upper.tick_params(labelbottom=False)
    lower.set_ylabel("largest exponent")
    return ax


def chart(result: Bifurcations, ax: Axes) -> Axes:
    found = result.chart
    assert found
    kinds = list(dict.fromkeys(region.attractors for region in found.regions))
    tints = [0.72 + 0.28 * np.array(to_rgb(PALETTE[k % len(PALETTE)])) for k in range(len(kinds))]
    own = np.array([kinds.index(region.attractors) for region in found.regions])[found.pixels]
    edges = [axis.values(np.linspace(0, 1, len(own) + 1)) for axis in found.axes]
    look: Look = {"vmin": -0.5, "vmax": len(kinds) - 0.5, "rasterized": True}
    ax.pcolormesh(*edges, own.T, cmap=ListedColormap(tints), **look)
    _along(ax, found.axes[0])
    _along(ax, found.axes[1], "y")
    for curve in found.curves:
        colour, dashes = _CURVES[curve.kind]
        ax.plot(
            *curve.values.T, linestyle=dashes, color=colour, linewidth=1.5, label=CURVES[curve.kind]
        )
    for region in (region for region in found.regions if region.share > 0.04):
        ax.annotate(fill(region.attractors, 16), tuple(region.values), ha="center", fontsize=8)
    _marked(ax, [(one.kind, one.values[0], one.values[1]) for one in found.special_points])
    ax.set_title("Attractors in the plane of two parameters")
    handles, labels = ax.get_legend_handles_labels()
    patches = [
        Patch(color=tint, label=fill(kind, 24)) for kind, tint in zip(kinds, tints, strict=True)
    ]
    style.legend(ax, [*dict(zip(labels, handles, strict=True)).values(), *patches])
    return ax


def views(result: Bifurcations) -> dict[str, View]:
    caption = "Branches are solid where stable and dashed where not."
    if result.cycle_branches and result.system.is_flow:
        caption += " A cycle is drawn as its highest and lowest value."
    found = {"diagram": View(caption, partial(diagram, result), (8.2, 4.8))}
    if result.chart:
        caption = "The curves of events, and the attractors that runs reach between them."
        found = {"chart": View(caption, partial(chart, result), (8.2, 5.4)), **found}
    if result.orbits:
        caption = "Where one run stays as the parameter rises. An exponent above zero means chaos."
        found["orbits"] = View(caption, partial(orbits, result), (7.2, 5.6))
    if len(result.hysteresis):
        caption = "Where the network stays as the parameter moves."
        found["hysteresis"] = View(caption, partial(hysteresis, result))
    if (
        result.system.is_flow
        and not result.system.is_driven
        and (result.cycle_branches or result.cycles)
    ):
        found["periods"] = View("The period of the cycles.", partial(periods, result), (8.2, 4.6))
    return found

"""Colours, labels and legends shared by all figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from neurodyn.analysis.attractors import Outcome
from neurodyn.analysis.basin_result import Basins
from neurodyn.circuit.spice import expressions
from neurodyn.core.checks import Array
from neurodyn.core.model import System

# Okabe and Ito's colours, then three of Tol's: all stay apart under colour blindness.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"),
    *("#332288", "#882255", "#999933"),
)
OTHERS = "#A0A0A0"
INK = "#222222"
OUTCOME_COLOURS = {
    Outcome.UNDECIDED: "#FFFFFF",
    Outcome.DIVERGED: "#DDDDDD",
    Outcome.BOUNDARY: "#000000",
}
DASHES: tuple[str, ...] = ("-", "--", "-.", ":")


Look: TypeAlias = dict[str, Any]  # keywords that are passed on to matplotlib


@dataclass(frozen=True)
class View:
    caption: str
    draw: Callable[[Axes], Axes]
    size: tuple[float, float] = (7.2, 4.6)  # inches
    animate: Callable[[Path], None] | None = None  # writes a GIF, which a report shows instead

    @property
    def wide(self) -> bool:
        return self.size[0] > 9


def literal(text: str) -> str:
    """Users' text as matplotlib must be given it to show it unchanged."""
    text = "".join(c if c.isprintable() else " " for c in text)
    text = text if len(text) <= 48 else text[:47] + "…"
    text = text.replace("$", r"\$")
    return " " + text if text.startswith("_") else text  # a legend drops labels that start with _


def colour(attractor: int) -> str:
    """One colour per attractor in every figure. The smallest of very many share a grey."""
    if attractor < 0:
        return OUTCOME_COLOURS[Outcome(attractor)]
    return PALETTE[attractor] if attractor < len(PALETTE) else OTHERS


def colours(labels: Array) -> Array:
    table = to_rgba_array([*PALETTE, OTHERS, *(OUTCOME_COLOURS[o] for o in sorted(Outcome))])
    return np.asarray(table[np.minimum(labels, len(PALETTE))])


def line_style(index: int, count: int) -> Look:
    """For signals, whose colours come from another scale than the attractors'."""
    shade = colormaps["viridis"](0.8 * index / max(count - 1, 1))
    return {"color": shade, "linestyle": DASHES[index % 4] if count <= 12 else "-"}


def legend(ax: Axes, handles: Sequence[Artist] | None = None) -> None:
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    if handles:
        ax.legend(
            handles=handles, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=8
        )


def basin_legend(ax: Axes, found: Basins, outcomes: bool = True) -> None:
    """Name each attractor's colour, then whatever else the axes have labelled."""
    count = len(found.attractors)
    entries = [(colour(i), found.name(i)) for i in range(min(count, len(PALETTE)))]
    if count > len(PALETTE):
        entries.append((OTHERS, f"{count - len(PALETTE):,} smaller ones"))
    if outcomes:
        entries += [(colour(o), o.name.lower()) for o in Outcome if found.count(o)]
    patches = [
        Patch(facecolor=c, edgecolor=INK, linewidth=0.3, label=literal(n)) for c, n in entries
    ]
    legend(ax, [*patches, *ax.get_legend_handles_labels()[0]])


def with_unit(name: str, unit: str) -> str:
    return f"{literal(name)} ({unit})" if unit else literal(name)


def time_label(system: System, name: str = "time") -> str:
    return with_unit(name, system.time_unit or "model units")


def time_axis(ax: Axes, system: System) -> None:
    ax.set_xlabel(time_label(system))
    if system.time_unit == "s":
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    if system.time_unit == "steps":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def state_label(system: System, index: int) -> str:
    return with_unit(system.names[index], unit_of(system, system.names[index]))


def unit_of(system: System, signal: str) -> str:
    """A circuit has currents among its voltages."""
    return expressions.unit_of(signal) if system.state_unit == "V" else system.state_unit


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    if len(names) <= 32:
        ax.set_yticks(range(len(names)), [literal(name) for name in names])
    else:
        ax.set_ylabel("neuron (index)")

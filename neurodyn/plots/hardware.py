"""Pictures of a built network: the comparison, the schematic or crossbar, and the rounding."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch

from neurodyn.analysis.attractors import Outcome
from neurodyn.circuit.synthesis.board import Board
from neurodyn.plots import style
from neurodyn.plots.style import INK, View

_MOST_DRAWN = 4  # neurons in a schematic


def comparison(board: Board, ax: Axes) -> Axes:
    assert board.comparison
    stages, handles = board.comparison.stages, []
    left = np.zeros(len(stages))
    for k, name in enumerate(board.comparison.names):
        outcome = Outcome.__members__.get(name.upper())
        colour = style.colour(k if outcome is None else outcome)
        for row, entries in enumerate(stages.values()):
            if entry := entries.get(name):
                width = 100 * entry.share
                ax.barh(row, width, 0.6, left=left[row], color=colour, edgecolor=INK, linewidth=0.3)
                if width > 7 and entry.settling_time is not None:
                    box = {"facecolor": "white", "edgecolor": "none", "pad": 1.5, "alpha": 0.85}
                    ax.text(
                        left[row] + width / 2,
                        row,
                        f"{entry.settling_time:.2g}",
                        ha="center",
                        va="center",
                        fontsize=8,
                        bbox=box,
                    )
                left[row] += width
        if k < len(style.PALETTE) or outcome is not None:
            handles.append(
                Patch(
                    facecolor=colour, edgecolor=INK, linewidth=0.3, label=style.literal(name[:24])
                )
            )
    ax.set_yticks(range(len(stages)), list(stages))
    ax.set(
        xlim=(0, 100),
        ylim=(len(stages) - 0.5, -0.5),
        xlabel="share of starts (%), with median settling time",
    )
    ax.set_title("Attractors from automaton to circuit")
    style.legend(ax, handles)
    return ax


def crossbar(board: Board, ax: Axes) -> Axes:
    rows = board.design.rows
    feeds = [(i, feed) for i, row in enumerate(rows) for feed in row.feeds if feed.conductance]
    columns = [f"{line}{j + 1}" for j in range(len(rows)) for line in ("out", "inv")]
    columns += sorted({feed.origin for _, feed in feeds} - set(columns))
    place = {name: k for k, name in enumerate(columns)}
    width = min(0.8, 20 / len(columns))
    ax.hlines(range(len(rows)), -0.7, len(columns) - 0.3, color="0.7", linewidth=width, zorder=1)
    ax.vlines(range(len(columns)), -0.7, len(rows) - 0.3, color="0.7", linewidth=width, zorder=1)
    ohms = np.array([1 / feed.conductance for _, feed in feeds])
    x, y = [place[feed.origin] for _, feed in feeds], [i for i, _ in feeds]
    norm = LogNorm(ohms.min() / 1.1, ohms.max() * 1.1)
    dots = ax.scatter(
        x, y, min(120, (260 / len(columns)) ** 2), ohms, norm=norm, cmap="viridis", zorder=2
    )
    ax.figure.colorbar(dots, ax=ax, label="resistance (Ω)")
    if len(columns) <= 40:
        ax.set_xticks(range(len(columns)), columns, rotation=90, fontsize=8)
    style.name_rows(ax, board.network.names)
    ax.set(
        ylim=(len(rows) - 0.3, -0.7),
        xlabel="driving line: each output, then its inverse",
        title="Crossbar",
    )
    return ax


def rounding(board: Board, ax: Axes) -> Axes:
    items = [item for item in board.bill if item.role.startswith("weight") and item.weight]
    wanted, built = np.array([[item.weight, item.realised] for item in items]).T
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.plot(wanted, 100 * (built / wanted - 1).round(9), "o", color=INK, markersize=4, alpha=0.6)
    ax.set(xlabel="weight in the model", ylabel="error as built (%)", title="Weights as built")
    return ax


def views(board: Board) -> dict[str, View]:
    found, n = {}, len(board.design.rows)
    if board.comparison:
        caption = (
            "Where the same starts end at each stage. An attractor is named by its outputs' signs."
        )
        found["comparison"] = View(caption, partial(comparison, board))
    if any(item.role.startswith("weight") and item.kind == "resistor" for item in board.bill):
        found["crossbar"] = View(
            "Each dot is a resistor into that neuron's row.", partial(crossbar, board)
        )
        found["weights"] = View(
            "What rounding and wires do to each weight.", partial(rounding, board)
        )
    if n <= _MOST_DRAWN:
        from neurodyn.plots.schematic import schematic  # schemdraw is slow to import

        height = 0.5 + n * (2.6 if board.choices.topology == "opamp" else 2.0)
        caption = "The schematic. Lines with the same name are joined."
        found["schematic"] = View(caption, partial(schematic, board), (12.0, height))
    return found

"""Pictures of a built network: the comparison, the schematic or crossbar, and the rounding."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch

from neurodyn.analysis.attractors import Outcome
from neurodyn.circuit.synthesis.board import Board
from neurodyn.core.wording import measured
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


def _draw_neuron(board: Board, drawing: Any, i: int, top: float) -> float:
    """One neuron below `top`, with nets named rather than wired back. Returns its lower edge."""
    from schemdraw import elements

    parts: Any = elements
    k, row, bill = i + 1, board.design.rows[i], {item.reference: item for item in board.bill}
    feeds = [feed for feed in row.feeds if feed.conductance]

    def valued(reference: str) -> str:
        item = bill[reference]
        return f"{reference} {measured(float(item.value), 'F' if item.kind == 'capacitor' else 'Ω', 3)}"

    def link(
        element: Any,
        start: tuple[float, float],
        end: tuple[float, float],
        label: str = "",
        side: str = "top",
    ) -> None:
        drawing.add(element.endpoints(start, end).label(label, loc=side))

    def text(x: float, y: float, words: str, align: str = "center") -> None:
        drawing.add(parts.Label().at((x, y)).label(words, halign=align, loc="center"))

    def amplifier(x: float, stage: str, caption: str, net: str) -> float:
        corners = [(x, y + 0.7), (x, y - 0.7), (x + 1.4, y), (x, y + 0.7)]
        for start, end in pairwise(corners):
            link(parts.Line(), start, end)
        link(parts.Line(), (x + 1.4, y), (x + 4.2, y))
        own = [
            name
            for name in (f"B{k}" * (stage == "A"), f"E{stage}{k}", f"X{stage}{k}")
            if name in bill
        ]
        setting = [valued(name) for name in (f"R{stage}{k}A", f"R{stage}{k}B") if name in bill]
        text(x + 0.7, y - 1.7, "\n".join([f"{own[0]} {caption}", *setting]))
        text(x + 2.8, y + 0.45, net)
        return x + 4.2

    def shunts(x: float, references: list[str]) -> float:
        for reference in filter(bill.__contains__, references):
            link(parts.Line(), (x, y), (x + 1, y))
            kind = parts.Capacitor if reference[0] == "C" else parts.Resistor
            link(
                kind(),
                (x + 1, y),
                (x + 1, y - 1.8),
                valued(reference).replace(" ", "\n", 1),
                "bottom",
            )
            drawing.add(parts.Ground().at((x + 1, y - 1.8)))
            link(parts.Line(), (x + 1, y), (x + 3.2, y))
            x += 3.2
        return x

    summer = board.choices.topology == "opamp"
    y = top - (3.6 if summer else 1.0)
    for j, feed in enumerate(feeds):
        level = (top - 1.0) - 1.2 * j
        text(-0.2, level, feed.origin, "right")
        link(parts.Resistor(), (0, level), (3.6, level), valued(feed.reference))
        link(parts.Line(), (3.6, level), (3.6, y + 1e-6))
    x = 3.6
    if summer:
        opamp = drawing.add(parts.Opamp().right().anchor("in1").at((5.6, y)))
        link(parts.Line(), (x, y), (5.6, y))
        link(parts.Line(), opamp.in2, (4.8, opamp.in2[1]))
        drawing.add(parts.Ground().at((4.8, opamp.in2[1])))
        for lift, reference in (
            (1.3, f"RF{k}"),
            (2.7, f"C{k}" * (board.network.form == "voltage")),
        ):
            if reference:
                kind = parts.Capacitor if reference[0] == "C" else parts.Resistor
                link(parts.Line(), (4.8, y), (4.8, y + lift))
                link(kind(), (4.8, y + lift), (8.6, y + lift), valued(reference))
                link(parts.Line(), (8.6, y + lift), (8.6, opamp.out[1]))
        x, y = 10.0, opamp.out[1]
        link(parts.Line(), opamp.out, (x, y))
    else:
        x = shunts(x, [f"RL{k}", f"C{k}" * (board.network.form == "voltage")])
        link(parts.Line(), (x, y), (x + 1, y))
        x += 1
    if board.network.form == "voltage":
        x = amplifier(x, "A", board.network.activations[i], f"out{k}")
    else:
        x = amplifier(x, "A", board.network.activations[i], f"act{k}")
        link(parts.Resistor(), (x, y), (x + 3, y), valued(f"RT{k}"))
        if extra := [valued(name) for name in (f"RIB{k}", f"RIU{k}") if name in bill]:
            text(x + 4.5, y + 1.0, "input through " + ", ".join(extra))
        x = amplifier(shunts(x + 3, [f"C{k}"]), "O", "buffer", f"out{k}")
    if f"EI{k}" in bill or f"XI{k}" in bill:
        amplifier(x, "I", "×(−1)", f"inv{k}")
    return min(y - 3.0, top - 1.2 * len(feeds) - 0.6)


def schematic(board: Board, ax: Axes) -> Axes:
    from schemdraw import Drawing

    drawing: Any = Drawing(canvas=ax, show=False, fontsize=8, lw=1)
    top = 0.0
    for i in range(len(board.design.rows)):
        top = _draw_neuron(board, drawing, i, top)
    drawing.draw(show=False, canvas=ax)
    ax.set_aspect("equal")
    ax.set_axis_off()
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
        height = 0.5 + n * (2.6 if board.choices.topology == "opamp" else 2.0)
        caption = "The schematic. Lines with the same name are joined."
        found["schematic"] = View(caption, partial(schematic, board), (12.0, height))
    return found

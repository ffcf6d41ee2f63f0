"""The state-transition graph of an automaton, condensed when it is large."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.sparse.csgraph import dijkstra

from neurodyn.analysis.basin_result import Basins
from neurodyn.core.checks import Array
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.state_text import state_text
from neurodyn.core.wording import percent
from neurodyn.plots import style
from neurodyn.plots.style import INK
from neurodyn.solvers.automata.runs import cycle_states, record
from neurodyn.solvers.automata.successors import bits_of

_WHOLE = 11  # neurons, up to which every state is drawn
_NAMED = 5  # neurons, up to which every state is named
_PATHS = 300
_LONGEST = 2000
_PANELS = 9


def can_draw(found: Basins) -> bool:
    if not isinstance(found.system, Automaton) or not len(found.attractors):
        return False
    if found.chain:
        return True
    return (
        found.transients is not None
        and found.system.size <= 200
        and len(found.transients) < _LONGEST
        and found.attractors.periods[:_PANELS].max() < _LONGEST
    )


def caption(found: Basins) -> str:
    if found.chain:
        grouped = " States are grouped by their nearest attractor."
        return "The flips that random update can make." + (
            grouped if found.system.size > _NAMED else ""
        )
    some = f" Only the paths from {_PATHS} starts are drawn." if found.system.size > _WHOLE else ""
    return "Each state leads inwards, to the attractor in the middle of its basin." + some


def _arrow(ax: Axes, tail: Array, head: Array, bend: float) -> None:
    look = {"arrowstyle": "-|>", "color": "0.35", "shrinkA": 9, "shrinkB": 9, "linewidth": 0.8}
    ax.annotate(
        "", tuple(head), tuple(tail), arrowprops={**look, "connectionstyle": f"arc3,rad={bend}"}
    )


def _name(ax: Axes, place: Array, text: str, colour: str, bold: bool) -> None:
    box = {
        "boxstyle": "round,pad=0.2",
        "facecolor": "white",
        "edgecolor": colour,
        "linewidth": 1 + 1.5 * bold,
    }
    ax.text(
        place[0],
        place[1],
        text,
        ha="center",
        va="center",
        fontsize=9,
        family="monospace",
        bbox=box,
        zorder=2,
    )


def _predecessors(found: Basins, automaton: Automaton) -> dict[bytes, list[bytes]]:
    n = automaton.size
    assert found.transients is not None
    if n <= _WHOLE:
        starts, steps = bits_of(np.arange(2**n), n), 1
    elif found.starts is not None:
        starts, steps = automaton.to_bits("starts", found.starts[:_PATHS]), len(found.transients)
    else:
        starts = np.random.default_rng(0).integers(0, 2, (_PATHS, n), np.uint8)
        steps = len(found.transients)
    following: dict[bytes, bytes] = {}
    for start in starts:
        path = record(automaton, start, np.arange(steps + 1))
        following.update(pairwise(row.tobytes() for row in path))
    before = defaultdict(list)
    for state, successor in following.items():
        before[successor].append(state)
    return before


def _radial_layout(
    cycle: list[bytes], before: dict[bytes, list[bytes]]
) -> tuple[dict[bytes, Array], list[tuple[bytes, bytes]]]:
    """Places in the unit disc, with each subtree given an angle in proportion to its leaves."""
    on_cycle = set(cycle)
    depth, order, edges = dict.fromkeys(cycle, 0), list(cycle), []
    for state in order:
        for source in before.get(state, ()):
            if source not in on_cycle:
                depth[source] = depth[state] + 1
                order.append(source)
                edges.append((source, state))
    leaves: Counter[bytes] = Counter()
    for source, state in reversed(edges):
        leaves[state] += max(leaves[source], 1)
    width = {state: float(max(leaves[state], 1)) for state in order}
    begin = dict(zip(cycle, np.cumsum([0, *(width[state] for state in cycle)]), strict=False))
    used = dict(begin)
    for source, state in edges:
        begin[source] = used[source] = used[state]
        used[state] += width[source]
    total, deepest = sum(width[state] for state in cycle), max(depth.values())
    ring = 0.3 if deepest else 0.6
    hub = 0.0 if len(cycle) == 1 else ring
    places = {}
    for state in order:
        angle = 2 * np.pi * (begin[state] + width[state] / 2) / total
        radius = hub + (1 - hub) * depth[state] / max(deepest, 1)
        places[state] = radius * np.array([np.cos(angle), np.sin(angle)])
    return places, edges


def _basin_trees(found: Basins, automaton: Automaton, ax: Axes) -> None:
    before, members = _predecessors(found, automaton), found.attractors.members()
    count = min(len(found.attractors), _PANELS)
    across = int(np.ceil(np.sqrt(count)))
    # A basin that dwarfs the others takes four panels' room.
    large = count > 2 and found.attractors.counts[0] > 4 * found.attractors.counts[1]
    down = -(-count // across)
    for i in range(count):
        states = cycle_states(automaton, 1 * (members[i] == 1), int(found.attractors.periods[i]))
        cycle = [row.tobytes() for row in automaton.to_bits("", states)]
        unit, edges = _radial_layout(cycle, before)
        centre, radius = 2.7 * np.array([i % across, -(i // across)]), 1.0
        if large:
            down = min(count - 1, 3)
            centre = 2.7 * np.array([down + (i - 1) // down, -((i - 1) % down)])
            if i == 0:
                centre, radius = 1.35 * (down - 1) * np.array([1, -1]), 1.35 * down - 0.35
        places = {state: centre + radius * place for state, place in unit.items()}
        loop = list(pairwise([*cycle, cycle[0]])) if len(cycle) > 1 else []
        colour = style.colour(i)
        if automaton.size <= _NAMED:
            for tail, head in edges + loop:
                _arrow(ax, places[tail], places[head], 0.4 * (tail in cycle))
            for state, place in places.items():
                text = state_text(automaton, np.frombuffer(state, np.uint8))
                _name(ax, place, text, colour, state in cycle)
        else:
            for links, shade, width in ((edges, colour, 0.5), (loop, INK, 1.0)):
                lines = [[places[tail], places[head]] for tail, head in links]
                ax.add_collection(LineCollection(lines, colors=shade, linewidths=width))
            x, y = np.array(list(places.values())).T
            ax.scatter(x, y, s=3, color=colour)
            ax.scatter(
                x[: len(cycle)],
                y[: len(cycle)],
                s=30 / len(cycle) ** 0.4,
                color=colour,
                edgecolors=INK,
                zorder=3,
            )
        label = f"A{i + 1}: {percent(found.attractors.fractions[i])}"
        ax.text(centre[0], centre[1] - radius - 0.3, label, ha="center", va="center", fontsize=9)
        ax.update_datalim([centre - radius - 0.4, centre + radius + 0.25])
    ax.set_aspect("equal")
    ax.autoscale_view()
    ax.set_axis_off()
    some = f", the {count} largest of {len(found.attractors):,} basins"
    ax.set_title("State transitions" + (some if count < len(found.attractors) else ""))


def _layers_of_flips(found: Basins, automaton: Automaton, ax: Axes) -> None:
    """States in layers, by the fewest flips that lead to an attractor."""
    assert found.chain
    flips, member_of, named = found.chain.flips, found.chain.member_of, automaton.size <= _NAMED
    closed = np.flatnonzero(member_of >= 0)
    depth, _, nearest = dijkstra(
        flips.T, indices=closed, unweighted=True, min_only=True, return_predecessors=True
    )
    owner = np.minimum(member_of[nearest], len(style.PALETTE))
    keys = (depth.astype(int) * 16 + owner) * 64 + np.arange(len(owner)) * named
    _, first, group, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    layer = depth[first].astype(int)
    rank = np.arange(len(first)) - np.searchsorted(layer, layer)
    x = (
        (rank + 0.5) / np.bincount(layer)[layer]
        if named
        else (owner[first] + 0.5) / (owner.max() + 1)
    )
    places = np.column_stack([x, layer])
    links = np.repeat(group, np.diff(flips.indptr)) * len(first) + group[flips.indices]
    traffic = np.bincount(links, flips.data)
    tails, heads = np.divmod(np.flatnonzero(traffic), len(first))
    if named:
        for tail, head in zip(tails, heads, strict=True):
            _arrow(ax, places[tail], places[head], 0.3 * (layer[tail] <= layer[head]))
        for place, state in zip(places, first, strict=True):
            text = state_text(automaton, bits_of(state, automaton.size)[0])
            _name(ax, place, text, style.colour(owner[state]), member_of[state] >= 0)
    else:
        widths = 3 * traffic[traffic > 0] / sizes[tails]
        lines = list(np.stack([places[tails], places[heads]], axis=1))
        ax.add_collection(LineCollection(lines, colors="0.6", linewidths=widths, zorder=1))
        areas = 20 + 400 * sizes / sizes.max()
        ax.scatter(x, layer, s=areas, c=style.colours(owner[first]), edgecolors=INK, zorder=2)
    ax.set(xlim=(0, 1), ylim=(-0.6, layer.max() + 0.6), xticks=[], yticks=range(layer.max() + 1))
    ax.set(ylabel="fewest flips to an attractor", title="State transitions")
    style.basin_legend(ax, found)


def graph(found: Basins, ax: Axes) -> Axes:
    assert isinstance(found.system, Automaton)
    (_layers_of_flips if found.chain else _basin_trees)(found, found.system, ax)
    return ax

"""Pictures of basins: which start ends where, and how soon."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.ticker import EngFormatter, MaxNLocator

from neurodyn.analysis.attractors import Outcome
from neurodyn.analysis.basin_result import Basins
from neurodyn.core.checks import Array
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.wording import percent
from neurodyn.plots import phase, style, transitions
from neurodyn.plots.style import INK, Look, View

_MOST_DOTS = 20_000


def _paint(found: Basins, ax: Axes, values: Array, look: Look) -> ScalarMappable:
    """Show one colour or number per start, where that start lies."""
    system = found.system
    if isinstance(system, Automaton):
        low = (system.size + 1) // 2
        ax.set_xlabel(
            style.literal(f"{system.names[0]} to {system.names[low - 1]}")
            + " as bits, lowest first"
        )
        ax.set_ylabel("the other neurons as bits")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        image = values.reshape(-1, 2**low, *values.shape[1:])
        return ax.imshow(image, origin="lower", aspect="auto", interpolation="nearest", **look)

    assert found.starts is not None
    shown = found.grid.axes if found.grid else phase.shown_states(found)
    ax.set_xlabel("start: " + style.state_label(system, shown[0]))
    if len(shown) == 2:
        ax.set_ylabel("start: " + style.state_label(system, shown[1]))
    else:
        ax.set_yticks([])
    if not found.grid:
        points = found.starts[:_MOST_DOTS]
        y = points[:, shown[1]] if len(shown) == 2 else np.zeros(len(points))
        size = float(np.clip(20_000 / len(points), 3, 40))
        dots = {"s": size, "edgecolors": "0.5", "linewidths": 0.2, **look}
        return ax.scatter(points[:, shown[0]], y, c=values[:_MOST_DOTS], **dots)
    edges = [[t[0] - (t[1] - t[0]) / 2, t[-1] + (t[1] - t[0]) / 2] for t in found.grid.ticks]
    extent = (*edges[0], *(edges[1] if len(edges) == 2 else (-1, 1)))
    image = values.reshape(-1, len(found.grid.ticks[0]), *values.shape[1:])
    return ax.imshow(
        image, origin="lower", aspect="auto", interpolation="nearest", extent=extent, **look
    )


def _where(found: Basins) -> str:
    if isinstance(found.system, Automaton) or len(found.system.given_names) <= (
        len(found.grid.axes) if found.grid else 2
    ):
        return ""
    return f", {'a slice of' if found.grid else 'projected from'} {found.system.size} states"


def basin_map(found: Basins, ax: Axes) -> Axes:
    assert found.labels is not None
    _paint(found, ax, style.colours(found.labels), {})
    if found.solver and not _where(found):
        limits = ax.get_xlim(), ax.get_ylim()
        phase.mark_attractors(found, ax, filled=False)
        if found.grid:
            for line in ax.lines:
                line.set_clip_on(True)
            ax.set(xlim=limits[0], ylim=limits[1])
    ax.set_title("Basins" + _where(found))
    style.basin_legend(ax, found)
    return ax


def settling_map(found: Basins, ax: Axes) -> Axes:
    times = found.settling_times
    assert times is not None
    top = float(np.nanquantile(times, 0.995)) or 1.0
    picture = _paint(found, ax, times, {"vmin": 0, "vmax": top})
    label, beyond = style.time_label(found.system, "settling time"), np.nanmax(times) > top
    bar = ax.figure.colorbar(picture, ax=ax, label=label, extend="max" if beyond else "neither")
    if found.system.time_unit == "s":
        bar.formatter = EngFormatter(sep="")
    if found.system.time_unit == "steps":
        bar.locator = MaxNLocator(integer=True)
    ax.set_title("Settling time" + _where(found))
    return ax


def fractions(found: Basins, ax: Axes) -> Axes:
    attractors = found.attractors
    shown = attractors[: len(style.PALETTE)]
    bars = [(found.name(i), a.fraction, style.colour(i), a.interval) for i, a in enumerate(shown)]
    if more := len(attractors) - len(shown):
        bars.append(
            (f"{more:,} smaller ones", attractors.fractions[len(shown) :].sum(), style.OTHERS, None)
        )
    for outcome in Outcome:
        if count := found.count(outcome):
            bars.append(
                (outcome.name.lower(), count / attractors.total, style.colour(outcome), None)
            )
    for row, (_, share, colour, interval) in enumerate(bars):
        ax.barh(row, 100 * share, height=0.7, color=colour, edgecolor=INK, linewidth=0.4)
        low, high = interval or (share, share)
        if interval:
            ax.plot([100 * low, 100 * high], [row, row], "|-", color=INK, linewidth=1)
        ax.annotate(
            percent(share), (100 * high, row), (4, 0), textcoords="offset points", va="center"
        )
    ax.set_yticks(range(len(bars)), [style.literal(bar[0]) for bar in bars], fontsize=9)
    margin = max(5 - len(bars), 0) / 2
    ax.set_ylim(len(bars) - 0.4 + margin, -0.6 - margin)
    ax.set_xlim(0, 1.12 * ax.get_xlim()[1])
    ax.set_xlabel("share of starts (%)" + (", with 95% intervals" if attractors.sampled else ""))
    ax.set_title("Basin fractions")
    return ax


def transients(found: Basins, ax: Axes) -> Axes:
    assert found.transients is not None
    lengths = np.arange(len(found.transients))
    width = -(-len(lengths) // 100)
    bins = np.arange(0, len(lengths) + width, width) - 0.5
    ax.hist(lengths, list(bins), weights=found.transients, color="0.45", rwidth=0.9)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.set(xlabel="time to the attractor (steps)", ylabel="starts", title="Transient lengths")
    return ax


def attractor_states(found: Basins, ax: Axes) -> Axes:
    shown = [attractor.states[:16, :1000] for attractor in found.attractors[: len(style.PALETTE)]]
    firsts = np.cumsum([0, *(len(states) + 1 for states in shown)])
    image = np.ones((shown[0].shape[1], firsts[-1] - 1, 4))
    for i, states in enumerate(shown):
        on = (states.T == 1)[:, :, None]
        image[:, firsts[i] : firsts[i + 1] - 1] = np.where(
            on, style.colours(np.array(i)), [0.93] * 3 + [1]
        )
    ax.imshow(image, aspect="auto", interpolation="nearest")
    if len(image) <= 40:
        ax.hlines(np.arange(len(image)) - 0.5, -0.5, image.shape[1] - 0.5, color="white")
        ax.vlines(
            np.arange(image.shape[1]) - 0.5, -0.5, len(image) - 0.5, color="white", linewidth=0.6
        )
    ax.set_xticks((firsts[:-1] + firsts[1:]) / 2 - 1, [f"A{i + 1}" for i in range(len(shown))])
    style.name_rows(ax, found.system.names[:1000])
    ax.set(xlabel="attractor, a column for each of its states (up to 16)", title="Attractor states")
    return ax


def views(found: Basins) -> dict[str, View]:
    found = found.free or found
    automaton, settled = isinstance(found.system, Automaton), len(found.attractors) > 0
    mapped = found.labels is not None and (not automaton or found.method == "exhaustive")
    offers = {
        "graph": (transitions.can_draw(found), transitions.graph, transitions.caption(found)),
        "states": (
            automaton and settled,
            attractor_states,
            "The largest attractors; colour is on.",
        ),
        "map": (mapped, basin_map, "Each start in the colour of the attractor that it reaches."),
        "portrait": (not automaton, phase.portrait, "Trajectories from a few starts (small dots)."),
        "convergence": (not automaton and settled, phase.convergence, "How those starts close in."),
        "energy": (
            not automaton and settled and phase.real_system(found).energy is not None,
            phase.descent,
            "The energy of the same starts.",
        ),
        "settling": (mapped and settled, settling_map, "How long each start takes to settle."),
        "transients": (found.transients is not None, transients, "Steps from start to attractor."),
        "fractions": (True, fractions, "The share of starts that ends in each attractor."),
    }
    if not automaton and not found.grid:  # scattered starts make a poor main picture
        offers = {"portrait": offers["portrait"], **offers}
    return {
        name: View(caption, partial(draw, found))
        for name, (possible, draw, caption) in offers.items()
        if possible
    }

"""Pictures of equilibria, Lyapunov exponents, sections and escape times."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from neurodyn.analysis.flows.equilibria import Equilibria
from neurodyn.analysis.flows.escapes import Escapes
from neurodyn.analysis.flows.lyapunov import Spectrum
from neurodyn.analysis.flows.manifolds import separatrices
from neurodyn.analysis.flows.poincare import Section
from neurodyn.core.checks import Array
from neurodyn.core.wording import percent
from neurodyn.plots import phase, style
from neurodyn.plots.style import INK, PALETTE, View


def _mark_points(result: Equilibria, states: Array, ax: Axes) -> None:
    for word, marker, face in (
        ("stable", "o", INK),
        ("saddle", "X", "white"),
        ("unstable", "o", "white"),
        ("marginal", "D", "0.6"),
    ):
        if len(chosen := states[[point.type.startswith(word) for point in result.points]]):
            ax.plot(
                chosen[:, 0],
                chosen[:, 1],
                marker,
                color=face,
                markeredgecolor=INK,
                markersize=8,
                label=word,
                zorder=4,
            )
    if result.slow_points:
        slow = np.array([[*point.state, 0.0] for point in result.slow_points])
        ax.plot(
            slow[:, 0],
            slow[:, 1],
            "s",
            color=PALETTE[1],
            markersize=5,
            label="slow point",
            zorder=3,
        )
    kicks = result.quick_kicks if result.solver.system.size == 2 else {}
    for k, (i, kick) in enumerate(pair for pair in kicks.items() if pair[1] is not None):
        label = None if k else "smallest kick out"
        ax.plot(
            *np.transpose([states[i], states[i] + kick]), color=PALETTE[0], linewidth=2, label=label
        )


def points(result: Equilibria, ax: Axes) -> Axes:
    system, states = result.solver.system, np.array([point.state for point in result.points])
    states, box = states.reshape(-1, system.size), np.array(result.solver.scales.bounds)
    if not result.everywhere and system.network and len(states):  # whose bounds are only a guess
        reach = np.ptp(states, axis=0).max() / 2 or result.solver.scales.size.min()
        box = np.column_stack([states.min(axis=0) - reach, states.max(axis=0) + reach])
    box[system.circle.places] = -np.pi, np.pi
    limits = (box + np.ptp(box, axis=1, keepdims=True) * [-0.05, 0.05])[:2]
    if system.size == 1:
        x = np.linspace(limits[0, 0], limits[0, 1], 500)
        ax.plot(x, system.motion(x[:, None])[:, 0], color=INK)
        ax.axhline(0, color="0.6", linewidth=0.8)
        states = np.column_stack([states, np.zeros(len(states))])
        ax.set_ylabel("rate of change" if system.is_flow else "change per step")
    else:
        ax.set(ylim=limits[1], ylabel=style.state_label(system, 1))
    if system.size == 2:
        phase.field(system, (0, 1), limits, ax)
    saddles = [p.state for p in result.points if p.type == "saddle" and "delayed" not in p.details]
    for k, curve in enumerate(separatrices(result.solver, saddles[:50])):
        ax.plot(
            *system.circle.broken(curve).T,
            color=PALETTE[5],
            linewidth=1.6,
            label=None if k else "separatrix",
        )
    _mark_points(result, states, ax)
    ax.set(
        xlim=limits[0],
        xlabel=style.state_label(system, 0),
        title="Equilibria, projected" if system.size > 2 else "Equilibria",
    )
    style.legend(ax)
    return ax


def directions(result: Equilibria, ax: Axes) -> Axes:
    tally = result.by_unstable_directions
    ax.bar_label(ax.bar(list(tally), list(tally.values()), color="0.45"))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set(xlabel="unstable directions", ylabel="equilibria", title="Equilibria by their stability")
    return ax


def running(result: Spectrum, ax: Axes) -> Axes:
    shown = result.running.T[:8]
    for k, column in enumerate(shown):
        ax.plot(result.times, column, label=f"exponent {k + 1}", **style.line_style(k, len(shown)))
    ax.axhline(0, color="0.6", linewidth=0.8)
    style.time_axis(ax, result.system)
    ax.set(ylabel="estimate so far (per unit of time)", title="Lyapunov exponents")
    style.legend(ax)
    return ax


def section(result: Section, ax: Axes) -> Axes:
    free = [i for i in range(result.states.shape[1]) if i != result.axis] or [0]
    x, label = result.states[:20_000, free[0]], style.state_label(result.system, free[0])
    x, y = (x, result.states[:20_000, free[1]]) if len(free) > 1 else (x[:-1], x[1:])
    ax.plot(x, y, ".", color=INK, markersize=10 if result.distinct else 2.5)
    if len(x):  # the axes must not close in on the solver's error
        least = 1e3 * result.resolution[[free[0], free[:2][-1]]]
        ax.update_datalim(np.array([x[-1], y[-1]]) + np.outer([-1, 1], least))
        ax.autoscale_view()
    ax.set(
        xlabel=label,
        ylabel=style.state_label(result.system, free[1]) if len(free) > 1 else f"next {label}",
        title="Poincaré section",
    )
    return ax


def survival(result: Escapes, ax: Axes) -> Axes:
    for k, times in enumerate(result.times):
        left = np.sort(times[np.isfinite(times)])
        shares = 100 * (1 - np.arange(len(left) + 1) / len(times))
        end = result.until if len(left) < len(times) else left[-1]
        ax.step(
            [0, *left, end],
            [*shares, shares[-1]],
            where="post",
            color=PALETTE[k],
            label=style.literal(result.origin_names[k]),
        )
    style.time_axis(ax, result.system)
    ax.set(ylabel="runs not yet escaped (%)", title="Escape under noise")
    style.legend(ax)
    return ax


def passages(result: Escapes, ax: Axes) -> Axes:
    times, outcomes = result.times[0], result.outcomes[0]
    arrived = times[outcomes >= 0]
    edges = np.linspace(
        0, np.quantile(arrived, 0.999), int(np.clip(len(arrived) ** 0.5, 10, 60)) + 1
    )
    counts = np.bincount(outcomes[outcomes >= 0])
    for colour, k in zip(PALETTE, np.argsort(-counts)[: np.count_nonzero(counts)], strict=False):
        shares = 100 * np.histogram(times[outcomes == k], edges)[0] / len(times)
        label = f"{style.literal(result.names[k])}: {percent(counts[k] / len(times))}"
        ax.stairs(shares, edges, color=colour, linewidth=1.8, label=label)
    style.time_axis(ax, result.system)
    ax.set(ylabel="trials in each bin (%)", title="First-passage times", xlim=(0, None))
    style.legend(ax)
    return ax


def equilibrium_views(result: Equilibria) -> dict[str, View]:
    caption = "Each equilibrium, marked by its stability."
    if result.solver.system.size == 2 and result.solver.is_flow:
        caption += (
            " They lie where the nullclines cross, and a saddle's separatrix divides the starts."
        )
    if any("delayed" in point.details for point in result.points):
        caption += " The curves leave out the delay, and the marks include it."
    found = {"points": View(caption, partial(points, result))}
    if len(result.by_unstable_directions) > 2:
        found["directions"] = View(
            "Stable points have no unstable direction.", partial(directions, result)
        )
    return found if result.points or result.slow_points else {}


def spectrum_views(result: Spectrum) -> dict[str, View]:
    return {"running": View("The estimates as the run goes on.", partial(running, result))}


def section_views(result: Section) -> dict[str, View]:
    caption = "A cycle leaves single points, a torus a closed curve, and chaos a folded one."
    return {"section": View(caption, partial(section, result))} if len(result.times) > 1 else {}


def escape_views(result: Escapes) -> dict[str, View]:
    found = {}
    if result.from_start and np.any(result.outcomes >= 0):
        found["passages"] = View(
            "When the trials arrive, by their outcome.", partial(passages, result)
        )
    if len(result.times):
        caption = "From the start." if result.from_start else "From each stable point."
        found["survival"] = View(caption, partial(survival, result))
    return found

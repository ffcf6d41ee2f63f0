"""Pictures of one run."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from neurodyn.analysis.trajectory import Trajectory
from neurodyn.core.checks import Array
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.real import Map, RealSystem
from neurodyn.plots import arrays, style
from neurodyn.plots.style import INK, View

_MOST_LINES = 40


def _mark_settling(run: Trajectory, ax: Axes) -> None:
    if run.settling_time:
        ax.axvline(run.settling_time, color="0.55", linewidth=1, linestyle=":", label="settled")


def _columns(run: Trajectory, quantities: bool) -> dict[str, Array]:
    """The signals to draw: those that were chosen, or else the states or the named quantities."""
    system = run.system
    assert isinstance(system, RealSystem)
    columns = run.columns(run.all_times, run.all_states)
    if system.is_flow and system.circle:
        broken = system.circle.broken(run.all_states)
        columns |= {
            name: broken[:, system.names.index(name)] for name in system.angles if name in columns
        }
    if system.reader and not run.chosen:
        states = set(system.names)
        if quantities:
            return {k: v for k, v in columns.items() if k not in states and np.any(v != v[0])}
        return {name: v for name, v in columns.items() if name in states}
    if system.state_unit and not run.chosen:
        # Leave out subcircuits' insides, and a crowd's inverses.
        columns = {name: v for name, v in columns.items() if "." not in name} or columns
        outputs = {
            name: v for name, v in columns.items() if name.lstrip("/").startswith(("out", "bit"))
        }
        columns = outputs if len(columns) > 8 and outputs else columns
    return {} if quantities else columns


def _magnified(names: list[str], values: Array) -> tuple[list[str], Array]:
    """A signal that would be a flat line beside the others is drawn times a power of ten."""
    sizes = np.nan_to_num(np.abs(values), posinf=0).max(axis=0)
    powers = np.floor(np.log10((sizes.max() + 1e-300) / (sizes + 1e-300)))
    factors = 10.0 ** np.where((sizes * 30 < sizes.max()) & (powers < 12), powers, 0)
    labels = [
        name if factor == 1 else f"{name} × {factor:g}"
        for name, factor in zip(names, factors, strict=True)
    ]
    return labels, values * factors


def signals(run: Trajectory, ax: Axes, quantities: bool = False) -> Axes:
    system, columns = run.system, _columns(run, quantities)
    assert isinstance(system, RealSystem)
    names, values = list(columns), np.column_stack(list(columns.values()))
    is_current = np.array([style.unit_of(system, name) == "A" for name in names])
    values = values * np.where(is_current, 1e3, 1)
    if not system.network and not system.groups and len(names) <= 12:
        names, values = _magnified(names, values)
    shown = np.unique(np.linspace(0, values.shape[1] - 1, _MOST_LINES).astype(int))
    for k, i in enumerate(shown):
        name = style.literal(names[i]) if len(shown) <= 12 else None
        marker = "." if not system.is_flow and len(values) <= 200 else None
        ax.plot(
            run.all_times,
            values[:, i],
            label=name,
            marker=marker,
            **style.line_style(k, len(shown)),
        )
    # A circuit's sources are among its signals already, and equations may use theirs in any way.
    if system.network and not system.state_unit and not quantities:
        times = np.asarray(system.input_time(run.all_times))
        for k, source in enumerate(system.inputs[:4]):
            ax.plot(
                run.all_times, source(times), color="0.6", linewidth=1, label=None if k else "input"
            )
    _mark_settling(run, ax)
    style.time_axis(ax, system)
    kinds = (("voltage (V)", ~is_current), ("current (mA)", is_current))
    electric = " and ".join(label for label, own in kinds if own[shown].any())
    ax.set_ylabel(electric if system.state_unit == "V" else "value" if system.reader else "state")
    every = len(names) if system.reader else len(system.signals)
    some = f" ({len(shown)} of {every:,} signals)"
    ax.set_title(
        ("Named quantities" if quantities else "Trajectory") + (some if len(shown) < every else "")
    )
    style.legend(ax)
    return ax


def raster(run: Trajectory, ax: Axes) -> Axes:
    automaton = run.system
    assert isinstance(automaton, Automaton)
    steps = np.unique(np.linspace(0, len(run.all_times) - 1, 1500).astype(int))
    times, rows = run.all_times[steps], run.all_states[steps, :1000].T
    names = list(automaton.names[:1000])
    if automaton.input is not None:
        inputs = automaton.input[np.minimum(times, len(automaton.input) - 1)].T
        rows, names = np.vstack([inputs, rows]), [*automaton.input_names, *names]
        ax.axhline(len(inputs) - 0.5, color="0.4", linewidth=3)
    fine = len(times) <= 80 and len(rows) <= 40
    ax.pcolormesh(
        np.append(times, times[-1] + 1) - 0.5,
        np.arange(len(rows) + 1) - 0.5,
        rows > 0,
        cmap=ListedColormap(["#EEEEEE", INK]),
        vmin=0,
        vmax=1,
        edgecolors="white" if fine else "none",
        linewidth=0.5,
    )
    ax.set_ylim(len(rows) - 0.5, -0.5)
    style.name_rows(ax, names)
    style.time_axis(ax, automaton)
    ax.set_title("State raster")
    return ax


def energy(run: Trajectory, ax: Axes) -> Axes:
    values = run.energy
    assert values is not None
    drawstyle = "steps-post" if isinstance(run.system, Automaton) else "default"
    ax.plot(run.all_times, values, color=INK, drawstyle=drawstyle)
    style.time_axis(ax, run.system)
    ax.set(ylabel="energy", title="Energy")
    return ax


def distance(run: Trajectory, ax: Axes) -> Axes:
    assert run.attractor is not None
    if isinstance(run.system, Automaton):
        gaps = [np.sum(run.all_states != state, axis=1) for state in run.attractor[:500]]
        ax.step(run.all_times, np.min(gaps, axis=0), where="post", color=INK)
        ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        ax.set_ylabel("distance (neurons that differ)")
    else:
        assert isinstance(run.system, RealSystem)
        gap = np.linalg.norm(run.system.circle.gap(run.all_states, run.attractor[0]), axis=1)
        ax.semilogy(run.all_times, np.where(gap > 1e-8 * gap.max(), gap, np.nan), color=INK)
        ax.set_ylabel(style.with_unit("distance", run.system.state_unit))
    _mark_settling(run, ax)
    style.time_axis(ax, run.system)
    ax.set_title("Distance to the attractor")
    style.legend(ax)
    return ax


def finite_steps(run: Trajectory, ax: Axes) -> Axes:
    system = run.system
    exact = run.all_states[:, 0]
    ax.plot(run.all_times, exact, color=INK, linewidth=2.5, label="flow")
    for k, coarse in enumerate(run.stepped):
        assert isinstance(coarse.system, Map)
        h, values = coarse.system.step, coarse.all_states[:, 0]
        marker = "." if len(values) <= 200 else None
        look = style.line_style(k + 1, len(run.stepped) + 1)
        ax.plot(
            h * coarse.all_times, values, marker=marker, linewidth=1, label=f"step {h:g}", **look
        )
    reach, (low, high) = 3 * (np.ptp(exact) or 1), ax.get_ylim()
    ax.set_ylim(max(low, exact.min() - reach), min(high, exact.max() + reach))
    style.time_axis(ax, system)
    ax.set(ylabel=style.state_label(system, 0), title="The flow in finite steps")
    style.legend(ax)
    return ax


def views(run: Trajectory) -> dict[str, View]:
    found = {}
    if isinstance(run.system, Automaton):
        found["raster"] = View("Each neuron at each step; dark is on.", partial(raster, run))
    else:
        found |= arrays.views(run)
        found["signals"] = View("The signals over time.", partial(signals, run))
        if isinstance(run.system, RealSystem) and run.system.reader and _columns(run, True):
            caption = "The quantities that the equations name."
            found["quantities"] = View(caption, partial(signals, run, quantities=True))
    if run.stepped:
        caption = "The same start, followed exactly and in finite steps."
        found["finite_steps"] = View(caption, partial(finite_steps, run))
    if run.energy is not None and np.isfinite(run.final).all():
        found["energy"] = View("The network's energy along the run.", partial(energy, run))
    if run.attractor is not None and np.ptp(run.all_states, axis=0).any():
        found["distance"] = View("How far the state is from where it ends.", partial(distance, run))
    return found

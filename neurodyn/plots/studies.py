"""Pictures of sweeps, bifurcations and yield."""

import re
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from neurodyn.core.checks import Array
from neurodyn.core.wording import percent
from neurodyn.plots import style
from neurodyn.plots.style import PALETTE, Look, View
from neurodyn.studies.sweep.result import Sweep
from neurodyn.studies.tolerance.yields import Yield


def _along(result: Sweep, key: str, ax: Axes) -> Array:
    """The positions of a parameter's values on the x axis."""
    values = result.coordinate(key)
    ax.set_xlabel(style.literal(key))
    if values.dtype.kind == "U":
        ax.set_xticks(range(len(values)), [style.literal(value) for value in values])
        return np.arange(len(values))
    if values.min() > 0 and values.max() > 20 * values.min():
        ax.set_xscale("log")
    return values


def _plane(result: Sweep, values: Array, ax: Axes, look: Look) -> ScalarMappable:
    """Values over the first two parameters, a cell each, with any others at their first value."""
    table = values.reshape(*result.shape[:2], -1, *values.shape[1:])[:, :, 0]
    for axis, key in zip((ax.xaxis, ax.yaxis), result.axes, strict=False):
        own = result.axes[key]
        ticks = np.unique(np.linspace(0, len(own) - 1, 7).round().astype(int))
        axis.set_ticks(
            ticks,
            [
                f"{own[k]:.3g}" if isinstance(own[k], float) else style.literal(str(own[k]))
                for k in ticks
            ],
        )
        axis.set_label_text(style.literal(key))
    return ax.imshow(
        np.swapaxes(table, 0, 1), origin="lower", aspect="auto", interpolation="nearest", **look
    )


def number(result: Sweep, name: str, ax: Axes) -> Axes:
    values, keys, label = result.numbers[name], list(result.axes), style.literal(name)
    wide = np.nanmin(values) > 0 and np.nanmax(values) > 50 * np.nanmin(values)
    wide = wide and not name.endswith("yield")  # what matters in a yield lies near 1
    if len(keys) > 1 and min(result.shape[:2]) > 4:
        ax.figure.colorbar(
            _plane(result, values, ax, {"norm": "log" if wide else None}), ax=ax, label=label
        )
    else:
        main = int(len(keys) > 1 and result.shape[1] > result.shape[0])
        x = _along(result, keys[main], ax)
        table = values.reshape(*result.shape[:2], -1)[..., 0].reshape(result.shape[0], -1)
        lines = table if main else table.T
        for k, line in enumerate(lines):
            named = (
                style.literal(f"{keys[1 - main]} = {result.axes[keys[1 - main]][k]}")
                if len(keys) > 1
                else None
            )
            ax.plot(
                x,
                line,
                marker="o" if len(x) < 40 else "",
                markersize=4,
                label=named,
                **style.line_style(k, len(lines)),
            )
        ax.set(ylabel=label, yscale="log" if wide else "linear")
        style.legend(ax)
    ax.set_title(f"{label}, other parameters at their first value" if len(keys) > 2 else label)
    return ax


def _names(result: Sweep) -> dict[int, str]:
    kinds = {
        n: a["kind"]
        for k, numbers in enumerate(result.identities)
        for n, a in zip(numbers, result.attractors_at(k), strict=True)
    }
    return {n: f"A{n}: {kinds[n].replace('_', ' ')}" for n in result.by_attractor["attractor"]}


def shares(result: Sweep, ax: Axes) -> Axes:
    x, names = _along(result, next(iter(result.axes)), ax), _names(result)
    order = np.argsort(x)
    labels = [name if number <= len(PALETTE) else "_" for number, name in names.items()]
    colours = [style.colour(number - 1) for number in names]
    ax.stackplot(
        x[order],
        100 * np.nan_to_num(result.by_attractor["share"])[order].T,
        labels=labels,
        colors=colours,
        step="mid",
    )
    ax.set(ylabel="share of starts (%)", ylim=(0, 100), title="Basin shares")
    ax.margins(x=0)
    style.legend(ax)
    return ax


def periods(result: Sweep, ax: Axes) -> Axes:
    x = _along(result, next(iter(result.axes)), ax)
    for (number, name), column in zip(
        _names(result).items(), result.by_attractor["period"].T, strict=True
    ):
        if np.isfinite(column).any():
            ax.plot(
                x,
                column,
                "o-",
                markersize=4,
                color=style.colour(number - 1),
                label=name if number <= len(PALETTE) else None,
            )
    ax.set(ylabel="period", title="Periods")
    style.legend(ax)
    return ax


def regimes(result: Sweep, ax: Axes) -> Axes:
    kinds = list(dict.fromkeys(result.regimes))
    shades = np.array([style.line_style(k, len(kinds))["color"] for k in range(len(kinds))])
    _plane(result, shades[[kinds.index(regime) for regime in result.regimes]], ax, {})
    ax.set_title("Regimes")
    style.legend(
        ax,
        [
            Patch(facecolor=shade, label=style.literal(kind))
            for kind, shade in list(zip(kinds, shades, strict=True))[:16]
        ],
    )
    return ax


def sweep_views(result: Sweep) -> dict[str, View]:
    found = {}
    if result.regimes and len(result.axes) > 1:
        found["regimes"] = View("The kinds of attractor at each point.", partial(regimes, result))
    elif result.by_attractor:
        found["shares"] = View(
            "An attractor keeps its colour for as long as it lasts.", partial(shares, result)
        )
        if np.isfinite(result.by_attractor["period"]).any():
            found["periods"] = View("The period of each cycle.", partial(periods, result))
    for name in (result.varying or list(result.numbers))[:4]:
        key = re.sub(r"[^a-z0-9]+", "_", name.lower())[:80]
        found[f"{key}_{len(found)}" if key in found else key] = View(
            f"{name} over the sweep.", partial(number, result, name)
        )
    return found


def outcomes(result: Yield, ax: Axes) -> Axes:
    counts = {name.replace("_", " "): count for name, count in result.counts.items()}
    bars = ax.barh(
        list(counts),
        [100 * n / len(result.records) for n in counts.values()],
        color=[PALETTE[k] for k in (2, 5, 3, 1, 7)],
    )
    ax.bar_label(bars, [percent(n / len(result.records)) for n in counts.values()], padding=3)
    ax.invert_yaxis()
    ax.set(xlabel="share of trials (%)", xlim=(0, 112), title="Outcomes")
    return ax


def blame(result: Yield, ax: Axes) -> Axes:
    names = result.ranking[:12]
    ax.barh(range(len(names)), [result.blame[name] for name in names], color="0.45")
    ax.set_yticks(range(len(names)), [style.literal(name) for name in names])
    ax.yaxis.set_minor_locator(NullLocator())
    ax.invert_yaxis()
    ax.set(xlabel="correlation with the result", title="Parts most to blame")
    return ax


def margins(result: Yield, ax: Axes) -> Axes:
    values = result.records["margin"][np.isfinite(result.records["margin"])].astype(float).round(6)
    ax.hist(values, 50, color="0.45")
    ax.axvline(0, color=PALETTE[5], label="limit")
    ax.set(xlabel="worst margin (share of full scale)", ylabel="trials", title="Margins")
    style.legend(ax)
    return ax


def yield_views(result: Yield) -> dict[str, View]:
    return {
        "outcomes": View("How the trials ended.", partial(outcomes, result)),
        "blame": View("By failure, or by the margin where few fail.", partial(blame, result)),
        "margins": View("Trials left of the line fail.", partial(margins, result)),
    }

"""Pictures of a circuit's small-signal behaviour and of a converter's codes."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from neurodyn.circuit.codes import Codes
from neurodyn.circuit.operating_point import OperatingPoint
from neurodyn.circuit.response import Response
from neurodyn.plots import style
from neurodyn.plots.style import INK, PALETTE, View


def poles(point: OperatingPoint, ax: Axes) -> Axes:
    sizes = np.abs(point.poles[point.poles != 0])
    ax.axvline(0, color="0.6", linewidth=0.8)
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.plot(point.poles.real, point.poles.imag, "x", color=INK, markersize=8, markeredgewidth=1.5)
    if len(sizes) and sizes.max() > 300 * sizes.min():
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(sizes.min())))
    else:
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.yaxis.set_major_formatter(EngFormatter(sep=""))
    ax.set(xlabel="real part (1/s)", ylabel="imaginary part (rad/s)", title="Poles")
    return ax


def bode(result: Response, ax: Axes) -> Axes:
    decibels = 20 * np.log10(np.maximum(np.abs(result.gain), 1e-300))
    seen = decibels > decibels.max() - 200
    ax.semilogx(result.frequencies[seen], decibels[seen], color=INK, label="gain")
    phase = ax.twinx()
    degrees = np.degrees(np.unwrap(np.angle(result.gain[seen])))
    phase.semilogx(result.frequencies[seen], degrees, "--", color=PALETTE[0], label="phase")
    phase.set_ylabel("phase (degrees)")
    ax.legend(handles=[*ax.lines, *phase.lines], loc="lower left", frameon=False)
    title = style.literal(f"Frequency response, {result.source} to {result.output}")
    ax.set(xlabel="frequency (Hz)", ylabel=f"gain (dB of 1 {result.unit})", title=title)
    ax.grid(alpha=0.3)
    return ax


def step(result: Response, ax: Axes) -> Axes:
    ax.plot(result.step_times, result.step_values, color=INK)
    for key, dashes in (("delay", "--"), ("settling_time", ":")):
        if time := result.figures[key]:
            ax.axvline(
                time, color="0.5", linestyle=dashes, linewidth=1, label=key.replace("_", " ")
            )
    if settled := result.figures["settling_time"]:
        ax.set_xlim(0, 1.6 * settled)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    label = style.with_unit(f"change in {result.output}", result.unit)
    ax.set(xlabel="time (s)", ylabel=label, title="Step response")
    style.legend(ax)
    return ax


def transfer(result: Codes, ax: Axes) -> Axes:
    order = np.argsort(result.values)
    x = result.values[order]
    ax.step(x, result.wanted[order], where="mid", color="0.8", linewidth=5, label="wanted")
    for (name, codes), marker, colour in zip(
        result.runs.items(), "o^v", (INK, *PALETTE), strict=False
    ):
        line = "" if name == "reset" else "-"
        ax.plot(x, codes[order], marker + line, color=colour, markersize=5, linewidth=1, label=name)
    ax.set(xlabel=style.with_unit(result.source, "V"), ylabel="code", title="Codes")
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    style.legend(ax)
    return ax


def point_views(point: OperatingPoint) -> dict[str, View]:
    caption = "A pole right of the axis makes the operating point unstable."
    return {"poles": View(caption, partial(poles, point))} if len(point.poles) else {}


def response_views(result: Response) -> dict[str, View]:
    views = {}
    if np.abs(result.gain).any():
        views["frequency"] = View("Gain and phase for small signals.", partial(bode, result))
    if len(result.step_times):
        views["step"] = View("The answer to a small step, per unit of it.", partial(step, result))
    return views


def code_views(result: Codes) -> dict[str, View]:
    return {
        "codes": View(
            "The code from reset, and with no reset up and down.", partial(transfer, result)
        )
    }

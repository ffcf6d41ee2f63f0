"""A circuit's small-signal frequency response and step figures, about its operating point."""

import re
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.sparse.linalg import spsolve

from neurodyn.circuit.model import Circuit, circuit_of
from neurodyn.circuit.operating_point import MOST_POLES, operating_point
from neurodyn.circuit.spice.expressions import unit_of
from neurodyn.circuit.spice.parts import CURRENT
from neurodyn.core import checks
from neurodyn.core.checks import Array, Matrix, Values
from neurodyn.core.errors import InputError
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.blocks import compact
from neurodyn.core.forms.form import Form
from neurodyn.core.model import Model
from neurodyn.core.results import Columns, Result, Summary, Whole
from neurodyn.core.signals import Signal
from neurodyn.core.systems.real import Flow
from neurodyn.core.wording import listed, measured
from neurodyn.solvers.settling import last_outside, move_of

_SUPPLY = re.compile(r"v*(cc|dd|ee|ss|sup\w*|bias|ref|pos|neg)\d*|[-+]\d+v?")

_FIGURES = ("dc_gain", "bandwidth", "delay", "rise_time", "settling_time", "overshoot")


@dataclass(frozen=True, eq=False)
class _Transfer:
    """A `Linear` system, with what is asked of it."""

    a: Matrix
    b: Array
    c: Array
    d: float
    e: float

    def gain_at(self, hertz: float) -> complex:
        s, n = 2j * np.pi * hertz, len(self.b)
        if isinstance(self.a, np.ndarray):
            x = np.linalg.solve(s * np.eye(n) - self.a, self.b)
        else:
            x = spsolve(sparse.csc_array(s * sparse.eye_array(n) - self.a), self.b, "MMD_AT_PLUS_A")
        return complex(self.c @ x + self.d + s * self.e)

    def gains(self, frequencies: Array) -> Array:
        return np.array([self.gain_at(hertz) for hertz in frequencies])

    def bandwidth(self, frequencies: Array, gains: Array) -> float | None:
        """Where the gain first falls 3 dB below that at DC, if it does among these frequencies."""
        level = abs(self.gain_at(0.0).real) / np.sqrt(2)
        if not (len(below := np.flatnonzero(np.abs(gains) < level)) and below[0]):
            return None
        low, high = frequencies[below[0] - 1 : below[0] + 1]
        return float(brentq(lambda f: abs(self.gain_at(f)) - level, low, high, xtol=1e-10 * low))

    def step(self, poles: Array) -> tuple[Array, Array]:
        """Times and outputs after a unit step, until the slowest of its stable `poles` have died."""
        from neurodyn.solvers.single.integrate import integrate

        flow = Flow(Form(Affine(np.zeros(0)), (), Affine(self.b, compact(self.a))))
        until = (15 + 2 * np.sum(poles.real > 3 * poles[0].real)) / abs(poles[0].real)
        times, states = integrate(flow, np.zeros(len(self.b)), np.linspace(0, until, 401))
        return times, states @ self.c + self.d


@dataclass(frozen=True, eq=False, repr=False)
class Response(Result):
    """From one source to one node. `gain` is complex, at `frequencies` in hertz."""

    key = "response"

    source: str
    output: str
    unit: str
    frequencies: Array
    gain: Array
    figures: dict[str, float | None]
    step_times: Array
    step_values: Array
    notes: tuple[str, ...] = ()

    def findings(self) -> list[str]:
        f, said = self.figures, []
        if f["dc_gain"] is not None:
            said.append(
                f"From {self.source} to {self.output} the DC gain is {f['dc_gain']:.5g} "
                f"{self.unit}."
            )
        if f["bandwidth"]:
            said.append(f"The gain is 3 dB below that at {measured(f['bandwidth'], 'Hz')}.")
        words = {
            "delay": "reaches 50% after",
            "rise_time": "rises from 10% to 90% in",
            "settling_time": "settles in",
        }
        if timed := [
            f"{text} {measured(value, 's')}" for key, text in words.items() if (value := f[key])
        ]:
            over = (
                f", overshooting by {100 * (f['overshoot'] or 0):.3g}%"
                if (f["overshoot"] or 0) > 1e-3
                else ""
            )
            said.append(f"A small step {listed(timed)}{over}.")
        return [*said, *self.notes]

    def summary(self) -> Summary:
        curves = {
            name: values if len(values) > 100 else Whole(values.tolist())
            for name, values in self._curves().items()
        }
        return {
            "source": self.source,
            "output": self.output,
            **self.figures,
            **(curves if len(self.gain) <= 100 else {}),
        }

    def _curves(self) -> dict[str, Array]:
        phase = np.degrees(np.unwrap(np.angle(self.gain)))
        return {"frequency": self.frequencies, "magnitude": np.abs(self.gain), "phase": phase}

    def data(self) -> dict[str, Columns]:
        return {
            "frequency": self._curves(),
            "step": {"time": self.step_times, "output": self.step_values},
        }


def _step_figures(
    times: Array, values: Array, final: float, band: float
) -> dict[str, float | None]:
    def crossing(curve: Array, level: float, after: int) -> float:
        """Where the curve passes the level, just before the sample `after`."""
        if after == 0:
            return 0.0
        from scipy.interpolate import CubicSpline

        near = slice(max(after - 3, 0), after + 3)
        spline, (a, b) = CubicSpline(times[near], curve[near] - level), times[after - 1 : after + 1]
        return (
            float(brentq(spline, a, b, xtol=1e-12 * b)) if spline(a) * spline(b) < 0 else float(b)
        )

    peak = np.abs(values).max()
    moves = abs(final) > 1e-9 * peak
    gap = np.abs(values - final) / (float(move_of(abs(final), peak, negligible=1e-9)) or 1.0)
    figures: dict[str, float | None] = {}
    if (last := int(last_outside(gap, band))) < len(times) - 1:
        figures["settling_time"] = crossing(gap, band, last + 1)
    if moves and (share := values / final).max() >= 0.9:
        low, half, high = (
            crossing(share, level, int(np.argmax(share >= level))) for level in (0.1, 0.5, 0.9)
        )
        figures |= {"delay": half, "rise_time": high - low}
        figures["overshoot"] = float(share.max() - 1) if share.max() > 1 + 1e-6 else 0.0
    return figures


def _usual_ends(circuit: Circuit) -> tuple[str, str]:
    """The source with an AC clause, or that changes, or that is named as an input; and the node
    "out", or else the last state's."""
    nodal = circuit.nodal
    sources = sorted(
        nodal.sources,
        key=lambda p: (
            not p.ac,
            isinstance(p.law, Signal) and not p.law.changes,
            "." in p.name,
            bool(_SUPPLY.fullmatch(p.name) or _SUPPLY.fullmatch(p.plus)),
            "in" not in p.name + p.plus,
        ),
    )
    outer = [n for n in nodal.signals if "." not in n and unit_of(n) == "V"] or nodal.signals
    named = [node for node in outer if node.lstrip("/").startswith(("out", "vout"))]
    stored = [name for name in nodal.names if name in set(outer)] if not named else []
    return sources[0].name, named[0] if named else (stored or outer)[-1]


def _frequencies(poles: Array, count: int) -> Array:
    """From two decades below the lowest pole to two above the highest."""
    corners = np.abs(poles[poles != 0]) / (2 * np.pi)
    low, high = (corners.min(), corners.max()) if len(corners) else (1e2, 1e4)
    return np.geomspace(low / 100, high * 100, count)


def response(
    model: Model,
    *,
    source: str | None = None,
    output: str | None = None,
    frequencies: Values = None,
    band: float = 0.02,
) -> Response:
    """Frequency response and step figures for small changes about the operating point."""
    circuit, band = circuit_of(model), checks.share("band", band)
    nodal, sources = circuit.nodal, circuit.nodal.sources
    if not (names := [part.name for part in sources]):
        raise InputError("", "A response needs an independent source; add a V or I part.")
    usual = _usual_ends(circuit)
    source = checks.choice("source", str(source or usual[0]).lower(), names)
    output = checks.choice("output", str(output or usual[1]).lower(), nodal.signal_index)
    unit = f"{unit_of(output)}/{'A' if sources[names.index(source)].kind == CURRENT else 'V'}"
    if frequencies is not None:
        frequencies = checks.series(
            "frequencies", checks.quantity("frequencies", frequencies), positive=True
        )
    figures: dict[str, float | None] = dict.fromkeys(_FIGURES)
    point = operating_point(circuit)
    grid: Array = np.zeros(0)
    gains = times = values = grid
    notes = point.findings()
    if point.state is not None:
        held = point.circuit.nodal
        transfer = _Transfer(
            *held.linear(point.state, names.index(source), held.signal_index[output])
        )
        grid = _frequencies(point.poles, 201 if len(point.state) <= MOST_POLES else 61)
        gains, notes = transfer.gains(grid), []
        if point.stable:
            figures["dc_gain"] = dc = transfer.gain_at(0.0).real
            figures["bandwidth"] = transfer.bandwidth(grid, gains)
            if len(point.poles):
                times, values = transfer.step(point.poles)
                figures |= _step_figures(times, values, dc, band)
        else:
            notes.append(
                "The operating point is not known to be stable, so there are no step figures."
            )
        if others := [part.name for part in sources if part.ac and part.name != source]:
            notes.append(
                f"The AC clause of {listed(others)} is left out; `source` chooses the input."
            )
        notes += point.notes
        if frequencies is not None:
            grid, gains = frequencies, transfer.gains(frequencies)
    return Response(
        source,
        output,
        unit,
        frequencies=grid,
        gain=gains,
        figures=figures,
        step_times=times,
        step_values=values,
        notes=tuple(notes),
    )

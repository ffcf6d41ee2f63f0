"""A circuit near its operating point: stability, poles, frequency response and step figures."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.sparse.linalg import ArpackError, eigs, spsolve

from neurodyn.analysis.flows.limit_sets.invariant_sets import pairs
from neurodyn.circuit.model import BEFORE, Circuit, circuit_of
from neurodyn.circuit.spice.expressions import Sum
from neurodyn.circuit.spice.parts import CURRENT
from neurodyn.core import checks
from neurodyn.core.affine import Affine
from neurodyn.core.blocks import compact, to_dense, to_sparse
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.form import Form
from neurodyn.core.results import Columns, Result, Whole
from neurodyn.core.signals import Signal
from neurodyn.core.systems import Flow
from neurodyn.core.wording import listed, measured
from neurodyn.solvers import stability

_SUPPLY = re.compile(r"v*(cc|dd|ee|ss|sup\w*|bias|ref|pos|neg)\d*|[-+]\d+v?")
MOST_POLES = 1500  # states, beyond which only the slowest poles are found


@dataclass(frozen=True, eq=False, repr=False)
class OperatingPoint(Result):
    """`stable` is None when the poles do not decide, and `state` when no point was found."""

    circuit: Circuit
    state: Array | None
    voltages: dict[str, float]
    poles: Array  # in radians per second, least stable first
    stable: bool | None
    problem: str = ""
    notes: tuple[str, ...] = ()

    def findings(self) -> list[str]:
        return [*self._verdict(), *self.notes]

    def _verdict(self) -> list[str]:
        if self.state is None:
            return [self.problem or "No operating point was found."]
        if not len(self.state):
            return ["The circuit stores no charge, so it follows its sources at once."]
        verdict = {True: "is stable", False: "is unstable", None: "has undecided stability"}
        said = [f"The operating point {verdict[self.stable]}."]
        if self.stable is False:
            said[0] += " A simulator that starts there may stay there; the real circuit will not."
        if len(self.poles):
            pole = self.poles[0]
            what = (
                "does not decay" if not pole.real else f"{'grows' if pole.real > 0 else 'decays'}"
            )
            what += (
                f" with a time constant of {measured(1 / abs(pole.real), 's')}" if pole.real else ""
            )
            rings = f" and rings at {measured(abs(pole.imag) / (2 * np.pi), 'Hz')}" * bool(
                pole.imag
            )
            said.append(f"Its leading pole {what}{rings}.")
        if len(self.poles) < len(self.state):
            said.append(
                f"Only the {len(self.poles)} slowest of {len(self.state):,} poles were computed."
            )
        return said

    def table(self) -> list[list[str]]:
        shown = [(node, volts) for node, volts in self.voltages.items() if "." not in node][:12]
        rows = [
            [node, measured(0.0 if abs(v) < 1e-13 * self.circuit.rail else v, "V")]
            for node, v in shown
        ]
        return [["node", "voltage"], *rows] if rows else []

    def summary(self) -> dict[str, Any]:
        return {"voltages": self.voltages, "stable": self.stable, "poles": pairs(self.poles)}


def _notes(circuit: Circuit) -> tuple[str, ...]:
    differing = [
        f"{part.name} at {part.dc:g}"
        for part in circuit.deck.parts
        if isinstance(part.law, Signal) and part.dc not in (None, part.law(BEFORE))
    ]
    said = f"The DC value holds {listed(differing)}, which is not where the waveform starts."
    return (*([said] if differing else []), *circuit.deck.notes)


def operating_point(model: object) -> OperatingPoint:
    """Where the circuit rests with its sources held, and its poles.

    A source is held at its DC value, or if it has only a waveform at its value at time 0. Of several
    such points it is the one that Newton's method reaches from 0 V, or from .nodeset.
    """
    given = circuit_of(model)
    circuit, notes = given.at_dc, _notes(given)
    try:
        x, problem = circuit.rest({}), ""
    except InputError as error:
        x, problem = None, f"There is no operating point: {error}"
    if x is None:
        return OperatingPoint(circuit, None, {}, np.zeros(0, complex), None, problem, notes)
    form = circuit.reduction.form.holding(circuit.reduction.form.inputs_at(BEFORE))
    voltages = dict(zip(circuit.reduction.nodes, form.read(BEFORE, x).tolist(), strict=True))
    poles, verdict = np.zeros(0, complex), "stable"
    if 0 < len(x) <= MOST_POLES:
        poles = stability.spectrum(flow := Flow(form), x, x)
        verdict = stability.verdict(flow, poles, 1 / max(np.abs(poles).min(), 1e-300))
    elif len(x):
        try:
            found = eigs(sparse.csc_array(form.jacobian(0.0, x)), 6, sigma=0, v0=np.ones(len(x)))[0]
            poles = found[np.argsort(-found.real)]
        except (ArpackError, RuntimeError):
            pass
        passive = all(p.value >= 0 and not isinstance(p.law, Sum) for p in circuit.deck.parts)
        verdict = "stable" if passive else "unstable" if np.any(poles.real > 0) else "marginal"
    return OperatingPoint(
        circuit, x, voltages, poles, {"stable": True, "unstable": False}.get(verdict), notes=notes
    )


def _linearised(form: Form, x: Array, source: int, node: int) -> tuple[Any, Array, Array, float]:
    """(A, b, c, d) with x' = A x + b u and y = c x + d u, for small changes."""
    assert form.readout
    n, m, p = len(x), len(form.drive), len(form.inputs)

    def direct(affine: Affine) -> Any:
        on_u = to_sparse(affine.on_u, (len(affine), p))[:, [source]]
        return sparse.hstack([to_sparse(affine.on_x, (len(affine), n)), on_u], format="csr")

    slopes = form.each("slope", form.units(x, form.inputs_at(BEFORE))[0])
    through = form.unit_slopes(slopes, direct(form.drive))
    rate, out = (
        direct(f) + to_sparse(f.on_a, (len(f), m)) @ through for f in (form.rate, form.readout)
    )
    row = out[[node]].toarray().ravel()
    return rate[:, :n], rate[:, [n]].toarray().ravel(), row[:n], float(row[n])


@dataclass(frozen=True, eq=False, repr=False)
class Response(Result):
    """From one source to one node. `gain` is complex, at `frequencies` in hertz."""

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

    def summary(self) -> dict[str, Any]:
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
    gap = np.abs(values - final) / (abs(final) if moves else peak or 1.0)
    outside = np.flatnonzero(gap > band)
    figures: dict[str, float | None] = {}
    if not len(outside) or outside[-1] < len(times) - 1:
        figures["settling_time"] = crossing(gap, band, outside[-1] + 1 if len(outside) else 0)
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
    reduction = circuit.reduction
    sources = sorted(
        reduction.stamps.sources,
        key=lambda p: (
            not p.ac,
            isinstance(p.law, Signal) and p.law.steady_from <= 0,
            "." in p.name,
            bool(_SUPPLY.fullmatch(p.name) or _SUPPLY.fullmatch(p.plus)),
            "in" not in p.name + p.plus,
        ),
    )
    outer = [node for node in reduction.nodes if "." not in node] or reduction.nodes
    named = [node for node in outer if node.lstrip("/").startswith(("out", "vout"))]
    stored = [name for name in reduction.names if name in set(outer)] if not named else []
    return sources[0].name, named[0] if named else (stored or outer)[-1]


def response(
    model: object,
    *,
    source: str | None = None,
    output: str | None = None,
    frequencies: Values = None,
    band: float = 0.02,
) -> Response:
    """Frequency response and step figures for small changes about the operating point."""
    from neurodyn.solvers.single.integrate import integrate

    circuit, band = circuit_of(model), checks.share("band", band)
    reduction = circuit.reduction
    sources = [part.name for part in reduction.stamps.sources]
    if not sources:
        raise InputError("", "A response needs an independent source; add a V or I part.")
    usual = _usual_ends(circuit)
    source = checks.choice("source", str(source or usual[0]).lower(), sources)
    output = checks.choice("output", str(output or usual[1]).lower(), reduction.node_index)
    unit = "V/A" if reduction.stamps.sources[sources.index(source)].kind == CURRENT else "V/V"
    asked = (
        None
        if frequencies is None
        else checks.series(
            "frequencies", checks.quantity("frequencies", frequencies), positive=True
        )
    )
    figures: dict[str, float | None] = dict.fromkeys(
        ("dc_gain", "bandwidth", "delay", "rise_time", "settling_time", "overshoot")
    )
    point, none = operating_point(circuit), np.zeros(0)
    reduction = point.circuit.reduction
    if point.state is None:
        return Response(
            source, output, unit, none, none, figures, none, none, tuple(point.findings())
        )
    a, b, c, d = _linearised(
        reduction.form, point.state, sources.index(source), reduction.node_index[output]
    )
    n = len(b)
    matrix = sparse.csc_array(a) if n > 100 else to_dense(a, ())

    def gain_at(hertz: float) -> complex:
        s = 2j * np.pi * hertz
        if n > 100:
            return complex(
                c @ spsolve(sparse.csc_array(s * sparse.eye_array(n) - matrix), b, "MMD_AT_PLUS_A")
                + d
            )
        return complex(c @ np.linalg.solve(s * np.eye(n) - matrix, b) + d)

    corners = np.abs(point.poles[point.poles != 0]) / (2 * np.pi)
    low, high = (corners.min(), corners.max()) if len(corners) else (1e2, 1e4)
    grid = np.geomspace(low / 100, high * 100, 201 if n <= MOST_POLES else 61)
    gains = np.array([gain_at(hertz) for hertz in grid])
    times = values = none
    notes: tuple[str, ...] = (
        "The operating point is not known to be stable, so there are no step figures.",
    )
    if point.stable:
        figures["dc_gain"] = dc = gain_at(0.0).real
        if len(below := np.flatnonzero(np.abs(gains) < abs(dc) / np.sqrt(2))) and below[0]:
            ends = grid[below[0] - 1 : below[0] + 1]
            figures["bandwidth"] = brentq(
                lambda f: abs(gain_at(f)) - abs(dc) / np.sqrt(2), *ends, xtol=1e-10 * ends[0]
            )
        if n and len(point.poles):
            linear = Flow(Form(Affine(np.zeros(0)), (), Affine(b, compact(a))))
            until = (15 + 2 * np.sum(point.poles.real > 3 * point.poles[0].real)) / abs(
                point.poles[0].real
            )
            times, states = integrate(linear, np.zeros(n), np.linspace(0, until, 401))
            values = states @ c + d
            figures |= _step_figures(times, values, dc, band)
        notes = ()
    if others := [p.name for p in reduction.stamps.sources if p.ac and p.name != source]:
        notes += (f"The AC clause of {listed(others)} is left out; `source` chooses the input.",)
    notes += point.notes
    if asked is not None:
        grid, gains = asked, np.array([gain_at(hertz) for hertz in asked])
    return Response(source, output, unit, grid, gains, figures, times, values, notes)

"""Where a circuit rests with its sources held, and whether it is stable there."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackError, eigs

from neurodyn.circuit.model import Circuit, circuit_of
from neurodyn.circuit.nodal.nodal import BEFORE
from neurodyn.circuit.spice.expressions import unit_of
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.expressions.sums import Sum
from neurodyn.core.model import Model
from neurodyn.core.results import Result, Summary
from neurodyn.core.signals import Signal
from neurodyn.core.systems.real import Flow
from neurodyn.core.wording import listed, measured
from neurodyn.solvers import stability
from neurodyn.solvers.stability import pairs

MOST_POLES = 1500  # states, beyond which only the slowest poles are found


def _leading(pole: complex) -> str:
    what = "does not decay"
    if pole.real:
        way = "grows" if pole.real > 0 else "decays"
        what = f"{way} with a time constant of {measured(1 / abs(pole.real), 's')}"
    if pole.imag:
        what += f" and rings at {measured(abs(pole.imag) / (2 * np.pi), 'Hz')}"
    return f"Its leading pole {what}."


@dataclass(frozen=True, eq=False, repr=False)
class OperatingPoint(Result):
    """`stable` is None when the poles do not decide, and `state` when no point was found."""

    key = "operating_point"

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
            said.append(_leading(self.poles[0]))
        if len(self.state) > MOST_POLES:
            said.append(
                f"Only the {len(self.poles)} slowest of {len(self.state):,} poles were computed."
            )
        return said

    def table(self) -> list[list[str]]:
        shown = [(node, volts) for node, volts in self.voltages.items() if "." not in node][:12]
        rows = [
            [node, measured(0.0 if abs(v) < 1e-13 * self.circuit.rail else v, unit_of(node))]
            for node, v in shown
        ]
        return [["node", "voltage"], *rows] if rows else []

    def summary(self) -> Summary:
        return {"voltages": self.voltages, "stable": self.stable, "poles": pairs(self.poles)}


def _notes(circuit: Circuit) -> tuple[str, ...]:
    differing = [
        f"{part.name} at {part.dc:g}"
        for part in circuit.deck.parts
        if isinstance(part.law, Signal) and part.dc not in (None, part.law(BEFORE))
    ]
    said = f"The DC value holds {listed(differing)}, which is not where the waveform starts."
    return (*([said] if differing else []), *circuit.deck.notes)


def operating_point(model: Model) -> OperatingPoint:
    """Where the circuit rests with its sources held, and its poles.

    A source is held at its DC value, or if it has only a waveform at its value at time 0. Of several
    such points it is the one that Newton's method reaches from 0 V, or from .nodeset.
    """
    given = circuit_of(model)
    circuit, notes = given.at_dc, _notes(given)
    nodal = circuit.nodal
    try:
        x, problem = nodal.rest(), ""
    except InputError as error:
        x, problem = None, f"There is no operating point: {error}"
    except SolverError as error:
        x, problem = None, str(error)
    if x is None:
        return OperatingPoint(
            circuit,
            state=None,
            voltages={},
            poles=np.zeros(0, complex),
            stable=None,
            problem=problem,
            notes=notes,
        )
    rule = nodal.at_first
    voltages = dict(zip(nodal.signals, rule.read(0.0, x).tolist(), strict=True))
    poles, verdict = np.zeros(0, complex), "stable"
    if 0 < len(x) <= MOST_POLES:
        poles = nodal.true_poles(stability.spectrum(flow := Flow(rule), x, x))
        verdict = stability.verdict(flow, poles, 1 / max(np.abs(poles).min(initial=1e300), 1e-300))
    elif len(x):
        try:
            found = eigs(
                sparse.csc_array(rule.jacobian(0.0, x, x)), 6, sigma=0, v0=np.ones(len(x))
            )[0]
            poles = found[np.argsort(-found.real)]
        except (ArpackError, RuntimeError):
            pass
        passive = all(
            p.value >= 0 and not (isinstance(p.law, Sum) or p.device) for p in circuit.deck.parts
        )
        if not passive:
            verdict = "unstable" if np.any(poles.real > 0) else "marginal"
    return OperatingPoint(
        circuit, x, voltages, poles, {"stable": True, "unstable": False}.get(verdict), notes=notes
    )

"""Power and energy along a circuit's own run."""

import numpy as np
from scipy.integrate import cumulative_trapezoid

from neurodyn.analysis.trajectory import Trajectory
from neurodyn.circuit.model import Circuit
from neurodyn.circuit.spice.parts import CAPACITOR, RESISTOR
from neurodyn.circuit.synthesis.design import Choices
from neurodyn.core.forms.blocks import picks


def power_figures(
    circuit: Circuit, run: Trajectory, amplifiers: list[str], choices: Choices
) -> dict[str, float | None]:
    """Each op-amp draws its quiescent current across both supplies, and its load from one.

    The supplies' figures are None with ideal amplifiers, or if the part file gives no current.
    """
    kept = np.unique(
        np.linspace(
            0, len(run.all_times) - 1, max(2 * 10**7 // len(circuit.deck.parts), 200)
        ).astype(int)
    )
    times = run.all_times[kept]
    index, parts = circuit.nodal.signal_index, circuit.deck.parts
    ends = np.array([[index.get(node, len(index)) for node in (p.plus, p.minus)] for p in parts])
    incidence = (picks(ends[:, 0], len(index) + 1) - picks(ends[:, 1], len(index) + 1))[:, :-1]
    across = (incidence @ run.read(times, run.all_states[kept]).T).T
    values = np.array([part.value for part in circuit.deck.parts])
    resistors, capacitors = (
        np.array([part.kind == kind and "." not in part.name for part in circuit.deck.parts])
        for kind in (RESISTOR, CAPACITOR)
    )
    currents = np.zeros_like(across)
    currents[:, resistors] = across[:, resistors] / values[resistors]
    curves = {"resistor": np.sum(currents * across, axis=1), "supply": None}
    if choices.amplifier and choices.amplifier.supply_current is not None:
        currents[:, capacitors] = (
            np.gradient(across[:, capacitors], times, axis=0) * values[capacitors]
        )
        loads = currents @ incidence[:, [index[node] for node in amplifiers]]
        idle = 2 * len(amplifiers) * choices.amplifier.supply_current
        curves["supply"] = choices.supply * (idle + np.abs(loads).sum(axis=1))
    figures = {"settling_time": run.settling_time}
    for name, watts in curves.items():
        figures[f"{name}_power"] = figures[f"{name}_energy"] = None
        if watts is not None:
            figures[f"{name}_power"] = float(watts[-1])
        if watts is not None and run.settling_time is not None:
            joules = cumulative_trapezoid(watts, times, initial=0)
            figures[f"{name}_energy"] = float(np.interp(run.settling_time, times, joules))
    return figures

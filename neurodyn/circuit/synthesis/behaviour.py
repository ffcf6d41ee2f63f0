"""What a built circuit does from its own start: whether it settles, and what that costs."""

from dataclasses import dataclass

import numpy as np

from neurodyn.analysis.simulate import simulate
from neurodyn.analysis.trajectory import NEVER_SETTLES, Trajectory
from neurodyn.circuit.synthesis.built import Built
from neurodyn.circuit.synthesis.power import power_figures
from neurodyn.core.wording import measured


@dataclass(frozen=True, eq=False)
class Behaviour:
    run: Trajectory  # the netlist's own, in volts and seconds
    ending: list[str]  # findings, if it does not simply settle
    power: dict[str, float | None]


def _left_alone(built: Built, own: Trajectory) -> Trajectory:
    """Where the circuit goes from the end of its run, once jolted and with its inputs held."""
    flow = built.circuit.system()
    jolt = 1e-3 * built.choices.volts * np.random.default_rng(0).standard_normal(flow.size)
    lasts = [source(own.all_times[-1]) for source in flow.inputs]
    for held in (lasts, [np.mean(source.extremes) for source in flow.inputs]):
        run = simulate(flow.holding(held), own.final + jolt, until=0)
        if run.verdict in NEVER_SETTLES or not flow.inputs:
            break
    return run


def _equations_settle(built: Built, left_alone: bool) -> bool:
    flow, start = built.network.system(), built.start
    if left_alone:
        flow = flow.holding([np.mean(source.extremes) for source in flow.inputs])
        start = start + 1e-3 * np.random.default_rng(0).standard_normal(len(start))
    return simulate(flow, start, until=built.until).destination is not None


def _ending(built: Built, own: Trajectory) -> list[str]:
    run, said, when, driven = own, list(own.notes), "From its start", built.network.is_driven
    if own.verdict == "unstable" or (driven and own.verdict == "undecided"):
        run, when = _left_alone(built, own), "With its input held" if driven else "Once disturbed"
    if run.verdict in NEVER_SETTLES:
        how = NEVER_SETTLES[run.verdict]
        if run.period:
            how += f" with a period of {measured(run.period, 's')}"
        if _equations_settle(built, left_alone=run is not own):
            how += ", though its equations settle; try faster amplifiers or a longer `time_unit`"
        said.append(f"{when} the circuit never settles: it {how}.")
    elif run is own and run.settling_time is None:
        known = run.destination is not None
        said.append(
            f"{when} the circuit {'settles only after its run' if known else 'is not known to settle'}."
        )
    return said


def behaviour_of(built: Built) -> Behaviour:
    run = simulate(built.circuit)
    power = power_figures(built.circuit, run, built.design.amplifiers, built.choices)
    return Behaviour(run, _ending(built, run), power)

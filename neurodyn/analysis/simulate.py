"""Run a model from one start."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurodyn.analysis.flows.run_end import with_verdict
from neurodyn.analysis.flows.runs import run_flow, run_map
from neurodyn.analysis.trajectory import Trajectory
from neurodyn.core import checks
from neurodyn.core.automaton import Automaton
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.resources import in_chunks
from neurodyn.core.starts import default_end, spelt, start_of
from neurodyn.core.systems import Flow, Map, RealSystem, stepped, system_of
from neurodyn.solvers import stability
from neurodyn.solvers.automata import runs

MOST_MAP_STEPS = 10_000_000


def simulate(
    model: object,
    start: Values = None,
    *,
    until: float | None = None,
    times: Values = None,
    signals: Sequence[str] | None = None,
    step: Values = None,
    band: float = 0.02,
    seed: int = 0,
) -> Trajectory:
    """Run a model from `start` (all zero, or all low) and report `signals` at `times`.

    `until` is a time for a flow and a number of steps otherwise. It defaults to the last of
    `times`, or to twenty time constants after the input stops changing. `step`, one size or a
    list, also runs a flow in finite steps. Settling time is the last entry into `band`, a share of
    the initial distance from the equilibrium. `seed` drives random update and noise.

    The result's `verdict` says where a flow or map is going, however short the run.

    >>> from neurodyn import Continuous
    >>> lag = Continuous([[0]], input=1)
    >>> simulate(lag, times=[1])["x1"].round(6)
    array([0.632121])
    """
    system = system_of(model)
    band = checks.share("band", band)
    seed = checks.count("seed", seed, 0)
    maps = [] if step is None else [stepped(system, h) for h in checks.series("step", step)]
    x = start_of(system, start)
    if signals is not None:
        wanted = signals if isinstance(signals, list | tuple) and signals else [signals]
        signals = [
            checks.choice("signals", spelt(name, system.signals), system.signals) for name in wanted
        ]
    asked = None if times is None else checks.series("times", checks.quantity("times", times))
    end = _checked_end(system, x, until, asked)

    if isinstance(system, Automaton):
        run = _run_automaton(system, x, int(end), asked, seed)
    elif isinstance(system, Map):
        run = with_verdict(run_map(system, x, int(end)), band)
    else:
        assert isinstance(system, Flow)
        run = with_verdict(run_flow(system, x, end, asked, seed), band)
    run = replace(run, chosen=signals)
    if asked is not None:
        run = replace(run, asked=np.searchsorted(run.all_times, asked))
    return _with_finite_steps(run, maps, band) if maps else run


def _checked_end(
    system: Automaton | RealSystem, x: Array, until: float | None, asked: Array | None
) -> float:
    if until is not None:
        end = checks.number("until", until, least=0)
    else:
        own = None if isinstance(system, Automaton) else system.until
        end = max(own or 0, asked.max()) if asked is not None else own or default_end(system, x)
    if asked is not None and len(outside := asked[(asked < 0) | (asked > end * (1 + 1e-12))]):
        raise InputError(
            "times",
            f"holds {outside[0]:g}, outside the run from 0 to {end:g}; change it or `until`.",
        )
    if not isinstance(system, Flow):
        checks.count("until", end, 0, MOST_MAP_STEPS if isinstance(system, Map) else 10**12)
        if asked is not None and len(broken := asked[asked % 1 != 0]):
            raise InputError("times", f"counts steps, got {broken[0]:g}; use whole numbers.")
    return float(end if asked is None else max(end, asked.max()))


def _run_automaton(
    automaton: Automaton, x: Array, until: int, asked: Array | None, seed: int
) -> Trajectory:
    most = max(20, min(10_000, 50_000_000 // automaton.size))
    quiet = min(automaton.last_input_step, until)
    shown = np.linspace(0, until, min(until, most) + 1).round()
    steps = np.unique([*shown, *range(quiet + 1), *([] if asked is None else asked)]).astype(
        np.int64
    )
    seeds = runs.draw_seeds(np.random.default_rng(seed), 1)
    bits = runs.record(automaton, automaton.to_bits("start", x), steps, seeds[0])
    run = Trajectory(automaton, steps, automaton.from_bits(bits))
    if automaton.last_input_step > until:
        return run

    at_random = automaton.update == "random"
    # Brent's method may need three times the steps of a run that just closes its cycle.
    horizon = until - quiet if at_random else min(3 * (until - quiet) + 3, 10**8)
    last = bits[steps == quiet]

    def work(_: slice, stop: Array) -> tuple[Array, Array]:
        unlimited = runs.UNLIMITED
        return runs.settle(automaton, last, seeds + quiet, horizon, unlimited, stop)

    [([period], [entry])] = in_chunks("Stepping", work, 1, 1)
    if not period or quiet + entry > until:
        return run
    final = automaton.replace(input=automaton.input[-1:]) if quiet else automaton
    cycle = runs.record(final, last[0], np.arange(period))
    settled = int(quiet + entry)
    if period == 1 and entry == 0:  # it may have got there before the input stopped changing
        away = steps[np.any(bits != cycle[0], axis=1)]
        settled = int(steps[steps > away[-1]][0]) if len(away) else 0
    return replace(run, settling_time=settled, attractor=automaton.from_bits(cycle))


def _with_finite_steps(run: Trajectory, maps: list[Map], band: float) -> Trajectory:
    flow, runs = run.system, []
    assert isinstance(flow, Flow)
    for system in maps:
        steps = np.ceil(run.all_times[-1] / system.step - 1e-9)
        if steps > MOST_MAP_STEPS:
            raise InputError(
                "step",
                f"= {system.step:g} takes {steps:.3g} steps, and the limit is "
                f"{MOST_MAP_STEPS:,}; raise it, or shorten the run.",
            )
        coarse = with_verdict(run_map(system, run.all_states[0], int(steps)), band)
        if run.asked is not None:
            coarse = replace(coarse, asked=np.floor(run.times / system.step + 1e-9).astype(int))
        runs.append(coarse)
    limit = None
    if run.attractor is not None:
        held = flow.holding(np.array([source.final for source in flow.inputs]))
        rates = stability.spectrum(
            held, run.attractor[0], np.abs(run.all_states).max(axis=0) + 1e-300
        )
        if np.all(rates.real < 0):
            limit = float(np.min(-2 * rates.real / np.abs(rates) ** 2))  # |1 + step·λ| < 1
    return replace(run, stepped=runs, largest_stable_step=limit)

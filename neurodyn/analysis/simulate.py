"""Run a model from one start."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from neurodyn.analysis.automata.single_run import run_automaton
from neurodyn.analysis.flows.run_end import with_verdict
from neurodyn.analysis.flows.runs import run_flow, run_map
from neurodyn.analysis.trajectory import Trajectory
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.by_name import entries_called
from neurodyn.core.systems.finite_steps import stepped
from neurodyn.core.systems.real import Flow, Map, RealSystem, system_of
from neurodyn.core.systems.starts import default_end, spelt, start_of
from neurodyn.solvers import stability

MOST_MAP_STEPS = 10_000_000


def simulate(
    model: Model,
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
        signals = [entry for name in wanted for entry in _signals_called(name, system.signals)]
    asked = None if times is None else checks.series("times", checks.quantity("times", times))
    end = _checked_end(system, x, until, asked)

    if isinstance(system, Automaton):
        run = run_automaton(system, x, int(end), asked, seed)
    elif isinstance(system, Map):
        run = with_verdict(run_map(system, x, int(end), seed), band)
    else:
        run = with_verdict(run_flow(system, x, end, asked, seed), band)
    figures = model.measurements(run.all_times, partial(run.read, run.all_times, run.all_states))
    run = replace(run, chosen=signals, measurements=figures)
    if asked is not None:
        run = replace(run, asked=np.searchsorted(run.all_times, asked))
    return _with_finite_steps(run, maps, band) if maps else run


def _signals_called(name: object, known: Sequence[str]) -> list[str]:
    """One signal, or all entries of a vector: h stands for h1, h2, …"""
    entries = [known[place] for place in entries_called(name, known)]
    return entries or [checks.choice("signals", spelt(name, known), known)]


def _checked_end(
    system: Automaton | RealSystem, x: Array, until: float | None, asked: Array | None
) -> float:
    if until is not None:
        end = checks.number("until", until, least=0)
    else:
        own = system.until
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
        held = flow.after_inputs()
        rates = stability.spectrum(
            held, run.attractor[0], np.abs(run.all_states).max(axis=0) + 1e-300
        )
        if np.all(rates.real < 0):
            limit = float(np.min(-2 * rates.real / np.abs(rates) ** 2))  # |1 + step·λ| < 1
    return replace(run, stepped=runs, largest_stable_step=limit)

"""Where a single run starts, and how long it lasts unless told."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from neurodyn.core import checks
from neurodyn.core.automaton import Automaton
from neurodyn.core.checks import Array, Values
from neurodyn.core.scales import time_constants
from neurodyn.core.systems import Map, RealSystem
from neurodyn.core.tables.labelled import per_neuron


def spelt(name: object, known: Sequence[str]) -> object:
    """A node may be named as SPICE does, like V(OUT)."""
    node = re.sub(r"^v\((.*)\)$", r"\1", str(name).lower())
    return node if name not in known and node in known else name


def start_of(system: Automaton | RealSystem, start: Values) -> Array:
    """A start from a list, or from a table of names whose other states keep their usual values."""
    if start is None or isinstance(start, Mapping):
        x = (
            np.full(system.size, float(system.low))
            if isinstance(system, Automaton)
            else system.usual_start()
        )
        for name, value in (start or {}).items():
            x[checks.position("start", name, system.names)] = checks.number(f"start.{name}", value)
        return x
    if isinstance(system, Automaton) or (hasattr(start, "__len__") and len(start) == system.size):
        return per_neuron("start", start, system.names)
    return system.completed(per_neuron("start", start, system.given_names))


def default_end(system: Automaton | RealSystem, x: Array) -> float:
    if isinstance(system, Automaton):
        steps = 0 if system.input is None else len(system.input)
        return steps + 20 * (system.size if system.update == "random" else 1)
    slow = time_constants(system, x[None], np.abs(x) + 1)[0] if system.size else 5e-5
    changing = [
        source.steady_from
        if source.period is None
        else 5 * source.period + source.breakpoints(0).min()
        for source in system.inputs
    ]
    if isinstance(system, Map):
        return float(np.ceil(max([0, *changing]) / system.step + 100 * slow))
    return max([0, *changing]) + 20 * (slow + getattr(system, "delay", 0))

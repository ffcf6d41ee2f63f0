"""Where a single run starts, and how long it lasts unless told."""

import re
from collections.abc import Mapping, Sequence, Sized

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.model import System
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.bounds import derived_bounds, no_bounds, random_starts
from neurodyn.core.systems.by_name import assign
from neurodyn.core.systems.real import Map, RealSystem
from neurodyn.core.systems.scales import time_constants
from neurodyn.core.tables.labelled import per_neuron


def spelt(name: object, known: Sequence[str]) -> object:
    """A node may be named as SPICE does, like V(OUT)."""
    node = re.sub(r"^v\((.*)\)$", r"\1", str(name).lower())
    return node if name not in known and node in known else name


def start_of(system: System, start: Values) -> Array:
    """A start from a list, or from a table of names whose other states keep their usual values."""
    if start is None or isinstance(start, Mapping):
        x = assign("start", start or {}, system.usual_start(), system.names, system.groups)
        if isinstance(system, RealSystem) and callable(system.hidden_start):
            x = system.completed(x[: len(system.given_names)]) if start else x
            return assign("start", start or {}, x, system.names, system.groups)
        if isinstance(system, RealSystem) and system.hidden_start is not None:
            return system.completed(x[: len(system.given_names)])
        return system.completed(x)
    is_whole = system.hidden and isinstance(start, Sized) and len(start) == system.size
    names = system.names if is_whole else system.given_names
    return system.completed(per_neuron("start", start, names))


def start_or_random(system: RealSystem, start: Values, seed: int) -> Array:
    """The given start, or the model's own, or else a random one. Hidden states are left out."""
    given = len(system.given_names)
    if start is not None or system.start is not None:
        return start_of(system, start)[:given]
    if (box := derived_bounds(system)) is None:
        raise no_bounds()
    generator = np.random.default_rng(checks.count("seed", seed, 0))
    return random_starts(box[:given], 1, generator).ravel()


def default_end(system: Automaton | RealSystem, x: Array) -> float:
    if isinstance(system, Automaton):
        steps = 0 if system.input is None else len(system.input)
        return steps + 20 * system.sweep_length
    slow = time_constants(system, x[None], np.abs(x) + 1)[0] if system.size else 5e-5
    changing = [
        source.steady_from
        if source.period is None
        else 5 * source.period + source.breakpoints(0).min()
        for source in system.inputs
        if source.period or source.steady_from < np.inf
    ]
    if isinstance(system, Map):
        return float(np.ceil(max([0, *changing]) / system.step + 100 * slow))
    return max([0, *changing]) + 20 * (slow + system.delay)

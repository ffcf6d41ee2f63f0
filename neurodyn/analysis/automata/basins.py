"""Choose how the basins of an automaton are found: by listing its states, or by sampling."""

from dataclasses import replace

import numpy as np

from neurodyn.analysis.attractors import Details
from neurodyn.analysis.automata import absorption, landscape, sampling
from neurodyn.analysis.automata.listing import fixed_points_in_brief
from neurodyn.analysis.basin_result import Basins
from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.real import changing_input


def _with_held(automaton: Automaton, free: Array, found: Basins) -> Basins:
    """The basins of the free neurons, with the pinned ones put back into every state."""

    def whole(states: Array) -> Array:
        rows = np.zeros((len(states), automaton.size), dtype=states.dtype)
        rows[:, free] = states
        return automaton.completed(rows)

    def describe(index: int) -> tuple[Array, Details]:
        states, details = found.attractors.describe(index)
        return whole(states), details

    attractors = replace(
        found.attractors, describe=describe, members=lambda: whole(found.attractors.members())
    )
    starts, unreached = (
        None if rows is None else whole(rows) for rows in (found.starts, found.unreached)
    )
    return replace(
        found,
        system=automaton,
        attractors=attractors,
        starts=starts,
        unreached=unreached,
        free=found,
    )


def _unreached(automaton: Automaton, found: Basins) -> Array | None:
    """The fixed points that no start ended on, if the solver soon lists them all."""
    if (points := fixed_points_in_brief(automaton)) is None:
        return None
    reached = set(map(bytes, found.attractors.members().view(np.uint8)))
    return np.asarray(points[[bytes(row.view(np.uint8)) not in reached for row in points]])


def automaton_basins(
    automaton: Automaton,
    *,
    method: str | None,
    samples: int | None,
    starts: Array | None,
    until: int | None,
    seed: int,
) -> Basins:
    if automaton.last_input_step:
        raise changing_input()
    if automaton.hold:
        free = automaton.free
        own = None if starts is None else starts[:, free]
        found = automaton_basins(
            automaton.without_held(),
            starts=own,
            method=method,
            samples=samples,
            until=until,
            seed=seed,
        )
        return _with_held(automaton, free, found)
    n, at_random = automaton.size, automaton.at_random
    most = absorption.MOST_NEURONS if at_random else landscape.MOST_NEURONS
    if method is None:
        listable = n <= min(most, landscape.MOST_BY_DEFAULT) and (starts is None or at_random)
        method = "exhaustive" if listable and samples is None else "sample"
    if method == "sample":
        samples = samples or sampling.default_samples(automaton)
        found = sampling.sample(automaton, starts, samples, until, seed)
        return (
            found if starts is not None else replace(found, unreached=_unreached(automaton, found))
        )
    if n > most:
        raise InputError(
            "method",
            f"= exhaustive would list 2^{n} states for {n} neurons, and the limit is {most} neurons"
            f'{" under random update" if at_random else ""}; use method = "sample".',
        )
    unused = {"samples": samples, "starts": None if at_random else starts}
    checks.refuse_given(unused, "has no use when every state is listed; remove it, or `method`.")
    return absorption.absorption(automaton, starts) if at_random else landscape.landscape(automaton)

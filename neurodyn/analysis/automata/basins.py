"""Choose how the basins of an automaton are found: by listing its states, or by sampling."""

from neurodyn.analysis.automata import absorption, landscape, sampling
from neurodyn.analysis.basin_result import Basins
from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.real import changing_input

_LISTED_BY_DEFAULT = 26  # neurons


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
    n, at_random = automaton.size, automaton.at_random
    most = absorption.MOST_NEURONS if at_random else landscape.MOST_NEURONS
    if method is None:
        listable = n <= min(most, _LISTED_BY_DEFAULT) and (starts is None or at_random)
        method = "exhaustive" if listable and samples is None else "sample"
    if method == "sample":
        samples = samples or sampling.default_samples(automaton)
        return sampling.sample(automaton, starts, samples, until, seed)
    if n > most:
        raise InputError(
            "method",
            f"= exhaustive would list 2^{n} states for {n} neurons, and the limit is {most} neurons"
            f'{" under random update" if at_random else ""}; use method = "sample".',
        )
    unused = {"samples": samples, "starts": None if at_random else starts}
    checks.refuse_given(unused, "has no use when every state is listed; remove it, or `method`.")
    return absorption.absorption(automaton, starts) if at_random else landscape.landscape(automaton)

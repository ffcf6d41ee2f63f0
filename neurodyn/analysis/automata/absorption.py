"""Exact basins of an automaton under random update, as absorption probabilities of its chain."""

import numpy as np

from neurodyn.analysis.attractors import CLOSED_SET, FIXED_POINT, Attractors, Details
from neurodyn.analysis.basin_result import Basins
from neurodyn.core.checks import Array, Values
from neurodyn.core.systems.automaton import Automaton
from neurodyn.solvers.automata.markov import Chain
from neurodyn.solvers.automata.successors import bits_of

MOST_NEURONS = 20


def absorption(automaton: Automaton, starts: Values = None) -> Basins:
    """Exact probabilities from a uniform start, or from one of `starts` chosen at random."""
    chain, n = Chain(automaton), automaton.size
    total = 2**n if starts is None else len(starts)
    uniform = np.full(2**n, 1 / 2**n)
    shares, steps = chain.absorb(uniform if starts is None else chain.distribution_of(starts))
    order = np.argsort(-shares.round(12), kind="stable")
    chain.renumber(order)
    order = order[: np.count_nonzero(shares)]
    sizes = np.bincount(chain.member_of[chain.member_of >= 0])[: len(order)]

    def describe(index: int) -> tuple[Array, Details]:
        states = automaton.from_bits(bits_of(chain.states_of(index), n))
        return states, {"state_count": len(states)}

    attractors = Attractors(
        kinds=np.where(sizes == 1, FIXED_POINT, CLOSED_SET),
        periods=np.zeros(len(order), dtype=int),
        counts=shares[order] * total,
        total=total,
        sampled=False,
        describe=describe,
        members=lambda: automaton.from_bits(bits_of(chain.first_states()[: len(order)], n)),
    )
    method = "exhaustive" if starts is None else "starts"
    return Basins(automaton, method, attractors, chain=chain, expected_settling_time=steps)

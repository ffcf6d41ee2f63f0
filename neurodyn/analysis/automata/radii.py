"""How many flips an attractor of an automaton is certain to survive."""

import numpy as np
from scipy.sparse.csgraph import dijkstra

from neurodyn.analysis.automata import landscape
from neurodyn.core.checks import Array
from neurodyn.core.systems.automaton import Automaton
from neurodyn.solvers.automata.markov import Chain


def hamming_radii(automaton: Automaton, states: Array) -> Array:
    """For states on attractors: the most flips after which the automaton is certain to return."""
    every = np.arange(2**automaton.size)
    numbers = (states == 1) @ (1 << np.arange(automaton.size))
    chain = Chain(automaton) if automaton.at_random else None
    labels = chain.member_of if chain else landscape.landscape(automaton).labels
    assert labels is not None
    radii = []
    for number in numbers:
        lost = labels != labels[number]
        if chain and len(others := np.flatnonzero(lost & (labels >= 0))):
            lost = np.isfinite(
                dijkstra(chain.flips.T, indices=others, unweighted=True, min_only=True)
            )
        elif chain:
            lost[:] = False
        radii.append(np.bitwise_count(every[lost] ^ number).min(initial=automaton.size + 1) - 1)
    return np.array(radii)

"""An automaton under random update, which is a Markov chain on its states."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, gcrotmk, splu

from neurodyn.core import checks
from neurodyn.core.checks import Array, Sparse, Values
from neurodyn.core.errors import SolverError
from neurodyn.core.resources import progress, require_memory
from neurodyn.core.systems.automaton import Automaton
from neurodyn.kernels.automata.markov import sweep
from neurodyn.solvers.automata.successors import bits_of, successors_of, tables_of

_MOST_DIRECT = 4096  # transient states that are solved by factorisation


_ACCURACY = 1e-10


def closed_components(graph: Sparse) -> tuple[Array, Array]:
    """Each node's strongly connected component, and whether each component has no way out."""
    count, component = connected_components(graph, connection="strong")
    source = np.repeat(component, np.diff(graph.indptr))
    closed = np.ones(count, dtype=bool)
    closed[source[source != component[graph.indices]]] = False
    return component, closed


class Chain:
    """The attractors are the closed sets of states. Nothing else is computed until it is asked for.

    The work is done on the chain of flips, in which a state with k restless neurons moves to each
    of k neighbours with probability 1/k, after n/k steps on average.
    """

    def __init__(self, automaton: Automaton) -> None:
        n, total = automaton.size, 2**automaton.size
        require_memory(40 * n * total, "method", f"= exhaustive for {n} neurons", "sample instead")
        self.automaton = automaton
        states = np.arange(total, dtype=np.uint32)
        self.restless = successors_of(tables_of(automaton), 0, total) ^ states
        self.exits = np.bitwise_count(self.restless).astype(int)
        origin, neuron = np.nonzero(bits_of(self.restless, n))
        targets = (origin ^ (1 << neuron)).astype(np.int32)
        pointers = np.concatenate([[0], np.cumsum(self.exits)]).astype(np.int32)
        self.flips = sparse.csr_array((1 / self.exits[origin], targets, pointers), (total, total))
        del origin, neuron
        component, closed = closed_components(self.flips)
        self.member_of = np.where(closed, np.cumsum(closed) - 1, -1)[component]
        """Each state's attractor, or −1 if it is transient."""
        self.count = int(closed.sum())
        # SciPy numbers components so that flips lead to lower numbers. Only speed relies on that.
        by_component = np.argsort(-component, kind="stable")
        self._transient = by_component[self.member_of[by_component] < 0]

    def _solve(self, right: Array, forward: bool) -> Array:
        """x = right + Qᵀx (forward) or right + Qx, with Q the flips among transient states.

        One sweep in the order of the flips is exact if they form no loop, as with an energy.
        Otherwise it preconditions a Krylov method.
        """
        order = self._transient if forward else self._transient[::-1].copy()
        inside = self.member_of < 0
        right = right * inside
        if len(order) <= _MOST_DIRECT:
            x = np.zeros(len(right))
            if len(order):
                matrix = sparse.eye_array(len(order)) - self.flips[order][:, order]
                x[order] = splu(matrix.tocsc()).solve(right[order], "T" if forward else "N")
            return x
        moves = self.flips.T if forward else self.flips

        def swept(vector: Array) -> Array:
            x = np.zeros(len(right))
            sweep(self.restless, inside, order, forward, np.array(vector.ravel()), x)
            progress.get()("Solving the chain", 0.0)
            return x

        def applied(x: Array) -> Array:
            return np.asarray((x - moves @ x) * inside)

        shape = (len(right), len(right))
        operator = LinearOperator(shape, lambda y: applied(swept(y)), dtype=float)
        x = swept(right)
        for _ in range(12):
            residual = right - applied(x)
            # Forward, the residual is a signed start distribution, so its sum bounds the error of
            # every probability. Backward, its largest entry times the expected flips does.
            if np.linalg.norm(residual, 1 if forward else np.inf) <= _ACCURACY / (
                1 if forward else 1e4
            ):
                return x
            x += swept(gcrotmk(operator, residual, rtol=1e-7, m=15, k=5, maxiter=25)[0])
        raise SolverError(
            "The chain leaves some states so slowly that its probabilities cannot be found to "
            f'{_ACCURACY:g}; use method = "sample".'
        )

    def absorb(self, distribution: Array) -> tuple[Array, float]:
        """The probability of each attractor and the expected steps, from a share per state."""
        visits = self._solve(distribution, forward=True)
        arrived, closed = distribution + self.flips.T @ visits, self.member_of >= 0
        shares = np.bincount(self.member_of[closed], arrived[closed], self.count)
        steps = self.automaton.size * np.sum(visits[~closed] / self.exits[~closed])
        return shares.clip(0, 1), float(steps)

    def distribution_of(self, starts: Values) -> Array:
        automaton = self.automaton
        bits = automaton.to_bits("starts", checks.rows("starts", starts, automaton.size))
        states = bits @ (1 << np.arange(automaton.size))
        return np.bincount(states, minlength=len(self.exits)) / len(states)

    def from_starts(self, starts: Values) -> tuple[Array, float]:
        """The probability of each attractor and the expected steps, from one of `starts`."""
        return self.absorb(self.distribution_of(starts))

    def into(self, attractor: int) -> Array:
        """For every state, the probability of ending in one attractor."""
        target = 1.0 * (self.member_of == checks.count("attractor", attractor, 0, self.count - 1))
        return np.asarray((target + self._solve(self.flips @ target, forward=False)).clip(0, 1))

    def renumber(self, order: Array) -> None:
        self.member_of = np.append(np.argsort(order), -1)[self.member_of]

    @cached_property
    def _by_attractor(self) -> tuple[Array, Array]:
        states = np.argsort(self.member_of, kind="stable")
        return states, np.searchsorted(self.member_of[states], np.arange(self.count + 1))

    def states_of(self, attractor: int) -> Array:
        states, firsts = self._by_attractor
        return np.asarray(states[firsts[attractor] : firsts[attractor + 1]])

    def first_states(self) -> Array:
        states, firsts = self._by_attractor
        return np.asarray(states[firsts[:-1]])

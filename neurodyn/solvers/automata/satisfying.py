"""Every state of an automaton that returns after a number of steps, from a SAT solver.

The steps are unrolled into a ring. Only the core is in it: the neurons that are left once those that
feed nothing back are stripped.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from pysat.solvers import Solver
from scipy import sparse

from neurodyn.core.checks import Array, Sparse
from neurodyn.core.systems.automaton import Automaton
from neurodyn.solvers.automata.clauses import MOST_INPUTS, Gate, TooLarge, gate_of
from neurodyn.solvers.automata.twins import twins_of

# These problems have no structure for CaDiCaL's simplifications to find, and it is quickest without them.
_OPTIONS = {"stabilizeonly": 1, "elim": 0, "vivify": 0, "subsume": 0, "probe": 0, "walk": 0}
CONFLICTS = 2000  # between two looks at the clock
_LONGEST_ORDERED, _ORDERED, _MOST_ORDERING = 10, 6, 300  # steps, neurons, and histories to compare
_MOST_TWINNED = 3000  # neurons


@dataclass(frozen=True, eq=False)
class Core:
    """Neuron i is `gates[i]` of `inputs[i]`, which count from 1 and are negated by a minus sign.

    The whole state is that of the `leaders`, or its `opposite`. Stripped neurons are left off in it.
    """

    gates: dict[int, Gate]
    inputs: dict[int, list[int]]
    turns: list[int]  # of the neurons within a step
    leaders: Array
    opposite: Array
    is_odd: bool  # whether the negation of a state leads to the negation of its successor

    @property
    def clause_count(self) -> int:
        return sum(len(gate.clauses) for gate in self.gates.values())


def _gate(sources: Array, weights: Array, offset: int, most: int) -> tuple[Gate, list[int]]:
    """An input with a negative weight counts as its negation with a positive one."""
    order = np.argsort(-np.abs(weights), kind="stable")
    sources, weights = sources[order], weights[order]
    gate = gate_of(np.abs(weights), offset + int(weights.clip(max=0).sum()), most)
    return gate, (np.sign(weights) * (sources + 1)).tolist()


def _gates(
    weights: Sparse, offsets: Array, most: int
) -> tuple[dict[int, Gate], dict[int, list[int]]]:
    """Of the neurons that others hear, directly or not, from a loop."""
    gates, inputs = dict[int, Gate](), dict[int, list[int]]()
    for i, (first, last) in enumerate(pairwise(weights.indptr.tolist())):
        row = slice(first, last)
        gates[i], inputs[i] = _gate(weights.indices[row], weights.data[row], int(offsets[i]), most)
        if (most := most - len(gates[i].clauses)) < 0:
            raise TooLarge
    heard = {i: [abs(inputs[i][k]) - 1 for k in gate.used] for i, gate in gates.items()}
    listeners = np.bincount(
        [j for own in heard.values() for j in own], minlength=len(gates)
    ).tolist()
    unheard = [i for i, count in enumerate(listeners) if not count]
    while unheard:
        del gates[i := unheard.pop()]
        for j in heard[i]:
            listeners[j] -= 1
            unheard += [j] * (not listeners[j])
    return gates, inputs


def core_of(automaton: Automaton, at_rest: bool, most: int) -> Core:
    """In at most `most` clauses for each step. One that is `at_rest` holds only for fixed points."""
    rule, n = automaton.rule(), automaton.size
    if automaton.integers.is_dense and n > (_MOST_TWINNED if at_rest else MOST_INPUTS):
        raise TooLarge
    weights = automaton.integers.matrix(rule).astype(np.int64)
    offsets = rule.offset.astype(np.int64)
    leaders, opposite, turns = np.arange(n), np.zeros(n, dtype=bool), np.zeros(n, dtype=int)
    if at_rest and automaton.integers.is_dense:
        factors = automaton.integers.factors
        leaders, opposite = twins_of(weights / factors[:, None], offsets / factors)
        offsets = offsets + weights @ opposite
        merging = sparse.csr_array((1 - 2 * opposite, (np.arange(n), leaders)), (n, n))
        weights = weights * (leaders == np.arange(n))[:, None] @ merging
    is_odd = automaton.low == -1 and automaton.tie == "keep" and not automaton.bias().any()
    if not automaton.at_random:
        turns[rule.order] = rule.block_ends.searchsorted(np.arange(n), "right")
    weights = sparse.csr_array(weights)
    weights.eliminate_zeros()
    return Core(*_gates(weights, offsets, most), turns.tolist(), leaders, opposite, is_odd)


def _ring(core: Core, period: int) -> tuple[list[list[int]], int]:
    """The clauses of that many steps. Core neuron k at step t is variable 1 + k + t·count."""
    places, clauses = {i: k + 1 for k, i in enumerate(core.gates)}, list[list[int]]()
    count, spare = len(places), len(places) * period + 1
    for i, gate in core.gates.items():
        # A neuron hears the new state of those whose turn came before its own.
        heard = [
            (places.get(j, 0), core.turns[j] < core.turns[i], 1 if signed > 0 else -1)
            for signed in core.inputs[i]
            for j in [abs(signed) - 1]
        ]
        for step in range(period):
            names = [0, places[i] + (step + 1) % period * count]
            names += [sign * (k + (step + new) % period * count) for k, new, sign in heard]
            names += range(spare, spare := spare + gate.variables + 1 - len(names))
            names += [-name for name in names[:0:-1]]
            clauses += [[names[literal] for literal in clause] for clause in gate.clauses]
    return clauses, count


def _least_turns(core: Core, period: int) -> list[list[int]]:
    """Clauses that keep, of the turns of a ring and perhaps their negations, about the least one only.

    The most heard neuron must have the least of its possible histories. Where that leaves a choice, the
    next neuron must, and so on. It spares the solver from refuting each copy of a failure.
    """
    if period > _LONGEST_ORDERED:
        return []
    count, places = len(core.gates), {i: k + 1 for k, i in enumerate(core.gates)}
    heard = Counter(abs(core.inputs[i][k]) - 1 for i, gate in core.gates.items() for k in gate.used)
    flips = (False, True)[: 1 + core.is_odd]
    waiting, clauses = [(list[int](), list(product(range(period), flips)))], []
    for neuron, _ in heard.most_common(_ORDERED):
        earlier, waiting = waiting, []
        for (unless, moves), history in product(earlier, product((False, True), repeat=period)):
            own = [(places[neuron] + t * count) * (-1 if on else 1) for t, on in enumerate(history)]
            moved = [tuple(on != flip for on in history[k:] + history[:k]) for k, flip in moves]
            if min(moved) < history:
                clauses.append(unless + own)
            elif (
                len(still := [m for m, other in zip(moves, moved, strict=True) if other == history])
                > 1
            ):
                waiting.append((unless + own, still))
        if len(waiting) * 2**period > _MOST_ORDERING:
            break
    return clauses


def returning(core: Core, period: int, goes_on: Callable[[bool], bool]) -> Iterator[Array | None]:
    """Bits that lead onto each attractor whose period divides this one. None ends a search cut short.

    `goes_on` is asked after each solution, with true, and with false after each CONFLICTS that bring none.
    """
    clauses, count = _ring(core, period)
    neurons, variables = list(core.gates), range(1, count + 1)
    with Solver("cadical195") as solver:
        solver.configure(_OPTIONS)
        solver.append_formula(clauses + _least_turns(core, period))
        while True:
            solver.conf_budget(CONFLICTS)
            if (verdict := solver.solve_limited()) is False:
                return
            if not goes_on(bool(verdict)):
                yield None
                return
            if verdict is None:
                continue
            model = solver.get_model()
            model += range(-len(model) - 1, -count * period - 1, -1)  # those that no clause has
            bits = np.zeros(len(core.turns), dtype=np.uint8)
            bits[neurons] = np.array(model[:count]) > 0
            yield bits[core.leaders] ^ core.opposite
            if core.is_odd:
                yield bits[core.leaders] ^ ~core.opposite
            if not count:
                return
            for step in range(period):
                own = zip(variables, model[step * count :], strict=False)
                solver.add_clause(blocked := [-k if value > 0 else k for k, value in own])
                if core.is_odd:
                    solver.add_clause([-literal for literal in blocked])

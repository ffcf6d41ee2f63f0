"""Refuse a loop without lag that has several solutions, since nothing says which one it takes.

Two solutions at the same states and sources prove it. They are sought by pushing the unknowns away
from a solution and letting them go, and on both sides of every jump of a run.

A maker's model often has further solutions that no real amplifier has. It keeps to the one that it
starts on, so only the `suspects` outside such models count.
"""

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.solvers.implicit.rule import Implicit
from neurodyn.solvers.implicit.solve import SOLVED, newton, with_charges

_APART = 1e-3  # of their sizes, from which two solutions differ
_FAR = 30.0  # sizes, beyond which a solution belongs to a model's formulas and not to its circuit
_PUSHES, _ITERATIONS = 8, 60


def refuse_second(rule: Implicit, solved: Array, guesses: Array) -> None:
    """If a guess at the unknowns leads to another solution of its row of `Descriptor.moving`."""
    problem, n = rule.descriptor.moving, len(rule.descriptor.labels)
    rows = with_charges(problem, solved, 0.0, 0.0)
    rows[:, : guesses.shape[1]] = guesses
    is_solved = newton(problem, rows, _ITERATIONS) == SOLVED
    one, other = (own[:, :n] / problem.sizes[:n] for own in (solved, rows))
    is_near = np.all(np.abs(other) < _FAR + np.abs(one), axis=1)
    differ = (np.abs(one - other) > _APART * (1 + np.abs(one))) & rule.descriptor.suspects
    if not (counts := is_solved & is_near & differ.any(axis=1)).any():
        return
    for own in (solved, rows[:, : solved.shape[1]]):
        counts &= rule.descriptor.is_tame(rule.values_of(own))
    if counts.any():
        nodes = rule.label(*np.flatnonzero(differ[counts.argmax()]))
        raise InputError(
            "",
            f"The loop through {nodes} has no lag and has several solutions, so its dynamics are "
            "undefined; give the amplifier a pole (a resistor, then a capacitor to ground), or "
            "the transistors their capacitances.",
        )


def refuse_several(rule: Implicit, solved: Array) -> None:
    """At these solutions of `Descriptor.moving`."""
    problem, n = rule.descriptor.moving, len(rule.descriptor.labels)
    solved = np.repeat(solved[np.isfinite(solved).all(axis=1)], _PUSHES, axis=0)
    ways = np.random.default_rng(0).uniform(-1, 1, (len(solved), n))
    ways[1::2] = -ways[::2]
    anchors = solved[:, : len(problem.unknowns)].copy()
    free = rule.descriptor.suspects
    anchors[:, :n][:, free] = (ways * problem.sizes[:n])[:, free]
    # Ties of several strengths, since each flips circuits of its own impedance.
    ties = np.resize(np.repeat([1e3, 1.0, 1e-2, 1e-4], 2), len(solved))[:, None]
    pushed = with_charges(problem, solved, 1.0, anchors)
    pushed[:, solved.shape[1] + 1 :] *= ties
    newton(problem, pushed, _ITERATIONS)
    refuse_second(rule, solved, pushed[:, : len(problem.unknowns)])

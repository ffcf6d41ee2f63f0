"""Seed branches of equilibria all along a range: by proof where that can be had, and else by search."""

from dataclasses import replace

import numpy as np

from neurodyn.analysis.continuation.equilibria import proof
from neurodyn.analysis.continuation.equilibria.branches import Branches
from neurodyn.analysis.continuation.family import MOST_STATES, Family
from neurodyn.analysis.continuation.series import ANYWHERE
from neurodyn.analysis.flows.judge.searches import SLOW
from neurodyn.analysis.flows.root_search import lingering, locate, widened
from neurodyn.core.checks import Array
from neurodyn.core.systems.bounds import random_states
from neurodyn.solvers import newton
from neurodyn.solvers.batch import BatchSolver
from neurodyn.solvers.delay_line import most_sections

_SEARCHED = (0.0, 1.0, ANYWHERE)  # the shares of the range at which the search is thorough
_RUNS = 16  # at each of the others
_BRIEF = replace(newton.AT_REST, iterations=15)
_VALUES, _VALUES_IN_PYTHON, _VALUES_ON_A_LINE = 35, 9, 5  # at which equilibria are sought
_TURN = 2.0  # radians in a section of a delay line, which it then gets right to about 1e-6


def _has_guessed_bounds(solver: BatchSolver) -> bool:
    return bool(solver.system.network and not solver.system.dynamics.is_bounded)


def with_far_equilibria(family: Family, seed: int) -> Family:
    """With a scale that covers the equilibria outside bounds that are only a guess."""
    plain = family.without_delays
    if not _has_guessed_bounds(plain.middle):
        return family
    shares = [[s] * len(family.axes) for s in _SEARCHED]
    found = np.vstack([locate(plain.solver(*s), 20, seed, beyond=True)[0] for s in shares])
    found = found[np.abs(plain.scaled(found)).max(axis=1, initial=0) < 1e4]
    return replace(family, beyond=found) if len(found) else family


def _by_runs(solver: BatchSolver, generator: np.random.Generator) -> list[Array]:
    """The equilibria that a few runs end at or pass by, and that Newton's method finds from others."""
    scales, found = solver.scales, []
    starts = random_states(
        solver.system, scales.bounds, _RUNS if solver.system.dynamics.takes_rows else 4, generator
    )
    guesses = lingering(solver, starts)
    speeds = solver.speeds(guesses := guesses[np.isfinite(guesses).all(axis=1)])
    guesses = np.vstack([guesses[speeds < SLOW], guesses[np.argsort(speeds)[:3]], starts[:2]])
    _, distinct = np.unique(np.round(20 * guesses / scales.reach), axis=0, return_index=True)
    for guess in guesses[np.sort(distinct)]:
        if (x := newton.root_near(solver.system, guess, scales, criteria=_BRIEF)) is not None:
            found.append(x)
    return found


def _search(branches: Branches, plain: Family, values: int, seed: int) -> None:
    """Seed branches at that many values of `plain`, which is the family without its delays."""
    generator, bounds = np.random.default_rng(seed), branches.family.bounds[: plain.system.size]
    for s in [*_SEARCHED, *(np.arange(values - 3) + ANYWHERE) / (values - 3)]:
        solver = plain.solver(s)
        found = np.reshape(_by_runs(solver, generator), (-1, len(bounds)))
        if s in (_SEARCHED[-1:] if plain.whole else _SEARCHED) and not plain.stated.is_driven:
            is_free = _has_guessed_bounds(solver)
            found = np.vstack([found, locate(widened(solver) if is_free else solver, 60, seed)[0]])
        found = solver.system.circle.wrapped(found)
        if not solver.system.network:  # whose bounds are the user's own
            margin = 1e-6 * np.ptp(bounds, axis=1)
            inside = (found > bounds[:, 0] - margin) & (found < bounds[:, 1] + margin)
            found = found[inside[:, : solver.system.free].all(axis=1)]
        branches.add_states(found, s)


def _sought(family: Family, values: int, seed: int, work: float) -> Branches:
    found, plain = Branches(family), family.without_delays
    is_provable = proof.supports(plain) and not _has_guessed_bounds(plain.middle)
    if not (is_provable and proof.prove(found, plain, work)):
        _search(found, plain, values, seed)
        found.sought_at = values
    found.note_ends()
    return found


def sections_for(found: Branches) -> int:
    """Of a delay line that resolves the quickest turning of any mode that grows, or nearly does."""
    family = found.family
    if not family.stated.delay:
        return 0
    delay = max(family.delay_at(0.0), family.delay_at(1.0))
    points = (point for branch in found.traced for point in branch.points)
    turning = [np.abs(p.spectrum[p.tests > -0.05].imag).max(initial=0) for p in points]
    return int(np.ceil(max(turning, default=0) / family.time * delay / _TURN))


def all_branches(family: Family, seed: int) -> Branches:
    """On a delay line that is as long as they need, if there is room for one."""
    values = _VALUES if family.series else _VALUES_IN_PYTHON
    found = _sought(family, values, seed, proof.WORK)
    while (needed := sections_for(found)) > family.sections:
        if (most := most_sections(family.stated, MOST_STATES)) <= family.sections:
            break
        family = replace(family, sections=min(max(needed, family.sections + 2), most))
        found = _sought(family, values, seed, proof.WORK)
    return found


def branches_in_brief(line: Family, seed: int) -> Branches:
    """For one of many lines across a plane."""
    return _sought(line, _VALUES_ON_A_LINE, seed, proof.WORK / 10)

"""Solve many sets of static equations, by Newton's method and, where that fails, by stepping."""

from collections.abc import Callable
from functools import partial

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.resources import for_chunks
from neurodyn.kernels.implicit.newton import settle
from neurodyn.kernels.simd import LANES
from neurodyn.solvers.implicit.equations import Equations

SOLVED = -1
_ITERATIONS, _ITERATIONS_IN_A_STEP = 400, 100
_MOST_STEPS, _LEAST_STEP = 150, 1e-5
_CONDUCTANCES = 1e3, 1e-14  # the first and the last but zero
_IN_ONE_THREAD = 20_000  # rows times unknowns


def newton(equations: Equations, rows: Array, iterations: int = _ITERATIONS) -> Array:
    """In place, on rows of values with 1, α and β after them. Gives each SOLVED, or its worst unknown."""
    troubles = np.empty(len(rows), dtype=int)

    def work(chunk: slice, _: object = None) -> None:
        space = equations.space()
        settle(equations.packed, rows[chunk], equations.sizes, iterations, space, troubles[chunk])

    if len(rows) > 4 * LANES and len(rows) * len(equations.unknowns) > _IN_ONE_THREAD:
        for_chunks("Solving", work, len(rows), 4 * LANES)
    elif len(rows):
        work(slice(None))
    return troubles


def with_charges(equations: Equations, values: Array, rate: float, charges: Array | float) -> Array:
    """Rows for one backward Euler step of 1/rate, from these charges."""
    rows = np.zeros((len(values), values.shape[1] + 2 + len(equations.charges)))
    rows[:, : values.shape[1]], rows[:, values.shape[1] + 1] = values, rate
    rows[:, values.shape[1] + 2 :] = -rate * charges
    return rows


def _by_conductance(equations: Equations, rows: Array, _: Array, shares: Array) -> None:
    """Tie each unknown to its last value, ever more weakly."""
    first, last = _CONDUCTANCES
    alpha, at = (first * (last / first) ** shares * (shares < 1))[:, None], equations.packed.one
    rows[:, at + 1 : at + 2], rows[:, at + 2 :] = alpha, -alpha * rows[:, list(equations.charges)]


def _by_sources(equations: Equations, rows: Array, wanted: Array, shares: Array) -> None:
    """Raise the sources and the charges from zero."""
    n, at = len(equations.unknowns), equations.packed.one
    for own in (slice(n, n + len(equations.sources)), slice(at + 2, None)):
        rows[:, own] = shares[:, None] * wanted[:, own]


def _stepped(
    equations: Equations, rows: Array, change: Callable[[Array, Array, Array], None]
) -> Array:
    """Follow the solutions as a share goes from 0 to 1. Returns which got there, and writes those."""
    reached, steps, last = np.zeros(len(rows)), np.full(len(rows), 0.05), rows.copy()
    for _ in range(_MOST_STEPS):
        if not len(going := np.flatnonzero((reached < 1) & (steps > _LEAST_STEP))):
            break
        trial, shares = last[going], np.minimum(reached + steps, 1)[going]
        change(trial, rows[going], shares)
        good = newton(equations, trial, _ITERATIONS_IN_A_STEP) == SOLVED
        last[going[good]], reached[going[good]] = trial[good], shares[good]
        steps[going] = np.where(good, np.minimum(2 * steps[going], 0.1), steps[going] / 4)
    rows[reached == 1] = last[reached == 1]
    return np.asarray(reached == 1)


def solve(
    equations: Equations, values: Array, rate: float = 0.0, charges: Array | float = 0.0
) -> tuple[Array, Array]:
    """The rows of `values` with their unknowns solved for, or NaN; and each row's trouble.

    With a `rate` it is one step from these `charges`. Without, the equations must be `static`.
    """
    n, given = len(equations.unknowns), with_charges(equations, values, rate, charges)
    rows = given.copy()
    troubles = newton(equations, rows)
    is_sound = np.isfinite(given).all(axis=1)
    # The last start is away from zero, where a root or a quotient may have no slope.
    beside = np.where(np.isfinite(equations.sizes), equations.sizes, 1e-3) * np.linspace(
        0.1, 0.2, n
    )
    ways = (_by_conductance, None), (_by_sources, 0.0), (_by_conductance, beside)
    for change, guess in ways:
        if not len(failed := np.flatnonzero((troubles != SOLVED) & is_sound)):
            break
        again = given[failed]
        again[:, :n] = again[:, :n] if guess is None else guess
        if rate and change is _by_conductance:
            good = newton(equations, again) == SOLVED
        else:
            good = _stepped(equations, again, partial(change, equations))
        rows[failed[good]], troubles[failed[good]] = again[good], SOLVED
    rows[troubles != SOLVED, :n] = np.nan
    return rows[:, : values.shape[1]], troubles

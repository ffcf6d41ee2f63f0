"""A circuit with algebraic unknowns, as the rule of a flow in its states alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.forms.rules import Rule
from neurodyn.core.signals import Constant, Signal, Times
from neurodyn.core.wording import listed
from neurodyn.solvers.implicit.descriptor import Descriptor
from neurodyn.solvers.implicit.equations import Equations
from neurodyn.solvers.implicit.pivots import Singular
from neurodyn.solvers.implicit.solve import SOLVED, newton, solve, with_charges

_ITERATIONS = 100
_NEAR = 0.02  # of each state's size
_TYPICAL = 6
_DENSE = 60  # unknowns, up to which dense solves are the quicker


@dataclass(frozen=True, eq=False)
class Implicit(Rule):
    """Each value solves the algebraic equations anew, so it is NaN where they have no solution.

    `parameters` has a value for each of the equations' own, or a row for each state that is asked
    about. `guess` gives the unknowns and sources at which Newton's method begins.
    """

    descriptor: Descriptor
    sources: tuple[Signal, ...]
    parameters: Array
    guess: Callable[[], Array]
    _recent: list[Array] = field(default_factory=list, init=False)

    is_compiled = True
    takes_rows = True
    is_explicit = False
    jacobian_error = 1e-11

    @property
    def size(self) -> int:
        return self.descriptor.size

    @cached_property
    def inputs(self) -> tuple[Signal, ...]:  # type: ignore[override]
        return tuple(source for source in self.sources if source.changes)

    @property
    def is_smooth(self) -> bool:
        return not self.descriptor.equations.packed.events

    def holding(self, u: Array) -> "Implicit":
        values = iter(u.tolist())
        held = tuple(Constant(next(values)) if own.changes else own for own in self.sources)
        return replace(self, sources=held)

    @cached_property
    def _levels(self) -> Array:
        return np.array([source(0.0) for source in self.sources], dtype=float)

    def sources_at(self, time: Times, count: int) -> Array:
        values = np.tile(self._levels, (count, 1))
        for k, source in enumerate(self.sources) if self.inputs else ():
            if source.changes:
                values[:, k] = source(time)
        return values

    def rows_for(self, problem: Equations, *givens: Array, guess: Array | None = None) -> Array:
        """The values of a static problem, from what its sources are."""
        guess = self.guess() if guess is None else guess
        rows = np.zeros((len(givens[0]), len(problem.variables)))
        rows[:, : guess.shape[-1]] = guess
        rows[:, len(problem.unknowns) :] = np.hstack(
            [*givens, np.broadcast_to(self.parameters, (len(rows), len(problem.parameters)))]
        )
        return rows

    def values_of(self, solved: Array) -> Array:
        """A static problem's solutions as rows of the equations' own values."""
        own = self.descriptor.equations
        kept = solved[:, : len(own.unknowns) + len(own.sources)]
        return np.hstack([kept, solved[:, solved.shape[1] - len(own.parameters) :]])

    def problem_at(self, time: Times, x: Array, u: Array | None = None) -> Array:
        """The rows of `Descriptor.moving`. Sources that are given as `u` stand still."""
        x, step = np.atleast_2d(x), 1e3 * self.descriptor.lag + 1e-9 * np.abs(time)
        now = self.sources_at(time, len(x))
        rates = (self.sources_at(time + step, len(x)) - now) / np.reshape(step, (-1, 1))
        givens = (now, x, rates) if u is None else (u, x, 0 * rates)
        return self.rows_for(self.descriptor.moving, *givens)

    @contextmanager
    def _of_sound_index(self) -> Iterator[None]:
        try:
            yield
        except Singular as error:
            raise InputError(
                "",
                f"At {self.label(error.unknown)} the circuit differentiates a signal that it also "
                "fixes, which leaves it no rate of change (a structure of higher index); put a "
                "resistor in series with the capacitor there, or across the coil.",
            ) from None

    def solved(self, rows: Array) -> tuple[Array, Array]:
        with self._of_sound_index():
            return solve(self.descriptor.moving, rows)

    def _solved_at(self, time: Times, x: Array) -> Array:
        """Searches ask about one place after another close by, so each begins where the last ended."""
        rows, own = self.problem_at(time, x), self.descriptor
        n, sizes = len(own.moving.unknowns), own.equations.sizes[: self.size]
        for last in self._recent[-1:]:
            is_near = np.abs(np.atleast_2d(x) - last[: self.size]) <= _NEAR * sizes
            rows[is_near.all(axis=1), :n] = last[:n]
        rows = self.solved(rows)[0]
        self._recent[:] = rows[:1]
        return rows

    def entered(self, rows: Array) -> Array:
        """The values from which to run, for rows of `problem_at`.

        States that put volts across a junction discharge through it at once, so they take a brief step.
        """
        own, n, p = self.descriptor, len(self.descriptor.moving.unknowns), len(self.sources)
        tried = with_charges(own.moving, rows, 0.0, 0.0)
        with self._of_sound_index():
            is_solved = newton(own.moving, tried, _ITERATIONS) == SOLVED
        values = self.values_of(tried[:, : rows.shape[1]])
        if len(wild := np.flatnonzero(~(is_solved & own.is_tame(values)))):
            u, m = rows[wild, n : n + p], len(own.labels)
            values[wild, : m + p] = rows[wild, : m + p]
            given = values[wild]
            given[:, : self.size], given[:, m : m + p] = rows[wild, n + p : n + p + self.size], u
            first = np.hstack([values[wild, : m + p], u, values[wild, m + p :]])
            found = solve(own.sought, first, 1 / own.lag, own.charges_at(given))[0]
            values[wild] = self.values_of(found)
        return values

    def label(self, *unknowns: int) -> str:
        """Of unknowns of `Descriptor.moving`, or of the equations' own."""
        labels, own = self.descriptor.labels, self.descriptor.equations
        every = [*labels, *own.sources, *labels]
        return listed(dict.fromkeys(every[min(k, len(every) - 1)] for k in unknowns), 6)

    def __call__(self, time: Times, x: Array) -> Array:
        end = len(self.descriptor.moving.unknowns)
        moves = self._solved_at(time, x)[:, end - self.size : end]
        return moves.reshape(x.shape) / self.descriptor.lag

    def signals_of(self, values: Array) -> Array:
        return self.descriptor.reader.read(0.0, values)

    def read(self, time: Times, x: Array) -> Array:
        signals = self.signals_of(self.values_of(self._solved_at(time, x)))
        return signals if x.ndim == 2 else signals[0]

    def behind(self, given: Array, u: Array) -> Array:
        """Rows of values, with the hidden states at rest behind the given ones, or else as usual."""
        own = self.descriptor
        try:
            values = self.values_of(solve(own.following, self.rows_for(own.following, u, given))[0])
        except Singular:
            values = np.full((len(given), len(own.equations.variables)), np.nan)
        if (restless := np.isnan(values).any(axis=1)).any():
            x = np.hstack([given, np.tile(self.guess()[own.given : own.size], (len(given), 1))])
            values[restless] = self.entered(self.problem_at(0.0, x, u)[restless])
        return values

    def hidden_from(self, given: Array) -> Array:
        own, rows = self.descriptor, np.atleast_2d(given)
        hidden = self.behind(rows, self.sources_at(0.0, len(rows)))[:, own.given : own.size]
        hidden = np.where(np.isnan(hidden), self.guess()[own.given : own.size], hidden)
        return hidden.reshape(*given.shape[:-1], own.size - own.given)

    def typical(self, x: Array) -> Array:
        rows = with_charges(problem := self.descriptor.moving, self.problem_at(0.0, x), 0.0, 0.0)
        with self._of_sound_index():
            is_solved = newton(problem, rows, _ITERATIONS) == SOLVED
        is_tame = self.descriptor.is_tame(self.values_of(rows[:, : len(problem.variables)]))
        return np.vstack([self.guess()[: self.size], x[is_solved & is_tame][:_TYPICAL]])

    def rest_from(self, x: Array) -> Array | None:
        problem, values = self.descriptor.resting, self._solved_at(0.0, x)
        guess = values[:, : len(problem.unknowns)]
        rows = with_charges(
            problem, self.rows_for(problem, self.sources_at(0.0, 1), guess=guess), 0, 0
        )
        try:
            [trouble] = newton(problem, rows, _ITERATIONS)
        except Singular:  # as where a charge is trapped, which makes a line of equilibria
            return None
        return np.asarray(rows[0, : self.size] + (0.0 if trouble == SOLVED else np.nan))

    def responses(self, time: float, x: Array, columns: slice) -> Array:
        """[row, unknown, source] of `Descriptor.moving`: how its solution follows these sources."""
        return self._responses(self._solved_at(time, x), columns)

    def _responses(self, rows: Array, columns: slice) -> Array:
        (i, j, table), n = self.descriptor.slopes, len(self.descriptor.moving.unknowns)
        with np.errstate(all="ignore"):
            entries = table.read(0.0, rows)
            reach = np.zeros((n, len(rows)))
            np.maximum.at(reach, i[j < n], np.abs(entries.T[j < n]))
            entries = entries / reach.T[:, i]
        width = len(self.descriptor.moving.sources)
        found = np.full((len(rows), n, len(range(width)[columns])), np.nan)
        for k in np.flatnonzero(np.isfinite(entries).all(axis=1)):
            with suppress(RuntimeError, np.linalg.LinAlgError):
                if n <= _DENSE:
                    matrix = np.zeros((n, n + width))
                    matrix[i, j] = entries[k]
                    found[k] = -np.linalg.solve(matrix[:, :n], matrix[:, n:][:, columns])
                else:
                    whole = sparse.csc_array((entries[k], (i, j)), (n, n + width))
                    found[k] = -splu(whole[:, :n]).solve(whole[:, n:][:, columns].toarray())
        return found

    def jacobians_at(self, solved: Array) -> Array:
        """At solutions of `Descriptor.moving`."""
        first = len(self.sources)
        found = self._responses(solved, slice(first, first + self.size))
        return found[:, found.shape[1] - self.size :] / self.descriptor.lag

    def jacobians(self, time: float, x: Array, scale: Array) -> Array:
        return self.jacobians_at(self._solved_at(time, x))

    def jacobian(self, time: float, x: Array, scale: Array) -> Array:
        return np.asarray(self.jacobians(time, x[None], scale)[0])

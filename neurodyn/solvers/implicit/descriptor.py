"""Equations q(y)' = f(y) with their states marked, and the static problems that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.expressions.lowering import table_of
from neurodyn.core.expressions.slopes import substituted
from neurodyn.core.expressions.sums import Sum, Term, of, total, units_within, working_in
from neurodyn.core.forms.form import Form
from neurodyn.solvers.implicit.equations import Equations, wanted


@dataclass(frozen=True, eq=False)
class Descriptor:
    """The states are the first unknowns, and the charges depend on no others.

    Those that are `lagged` have no capacitance of their own to rely on: one may vanish, or a source
    may fix its voltage. Runs need no help with that. For a rate to exist at any state, each of them
    follows its true value with the tiny time constant `lag`.

    Each static problem has this system's unknowns and then its sources as its first unknowns.
    """

    equations: Equations
    lagged: Array  # for each state
    given: int  # first states, from which the others follow at a start
    lag: float
    source_sizes: Array
    signals: Sequence[Sum]
    labels: Sequence[str]  # the node or part that each unknown belongs to
    suspects: Array  # which unknowns could be in a loop that has several solutions
    least_step: float = 0.0
    differentiates: bool = False  # whether an unknown is the slope of one that is no free state

    @property
    def size(self) -> int:
        return len(self.lagged)

    @cached_property
    def sought(self) -> Equations:
        """For a first step from given charges."""
        return self.equations.with_sources_sought(self.source_sizes)

    def _holding(self, count: int) -> Equations:
        """With the first states brought to values, which come after those of the sources."""
        names, base = self.sought.unknowns[:count], self.sought
        flows = [*(of(wanted(name)) - of(name) for name in names), *base.flows[count:]]
        return replace(base, flows=flows, sources=(*base.sources, *map(wanted, names)))

    @cached_property
    def following(self) -> Equations:
        """Where the hidden states rest while the given ones are held."""
        return self._holding(self.given).static()

    @cached_property
    def moving(self) -> Equations:
        """At given states, with each one's move in the time `lag` as a last unknown.

        The rates of the sources are further sources.
        """
        own, held = self.equations, self._holding(self.size)
        moves = {name: f"move {name}" for name in own.unknowns[: self.size]}
        rates = {name: of(move) * (1 / self.lag) for name, move in moves.items()}
        rates |= {name: of(f"rate {name}") for name in own.sources}
        balances, flows = list(own.flows), list(held.flows)
        with working_in(own.workspace):
            for k, charge in own.charges.items():
                balances[k] -= own.slopes.rate(charge, rates)
        flows[self.size : len(balances)] = balances[self.size :]
        for k, move in enumerate(moves.values()):
            flows[k] += of(move) * self.lagged[k]
        sources = (*held.sources, *(f"rate {name}" for name in own.sources))
        rows = dict(zip(moves.values(), balances, strict=False))
        held = replace(held, flows=flows, sources=sources)
        return held.with_unknowns(rows, np.full(self.size, np.inf)).static()

    @cached_property
    def resting(self) -> Equations:
        return self.sought.static()

    def resting_with(self, held: Sequence[tuple[Sum, float]]) -> Equations:
        """With each of these sums of unknowns and sources forced to its value."""
        if not held:
            return self.resting
        flows, rows = list(self.sought.flows), {}
        for k, (value, level) in enumerate(held):
            rows[force := f"force {k}"] = Sum(level) - value
            for i, name in enumerate(self.equations.unknowns):
                if name in value.terms:
                    flows[i] = total([flows[i], of(force) * value.terms[name]])
        forced = replace(self.sought, flows=flows)
        return forced.with_unknowns(rows, np.full(len(rows), np.inf)).static()

    def in_units(
        self, order: Array, gains: Array, shifts: Array, seconds: float, signals: Sequence[Sum]
    ) -> "Descriptor":
        """With new first states x, whose old values are gains·x + shifts.

        `order` has the old place of each unknown, and time counts that many `seconds`.
        """
        own, n = self.equations, len(gains)
        names = tuple(own.unknowns[k] for k in order)
        values: dict[Term, Sum] = {names[k]: of(names[k]) * gains[k] + shifts[k] for k in range(n)}
        rows = [own.flows[k] for k in order]
        charges = {
            i: own.charges[k] * (1 / seconds) for i, k in enumerate(order) if k in own.charges
        }
        sums = iter(substituted([*rows, *charges.values(), *signals], values))
        sizes, signs = own.sizes[order], np.append(np.sign(gains), np.ones(len(order) - n))
        sizes[:n] /= np.abs(gains)
        equations = replace(
            own,
            unknowns=names,
            flows=[next(sums) * sign for sign in signs],
            charges={i: next(sums) * signs[i] for i in charges},
            sizes=sizes,
            rate=own.rate * seconds,
        )
        return Descriptor(
            equations,
            lagged=self.lagged[order[: self.size]],
            given=self.given,
            lag=self.lag / seconds,
            source_sizes=self.source_sizes,
            signals=list(sums),
            labels=[self.labels[k] for k in order],
            suspects=self.suspects[order],
            least_step=self.least_step / seconds,
            differentiates=self.differentiates,
        )

    @cached_property
    def reader(self) -> Form:
        """Reads the signals from rows of values."""
        return table_of(self.signals, self.equations.variables)

    @cached_property
    def _exponents(self) -> Form:
        units = units_within(self.equations.flows)
        drives = [own.argument for own in units if own.activation == "exp" and not own.origin]
        return table_of([Sum(), *drives], self.equations.variables)

    def is_tame(self, values: Array) -> Array:
        """Which rows have no junction carrying so much that all other currents are lost in rounding."""
        with np.errstate(all="ignore"):
            return np.asarray(self._exponents.read(0.0, values).max(axis=1) < np.log(1e3))

    @cached_property
    def _charges(self) -> Form:
        return table_of(list(self.equations.charges.values()), self.equations.variables)

    def charges_at(self, values: Array) -> Array:
        return self._charges.read(0.0, values)

    @cached_property
    def slopes(self) -> tuple[Array, Array, Form]:
        """The rows, columns and reader of the slopes of `moving`, by its unknowns and its sources."""
        own = self.moving
        column = {name: j for j, name in enumerate(own.variables)}
        with working_in(own.workspace):
            rows = list(map(own.slopes.by_variables, own.flows))
        places = [(i, column[name]) for i, row in enumerate(rows) for name in row]
        entries = [slope for row in rows for slope in row.values()]
        i, j = np.transpose(places)
        return i, j, table_of(entries, own.variables)

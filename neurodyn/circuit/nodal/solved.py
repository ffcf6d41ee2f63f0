"""Circuits whose node voltages must be solved for at every moment, as those of devices must."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from neurodyn.circuit.nodal.assembly import Assembly, Opened
from neurodyn.circuit.nodal.nodal import BEFORE, Linear, Nodal, rail_of
from neurodyn.circuit.nodal.tree import edge_between
from neurodyn.circuit.spice.parts import Deck, Part
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.expressions.lowering import table_of
from neurodyn.core.expressions.sums import Sum
from neurodyn.core.signals import Constant, Signal
from neurodyn.core.systems.bounds import random_starts
from neurodyn.core.systems.real import Flow
from neurodyn.kernels.flows.batch import ARRIVED
from neurodyn.solvers.implicit.batch import course_of, follow
from neurodyn.solvers.implicit.descriptor import Descriptor
from neurodyn.solvers.implicit.equations import Equations
from neurodyn.solvers.implicit.pivots import Singular
from neurodyn.solvers.implicit.rule import Implicit
from neurodyn.solvers.implicit.solve import SOLVED, solve
from neurodyn.solvers.implicit.uniqueness import refuse_several

_PROBES = 4  # of states and sources, at which a second solution is sought
_MOST_AMPERES = (
    1.0  # through a junction that lies straight across a state, at the edge of the bounds
)


@lru_cache(maxsize=8)
def _assembly(deck: Deck, rail: float, opened: tuple[Opened, ...]) -> Assembly:
    return Assembly(deck, rail, opened)


def _changes(usual: Deck, deck: Deck) -> list[Opened] | None:
    """What must be opened for the usual deck's equations to serve this one; None if they cannot."""
    if deck is usual:
        return []
    if (len(usual.parts), usual.first_voltages) != (len(deck.parts), deck.first_voltages):
        return None
    opened = []
    for k, (old, new) in enumerate(zip(usual.parts, deck.parts, strict=True)):
        if old.card is not new.card or (isinstance(old.law, Sum) and old.law is not new.law):
            return None
        pairs = {"value": (old.value, new.value)}
        if old.device and new.device and old.device is not new.device:
            if old.device.values.keys() != new.device.values.keys():
                return None
            pairs |= {key: (own, new.device.values[key]) for key, own in old.device.values.items()}
        changed = {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}
        if not all(a and b for a, b in changed.values()):
            return None
        opened += [Opened(k, key) for key in changed]
    return opened


def solved(deck: Deck, usual: Deck, opened: tuple[Opened, ...] = ()) -> "Solved":
    """`usual` is the deck before any part was changed. Its equations serve again if they can."""
    rail = 2.0 ** math.ceil(math.log2(rail_of(deck)))
    changes = None if opened else _changes(usual, deck)
    if changes is None:
        return Solved(deck, Assembly(deck, rail, opened))
    return Solved(deck, _assembly(usual, rail, tuple(changes)))


@dataclass(frozen=True, eq=False)
class Solved(Nodal):
    assembly: Assembly

    @property
    def descriptor(self) -> Descriptor:
        return self.assembly.descriptor

    @property
    def signals(self) -> list[str]:
        return self.assembly.signals

    @cached_property
    def names(self) -> tuple[str, ...]:
        own, taken = self.descriptor, set()
        names = []
        for label, unknown in zip(own.labels[: own.size], own.equations.unknowns, strict=False):
            names.append(unknown if label in taken else label)
            taken.add(label)
        return tuple(names)

    @cached_property
    def rail(self) -> float:
        return rail_of(self.deck)

    @cached_property
    def rule(self) -> Implicit:
        own = [part.law for part in self.sources if isinstance(part.law, Signal)]
        sources = (*own, *list(self.assembly.sources.values())[len(own) :])
        parameters = np.array([key.nominal(self.deck.parts) for key in self.assembly.opened])
        return Implicit(self.descriptor, sources, parameters, lambda: self._guess)

    @cached_property
    def _nothing(self) -> Array:
        return np.zeros(len(self.descriptor.sought.unknowns))

    @cached_property
    def _guess(self) -> Array:
        try:
            return self._first[: len(self._nothing)]
        except (InputError, SolverError):
            return self._nothing

    def _unfixed(self, error: Singular) -> InputError:
        label = self.rule.label(error.unknown)
        part = next((p for p in self.deck.parts if label in p.nodes), self.deck.parts[0])
        return part.card.fault(
            f"is on {label}, where the equations fix no voltage; look for a controlled "
            "source that cancels its own input, or a node fed by currents alone."
        )

    def _solve(
        self,
        rule: Implicit,
        problem: Equations,
        u: Array,
        guess: Array,
        rate: float = 0.0,
        charges: Array | float = 0.0,
    ) -> tuple[Array, Array]:
        """Rows of the equations' own values, and their troubles."""
        try:
            rows, troubles = solve(problem, rule.rows_for(problem, u, guess=guess), rate, charges)
        except Singular as error:
            raise self._unfixed(error) from None
        return rule.values_of(rows), troubles

    @cached_property
    def _resting_at_first(self) -> Equations:
        return self._resting(self.deck.held)

    def _resting(self, held: Mapping[str, float]) -> Equations:
        self.refuse_restless(held)
        sums = dict(zip(self.signals, self.descriptor.signals, strict=True))
        return self.descriptor.resting_with(
            [(sums[n], v) for n, v in self.free_among(held).items()]
        )

    def _switched_off(self, held: Mapping[str, float]) -> dict[str, float]:
        """The nodes' voltages with the devices that are marked OFF all but taken out."""

        def is_off(part: Part) -> bool:
            return bool(
                part.device and "off" in part.device.values and not part.device.kind.switches
            )

        if not any(map(is_off, self.deck.parts)):
            return {}
        parts = [
            replace(p, value=1e-9 * p.value, device=replace(p.device, values=_on(p.device.values)))
            if p.device and is_off(p)
            else p
            for p in self.deck.parts
        ]
        other = solved(deck := replace(self.deck, parts=parts), deck)
        values = other.rule.signals_of(other._at_rest(held))
        on_them = {node for part in filter(is_off, self.deck.parts) for node in part.nodes[1:2]}
        return {node: float(values[other.signal_index[node]]) for node in on_them - {"0"}}

    def _at_rest(self, held: Mapping[str, float]) -> Array:
        """The values at the operating point with these nodes forced."""
        u, guess = self.rule.sources_at(BEFORE, 1), self._nothing
        if (guessed := self._switched_off(held) | self.deck.guessed).keys() - held.keys():
            rows, troubles = self._solve(self.rule, self._resting({**guessed, **held}), u, guess)
            guess = rows[0, : len(guess)] if troubles[0] == SOLVED else guess
        problem = self._resting_at_first if held is self.deck.held else self._resting(held)
        rows, troubles = self._solve(self.rule, problem, u, guess)
        if troubles[0] != SOLVED:
            raise SolverError(
                f"No operating point was found: the equations do not converge at "
                f"{self.rule.label(troubles[0])}, at t = 0. Give .nodeset a guess there, or add "
                "uic to the .tran card."
            )
        return np.asarray(rows[0])

    def first_values(
        self, rule: Implicit, before: Array, after: Array, guess: Array
    ) -> tuple[Array, Array]:
        """Rows of values at time 0, and their troubles, for the sources just before it and from it on.

        Without uic, `guess` must be near the operating point. The `rule` has each row's parameters.
        """
        own = self.descriptor.equations
        if self.deck.uic:
            parameters = np.broadcast_to(rule.parameters, (len(after), len(own.parameters)))
            charges = self.assembly.first_charges.read(0.0, np.pad(parameters, [(0, 0), (0, 1)]))
        else:
            rows, troubles = self._solve(rule, self._resting_at_first, before, guess)
            if np.array_equal(before, after) and not self.deck.held:
                return rows, troubles
            guess, charges = rows[:, : len(self._nothing)], self.descriptor.charges_at(rows)
        return self._solve(
            rule, self.descriptor.sought, after, guess, 1e3 / self.descriptor.lag, charges
        )

    @cached_property
    def _first(self) -> Array:
        guess = (
            self._nothing if self.deck.uic else self._at_rest(self.deck.held)[: len(self._nothing)]
        )
        before, after = (self.rule.sources_at(time, 1) for time in (BEFORE, 0.0))
        rows, troubles = self.first_values(self.rule, before, after, guess)
        if troubles[0] != SOLVED:
            raise SolverError(
                f"The circuit's equations do not converge at {self.rule.label(troubles[0])}, at "
                "t = 0; check the starting voltages there."
            )
        n = self.descriptor.size  # that step moved the states by a trifle
        rows[0, :n] *= (
            np.abs(rows[0, :n]) > 1e-10 * self.descriptor.equations.sizes[:n] * self.deck.uic
        )
        return np.asarray(rows[0])

    @property
    def start(self) -> Array:
        return self._first[: self.descriptor.size]

    def rest(self) -> Array | None:
        return self._at_rest({})[: self.descriptor.size]

    @cached_property
    def at_first(self) -> Implicit:
        return replace(self.rule, sources=tuple(Constant(own(BEFORE)) for own in self.rule.sources))

    def refuse_ambiguous(self) -> None:
        """Refuse equations that fix no solution, or several at the start or at a few other states."""
        own, generator = self.descriptor, np.random.default_rng(0)
        try:
            is_linear = not len(own.equations.packed.codes)
        except Singular as error:
            raise self._unfixed(error) from None
        if is_linear or not own.suspects.any():
            return
        x = np.tile(self._guess[: own.size], (_PROBES, 1))
        x[2:, : own.given] = random_starts(self._given_box, _PROBES - 2, generator)
        u = self.rule.sources_at(0.0, _PROBES)
        for k, source in enumerate(self.rule.sources):
            if source.changes:
                u[1:, k] = (
                    np.mean(source.extremes),
                    *generator.uniform(*source.extremes, _PROBES - 2),
                )
        refuse_several(self.rule, self.rule.solved(self.rule.problem_at(0.0, x, u))[0])

    @cached_property
    def _given_box(self) -> Array:
        """Between the supplies, and no further than a junction that lies across a state allows."""
        own = self.descriptor
        reach = own.equations.sizes[: own.given] * self.rail / self.assembly.rail
        box = np.outer(reach, [-1.0, 1.0])
        packed = own.equations.packed
        drive, u = packed.drive, self.rule.sources_at(0.0, 1)[0]
        for k in packed.guards[packed.events :]:
            row = slice(*drive.pointers[k : k + 2])
            terms = dict(zip(drive.columns[row].tolist(), drive.values[row], strict=True))
            fixed = [j for j in terms if 0 <= j - len(own.labels) < len(u)]
            offset = drive.offset[k] + sum(terms.pop(j) * u[j - len(own.labels)] for j in fixed)
            if len(terms) == 1 and (j := next(iter(terms))) < own.given and offset < 0:
                edge = (math.log(_MOST_AMPERES) - offset) / terms[j]
                box[j, int(terms[j] > 0)] = np.clip(edge, *box[j])
        return box

    def _box(self) -> Array:
        """The hidden states follow the others, so their bounds only set their scale."""
        own = self.descriptor
        hidden = np.outer(own.equations.sizes[own.given : own.size], [-1, 1])
        return np.vstack([self._given_box, self._guess[own.given : own.size, None] + hidden])

    def state_of(self, capacitor: Part) -> int:
        return self.names.index(edge_between(capacitor.plus, capacitor.minus).name)

    def settled(self, held: list[int], levels: Array, duration: float, volts: float) -> Array:
        own, u = self.descriptor, self.rule.sources_at(0.0, len(levels))
        u[:, held] = levels
        rows = self.rule.behind(np.zeros((len(u), own.given)), u)
        course = course_of(own, [], 0.0, duration, tolerance=1e-8, steps=100_000)
        rows[follow(own, course, rows, duration, task="Predicting").status != ARRIVED] = np.nan
        return self.rule.signals_of(rows)

    def flow(self) -> Flow:
        own = self.descriptor
        return Flow(
            self.rule,
            names=self.names,
            bounds=self._box() if own.size else None,
            start=lambda: self.start,
            signals=self.signals,
            hidden=own.size - own.given,
            hidden_start=self.rule.hidden_from if own.given < own.size else None,
        )

    def true_poles(self, eigenvalues: Array) -> Array:
        return np.asarray(eigenvalues[np.abs(eigenvalues) * self.descriptor.lag < 0.1])

    def linear(self, x: Array, source: int, signal: int) -> Linear:
        """The states are shifted by what the source's rate does to them, so that it drops out."""
        own, rule = self.descriptor, self.at_first
        n, p = own.size, len(rule.sources)
        [found] = rule.responses(0.0, x[None], slice(None))
        row = rule.values_of(rule.solved(rule.problem_at(0.0, x))[0])
        slopes = own.equations.slopes.by_variables(own.signals[signal])
        weights = table_of([Sum(), *slopes.values()], own.equations.variables).read(0.0, row)[0, 1:]
        out = weights @ found[[own.equations.variables.index(name) for name in slopes]]
        rates, states, rate = found[len(found) - n :] / own.lag, slice(p, p + n), p + n + source
        a, shift = rates[:, states], rates[:, rate]
        return Linear(
            a,
            rates[:, source] + a @ shift,
            out[states],
            out[source] + out[states] @ shift,
            out[rate],
        )


def _on(values: Mapping[str, float]) -> dict[str, float]:
    return {key: value for key, value in values.items() if key != "off"}

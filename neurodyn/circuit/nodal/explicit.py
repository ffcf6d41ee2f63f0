"""Circuits whose equations can be solved for their rates once and for all, as a form."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import tee

import numpy as np

from neurodyn.circuit.nodal.nodal import (
    BEFORE,
    Linear,
    Nodal,
    coil_impedances,
    rail_of,
    starting_levels,
)
from neurodyn.circuit.nodal.reduction import NotExplicit, Reduction, reduce
from neurodyn.circuit.nodal.start import starting_voltages
from neurodyn.circuit.spice.expressions import current_in, voltage
from neurodyn.circuit.spice.parts import (
    CAPACITOR,
    CURRENT,
    INDUCTOR,
    VOLTAGE,
    Deck,
    Part,
    terms_within,
)
from neurodyn.core.checks import Array
from neurodyn.core.errors import SolverError
from neurodyn.core.expressions.sums import Unit, of
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.blocks import absolute, apply, picks, to_dense, to_sparse
from neurodyn.core.forms.form import Form
from neurodyn.core.signals import Constant, Signal
from neurodyn.core.systems.real import Flow
from neurodyn.core.systems.scales import Scales, time_constants
from neurodyn.solvers import newton


def _with_gyrators(parts: list[Part]) -> list[Part]:
    """Each coil becomes a capacitor on a node whose voltage is the coil's current."""
    own, added = list(parts), []
    for k, part in enumerate(parts):
        if part.kind == INDUCTOR and part.value:
            node, source = (
                current_in(part.name),
                replace(part, kind=CURRENT, value=1.0, initial=None),
            )
            own[k] = replace(part, kind=CAPACITOR, plus=node, minus="0")
            added.append(replace(source, law=of(node)))
            added.append(replace(source, plus="0", minus=node, law=voltage(part.plus, part.minus)))
    return [*own, *added]


def _needs_solving(part: Part) -> bool:
    """An exponential needs its steps limited, and time itself is no source."""
    return bool(part.device) or any(
        isinstance(term, Signal) or (isinstance(term, Unit) and term.activation == "exp")
        for term in terms_within(part.law)
    )


def explicit(deck: Deck) -> "Explicit | None":
    if deck.sensed or any(map(_needs_solving, deck.parts)):
        return None
    try:
        return Explicit(deck, reduce(_with_gyrators(deck.parts)))
    except NotExplicit:
        return None


@dataclass(frozen=True, eq=False)
class Explicit(Nodal):
    reduction: Reduction

    @property
    def signals(self) -> list[str]:
        return self.reduction.nodes

    @property
    def names(self) -> tuple[str, ...]:
        return self.reduction.names

    @cached_property
    def _ohms(self) -> dict[str, float]:
        return coil_impedances(self.deck.parts)

    @cached_property
    def rail(self) -> float:
        form = self.reduction.form
        sources = [
            p.law.extremes for p in self.sources if p.kind == VOLTAGE and isinstance(p.law, Signal)
        ]
        reach = apply(absolute(form.drive.on_x), np.ones(form.size))
        clamps = (form.drive.offset / np.where(reach > 0, reach, np.inf))[
            np.array(form.activations) == "relu"
        ]
        own = float(np.abs([*np.ravel(sources), *clamps, *starting_levels(self.deck)]).max())
        return max(own, rail_of(self.deck)) if self._ohms or not form.is_network else own or 1.0

    def state_of(self, capacitor: Part) -> int:
        return self.reduction.stamps.forest.storing.index(capacitor)

    def settled(self, held: list[int], levels: Array, duration: float, volts: float) -> Array:
        from neurodyn.solvers.batch import BatchSolver  # Numba is slow to import

        form = self.reduction.form
        n, size, steady = form.size, form.size + len(held), form.inputs_at(0.0)
        steady[held] = 0
        # The held sources become states that never change, so one batch takes every row.
        u = Affine(steady, picks(held, len(steady)).T @ picks(range(n, size), size))
        flow = Flow(form.with_states(Affine(np.zeros(len(held))), u))
        box, time = np.tile([-volts, volts], (size, 1)), duration / 30
        scales = Scales(box, np.full(size, volts), slow=time, fast=time)
        starts = np.column_stack([np.zeros((len(levels), n)), levels])
        return flow.read(0.0, BatchSolver(flow, scales).ends(starts, duration, 1e-7))

    def flow(self) -> Flow:
        form = self.reduction.form
        has_box = self._ohms or "relu" in form.activations or not form.is_network
        reach = [self.rail / self._ohms.get(name, 1.0) for name in self.names]
        return Flow(
            form.holding_constants(),
            names=self.names,
            bounds=np.outer(reach, [-1, 1]) if has_box and reach else None,
            start=lambda: self.start,
            signals=self.signals,
        )

    @cached_property
    def at_first(self) -> Form:
        return self.reduction.form.holding(self.reduction.form.inputs_at(BEFORE))

    def linear(self, x: Array, source: int, signal: int) -> Linear:
        form = self.reduction.form
        small, n, p = form.linearised(x, form.inputs_at(BEFORE)), len(x), len(form.inputs)
        assert small.readout
        a = to_sparse(small.rate.on_x, (n, n))
        out = small.readout.mixed(picks([signal], len(small.readout)))
        return Linear(
            a=a if n > 100 else to_dense(a),
            b=to_sparse(small.rate.on_u, (n, p))[:, [source]].toarray().ravel(),
            c=to_dense(out.on_x, (1, n))[0],
            d=float(to_dense(out.on_u, (1, p))[0, source]),
        )

    def _states_from(self, nodes: Array) -> Array:
        return np.asarray(self.reduction.from_capacitors @ self.reduction.part_voltages(nodes))

    def node_voltages(self, x: Array) -> dict[str, float]:
        """At these states, with the sources as they are just before time 0."""
        return dict(zip(self.signals, self.reduction.form.read(BEFORE, x).tolist(), strict=True))

    def _held_point(self) -> dict[str, float]:
        if (found := self._rest(self.deck.held)) is None:
            raise SolverError(
                "No operating point was found to start from; add uic to the .tran card."
            )
        return self.node_voltages(found)

    @cached_property
    def start(self) -> Array:
        parts = self.reduction.stamps.parts
        voltages = starting_voltages(replace(self.deck, parts=parts), self._held_point)
        across = np.zeros(len(parts))
        across[list(voltages)] = list(voltages.values())
        return np.asarray(self.reduction.from_capacitors @ across)

    def clamps(self, held: Mapping[str, float]) -> list[Part]:
        """Sources that force the `held` nodes, but for those that a source drives already."""
        card = self.deck.parts[0].card
        return [
            Part(f"held {node}", VOLTAGE, node, "0", value=1.0, card=card, law=Constant(value))
            for node, value in self.free_among(held).items()
        ]

    def rest(self) -> Array | None:
        return self._rest({})

    def _rest(self, held: Mapping[str, float]) -> Array | None:
        guessed = self.deck.guessed
        guess = self._rest({**guessed, **held}) if guessed.keys() - held.keys() else None
        self.refuse_restless(held)
        forced = self.reduction
        if clamps := self.clamps(held):
            try:
                forced = reduce([*forced.stamps.parts, *clamps])
            except NotExplicit:
                return None
        form = forced.form.holding(forced.form.inputs_at(BEFORE))
        x = np.zeros(len(forced.names))
        if guess is not None:
            nodes = self.reduction.form.read(BEFORE, guess)
            x = forced.from_capacitors @ forced.part_voltages(nodes)
        found = _equilibrium(form, x, self.rail)
        return None if found is None else self._states_from(form.read(0.0, found))


def _guesses(flow: Flow, first: Array, scale: Array) -> Iterator[Array]:
    """`first`, and then where the circuit gets to by itself, and what it swings about."""
    from neurodyn.solvers.single.integrate import integrate

    yield first
    slow = time_constants(flow, first[None], scale)[0]
    with suppress(SolverError):
        later = integrate(flow, first, np.array([0, 10 * slow]), most_steps=20_000)[1]
        yield from (later[-1], later[len(later) // 2 :].mean(axis=0))


def _equilibrium(form: Form, guess: Array, volts: float) -> Array | None:
    """By Newton's method: in short steps, which keep to the nearest point, and then in growing ones.

    `volts` comes from the sources, and an amplifier can put the point thousands of times further out.
    """
    if not len(guess):
        return guess
    flow, scale = Flow(form), np.full(len(guess), volts)
    # A linear circuit is solved in one step, however far that leads.
    longest = 1.0 if form.activations else np.inf
    for grows, guesses in zip((False, True), tee(_guesses(flow, guess, scale)), strict=True):
        for x in guesses:
            reach = scale if x is guess else scale + np.abs(x)
            if (found := newton.polish(flow, x, reach, longest, grows)) is not None:
                return found
    return None

"""A netlist as a model of the common core."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import tee
from os import PathLike
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from neurodyn.circuit.nodal.reduction import Reduction, reduce
from neurodyn.circuit.nodal.start import starting_voltages
from neurodyn.circuit.nodal.topology import refuse_floating
from neurodyn.circuit.spice.cards import MOST_BYTES
from neurodyn.circuit.spice.parts import CAPACITOR, CURRENT, VOLTAGE, Deck, Part, is_short
from neurodyn.circuit.spice.reader import read_deck
from neurodyn.circuit.spice.steps import PARAMETER
from neurodyn.circuit.spice.writer import Netlist
from neurodyn.core import checks
from neurodyn.core.checks import Array, File
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.forms.blocks import absolute, apply
from neurodyn.core.forms.form import Form
from neurodyn.core.inputs import Waveform, signal
from neurodyn.core.model import Model
from neurodyn.core.signals import Constant, Signal
from neurodyn.core.systems.real import Flow
from neurodyn.core.systems.scales import time_constants
from neurodyn.core.tables.reading import record_findings
from neurodyn.core.wording import counted
from neurodyn.files.text import read_text
from neurodyn.solvers import newton

BEFORE = -5e-324  # operating points take the sources just before time 0, where one may jump


@lru_cache(maxsize=4)
def _read(text: str, path: Path | None, values: tuple[tuple[str, float], ...], _: object) -> Deck:
    return read_deck(text, path, dict(values))


class CircuitModel(Model):
    """A model that is a circuit, or can be written as one."""

    def circuit(self) -> "Circuit":
        raise NotImplementedError

    @property
    def node_aliases(self) -> dict[str, str]:
        """The circuit's node for each of the model's own names that is not one already."""
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class Circuit(CircuitModel):
    """A circuit of resistors, capacitors, sources and amplifiers, in volts and seconds.

    `netlist` is a file, a netlist's text or a `Netlist`. `parts` changes values by name: a part's
    (inside a subcircuit, "X1.R2") or a .param's, which is "param.R1" if a part has the same name.
    Signals are the node voltages, in lower case.

    >>> lag = Circuit("Lag\\nV1 in 0 1\\nR1 in out 10k\\nC1 out 0 100n\\n.tran 1u 5m uic")
    >>> slower = lag.replace(parts={"R1": "20k"})
    """

    netlist: File
    parts: Mapping[str, Waveform] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.netlist, Netlist):
            self._keep(netlist=str(self.netlist))
        if not isinstance(self.netlist, str | PathLike):
            raise InputError("netlist", f"must name a file, got {checks.shown(self.netlist)}.")
        if not isinstance(self.parts or {}, Mapping):
            raise InputError(
                "parts", f'must be a table like {{R1 = "10k"}}, got {checks.shown(self.parts)}.'
            )
        nodes = self.reduction.nodes  # a faulty circuit is refused at once
        if self.path:
            sizes = f"{counted(len(self.deck.parts), 'part')} on {counted(len(nodes), 'node')}"
            record_findings(f"{self.path.name} gave {sizes} and ground.", *self.deck.notes)

    @cached_property
    def changes(self) -> dict[str, object]:
        """`parts` by flat names in lower case. TOML reads X1.R2 as a table within a table."""
        return {
            key.lower(): value for key, value in checks.dotted(self.parts or {}, ["kind"]).items()
        }

    @cached_property
    def path(self) -> Path | None:
        return None if "\n" in str(self.netlist) else Path(self.netlist)

    @cached_property
    def text(self) -> str:
        return read_text(self.path, MOST_BYTES) if self.path else str(self.netlist)

    @cached_property
    def deck(self) -> Deck:
        # A netlist that includes other files is read again each time, since they may have changed.
        fresh = object() if ".inc" in self.text.lower() or ".lib" in self.text.lower() else None
        deck = _read(self.text, self.path, (), fresh)
        names, values = {part.name for part in deck.parts}, {}
        for name in self.changes.keys() - names:
            if (parameter := name.removeprefix(PARAMETER)) not in deck.parameters:
                hint = checks.suggestion(name, sorted(names | deck.parameters))
                raise InputError(f"parts.{name}", f"is no part or .param of the netlist; {hint}")
            values[parameter] = checks.number(f"parts.{name}", self.changes[name])
        if values:
            deck = _read(self.text, self.path, tuple(sorted(values.items())), fresh)
        return replace(deck, parts=[self._changed(part) for part in deck.parts])

    def _changed(self, part: Part) -> Part:
        if part.name not in self.changes:
            return part
        key, value = f"parts.{part.name}", self.changes[part.name]
        if isinstance(part.law, Signal):
            return replace(part, law=signal(key, value), dc=None)
        least = 0 if part.kind == CAPACITOR else -np.inf
        return replace(part, value=checks.number(key, value, least=least) * part.factor)

    @cached_property
    def reduction(self) -> Reduction:
        return reduce(self.deck.parts)

    def __repr__(self) -> str:
        sizes = counted(len(self.deck.parts), "part"), counted(len(self.reduction.names), "state")
        return f"Circuit({', '.join(sizes)})"

    def circuit(self) -> "Circuit":
        return self

    @cached_property
    def at_dc(self) -> "Circuit":
        """The circuit of an operating point, in which a DC value takes the place of its waveform."""
        if all(part.dc is None for part in self.deck.parts):
            return self
        parts = [
            part if part.dc is None else replace(part, law=Constant(part.dc), dc=None)
            for part in self.deck.parts
        ]
        held = object.__new__(Circuit)  # made of the deck, since the file may have changed by now
        held._keep(netlist=self.netlist, parts=self.parts, deck=replace(self.deck, parts=parts))
        return held

    @cached_property
    def rail(self) -> float:
        """The largest voltage that a source, a start or a clamp of the circuit mentions."""
        form = self.reduction.form
        sources = [
            p.law.extremes
            for p in self.reduction.stamps.sources
            if p.kind == VOLTAGE and isinstance(p.law, Signal)
        ]
        reach = apply(absolute(form.drive.on_x), np.ones(form.size))
        clamps = (form.drive.offset / np.where(reach > 0, reach, np.inf))[
            np.array(form.activations) == "relu"
        ]
        first = self.deck.first_voltages if self.deck.uic else self.deck.held
        starts = [*first.values(), *(part.initial or 0 for part in self.deck.parts)]
        return float(np.abs([*np.ravel(sources), *clamps, *starts]).max()) or 1.0

    def system(self) -> Flow:
        form = self.reduction.form
        return Flow(
            form.holding_constants(),
            names=self.reduction.names,
            bounds=[-self.rail, self.rail] if "relu" in form.activations else None,
            start=lambda: self.start,
            until=self.deck.until,
            signals=self.reduction.nodes,
            time_unit="s",
            state_unit="V",
            notes=self.deck.notes,
        )

    def _states_from(self, nodes: Array) -> Array:
        return np.asarray(self.reduction.from_capacitors @ self.reduction.part_voltages(nodes))

    def node_voltages(self, x: Array) -> dict[str, float]:
        """At these states, with the sources as they are just before time 0."""
        voltages = self.reduction.form.read(BEFORE, x)
        return dict(zip(self.reduction.nodes, voltages.tolist(), strict=True))

    def _held_point(self) -> dict[str, float]:
        if (found := self.rest(self.deck.held)) is None:
            raise SolverError(
                "No operating point was found to start from; add uic to the .tran card."
            )
        return self.node_voltages(found)

    @cached_property
    def start(self) -> Array:
        """The state at time 0, by SPICE's rules for uic, .ic and IC=."""
        voltages = starting_voltages(self.deck, self._held_point)
        across = np.zeros(len(self.deck.parts))
        across[list(voltages)] = list(voltages.values())
        return np.asarray(self.reduction.from_capacitors @ across)

    def clamps(self, held: Mapping[str, float]) -> list[Part]:
        """Sources that force the `held` nodes, but for those that a source drives already."""
        parts = self.deck.parts
        driven = DisjointSet(["0", *self.reduction.nodes])
        for part in filter(is_short, parts):
            driven.merge(part.plus, part.minus)
        return [
            Part(
                f"held {node}",
                VOLTAGE,
                node,
                "0",
                value=1.0,
                card=parts[0].card,
                law=Constant(value),
            )
            for node, value in held.items()
            if driven.merge(node, "0")
        ]

    def rest(self, held: Mapping[str, float]) -> Array | None:
        """The states at an operating point with the `held` nodes forced, sought as SPICE seeks it."""
        parts = self.deck.parts
        guess = (
            self.rest({**self.deck.guessed, **held})
            if self.deck.guessed.keys() - held.keys()
            else None
        )
        clamps = self.clamps(held)
        paths = (
            p
            for p in [*parts, *clamps]
            if p.kind != CAPACITOR and (p.kind != CURRENT or not isinstance(p.law, Signal))
        )
        refuse_floating(
            parts, paths, "with no DC path to ground; add a resistor, or uic to the .tran card."
        )
        forced = reduce([*parts, *clamps]) if clamps else self.reduction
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


def circuit_of(model: Model) -> Circuit:
    if not isinstance(model, CircuitModel):
        raise InputError("", "This needs a circuit: a netlist, a resistor network, or [hardware].")
    return model.circuit()

"""What the analyses ask of a circuit's equations, whichever way these are solved."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from neurodyn.circuit.nodal.topology import nodes_of, refuse_floating, refuse_loops
from neurodyn.circuit.spice.expressions import current_in
from neurodyn.circuit.spice.parts import (
    CAPACITOR,
    CURRENT,
    INDUCTOR,
    RESISTOR,
    VOLTAGE,
    Deck,
    Part,
    is_short,
)
from neurodyn.core.checks import Array, Matrix
from neurodyn.core.expressions.sums import Sum, Unit
from neurodyn.core.forms.rules import Rule
from neurodyn.core.signals import Signal
from neurodyn.core.systems.real import Flow

BEFORE = -5e-324  # operating points take the sources just before time 0, where one may jump


class Linear(NamedTuple):
    """x' = a·x + b·u and y = c·x + d·u + e·u', for small changes of one source and one signal."""

    a: Matrix
    b: Array
    c: Array
    d: float
    e: float = 0.0


def impedance_of(parts: list[Part]) -> float:
    """The circuit's typical resistance."""
    ohms = [abs(p.value) for p in parts if p.kind == RESISTOR and p.value]
    outer = [abs(p.value) for p in parts if p.kind == RESISTOR and p.value and not p.is_inner]
    return float(np.exp(np.median(np.log(outer or ohms or [1e4]))))


def coil_impedances(parts: list[Part]) -> dict[str, float]:
    """For each coil's current, the volts that go with an ampere of it."""
    if not (coils := [p for p in parts if p.kind == INDUCTOR and p.value]):
        return {}
    farads = max((p.value for p in parts if p.kind == CAPACITOR and not p.is_inner), default=0)
    ohms: dict[str, list[float]] = defaultdict(list)
    for part in (p for p in parts if p.kind == RESISTOR and p.value):
        for node in set(part.nodes) - {"0"}:
            ohms[node].append(abs(part.value))
    usual = impedance_of(parts)

    def of_coil(coil: Part) -> float:
        if farads and not coil.is_inner:
            return math.sqrt(coil.value / farads)
        sides = sorted((ohms[node] for node in coil.nodes if ohms[node]), key=len)
        return max(sides[0]) if sides else usual

    return {current_in(coil.name): of_coil(coil) for coil in coils}


def starting_levels(deck: Deck) -> list[float]:
    """The voltages that its start mentions, with those that go with its coils' currents."""
    ohms, first = coil_impedances(deck.parts), deck.first_voltages if deck.uic else deck.held
    own = {current_in(p.name): p.initial for p in deck.parts if p.initial}
    return [0.0, *(value * ohms.get(name, 1.0) for name, value in (first | own).items())]


def rail_of(deck: Deck) -> float:
    """An amplifier's inner sources are no supplies. A current source counts only where there is no other."""

    def levels(kind: str, parts: list[Part]) -> list[float]:
        own = (p for p in parts if p.kind == kind and isinstance(p.law, Signal))
        return [
            abs(p.value * end) for p in own if isinstance(p.law, Signal) for end in p.law.extremes
        ]

    outer = [part for part in deck.parts if not part.is_inner]
    volts = max([*levels(VOLTAGE, outer), *map(abs, starting_levels(deck))])
    for part in outer:
        if part.kind == VOLTAGE and isinstance(part.law, Sum):  # the levels at which it clips
            units = [(t, own) for t, own in part.law.terms.items() if isinstance(t, Unit)]
            if all(unit.activation in ("clip", "tanh") for unit, _ in units):
                volts = max(
                    volts,
                    abs(part.value) * (abs(part.law.constant) + sum(abs(f) for _, f in units)),
                )
    if any(part.device for part in deck.parts):
        volts = max(volts, 1.0)
    return volts or max(levels(CURRENT, outer), default=0) * impedance_of(deck.parts) or 1.0


@dataclass(frozen=True, eq=False)
class Nodal(ABC):
    """Its signals are the node voltages, and the currents of coils and of sources that are read."""

    deck: Deck

    @cached_property
    def sources(self) -> list[Part]:
        return [part for part in self.deck.parts if isinstance(part.law, Signal)]

    @property
    @abstractmethod
    def signals(self) -> list[str]: ...

    @cached_property
    def signal_index(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.signals)}

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """Of the states."""

    @property
    @abstractmethod
    def rail(self) -> float:
        """The largest voltage that a source, a start or a clamp of the circuit mentions."""

    @property
    @abstractmethod
    def start(self) -> Array:
        """The state at time 0, by SPICE's rules for uic, .ic and IC=."""

    @abstractmethod
    def state_of(self, capacitor: Part) -> int:
        """The place of the state that it holds."""

    @abstractmethod
    def settled(self, held: list[int], levels: Array, duration: float, volts: float) -> Array:
        """The signals so long after rest at zero, with these sources held at each row of `levels`."""

    @abstractmethod
    def flow(self) -> Flow: ...

    @abstractmethod
    def rest(self) -> Array | None:
        """The states at the operating point, sought as SPICE seeks it."""

    @property
    @abstractmethod
    def at_first(self) -> Rule:
        """With the sources held as they are just before time 0."""

    @abstractmethod
    def linear(self, x: Array, source: int, signal: int) -> Linear: ...

    def true_poles(self, eigenvalues: Array) -> Array:
        """Without those that only the way of solving adds."""
        return eigenvalues

    def free_among(self, held: Mapping[str, float]) -> dict[str, float]:
        """Those of the held nodes that no source drives already."""
        driven = DisjointSet(["0", *nodes_of(self.deck.parts), *held])
        for part in filter(is_short, self.deck.parts):
            driven.merge(part.plus, part.minus)
        return {node: value for node, value in held.items() if driven.merge(node, "0")}

    def refuse_restless(self, held: Mapping[str, float]) -> None:
        """A node with no DC path, or a coil across a source, has no operating point."""
        parts, remedy = self.deck.parts, "add a resistor, or uic to the .tran card."
        ties = [Part("", RESISTOR, node, "0", 1.0, parts[0].card) for node in held]
        paths = (
            p
            for p in parts
            if p.kind != CAPACITOR and (p.kind != CURRENT or not isinstance(p.law, Signal))
        )
        nodes = set(nodes_of(parts))
        paths_and_ties = [*paths, *(tie for tie in ties if tie.plus in nodes)]
        refuse_floating(parts, paths_and_ties, f"with no DC path to ground; {remedy}")
        coils = [
            p for p in parts if p.kind == INDUCTOR and p.value and current_in(p.name) not in held
        ]
        if coils:
            shorts = [*filter(is_short, parts), *coils]
            refuse_loops(
                shorts, list(nodes), f"of coils and sources {{}}, which shorts DC; {remedy}"
            )

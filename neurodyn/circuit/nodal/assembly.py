"""From a list of parts to equations q(y)' = f(y), for circuits that have algebraic unknowns.

Values that are `opened` stay variables, so that one set of equations serves many trials or settings.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from neurodyn.circuit.devices.device import Branch, Voltages
from neurodyn.circuit.nodal.nodal import coil_impedances, impedance_of
from neurodyn.circuit.nodal.topology import conducts, nodes_of
from neurodyn.circuit.nodal.tree import Edge, Tree, edge_between
from neurodyn.circuit.opamp_instances import instances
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
    terms_within,
)
from neurodyn.circuit.spice.scope import located
from neurodyn.core.checks import Array
from neurodyn.core.expressions.formula import Real, real, sum_of
from neurodyn.core.expressions.lowering import table_of
from neurodyn.core.expressions.slopes import Slopes, substituted
from neurodyn.core.expressions.sums import Sum, Term, Workspace, of, total, units_within, working_in
from neurodyn.core.forms.form import Form
from neurodyn.core.signals import Signal
from neurodyn.solvers.implicit.descriptor import Descriptor
from neurodyn.solvers.implicit.equations import Equations, unlimited

_LAG = 1e-9  # of the circuit's typical time constant
# Seconds. Makers' models have modes far quicker than this, some unstable, which no amplifier has.
# Their authors count on a simulator's steps to damp those.
_QUICKEST = 1e-10
_SLIGHT = 0.01  # of the largest capacitor, below which one is a parasitic
_WIRE, _LEAK = 0.5, 1e6  # ohms


class Opened(NamedTuple):
    """Of part number `part`: its value, a source's shift, an amplifier's gain or offset, or else a
    parameter of its device. A resistor's value is its conductance."""

    part: int
    name: str

    def nominal(self, parts: list[Part]) -> float:
        own = parts[self.part]
        if self.name == "value":
            return 1 / own.value if own.kind == RESISTOR else own.value
        return own.device.values[self.name] if own.device else float(self.name == "gain")


def _variable(key: Opened) -> str:
    return f"{key.name} of {key.part}"


def _source(part: Part) -> str:
    return f"source {part.name}"


def _variables_in(sums: list[Sum]) -> set[str]:
    drives = [*sums, *(one.argument for one in units_within(sums))]
    return {term for own in drives for term in own.terms if isinstance(term, str)}


@dataclass(frozen=True, eq=False)
class Assembly:
    """`rail` is the size of the voltages."""

    deck: Deck
    rail: float
    opened: tuple[Opened, ...] = ()
    workspace: Workspace = field(default_factory=unlimited)

    @cached_property
    def _variables(self) -> dict[int, dict[str, Real]]:
        found: dict[int, dict[str, Real]] = defaultdict(dict)
        for key in self.opened:
            found[key.part][key.name] = real(of(_variable(key)))
        return found

    def _value(self, k: int) -> Real:
        return self._variables[k].get("value", Opened(k, "value").nominal(self.deck.parts))

    def _device(self, k: int, volts: Voltages, is_opened: bool = True) -> list[Branch]:
        """Its branches between the circuit's own nodes."""
        part = self.deck.parts[k]
        device = part.device
        assert device
        outer = {"0": "0", **dict(zip(device.kind.terminals, device.nodes, strict=True))}

        def node(own: str) -> str:
            return outer.get(own) or f"{part.name} {own}"

        opened = self._variables[k] if is_opened else {}
        found = located(part.card, lambda: device.branches(lambda own: volts(node(own)), opened))
        return [one._replace(plus=node(one.plus), minus=node(one.minus)) for one in found]

    @cached_property
    def _layouts(self) -> dict[int, list[Branch]]:
        devices = (k for k, part in enumerate(self.deck.parts) if part.device)
        return {k: self._device(k, lambda _: 0.0, is_opened=False) for k in devices}

    @cached_property
    def nodes(self) -> list[str]:
        return nodes_of(self.deck.parts)

    @cached_property
    def _coils(self) -> list[Part]:
        return [part for part in self.deck.parts if part.kind == INDUCTOR and part.value]

    @cached_property
    def _given_parts(self) -> set[Part]:
        """The capacitors and coils whose values a start gives: not an amplifier's, and no parasitics."""
        parts = self.deck.parts
        modelled = {parts[k] for one in instances(parts) for k in one.members}
        storing = [p for p in parts if p.kind in (CAPACITOR, INDUCTOR) and p.value]
        outer = [p for p in storing if not p.is_inner and p not in modelled] or storing
        least = _SLIGHT * max((p.value for p in outer if p.kind == CAPACITOR), default=0)
        return {p for p in outer if p.kind == INDUCTOR or "." not in p.name or p.value >= least}

    @cached_property
    def _tree(self) -> tuple[Tree, list[Edge], list[Edge], list[Edge]]:
        """With its edges: of given states, of other states, and to the nodes that have no capacitance."""
        parts, branches = self.deck.parts, [b for own in self._layouts.values() for b in own]
        inner = (node for branch in branches for node in branch[:2] if node != "0")
        tree = Tree(dict.fromkeys([*self.nodes, *inner]))
        for part in filter(is_short, parts):
            tree.add(Edge(_source(part), part.plus, part.minus))
        capacitors = [part for part in parts if part.kind == CAPACITOR and part.value]
        own = [part for part in capacitors if part in self._given_parts]
        slight = _SLIGHT * max((part.value for part in own), default=0)
        # Grounded capacitors come first, so that states are node voltages wherever they can be.
        ranked = sorted(own, key=lambda part: (part.value < slight, "0" not in part.nodes))
        chosen = {part for part in ranked if tree.add(edge_between(part.plus, part.minus))}
        given = [edge_between(part.plus, part.minus) for part in own if part in chosen]
        firm = [(b.plus, b.minus) for b in branches if b.is_firm]
        hidden = tree.add_stars([*firm, *((part.plus, part.minus) for part in capacitors)])
        ohms = [(b.ohms, b.plus, b.minus) for b in branches if isinstance(b.ohms, float)]
        ohms += [(abs(p.value), p.plus, p.minus) for p in parts if p.kind == RESISTOR]
        wires = (edge_between(*ends) for own, *ends in sorted(ohms) if own < _WIRE)
        others = list(filter(tree.add, wires))
        others += tree.add_stars((plus, minus) for own, plus, minus in ohms if own < _LEAK)
        return tree, given, hidden, others + tree.add_stars(pairwise(tree.nodes))

    @cached_property
    def _paths(self) -> dict[str, dict[str, float]]:
        return self._tree[0].paths()

    @cached_property
    def sources(self) -> dict[str, Signal]:
        """The independent sources in the order of their parts, and then the signals of time in laws."""
        found = {_source(p): p.law for p in self.deck.parts if isinstance(p.law, Signal)}
        return found | {name: signal for signal, name in self._times.items()}

    @cached_property
    def _times(self) -> dict[Signal, str]:
        terms = (term for part in self.deck.parts for term in terms_within(part.law))
        signals = dict.fromkeys(term for term in terms if isinstance(term, Signal))
        return {signal: f"time {k}" for k, signal in enumerate(signals)}

    def _independent(self, k: int) -> Real:
        level = real(of(_source(self.deck.parts[k]))) * self._value(k)
        return level + self._variables[k].get("shift", 0.0)

    @cached_property
    def volts(self) -> dict[str, Sum]:
        """Each node's voltage."""
        fixed = {
            _source(part): sum_of(self._independent(k) if part.law else 0.0)
            for k, part in enumerate(self.deck.parts)
            if is_short(part) and not isinstance(part.law, Sum)
        }
        return {
            node: total([Sum(), *(fixed.get(name, of(name)) * sign for name, sign in path.items())])
            for node, path in self._paths.items()
        }

    def _law(self, k: int) -> Real:
        """A source's voltage or current. An amplifier's input v may become gain·(v + offset)."""
        part, opened = self.deck.parts[k], self._variables[k]
        if not isinstance(part.law, Sum):
            return self._independent(k)
        values: dict[Term, Sum] = {}
        offset = opened.get("offset", 0.0)
        for term in terms_within(part.law):
            if isinstance(term, Signal):
                values[term] = of(self._times[term])
            elif isinstance(term, str) and term in self.volts and term not in values:
                level, offset = real(self.volts[term]) + offset, 0.0
                values[term] = sum_of(level * opened.get("gain", 1.0))
        return real(substituted([part.law], values, part.card.place)[0]) * self._value(k)

    def _branches(
        self, volts: Voltages, only_charges: bool = False
    ) -> Iterator[tuple[int, Branch]]:
        """With the number of each one's part."""
        for k, part in enumerate(self.deck.parts):
            if part.device:
                value = self._value(k)
                for one in self._device(k, volts):
                    current, charge = one.current * value, one.charge * value
                    capacitance = None if one.capacitance is None else one.capacitance * value
                    if part.device.kind.switches:
                        current = real(substituted([sum_of(current)], {}, part.card.place)[0])
                    yield k, Branch(*one[:2], current, charge, capacitance, one.farads * part.value)
            elif part.kind == CAPACITOR:
                across = volts(part.plus) - volts(part.minus)
                if only_charges and part.initial is not None:
                    across = part.initial
                yield k, Branch(part.plus, part.minus, charge=across * self._value(k))
            elif only_charges:
                continue
            elif part.name in self.deck.sensed or (part.kind == INDUCTOR and part.value):
                yield k, Branch(part.plus, part.minus, real(of(current_in(part.name))))
            elif part.kind == RESISTOR and part.value:
                across = volts(part.plus) - volts(part.minus)
                yield k, Branch(part.plus, part.minus, across * self._value(k))
            elif part.kind == CURRENT:
                yield k, Branch(part.plus, part.minus, self._law(k))

    def _rows(
        self, volts: Voltages, only_charges: bool = False
    ) -> tuple[dict[str, Sum], dict[str, Sum]]:
        """The flows and the charges, by the unknown that each mainly fixes."""
        parts, (_, *edges) = self.deck.parts, self._tree
        row_of = {edge.name: edge.name for own in edges for edge in own}
        row_of |= {_source(p): current_in(p.name) for p in parts if p.name in self.deck.sensed}
        flows: dict[str, list[Sum]] = {row: [Sum()] for row in row_of.values()}
        charges: dict[str, list[Sum]] = defaultdict(list)
        gates = count()
        for k, one in self._branches(volts, only_charges):
            current = one.current
            if one.capacitance is not None:
                # A capacitance that has no charge scales the current of a plain capacitor.
                name = f"{parts[k].name} gate {next(gates)}"
                flows[name] = [of(name) * -1]
                charges[name].append(sum_of((volts(one.minus) - volts(one.plus)) * one.farads))
                current = real(of(name)) * one.capacitance / one.farads
            plus, minus = self._paths[one.plus], self._paths[one.minus]
            for edge in (own for own in plus | minus if own in row_of):
                if sign := plus.get(edge, 0.0) - minus.get(edge, 0.0):
                    flows[row_of[edge]].append(sum_of(current) * -sign)
                    charges[row_of[edge]].append(sum_of(one.charge) * sign)
        for k, part in enumerate(parts):
            if part.kind == INDUCTOR and part.value:
                name = current_in(part.name)
                first = (
                    self.deck.first_voltages.get(name, 0.0)
                    if part.initial is None
                    else part.initial
                )
                flows[name] = [sum_of(volts(part.plus) - volts(part.minus))]
                charges[name].append(
                    sum_of((first if only_charges else real(of(name))) * self._value(k))
                )
            elif part.kind == VOLTAGE and isinstance(part.law, Sum) and not only_charges:
                flows[_source(part)] = [sum_of(self._law(k)), of(_source(part)) * -1]
        return {k: total(own) for k, own in flows.items()}, {
            k: total(own) for k, own in charges.items()
        }

    def _cut_off_coils(self) -> set[str]:
        """The currents that other coils or current sources fix, as with two coils in series."""
        groups = DisjointSet(["0", *self.nodes])
        for part in self.deck.parts:
            reads_itself = set(terms_within(part.law)) >= set(part.nodes) - {"0"}
            is_path = (
                reads_itself if part.kind == CURRENT else part.kind != INDUCTOR and conducts(part)
            )
            for pair in pairwise(part.joined) if is_path or is_short(part) else ():
                groups.merge(*pair)
        coils = sorted(self._coils, key=lambda part: part.value)
        return {current_in(part.name) for part in coils if groups.merge(part.plus, part.minus)}

    @cached_property
    def _time_constant(self) -> float:
        parts, ohms = self.deck.parts, impedance_of(self.deck.parts)
        times = [
            p.value * ohms if p.kind == CAPACITOR else p.value / ohms for p in self._given_parts
        ]
        stray = [
            one.farads * parts[k].value * ohms for k, own in self._layouts.items() for one in own
        ]
        return max(times or stray, default=0) or 1e-6

    @cached_property
    def descriptor(self) -> Descriptor:
        with working_in(self.workspace):
            flows, charges = self._rows(lambda node: real(self.volts[node]))
        charges = {name: charge for name, charge in charges.items() if charge.terms}
        stored = _variables_in(list(charges.values()))
        _, given, hidden, _ = self._tree
        cut_off, firm = self._cut_off_coils(), [edge.name for edge in (*given, *hidden)]
        coils = {current_in(part.name): part in self._given_parts for part in self._coils}
        first = [edge.name for edge in given] + [
            c for c, own in coils.items() if own and c not in cut_off
        ]
        firm = list(
            dict.fromkeys([*first, *firm, *(name for name in coils if name not in cut_off)])
        )
        states = list(dict.fromkeys([*firm, *(name for name in flows if name in stored)]))
        # A current that is read may be the slope of a voltage which sources fix. A copy of each such
        # source is one more unknown, so that steps are short enough for its slope too.
        sensed = [charges[name] for name in map(current_in, self.deck.sensed) if name in charges]
        sloped = _variables_in(sensed) - set(firm) - set(map(_variable, self.opened))
        changing = [name for name, own in self.sources.items() if name in sloped and own.changes]
        copies = {f"copy of {name}": of(name) - of(f"copy of {name}") for name in changing}
        flows |= copies
        unknowns = tuple(dict.fromkeys([*states, *flows]))
        ohms, voltages = (
            coil_impedances(self.deck.parts),
            {e for path in self._paths.values() for e in path} | copies.keys(),
        )
        sizes = [
            self.rail / ohms.get(n, 1.0) if n in ohms or n in voltages else np.inf for n in unknowns
        ]
        parameters = {_variable(key): key.nominal(self.deck.parts) for key in self.opened}
        equations = Equations(
            unknowns,
            [flows[name] for name in unknowns],
            {k: charges[name] for k, name in enumerate(unknowns) if name in charges},
            sizes=np.array(sizes),
            sources=tuple(self.sources),
            parameters=parameters,
            rate=1e3 / self._time_constant,
            slopes=Slopes(parameters),
            workspace=self.workspace,
        )
        has_models = any(part.is_inner for part in self.deck.parts)
        controlled = {_source(p): p.plus if p.plus != "0" else p.minus for p in self.deck.parts}
        return Descriptor(
            equations,
            lagged=np.arange(len(states)) >= len(firm),
            given=len(first) or len(firm) or len(states),
            lag=_QUICKEST if has_models else _LAG * self._time_constant,
            least_step=_QUICKEST * has_models,
            differentiates=bool(copies or sloped & set(states)),
            source_sizes=self._source_sizes(),
            signals=[self.volts.get(name) or of(name) for name in self.signals],
            labels=[controlled.get(name, name) for name in unknowns],
            suspects=np.isin(unknowns, list(self._on_active_parts() - set(firm))),
        )

    def _on_active_parts(self) -> set[str]:
        """The unknowns in the voltages of parts that can amplify, outside makers' models."""
        nodes = set()
        for k, part in enumerate(self.deck.parts):
            amplifies = len(part.nodes) > 2 or isinstance(part.law, Sum) or part.value < 0
            if amplifies and not part.is_inner:
                nodes |= {
                    *part.nodes,
                    *(str(term) for term in terms_within(part.law) if term in self._paths),
                    *(node for one in self._layouts.get(k, ()) for node in one[:2]),
                }
        return {edge for node in nodes for edge in self._paths[node]}

    def _source_sizes(self) -> Array:
        """Only those of voltage can push a junction, so only they limit a step."""
        by_voltage = {_source(part) for part in self.deck.parts if part.kind == VOLTAGE}
        return np.array([self.rail if name in by_voltage else np.inf for name in self.sources])

    @cached_property
    def signals(self) -> list[str]:
        sensed = [*(part.name for part in self._coils), *self.deck.sensed]
        return [*self.nodes, *map(current_in, sensed)]

    @cached_property
    def first_charges(self) -> Form:
        """Reads those of uic from the parameters and a spare. A device's inner node starts as its terminal."""
        first = dict(self.deck.first_voltages)
        for part in self.deck.parts:
            pairs = zip(part.device.kind.terminals, part.nodes, strict=True) if part.device else ()
            first |= {f"{part.name} {terminal}'": first.get(node, 0.0) for terminal, node in pairs}
        with working_in(self.workspace):
            charges = self._rows(lambda node: first.get(node, 0.0), only_charges=True)[1]
        equations = self.descriptor.equations
        rows = [charges.get(equations.unknowns[k], Sum()) for k in equations.charges]
        return table_of(rows, [*equations.parameters, ""])

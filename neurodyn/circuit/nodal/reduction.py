"""Nodal analysis: from a list of parts to the core's state-space form.

The states are charge over capacitance, x = Cc⁻¹ Pᵀ C v, with P the forest's `by_state` and
Cc = Pᵀ C P. A source behind a capacitor moves no such charge, so its derivative never appears.
Given x, the units a and the sources u, node voltages follow from one linear system: an equation
for each voltage source, each state, and the current into each island.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from neurodyn.circuit.nodal import elimination
from neurodyn.circuit.nodal.topology import Forest, forest_of, is_short, terms_within
from neurodyn.circuit.spice.expressions import Sum, Unit, voltage
from neurodyn.circuit.spice.parts import CAPACITOR, RESISTOR, Part
from neurodyn.core.affine import Affine
from neurodyn.core.blocks import compact
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.form import Form
from neurodyn.core.signals import Signal
from neurodyn.core.wording import listed


@dataclass(frozen=True, eq=False)
class Stamps:
    """A circuit's equations, linear in its `strengths`. Columns are [nodes, units, sources, 1]."""

    parts: list[Part]
    forest: Forest
    units: list[tuple[Unit, Part]]
    sources: list[Part]
    across: Any  # each part's voltage
    laws: Any  # what each part's strength multiplies, to give its current, charge or voltage
    arguments: Any  # each unit's z
    shorts: Array
    stores: Array

    def strengths(self, values: Array) -> Array:
        """Conductances for resistors, and the values themselves for other parts."""
        resists = np.array([part.kind == RESISTOR for part in self.parts]) & ~self.shorts
        strengths = np.array(values, dtype=float)
        strengths[resists] = 1 / strengths[resists]
        return strengths


def stamps_of(parts: list[Part]) -> Stamps:
    forest = forest_of(parts)
    units = [(t, part) for part in parts for t in terms_within(part.law) if isinstance(t, Unit)]
    sources = [part for part in parts if isinstance(part.law, Signal)]
    column: dict[object, int] = {
        key: i
        for i, key in enumerate([*forest.nodes, *(unit for unit, _ in units), *sources, None])
    }

    def matrix(rows: list[Sum | Part]) -> Any:
        entries = [
            (i, column[key], factor)
            for i, row in enumerate(rows)
            for key, factor in (
                [(row, 1.0)]
                if isinstance(row, Part)
                else [*row.terms.items(), (None, row.constant)]
            )
            if factor
        ]
        i, j, factors = np.array(entries).reshape(-1, 3).T
        return sparse.csr_array((factors, (i.astype(int), j.astype(int))), (len(rows), len(column)))

    across: list[Sum | Part] = [voltage(part.plus, part.minus) for part in parts]
    laws = [
        part if isinstance(part.law, Signal) else part.law or own
        for part, own in zip(parts, across, strict=True)
    ]
    return Stamps(
        parts,
        forest,
        units,
        sources,
        matrix(across),
        matrix(laws),
        matrix([unit.argument for unit, _ in units]),
        np.array([is_short(part) for part in parts]),
        np.array([part.kind == CAPACITOR for part in parts]),
    )


@dataclass(frozen=True, eq=False)
class Reduction:
    """The circuit as a Form whose read-outs are its node voltages and inputs are its sources."""

    stamps: Stamps
    form: Form
    names: tuple[str, ...]  # of the states
    from_capacitors: Any  # the states, from the voltage across each part that is a capacitor

    @property
    def nodes(self) -> list[str]:
        return self.stamps.forest.nodes

    @cached_property
    def node_index(self) -> dict[str, int]:
        return {node: i for i, node in enumerate(self.nodes)}

    def part_voltages(self, nodes: Array) -> Array:
        return np.asarray((self.stamps.across[:, : len(self.nodes)] @ nodes.T).T)


def _state_name(part: Part, coupled: bool) -> str:
    if coupled:  # capacitors also tie it to a source, so it is no plain voltage
        return f"q({part.name})/c"
    return (
        part.plus
        if part.minus == "0"
        else part.minus
        if part.plus == "0"
        else f"v({part.plus},{part.minus})"
    )


def _in_firing_order(stamps: Stamps, feeds: Any) -> Array:
    if not stamps.units:
        return np.zeros(0, dtype=int)
    group, depth = elimination.levels(feeds)
    looped = (np.bincount(group)[group] > 1) | (feeds.diagonal() != 0)
    if looped.any():
        parts = [stamps.units[k][1] for k in np.flatnonzero(group == group[looped][0])]
        nodes = {node for p in parts for node in (p.plus, p.minus, *terms_within(p.law))} - {"0"}
        raise parts[0].card.fault(
            f"is in a loop through {listed(sorted(n for n in nodes if isinstance(n, str)))} that "
            "saturates and has no lag, so its dynamics are undefined; give the amplifier a pole "
            "(a resistor, then a capacitor to ground)."
        )
    return np.argsort(depth, kind="stable")


def reduce(parts: list[Part]) -> Reduction:
    stamps = stamps_of(parts)
    forest, shorts, stores = stamps.forest, stamps.shorts, stamps.stores
    nodes, n, m = len(forest.nodes), len(forest.storing), len(stamps.units)
    strengths = stamps.strengths(np.array([part.value for part in parts]))
    if not np.all(np.abs(strengths) < 1e60):
        raise parts[int(np.argmax(np.abs(strengths)))].card.fault("has too extreme a value.")
    laws = sparse.diags_array(strengths) @ stamps.laws
    into_nodes = stamps.across[:, :nodes].T.tocsr()
    currents = into_nodes @ sparse.diags_array(1.0 * (~shorts & ~stores)) @ laws
    weighted = forest.by_state.T @ into_nodes @ sparse.diags_array(strengths * stores)
    charges = weighted @ stamps.across
    capacitance = charges[:, :nodes] @ forest.by_state

    equations = sparse.vstack(
        [charges, (stamps.across - laws)[np.flatnonzero(shorts)], forest.by_island.T @ currents],
        "csr",
    )
    by_state = sparse.vstack([capacitance, sparse.csr_array((nodes - n, n))])
    try:
        voltages = elimination.solve(
            equations[:, :nodes], sparse.hstack([by_state, -equations[:, nodes:]])
        )
        others = sparse.eye_array(equations.shape[1] - nodes, voltages.shape[1], k=n)
        known = sparse.vstack([voltages, others], format="csr")  # all columns, from [x, a, u, 1]
        rate = elimination.solve(capacitance, -(forest.by_state.T @ currents) @ known)
        from_capacitors = elimination.solve(capacitance, weighted)
    except elimination.Singular as error:
        named = [forest.nodes[i] for i in error.unknowns]
        card = next(part.card for part in parts if {part.plus, part.minus} & set(named))
        raise card.fault(
            f"is on {listed(named)}, where the equations fix no voltage; look for a controlled "
            "source that cancels its own input, or a node fed by currents alone."
        ) from None
    drive = stamps.arguments @ known
    if not all(np.isfinite(block.data).all() for block in (voltages, rate, drive)):
        raise InputError("", f"{parts[0].card.source} has values too extreme to compute with.")
    drive.eliminate_zeros()
    order = _in_firing_order(stamps, drive[:, n : n + m])

    def affine(rows: Any) -> Affine:
        blocks = (rows[:, :n], rows[:, n : n + m][:, order], rows[:, n + m : -1])
        return Affine(rows[:, [-1]].toarray().ravel(), *map(compact, blocks))

    signals = tuple(part.law for part in stamps.sources if isinstance(part.law, Signal))
    kinds = tuple(stamps.units[k][0].activation for k in order)
    form = Form(affine(drive[order]), kinds, affine(rate), signals, affine(voltages))
    index = {part: i for i, part in enumerate(parts)}
    own = stamps.across[[index[part] for part in forest.storing]][:, :nodes] @ voltages
    coupled = abs(abs(own) - sparse.eye_array(*own.shape)).sum(axis=1) > 1e-6 if n else []
    names = tuple(map(_state_name, forest.storing, coupled))
    return Reduction(stamps, form, names, from_capacitors)
